import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import msgpack
import pytest
import zmq

from rtpredict import Engine, FramePublisher, InputError
from rtpredict.spec.settings import Settings, load_settings
from rtpredict.spec.setup import load_setup
from rtpredict.wire.zmq.keys import make_key_pair
from tests.support import (
    DOOMED,
    QUIET,
    Process,
    frame,
    free_udp_endpoints,
    host_and_port,
    rtpredict,
    serve,
    steady,
    udp_flags,
    wait_until,
)

DEPLOY = Path(__file__).parents[2] / "deploy"
UDP_SIGNALS = re.search(r"--signals (\S+)", (DEPLOY / "udp_publisher.c").read_text())[1].split(",")


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("c")
    for library in ("-lmsgpackc", "-lmsgpack-c") if shutil.which("cc") else ():
        probe = ["cc", "-xc", "-", "-o", folder / "probe", "-lzmq", library]
        source = b"#include <zmq.h>\n#include <msgpack.h>\nint main(void) {}"
        if not subprocess.run(probe, input=source, capture_output=True).returncode:
            break
    else:
        pytest.skip("needs a C compiler, libzmq3-dev and libmsgpack-dev")
    for name in ("publisher", "receiver"):
        flags = ["-O2", "-Wall", "-Wextra", "-Werror", "-o", folder / name]
        subprocess.run(["cc", *flags, DEPLOY / f"{name}.c", "-lzmq", library], check=True)
    return folder


@pytest.mark.parametrize("curve", [False, True])
def test_an_alarm_goes_from_the_c_publisher_to_the_c_receiver(programs, runtime, curve):
    arguments, feed, watch = ["--machine", "diii-d", "--model", "collisionality"], [], []
    if curve:
        service, control, mitigation = (make_key_pair(runtime / name) for name in "abc")
        arguments += ["--key", service[1], "--feed-keys", control[0], "--watch-keys", mitigation[0]]
        feed, watch = [control[1], service[0]], [mitigation[1], service[0]]
    folder = f"ipc://{runtime}/rtpredict"
    with (
        Process(runtime, [programs / "receiver", f"{folder}/alarms", *watch]) as receiver,
        serve(runtime, *arguments) as running,
    ):
        receiver.wait_for("idle")
        subprocess.run([programs / "publisher", f"{folder}/frames", *feed], check=True, timeout=60)
        receiver.wait_for("alarm\n")
        running.popen.kill()
        receiver.wait_for("alarm\nsilent")
        said = receiver.output()
    assert said.index("ok") < said.index("warning") < said.index("MITIGATE: collisionality")
    assert said.count("MITIGATE") == 1


def test_after_a_pause_the_c_receiver_fires_for_a_past_alarm_and_shows_only_the_newest_state(
    programs, runtime
):
    with (
        serve(runtime) as service,
        FramePublisher() as publisher,
        Process(runtime, [programs / "receiver", f"ipc://{runtime}/rtpredict/alarms"]) as receiver,
    ):
        publisher.wait_for_service(30)
        receiver.wait_for("idle")
        receiver.popen.send_signal(signal.SIGSTOP)
        for seq in range(300):
            publisher.send(frame(seq, steady(seq, QUIET if seq < 250 else DOOMED), last=seq == 299))
        for seq in range(4):
            publisher.send(frame(seq, shot=2))
        service.wait_for("frames have stopped")
        time.sleep(0.1)  # The pause must be longer than the time that counts as silence.
        receiver.popen.send_signal(signal.SIGCONT)
        said = receiver.wait_for("MITIGATE").wait_for("invalid").output()
    assert said.count("MITIGATE") == 1
    assert "ok" not in said.split("MITIGATE")[1].split()


@pytest.fixture(scope="module")
def udp_programs(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    folder = tmp_path_factory.mktemp("udp")
    header = rtpredict("layout", "--signals", ",".join(UDP_SIGNALS)).stdout
    (folder / "rtpredict_layout.h").write_text(header)
    for name in ("udp_publisher", "udp_receiver"):
        flags = ["-O2", "-Wall", "-Wextra", "-Werror", f"-I{folder}", "-o", folder / name]
        subprocess.run(["cc", *flags, DEPLOY / f"{name}.c"], check=True)
    return folder


def test_over_udp_a_request_and_an_alarm_go_from_the_c_publisher_to_the_c_receiver(
    udp_programs, runtime
):
    at = free_udp_endpoints()
    models = ["--machine=diii-d", "--model=collisionality", "--request=collisionality-2025"]
    models.append("--threshold=collisionality-2025=0.5")
    with (
        Process(
            runtime, [udp_programs / "udp_receiver", *host_and_port(at["alarms"]), "127.0.0.1"]
        ) as receiver,
        serve(runtime, *models, *udp_flags(at, UDP_SIGNALS)) as service,
    ):
        receiver.wait_for("idle")
        service.wait_for("alarms: 1 listening")
        publisher = [udp_programs / "udp_publisher", *map(str, host_and_port(at["frames"]))]
        subprocess.run(publisher, check=True, timeout=60)
        receiver.wait_for("alarm\n")
        service.popen.kill()
        said = receiver.wait_for("alarm\nsilent").output()
    assert said.index("ok") < said.index("REQUEST: collisionality-2025\n") < said.index("MITIGATE")
    assert (said.count("MITIGATE: collisionality\n"), said.count("REQUEST")) == (1, 1)


class Scripted:
    """An example receiver, and a socket in place of the service."""

    def __init__(self, transport, request, runtime, stack, *flags):
        self._is_udp = transport == "udp"
        if self._is_udp:
            address = host_and_port(free_udp_endpoints()["alarms"])
            sender = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            self.send = lambda datagram: sender.sendto(datagram, address)
            command = [request.getfixturevalue("udp_programs") / "udp_receiver", *flags]
            command += [*address, "127.0.0.1"]
        else:
            sender = stack.enter_context(stack.enter_context(zmq.Context()).socket(zmq.XPUB))
            sender.linger, sender.rcvtimeo, self.send = 0, 30_000, sender.send
            sender.bind(endpoint := f"ipc://{runtime}/alarms")
            command = [request.getfixturevalue("programs") / "receiver", *flags, endpoint]
        self.process = stack.enter_context(Process(runtime, command))
        self.process.wait_for("silent") if self._is_udp else sender.recv()

    def packed(self, engine, verdict):
        return engine.state.verdict.tobytes() if self._is_udp else msgpack.packb(verdict)

    def play(self, engine, signals, **fields):
        """Returns the message of a frame from before any alarm."""
        sent = [self.packed(engine, engine.step(frame(n, signals, **fields))) for n in range(6)]
        for message in sent:
            self.send(message)
        return sent[2]

    def shows(self, engine, state):
        """After some heartbeats, which it has then read. Returns all that it has said."""

        def lines():
            for _ in range(5):
                self.send(self.packed(engine, engine.heartbeat(0.03)))
                time.sleep(0.005)
            said = [line for line in self.process.output().splitlines() if line != "silent"]
            return said[-1:] == [state] and said

        return wait_until(lines, state, 10)


def new_engine():
    return Engine(load_setup("diii-d", ["collisionality"]), signals=UDP_SIGNALS)


@pytest.mark.parametrize("transport", ["ipc", "udp"])
@pytest.mark.parametrize("told", [False, True])
def test_a_c_receiver_fires_on_a_test_alarm_only_if_told_to(
    transport, told, request, runtime, stack
):
    receiver = Scripted(transport, request, runtime, stack, *["--act-on-tests"] * told)
    receiver.play(engine := new_engine(), DOOMED, test=True)
    said = receiver.shows(engine, "alarm" if told else "test alarm")
    assert said.count("MITIGATE: collisionality") == told
    receiver.play(engine, DOOMED, shot=2)
    receiver.process.wait_for("MITIGATE", told + 1)


@pytest.mark.parametrize("transport", ["ipc", "udp"])
def test_no_copy_or_test_frame_clears_a_c_receivers_alarm(transport, request, runtime, stack):
    receiver = Scripted(transport, request, runtime, stack)
    oldest, old, restarted = new_engine(), new_engine(), new_engine()
    calm = [receiver.play(oldest, QUIET, shot=7), receiver.play(old, DOOMED)]
    before = receiver.shows(old, "alarm")
    for datagram in calm if transport == "udp" else ():
        receiver.send(datagram)
    receiver.play(restarted, QUIET, test=True)
    receiver.play(restarted, QUIET, shot=7)  # It takes copies of an earlier shot for a new one.
    assert receiver.shows(restarted, "alarm") == before
    assert before.count("MITIGATE: collisionality") == 1


def test_a_watchdog_kills_with_no_core_dump():
    for unit in (path.read_text() for path in DEPLOY.glob("*.service")):
        assert ("\nWatchdogSec=" in unit) == ("\nWatchdogSignal=SIGKILL" in unit)


def test_no_unit_can_cost_the_service_its_priority_or_a_publisher_its_shared_memory():
    units = "".join(unit.read_text() for unit in DEPLOY.glob("*.service"))
    assert not re.findall(r"(?m)^(?:CPUWeight|CPUQuota|RemoveIPC)=", units)


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
@pytest.mark.parametrize("unit", sorted(DEPLOY.glob("*.service")), ids=lambda path: path.name)
def test_systemd_accepts_the_unit(unit, tmp_path):
    for each in DEPLOY.glob("*.service"):  # It checks that the program is there.
        installed = each.read_text().replace("/opt/rtpredict/bin", str(Path(sys.executable).parent))
        (tmp_path / each.name).write_text(installed)
    done = subprocess.run(["systemd-analyze", "verify", tmp_path / unit.name], capture_output=True)
    assert (done.returncode, b"rtpredict" in done.stdout + done.stderr) == (0, False), done


def test_the_settings_file_shows_every_setting_of_the_service_and_chooses_no_machine(tmp_path):
    with pytest.raises(InputError, match="no machine"):
        load_settings(DEPLOY / "rtpredict.toml").setup()
    text, shown = re.subn(r"(?m)^#(?=\w)", "", (DEPLOY / "rtpredict.toml").read_text())
    (tmp_path / "all.toml").write_text(text)
    settings = load_settings(tmp_path / "all.toml")
    assert shown == len(
        set(Settings.model_fields) - {"service_key", "service_address", "further_alarms"}
    )
    assert {each.role for each in settings.setup().detectors} == {"alarm", "request", "advise"}
