"""Finds what an ONNX graph's outputs mean, and converts it to a classifier's steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, prod
from typing import Any, NamedTuple

import numpy as np
import onnx

from rtpredict.analysis.importing.classical import class_labels
from rtpredict.analysis.importing.ports import (
    FLOATS,
    Layout,
    Port,
    layouts_of,
    miscounted,
    ports_of,
)
from rtpredict.analysis.importing.recurrent import STATES, WrongTimeAxis
from rtpredict.analysis.importing.tensors import FRAME, NeedsWindow, Tensor, Trace, Unsupported
from rtpredict.analysis.importing.tracing import MOVING, Tracer, attributes, leading_to
from rtpredict.spec.errors import option
from rtpredict.spec.model.steps import Array, Step

# A graph that takes any number of frames is traced on twice this more than its kernels span. One
# that still reads the first of them in its last frame reads the whole sequence.
SPARE_FRAMES = 8
RECURRENT = (*STATES, "Loop")


class Reading(NamedTuple):
    """How the user asks for a graph to be run and read."""

    probability: str | None = None  # The output's name.
    disruptive_class: str | int | None = None
    logits: bool = False  # True if the output has yet to go through a sigmoid or a softmax.
    window: int | None = None  # Frames. With 0, a recurrent state runs through the whole shot.


@dataclass(frozen=True)
class Conversion:
    """A graph's steps, with all that is needed to run the graph itself in the same way."""

    steps: list[Step]
    ports: list[Port]
    layout: Layout
    reading: Reading
    output: str
    last_operator: onnx.NodeProto | None  # That computes the output, and does not just move it.
    class_axis: int | None  # Of the output.
    frames: Array  # For each row of classes in the output as it was traced, its frame, from 1.
    labels: list[Any]  # Of the classes.
    column: int  # Which of them is a disruption. With one class, −1 is for the opposite of it.
    carried: dict[str, str]  # For a state that the graph takes, the output that gives it back.
    windowed: bool  # True if the graph is run anew on the last frames, in every frame.
    slides: bool  # True if a convolution or a recurrent layer runs along its time axis.


def _inputs(trace: Trace, ports: Sequence[Port], layout: Layout) -> dict[str, Tensor]:
    tensors = {}
    for port in ports:
        shape = layout.shape(port, layout.frames)
        if port.columns:
            places, units = np.indices(shape, sparse=True), trace.inputs[port.columns]
            frames = 1 + (0 if layout.time_axis is None else places[layout.time_axis])
            units = trace.apply("float32", units) if port.dtype == np.float32 else units
            codes = np.broadcast_to(units[places[layout.signal_axis]] + frames * FRAME, shape)
        else:
            trace.states = np.append(trace.states, memory := trace.memory(prod(shape)))
            codes = memory.reshape(shape) + FRAME
        tensors[port.name] = Tensor(trace, codes, port.dtype == np.float32)
    return tensors


def _class_axes(tensor: Tensor) -> list[int]:
    """The axes along which it has several values for one frame."""
    codes, latest = tensor.codes, tensor.codes.max() // FRAME
    axes = [n for n in range(codes.ndim) if np.ptp(codes, n).any()]
    axes = [n for n in axes if not np.ptp(codes // FRAME, n).any()]
    # After a layer that looks ahead, every place in a window belongs to its last frame.
    return [n for n in axes if codes.shape[n] != latest or n == codes.ndim - 1]


def _outputs(graph: onnx.GraphProto, tracer: Tracer, wanted: str | None) -> dict[str, Tensor]:
    """Those that may be the probability or a state. A label is a whole number or text."""
    names = [
        each.name
        for each in graph.output
        if each.type.tensor_type.elem_type in FLOATS or each.type.HasField("sequence_type")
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
    widths = {name: prod(x.shape[n] for n in _class_axes(x)) for name, x in outputs.items()}
    names = [name for name in outputs if wanted in (None, name)]
    names = [name for name in names if widths[name] <= 2] or names
    if not names:
        raise Unsupported("no output is a probability that depends on its inputs; export one")
    if len(names) > 1:
        raise Unsupported(
            f"it has the outputs {', '.join(names)}; name one with {option('probability')}"
        )
    return names[0]


def _labels(nodes: Sequence[onnx.NodeProto], classes: int) -> list[Any]:
    for node in reversed(nodes):
        named = [each for each in node.attribute if each.name.startswith("classlabels")]
        if len(labels := class_labels(attributes(named)) or []) == classes > 1:
            return labels
    return list(range(classes))


def _column(labels: list[Any], wanted: str | int | None) -> int:
    """Which class is a disruption. Only 0 and 1, or −1 and 1, say that by themselves."""
    names = [str(label) for label in labels] if len(labels) > 1 else ["0", "1"]
    if wanted is None and sorted(names) in (["0", "1"], ["-1", "1"]):
        wanted = 1
    if str(wanted) not in names:
        raise Unsupported(
            f"its classes are {', '.join(names[:20])}; say which is a disruption with "
            f"{option('disruptive_class')}"
        )
    return names.index(str(wanted)) - (len(labels) == 1)  # A single output is class 1's.


def _carried(
    graph: onnx.GraphProto, tracer: Tracer, states: dict[str, Tensor], outputs: dict[str, Tensor]
) -> dict[str, str]:
    """A recurrent layer says which output is its state. A bare cell says so by shape and name."""
    last: dict[int, Any] = {}
    for node in graph.node:
        for first, final in STATES.get(node.op_type, {}).items():
            before = tracer.values.get(node.input[first]) if first < len(node.input) else None
            after = tracer.values.get(node.output[final]) if final < len(node.output) else None
            if isinstance(before, Tensor) and after is not None:
                last |= dict(zip(before.codes.flat, after.codes.flat, strict=True))
    carried: dict[str, str] = {}
    for port, state in states.items():
        if state.codes.flat[0] in last:
            ends = [last.get(code) for code in state.codes.flat]
            same = [name for name, output in outputs.items() if list(output.codes.flat) == ends]
            carried |= {port: same[0]} if same else {}
            continue
        alike = [name for name, output in outputs.items() if output.shape == state.shape]
        shared = [sum(map(str.__eq__, port, name)) for name in alike]
        if len(outputs) < 2 or shared.count(max(shared, default=0)) != 1:
            raise Unsupported(
                f"its input {port!r} is not in {option('inputs')}, and no one output gives it back "
                f"as a state. If it is a state, name that output {port + '_out'!r}. Keras's "
                "Normalization exports its mean as such an input: use Rescaling in its place"
            )
        carried[port] = alike[int(np.argmax(shared))]
        state.steps.remember(
            state.codes.ravel() % FRAME, outputs[carried[port]].codes.ravel() % FRAME
        )
    return carried


def _reach(steps: Sequence[Step], inputs: int) -> float:
    """How many frames back the last unit reads."""
    reach = np.full(inputs + sum(step.width for step in steps), inf)
    reach[:inputs] = 0
    for step in steps:
        lag = step.frames if step.kind == "memory" else 0
        reach[inputs : inputs + step.width] = reach[step.reads].max(initial=0) + lag
        inputs += step.width
    return float(reach[-1])


def _check_stream(chances: Array, reach: float, layout: Layout, runs_on: bool) -> None:
    """Raise unless the steps, run through a whole shot, give what the graph is meant to give.

    `chances` has the codes of the output. `runs_on` says that its state is meant to be kept.
    """
    codes = chances[np.sort(np.unique(chances, return_index=True)[1])]  # A batch repeats them.
    every_frame = len(codes) > 1 and (np.diff(codes // FRAME) == 1).all()
    if codes[-1] // FRAME != layout.frames:
        raise NeedsWindow("its output is for neither every frame nor the last one")
    if not layout.any_length and reach < layout.frames:
        return
    if len(codes) > 1 and not (every_frame and codes[-1] - codes[-2] == FRAME):
        raise NeedsWindow("it mixes several frames, and looks ahead or treats each in its own way")
    if reach == inf and not (runs_on or (every_frame and layout.any_length)):
        raise NeedsWindow(
            "it gives only its last frame, so it may have been trained on windows (if its state "
            f"should run through the whole shot, give {option('window', 0)})"
        )
    if inf > reach >= layout.frames - SPARE_FRAMES * layout.any_length:
        raise NeedsWindow("it mixes several frames, from the first of its input to the last")


def _traced(
    model: onnx.ModelProto, ports: list[Port], layout: Layout, reading: Reading, streams: bool
) -> Conversion:
    graph, trace = model.graph, Trace(sum(len(port.columns) for port in ports), streams)
    inputs = _inputs(trace, ports, layout)
    tracer = Tracer(model, inputs)
    outputs = _outputs(graph, tracer, reading.probability)
    states = {port.name: inputs[port.name] for port in ports if not port.columns}
    carried = _carried(graph, tracer, states, outputs)
    outputs = {name: value for name, value in outputs.items() if name not in carried.values()}
    name = _probability(outputs, reading.probability)
    output, nodes = outputs[name], leading_to(graph.node, [name])
    if len(axes := _class_axes(output)) > 1:
        raise Unsupported(f"its output {name!r} has a table of values a frame, not one a class")
    rows = np.moveaxis(output.codes, axes[0], -1) if axes else output.codes[..., None]
    chances = output.having(rows.reshape(-1, rows.shape[-1]))
    frames = chances.codes.max(axis=1) // FRAME
    if frames[-1] < frames.max():
        raise Unsupported("it gives its frames out of order, so it looks ahead")
    labels = _labels(nodes, chances.shape[1])
    column = _column(labels, reading.disruptive_class)
    last = next((n for n in nodes[::-1] if n.op_type not in {*MOVING, "Cast", "ZipMap"}), None)
    if last and last.op_type == "SVMClassifier" and "prob_a" not in attributes(last.attribute):
        column = 1 - column  # A bare margin comes with the signs of its two columns swapped.
    if reading.logits:
        chances = chances.softmax() if len(labels) > 1 else chances.apply("sigmoid")
    codes = (chances[:, column] if column >= 0 else 1 - chances[:, 0]).codes
    frame, unit = divmod(int(codes[-1]), FRAME)
    if 0 < frame < layout.frames:
        unit = trace.counting("memory", np.array([unit]), layout.frames - frame)[0]
    if (first := trace.first_frame(unit) if streams else layout.frames) > 1:
        unit = trace.counting("window", np.array([unit]), first)[0]
    steps, runs_on = trace.leading_to(unit), bool(carried) or reading.window == 0
    reach = _reach(steps, len(trace.inputs))
    if streams:
        _check_stream(codes, reach, layout, runs_on and not reading.window)
    windowed = 0 < reach < inf and not layout.any_length and layout.frames > 1
    found = name, last, axes[0] if axes else None, frames, labels, column, carried
    return Conversion(steps, ports, layout, reading, *found, windowed, trace.slides)


def _has(model: onnx.ModelProto, *operators: str) -> bool:
    return any(node.op_type in operators for node in model.graph.node)


def _convert(
    model: onnx.ModelProto, ports: list[Port], layout: Layout, reading: Reading
) -> Conversion:
    remedy = f"to run it on the last N frames, give {option('window', 'N')}"
    may_run_on = layout.any_length or reading.window == 0 or not ports[-1].columns
    streams = may_run_on or not _has(model, *RECURRENT)
    try:
        found = _traced(model, ports, layout, reading, streams)
    except NeedsWindow as cause:
        if layout.any_length:
            raise Unsupported(f"{cause}; {remedy}") from None
        found = _traced(model, ports, layout, reading, streams=False)
    may_be_a_batch = layout.time_axis == 0 and len(found.frames) > 1 and not found.slides
    if found.windowed and may_be_a_batch and not reading.window:
        raise Unsupported(f"it mixes several frames, or the rows of a batch; {remedy}")
    if reading.window not in (None, layout.frames) and (reading.window or found.windowed):
        raise Unsupported(
            f"it was exported for a window of {layout.frames} frames; leave out {option('window')}"
        )
    return found


def _kernel_spans(graph: onnx.GraphProto) -> int:
    """No chain of its convolutions and pools reads further back than this many frames."""
    shapes, total = {each.name: each.dims[2:] for each in graph.initializer}, 0
    for node in graph.node:
        if node.op_type in ("Conv", "MaxPool", "AveragePool"):
            given = attributes(node.attribute)
            kernel = given.get(
                "kernel_shape", shapes.get(node.input[min(1, len(node.input) - 1)], 1)
            )
            total += int(np.max((np.array(kernel) - 1) * given.get("dilations", 1)))
    return total


def _along(
    model: onnx.ModelProto, ports: list[Port], signal_axis: int, reading: Reading
) -> Conversion:
    recurrent = _has(model, *RECURRENT)
    traced, errors = 2 * SPARE_FRAMES + _kernel_spans(model.graph), []
    for layout in layouts_of(ports, signal_axis, recurrent, traced, reading.window):
        try:
            return _convert(model, ports, layout, reading)
        except Unsupported as error:
            errors.append(error)
            if not isinstance(error, WrongTimeAxis) and ports[0].shape[layout.time_axis or 0] != 1:
                break
    causes = [each for each in errors if not isinstance(each, WrongTimeAxis)] or errors
    if recurrent and len(ports) == 1 and set(np.delete(ports[0].shape, signal_axis)) <= {1}:
        cause = f" ({causes[0]})" if causes else ""
        raise Unsupported(f"it takes one frame, and cannot run on more{cause}; give it a time axis")
    raise causes[0]


def convert(model: onnx.ModelProto, names: Sequence[str], reading: Reading) -> Conversion:
    """Raises a `ValueError` that says why, if the engine cannot run the graph."""
    found, errors = [], []
    has_layers = _has(model, "Conv", *RECURRENT)
    for ports, signal_axis in ports_of(model.graph, names):
        # Too few or too many names may happen to fit another axis than the last.
        meant = reading.window or (len(ports[0].shape) > 2 and len(names) > 1)
        try:
            if signal_axis != -1 and not (has_layers or meant):
                raise miscounted(ports, names)
            conversion = _along(model, ports, signal_axis, reading)
            if signal_axis != -1 and has_layers and not conversion.slides:
                raise miscounted(ports, names)
            found.append(conversion)
        except Unsupported as error:
            errors.append(error)
    if not found:
        raise errors[0]
    # With as many frames as signals, only the graph's own layers can say which axis is time.
    chosen = [each for each in found if each.slides] or [x for x in found if not x.windowed][:1]
    if len(chosen := chosen or found) > 1:
        raise Unsupported(
            f"two axes of its input are {len(names)} long, and either could be time; export it for "
            "a window of another length"
        )
    return chosen[0]
