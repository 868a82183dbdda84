"""The settings that flags and `--config FILE` share."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, IPvAnyAddress

from rtpredict.spec.documents import (
    SHIPPED,
    Positive,
    Spec,
    read_toml,
    shipped_names,
    validated,
)
from rtpredict.spec.errors import InputError, option
from rtpredict.spec.machine import MACHINES
from rtpredict.spec.setup import Setup, load_setup

Role = Literal["frames", "alarms", "monitor"]
ROLES: tuple[Role, ...] = ("frames", "alarms", "monitor")
SETUP_FIELDS = ("machine", "model", "advise", "request", "threshold", "mitigation_time")
LINK_FIELDS = (
    *(*ROLES, "plain", "key", "service_key", "feed_keys", "watch_keys"),
    *("feed_addresses", "service_address"),
)

_one_or_many = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
_comma_separated = BeforeValidator(
    lambda value: [name.strip() for name in value.split(",")] if isinstance(value, str) else value
)


class Settings(Spec):
    """Each field is also a flag. A command ignores those that it has no use for."""

    machine: str | None = None
    model: Annotated[list[str], _one_or_many] = []
    advise: Annotated[list[str], _one_or_many] = []
    request: Annotated[list[str], _one_or_many] = []
    threshold: dict[str, Positive] = {}
    mitigation_time: Positive | None = None  # s

    frames: str | None = None
    alarms: str | None = None
    monitor: str | None = None
    key: Path | None = None  # This process's own secret key.
    service_key: Path | None = None  # For a client: the service's public key.
    feed_keys: Annotated[list[Path], _one_or_many] = []  # Public keys that may send frames.
    watch_keys: Annotated[list[Path], _one_or_many] = []  # Public keys that may subscribe.
    plain: Annotated[list[Role], _one_or_many] = []  # Endpoints that go without keys.
    signals: Annotated[list[str], _comma_separated] = []  # The samples of a UDP frame, in order.
    feed_addresses: Annotated[list[IPvAnyAddress], _one_or_many] = []  # May send UDP frames.
    service_address: IPvAnyAddress | None = None  # For a client: whose UDP verdicts it takes.

    cpus: Annotated[list[Annotated[int, Field(ge=0, le=4095, strict=True)]], _one_or_many] = []
    realtime_priority: Annotated[int, Field(ge=1, le=98, strict=True)] | None = None
    lock_memory: bool = False

    @property
    def names_models(self) -> bool:
        return any(getattr(self, name) for name in SETUP_FIELDS if name != "machine")

    def with_links_of(self, other: "Settings") -> Self:
        """These settings, with the endpoints and keys of `other`."""
        return self.model_copy(update={name: getattr(other, name) for name in LINK_FIELDS})

    def required_machine(self) -> str:
        if self.machine is None:
            raise InputError(
                f"no machine: give {option('machine')} with a profile's path, or one of "
                + ", ".join(shipped_names(MACHINES))
            )
        return self.machine

    def setup(self) -> Setup:
        return load_setup(
            self.required_machine(),
            self.model,
            self.advise,
            self.threshold,
            self.mitigation_time,
            self.request,
        )


def _beside(settings: Settings, folder: Path) -> dict[str, Any]:
    """The fields of a settings file, with its relative paths taken from its own folder."""

    def named(name: str, shipped: Path) -> str:
        return name if name in shipped_names(shipped) else str(folder / name)

    return dict(settings) | {
        "machine": settings.machine and named(settings.machine, MACHINES),
        "model": [named(name, SHIPPED) for name in settings.model],
        "advise": [named(name, SHIPPED) for name in settings.advise],
        "request": [named(name, SHIPPED) for name in settings.request],
        "key": settings.key and folder / settings.key,
        "service_key": settings.service_key and folder / settings.service_key,
        "feed_keys": [folder / path for path in settings.feed_keys],
        "watch_keys": [folder / path for path in settings.watch_keys],
    }


def load_settings(config: Path | None = None, **flags: Any) -> Settings:
    """The file's settings, under the flags. A flag of None was not given."""
    fields = {}
    if config is not None:
        fields = _beside(validated(Settings, read_toml(config), config), config.parent)
    given = {name: value for name, value in flags.items() if value is not None}
    given["threshold"] = fields.get("threshold", {}) | given.get("threshold", {})
    return validated(Settings, fields | given, "flags")
