"""`rtpredict.study`."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
from joblib import parallel_config

from rtpredict.analysis import studies
from rtpredict.analysis.examples import can_give, read_examples
from rtpredict.analysis.forward import STEPS, Forward
from rtpredict.analysis.scoring.metrics import TITLES
from rtpredict.analysis.studies.result import Study
from rtpredict.analysis.validation import Folds, OtherShots
from rtpredict.api.display import Block, Result
from rtpredict.api.faults import FAULT_KEYWORDS, FaultResult, faults
from rtpredict.api.keywords import Numbers, numbers_in, require_choice, verb
from rtpredict.api.read import Source, open_source
from rtpredict.api.recipes import Offer, recipe_of
from rtpredict.api.score_tables import baseline, remarks, with_interval
from rtpredict.api.train import split_choice
from rtpredict.report import replacing_report, write_study_report
from rtpredict.spec.errors import InputError, option
from rtpredict.spec.machine import Profile, profile_of

FOLDS = 5
SECOND_FIGURES = ("failure_rate", "auc", "auc_30ms")


class Design(NamedTuple):
    """One kind of study."""

    run: Callable[..., Study]  # From the recipe, the examples, the split and what it `takes`.
    takes: tuple[str, ...] = ()  # Any of `values`, `folds` and `seed`.
    idle: tuple[str, ...] = ()  # Keywords that it would ignore.
    needs_test: bool = False
    recipe: str = "perceptron"


DESIGNS = {
    "folds": Design(studies.held_out),
    "leave-one-out": Design(studies.held_out, idle=("folds", "block", "test", "steps")),
    "forward": Design(studies.forward, idle=("folds", "test")),
    "hidden-units": Design(studies.hidden_units, ("values",), idle=("hidden",)),
    "saliency": Design(studies.saliency),
    "threshold": Design(studies.threshold, ("values",)),
    "f-factor": Design(studies.f_factor, ("values",), idle=("f_factor",)),
    "forest": Design(studies.forest),
    "transfer": Design(studies.transfer, ("folds",), needs_test=True),
    "time-ratio": Design(studies.time_ratio, ("values",), needs_test=True),
    "boundaries": Design(studies.boundaries, ("seed",), ("scaling", "method"), recipe="boundary"),
}


@dataclass(frozen=True, repr=False)
class StudyResult(Result):
    study: Study

    @property
    def summary(self) -> dict[str, Any]:
        """The dictionary that `--json` prints."""
        return self.as_json()

    @property
    def table(self) -> pl.DataFrame:
        """A row for each thing that was tried, with each figure and its 95% interval."""
        rows = [
            {"key": row.key, "detail": row.detail}
            | {
                name + ending: value
                for name, figure in row.evaluation.overall.figures.items()
                for ending, value in zip(("", "_low", "_high"), figure[:3], strict=True)
            }
            for row in self.study.rows
        ]
        return pl.DataFrame(rows, infer_schema_length=None)

    def as_json(self) -> dict[str, Any]:
        return self.study.as_json()

    def _under_profile_arming(self) -> list[Block]:
        rows = [
            [row.key, *(with_interval(second.overall.figures.get(name)) for name in SECOND_FIGURES)]
            for row in self.study.rows
            if (second := row.evaluation.profile_arming) and len(second.overall.tally)
        ]
        heads = ["Armed by the profile's own rule", *map(TITLES.get, SECOND_FIGURES)]
        return [[heads, *rows]] if rows else []

    def blocks(self) -> list[Block]:
        found = self.study
        cards = [row.evaluation.overall.figures for row in found.rows]
        columns: list[Sequence[object]] = [
            [found.key, *(row.key for row in found.rows), "Never alarm"],
            *(
                [TITLES[name], *(with_interval(card.get(name)) for card in cards), baseline(last)]
                for name in found.figures
                for last in [cards[-1].get(name)]
            ),
            ["Blind", *(len(row.evaluation.remarks["blind"]) for row in found.rows), "-"],
            ["", *(row.detail for row in found.rows), ""],
        ]
        if len(found.rows) == 2 and (differences := found.first_minus(found.rows[1])):
            cells = [with_interval(differences.get(name), "+.3f") for name in found.figures]
            added = ["Paired difference", *cells, "", ""]
            columns = [[*old[:3], new, old[3]] for old, new in zip(columns, added, strict=True)]
        return [
            f"{found.title}.\n{found.description} Brackets hold 95% intervals.",
            # A study of few rows has many figures, and fits a terminal better on its side.
            columns if len(found.rows) <= 2 else list(zip(*columns, strict=True)),
            *self._under_profile_arming(),
            remarks(found.rows[-1].evaluation),
        ]


def _check_keywords(kind: str, given: dict[str, Any]) -> None:
    """A keyword that a study would ignore must not seem to have acted."""
    design = DESIGNS[kind]
    for name in (*design.idle, *({"values"} - {*design.takes})):
        if given.get(name) is not None:
            raise InputError(f"study {kind} has no use for {option(name)}; leave it out")
    for name in ("folds", "test") if given["steps"] is not None else ():
        if given[name] is not None:
            raise InputError(f"give either {option('steps')} or {option(name)}, and not both")
    if given["test"] is None and (design.needs_test or given["test_machine"] is not None):
        raise InputError(
            f"give the other machine's shots with {option('test')}, and its profile with "
            f"{option('test_machine')}"
        )


@verb
def study(
    source: Source,
    kind: str = "folds",
    *,
    machine: Profile | None = None,
    values: Numbers = None,
    folds: int | None = None,
    steps: int | None = None,
    block: int | None = None,
    test: Source = None,
    test_machine: Profile | None = None,
    jobs: int | None = None,
    report: str | Path | None = None,
    force: bool = False,
    **keywords: Any,
) -> StudyResult | FaultResult:
    """Run one of the scans and comparisons of `rtpredict study`, on held-out shots.

    `kind` and the keywords are those of the command. The result has a Polars `table`. Without
    `jobs`, `joblib.parallel_config` decides where the fits run.
    """
    require_choice("kind", kind, [*DESIGNS, "faults"])
    if kind == "faults":  # It fits nothing, and so has keywords of its own.
        fitting = {"values": values, "folds": folds, "steps": steps, "block": block, "test": test}
        given = {name: value for name, value in (fitting | keywords).items() if value}
        if idle := [name for name in given if name not in FAULT_KEYWORDS]:
            raise InputError(f"study faults has no use for {option(idle[0])}; leave it out")
        return faults(source, machine, report=report, force=force, **given)
    if machine is None:
        raise InputError(f"study {kind} needs a machine: give {option('machine')}")
    design, choice = DESIGNS[kind], split_choice(keywords)
    splitting = {"folds": folds, "block": block, "test": test, "test_machine": test_machine}
    _check_keywords(kind, keywords | splitting | {"values": values, "steps": steps})
    taken: dict[str, Any] = {"values": sorted(set(numbers_in("values", values)))}
    if "seed" in design.takes:
        taken["seed"] = keywords.pop("seed", None) or 0
    profile = profile_of(machine)
    sources = [Offer(open_source(source, profile, **choice), profile)]
    recipe = recipe_of(design.recipe, keywords, f"study {kind}", sources[0])
    if test is not None:
        other = profile if test_machine is None else profile_of(test_machine)
        # Another machine's columns are in its own profile, and its labels in its own shots.
        shared = ["causes", "arming", *(("labels", "columns") if test_machine is None else ())]
        test_choice: Any = {name: choice[name] for name in shared if name in choice}
        sources.append(Offer(open_source(test, other, **test_choice), other))
    count = None if kind == "leave-one-out" or folds == 0 else folds or FOLDS
    taken["folds"] = Folds.suiting(sources[0][0].numbers, count, block)
    within = taken["folds"]
    if kind == "forward" or steps is not None:
        within = Forward(STEPS if steps is None else steps, within.block)
    helpful = [*recipe.helpful]
    for scaling in studies.scalings().values() if kind == "boundaries" else ():
        if all(can_give(*opened, scaling.quantities) for opened in sources):
            helpful += scaling.quantities

    with ExitStack() as stack:
        draft = stack.enter_context(replacing_report(report, force=force)) if report else None
        if jobs:
            stack.enter_context(parallel_config(n_jobs=jobs))
        examples, *tests = (
            read_examples(*opened, recipe.quantities, helpful, recipe.event) for opened in sources
        )
        split = OtherShots(tests[0]) if tests else within
        found = design.run(recipe, examples, split, **{name: taken[name] for name in design.takes})
        if draft:
            write_study_report(draft, found)
    return StudyResult(found)
