"""The engine as Python sees it: a frame at a time, or a whole shot."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from math import nan
from pathlib import Path
from typing import Any, Self

import numpy as np

from rtpredict.engine.assemble import assemble, empty_rows, slot_names
from rtpredict.engine.diagnosis import Diagnosis
from rtpredict.engine.envelope import RowWriter
from rtpredict.engine.kernel import compile_attribution, compile_steps
from rtpredict.engine.layout import FIXED_SLOTS, Core
from rtpredict.spec import messages
from rtpredict.spec.errors import InputError
from rtpredict.spec.machine import Machine
from rtpredict.spec.messages import STATES, Alarm, Detail, DetectorVerdict, Frame, Verdict
from rtpredict.spec.quantities import PARAMETERS, checked_name, is_signal
from rtpredict.spec.setup import Setup, load_setup
from rtpredict.spec.shot import Shot, Trace


def _example() -> Core:
    return assemble(Setup(machine=Machine(format_version=1, name="", source="")), FIXED_SLOTS)


@cache
def _steps() -> Callable[..., Any]:
    return compile_steps(_example(), empty_rows(_example(), 2, 2))


@cache
def _attribution() -> Callable[..., Any]:
    return compile_attribution(_example())


class Engine:
    """Turns frames into verdicts. One thread at a time may use an engine.

    `extra` names quantities to compute beyond those that the features and the models need.
    """

    def __init__(self, setup: Setup, extra: Sequence[str] = ()) -> None:
        try:
            self._extra = [checked_name(name) for name in extra]
        except ValueError as error:
            raise InputError(str(error)) from None
        self.setup = setup
        self.instance = secrets.token_hex(6)
        self._slots = slot_names(setup, self._extra)
        self.signals = [name for name in self._slots if is_signal(name)]
        self._names = [detector.name for detector in setup.detectors]
        self._predicts = [detector.time_constant is not None for detector in setup.detectors]
        self._digests = [detector.model.digest() for detector in setup.detectors]
        self._outline = setup.outline()
        self._steps = _steps()

        self._core = assemble(setup, self._slots)
        self._stray_armed = self._core.memory["stray_armed"]
        self._totals = self._core.memory[["accepted", "ignored", "lost", "shots"]]
        self._live, self._ended = self._core.memory["live"], self._core.memory["ended"]
        self._row = empty_rows(self._core, len(self.signals), 1)
        self._row.evaluations["score"] = nan
        self._arrays = [*self._core, *self._row]
        self._evaluations = self._row.evaluations[0]
        self._write = RowWriter(self._row, self.signals).write
        self._diagnosis = Diagnosis(setup, self._core, self._slots)
        self._offline = assemble(setup, self._slots)  # So that `run` leaves a live shot alone.
        self._alarms = 0
        self.verdict: Verdict = {  # Of the last accepted frame.
            "v": messages.PROTOCOL_VERSION,
            "instance": self.instance,
            "shot": None,
            "seq": None,
            "time": None,
            "heartbeat": False,
            "frame_age": None,
            "armed": False,
            "state": "idle",
            "reason": None,
            "detectors": self._unevaluated("idle"),
            "alarm": None,
        }

    @classmethod
    def load(
        cls,
        machine: str | Path | Machine,
        *models: str | Path,
        advise: Sequence[str | Path] = (),
        thresholds: Mapping[str, float] | None = None,
        mitigation_time: float | None = None,
    ) -> Self:
        """An engine for a machine and models, each given by its shipped name or its path."""
        return cls(load_setup(machine, models, advise, thresholds, mitigation_time))

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy for another process starts from clean state."""
        return type(self), (self.setup, self._extra)

    def step(self, frame: Frame) -> Verdict | None:
        """The verdict of one frame, or None if it is out of place. Raises `MalformedFrame`."""
        shot, seq, time = self._write(frame)
        self._steps(self._core, self._row)
        accepted, state, armed, raised, raiser = self._row.outcomes.item()
        if not accepted:
            return None
        detectors: dict[str, DetectorVerdict] = {}
        for name, predicts, (own, score, remaining) in zip(
            self._names, self._predicts, self._evaluations.tolist(), strict=False
        ):
            if score != score:
                score = remaining = None
            detectors[name] = (
                {"state": STATES[own], "score": score, "time_to_disruption": remaining}
                if predicts
                else {"state": STATES[own], "score": score}
            )
        alarm = reason = None
        if raised:
            alarm = self._alarm(raiser, time, detectors)
        elif state == messages.ALARM:
            alarm = self.verdict["alarm"]
        elif state == messages.INVALID:
            reason = self._diagnosis.reason(
                detector.name
                for detector in self.setup.detectors
                if not detector.advisory and detectors[detector.name]["score"] is None
            )
        self.verdict = {
            "v": messages.PROTOCOL_VERSION,
            "instance": self.instance,
            "shot": shot,
            "seq": seq,
            "time": time,
            "heartbeat": False,
            "frame_age": 0.0,
            "armed": armed,
            "state": STATES[state],
            "reason": reason,
            "detectors": detectors,
            "alarm": alarm,
        }
        return self.verdict

    def _alarm(self, index: int, time: float, detectors: dict[str, DetectorVerdict]) -> Alarm:
        self._alarms += 1
        name = self._names[index]
        remaining = detectors[name].get("time_to_disruption")
        mitigation_time = self._outline["mitigation_time"]
        return {
            "id": f"{self.instance}-{self._alarms}",
            "detector": name,
            "model": self._digests[index],
            "first_crossing": self._core.memory["first_crossing"].item(),
            "time": time,
            "mitigation_time": mitigation_time,
            "time_to_disruption": remaining,
            "disruption_time": None if remaining is None else time + remaining,
            "in_time": None if remaining is None else remaining >= mitigation_time,
        }

    def _unevaluated(self, state: messages.State) -> dict[str, DetectorVerdict]:
        return {
            name: {"state": state, "score": None, "time_to_disruption": None}
            if predicts
            else {"state": state, "score": None}
            for name, predicts in zip(self._names, self._predicts, strict=True)
        }

    def heartbeat(self, silence: float, fault: str | None = None) -> Verdict:
        """The state after `silence` seconds without an accepted frame.

        At `LATCH_TIME` that ends the shot. A `fault` makes any state short of an alarm `invalid`.
        """
        if silence >= messages.LATCH_TIME:
            self._live[0] = False
            self.verdict = self.verdict.copy()
            self.verdict["alarm"] = None
        last = self.verdict
        beat = last.copy()
        beat["heartbeat"], beat["service"] = True, self._outline
        if last["shot"] is not None:
            beat["frame_age"] = silence
        beat["live"] = bool(self._live[0])
        beat["armed"] = last["armed"] and not self._ended[0]
        stopped = not beat["live"] or silence >= messages.STALE_TIME
        if stopped and self._stray_armed[0]:
            fault = fault or "frames are out of place; is `time` in seconds?"
        elif stopped and beat["armed"]:
            fault = fault or "frames have stopped"
        if fault or stopped:
            state: messages.State = "invalid" if fault else "idle"
            beat["state"], beat["reason"] = "alarm" if beat["alarm"] else state, fault
            beat["detectors"] = self._unevaluated(state)
            for name, own in last["detectors"].items():
                if beat["alarm"] and own["state"] == "alarm":
                    beat["detectors"][name]["state"] = "alarm"
        return beat

    def totals(self) -> tuple[int, int, int, int]:
        """Frames accepted, ignored and lost, and shots started."""
        accepted, ignored, lost, shots = self._totals.tolist()[0]
        return accepted, ignored, lost, shots

    def touch(self) -> None:
        """Read the live state and change nothing, which keeps it in the processor's cache."""
        for array in self._arrays:
            array.tobytes()

    def detail(self) -> Detail:
        """What lay behind the last verdict."""
        time = self.verdict["time"]
        scores = self._evaluations["score"].tolist()
        return self._diagnosis.detail(nan if time is None else time, scores, _attribution())

    def run(self, shot: Shot, *, features: bool = False) -> Trace:
        """A whole shot from clean state, without the GIL. It gives the verdicts of `step`."""
        rows = empty_rows(self._offline, len(self.signals), len(shot.time), values=features)
        rows.envelopes["time"] = shot.time
        rows.envelopes["armed"] = shot.armed
        for index, name in enumerate(self.signals):
            if name in shot.signals:
                rows.samples[index] = shot.signals[name]
        self._offline.memory["live"] = False
        self._steps(self._offline, rows)
        outcomes, evaluations = rows.outcomes, rows.evaluations
        if not outcomes["accepted"].all():
            time = shot.time[np.argmin(outcomes["accepted"])]
            raise InputError(
                f"shot {shot.number}: the frame at {time:g} s is out of place; times must rise, "
                "by at most ten periods"
            )
        raised = np.flatnonzero(outcomes["raised"])
        return Trace(
            shot=shot.number,
            time=shot.time,
            state=outcomes["state"],
            armed=outcomes["armed"],
            scores=dict(zip(self._names, evaluations["score"].T, strict=True)),
            time_to_disruption={
                name: evaluations["time_to_disruption"][:, index]
                for index, name in enumerate(self._names)
                if self._predicts[index]
            },
            features={
                name: rows.values[:, index]
                for index, name in enumerate(self._slots if features else ())
                if name not in PARAMETERS
            },
            alarm_time=float(shot.time[raised[0]]) if len(raised) else None,
            alarm_detector=self._names[outcomes["detector"][raised[0]]] if len(raised) else None,
        )
