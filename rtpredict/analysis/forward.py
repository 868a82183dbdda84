"""Training on earlier shots and testing on later ones, step by step, as a campaign would."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from rtpredict.analysis.examples import Examples
from rtpredict.analysis.validation import HeldOut, Recipe, fit_and_test
from rtpredict.spec.errors import InputError, option

log = logging.getLogger(__name__)

STEPS = 4


@dataclass(frozen=True)
class Forward:
    """The shots, in the order of their numbers, in `steps` + 1 parts of about equal size.

    Each part but the first is tested by a model that was fitted to all the parts before it. No
    block of neighbouring shots is divided, since those are often near repeats.
    """

    steps: int = STEPS
    block: int = 20

    def __str__(self) -> str:
        return "each tested by a model that was fitted only to earlier shots"

    def stages(self, examples: Examples) -> list[tuple[Examples, Examples]]:
        """The training shots and the test shots of each step."""
        # The profile's ranges may have come from later shots, so each step finds its own.
        examples = replace(examples, machine=examples.machine.model_copy(update={"ranges": {}}))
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

    def hold_out(self, recipes: Sequence[Recipe], examples: Examples) -> list[HeldOut]:
        stages = self.stages(examples)
        done = fit_and_test([(recipe, *stage) for recipe in recipes for stage in stages])
        return [pooled(done[at : at + len(stages)]) for at in range(0, len(done), len(stages))]


def pooled(steps: Sequence[HeldOut]) -> HeldOut:
    """The test shots of all the steps together."""
    return HeldOut(
        steps[0].examples.having(shot for step in steps for shot in step.examples.shots),
        [trace for step in steps for trace in step.traces],
        [model for step in steps for model in step.scorers],
    )
