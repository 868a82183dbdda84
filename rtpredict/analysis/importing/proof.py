"""Runs an ONNX file under ONNX Runtime, and its conversion through the engine, and compares."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime
from scipy.special import expit, softmax

from rtpredict.analysis.importing.graphs import Conversion
from rtpredict.analysis.importing.ports import Port
from rtpredict.analysis.importing.samples import exercising
from rtpredict.analysis.importing.tensors import Unsupported
from rtpredict.analysis.importing.tracing import attributes, leading_to
from rtpredict.engine import Engine
from rtpredict.spec.errors import option
from rtpredict.spec.machine import Machine
from rtpredict.spec.model import Classifier
from rtpredict.spec.model.steps import Array
from rtpredict.spec.setup import Setup, place
from rtpredict.spec.shot import Shot

TOLERANCE = 1e-5  # In probability.
ROWS = 5_000  # Made up from the weights. As many again may come from an archive.
LENGTHS = (1, 2, 3, 5, 8, 13, 21, 34, 55, 89)  # Of the sequences for a model with a memory.
BATCH = 1_000  # Rows in one run of a model with no memory.
STARTING = 2  # Frames before the engine first uses a signal.
WINDOWS = 25  # In each sequence for a model that runs on a window.
NUDGE = 2e-6  # Relative. Rounding as float32 does can move a value by this much.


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

    def __init__(self, given: onnx.ModelProto, conversion: Conversion) -> None:
        self._conversion, model = conversion, onnx.ModelProto()
        self._names = [conversion.output, *conversion.carried.values()]
        nodes = leading_to(given.graph.node, self._names)  # Only these have been traced.
        machines = [node.output[0] for node in nodes if node.op_type == "SVMClassifier"]
        self._names += machines[:1]
        self.outputs: list[Array] = []  # As the graph gave them, with a column a class.
        self.choices: list[Any] = []  # The classes that a support-vector machine in it chose.
        model.CopyFrom(given)
        graph, axis = model.graph, conversion.layout.time_axis
        # Exporters note the shapes of their example, which ONNX Runtime would then rely on.
        del graph.node[:], graph.value_info[:], graph.output[:]
        graph.node.extend(nodes)
        graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, self._names))
        signals = [port.name for port in conversion.ports if port.columns]
        for each in graph.input:
            if each.name in signals and axis is not None and each.type.tensor_type.shape.dim:
                each.type.tensor_type.shape.dim[axis].dim_param = "frames"
        self._session = session_of(model)

    def _feed(self, rows: Array, port: Port) -> Array:
        """In a batch of a fixed size, the rest is other inputs, which must make no difference."""
        layout, block = self._conversion.layout, rows[:, port.columns]
        fed = np.empty(layout.shape(port, len(rows)), port.dtype)
        timed = fed[None] if layout.time_axis is None else np.moveaxis(fed, layout.time_axis, 0)
        after_time = layout.time_axis is not None and layout.time_axis < layout.signal_axis
        signals = layout.signal_axis + (layout.signal_axis >= 0 and not after_time)
        batch = np.moveaxis(timed, [0, signals], [-2, -1])
        batch[...] = block[::-1] * 1.1
        batch[(0,) * (batch.ndim - 2)] = block
        return fed

    def _call(self, rows: Array, states: dict[str, Array]) -> Array:
        """The probability in each of these frames, or only in the last. It updates `states`."""
        conversion, first = self._conversion, self._conversion.ports[0]
        feed = {
            port.name: self._feed(rows, port)
            if port.columns
            else states.get(port.name, np.zeros(conversion.layout.shape(port, 1), port.dtype))
            for port in conversion.ports
        }
        output, *others = self._session.run(self._names, feed)
        states |= dict(zip(conversion.carried, others, strict=False))
        if isinstance(output, list):  # A dictionary of classes for each row.
            output = [[row[label] for label in conversion.labels] for row in output]
        elif conversion.class_axis is not None:
            output = np.moveaxis(output, conversion.class_axis, -1)
        values = np.asarray(output, np.float64).reshape(-1, len(conversion.labels))
        self.outputs.append(values)
        if conversion.reading.logits:
            values = softmax(values, axis=1) if values.shape[1] > 1 else expit(values)
        chances: Array = (
            values[:, conversion.column] if conversion.column >= 0 else 1 - values[:, 0]
        )
        if len(others) > len(states) and len(others[-1]) == len(chances):
            self.choices += zip(others[-1].tolist(), chances, strict=True)
        batch = feed[first.name].size // (len(rows) * len(first.columns))
        by_time_first = batch > 1 and conversion.frames[0] == conversion.frames[1]
        return chances[::batch] if by_time_first else chances[: len(chances) // batch]

    def run(self, rows: Array, confirmed: Array) -> Array:
        """The probability in each frame, or NaN where the graph gives none.

        A window has the `confirmed` inputs of the earlier frames, as the engine remembers them.
        """
        layout, chances = self._conversion.layout, np.full(len(rows), np.nan)
        states: dict[str, Array] = {}
        length = len(rows) if layout.any_length else layout.frames
        for end in range(length, len(rows) + 1, 1 if self._conversion.windowed else length):
            if self._conversion.windowed:
                window = np.vstack([confirmed[end - length : end - 1], rows[end - 1]])
                chances[end - 1] = self._call(window, {})[-1]
            else:
                found = self._call(rows[end - length : end], states)
                chances[end - len(found) : end] = found
        return chances


def _sequences(rows: Array, conversion: Conversion, window: int) -> Iterator[Array]:
    """Each moves from one row to another, and may rest on both.

    Every input only rises or only falls, so that the engine confirms every sample. For a window,
    two in three are noisy too.
    """
    layout, random = conversion.layout, np.random.default_rng(0)
    if conversion.windowed:
        lengths = [layout.frames + WINDOWS] * 45
    elif layout.any_length:
        lengths = [window - 1 + length for length in (*LENGTHS, 2 * layout.frames)] * 20
    else:
        repeats = [max(n // layout.frames, 1) if conversion.carried else 1 for n in LENGTHS]
        lengths = [layout.frames * each for each in repeats] * 20
    for number, length in enumerate(lengths):
        picked = rows[random.integers(len(rows), size=length + STARTING)]
        shares = np.sort(random.uniform(-0.1, 1.1, picked.shape), axis=0).clip(0, 1)
        noise = (0, 0.3, 1)[number % 3] * conversion.windowed
        yield (picked[0] * (1 - shares) + picked[1] * shares) * (1 - noise) + picked * noise


def _engine_for(model: Classifier) -> tuple[Engine, list[str]]:
    """The model's inputs are renamed as further signals, since those may have any value."""
    names = [f"input_{number}" for number in range(len(model.inputs))]
    machine = Machine(format_version=1, name="", source="", simulated=True, steady=names)
    bare = model.model_copy(update={"inputs": names, "conditions": None})
    return Engine(Setup(machine=machine, detectors=[place("model", bare, machine)])), names


def with_kernels_in_float64(given: onnx.ModelProto) -> onnx.ModelProto:
    """ONNX Runtime sums an RBF machine's terms in float32, and with a large C they nearly cancel.

    Here it sums them in float64, and hands that margin to a machine that passes it on.
    """
    model, make = onnx.ModelProto(), onnx.helper.make_node
    model.CopyFrom(given)
    model.opset_import.add(domain="com.microsoft", version=1)
    for index, node in reversed(list(enumerate(model.graph.node))):
        fields = attributes(node.attribute) if node.op_type == "SVMClassifier" else {}
        if fields.get("kernel_type") != "RBF":
            continue
        terms, source = fields["coefficients"][:, None], node.input[0]
        vectors = fields["support_vectors"].reshape(len(terms), -1)
        stages: list[tuple[str, Any, dict[str, Any]]] = [
            ("Cast", None, {"to": onnx.TensorProto.DOUBLE}),
            ("CDist", vectors, {"domain": "com.microsoft", "metric": "sqeuclidean"}),
            ("Mul", -fields["kernel_params"][:1], {}),
            ("Exp", None, {}),
            ("MatMul", terms, {}),
            ("Add", fields["rho"], {}),
            ("Cast", None, {"to": onnx.TensorProto.FLOAT}),
        ]
        for stage, (kind, constant, more) in enumerate(stages):
            name, reads = f"{node.output[0]}/{stage}", [source]
            if constant is not None:
                reads.append(f"{name}/constant")
                model.graph.initializer.append(onnx.numpy_helper.from_array(constant, reads[1]))
            model.graph.node.insert(index + stage, make(kind, reads, [source := name], **more))
        passing = {"support_vectors": [1.0, 0.0], "coefficients": [1.0, 0.0], "rho": [0.0]}
        changed: Any = fields | passing | {"vectors_per_class": [1, 1], "kernel_type": "LINEAR"}
        node.CopyFrom(make(node.op_type, [source], node.output, domain=node.domain, **changed))
    return model


def _check_meaning(conversion: Conversion, reference: _Reference) -> None:
    """Raise unless the graph's output is the probability of the class that the user means."""
    reading, labels, last = conversion.reading, conversion.labels, conversion.last_operator
    outputs = np.concatenate(reference.outputs)
    outputs = outputs[np.isfinite(outputs).all(axis=1)]
    if not len(outputs):
        raise Unsupported(f"it gives NaN for all inputs that were tried; give {option('archive')}")
    bounded = outputs.min() >= -TOLERANCE and outputs.max() <= 1 + TOLERANCE
    if not bounded and not reading.logits:
        raise Unsupported(
            f"its output runs from {outputs.min():.3g} to {outputs.max():.3g}, so it is no "
            "probability; if it lacks only a last sigmoid or softmax, give "
            f"{option('logits', True)}"
        )
    # A last layer that has hardly been trained may stay between 0 and 1 by chance.
    linear = last is not None and last.op_type in ("Gemm", "MatMul", "Add", "Conv")
    if bounded and reading.logits and (np.ptp(outputs) > 0.5 or not linear):
        raise Unsupported(
            "its output is a probability already, as after a sigmoid or a softmax, so leave out "
            f"{option('logits', True)}"
        )
    unnamed = len(labels) == 2 and reading.disruptive_class is None and not reading.logits
    if unnamed and abs(outputs.sum(axis=1) - 1).max() > 1e-3:
        raise Unsupported(
            "its two outputs do not add up to 1, so they are not two classes but perhaps two "
            f"horizons; say which to use with {option('disruptive_class')}, {labels[0]} for the "
            f"first or {labels[1]} for the second"
        )
    meant = str(1 if reading.disruptive_class is None else reading.disruptive_class)
    chosen = [chance for label, chance in reference.choices if str(label) == meant]
    others = [chance for label, chance in reference.choices if str(label) != meant]
    if chosen and others and np.median(chosen) < np.median(others):
        raise Unsupported(
            "its probability is lowest where its own support-vector machine predicts a disruption, "
            "so the export is inverted. In scikit-learn, put the scaler before the calibration and "
            "not inside it"
        )


def prove(
    graph: onnx.ModelProto, conversion: Conversion, model: Classifier, measured: Array | None = None
) -> Proof:
    """`measured` has further rows of inputs. The caller judges the difference."""
    rows, random = exercising(conversion.steps, len(model.inputs), ROWS), np.random.default_rng(0)
    if measured is not None:
        rows = np.vstack([rows, random.permutation(measured)[:ROWS]])
    (engine, names), reference = _engine_for(model), _Reference(graph, conversion)
    kinds = {step.kind for step in conversion.steps}
    differences, chances, longest = [], [], 1
    batches = np.array_split(rows, len(rows) // BATCH)
    for part in _sequences(rows, conversion, model.window) if model.has_memory else batches:
        time = np.arange(len(part), dtype=float) * engine.setup.machine.period
        shot = Shot(1, time, np.ones(len(part), np.int8), dict(zip(names, part.T, strict=True)))
        trace = engine.run(shot, features=True)
        found = trace.scores["model"][STARTING:] * model.threshold
        inputs = np.column_stack([trace.features[name][STARTING:] for name in names])
        confirmed = np.median([part[1:-2], part[2:-1], part[3:]], axis=0)
        expected = reference.run(inputs, confirmed)
        expected[: model.window - 1] = np.nan
        if "gate" not in kinds:  # With no guard, the logarithm of 0 or less rightly gives no score.
            outside = (inputs <= 0).any(axis=1)
            outside = np.maximum.accumulate(outside) if model.has_memory else outside
            expected[outside & np.isnan(found)] = np.nan
        difference = np.nan_to_num(abs(found - expected), nan=np.inf)
        if kinds & {"above", "equal"} and not model.has_memory:
            # At a jump, as between two bins of a calibration, rounding may choose either side.
            for row in np.flatnonzero((difference > TOLERANCE) & np.isfinite(expected))[:5]:
                near = inputs[row] * (1 + NUDGE * random.standard_normal((32, len(names))))
                difference[row] = np.fmin.reduce(
                    abs(found[row] - reference.run(near, near)), initial=difference[row]
                )
        differences += difference[np.isfinite(expected)].tolist()
        chances += expected[np.isfinite(expected)].tolist()
        longest = max(longest, len(inputs) * model.has_memory)
    _check_meaning(conversion, reference)
    if not chances:
        return Proof(0, np.inf, 0.0, 1.0, longest)
    return Proof(len(chances), max(differences), min(chances), max(chances), longest)
