"""Tables from the arrays of a netCDF, HDF5, Zarr or IMAS source: one for each time base.

An array's time base is the one that the source states for it: by a dimension, by a name, by its
group, or by a start time and a rate. A length only confirms that, and never chooses it.
"""

import re
from collections.abc import Iterator
from math import prod
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import polars as pl

from rtpredict.archive import names
from rtpredict.archive.column_map import ColumnMap
from rtpredict.archive.formats import layouts
from rtpredict.archive.formats.table import (
    PIECE_CELLS,
    Piece,
    Source,
    Table,
    Unread,
    check_rows,
    group_shot,
    naming_failures,
)
from rtpredict.archive.formats.variables import ROOT, Variable, regular_clock, text_of
from rtpredict.spec.errors import InputError, option

_AXES = ("dim0", "dim_0", "xdata")  # The time, beside `data` in what is saved from MDSplus.
_BY_PLACE = 9  # Ranks behind every time base that is named for its signal.


def _series(values: Any) -> pl.Series:
    if values.dtype.kind in "OSU":
        cells = values.tolist()
        texts = {cell: text_of(cell) for cell in set(cells)}
        return pl.Series([texts[cell] for cell in cells], dtype=pl.String)
    return pl.Series(values.astype(values.dtype.newbyteorder("="), copy=False))


def _pieces(source: Source, columns: list[Variable], sizes: dict[str, int]) -> Iterator[Piece]:
    outer, *inner = sizes
    across = prod(sizes[dimension] for dimension in inner)
    step = max(1, PIECE_CELLS // (len(columns) * max(across, 1)))
    for start in range(0, sizes[outer], step):
        stop = min(start + step, sizes[outer])
        shape = sizes | {outer: stop - start}
        cells = {}
        for position, variable in enumerate(columns):
            axes = list(variable.sizes)
            part = tuple(slice(start, stop) if name == outer else slice(None) for name in axes)
            with naming_failures(f"{source}, array {variable.heading.path}"):
                values = np.asarray(variable.read(part))
            values = values.transpose([axes.index(name) for name in shape if name in axes])
            values = values.reshape([size if name in axes else 1 for name, size in shape.items()])
            cells[str(position)] = _series(np.broadcast_to(values, [*shape.values()]).ravel())
        yield Piece(pl.DataFrame(cells), start * across + 1)


class _ShotArrays:
    """The arrays of one shot's group, or of a source whose groups are not shots."""

    def __init__(self, source: Source, variables: list[Variable], column_map: ColumnMap) -> None:
        self._source, self._column_map = source, column_map
        self._roles = {id(v): column_map.role_at(source, v.heading) for v in variables}
        self._scales = {path for variable in variables for path in variable.scales}
        self._regular: dict[object, Variable] = {}
        self.clocks = [variable for variable in variables if self._is_clock(variable, variables)]
        # The column map or a dimension scale may link a time base to an array in any group.
        self._stated: list[Variable] = []
        self._by_group: dict[PurePosixPath, list[Variable]] = {}
        for clock in self.clocks:
            if clock.path in self._scales or column_map.states_clock(source, clock.heading):
                self._stated.append(clock)
            else:
                self._by_group.setdefault(clock.group, []).append(clock)
        self._guides = [v for v in variables if self._role(v) in ("shot", *names.RADII)]
        self._guides.sort(key=lambda guide: -len(guide.group.parts))
        axes = {id(variable) for variable in self.clocks + self._guides}
        self._signals = [variable for variable in variables if id(variable) not in axes]
        self.unread: list[Unread] = []

    def _role(self, variable: Variable) -> str | None:
        return self._roles.get(id(variable))

    def _is_clock(self, variable: Variable, variables: list[Variable]) -> bool:
        heading, role = variable.heading, self._role(variable)
        if not variable.sizes or role:
            return bool(variable.sizes) and role == "time"
        is_axis = heading.name in variable.sizes or variable.path in self._scales
        if self._column_map.states_clock(self._source, heading) or (
            is_axis and (heading.unit in ("s", "ms", "us") or "time" in heading.name.lower())
        ):
            return True
        served = names.timed_by(heading.name)
        return served is not None and (
            "time" in heading.name.lower()
            or any(names.same(served, other.heading.name) for other in variables)
        )

    def _distance(self, clock: Variable, variable: Variable) -> tuple[float, ...] | None:
        """The least is that of the array's time base. None if nothing links the two."""
        rank = self._column_map.serves(self._source, clock.heading, variable.heading)
        if variable.scales and clock.path in variable.scales:
            rank = 0
        if rank != 0 and not clock.reaches(variable):
            return None
        if rank is None:
            if variable.named_dimensions:
                if not clock.fits(variable):
                    return None
            elif (
                self._role(clock) != "time"
                and names.timed_by(clock.heading.name) != clock.group.name
            ):
                return None
            rank = _BY_PLACE
        known = self._column_map.claim(self._source, clock.heading)
        return rank, -len(clock.group.parts), known.rank if known else 99

    def _clock(self, variable: Variable) -> Variable | None:
        clocks = self._stated + [
            c
            for group in (variable.group, *variable.group.parents)
            for c in self._by_group.get(group, ())
        ]
        linked = [(far, c) for c in clocks if (far := self._distance(c, variable))]
        linked.sort(key=lambda pair: pair[0])
        is_stated = linked and linked[0][0][0] < _BY_PLACE
        if not is_stated and (regular := regular_clock(variable)):
            return self._regular.setdefault((regular.heading, *regular.sizes.items()), regular)
        if len(linked) > 1 and linked[0][0] == linked[1][0]:
            first, second = (clock.heading.path for _, clock in linked[:2])
            if self._role(variable):
                self._refuse(variable, f"could be timed by {first} or by {second}", first)
            return None
        if linked and linked[0][1].fits(variable):
            return linked[0][1]
        is_constant = any(self._role(g) == "shot" and variable.fits(g) for g in self._guides)
        is_timed = self._role(variable) in (*names.MEASURED, "armed", "time_domain")
        if linked and is_timed and len(variable.sizes) == 1 and not is_constant:
            clock = linked[0][1]
            self._refuse(
                variable,
                f"has {prod(variable.sizes.values())} values, but its time base "
                f"{clock.path[1:]} has {prod(clock.sizes.values())}",
                next((c.heading.path for c in self.clocks if self._is_spare(c, variable)), "NAME"),
            )
        return None

    def _is_spare(self, clock: Variable, variable: Variable) -> bool:
        return clock.fits(variable) and clock.reaches(variable)

    def _refuse(self, variable: Variable, fault: str, clock: str) -> None:
        choice = option("column", f"time_{self._role(variable)}={clock}")
        raise InputError(
            f"{self._source}: {variable.heading.path} {fault}; write it again with a time for each "
            f"value, or name its time base, as in {choice}"
        )

    def _axes(self, variable: Variable, clock: Variable) -> list[Variable]:
        """Its time base, its shot numbers if it has any, and its radii if it is a profile."""
        guides = [g for g in self._guides if g.fits(variable) and g.reaches(variable)]
        axes = [clock, *[guide for guide in guides if self._role(guide) == "shot"][:1]]
        role = self._role(variable) or names.role_of(variable.heading.name)
        spanned = {name for axis in axes for name in axis.sizes}
        if role in (*names.EDGE, *names.EDGE.values()) and (
            spanned != set(variable.sizes) or len(spanned) == 1
        ):
            axes += [g for g in guides if self._role(g) in names.RADII and g.sizes]
        return axes

    def columns(self) -> list[tuple[list[Variable], dict[str, int]]]:
        """For each table, its arrays with the time base first, and its dimensions."""
        tables: dict[object, tuple[list[Variable], dict[str, int]]] = {}
        untimed = []
        for variable in self._signals:
            if not variable.sizes or (clock := self._clock(variable)) is None:
                untimed.append(variable)
                continue
            axes = self._axes(variable, clock)
            if {name for axis in axes for name in axis.sizes} == set(variable.sizes):
                place = (*map(id, axes), *sorted(variable.sizes))
                tables.setdefault(place, (axes, variable.sizes))[0].append(variable)
            else:
                self._leave(variable, "it has several values at each time")
        # A label or a constant joins the first table that has its dimensions, and is no profile.
        found = sorted(
            tables.values(), key=lambda t: any(self._role(v) in names.RADII for v in t[0])
        )
        timed = {self._role(variable) for columns, _ in found for variable in columns}
        by_shot = {name for g in self._guides if self._role(g) == "shot" for name in g.sizes}
        for variable in untimed:
            role = self._role(variable)
            homes = [c for c, sizes in found if variable.sizes.items() <= sizes.items()]
            if role and role not in timed and homes and variable.sizes.keys() <= by_shot:
                homes[0].append(variable)
            elif variable.heading.name not in variable.sizes:  # A coordinate is no signal.
                self._leave(variable, "the source states no time base for it")
        used = {id(columns[0]) for columns, _ in found}
        for clock in self.clocks:
            if id(clock) not in used and not self._role(clock):
                # Without dimensions it may be meant for a signal that is as long.
                rivals = [v for v in self._signals if self._role(v) and self._is_spare(clock, v)]
                is_doubt = rivals and not clock.named_dimensions
                choice = option("column", f"time_SIGNAL={clock.heading.path}")
                reason = "it is the time base of no signal"
                if is_doubt:
                    reason += f"; if it is, give {choice}"
                role = "clock" if is_doubt else None
                self.unread.append(Unread(clock.heading.path, reason, role))
        return found

    def _leave(self, variable: Variable, reason: str) -> None:
        role = self._role(variable) or names.role_of(variable.heading.name)
        self.unread.append(Unread(variable.heading.path, reason, role))


def _shot_of(group: PurePosixPath) -> int | None:
    """A group's name may have the machine before the shot, as in `JET_92436`."""
    return group_shot(re.sub(r"^[A-Za-z][\w-]*?[ _#-](?=\d{5,}$)", "", group.name))


def _by_shot(
    source: Source, variables: list[Variable], column_map: ColumnMap
) -> dict[PurePosixPath, list[Variable]]:
    """The arrays under each group that is named for a shot or states one, and the rest."""
    roles = [column_map.role_at(source, variable.heading) for variable in variables]
    signals = [v for v, r in zip(variables, roles, strict=True) if v.sizes and r in names.MEASURED]
    stating = [at for at, role in enumerate(roles) if role == "shot"]
    if len(stating) == 1 and not any(map(variables[stating[0]].reaches, signals)):
        variables[stating[0]] = variables[stating[0]]._replace(group=ROOT)  # As in meta/shot.
    stated = {variables[at].group for at in stating}

    def root(variable: Variable, numbered: bool) -> PurePosixPath:
        inward = [*reversed(variable.group.parents), variable.group]
        shots = (g for g in inward if g in stated or (numbered and _shot_of(g) is not None))
        return next(shots, ROOT)

    # Beside the signals of one shot, numbered groups are its channels.
    numbered = not any(root(variable, True) == ROOT for variable in signals)
    found: dict[PurePosixPath, list[Variable]] = {}
    for variable in variables:
        top = root(variable, numbered)
        within = "/".join(variable.heading.group.split("/")[len(top.parts) - 1 :])
        found.setdefault(top, []).append(
            variable._replace(heading=variable.heading._replace(group=within))
        )
    return found


def _placed(variable: Variable) -> Variable:
    """Say what a time applies to, where only its group shows that."""
    heading, group = variable.heading, variable.group
    if heading.known_as:
        return variable
    if names.role_of(heading.name) == "time" and not variable.sizes:  # disruption/time
        parent = heading.group.rpartition("/")[2]
        return variable._replace(heading=heading._replace(known_as=f"{parent}_time"))
    if heading.name in _AXES and group != ROOT:
        return variable._replace(heading=heading._replace(known_as="time"))
    if names.role_of(group.name) != "time":
        return variable
    if not heading.leaf:  # time/ip, beside data/ip
        heading = heading._replace(name=f"time_{heading.name}")
    return variable._replace(group=group.parent, heading=heading)  # Or time/data.


def tables(source: Source, variables: list[Variable], column_map: ColumnMap) -> Iterator[Table]:
    variables, unread = layouts.select(source, variables, column_map)
    shots = _by_shot(source, [_placed(variable) for variable in variables], column_map)
    shared = _ShotArrays(source, shots.get(ROOT, []), column_map).clocks
    found = []
    for root, members in shots.items():
        arrays = _ShotArrays(source, members + ([] if root == ROOT else shared), column_map)
        found += [(root, *each) for each in arrays.columns()]
        unread += arrays.unread
    for root, (clock, *columns), sizes in found:
        check_rows(source, prod(sizes.values()))
        yield Table(
            source,
            (clock.heading._replace(known_as="time"), *(each.heading for each in columns)),
            _pieces(source, [clock, *columns], sizes),
            group=clock.heading.group,
            shot=_shot_of(root),
            unread=unread,
        )
        unread = []
    if not found:
        paths = list(dict.fromkeys(v.heading.path for v in variables if v.sizes))
        raise InputError(
            f"{source}: no signal has a time base, among {', '.join(paths[:20]) or 'no arrays'}. "
            f"If one of these is the time, name it with {option('column', 'time=NAME')}; if not, "
            "save each signal as an array of its own, beside an array `time` or with the "
            "attributes StartTime and SampleRate"
        )
