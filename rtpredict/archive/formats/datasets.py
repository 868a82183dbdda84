"""xarray's Datasets, and the netCDF files and Zarr stores that it opens."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import xarray

from rtpredict.archive.column_map import ColumnMap
from rtpredict.archive.formats import arrays
from rtpredict.archive.formats.table import Source, Table, is_zarr_group
from rtpredict.archive.formats.variables import ROOT, Variable, constants, heading_of
from rtpredict.spec.errors import InputError


def _open(source: Source, stack: ExitStack) -> dict[PurePosixPath, xarray.Dataset]:
    if isinstance(source.data, xarray.Dataset):
        return {ROOT: source.data}
    if not source.path:
        return {ROOT / node.path: node.to_dataset(inherit=False) for node in source.data.subtree}
    options: dict[str, Any] = {"engine": "netcdf4"}
    tops: dict[PurePosixPath, Path] = {ROOT: source.path}
    if source.format == "zarr":
        options = {"engine": "zarr", "consolidated": False}
        if not is_zarr_group(source.path):  # Only some of its groups were copied.
            tops = {ROOT / p.name: p for p in sorted(source.path.iterdir()) if is_zarr_group(p)}
    try:
        return {
            top / name.lstrip("/"): stack.enter_context(dataset)
            for top, path in tops.items()
            for name, dataset in xarray.open_groups(
                path, decode_times=False, decode_timedelta=False, cache=False, **options
            ).items()
        }
    except KeyError as error:
        if "dimension" not in str(error).lower():
            raise
        raise InputError(
            f"{source}: its arrays do not name their dimensions; write it with xarray's to_zarr, "
            "or save it as HDF5"
        ) from None


def _variable(group: PurePosixPath, name: str, array: xarray.Variable, machine: object) -> Variable:
    if name.endswith(".value"):  # The path of an IMAS node, as imas-python and OMAS spell it.
        group, name = group.joinpath(*name.split(".")[:-1]), "value"
    heading = heading_of(group, name, array.attrs)
    if array.dtype.kind == "m":  # xarray has decoded it as a duration.
        array = array.copy(data=array.to_numpy() / np.timedelta64(1, "s"))
        heading = heading._replace(unit="s")
    sizes = {str(dimension): size for dimension, size in array.sizes.items()}
    return Variable(group, heading, sizes, array.__getitem__, {"tokamak": machine, **array.attrs})


def read(source: Source, column_map: ColumnMap) -> Iterator[Table]:
    with ExitStack() as stack:
        variables = []
        for group, dataset in _open(source, stack).items():
            variables += [
                _variable(group, str(name), array, dataset.attrs.get("tokamak", ""))
                for name, array in dataset.variables.items()
                # The levels of a MultiIndex are variables too, and are read in its place.
                if not getattr(array, "level_names", None)
            ]
            attributes = {n: v for n, v in dataset.attrs.items() if n not in dataset.variables}
            variables += constants(group, attributes, column_map)
        yield from arrays.tables(source, variables, column_map)
