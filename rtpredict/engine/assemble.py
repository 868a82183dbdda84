"""Turns a set-up into a program, and names into indices."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rtpredict.engine import program
from rtpredict.engine.detectors import MODULES
from rtpredict.engine.detectors.graph import Graph
from rtpredict.engine.features import FORMULAS
from rtpredict.engine.program import MAX_ARGUMENTS, TIME_SLACK, Program
from rtpredict.engine.records import ADVISES, NAME_BYTES, PREDICTS_TIME, Records, layout_id
from rtpredict.physics.formulas import FEATURES
from rtpredict.spec.errors import InputError
from rtpredict.spec.machine import Machine
from rtpredict.spec.messages import MAX_SIGNALS
from rtpredict.spec.quantities import PARAMETERS, ingredients, is_signal, trend
from rtpredict.spec.setup import Setup
from rtpredict.spec.signals import SIGNALS

Fields = dict[str, Any]


class Assembly(NamedTuple):
    """A program, with the names of its parts."""

    program: Program
    signals: list[str]  # In the order of a frame's samples.
    slots: dict[str, int]  # Where each quantity is among the values.
    channels: dict[str, int]  # The channel of each signal.


def _records(rows: Sequence[Fields], dtype: np.dtype[Any]) -> Records:
    records = np.zeros(len(rows), dtype)
    for index, row in enumerate(rows):
        for name, value in row.items():
            records[name][index] = value
    return records


class _Quantities:
    """The channels, filters and features behind some quantities. Each is made once."""

    def __init__(self, machine: Machine, signals: list[str]) -> None:
        self.machine, self.signals = machine, signals
        self.values: list[float] = []
        self.slots: dict[str, int] = {}
        self.channels: dict[str, Fields] = {}
        self.filters: list[Fields] = []
        self.features: list[Fields] = []

    def _new_slot(self, value: float | None = None) -> int:
        self.values.append(value or math.nan)
        return len(self.values) - 1

    def _channel(self, name: str) -> Fields:
        if name not in self.channels:
            known = self.machine.signal(name)
            constants: dict[Any, float] = self.machine.constants
            self.channels[name] = {
                "source": self.slots[name] if name in FEATURES else self.signals.index(name),
                "slot": self._new_slot(),
                "signless": known.signless,
                "low": known.low,
                "high": known.high,
                "max_age": known.max_age + TIME_SLACK * self.machine.period,
                "constant": constants.get(name, math.nan),
            }
        return self.channels[name]

    def _filter(self, name: str, **design: float) -> int:
        constant = self._channel(name)["constant"]
        self.filters.append(
            {
                "channel": list(self.channels).index(name),
                "slot": self._new_slot(),
                "constant": 0.0 * constant if design.get("gives_slope") else constant,
                **design,
            }
        )
        return len(self.values) - 1

    def _low_pass(self, name: str, cutoff: float) -> int:
        # The bilinear transform of a first-order Butterworth filter has this pole, and its output
        # is the mean of a one-pole filter's level before and after each sample.
        warped = math.tan(math.pi * cutoff * self.machine.period)
        pole = (1 - warped) / (1 + warped)
        return self._filter(name, rate=-math.log(pole) / self.machine.period, gain=(1 + pole) / 2)

    def add(self, name: str) -> None:
        """Its ingredients must have been added."""
        if name in PARAMETERS:
            slot = self._new_slot(self.machine.parameters()[name])
        elif of := trend(name):
            slot = self._filter(of.source, gives_slope=True, rate=1 / of.memory)
        elif name in FEATURES:
            arguments = [self.slots[argument] for argument in FEATURES[name].arguments]
            arguments += [0] * (MAX_ARGUMENTS - len(arguments))
            slot = self._new_slot()
            formula = FORMULAS.index(name)
            self.features.append({"formula": formula, "slot": slot, "arguments": arguments})
        elif cutoff := self.machine.signal(name).cutoff:
            slot = self._low_pass(name, cutoff)
        else:
            slot = self._channel(name)["slot"]
        self.slots[name] = slot


def _follows_features(name: str) -> bool:
    of = trend(name)
    return of is not None and of.source in FEATURES


def assemble(setup: Setup, extra: Sequence[str] = (), carried: Sequence[str] = ()) -> Assembly:
    """`extra` names further quantities. `carried` names the first samples of a frame, in order."""
    machine = setup.machine
    inputs = [name for detector in setup.detectors for name in detector.model.input_names]
    names = ingredients([*SIGNALS, *PARAMETERS, *FEATURES, *inputs, *extra, *carried])
    signals = list(dict.fromkeys([*carried, *filter(is_signal, names)]))
    if len(signals) > MAX_SIGNALS:
        raise InputError(f"that is {len(signals)} signals, and the limit is {MAX_SIGNALS}")
    quantities = _Quantities(machine, signals)
    for name in sorted(names, key=_follows_features):
        quantities.add(name)

    graph, detectors = Graph(quantities.values), []
    for detector in setup.detectors:
        slots = [quantities.slots[name] for name in detector.model.input_names]
        graph.inputs, first_operator = graph.allocate(len(slots)), len(graph.operators)
        MODULES[detector.model.kind].build(graph, detector)
        detectors.append(
            {
                "flags": ADVISES * detector.advisory + PREDICTS_TIME * detector.model.predicts_time,
                "name": list(detector.name.encode()[:NAME_BYTES].ljust(NAME_BYTES, b"\0")),
                "model": int(detector.model.digest(), 16),
                "inputs": len(slots),
                "first_slot": graph.store((), slots)[2],
                "first_activation": graph.inputs.start,
                "first_operator": first_operator,
                "end_operator": len(graph.operators),
            }
        )
    channels = {name: index for index, name in enumerate(quantities.channels) if name in signals}
    settings = {
        "layout": layout_id(carried or signals),
        "period": machine.period,
        "mitigation_time": machine.mitigation_time,
        "min_current": machine.arming.min_current,
        "level_time": machine.arming.level_time,
        "trip_score": 1.0,
        "current_channel": channels["ip"],
        "signal_channels": len(channels),
        "signal_filters": sum(each["channel"] < len(channels) for each in quantities.filters),
        "values": len(quantities.values),
        "activations": graph.activations,
    }
    assembled = Program(
        settings=_records([settings], program.SETTINGS),
        channels=_records(list(quantities.channels.values()), program.CHANNEL),
        filters=_records(quantities.filters, program.FILTER),
        features=_records(quantities.features, program.FEATURE),
        detectors=_records(detectors, program.DETECTOR),
        operators=np.array(graph.operators, program.OPERATOR),
        weights=np.concatenate(graph.weights),
        integers=np.concatenate(graph.integers),
    )
    shown = {name: quantities.slots[name] for name in names if name not in PARAMETERS}
    return Assembly(assembled, signals, shown, channels)


def example() -> Assembly:
    """Any program has the types of this one, so it serves to compile an entry point."""
    return assemble(Setup(machine=Machine(format_version=1, name="", source="")))
