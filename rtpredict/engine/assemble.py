"""Turns a set-up into arrays, and names into indices."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rtpredict.engine import layout
from rtpredict.engine.layout import Core, Records, Rows
from rtpredict.physics.formulas import FEATURES
from rtpredict.spec.machine import Machine
from rtpredict.spec.model import Boundary, Perceptron
from rtpredict.spec.quantities import ingredients, is_signal, trend
from rtpredict.spec.setup import Detector, Setup

Fields = dict[str, Any]


def slot_names(setup: Setup, extra: Sequence[str]) -> list[str]:
    inputs = [name for detector in setup.detectors for name in detector.model.input_names]
    return ingredients([*layout.FIXED_SLOTS, *inputs, *extra])


def empty_rows(core: Core, signals: int, length: int, *, values: bool = False) -> Rows:
    return Rows(
        np.zeros(length, layout.ENVELOPE),
        np.full((signals, length), np.nan),
        np.zeros(length, layout.OUTCOME),
        np.zeros((length, len(core.detectors)), layout.EVALUATION),
        np.empty((length if values else 0, len(core.values))),
    )


def assemble(setup: Setup, slots: list[str]) -> Core:
    """The channels of the signals come first, in the order of their slots."""
    machine = setup.machine
    signals = [name for name in slots if is_signal(name)]
    trends = {name: of for name in slots if (of := trend(name))}
    sampled = signals + [name for name, of in trends.items() if of.source not in FEATURES]
    derived = [name for name, of in trends.items() if of.source in FEATURES]
    channels = [_channel(name, machine, signals, slots) for name in sampled + derived]
    memory = {
        "period": machine.period,
        "min_current": machine.arming.min_current,
        "level_time": machine.arming.level_time,
        "first_feature_channel": len(sampled),
    }
    packed = _PackedDetectors(slots)
    for detector in setup.detectors:
        packed.add(detector)
    parameters = machine.parameters()
    return Core(
        memory=_records([memory], layout.MEMORY),
        channels=_records(channels, layout.CHANNEL),
        detectors=_records(packed.detectors, layout.DETECTOR),
        terms=_records(packed.terms, layout.TERM),
        layers=_records(packed.layers, layout.LAYER),
        weights=np.array(packed.weights, np.float64),
        units=np.zeros(packed.units),
        values=np.array([parameters.get(name) or np.nan for name in slots]),
    )


def _records(rows: list[Fields], dtype: np.dtype[Any]) -> Records:
    records = np.zeros(len(rows), dtype)
    for index, row in enumerate(rows):
        for name, value in row.items():
            records[name][index] = value
    return records


def _channel(name: str, machine: Machine, signals: list[str], slots: list[str]) -> Fields:
    of = trend(name)
    source = of.source if of else name
    known = machine.signal(source)
    constants: dict[Any, float] = machine.constants
    channel = {
        "source": (slots if source in FEATURES else signals).index(source),
        "slot": slots.index(name),
        "gives": layout.HELD,
        "signless": known.signless,
        "low": known.low,
        "high": known.high,
        "max_age": known.max_age + layout.TIME_SLACK * machine.period,
        "constant": constants.get(source, math.nan),
    }
    if of:
        steady = 0.0 if source in constants else math.nan
        channel |= {"gives": layout.SLOPE, "rate": 1 / of.memory, "constant": steady}
    elif known.cutoff:
        # The bilinear transform of a first-order Butterworth filter has this pole, and its output
        # is the mean of a one-pole filter's level before and after each sample.
        warped = math.tan(math.pi * known.cutoff * machine.period)
        pole = (1 - warped) / (1 + warped)
        rate = -math.log(pole) / machine.period
        channel |= {"gives": layout.FILTERED, "rate": rate, "gain": (1 + pole) / 2}
    return channel


class _PackedDetectors:
    """Detectors of any shape, laid end to end."""

    def __init__(self, slots: list[str]) -> None:
        self.slots = slots
        self.detectors: list[Fields] = []
        self.terms: list[Fields] = []
        self.layers: list[Fields] = []
        self.weights: list[float] = []
        self.units = 0

    def add(self, detector: Detector) -> None:
        start = {
            "advisory": detector.advisory,
            "first_term": len(self.terms),
            "first_layer": len(self.layers),
            "first_unit": self.units,
        }
        if isinstance(detector.model, Perceptron):
            own = self._add_perceptron(detector, detector.model)
        else:
            own = self._add_boundary(detector, detector.model)
        end = {"end_term": len(self.terms), "end_layer": len(self.layers)}
        self.detectors.append(start | own | end)

    def _add_term(self, name: str, offset: float, scale: float) -> None:
        self.terms.append({"slot": self.slots.index(name), "offset": offset, "scale": scale})
        self.units += 1

    def _add_boundary(self, detector: Detector, model: Boundary) -> Fields:
        assert model.prefactor is not None
        self._add_term(model.quantity, 0.0, 1.0)
        for name, exponent in model.exponents.items():
            self._add_term(name, 0.0, -exponent)
        return {"log_threshold": math.log(model.prefactor) + math.log(detector.threshold)}

    def _add_perceptron(self, detector: Detector, model: Perceptron) -> Fields:
        assert detector.time_constant is not None
        for name in model.inputs:
            low, high = detector.ranges[name]
            self._add_term(name, low, 1 / (high - low))
        for layer in model.layers:
            width, inputs = np.shape(layer.weights)
            where = {"weights": len(self.weights), "reads": self.units - inputs}
            self.layers.append(where | {"inputs": inputs, "width": width, "writes": self.units})
            self.weights += layer.biases + np.transpose(layer.weights).ravel().tolist()
            self.units += width
        return {
            "perceptron": True,
            "relu": model.activation == "relu",
            "log_threshold": -detector.threshold / detector.time_constant,
            "time_constant": detector.time_constant,
        }
