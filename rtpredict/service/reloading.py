"""Builds a new set-up off the loop when SIGHUP asks for it, and says when it may take over."""

import logging
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

import msgpack
import numpy as np

from rtpredict.engine import Engine, transitions
from rtpredict.engine.frames.order import MAX_STEP
from rtpredict.engine.jit import kernel
from rtpredict.engine.state import State
from rtpredict.service import realtime
from rtpredict.service.logs import ALWAYS
from rtpredict.spec.errors import InputError
from rtpredict.spec.messages import Frame
from rtpredict.spec.settings import SETUP_FIELDS, Settings
from rtpredict.spec.setup import Setup
from rtpredict.wire.zmq import keys

log = logging.getLogger(__name__)

WARMUP_SHOT_LENGTH = 12  # Frames: enough for trends to start, and for signals to become routine.
MAX_HOT_BYTES = 2**15  # Of one array. A larger one is kept warm by the warm-up frames alone.
SWITCH_INTERVAL = 5e-5  # s for which the builder may keep the GIL from the loop. Python's is 5 ms.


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


class Loaded:
    """A set-up, with everything that would take too long to make in the loop."""

    def __init__(self, setup: Setup, signals: Sequence[str] = ()) -> None:
        self.setup = setup
        self.engine = Engine(setup, signals=signals).compile()
        self.warmup_engine = self.engine.warmup_engine()
        self.warmup_frames = _made_up_shots(self.engine)
        hot = [
            (array.ctypes.data, array.ctypes.data + array.nbytes)
            for array in (*self.engine.state, self.engine.program.settings)
            if array.nbytes <= MAX_HOT_BYTES
        ]
        self.hot = np.array(hot, np.intp)  # The memory that the warm-up engine does not share.
        # What a compiled loop takes of the live engine, and of the other.
        self.engines = [(each.program, each.state) for each in (self.engine, self.warmup_engine)]
        self.packed_setup: bytes = msgpack.packb(setup.model_dump(mode="json"))
        self.cautions = setup.cautions()
        self.summary = f"{setup.machine.name} with {', '.join(d.name for d in setup.detectors)}"
        self.setup_id = setup.id


LoadedT = TypeVar("LoadedT", bound=Loaded)


@kernel
def starts_next_shot(state: State, shot: int) -> bool:
    """Whether a well-formed frame of this shot is sure to follow one that has ended.

    A set-up may take over just before such a frame, even if the last shot's alarm is latched.
    """
    last = state.sequence[0]
    has_ended = not transitions.is_live(state.shot[0].phase)
    return bool(has_ended and shot != last.shot and last.rival_age > MAX_STEP)


def _fixed_settings(settings: Settings) -> dict[str, object]:
    """What only a restart can change. Keys are compared by their content."""
    fixed = {name: value for name, value in settings if name not in SETUP_FIELDS}
    if settings.key:
        fixed["key"] = keys.public_key(settings.key)
        fixed["feed_keys"] = keys.public_keys(settings.feed_keys)
        fixed["watch_keys"] = keys.public_keys(settings.watch_keys)
    return fixed


class Reloader(Generic[LoadedT]):
    def __init__(
        self,
        read_settings: Callable[[], Settings],
        load: Callable[[Setup], LoadedT],
        settings: Settings,
        current: Loaded,
    ) -> None:
        self._read_settings, self._load = read_settings, load
        self._fixed = _fixed_settings(settings)
        self._current_id = current.setup_id
        self._waiting: list[LoadedT] = []  # At most one. A list can be emptied atomically.
        self._builder: threading.Thread | None = None

    @property
    def is_building(self) -> bool:
        return self._builder is not None and self._builder.is_alive()

    def begin(self) -> None:
        """Start to read the settings again."""
        self._builder = threading.Thread(target=self._build, name="reload", daemon=True)
        self._usual_interval = sys.getswitchinterval()
        sys.setswitchinterval(SWITCH_INTERVAL)
        self._builder.start()

    def _build(self) -> None:
        try:
            realtime.give_up_priority()
            self._check_and_load()
        except Exception as error:  # Whatever is wrong with the new files, the service goes on.
            cause = error if isinstance(error, InputError) else repr(error)
            log.error(
                "reload refused: %s; setup_id %s stays in force",
                cause,
                self._current_id,
                extra=ALWAYS,
            )
        finally:
            sys.setswitchinterval(self._usual_interval)

    def _check_and_load(self) -> None:
        self._waiting.clear()  # The files no longer say what an earlier reload read.
        settings = self._read_settings()
        fixed = _fixed_settings(settings)
        if changed := [name for name, value in fixed.items() if value != self._fixed[name]]:
            raise InputError(f"only a restart can change {', '.join(changed)}")
        setup = settings.setup()
        if setup.id == self._current_id:
            log.info(
                "reload: nothing has changed; setup_id %s stays in force", setup.id, extra=ALWAYS
            )
            return
        loaded = self._load(setup)
        log.info(
            "reload: setup_id %s is checked, and takes over between shots", setup.id, extra=ALWAYS
        )
        self._waiting.append(loaded)

    @property
    def is_waiting(self) -> bool:
        return bool(self._waiting)

    def take(self, current: Loaded) -> LoadedT | None:
        """The new set-up, which goes on from `current`. Call this only between shots."""
        try:
            successor = self._waiting.pop()
        except IndexError:
            return None
        successor.engine.take_over(current.engine)
        self._current_id = successor.setup_id
        return successor
