"""The `summary` IDS of an IMAS data entry, through imas-python."""

import logging
import os
from collections.abc import Iterator

import numpy as np
import polars as pl

from rtpredict.archive.columns import ColumnMap
from rtpredict.archive.formats.table import Heading, Piece, Source, Table
from rtpredict.spec.errors import InputError

# By the name that each takes as a column. Version 3 of the dictionary has `li` for `li_3`.
NODES = {
    name: f"{parent}/{name}/value"
    for parent, children in {
        "global_quantities": "ip b0 r0 q_95 li_3 li beta_tor_norm beta_tor_norm_mhd energy_mhd "
        "power_ohm power_radiated",
        "line_average": "n_e",
        "boundary": "minor_radius elongation geometric_axis_r",
        "heating_current_drive": "power_additional power_nbi power_ic power_ec power_lh",
    }.items()
    for name in children.split()
} | {"disruption_time": "disruption/time/value", "time": "time", "pulse": "pulse"}


def read(source: Source, column_map: ColumnMap) -> Iterator[Table]:
    """The source is a netCDF file, or the folder of an HDF5 entry."""
    path = source.data
    os.environ.setdefault("IMAS_LOGLEVEL", logging.getLevelName(logging.WARNING))
    import imas

    uri = f"imas:hdf5?path={path.resolve()}" if path.is_dir() else str(path)
    try:
        with imas.DBEntry(uri, "r") as entry:
            summary = entry.get("summary", autoconvert=False)
    except (imas.exception.DataEntryException, imas.exception.ALException) as error:
        raise InputError(f"{path}: cannot read a summary IDS from it: {error}") from None
    rows = len(summary.time)
    headings, cells = [], {}
    for name, place in NODES.items():
        try:
            node = summary[place]
        except (AttributeError, KeyError):  # Not in this version of the dictionary.
            continue
        if not node.has_value:
            continue
        values = np.asarray(node.value, dtype=float)
        if values.shape not in ((), (rows,)):
            raise InputError(f"{path}: summary/{place} has {len(values)} values for {rows} times")
        headings.append(Heading(name, node.metadata.units))
        values = np.where(values == imas.ids_defs.EMPTY_FLOAT, np.nan, values)
        cells[name] = np.broadcast_to(values, rows)
    yield Table(source, tuple(headings), [Piece(pl.DataFrame(cells), 1)], group="summary")
