"""What a set-up fixes, as arrays. Their types never depend on the machine or the models."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rtpredict.engine.records import NAME_BYTES, Records, record
from rtpredict.physics.formulas import FEATURES
from rtpredict.spec.limits import MAX_FILLS
from rtpredict.spec.messages import MAX_DETECTORS
from rtpredict.spec.shot import Floats

Integers = NDArray[np.int32]
Singles = NDArray[np.float32]

TIME_SLACK = 0.05  # Of a period, on each limit in time: float32 times and jitter stay within it.
ARMING_METHODS = ("current", "window", "reference", "energy")
FOR_ARMING = 1 << MAX_DETECTORS  # In `users`, beside a bit for each detector.
MAX_ARGUMENTS = max(len(feature.arguments) for feature in FEATURES.values())

SETTINGS = record(
    layout="u4",
    signals="u4",  # Samples in a frame.
    setup_id="u8",
    period="f8",  # s
    mitigation_time="f8",  # s
    arming="u1",  # An index into `ARMING_METHODS`.
    min_current="f8",  # A
    level_time="f8",  # s
    window_start="f8",  # s
    window_end="f8",
    min_energy="f8",  # J
    tripping="u4",  # Bit n is set if detector n raises the alarm.
    trip_score="f8",  # 1, but for an engine that only keeps the code of an alarm warm.
    current_channel="u4",  # The channel of `ip`, and of the other signal that the arming reads.
    arming_channel="u4",
    signal_channels="u4",  # How many. The channels after these hold features.
    signal_filters="u4",  # The same for the filters.
    values="u4",  # The lengths of these three arrays of the state.
    activations="u4",
    sums="u4",
)

# A channel takes and holds the samples of a signal, or of a feature whose trend is wanted.
CHANNEL = record(
    source="u4",  # Where its samples are: in the frame, or for a feature, in the values.
    slot="u4",  # Where its value goes.
    shown="?",  # False if only an adviser reads it.
    standard="?",  # True for the profile's own channel of a signal that the arming reads.
    votes="?",  # True if it also shows whether there is a plasma.
    signless="?",  # This and the next two are as in `spec.signals.Signal`.
    shot_sign="?",
    dips="?",
    saturates_low="?",  # Each is true on the dangerous side, and both are if it has none.
    saturates_high="?",
    low="f8",  # The plausible range.
    high="f8",
    floor="f8",  # The same, with the dangerous side open.
    ceiling="f8",
    fills=f"({MAX_FILLS},)f4",  # Padded with NaN.
    highest_fill="f4",
    interval="f8",  # s between samples, or 0 if that is not stated.
    max_age="f8",  # s
    constant="f8",  # Its value until the shot sends the signal. NaN for none.
)

# A check holds a channel against the limits that shots have shown, or that the site has stated.
CHECK = record(
    channel="u4",
    users="u4",  # Bit n is set if detector n needs it.
    shown="?",  # False if only an adviser needs it.
    first="?",  # True for the first check of its signal that is shown.
    rests_at_zero="?",  # This and the rest are as in `spec.limits.Limits`.
    expires="?",
    usual_low="f8",
    usual_high="f8",
    interval="f8",  # s, or 0 if it is not stated.
    starting_size="f8",
    standstill="f8",  # s
    first_standstill="f8",
)

# A filter gives a channel's low-passed value, or its slope.
FILTER = record(
    channel="u4",
    slot="u4",
    gives_slope="?",
    confirmed="?",  # True for its output one sample ago, from confirmed samples only.
    rate="f8",  # 1/s at which it forgets.
    gain="f8",  # The weight of its level against a new sample.
    constant="f8",  # As for the channel.
)

# A feature is a formula of physics, or one operation of a derived input.
FEATURE = record(
    formula="u4",
    slot="u4",  # Where its value goes. The next slot counts its armed frames in range.
    arguments=f"({MAX_ARGUMENTS},)u4",
    users="u4",
    low="f8",
    high="f8",
    first_filter="u4",  # Its trends, which all read one channel.
    end_filter="u4",
)

# An operator reads some activations and writes others. Each pair of fields is a slice.
OPERATOR = record(
    code="u4",
    first_input="u4",
    end_input="u4",
    first_output="u4",
    end_output="u4",
    first_weight="u4",
    end_weight="u4",
    first_integer="u4",
    end_integer="u4",
)

DETECTOR = record(
    flags="u1",  # This and the next are as in the verdict.
    name=f"({NAME_BYTES},)u1",
    model="u8",
    inputs="u4",  # How many.
    first_slot="u4",  # In the integers: the slots of its inputs.
    first_activation="u4",  # Where its inputs are copied to.
    first_operator="u4",
    end_operator="u4",
)


class Program(NamedTuple):
    settings: Records  # One SETTINGS.
    channels: Records
    checks: Records
    filters: Records
    features: Records
    detectors: Records
    operators: Records
    weights: Floats  # The values before any frame, and then each operator's numbers.
    integers: Integers
    singles: Singles  # The weights of the layers that run in float32.
