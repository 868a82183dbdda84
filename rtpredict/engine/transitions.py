"""The state machine of a shot: its arming, its latch and its end.

Frames and silence become events, and `fire` alone changes the phase. docs/protocol.md has the
same table as a diagram.
"""

from math import nan

import numpy as np

from rtpredict.engine.channels import MIN_SAMPLES
from rtpredict.engine.jit import kernel
from rtpredict.engine.program import TIME_SLACK
from rtpredict.engine.records import Record
from rtpredict.engine.state import State
from rtpredict.spec.messages import LATCH_TIME, UNSAID

# The phases.
WAITING = 0  # No shot is under way.
UNARMED = 1
ARMED = 2
ALARMED = 3  # Armed, with the alarm latched.
HOLDING = 4  # Disarmed, and the alarm is still latched.
ENDED = 5  # The shot has ended, and its alarm is still latched.
LOST = 6  # The frames of an armed shot stopped, and never came back.

# The events.
NEW_SHOT = 0  # sequence.py has found that a frame starts a shot.
ARM = 1  # A frame says `armed`, or it does not say and the profile's rule arms.
DISARM = 2
ASSERT = 3  # A detector that raises the alarm has passed the two-step rule.
EXPIRE = 4  # A frame comes `LATCH_TIME` of plasma time after the last armed one.
LAST = 5  # A frame that says `last` has had its verdict.
SILENCE = 6  # No frame has been accepted for `LATCH_TIME`.

# fmt: off
NEXT_PHASE = np.array([
    # NEW_SHOT ARM      DISARM   ASSERT   EXPIRE   LAST     SILENCE
    [UNARMED,  WAITING, WAITING, WAITING, WAITING, WAITING, WAITING],  # From WAITING
    [UNARMED,  ARMED,   UNARMED, UNARMED, UNARMED, WAITING, WAITING],  # From UNARMED
    [UNARMED,  ARMED,   UNARMED, ALARMED, ARMED,   WAITING, LOST],     # From ARMED
    [UNARMED,  ALARMED, HOLDING, ALARMED, ALARMED, ENDED,   LOST],     # From ALARMED
    [UNARMED,  ALARMED, HOLDING, HOLDING, UNARMED, ENDED,   WAITING],  # From HOLDING
    [UNARMED,  ENDED,   ENDED,   ENDED,   ENDED,   ENDED,   WAITING],  # From ENDED
    [UNARMED,  LOST,    LOST,    LOST,    LOST,    LOST,    LOST],     # From LOST
], np.uint8)
# fmt: on

LEVEL_RISE = 1.01  # A current that has not risen by this factor for a while has levelled off.


@kernel
def is_live(phase: int) -> bool:
    return phase in (UNARMED, ARMED, ALARMED, HOLDING)


@kernel
def is_armed(phase: int) -> bool:
    return phase in (ARMED, ALARMED, LOST)


@kernel
def has_alarm(phase: int) -> bool:
    return phase in (ALARMED, HOLDING, ENDED)


@kernel
def fire(state: State, event: int) -> None:
    """Take one step of the table. The events that can end an alarm also release each detector."""
    shot = state.shot[0]
    shot.phase = NEXT_PHASE[shot.phase, event]
    if event in (NEW_SHOT, EXPIRE, SILENCE):
        for detector in state.detectors:
            detector.latched = False
            detector.previous_score = detector.previous_time = nan


@kernel
def begin_frame(settings: Record, state: State, time: float, starts_shot: bool) -> None:
    shot = state.shot[0]
    unarmed_for = time - shot.armed_time + TIME_SLACK * settings.period
    if starts_shot:
        fire(state, NEW_SHOT)
        shot.armed_time = shot.level_since = nan
        shot.low_currents, shot.level_current = 0, 0.0
    elif not is_armed(shot.phase) and unarmed_for >= LATCH_TIME:
        fire(state, EXPIRE)


@kernel
def _current_says(settings: Record, shot: Record, ip: Record, sample: float, time: float) -> int:
    """Whether the current arms (1), disarms (0), or leaves things as they are (UNSAID)."""
    low = sample < settings.min_current
    shot.low_currents = shot.low_currents + 1 if low else 0
    current = ip.confirmed if ip.count >= MIN_SAMPLES and shot.low_currents < 2 else 0.0
    if current < settings.min_current or current > LEVEL_RISE * shot.level_current:
        shot.level_current, shot.level_since = current, time
    if shot.low_currents >= 2:
        return 0
    level = time - shot.level_since + TIME_SLACK * settings.period >= settings.level_time
    return 1 if level and not low and current >= settings.min_current else UNSAID


@kernel
def arm(settings: Record, state: State, current: float, time: float) -> None:
    """`current` is this frame's sample as it was sent, or NaN: zero is too low, and not missing."""
    shot, said = state.shot[0], UNSAID
    if current == current:
        said = _current_says(
            settings, shot, state.channels[settings.current_channel], current, time
        )
    if state.frame[0].armed != UNSAID:
        said = state.frame[0].armed
    if said != UNSAID:
        fire(state, ARM if said == 1 else DISARM)
    if is_armed(shot.phase):
        shot.armed_time = time


@kernel
def latch(state: State, detector: Record, first_crossing: float, second_crossing: float) -> bool:
    """A detector has passed the two-step rule. Returns True if that raises the alarm."""
    if not detector.latched:
        detector.latched = True
        detector.first_crossing, detector.second_crossing = first_crossing, second_crossing
    had_alarm = has_alarm(state.shot[0].phase)
    fire(state, ASSERT)
    return not had_alarm


@kernel
def end_frame(state: State) -> None:
    if state.frame[0].last:
        fire(state, LAST)


@kernel
def pass_silence(state: State, seconds: float) -> None:
    if seconds >= LATCH_TIME:
        fire(state, SILENCE)
