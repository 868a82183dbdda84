"""Turns a set-up into a program, and names into indices."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from rtpredict.engine import program, records
from rtpredict.engine.detectors import MODULES
from rtpredict.engine.detectors.graph import Graph
from rtpredict.engine.program import ARMING_METHODS, FOR_ARMING, Program
from rtpredict.engine.quantities import Fields, Quantities
from rtpredict.engine.records import NAME_BYTES, Records
from rtpredict.physics.formulas import FEATURES
from rtpredict.spec.errors import InputError
from rtpredict.spec.machine import Machine
from rtpredict.spec.messages import MAX_SIGNALS
from rtpredict.spec.quantities import PARAMETERS, ingredients, signals_behind
from rtpredict.spec.setup import Detector, Setup
from rtpredict.spec.signals import SIGNALS


class Assembly(NamedTuple):
    """A program, with the names of its parts."""

    program: Program
    signals: list[str]  # In the order of a frame's samples.
    slots: dict[str, int]  # Of each quantity, as the first model that needs it sees it.
    channel_names: list[str]  # The signal or the feature of each channel.
    check_names: list[str]  # The signal of each check.
    feature_names: list[str]


def _records(rows: Sequence[Fields], dtype: np.dtype[Any]) -> Records:
    assert dtype.names is not None
    return np.array([tuple(row.get(name, 0) for name in dtype.names) for row in rows], dtype)


def _inputs(detector: Detector) -> list[str]:
    further = getattr(MODULES[detector.model.kind], "further_inputs", None)
    return detector.model.input_names + (further(detector) if further else [])


def _detector(graph: Graph, detector: Detector, slots: list[int]) -> Fields:
    model = detector.model
    graph.inputs, first_operator = graph.allocate(len(slots)), len(graph.operators)
    MODULES[model.kind].build(graph, detector)
    return {
        "flags": {"advise": records.ADVISES, "request": records.REQUESTS}.get(detector.role, 0)
        + records.PREDICTS_TIME * model.predicts_time
        + records.LIMITS_DENSITY * bool(model.density),
        "name": list(detector.name.encode()[:NAME_BYTES].ljust(NAME_BYTES, b"\0")),
        "model": int(model.digest(), 16),
        "inputs": len(slots),
        "first_slot": graph.store((), slots)[2],
        "first_activation": graph.inputs.start,
        "first_operator": first_operator,
        "end_operator": len(graph.operators),
    }


def _settings(setup: Setup) -> Fields:
    machine, arming = setup.machine, setup.machine.arming
    return {
        "setup_id": int(setup.id, 16),
        "period": machine.period,
        "mitigation_time": machine.mitigation_time,
        "arming": ARMING_METHODS.index(arming.method),
        "min_current": arming.min_current,
        "level_time": arming.level_time,
        "window_start": arming.start or 0.0,
        "window_end": arming.end or 0.0,
        "min_energy": arming.min_energy or 0.0,
        "tripping": sum(1 << n for n, each in enumerate(setup.detectors) if not each.advisory),
        "trip_score": 1.0,
    }


def assemble(setup: Setup, extra: Sequence[str] = (), carried: Sequence[str] = ()) -> Assembly:
    """`extra` names further quantities. `carried` names the first samples of a frame, in order."""
    machine, arming = setup.machine, setup.machine.arming.signals
    needs = [
        ingredients(_inputs(each), each.model.profile(machine).derived) for each in setup.detectors
    ]
    others = ingredients([*arming, *extra, *carried], machine.derived)
    names = list(dict.fromkeys([*ingredients([*SIGNALS, *FEATURES]), *chain(*needs), *others]))
    sent = [*SIGNALS, *setup.signals, *signals_behind(others, machine.derived)]
    signals = list(dict.fromkeys([*carried, *sent]))
    if len(signals) > MAX_SIGNALS:
        raise InputError(f"that is {len(signals)} signals, and the limit is {MAX_SIGNALS}")

    quantities, shown = Quantities(setup.machine, signals), {}
    slots = [
        [
            quantities.slot(name, detector.model, 1 << index, confirmed)
            for confirmed in ((False, True) if detector.model.has_memory else (False,))
            for name in _inputs(detector)
        ]
        for index, detector in enumerate(setup.detectors)
    ]
    for name in (name for name in names if name not in PARAMETERS):
        users = (each for each, need in zip(setup.detectors, needs, strict=True) if name in need)
        shown[name] = quantities.slot(name, next((each.model for each in users), None))
    witnesses = [name for name, known in SIGNALS.items() if known.needs_plasma]
    own = {name: quantities.profile_channel(name) for name in ("ip", *witnesses, *arming)}
    for name in arming:
        for model in setup.arming_views(name):
            quantities.channel(name, model, FOR_ARMING)
    quantities.complete(
        sum(1 << n for n, each in enumerate(setup.detectors) if each.role == "advise")
    )

    graph = Graph(quantities.values, setup.machine.period)
    detectors = [_detector(graph, *each) for each in zip(setup.detectors, slots, strict=True)]
    signal_channels = sum(not each["of_feature"] for each in quantities.channels)
    settings = _settings(setup) | {
        "layout": records.layout_id(carried or signals),
        "signals": len(carried or signals),
        "current_channel": own["ip"]["index"],
        "arming_channel": own[("ip", *arming)[-1]]["index"],
        "signal_channels": signal_channels,
        "signal_filters": sum(each["channel"] < signal_channels for each in quantities.filters),
        "values": len(quantities.values),
        "activations": graph.activations,
        "sums": graph.sums,
    }
    assembled = Program(
        settings=_records([settings], program.SETTINGS),
        channels=_records(quantities.channels, program.CHANNEL),
        checks=_records(quantities.checks, program.CHECK),
        filters=_records(quantities.filters, program.FILTER),
        features=_records(quantities.features, program.FEATURE),
        detectors=_records(detectors, program.DETECTOR),
        operators=np.array(graph.operators, program.OPERATOR),
        weights=np.concatenate(graph.weights),
        integers=np.concatenate(graph.integers),
        singles=np.concatenate(graph.singles),
    )
    parts = quantities.channels, quantities.checks, quantities.features
    return Assembly(assembled, signals, shown, *([each["name"] for each in part] for part in parts))


def example() -> Assembly:
    """Any program has the types of this one, so it serves to compile an entry point."""
    return assemble(Setup(machine=Machine(format_version=1, name="", source="")))
