"""An array of a netCDF, HDF5, Zarr or IMAS source, with its place in that source."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from rtpredict.archive import names
from rtpredict.archive.column_map import ColumnMap
from rtpredict.archive.formats.table import Heading, heading

ROOT = PurePosixPath("/")

_VALUES = ("data", "value", "values", "signal", "zdata")  # In a group that is named for its signal.
# Attributes that stand for a time base, as `names.key` spells them. They are in s and Hz.
_START = ("starttime", "tstart", "t0")
_RATE = ("samplerate", "samplingrate", "samplingfrequency", "fs")
_STEP = ("dt", "sampleinterval")


class Variable(NamedTuple):
    group: PurePosixPath
    heading: Heading
    sizes: dict[str, int]  # By dimension, in order.
    read: Callable[[tuple[slice, ...]], Any]
    attributes: Mapping[str, Any] = {}
    named_dimensions: bool = True  # If not, each dimension is called by its length.
    scales: tuple[str, ...] = ()  # The paths of the arrays that HDF5 attaches as its axes.

    @property
    def path(self) -> str:
        return str(self.group / (self.heading.leaf or self.heading.name))

    def fits(self, other: "Variable") -> bool:
        """Whether it gives one value for each of the other's."""
        return self.sizes.items() <= other.sizes.items()

    def reaches(self, other: "Variable") -> bool:
        """Whether it is in the other's group, or in one above that."""
        return other.group.parts[: len(self.group.parts)] == self.group.parts

    def scalar(self) -> Any:
        return np.asarray(self.read(())).item()


def text_of(value: Any) -> str:
    value = np.asarray(value).ravel()[0] if np.size(value) else ""
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def heading_of(group: PurePosixPath, name: str, attributes: Mapping[str, Any]) -> Heading:
    leaf = name if name.lower() in _VALUES and group.name else ""
    if leaf:
        group, name = group.parent, group.name
    stated = [text_of(attributes[key]) for key in attributes if key.lower() in ("units", "unit")]
    named = heading(name)
    unit = stated[0].strip() if stated else named.unit
    return Heading(named.name, unit, "/".join(group.parts[1:]), leaf)


def constants(
    group: PurePosixPath, attributes: Mapping[str, Any], column_map: ColumnMap
) -> Iterator[Variable]:
    """The attributes that give a shot's number or its label."""
    for name, value in attributes.items():
        if column_map.role_of(name) in ("shot", "simulated", *names.LABELS) and np.size(value) == 1:
            read = np.asarray(value).reshape(()).__getitem__
            yield Variable(group, heading_of(group, name, {}), {}, read)


def sampling(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a group's attributes that give the time base of its arrays."""
    return {n: v for n, v in attributes.items() if names.key(n) in (*_START, *_RATE, *_STEP)}


def regular_clock(variable: Variable) -> Variable | None:
    """The time base that a start time and a sample rate give to an array of one dimension."""
    stated = {names.key(name): value for name, value in sampling(variable.attributes).items()}
    start, rate, step = (
        next((float(text_of(stated[key])) for key in keys if key in stated), None)
        for keys in (_START, _RATE, _STEP)
    )
    rate = rate or (1 / step if step else 0)
    if start is None or not rate > 0 or len(variable.sizes) != 1:
        return None
    (count,) = variable.sizes.values()
    return Variable(
        variable.group,
        Heading(f"a start of {start:g} s and a rate of {rate:g} Hz", "s", known_as="time"),
        variable.sizes,
        lambda part: start + np.arange(*part[0].indices(count)) / rate,
    )
