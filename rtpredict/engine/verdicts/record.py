"""Writes the verdict record from the state. It decides nothing about the phase."""

from math import isnan, nan

from rtpredict.engine.frames import cadence
from rtpredict.engine.frames.order import is_contested
from rtpredict.engine.jit import kernel
from rtpredict.engine.program import FOR_ARMING, Program
from rtpredict.engine.records import ADVISES, REQUESTS
from rtpredict.engine.signals import arming, plasma
from rtpredict.engine.state import State
from rtpredict.engine.transitions import WAITING, has_alarm, is_armed, is_live
from rtpredict.spec import messages
from rtpredict.spec.messages import ALARM, IDLE, INVALID, OK, WARNING


@kernel
def note_alarm(program: Program, state: State, index: int) -> None:
    """Keep the alarm as it was when this detector raised it."""
    verdict, remaining = state.verdict[0], state.detectors[index].time_to_disruption
    state.totals[0].alarms += 1
    verdict.alarm_number, verdict.alarm_detector = state.totals[0].alarms, index
    verdict.alarm_model, verdict.alarm_test = program.detectors[index].model, state.frame[0].test
    verdict.alarm_time_to_disruption = remaining
    verdict.reason_time = cadence.lateness(state.cadence[0], program.settings[0].period)
    in_time = remaining - verdict.reason_time >= verdict.mitigation_time
    verdict.alarm_in_time = -1 if isnan(remaining) else int(in_time)


@kernel
def _stamp(state: State, heartbeat: bool, frame_age: float) -> None:
    verdict, totals = state.verdict[0], state.totals[0]
    totals.messages += 1
    verdict.instance, verdict.message = totals.instance, totals.messages
    verdict.heartbeat, verdict.frame_age = heartbeat, frame_age


@kernel
def _write_shared(state: State, level: int, reason: int) -> None:
    """The part that a heartbeat has too. `level` is the state unless there is an alarm."""
    verdict, last, phase = state.verdict[0], state.order[0], state.shot[0].phase
    verdict.shot, verdict.seq, verdict.time, verdict.test = (
        last.shot,
        last.seq,
        last.time,
        last.test,
    )
    verdict.armed, verdict.live = is_armed(phase), is_live(phase)
    verdict.state = ALARM if has_alarm(phase) else level
    verdict.ready, verdict.reason, verdict.requests = reason == messages.NO_REASON, reason, 0
    verdict.other_shot = last.rival_shot if reason == messages.TWO_SOURCES else 0
    if not has_alarm(phase):
        verdict.reason_time = nan
        if reason in (messages.WRONG_RATE, messages.BEHIND):
            timing = state.cadence[0]
            verdict.reason_time = timing.delay if reason == messages.BEHIND else timing.step
        verdict.alarm_number, verdict.alarm_detector, verdict.alarm_in_time = 0, -1, -1
        verdict.alarm_model, verdict.alarm_test, verdict.alarm_time_to_disruption = 0, 0, nan
    for index, result in enumerate(state.detectors):
        verdict.first_crossing[index] = result.first_crossing if result.latched else nan
        verdict.second_crossing[index] = result.second_crossing if result.latched else nan
        if result.latched and verdict.detector_flags[index] & REQUESTS:
            verdict.requests |= 1 << index
        elif result.latched:
            verdict.detector_state[index] = ALARM


@kernel
def _reason(program: Program, state: State, blind: int, no_plasma: bool) -> int:
    """Why this frame's verdict is not ready. `blind` has a bit for each detector in doubt."""
    settings, time = program.settings[0], state.cadence[0].clock
    if is_contested(state.order[0]):
        return messages.TWO_SOURCES
    timing = cadence.fault(state.cadence[0])
    if timing:
        return timing
    if not settings.tripping:
        return messages.SHADOW
    if no_plasma:
        blind = plasma.not_arriving(program, state, time)
    if blind & settings.tripping:
        return messages.BLIND
    cannot_arm = blind & FOR_ARMING != 0 if no_plasma else arming.is_blind(program, state, time)
    if cannot_arm and arming.is_deciding(program, state):
        return messages.CANNOT_ARM
    return messages.NO_REASON


@kernel
def _may_fail_to_arm(program: Program, state: State, reason: int, no_plasma: bool) -> bool:
    """Whether a plasma that should be armed may be going unseen, so that `idle` would be untrue."""
    if reason == messages.TWO_SOURCES:  # The other source may be the one with the plasma.
        return True
    if no_plasma or state.frame[0].armed == 0:
        return False
    if reason in (messages.WRONG_RATE, messages.BEHIND):
        return True
    lost = arming.has_lost_signal(state) and arming.had_current(program, state)
    return lost and arming.is_deciding(program, state)


@kernel
def answer_frame(program: Program, state: State) -> None:
    verdict, armed = state.verdict[0], is_armed(state.shot[0].phase)
    level, blind = OK, 0
    for index, result in enumerate(state.detectors):
        score = verdict.score[index] = result.score
        verdict.time_to_disruption[index] = result.time_to_disruption
        verdict.density_limit[index] = result.density_limit
        limit = messages.WARNING_ENDS if result.warning else messages.WARNING_SCORE
        result.warning = armed and score >= limit
        detector_state = WARNING if result.warning or result.latched else OK
        if not verdict.detector_flags[index] & ADVISES:
            level = max(level, detector_state)
        if isnan(score) or state.health[0].doubted >> index & 1:
            detector_state, blind = INVALID, blind | 1 << index
        verdict.detector_state[index] = detector_state if armed else IDLE
    time = state.cadence[0].clock
    summary = state.health[0]
    no_plasma = not armed and arming.shows_no_plasma(program, state, time)
    summary.hung = no_plasma and plasma.is_hung(program, state, time, False)
    no_plasma &= not (summary.hung or is_contested(state.order[0]))
    summary.awaits_plasma = no_plasma
    reason = _reason(program, state, blind, no_plasma)
    if armed:
        level = INVALID if reason else level
    else:
        level = INVALID if reason and _may_fail_to_arm(program, state, reason, no_plasma) else IDLE
    _stamp(state, False, 0.0)
    _write_shared(state, level, reason)


@kernel
def answer_silence(state: State, seconds: float, failed: bool) -> None:
    verdict, phase, last = state.verdict[0], state.shot[0].phase, state.order[0]
    _stamp(state, True, nan if isnan(last.time) else seconds)
    drops_plasma = last.misplaced_armed and not is_armed(phase)
    if is_live(phase) and seconds < messages.STALE_TIME and not (failed or drops_plasma):
        return  # The last frame's verdict still stands.
    level, reason = IDLE, messages.OUT_OF_PLACE if last.misplaced else messages.NO_FRAMES
    if failed:
        level, reason = INVALID, messages.FAILED
    elif last.misplaced_armed and phase != WAITING:
        level = INVALID
    elif is_armed(phase):
        level, reason = INVALID, messages.STOPPED
    if last.malformed and not last.misplaced and not failed:
        reason = messages.WRONG_LAYOUT
    for index in range(len(state.detectors)):
        verdict.score[index] = verdict.time_to_disruption[index] = nan
        verdict.density_limit[index], verdict.detector_state[index] = nan, level
    _write_shared(state, level, reason)
