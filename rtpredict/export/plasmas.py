"""Made-up plasmas for any set-up: one that is calm, and one that each detector finds dangerous.

They come from a seeded search through the engine, so that it need not ask what kind a model is.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count
from typing import NamedTuple

import numpy as np

from rtpredict.engine import Engine
from rtpredict.simulator.reference import reference
from rtpredict.spec.errors import InputError
from rtpredict.spec.model import Boundary, load_model
from rtpredict.spec.setup import Setup
from rtpredict.spec.shot import Floats
from rtpredict.spec.signals import FURTHER_SIGNAL

CALM_SCORE, DANGEROUS_SCORE = 0.5, 1.5  # The search stops at these.
TRIALS = 400  # For each plasma, at most.
TRIAL_FRAMES = 6


class Plasmas(NamedTuple):
    """Each has a value for each signal of the frame."""

    calm: Floats
    dangerous: list[Floats]  # By detector. The nearest that the search came, if it found none.


def _first_guesses(setup: Setup, signals: Sequence[str]) -> Floats:
    """For each signal: a value, the size of a step in the search, and the plausible range."""
    machine, limit = setup.machine, load_model("collisionality")
    assert isinstance(limit, Boundary)
    typical = {"li": 1.0, "locked_mode": 0.05 * (machine.locked_mode_full_scale or 1.0)}
    with suppress(InputError):  # The simulator does not take every profile.
        plasma = reference(machine, limit).typical
        typical |= {name: float(value) for name, value in plasma.items()}
        typical |= {"q95": 4.0, "beta_n": 1.5, "p_rad": 0.3 * typical["p_input"]}
    ranges = dict(machine.ranges)
    for detector in setup.detectors:
        ranges |= detector.ranges
    rows = []
    for name in signals:
        known = machine.signal(name)
        unbounded = (known.low, known.high) == (FURTHER_SIGNAL.low, FURTHER_SIGNAL.high)
        low, high = ranges.get(name, (-1.0, 2.0) if unbounded else (known.low, known.high))
        value = typical.get(name, (low * high) ** 0.5 if low > 0 else (low + high) / 2)
        step = high - low if low <= 0 and name not in typical else value
        rows.append([min(max(value, known.low), known.high), step, known.low, known.high])
    return np.array(rows).T


def find_plasmas(setup: Setup, signals: Sequence[str]) -> Plasmas:
    engine, shots = Engine(setup, signals=signals), count()
    generator = np.random.default_rng(0)
    first, steps, low, high = _first_guesses(setup, signals)
    margin = 1e-2 * np.minimum(abs(np.array([low, high])), steps)  # Room for the ripple.

    def scores(plasma: Floats) -> Floats:
        """NaN for a detector that cannot evaluate this plasma."""
        shot = next(shots)
        for seq in range(TRIAL_FRAMES):
            samples = dict(zip(signals, (plasma * (1 + 1e-6 * seq)).tolist(), strict=True))
            time, last = seq * setup.machine.period, seq == TRIAL_FRAMES - 1
            engine.step({"shot": shot, "seq": seq, "time": time, "signals": samples, "last": last})
        return np.array(engine.state.verdict[0].score[: len(setup.detectors)])

    def search(plasma: Floats, shortfall: Callable[[Floats], float]) -> Floats:
        """First every detector must evaluate. Then `shortfall` must come down to zero."""

        def cost(plasma: Floats) -> tuple[int, float]:
            found = scores(plasma)
            return int(np.isnan(found).sum()), max(shortfall(np.nan_to_num(found)), 0.0)

        least = cost(plasma)
        for _ in range(TRIALS):
            if least == (0, 0.0):
                break
            change = generator.normal(0, generator.choice([0.1, 0.3, 1.0]), len(plasma))
            change *= generator.random(len(plasma)) < max(0.25, 1.5 / len(plasma))
            trial = np.where(low > 0, plasma * np.exp(change), plasma + steps * change)
            trial = np.clip(trial, low + margin[0], high - margin[1])
            if (found := cost(trial)) < least:
                plasma, least = trial, found
        return plasma

    calm = search(first, lambda found: float(np.maximum(found - CALM_SCORE, 0).sum()))
    dangerous = [
        search(calm, lambda found, index=index: DANGEROUS_SCORE - found[index])  # type: ignore[misc]
        for index in range(len(setup.detectors))
    ]
    return Plasmas(calm, dangerous)
