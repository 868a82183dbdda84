"""The settings that flags and `--config FILE` share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, IPvAnyAddress

from rtpredict.spec.documents import SHIPPED, read_toml, shipped_names, validated
from rtpredict.spec.errors import InputError, option
from rtpredict.spec.options import ConfigOptions, Many, Names, SetupOptions, setting, switch

if TYPE_CHECKING:  # Every command loads this module, and few need the models' types.
    from rtpredict.spec.setup import Setup

Role = Literal["frames", "alarms", "monitor"]
ROLES: tuple[Role, ...] = ("frames", "alarms", "monitor")
SETUP_FIELDS = ("machine", "model", "advise", "request", "threshold", "mitigation_time")
WATCHER_FLAGS = "monitor config key service_key plain"  # Of a command that reads that endpoint.
LINK_FIELDS = (
    *(*ROLES, "plain", "key", "service_key", "feed_keys", "watch_keys"),
    *("further_alarms", "feed_addresses", "service_address"),
)


class Settings(SetupOptions):
    """A command ignores those that it has no use for."""

    frames: str | None = setting(None, "ENDPOINT", "Where frames go: ipc, tcp or udp.")
    alarms: str | None = setting(None, "ENDPOINT", "Where verdicts are published.")
    further_alarms: list[str] = []  # If `alarms` was given several endpoints, all but the first.
    monitor: str | None = setting(None, "ENDPOINT", "Where their detail is published.")
    key: Path | None = setting(None, "FILE", "This process's secret key, for CURVE.")
    service_key: Path | None = setting(None, "FILE", "The service's public key.")
    feed_keys: Many[Path] = setting(
        [], "PATH", "A public key, or a folder of them, that may send frames."
    )
    watch_keys: Many[Path] = setting(
        [], "PATH", "A public key, or a folder of them, that may subscribe."
    )
    plain: Many[Role] = setting([], "frames|alarms|monitor", "Use no keys on this endpoint.")
    signals: Names = setting([], "A,B", "The samples of a fixed-layout frame, in their order.")
    feed_addresses: Many[IPvAnyAddress] = setting(
        [], "ADDRESS", "A host that may send frames over UDP."
    )
    service_address: IPvAnyAddress | None = setting(
        None, "ADDRESS", "The host from which UDP verdicts are taken."
    )

    cpus: Many[Annotated[int, Field(ge=0, le=4095, strict=True)]] = setting(
        [], "N", "Run on this core. Two are best."
    )
    realtime_priority: Annotated[int, Field(ge=1, le=98, strict=True)] | None = setting(
        None, "1..98", "Run under SCHED_FIFO at this priority."
    )
    lock_memory: bool = switch("Keep all memory resident.", negatable=True)

    @property
    def names_models(self) -> bool:
        return any(getattr(self, name) for name in SETUP_FIELDS if name != "machine")

    def with_links_of(self, other: "Settings") -> Self:
        """These settings, with the endpoints and keys of `other`."""
        return self.model_copy(update={name: getattr(other, name) for name in LINK_FIELDS})

    def required_machine(self) -> Any:
        from rtpredict.spec.machine import MACHINES

        if self.machine is None:
            raise InputError(
                f"no machine: give {option('machine')} with a profile's path, or one of "
                + ", ".join(shipped_names(MACHINES))
            )
        return self.machine

    def setup(self) -> "Setup":
        from rtpredict.spec.setup import load_setup

        return load_setup(
            self.required_machine(),
            self.model,
            self.advise,
            self.threshold,
            self.mitigation_time,
            self.request,
        )


class SettingsFlags(Settings, ConfigOptions):
    """The flags of a command that also reads a settings file. A subclass adds its own."""

    def loaded(self) -> Settings:
        """The file is read at each call."""
        return load_settings(**self.given(SettingsFlags))


def _with_alarms_split(fields: dict[str, Any]) -> dict[str, Any]:
    if isinstance(alarms := fields.get("alarms"), list | tuple) and alarms:
        return fields | {"alarms": alarms[0], "further_alarms": alarms[1:]}
    return fields


def _from_file(config: Path) -> dict[str, Any]:
    """The fields of a settings file, with its relative paths taken from its own folder."""
    from rtpredict.spec.machine import MACHINES

    settings = validated(Settings, _with_alarms_split(read_toml(config)), config)
    folder = config.parent

    def named(name: object, shipped: Path) -> str:
        if not isinstance(name, str):
            raise InputError(f"{config}: write a machine's or a model's name or path, not {name}")
        return name if name in shipped_names(shipped) else str(folder / name)

    return dict(settings) | {
        "machine": None if settings.machine is None else named(settings.machine, MACHINES),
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
    fields = _from_file(config) if config is not None else {}
    given = _with_alarms_split({name: value for name, value in flags.items() if value is not None})
    given["threshold"] = fields.get("threshold", {}) | given.get("threshold", {})
    return validated(Settings, fields | given, "flags")
