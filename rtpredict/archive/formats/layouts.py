"""Published layouts, in which an array's last name does not say what it is."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from rtpredict.archive import names
from rtpredict.archive.column_map import ColumnMap
from rtpredict.archive.formats.table import Source, Unread
from rtpredict.archive.formats.variables import ROOT, Variable, text_of
from rtpredict.spec.errors import InputError

Selection = tuple[list[Variable], list[Unread]]

# What is read of IMAS's `summary`, and the name of each. Version 3 of the dictionary has `li` and
# `li_mhd` where version 4 has `li_3` and `li_3_mhd`.
SUMMARY_NODES = {
    f"{parent}/{name}": name
    for parent, children in {
        "global_quantities": "ip b0 r0 q_95 li_3 li li_3_mhd li_mhd beta_tor_norm "
        "beta_tor_norm_mhd beta_pol energy_mhd power_ohm power_radiated",
        "line_average": "n_e",
        "boundary": "minor_radius elongation geometric_axis_r triangularity_lower "
        "triangularity_upper",
        "heating_current_drive": "power_additional power_nbi power_ic power_ec power_lh "
        "power_launched_nbi power_launched_ic power_launched_ec power_launched_lh",
    }.items()
    for name in children.split()
} | {"disruption/time": "disruption_time"}
_IMAS_EMPTY = -9e40
_SUMMARY_PARENT = re.compile(r"(.*?/)??(global_quantities|line_average|local|volume_average)(/.*)?")
_LAUNCHER = re.compile(r"heating_current_drive/(nbi|ic|ec|lh)/\d+/(power(?:_launched)?)$")


def _known_as(variable: Variable, name: str) -> Variable:
    return variable._replace(heading=variable.heading._replace(known_as=name))


def _total(parts: Sequence[Variable], name: str) -> Variable:
    """The sum of IMAS arrays, with NaN where any of them is marked as empty."""

    def read(part: tuple[slice, ...]) -> Any:
        values = np.array([each.read(part) for each in parts], float)
        return np.where(values == _IMAS_EMPTY, np.nan, values).sum(axis=0)

    return _known_as(parts[0], name)._replace(read=read)


def _imas_summary(source: Source, variables: list[Variable], column_map: ColumnMap) -> Selection:
    """A tree of IMAS's nodes, as imas-python or OMAS gives it. Each is known by its path."""
    kept: list[Variable] = []
    unread = []
    launchers: dict[tuple[str, str], list[Variable]] = {}
    for variable in variables:
        heading = variable.heading
        node = SUMMARY_NODES.get("/".join(heading.path.split("/")[-2:])) if heading.leaf else None
        if not variable.sizes and variable.scalar() == _IMAS_EMPTY:
            continue
        if node or column_map.names_by_path(source, heading):
            kept.append(_total([variable], node or ""))
        elif column_map.role_of(heading.name) in names.PLACES:
            kept.append(variable)
        elif match := _LAUNCHER.search(heading.path):
            tree = heading.path[: match.start()]
            launchers.setdefault((tree, f"{match[2]}_{match[1]}"), []).append(variable)
        elif heading.leaf and heading.name != "source":
            reason = "it is not among the usual nodes of `summary`, nor in the column map"
            unread.append(Unread(heading.path, reason))
    totals = {variable.heading.path for variable in kept}
    for (tree, name), parts in launchers.items():
        if f"{tree}heating_current_drive/{name}" not in totals:
            kept.append(_total(parts, name))
    return kept, unread


def _fair_mast(source: Source, variables: list[Variable], column_map: ColumnMap) -> Selection:
    """Two groups hold the signals. The others are large, and use the same names again."""
    mapped = {v.path for v in variables if column_map.names_by_path(source, v.heading)}
    groups = {ROOT, ROOT / "summary", ROOT / "equilibrium"}
    groups |= {variable.group for variable in variables if variable.path in mapped}
    in_summary = {v.heading.name for v in variables if v.group == ROOT / "summary"} - {"time"}
    kept, unread = [], []
    for variable in variables:
        repeated = variable.heading.name in in_summary and variable.group != ROOT / "summary"
        if variable.path in mapped or variable.path == "/pulse_schedule/time":
            kept.append(variable)
        elif variable.path == "/pulse_schedule/i_plasma":
            kept.append(_known_as(variable, "ip_reference"))
        elif variable.path in ("/equilibrium/wmhd", "/equilibrium/whmd"):  # Older stores' spelling.
            kept.append(_known_as(variable, names.DIAMAGNETIC))
        elif variable.group not in groups:
            reason = "it is not `summary` or `equilibrium`, nor in the column map"
            unread.append(Unread(variable.group.parts[1], reason))
        elif repeated:
            unread.append(Unread(variable.heading.path, "`summary` has the same signal"))
        else:
            kept.append(variable)
    return kept, unread


def _jddb(variables: list[Variable]) -> Selection:
    """J-TEXT's layout. `meta` has the label, and flags that are named after the signals."""
    meta = {v.heading.name: v for v in variables if v.group == ROOT / "meta"}
    kept = [variable for variable in variables if variable.group != ROOT / "meta"]
    kept.append(flag := meta.pop("IsDisrupt"))
    if "DownTime" in meta and flag.scalar():  # In a quiet shot it is only the end of the plasma.
        kept.append(_known_as(meta.pop("DownTime"), "disruption_time"))
    kept += [meta.pop(name) for name in list(meta) if names.role_of(name) == "intentional"]
    reason = "`meta` gives only the label"
    return kept, [Unread(variable.heading.path, reason) for variable in meta.values()]


def _is_diamagnetic(variable: Variable) -> bool:
    """MAST's `wmhd` is EFM_WPLASMD, in FAIR-MAST and in what disruption-py makes of it."""
    return variable.heading.name == "wmhd" and any(
        re.search(r"(?i)wplasmd|^(tokamak\.)?mast$", text_of(value))
        for value in variable.attributes.values()
    )


def select(source: Source, variables: list[Variable], column_map: ColumnMap) -> Selection:
    """The arrays to read, and those that a known layout leaves out."""
    if any(
        v.heading.leaf == "value"
        and (_SUMMARY_PARENT.fullmatch(v.heading.group) or v.heading.group.startswith("summary/"))
        for v in variables
    ):
        return _imas_summary(source, variables, column_map)
    if any(re.search(r"/(time_slice|profiles_1d)/\d+/", variable.path) for variable in variables):
        raise InputError(f"{source}: it holds IMAS nodes, but no `summary` IDS; fill that one too")
    if any(variable.path == "/meta/IsDisrupt" for variable in variables):
        return _jddb(variables)
    variables = [_known_as(v, names.DIAMAGNETIC) if _is_diamagnetic(v) else v for v in variables]
    if any(v.group == ROOT / "summary" and v.named_dimensions for v in variables):
        return _fair_mast(source, variables, column_map)
    return variables, []
