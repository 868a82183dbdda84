"""Which frames are accepted, and where a shot starts. docs/protocol.md states the laws."""

from rtpredict.engine.frames import copies
from rtpredict.engine.jit import kernel
from rtpredict.engine.program import TIME_SLACK
from rtpredict.engine.records import Record
from rtpredict.engine.state import SEEN_FRAMES, State
from rtpredict.engine.transitions import UNARMED, has_just_ended, is_latched, is_live
from rtpredict.spec.messages import MAX_TIME

# What a frame is. Only the last two are accepted.
IGNORED, LATE, STRAY, NEXT_STEP, STARTS_SHOT = range(5)

MAX_STEP = 10  # Periods from one frame to the next.
TAKEOVER = 3  # Successive strays that displace the live frames.
CONTESTED_TAKEOVER = 20  # The same, while two sources are taking turns.
MAX_GAP = 2.0**31  # In `seq`. With this cap, nonsense cannot overflow the total.


@kernel
def is_well_formed(frame: Record, layout: int) -> bool:
    flags = -1 <= frame.armed <= 1 and frame.last <= 1 and frame.test <= 1
    return bool(frame.layout == layout and flags and -MAX_TIME <= frame.time <= MAX_TIME)


@kernel
def is_contested(last: Record) -> bool:
    """Whether the frames of two sources keep coming in turn."""
    return bool(last.turns >= 2 and last.rival_age <= MAX_STEP)


@kernel
def _follows(frame: Record, shot: int, time: float, period: float) -> bool:
    return bool(frame.shot == shot and 0 < frame.time - time <= (MAX_STEP + TIME_SLACK) * period)


@kernel
def _run_length(last: Record, frame: Record, period: float) -> int:
    """Of the strays that follow one another, if this frame is one."""
    return int(last.strays * _follows(frame, last.rival_shot, last.rival_time, period) + 1)


@kernel
def place_of(state: State, settings: Record) -> int:
    """What the well-formed `state.frame` is. This changes nothing."""
    frame, last, phase = state.frame[0], state.order[0], state.shot[0].phase
    live, latched, period = is_live(phase), is_latched(state), settings.period
    if frame.test and not last.test and (live or latched):
        return IGNORED
    same = frame.shot == last.shot and frame.test == last.test and (live or has_just_ended(phase))
    counts_on = same and frame.seq > last.seq
    if same and (live or counts_on) and _follows(frame, last.shot, last.time, period):
        return NEXT_STEP
    # A replay numbers the frames that a service once accepted, whatever their times were.
    if frame.test and live and counts_on and frame.seq - 1 == last.seq:
        return NEXT_STEP

    displaces_test = last.test and not frame.test
    seen = copies.UNSEEN
    if same or not frame.test:  # A test shot may be played again from any of its frames.
        seen = copies.look_up(state.seen, last, copies.entry_of(frame, settings.signals))
    if seen == copies.COPY:
        plays_again = (displaces_test or not live) and copies.is_first(state.seen, last, frame)
        return STARTS_SHOT if plays_again else IGNORED
    is_recent = 0 <= last.time - frame.time < SEEN_FRAMES / 2 * period
    is_overtaken = same and is_recent and frame.seq < last.seq and seen == copies.UNSEEN
    # After the quiet end of a shot that was joined late, its early frames are those of the next.
    if is_overtaken and (live or latched or frame.time >= last.first_time - MAX_STEP * period):
        return LATE

    if live:
        guarded = same or phase != UNARMED or latched or is_contested(last)
    else:
        is_rival = frame.shot == last.rival_shot and last.rival_age <= MAX_STEP
        guarded = counts_on or (latched and is_rival)
    needed = CONTESTED_TAKEOVER if is_contested(last) and not counts_on else TAKEOVER
    if guarded and not displaces_test and _run_length(last, frame, period) < needed:
        return STRAY
    return NEXT_STEP if counts_on and (live or frame.time > last.time) else STARTS_SHOT


@kernel
def _note_rival(last: Record, rival: int, source: int) -> None:
    """A frame of `source` has come between those of another, and `rival` is not being followed."""
    returns = source == last.rival_shot and last.rival_age <= MAX_STEP
    last.turns = last.turns + (last.rival_age > 0) if returns else 0
    last.rival_shot, last.rival_age = rival, 0


@kernel
def admit(state: State, settings: Record) -> int:
    """Say what the frame is, and keep count."""
    frame, last, totals = state.frame[0], state.order[0], state.totals[0]
    if not is_well_formed(frame, settings.layout):
        last.malformed = True
        return IGNORED
    place, run = place_of(state, settings), _run_length(last, frame, settings.period)
    if place == STARTS_SHOT:
        totals.shots += 1
        last.seen_before_shot, last.first_time = last.seen, frame.time
        if is_live(state.shot[0].phase) and frame.test == last.test and run < TAKEOVER:
            _note_rival(last, last.shot, frame.shot)
        else:
            last.rival_age = MAX_STEP
    elif place == STRAY:
        _note_rival(last, frame.shot, frame.shot)
        last.strays, last.rival_time = run, frame.time
    if place != IGNORED:
        copies.remember(state.seen, last, copies.entry_of(frame, settings.signals))
    if place < NEXT_STEP:
        totals.ignored += 1
        last.misplaced += place != IGNORED
        may_be_armed = frame.armed == 1 or (frame.armed < 0 and last.misplaced >= TAKEOVER)
        last.misplaced_armed |= place != IGNORED and may_be_armed
        return IGNORED
    if place == NEXT_STEP:
        gap = float(frame.seq) - float(last.seq) - (run if run >= TAKEOVER else 1)
        totals.lost += int(min(max(gap, 0.0), MAX_GAP))
    totals.accepted, last.rival_age = totals.accepted + 1, last.rival_age + 1
    last.strays = last.misplaced = 0
    last.malformed = last.misplaced_armed = False
    last.shot, last.seq, last.time, last.test = frame.shot, frame.seq, frame.time, frame.test
    return place
