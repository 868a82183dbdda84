"""Small set-ups, and ways to run them."""

import random

import numpy as np

from rtpredict.engine import Engine
from rtpredict.spec.machine import Machine
from rtpredict.spec.model import Boundary, Perceptron, load_model
from rtpredict.spec.quantities import WINDSOR_INPUTS
from rtpredict.spec.setup import Setup, place
from rtpredict.spec.shot import Shot
from tests.support import QUIET, frame

ORIGIN = {"source": "Made up for a test.", "simulated": False}
RANGES = dict(
    zip(WINDSOR_INPUTS, [(3, 6), (0.7, 2), (0, 3), (0, 2), (0, 2), (0, 3), (0, 1)], strict=True)
)


def machine(**fields):
    usual = {"typical": {"tau_e": 0.1, "a_minor": 0.6}, "locked_mode_full_scale": 2.0}
    return Machine(format_version=1, source="Made up.", **{"name": "rig"} | usual | fields)


def boundary(quantity, limit=1.0, **exponents):
    return Boundary(
        format_version=1,
        kind="boundary",
        description="",
        origin=ORIGIN,
        quantity=quantity,
        prefactor=limit,
        exponents=exponents,
    )


def perceptron(layers=None, inputs=RANGES, **fields):
    """By default it is quiet on QUIET, and any one input can carry it over the threshold."""
    layers = layers or [{"weights": [[-3, 3, 3, 3, 3, -3, 6]], "biases": [-4.5]}]
    usual = {"machine": "rig", "minor_radius": 0.6, "time_constant": 0.02, "threshold": 0.04}
    return Perceptron(
        format_version=1,
        kind="perceptron",
        description="",
        origin=ORIGIN,
        inputs=inputs,
        layers=layers,
        **usual | fields,
    )


def engine(profile=None, advisers=(), extra=(), requesters=(), **models):
    profile = profile or machine()
    roles = dict.fromkeys(advisers, "advise") | dict.fromkeys(requesters, "request")
    detectors = [
        place(name, model, profile, role=roles.get(name, "alarm")) for name, model in models.items()
    ]
    return Engine(Setup(machine=profile, detectors=detectors), extra)


def papers(**options):
    return engine(limit=load_model("collisionality"), net=perceptron(), **options)


def play(rig, signals, **fields):
    """The verdicts of successive frames with these signals."""
    return [rig.step(frame(seq, each, **fields)) for seq, each in enumerate(signals)]


def states(verdicts):
    return [verdict["state"] for verdict in verdicts]


def shot(period=0.01, **signals):
    columns = dict(
        zip(signals, np.broadcast_arrays(*map(np.float64, signals.values())), strict=True)
    )
    length = len(next(iter(columns.values())))
    return Shot(1, np.arange(length) * period, np.ones(length, np.int8), columns)


def noisy(count, plasma=QUIET, seed=0):
    """That plasma for `count` frames, with each signal changing a little in each, as measured."""
    noise = random.Random(seed)
    return [
        {
            name: None if x is None else (x or 1e-3) * noise.uniform(0.998, 1.002)
            for name, x in plasma.items()
        }
        for _ in range(count)
    ]


def changed(signals, since, **values):
    """With these signals set from the frame `since` on. A function is given the sound value."""
    return signals[:since] + [
        each | {name: x(each[name]) if callable(x) else x for name, x in values.items()}
        for each in signals[since:]
    ]


def collisionality(**options):
    return engine(limit=load_model("collisionality"), **options)
