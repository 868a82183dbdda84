"""Tables from the arrays of a netCDF, HDF5 or Zarr file: one for each time base."""

import logging
from collections.abc import Callable, Iterator, Mapping
from math import prod
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from rtpredict.archive import names
from rtpredict.archive.columns import ColumnMap
from rtpredict.archive.formats.table import (
    PIECE_CELLS,
    Heading,
    Piece,
    Source,
    Table,
    check_rows,
    group_shot,
    heading,
)
from rtpredict.spec.errors import InputError

log = logging.getLogger(__name__)

_RADII = ("rho", "psi_norm")


class Variable(NamedTuple):
    group: PurePosixPath
    heading: Heading
    sizes: dict[str, int]  # By dimension, in order.
    read: Callable[[tuple[slice, ...]], Any]

    def fits(self, other: "Variable") -> bool:
        """Whether it gives one value for each of the other's."""
        return self.sizes.items() <= other.sizes.items() and other.group.is_relative_to(self.group)


def text_of(value: Any) -> str:
    value = np.asarray(value).ravel()[0] if np.size(value) else ""
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def heading_of(name: str, attributes: Mapping[str, Any]) -> Heading:
    stated = [text_of(attributes[key]) for key in attributes if key.lower() in ("units", "unit")]
    name, unit = heading(name)
    return Heading(name, stated[0].strip() if stated else unit)


def constants(
    group: PurePosixPath, attributes: Mapping[str, Any], column_map: ColumnMap
) -> Iterator[Variable]:
    """The attributes that give a shot's number or its label."""
    for name, value in attributes.items():
        if column_map.role_of(name) in ("shot", "simulated", *names.LABELS) and np.size(value) == 1:
            yield Variable(group, Heading(name), {}, np.asarray(value).reshape(()).__getitem__)


def _series(values: Any) -> pl.Series:
    if values.dtype.kind in "OSU":
        cells = values.tolist()
        texts = {cell: text_of(cell) for cell in set(cells)}
        return pl.Series([texts[cell] for cell in cells], dtype=pl.String)
    return pl.Series(values.astype(values.dtype.newbyteorder("="), copy=False))


def _pieces(columns: list[Variable], sizes: dict[str, int]) -> Iterator[Piece]:
    outer, *inner = sizes
    across = prod(sizes[dimension] for dimension in inner)
    step = max(1, PIECE_CELLS // (len(columns) * max(across, 1)))
    for start in range(0, sizes[outer], step):
        stop = min(start + step, sizes[outer])
        shape = sizes | {outer: stop - start}
        cells = {}
        for position, variable in enumerate(columns):
            own = list(variable.sizes)
            part = tuple(slice(start, stop) if name == outer else slice(None) for name in own)
            values = np.asarray(variable.read(part))
            values = values.transpose([own.index(name) for name in shape if name in own])
            values = values.reshape([size if name in own else 1 for name, size in shape.items()])
            cells[str(position)] = _series(np.broadcast_to(values, [*shape.values()]).ravel())
        yield Piece(pl.DataFrame(cells), start * across + 1)


def _clock(
    source: Source, variable: Variable, clocks: list[Variable], roles: ColumnMap
) -> Variable | None:
    """Its time base: one named for it, or else the nearest that is the right length."""

    def distance(clock: Variable) -> tuple[bool, int, float]:
        name = clock.heading.name
        own = names.same(names.timed_by(name) or "", variable.heading.name)
        known = names.claim(name)
        rank = known.rank if known else -1 if roles.role_of(name) else 99
        return not own, -len(clock.group.parts), rank

    fitting = sorted((clock for clock in clocks if clock.fits(variable)), key=distance)
    if len(fitting) > 1 and distance(fitting[0]) == distance(fitting[1]):
        name = variable.heading.name
        if roles.role_of(name):
            raise InputError(
                f"{source}: the time base of {name} could be {fitting[0].heading.name} or "
                f"{fitting[1].heading.name}; rename the right one time_{name}"
            )
        return None
    return fitting[0] if fitting else None


def tables(source: Source, variables: list[Variable], column_map: ColumnMap) -> Iterator[Table]:
    """Groups that are named for a shot, or that state one, are read one by one."""
    shots: dict[PurePosixPath, list[Variable]] = {}
    stating = {v.group for v in variables if column_map.role_of(v.heading.name) == "shot"}
    for variable in variables:
        outward = [variable.group, *variable.group.parents]
        roots = [at for at in outward if at in stating or group_shot(at.name) is not None]
        shots.setdefault(roots[-1] if roots else PurePosixPath("/"), []).append(variable)
    common = [] if PurePosixPath("/") in stating else shots.get(PurePosixPath("/"), [])
    found = False
    for root, own in shots.items():
        inherited = [] if own is common else [v for v in common if _is_clock(v, column_map)]
        for table in _shot_tables(source, root, own + inherited, column_map):
            found = True
            yield table
    if not found:
        listed = ", ".join(dict.fromkeys(v.heading.name for v in variables[:20])) or "no arrays"
        raise InputError(
            f"{source}: no time base of the same length as a signal, among {listed}; name it with "
            "--column time=NAME"
        )


def _is_clock(variable: Variable, column_map: ColumnMap) -> bool:
    name = variable.heading.name
    role = column_map.role_of(name)
    in_seconds = variable.heading.unit in ("s", "ms") and name in variable.sizes
    named = names.timed_by(name) and "time" in name.lower()
    return bool(variable.sizes and (role == "time" or (not role and (named or in_seconds))))


def _shot_tables(
    source: Source, root: PurePosixPath, variables: list[Variable], column_map: ColumnMap
) -> Iterator[Table]:
    def role(variable: Variable) -> str | None:
        return column_map.role_of(variable.heading.name)

    clocks = [variable for variable in variables if _is_clock(variable, column_map)]
    guides = [variable for variable in variables if role(variable) in ("shot", *_RADII)]
    guides.sort(key=lambda guide: -len(guide.group.parts))
    untimed: list[Variable] = []
    groups: dict[object, list[Variable]] = {}
    for variable in variables:
        if _is_clock(variable, column_map) or role(variable) in ("shot", *_RADII):
            continue
        clock = _clock(source, variable, clocks, column_map)
        if clock is None:
            untimed += [variable] if role(variable) else []
            continue
        axes = [clock, *[g for g in guides if role(g) == "shot" and g.fits(variable)][:1]]
        if role(variable) in ("n_e", "t_e", "n_edge", "t_edge"):
            spanned = {name for axis in axes for name in axis.sizes}
            radii = [g for g in guides if role(g) in _RADII and g.fits(variable)]
            axes += radii if spanned != set(variable.sizes) or len(spanned) == 1 else []
        # An array with a further dimension, such as a camera's channels, is no signal.
        if {name for axis in axes for name in axis.sizes} == set(variable.sizes):
            place = (variable.group, *map(id, axes), *sorted(variable.sizes))
            groups.setdefault(place, axes).append(variable)
        elif role(variable):
            untimed.append(variable)
    for columns in groups.values():
        last = columns[-1]
        check_rows(source, prod(last.sizes.values()))
        # A label or a constant joins the first table that has its dimensions.
        steady = [v for v in untimed if v.sizes.items() <= last.sizes.items()]
        untimed = [v for v in untimed if not any(v is other for other in steady)]
        time = columns[0].heading if role(columns[0]) else columns[0].heading._replace(name="time")
        yield Table(
            source,
            (time, *(variable.heading for variable in columns[1:] + steady)),
            _pieces(columns + steady, last.sizes),
            group="/".join(last.group.relative_to(root).parts),
            shot=group_shot(root.name),
        )
    for variable in untimed if groups else ():
        name = variable.group / variable.heading.name
        log.warning("%s: %s is not read: it does not have one value for each time", source, name)
