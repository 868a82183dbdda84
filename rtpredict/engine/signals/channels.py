"""Holding, filtering and differentiating a signal, so that one bad sample spoils one frame.

The newest sample acts only in the frame that brings it. In later frames, and in a filter's
memory, the median of three samples takes its place. On a monotonic signal that median is the
sample before the newest, so a signal sent with every frame is filtered with no added delay.
"""

from math import exp, inf, isnan, nan

from rtpredict.engine.jit import kernel
from rtpredict.engine.records import Record
from rtpredict.engine.signals.samples import MIN_SAMPLES


@kernel
def median(first: float, second: float, third: float) -> float:
    return min(max(third, min(first, second)), max(first, second))


@kernel
def forget(held: Record) -> None:
    held.rejected = held.established = False
    held.number = held.newest = held.time = held.seen_time = nan
    held.sent_time = held.noise_time = held.stirred_time = held.highest = -inf
    held.lowest, held.votes, held.count, held.values = inf, 0.5, 0, 0
    held.lives[0] = held.lives[1] = held.lives[2] = held.step = 0.0


@kernel
def expire(channel: Record, held: Record, time: float) -> None:
    if time - held.seen_time > channel.max_age:
        held.count = 0


@kernel
def hold(channel: Record, held: Record, sample: float, time: float) -> float:
    """Take this frame's sample, or NaN for none. Returns the value to use, or NaN if missing."""
    held.fresh = not isnan(sample)
    if held.fresh:
        held.step = time - held.time if held.count else 0.0
        held.confirmed = median(held.older, held.newest, sample)
        held.older, held.newest, held.time = held.newest, sample, time
        held.seen_time, held.count = time, held.count + 1
    if held.count < MIN_SAMPLES:
        return float(channel.constant) if isnan(held.number) else nan
    held.lowest, held.highest = min(held.lowest, held.confirmed), max(held.highest, held.confirmed)
    return sample if held.fresh else float(held.confirmed)


@kernel
def filtered(design: Record, memory: Record, held: Record, time: float) -> float:
    """A channel's low-passed value or its slope, once `hold` has taken this frame's sample."""
    if held.count < MIN_SAMPLES:
        return float(design.constant) if isnan(held.number) else nan
    confirmed: float = held.confirmed
    if not held.fresh:
        if design.gives_slope:
            return float(memory.slope)
        decay = exp(design.rate * (held.time - time))
        return float(confirmed + (memory.level - confirmed) * design.gain * decay)
    earlier = confirmed
    if held.count == MIN_SAMPLES:
        memory.level, memory.lag, memory.slope = confirmed, held.step, 0.0
    else:
        earlier += (memory.level - confirmed) * design.gain
        decay = exp(-design.rate * held.step)
        memory.slope = (confirmed - memory.level) / memory.lag
        memory.level = confirmed + (memory.level - confirmed) * decay
        memory.lag = held.step + memory.lag * decay
    if design.confirmed:
        return float(memory.slope) if design.gives_slope else earlier
    if design.gives_slope:
        return float((held.newest - memory.level) / memory.lag)
    return float(held.newest + (memory.level - held.newest) * design.gain)
