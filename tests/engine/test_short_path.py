"""Ordinary numbers skip most rules, and that must change no verdict."""

from dataclasses import replace

import numpy as np
import pytest

from rtpredict import Engine
from rtpredict.analysis.studies.sensor_faults import FAULTS, Stretch
from rtpredict.simulator import simulate

SHOTS = list(simulate("sim", 4, 5))


def spoiled(shot, name, fault):
    values = shot.signals[name].copy()
    rows = np.flatnonzero(np.isfinite(values) & (shot.time > 0.8) & (shot.time < 1.1))
    values[rows] = fault.spoil(Stretch(name, values[rows], (shot.time[rows] - 0.8) / 0.3))
    return replace(shot, signals=shot.signals | {name: values})


@pytest.mark.parametrize("fault", FAULTS, ids=str)
def test_every_rule_on_every_number_gives_the_same_verdicts(fault):
    usual, thorough = (Engine.load("sim", "collisionality", "sim-perceptron") for _ in range(2))
    thorough.program.channels["ordinary_fall"] = np.nan  # No number is then ordinary.
    shots = [spoiled(shot, name, fault) for shot in SHOTS for name in shot.signals]
    for short, long in zip(usual.run_many(shots), thorough.run_many(shots), strict=True):
        np.testing.assert_array_equal(short.state, long.state)
        np.testing.assert_equal(short.scores, long.scores)
