"""The flags that several commands share, each named for its field of `Settings`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Option

from rtpredict.spec.errors import InputError

if TYPE_CHECKING:
    from rtpredict.spec.settings import Settings

Config = Annotated[
    Path | None, Option(metavar="FILE", help="These settings as TOML. Flags win over it.")
]
Machine = Annotated[str | None, Option(metavar="M", help="A shipped machine, or a profile's path.")]
Model = Annotated[
    list[str] | None, Option(metavar="X", help="A shipped model, or a model's path. Repeatable.")
]
Advise = Annotated[
    list[str] | None, Option(metavar="X", help="A model that warns but never alarms. Repeatable.")
]
Request = Annotated[
    list[str] | None,
    Option(
        metavar="X", help="A model that asks for a soft response, and never alarms. Repeatable."
    ),
]
Threshold = Annotated[
    list[str] | None,
    Option(
        metavar="NAME=VALUE",
        help="Override a threshold: seconds for a perceptron, a probability for a classifier, "
        "a multiple of a boundary's limit, or the size of a limit.",
    ),
]
MitigationTime = Annotated[
    float | None,
    Option(metavar="S", help="Seconds that mitigation takes, in place of the profile's."),
]

Frames = Annotated[str | None, Option(metavar="ENDPOINT", help="Where frames go: ipc, tcp or udp.")]
Alarms = Annotated[str | None, Option(metavar="ENDPOINT", help="Where verdicts are published.")]
Monitor = Annotated[str | None, Option(metavar="ENDPOINT", help="Where their detail is published.")]
Key = Annotated[Path | None, Option(metavar="FILE", help="This process's secret key, for CURVE.")]
ServiceKey = Annotated[Path | None, Option(metavar="FILE", help="The service's public key.")]
Plain = Annotated[
    list[str] | None,
    Option(metavar="frames|alarms|monitor", help="Use no keys on this endpoint. Repeatable."),
]

Signals = Annotated[
    str | None, Option(metavar="A,B", help="The samples of a fixed-layout frame, in their order.")
]
FeedAddresses = Annotated[
    list[str] | None,
    Option(metavar="ADDRESS", help="A host that may send frames over UDP. Repeatable."),
]
ServiceAddress = Annotated[
    str | None, Option(metavar="ADDRESS", help="The host from which UDP verdicts are taken.")
]

Event = Annotated[
    Literal["disruption", "precursor"],
    Option(help="Measure warnings to the disruption, or to the end of a labelled precursor."),
]
Parent = Annotated[int | None, Option(hidden=True, help="End when this process does.")]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
Force = Annotated[
    bool, Option("--force", help="Replace an output file even if this command did not write it.")
]
TraceFile = Annotated[
    Path | None, Option("--trace", metavar="FILE", help="Write a row a frame, as CSV or Parquet.")
]
ReportFile = Annotated[
    Path | None, Option("--report", metavar="FILE.html", help="Write a self-contained report.")
]


def _threshold(text: str) -> tuple[str, float]:
    name, _, value = text.rpartition("=")
    try:
        return name, float(value)
    except ValueError:
        raise InputError(f"--threshold {text}: write NAME=VALUE, with a number") from None


def settings_from(context: typer.Context, *, use_file: bool = True) -> "Settings":
    """The settings from `--config` and from each parameter that is named for a setting."""
    from rtpredict.spec.settings import Settings, load_settings

    flags = {
        name: value
        for name, value in context.params.items()
        if name in Settings.model_fields and value != ()
    }
    flags["threshold"] = dict(map(_threshold, flags.get("threshold") or ()))
    config = context.params.get("config") if use_file else None
    return load_settings(config and Path(config), **flags)
