"""HDF5 files, through h5py. Their arrays have no named dimensions, so lengths stand in for them."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import h5py
import numpy as np

from rtpredict.archive.columns import ColumnMap
from rtpredict.archive.formats import arrays
from rtpredict.archive.formats.arrays import Variable, heading_of, text_of
from rtpredict.archive.formats.table import Heading, Source, Table, heading
from rtpredict.spec.errors import InputError

_VALUES = ("data", "value", "values", "signal")  # In a group that is named for its signal.


def _variable(group: PurePosixPath, named: Heading, dataset: Any, *field: object) -> Variable:
    """`field` picks one column: by name from records, or by number from a block."""
    shape = dataset.shape[:1] if field else dataset.shape
    long = [axis for axis, size in enumerate(shape) if size != 1]  # MATLAB pads a vector to 1 × N.
    sizes = {}
    for axis in long:
        sizes[f"{shape[axis]}" + "'" * shape[:axis].count(shape[axis])] = shape[axis]

    def values(part: tuple[slice, ...]) -> Any:
        cuts = dict(zip(long, part, strict=True))
        return np.asarray(dataset[(*(cuts.get(axis, 0) for axis in range(len(shape))), *field)])

    return Variable(group, named, sizes, values)


def _frame(path: Path, node: Any, column_map: ColumnMap) -> Iterator[Variable]:
    """The columns of a pandas frame. Nothing is unpickled, since that could run code."""
    fix = "save it with to_parquet, or with to_hdf(format='fixed') and numbers only"
    if text_of(node.attrs["pandas_type"]) != "frame" or "axis1" not in node:
        raise InputError(f"{path}: {node.name} is in a pandas layout that is not read; {fix}")
    group = PurePosixPath(node.name)
    yield _variable(group, heading(text_of(node["axis1"].attrs.get("name", ""))), node["axis1"])
    for block in range(node.attrs["nblocks"]):
        values = node[f"block{block}_values"]
        for index, item in enumerate(node[f"block{block}_items"]):
            named = heading(text_of(item))
            if values.dtype.kind != "O":
                yield _variable(group, named, values, index)
            elif column_map.role_of(named.name):
                raise InputError(f"{path}: {named.name} is stored as a pickle; {fix}")


def _walk(path: Path, node: Any, column_map: ColumnMap, *outer: Any) -> Iterator[Variable]:
    group = PurePosixPath(node.name)
    if "pandas_type" in node.attrs:
        yield from (v for v in _frame(path, node, column_map) if v.heading.name not in ("N.", ""))
        return
    attributes = {name: node.attrs[name] for name in node.attrs if name not in node}
    yield from arrays.constants(group, attributes, column_map)
    for name, child in node.items():
        if isinstance(child, h5py.Group):
            if child not in (node, *outer):  # A link may lead back up.
                yield from _walk(path, child, column_map, node, *outer)
        elif not isinstance(child, h5py.Dataset) or child.shape is None:
            continue
        elif child.dtype.names and child.ndim == 1:
            for field in child.dtype.names:
                if not child.dtype[field].shape:
                    yield _variable(group / name, heading(field), child, field)
        elif name.lower() in _VALUES and group.name:
            yield _variable(group, heading_of(group.name, {**node.attrs, **child.attrs}), child)
        elif child.dtype.kind in "biufSO":
            yield _variable(group, heading_of(name, child.attrs), child)


def read(source: Source, column_map: ColumnMap) -> Iterator[Table]:
    with h5py.File(source.data, "r") as file:
        yield from arrays.tables(source, list(_walk(source.data, file, column_map)), column_map)
