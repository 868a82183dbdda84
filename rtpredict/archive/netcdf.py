"""netCDF files and Zarr stores, through xarray."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path, PurePosixPath
from typing import Any

import xarray

from rtpredict.archive import arrays
from rtpredict.archive.columns import ColumnMap
from rtpredict.archive.table import Table

# Of FAIR-MAST's groups, these hold the signals. The rest are large, and reuse the same names.
_FAIR_MAST_GROUPS = ("summary", "equilibrium")


def read_groups(path: Path, column_map: ColumnMap, engine: str) -> Iterator[Table]:
    options: dict[str, Any] = {"consolidated": False} if engine == "zarr" else {}
    groups = xarray.open_groups(
        path, engine=engine, decode_times=False, decode_timedelta=False, cache=False, **options
    )
    with ExitStack() as stack:
        for dataset in groups.values():
            stack.enter_context(dataset)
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
                arrays.Variable(
                    group,
                    arrays.heading_of(str(own), array.attrs),
                    {str(dimension): size for dimension, size in array.sizes.items()},
                    array.__getitem__,
                )
                for own, array in dataset.variables.items()
                if (name, own) not in repeated
            ]
            attributes = {k: v for k, v in dataset.attrs.items() if k not in dataset.variables}
            variables += arrays.constants(group, attributes, column_map)
        yield from arrays.tables(path, variables, column_map)
