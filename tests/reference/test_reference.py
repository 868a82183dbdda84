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


def released_part(value, released):
    """The protocol lets later versions add keys."""
    if isinstance(value, dict) and isinstance(released, dict):
        return {key: released_part(value[key], item) for key, item in released.items()}
    return value


@pytest.mark.parametrize("name", RELEASED)
def test_the_verdicts_are_those_of_the_release(name):
    for index, (verdict, released) in enumerate(
        zip(play(name, INPUTS[name]), RELEASED[name], strict=True)
    ):
        assert released_part(verdict, released) == released, f"event {index}"


def test_a_recording_of_the_release_replays_to_its_own_verdicts():
    path = RELEASE / "recording.rtrec"
    recorded = pl.read_csv(path, infer_schema_length=None)
    trace = Engine(recorded_setup(path)).run(read_recording(path))
    assert "alarm" in recorded["state"]
    assert [STATES[state] for state in trace.state] == recorded["state"].to_list()
    for name, scores in trace.scores.items():
        np.testing.assert_array_equal(scores, recorded[f"{name}.score"].to_numpy())
