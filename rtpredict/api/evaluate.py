"""`rtpredict.evaluate`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from rtpredict.analysis.running import Run, read_shots, run_shots
from rtpredict.analysis.scoring import score_shots
from rtpredict.analysis.scoring.evaluation import REPORTED_RUNS, Evaluation
from rtpredict.analysis.scoring.metrics import Figure
from rtpredict.analysis.scoring.rule import Rule
from rtpredict.analysis.scoring.thresholds import NO_AIM, Aim
from rtpredict.api.display import Block, Result
from rtpredict.api.keywords import verb
from rtpredict.api.read import Source
from rtpredict.api.recordings import setup_and_archive
from rtpredict.api.setups import log_cautions
from rtpredict.archive.writing import trace_table, trace_writer
from rtpredict.engine import Engine
from rtpredict.report import replacing_report
from rtpredict.report.account import Answer, answer_for
from rtpredict.report.tables import describe
from rtpredict.spec.evidence import NO_EVIDENCE
from rtpredict.spec.files import refuse_overwrite
from rtpredict.spec.setup import Outline, Setup, require_signals
from rtpredict.spec.shot import Trace
from rtpredict.spec.verbs import AimOptions, EvaluateOptions, ScoreOptions

SHOT_COLUMNS: dict[str, Any] = {
    "shot": pl.Int64,
    "alarm_time": pl.Float64,
    "disruption_time": pl.Float64,
    "warning_time": pl.Float64,
    "outcome": pl.String,
    "event": pl.String,
    "cause": pl.String,
    "detector": pl.String,
    "predicted_warning_time": pl.Float64,
    "remarks": pl.List(pl.String),
    "event_time": pl.Float64,
    "phase": pl.String,
    "note": pl.String,
    **dict.fromkeys(NO_EVIDENCE, pl.Float64),
}


@dataclass(frozen=True, repr=False)
class Scores(Result):
    """How the alarms did on some shots."""

    evaluation: Evaluation
    traces: Callable[[], Iterable[Trace]] = tuple
    all_figures: bool = False  # Whether it shows every figure, or only the main ones.
    answers: Sequence[Answer] = ()  # For each shot, if they were asked for.

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The dictionary that `--json` prints as `summary`."""
        return self.evaluation.summary()

    @cached_property
    def shots(self) -> pl.DataFrame:
        """A row a shot, with its alarm, its outcome and the time of its first request."""
        results = self.evaluation.shots
        columns = {name: [getattr(result, name) for result in results] for name in SHOT_COLUMNS}
        first = [min(result.requests.values(), default=None) for result in results]
        table = pl.DataFrame(columns, schema=SHOT_COLUMNS).with_columns(
            request_time=pl.Series(first, dtype=pl.Float64)
        )
        if not self.answers:
            return table
        schema = {"drivers": pl.List(pl.String), "explanation": pl.String()}
        return table.hstack(pl.DataFrame(self.answers, schema, orient="row"))

    @cached_property
    def detectors(self) -> pl.DataFrame:
        """A row for each shot and detector: how the shot would have gone with that one alone."""
        kinds: dict[str, Any] = {"outcome": pl.String, "blind": pl.Boolean}
        parts = [
            pl.DataFrame(
                columns, schema={key: kinds.get(key, pl.Float64) for key in columns}
            ).select(self.shots["shot"], pl.lit(name).alias("detector"), pl.all())
            for name in self.evaluation.detectors
            for columns in [self.evaluation.detector_outcomes(name)]
        ]
        return pl.concat(parts)

    @cached_property
    def figures(self) -> pl.DataFrame:
        """A row for each figure of the alarm as a whole, with its 95% interval."""
        rows = [(name, *figure) for name, figure in self.evaluation.overall.figures.items()]
        schema = {"figure": pl.String} | dict.fromkeys(Figure._fields, pl.Float64)
        return pl.DataFrame(rows, schema=schema, orient="row")

    @cached_property
    def trace(self) -> pl.DataFrame:
        """A row a frame. It is made when it is first asked for, since it may be large."""
        return trace_table(self.traces())

    def as_json(self) -> dict[str, Any]:
        found = self.evaluation.as_json()
        for shot, answer in zip(found["shots"], self.answers, strict=False):
            shot |= answer._asdict()
        return found

    def blocks(self) -> list[Block]:
        lines = [
            f"Shot {result.shot}, {result.outcome.replace('_', ' ')}. {answer.explanation}"
            for result, answer in zip(self.evaluation.shots, self.answers, strict=False)
        ]
        return [*describe(self.evaluation, self.all_figures).values(), "\n".join(lines)]


def _noted(runs: Iterable[Run], note: Callable[[Run], None]) -> Iterator[Run]:
    for run in runs:
        note(run)
        yield run


def score_and_write(
    runs: Iterable[Run],
    outline: Outline,
    setup: Setup | None,
    options: ScoreOptions,
    aim: Aim = NO_AIM,
) -> Evaluation:
    """Score the runs, and write their trace and their report."""
    trace, report, force = options.trace, options.report, options.force
    with ExitStack() as files:  # They are opened first, so a bad path fails before the long work.
        if trace:
            write = files.enter_context(trace_writer(trace, force=force))
            runs = _noted(runs, lambda run: write(run[1]))
        draft = files.enter_context(replacing_report(report, force=force))
        keep = REPORTED_RUNS if draft else 0
        evaluation = score_shots(runs, outline, setup, keep_runs=keep, event=options.event, aim=aim)
        if draft:
            from rtpredict.report.documents import evaluation_page

            draft.write_text(evaluation_page(evaluation), encoding="utf-8")
    return evaluation


@verb("machine", "model")
def evaluate(source: Source, options: EvaluateOptions) -> Scores:
    """Score models on shots, with the service's own engine.

    Each model is a shipped model's name, a path, or the result of `train`. The result has
    `summary`, and the Polars tables `shots`, `detectors`, `figures` and `trace`. Recordings need no
    machine and no models, since they hold their own.
    """
    aim = Aim(**options.given(AimOptions))
    setup, archive = setup_and_archive(source, options)
    outline = setup.outline()
    require_signals(outline, archive.signals, archive)
    for output in (options.trace, options.report):
        refuse_overwrite(output, *archive.paths)
    log_cautions(setup)
    needed, usable = setup.signals, [name for name in archive.signals if not archive.fault(name)]

    def runs(features: bool, both_armings: bool = False) -> Iterator[Run]:
        # A trace shows every signal whose unit is in no doubt. A score needs only the models'.
        shots = read_shots(archive, setup.machine, [*needed, *usable] if features else needed)
        return run_shots(setup, shots, features=features, both_armings=both_armings)

    scored = runs(bool(options.trace or options.report or options.explain), both_armings=True)
    answers: list[Answer] = []
    if options.explain:
        rule, engine = Rule.of(outline, options.event), Engine(setup)
        scored = _noted(scored, lambda run: answers.append(answer_for(run, rule, outline, engine)))
    evaluation = score_and_write(scored, outline, setup, options, aim)
    return Scores(
        evaluation, lambda: (trace for _, trace in runs(True)), options.all_figures, answers
    )
