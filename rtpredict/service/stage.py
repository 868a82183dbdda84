"""One set-up, with everything that would take too long to make in the loop."""

from collections.abc import Sequence
from typing import Any

import msgpack

from rtpredict.engine import Engine
from rtpredict.service.ring import Ring
from rtpredict.spec.messages import Frame
from rtpredict.spec.setup import Setup

WARMUP_SHOT_LENGTH = 12  # Frames: enough for trends to start, and for signals to become routine.
MAX_HOT_BYTES = 2**15  # Of one array. A larger one is kept warm by the made-up frames alone.


def _made_up_shots(engine: Engine) -> list[Frame]:
    """Their signals change, as live ones do. A constant one takes another path in the engine."""
    machine = engine.setup.machine
    signals = engine.plausible_signals()
    return [
        {
            "shot": shot,
            "seq": seq,
            "time": seq * machine.period,
            "armed": True,
            "test": True,
            "last": seq == WARMUP_SHOT_LENGTH - 1,
            "signals": {name: value * (1 + 1e-4 * (seq % 3)) for name, value in signals.items()},
        }
        for shot in (1, 2)
        for seq in range(WARMUP_SHOT_LENGTH)
    ]


class Stage:
    """`signals` are those of a datagram, and `ring_size` is in bytes."""

    arguments: tuple[Any, Any, Any]  # The loop's `port` and two sides, from the transport.

    def __init__(self, setup: Setup, signals: Sequence[str] = (), ring_size: int = 0) -> None:
        self.setup, self.setup_id, self.signals = setup, setup.id, list(signals)
        self.engine = engine = Engine(setup, signals=signals).compile()
        self.warmup_engine, self.warmup_frames = engine.warmup_engine(), _made_up_shots(engine)
        # The memory that the made-up frames do not reach.
        self.hot = [
            a for a in (*engine.state, engine.program.settings) if a.nbytes <= MAX_HOT_BYTES
        ]
        self.view = engine.warmup_engine()  # It never steps, and only puts the ring into words.
        self.ring = Ring(engine.state, self.view.state, signals, ring_size)
        self.outline, self.cautions = setup.outline(), setup.cautions()
        self.packed_setup: bytes = msgpack.packb(setup.model_dump(mode="json"))
        self.summary = f"{setup.machine.name} with {', '.join(d.name for d in setup.detectors)}"
