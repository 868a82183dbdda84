"""The service over UDP, through plain sockets and through our clients."""

import random
import signal
import socket
import struct
import subprocess
import time
import zlib
from math import nan

import psutil
import pytest

from rtpredict import Engine, FramePublisher, InputError, RunError, VerdictReceiver
from rtpredict.service.readiness import check
from rtpredict.service.start import serve as serve_here
from rtpredict.simulator import simulate
from rtpredict.spec.settings import load_settings
from rtpredict.wire import MonitorReceiver, decode_frame, endpoints
from rtpredict.wire.blocks import block_in
from rtpredict.wire.udp import sockets
from rtpredict.wire.udp.datagrams import DatagramReader
from tests.support import (
    DOOMED,
    QUIET,
    RTPREDICT,
    Process,
    frame,
    free_udp_endpoints,
    host_and_port,
    ip,
    next_verdict,
    serve,
    streaming,
    udp_flags,
    wait_until,
)

MODELS = ("--machine", "diii-d", "--model", "collisionality")
LAYOUT = zlib.crc32(",".join(QUIET).encode())
IDLE, OK, WARNING, INVALID, ALARM = range(5)


def datagram(seq, signals=QUIET, shot=1, last=False, layout=LAYOUT, armed=1, time=None):
    header = struct.pack("<IbBBxqqd", layout, armed, last, 1, shot, seq, time or seq / 100)
    return header + struct.pack(f"<{len(QUIET)}d", *(signals.get(name, nan) for name in QUIET))


class Plain:
    """Both ends with no code of ours, as a control system would have them."""

    def __init__(self, stack, at, source="127.0.0.1"):
        self.frames = host_and_port(at["frames"])
        self.sender, self.receiver = (
            stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)) for _ in range(2)
        )
        self.sender.bind((source, 0))
        self.receiver.bind(host_and_port(at["alarms"]))
        self.receiver.settimeout(30)

    def send(self, *datagrams):
        for each in datagrams:
            self.sender.sendto(each, self.frames)

    def read(self, heartbeat=False):
        """The layout, state, armed, test, shot, seq and time of the next such verdict."""
        while True:
            layout, state, beat, *rest = struct.unpack_from("<IBBBBqqd", self.receiver.recv(2048))
            if beat == heartbeat:
                return layout, state, *rest

    def exchange(self, each):
        self.send(each)
        return self.read()


def watched(monitor, **least):
    return next_verdict(monitor, lambda m: all(m["counters"][k] >= n for k, n in least.items()))


def test_plain_sockets_get_the_promised_bytes_and_bad_datagrams_change_nothing(runtime, stack):
    at = free_udp_endpoints()
    service = stack.enter_context(
        serve(runtime, *MODELS, *udp_flags(at), "--feed-addresses=127.0.0.2")
    )
    plain, monitor = Plain(stack, at, "127.0.0.2"), stack.enter_context(MonitorReceiver())
    assert plain.read(heartbeat=True)[:2] == (LAYOUT, IDLE)

    plain.send(datagram(0)[:-8])
    next_verdict(monitor, lambda message: "size or layout" in message["reason"])
    service.wait_for("it has 144 bytes, and a frame of a_minor,")
    assert [plain.exchange(datagram(seq)) for seq in range(4)][-1] == (LAYOUT, OK, 1, 1, 1, 3, 0.03)

    doomed = datagram(10**5, DOOMED, shot=2)
    malformed = [b"", doomed[:-1], doomed + b"\0", bytes(60_000), random.Random(0).randbytes(152)]
    malformed += [datagram(4, layout=LAYOUT + 1), datagram(4, armed=2), datagram(4, time=nan)]
    stranger = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
    for seq, bad in enumerate(malformed, 4):
        stranger.sendto(datagram(seq, DOOMED), plain.frames)
        plain.send(bad)
        assert plain.exchange(datagram(seq))[1:6] == (OK, 1, 1, 1, seq)

    # One frame is lost, one is doubled, and the last one comes again with an earlier one.
    states = [plain.exchange(datagram(seq, DOOMED))[1] for seq in range(13, 40)]
    plain.send(datagram(39))
    assert states[-1] == plain.exchange(datagram(40, DOOMED, last=True))[1] == ALARM
    plain.send(datagram(40, DOOMED, last=True), datagram(38))
    counters = watched(monitor, ignored=3)["counters"]
    assert [counters[name] for name in ("accepted", "lost", "ignored", "malformed", "foreign")] == [
        *(40, 1, 3),
        *(len(malformed) + 1, len(malformed)),
    ]
    assert plain.read(heartbeat=True)[1] == ALARM
    service.wait_for("dropped a datagram from 127.0.0.1").wait_for("ALARM from collisionality")
    service.popen.terminate()
    assert service.popen.wait(10) == 0


@pytest.mark.parametrize("host", ["127.0.0.1", "[::1]"])
def test_our_clients_and_the_monitor_get_the_engines_verdicts_bit_for_bit(runtime, stack, host):
    try:
        at = free_udp_endpoints(host)
    except OSError:
        pytest.skip("needs IPv6 on loopback")
    models = ["--machine=sim", "--model=sim-perceptron", "--request=collisionality"]
    allowed = f"--feed-addresses={host.strip('[]')}"
    stack.enter_context(serve(runtime, *models, *udp_flags(at), allowed))
    engine = Engine.load("sim", "sim-perceptron", request=["collisionality"])
    publisher = stack.enter_context(FramePublisher(at["frames"]))
    receiver = stack.enter_context(VerdictReceiver(at["alarms"], every_verdict=True))
    monitor = stack.enter_context(MonitorReceiver())
    publisher.wait_for_service(30)
    assert next_verdict(receiver, lambda v: "service" in v)["service"] == engine.setup.outline()
    engine.instance, seen = next_verdict(monitor, bool)["instance"], set()
    for shot in simulate("sim", 2, seed=4, kind="density-limit"):
        sent, expected = [], []
        for each in shot.frames():
            each["signals"] = {k: v for k, v in each["signals"].items() if k in QUIET}
            publisher.send(each)
            wanted, verdict = engine.step(each), next_verdict(receiver)
            assert verdict | {"reason": None} == wanted | {"reason": None}
            assert bool(verdict["reason"]) == bool(wanted["reason"])
            sent.append(each)
            expected.append(wanted)
            seen |= {verdict["state"], *verdict["requests"]}
        for each, wanted in zip(sent, expected, strict=True):
            message = next_verdict(monitor)
            assert {key: message[key] for key in wanted if key != "message"} == wanted
            assert decode_frame(message["frame"]) == each
    assert {"idle", "ok", "alarm", "collisionality"} <= seen


def test_it_runs_with_no_receiver_and_knows_of_one_where_it_can(runtime, stack, caplog):
    def wait_for_listeners(count, meanwhile=lambda: None):
        next_verdict(
            monitor, lambda message: (meanwhile() and False) or message["listeners"] == count
        )

    at = free_udp_endpoints()
    service = stack.enter_context(serve(runtime, *MODELS, *udp_flags(at)))
    monitor = stack.enter_context(MonitorReceiver())
    publisher = stack.enter_context(FramePublisher(at["frames"], signals=list(QUIET)))
    for seq in range(4):
        publisher.send(frame(seq, {"ip": 1e6}, test=True))
    assert watched(monitor, accepted=4)["listeners"] == 0
    with socket.socket(type=socket.SOCK_DGRAM) as mute:
        mute.bind(host_and_port(at["alarms"]))
        wait_for_listeners(None)
    with VerdictReceiver(at["alarms"]) as receiver:
        wait_for_listeners(1, lambda: receiver.receive(0))
        next_verdict(receiver, lambda verdict: "service" in verdict)
        publisher.send(frame(4, {"ip": 1e6}, test=True))
        assert (
            "n_edge, t_edge (absent)" in next_verdict(receiver, lambda v: v["seq"] == 4)["reason"]
        )
        wait_for_listeners(0)  # It has stopped reading.

    with FramePublisher(at["frames"], signals="ip,bt") as other, pytest.raises(RunError) as error:
        other.wait_for_service(1)
    assert f"it expects other signals: {','.join(QUIET)}" in str(error.value)
    service.popen.kill()
    wait_until(lambda: publisher.send(frame(5)) or "no service is connected" in caplog.text)
    assert not publisher.subscribed


# The reporting thread stops at its first frame until a file comes, and has a ring of 50 events.
STALLS = """
import os, time
from rtpredict.service.reporter import Reporter
from rtpredict.service.stage import Stage
from rtpredict.service.udp import transport
transport.Stage = lambda setup, signals, _: Stage(
    setup, signals, 50 * Stage(setup, signals).ring.rows.shape[1]
)
log_verdict = Reporter._log_verdict
def stalling(self, verdict):
    if not verdict["heartbeat"]:
        Reporter._log_verdict = log_verdict
        print("stalled", flush=True)
        while not os.path.exists(os.environ["XDG_RUNTIME_DIR"] + "/go"):
            time.sleep(0.005)
    log_verdict(self, verdict)
Reporter._log_verdict = stalling
"""


def test_a_stalled_reporter_delays_no_verdict_and_its_overrun_is_counted(runtime, stack):
    at = free_udp_endpoints()
    service = stack.enter_context(serve(runtime, *MODELS, *udp_flags(at), prelude=STALLS))
    plain, monitor = Plain(stack, at), stack.enter_context(MonitorReceiver())
    next_verdict(monitor, bool)
    plain.exchange(datagram(0))
    service.wait_for("stalled\n")
    assert [plain.exchange(datagram(seq, DOOMED)) for seq in range(1, 40)][-1][1] == ALARM
    for seq in range(40, 300):
        plain.exchange(datagram(seq))
    assert plain.read(heartbeat=True)[1] == ALARM
    (runtime / "go").touch()
    assert next_verdict(monitor)["delay"] > 0.03  # It waited for at least that heartbeat.
    after = watched(monitor, overruns=299)
    assert (after["counters"]["accepted"], after["seq"], after["state"]) == (300, 299, "alarm")
    assert after["message"] > 300
    service.wait_for("fell behind")
    plain.exchange(datagram(300))
    assert next_verdict(monitor)["seq"] == 300


def test_a_subscriber_that_wants_each_frame_gets_blocks_before_any_is_lost(runtime, stack):
    at = free_udp_endpoints()
    service = stack.enter_context(serve(runtime, *MODELS, *udp_flags(at), prelude=STALLS))
    plain, monitor = Plain(stack, at), stack.enter_context(MonitorReceiver())
    next_verdict(monitor, bool)
    plain.exchange(datagram(0))
    service.wait_for("stalled\n")
    for seq in range(1, 31):  # Over half of the ring.
        plain.exchange(datagram(seq))
    (runtime / "go").touch()
    seen, in_blocks = [], 0
    while len(seen) < 31:
        block = block_in(message := next_verdict(monitor))
        seen += [message["seq"], *(block.rows["seq"] if block else ())]
        in_blocks += bool(block)
    assert seen == list(range(31))
    assert in_blocks


FAILS = """
from rtpredict.service.reporter import Reporter
Reporter._log_verdict = lambda self, verdict: 1 / verdict["heartbeat"]
"""


def test_an_unexpected_exception_is_published_and_ends_the_service(runtime, stack):
    at = free_udp_endpoints()
    service = stack.enter_context(serve(runtime, *MODELS, *udp_flags(at), prelude=FAILS))
    receiver = stack.enter_context(VerdictReceiver(at["alarms"], every_verdict=True))
    stack.enter_context(FramePublisher(at["frames"], signals=list(QUIET))).send(frame(0))
    last = next_verdict(receiver, lambda verdict: "failed" in (verdict["reason"] or ""))
    assert (last["state"], service.popen.wait(30)) == ("invalid", 1)


def test_a_frozen_service_is_silent_and_then_answers_its_backlog(runtime, stack):
    at = free_udp_endpoints()
    service = stack.enter_context(serve(runtime, *MODELS, *udp_flags(at)))
    receiver = stack.enter_context(VerdictReceiver(at["alarms"], every_verdict=True))
    publisher = stack.enter_context(FramePublisher(at["frames"], signals=list(QUIET)))
    process = psutil.Process(service.popen.pid)
    before = sum(process.cpu_times()[:2])
    time.sleep(0.5)
    assert sum(process.cpu_times()[:2]) - before < 0.2  # Between shots it does not spin.
    service.popen.send_signal(signal.SIGSTOP)
    wait_until(lambda: receiver.receive() is None, "silence")
    for seq in range(100):
        publisher.send(frame(seq))
    service.popen.send_signal(signal.SIGCONT)
    assert [next_verdict(receiver)["seq"] for _ in range(100)] == list(range(100))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"alarms": None}, "must both use udp://, or neither"),
        ({"monitor": "udp://127.0.0.1:9"}, "always ZeroMQ"),
        ({"signals": []}, "--signals n_edge,t_edge,bt,"),
        ({"signals": ["ip", "bt", "spare"]}, "collisionality needs n_edge, t_edge"),
        ({"frames": None, "alarms": None, "feed_addresses": "127.0.0.1"}, "only UDP checks"),
        ({"alarms": ["udp://127.0.0.1:9"] * 2}, "given twice"),
        ({"frames": None, "alarms": ["ipc://a", "ipc://b"]}, "only udp:// may be given more than"),
        ({"feed_addresses": "::1"}, "is IPv6"),
        ({"feed_addresses": "control-host"}, "feed_addresses"),
    ],
)
def test_wrong_settings_are_refused_at_the_start(runtime, monkeypatch, changes, message):
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    given = {"machine": "diii-d", "model": "collisionality", "signals": list(QUIET)}
    with pytest.raises(InputError, match=message):
        serve_here(lambda: load_settings(**given | free_udp_endpoints() | changes))


@pytest.mark.parametrize("host", ["*", "0.0.0.0", "192.0.2.1", "[::]"])
def test_beyond_loopback_it_needs_plain_and_a_list_of_sources(monkeypatch, host):
    """By the rule alone: no socket is opened."""
    monkeypatch.delattr(socket, "socket")
    endpoint, sender = f"udp://{host}:5555", "::1" if "[" in host else "127.0.0.1"
    for plain, allowed in (([], []), (["frames"], []), ([], [sender])):
        settings = load_settings(frames=endpoint, plain=plain, feed_addresses=allowed)
        with pytest.raises(InputError, match="--plain frames"):
            sockets.bound(settings, "frames", settings.feed_addresses, "--feed-addresses")
    with pytest.raises(InputError, match="--plain frames"):
        FramePublisher(endpoint)
    with pytest.raises(InputError, match="--service-address"):
        VerdictReceiver(endpoint, plain=True)


@pytest.mark.parametrize(
    ("endpoint", "message"),
    [
        ("udp://239.1.2.3:5555", "multicast address, which is not supported"),
        ("udp://[ff02::1]:5555", "multicast address, which is not supported"),
        ("tcp://224.0.0.1:5555", "multicast address, which is not supported"),
        ("udp://[fe80::1]:5555", r"add its interface, as in \[fe80::1%eth0\]"),
    ],
)
def test_an_address_that_would_hear_nothing_is_refused(monkeypatch, endpoint, message):
    """By the rule alone: no socket is opened."""
    monkeypatch.delattr(socket, "socket")
    with pytest.raises(InputError, match=message):
        endpoints.address(load_settings(frames=endpoint), "frames")


def test_a_link_local_address_works_with_its_interface(runtime, stack, hosts):
    try:
        for number, name in enumerate(hosts, 1):
            ip(f"-n {name} address add fe80::{number}/64 dev cable nodad")
    except subprocess.CalledProcessError:
        pytest.skip("needs IPv6")
    at = {"frames": "udp://[fe80::1%cable]:5555", "alarms": "udp://[fe80::2%cable]:5556"}
    flags = [*udp_flags(at), "--plain=frames", "--plain=alarms", "--feed-addresses=fe80::2"]
    within = [["ip", "netns", "exec", name] for name in hosts]
    listen = [
        "listen",
        "--alarms",
        at["alarms"],
        "--plain=alarms",
        "--service-address=fe80::1%cable",
    ]
    listener = stack.enter_context(Process(runtime, [*within[1], *RTPREDICT, *listen]))
    stack.enter_context(serve(runtime, *MODELS, *flags, prefix=within[0]))
    listener.wait_for("no frame yet: idle")


def test_each_receiver_gets_every_verdict_and_check_needs_them_all(runtime, stack):
    def outcome(**allowed):
        try:
            return check(load_settings(), allow_test_frames=True, **allowed)
        except RunError as error:
            return f"failed: {error}"

    at = free_udp_endpoints()
    mute = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
    mute.bind(("127.0.0.1", 0))
    mute.settimeout(30)
    second = f"udp://127.0.0.1:{mute.getsockname()[1]}"
    stack.enter_context(serve(runtime, *MODELS, *udp_flags(at), f"--alarms={second}"))
    receiver = stack.enter_context(VerdictReceiver(at["alarms"], every_verdict=True))
    publisher = stack.enter_context(FramePublisher(at["frames"], signals=list(QUIET)))
    reader = DatagramReader()
    for seq in range(5):
        publisher.send(frame(seq, DOOMED if seq < 2 else QUIET, armed=False, test=True))
        while (verdict := reader.read(mute.recv(2048)))["heartbeat"]:
            pass
        assert verdict["detectors"] == next_verdict(receiver)["detectors"]
        assert verdict["seq"] == seq
    with streaming(publisher, receiver, shot=2):
        wait_until(lambda: outcome().startswith(f"failed: whether a receiver listens on {second}"))
        wait_until(lambda: outcome(allow_unknown_receiver=True).startswith("ready"))
        mute.close()
        gone = f"failed: no receiver is listening on {second}"
        wait_until(lambda: outcome(allow_unknown_receiver=True) == gone)


def test_a_key_never_seems_to_protect_udp():
    with pytest.raises(InputError, match=r"cannot use keys.*--plain alarms"):
        VerdictReceiver(free_udp_endpoints()["alarms"], key="own.key_secret")
