"""Holding, filtering and differentiating a signal, so that one bad sample spoils one frame.

The newest sample acts only in the frame that brings it. In later frames, and in a filter's
memory, the median of three samples takes its place. On a monotonic signal that median is the
sample before the newest, so a signal sent with every frame is filtered with no added delay.
"""

from math import exp, isfinite, nan

from rtpredict.engine.jit import kernel
from rtpredict.engine.records import Record

MIN_SAMPLES = 3


@kernel
def median(first: float, second: float, third: float) -> float:
    return min(max(third, min(first, second)), max(first, second))


@kernel
def forget(held: Record) -> None:
    held.sent, held.count = False, 0
    held.rejected = held.time = nan


@kernel
def hold(channel: Record, held: Record, sample: float, time: float) -> float:
    """Take this frame's sample, or NaN for none. Returns the value to use, or NaN if missing."""
    if time - held.time > channel.max_age:
        held.count = 0
    if channel.signless:
        sample = abs(sample)
    held.fresh = channel.low <= sample <= channel.high
    if isfinite(sample):
        held.sent, held.rejected = True, nan if held.fresh else sample
    if held.fresh:
        held.count += 1
        held.confirmed = median(held.older, held.newest, sample)
        held.older, held.newest = held.newest, sample
        held.step, held.time = time - held.time, time
    if held.count < MIN_SAMPLES:
        return nan if held.sent else float(channel.constant)
    return sample if held.fresh else float(held.confirmed)


@kernel
def filtered(design: Record, memory: Record, held: Record, time: float) -> float:
    """A channel's low-passed value or its slope, once `hold` has taken this frame's sample."""
    if held.count < MIN_SAMPLES:
        return nan if held.sent else float(design.constant)
    confirmed: float = held.confirmed
    if not held.fresh:
        if design.gives_slope:
            return float(memory.slope)
        decay = exp(design.rate * (held.time - time))
        return float(confirmed + (memory.level - confirmed) * design.gain * decay)
    if held.count == MIN_SAMPLES:
        memory.level, memory.lag, memory.slope = confirmed, held.step, 0.0
    else:
        decay = exp(-design.rate * held.step)
        memory.slope = (confirmed - memory.level) / memory.lag
        memory.level = confirmed + (memory.level - confirmed) * decay
        memory.lag = held.step + memory.lag * decay
    if design.gives_slope:
        return float((held.newest - memory.level) / memory.lag)
    return float(held.newest + (memory.level - held.newest) * design.gain)
