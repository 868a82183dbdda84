"""Whether a number that a frame brings is a sample of its signal.

A number that is known to be wrong is rejected. One that is only in doubt is taken, so that it can
still raise the alarm, and `health.py` then takes away `ok`.
"""

from math import isfinite, nan

from rtpredict.engine.jit import kernel
from rtpredict.engine.records import Record

MIN_SAMPLES = 3  # Before a signal counts.
LATE_INTERVALS = 3  # A signal is stale once its newest sample is older than this.
MAX_JUMP = 30.0  # A signal that leaves its usual range by a greater factor has changed its unit.
SLIP = 1 / 500  # The same for a signal that stays in its range, or leaves it towards danger.
DIP = 0.5  # A fall to under this share of the value is a dip.
FILLS = (-999.0, -9999.0, -99999.0)  # And any number of 1e30 or more.


@kernel
def is_fill(number: float) -> bool:
    """The numbers that programs write where a measurement or a fit has failed."""
    return number in FILLS or abs(number) >= 9.9e29


@kernel
def _with_shot_sign(channel: Record, held: Record, number: float, armed: bool) -> float:
    """A number with the sign of the shot becomes positive. The other sign marks a failed fit."""
    held.sign_is_settled |= armed and held.count >= MIN_SAMPLES
    opposite = channel.low <= -number * held.sign <= channel.high
    held.opposite = held.opposite + 1 if opposite else 0
    outvoted = held.count < MIN_SAMPLES or held.opposite >= MIN_SAMPLES
    if opposite and outvoted and not held.sign_is_settled:
        held.sign, held.count, held.opposite = -held.sign, 0, 0
    return float(number * held.sign)


@kernel
def _runs_off_its_range(channel: Record, held: Record, sample: float) -> bool:
    """Whether a sound signal could really have moved to this sample."""
    if held.count < MIN_SAMPLES or not channel.floor <= sample <= channel.ceiling:
        return False
    before = abs(held.confirmed)
    largest = max(MAX_JUMP * before, channel.always_reaches)
    return bool(channel.max_fall * before <= abs(sample) <= largest and sample != 0)


@kernel
def checked(channel: Record, held: Record, number: float, time: float, armed: bool) -> float:
    """The new sample, or NaN if the number is none, is wrong, or only repeats the last sample."""
    if not isfinite(number):
        return nan
    held.sent, held.sent_time, held.rejected = True, time, number
    if is_fill(number) or (number == 0 and channel.never_zero and held.changing):
        return nan
    sample = abs(number) if channel.signless else number
    if channel.shot_sign:
        sample = _with_shot_sign(channel, held, number, armed)
    if channel.low <= sample <= channel.high:
        held.plausible_time = time
    usual = channel.usual_low <= sample <= channel.usual_high
    if armed and 0 < sample < channel.slip * held.level:
        return nan
    if not usual and not _runs_off_its_range(channel, held, sample):
        return nan
    held.rejected, age = nan, time - held.time
    if held.count and sample == held.unclipped and age < held.rhythm:
        return nan
    if channel.dips and held.count >= MIN_SAMPLES and sample < DIP * held.confirmed:
        may_wait = min((LATE_INTERVALS + 0.5) * held.interval, channel.max_age - held.interval)
        if age <= may_wait:
            return nan
    held.outside = not usual
    return sample
