"""HDF5 files, through h5py."""

from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath
from typing import Any

import h5py
import numpy as np

from rtpredict.archive.column_map import ColumnMap
from rtpredict.archive.formats import arrays
from rtpredict.archive.formats.table import Source, Table
from rtpredict.archive.formats.variables import Variable, constants, heading_of, sampling, text_of
from rtpredict.spec.errors import InputError


def _variable(
    group: PurePosixPath, name: str, dataset: Any, attributes: Mapping[str, Any], *field: object
) -> Variable:
    """`field` picks one column: by name from records, or by number from a block."""
    shape = dataset.shape[:1] if field else dataset.shape
    long = [axis for axis, size in enumerate(shape) if size != 1]  # MATLAB pads a vector to 1 × N.
    sizes = {f"{shape[axis]}" + "'" * shape[:axis].count(shape[axis]): shape[axis] for axis in long}

    def values(part: tuple[slice, ...]) -> Any:
        cuts = dict(zip(long, part, strict=True))
        return np.asarray(dataset[(*(cuts.get(axis, 0) for axis in range(len(shape))), *field)])

    axes = dataset.dims if "DIMENSION_LIST" in attributes else ()
    scales = tuple(scale.name for axis in axes for scale in axis.values())
    heading = heading_of(group, name, attributes)
    return Variable(group, heading, sizes, values, attributes, False, scales)


def _frame(source: Source, node: Any, column_map: ColumnMap) -> Iterator[Variable]:
    """The columns of a pandas frame. pandas' own reader would unpickle, which can run code."""
    fix = "save it with to_parquet, or with to_hdf(format='fixed'), one index and numbers only"
    if text_of(node.attrs["pandas_type"]) != "frame" or "axis1" not in node:
        raise InputError(f"{source}: {node.name} is in a pandas layout that is not read; {fix}")
    group = PurePosixPath(node.name)
    if (index := text_of(node["axis1"].attrs.get("name", ""))) not in ("N.", ""):
        yield _variable(group, index, node["axis1"], {})
    for block in range(node.attrs["nblocks"]):
        values = node[f"block{block}_values"]
        for position, name in enumerate(map(text_of, node[f"block{block}_items"])):
            if values.dtype.kind != "O":
                yield _variable(group, name, values, {}, position)
            elif column_map.role_of(name):
                raise InputError(f"{source}: {name} is stored as a pickle; {fix}")


def _walk(
    source: Source, node: Any, column_map: ColumnMap, inherited: Mapping[str, Any], *outer: Any
) -> Iterator[Variable]:
    """`inherited` has the start time and the sample rate that a group above states."""
    if "pandas_type" in node.attrs:
        yield from _frame(source, node, column_map)
        return
    group = PurePosixPath(node.name)
    attributes = {name: node.attrs[name] for name in node.attrs if name not in node}
    yield from constants(group, attributes, column_map)
    has_times = any(column_map.role_of(name) == "time" for name in node)
    inherited = {} if has_times else {**inherited, **sampling(attributes)}
    inherited |= {
        name: node[name][()]
        for name in sampling(dict.fromkeys(node))
        if getattr(node[name], "size", 0) == 1 and not has_times
    }
    for name, child in node.items():
        if isinstance(child, h5py.Group):
            if child not in (node, *outer):  # A link may lead back up.
                yield from _walk(source, child, column_map, inherited, node, *outer)
        elif not isinstance(child, h5py.Dataset) or child.shape is None:
            continue
        elif child.dtype.names and child.ndim == 1:
            for field in child.dtype.names:
                if not child.dtype[field].shape:
                    yield _variable(group / name, field, child, {}, field)
        elif child.dtype.kind in "biufSO":
            # A group that is named for its signal may state the unit.
            is_leaf = heading_of(group, name, {}).leaf
            units = {n: v for n, v in attributes.items() if is_leaf and "unit" in n.lower()}
            yield _variable(group, name, child, {**units, **inherited, **child.attrs})


def read(source: Source, column_map: ColumnMap) -> Iterator[Table]:
    with h5py.File(source.data, "r") as file:
        yield from arrays.tables(source, list(_walk(source, file, column_map, {})), column_map)
