"""The real-time loop over UDP: receive, step and send, compiled as one function without the GIL.

It allocates nothing, takes no lock and never waits for another thread.
"""

from collections.abc import Callable
from select import POLLIN
from socket import MSG_DONTWAIT, MSG_PEEK, MSG_TRUNC
from typing import Any

from rtpredict.engine import kernel as engine
from rtpredict.engine.engine import ON_FRAME
from rtpredict.engine.frames.order import is_well_formed
from rtpredict.engine.jit import entry_point, kernel
from rtpredict.engine.program import Program
from rtpredict.engine.records import VERDICT
from rtpredict.engine.state import State
from rtpredict.service import system
from rtpredict.service.contention import NAP, SLEEP, SPIN
from rtpredict.service.reloading import starts_next_shot
from rtpredict.service.udp.memory import ACCEPTED, HEARTBEAT, IGNORED, MALFORMED, Shared
from rtpredict.spec.messages import HEARTBEAT_INTERVAL, IDLE_HEARTBEAT_INTERVAL, STALE_TIME
from rtpredict.wire.udp.datagrams import QUESTION

WARMUP_INTERVAL = 0.00017  # s. It divides no usual period, so the two never stay in step.
YIELD_TIME = 0.00002  # s
NAP_TIME = 0.0005  # s, which a frame cuts short.

# Numba takes plain numbers as constants, but not the members of an enum.
_NO_WAIT, _PEEK, _TRUE_SIZE = int(MSG_DONTWAIT), int(MSG_PEEK), int(MSG_TRUNC)
_VERDICT_BYTES = VERDICT.itemsize
_QUESTION, _QUESTION_BYTES = int.from_bytes(QUESTION, "little"), len(QUESTION)


@kernel
def _clock(shared: Shared) -> float:
    return system.clock(shared.time)


@kernel
def _receive(shared: Shared, socket: int, state: State, flags: int) -> int:
    """Read a datagram straight into the engine's frame. Returns its size, or −1 if none waits."""
    shared.source_size[0] = len(shared.source)
    size: int = system.recvfrom(
        socket,
        state.frame.ctypes.data,
        shared.control[0].frame_bytes,
        _NO_WAIT | _TRUE_SIZE | flags,
        shared.source.ctypes.data,
        shared.source_size.ctypes.data,
    )
    return size


@kernel
def _source_is_allowed(shared: Shared) -> bool:
    source = shared.source.ctypes.data + shared.control[0].address_offset
    for allowed in shared.allowed:
        if system.memcmp(source, allowed.ctypes.data, len(allowed)) == 0:
            return True
    return len(shared.allowed) == 0


@kernel
def _send_verdict(shared: Shared, socket: int, state: State) -> None:
    if system.sendto(socket, state.verdict.ctypes.data, _VERDICT_BYTES, _NO_WAIT, 0, 0) < 0:
        # The error is usually that of an earlier datagram, which found no receiver.
        system.sendto(socket, state.verdict.ctypes.data, _VERDICT_BYTES, _NO_WAIT, 0, 0)
        shared.control[0].refused_at = _clock(shared)


@kernel
def _begin_event(shared: Shared) -> None:
    shared.progress[0].begun += 1
    system.fence()


@kernel
def _finish_event(shared: Shared, state: State, kind: int, size: int, clock: float) -> None:
    control, progress, now = shared.control[0], shared.progress[0], _clock(shared)
    row = progress.finished % len(shared.events)
    event = shared.events[row]
    event.kind, event.size, event.clock, event.answered_at = kind, size, clock, now
    system.memcpy(shared.frames[row].ctypes.data, state.frame.ctypes.data, control.frame_bytes)
    if kind in (ACCEPTED, HEARTBEAT):
        control.published_at = now
    if kind == ACCEPTED:
        control.accepted_at = now
    control.malformed += kind == MALFORMED
    control.core = system.sched_getcpu()
    system.fence()
    progress.finished += 1


@kernel
def _is_for_engine(shared: Shared, state: State, size: int) -> bool:
    """Deal with a datagram from another host, or with a client's question."""
    control, source = shared.control[0], shared.source
    if not _source_is_allowed(shared):
        system.memcpy(control.foreign_source.ctypes.data, source.ctypes.data, len(source))
        control.foreign += 1
        return False
    if size == _QUESTION_BYTES and state.frame[0].layout == _QUESTION:
        answer, length = shared.description.ctypes.data, len(shared.description)
        system.sendto(
            control.frames_socket,
            answer,
            length,
            _NO_WAIT,
            source.ctypes.data,
            shared.source_size[0],
        )
        return False
    return True


@kernel
def _next_heartbeat(shared: Shared) -> float:
    control = shared.control[0]
    in_shot = control.published_at - control.accepted_at < STALE_TIME
    return float(
        control.published_at + (HEARTBEAT_INTERVAL if in_shot else IDLE_HEARTBEAT_INTERVAL)
    )


@kernel
def _send_heartbeat(shared: Shared, state: State, now: float) -> None:
    silence = now - shared.control[0].accepted_at
    _begin_event(shared)
    engine.silence(state, silence, False)
    _send_verdict(shared, shared.control[0].alarms_socket, state)
    _finish_event(shared, state, HEARTBEAT, 0, silence)


@kernel
def _sleep(shared: Shared, seconds: float) -> None:
    """For under a second, or until a datagram comes."""
    shared.polled[0], shared.polled[1] = shared.control[0].frames_socket, POLLIN
    shared.time[0], shared.time[1] = 0, int(max(seconds, 0.0) * 1e9)
    system.ppoll(shared.polled.ctypes.data, 1, shared.time.ctypes.data, 0)


@kernel
def _fetch_warmup_frame(shared: Shared, state: State, count: int) -> int:
    """Pass a made-up frame through the kernel's socket code, and keep the live memory cached."""
    system.keep_cached(shared.hot)
    socket, frame = shared.control[0].private_socket, shared.warmup_frames[count]
    _receive(shared, socket, state, 0)  # The verdict of the warm-up frame before.
    system.sendto(socket, frame.ctypes.data, len(frame), _NO_WAIT, 0, 0)
    return _receive(shared, socket, state, 0)


@kernel
def _may_switch(shared: Shared, program: Program, state: State, size: int) -> bool:
    """`size` is that of the datagram which is next, and has been copied to the engine's frame."""
    frame = state.frame[0]
    is_frame = size == shared.control[0].frame_bytes and _source_is_allowed(shared)
    is_frame = is_frame and is_well_formed(frame, program.settings[0].layout)
    return engine.between_shots(program, state) or (
        is_frame and starts_next_shot(state, frame.shot)
    )


def compile_loop(*examples: object) -> Callable[..., Any]:
    """The loop, which returns when it is told to stop, or when another set-up may take over."""
    digest = system.source_digest()

    def run(shared: Shared, live: tuple[Program, State], warmup: tuple[Program, State]) -> None:
        _ = digest
        control, warmups, warmed_at = shared.control[0], 0, 0.0
        while not control.stop:
            program, state = live
            outlet = control.alarms_socket
            if control.switch:
                size = _receive(shared, control.frames_socket, state, _PEEK)
                if _may_switch(shared, program, state, size):
                    return
                if size >= 0:
                    size = _receive(shared, control.frames_socket, state, 0)
            else:
                size = _receive(shared, control.frames_socket, state, 0)
            now = _clock(shared)
            is_live = size >= 0 and _is_for_engine(shared, state, size)
            is_warmup = False
            if is_live:
                _begin_event(shared)
            elif size < 0:
                way = control.way if now - control.accepted_at < STALE_TIME else SLEEP
                if way != SLEEP and now >= warmed_at + WARMUP_INTERVAL:
                    (program, state), outlet, is_warmup = warmup, control.private_socket, True
                    warmups = (warmups + 1) % len(shared.warmup_frames)
                    size = _fetch_warmup_frame(shared, state, warmups)
                elif way == SPIN:
                    # With no core idle, Linux may wake a peer on this one. A turn that yields is
                    # slower, so between slow frames only the first turns after each answer do.
                    if now < control.accepted_at + WARMUP_INTERVAL or now < warmed_at + YIELD_TIME:
                        system.sched_yield()
                else:
                    _sleep(shared, NAP_TIME if way == NAP else _next_heartbeat(shared) - now)
                    if shared.polled[1] != POLLIN:  # The upper half says that a datagram has come.
                        continue

            # Both kinds of frame share these lines, or the warming would miss the live copy.
            if is_live or is_warmup:
                frame, layout, warmed_at = state.frame[0], program.settings[0].layout, now
                if size != control.frame_bytes:
                    frame.layout = layout ^ 1  # So that the engine refuses it, and can say why.
                accepted = system.answer(control.answer, program, state, ON_FRAME, now, 0.0)
                if accepted:
                    _send_verdict(shared, outlet, state)
                if is_live:
                    dropped = IGNORED if is_well_formed(frame, layout) else MALFORMED
                    _finish_event(shared, state, ACCEPTED if accepted else dropped, size, now)
            if now >= _next_heartbeat(shared):
                _send_heartbeat(shared, live[1], now)

    return entry_point(run, *examples)
