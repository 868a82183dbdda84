"""Noticing numbers that are not in the unit that they were taken in, shot by shot."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from rtpredict.archive import names, units
from rtpredict.archive.cells import Array
from rtpredict.archive.columns import Reading
from rtpredict.archive.formats.table import Source, Table
from rtpredict.archive.names import AUXILIARY, HEATING, MEASURED
from rtpredict.spec.errors import InputError, option
from rtpredict.spec.machine import Machine
from rtpredict.spec.signals import signal

SAMPLES = 32  # Of each shot, by which its level is judged.
ALIKE = 10  # The factor within which the shots of one machine have their levels.
# Numbers below these are plausible on a small machine, but far more often are kA, kW, kJ or keV.
_DOUBTFUL_BELOW = {
    **dict.fromkeys(["ip", "ip_reference", "p_ohm", "p_rad"], 1e4),
    **dict.fromkeys(AUXILIARY, 5e4),
    **{"p_input": 3e4, "wmhd": 2e3, "t_edge": 12},
}
_PROFILE_TEMPERATURES = (60, 1e5)  # eV. A whole profile runs hotter than its edge.
_OFFSETS = (50, 500)  # W. A heating system that is off may read this, and no other unit gives it.
_SLOWEST_STEP = 0.2  # s
_LONG_SHOT, _LONG_SHOT_STEP = 150, 0.0199  # s. At 50 kHz, a step in ms looks like 50 Hz.
_SMALL_SHOT = 0.1  # s. No machine reaches a megaampere and loses it again in this time.
_EVENLY = (np.arange(SAMPLES) + 0.5) / SAMPLES


def levels(values: Array, bounds: Array, is_power: bool) -> Array:
    """How large each shot's numbers run, leaving out zeros and the highest tenth.

    It is NaN with no numbers, and for a power that is noise about zero, as from an unused beam.
    """
    if not (present := np.abs(values) > 0).all():
        rows = np.flatnonzero(present)
        values, bounds = np.append(values[rows], np.nan), np.searchsorted(rows, bounds)
    counts = bounds[1:] - bounds[:-1]
    samples = values[bounds[:-1, None] + (counts[:, None] * _EVENLY).astype(np.intp)]
    unknown = counts == 0
    if is_power:
        samples.sort()
        unknown |= -samples[:, 1] > samples[:, -2] / 5
    return np.where(unknown, np.nan, np.sort(np.abs(samples))[:, SAMPLES * 9 // 10])


def has_small_shots(time: Array, bounds: Array) -> bool:
    """Whether most records are as short and as finely sampled as only a small machine's are."""
    lengths, rows = time[bounds[1:] - 1] - time[bounds[:-1]], np.diff(bounds)
    starts_with_shot = time[bounds[:-1]] < _SMALL_SHOT  # It is no extract from a long shot.
    small = starts_with_shot & (lengths < _SMALL_SHOT) & (lengths < 0.0005 * rows) & (rows > 30)
    return bool(small.mean() > 0.5)


class _Column(NamedTuple):
    """The levels of one column in some shots, and the range in which they are likely."""

    source: Source
    table: str
    reading: Reading
    low: float
    high: float
    is_profile: bool
    shots: Array
    levels: Array


class Verdicts(NamedTuple):
    faults: dict[str, str]  # Why a signal must not be used at all.
    withheld: dict[int, dict[str, str]]  # By shot, why a signal must not be used in it.
    warnings: dict[str, str]  # By signal.


class UnitCheck:
    def __init__(self, machine: Machine | None) -> None:
        self._machine = machine
        self._columns: dict[str, list[_Column]] = {}
        self._scaled_ohmic = False

    def add(
        self,
        table: Table,
        role: str,
        base: Mapping[str, Reading],
        shots: Array,
        found: Array,
        is_small: bool,
    ) -> None:
        reading, machine = base[role], self._machine
        like = "p_input" if role in HEATING else "ip" if role == "ip_reference" else role
        known = machine.signal(like) if machine else signal(like)
        low, high = 0 if role in AUXILIARY else known.low, known.high
        doubtful = _DOUBTFUL_BELOW.get(role, 0)
        if is_profile := "rho" in base or "psi_norm" in base:
            doubtful, high = _PROFILE_TEMPERATURES if role == "t_edge" else (doubtful, high)
        if not reading.unit and not is_small and not (machine and like in machine.plausible):
            low = max(low, doubtful)
        self._scaled_ohmic |= role == "p_ohm" and reading.factor != 1
        column = _Column(table.source, str(table), reading, low, high, is_profile, shots, found)
        self._columns.setdefault(role, []).append(column)

    def verdicts(self, chosen: Collection[int]) -> Verdicts:
        found = Verdicts({}, {}, {})
        numbers = np.array(list(chosen))
        for role, columns in self._columns.items():
            self._judge(role, columns, numbers, found)
        return found

    def _judge(self, role: str, columns: list[_Column], chosen: Array, found: Verdicts) -> None:
        """If most shots are in another unit the signal is refused, and else only those shots."""
        shots = np.concatenate([column.shots for column in columns])
        level = np.concatenate([column.levels for column in columns])
        owner = np.repeat(np.arange(len(columns)), [len(column.shots) for column in columns])
        low, high, factor = np.array([(c.low, c.high, c.reading.factor) for c in columns])[owner].T
        counted = np.isin(shots, chosen)
        sound = counted & (level >= low) & (level <= high)
        sizes = np.array(list(units.COMMON[MEASURED[role].unit].values()))
        converted = (level / factor)[:, None] * sizes
        likely = (converted >= low[:, None]) & (converted <= high[:, None])
        odd = counted & likely.any(axis=1) & ~np.isin(shots, shots[sound])
        is_mixed = sound.sum() > odd.sum() / 10
        if is_mixed:  # A shot that no unit makes like the others has only failed.
            usual, within = np.median(level[sound]), 3 if role in AUXILIARY else ALIKE
            alike = (converted > usual / within) & (converted < usual * within)
            odd &= (likely & alike).any(axis=1)
            odd &= role not in AUXILIARY or level < _OFFSETS[0]
        if not odd.any():
            return
        if role in AUXILIARY and not is_mixed:
            if not self._scaled_ohmic and _OFFSETS[0] < level[odd].max() < _OFFSETS[1]:
                return
            odd &= level == level[odd].max()
        sound_sources = {columns[at].source for at in np.unique(owner[sound])} if is_mixed else None
        reasons = {
            int(shots[at]): _reason(role, columns[owner[at]], shots[at], level[at], sound_sources)
            for at in np.flatnonzero(odd)[: None if is_mixed else 1]
        }
        first, count = next(iter(reasons.values())), len(np.unique(shots[sound])) + len(reasons)
        is_unstated = not columns[owner[odd.argmax()]].reading.unit
        if not is_mixed or (2 * len(reasons) >= count and is_unstated and role not in AUXILIARY):
            found.faults[role] = first
        elif role in AUXILIARY:  # It is more often the offset of a system that is off.
            found.warnings[role] = f"{first} ({len(reasons)} of {count} shots are like this)"
        else:
            found.warnings[role] = f"{first}. {role} is not used in {listed(reasons)}"
            for shot, reason in reasons.items():
                found.withheld.setdefault(shot, {})[role] = reason


def listed(shots: Collection[int]) -> str:
    """`shot 7`, or `12 shots (7, 8, 9, …)`."""
    first = ", ".join(map(str, sorted(shots)[:5])) + ", …" * (len(shots) > 5)
    return f"shot {first}" if len(shots) == 1 else f"{len(shots):,} shots ({first})"


def _reason(
    role: str, column: _Column, shot: int, level: float, sound: Collection[Source] | None
) -> str:
    """`sound` has the sources in which other shots look right, if there are enough of those."""
    reading, target = column.reading, MEASURED[role].unit
    written = level / (reading.factor or 1)
    likely = units.likely_units(written, target, column.low, column.high)
    if column.is_profile and reading.rank >= 0:
        role = names.role_of(reading.column.rpartition("/")[2]) or role
    where = "" if sound is None else f" in shot {shot}"
    question = (
        f"{column.table}: {reading.column} runs to about {written:.3g}{where}, which is not likely "
        f"in {reading.unit or target}. Is it in {' or '.join(likely)}?"
    )
    if sound is not None and column.source in sound:
        fix = f"{question} The other shots are not, so convert this one, or choose others with "
        fix += option("shot")
        confirm = option("column", f"{role}=[{target}]")
        return fix if reading.unit else f"{fix}. If it is right, say so with {confirm}"
    # A column's name would also choose it, in a profile and in every other group too.
    is_plain = "/" not in reading.column and not column.is_profile
    place = f"{column.source.stem}/" if sound else reading.column * is_plain
    if column.is_profile and role == "n_e":
        role = "n_edge"
    return f"{question} State its unit, as in {option('column', f'{role}={place}[{likely[0]}]')}"


def usual_steps(shot: Array, time: Array) -> list[float]:
    """The short, the median and the long step between rows that are in order, if there are any."""
    steps = np.diff(time[:4000])[np.diff(shot[:4000]) == 0]
    steps = np.sort(steps[steps > 0])
    return [float(steps[(len(steps) - 1) * tenths // 10]) for tenths in (1, 5, 9) if len(steps)]


def check_time(
    table: Table, reading: Reading, time: Array, bounds: Array, shots: Array, period: float
) -> None:
    """Refuse a time with no stated unit that does not look like seconds.

    `shots` has NaN for those that were not chosen.
    """
    slowest = min(_SLOWEST_STEP, 99 * period) if period < 0.001 else _SLOWEST_STEP
    ends = time[bounds[1:] - 1]
    steps = np.diff(time, append=np.nan)
    steps[bounds[1:] - 1] = 0
    if reading.unit or not (steps > min(slowest, _LONG_SHOT_STEP)).any():
        return
    limits = np.repeat(np.where(ends > _LONG_SHOT, _LONG_SHOT_STEP, slowest), np.diff(bounds))
    slow, count = (np.add.reduceat(steps > least, bounds[:-1]) for least in (limits, 0))
    count = np.where(np.isnan(shots), 0, count)
    odd = (2 * slow > count) & (count > 0)
    is_all = 2 * slow[count > 0].sum() > count.sum() and not ((count >= 5) & ~odd).any()
    odd &= is_all | (count >= 5)
    if not odd.any():
        return
    at = odd.argmax()
    own = steps[bounds[at] : bounds[at + 1]]
    step = np.median(own[own > 0])
    likely = "us" if step > 200 else "ms"
    fix = f"State its unit, as in {option('column', f'time=[{likely}]')}"
    if not is_all:
        fix = (
            f"Shot {shots[at]:.0f} differs in this from others, so convert it, or choose others "
            f"with {option('shot')}. If it is right, say so with {option('column', 'time=[s]')}"
        )
    raise InputError(
        f"{table}: {reading.column} runs to {ends[at]:g} in steps of {step:g}, which is not likely "
        f"in s. Is it in {likely}? {fix}"
    )
