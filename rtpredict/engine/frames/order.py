"""Which frames are accepted, and where a shot starts. docs/protocol.md has a row for each case."""

from math import isnan

from rtpredict.engine.jit import kernel
from rtpredict.engine.program import TIME_SLACK
from rtpredict.engine.records import Record
from rtpredict.engine.state import State
from rtpredict.engine.transitions import UNARMED, has_alarm, has_just_ended, is_live
from rtpredict.spec.messages import MAX_TIME

IGNORED, NEXT_STEP, STARTS_SHOT = range(3)

MAX_STEP = 10  # Periods from one frame to the next.
TAKEOVER = 3  # Successive strays that displace the live frames.
CONTESTED_TAKEOVER = 20  # The same, while two sources are taking turns.
MAX_GAP = 2**31  # In `seq`. With this cap, nonsense cannot overflow the total.


@kernel
def is_well_formed(frame: Record, layout: int) -> bool:
    flags = -1 <= frame.armed <= 1 and frame.last <= 1 and frame.test <= 1
    return bool(frame.layout == layout and flags and -MAX_TIME <= frame.time <= MAX_TIME)


@kernel
def is_contested(last: Record) -> bool:
    """Whether the frames of two shots keep coming in turn."""
    return bool(last.alternations >= 2 and last.rival_age <= MAX_STEP)


@kernel
def _follows(frame: Record, shot: int, time: float, period: float) -> bool:
    return bool(frame.shot == shot and 0 < frame.time - time <= (MAX_STEP + TIME_SLACK) * period)


@kernel
def _differs_from_start(last: Record, frame: Record) -> bool:
    differs = False
    for index, first in enumerate(last.first_samples):
        sample = frame.samples[index]
        differs |= sample != first and not (isnan(sample) and isnan(first))
    return bool(differs and last.saw_start)


@kernel
def _strays_take_over(last: Record, frame: Record, period: float) -> bool:
    """Count a frame that is out of place."""
    continues = last.strays > 0 and _follows(frame, last.stray_shot, last.stray_time, period)
    last.strays = last.strays + 1 if continues else 1
    last.stray_shot, last.stray_time = frame.shot, frame.time
    if not continues:
        last.stray_start, last.strays_from_start = frame.time, frame.seq <= last.first_seq
        last.strays_differ = last.strays_from_start and _differs_from_start(last, frame)
    rival = frame.shot != last.shot and is_contested(last)
    return bool(last.strays >= (CONTESTED_TAKEOVER if rival else TAKEOVER))


@kernel
def _of_another_shot(last: Record, frame: Record, phase: int, latched: bool, period: float) -> int:
    returns = frame.shot == last.rival_shot and last.rival_age <= MAX_STEP
    last.alternations = last.alternations + (last.rival_age > 0) if returns else 0
    last.rival_shot, last.rival_age = frame.shot, 0
    if is_live(phase):
        guarded = phase != UNARMED or latched or is_contested(last)
    else:
        guarded = latched and returns
    if frame.test and not last.test and is_live(phase) and (latched or phase != UNARMED):
        return IGNORED  # A replay never displaces a real plasma.
    return STARTS_SHOT if not guarded or _strays_take_over(last, frame, period) else IGNORED


@kernel
def _of_the_same_shot(last: Record, frame: Record, phase: int, latched: bool, period: float) -> int:
    if not is_live(phase):
        copy = frame.time <= last.time and last.first_seq < frame.seq <= last.seq
        return IGNORED if copy and has_just_ended(phase) else STARTS_SHOT
    # A replay numbers the frames that a service once accepted, whatever their times were.
    if _follows(frame, last.shot, last.time, period) or (frame.test and frame.seq == last.seq + 1):
        return NEXT_STEP
    if not _strays_take_over(last, frame, period):
        return IGNORED
    if frame.time > last.time or last.stray_start > last.previous_time:
        return NEXT_STEP  # There was a gap, or the last frame alone had the wrong time.
    if frame.seq > last.seq:  # These are no copies: the source has set its time back.
        return NEXT_STEP if latched else STARTS_SHOT
    return (
        STARTS_SHOT if last.strays_differ or (last.strays_from_start and not latched) else IGNORED
    )


@kernel
def _start(last: Record, frame: Record, phase: int, period: float) -> None:
    displaces = is_live(phase) and frame.shot != last.shot
    last.rival_shot, last.rival_age = last.shot, 0 if displaces else MAX_STEP
    if not displaces or last.strays >= TAKEOVER:
        last.alternations = 0
    last.previous_time = frame.time
    last.first_seq = int(frame.seq == 1 and abs(frame.time) < period / 2)
    last.saw_start = frame.seq <= last.first_seq
    for index, sample in enumerate(frame.samples):
        last.first_samples[index] = sample


@kernel
def admit(state: State, layout: int, period: float) -> int:
    """Say what the frame is, and count it."""
    frame, last, totals = state.frame[0], state.sequence[0], state.totals[0]
    if not is_well_formed(frame, layout):
        last.malformed = True
        return IGNORED
    phase = state.shot[0].phase
    latched = has_alarm(phase) or state.verdict[0].requests != 0
    if frame.shot == last.shot:
        place = _of_the_same_shot(last, frame, phase, latched, period)
    else:
        place = _of_another_shot(last, frame, phase, latched, period)
    if place == IGNORED:
        totals.ignored += 1
        if is_live(phase):
            last.misplaced += 1
            last.misplaced_armed |= frame.armed == 1 or (frame.armed < 0 and last.misplaced > 2)
        return place
    if place == STARTS_SHOT:
        totals.shots += 1
        _start(last, frame, phase, period)
    else:
        took_over = last.strays >= TAKEOVER and last.stray_time == frame.time
        arrived = last.strays if took_over else 1
        totals.lost += min(max(frame.seq - last.seq, arrived) - arrived, MAX_GAP)
        last.previous_time = min(last.time, frame.time)
    totals.accepted += 1
    last.rival_age += 1
    last.strays = last.misplaced = 0
    last.malformed = last.misplaced_armed = False
    last.shot, last.seq, last.time, last.test = frame.shot, frame.seq, frame.time, frame.test
    return place
