"""Today's engine against what the first release gave for the same frames."""

import gzip
import json

import numpy as np
import polars as pl
import pytest

from rtpredict import Engine
from rtpredict.archive.recording import read_recording, recorded_setup
from rtpredict.spec.messages import STATES
from tests.reference.streams import RELEASE, inputs, play

RELEASED = json.loads(gzip.decompress((RELEASE / "verdicts.json.gz").read_bytes()))
INPUTS = inputs()

# By reason and then by stream: the events whose verdicts are meant to differ from the release's.
CHANGED = {
    "A warning lasts until the score is under 0.7": {"slow-edge": [31], "simulated-8": [164]},
    "A signal that is three intervals late is in doubt": {"signal-stops": range(15, 22)},
    "A copy of the last frame is ignored": {"last-twice": [13, 14]},
    "One frame of another shot does not clear the latch": {"stray-after-collapse": range(15, 19)},
    "After the quench, t_edge runs off its range and still counts": {
        "simulated-3": [184, 185],
        "simulated-4": [164],
        "simulated-8": [180, 181, 182],
    },
}


def released_part(value, released):
    """The protocol lets later versions add keys."""
    if isinstance(value, dict) and isinstance(released, dict):
        return {key: released_part(value[key], item) for key, item in released.items()}
    return value


@pytest.mark.parametrize("name", RELEASED)
def test_the_verdicts_are_those_of_the_release(name):
    """The words of a reason may change, and one may be given where the release gave none."""
    changed = set()
    for index, (verdict, released) in enumerate(
        zip(play(name, INPUTS[name]), RELEASED[name], strict=True)
    ):
        if verdict and released and (verdict["reason"] or not released["reason"]):
            verdict["reason"] = released["reason"]
        if released_part(verdict, released) != released:
            changed.add(index)
    assert changed == {index for events in CHANGED.values() for index in events.get(name, ())}


def test_a_recording_of_the_release_replays_to_its_own_verdicts():
    path = RELEASE / "recording.rtrec"
    recorded = pl.read_csv(path, infer_schema_length=None)
    trace = Engine(recorded_setup(path)).run(read_recording(path))
    assert "alarm" in recorded["state"]
    states = np.array(STATES)[trace.state]
    assert np.flatnonzero(states != recorded["state"].to_numpy()).tolist() == [164]
    same = np.setdiff1d(range(len(recorded)), range(180, 183))  # It is of `simulated-8`.
    for name, scores in trace.scores.items():
        np.testing.assert_array_equal(scores[same], recorded[f"{name}.score"].to_numpy()[same])
