"""Where the IOC serves. EPICS takes that from the environment alone."""

import socket
from collections.abc import Sequence
from ipaddress import IPv4Address

from rtpredict.spec.errors import InputError, option


def _own_address(host: str) -> IPv4Address:
    """EPICS would hang on an address that it cannot bind."""
    try:
        address = IPv4Address(host)
        with socket.socket() as probe:
            probe.bind((host, 0))
        if not address.is_multicast:
            return address
    except (ValueError, OSError):
        pass
    raise InputError(f"{option('host', host)}: give an IPv4 address of this host, or 0.0.0.0")


def environment(hosts: Sequence[str]) -> dict[str, str]:
    """The variables that win over a site's own. Its ports always hold."""
    addresses = list(dict.fromkeys(map(_own_address, hosts)))
    own = " ".join(map(str, addresses))
    variables = {}
    for protocol in "CA", "PVA":
        variables[f"EPICS_{protocol}S_INTF_ADDR_LIST"] = own
        variables[f"EPICS_{protocol}_NAME_SERVERS"] = ""  # This IOC has no link to any other.
        if all(address.is_loopback for address in addresses):
            variables |= {
                f"EPICS_{protocol}S_BEACON_ADDR_LIST": own,
                f"EPICS_{protocol}S_AUTO_BEACON_ADDR_LIST": "NO",
                f"EPICS_{protocol}_ADDR_LIST": own,
                f"EPICS_{protocol}_AUTO_ADDR_LIST": "NO",
            }
    return variables
