"""Who may feed frames and who may watch."""

import socket
from contextlib import ExitStack

import pytest

from rtpredict import FramePublisher, InputError, RunError, VerdictReceiver
from rtpredict.spec.settings import ROLES, load_settings
from rtpredict.wire import MonitorReceiver, endpoints
from rtpredict.wire.zmq.keys import make_key_pair, secret_key
from tests.support import DOOMED, frame, next_verdict, rtpredict, serve, wait_until

MODELS = ("--machine", "diii-d", "--model", "collisionality")


def free_endpoints():
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in ROLES]
        return {
            r: f"tcp://127.0.0.1:{s.getsockname()[1]}" for r, s in zip(ROLES, held, strict=True)
        }


class Site:
    def __init__(self, folder):
        self.folder, self.at = folder, free_endpoints()
        for name in ("service", "control", "watchers/mitigation", "stranger"):
            make_key_pair(folder / name)

    def serve(self, *more):
        return serve(
            self.folder,
            *MODELS,
            *(f"--{role}={endpoint}" for role, endpoint in self.at.items()),
            f"--key={self.folder}/service.key_secret",
            f"--feed-keys={self.folder}/control.key",
            f"--watch-keys={self.folder}/watchers",
            *more,
        )

    def client(self, kind, name, service="service"):
        own = name and {
            "key": self.folder / f"{name}.key_secret",
            "service_key": self.folder / f"{service}.key",
        }
        return kind(self.at[kind._role], **own or {})


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("keys"))
    with site.serve() as site.service:
        yield site


@pytest.mark.parametrize("kind", [VerdictReceiver, MonitorReceiver])
@pytest.mark.parametrize(
    ("name", "service", "cause"),
    [
        (None, None, "keys"),
        ("stranger", "service", "not among those allowed"),
        ("control", "service", "not among those allowed"),
        ("watchers/mitigation", "stranger", "key"),
    ],
)
def test_no_key_or_a_wrong_one_sees_nothing(site, kind, name, service, cause):
    with (
        site.client(kind, name, service) as outsider,
        site.client(kind, "watchers/mitigation") as insider,
    ):
        for _ in range(5):
            next_verdict(insider, bool)
        assert cause in wait_until(lambda: outsider.receive(0.01) or outsider.refusal)
        assert outsider.receive(0) is None


def test_only_a_feed_key_sends_frames_and_a_refusal_is_retried(site):
    with site.client(MonitorReceiver, "watchers/mitigation") as monitor:
        for name in (None, "stranger", "watchers/mitigation"):
            with site.client(FramePublisher, name) as outsider:
                wait_until(lambda: outsider.send(frame(0, DOOMED)) or outsider.refusal)
                with pytest.raises(RunError, match="key"):
                    outsider.wait_for_service(0.05)
        site.service.wait_for("frames: refused the key")
        with site.client(FramePublisher, "control") as control:
            control.wait_for_service(30)
            for seq in range(4):
                control.send(frame(seq, DOOMED, shot=5))
            counters = next_verdict(monitor, lambda message: message["alarm"])["counters"]
    assert (counters["accepted"], counters["ignored"], counters["oversized"]) == (4, 0, 0)


def test_a_refused_watcher_gets_in_once_its_key_is_allowed(tmp_path):
    site = Site(tmp_path)
    with site.client(VerdictReceiver, "stranger") as watcher:
        with site.serve():
            wait_until(lambda: watcher.receive(0.01) or watcher.refusal)
        with site.serve(f"--watch-keys={tmp_path}/stranger.key", "--plain=monitor"):
            assert next_verdict(watcher, bool)["state"] == "idle"
            with site.client(MonitorReceiver, None) as plain:
                assert next_verdict(plain, bool)


@pytest.mark.parametrize("role", ROLES)
@pytest.mark.parametrize(
    "host",
    ["*", "0.0.0.0", "192.0.2.1", "[::]", "eth0", "127.0.0.1.example", "127.0.0.1:1;192.0.2.1"],
)
def test_tcp_beyond_loopback_needs_keys_or_says_plain(role, host):
    """By the rule alone: no socket is opened."""
    where = {role: f"tcp://{host}:5555"}
    others = [other for other in ROLES if other != role]
    with pytest.raises(InputError, match=f"needs keys.*--plain {role}"):
        endpoints.uses_keys(load_settings(plain=others, **where), role)
    assert not endpoints.uses_keys(load_settings(plain=[role], **where), role)
    assert endpoints.uses_keys(load_settings(key="k", **where), role)


@pytest.mark.parametrize(
    "endpoint",
    ["localhost:5555", "udp://127.0.0.1", "tcp://127.0.0.1", "tcp://127.0.0.1:99999", "ipc://"],
)
def test_a_malformed_endpoint_is_refused(endpoint):
    with pytest.raises(InputError, match="alarms: write ipc://PATH or tcp://"):
        VerdictReceiver(endpoint)


def test_a_key_without_a_list_of_allowed_keys_is_refused(runtime):
    _, secret = make_key_pair(runtime / "service")
    assert (
        "feed_keys: no key is allowed"
        in rtpredict("serve", *MODELS, "--key", secret, status=2).stderr
    )


def test_keys_are_private_never_overwritten_and_checked(tmp_path):
    public, secret = map(tmp_path.joinpath, rtpredict("keys", "a/b", cwd=tmp_path).stdout.split())
    assert [path.stat().st_mode & 0o777 for path in (public, secret)] == [0o600, 0o600]
    before = secret_key(secret)
    assert "never overwritten" in rtpredict("keys", "a/b", cwd=tmp_path, status=2).stderr
    assert secret_key(secret) == before
    secret.chmod(0o644)
    (tmp_path / "junk").write_text('public-key = "abc"')
    faults = {
        secret: "chmod 600",
        public: "is a public key",
        tmp_path / "junk": "no CURVE key",
        tmp_path / "none": "cannot read",
    }
    for path, message in faults.items():
        with pytest.raises(InputError, match=message):
            secret_key(path)


def test_a_default_folder_that_others_can_enter_is_refused(runtime):
    (runtime / "rtpredict").mkdir()
    (runtime / "rtpredict").chmod(0o777)
    with pytest.raises(InputError, match="not a folder private to this user"):
        FramePublisher()


def test_binding_never_deletes_a_file_or_takes_a_foreign_socket(runtime):
    (runtime / "notes").write_text("precious")
    with pytest.raises(InputError, match="not a socket"):
        FramePublisher(f"ipc://{runtime}/notes")
    assert (runtime / "notes").read_text() == "precious"
    with (
        socket.create_server(f"{runtime}/theirs", family=socket.AF_UNIX),
        pytest.raises(InputError, match="in use"),
    ):
        FramePublisher(f"ipc://{runtime}/theirs")


def test_refused_clients_do_not_spoil_the_count_of_listeners(site):
    def wait_for_listeners(count, receiver=None):
        def counted(message):
            while receiver and receiver.receive(0):  # A receiver counts only while it reads.
                pass
            return message["listeners"] == count

        wait_until(lambda: monitor.receive(0) is None)
        next_verdict(monitor, counted)

    with site.client(MonitorReceiver, "watchers/mitigation") as monitor:
        with site.client(VerdictReceiver, "watchers/mitigation") as insider:
            wait_for_listeners(1, insider)
            with ExitStack() as stack:
                for _ in range(3):
                    outsider = stack.enter_context(site.client(VerdictReceiver, "stranger"))
                    wait_until(lambda outsider=outsider: outsider.receive(0.01) or outsider.refusal)
                wait_for_listeners(1, insider)
            wait_for_listeners(1, insider)
        with site.client(VerdictReceiver, "stranger") as outsider:
            wait_until(lambda: outsider.receive(0.01) or outsider.refusal)
            wait_for_listeners(0)
