"""What a run changes: the shot, the latch, the filters and the counters."""

from typing import NamedTuple

import numpy as np

from rtpredict.engine.program import Program
from rtpredict.engine.records import FRAME, VERDICT, Records, record
from rtpredict.spec.shot import Floats

# These outlast a change of the set-up.
TOTALS = record(
    instance="u8", accepted="i8", ignored="i8", lost="i8", shots="i8", alarms="i8", messages="i8"
)

# Only transitions.py writes this.
SHOT = record(
    phase="u1",
    armed_time="f8",  # s, of the last armed frame.
    low_currents="i8",  # Successive samples below the minimum.
    level_current="f8",  # A, and when the current first reached it.
    level_since="f8",
)

# Only sequence.py writes this.
SEQUENCE = record(
    shot="i8",  # This and the next two are of the last accepted frame.
    seq="i8",
    time="f8",
    previous_time="f8",  # s, of the accepted frame before that.
    long_steps="i8",  # Successive steps that were too long for the two-step rule.
    strays="i8",  # Successive frames that were out of place, and follow one another.
    stray_shot="i8",
    stray_time="f8",  # s, of the latest of them.
    stray_start="f8",  # s, of the first of them.
    stray_armed="?",  # True if any frame since the last accepted one said `armed`.
)

CHANNEL_STATE = record(
    sent="?",  # True once the shot has sent a number for it.
    fresh="?",  # True if this frame brought a sample.
    rejected="f8",  # The latest sample if it was implausible, and else NaN.
    count="i8",  # Samples since the shot began, or since the channel expired.
    time="f8",  # s, of the newest sample.
    step="f8",  # s from the sample before to the newest.
    newest="f8",
    older="f8",
    confirmed="f8",  # The median of the last three samples.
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
    latched="?",
    first_crossing="f8",  # s, while it is latched.
    second_crossing="f8",
)


class State(NamedTuple):
    frame: Records  # One FRAME, which the caller fills before each step.
    verdict: Records  # One VERDICT: the answer to the latest frame or silence.
    totals: Records
    shot: Records
    sequence: Records
    channels: Records
    filters: Records
    detectors: Records
    values: Floats  # Every quantity in the current frame.
    activations: Floats  # Each detector's inputs, and the outputs of each of its operators.


def new_state(program: Program, instance: int = 0) -> State:
    """The state before any frame."""
    settings = program.settings[0]
    state = State(
        frame=np.zeros(1, FRAME),
        verdict=np.zeros(1, VERDICT),
        totals=np.zeros(1, TOTALS),
        shot=np.zeros(1, SHOT),
        sequence=np.zeros(1, SEQUENCE),
        channels=np.zeros(len(program.channels), CHANNEL_STATE),
        filters=np.zeros(len(program.filters), FILTER_STATE),
        detectors=np.zeros(len(program.detectors), DETECTOR_STATE),
        values=program.weights[: settings.values].copy(),
        activations=np.zeros(settings.activations),
    )
    state.totals["instance"] = instance
    verdict, detectors = state.verdict[0], program.detectors
    verdict.layout = state.frame[0].layout = settings.layout
    verdict.setup_id = settings.setup_id
    verdict.mitigation_time, verdict.detectors = settings.mitigation_time, len(detectors)
    verdict.detector_flags[: len(detectors)] = detectors["flags"]
    verdict.detector_name[: detectors["name"].size] = detectors["name"].ravel()
    state.frame["samples"] = state.sequence["time"] = verdict.time = np.nan
    state.channels["time"] = state.channels["rejected"] = np.nan
    return state
