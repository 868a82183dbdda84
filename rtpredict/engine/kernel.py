"""The path of a frame through the compiled engine."""

from collections.abc import Callable
from math import isnan, nan
from typing import Any

from rtpredict.engine import alarm, channels, detectors, sequence
from rtpredict.engine.features import derive
from rtpredict.engine.jit import SOURCE_DIGEST, entry_point, kernel
from rtpredict.engine.layout import FIXED_SLOTS, Core, Rows
from rtpredict.spec.messages import IDLE, INVALID, OK
from rtpredict.spec.shot import Floats

IP = FIXED_SLOTS.index("ip")  # Signals come first, so this is its row, channel and slot.


@kernel
def _start_shot(core: Core) -> None:
    alarm.disarm(core.memory[0])
    alarm.release(core.memory[0], core.detectors)
    for channel in core.channels:
        channels.forget(channel)


@kernel
def _step_back(core: Core, time: float) -> None:
    """Put a frame that was stamped too late back before this one."""
    before = time - core.memory[0].period
    for channel in core.channels:
        channel.time = min(channel.time, before)
    for detector in core.detectors:
        detector.previous_time = min(detector.previous_time, before)


@kernel
def _update_values(core: Core, rows: Rows, row: int, time: float) -> None:
    values, split = core.values, core.memory[0].first_feature_channel
    for channel in core.channels[:split]:
        values[channel.slot] = channels.update(channel, rows.samples[channel.source, row], time)
    derive(values)
    for channel in core.channels[split:]:
        slope = channels.update(channel, values[channel.source], time)
        # A feature's signals are held already, so its trend is not held a second time.
        values[channel.slot] = nan if isnan(values[channel.source]) else slope


@kernel
def step(core: Core, rows: Rows, row: int) -> None:
    memory, frame, outcome = core.memory[0], rows.envelopes[row], rows.outcomes[row]
    place = sequence.admit(memory, frame)
    outcome.accepted = place != sequence.IGNORED
    if not outcome.accepted:
        return
    if place == sequence.NEW_SHOT:
        _start_shot(core)
    elif place == sequence.STEP_BACK:
        _step_back(core, frame.time)
    elif memory.latched and alarm.latch_expired(memory, frame.time) and not memory.armed:
        alarm.release(memory, core.detectors)
    _update_values(core, rows, row, frame.time)
    alarm.arm(memory, frame, rows.samples[IP, row], core.channels[IP])

    was_latched = memory.latched
    # Frames that keep coming too far apart could never assert, so they give no protection.
    state = IDLE if not memory.armed else INVALID if memory.long_steps >= 2 else OK
    for index, detector in enumerate(core.detectors):
        evaluation = rows.evaluations[row, index]
        detectors.evaluate(core, detector, evaluation)
        evaluation.state = alarm.judge(memory, detector, index, evaluation.score, frame.time)
        if not (detector.advisory and evaluation.state == INVALID):
            state = max(state, evaluation.state)
    outcome.state, outcome.armed = state, memory.armed
    outcome.raised, outcome.detector = memory.latched and not was_latched, memory.alarm_detector
    if len(rows.values):
        for slot, value in enumerate(core.values):
            rows.values[row, slot] = value


def compile_steps(core: Core, rows: Rows, digest: str = SOURCE_DIGEST) -> Callable[..., Any]:
    def steps(core: Core, rows: Rows) -> None:
        _ = digest
        for row in range(len(rows.envelopes)):
            step(core, rows, row)

    return entry_point(steps, core, rows)


def compile_attribution(core: Core, digest: str = SOURCE_DIGEST) -> Callable[..., Any]:
    def attribution(core: Core, shares: Floats) -> None:
        _ = digest
        for detector in core.detectors:
            detectors.attribute(core, detector, shares)

    return entry_point(attribution, core, core.units)
