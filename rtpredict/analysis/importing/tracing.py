"""Runs an ONNX graph on symbolic tensors, which leaves the steps of a classifier."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, NodeProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from rtpredict.analysis.importing import classical, convolutions, networks, recurrent
from rtpredict.analysis.importing.networks import Value
from rtpredict.analysis.importing.tensors import FRAME, MAX_ELEMENTS, Tensor, Unsupported
from rtpredict.spec.model.steps import MAX_WINDOW, check_size

OPERATORS = networks.OPERATORS | recurrent.OPERATORS | convolutions.OPERATORS | classical.OPERATORS

# These only move the elements of their first input, or for Concat and Pad of others too, so ONNX's
# own reference code can run them on the elements' codes.
MOVING = {
    *("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand", "Tile"),
    *("Concat", "Split", "Slice", "Gather", "GatherND", "GatherElements", "ArrayFeatureExtractor"),
    "Pad",
}
MEASURING = {"Shape", "Size"}
# Exporters compute shapes, weights and first states with these. Their inputs must be constants.
ON_CONSTANTS = {"Constant", "ConstantOfShape", "Range", "Mod", "Floor", "Ceil", "ReduceL2"}
# A result that is not rounded as float32 is could take another branch in these.
CHOOSING = ("TreeEnsemble", "ArgMin", "ArgMax")
MAX_HELD = 20 * MAX_ELEMENTS  # In all the tensors of a graph.
MAX_RUNS = 50_000  # Of operators, with each turn of a loop.


def attributes(given: Iterable[AttributeProto]) -> dict[str, Any]:
    """With text as `str`, and lists of numbers as arrays."""
    found: dict[str, Any] = {}
    for each in given:
        value = helper.get_attribute_value(each)
        if each.type == AttributeProto.STRING:
            value = value.decode()
        elif each.type == AttributeProto.STRINGS:
            value = [text.decode() for text in value]
        elif each.type == AttributeProto.TENSOR:
            value = numpy_helper.to_array(value)
        elif each.type in (AttributeProto.INTS, AttributeProto.FLOATS):
            value = np.array(value, int if each.type == AttributeProto.INTS else float)
        found[each.name] = value
    return found


def _reads(node: NodeProto) -> set[str]:
    """With what its branches read from the graph round them."""
    branches = [each.g for each in node.attribute if each.type == AttributeProto.GRAPH]
    inner = [_reads(step) for branch in branches for step in branch.node]
    return set(node.input).union(*inner) - {""}


def leading_to(nodes: Sequence[NodeProto], names: Iterable[str]) -> list[NodeProto]:
    """The nodes that these values depend on, in order."""
    wanted, found = set(names), []
    for node in reversed(nodes):
        if wanted.intersection(node.output):
            wanted |= _reads(node)
            found.append(node)
    return found[::-1]


class Tracer:
    def __init__(self, model: onnx.ModelProto, inputs: dict[str, Tensor]) -> None:
        self._nodes, self._like = list(model.graph.node), next(iter(inputs.values()))
        self._versions = {each.domain: each.version for each in model.opset_import}
        self.values: dict[str, Value] = {"": None} | self._initializers(model.graph) | inputs
        self._rounded: set[str] = set()
        self._held = self._runs = 0

    @staticmethod
    def _initializers(graph: onnx.GraphProto) -> dict[str, Value]:
        return {each.name: numpy_helper.to_array(each) for each in graph.initializer}

    def value(self, name: str) -> Value:
        """Only the nodes that it depends on are run, so a branch that gives a label is left out."""
        nodes = leading_to(self._nodes, [name])
        chosen_by = [node.input[0] for node in nodes if node.op_type.startswith(CHOOSING)]
        self._rounded = {node.output[0] for node in leading_to(nodes, chosen_by)}
        self._run_all(node for node in nodes if not set(node.output) <= self.values.keys())
        return self.values[name]

    def _run_all(self, nodes: Iterable[NodeProto]) -> None:
        for node in nodes:
            try:
                made = self._run(node, [self.values[name] for name in node.input])
                results = made if isinstance(made, tuple | list) else [made]
                self._runs += 1
                check_size(self._runs, MAX_RUNS, "operators to run or more")
                self.values |= {n: x for n, x in zip(node.output, results, strict=False) if n}
                self._held += sum(prod(each.shape) for each in results if each is not None)
                check_size(self._held, MAX_HELD, "values in its tensors or more")
            except (ValueError, TypeError, LookupError, AttributeError, RuntimeError) as error:
                kind = type(error) if isinstance(error, Unsupported) else Unsupported
                name = f" {node.name!r}" if node.name else ""
                raise kind(f"operator {node.op_type}{name}: {error}") from error

    def _body(self, graph: onnx.GraphProto, inputs: Sequence[Value] = ()) -> list[Value]:
        """The outputs of a branch, or of one turn of a loop. Its own values do not outlast it."""
        outer, held = self.values, self._held
        given = dict(zip((each.name for each in graph.input), inputs, strict=True))
        self.values = outer | self._initializers(graph) | given
        self._run_all(graph.node)
        outputs = [self.values[each.name] for each in graph.output]
        self.values, self._held = outer, held
        return outputs

    def _loop(self, body: onnx.GraphProto, turns: Value, _: Value, *carried: Value) -> list[Value]:
        """A loop of a known length, as Keras writes a recurrent layer."""
        count, values, scanned = int(networks.constant(turns, "length").item()), [*carried], []
        check_size(count, MAX_WINDOW, "turns")
        trial = self._body(body, [np.array(0), np.array(True), *carried])[1:]
        states = [n for n in range(len(carried)) if isinstance(trial[n], Tensor)]
        self._like.steps.slides |= any(trial[n].codes.max() // FRAME == 1 for n in states)

        def cell(turn: int, before: list[Tensor]) -> list[Tensor]:
            for place, state in zip(states, before, strict=True):
                values[place] = state
            goes_on, *after = self._body(body, [np.array(turn), np.array(True), *values])
            if not networks.constant(goes_on, "condition").all() and turn < count - 1:
                raise Unsupported("it ends before its stated length")
            values[:] = after[: len(carried)]
            scanned.append([self._like.codes_of(each) for each in after[len(carried) :]])
            check_size(count * sum(each.size for each in scanned[-1]), MAX_ELEMENTS, "values")
            return [values[place] for place in states]

        recurrent.recur(self._like, [carried[place] for place in states], cell, count)
        return values + [self._like.having(np.stack(each)) for each in zip(*scanned, strict=True)]

    def _reference(self, node: NodeProto, inputs: Sequence[Value]) -> Any:
        """ONNX's own code runs the node, once its own rules have shown that the result is small."""
        given = {f"{n}": np.asarray(x) for n, x in enumerate(inputs) if x is not None}
        alone = NodeProto(op_type=node.op_type, domain=node.domain, attribute=node.attribute)
        alone.input.extend(f"{n}" * (x is not None) for n, x in enumerate(inputs))
        alone.output.extend(f"output {n}" for n in range(len(node.output)))
        outputs = list(map(helper.make_empty_tensor_value_info, alone.output))
        described = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in given.items()
        ]
        small = [numpy_helper.from_array(x, name) for name, x in given.items() if x.size <= 16]
        graph = helper.make_graph([alone], "node", described, outputs, small)
        versions = [helper.make_opsetid(*each) for each in self._versions.items()]
        shaped = onnx.shape_inference.infer_shapes(helper.make_model(graph, opset_imports=versions))
        for output in shaped.graph.output:
            size = prod(axis.dim_value for axis in output.type.tensor_type.shape.dim)
            check_size(size, MAX_ELEMENTS, "values in a tensor")
        return ReferenceEvaluator(graph, opsets=self._versions).run(None, given)

    def _moved(self, node: NodeProto, like: Tensor, inputs: list[Value]) -> Any:
        kind = node.op_type
        if kind in ("Gather", "ArrayFeatureExtractor") and not isinstance(inputs[0], Tensor):
            return networks.look_up(inputs[0], inputs[1])
        moved = len(inputs) if kind == "Concat" else 1
        if any(isinstance(each, Tensor) for each in inputs[moved:]):
            raise Unsupported("what it picks depends on the inputs")
        inputs = [like.codes_of(each) for each in inputs[:moved]] + inputs[moved:]
        if kind == "Pad":
            if len(inputs) == 1:
                raise Unsupported("it is from an opset before 11; export it with a later one")
            padding = 0.0 if len(inputs) < 3 or inputs[2] is None else inputs[2]
            inputs[2:3] = [like.codes_of(padding)]
        return list(map(like.having, self._reference(node, inputs)))

    def _run(self, node: NodeProto, inputs: list[Value]) -> Any:
        kind = node.op_type
        tensors = [each for each in inputs if isinstance(each, Tensor)]
        if kind == "If" and not tensors:
            branch = "then_branch" if inputs[0].all() else "else_branch"
            return self._body(attributes(node.attribute)[branch])
        if kind == "Loop":
            return self._loop(attributes(node.attribute)["body"], *inputs)
        if "Attention" in kind:
            raise Unsupported("attention is not supported")
        if kind == "CastLike":
            like = inputs[1]
            dtype = (
                np.dtype("f4" if like.single else "f8") if isinstance(like, Tensor) else like.dtype
            )
            if not isinstance(inputs[0], Tensor):
                return inputs[0].astype(dtype)
            return OPERATORS["Cast"](inputs[0], helper.np_dtype_to_tensor_dtype(dtype))
        known = kind in {*OPERATORS, *MOVING, *MEASURING} or (kind in ON_CONSTANTS and not tensors)
        if not known or node.domain not in ("", "ai.onnx", "ai.onnx.ml"):
            raise Unsupported(
                "rtpredict has no such operator; docs/importing.md lists those it has"
            )
        if not tensors:
            return self._reference(node, inputs)
        if kind in MEASURING:
            return self._reference(node, [tensors[0].codes])
        if kind in MOVING:
            return self._moved(node, tensors[0], inputs)
        rounds = node.output[0] in self._rounded
        inputs = [replace(x, rounds=rounds) if isinstance(x, Tensor) else x for x in inputs]
        return OPERATORS[kind](*inputs, **attributes(node.attribute))
