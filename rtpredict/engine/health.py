"""How far each signal and feature can be trusted. Doubt takes away `ok`, and never the alarm."""

from math import inf, isnan, nan

from rtpredict.engine.jit import kernel
from rtpredict.engine.program import TIME_SLACK, Program
from rtpredict.engine.records import Record
from rtpredict.engine.samples import LATE_INTERVALS, MIN_SAMPLES
from rtpredict.engine.state import State
from rtpredict.spec.messages import ABSENT, FROZEN, GOOD, IMPLAUSIBLE, STALE, STARTING
from rtpredict.spec.shot import Floats

FROZEN_TIME = 0.5  # s in which no signal at all changes.
NOISE_INTERVALS = 10  # Noise about zero is seldom in range for this many samples in a row.


@kernel
def is_measured(program: Program, state: State) -> bool:
    """Whether the current keeps changing, or most signals do, as in a real plasma."""
    settings, balance = program.settings[0], 0
    if state.channels[settings.current_channel].changing:
        return True
    for index in range(settings.signal_channels):
        if program.channels[index].first and state.channels[index].sent:
            balance += 1 if state.channels[index].changing else -1
    return balance > 0


@kernel
def _still_for(held: Record) -> float:
    return float(held.time - max(held.first_time, held.changed_time))


@kernel
def _is_frozen(channel: Record, held: Record, measured: bool) -> bool:
    """Exactly 0 is rightly constant: a beam that is off, or a mode that is not there."""
    if not _still_for(held) > channel.max_age or channel.steady or held.newest == 0:
        return False
    return bool(held.changing or (measured and channel.must_change))


@kernel
def status(channel: Record, held: Record, time: float, period: float, measured: bool) -> int:
    if held.count >= MIN_SAMPLES:
        if not held.fresh and time - held.time > LATE_INTERVALS * held.interval + period / 2:
            return STALE if isnan(held.rejected) else IMPLAUSIBLE
        if held.outside:
            return IMPLAUSIBLE
        if held.interval > channel.max_interval:
            return STALE
        return FROZEN if _is_frozen(channel, held, measured) else GOOD
    if not held.sent:
        return ABSENT if isnan(channel.constant) else GOOD
    if (held.fresh or held.sent_time == time) and _is_frozen(channel, held, measured):
        return FROZEN
    if held.count:
        return STARTING
    return STALE if isnan(held.rejected) else IMPLAUSIBLE


@kernel
def is_dead(channel: Record, held: Record) -> bool:
    """Whether a frozen signal is known to be wrong. One that moved to its peak may be saturated."""
    saturated = channel.danger * held.unclipped >= held.peak and held.changed_time > -inf
    return bool(_still_for(held) > channel.dead_after and not saturated)


@kernel
def frames_are_frozen(program: Program, state: State, time: float) -> bool:
    """A producer that has hung may resend one frame, whose signals never had time to change."""
    slack = TIME_SLACK * program.settings[0].period
    return bool(time - state.health[0].changed_time >= FROZEN_TIME - slack)


@kernel
def note_frozen_frames(program: Program, state: State, time: float) -> None:
    settings, health = program.settings[0], state.health[0]
    if not frames_are_frozen(program, state, time):
        return
    for index in range(settings.signal_channels):
        channel, held = program.channels[index], state.channels[index]
        if held.sent and held.status == GOOD:
            held.status = state.verdict[0].signal_status[channel.source] = FROZEN
            health.doubted |= channel.users


@kernel
def store_feature(
    feature: Record, value: float, values: Floats, health: Record, armed: bool
) -> None:
    """Outside its range a feature is in doubt. If it was never sound while armed, it is missing."""
    if feature.low <= value <= feature.high:
        if armed:
            values[feature.slot + 1] = value
    elif not isnan(value):
        health.doubted |= feature.users
        value = nan if isnan(values[feature.slot + 1]) else value
    values[feature.slot] = value


@kernel
def plasma_votes(program: Program, state: State, time: float) -> tuple[int, int]:
    """Of the signals that need a plasma and have been sent: how many show one, and how many not."""
    seen = unseen = 0
    for index in range(program.settings[0].signal_channels):
        channel, held = program.channels[index], state.channels[index]
        if channel.first and channel.needs_plasma and held.sent:
            shows = (
                time - max(held.plasma_time, held.time) <= (LATE_INTERVALS + 0.5) * held.interval
            )
            shows &= time - held.noise_time > NOISE_INTERVALS * held.interval
            seen, unseen = seen + shows, unseen + (not shows)
    return seen, unseen


@kernel
def not_arriving(program: Program, state: State, time: float) -> int:
    """The `users` of the signals for which no number at all is coming, plausible or not."""
    users = 0
    for index in range(program.settings[0].signal_channels):
        channel, held = program.channels[index], state.channels[index]
        if held.status != GOOD and time - max(held.sent_time, held.time) > channel.max_age:
            users |= channel.users
    return users
