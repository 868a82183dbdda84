"""Runs an ONNX file under ONNX Runtime, and its conversion through the engine, and compares."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime
from scipy.special import expit, softmax

from rtpredict.analysis.importing.graphs import Conversion, port_shape
from rtpredict.analysis.importing.samples import exercising
from rtpredict.analysis.importing.tensors import Unsupported
from rtpredict.engine import Engine
from rtpredict.engine.signals.samples import MIN_SAMPLES
from rtpredict.spec.errors import option
from rtpredict.spec.machine import Machine
from rtpredict.spec.model import Classifier
from rtpredict.spec.model.steps import Array
from rtpredict.spec.setup import Setup, place
from rtpredict.spec.shot import Shot

TOLERANCE = 1e-5  # In probability.
ROWS = 4_000  # Made up from the weights. As many again may come from an archive.
LENGTHS = (1, 2, 3, 5, 8, 13, 21, 34, 55, 89)  # Of the sequences for a recurrent model.


class Proof(NamedTuple):
    compared: int  # Probabilities.
    largest_difference: float
    lowest: float  # Of those probabilities, which shows how much of the model the inputs reached.
    highest: float
    frames: int  # In the longest sequence, or 1 for a model that has no memory.


def session_of(model: onnx.ModelProto) -> Any:
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = settings.inter_op_num_threads = 1
    settings.log_severity_level = 4  # An error is raised, and need not be printed too.
    return onnxruntime.InferenceSession(
        model.SerializeToString(), settings, providers=["CPUExecutionProvider"]
    )


class _Reference:
    """The graph under ONNX Runtime."""

    def __init__(self, model: onnx.ModelProto, conversion: Conversion) -> None:
        self._conversion, layout = conversion, conversion.layout
        if layout.any_length:
            self._free_length(model.graph)
        self._session = session_of(model)

    def _free_length(self, graph: onnx.GraphProto) -> None:
        """Exporters note the shapes of their example, which ONNX Runtime would then rely on."""
        del graph.value_info[:]
        for output in graph.output:
            if output.type.HasField("tensor_type"):
                output.type.tensor_type.ClearField("shape")
        signals = [port.name for port in self._conversion.ports if port.columns]
        axis = self._conversion.layout.time_axis
        for each in graph.input:
            if each.name in signals and (axes := each.type.tensor_type.shape.dim):
                axes[axis].dim_param = "frames"

    def _probabilities(self, output: Any) -> Array:
        conversion = self._conversion
        if isinstance(output, list):  # A dictionary of classes for each row.
            output = [[row[label] for label in conversion.labels] for row in output]
        values = np.asarray(output, np.float64).reshape(-1, len(conversion.labels))
        if conversion.logits:
            values = softmax(values, axis=1) if values.shape[1] > 1 else expit(values)
        return values[:, conversion.column]

    def _call(self, rows: Array, states: dict[str, Array]) -> Array:
        """The probability in each of these frames, or only in the last. It updates `states`."""
        conversion, feed = self._conversion, {}
        layout, batch = conversion.layout, 1
        for port in conversion.ports:
            shape = port_shape(port, layout, len(rows))
            if not port.columns:
                feed[port.name] = states.get(port.name, np.zeros(shape, port.dtype))
                continue
            # In a batch of a fixed size, the rest is other inputs, which must make no difference.
            axis = layout.time_axis or 0
            block = rows[:, port.columns].astype(port.dtype)
            batch = int(np.prod(shape)) // block.size
            blocks = np.stack([block, *[block[::-1] * 1.1] * (batch - 1)], axis=1 - axis)
            feed[port.name] = blocks.reshape(shape)
        output, *last = self._session.run([conversion.output, *conversion.carried.values()], feed)
        states |= dict(zip(conversion.carried, last, strict=True))
        chances = self._probabilities(output)
        if batch == 1:
            return chances
        frames = conversion.frames
        if len(frames) == len(chances):
            return chances[np.unique(frames, return_index=True)[1]]
        by_time_first = frames[0] == frames[1]
        return chances[::batch] if by_time_first else chances[: len(chances) // batch]

    def run(self, rows: Array) -> Array:
        """The probability in each frame, or NaN where the graph gives none."""
        layout, chances = self._conversion.layout, np.full(len(rows), np.nan)
        states: dict[str, Array] = {}
        length = len(rows) if layout.any_length else layout.frames
        for end in range(length, len(rows) + 1, length):
            found = self._call(rows[end - length : end], states)
            chances[end - len(found) : end] = found
        return chances


def _sequences(rows: Array, conversion: Conversion) -> Iterator[Array]:
    """In each, every input only rises or only falls, so that the engine confirms every sample."""
    layout, random = conversion.layout, np.random.default_rng(0)
    lengths = LENGTHS if layout.any_length or conversion.carried else (1,)
    for length in np.resize(lengths, 20 * len(LENGTHS)):
        frames = length if layout.any_length else layout.frames * max(length // layout.frames, 1)
        ends = rows[random.integers(len(rows), size=2)]
        shares = np.sort(random.random((frames + MIN_SAMPLES - 1, rows.shape[1])), axis=0)
        yield ends[0] + (ends[1] - ends[0]) * shares


def _engine_for(model: Classifier) -> tuple[Engine, list[str]]:
    """The model's inputs are renamed as further signals, since those may have any value."""
    names = [f"input_{number}" for number in range(len(model.inputs))]
    machine = Machine(format_version=1, name="", source="", simulated=True)
    bare = model.model_copy(update={"inputs": names, "conditions": None})
    return Engine(Setup(machine=machine, detectors=[place("model", bare, machine)])), names


def prove(
    graph: onnx.ModelProto, conversion: Conversion, model: Classifier, measured: Array | None = None
) -> Proof:
    """`measured` has further rows of inputs. The caller judges the difference."""
    rows = exercising(conversion.steps, len(model.inputs), ROWS)
    if measured is not None:
        rows = np.vstack([rows, np.random.default_rng(0).permutation(measured)[:ROWS]])
    (engine, names), reference = _engine_for(model), _Reference(graph, conversion)
    ours, theirs, longest = [], [], 1
    for part in _sequences(rows, conversion) if model.has_memory else [rows]:
        time = np.arange(len(part), dtype=float) * engine.setup.machine.period
        shot = Shot(1, time, np.ones(len(part), np.int8), dict(zip(names, part.T, strict=True)))
        trace = engine.run(shot, features=True)
        inputs = np.column_stack([trace.features[name] for name in names])
        seen = np.isfinite(inputs).all(axis=1)
        ours.append(trace.scores["model"][seen] * model.threshold)
        theirs.append(reference.run(inputs[seen]))
        longest = max(longest, int(seen.sum()) * model.has_memory)
    found, expected = np.concatenate(ours), np.concatenate(theirs)
    found, expected = found[np.isfinite(expected)], expected[np.isfinite(expected)]
    if not len(expected):
        raise Unsupported(f"it gives NaN for all inputs that were tried; give {option('archive')}")
    lowest, highest = float(expected.min()), float(expected.max())
    if lowest < -TOLERANCE or highest > 1 + TOLERANCE:
        raise Unsupported(
            f"its output runs from {lowest:.3g} to {highest:.3g}, so it is no probability; if it "
            f"lacks only a last sigmoid or softmax, give {option('logits', True)}"
        )
    difference = np.nan_to_num(abs(found - expected), nan=np.inf).max()
    return Proof(len(expected), float(difference), lowest, highest, longest)
