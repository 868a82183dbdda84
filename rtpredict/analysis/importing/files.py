"""Opens an ONNX file within the limits, and mends what some exporters write."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path

import onnx
import onnx.inliner
from onnx import helper

from rtpredict.spec.errors import InputError
from rtpredict.spec.model.steps import check_size

MAX_FILE_BYTES = 256 * 2**20  # A forest of the most nodes that are allowed takes about 170 MB.
MAX_OPERATORS = 10_000
MAX_CONSTANTS = 4_000_000  # Values. It leaves room for the nodes of the largest forest.
# How a pickle starts, and a zip file, such as PyTorch and Keras write.
_OTHER_FORMATS = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05", b"PK\x03\x04")


@contextmanager
def naming(path: Path, trouble: str = "") -> Iterator[None]:
    """The two libraries raise errors of many classes, which have no base in common."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        known = isinstance(error, ValueError) and type(error).__module__.startswith("rtpredict")
        raise InputError(f"{path}: {'' if known else trouble}{error}") from error


def _tensors(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    for attribute in (each for node in graph.node for each in node.attribute):
        yield attribute.t
        yield from _tensors(attribute.g)


def _check_sizes(model: onnx.ModelProto, path: Path) -> None:
    """Before any weight is read from another file, or copied."""
    held = sum(prod(each.dims) for each in model.graph.initializer)
    check_size(held, MAX_CONSTANTS, "weights and other constants")
    beside = 0
    for tensor in _tensors(model.graph):
        check_size(prod(tensor.dims), MAX_CONSTANTS, "values in a constant")
        place = {each.key: each.value for each in tensor.external_data}
        if (file := path.parent / place.get("location", "")).is_file():
            beside += int(place.get("length", file.stat().st_size))
    check_size(beside + path.stat().st_size, MAX_FILE_BYTES, "bytes with the files beside it")


def _mend(graph: onnx.GraphProto) -> None:
    """Say in other words what ONNX Runtime refuses or misreads, so that it can prove the rest."""
    for index, node in reversed(list(enumerate(graph.node))):
        if node.op_type == "Erfc":  # Keras's `gelu` has it, and ONNX does not.
            erf, one, result = f"{node.output[0]}/erf", f"{node.output[0]}/one", node.output[0]
            graph.initializer.append(helper.make_tensor(one, onnx.TensorProto.FLOAT, [], [1]))
            node.op_type, node.output[0] = "Erf", erf
            graph.node.insert(index + 1, helper.make_node("Sub", [one, erf], [result]))
        given = {each.name: each for each in node.attribute}
        if node.op_type != "TreeEnsembleClassifier" or "base_values" not in given:
            continue
        # CatBoost gives each of two classes a base value. They become part of the first tree.
        bases, classes = given["base_values"].floats, given["class_ids"].ints
        if len(bases) == len(set(classes)) == 2 and "class_weights" in given:
            trees, leaves = given["class_treeids"].ints, given["class_nodeids"].ints
            first = [n for n, tree in enumerate(trees) if tree == trees[0]]
            if len(first) == 2 * len({leaves[n] for n in first}):
                for entry in first:
                    given["class_weights"].floats[entry] += bases[classes[entry]]
                node.attribute.remove(given["base_values"])


def load(path: Path) -> onnx.ModelProto:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path}: over {MAX_FILE_BYTES >> 20} MiB, the most for an ONNX file")
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if content.startswith(_OTHER_FORMATS):
        raise InputError(
            f"{path}: that is a pickle or a zip file, not ONNX. Opening a pickle can run any code, "
            "so export the model to ONNX where it was trained"
        )
    with naming(path, "not an ONNX file: "):
        model = onnx.load_model_from_string(content)
    if not model.graph.node or not model.graph.input:
        raise InputError(f"{path}: not an ONNX file: it has no graph with inputs and operators")
    with naming(path):
        _check_sizes(model, path)
    with naming(path, "cannot read the file of weights that belongs beside it: "):
        onnx.load_external_data_for_model(model, str(path.parent))
    with naming(path):
        model = onnx.inliner.inline_local_functions(model) if model.functions else model
        check_size(len(model.graph.node), MAX_OPERATORS, "operators")
        _mend(model.graph)
    return model
