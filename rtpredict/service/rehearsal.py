"""Keeps the path of a frame in the processor's caches while the loop waits.

Ten milliseconds of idleness cost far more than the arithmetic does. So the loop answers made-up
frames on a second engine, whose verdicts go nowhere.
"""

from itertools import cycle
from math import sqrt

import msgpack

from rtpredict.engine import Engine
from rtpredict.service.responder import Responder
from rtpredict.spec.setup import MAX_THRESHOLD_RATIO, Setup

SHOT_LENGTH = 12  # Frames.
ARMED_FROM = 6  # The frame by which every signal and trend has its samples.


def _hair_trigger(setup: Setup) -> Setup:
    """The set-up with thresholds that always assert, since a first alarm's code is the coldest."""
    detectors = [
        each.model_copy(
            update={
                "threshold": MAX_THRESHOLD_RATIO * each.time_constant
                if each.time_constant
                else 1e-100
            }
        )
        for each in setup.detectors
    ]
    return setup.model_copy(update={"detectors": detectors})


class Rehearsal:
    def __init__(self, setup: Setup) -> None:
        self._responder = Responder(Engine(_hair_trigger(setup)))
        known = {name: setup.machine.signal(name) for name in self._responder.engine.signals}
        signals = {name: sqrt(max(each.low, 1.0) * abs(each.high)) for name, each in known.items()}
        frames = [
            {
                "shot": 1,
                "seq": seq,
                "time": seq * setup.machine.period,
                "armed": seq >= ARMED_FROM,
                "last": seq == SHOT_LENGTH - 1,
                "signals": signals,
            }
            for seq in range(SHOT_LENGTH)
        ]
        self._messages = cycle(map(msgpack.packb, frames))
        for _ in range(10 * SHOT_LENGTH):  # Until Python has specialised the bytecode.
            self.once()

    def once(self) -> None:
        self._responder.answer(next(self._messages))
