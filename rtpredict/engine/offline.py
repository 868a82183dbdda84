"""A whole shot through the kernel, with its verdicts gathered into a trace."""

from collections.abc import Callable
from functools import cache
from math import nan
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rtpredict.engine.assemble import Assembly, example
from rtpredict.engine.jit import SOURCE_DIGEST, entry_point
from rtpredict.engine.kernel import silence, step
from rtpredict.engine.program import Program
from rtpredict.engine.records import Records, record
from rtpredict.engine.state import State, new_state
from rtpredict.spec.errors import InputError
from rtpredict.spec.messages import LATCH_TIME, MAX_TIME
from rtpredict.spec.setup import Setup
from rtpredict.spec.shot import Floats, Shot, Trace

_ROW = record(
    time="f8", said="i1", state="i1", armed="?", reason="u1", alarm_detector="i1", requests="u2"
)
_SCORE, _TIME_TO_DISRUPTION = range(2)


class _Columns(NamedTuple):
    rows: Records
    samples: Floats  # [signal, row]
    results: NDArray[np.float64]  # [_SCORE or _TIME_TO_DISRUPTION, detector, row]
    statuses: NDArray[np.uint8]  # [row, signal]
    values: Floats  # [row, slot], or without rows if they are not wanted.


def _empty_columns(assembly: Assembly, frames: int, features: bool) -> _Columns:
    program = assembly.program
    return _Columns(
        np.empty(frames, _ROW),
        np.empty((len(assembly.signals), frames)),
        np.empty((2, len(program.detectors), frames)),
        np.empty((frames, len(assembly.signals)), np.uint8),
        np.empty((frames if features else 0, program.settings["values"][0])),
    )


@cache
def _compiled(digest: str = SOURCE_DIGEST) -> Callable[..., Any]:
    def run(program: Program, state: State, columns: _Columns) -> int:
        """Returns how many frames were accepted."""
        _ = digest
        frame, verdict = state.frame[0], state.verdict[0]
        silence(state, LATCH_TIME, False)  # This ends the shot before.
        frame.test = True
        for index, row in enumerate(columns.rows):
            frame.seq, frame.time, frame.armed = index, row.time, row.said
            for signal in range(len(columns.samples)):
                frame.samples[signal] = columns.samples[signal, index]
            if not step(program, state, nan):
                return index
            row.state, row.armed = verdict.state, verdict.armed
            row.reason, row.requests = verdict.reason, verdict.requests
            row.alarm_detector = verdict.alarm_detector
            for signal in range(len(columns.samples)):
                columns.statuses[index, signal] = verdict.signal_status[signal]
            for detector in range(len(program.detectors)):
                remaining = verdict.time_to_disruption[detector]
                columns.results[_SCORE, detector, index] = verdict.score[detector]
                columns.results[_TIME_TO_DISRUPTION, detector, index] = remaining
            if len(columns.values):
                for slot, value in enumerate(state.values):
                    columns.values[index, slot] = value
        return len(columns.rows)

    program = (assembly := example()).program
    return entry_point(run, program, new_state(program), _empty_columns(assembly, 2, True))


class ShotRunner:
    """It has a state of its own, so it leaves a live shot alone."""

    def __init__(self, setup: Setup, assembly: Assembly) -> None:
        self._setup, self._assembly = setup, assembly
        self._state = new_state(assembly.program)
        self._run = _compiled()

    def run(self, shot: Shot, features: bool) -> Trace:
        assembly, detectors = self._assembly, self._setup.detectors
        columns = _empty_columns(assembly, len(shot.time), features)
        rows = columns.rows
        rows["time"], rows["said"] = shot.time, shot.armed
        for index, name in enumerate(assembly.signals):
            columns.samples[index] = shot.signals.get(name, nan)
        if (accepted := self._run(assembly.program, self._state, columns)) < len(rows):
            raise InputError(
                f"shot {shot.number}: frame {accepted} has the time {shot.time[accepted]:g}; give "
                f"seconds within ±{MAX_TIME:g}, and an arming of 1, 0 or -1"
            )
        alarms = np.flatnonzero(rows["alarm_detector"] >= 0)
        raiser = detectors[rows["alarm_detector"][alarms[0]]] if len(alarms) else None
        return Trace(
            shot=shot.number,
            time=shot.time,
            state=rows["state"],
            armed=rows["armed"],
            scores={each.name: columns.results[_SCORE, n] for n, each in enumerate(detectors)},
            time_to_disruption={
                each.name: columns.results[_TIME_TO_DISRUPTION, n]
                for n, each in enumerate(detectors)
                if each.model.predicts_time
            },
            features={
                name: columns.values[:, slot] for name, slot in assembly.slots.items() if features
            },
            alarm_time=float(shot.time[alarms[0]]) if raiser else None,
            alarm_detector=raiser.name if raiser else None,
            reason=rows["reason"],
            statuses=dict(zip(assembly.signals, columns.statuses.T, strict=True)),
            request_times={
                each.name: next(iter(shot.time[rows["requests"] >> n & 1 > 0][:1].tolist()), None)
                for n, each in enumerate(detectors)
                if each.role == "request"
            },
        )
