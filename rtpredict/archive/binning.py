"""Samples into frames, for a batch of shots at once. Every format comes through here."""

from collections.abc import Collection, Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rtpredict.archive.cells import Array
from rtpredict.archive.heating import input_power
from rtpredict.archive.names import HEATING
from rtpredict.archive.rows import Block, Rows, in_order, run_starts
from rtpredict.physics.edge import edge_averages
from rtpredict.spec.errors import InputError, option

JITTER = 0.04  # Of a period, which is within what the engine allows a frame's time.

Blocks = Mapping[int, list[Block]]  # By shot.


class Frames(NamedTuple):
    """The frames of several shots, end to end."""

    shots: Array
    bounds: Array  # The frames of shots[i] run from bounds[i] to bounds[i + 1].
    time: Array
    columns: Rows  # NaN where a frame has no new sample.


def _frames_of(shot: Array, time: Array, period: float) -> tuple[Array, Array]:
    """Each row's frame, as a multiple of the period, and which rows hold their frame back.

    A row belongs to the first frame that is not before it, allowing for float32's error. But rows
    that come once a period, with jitter, would then fall two in one frame and none in the next.
    So such a row, if only just late, takes the frame that it missed, at its own time.
    """
    periods = (time - 1e-6 - 1.2e-7 * np.abs(time)) / period
    frames = np.ceil(periods)
    late = frames - periods > 1 - JITTER
    if late.any():
        starts = run_starts(shot, time)
        steps = np.diff(time[starts], prepend=np.nan) / period
        paced = (np.abs(steps - 1) <= 2 * JITTER) & (np.diff(shot[starts], prepend=0) == 0)
        late &= np.repeat(paced, np.diff(starts, append=len(time)))
    return frames.astype(np.int64) - late, late


def _slices(rows: Rows) -> Rows:
    """Thomson points as one edge value for each time."""
    starts = run_starts(rows["shot"], rows["time"])
    member = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(rows["time"])))
    rho = rows.pop("rho")
    for name in {"n_edge", "t_edge"} & rows.keys():
        rows[name] = edge_averages(member, rho, rows[name])[member]
    return rows


def _refuse_rivals(source: str, name: str, shot: Array, time: Array, values: Array) -> None:
    rivals = (time[1:] == time[:-1]) & (shot[1:] == shot[:-1]) & (values[1:] != values[:-1])
    if rivals.any():
        at = rivals.argmax()
        raise InputError(
            f"{source}: shot {shot[at]} has two values of {name} at {time[at]:g} s. Remove one; or "
            "if the rows are of different shots or radii, name that column, as in "
            f"{option('column', 'shot=COLUMN')} or {option('column', 'rho=COLUMN')}. If they are "
            "of different signals, give each signal a column"
        )


def _tables(blocks: Blocks, shots: Array, names: set[str]) -> Iterator[tuple[str, Rows]]:
    """For each table that has any of these shots, its name and their rows."""
    kinds: dict[int, list[tuple[str, Rows]]] = {}
    for block in {id(each): each for shot in shots.tolist() for each in blocks[shot]}.values():
        rows = block.rows(shots, names | {"time", "rho"})
        kinds.setdefault(block.kind, []).append((block.source, rows))
    for parts in kinds.values():
        pieces = [rows for _, rows in parts]
        shared = [name for name in pieces[0] if all(name in piece for piece in pieces)]
        rows = pieces[0]
        if len(pieces) > 1:
            rows = in_order({n: np.concatenate([piece[n] for piece in pieces]) for n in shared})
        sources = list(dict.fromkeys(source for source, _ in parts))
        source = " and ".join(sources) if len(sources) < 3 else f"{sources[0]} and others"
        yield source, _slices(rows) if "rho" in rows else rows


def raw_samples(blocks: Blocks, shots: Array, name: str) -> Iterator[tuple[int, Array, Array]]:
    """Each shot's number, with the times and values of its samples of one signal."""
    found = {}
    for _, rows in _tables(blocks, shots, {name}):
        if name in rows and (present := ~np.isnan(rows[name])).any():
            shot, time, values = rows["shot"], rows["time"], rows[name].astype(float)
            if not present.all() or (time[1:] == time[:-1]).any():
                kept = np.flatnonzero(present)[run_starts(shot[present], time[present])]
                shot, time, values = shot[kept], time[kept], values[kept]
            for start, stop in pairwise([*run_starts(shot).tolist(), len(shot)]):
                found[shot[start]] = time[start:stop], values[start:stop]
    for number in shots.tolist():
        yield number, *(found.get(number) or (np.empty(0), np.empty(0)))


def bin_shots(blocks: Blocks, shots: Array, period: float, names: Collection[str]) -> Frames:
    """Each frame takes the newest sample of each signal since the frame before.

    Every table's rows go into the frames' times, so those do not depend on `names`.
    """
    wanted = {*names, *HEATING} if "p_input" in names else set(names)
    tables = []
    first, last = np.full(len(shots), 2**62), np.full(len(shots), -(2**62))
    for source, rows in _tables(blocks, shots, wanted):
        frames, late = _frames_of(rows["shot"], rows["time"], period)
        starts = run_starts(rows["shot"])
        lengths = np.diff(starts, append=len(frames))
        members = np.searchsorted(shots, rows["shot"][starts])
        first[members] = np.minimum(first[members], frames[starts])
        last[members] = np.maximum(last[members], frames[starts + lengths - 1])
        tables.append((source, rows, frames, late, members, lengths))
    counts = last - first + 1
    bounds = np.concatenate([[0], np.cumsum(counts)])
    shift, total = bounds[:-1] - first, bounds[-1]
    time = np.round((np.arange(total) - np.repeat(shift, counts)) * period, 9)

    columns: Rows = {}
    for source, rows, frames, late, members, lengths in tables:
        shot, times = rows.pop("shot"), rows.pop("time")
        place = frames + np.repeat(shift[members], lengths)
        np.maximum.at(time, place[late], times[late])
        one_to_one = len(place) == total and bool((place[1:] > place[:-1]).all())
        repeats = not one_to_one and bool((times[1:] == times[:-1]).any())
        for name, values in rows.items():
            if one_to_one:
                columns[name] = values.astype(np.float64)
                continue
            there = ~np.isnan(values)
            if repeats:
                _refuse_rivals(source, name, shot[there], times[there], values[there])
            if name not in columns:
                columns[name] = np.full(total, np.nan)
            columns[name][place[there]] = values[there]  # Of several for one frame, the last stays.

    def supplied(name: str) -> Array:
        """For each frame, whether its shot has any sample of this signal."""
        return np.repeat(np.logical_or.reduceat(~np.isnan(columns[name]), bounds[:-1]), counts)

    if "p_input" in names and "p_ohm" in columns:
        parts = {name: columns[name] for name in HEATING if name in columns}
        if "p_aux" in parts:  # It stands for all the auxiliary systems.
            lumped = supplied("p_aux")
            for name in parts.keys() - {"p_ohm", "p_aux"}:
                parts[name] = np.where(lumped, np.nan, parts[name])
        power = input_power(parts, np.repeat(bounds[:-1], counts), period)
        if "p_input" in columns:
            power = np.where(supplied("p_input"), columns["p_input"], power)
        columns["p_input"] = power
    return Frames(
        shots,
        bounds,
        time,
        {n: columns[n] if n in columns else np.full(total, np.nan) for n in names},
    )
