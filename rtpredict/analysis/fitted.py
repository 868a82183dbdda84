"""What every recipe shares, and the traces and the score of one fitted predictor."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from rtpredict.analysis.examples import Examples
from rtpredict.analysis.running import batches
from rtpredict.analysis.scoring import score_shots
from rtpredict.analysis.scoring.evaluation import Evaluation
from rtpredict.analysis.scoring.metrics import PEAKS, Ranking, failures
from rtpredict.analysis.scoring.rule import Event
from rtpredict.analysis.scoring.timeline import Tally
from rtpredict.engine import Engine
from rtpredict.spec.model import Model
from rtpredict.spec.setup import Setup, place
from rtpredict.spec.shot import Trace

NAME = "model"  # Of the one detector in these traces.


class Fit(NamedTuple):
    """A fitted model, and how its training shots scored while its threshold was chosen."""

    model: Any
    tally: Tally  # Each shot is scored by weights that were fitted without it, where there are any.
    level: float  # Of the scores in `tally`, at which the model alarms.

    def merit(self) -> float:
        """Both AUCs, less the failure rate. It chooses among the variants of a recipe."""
        once, tally = np.ones((len(self.tally), 1), np.uint8), self.tally
        disrupts = np.isfinite(tally["event_time"])
        quiet = Ranking(tally["peak_in_time"], ~disrupts, once)
        areas = [quiet.chance_below(Ranking(tally[peak], disrupts, once), once) for peak in PEAKS]
        return float(np.nansum(areas) - np.sum([*failures(tally, np.array([self.level])).values()]))


class CheckedRecipe(ABC):
    """A way to fit a model, which checks each fit on training shots that it leaves out."""

    helpful: ClassVar[tuple[str, ...]] = ()  # Quantities that it uses if the shots give them.
    event: ClassVar[Event] = "disruption"

    @abstractmethod
    def fit_and_check(self, examples: Examples) -> Fit: ...

    def variants(self) -> Sequence["CheckedRecipe"]:
        """The recipes to choose among."""
        return [self]

    def best_fit(self, examples: Examples) -> Fit:
        """The choice is made within these shots, so a score on other shots stays fair."""
        return max((each.fit_and_check(examples) for each in self.variants()), key=Fit.merit)

    def fit(self, examples: Examples) -> Any:
        return self.best_fit(examples).model


def traces(
    model: Model, examples: Examples, both_armings: bool = True, threshold: float | None = None
) -> list[Trace]:
    """One for each of the examples. That of a shot with an arming column carries a second."""
    detector = place(NAME, model, examples.machine, threshold=threshold)
    engine = Engine(Setup(machine=examples.machine, detectors=[detector]))
    shots = batches((example.shot for example in examples.shots), lambda shot: len(shot.time))
    return [trace for some in shots for trace in engine.run_many(some, both_armings=both_armings)]


def score_traces(
    examples: Examples,
    found: Sequence[Trace],
    model: Model,
    time_constant: float | None = None,
    keep_runs: int = 0,
) -> Evaluation:
    """`found` has a trace for each of the examples, from a model with the inputs of `model`."""
    outline = Setup(machine=examples.machine).outline()
    outline["setup_id"] = ""  # Each fold has a set-up of its own.
    outline["detectors"][NAME] = {
        "kind": NAME,
        "predicts_time": bool(time_constant),
        "role": "alarm",
        "advisory": False,
        "signals": model.signals(examples.machine),
    }
    return score_shots(
        zip([example.shot for example in examples.shots], found, strict=True),
        outline,
        event=examples.rule.event,
        keep_runs=keep_runs,
        time_constants={NAME: time_constant} if time_constant else None,
    )
