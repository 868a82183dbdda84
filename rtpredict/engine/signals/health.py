"""How far each signal and feature can be trusted. Doubt takes away `ok`, and never the alarm."""

from math import inf, isnan, nan

from rtpredict.engine.jit import kernel
from rtpredict.engine.program import TIME_SLACK, Program
from rtpredict.engine.records import Record
from rtpredict.engine.signals.samples import LATE_INTERVALS, MIN_SAMPLES
from rtpredict.engine.state import State
from rtpredict.spec.messages import ABSENT, FROZEN, GOOD, IMPLAUSIBLE, STALE, STARTING
from rtpredict.spec.shot import Floats

FROZEN_TIME = 0.5  # s in which no signal at all changes.
MIN_CHANGING = 4  # Signals that must be changing before a constant one is in doubt.
DEAD_AFTER = 2.0  # Maximum ages. A fitted model knows that its signals never stand still so long.
RAMP_DOWN = 0.8  # Of the peak current. Below it, a value from the flat-top is of another plasma.
NOISE_INTERVALS = 10  # Noise about zero is seldom in range for this many samples in a row.


@kernel
def _should_change(program: Program, state: State, channel: Record) -> bool:
    """Whether the other signals show a real plasma, in which this one could not be constant.

    A made-up test may ramp a few signals and hold the rest, so only a fitted model goes by the
    current alone.
    """
    settings, changing, constant = program.settings[0], 0, 0
    if channel.fitted and state.channels[settings.current_channel].changing:
        return True
    for index in range(settings.signal_channels):
        other, held = program.channels[index], state.channels[index]
        if (other.first and other.needs_plasma and held.sent) or index == settings.current_channel:
            changing, constant = changing + held.changing, constant + (not held.changing)
    return changing >= MIN_CHANGING and changing > constant


@kernel
def _still_for(held: Record) -> float:
    return float(held.time - max(held.first_time, held.changed_time))


@kernel
def _is_frozen(program: Program, state: State, channel: Record, held: Record) -> bool:
    """Exactly 0 is rightly constant: a beam that is off, or a mode that is not there."""
    if not _still_for(held) > channel.max_age or channel.steady or held.newest == 0:
        return False
    return bool(held.changing or (channel.must_change and _should_change(program, state, channel)))


@kernel
def status(program: Program, state: State, channel: Record, held: Record, time: float) -> int:
    if held.count >= MIN_SAMPLES:
        late = LATE_INTERVALS * held.interval + program.settings[0].period / 2
        if not held.fresh and time - held.time > late:
            return STALE if isnan(held.rejected) else IMPLAUSIBLE
        if held.outside:
            return IMPLAUSIBLE
        if held.interval > channel.max_interval:
            return STALE
    elif not held.sent:
        return ABSENT if isnan(channel.constant) else GOOD
    counts = held.count >= MIN_SAMPLES
    arrives = counts or held.fresh or held.sent_time == time
    if arrives and _is_frozen(program, state, channel, held):
        return FROZEN
    if held.count:
        return GOOD if counts else STARTING
    return STALE if isnan(held.rejected) else IMPLAUSIBLE


@kernel
def is_dead(channel: Record, held: Record, ip: Record) -> bool:
    """Whether a frozen signal is known to be wrong. One that moved to its peak may be saturated."""
    if channel.danger * held.unclipped >= held.peak and held.changed_time > -inf:
        return False
    ramps_down = (
        ip.confirmed < RAMP_DOWN * ip.peak and ip.changed_time > held.time - channel.max_age
    )
    # A frozen current keeps a shot armed into its ramp-down, so then no more time is given.
    too_long = ip.status == FROZEN or _still_for(held) > DEAD_AFTER * channel.max_age
    return bool(ramps_down or (channel.fitted and too_long))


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
def has_stopped(channel: Record, held: Record, time: float) -> bool:
    """Whether no number at all is coming, plausible or not."""
    return bool(held.status != GOOD and time - max(held.sent_time, held.time) > channel.max_age)


@kernel
def not_arriving(program: Program, state: State, time: float) -> int:
    """The `users` of the signals that have stopped."""
    users = 0
    for index in range(program.settings[0].signal_channels):
        channel, held = program.channels[index], state.channels[index]
        if has_stopped(channel, held, time):
            users |= channel.users
    return users
