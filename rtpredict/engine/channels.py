"""Holding, filtering and differentiating a signal, so that one bad sample spoils one frame.

The newest sample acts only in the frame that brings it. In later frames, and in the filter's
memory, the median of three samples takes its place. On a monotonic signal that median is the
sample before the newest, so a signal sent with every frame is filtered with no added delay.
"""

from math import exp, isfinite, nan

from rtpredict.engine.jit import kernel
from rtpredict.engine.layout import FILTERED, HELD, SLOPE, Record

MIN_SAMPLES = 3


@kernel
def forget(channel: Record) -> None:
    channel.sent = False
    channel.rejected = nan
    channel.count = 0
    channel.time = nan


@kernel
def _take(channel: Record, sample: float, time: float) -> None:
    channel.count += 1
    if channel.count >= MIN_SAMPLES:
        low, high = min(channel.older, channel.newest), max(channel.older, channel.newest)
        confirmed = min(max(sample, low), high)
        interval = time - channel.time
        if channel.count == MIN_SAMPLES:
            channel.level, channel.lag, channel.confirmed_slope = confirmed, interval, 0.0
        elif channel.gives != HELD:
            decay = exp(-channel.rate * interval)
            channel.confirmed_slope = (confirmed - channel.level) / channel.lag
            channel.level = confirmed + (channel.level - confirmed) * decay
            channel.lag = interval + channel.lag * decay
        channel.confirmed = confirmed
    channel.older, channel.newest, channel.time = channel.newest, sample, time


@kernel
def _fresh(channel: Record) -> float:
    value: float = channel.newest
    if channel.gives == FILTERED:
        value += (channel.level - value) * channel.gain
    elif channel.gives == SLOPE:
        value = (value - channel.level) / channel.lag
    return value


@kernel
def _held(channel: Record, time: float) -> float:
    value: float = channel.confirmed
    if channel.gives == FILTERED:
        value += (channel.level - value) * channel.gain * exp(channel.rate * (channel.time - time))
    elif channel.gives == SLOPE:
        value = channel.confirmed_slope
    return value


@kernel
def update(channel: Record, sample: float, time: float) -> float:
    """Take this frame's sample, or NaN for none. Returns the value to use, or NaN if missing."""
    if time - channel.time > channel.max_age:
        channel.count = 0
    if channel.signless:
        sample = abs(sample)
    if channel.low <= sample <= channel.high:
        channel.sent, channel.rejected = True, nan
        _take(channel, sample, time)
        return _fresh(channel) if channel.count >= MIN_SAMPLES else nan
    if isfinite(sample):
        channel.sent, channel.rejected = True, sample
    if not channel.sent:
        constant: float = channel.constant
        return constant
    return _held(channel, time) if channel.count >= MIN_SAMPLES else nan
