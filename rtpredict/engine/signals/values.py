"""From the samples of one frame to every quantity that the models need."""

from math import isfinite, nan

from rtpredict.engine.jit import kernel
from rtpredict.engine.program import Program
from rtpredict.engine.records import Record
from rtpredict.engine.signals import channels, health
from rtpredict.engine.signals.features import derive
from rtpredict.engine.signals.samples import new_sample
from rtpredict.engine.state import State
from rtpredict.spec.messages import GOOD


@kernel
def forget(program: Program, state: State, time: float) -> None:
    for held in state.channels:
        channels.forget(held)
    for result in state.checks:
        result.credit = 0
    for feature in program.features:
        state.values[feature.slot + 1] = 0.0
    state.health[0].first_time = time


@kernel
def take_signals(program: Program, state: State, time: float, armed: bool) -> None:
    settings, frame = program.settings[0], state.frame[0]
    period = settings.period
    for index in range(settings.signal_channels):
        channel, held = program.channels[index], state.channels[index]
        channels.expire(channel, held, time)
        sample = new_sample(channel, held, frame.samples[channel.source], time, period, armed)
        state.values[channel.slot] = channels.hold(channel, held, sample, time)


@kernel
def _check_signals(program: Program, state: State, time: float, armed: bool) -> None:
    period, doubted, withheld = program.settings[0].period, 0, 0
    for index, limits in enumerate(program.checks):
        result, channel = state.checks[index], program.channels[limits.channel]
        held = state.channels[limits.channel]
        if not health.check(limits, result, channel, held, time, period, armed):
            withheld |= limits.users
        if result.status != GOOD:
            doubted |= limits.users
        if limits.first or (limits.shown and result.status != GOOD):
            state.verdict[0].signal_status[channel.source] = result.status
    state.health[0].doubted, state.health[0].withheld = doubted, withheld


@kernel
def _filter(program: Program, state: State, first: int, end: int, time: float) -> None:
    for index in range(first, end):
        design = program.filters[index]
        held = state.channels[design.channel]
        state.values[design.slot] = channels.filtered(design, state.filters[index], held, time)


@kernel
def _follow_feature(program: Program, state: State, feature: Record, time: float) -> None:
    index, value = program.filters[feature.first_filter].channel, state.values[feature.slot]
    channel, held = program.channels[index], state.channels[index]
    channels.expire(channel, held, time)
    channels.hold(channel, held, value if isfinite(value) else nan, time)
    _filter(program, state, feature.first_filter, feature.end_filter, time)
    if not held.fresh:  # A feature's signals are held already, so its trends are not held again.
        for place in range(feature.first_filter, feature.end_filter):
            state.values[program.filters[place].slot] = nan


@kernel
def check_and_derive(program: Program, state: State, time: float, armed: bool) -> None:
    settings, values = program.settings[0], state.values
    _check_signals(program, state, time, armed)
    _filter(program, state, 0, settings.signal_filters, time)
    for feature in program.features:
        health.check_feature(feature, derive(feature, values), values, state.health[0], armed)
        if feature.first_filter < feature.end_filter:
            _follow_feature(program, state, feature, time)
