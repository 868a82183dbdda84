"""How far a signal can be trusted: one check, against one row of limits.

The check changes no value. It can put a model's verdict in doubt, which takes away `ok`. Only for
a signal that has never been trusted, or that has stopped, does it also withhold the model's score.
"""

from math import isnan, nan

from rtpredict.engine.jit import kernel
from rtpredict.engine.records import Record
from rtpredict.engine.signals.samples import MIN_SAMPLES, interval
from rtpredict.spec.limits import LATE_INTERVALS
from rtpredict.spec.messages import ABSENT, FROZEN, GOOD, IMPLAUSIBLE, STALE, STARTING
from rtpredict.spec.shot import Floats

FEATURE_FRAMES = 2  # Armed and in range, before a feature is trusted. One may be a bad sample.


@kernel
def size(held: Record) -> float:
    """The largest that the signal has been in this shot."""
    return float(max(-held.lowest, held.highest))


@kernel
def is_usual(limits: Record, held: Record) -> bool:
    return bool(limits.usual_low <= held.confirmed <= limits.usual_high)


@kernel
def longest_standstill(limits: Record, held: Record) -> float:
    return float(limits.standstill if held.lowest < held.highest else limits.first_standstill)


@kernel
def longest_wait(limits: Record, channel: Record, held: Record, period: float) -> float:
    """For the next sample."""
    due: float = limits.interval if limits.interval > 0 else interval(channel, held, period)
    return LATE_INTERVALS * due


@kernel
def _may_be_saturated(channel: Record, held: Record) -> bool:
    """Whether it has moved to its most dangerous value of the shot."""
    at_top = channel.saturates_high and held.confirmed == held.highest
    at_bottom = channel.saturates_low and held.confirmed == held.lowest
    return bool((at_top or at_bottom) and held.lowest < held.highest)


@kernel
def check(
    limits: Record,
    result: Record,
    channel: Record,
    held: Record,
    time: float,
    period: float,
    armed: bool,
) -> bool:
    """Give the signal its status. Returns False if it must not count."""
    if held.count < MIN_SAMPLES:
        if isnan(held.number):
            result.status = ABSENT if isnan(channel.constant) else GOOD
        else:
            result.status = STARTING if held.count else IMPLAUSIBLE if held.rejected else STALE
        return True

    usual, large = is_usual(limits, held), size(held) >= limits.starting_size
    if armed and result.credit < 1:  # A signal in a wrong unit may be usual as it crosses zero.
        result.credit += 1 if usual else -1
    result.status = GOOD if usual and (large or not armed) else IMPLAUSIBLE
    trusted = result.credit > 0 and large
    counts = trusted or (usual and limits.usual_low <= held.newest <= limits.usual_high)
    if held.changed_time == time:
        return bool(counts)

    overdue = held.seen_time - held.changed_time - longest_standstill(limits, held)
    if overdue > 0 and not (limits.rests_at_zero and held.newest == 0):
        result.status = FROZEN
        has_moved = held.lowest < held.highest
        if (limits.expires or not has_moved) and usual and overdue > channel.max_age:
            counts = _may_be_saturated(channel, held)
    if time - held.seen_time > longest_wait(limits, channel, held, period) + period / 2:
        result.status = IMPLAUSIBLE if held.rejected else STALE
    return bool(counts)


@kernel
def check_feature(
    feature: Record, value: float, values: Floats, health: Record, armed: bool
) -> None:
    """Store a feature. Outside its plausible range it is in doubt, and missing until trusted."""
    if feature.low <= value <= feature.high:
        values[feature.slot + 1] += armed
    elif not isnan(value):
        health.doubted |= feature.users
        if values[feature.slot + 1] < FEATURE_FRAMES:
            health.withheld |= feature.users
            value = nan
    values[feature.slot] = value
