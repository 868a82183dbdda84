"""Finds where the signals, the frames and any state lie in an ONNX graph's inputs."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate
from math import prod
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import TensorProto

from rtpredict.analysis.importing.tensors import MAX_ELEMENTS, Unsupported
from rtpredict.spec.errors import option
from rtpredict.spec.model.steps import MAX_WINDOW, check_size

FLOATS: dict[int, Any] = {TensorProto.FLOAT: np.float32, TensorProto.DOUBLE: np.float64}


class Port(NamedTuple):
    """One input of the graph."""

    name: str
    dtype: Any
    shape: tuple[int, ...]  # With 0 for an axis of any length.
    columns: list[int]  # Which of the model's inputs it holds. A state has none.


class Layout(NamedTuple):
    signal_axis: int
    time_axis: int | None  # None for a graph that takes one row.
    frames: int  # As it is traced.
    any_length: bool

    def shape(self, port: Port, frames: int) -> tuple[int, ...]:
        shape = [length or 1 for length in port.shape]
        if port.columns:
            shape[self.signal_axis] = len(port.columns)
            if self.time_axis is not None:
                shape[self.time_axis] = frames
        check_size(prod(shape), MAX_ELEMENTS, "input values")
        return tuple(shape)


def _by_name(ports: Sequence[Port], names: Sequence[str]) -> list[Port]:
    """Ports of one column are matched by name if all can be. If not, no name may be misplaced."""
    if sorted(port.name for port in ports) == sorted(names):
        return [port._replace(columns=[names.index(port.name)]) for port in ports]

    def plain(name: str) -> str:
        return re.sub(r"[\W_]|:0$", "", name).lower()

    for port in ports:
        named = [n for n, name in enumerate(names) if plain(name) == plain(port.name)]
        if named and len(port.columns) == 1 and port.columns[0] not in named:
            raise Unsupported(
                f"its inputs are {', '.join(port.name for port in ports)}, so "
                f"{names[port.columns[0]]} would go into {port.name!r}; give {option('inputs')} in "
                "that order"
            )
    return list(ports)


def ports_of(graph: onnx.GraphProto, names: Sequence[str]) -> Iterator[tuple[list[Port], int]]:
    """The graph's inputs, with each axis along which the signals could lie."""
    weights, ports = {each.name for each in graph.initializer}, []
    for each in (each for each in graph.input if each.name not in weights):
        if (kind := each.type.tensor_type.elem_type) not in FLOATS:
            raise Unsupported(
                f"its input {each.name!r} is {TensorProto.DataType.Name(kind)}; export it to take "
                "float32 or float64"
            )
        shape = tuple(max(axis.dim_value, 0) for axis in each.type.tensor_type.shape.dim)
        ports.append(Port(each.name, FLOATS[kind], shape or (0, 0), []))
    first, found = ports[0].shape, False
    inner = list(range(1, len(first) - 1)) or [0] * (len(first) == 2)  # Not the batch's.
    free = 0 if any(first[axis] == len(names) for axis in inner) and len(first) > 2 else len(names)
    for axis in -1, *inner:
        widths = [port.shape[axis] if len(port.shape) > axis else 0 for port in ports]
        ends = [0, *accumulate([widths[0] or free * (axis == -1), *widths[1:]])]
        if widths[0] + free * (axis == -1) and len(names) in ends:
            count, found = ends.index(len(names)), True  # The ports after these are states.
            holding = [ports[n]._replace(columns=[*range(*ends[n : n + 2])]) for n in range(count)]
            yield _by_name(holding, names) + ports[count:], axis
    if not found:
        raise miscounted(ports, names)


def miscounted(ports: Sequence[Port], names: Sequence[str]) -> Unsupported:
    first = ports[0].shape
    widths = [port.shape[-1] for port in ports if port.shape[:-1] == first[:-1]]
    other = f" ({first[1]} if its channels come first)" if len(first) > 2 and first[1] > 1 else ""
    return Unsupported(
        f"it takes {sum(widths)} inputs{other}, and {option('inputs')} names {len(names)}; name "
        "each, in the order of its columns"
    )


def layouts_of(
    ports: Sequence[Port], signal_axis: int, recurrent: bool, traced: int, window: int | None
) -> Iterator[Layout]:
    """The ways in which frames may lie in the input, with the likeliest first.

    The rows of a batch count as frames, so that a graph that mixes them is found out. An axis of
    any length is `traced` with that many frames, unless there is a `window`.
    """
    shape, has_state = ports[0].shape, not ports[-1].columns
    axes = [axis for axis in reversed(range(len(shape))) if axis != signal_axis % len(shape)]
    if not recurrent and (has_state or all(shape[axis] == 1 for axis in axes)):
        if window:
            raise Unsupported(f"it takes one frame at a time, so leave out {option('window')}")
        yield Layout(signal_axis, None, 1, False)
        return
    # A recurrent graph that was exported on one frame often takes more.
    for axis in sorted(axes, key=lambda axis: shape[axis] == 1):
        fixed = shape[axis] if shape[axis] > 1 else None
        check_size(fixed or window or traced, MAX_WINDOW, "frames in its window")
        yield Layout(signal_axis, axis, fixed or window or traced, not (fixed or window))
    if has_state:
        yield from (Layout(signal_axis, axis, 1, False) for axis in axes if shape[axis] == 1)
