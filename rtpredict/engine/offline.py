"""Whole shots through the kernel, with their verdicts gathered into traces.

Several shots go in one call, laid end to end, so that threads seldom wait for the GIL.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import accumulate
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
from rtpredict.engine.verdicts.words import Diagnosis
from rtpredict.spec.errors import InputError
from rtpredict.spec.messages import LATCH_TIME, MAX_TIME, UNSAID
from rtpredict.spec.setup import Setup
from rtpredict.spec.shot import Floats, Shot, Trace

_ROW = record(
    time="f8", seq="i8", said="i1", state="i1", armed="?", reason="u1", raiser="i1", requests="u2"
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
    def run(program: Program, state: State, columns: _Columns, first: int, end: int) -> int:
        """Returns the row at which it stopped: `end`, unless a frame was not accepted."""
        _ = digest
        frame, verdict = state.frame[0], state.verdict[0]
        frame.test = True
        for index in range(first, end):
            row = columns.rows[index]
            if row.seq == 0:
                silence(state, LATCH_TIME, False)  # This ends the shot before.
            frame.seq, frame.time, frame.armed = row.seq, row.time, row.said
            for signal in range(len(columns.samples)):
                frame.samples[signal] = columns.samples[signal, index]
            if not step(program, state, nan, 0.0):
                return index
            row.state, row.armed = verdict.state, verdict.armed
            row.reason, row.requests = verdict.reason, verdict.requests
            row.raiser = verdict.alarm_detector
            for signal in range(len(columns.samples)):
                columns.statuses[index, signal] = verdict.signal_status[signal]
            for detector in range(len(program.detectors)):
                remaining = verdict.time_to_disruption[detector]
                columns.results[_SCORE, detector, index] = verdict.score[detector]
                columns.results[_TIME_TO_DISRUPTION, detector, index] = remaining
            if len(columns.values):
                for slot, value in enumerate(state.values):
                    columns.values[index, slot] = value
        return end

    program = (assembly := example()).program
    return entry_point(run, program, new_state(program), _empty_columns(assembly, 2, True), 0, 0)


class _ByName(Mapping[str, NDArray[Any]]):
    """The columns of a table. Most traces are never asked for them, so each is cut when it is."""

    def __init__(self, columns: Mapping[str, int], table: NDArray[Any]) -> None:
        self._columns, self._table = columns, table

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._table[:, self._columns[name]]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)


def _first_rows(flags: NDArray[np.bool_], bounds: list[int]) -> list[int | None]:
    """Of each shot, the first row that is flagged."""
    flagged = np.append(np.flatnonzero(flags), bounds[-1])
    firsts = flagged[flagged.searchsorted(bounds[:-1])].tolist()
    return [row if row < end else None for row, end in zip(firsts, bounds[1:], strict=True)]


class ShotRunner:
    """It has a state of its own, so it leaves a live shot alone."""

    def __init__(self, setup: Setup, assembly: Assembly) -> None:
        self._detectors, self._assembly = setup.detectors, assembly
        self._signals = {name: index for index, name in enumerate(assembly.signals)}
        self._state = new_state(assembly.program)
        self._run, self._diagnosis = _compiled(), Diagnosis(setup, assembly, self._state)
        # A feature that no model needs changes no verdict, so it is computed only to be shown.
        features = assembly.program.features
        self._lean = assembly.program._replace(features=features[features["users"] != 0])

    def run(self, shots: Sequence[Shot], features: bool, both_armings: bool) -> list[Trace]:
        lengths = [len(shot.time) for shot in shots]
        bounds = [0, *accumulate(lengths)]
        columns = _empty_columns(self._assembly, bounds[-1], features)
        rows, absent = columns.rows, np.full(max(lengths), nan)
        rows["time"] = np.concatenate([shot.time for shot in shots])
        rows["said"] = np.concatenate([shot.armed for shot in shots])
        rows["seq"] = np.arange(len(rows)) - np.repeat(bounds[:-1], lengths)
        for name, samples in zip(self._signals, columns.samples, strict=True):
            parts = [s.signals[name] if name in s.signals else absent[: len(s.time)] for s in shots]
            np.concatenate(parts, out=samples)
        traces = self._traces(shots, bounds, columns)
        if not both_armings or (rows["said"] == UNSAID).all():
            return traces
        again = _empty_columns(self._assembly, len(rows), False)
        again = again._replace(rows=rows.copy(), samples=columns.samples)
        again.rows["said"] = UNSAID
        return [
            replace(trace, under_profile=second) if (shot.armed != UNSAID).any() else trace
            for shot, trace, second in zip(
                shots, traces, self._traces(shots, bounds, again), strict=True
            )
        ]

    def _reasons(self, columns: _Columns) -> NDArray[np.object_]:
        """Run the shots again, and stop wherever a cause begins, to word it as the service does."""
        rows = columns.rows
        blind = np.isnan(columns.results[_SCORE]).T
        causes = np.column_stack([rows["reason"], rows["armed"], columns.statuses, blind])
        begins = np.append(True, (causes[1:] != causes[:-1]).any(axis=1)) | (rows["seq"] == 0)
        words, done = np.full(begins.sum(), None), 0
        for cause, row in enumerate(np.flatnonzero(begins).tolist()):
            if code := int(causes[row, 0]):
                done = self._run(self._assembly.program, self._state, columns, done, row + 1)
                words[cause] = self._diagnosis.reason(code)
        return np.repeat(words, np.diff(np.flatnonzero(begins), append=len(begins)))

    def _traces(self, shots: Sequence[Shot], bounds: list[int], columns: _Columns) -> list[Trace]:
        rows, detectors = columns.rows, list(enumerate(self._detectors))
        program = self._assembly.program if len(columns.values) else self._lean
        if (accepted := self._run(program, self._state, columns, 0, len(rows))) < len(rows):
            raise InputError(
                f"shot {shots[bisect_right(bounds, accepted) - 1].number}: frame "
                f"{rows['seq'][accepted]} has the time {rows['time'][accepted]:g}; give seconds "
                f"within ±{MAX_TIME:g}, and an arming of 1, 0 or -1"
            )
        times, raisers = rows["time"], rows["raiser"]
        states, armed, reasons = (rows[name].copy() for name in ("state", "armed", "reason"))
        words = self._reasons(columns) if len(columns.values) and detectors else np.zeros(0, object)
        scores = {each.name: columns.results[_SCORE, n] for n, each in detectors}
        remaining = {
            each.name: columns.results[_TIME_TO_DISRUPTION, n]
            for n, each in detectors
            if each.model.predicts_time
        }
        requests = {
            each.name: _first_rows(rows["requests"] >> n & 1 > 0, bounds)
            for n, each in detectors
            if each.role == "request"
        }

        def time_of(row: int | None) -> float | None:
            return None if row is None else float(times[row])

        def trace(index: int, alarm: int | None) -> Trace:
            part = slice(bounds[index], bounds[index + 1])
            # A copy, so that a trace which is kept does not keep the features of all these shots.
            values = columns.values[part].copy()
            return Trace(
                shot=shots[index].number,
                time=shots[index].time,
                state=states[part],
                armed=armed[part],
                scores={name: column[part] for name, column in scores.items()},
                time_to_disruption={name: column[part] for name, column in remaining.items()},
                features=_ByName(self._assembly.slots, values) if len(columns.values) else {},
                alarm_time=time_of(alarm),
                alarm_detector=None if alarm is None else self._detectors[raisers[alarm]].name,
                reason=reasons[part],
                reason_words=words[part],
                statuses=_ByName(self._signals, columns.statuses[part]),
                request_times={name: time_of(found[index]) for name, found in requests.items()},
            )

        return [trace(*each) for each in enumerate(_first_rows(raisers >= 0, bounds))]
