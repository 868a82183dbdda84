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
SMOOTH = 0.3  # The share of its value by which a smooth signal changes at most.
FILLS = (-999.0, -9999.0, -99999.0)
HUGE = 9.9e29  # Any larger number is a fill too. It is under 1e30 in float32.


@kernel
def is_fill(number: float) -> bool:
    """The numbers that programs write where a measurement or a fit has failed."""
    return number in FILLS or abs(number) > HUGE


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
def _note_plasma(held: Record, sample: float, before: float, time: float) -> None:
    """With no plasma a diagnostic gives noise or zeros. A smooth signal is in the wrong unit."""
    smooth = abs(sample - abs(before)) < SMOOTH * sample
    held.smooth = held.smooth + 1 if smooth else 0
    if held.smooth >= 2:
        held.plasma_time = time


@kernel
def checked(channel: Record, held: Record, number: float, time: float, armed: bool) -> float:
    """The new sample, or NaN if the number is none, is wrong, or only repeats the last sample."""
    if not isfinite(number):
        return nan
    before = held.rejected
    held.sent, held.sent_time, held.rejected = True, time, number
    if number <= 0 and (number in FILLS or (number == 0 and channel.never_zero and held.changing)):
        return nan
    sample = abs(number) if channel.signless else number
    if channel.shot_sign:
        sample = _with_shot_sign(channel, held, number, armed)
    usual = channel.usual_low <= sample <= channel.usual_high
    if usual or channel.low <= sample <= channel.high:
        held.plasma_time = time
    elif is_fill(number):
        return nan
    else:
        _note_plasma(held, sample, before, time)
    if sample < channel.slip * held.level and armed and sample > 0:
        return nan
    if not usual and not _runs_off_its_range(channel, held, sample):
        return nan
    held.rejected, age = nan, time - held.time
    if sample == held.unclipped and held.count and age < held.rhythm:
        return nan
    if channel.dips and held.count >= MIN_SAMPLES and sample < DIP * held.confirmed:
        may_wait = min((LATE_INTERVALS + 0.5) * held.interval, channel.max_age - held.interval)
        if age <= may_wait:
            return nan
    if channel.least_size > 0:
        held.tiny = held.tiny + 1 if 0 < abs(sample) < channel.least_size else 0
    held.outside = not usual or held.tiny > MIN_SAMPLES
    return sample
