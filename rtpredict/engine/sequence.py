"""Which frames are accepted, and where a shot starts."""

from rtpredict.engine.jit import kernel
from rtpredict.engine.layout import MAX_SEPARATION, TIME_SLACK, Record

IGNORED, NEXT_STEP, STEP_BACK, NEW_SHOT = range(4)

MAX_STEP = 10  # Periods from one frame to the next.
TAKEOVER = 3  # Successive frames that displace the live ones.
MAX_GAP = 2**31  # In `seq`. With this cap, nonsense cannot overflow the total.


@kernel
def _follows(frame: Record, shot: int, time: float, period: float) -> bool:
    return bool(frame.shot == shot and 0 < frame.time - time <= (MAX_STEP + TIME_SLACK) * period)


@kernel
def _judge(memory: Record, frame: Record) -> int:
    if not memory.live or (frame.shot != memory.shot and not memory.armed):
        return NEW_SHOT
    if _follows(frame, memory.shot, memory.time, memory.period):
        return NEXT_STEP
    continues = _follows(frame, memory.stray_shot, memory.stray_time, memory.period)
    memory.strays = memory.strays + 1 if continues else 1
    memory.stray_shot, memory.stray_time = frame.shot, frame.time
    if memory.strays == 1:
        memory.stray_start = frame.time
    if memory.strays < TAKEOVER:
        return IGNORED
    if frame.shot != memory.shot:
        return NEW_SHOT
    if frame.time > memory.time:
        return NEXT_STEP
    # If they go on from the frame before the last, then that last one alone had the wrong time.
    return STEP_BACK if memory.stray_start > memory.previous_time else NEW_SHOT


@kernel
def admit(memory: Record, frame: Record) -> int:
    """Say what a frame is, and count it."""
    place = _judge(memory, frame)
    if place == IGNORED:
        memory.ignored += 1
        memory.stray_armed |= frame.armed == 1
        return place
    if place == NEW_SHOT:
        memory.shots += 1
        memory.long_steps, memory.previous_time = 0, frame.time
    else:
        long = frame.time - memory.time > (MAX_SEPARATION + TIME_SLACK) * memory.period
        memory.long_steps = memory.long_steps + 1 if long else 0
        memory.previous_time = min(memory.time, frame.time)
        arrived = TAKEOVER if memory.strays == TAKEOVER else 1
        memory.lost += min(max(frame.seq - memory.seq, arrived) - arrived, MAX_GAP)
    memory.accepted += 1
    memory.strays, memory.stray_armed = 0, False
    memory.live, memory.ended = not frame.last, frame.last
    memory.shot, memory.seq, memory.time = frame.shot, frame.seq, frame.time
    return place
