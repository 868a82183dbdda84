"""What the clients share: their settings, and the life of their socket."""

from pathlib import Path
from typing import ClassVar, Self

import zmq

from rtpredict.spec.settings import Role, Settings, load_settings
from rtpredict.wire.zmq.link import Link

POLL_INTERVAL = 0.01  # s


class Client:
    """Not for use by two threads at once.

    Without an `endpoint` it uses the service's default. `key` is the path of this client's secret
    key and `service_key` of the service's public one. `plain` allows TCP to another host without
    them.
    """

    _role: ClassVar[Role]
    _queue: ClassVar[int]  # Messages.

    def __init__(
        self,
        endpoint: str | None = None,
        *,
        key: str | Path | None = None,
        service_key: str | Path | None = None,
        plain: bool = False,
    ) -> None:
        settings = load_settings(
            None,
            key=key,
            service_key=service_key,
            plain=[self._role] if plain else [],
            **{str(self._role): endpoint},
        )
        self._context = zmq.Context()
        try:
            self._link = Link(self._context, settings, self._role, serving=False, queue=self._queue)
        except BaseException:
            self._context.term()
            raise
        self.endpoint = self._link.address
        self._start()

    def _start(self) -> None:
        """Set up a subclass's own state."""

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        return cls(
            getattr(settings, cls._role),
            key=settings.key,
            service_key=settings.service_key,
            plain=cls._role in settings.plain,
        )

    @property
    def refusal(self) -> str | None:
        """Why the last handshake with the service failed, if it did."""
        return self._link.refusal

    def close(self) -> None:
        self._link.close()
        self._context.term()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
