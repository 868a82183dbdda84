"""What a run changes: the shot, the latch, the filters and the counters."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rtpredict.engine.program import Program, Singles
from rtpredict.engine.records import FRAME, VERDICT, Records, record
from rtpredict.spec.messages import ABSENT
from rtpredict.spec.shot import Floats

# These outlast a change of the set-up.
TOTALS = record(
    instance="u8", accepted="i8", ignored="i8", lost="i8", shots="i8", alarms="i8", messages="i8"
)

# Only transitions.py writes this.
SHOT = record(phase="u1", armed_time="f8")  # s, of the last armed frame.

# Only arming.py writes this.
ARMING = record(
    said="?",  # True once a frame of this shot has said `armed`.
    low_samples="i8",  # Successive samples of the current that were below the minimum.
    low_energies="i8",
    low_since="f8",  # s. NaN unless the current is below the minimum.
    tiny_energy_since="f8",  # s. NaN unless the energy is far too small for the current.
    lost_since="f8",  # s. NaN unless the current has vanished.
    lost_in_range="?",  # True if it is plausible all the same, so that no check doubts it.
    last_current="f8",  # A, confirmed.
    level_current="f8",  # A, and when the current first reached it.
    level_since="f8",
)

SEEN_FRAMES = 4096  # A copy of an older frame passes for a new one.

# Only order.py and copies.py write this.
ORDER = record(
    shot="i8",  # This and the next three are of the last accepted frame.
    seq="i8",
    time="f8",
    test="?",
    malformed="?",  # True if a frame since the last accepted one was not well formed.
    misplaced_armed="?",  # True if the `misplaced` frames seem to be of an armed plasma.
    misplaced="i8",  # New frames that were out of place since the last accepted one.
    strays="i8",  # The latest of them that follow one another.
    first_time="f8",  # s, of the shot's first accepted frame.
    rival_shot="i8",  # Of the latest stray, or of the live shot that this one displaced.
    rival_time="f8",  # s, of the latest stray.
    rival_age="i8",  # Frames accepted since then.
    turns="i8",  # How often the two sources have taken turns.
    seen="i8",  # Frames that have gone into the ring of hashes.
    seen_before_shot="i8",
)

# Only cadence.py writes this. Its times are in seconds.
CADENCE = record(
    clock="f8",  # Plasma time plus `offset`. Every age is measured by it.
    offset="f8",  # It grows when `time` steps back, so that the clock never does.
    step="f8",  # From the frame before.
    mean_step="f8",  # In periods.
    sampled="f8",  # The clock at the last frame whose samples were taken.
    arrival="f8",  # Of the last frame, on the caller's clock.
    lag="f8",  # By which the frames have fallen behind that clock.
    delay="f8",  # How late the last frame is known to be: by its lag, or by its wait in a queue.
)

HEALTH = record(
    doubted="u4",  # The `users` of each signal and feature that is not good.
    withheld="u4",  # The `users` of each that must not count.
    awaits_plasma="?",  # True if nothing can be plausible yet, so that arriving is enough.
    hung="?",  # True if it would be, but that no number changes.
    first_time="f8",  # s, of the shot's first frame.
)

# Its times are in seconds.
CHANNEL_STATE = record(
    # samples.py writes these.
    number="f8",  # The latest that the shot has sent, or NaN.
    sent_time="f8",
    rejected="?",  # True if that number was no measurement.
    established="?",  # True once it has counted while armed. It may then run past its range.
    votes="f8",  # It has the sign of this shot's samples.
    noise_time="f8",  # Of the latest number that showed no plasma.
    stirred_time="f8",  # Of the latest that was rejected, and differed from the one before.
    changed_time="f8",  # Of the first sample that had the newest value.
    values="i8",  # How many different ones it has had in a row.
    lives="(3,)f8",  # For which the values before the newest stood. 0 for the shot's first.
    # channels.py writes these.
    fresh="?",  # True if this frame brought a sample.
    count="i8",  # Samples since the shot began, or since the channel expired.
    time="f8",  # Of the newest sample.
    seen_time="f8",  # Of that sample, or of its latest repeat, which samples.py notes.
    step="f8",  # From the sample before to the newest.
    newest="f8",
    older="f8",
    confirmed="f8",  # The median of the last three samples.
    lowest="f8",  # Of the confirmed values in this shot.
    highest="f8",
)

# Only health.py writes this.
CHECK_STATE = record(
    status="u1",
    credit="i8",  # Armed frames in which it was usual, less the others. It stops at 1.
)

FILTER_STATE = record(
    level="f8",  # The filter over confirmed samples, as it stood when the newest arrived.
    lag="f8",  # s by which `level` would trail a ramp.
    slope="f8",  # Of the confirmed samples.
)

DETECTOR_STATE = record(
    time="f8",  # s, of this evaluation.
    evaluations="i8",  # Before this one, since the shot began or an input was missing.
    score="f8",  # This and the next two are written by the detector's last operator.
    time_to_disruption="f8",
    density_limit="f8",
    previous_score="f8",  # The last armed evaluation, for the two-step rule.
    previous_time="f8",
    warning="?",
    latched="?",
    first_crossing="f8",  # s, while it is latched.
    second_crossing="f8",
)


class State(NamedTuple):
    frame: Records  # One FRAME, which the caller fills before each step.
    verdict: Records  # One VERDICT: the answer to the latest frame or silence.
    totals: Records
    shot: Records
    arming: Records
    order: Records
    seen: NDArray[np.uint64]  # A ring, with a hash of each of the latest frames.
    cadence: Records
    health: Records
    channels: Records
    checks: Records
    filters: Records
    detectors: Records
    values: Floats  # Every quantity in the current frame.
    activations: Floats  # Each detector's inputs, and the outputs of each of its operators.
    sums: Singles  # Where a layer that runs in float32 works. Nothing in it outlasts that layer.


def new_state(program: Program, instance: int = 0) -> State:
    """The state before any frame."""
    settings = program.settings[0]
    state = State(
        frame=np.zeros(1, FRAME),
        verdict=np.zeros(1, VERDICT),
        totals=np.zeros(1, TOTALS),
        shot=np.zeros(1, SHOT),
        arming=np.zeros(1, ARMING),
        order=np.zeros(1, ORDER),
        seen=np.zeros(SEEN_FRAMES, np.uint64),
        cadence=np.zeros(1, CADENCE),
        health=np.zeros(1, HEALTH),
        channels=np.zeros(len(program.channels), CHANNEL_STATE),
        checks=np.zeros(len(program.checks), CHECK_STATE),
        filters=np.zeros(len(program.filters), FILTER_STATE),
        detectors=np.zeros(len(program.detectors), DETECTOR_STATE),
        values=program.weights[: settings.values].copy(),
        activations=np.zeros(settings.activations),
        sums=np.zeros(settings.sums, np.float32),
    )
    state.totals["instance"] = instance
    verdict, detectors = state.verdict[0], program.detectors
    verdict.layout = state.frame[0].layout = settings.layout
    verdict.setup_id = settings.setup_id
    verdict.mitigation_time, verdict.detectors = settings.mitigation_time, len(detectors)
    verdict.detector_flags[: len(detectors)] = detectors["flags"]
    verdict.detector_name[: detectors["name"].size] = detectors["name"].ravel()
    state.frame["samples"] = state.order["time"] = verdict.time = np.nan
    state.channels["time"] = state.channels["number"] = state.detectors["score"] = np.nan
    state.checks["status"] = verdict.signal_status[:] = ABSENT
    return state
