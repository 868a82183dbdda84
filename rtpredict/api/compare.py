"""`rtpredict.compare`."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from rtpredict.analysis.running import read_shots
from rtpredict.analysis.scoring.comparison import Difference, paired
from rtpredict.analysis.scoring.evaluation import ARMING_TITLES, REPORTED_RUNS, ShotResult
from rtpredict.analysis.scoring.metrics import TITLES
from rtpredict.analysis.scoring.rule import OUTCOMES
from rtpredict.api.display import Block, Result, Rows
from rtpredict.api.evaluate import Scores, evaluate
from rtpredict.api.keywords import verb
from rtpredict.api.read import Source, read_source
from rtpredict.api.setups import named_setup
from rtpredict.archive import Archive
from rtpredict.report import replacing_report
from rtpredict.report.shot_list import disagreement_list
from rtpredict.report.tables import MAX_LISTED, counted, remarks, with_interval
from rtpredict.spec.errors import InputError, option
from rtpredict.spec.files import refuse_overwrite
from rtpredict.spec.machine import profile_of
from rtpredict.spec.model import Model
from rtpredict.spec.setup import Setup, named_model
from rtpredict.spec.verbs import CompareOptions

# The figures that the table shows, each with whether a higher value is better.
SHOWN = {
    "failure_rate": False,
    "true_positive_rate": True,
    "false_alarm_rate": False,
    "early_rate": False,
    "auc": True,
    "auc_30ms": True,
}


def _plain(differences: Mapping[str, Mapping[str, Difference]]) -> dict[str, Any]:
    return {
        other: {name: difference._asdict() for name, difference in found.items()}
        for other, found in differences.items()
    }


def _alarm_in_words(result: ShotResult) -> str:
    if result.alarm_time is None:
        return "missed" if result.event else "good, no alarm"
    if result.outcome == "false_alarm" or result.warning_time is None:
        return f"false alarm at {result.alarm_time:.4g} s"
    side = "ahead" if result.warning_time >= 0 else "after"
    return f"{result.outcome}, {abs(result.warning_time) * 1e3:.4g} ms {side}"


@dataclass(frozen=True, repr=False)
class Comparison(Result):
    """Models on the same shots. Each difference is the first model's score minus another's."""

    scores: dict[str, Scores]  # Of each model by itself, as `evaluate` gives them.

    @cached_property
    def _differences(self) -> dict[str, dict[str, Difference]]:
        (_, first), *others = self.scores.items()
        return {name: paired(first.evaluation, other.evaluation) for name, other in others}

    @cached_property
    def _under_profile_arming(self) -> dict[str, dict[str, Difference]]:
        """The differences under the profile's own arming, if a column armed the shots."""
        first, *others = (each.evaluation.profile_arming for each in self.scores.values())
        return {
            name: paired(first, other)
            for name, other in zip(self._differences, others, strict=True)
            if first and other
        }

    @cached_property
    def _disagreeing(self) -> dict[int, tuple[ShotResult, ...]]:
        """By the shot's place in the archive, since a recorded shot may be there twice."""
        rows = zip(*(each.evaluation.shots for each in self.scores.values()), strict=True)
        return {at: row for at, row in enumerate(rows) if len({one.outcome for one in row}) > 1}

    def _only_good(self, other: str) -> dict[str, int]:
        """How many shots the first model gets right and the other does not, and the reverse."""
        names = list(self.scores)
        good = Counter(
            (row[0].outcome == "good", row[names.index(other)].outcome == "good")
            for row in self._disagreeing.values()
        )
        return {names[0]: good[True, False], other: good[False, True]}

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The dictionary that `--json` prints as `summary`."""
        return {
            "models": list(self.scores),
            "disagreements": len(self._disagreeing),
            "differences": _plain(self._differences),
            "profile_arming_differences": _plain(self._under_profile_arming),
            "only_good": {other: self._only_good(other) for other in self._differences},
            "scores": {name: scores.summary for name, scores in self.scores.items()},
        }

    @cached_property
    def differences(self) -> pl.DataFrame:
        """A row for each figure and each model after the first, with the 95% interval."""
        rows = [
            (other, name, *difference)
            for other, found in self._differences.items()
            for name, difference in found.items()
        ]
        schema = {"against": pl.String, "figure": pl.String}
        return pl.DataFrame(
            rows, schema | dict.fromkeys(Difference._fields, pl.Float64), orient="row"
        )

    @cached_property
    def shots(self) -> pl.DataFrame:
        """A row for each shot in which the models' outcomes differ."""
        first = next(iter(self.scores.values())).shots
        table = first.select("shot", "disruption_time", "cause").with_columns(
            scores.shots[field].alias(f"{name}.{field}")
            for name, scores in self.scores.items()
            for field in ("outcome", "alarm_time", "warning_time")
        )
        return table.filter(pl.concat_list(r"^.*\.outcome$").list.n_unique() > 1)

    def as_json(self) -> dict[str, Any]:
        return {"summary": self.summary, "shots": self.shots.to_dicts()}

    def _figures(self, other: str) -> Rows:
        first, differences = next(iter(self.scores)), self._differences[other]
        cards = [self.scores[name].evaluation.overall.figures for name in (first, other)]
        rows: list[list[str]] = [["Score", first, other, "Difference [95% interval]", "Better"]]
        for name, higher_is_better in SHOWN.items():
            if found := differences.get(name):
                better = first if (found.value > 0) == higher_is_better else other
                flattered = self.scores[better].summary["in_training"]
                rows.append(
                    [
                        TITLES[name],
                        *(f"{card[name].value:.3f}" for card in cards),
                        with_interval(found, "+.3f"),
                        better if found.excludes_zero and not flattered else "unclear",
                    ]
                )
        return rows

    def _listed(self) -> dict[str, Block]:
        if not self._disagreeing:
            return {"agreement": "Every shot has the same outcome under each model."}
        rows = [
            [
                row[0].shot,
                "-" if row[0].disruption_time is None else f"{row[0].disruption_time:.4g}",
                *map(_alarm_in_words, row),
            ]
            for row in list(self._disagreeing.values())[:MAX_LISTED]
        ]
        hidden = len(self._disagreeing) - len(rows)
        more = f"{hidden} more are in the JSON, in a report, and in Python's `shots`."
        return {
            "agreement": f"The outcomes differ in {counted(len(self._disagreeing))}.",
            "shots": [["Shot", "Disruption, s", *self.scores], *rows],
            "shots:more": more if hidden else "",
        }

    def blocks(self) -> list[Block]:
        return list(self._named_blocks().values())

    def _named_blocks(self) -> dict[str, Block]:
        first = next(iter(self.scores.values()))
        heading = [
            "{title} on {machine}, armed by {armed_by}.\nScored {scored}: "
            "{disruptive} disruptive and {quiet} quiet.\nMeasured against {event}. An alarm is "
            "good {soonest:g} to {earliest:g} ms ahead.".format(
                **first.summary,
                armed_by=ARMING_TITLES[first.evaluation.arming],
                title=counted(len(first.evaluation.shots), first.evaluation.simulated),
                soonest=first.evaluation.rule.mitigation_time * 1e3,
                earliest=first.evaluation.rule.prediction_time * 1e3,
            )
        ]
        for name, scores in self.scores.items():
            if seen := scores.summary["in_training"]:
                heading.append(
                    f"This is no fair test: {name} was trained on {seen} of these shots."
                )
        blocks: dict[str, Block] = {"heading": "\n".join(heading)}
        for index, other in enumerate(self._differences):
            counts = ", and ".join(
                f"{n} only under {by}" for by, n in self._only_good(other).items()
            )
            text = f"Shots with a good outcome: {counts}."
            if live := self._under_profile_arming.get(other):
                text += (
                    "\nArmed by the profile's own rule instead, the failure rate differs by "
                    f"{with_interval(live['failure_rate'], '+.3f')}, and the AUC by "
                    f"{with_interval(live.get('auc'), '+.3f')}."
                )
            blocks[f"differences:{index}"] = self._figures(other)
            blocks[f"differences:{index}:words"] = text
        # What is true of a shot under every model is said once.
        lines = {name: remarks(each.evaluation).splitlines() for name, each in self.scores.items()}
        common = [x for x in next(iter(lines.values())) if all(x in y for y in lines.values())]
        apart = [f"{name}: {x}" for name, said in lines.items() for x in said if x not in common]
        return blocks | self._listed() | {"remarks": "\n".join(common + apart)}

    def _page(self, setup: Setup, archive: Archive) -> str:
        """The shots with traces are spread evenly over those whose outcomes differ."""
        from rtpredict.report.documents import comparison_page  # Bokeh takes a second to load.

        evaluations = {name: each.evaluation for name, each in self.scores.items()}
        listed = None
        if places := list(self._disagreeing):
            picks = np.linspace(0, len(places) - 1, 2 * REPORTED_RUNS // len(self.scores)).round()
            wanted = {places[pick]: pick for pick in map(int, picks)}
            shots = read_shots(archive, setup.machine, setup.signals)
            traced = {wanted[at]: shot for at, shot in enumerate(shots) if at in wanted}
            rule = next(iter(evaluations.values())).rule
            listed = disagreement_list(setup, rule, list(self._disagreeing.values()), traced)
        differences = {
            other: {TITLES[name]: found[name] for name in SHOWN if name in found}
            for other, found in self._differences.items()
        }
        return comparison_page(setup, evaluations, self._named_blocks(), differences, listed)


def _with_distinct_names(models: list[Any]) -> dict[str, Model]:
    """Two fits of one kind have one name, so the second becomes `name-2`."""
    named: dict[str, Model] = {}
    for name, model in map(named_model, models):
        free = (f"{name}-{number}" for number in range(2, len(named) + 3))
        named[name if name not in named else next(x for x in free if x not in named)] = model
    return named


@verb("machine", "model")
def compare(source: Source, options: CompareOptions) -> Comparison:
    """Score two or more models of any kind on the same shots, and give paired differences.

    The result has `summary`, each model's `scores`, and the Polars tables `differences` and
    `shots`, which holds the shots whose outcomes differ.
    """
    named, profile = _with_distinct_names(options.model), profile_of(options.machine)
    if len(named) < 2:
        raise InputError(f"give at least two models to compare, with {option('model')}")
    # A fault of any model is refused before the work.
    setup = named_setup(options.model_copy(update={"model": list(named.items())}))
    shots = read_source(source, profile, options)
    refuse_overwrite(options.report, *shots.archive.paths)
    with replacing_report(options.report, force=options.force) as draft:
        scores = {
            name: evaluate(
                shots,
                profile,
                {name: model},
                thresholds={key: value for key, value in options.threshold.items() if key == name},
                mitigation_time=options.mitigation_time,
                event=options.event,
            )
            for name, model in named.items()
        }
        results = next(iter(scores.values())).evaluation.shots
        if not any(result.outcome in OUTCOMES for result in results):
            raise InputError(
                f"{shots.archive}: no shot is both labelled and armed, so there is nothing to "
                f"compare; `rtpredict label` makes a shot list for {option('labels')}"
            )
        comparison = Comparison(scores)
        if draft:
            draft.write_text(comparison._page(setup, shots.archive), encoding="utf-8")
    return comparison
