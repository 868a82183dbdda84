"""The arrays that hold an engine. Their types never depend on the machine or the models."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rtpredict.physics.formulas import FEATURES
from rtpredict.spec.quantities import PARAMETERS, ingredients
from rtpredict.spec.shot import Floats
from rtpredict.spec.signals import SIGNALS

Record = Any  # One element of an array of the types below.
Records = NDArray[Any]

# The first slots of `Core.values`. Further signals and trends that models name come after them.
FIXED_SLOTS = ingredients([*SIGNALS, *PARAMETERS, *FEATURES])

TIME_SLACK = 0.05  # Of a period, on each limit in time: float32 times and jitter stay within it.

MAX_SEPARATION = 5  # Periods between the two crossings of the two-step rule.

HELD, FILTERED, SLOPE = range(3)  # What a channel gives.


def _record(**fields: str) -> np.dtype[Any]:
    # `np.record` gives fields as attributes under NUMBA_DISABLE_JIT=1 too.
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


ENVELOPE = _record(shot="i8", seq="i8", time="f8", armed="i1", last="?")

# One signal or trend.
CHANNEL = _record(
    source="u4",  # A row of the samples, or for the trend of a feature, a slot of the values.
    slot="u4",
    gives="u1",
    signless="?",
    low="f8",
    high="f8",
    max_age="f8",  # s
    constant="f8",  # Given until the shot sends the signal. NaN for none.
    rate="f8",  # 1/s at which the filter forgets.
    gain="f8",  # The weight of the filter's level against a new sample.
    # From here on, of the live shot.
    sent="?",
    rejected="f8",  # The latest sample, if it was implausible, and else NaN.
    count="i8",  # Samples since the start, or since it expired.
    time="f8",  # Of the newest sample.
    newest="f8",
    older="f8",
    confirmed="f8",  # The median of the last three samples.
    confirmed_slope="f8",
    level="f8",  # The filter over confirmed samples, as it stood when the newest arrived.
    lag="f8",  # s by which `level` would trail a ramp.
)

# One input of a detector. It is scaled as (value − offset) × scale, or has the exponent `scale`.
TERM = _record(slot="u4", offset="f8", scale="f8")

# `weights`, `reads` and `writes` are where it starts in `Core.weights` and `Core.units`.
LAYER = _record(inputs="u4", width="u4", weights="u4", reads="u4", writes="u4")

DETECTOR = _record(
    perceptron="?",
    relu="?",
    advisory="?",
    first_term="u4",
    end_term="u4",
    first_layer="u4",
    end_layer="u4",
    first_unit="u4",
    log_threshold="f8",  # The logarithm of the raw output at which the score is 1.
    time_constant="f8",  # s
    # From here on, of the live shot.
    asserted="?",
    previous_score="f8",  # The last armed evaluation.
    previous_time="f8",
)

MEMORY = _record(
    period="f8",  # s
    min_current="f8",  # A
    level_time="f8",  # s
    first_feature_channel="u4",
    # The last accepted frame.
    live="?",
    ended="?",  # It said `last`.
    shot="i8",
    seq="i8",
    time="f8",
    previous_time="f8",  # Of the frame before it.
    long_steps="i8",  # In a row, each too long for the two-step rule.
    # The run of frames that were out of place.
    strays="i8",
    stray_shot="i8",
    stray_time="f8",
    stray_start="f8",
    stray_armed="?",  # Whether any of them said `armed`.
    # Arming.
    armed="?",
    armed_time="f8",  # Of the last armed frame.
    low_currents="i8",
    level_current="f8",
    level_since="f8",
    # The latch.
    latched="?",
    alarm_detector="i8",
    first_crossing="f8",
    # Totals.
    accepted="i8",
    ignored="i8",
    lost="i8",
    shots="i8",
)

# `raised` marks the frame in which the alarm was asserted, by `detector`.
OUTCOME = _record(accepted="?", state="i1", armed="?", raised="?", detector="i1")
EVALUATION = _record(state="i1", score="f8", time_to_disruption="f8")


class Core(NamedTuple):
    memory: Records  # One MEMORY.
    channels: Records
    detectors: Records
    terms: Records
    layers: Records
    weights: Floats  # For each layer: its biases, then the weights from each input in turn.
    units: Floats  # For each detector: its terms, then each layer's outputs.
    values: Floats  # Every quantity in the current frame.


class Rows(NamedTuple):
    """Frames, with room for their results. Live there is one row, and offline a whole shot."""

    envelopes: Records
    samples: Floats  # [signal, row]
    outcomes: Records
    evaluations: Records  # [row, detector]
    values: Floats  # [row, slot], or without rows if they are not wanted.
