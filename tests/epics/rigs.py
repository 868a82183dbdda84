import json
import os
import socket
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from tests.support import RTPREDICT, Process, wait_until

PROTOCOLS = ("ca", "pva")
needs_epics = pytest.mark.skipif(
    not all(map(find_spec, ["softioc", "epics", "p4p"])), reason="needs the extra `dev`"
)


def free_port():
    with socket.socket() as stream, socket.socket(type=socket.SOCK_DGRAM) as datagrams:
        stream.bind(("127.0.0.1", 0))
        datagrams.bind(stream.getsockname())
        return str(stream.getsockname()[1])


def confined(address="127.0.0.1"):
    """An environment in which every search and beacon goes to one address, on ports of its own."""
    variables = {name: value for name, value in os.environ.items() if "EPICS" not in name}
    for end in "CA", "PVA":
        variables |= {
            f"EPICS_{end}_ADDR_LIST": address,
            f"EPICS_{end}_AUTO_ADDR_LIST": "NO",
            f"EPICS_{end}_SERVER_PORT": free_port(),
            f"EPICS_{end}S_INTF_ADDR_LIST": address,
            f"EPICS_{end}S_BEACON_ADDR_LIST": address,
            f"EPICS_{end}S_AUTO_BEACON_ADDR_LIST": "NO",
        }
    ports = ("EPICS_CA_REPEATER_PORT", "EPICS_PVA_BROADCAST_PORT")
    return variables | {name: free_port() for name in ports}


def gateway(folder, environment, *arguments, prefix=()):
    command = [*prefix, *RTPREDICT, "epics", "--prefix", "T", *arguments]
    return Process(folder, command, env=environment)


class Update(NamedTuple):
    value: Any
    severity: int
    at: float  # On the monotonic clock.


class Client(Process):
    def __init__(self, folder, environment, names, prefix=()):
        command = [*prefix, sys.executable, Path(__file__).with_name("client.py")]
        command += [f"T:{name}" for name in names]
        # Without a PATH, libca cannot start a repeater that would outlive the test.
        options = {"env": environment | {"PATH": ""}, "stdin": subprocess.PIPE}
        super().__init__(folder, command, **options)

    def updates(self, protocol, name):
        lines = [json.loads(line) for line in self.output().split("\n")[:-1] if line[:2] == '["']
        names = f"T:{name}", name
        return [Update(*line[2:]) for line in lines if line[0] == protocol and line[1] in names]

    def sees(self, name, value, severity):
        """Wait until both protocols show this, and say when the later began to. NaN is "nan"."""

        def shown(protocol):
            updates = self.updates(protocol, name)[-1:]
            now = [(each.value if each.value == each.value else "nan", each[1]) for each in updates]
            return now == [(value, severity)] and updates[0].at

        what = f"{name} to be {value} with severity {severity}"
        return max(wait_until(lambda: shown(each), what, 20) for each in PROTOCOLS)  # noqa: B023

    def write(self, field):
        """What each protocol answered."""
        self.popen.stdin.write(f"T:{field}\n".encode())
        self.popen.stdin.flush()
        wait_until(lambda: self.updates("pva", f"write T:{field}"), "the write", 20)
        return [self.updates(protocol, f"write T:{field}")[0].value for protocol in PROTOCOLS]
