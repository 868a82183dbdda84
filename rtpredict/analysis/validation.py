"""Scores on shots that a model has not seen. Splits are by shot, never by frame."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple, Protocol

import numpy as np
from joblib import Parallel, delayed
from tqdm import tqdm

from rtpredict.analysis.examples import Example, Examples
from rtpredict.analysis.fitted import NAME, score_traces, traces
from rtpredict.analysis.scoring.evaluation import Evaluation
from rtpredict.spec.errors import InputError, in_command, naming_flags, option
from rtpredict.spec.model import Model
from rtpredict.spec.setup import Detector, place
from rtpredict.spec.shot import Trace

log = logging.getLogger(__name__)

MAX_TASKS = 16  # For one recipe. Each task carries a copy of the shots.


class Recipe(Protocol):
    def fit(self, examples: Examples) -> Model: ...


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


def _hold_out(
    recipe: Recipe, examples: Examples, folds: Sequence[int], chosen: Sequence[int]
) -> tuple[list[Trace], list[Model]]:
    """`folds` has the fold of each shot. Each of the `chosen` ones is held out in turn."""
    found: list[Trace] = []
    scorers: list[Model] = []
    paired = list(zip(examples.shots, folds, strict=True))
    for fold in chosen:
        fitted = recipe.fit(examples.having(shot for shot, its in paired if its != fold))
        found += traces(fitted, examples.having(shot for shot, its in paired if its == fold))
        scorers += [fitted] * (len(found) - len(scorers))
    return found, scorers


def _test(recipe: Recipe, examples: Examples, test: Examples) -> tuple[list[Trace], list[Model]]:
    fitted = recipe.fit(examples)
    return traces(fitted, test), [fitted] * len(test.shots)


def _run(flags: bool, function: Callable[..., Any], arguments: Any, keywords: Any) -> Any:
    """Another process must be told how this user's messages name an option."""
    with naming_flags(flags):
        return function(*arguments, **keywords)


def _in_parallel(tasks: Sequence[Any]) -> list[tuple[list[Trace], list[Model]]]:
    """On the cores, or the cluster, that `joblib.parallel_config` names. Else on one core."""
    flags = in_command()
    results = Parallel(return_as="generator")(delayed(_run)(flags, *task) for task in tasks)
    return list(tqdm(results, "Fitting", total=len(tasks), leave=False, delay=1, disable=None))


def fit_and_test(trials: Sequence[tuple[Recipe, Examples, Examples]]) -> list[HeldOut]:
    """Each trial is a recipe, its training shots and its test shots."""
    done = _in_parallel([delayed(_test)(*trial) for trial in trials])
    return [HeldOut(test, *result) for (_, _, test), result in zip(trials, done, strict=True)]


@dataclass(frozen=True)
class Folds:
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

    def hold_out(self, recipes: Sequence[Recipe], examples: Examples) -> list[HeldOut]:
        """Every shot is scored by a model that was fitted without its fold."""
        folds = [self.of(example) for example in examples.shots]
        distinct = sorted(set(folds))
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
        # The profile's ranges may have come from these very shots, so each fold finds its own.
        examples = replace(examples, machine=examples.machine.model_copy(update={"ranges": {}}))
        shares = [distinct[start::MAX_TASKS] for start in range(min(len(distinct), MAX_TASKS))]
        done = _in_parallel(
            [
                delayed(_hold_out)(recipe, examples, folds, share)
                for recipe in recipes
                for share in shares
            ]
        )
        turn = {fold: index for index, fold in enumerate(chain(*shares))}
        positions = np.argsort(np.argsort([turn[fold] for fold in folds], stable=True))
        results = []
        for start in range(0, len(done), len(shares)):
            parts = done[start : start + len(shares)]
            # The traces come fold by fold. A shot's number may be there twice, as in recordings.
            found, scorers = (list(chain(*each)) for each in zip(*parts, strict=True))
            results.append(
                HeldOut(examples, [found[n] for n in positions], [scorers[n] for n in positions])
            )
        return results


@dataclass(frozen=True)
class OtherShots:
    """Train on all the shots, and test on these: another campaign's, or another machine's."""

    test: Examples

    def __str__(self) -> str:
        return f"tested on {len(self.test.shots)} other shots, of {self.test.machine.name}"

    def hold_out(self, recipes: Sequence[Recipe], examples: Examples) -> list[HeldOut]:
        numbers = [
            {example.shot.number for example in side.shots} for side in (examples, self.test)
        ]
        if examples.machine.name == self.test.machine.name and (both := numbers[0] & numbers[1]):
            raise InputError(
                f"{len(both)} shots, such as {min(both)}, are both training and test shots; take "
                f"them out of one, or give {option('test_machine')} if they are another machine's"
            )
        return fit_and_test([(recipe, examples, self.test) for recipe in recipes])


class Split(Protocol):
    def hold_out(self, recipes: Sequence[Recipe], examples: Examples) -> list[HeldOut]: ...
