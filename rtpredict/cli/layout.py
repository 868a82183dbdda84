"""`rtpredict layout`."""

from ipaddress import IPv4Address
from typing import Literal

from rtpredict.cli.app import command
from rtpredict.spec.errors import InputError
from rtpredict.spec.options import setting, switch
from rtpredict.spec.settings import Role, Settings, SettingsFlags

USUAL_PORTS = {"frames": 25555, "alarms": 25556}  # On loopback, if no endpoint is given.


class LayoutFlags(SettingsFlags):
    format: Literal["c", "marte2"] = setting("c", "c|marte2", "A C header, or a whole application.")
    library: bool = switch("Let MARTe2 run the exported library, in place of UDP.")


def _endpoint(settings: Settings, role: Role) -> tuple[str, int]:
    from rtpredict.wire.endpoints import address, is_udp

    if getattr(settings, role) is None:
        return "127.0.0.1", USUAL_PORTS[role]
    host, _, port = address(settings, role).removeprefix("udp://").rpartition(":")
    if not is_udp(getattr(settings, role)) or "[" in host:
        raise InputError(f"{role}: MARTe2 needs udp:// over IPv4; or give --library")
    return host, int(port)


def _service(settings: Settings) -> tuple[str, int]:
    host, port = _endpoint(settings, "frames")
    try:
        found = IPv4Address(settings.service_address or host.replace("localhost", "127.0.0.1"))
    except ValueError:
        found = IPv4Address(0)
    if found.is_unspecified:
        raise InputError(f"frames: MARTe2 cannot send to {host}; give --service-address")
    return str(found), port


@command(
    only="signals config machine model request advise frames alarms service_address format library"
)
def layout(flags: LayoutFlags) -> None:
    """Print the two UDP datagrams for a control system to declare, or a MARTe2 application."""
    from rtpredict.spec.machine import Machine, load_machine
    from rtpredict.spec.setup import needed_signals
    from rtpredict.wire.udp import marte2
    from rtpredict.wire.udp.layout import c_header, check_carried

    settings = flags.loaded()
    library = flags.library
    if library and flags.format != "marte2":
        raise InputError("--library is for --format marte2; `export` writes the library's header")
    setup, names = settings.setup() if settings.names_models else None, settings.signals
    if setup:
        names = names or (needed_signals(setup.outline()) if library else [])
        check_carried(setup, names)
    if flags.format == "c":
        print(c_header(names, setup), end="")
        return
    usual = Machine.model_fields["period"].default
    period = load_machine(settings.machine).period if settings.machine else usual
    requests = [each.name for each in (setup.detectors if setup else ()) if each.role == "request"]
    if library:
        print(marte2.with_library(names, requests, period), end="")
    else:
        port = _endpoint(settings, "alarms")[1]
        print(marte2.over_udp(names, requests, period, _service(settings), port), end="")
