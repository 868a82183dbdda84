"""What a client needs from a transport. `zmq/ends.py` and `udp/ends.py` each provide it."""

from typing import Any, Protocol

from rtpredict.spec.messages import Frame

POLL_INTERVAL = 0.01  # s


class End(Protocol):
    address: str

    @property
    def refusal(self) -> str | None:
        """Why this end and the service cannot talk, if that is known."""

    def wait(self, timeout: float) -> None:
        """Sleep until the service has sent something, or for `timeout` seconds."""

    def close(self) -> None: ...


class SendingEnd(End, Protocol):
    def send(self, frame: Frame) -> bool:
        """Send a frame, without blocking. Returns False if it is known that no service is there."""

    def has_service(self) -> bool:
        """Whether a service is taking the frames. Over UDP this asks it, and waits briefly."""


class ReceivingEnd(End, Protocol):
    def take(self) -> Any:
        """The oldest waiting message as a dictionary, or None if none is waiting."""

    def acknowledge(self) -> None:
        """Tell the service that this program is still reading."""
