"""Waits for a frame, and answers it, as one compiled function that calls libzmq.

Ten milliseconds of idleness cost far more than the arithmetic does. So while it waits, it answers
made-up frames on a second engine, whose verdicts go nowhere. They come over a private socket, since
libzmq's I/O thread and the kernel's socket code cool too, and account for most of the delay.
"""

import ctypes
import sys
from collections.abc import Callable
from math import ceil
from typing import Any, NamedTuple

import numpy as np
import zmq
from llvmlite import binding
from numba import types
from numpy.typing import NDArray

from rtpredict.engine.engine import ON_FRAME
from rtpredict.engine.frames.order import is_well_formed
from rtpredict.engine.jit import entry_point, kernel
from rtpredict.engine.program import Program
from rtpredict.engine.records import Records, record
from rtpredict.engine.state import State
from rtpredict.service import system
from rtpredict.service.contention import NAP, SLEEP, SPIN
from rtpredict.service.reloading import starts_next_shot
from rtpredict.service.zmq.decoding import Bytes, decode
from rtpredict.service.zmq.encoding import Encoder, encode
from rtpredict.wire.zmq.codec import MAX_FRAME_BYTES
from rtpredict.wire.zmq.link import POLLIN, RCVMORE

WARMUP_INTERVAL = 0.00023  # s. It divides no usual period, so the two never stay in step.
NAP_TIME = 0.001  # s, which a frame cuts short.

# How far it got with a message. Python does the rest of the first two.
NOTHING, RECEIVED, STEPPED, ANSWERED = range(4)

_int, _size = types.intc, types.intp
_receive = types.ExternalFunction("zmq_recv", _int(_size, _size, _size, _int))
_send = types.ExternalFunction("zmq_send", _int(_size, _size, _size, _int))
_poll = types.ExternalFunction("zmq_poll", _int(_size, _int, _size))
_option = types.ExternalFunction("zmq_getsockopt", _int(_size, _int, _size, _size))
_NO_WAIT = int(zmq.DONTWAIT)

# One of these lasts as long as the service.
CONTROL = record(
    # These are fixed at the start. The first four are a `zmq_pollitem_t`.
    frames="i8",
    descriptor="i4",
    events="i2",
    returned_events="i2",
    alarms="i8",
    warmup_sender="i8",
    warmup_frames="i8",
    nowhere="i8",
    answer="i8",  # The address of the engine's code.
    # The compiled function writes the rest.
    size="i8",  # Of the message.
    received_at="f8",  # s, on the monotonic clock.
    answered_at="f8",
    next_warmup="f8",
    warmups="i8",
)


class Shared(NamedTuple):
    """All but the first two belong to one set-up."""

    control: Records
    message: Bytes
    keys: Bytes
    frame: Records  # A message is read into this, so that a bad one changes nothing in the engine.
    frame_bytes: int
    warmup_messages: Bytes  # A row for each. They are all as long.
    hot: NDArray[np.intp]
    scratch: NDArray[np.int64]  # For the arguments of calls.


class Side(NamedTuple):
    """The live engine, or the one for warm-up frames."""

    program: Program
    state: State
    words: NDArray[np.int64]  # A view of its verdict.


@kernel
def _has_more_parts(shared: Shared, socket: int) -> bool:
    shared.scratch[0], shared.scratch[1] = 0, 4
    _option(socket, RCVMORE, shared.scratch.ctypes.data, shared.scratch[1:].ctypes.data)
    return bool(shared.scratch[0] != 0)


@kernel
def _pause(shared: Shared, way: int, seconds: float) -> int:
    """Let others run, for at most about that long. The result is that of `zmq_poll`."""
    if way == SPIN:
        system.sched_yield()  # The I/O thread may be waiting for this core.
        return 0
    milliseconds = ceil(1000 * (min(seconds, NAP_TIME) if way == NAP else seconds))
    found: int = _poll(shared.control.ctypes.data, 1, max(milliseconds, 0))
    return found


@kernel
def _linger(shared: Shared, way: int, seconds: float) -> None:
    """Leave the processors to the verdict on its way, unless the next frame is waiting."""
    until = shared.control[0].answered_at + seconds
    while not _poll(shared.control.ctypes.data, 1, 0):
        left = until - system.clock(shared.scratch)
        if left <= 0 or _pause(shared, way, left):
            return


def can_call_libzmq() -> bool:
    """Tell the compiler where pyzmq's own copy of libzmq is, if that can be done."""
    library = ctypes.CDLL(sys.modules[zmq.backend.Socket.__module__].__file__)
    for function in (_receive, _send, _poll, _option):
        if (found := getattr(library, function.symbol, None)) is None:
            return False
        binding.add_symbol(function.symbol, ctypes.cast(found, ctypes.c_void_p).value)
    return True


def compile_answering(*examples: object) -> Callable[..., Any]:
    digest = system.source_digest()

    def serve(
        shared: Shared,
        encoder: Encoder,
        live: Side,
        warmup: Side,
        way: int,
        until: float,
        linger: float,
        switching: bool,
    ) -> int:
        """It returns at `until`, or after one message. `switching` is True while a set-up waits."""
        _ = digest
        control, message, frame = shared.control[0], shared.message, shared.frame[0]
        control.events = POLLIN
        while True:
            side, socket, outlet, is_live = live, control.frames, control.alarms, True
            size = _receive(socket, message.ctypes.data, len(message), _NO_WAIT)
            if size < 0 and way != SLEEP:
                side, socket, outlet, is_live = (
                    warmup,
                    control.warmup_frames,
                    control.nowhere,
                    False,
                )
                size = _receive(socket, message.ctypes.data, len(message), _NO_WAIT)
            now = system.clock(shared.scratch)
            if size < 0:
                if now >= until:
                    return NOTHING
                if way != SLEEP and now >= control.next_warmup:
                    control.next_warmup = now + WARMUP_INTERVAL
                    control.warmups = (control.warmups + 1) % len(shared.warmup_messages)
                    made_up = shared.warmup_messages[control.warmups]
                    _send(control.warmup_sender, made_up.ctypes.data, len(made_up), 0)
                if _pause(shared, way, until - now) < 0:  # A signal has come.
                    return NOTHING
                continue

            # Both kinds of frame share these lines, or the warming would miss the live copy.
            program, state, words = side
            reached = RECEIVED
            if (
                size <= MAX_FRAME_BYTES
                and not _has_more_parts(shared, socket)
                and decode(shared.keys, message, size, frame)
                and is_well_formed(frame, program.settings[0].layout)
                and not (switching and is_live and starts_next_shot(state, frame.shot))
            ):
                system.memcpy(state.frame.ctypes.data, shared.frame.ctypes.data, shared.frame_bytes)
                reached = NOTHING
                if system.answer(control.answer, program, state, ON_FRAME, now, 0.0):
                    reached, length = STEPPED, encode(encoder, words)
                    if length >= 0 and _send(outlet, encoder.output.ctypes.data, length, 0) >= 0:
                        reached = ANSWERED
            if is_live:
                control.size, control.received_at = size, now
                control.answered_at = system.clock(shared.scratch)
                if reached == ANSWERED:
                    _linger(shared, way, linger)
                return reached
            system.keep_cached(shared.hot)

    return entry_point(serve, *examples, SLEEP, 0.0, 0.0, False)
