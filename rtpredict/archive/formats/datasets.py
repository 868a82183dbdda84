"""xarray's Datasets, and the netCDF files and Zarr stores that it opens."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import xarray

from rtpredict.archive.columns import ColumnMap
from rtpredict.archive.formats import arrays
from rtpredict.archive.formats.table import Source, Table

# Of FAIR-MAST's groups, these hold the signals. The rest are large, and reuse the same names.
_FAIR_MAST_GROUPS = ("summary", "equilibrium")


def _open(source: Source, stack: ExitStack) -> dict[str, xarray.Dataset]:
    if isinstance(source.data, xarray.Dataset):
        return {"/": source.data}
    if not source.path:
        return {node.path: node.to_dataset(inherit=False) for node in source.data.subtree}
    options: dict[str, Any] = {"engine": "netcdf4"}
    if source.format == "zarr":
        options = {"engine": "zarr", "consolidated": False}
    groups = xarray.open_groups(
        source.path, decode_times=False, decode_timedelta=False, cache=False, **options
    )
    return {name: stack.enter_context(dataset) for name, dataset in groups.items()}


def _variable(group: PurePosixPath, name: str, array: xarray.Variable) -> arrays.Variable:
    heading = arrays.heading_of(name, array.attrs)
    if array.dtype.kind == "m":  # xarray has decoded it as a duration.
        array = array.copy(data=array.to_numpy() / np.timedelta64(1, "s"))
        heading = heading._replace(unit="s")
    sizes = {str(dimension): size for dimension, size in array.sizes.items()}
    return arrays.Variable(group, heading, sizes, array.__getitem__)


def read(source: Source, column_map: ColumnMap) -> Iterator[Table]:
    with ExitStack() as stack:
        groups = _open(source, stack)
        repeated = set()
        if "/summary" in groups:
            mapped = [entry.within for entry in column_map.entries]
            wanted = {f"/{name}" for name in ["", *_FAIR_MAST_GROUPS, *mapped]}
            repeated = {
                (f"/{name}", variable)
                for name in _FAIR_MAST_GROUPS[1:]
                for variable in groups["/summary"].data_vars
                if name not in mapped
            }
            groups = {name: groups[name] for name in groups if name in wanted}
        variables = []
        for name, dataset in groups.items():
            group = PurePosixPath("/", name)
            variables += [
                _variable(group, str(own), array)
                for own, array in dataset.variables.items()
                # The levels of a MultiIndex are variables too, and are read in its place.
                if (name, own) not in repeated and not getattr(array, "level_names", None)
            ]
            attributes = {k: v for k, v in dataset.attrs.items() if k not in dataset.variables}
            variables += arrays.constants(group, attributes, column_map)
        yield from arrays.tables(source, variables, column_map)
