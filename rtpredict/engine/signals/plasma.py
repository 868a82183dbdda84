"""Whether there is a plasma at all. It reads the profile's channels, so no model changes it."""

from math import isnan

from rtpredict.engine.jit import kernel
from rtpredict.engine.program import TIME_SLACK, Program
from rtpredict.engine.records import Record
from rtpredict.engine.signals.samples import interval
from rtpredict.engine.state import State

FROZEN_TIME = 0.5  # s in which no number in the frames changes, before their source counts as hung.
NOISE_INTERVALS = 10  # Noise about zero is seldom plausible for this many samples in a row.


@kernel
def is_arriving(channel: Record, held: Record, time: float) -> bool:
    """Whether numbers are coming, plausible or not."""
    return bool(time - held.sent_time <= channel.max_age)


@kernel
def votes(program: Program, state: State, time: float) -> tuple[int, int]:
    """Of the signals that need a plasma and have been sent: how many show one, and how many not.

    A signal shows one if it arrives, and has been free of noise for a while.
    """
    settings, seen, unseen = program.settings[0], 0, 0
    for index in range(settings.signal_channels):
        channel, held = program.channels[index], state.channels[index]
        if channel.votes and not isnan(held.number):
            quiet_for = NOISE_INTERVALS * interval(channel, held, settings.period)
            shows = is_arriving(channel, held, time) and time - held.noise_time > quiet_for
            seen, unseen = seen + shows, unseen + (not shows)
    return seen, unseen


@kernel
def is_hung(program: Program, state: State, time: float, for_arming: bool) -> bool:
    """A source that has hung may resend one frame, which would pass for having no plasma.

    Frames that have not changed by the third count as hung, since a whole shot may be short.
    """
    settings = program.settings[0]
    changed_time = state.health[0].first_time + 2 * settings.period - FROZEN_TIME
    for index in range(settings.signal_channels):
        channel, held = program.channels[index], state.channels[index]
        if channel.standard if for_arming else channel.shown:
            changed_time = max(changed_time, held.stirred_time)
            if held.values > 1:
                changed_time = max(changed_time, held.changed_time)
    return bool(time - changed_time >= FROZEN_TIME - TIME_SLACK * settings.period)


@kernel
def not_arriving(program: Program, state: State, time: float) -> int:
    """The `users` of the signals that do not come at all."""
    users = 0
    for index, limits in enumerate(program.checks):
        channel, held = program.channels[limits.channel], state.channels[limits.channel]
        if state.checks[index].status and not is_arriving(channel, held, time):
            users |= limits.users
    return users
