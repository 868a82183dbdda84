"""`rtpredict.compare`."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from rtpredict.analysis.scoring.comparison import Difference, paired
from rtpredict.analysis.scoring.evaluation import ARMING_TITLES, ShotResult
from rtpredict.analysis.scoring.metrics import TITLES
from rtpredict.analysis.scoring.rule import OUTCOMES
from rtpredict.api.display import Block, Result, Rows
from rtpredict.api.evaluate import Scores, evaluate
from rtpredict.api.keywords import verb
from rtpredict.api.read import Source, read_source
from rtpredict.api.setups import named_setup
from rtpredict.report.tables import MAX_LISTED, counted, remarks, with_interval
from rtpredict.spec.errors import InputError, option
from rtpredict.spec.machine import profile_of
from rtpredict.spec.model import Model
from rtpredict.spec.setup import named_model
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
    def _by_shot(self) -> list[tuple[ShotResult, ...]]:
        return list(zip(*(each.evaluation.shots for each in self.scores.values()), strict=True))

    @cached_property
    def _disagreeing(self) -> list[tuple[ShotResult, ...]]:
        return [row for row in self._by_shot if len({result.outcome for result in row}) > 1]

    def _only_good(self, other: str) -> dict[str, int]:
        """How many shots the first model gets right and the other does not, and the reverse."""
        names = list(self.scores)
        good = Counter(
            (row[0].outcome == "good", row[names.index(other)].outcome == "good")
            for row in self._disagreeing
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

    def _listed(self) -> list[Block]:
        if not self._disagreeing:
            return ["Every shot has the same outcome under each model."]
        rows = [
            [
                row[0].shot,
                "-" if row[0].disruption_time is None else f"{row[0].disruption_time:.4g}",
                *map(_alarm_in_words, row),
            ]
            for row in self._disagreeing[:MAX_LISTED]
        ]
        hidden = len(self._disagreeing) - len(rows)
        return [
            f"The outcomes differ in {len(self._disagreeing)} shots:",
            [["Shot", "Disruption, s", *self.scores], *rows],
            f"{hidden} more are in the JSON, and in Python's `shots`." if hidden else "",
        ]

    def blocks(self) -> list[Block]:
        first = next(iter(self.scores.values()))
        blocks: list[Block] = [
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
                blocks.append(f"This is no fair test: {name} was trained on {seen} of these shots.")
        for other in self._differences:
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
            blocks += [self._figures(other), text]
        # What is true of a shot under every model is said once.
        lines = {name: remarks(each.evaluation).splitlines() for name, each in self.scores.items()}
        common = [x for x in next(iter(lines.values())) if all(x in y for y in lines.values())]
        apart = [f"{name}: {x}" for name, said in lines.items() for x in said if x not in common]
        return [*blocks, *self._listed(), "\n".join(common + apart)]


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
    named_setup(options.model_copy(update={"model": list(named.items())}))
    shots = read_source(source, profile, options)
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
            f"{shots.archive}: no shot is both labelled and armed, so there is nothing to compare; "
            f"`rtpredict label` makes a shot list for {option('labels')}"
        )
    return Comparison(scores)
