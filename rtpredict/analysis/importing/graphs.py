"""Finds what an ONNX graph's inputs and outputs mean, and converts it to a classifier's steps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, ValueInfoProto

from rtpredict.analysis.freezing import StepList
from rtpredict.analysis.importing.classical import class_labels
from rtpredict.analysis.importing.recurrent import STATES, WrongTimeAxis
from rtpredict.analysis.importing.tensors import FRAME, Tensor, Unsupported
from rtpredict.analysis.importing.tracing import Tracer, attributes, leading_to
from rtpredict.spec.errors import option
from rtpredict.spec.model.steps import MAX_UNITS, Array, Step, check_size

TRACED_FRAMES = 3  # Of a graph that takes any number. They show a first, a middle and a last.
_FLOATS: dict[int, Any] = {TensorProto.FLOAT: np.float32, TensorProto.DOUBLE: np.float64}


class Reading(NamedTuple):
    """How the user asks for a graph's output to be read."""

    probability: str | None = None  # The output's name.
    disruptive_class: str | int | None = None
    logits: bool = False  # True if the output has yet to go through a sigmoid or a softmax.


class Port(NamedTuple):
    """One input of the graph."""

    name: str
    dtype: Any
    shape: tuple[int, ...]  # With 0 for an axis of any length.
    columns: list[int]  # Which of the model's inputs lie along its last axis. A state has none.


class Layout(NamedTuple):
    time_axis: int | None  # None for a graph that takes one row.
    frames: int  # As it was traced.
    any_length: bool


@dataclass(frozen=True)
class Conversion:
    """A graph's steps, with all that is needed to run the graph itself in the same way."""

    steps: list[Step]
    ports: list[Port]
    layout: Layout
    output: str
    frames: Array  # For each element of the output as it was traced, its frame, counted from 1.
    labels: list[Any]  # Of the classes, which lie along the output's last axis.
    column: int  # Which of them is a disruption.
    logits: bool
    carried: dict[str, str]  # For a state that the graph takes, the output that gives it back.


def _shape(value: ValueInfoProto) -> tuple[int, ...]:
    return tuple(max(axis.dim_value, 0) for axis in value.type.tensor_type.shape.dim)


def _ports(graph: onnx.GraphProto, names: Sequence[str], recurrent: bool) -> list[Port]:
    weights = {each.name for each in graph.initializer}
    given = [each for each in graph.input if each.name not in weights]
    for each in given:
        if (kind := each.type.tensor_type.elem_type) not in _FLOATS:
            raise Unsupported(
                f"its input {each.name!r} is {TensorProto.DataType.Name(kind)}; export it to take "
                "float32 or float64"
            )
    shapes = [_shape(each) or (0, 0) for each in given]
    # A recurrent graph may take its state too. Another may take each column as an input of its own.
    widths = [shape[-1] or len(names) for shape in (shapes[:1] if recurrent else shapes)]
    if sum(widths) != len(names):
        raise Unsupported(
            f"it takes {sum(widths)} inputs, and {option('inputs')} names {len(names)}; name each, "
            "in the order of its columns"
        )
    check_size(max(prod(filter(None, each)) for each in shapes), 10 * MAX_UNITS, "input values")
    columns = [each.tolist() for each in np.split(np.arange(len(names)), np.cumsum(widths))]
    if sorted(each.name for each in given) == sorted(names):
        columns = [[names.index(each.name)] for each in given]
    columns += [[]] * len(given)
    return [
        Port(each.name, _FLOATS[each.type.tensor_type.elem_type], shape, own)
        for each, shape, own in zip(given, shapes, columns, strict=False)
    ]


def _layouts(ports: Sequence[Port], recurrent: bool) -> Iterator[Layout]:
    """The ways in which frames may lie in the input, with the likeliest first.

    The rows of a batch count as frames, so that a graph that mixes them is found out.
    """
    lengths = ports[0].shape[:-1]
    if not recurrent and set(lengths) <= {1}:
        yield Layout(None, 1, False)
        return
    axes = range(len(lengths))[::-1]
    yield from (
        Layout(n, lengths[n] or TRACED_FRAMES, not lengths[n]) for n in axes if lengths[n] != 1
    )
    # A graph that was exported on one frame often takes more, which lets its memory be proved.
    yield from (Layout(axis, TRACED_FRAMES, True) for axis in axes if lengths[axis] == 1)
    if len(ports) > 1:
        yield from (Layout(axis, 1, False) for axis in axes if lengths[axis] == 1)


def port_shape(port: Port, layout: Layout, frames: int) -> tuple[int, ...]:
    shape = [length or 1 for length in port.shape]
    if port.columns:
        shape[-1] = len(port.columns)
        if layout.time_axis is not None:
            shape[layout.time_axis] = frames
    return tuple(shape)


def _inputs(steps: StepList, ports: Sequence[Port], layout: Layout) -> dict[str, Tensor]:
    tensors, states = {}, 0
    for port in ports:
        shape = port_shape(port, layout, layout.frames)
        if port.columns:
            frames = 1 + (0 if layout.time_axis is None else np.indices(shape)[layout.time_axis])
            units = steps.inputs[port.columns]
            units = steps.apply("float32", units) if port.dtype == np.float32 else units
            codes = np.broadcast_to(units + frames * FRAME, shape)
        else:  # Negative codes stand for a state, and only a GRU or an LSTM accepts them.
            codes = -1 - states - np.arange(prod(shape)).reshape(shape)
            states += codes.size
        tensors[port.name] = Tensor(steps, codes, port.dtype == np.float32)
    return tensors


def _width(tensor: Tensor) -> int:
    """How many values it has in each frame."""
    return len(np.unique(tensor.codes[tensor.codes // FRAME == tensor.codes.max() // FRAME]))


def _outputs(graph: onnx.GraphProto, tracer: Tracer, wanted: str | None) -> dict[str, Tensor]:
    """Those that may be the probability or a state. A label is a whole number or text."""
    names = [
        each.name
        for each in graph.output
        if each.type.tensor_type.elem_type in _FLOATS or each.type.HasField("sequence_type")
    ]
    if wanted is not None and wanted not in names:
        raise Unsupported(f"{option('probability', wanted)}: its outputs are {', '.join(names)}")
    found = {}
    for name in names:
        try:
            found[name] = tracer.value(name)
        except Unsupported:
            if wanted in (None, name):
                raise
    return {name: value for name, value in found.items() if isinstance(value, Tensor)}


def _probability(outputs: dict[str, Tensor], wanted: str | None) -> str:
    names = [name for name in outputs if wanted in (None, name)]
    names = [name for name in names if _width(outputs[name]) <= 2] or names
    if not names:
        raise Unsupported("no output is a probability that depends on its inputs; export one")
    if len(names) > 1:
        raise Unsupported(
            f"it has the outputs {', '.join(names)}; name one with {option('probability')}"
        )
    return names[0]


def _labels(graph: onnx.GraphProto, output: str, classes: int) -> list[Any]:
    for node in reversed(leading_to(graph.node, [output])):
        named = [each for each in node.attribute if each.name.startswith("classlabels")]
        if len(labels := class_labels(attributes(named)) or []) == classes:
            return labels
    return list(range(classes))


def _column(labels: list[Any], wanted: str | int | None) -> int:
    """Which class is a disruption. Only 0 and 1, or −1 and 1, say that by themselves."""
    names = [str(label) for label in labels]
    if wanted is None and len(labels) == 1:
        return 0
    if wanted is None and sorted(names) in (["0", "1"], ["-1", "1"]):
        wanted = 1
    if str(wanted) not in names:
        raise Unsupported(
            f"its classes are {', '.join(names[:20])}; say which is a disruption with "
            f"{option('disruptive_class')}"
        )
    return names.index(str(wanted))


def _last_states(graph: onnx.GraphProto, tracer: Tracer) -> dict[int, Any]:
    """For the code of each element of a state that the graph takes, that of its last value."""
    last: dict[int, Any] = {}
    for node in graph.node:
        for first, final in STATES.get(node.op_type, {}).items():
            before = tracer.values.get(node.input[first]) if first < len(node.input) else None
            after = tracer.values.get(node.output[final]) if final < len(node.output) else None
            if isinstance(before, Tensor) and after is not None:
                last |= dict(zip(before.codes.flat, after.codes.flat, strict=True))
    return last


def _convert(
    model: onnx.ModelProto, ports: list[Port], layout: Layout, reading: Reading
) -> Conversion:
    graph, steps = model.graph, StepList(sum(len(port.columns) for port in ports))
    inputs = _inputs(steps, ports, layout)
    tracer = Tracer(model, inputs)
    outputs = _outputs(graph, tracer, reading.probability)
    last = _last_states(graph, tracer)
    carried = {
        port.name: name
        for port in ports
        for name, output in outputs.items()
        if [last.get(code) for code in inputs[port.name].codes.flat] == list(output.codes.flat)
    }
    outputs = {name: value for name, value in outputs.items() if name not in carried.values()}
    name = _probability(outputs, reading.probability)
    output, classes = outputs[name], _width(outputs[name])
    if classes > 1 and output.shape[-1] != classes:
        raise Unsupported(f"its output {name!r} has {classes} values a frame, not one a class")
    frames = output.codes.reshape(-1, classes)[:, 0] // FRAME
    if (np.diff(np.unique(frames, return_index=True)[1]) < 0).any():
        raise Unsupported("it gives its frames out of order, so it looks ahead")
    if set(frames) != {layout.frames} and len(set(frames)) != layout.frames:
        raise Unsupported("its output is for neither every frame nor the last one")
    labels = _labels(graph, name, classes)
    column = _column(labels, reading.disruptive_class)
    chances = output.having(output.codes.reshape(-1, classes))
    if reading.logits:
        chances = chances.softmax() if classes > 1 else chances.apply("sigmoid")
    if len(units := np.unique(chances.codes[:, column] % FRAME)) > 1:
        raise Unsupported("it treats each frame in its own way, so it cannot run on a whole shot")
    found = steps.leading_to(units[0])
    return Conversion(found, ports, layout, name, frames, labels, column, reading.logits, carried)


def convert(model: onnx.ModelProto, names: Sequence[str], reading: Reading) -> Conversion:
    """Raises a `ValueError` that says why, if the engine cannot run the graph."""
    recurrent = any(node.op_type in STATES for node in model.graph.node)
    ports, errors = _ports(model.graph, names, recurrent), []
    for layout in _layouts(ports, recurrent):
        try:
            return _convert(model, ports, layout, reading)
        except Unsupported as error:
            errors.append(error)
            if not isinstance(error, WrongTimeAxis) and ports[0].shape[layout.time_axis or 0] != 1:
                break
    causes = [each for each in errors if not isinstance(each, WrongTimeAxis)] or errors
    if recurrent and len(ports) == 1 and set(ports[0].shape[:-1]) <= {1}:
        cause = f" ({causes[-1]})" if causes else ""
        raise Unsupported(f"it takes one frame, and cannot run on more{cause}; give it a time axis")
    raise causes[-1]
