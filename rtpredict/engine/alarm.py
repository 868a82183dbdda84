"""Arming, the two-step rule and the latch."""

from math import isnan, nan

from rtpredict.engine.channels import MIN_SAMPLES
from rtpredict.engine.jit import kernel
from rtpredict.engine.layout import MAX_SEPARATION, TIME_SLACK, Record, Records
from rtpredict.spec.messages import ALARM, IDLE, INVALID, LATCH_TIME, OK, WARNING, WARNING_SCORE
from rtpredict.spec.shot import UNSAID

LEVEL_RISE = 1.01  # A current that has not risen by this factor for a while has levelled off.


@kernel
def release(memory: Record, detectors: Records) -> None:
    memory.latched = False
    for detector in detectors:
        detector.asserted = False
        detector.previous_score = detector.previous_time = nan


@kernel
def disarm(memory: Record) -> None:
    memory.armed = False
    memory.low_currents = 0
    memory.level_current, memory.level_since = 0.0, nan


@kernel
def arm(memory: Record, frame: Record, sample: float, ip: Record) -> None:
    """`sample` is the current as sent, since a current of zero is too low and not missing."""
    if abs(sample) <= ip.high:
        low = abs(sample) < memory.min_current
        memory.low_currents = memory.low_currents + 1 if low else 0
        current = ip.confirmed if ip.count >= MIN_SAMPLES and memory.low_currents < 2 else 0.0
        if current < memory.min_current or current > LEVEL_RISE * memory.level_current:
            memory.level_current, memory.level_since = current, frame.time
        level_for = frame.time - memory.level_since + TIME_SLACK * memory.period
        if memory.low_currents >= 2:
            memory.armed = False
        elif not low and current >= memory.min_current and level_for >= memory.level_time:
            memory.armed = True
    if frame.armed != UNSAID:
        memory.armed = frame.armed == 1
    if memory.armed:
        memory.armed_time = frame.time


@kernel
def latch_expired(memory: Record, time: float) -> bool:
    return bool(time - memory.armed_time >= LATCH_TIME - TIME_SLACK * memory.period)


@kernel
def sustain(detector: Record, score: float, armed: bool, time: float, period: float) -> float:
    """The level that this evaluation and the one before both reach, or NaN if they are no pair.

    The detector asserts when that is above 1.
    """
    if not armed and score < 1:
        detector.previous_score = nan
    if not armed or isnan(score):
        return nan
    recent = time - detector.previous_time <= (MAX_SEPARATION + TIME_SLACK) * period
    previous: float = detector.previous_score if recent else nan
    if score != 1:  # Exactly 1 is neither a crossing nor a fall between two.
        detector.previous_score, detector.previous_time = score, time
    return nan if isnan(previous) else min(previous, score)


@kernel
def judge(memory: Record, detector: Record, index: int, score: float, time: float) -> int:
    """One detector's state. The first to assert sets the latch."""
    first_crossing = detector.previous_time
    if sustain(detector, score, memory.armed, time, memory.period) > 1 and not detector.advisory:
        detector.asserted = True
        if not memory.latched:
            memory.latched = True
            memory.alarm_detector, memory.first_crossing = index, first_crossing
    if detector.asserted:
        return ALARM
    if not memory.armed:
        return IDLE
    if isnan(score):
        return INVALID
    return WARNING if score >= WARNING_SCORE else OK
