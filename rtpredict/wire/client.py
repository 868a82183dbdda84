"""What the clients share: their settings, and closing their socket."""

from typing import Any, ClassVar, Generic, Self, TypeVar

from rtpredict.spec.settings import Role, Settings, load_settings
from rtpredict.wire.ends import End

EndT = TypeVar("EndT", bound=End)


class Client(Generic[EndT]):
    """One thread at a time may use a client.

    Without an `endpoint` it uses the service's default. `key` is the path of this client's secret
    key, and `service_key` is the path of the service's public one. `plain` allows a link to
    another host without them.
    """

    _role: ClassVar[Role]
    _queue: ClassVar[int]  # The number of ZeroMQ messages that may wait.
    _own_settings: ClassVar[tuple[str, ...]] = ()  # Those that it takes, besides the keys.
    _end: EndT

    @classmethod
    def _settings(cls, endpoint: str | None, plain: bool, **fields: Any) -> Settings:
        fields[cls._role] = endpoint
        return load_settings(None, plain=[cls._role] if plain else [], **fields)

    @classmethod
    def from_settings(cls, settings: Settings, **options: Any) -> Self:
        options |= {n: getattr(settings, n) for n in ("key", "service_key", *cls._own_settings)}
        make: Any = cls
        client: Self = make(
            getattr(settings, cls._role), plain=cls._role in settings.plain, **options
        )
        return client

    @property
    def endpoint(self) -> str:
        return self._end.address

    @property
    def refusal(self) -> str | None:
        """Why the last attempt to reach the service failed, if it did."""
        return self._end.refusal

    def close(self) -> None:
        self._end.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
