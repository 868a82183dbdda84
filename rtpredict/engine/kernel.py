"""The two events that the compiled engine answers: a frame, and silence.

Each leaves a whole verdict in `state.verdict`. Any compiled code may call them.
"""

from math import isnan, nan

from rtpredict.engine import channels, sequence, transitions, verdicts
from rtpredict.engine.detectors import evaluate
from rtpredict.engine.features import derive
from rtpredict.engine.jit import kernel
from rtpredict.engine.program import Program
from rtpredict.engine.records import ADVISES, Record
from rtpredict.engine.state import State
from rtpredict.engine.two_step import sustain
from rtpredict.spec.messages import MAX_TIME


@kernel
def _step_back(program: Program, state: State, time: float) -> None:
    """Put a frame that was stamped too late back before this one."""
    before = time - program.settings[0].period
    for held in state.channels:
        held.time = min(held.time, before)
    for detector in state.detectors:
        detector.previous_time = min(detector.previous_time, before)


@kernel
def _filter(program: Program, state: State, first: int, end: int, time: float) -> None:
    for index in range(first, end):
        design = program.filters[index]
        held = state.channels[design.channel]
        state.values[design.slot] = channels.filtered(design, state.filters[index], held, time)


@kernel
def _update_values(program: Program, state: State, time: float) -> None:
    settings, values = program.settings[0], state.values
    for index in range(settings.signal_channels):
        channel = program.channels[index]
        sample = state.frame[0].samples[channel.source]
        values[channel.slot] = channels.hold(channel, state.channels[index], sample, time)
    _filter(program, state, 0, settings.signal_filters, time)
    for feature in program.features:
        values[feature.slot] = derive(feature, values)
    for index in range(settings.signal_channels, len(program.channels)):
        channel = program.channels[index]
        channels.hold(channel, state.channels[index], values[channel.source], time)
    _filter(program, state, settings.signal_filters, len(program.filters), time)
    for design in program.filters[settings.signal_filters :]:
        # A feature's signals are held already, so its trend is not held a second time.
        if isnan(values[program.channels[design.channel].source]):
            values[design.slot] = nan


@kernel
def _detect(program: Program, state: State, time: float) -> None:
    settings, armed = program.settings[0], transitions.is_armed(state.shot[0].phase)
    for index, detector in enumerate(program.detectors):
        result = state.detectors[index]
        evaluate(program, state, detector, result, time)
        first_crossing = result.previous_time
        level = sustain(result, result.score, armed, time, settings.period)
        asserts = level > settings.trip_score and not detector.flags & ADVISES
        if asserts and transitions.latch(state, result, first_crossing, time):
            verdicts.note_alarm(program, state, index)


@kernel
def is_well_formed(frame: Record, layout: int) -> bool:
    flags = -1 <= frame.armed <= 1 and frame.last <= 1 and frame.test <= 1
    return bool(frame.layout == layout and flags and -MAX_TIME <= frame.time <= MAX_TIME)


@kernel
def step(program: Program, state: State, now: float) -> bool:
    """Answer `state.frame`. Returns False, and leaves the verdict alone, if it is not accepted.

    `now` is the frame's arrival on a monotonic clock in seconds, or NaN if there is no clock.
    """
    settings, frame = program.settings[0], state.frame[0]
    time = frame.time
    if not is_well_formed(frame, settings.layout):
        return False
    place = sequence.admit(state, settings.period)
    if place == sequence.IGNORED:
        return False
    transitions.begin_frame(settings, state, time, place == sequence.STARTS_SHOT)
    if place == sequence.STARTS_SHOT:
        for held in state.channels:
            channels.forget(held)
        for result in state.detectors:
            result.evaluations = 0
    elif place == sequence.STEP_BACK:
        _step_back(program, state, time)
    _update_values(program, state, time)
    ip = program.channels[settings.current_channel]
    current = abs(frame.samples[ip.source])
    transitions.arm(settings, state, current if current <= ip.high else nan, time)
    _detect(program, state, time)
    verdicts.answer_frame(program, state)
    transitions.end_frame(state)
    return True


@kernel
def silence(state: State, seconds: float, failed: bool) -> None:
    """Give a heartbeat, after `seconds` without an accepted frame.

    If the caller has `failed`, any state short of an alarm is `invalid`.
    """
    transitions.pass_silence(state, seconds)
    verdicts.answer_silence(state, seconds, failed)
