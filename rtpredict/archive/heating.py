"""The input power as the sum of its parts, which may each have their own time base."""

from collections.abc import Mapping
from functools import reduce

import numpy as np

from rtpredict.archive.cells import Array

SLOWEST_STEP = 0.05  # s between the samples of a 20 Hz signal.
OFF = 0.05  # Of the ohmic power. A system whose record ends below this had been switched off.


def input_power(parts: Mapping[str, Array], first: Array, period: float) -> Array:
    """The sum, in each frame by which every part has had a new sample, and NaN in the others.

    So no sample enters two sums, and one bad sample stays one. An auxiliary system counts as zero
    before its first sample in the shot, and once its record has ended with it off. `first` gives,
    for each frame, the index of its shot's first frame.
    """
    ohmic = parts["p_ohm"]
    auxiliary = [values for name, values in parts.items() if name != "p_ohm"]
    if all(np.array_equal(np.isnan(values), np.isnan(ohmic)) for values in auxiliary):
        return reduce(np.add, auxiliary, ohmic + 0.0)

    frame = np.arange(len(ohmic))
    patience = np.ceil(SLOWEST_STEP / period - 1e-6)

    def latest(values: Array) -> Array:
        return np.maximum.accumulate(np.where(np.isnan(values), -1, frame))

    oldest = latest(ohmic)  # The frame of the oldest sample in the sum.
    held = ohmic[oldest]
    total, news = held.copy(), oldest == frame
    for values in auxiliary:
        at = latest(values)
        off = (at < first) | ((frame - at > patience) & (np.abs(values[at]) <= OFF * np.abs(held)))
        total += np.where(off, 0, values[at])
        oldest = np.where(off, oldest, np.minimum(oldest, at))
        news |= at == frame
    summed = oldest == frame
    previous = np.maximum.accumulate(np.where(summed, frame, -1))
    open_ = news & (oldest > previous) & (oldest >= first) & (frame - oldest <= patience)
    last = -1
    for index, since in zip(np.flatnonzero(open_).tolist(), oldest[open_].tolist(), strict=True):
        if since > last:
            summed[index], last = True, index
    return np.where(summed, total, np.nan)
