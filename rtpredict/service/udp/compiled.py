"""The loop's `Steps` over UDP, which are compiled with it into one function without the GIL.

They allocate nothing, take no lock and never wait for another thread.
"""

from select import POLLIN
from socket import MSG_DONTWAIT, MSG_TRUNC
from time import CLOCK_MONOTONIC, CLOCK_REALTIME
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rtpredict.engine.engine import IS_NEXT_SHOT, ON_FRAME, ON_SILENCE
from rtpredict.engine.frames.order import is_well_formed
from rtpredict.engine.jit import caller_by_address, kernel
from rtpredict.engine.program import Program
from rtpredict.engine.records import VERDICT, Record, Records, record
from rtpredict.engine.state import State
from rtpredict.service.contention import NAP, SPIN
from rtpredict.service.loop import NOTHING
from rtpredict.service.udp import system
from rtpredict.wire.udp.datagrams import QUESTION

WARMUP_INTERVAL = 0.00017
YIELD_TIME = 0.00002  # s
NAP_TIME = 0.0005  # s, which a frame cuts short.
SHORT_WAIT = 0.0001  # s, which is not worth a system call to know it better.

# Numba takes plain numbers as constants, but not the members of an enum.
_NO_WAIT, _TRUE_SIZE = int(MSG_DONTWAIT), int(MSG_TRUNC)
_VERDICT_BYTES = VERDICT.itemsize
_QUESTION, _QUESTION_BYTES = int.from_bytes(QUESTION, "little"), len(QUESTION)
_call_at = caller_by_address()
_SOCKADDR = "(128,)u1"

Bytes = NDArray[np.uint8]
Spans = NDArray[np.intp]  # A row for each piece of memory: its address and its size.

# One of these lasts as long as the service.
LINK = record(
    # These are fixed at the start.
    frames_socket="i4",
    address_offset="i4",  # Of the host's address within a `sockaddr`.
    frame_bytes="i8",
    answer="i8",  # The address of the engine's code.
    # The loop writes these.
    core="i4",
    foreign="i8",  # Datagrams from hosts that are not allowed.
    foreign_source=_SOCKADDR,  # Of the latest of them.
    malformed="i8",
    malformed_size="i8",  # This and the next are of the latest of those.
    malformed_layout="u4",
    made_up="i8",  # Which frame is next.
    # The arguments of system calls.
    source=_SOCKADDR,
    source_size="(1,)u4",
    time="(2,)i8",
    polled="(2,)i4",
)
OUTLET = record(socket="i4", refused_at="f8")  # s, when a verdict last could not be sent.


class Port(NamedTuple):
    """The first three last as long as the service, and the rest belong to one set-up."""

    link: Records
    inbox: Records  # One FRAME.
    allowed: Bytes  # A row for each host that may send frames. With none, any may.
    description: Bytes
    made_up: Bytes  # A row for each frame.
    hot: Spans
    times: NDArray[np.float64]  # This and the next three are the ring's.
    parts: Spans
    rows: Bytes
    counts: NDArray[np.int64]


class Side(NamedTuple):
    program: Program
    state: State
    inlet: NDArray[np.int32]  # One socket.
    outlets: Records


@kernel
def clock(port: Port) -> float:
    return system.clock(CLOCK_MONOTONIC, port.link[0].time)


@kernel
def receive(port: Port, side: Side) -> int:
    link = port.link[0]
    link.source_size[0] = len(link.source)
    size: int = system.recvfrom(
        side.inlet[0],
        port.inbox.ctypes.data,
        link.frame_bytes,
        _NO_WAIT | _TRUE_SIZE,
        link.source.ctypes.data,
        link.source_size.ctypes.data,
    )
    return size


@kernel
def receive_made_up(port: Port, side: Side, send_one: bool) -> int:
    """The private socket is connected to itself."""
    if not send_one:
        return NOTHING
    system.keep_cached(port.hot)
    receive(port, side)  # The verdict of the frame before.
    link = port.link[0]
    frame, link.made_up = port.made_up[link.made_up], (link.made_up + 1) % len(port.made_up)
    system.sendto(side.inlet[0], frame.ctypes.data, len(frame), _NO_WAIT, 0, 0)
    return receive(port, side)


@kernel
def _source_is_allowed(port: Port) -> bool:
    source = port.link[0].source.ctypes.data + port.link[0].address_offset
    for allowed in port.allowed:
        if system.memcmp(source, allowed.ctypes.data, len(allowed)) == 0:
            return True
    return len(port.allowed) == 0


@kernel
def load(port: Port, side: Side, size: int) -> bool:
    """This also deals with a datagram from another host, and with a client's question."""
    link, frame, source = port.link[0], side.state.frame[0], port.link[0].source
    is_live = side.inlet[0] == link.frames_socket
    if not _source_is_allowed(port) and is_live:
        system.memcpy(link.foreign_source.ctypes.data, source.ctypes.data, len(source))
        link.foreign += 1
        return False
    if size == _QUESTION_BYTES and port.inbox[0].layout == _QUESTION:
        text, length = port.description.ctypes.data, len(port.description)
        system.sendto(
            side.inlet[0], text, length, _NO_WAIT, source.ctypes.data, link.source_size[0]
        )
        return False
    system.memcpy(side.state.frame.ctypes.data, port.inbox.ctypes.data, link.frame_bytes)
    layout = side.program.settings[0].layout
    if size != link.frame_bytes or not is_well_formed(frame, layout):
        link.malformed_size, link.malformed_layout = size, frame.layout
        link.malformed += is_live  # The private socket may give a verdict that came late.
        frame.layout = layout ^ 1  # So that the engine refuses it, and can say why.
    return True


@kernel
def _ask_engine(port: Port, side: Side, event: int, seconds: float, waited: float) -> bool:
    return bool(_call_at(port.link[0].answer, side.program, side.state, event, seconds, waited))


@kernel
def starts_next_shot(port: Port, side: Side) -> bool:
    return _ask_engine(port, side, IS_NEXT_SHOT, 0.0, 0.0)


@kernel
def waited(port: Port, at_most: float) -> float:
    """Linux stamps each datagram by the wall clock. If that was stepped, the bound stands."""
    link = port.link[0]
    if at_most < SHORT_WAIT:
        return at_most
    if system.ioctl(link.frames_socket, system.SIOCGSTAMPNS, link.time.ctypes.data):
        return at_most
    came_at = link.time[0] + 1e-9 * link.time[1]
    stamped = system.clock(CLOCK_REALTIME, link.time) - came_at
    return float(stamped) if 0 <= stamped < at_most else at_most


@kernel
def _send_verdict(port: Port, side: Side) -> None:
    verdict = side.state.verdict.ctypes.data
    for outlet in side.outlets:
        if system.sendto(outlet.socket, verdict, _VERDICT_BYTES, _NO_WAIT, 0, 0) < 0:
            # The error is usually that of an earlier datagram, which found no receiver.
            system.sendto(outlet.socket, verdict, _VERDICT_BYTES, _NO_WAIT, 0, 0)
            outlet.refused_at = clock(port)


@kernel
def answer(port: Port, side: Side, now: float, waited: float) -> bool:
    if not _ask_engine(port, side, ON_FRAME, now, waited):
        return False
    _send_verdict(port, side)
    return True


@kernel
def beat(port: Port, side: Side, silence: float) -> None:
    _ask_engine(port, side, ON_SILENCE, silence, 0.0)
    _send_verdict(port, side)


@kernel
def keep(port: Port, side: Side, received_at: float, sent_at: float) -> None:
    port.times[0], port.times[1] = received_at, sent_at
    address = np.intp(port.rows[port.counts[0] % len(port.rows)].ctypes.data)
    for part in port.parts:
        address = system.memcpy(address, part[0], part[1]) + part[1]
    system.fence()
    port.counts[0] += 1
    system.fence()
    port.link[0].core = system.sched_getcpu()


@kernel
def pause(port: Port, control: Record, way: int, now: float, until: float) -> None:
    link = port.link[0]
    if way != SPIN:
        seconds = NAP_TIME if way == NAP else max(until - now, 0.0)  # It is under a second.
        link.polled[0], link.polled[1] = link.frames_socket, POLLIN
        link.time[0], link.time[1] = 0, int(seconds * 1e9)
        system.ppoll(link.polled.ctypes.data, 1, link.time.ctypes.data, 0)
    elif now < control.accepted_at + WARMUP_INTERVAL or now < control.warmed_at + YIELD_TIME:
        # With no core idle, Linux may wake a peer on this one. A turn that yields is slower, so
        # between slow frames only the first turns after each answer do.
        system.sched_yield()
