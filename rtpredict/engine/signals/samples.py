"""Whether a number that a frame brings is a new sample of its signal.

Only what cannot be a measurement is rejected. No learnt range, size or standstill acts here, so
none can change what a model computes. `health.py` then says how far the samples are trusted.
"""

from math import isfinite, nan

import numpy as np

from rtpredict.engine.jit import kernel
from rtpredict.engine.records import Record
from rtpredict.spec.limits import LATE_INTERVALS, RATE_TOLERANCE

MIN_SAMPLES = 3  # Before a signal counts.
DIP = 0.5  # A fall to under this share of the value is a dip.
SMOOTH = 0.5  # The share of the larger value by which two smooth numbers differ at most.
MAX_VOTES = 2.5  # For the sign of a shot. Three samples overturn it, and it is never a tie.


@kernel
def is_fill(channel: Record, number: float) -> bool:
    """It compares in float32, in which many sites send their numbers."""
    found = False
    if np.float32(number) <= channel.highest_fill:
        for fill in channel.fills:
            found |= np.float32(number) == fill
    return found


@kernel
def repeat_interval(channel: Record, held: Record, period: float) -> float:
    """The stated interval. Without one, it is how long each of the last three values stood.

    They need not agree closely, since samples jitter, and two can be equal.
    """
    if channel.interval > 0:
        return float(max(channel.interval, period))
    lives = held.lives
    shortest, longest = min(lives[0], lives[1], lives[2]), max(lives[0], lives[1], lives[2])
    is_slow = RATE_TOLERANCE * period < shortest <= channel.max_age + period
    return float(min(longest, 2 * shortest)) if is_slow and longest < 4.5 * shortest else period


@kernel
def interval(channel: Record, held: Record, period: float) -> float:
    """The time within which the next sample is due."""
    return float(max(repeat_interval(channel, held, period), held.step * (channel.interval == 0)))


@kernel
def _is_repeat(channel: Record, held: Record, silence: float, time: float, period: float) -> bool:
    """Whether the same value again is only the last sample of a slow signal, and no new one.

    A signal that is repeated in every frame gets half an interval more, since its next sample may
    be late. `silence` is the time since the number before.
    """
    usual = repeat_interval(channel, held, period)
    within = usual - period / 2
    if silence < RATE_TOLERANCE * period < usual:
        within = 1.5 * usual + period / 4
    return bool(held.count > 0 and time - held.time < within)


@kernel
def _is_dip(channel: Record, held: Record, sample: float, time: float, period: float) -> bool:
    """A sudden fall is held back for three samples."""
    due = repeat_interval(channel, held, period)
    may_wait = min((LATE_INTERVALS + 0.5) * due, channel.max_age - due)
    falls = held.count >= MIN_SAMPLES and sample < DIP * min(held.confirmed, held.newest)
    return bool(falls and time - held.time <= may_wait)


@kernel
def _with_shot_sign(channel: Record, held: Record, number: float) -> float:
    """A number with the sign of the shot becomes positive. The other sign marks a failed fit."""
    if not held.established and channel.low <= abs(number) <= channel.high:
        held.votes = (
            min(held.votes + 1, MAX_VOTES) if number > 0 else max(held.votes - 1, -MAX_VOTES)
        )
    return number if held.votes > 0 else -number


@kernel
def _reject(channel: Record, held: Record, number: float, sample: float, time: float) -> None:
    """With no plasma a diagnostic gives zeros, fills or noise.

    A signal in a wrong unit is smooth instead, but for the one jump that took it there.
    """
    change = abs(number - held.number)
    is_smooth = change < SMOOTH * max(abs(number), abs(held.number))
    if sample <= 0 or is_fill(channel, number) or (held.rejected and not is_smooth):
        held.noise_time = time
    if change > 0:
        held.stirred_time = time
    held.number, held.sent_time, held.rejected = number, time, True


@kernel
def new_sample(
    channel: Record, held: Record, number: float, time: float, period: float, armed: bool
) -> float:
    """The sample, or NaN if the number is none, is no measurement, or repeats the last sample."""
    if not isfinite(number):
        return nan
    held.established |= armed and held.count >= MIN_SAMPLES
    sample = abs(number) if channel.signless else number
    if channel.shot_sign:
        sample = _with_shot_sign(channel, held, number)
    plausible = channel.low <= sample <= channel.high
    if not plausible and held.established and channel.floor <= sample <= channel.ceiling:
        sample, plausible = min(max(sample, channel.low), channel.high), True
    if not plausible or is_fill(channel, number):
        _reject(channel, held, number, sample, time)
        return nan
    silence = time - held.sent_time
    held.number, held.sent_time, held.rejected = number, time, False
    if channel.dips and _is_dip(channel, held, sample, time, period):
        return nan
    if sample == held.newest:
        held.seen_time = time
        return nan if _is_repeat(channel, held, silence, time, period) else sample
    held.lives[2], held.lives[1] = held.lives[1], held.lives[0]
    held.lives[0] = time - held.changed_time if held.values > 1 else 0.0
    held.changed_time, held.values = time, held.values + 1
    return sample
