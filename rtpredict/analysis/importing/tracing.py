"""Runs an ONNX graph on symbolic tensors, which leaves the steps of a classifier."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, NodeProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from rtpredict.analysis.importing import classical, networks, recurrent
from rtpredict.analysis.importing.networks import Value
from rtpredict.analysis.importing.tensors import Tensor, Unsupported

OPERATORS = networks.OPERATORS | recurrent.OPERATORS | classical.OPERATORS

# These only move the elements of their first input, or for Concat of all, so ONNX's own reference
# code can run them on the elements' codes.
MOVING = {
    *("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand", "Tile"),
    *("Concat", "Split", "Slice", "Gather", "GatherND", "GatherElements", "ArrayFeatureExtractor"),
}
MEASURING = {"Shape", "Size"}
# Exporters compute shapes and first states with these. Their inputs must be constants.
ON_CONSTANTS = {"Constant", "ConstantOfShape", "Range", "Equal", "Not", "Mod", "Pad"}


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
        self._nodes = list(model.graph.node)
        self._versions = {each.domain: each.version for each in model.opset_import}
        self.values: dict[str, Value] = {"": None} | self._initializers(model.graph) | inputs
        trees = [node.input[0] for node in self._nodes if node.op_type.startswith("TreeEnsemble")]
        self._before_trees = {node.output[0] for node in leading_to(self._nodes, trees)}

    @staticmethod
    def _initializers(graph: onnx.GraphProto) -> dict[str, Value]:
        return {each.name: numpy_helper.to_array(each) for each in graph.initializer}

    def value(self, name: str) -> Value:
        """Only the nodes that it depends on are run, so a branch that gives a label is left out."""
        self._run_all(leading_to(self._nodes, [name]))
        return self.values[name]

    def _run_all(self, nodes: Iterable[NodeProto]) -> None:
        for node in nodes:
            if all(name in self.values for name in node.output):
                continue
            try:
                made = self._run(node, [self.values[name] for name in node.input])
            except (ValueError, TypeError, LookupError, AttributeError, RuntimeError) as error:
                kind = type(error) if isinstance(error, Unsupported) else Unsupported
                name = f" {node.name!r}" if node.name else ""
                raise kind(f"operator {node.op_type}{name}: {error}") from error
            results = made if isinstance(made, tuple | list) else [made]
            self.values |= {name: x for name, x in zip(node.output, results, strict=False) if name}

    def _reference(self, node: NodeProto, inputs: Sequence[Value]) -> Any:
        given = {name: x for name, x in zip(node.input, inputs, strict=True) if name}
        described = helper.make_empty_tensor_value_info
        outputs = [described(name) for name in node.output if name]
        graph = helper.make_graph([node], "node", list(map(described, given)), outputs)
        return ReferenceEvaluator(graph, opsets=self._versions).run(None, given)

    def _run(self, node: NodeProto, inputs: list[Value]) -> Any:
        kind = node.op_type
        tensors = [each for each in inputs if isinstance(each, Tensor)]
        if kind == "If" and not tensors:
            branch = attributes(node.attribute)["then_branch" if inputs[0].all() else "else_branch"]
            self.values |= self._initializers(branch)
            self._run_all(branch.node)
            return [self.values[each.name] for each in branch.output]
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
            moved = len(inputs) if kind == "Concat" else 1
            if any(isinstance(each, Tensor) for each in inputs[moved:]):
                raise Unsupported("what it picks depends on the inputs")
            codes = [tensors[0].codes_of(each) for each in inputs[:moved]]
            return list(map(tensors[0].having, self._reference(node, codes + inputs[moved:])))
        rounds = node.output[0] in self._before_trees
        inputs = [replace(x, rounds=rounds) if isinstance(x, Tensor) else x for x in inputs]
        return OPERATORS[kind](*inputs, **attributes(node.attribute))
