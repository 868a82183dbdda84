"""Plays every short sequence of events into the real kernel, and checks the laws of the protocol.

The bookkeeping here knows what each frame really is, which the kernel has to work out. Run this
file for the long search: `python -m tests.engine.search`.
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from math import nan

import numpy as np

from rtpredict.engine import kernel as engine
from rtpredict.engine.jit import SOURCE_DIGEST, entry_point, kernel
from rtpredict.engine.records import record
from rtpredict.spec.messages import ALARM, INVALID, LATCH_TIME, OK
from tests.engine import rigs

EVENTS = (
    "a calm frame",
    "a dangerous frame",
    "a frame that is not armed",
    "a frame that says `last`",
    "a frame is lost",
    "5 s of frames are lost",
    "a frame is overtaken by the next event",
    "a frame that has waited 0.2 s",
    "copies of the last three accepted frames",
    "copies of three calm frames of an earlier shot",
    "copies of six dangerous frames of an earlier shot",
    "another shot",
    "the same number again, without its first frame",
    "five dangerous test frames with the live shot's number",
    "three test frames of another shot",
    "a short silence",
    "a long silence",
)
CALM, DANGER, UNARMED, LAST, LOSS, GAP, OVERTAKEN, WAITED, COPIES = range(9)
OLD_CALM, OLD_DANGER, OTHER, AGAIN, TEST, OTHER_TEST, PAUSE, SILENCE = range(9, len(EVENTS))

STARTS = {
    "WAITING": [],
    "UNARMED": [UNARMED] * 4,
    "ARMED": [CALM] * 4,
    "ALARMED": [DANGER] * 5,
    "HOLDING": [DANGER] * 5 + [UNARMED],
    "ENDED": [DANGER] * 5 + [LAST],
    "CLOSED": [CALM] * 4 + [LAST],
    "LOST": [CALM] * 4 + [SILENCE],
}

FAULTS = (
    None,
    "a copy was accepted",
    "a test frame changed a real shot",
    "a real frame did not displace a test shot",
    "an alarm ended without a new real shot or a time limit",
    "a new armed frame was dropped, and the state is not invalid",
    "a frame that waited is ok",
    "an alarm came without two crossings",
    "two crossings raised no alarm, or one that has the wrong mark",
    "the verdict's `armed`, `live` or `alarm` contradicts the frames",
)
COPY_TAKEN, TEST_WINS, REAL_LOSES, CLEARED, DROPPED, STALE_OK, FALSE, MISSED, FLAGS = range(1, 10)

PERIOD, CALM_X, DANGEROUS_X = 0.01, 0.5, 2.0
OLD_SHOT, OLD_CALM_FRAMES, OLD_FRAMES = 1, 4, 10

# `use` counts the real shots, since their numbers can repeat.
SENT = record(shot="i8", seq="i8", use="i8", time="f8", x="f8", armed="?", last="?", test="?")
BOOK = record(
    shot="i8",  # This and the next three are of the source's next frame.
    seq="i8",
    use="i8",
    time="f8",
    noise="f8",
    held="?",  # Whether a frame is being overtaken.
    is_real="?",  # This and the next six are of the last accepted frame.
    live="?",
    armed="?",
    crossed="?",
    accepted_shot="i8",
    accepted_time="f8",
    armed_time="f8",
    alarm="i8",  # Its number, or 0.
    alarm_use="i8",
    fault="i8",
)
NEW, HELD, RECENT = 0, 1, 2  # Rows of `sent`. The last three accepted frames start at RECENT.


@kernel
def _note(book, fault, broken):
    if broken and not book.fault:
        book.fault = fault


@kernel
def _deliver(program, state, book, sent, row, waited, is_copy):
    frame, verdict, given = state.frame[0], state.verdict[0], sent[row]
    frame.shot, frame.seq, frame.time, frame.test = given.shot, given.seq, given.time, given.test
    frame.armed, frame.last, frame.samples[program.channels[0].source] = (
        given.armed,
        given.last,
        given.x,
    )
    real_holds, test_holds = (
        book.is_real and (book.live or book.alarm > 0),
        book.live and not book.is_real,
    )
    accepted = engine.step(program, state, nan, waited)
    if not accepted:
        engine.silence(state, 0.0, False)
    kept = verdict.alarm_number == book.alarm
    is_new = not (is_copy or given.test)

    _note(book, COPY_TAKEN, is_copy and accepted)
    _note(book, TEST_WINS, given.test and real_holds and accepted)
    _note(book, REAL_LOSES, is_new and test_holds and (verdict.test or verdict.alarm_number > 0))
    unarmed_for = given.time - book.armed_time
    expired = not book.armed and unarmed_for >= LATCH_TIME - PERIOD
    may_end = accepted and (given.use != book.alarm_use or not book.is_real or expired)
    _note(book, CLEARED, book.alarm > 0 and not kept and not may_end)
    if not accepted:
        engine.silence(state, 0.07, False)
        _note(book, DROPPED, is_new and given.armed and verdict.state < INVALID)
        return

    crosses = given.armed and verdict.score[0] > 1
    follows = book.live and given.shot == book.accepted_shot and given.test != book.is_real
    follows = follows and 0.5 * PERIOD < given.time - book.accepted_time < 1.5 * PERIOD
    is_raised = verdict.alarm_number > 0 and not kept
    _note(book, STALE_OK, waited > 0 and verdict.state == OK)
    _note(book, FALSE, is_raised and not crosses)
    _note(book, MISSED, crosses and book.crossed and follows and verdict.state != ALARM)
    _note(book, MISSED, is_raised and verdict.alarm_test != given.test)
    _note(book, FLAGS, verdict.armed != given.armed or not verdict.live)
    outlasts = book.alarm > 0 and kept and expired and unarmed_for > LATCH_TIME
    _note(book, FLAGS, outlasts and book.is_real)
    book.armed = given.armed and not given.last
    if is_raised:
        book.alarm_use = given.use
    if given.armed:
        book.armed_time = given.time
    book.alarm, book.is_real, book.live = verdict.alarm_number, not given.test, not given.last
    book.crossed, book.accepted_shot, book.accepted_time = crosses, given.shot, given.time
    if is_new and given.seq > 1:  # A copy of a shot's first frame may play it again.
        for place in range(RECENT, RECENT + 2):
            sent[place] = sent[place + 1]
        sent[RECENT + 2] = given


@kernel
def _make(book, frame, shot, step, x, test):
    """The frame that is `step` after the source's next one. Measured samples never repeat."""
    book.noise += 1e-9
    frame.shot, frame.seq, frame.use = shot, book.seq + step, book.use
    frame.time, frame.x = book.time + step * PERIOD, x + book.noise
    frame.armed, frame.last, frame.test = True, False, test


@kernel
def _make_old(frame, seq):
    frame.shot, frame.seq, frame.use, frame.time = OLD_SHOT, seq, 0, seq * PERIOD
    frame.x = (CALM_X if seq < OLD_CALM_FRAMES else DANGEROUS_X) - 1e-6 * seq
    frame.armed, frame.last, frame.test = True, seq == OLD_FRAMES - 1, False


@kernel
def _pass_silence(state, book, seconds):
    verdict = state.verdict[0]
    engine.silence(state, seconds, False)
    if seconds >= LATCH_TIME:
        book.alarm, book.live = 0, False
    _note(book, CLEARED, book.alarm > 0 and verdict.alarm_number != book.alarm)
    _note(book, FLAGS, verdict.live != book.live or verdict.alarm_number != book.alarm)


@kernel
def _frames_of(event):
    if event in (COPIES, OLD_CALM, OTHER_TEST):
        return 3
    if event in (OLD_DANGER, TEST):
        return 6 if event == OLD_DANGER else 5
    return 0 if event in (LOSS, GAP, OVERTAKEN, PAUSE, SILENCE) else 1


@kernel
def _play(program, state, book, sent, event):
    """A negative event is a frame of the earlier shot, whose copies come later."""
    overtakes, book.held = book.held and event != OVERTAKEN, book.held and event == OVERTAKEN
    if event in (OTHER, AGAIN):
        book.shot, book.use = book.shot + (event == OTHER), book.use + 1
        book.seq, book.time = int(event == AGAIN), PERIOD * (event == AGAIN)
    elif event == OVERTAKEN and not book.held:
        _make(book, sent[HELD], book.shot, 0, CALM_X, False)
        book.held = True
    elif event in (PAUSE, SILENCE):
        _pass_silence(state, book, 0.07 if event == PAUSE else LATCH_TIME)

    frames = _frames_of(event)
    for step in range(frames + overtakes):
        row, is_copy = NEW, step < frames and event in (COPIES, OLD_CALM, OLD_DANGER)
        if step == frames:
            row = HELD
        elif event < 0:
            _make_old(sent[NEW], OLD_FRAMES + event)
        elif event == COPIES:
            row = RECENT + step
            ahead = sent[row].time - book.accepted_time
            if sent[row].shot == book.accepted_shot and 0 < ahead < 11 * PERIOD:
                continue  # Of an earlier shot of this number, and exactly in place.
        elif is_copy:
            _make_old(sent[NEW], step + (1 if event == OLD_CALM else OLD_CALM_FRAMES))
        elif event in (TEST, OTHER_TEST):
            shot = book.shot if event == TEST else 999
            _make(book, sent[NEW], shot, step, DANGEROUS_X if event == TEST else CALM_X, True)
        else:
            _make(book, sent[NEW], book.shot, 0, DANGEROUS_X if event == DANGER else CALM_X, False)
            sent[NEW].armed, sent[NEW].last = event != UNARMED, event == LAST
        waited = 0.2 if event == WAITED and step < frames else 0.0
        _deliver(program, state, book, sent, row, waited, is_copy)

    if event in (CALM, DANGER, UNARMED, LAST, LOSS, GAP, OVERTAKEN, WAITED, OTHER, AGAIN):
        steps = round(LATCH_TIME / PERIOD) if event == GAP else 1
        book.seq, book.time = book.seq + steps, book.time + steps * PERIOD


@kernel
def _copy(target, source):
    for index in range(len(source)):
        target[index] = source[index]


def walker(digest=SOURCE_DIGEST):
    def walk(program, state, books, sent, memory, saved, path, fixed):
        """Play the first `fixed` events of `path`, and then every way to fill the rest of it.

        Returns how many sequences it tried, and the length of the one that broke a law, or 0.
        """
        _ = digest
        book, depth, tried = books[0], 0, 0
        while True:
            _play(program, state, book, sent, path[depth])
            tried += depth >= fixed
            if book.fault:
                return tried, depth + 1
            if depth + 1 < len(path):
                depth += 1
                if depth >= fixed:
                    _copy(saved[depth], memory)
                    path[depth] = 0
                continue
            while depth >= fixed and path[depth] == len(EVENTS) - 1:
                depth -= 1
            if depth < fixed:
                return tried, 0
            path[depth] += 1
            _copy(memory, saved[depth])

    return walk


def _arguments(path, fixed):
    """All that a step changes lies in one block of memory, so that it is quick to restore.

    The ring of hashes need not be restored: it only grows, and its length is in that block.
    """
    rig = rigs.engine(limit=rigs.boundary("x"))
    arrays = rig.state._asdict() | {"books": np.zeros(1, BOOK), "sent": np.zeros(RECENT + 3, SENT)}
    sizes = {name: -(-each.nbytes // 8) for name, each in arrays.items()}
    del sizes["frame"]
    sizes.pop("seen", None)
    memory, start = np.zeros(sum(sizes.values()), np.uint64), 0
    for name, size in sizes.items():
        view = memory[start : start + size].view(np.uint8)[: arrays[name].nbytes]
        view[:] = arrays[name].view(np.uint8)
        arrays[name], start = view.view(arrays[name].dtype), start + size
    books, sent = arrays.pop("books"), arrays.pop("sent")
    books["shot"], books["use"] = OLD_SHOT + 1, 1
    saved = np.zeros((len(path), len(memory)), np.uint64)
    return rig.program, type(rig.state)(**arrays), books, sent, memory, saved, np.array(path), fixed


@cache
def compiled():
    return entry_point(walker(), *_arguments([0, 0], 1))


def search(start, depth, walk=None, first=()):
    """How many sequences of up to `depth` events keep the laws. Raises with the shortest that does
    not. They all begin with the events `first`."""
    prelude = [*range(-OLD_FRAMES, 0), SILENCE, *STARTS[start]]
    for length in range(len(first), depth + 1):
        path = [*prelude, *first, *[0] * (length - len(first))]
        arguments = _arguments(path, len(prelude) + len(first))
        with np.errstate(all="ignore"):  # In plain Python, NumPy reports that the hashes wrap.
            tried, broken = (walk or compiled())(*arguments)
        if broken:
            played = arguments[-2][len(prelude) if broken > len(prelude) else 0 : broken]
            events = "; ".join(EVENTS[event] for event in played if event >= 0)
            raise AssertionError(f"{FAULTS[arguments[2][0].fault]}. From {start}: {events}.")
    return tried


def soak():
    """Seven events from three phases, and six from the others."""
    began, _ = time.monotonic(), compiled()
    jobs = [
        (start, 7 if start in ("ARMED", "ALARMED", "ENDED") else 6, None, [event])
        for start in STARTS
        for event in range(len(EVENTS))
    ]
    with ThreadPoolExecutor(2) as pool:
        tried = sum(pool.map(lambda job: search(*job), jobs))
    sys.stdout.write(f"{tried:,} sequences kept the laws, in {time.monotonic() - began:.0f} s.\n")


if __name__ == "__main__":
    soak()
