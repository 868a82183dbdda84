"""Opens UDP sockets, and refuses those that would take datagrams from anybody."""

import socket
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv6Address

from rtpredict.spec.errors import InputError
from rtpredict.spec.settings import Role, Settings
from rtpredict.wire import endpoints

Address = IPv4Address | IPv6Address

RECEIVE_BUFFER = 4 * 2**20  # Bytes. Linux grants at most net.core.rmem_max.
MAX_DATAGRAM = 2**16


class CannotBind(InputError):
    """The address is in use, or belongs to another host."""


def _open(settings: Settings, role: Role, *, binds: bool) -> socket.socket:
    endpoint = endpoints.address(settings, role)
    if role not in settings.plain and (settings.key or not endpoints.is_local(endpoint)):
        why = "cannot use keys" if settings.key else "reaches beyond this host"
        raise InputError(
            f"{role}: {endpoint} {why}, and UDP has none; on an isolated control network, give "
            f"--plain {role}"
        )
    host, port = endpoints.host_of(endpoint), int(endpoint.rpartition(":")[2])
    if host == "*" and not binds:
        raise InputError(f"{role}: {endpoint} names no host to send to; give its address")
    family = socket.AF_INET6 if "[" in endpoint else socket.AF_INET
    opened = socket.socket(family, socket.SOCK_DGRAM)
    try:
        # Unlike a plain host and port, this keeps the interface of a link-local address.
        where = socket.getaddrinfo("0.0.0.0" if host == "*" else host, port, family)[0][4]
        opened.setblocking(False)
        if opened.family == socket.AF_INET6:
            opened.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
        if binds:
            opened.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, RECEIVE_BUFFER)
            opened.bind(where)
        else:
            opened.connect(where)
    except (OSError, UnicodeError) as error:
        opened.close()
        cause = getattr(error, "strerror", None) or "that is no host name"
        message = f"{role}: cannot use {endpoint}: {cause}; give another --{role}"
        raise (CannotBind if binds else InputError)(message) from None
    return opened


def connected(settings: Settings, role: Role) -> socket.socket:
    """A socket that sends to the endpoint, and hears only from there."""
    return _open(settings, role, binds=False)


def bound(settings: Settings, role: Role, allowed: Sequence[Address], flag: str) -> socket.socket:
    """A socket that receives on the endpoint. Its owner must drop what is not from `allowed`.

    That list, which the user gives with `flag`, may be empty on loopback alone.
    """
    endpoint = endpoints.address(settings, role)
    if not allowed and not endpoints.is_local(endpoint):
        raise InputError(
            f"{role}: any host could send to {endpoint}, because UDP has no keys; on an isolated "
            f"control network, give --plain {role}, and name the sender with {flag}"
        )
    for address in allowed:
        if (address.version == 6) != ("[" in endpoint):
            raise InputError(f"{flag}: {address} is IPv{address.version}, and {endpoint} is not")
    return _open(settings, role, binds=True)
