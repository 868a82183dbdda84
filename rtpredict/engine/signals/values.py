"""From the samples of one frame to every quantity that the models need."""

from math import isfinite, isnan, nan

from rtpredict.engine.jit import kernel
from rtpredict.engine.program import Program
from rtpredict.engine.signals import channels, health
from rtpredict.engine.signals.features import derive
from rtpredict.engine.signals.samples import NEVER, checked
from rtpredict.engine.state import State
from rtpredict.spec.messages import FROZEN, GOOD


@kernel
def forget(program: Program, state: State, time: float) -> None:
    for index, held in enumerate(state.channels):
        channels.forget(program.channels[index], held, program.settings[0].period)
    for feature in program.features:
        state.values[feature.slot + 1] = nan
    state.health[0].changed_time = time


@kernel
def _take_signals(program: Program, state: State, time: float, armed: bool) -> None:
    settings, frame, verdict = program.settings[0], state.frame[0], state.verdict[0]
    period, doubted, changed = settings.period, 0, False
    ip = state.channels[settings.current_channel]
    current = ip.newest if ip.count else 0.0
    for index in range(settings.signal_channels):
        channel, held = program.channels[index], state.channels[index]
        number, status = frame.samples[channel.source], GOOD
        if channels.goes_on(channel, held, number, current, time):  # Nearly every number does.
            state.values[channel.slot] = channels.take_change(channel, held, abs(number), time)
            changed = True
        else:
            channels.expire(channel, held, time)
            rejected = held.rejected
            sample = checked(channel, held, number, current, time, period, armed)
            if sample == sample:
                changed |= channels.learn_rate(channel, held, sample, time, period)
            else:
                changed |= abs(held.rejected - rejected) > 0
            state.values[channel.slot] = channels.hold(channel, held, sample, time)
            status = held.status = health.status(program, state, channel, held, time)
            if status != GOOD:
                doubted |= channel.users
                if status == FROZEN and health.is_dead(channel, held, ip):
                    state.values[channel.slot], held.count, held.plain_to = nan, 0, NEVER
            channels.note_routine(channel, held, time, period)
        if status != GOOD or channel.first:
            verdict.signal_status[channel.source] = status
    state.health[0].doubted = doubted
    if changed:
        state.health[0].changed_time = time
    health.note_frozen_frames(program, state, time)


@kernel
def _filter(program: Program, state: State, first: int, end: int, time: float) -> None:
    for index in range(first, end):
        design = program.filters[index]
        held = state.channels[design.channel]
        state.values[design.slot] = channels.filtered(design, state.filters[index], held, time)


@kernel
def update(program: Program, state: State, time: float, armed: bool) -> None:
    settings, values = program.settings[0], state.values
    _take_signals(program, state, time, armed)
    _filter(program, state, 0, settings.signal_filters, time)
    for feature in program.features:
        health.store_feature(feature, derive(feature, values), values, state.health[0], armed)
    for index in range(settings.signal_channels, len(program.channels)):
        channel, held = program.channels[index], state.channels[index]
        value = values[channel.source]
        held.sent = True
        channels.expire(channel, held, time)
        channels.hold(channel, held, value if isfinite(value) else nan, time)
    _filter(program, state, settings.signal_filters, len(program.filters), time)
    for design in program.filters[settings.signal_filters :]:
        # A feature's signals are held already, so its trend is not held a second time.
        if isnan(values[program.channels[design.channel].source]):
            values[design.slot] = nan
