"""The frame that the kernel reads and the verdict that it writes, each of one fixed layout.

Both are little-endian, with every field naturally aligned and no hidden padding. No change of
models alters them. Dictionaries, datagrams and traces are all made from these two records.
"""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rtpredict.spec.messages import MAX_DETECTORS, MAX_SIGNALS

Record = Any  # One element of an array of records.
Records = NDArray[Any]


def record(**fields: str) -> np.dtype[Any]:
    # `np.record` gives the fields as attributes in plain Python too.
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


def layout_id(signals: Sequence[str]) -> int:
    """The `layout` of frames that carry these signals, in this order."""
    return zlib.crc32(",".join(signals).encode())


FRAME = record(
    layout="<u4",
    armed="i1",  # 1, 0, or −1 for not said.
    last="u1",
    test="u1",
    zero="u1",
    shot="<i8",
    seq="<i8",
    time="<f8",  # s
    samples=f"({MAX_SIGNALS},)<f8",  # NaN for no new sample. A datagram ends after its last signal.
)

_BY_DETECTOR = f"({MAX_DETECTORS},)"  # In the order of the set-up. The entries after those are 0.

NAME_BYTES = 24  # With these the verdict still fits in one Ethernet packet.
ADVISES, REQUESTS, PREDICTS_TIME, LIMITS_DENSITY = 1, 2, 4, 8  # A detector's flags.

# A number that is missing is NaN.
VERDICT = record(
    layout="<u4",
    state="u1",  # An index into `STATES`.
    heartbeat="u1",
    armed="u1",
    test="u1",
    shot="<i8",  # This and the next two are of the last accepted frame.
    seq="<i8",
    time="<f8",  # s. NaN before the first frame.
    instance="<u8",
    setup_id="<u8",
    message="<i8",  # Counts verdicts and heartbeats, so that a receiver can order them.
    frame_age="<f8",  # s
    mitigation_time="<f8",  # s
    ready="u1",
    live="u1",  # 1 while a shot is under way.
    reason="u1",  # An index into `REASONS`.
    detectors="u1",  # How many there are.
    requests="<u2",  # Bit n is set while detector n has a latched request.
    alarm_detector="i1",  # −1 while there is no alarm.
    alarm_in_time="i1",  # 1, 0, or −1 if the detector predicts no time.
    alarm_test="<u4",  # 1 if the frame that raised the alarm was marked `test`.
    alarm_number="<u4",  # Counts the alarms of this instance. 0 while there is no alarm.
    alarm_model="<u8",  # The hash of the model that raised it.
    alarm_time_to_disruption="<f8",  # s, as it was predicted when the alarm was raised.
    other_shot="<i8",  # Of the second source, if that is the reason.
    # s. In an alarm, how late its frame was known to be. Otherwise the step between frames, or
    # their delay, if that is the reason.
    reason_time="<f8",
    score=f"{_BY_DETECTOR}<f8",
    time_to_disruption=f"{_BY_DETECTOR}<f8",  # s
    density_limit=f"{_BY_DETECTOR}<f8",  # m⁻³
    first_crossing=f"{_BY_DETECTOR}<f8",  # s. The two crossings of a detector that has latched.
    second_crossing=f"{_BY_DETECTOR}<f8",
    detector_state=f"{_BY_DETECTOR}u1",
    detector_flags=f"{_BY_DETECTOR}u1",  # A sum of those above.
    detector_name=f"({MAX_DETECTORS * NAME_BYTES},)u1",  # UTF-8, cut short or padded with zeros.
    signal_status=f"({MAX_SIGNALS},)u1",  # Indices into `STATUSES`, in the order of the samples.
)
