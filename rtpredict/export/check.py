"""Records the engine's verdicts for the self-test, and runs that on the built libraries."""

import re
import signal
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import numpy as np

from rtpredict.engine import Engine
from rtpredict.engine.records import VERDICT, Records
from rtpredict.export.sources import DATA_MARK
from rtpredict.export.streams import Stream, event_dtype
from rtpredict.export.toolchain import TIME_LIMIT
from rtpredict.spec.errors import RunError, option
from rtpredict.spec.messages import REASONS, STATES
from rtpredict.spec.setup import Setup

ANSWER = np.dtype([("accepted", "<i8"), ("verdict", VERDICT)])
RESET, END = 2, 3  # In the place of an event's `silent`. c/selftest.c.in has the format.
NOTHING_WRITTEN = "nothing was written"


@dataclass
class Coverage:
    """What the events that were compared brought about."""

    frames: int = 0
    refused: int = 0  # Of those frames.
    heartbeats: int = 0
    states: set[str] = field(default_factory=set)
    reasons: set[str | None] = field(default_factory=set)
    requested: bool = False
    highest_scores: dict[str, float] = field(default_factory=dict)  # NaN if it never evaluated.


def _encoded(events: Records, answers: Records) -> bytes:
    """Of each verdict, only the words that differ from those of the one before."""
    count = len(events)
    words = answers.view("<u8").reshape(count, -1)[:, 1:]
    changes = np.ones(words.shape, bool)
    changes[1:] = words[1:] != words[:-1]
    flags = answers["accepted"].astype(np.uint8), np.packbits(changes, axis=1, bitorder="little")
    heads = np.column_stack([events.view(np.uint8).reshape(count, -1), *flags])
    kept = np.hstack([np.ones(heads.shape, bool), changes.repeat(8, axis=1)])
    return bytes(np.hstack([heads, words.view(np.uint8)])[kept].data)


class Check:
    def __init__(self, setup: Setup, signals: Sequence[str], data: BinaryIO) -> None:
        """It writes the self-test's data to this file."""
        self._data, self._event = data, event_dtype(signals)
        self._engine = Engine(setup, signals=signals)
        self._engine.state.totals["instance"] = 0  # The library has no source of random numbers.
        arrays: Iterable[Records] = self._engine.state
        self._first_state = [(array, array.copy()) for array in arrays]
        self._streams: list[tuple[str, int]] = []  # What each shows, and how many events it has.
        self.coverage = Coverage(highest_scores={each.name: np.nan for each in setup.detectors})
        data.write(DATA_MARK.encode() + int(setup.id, 16).to_bytes(8, "little"))

    def _signal(self, kind: int) -> None:
        event, answer = np.zeros(1, self._event), np.zeros(1, ANSWER)
        event["silent"], answer["accepted"] = kind, True
        self._data.write(_encoded(event, answer))
        self._streams.append(("a reset", 1))

    def answers(self, events: Records) -> Records:
        """The engine's, from clean state."""
        engine = self._engine
        for array, first in self._first_state:
            array[:] = first
        frames = np.ascontiguousarray(events["frame"]).view(np.uint8).reshape(len(events), -1)
        given = engine.state.frame.view(np.uint8)[: frames.shape[1]]
        accepted, verdicts, verdict = [], [], bytes(VERDICT.itemsize)
        for (silent, seconds), frame in zip(
            events[["silent", "seconds"]].tolist(), frames, strict=True
        ):
            if silent:
                engine.heartbeat(seconds)
            else:
                given[:] = frame
            accepted.append(silent or engine.step_record(seconds))
            # A frame that is not accepted leaves the caller's verdict as it was.
            verdict = engine.state.verdict.tobytes() if accepted[-1] else verdict
            verdicts.append(verdict)
        answers = np.empty(len(events), ANSWER)
        answers["accepted"] = accepted
        answers["verdict"] = np.frombuffer(b"".join(verdicts), VERDICT)
        return answers

    def record(self, streams: Iterable[Stream]) -> None:
        """Play the streams in turn, from clean state."""
        names, parts = zip(*streams, strict=True)
        events = np.concatenate(parts)
        answers = self.answers(events)
        self._signal(RESET)
        self._data.write(_encoded(events, answers))
        self._streams += zip(names, map(len, parts), strict=True)
        self._count(events, answers)

    def finish(self) -> None:
        self._signal(END)
        self._data.flush()

    def compare(self, library: str, self_test: Path) -> None:
        """Raises `RunError` if a bit differs. In another process, a crash is only an error."""
        done = subprocess.run([self_test, self._data.name], capture_output=True, timeout=TIME_LIMIT)
        said = (done.stdout + done.stderr).decode(errors="replace").strip()
        if not done.returncode:
            return
        if done.returncode == -signal.SIGILL:
            raise RunError(
                f"this processor cannot run the library to check it, so {NOTHING_WRITTEN}; "
                f"export on the host that will run it, or leave out {option('cpu')}"
            )
        if not (found := re.findall(r"^Event (\d+) differs in (\w+)", said, re.MULTILINE)):
            why = said or f"status {done.returncode}"
            raise RunError(f"the library failed in its check, so {NOTHING_WRITTEN}: {why}")
        names, lengths = zip(*self._streams, strict=True)
        stream = names[np.searchsorted(np.cumsum(lengths), int(found[0][0]), side="right")]
        wrong = ", ".join(name for number, name in found if number == found[0][0])
        raise RunError(
            f"{library} and the engine differ in {wrong}, on {stream}, and {NOTHING_WRITTEN}; "
            "this is a fault of rtpredict, or of the options in CC"
        )

    def _count(self, events: Records, answers: Records) -> None:
        coverage, verdicts = self.coverage, answers["verdict"][answers["accepted"] == 1]
        coverage.heartbeats += int(events["silent"].sum())
        coverage.frames += int((events["silent"] == 0).sum())
        coverage.refused += len(answers) - len(verdicts)
        coverage.states |= {STATES[state] for state in np.unique(verdicts["state"])}
        coverage.reasons |= {REASONS[reason] for reason in np.unique(verdicts["reason"])}
        coverage.requested |= bool(verdicts["requests"].any())
        for (name, highest), scores in zip(
            coverage.highest_scores.items(), verdicts["score"].T, strict=False
        ):
            coverage.highest_scores[name] = float(np.fmax.reduce(scores, initial=highest))
