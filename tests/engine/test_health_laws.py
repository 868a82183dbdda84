"""The laws of docs/health.md, on every kind of model."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rtpredict import Engine
from rtpredict.analysis.conditions import learn_conditions
from rtpredict.analysis.examples import prepare
from rtpredict.analysis.studies.faults import without_learnt_limits
from rtpredict.analysis.studies.sensor_faults import FAULTS, Stretch
from rtpredict.simulator import simulate
from rtpredict.spec.machine import load_machine
from rtpredict.spec.model import load_model
from rtpredict.spec.setup import load_setup
from tests.classifiers import EVERY_KIND
from tests.engine import rigs

SIM = load_machine("sim")
KINDS = ["sim-perceptron", "collisionality", "greenwald", *EVERY_KIND]


@cache
def shots():
    return list(simulate("sim", 12, 5, kind="stable"))


@cache
def fitted(kind):
    """The model, with limits that it has learnt from calm shots alone."""
    model = EVERY_KIND[kind]() if kind in EVERY_KIND else load_model(kind)
    conditions = learn_conditions(prepare(shots(), SIM, model.input_names), model.input_names)
    return kind, model.model_copy(update={"conditions": conditions})


@cache
def engines(kind):
    setup = load_setup(SIM, [fitted(kind)])
    return Engine(setup), Engine(without_learnt_limits(setup))


def drawn(data, kind):
    """A shot, one of the model's signals, and the rows of that signal's samples once armed."""
    shot, engine = data.draw(st.sampled_from(shots())), engines(kind)[0]
    name = data.draw(st.sampled_from(engine.setup.outline()["detectors"][kind]["signals"]))
    rows = np.flatnonzero(engine.run(shot).armed & np.isfinite(shot.signals[name]))
    return shot, name, rows[data.draw(st.integers(1, len(rows) - 20)) :]


def with_samples(shot, name, rows, samples):
    values = shot.signals[name].copy()
    values[rows] = samples
    return replace(shot, signals=shot.signals | {name: values})


def plausible(name):
    known = SIM.signal(name)
    return st.floats(np.log(max(known.low, 1e-6)), np.log(min(known.high, 1e24))).map(np.exp)


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=60)
@given(data=st.data(), frames=st.integers(1, 30))
def test_however_a_trusted_signal_moves_the_learnt_limits_change_no_score(kind, data, frames):
    shot, name, rows = drawn(data, kind)
    stops = [shot.signals[name][rows[0]], *data.draw(st.lists(plausible(name), min_size=1))]
    path = np.interp(np.arange(len(rows)), frames * np.arange(len(stops)), np.log(stops))
    shot = with_samples(shot, name, rows, np.exp(path) * (1 + 1e-9 * (rows % 3)))
    limited, bare = (engine.run(shot) for engine in engines(kind))
    assert limited.alarm_time == bare.alarm_time
    np.testing.assert_array_equal(
        limited.scores[kind][limited.armed], bare.scores[kind][bare.armed]
    )


@pytest.mark.parametrize(
    ("name", "weight", "precursor"),
    [
        ("locked_mode", 1, [30, 1000]),
        ("soft_x_rays", -1, [0.1, 0.01]),
        ("soft_x_rays", -1, [0]),
        ("position", -1, [0, -1]),
    ],
)
def test_a_precursor_far_more_violent_than_any_in_training_alarms_at_once(name, weight, precursor):
    calm = [
        replace(rigs.shot(**{name: np.random.default_rng(seed).normal(1, 0.02, 100)}), number=seed)
        for seed in range(10)
    ]
    conditions = learn_conditions(prepare(calm, rigs.machine(), [name]), [name])
    layers = [{"weights": [[20 * weight]], "biases": [-20 * weight - 10]}]
    rig = rigs.engine(net=rigs.perceptron(layers, {name: (0, 1)}, conditions=conditions))
    factors = np.concatenate([np.ones(50), precursor, np.full(50 - len(precursor), precursor[-1])])
    assert rig.run(rigs.shot(**{name: calm[0].signals[name] * factors})).alarm_time == 0.51


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=60)
@given(data=st.data())
def test_one_bad_sample_is_at_most_one_crossing_and_leaves_no_doubt(kind, data):
    shot, name, rows = drawn(data, kind)
    bad = data.draw(plausible(name) | st.floats() | st.sampled_from([0.0, -999.0, -1.0]))
    engine = engines(kind)[0]
    clean, spoiled = engine.run(shot), engine.run(with_samples(shot, name, rows[0], bad))
    assert spoiled.alarm_time is clean.alarm_time is None
    assert set(np.flatnonzero(spoiled.reason != clean.reason)) <= {rows[0]}
    assert set(np.flatnonzero((spoiled.scores[kind] > 1) & ~(clean.scores[kind] > 1))) <= {rows[0]}


@settings(max_examples=60)
@given(st.data(), st.permutations(KINDS), st.integers(2, 4), st.sampled_from(FAULTS), st.booleans())
def test_no_model_changes_the_result_of_another(data, order, count, fault, armed_by_current):
    shot, name, rows = drawn(data, order[0])
    rows = np.flatnonzero(np.isfinite(shot.signals[name])) if fault.start == "shot" else rows
    stretch = Stretch(name, shot.signals[name][rows], (rows - rows[0]) / 30)
    shot = with_samples(shot, name, rows, fault.spoil(stretch))
    if armed_by_current:
        shot = replace(shot, armed=np.full(len(shot.time), -1, np.int8))
    # Some have their own limits, and some have the profile's.
    models = [kind if kind == "greenwald" else fitted(kind) for kind in order[:count]]
    alone = [Engine.load(SIM, model).run(shot) for model in models]
    together = Engine.load(SIM, *models).run(shot)
    for kind, trace in zip(order, alone, strict=False):
        np.testing.assert_array_equal(together.scores[kind], trace.scores[kind])
    alarms = [trace.alarm_time for trace in alone if trace.alarm_time is not None]
    assert together.alarm_time == min(alarms, default=None)

    advised = Engine.load(SIM, models[0], advise=models[1:]).run(shot)
    for field in ("state", "armed", "reason", "alarm_time"):
        np.testing.assert_equal(getattr(advised, field), getattr(alone[0], field))
    np.testing.assert_equal(dict(advised.statuses), dict(alone[0].statuses))
