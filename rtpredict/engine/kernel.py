"""The two events that the compiled engine answers: a frame, and silence.

Each leaves a whole verdict in `state.verdict`. Any compiled code may call them.
"""

from math import nan

from rtpredict.engine import transitions
from rtpredict.engine.detectors import evaluate
from rtpredict.engine.detectors.two_step import sustain
from rtpredict.engine.frames import cadence, order
from rtpredict.engine.jit import kernel
from rtpredict.engine.program import Program
from rtpredict.engine.signals import arming, values
from rtpredict.engine.state import State
from rtpredict.engine.verdicts import record


@kernel
def _start_shot(program: Program, state: State, arrival: float) -> None:
    time = state.frame[0].time
    cadence.start(state.cadence[0], time, arrival, program.settings[0].period)
    values.forget(program, state, time)
    arming.start(state.arming[0])
    for result in state.detectors:
        result.evaluations, result.warning = 0, False


@kernel
def _detect(program: Program, state: State, time: float, armed: bool) -> None:
    settings = program.settings[0]
    for index, detector in enumerate(program.detectors):
        result = state.detectors[index]
        evaluate(program, state, detector, result, time)
        if state.health[0].withheld >> index & 1:
            result.score = result.time_to_disruption = result.density_limit = nan
        first_crossing = result.previous_time - state.cadence[0].offset
        asserts = sustain(result, result.score, armed, time, settings.period) > settings.trip_score
        if asserts and transitions.latch(state, detector["flags"], result, first_crossing):
            record.note_alarm(program, state, index)


@kernel
def step(program: Program, state: State, now: float, waited: float) -> bool:
    """Answer `state.frame`. Returns False, and leaves the verdict alone, if it is not accepted.

    `now` is the time on a monotonic clock in seconds, or NaN if there is no clock. `waited` is how
    long the frame may have lain in the caller's queue. These can take away `ok`, but they change
    no score, and neither raise nor hide an alarm.
    """
    settings, frame = program.settings[0], state.frame[0]
    place = order.admit(state, settings)
    if place == order.IGNORED:
        return False
    arrival, sampled = nan if frame.test else now, True
    if place == order.STARTS_SHOT:
        _start_shot(program, state, arrival)
    else:
        sampled = cadence.advance(state.cadence[0], frame.time, arrival, settings.period)
    cadence.note_wait(state.cadence[0], 0.0 if frame.test else waited)
    time = state.cadence[0].clock
    transitions.begin_frame(state, place == order.STARTS_SHOT, time, settings.period)
    was_armed = transitions.is_armed(state.shot[0].phase)
    if sampled:
        values.take_signals(program, state, time, was_armed)
    transitions.arm(state, arming.wanted(program, state, was_armed, sampled, time), time)
    if sampled:
        armed = transitions.is_armed(state.shot[0].phase)
        values.check_and_derive(program, state, time, armed)
        _detect(program, state, time, armed)
    record.answer_frame(program, state)
    transitions.end_frame(state)
    return True


@kernel
def silence(state: State, seconds: float, failed: bool) -> None:
    """Give a heartbeat, after `seconds` without an accepted frame.

    If the caller has `failed`, or its clock has, any state short of an alarm is `invalid`.
    """
    transitions.pass_silence(state, seconds)
    record.answer_silence(state, seconds, failed or not seconds >= 0)


@kernel
def between_shots(program: Program, state: State) -> bool:
    """True if another set-up could take over now, and lose neither a latch nor a plasma."""
    phase, summary = state.shot[0].phase, state.health[0]
    if transitions.is_latched(state):
        return False
    if phase != transitions.UNARMED:
        return not transitions.is_live(phase)
    return bool(summary.awaits_plasma or summary.hung) and not order.is_contested(state.order[0])


@kernel
def starts_next_shot(program: Program, state: State) -> bool:
    """Whether `state.frame` will start a new shot after one that has ended. It changes nothing."""
    settings = program.settings[0]
    if transitions.is_live(state.shot[0].phase):
        return False
    is_frame = order.is_well_formed(state.frame[0], settings.layout)
    return is_frame and order.place_of(state, settings) == order.STARTS_SHOT
