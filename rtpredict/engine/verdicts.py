"""Writes the verdict record from the state. It decides nothing about the phase."""

from math import isnan, nan

from rtpredict.engine.jit import kernel
from rtpredict.engine.program import Program
from rtpredict.engine.records import ADVISES
from rtpredict.engine.state import State
from rtpredict.engine.transitions import has_alarm, is_armed, is_live
from rtpredict.spec import messages
from rtpredict.spec.messages import ALARM, IDLE, INVALID, OK, WARNING


@kernel
def note_alarm(program: Program, state: State, index: int) -> None:
    """Keep the alarm as it was when this detector raised it."""
    verdict, remaining = state.verdict[0], state.detectors[index].time_to_disruption
    state.totals[0].alarms += 1
    verdict.alarm_number, verdict.alarm_detector = state.totals[0].alarms, index
    verdict.alarm_model = program.detectors[index].model
    verdict.alarm_time_to_disruption = remaining
    verdict.alarm_in_time = -1 if isnan(remaining) else int(remaining >= verdict.mitigation_time)


@kernel
def _stamp(state: State, heartbeat: bool, frame_age: float) -> None:
    verdict, totals = state.verdict[0], state.totals[0]
    totals.messages += 1
    verdict.instance, verdict.message = totals.instance, totals.messages
    verdict.heartbeat, verdict.frame_age = heartbeat, frame_age


@kernel
def _write_shared(state: State, level: int) -> None:
    """The part that a heartbeat has too. `level` is the state unless there is an alarm."""
    verdict, last, phase = state.verdict[0], state.sequence[0], state.shot[0].phase
    verdict.shot, verdict.seq, verdict.time = last.shot, last.seq, last.time
    verdict.armed, verdict.live = is_armed(phase), is_live(phase)
    verdict.state = ALARM if has_alarm(phase) else level
    if not has_alarm(phase):
        verdict.alarm_number, verdict.alarm_detector, verdict.alarm_in_time = 0, -1, -1
        verdict.alarm_model, verdict.alarm_time_to_disruption = 0, nan
    for index, result in enumerate(state.detectors):
        verdict.first_crossing[index] = result.first_crossing if result.latched else nan
        verdict.second_crossing[index] = result.second_crossing if result.latched else nan
        if result.latched:
            verdict.detector_state[index] = ALARM


@kernel
def answer_frame(program: Program, state: State) -> None:
    verdict, armed = state.verdict[0], is_armed(state.shot[0].phase)
    # Frames that keep coming too far apart could never assert, so they give no protection.
    reason = messages.WRONG_RATE if state.sequence[0].long_steps >= 2 else messages.NO_REASON
    level = OK
    for index, result in enumerate(state.detectors):
        score = verdict.score[index] = result.score
        verdict.time_to_disruption[index] = result.time_to_disruption
        verdict.density_limit[index] = result.density_limit
        own = INVALID if isnan(score) else WARNING if score >= messages.WARNING_SCORE else OK
        verdict.detector_state[index] = own if armed else IDLE
        if own == WARNING:
            level = WARNING
        elif own == INVALID and not program.detectors[index].flags & ADVISES:
            reason = messages.BLIND
    _stamp(state, False, 0.0)
    _write_shared(state, IDLE if not armed else INVALID if reason else level)
    verdict.reason = reason if verdict.state == INVALID else messages.NO_REASON


@kernel
def answer_silence(state: State, seconds: float, failed: bool) -> None:
    verdict, phase, last = state.verdict[0], state.shot[0].phase, state.sequence[0]
    _stamp(state, True, nan if isnan(last.time) else seconds)
    if is_live(phase) and seconds < messages.STALE_TIME and not failed:
        return  # The last frame's verdict still stands.
    verdict.reason = messages.NO_REASON
    if failed:
        verdict.reason = messages.FAILED
    elif last.stray_armed:
        verdict.reason = messages.OUT_OF_PLACE
    elif is_armed(phase):
        verdict.reason = messages.STOPPED
    level = INVALID if verdict.reason else IDLE
    for index in range(len(state.detectors)):
        verdict.score[index] = verdict.time_to_disruption[index] = nan
        verdict.density_limit[index], verdict.detector_state[index] = nan, level
    _write_shared(state, level)
