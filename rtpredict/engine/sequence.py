"""Which frames are accepted, and where a shot starts."""

from rtpredict.engine.jit import kernel
from rtpredict.engine.program import TIME_SLACK
from rtpredict.engine.records import Record
from rtpredict.engine.state import State
from rtpredict.engine.transitions import is_armed, is_live
from rtpredict.engine.two_step import MAX_SEPARATION

IGNORED, NEXT_STEP, STEP_BACK, STARTS_SHOT = range(4)

MAX_STEP = 10  # Periods from one frame to the next.
TAKEOVER = 3  # Successive frames that displace the live ones.
MAX_GAP = 2**31  # In `seq`. With this cap, nonsense cannot overflow the total.


@kernel
def _follows(frame: Record, shot: int, time: float, period: float) -> bool:
    return bool(frame.shot == shot and 0 < frame.time - time <= (MAX_STEP + TIME_SLACK) * period)


@kernel
def _place(last: Record, frame: Record, phase: int, period: float) -> int:
    if not is_live(phase) or (frame.shot != last.shot and not is_armed(phase)):
        return STARTS_SHOT
    if _follows(frame, last.shot, last.time, period):
        return NEXT_STEP
    continues = _follows(frame, last.stray_shot, last.stray_time, period)
    last.strays = last.strays + 1 if continues else 1
    last.stray_shot, last.stray_time = frame.shot, frame.time
    if last.strays == 1:
        last.stray_start = frame.time
    if last.strays < TAKEOVER:
        return IGNORED
    if frame.shot != last.shot:
        return STARTS_SHOT
    if frame.time > last.time:
        return NEXT_STEP
    # If they go on from the frame before the last, then that last one alone had the wrong time.
    return STEP_BACK if last.stray_start > last.previous_time else STARTS_SHOT


@kernel
def admit(state: State, period: float) -> int:
    """Say what the frame is, and count it."""
    frame, last, totals = state.frame[0], state.sequence[0], state.totals[0]
    place = _place(last, frame, state.shot[0].phase, period)
    if place == IGNORED:
        totals.ignored += 1
        last.stray_armed |= frame.armed == 1
        return place
    if place == STARTS_SHOT:
        totals.shots += 1
        last.long_steps, last.previous_time = 0, frame.time
    else:
        long = frame.time - last.time > (MAX_SEPARATION + TIME_SLACK) * period
        last.long_steps = last.long_steps + 1 if long else 0
        last.previous_time = min(last.time, frame.time)
        arrived = TAKEOVER if last.strays == TAKEOVER else 1
        totals.lost += min(max(frame.seq - last.seq, arrived) - arrived, MAX_GAP)
    totals.accepted += 1
    last.strays, last.stray_armed = 0, False
    last.shot, last.seq, last.time = frame.shot, frame.seq, frame.time
    return place
