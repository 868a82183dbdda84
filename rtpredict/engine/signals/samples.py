"""Whether a number that a frame brings is a sample of its signal.

A number that is known to be wrong is rejected. One that is only in doubt is taken, so that it can
still raise the alarm, and `health.py` then takes away `ok`.
"""

from math import inf, isfinite, nan

from rtpredict.engine.jit import kernel
from rtpredict.engine.records import Record

MIN_SAMPLES = 3  # Before a signal counts.
LATE_INTERVALS = 3  # A signal is stale once its newest sample is older than this.
MAX_JUMP = 30.0  # A signal that leaves its usual range by a greater factor has changed its unit.
SLIP = 1 / 500  # The same for a signal that stays in its range, or leaves it towards danger.
DIP = 0.5  # A fall to under this share of the value is a dip.
SMOOTH = 0.3  # The share of its value by which a smooth signal changes at most.
NEVER = -1.0  # A: a `plain_to` that no current is within.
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
    one_signed = channel.usual_low * channel.usual_high > 0
    was_usual = channel.usual_low <= held.confirmed <= channel.usual_high
    if one_signed and was_usual and sample * held.confirmed < 0:
        return False  # A signal that really changes its sign first leaves its range towards zero.
    before = abs(held.confirmed)
    largest = max(MAX_JUMP * before, channel.always_reaches)
    return bool(channel.max_fall * before <= abs(sample) <= largest and sample != 0)


@kernel
def _note_plasma(held: Record, sample: float, before: float, time: float) -> None:
    """With no plasma a diagnostic gives noise or zeros. A smooth signal is in the wrong unit."""
    smooth = abs(sample - abs(before)) < SMOOTH * sample
    held.smooth = held.smooth + 1 if smooth else 0
    if held.smooth >= 2:
        held.plasma_time, held.noise_time = time, -inf
    elif not smooth and (sample <= 0 or before == before):  # One jump may be a slip of unit.
        held.noise_time = time


@kernel
def suits_current(channel: Record, held: Record, sample: float, current: float) -> bool:
    """A signal that has never in the shot been large enough for the current is in another unit."""
    per_current = channel.least_per_current + channel.least_per_current_squared * current
    return bool(max(abs(sample), held.peak) >= current * per_current)


@kernel
def _is_right(
    channel: Record, held: Record, sample: float, time: float, armed: bool, current: float
) -> bool:
    """False if the sample is known to be wrong."""
    if channel.low <= sample <= channel.high:
        held.plasma_time = time
    else:
        _note_plasma(held, sample, held.rejected, time)
    if armed and 0 < sample < channel.slip * held.level:
        return False
    if not suits_current(channel, held, sample, current):
        return False
    follows_rejected = DIP * sample < abs(held.rejected) < sample / DIP
    if armed and sample > MAX_JUMP * held.level > 0 and follows_rejected:
        return False  # A slip to a larger unit goes on, though it has now fallen into range.
    usual = channel.usual_low <= sample <= channel.usual_high
    return usual or _runs_off_its_range(channel, held, sample)


@kernel
def _repeats(channel: Record, held: Record, time: float, period: float) -> bool:
    """Whether the same value again is only a repeat, and not a second sample.

    A slow signal that keeps changing is given longer, since its next sample may be late.
    """
    within = held.rhythm
    in_every_frame = time - max(held.sent_time, held.time) < 1.5 * period
    if within > period and held.changing and in_every_frame and held.time == held.changed_time:
        within = max(within, min(1.5 * within + period, channel.max_age - period))
    return bool(time - held.time < within)


@kernel
def is_ordinary(channel: Record, held: Record, number: float, current: float) -> bool:
    """Nearly every number passes this one test, and then its size is right, whatever the rule."""
    if not (number > 0 or (channel.signless and number < 0 and not is_fill(number))):
        return False
    size = abs(number)
    usual = channel.usual_low <= size <= channel.usual_high
    return bool(
        usual and size > channel.ordinary_fall * held.confirmed and current <= held.plain_to
    )


@kernel
def checked(
    channel: Record,
    held: Record,
    number: float,
    current: float,
    time: float,
    period: float,
    armed: bool,
) -> float:
    """The new sample, or NaN if the number is none, is wrong, or only repeats the last sample."""
    sample = abs(number) if channel.signless else number
    if not is_ordinary(channel, held, number, current):
        if not isfinite(number):
            return nan
        held.sent = True
        filled = is_fill(number) or (number == 0 and channel.never_zero and held.changing)
        if channel.shot_sign and not filled:
            sample = _with_shot_sign(channel, held, number, armed)
        if filled or not _is_right(channel, held, sample, time, armed, current):
            held.sent_time, held.rejected, held.plain_to = time, number, NEVER
            if filled:
                held.noise_time = time
            return nan
        held.rejected = nan
        falls = sample < DIP * min(held.confirmed, held.newest)
        if channel.dips and held.count >= MIN_SAMPLES and falls:
            may_wait = min((LATE_INTERVALS + 0.5) * held.interval, channel.max_age - held.interval)
            if time - held.time <= may_wait:
                held.sent_time = time
                return nan
        held.tiny = held.tiny + 1 if 0 < abs(sample) < channel.least_size else 0
        usual = channel.usual_low <= sample <= channel.usual_high
        # A sound signal that fades away on its safe side, as in a ramp-down, is in no doubt.
        fades = channel.danger > 0 and 0 < sample < channel.usual_low and sample >= channel.low
        held.outside = not (usual or fades) or held.tiny > MIN_SAMPLES
        settled = not channel.shot_sign or (held.sign_is_settled and held.sign > 0)
        plain = usual and settled and not held.tiny and held.count >= MIN_SAMPLES
        plain = plain and suits_current(channel, held, sample, 2 * current)
        held.plain_to = 2 * current if plain else NEVER
    if sample == held.unclipped and held.count and _repeats(channel, held, time, period):
        held.sent_time = time
        return nan
    return sample
