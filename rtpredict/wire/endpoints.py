"""Where the three endpoints are, and which of them may go without keys."""

import fcntl
import ipaddress
import os
import socket
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rtpredict.spec.errors import InputError
from rtpredict.spec.settings import Role, Settings


def private_folder() -> Path:
    """The folder of the default endpoints. Whoever can enter it can send frames."""
    runtime = os.environ.get("XDG_RUNTIME_DIR")
    shared = Path(tempfile.gettempdir(), f"rtpredict-{os.getuid()}")
    folder = Path(runtime, "rtpredict") if runtime else shared
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"cannot make {folder} for the default endpoints: {error.strerror}; set "
            "XDG_RUNTIME_DIR to a folder of your own, or give each endpoint"
        ) from None
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise InputError(f"{folder} is not a folder private to this user; remove it")
    return folder


def address(settings: Settings, role: Role) -> str:
    given: str | None = getattr(settings, role)
    if given is None:
        return f"ipc://{private_folder() / role}"
    transport, _, place = given.partition("://")
    port = place.rpartition(":")[2]
    # libzmq would read 99999, or 55x55, as some other port.
    if not (place and transport == "ipc") and not (
        transport in ("tcp", "udp") and port.isdecimal() and 0 < int(port) < 2**16
    ):
        forms = "ipc://PATH or tcp://ADDRESS:PORT" + ", or udp://ADDRESS:PORT" * (role != "monitor")
        raise InputError(f"{role}: write {forms}, not {given!r}")
    if role == "monitor" and is_udp(given):
        raise InputError("monitor: this endpoint is always ZeroMQ; write ipc:// or tcp://")
    if transport != "ipc" and (host := _ip_address(given)):
        if host.is_multicast:
            raise InputError(
                f"{role}: {host} is a multicast address, which is not supported; give a host's own "
                "address, and over UDP one --alarms for each receiver"
            )
        if host.version == 6 and host.is_link_local and "%" not in given:
            raise InputError(
                f"{role}: {host} is link-local; add its interface, as in [{host}%eth0]"
            )
    return given


def host_of(endpoint: str) -> str:
    return endpoint.partition("://")[2].rpartition(":")[0].strip("[]")


def _ip_address(endpoint: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host_of(endpoint))
    except ValueError:
        return None


def is_udp(endpoint: str | None) -> bool:
    return endpoint is not None and endpoint.startswith("udp://")


def is_local(endpoint: str) -> bool:
    if endpoint.startswith("ipc://"):
        return True
    host = _ip_address(endpoint)
    return host.is_loopback if host else host_of(endpoint) in ("localhost", "lo")


def uses_keys(settings: Settings, role: Role) -> bool:
    """Whether this endpoint uses CURVE. One that reaches another host must, unless it is plain."""
    if role in settings.plain or is_udp(getattr(settings, role)):  # udp/sockets.py has its rule.
        return False
    if settings.key is None:
        if settings.service_key or settings.feed_keys or settings.watch_keys:
            raise InputError("key: others' keys are given, so give this process's own with --key")
        if not is_local(endpoint := address(settings, role)):
            raise InputError(
                f"{role}: {endpoint} reaches beyond this host, so it needs keys: give --key (see "
                f"`rtpredict keys`), or on an isolated control network, --plain {role}"
            )
    return settings.key is not None


@contextmanager
def claim(endpoint: str, role: Role) -> Iterator[None]:
    """Keep an ipc path for this process. libzmq alone would silently take it from its owner."""
    path = endpoint.removeprefix("ipc://")
    if path == endpoint or path.startswith("@"):  # The kernel guards ports and abstract names.
        yield
        return
    taken = InputError(
        f"{role}: {endpoint} is in use by another process; stop that, or give another --{role}"
    )
    if Path(path).exists() and not Path(path).is_socket():
        raise InputError(f"{role}: {path} is not a socket and would be lost; give another path")
    try:
        lock = Path(f"{path}.lock").open("ab")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"{role}: cannot bind {endpoint}: {error.strerror}") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise taken from None
        with socket.socket(socket.AF_UNIX) as probe:  # A site's own program takes no lock.
            probe.setblocking(False)
            try:
                probe.connect(path)
            except BlockingIOError:
                raise taken from None
            except OSError:
                pass
            else:
                raise taken
        yield
