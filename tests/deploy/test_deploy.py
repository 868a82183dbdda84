import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from rtpredict import FramePublisher, InputError
from rtpredict.spec.settings import Settings, load_settings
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
    udp_flags,
)

DEPLOY = Path(__file__).parents[2] / "deploy"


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
            publisher.send(frame(seq, QUIET if seq < 250 else DOOMED, last=seq == 299))
        for seq in range(4):
            publisher.send(frame(seq, shot=2))
        service.wait_for("frames have stopped")
        time.sleep(0.1)  # The pause must be longer than the time that counts as silence.
        receiver.popen.send_signal(signal.SIGCONT)
        said = receiver.wait_for("MITIGATE").wait_for("invalid").output()
    assert said.count("MITIGATE") == 1
    assert "ok" not in said.split("MITIGATE")[1].split()


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_over_udp_a_request_and_an_alarm_go_from_the_c_publisher_to_the_c_receiver(runtime):
    signals = re.search(r"--signals (\S+)", (DEPLOY / "udp_publisher.c").read_text())[1]
    (runtime / "rtpredict_layout.h").write_text(rtpredict("layout", "--signals", signals).stdout)
    for name in ("udp_publisher", "udp_receiver"):
        flags = ["-O2", "-Wall", "-Wextra", "-Werror", f"-I{runtime}", "-o", runtime / name]
        subprocess.run(["cc", *flags, DEPLOY / f"{name}.c"], check=True)
    at = free_udp_endpoints()
    models = ["--machine=diii-d", "--model=collisionality", "--request=collisionality-2025"]
    models.append("--threshold=collisionality-2025=0.5")
    with (
        Process(
            runtime, [runtime / "udp_receiver", *host_and_port(at["alarms"]), "127.0.0.1"]
        ) as receiver,
        serve(runtime, *models, *udp_flags(at, signals.split(","))) as service,
    ):
        receiver.wait_for("idle")
        service.wait_for("alarms: 1 listening")
        publisher = [runtime / "udp_publisher", *map(str, host_and_port(at["frames"]))]
        subprocess.run(publisher, check=True, timeout=60)
        receiver.wait_for("alarm\n")
        service.popen.kill()
        said = receiver.wait_for("alarm\nsilent").output()
    assert said.index("ok") < said.index("REQUEST: collisionality-2025\n") < said.index("MITIGATE")
    assert (said.count("MITIGATE: collisionality\n"), said.count("REQUEST")) == (1, 1)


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
