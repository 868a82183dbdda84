"""The state machine of a shot: its arming, its latch and its end.

Frames and silence become events, and `fire` alone changes the phase. docs/protocol.md has the
same table as a diagram.
"""

from math import nan

import numpy as np

from rtpredict.engine.jit import kernel
from rtpredict.engine.program import TIME_SLACK
from rtpredict.engine.records import ADVISES, REQUESTS, Record
from rtpredict.engine.state import State
from rtpredict.spec.messages import LATCH_TIME, UNSAID

# The phases.
WAITING = 0  # No shot is under way.
UNARMED = 1
ARMED = 2
ALARMED = 3  # Armed, with the alarm latched.
HOLDING = 4  # Disarmed, and the alarm is still latched.
ENDED = 5  # The shot has just ended, and its alarm is still latched.
LOST = 6  # The frames of an armed shot stopped, and never came back.
CLOSED = 7  # The shot has just ended with no alarm. Late copies of its frames may still come.

# The events.
NEW_SHOT = 0  # order.py has found that a frame starts a shot.
ARM = 1  # A frame says `armed`, or it does not say and the profile's rule in arming.py arms.
DISARM = 2
ASSERT = 3  # A detector that raises the alarm has passed the two-step rule.
EXPIRE = 4  # A frame comes `LATCH_TIME` of plasma time after the last armed one.
LAST = 5  # A frame that says `last` has had its verdict.
SILENCE = 6  # No frame has been accepted for `LATCH_TIME`.
RESUME = 7  # A frame counts on from the one before, even if that said `last`.

# fmt: off
NEXT_PHASE = np.array([
    # NEW_SHOT ARM      DISARM   ASSERT   EXPIRE   LAST     SILENCE  RESUME
    [UNARMED,  WAITING, WAITING, WAITING, WAITING, WAITING, WAITING, WAITING],  # From WAITING
    [UNARMED,  ARMED,   UNARMED, UNARMED, UNARMED, CLOSED,  WAITING, UNARMED],  # From UNARMED
    [UNARMED,  ARMED,   UNARMED, ALARMED, ARMED,   CLOSED,  LOST,    ARMED],    # From ARMED
    [UNARMED,  ALARMED, HOLDING, ALARMED, ALARMED, ENDED,   LOST,    ALARMED],  # From ALARMED
    [UNARMED,  ALARMED, HOLDING, HOLDING, UNARMED, ENDED,   WAITING, HOLDING],  # From HOLDING
    [UNARMED,  ENDED,   ENDED,   ENDED,   ENDED,   ENDED,   WAITING, HOLDING],  # From ENDED
    [UNARMED,  LOST,    LOST,    LOST,    LOST,    LOST,    LOST,    LOST],     # From LOST
    [UNARMED,  CLOSED,  CLOSED,  CLOSED,  CLOSED,  CLOSED,  WAITING, UNARMED],  # From CLOSED
], np.uint8)
# fmt: on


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
def has_just_ended(phase: int) -> bool:
    return phase in (ENDED, CLOSED)


@kernel
def is_latched(state: State) -> bool:
    """Whether there is an alarm or a request."""
    return bool(has_alarm(state.shot[0].phase) or state.verdict[0].requests != 0)


@kernel
def fire(state: State, event: int) -> None:
    """Take one step of the table. The events that can end an alarm also end each request."""
    shot = state.shot[0]
    shot.phase = NEXT_PHASE[shot.phase, event]
    if event in (NEW_SHOT, EXPIRE, SILENCE):
        for detector in state.detectors:
            detector.latched = False
            detector.previous_score = detector.previous_time = nan


@kernel
def begin_frame(state: State, starts_shot: bool, time: float, period: float) -> None:
    shot = state.shot[0]
    fire(state, NEW_SHOT if starts_shot else RESUME)
    if starts_shot:
        shot.armed_time = nan
    elif not is_armed(shot.phase) and time - shot.armed_time >= LATCH_TIME - TIME_SLACK * period:
        fire(state, EXPIRE)


@kernel
def arm(state: State, wanted: int, time: float) -> None:
    """`wanted` is 1 to arm, 0 to disarm, or UNSAID."""
    if wanted != UNSAID:
        fire(state, ARM if wanted == 1 else DISARM)
    if is_armed(state.shot[0].phase):
        state.shot[0].armed_time = time


@kernel
def latch(state: State, flags: int, detector: Record, first_crossing: float) -> bool:
    """A detector has passed the two-step rule in this frame. Returns True if that is the alarm."""
    if flags & ADVISES:
        return False
    if not detector.latched:
        detector.latched = True
        detector.first_crossing, detector.second_crossing = first_crossing, state.frame[0].time
    if flags & REQUESTS or has_alarm(state.shot[0].phase):
        return False
    fire(state, ASSERT)
    return True


@kernel
def end_frame(state: State) -> None:
    if state.frame[0].last:
        fire(state, LAST)


@kernel
def pass_silence(state: State, seconds: float) -> None:
    if seconds >= LATCH_TIME:
        fire(state, SILENCE)
