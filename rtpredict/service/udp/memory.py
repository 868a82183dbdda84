"""The memory that the compiled loop shares with the thread that reports on it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rtpredict.engine.records import Records, record

Bytes = NDArray[np.uint8]

# One of these lasts as long as the service.
CONTROL = record(
    # These are fixed at the start.
    frames_socket="i4",
    alarms_socket="i4",
    private_socket="i4",  # It is connected to itself, for warm-up frames.
    address_offset="i4",  # Of the host's address within a `sockaddr`.
    frame_bytes="i8",
    answer="i8",  # The address of the engine's code.
    # Python writes these.
    way="i4",  # How to wait during a shot: see contention.py.
    stop="?",
    switch="?",  # True while another set-up waits to take over.
    # The loop writes the rest.
    core="i4",
    accepted_at="f8",  # s, on the monotonic clock.
    published_at="f8",
    refused_at="f8",  # When a verdict last could not be sent.
    foreign="i8",  # Datagrams from hosts that are not allowed.
    foreign_source="(128,)u1",  # The `sockaddr` of the latest of them.
    malformed="i8",
)

# The loop writes one of these to the ring for each datagram and each heartbeat.
ACCEPTED, IGNORED, MALFORMED, HEARTBEAT = range(4)
EVENT = record(
    kind="i4",
    size="i4",  # Of the datagram.
    clock="f8",  # s: when the frame arrived. For a heartbeat, the length of the silence.
    answered_at="f8",
)

# Events since this set-up took over. While the two differ, the loop is changing the engine's state.
PROGRESS = record(begun="i8", finished="i8")


class Shared(NamedTuple):
    """All but `control` belong to one set-up."""

    control: Records
    progress: Records
    events: Records  # The ring. The loop never waits for its reader, and overwrites the oldest.
    frames: Bytes  # A row for each event.
    allowed: Bytes  # A row for each host that may send frames. With none, any may.
    description: Bytes
    warmup_frames: Bytes
    hot: NDArray[np.intp]  # The start and the end of each piece of memory to keep in the cache.
    # The arguments of system calls.
    source: Bytes
    source_size: NDArray[np.uint32]
    time: NDArray[np.int64]
    polled: NDArray[np.int32]
