"""Scores on shots that a model has not seen. Splits are by shot, never by frame."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from math import ceil
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed
from tqdm import tqdm

from rtpredict.analysis.examples import Example, Examples
from rtpredict.analysis.fitted import NAME, CheckedRecipe, score_traces, traces
from rtpredict.analysis.scoring.evaluation import Evaluation
from rtpredict.spec.errors import InputError, in_command, naming_flags, option
from rtpredict.spec.model import Model
from rtpredict.spec.setup import Detector, place
from rtpredict.spec.shot import Trace

log = logging.getLogger(__name__)

MAX_TASKS = 16  # For one recipe. Each task carries a copy of the shots.
FORWARD_STEPS = 4

Stage = tuple[Examples, Examples]  # The training shots of one fit, and its test shots.


class HeldOut(NamedTuple):
    """What one recipe made of shots that it had not seen."""

    examples: Examples
    traces: list[Trace]  # One for each of those.
    scorers: list[Model]  # The same: the model that gave each trace.

    @property
    def models(self) -> list[Model]:
        """One a fold."""
        return list({id(model): model for model in self.scorers}.values())

    def at_threshold(self, threshold: float) -> Evaluation:
        """The score of the same models, run again with this threshold."""
        shots, found = [], []
        for model in self.models:
            paired = zip(self.examples.shots, self.scorers, strict=True)
            own = self.examples.having(shot for shot, scorer in paired if scorer is model)
            shots += own.shots
            found += traces(model, own, both_armings=False, threshold=threshold)
        return score_traces(self.examples.having(shots), found, self.scorers[0])

    def placed(self) -> list[Detector]:
        """The models as they ran on these shots' machine."""
        return [place(NAME, model, self.examples.machine) for model in self.models]

    def evaluation(self, keep_runs: int = 0) -> Evaluation:
        constants = [found.time_constant for found in self.placed() if found.time_constant]
        constant = float(np.median(constants)) if constants else None
        return score_traces(self.examples, self.traces, self.scorers[0], constant, keep_runs)


def _fit_and_run(
    recipe: CheckedRecipe, stages: Sequence[Stage], flags: bool
) -> list[tuple[list[Trace], Model]]:
    """Another process must be told, by `flags`, how this user's messages name an option."""
    done = []
    with naming_flags(flags):
        for training, test in stages:
            model = recipe.fit(training)
            done.append((traces(model, test), model))
    return done


def fit_and_test(recipes: Sequence[CheckedRecipe], stages: Sequence[Stage]) -> list[list[HeldOut]]:
    """For each recipe, a result for each stage.

    It runs on the cores, or the cluster, that `joblib.parallel_config` names, and else on one core.
    """
    size = ceil(len(stages) / MAX_TASKS)
    tasks = [
        delayed(_fit_and_run)(recipe, stages[start : start + size], in_command())
        for recipe in recipes
        for start in range(0, len(stages), size)
    ]
    results = Parallel(return_as="generator")(tasks)
    done = chain(*tqdm(results, "Fitting", total=len(tasks), leave=False, delay=1, disable=None))
    return [
        [
            HeldOut(test, found, [model] * len(found))
            for (_, test), (found, model) in zip(stages, done, strict=False)
        ]
        for _ in recipes
    ]


def pooled(stages: Sequence[HeldOut]) -> HeldOut:
    """The test shots of all the stages together."""
    return HeldOut(
        stages[0].examples.having(shot for stage in stages for shot in stage.examples.shots),
        [trace for stage in stages for trace in stage.traces],
        [model for stage in stages for model in stage.scorers],
    )


def _without_ranges(examples: Examples) -> Examples:
    """The profile's ranges may have come from the test shots, so each fit finds its own."""
    return replace(examples, machine=examples.machine.model_copy(update={"ranges": {}}))


class Split(ABC):
    """A way to choose training shots and test shots."""

    @abstractmethod
    def stages(self, examples: Examples) -> list[Stage]: ...

    def hold_out(self, recipes: Sequence[CheckedRecipe], examples: Examples) -> list[HeldOut]:
        """A result for each recipe."""
        return [pooled(each) for each in fit_and_test(recipes, self.stages(examples))]


@dataclass(frozen=True)
class Folds(Split):
    """By (shot // block) % count, since neighbouring shots are often near repeats."""

    count: int | None = 5  # None leaves one shot out at a time.
    block: int = 20

    def __post_init__(self) -> None:
        if self.block < 1 or (self.count is not None and self.count < 2):
            raise InputError("a split needs at least 2 folds, and blocks of at least 1 shot")

    @classmethod
    def suiting(cls, numbers: Sequence[int], count: int | None, block: int | None) -> "Folds":
        """Numbers of ten digits hold the date, as C-Mod's do, so by default a block is one day."""
        return cls(count, block or (1000 if min(numbers, default=0) >= 10**9 else cls.block))

    def __str__(self) -> str:
        if self.count is None:
            return "leaving one shot out at a time"
        return f"over {self.count} folds by (shot // {self.block}) % {self.count}"

    def of(self, example: Example) -> int:
        number = example.shot.number
        return number if self.count is None else number // self.block % self.count

    def stages(self, examples: Examples) -> list[Stage]:
        examples = _without_ranges(examples)
        distinct = sorted(set(map(self.of, examples.shots)))
        if len(distinct) < 2:
            raise InputError(
                f"all these shots fall in one fold; add shots, or give a smaller {option('block')}"
            )
        if self.count and len(distinct) < self.count:
            log.warning(
                "these shots fill only %d of the %d folds: give another %s",
                len(distinct),
                self.count,
                option("block"),
            )
        return [
            (
                examples.having(each for each in examples.shots if self.of(each) != fold),
                examples.having(each for each in examples.shots if self.of(each) == fold),
            )
            for fold in distinct
        ]

    def hold_out(self, recipes: Sequence[CheckedRecipe], examples: Examples) -> list[HeldOut]:
        """Every shot is scored by a model that was fitted without its fold, in the given order."""
        # The traces come fold by fold. A shot's number may be there twice, as in recordings.
        places = np.argsort(np.argsort([self.of(each) for each in examples.shots], stable=True))
        return [
            HeldOut(_without_ranges(examples), [found[n] for n in places], [by[n] for n in places])
            for _, found, by in super().hold_out(recipes, examples)
        ]


@dataclass(frozen=True)
class Forward(Split):
    """The shots, in the order of their numbers, in `steps` + 1 parts of about equal size.

    Each part but the first is tested by a model that was fitted to all the parts before it. No
    block of neighbouring shots is divided, since those are often near repeats.
    """

    steps: int = FORWARD_STEPS
    block: int = 20

    def __str__(self) -> str:
        return "each tested by a model that was fitted only to earlier shots"

    def stages(self, examples: Examples) -> list[Stage]:
        examples = _without_ranges(examples)
        shots = sorted(examples.shots, key=lambda example: example.shot.number)
        blocks = np.array([example.shot.number // self.block for example in shots])
        possible = np.flatnonzero(np.diff(blocks)) + 1
        if not len(possible):
            raise InputError(
                f"all these shots are in one block of {self.block} numbers; add shots, or give a "
                f"smaller {option('block')}"
            )
        # The first step starts when there is a disruption to learn from.
        events = [at for at, example in enumerate(shots) if example.truth.event]
        possible = possible[possible > min(events, default=len(shots))]
        if not len(possible):
            raise InputError(
                "no shot before the last block disrupts while armed, so no step has anything to "
                f"learn from; add later shots, or give a smaller {option('block')}"
            )
        steps = min(self.steps, len(shots))
        wanted = np.linspace(max(len(shots) / (steps + 1), possible[0]), len(shots), steps + 1)[:-1]
        cuts = sorted({int(possible[np.abs(possible - each).argmin()]) for each in wanted})
        if len(cuts) < self.steps:
            log.warning(
                "these shots allow only %d of the %d steps: give a smaller %s",
                len(cuts),
                self.steps,
                option("block"),
            )
        return [
            (examples.having(shots[:start]), examples.having(shots[start:stop]))
            for start, stop in pairwise([*cuts, len(shots)])
        ]


@dataclass(frozen=True)
class OtherShots(Split):
    """Train on all the shots, and test on these: another campaign's, or another machine's."""

    test: Examples

    def __str__(self) -> str:
        return f"tested on {len(self.test.shots)} other shots, of {self.test.machine.name}"

    def stages(self, examples: Examples) -> list[Stage]:
        numbers = [
            {example.shot.number for example in side.shots} for side in (examples, self.test)
        ]
        if examples.machine.name == self.test.machine.name and (both := numbers[0] & numbers[1]):
            raise InputError(
                f"{len(both)} shots, such as {min(both)}, are both training and test shots; take "
                f"them out of one, or give {option('test_machine')} if they are another machine's"
            )
        return [(examples, self.test)]
