"""Gives the same events to the engine and to the built libraries, and compares every verdict."""

import signal
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from rtpredict.engine import Engine
from rtpredict.engine.records import VERDICT, Records
from rtpredict.export.streams import Stream
from rtpredict.export.toolchain import TIME_LIMIT
from rtpredict.spec.errors import RunError, option
from rtpredict.spec.messages import REASONS, STATES
from rtpredict.spec.setup import Setup

ANSWER = np.dtype([("accepted", "<i8"), ("verdict", VERDICT)])  # As in c/player.c.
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


def library_answers(player: Path, events: Records) -> Records:
    """From clean state. The library runs in another process, so that a crash is only an error."""
    done = subprocess.run([player], input=events.tobytes(), capture_output=True, timeout=TIME_LIMIT)
    if done.returncode == -signal.SIGILL:
        raise RunError(
            f"this processor cannot run the library to check it, so {NOTHING_WRITTEN}; "
            f"export on the host that will run it, or leave out {option('cpu')}"
        )
    if done.returncode or len(done.stdout) != len(events) * ANSWER.itemsize:
        said = done.stderr.decode(errors="replace").strip() or f"status {done.returncode}"
        raise RunError(f"the library failed in its check, so {NOTHING_WRITTEN}: {said}")
    return np.frombuffer(done.stdout, ANSWER)


def _differences(expected: Records, found: Records) -> dict[str, Any]:
    """By field, whether each event's answers differ in any bit. Every NaN counts as the same."""
    differences = {"accepted": expected["accepted"] != found["accepted"]}
    for name in VERDICT.names or ():
        ours, theirs = expected["verdict"][name], found["verdict"][name]
        bits = f"u{ours.itemsize}"
        differs = (ours.view(bits) != theirs.view(bits)) & ((ours == ours) | (theirs == theirs))
        differences[name] = differs.reshape(len(differs), -1).any(axis=1)
    return differences


class Check:
    def __init__(self, setup: Setup, signals: Sequence[str], players: dict[str, Path]) -> None:
        """`players` has a program for each library, by that library's name."""
        self._players = players
        self._engine = Engine(setup, signals=signals)
        self._engine.state.totals["instance"] = 0  # The library has no source of random numbers.
        self._first_state = [array.copy() for array in self._engine.state]
        self.coverage = Coverage(highest_scores={each.name: np.nan for each in setup.detectors})

    def _engine_answers(self, events: Records) -> Records:
        engine = self._engine
        for array, first in zip(engine.state, self._first_state, strict=True):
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

    def compare(self, streams: Iterable[Stream]) -> None:
        """Play the streams in turn, from clean state. Raises `RunError` if a verdict differs."""
        names, parts = zip(*streams, strict=True)
        events = np.concatenate(parts)
        expected = self._engine_answers(events)
        for library, player in self._players.items():
            found = library_answers(player, events)
            if found.tobytes() == expected.tobytes():
                continue
            differences = _differences(expected, found)
            for index in np.flatnonzero(np.any(list(differences.values()), axis=0))[:1]:
                stream = np.searchsorted(np.cumsum(list(map(len, parts))), index, side="right")
                wrong = ", ".join(name for name, differs in differences.items() if differs[index])
                raise RunError(
                    f"{library} and the engine differ in {wrong}, on {names[stream]}, and "
                    f"{NOTHING_WRITTEN}; this is a fault of rtpredict, or of the options in CC"
                )
        self._count(events, expected)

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
