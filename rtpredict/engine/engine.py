"""The engine as Python sees it: a frame at a time, or a whole shot."""

import marshal
import secrets
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from math import nan, sqrt
from typing import Any, Self

from rtpredict.engine import kernel, transitions
from rtpredict.engine.assemble import Assembly, assemble, example
from rtpredict.engine.frames.envelope import FrameWriter
from rtpredict.engine.jit import SOURCE_DIGEST, address_of, entry_point
from rtpredict.engine.offline import ShotRunner
from rtpredict.engine.program import Program
from rtpredict.engine.state import State, new_state
from rtpredict.engine.verdicts.dictionaries import verdict_reader
from rtpredict.engine.verdicts.words import Diagnosis
from rtpredict.spec.errors import InputError
from rtpredict.spec.machine import Profile
from rtpredict.spec.messages import Detail, Frame, Verdict
from rtpredict.spec.quantities import checked_name, is_signal
from rtpredict.spec.setup import Setup, Source, load_setup
from rtpredict.spec.shot import Shot, Trace

ON_FRAME, ON_SILENCE, ON_FAILURE, IS_NEXT_SHOT = range(4)


@cache
def _compiled(digest: str = SOURCE_DIGEST) -> Callable[..., Any]:
    def answer(program: Program, state: State, event: int, seconds: float, waited: float) -> bool:
        _ = digest
        if event == ON_FRAME:
            return kernel.step(program, state, seconds, waited)
        if event == IS_NEXT_SHOT:
            return kernel.starts_next_shot(program, state)
        kernel.silence(state, seconds, event == ON_FAILURE)
        return True

    program = example().program
    return entry_point(answer, program, new_state(program), 0, 0.0, 0.0)


def answer_address() -> int:
    """Where other compiled code finds `answer`, so that the kernels are compiled only once."""
    return address_of(_compiled())


class Engine:
    """Turns frames into verdicts. One thread at a time may use an engine.

    `extra` names quantities to compute beyond those that the features and the models need.
    `signals` names the samples of a fixed-layout frame, in order.
    """

    def __init__(
        self, setup: Setup, extra: Sequence[str] = (), signals: Sequence[str] = ()
    ) -> None:
        try:
            extra, signals = (list(map(checked_name, names)) for names in (extra, signals))
        except ValueError as error:
            raise InputError(str(error)) from None
        if len({name for name in signals if is_signal(name, setup.machine.derived)}) < len(signals):
            raise InputError("signals: name each once, and name no feature, derived input or trend")
        self.setup, self._arguments = setup, (setup, extra, signals)
        self._load(assemble(setup, extra, signals))

    def _load(self, assembly: Assembly) -> None:
        setup, self._assembly = self.setup, assembly
        self.instance = secrets.token_hex(6)
        self.signals = assembly.signals  # In the order of the frame record's samples.
        self.program = assembly.program
        self.state = new_state(self.program, int(self.instance, 16))
        self._totals = self.state.totals[["accepted", "ignored", "lost", "shots"]]
        self._outline = marshal.dumps(setup.outline())  # type: ignore[arg-type]
        self._diagnosis = Diagnosis(setup, self._assembly, self.state)
        self._write = FrameWriter(self.state.frame, self.signals).write

    @classmethod
    def load(
        cls,
        machine: Profile,
        *models: Source,
        advise: Sequence[Source] = (),
        thresholds: Mapping[str, float] | None = None,
        mitigation_time: float | None = None,
        request: Sequence[Source] = (),
    ) -> Self:
        """Each argument is a shipped name, a path, or what a verb such as `train` returned."""
        return cls(load_setup(machine, models, advise, thresholds, mitigation_time, request))

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy for another process starts from clean state."""
        return type(self), self._arguments

    @cached_property
    def _answer(self) -> Callable[..., Any]:
        return _compiled()

    @cached_property
    def _read(self) -> Callable[[str], Verdict]:
        names = [detector.name for detector in self.setup.detectors]
        warnings = [detector.warning(self.setup.machine) for detector in self.setup.detectors]
        return verdict_reader(self.state.verdict, self._diagnosis.reason, names, warnings)

    @cached_property
    def _runner(self) -> ShotRunner:
        return ShotRunner(self.setup, self._assembly)

    def compile(self) -> Self:
        """Compile now, so that the first frame does not wait for it."""
        _ = self._answer, self._read
        return self

    def step(self, frame: Frame, now: float = nan, waited: float = 0.0) -> Verdict | None:
        """The verdict of one frame, or None if it is out of place. Raises `MalformedFrame`.

        `now` is the time in seconds on a monotonic clock, and `waited` is how long the frame may
        have lain in a queue.
        """
        self._write(frame)
        if self._answer(self.program, self.state, ON_FRAME, now, waited):
            return self._read(self.instance)
        return None

    def step_record(self, now: float = nan, waited: float = 0.0) -> bool:
        """Answer `state.frame` as it stands, in `state.verdict`. False if it is not accepted."""
        return bool(self._answer(self.program, self.state, ON_FRAME, now, waited))

    def starts_next_shot(self) -> bool:
        """Whether `state.frame` will start a new shot after one that has ended."""
        return bool(self._answer(self.program, self.state, IS_NEXT_SHOT, nan, 0.0))

    def heartbeat(self, silence: float, fault: str | None = None) -> Verdict:
        """The state after `silence` seconds without an accepted frame.

        At `LATCH_TIME` that ends the shot. A `fault` makes any state short of an alarm `invalid`.
        """
        self._answer(self.program, self.state, ON_FAILURE if fault else ON_SILENCE, silence, 0.0)
        beat = self.verdict
        beat["service"] = marshal.loads(self._outline)  # A quick deep copy.
        beat["reason"] = fault or beat["reason"]
        return beat

    @property
    def verdict(self) -> Verdict:
        """The answer to the latest frame or silence."""
        return self._read(self.instance)

    def slots(self, names: Sequence[str]) -> list[int]:
        """Where `state.values` holds these quantities."""
        return [self._assembly.slots[name] for name in names]

    def detail(self) -> Detail:
        """What lay behind the last frame's verdict."""
        return self._diagnosis.detail()

    def totals(self) -> tuple[int, int, int, int]:
        """Frames accepted, ignored and lost, and shots started."""
        accepted, ignored, lost, shots = self._totals.tolist()[0]
        return accepted, ignored, lost, shots

    @property
    def between_shots(self) -> bool:
        """True if another set-up could take over now, and lose neither a latch nor a plasma."""
        return kernel.between_shots(self.program, self.state)

    def plausible_signals(self) -> dict[str, float]:
        """A value of each signal that every model takes, for made-up frames."""
        found = dict.fromkeys(self.signals, 1.0)
        names = self._assembly.check_names
        for name in set(names):
            views = self.program.checks[[each == name for each in names]]
            low, high = float(views["usual_low"].max()), float(views["usual_high"].min())
            found[name] = sqrt(low * high) if low > 0 else 1.0 if high > 1e20 else (low + high) / 2
            found[name] = max(found[name], 2 * float(views["starting_size"].max()), key=abs)
        return found

    def take_over(self, previous: "Engine") -> None:
        """Go on from an engine of another set-up, with its `instance` and its totals."""
        self.instance = previous.instance
        self.state.totals[:] = previous.state.totals
        self.state.order[:], self.state.seen[:] = previous.state.order, previous.state.seen
        if not transitions.is_live(previous.state.shot["phase"][0]):
            self.state.shot[:] = previous.state.shot

    def warmup_engine(self) -> "Engine":
        """A second engine on the same program. It always asserts, to keep that code warm."""
        engine, settings = object.__new__(Engine), self.program.settings.copy()
        settings["trip_score"] = -1.0
        engine.setup, engine._arguments = self.setup, self._arguments
        engine._load(self._assembly._replace(program=self.program._replace(settings=settings)))
        return engine.compile()

    def run(self, shot: Shot, *, features: bool = False) -> Trace:
        """A whole shot from clean state, without the GIL. It gives the verdicts of `step`."""
        return self._runner.run([shot], features, False)[0]

    def run_many(
        self, shots: Sequence[Shot], *, features: bool = False, both_armings: bool = False
    ) -> list[Trace]:
        """As `run` on each, and faster for short shots.

        With `both_armings`, a shot that says when it is armed also gets a trace `under_profile`.
        """
        return self._runner.run(shots, features, both_armings) if shots else []
