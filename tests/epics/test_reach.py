"""Who can reach the gateway, between two network namespaces that the test makes."""

import re
import shutil
import sys

from rtpredict.epics.variables import INVALID
from tests.epics.rigs import PROTOCOLS, Client, confined, gateway, needs_epics
from tests.support import Process, wait_until

pytestmark = needs_epics

ADDRESS = "192.0.2.1"  # Only within those namespaces.
COUNT_PACKETS = """
import socket
tap = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM)
tap.bind(("cable", 0x0800))
print("listening", flush=True)
while packet := tap.recv(2000):
    print("from", socket.inet_ntoa(packet[12:16]), "protocol", packet[9], flush=True)
"""


def test_it_stays_on_loopback_whatever_the_sites_environment_says_until_a_host_is_given(
    hosts, runtime, stack
):
    here, there = ([shutil.which("ip"), "netns", "exec", name] for name in hosts)
    site = confined(ADDRESS)
    for server in "CAS", "PVAS":
        site[f"EPICS_{server}_BEACON_ADDR_LIST"] = "192.0.2.2"
        site[f"EPICS_{server}_AUTO_BEACON_ADDR_LIST"] = "YES"
    local = site | {"EPICS_CA_ADDR_LIST": "127.0.0.1", "EPICS_PVA_ADDR_LIST": "127.0.0.1"}
    tap = stack.enter_context(Process(runtime, [*there, sys.executable, "-c", COUNT_PACKETS]))
    tap.wait_for("listening")

    with gateway(runtime, site, prefix=here).wait_for("serving"):
        with Client(runtime, site, ["STATE"], there) as remote:
            with Client(runtime, local, ["STATE", "HEARTBEAT"], here) as client:
                client.sees("STATE", "silent", INVALID)
                wait_until(lambda: len(client.updates("ca", "HEARTBEAT")) > 1, "a second to pass")
            wait_until(lambda: f"from {ADDRESS} protocol" in tap.output(), "the remote searches")
            assert not any(remote.updates(protocol, "STATE") for protocol in PROTOCOLS)
        # The searches did arrive: the kernel refused those for a closed port, by ICMP.
        assert set(re.findall(rf"from {ADDRESS} protocol (\d+)", tap.output())) == {"1"}

    with (
        gateway(runtime, site, "--host", ADDRESS, prefix=here).wait_for("serving"),
        Client(runtime, site, ["STATE"], there) as remote,
    ):
        remote.sees("STATE", "silent", INVALID)
        assert f"from {ADDRESS} protocol 17" in tap.output()
