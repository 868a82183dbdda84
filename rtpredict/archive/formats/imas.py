"""The `summary` IDS of an IMAS data entry, through imas-python."""

import logging
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rtpredict.archive.column_map import ColumnMap
from rtpredict.archive.formats import arrays
from rtpredict.archive.formats.table import Source, Table
from rtpredict.archive.formats.variables import ROOT, Variable, heading_of
from rtpredict.spec.errors import InputError


def _pulse_by_folder(entry: Path) -> int | None:
    """An HDF5 entry lives at <database>/<version>/<pulse>/<run>."""
    *_, version, pulse, run = ("", "", *entry.absolute().parts)
    is_run = run.isdigit() and pulse.isdigit() and (version in ("3", "4") or len(run) < len(pulse))
    return int(pulse) if is_run else None


def _variable(node: Any, path: str) -> Variable:
    place = ROOT / "summary" / path.replace("[", "/").replace("]", "")
    values = np.asarray(node.value)
    heading = heading_of(place.parent, place.name, {"units": node.metadata.units})
    sizes = {str(size): size for size in values.shape}
    return Variable(place.parent, heading, sizes, values.__getitem__, named_dimensions=False)


def read(source: Source, column_map: ColumnMap) -> Iterator[Table]:
    """The source is a netCDF file, or the folder of an HDF5 entry."""
    os.environ.setdefault("IMAS_LOGLEVEL", logging.getLevelName(logging.WARNING))
    import imas

    path = source.data
    uri = f"imas:hdf5?path={path.resolve()}" if path.is_dir() else str(path)
    try:
        with imas.DBEntry(uri, "r") as entry:
            summary = entry.get("summary", autoconvert=False)
    except (imas.exception.DataEntryException, imas.exception.ALException) as error:
        raise InputError(f"{source}: cannot read a summary IDS from it: {error}") from None
    nodes = {imas.util.get_full_path(node): node for node in imas.util.tree_iter(summary)}
    variables = [
        _variable(node, name)
        for name, node in nodes.items()
        if name == "time" or name.endswith("/value")
    ]
    # Only the newest dictionaries have summary/pulse.
    pulse = int(nodes["pulse"].value) if "pulse" in nodes else _pulse_by_folder(path)
    for table in arrays.tables(source, variables, column_map):
        yield replace(table, shot=pulse)
