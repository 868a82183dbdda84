"""Holding, filtering and differentiating a signal, so that one bad sample spoils one frame.

The newest sample acts only in the frame that brings it. In later frames, and in a filter's
memory, the median of three samples takes its place. On a monotonic signal that median is the
sample before the newest, so a signal sent with every frame is filtered with no added delay.
"""

from math import exp, inf, nan

from rtpredict.engine.jit import kernel
from rtpredict.engine.records import Record
from rtpredict.engine.signals.samples import MIN_SAMPLES, NEVER, SLIP, is_ordinary
from rtpredict.spec.messages import GOOD

LEVEL_RISE = 1.5  # The most that a channel's `level` grows in one sample, so that spikes leave it.


@kernel
def median(first: float, second: float, third: float) -> float:
    return min(max(third, min(first, second)), max(first, second))


@kernel
def forget(channel: Record, held: Record, period: float) -> None:
    held.sent = held.outside = held.changing = held.sign_is_settled = False
    held.count = held.opposite = held.tiny = held.smooth = 0
    held.sign, held.plain_to = 1.0, NEVER
    held.rejected = held.time = held.first_time = held.step = held.unclipped = held.level = nan
    held.sent_time = held.plasma_time = held.changed_time = held.peak = -inf
    held.noise_time = -inf
    held.routine_step = held.older_change_step = 0.0
    held.change_step, held.interval = inf, max(channel.interval, period)
    held.rhythm = channel.interval - period / 2


@kernel
def expire(channel: Record, held: Record, time: float) -> None:
    if time - held.time > channel.max_age:
        held.count, held.plain_to = 0, NEVER


@kernel
def learn_rate(channel: Record, held: Record, sample: float, time: float, period: float) -> bool:
    """Learn from a new sample how often the signal is measured. Returns True if it has changed.

    The shortest of the last few steps counts, so that a gap teaches nothing.
    """
    before, step = held.unclipped, time - held.changed_time
    held.unclipped, held.peak = sample, max(held.peak, channel.danger * sample)
    if before != before:
        held.first_time = time
    elif sample != before:
        regular = max(step, held.change_step) <= channel.max_age
        seen = min(step, held.change_step, held.older_change_step) if regular else 0.0
        held.changing |= regular
        held.rhythm = max(channel.interval, seen) - period / 2
        held.older_change_step = held.change_step if regular else 0.0
        held.changed_time, held.change_step = time, step
    seen = min(time - held.time, held.step) if held.count >= 2 else 0.0
    held.interval = max(seen, held.rhythm + period / 2, period)
    return bool(sample != before)


@kernel
def _push(held: Record, sample: float, time: float) -> None:
    held.count += 1
    held.confirmed = median(held.older, held.newest, sample)
    held.older, held.newest = held.newest, sample
    held.step, held.time = time - held.time, time


@kernel
def _follow_level(held: Record) -> None:
    risen = LEVEL_RISE * held.level
    if not (risen < held.confirmed and risen > 0):
        held.level = held.confirmed
    elif SLIP * held.confirmed < held.level:  # It does not follow a slip to a larger unit.
        held.level = risen


@kernel
def hold(channel: Record, held: Record, sample: float, time: float) -> float:
    """Take this frame's sample, or NaN for none. Returns the value to use, or NaN if missing."""
    held.fresh = sample == sample
    if held.fresh:
        if held.outside:
            sample = min(max(sample, channel.low), channel.high)
        _push(held, sample, time)
    if held.count < MIN_SAMPLES:
        return nan if held.sent else float(channel.constant)
    if not held.fresh:
        return float(held.confirmed)
    _follow_level(held)
    return sample


@kernel
def note_routine(channel: Record, held: Record, time: float, period: float) -> None:
    """Once a number has been through every rule, say whether `goes_on` may pass the next."""
    in_every_frame = held.changed_time == time and held.change_step < 1.5 * period
    routine = in_every_frame and held.changing and held.status == GOOD
    held.routine_step = min(1.5 * period, channel.max_age) if routine else 0.0


@kernel
def goes_on(channel: Record, held: Record, number: float, current: float, time: float) -> bool:
    """Whether a good signal that changes in every frame does so again. Then it stays good."""
    again = time - held.time < held.routine_step and abs(number) != held.unclipped
    return bool(again and is_ordinary(channel, held, number, current))


@kernel
def take_change(channel: Record, held: Record, sample: float, time: float) -> float:
    """Take a sample that `goes_on`, which teaches nothing new of the rate."""
    held.unclipped, held.peak = sample, max(held.peak, channel.danger * sample)
    held.changed_time = time
    _push(held, sample, time)
    _follow_level(held)
    return sample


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
