"""The real-time loop, which is the same on both transports: compiled for UDP, and else Python.

It answers each frame first. Ten milliseconds of idleness cost far more than the arithmetic does, so
while it waits it answers made-up frames on a second engine, whose verdicts go nowhere. They come
over a private socket, since the code that carries them cools too.
"""

from collections.abc import Callable
from typing import Any, Protocol

from rtpredict.engine.jit import kernel
from rtpredict.engine.kernel import between_shots
from rtpredict.engine.records import Record, record
from rtpredict.service.contention import SLEEP, SPIN
from rtpredict.spec.messages import (
    HEARTBEAT_INTERVAL,
    IDLE_HEARTBEAT_INTERVAL,
    SILENCE_TIME,
    STALE_TIME,
)

NOTHING = -1  # In place of the size of a message.

# One of these lasts as long as the service. Its times are in seconds, on the monotonic clock.
CONTROL = record(
    # The rest of the service writes these.
    stop="?",
    switch="?",  # True while another set-up waits to take over.
    way="i4",  # How to wait during a shot: see contention.py.
    until="f8",  # When the loop is to return, so that its thread can do other work.
    # The loop writes these.
    accepted_at="f8",
    published_at="f8",
    warmed_at="f8",
    looked_at="f8",  # For a frame.
    emptied_at="f8",  # Each frame that is still to be read came after this.
    settled_at="f8",  # Until then, a backlog may still be on its way into the queue.
)


class Steps(Protocol):
    """What a transport does for the loop.

    `port` is whatever the transport keeps for itself. A `side` is the live engine or the one for
    made-up frames, with its sockets. It has the attributes `program` and `state`.
    """

    WARMUP_INTERVAL: float  # s. It divides no usual period, so the two never stay in step.

    def clock(self, port: Any) -> float: ...

    def receive(self, port: Any, side: Any) -> int:
        """Take a message, without waiting. Returns its size, or `NOTHING`."""

    def receive_made_up(self, port: Any, side: Any, send_one: bool) -> int:
        """The same, from the private socket."""

    def load(self, port: Any, side: Any, size: int) -> bool:
        """Put that message into the engine's frame. Returns False if it is dropped instead."""

    def starts_next_shot(self, port: Any, side: Any) -> bool:
        """Whether that frame will start a new shot, after one that has ended."""

    def waited(self, port: Any, at_most: float) -> float:
        """The seconds for which that message may have lain in the queue."""

    def answer(self, port: Any, side: Any, now: float, waited: float) -> bool:
        """Step the engine, and send its verdict. Returns False if there is none."""

    def beat(self, port: Any, side: Any, silence: float) -> None:
        """Send a heartbeat."""

    def keep(self, port: Any, side: Any, received_at: float, sent_at: float) -> None:
        """Add what was just sent to the ring."""

    def pause(self, port: Any, control: Record, way: int, now: float, until: float) -> None:
        """Let others run, but not beyond the coming of a frame."""


@kernel
def in_shot(control: Record, now: float) -> bool:
    return bool(now - control.accepted_at < STALE_TIME)


@kernel
def _note_look(control: Record, now: float, found_nothing: bool) -> None:
    """After a stall, an empty queue proves nothing for a while: libzmq's thread stalled too."""
    if now - control.looked_at > SILENCE_TIME:
        control.settled_at = now + SILENCE_TIME
    control.looked_at = now
    if found_nothing and now >= control.settled_at:
        control.emptied_at = now


@kernel
def _next_heartbeat(control: Record) -> float:
    """After a stall it waits for the backlog, or the silence that it reports could end a shot."""
    last = control.published_at
    interval = HEARTBEAT_INTERVAL if in_shot(control, last) else IDLE_HEARTBEAT_INTERVAL
    return float(max(last + interval, control.settled_at))


def loop_over(steps: Steps, digest: str = "") -> Callable[..., tuple[bool, int]]:
    """`digest` keys the cache of a compiled loop."""

    def run(control: Record, port: Any, live: Any, warmup: Any, size: int) -> tuple[bool, int]:
        """Returns whether the waiting set-up may take over now, and the `size` for the next call.

        That is the size of a frame that has been received and not answered, or `NOTHING`.
        """
        _ = digest
        while not control.stop:
            if size == NOTHING:
                size = steps.receive(port, live)
            side, is_live, now = live, size != NOTHING, steps.clock(port)
            _note_look(control, now, not is_live)
            way = control.way if in_shot(control, now) else SLEEP
            if is_live:
                control.warmed_at = now
            elif way != SLEEP:
                is_due = now >= control.warmed_at + steps.WARMUP_INTERVAL
                side, size = warmup, steps.receive_made_up(port, warmup, is_due)
                control.warmed_at = now if is_due else control.warmed_at

            # Both kinds of frame share these lines, or the warming would miss the live copy.
            if size != NOTHING and steps.load(port, side, size):
                if control.switch and is_live and steps.starts_next_shot(port, live):
                    return True, size
                waited = steps.waited(port, now - control.emptied_at)
                if steps.answer(port, side, now, waited) and is_live:
                    control.accepted_at = control.published_at = steps.clock(port)
                    if way == SPIN and waited < steps.WARMUP_INTERVAL:  # There is no backlog.
                        steps.pause(port, control, way, now, now)  # The verdict may need this core.
                    steps.keep(port, live, now, control.published_at)

            if now >= _next_heartbeat(control):
                steps.beat(port, live, now - control.accepted_at)
                control.published_at = now
                steps.keep(port, live, now, now)
            has_sent = control.published_at >= now
            if control.switch and has_sent and between_shots(live.program, live.state):
                return True, NOTHING
            if now >= control.until:
                break
            if size == NOTHING:
                latest = now + IDLE_HEARTBEAT_INTERVAL  # A longer pause could pass for a stall.
                until = min(_next_heartbeat(control), control.until, latest)
                steps.pause(port, control, way, now, until)
                if way != SPIN:  # A frame would have ended the pause.
                    _note_look(control, steps.clock(port), True)
            size = NOTHING
        return False, NOTHING

    return run
