"""Made-up plasmas for any set-up: one that is calm, and one that each detector finds dangerous.

They come from a seeded search through the engine, so that it need not ask what kind a model is.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from rtpredict.engine import Engine
from rtpredict.simulator.reference import reference
from rtpredict.spec.errors import InputError
from rtpredict.spec.messages import BLIND
from rtpredict.spec.setup import Setup
from rtpredict.spec.shot import Floats
from rtpredict.spec.signals import SIGNALS

CALM_SCORE, DANGEROUS_SCORE = 0.5, 1.5  # The search stops at these.
TRIALS = 400  # For each plasma, at most.
TRIAL_FRAMES = 6


class Plasmas(NamedTuple):
    """Each has a value for each signal of the frame."""

    calm: Floats
    dangerous: list[Floats]  # By detector. The nearest that the search came, if it found none.


def _first_guesses(engine: Engine, signals: Sequence[str]) -> Floats:
    """For each signal: a value, the size of a step in the search, and the plausible range."""
    machine = engine.setup.machine
    values = engine.plausible_signals() | {"q95": 4.0, "li": 1.0, "beta_n": 1.5}
    values["locked_mode"] = 0.05 * (machine.locked_mode_full_scale or 1.0)
    with suppress(InputError):  # The simulator does not take every profile.
        typical = reference(machine, "collisionality").typical
        values |= {name: float(x) for name, x in typical.items()}
        values |= {"p_rad": 0.3 * values["p_input"], "ip_reference": values["ip"]}
    ranges: dict[str, tuple[float, float]] = {}
    for detector in engine.setup.detectors:
        ranges |= detector.ranges
        further = {name: ends for name, ends in detector.ranges.items() if name not in SIGNALS}
        values |= {name: (low + high) / 2 for name, (low, high) in further.items()}
    for detector in engine.setup.detectors:
        if conditions := detector.model.conditions:
            values |= {name: fitted.calm for name, fitted in conditions.signals.items()}
            ranges = {name: fitted.usual for name, fitted in conditions.signals.items()} | ranges
    rows = []
    for name in signals:
        known = machine.signal(name)
        value = min(max(values[name], known.low), known.high)
        low, high = ranges.get(name, (0.0, abs(value) or 1.0))
        rows.append([value, value if known.low > 0 else high - low, known.low, known.high])
    return np.array(rows).T


def find_plasmas(setup: Setup, signals: Sequence[str]) -> Plasmas:
    engine, generator = Engine(setup, signals=signals), np.random.default_rng(0)
    frame, verdict = engine.state.frame[0], engine.state.verdict[0]
    first, steps, low, high = _first_guesses(engine, signals)
    margin = 1e-2 * np.minimum(abs(np.array([low, high])), steps)  # Room for noise.
    frames = TRIAL_FRAMES + setup.window - 1

    def trial_of(plasma: Floats) -> tuple[int, Floats]:
        """How much is missing or in doubt in a short shot of this plasma, and the scores."""
        frame.shot, frame.armed = frame.shot + 1, True
        for seq in range(frames):
            frame.seq, frame.time = seq, seq * setup.machine.period
            frame.last = seq == frames - 1
            frame.samples[: len(plasma)] = plasma * (1 + 1e-6 * seq)
            engine.step_record()
        scores = verdict.score[: len(setup.detectors)]
        doubts = np.isnan(scores).sum() + np.count_nonzero(verdict.signal_status[: len(plasma)])
        return int(doubts + (verdict.reason == BLIND)), np.nan_to_num(scores)

    def search(plasma: Floats, shortfall: Callable[[Floats], float]) -> Floats:
        """First nothing may be in doubt. Then `shortfall` must come down to zero."""

        def cost(plasma: Floats) -> tuple[int, float]:
            doubts, scores = trial_of(plasma)
            return doubts, max(shortfall(scores), 0.0)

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
