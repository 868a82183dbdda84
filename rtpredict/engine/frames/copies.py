"""Tells a copy of a frame from a new one, since measured frames never repeat exactly.

A ring has an entry for each frame. Its upper half is the hash of the frame's place, which is its
shot and its `seq`. The lower half is that of its time and its samples.
"""

import numpy as np
from numpy.typing import NDArray

from rtpredict.engine.jit import kernel
from rtpredict.engine.records import Record
from rtpredict.engine.state import SEEN_FRAMES

Ring = NDArray[np.uint64]

UNSEEN, PLACE_SEEN, COPY = range(3)

HALF = np.uint64(32)  # Bits.
MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio, which spreads bits upwards.


@kernel
def _mixed(total: np.uint64, bits: np.uint64) -> np.uint64:
    return (total ^ (total >> HALF) ^ bits) * MIXER


@kernel
def _place(frame: Record, seq: int) -> np.uint64:
    shot = _mixed(np.uint64(frame.test), np.uint64(frame.shot))
    return _mixed(_mixed(shot, np.uint64(seq)), HALF) >> HALF


@kernel
def entry_of(frame: Record, signals: int) -> np.uint64:
    total, weight = np.float64(frame.time).view(np.uint64), MIXER
    for index in range(signals):  # A weighted sum is quicker than mixing each sample in turn.
        bits = np.float64(frame.samples[index]).view(np.uint64)
        total += (bits ^ (bits >> HALF)) * weight
        weight += MIXER + MIXER
    return _place(frame, frame.seq) << HALF | _mixed(_mixed(total, HALF), HALF) >> HALF


@kernel
def remember(seen: Ring, last: Record, entry: np.uint64) -> None:
    seen[last.seen % SEEN_FRAMES] = entry
    last.seen += 1


@kernel
def look_up(seen: Ring, last: Record, entry: np.uint64) -> int:
    """A copy may be of any shot, but a place counts only if the latest shot has had it."""
    found = UNSEEN
    for index in range(min(last.seen, SEEN_FRAMES)):
        if seen[index] >> HALF == entry >> HALF:
            if seen[index] == entry:
                return COPY
            age = (last.seen - 1 - index) % SEEN_FRAMES
            if age < last.seen - last.seen_before_shot:
                found = PLACE_SEEN
    return found


@kernel
def is_first(seen: Ring, last: Record, frame: Record) -> bool:
    """Whether a frame is the first of its shot. Some sites count from 1."""
    if frame.seq != 1:
        return bool(frame.seq == 0)
    place = _place(frame, 0)
    for index in range(min(last.seen, SEEN_FRAMES)):  # noqa: SIM110
        if seen[index] >> HALF == place:
            return False
    return True
