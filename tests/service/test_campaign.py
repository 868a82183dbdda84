"""Requests, reloading, shadow running and `check`, on both transports."""

import signal
from itertools import count, pairwise

import pytest

from rtpredict import FramePublisher, RunError, VerdictReceiver
from rtpredict.service.readiness import check
from rtpredict.spec.settings import load_settings
from rtpredict.wire import MonitorReceiver
from rtpredict.wire.zmq.keys import make_key_pair
from tests.support import (
    DOOMED,
    QUIET,
    frame,
    free_udp_endpoints,
    next_verdict,
    serve,
    streaming,
    wait_until,
)

FIRST = 'model = "collisionality"'
SECOND = 'model = "collisionality-2025"\nrequest = "greenwald"'
THIRD = FIRST + "\nthreshold = { collisionality = 2.0 }"


class Site:
    """A service that runs from a settings file, with a client on each endpoint."""

    def __init__(self, folder, stack, transport, models):
        self.path, self.at = (
            folder / "site.toml",
            free_udp_endpoints() if transport == "udp" else {},
        )
        self.setup_id = self.write(models)
        self.service = stack.enter_context(serve(folder, "--config", self.path))
        settings = load_settings(self.path)
        self.publisher = stack.enter_context(FramePublisher.from_settings(settings))
        self.receiver = VerdictReceiver.from_settings(settings, every_verdict=True)
        stack.enter_context(self.receiver)
        self.monitor = stack.enter_context(MonitorReceiver())
        self.publisher.wait_for_service(30)
        next_verdict(self.monitor, bool)
        next_verdict(self.receiver, bool)

    def write(self, models, **links):
        """Returns the `setup_id` of the file."""
        lines = ['machine = "diii-d"', f"signals = {list(QUIET)}", models]
        lines += [f'{role} = "{endpoint}"' for role, endpoint in (self.at | links).items()]
        self.path.write_text("\n".join(lines))
        return load_settings(self.path).setup().id

    def hang_up(self, answer):
        times = self.service.output().count(answer) + 1
        self.service.popen.send_signal(signal.SIGHUP)
        self.service.wait_for(answer, times)

    def play(self, seqs, signals=QUIET, **fields):
        """Returns the verdict of the last frame."""
        for seq in seqs:
            self.publisher.send(frame(seq, signals, test=True, **fields))
            verdict = next_verdict(self.receiver)
        return verdict


@pytest.fixture(params=["ipc", "udp"])
def start(request, runtime, stack):
    return lambda models: Site(runtime, stack, request.param, models)


def test_a_reload_takes_over_only_between_shots_and_loses_no_alarm(start):
    site = start(FIRST)
    before = site.play(range(5))
    second_id = site.write(SECOND)
    site.hang_up("takes over between shots")
    alarmed = site.play(range(5, 40), DOOMED)
    site.play([40], DOOMED, last=True)
    for _ in range(3):
        held = next_verdict(site.receiver, bool)
        assert (held["setup_id"], held["alarm"]) == (site.setup_id, alarmed["alarm"])

    first = site.play([0], shot=2)
    assert (first["setup_id"], first["instance"]) == (second_id, before["instance"])
    assert (first["alarm"], list(first["detectors"])) == (
        None,
        ["collisionality-2025", "greenwald"],
    )
    told = next_verdict(site.monitor, lambda message: message["setup_id"] == second_id)
    assert [each["name"] for each in told["setup"]["detectors"]] == list(first["detectors"])
    assert (told["counters"]["accepted"], told["counters"]["shots"]) == (42, 2)

    # With no shot under way it needs no frame, and the monitor misses no message.
    site.play([1], shot=2, last=True)
    third_id, messages = site.write(THIRD), [told]
    site.hang_up(f"setup_id {third_id} is in force")
    next_verdict(site.monitor, lambda m: messages.append(m) or m["setup_id"] == third_id)
    assert all(b["message"] == a["message"] + 1 for a, b in pairwise(messages))
    assert site.play(range(30), DOOMED, shot=3)["alarm"]["id"] == f"{before['instance']}-2"
    assert all(f"setup_id {each}" in site.service.output() for each in (site.setup_id, second_id))


def test_a_bad_file_or_a_new_endpoint_leaves_the_old_setup_in_force(start, runtime):
    site = start(FIRST)
    site.hang_up("nothing has changed")
    site.write(SECOND, monitor=f"ipc://{runtime}/elsewhere")
    site.hang_up(f"only a restart can change monitor; setup_id {site.setup_id} stays in force")
    site.path.write_text("model = ")
    site.hang_up("not valid TOML")
    verdict = site.play(range(4))
    assert (verdict["setup_id"], verdict["state"]) == (site.setup_id, "ok")


def test_over_udp_a_reload_cannot_move_the_bit_of_a_request(runtime, stack):
    site = Site(runtime, stack, "udp", SECOND)
    site.write('model = ["collisionality-2025", "collisionality"]\nrequest = "greenwald"')
    site.hang_up("the request of greenwald would move from bit 1 to bit 2")
    advised = site.write(f'{SECOND}\nadvise = "collisionality"')
    site.hang_up(f"setup_id {advised} is in force")
    assert list(site.play([0])["detectors"]).index("greenwald") == 1


def test_check_gives_the_one_cause_of_frames_that_are_all_zero_and_takes_noise(start):
    def outcome(shot, noise):
        seq = next(seqs)
        signals = dict.fromkeys(QUIET, noise * (seq % 3))
        site.publisher.send(frame(seq, signals, shot=shot, armed=False, test=True))
        site.receiver.receive(0)
        try:
            return check(load_settings(), allow_test_frames=True)
        except RunError as error:
            return str(error)

    site, seqs = start(FIRST), count()
    cause = "the service is not ready: no number in the frames is changing, so their source may"
    assert "implausible" not in wait_until(
        lambda: (said := outcome(1, 0)).startswith(cause) and said
    )
    wait_until(lambda: "not ready" not in outcome(2, 1e-3))


def test_a_reload_says_that_it_cannot_withdraw_a_key(runtime):
    _, secret = make_key_pair(runtime / "service")
    old, _ = (make_key_pair(runtime / "allowed" / name)[0] for name in ("old", "kept"))
    flags = ["--key", secret, "--feed-keys", old.parent, "--watch-keys", old.parent]
    with serve(runtime, "--machine=diii-d", "--model=collisionality", *flags) as service:
        old.unlink()
        service.popen.send_signal(signal.SIGHUP)
        service.wait_for("only a restart can change feed_keys, watch_keys")


def test_a_request_latches_and_the_alarm_can_still_follow(start):
    site = start(SECOND)
    requested = site.play(range(10), QUIET | {"n_e": 2e20})
    assert (requested["state"], requested["alarm"]) == ("warning", None)
    assert list(requested["requests"]) == ["greenwald"]
    alarmed = site.play(range(10, 40), DOOMED | {"n_e": 3e19})
    assert (alarmed["state"], alarmed["requests"]) == ("alarm", requested["requests"])
    site.service.wait_for("REQUEST from greenwald")


def test_a_shadow_service_is_never_ready_or_ok_and_says_why(start):
    site = start('advise = "collisionality"')
    verdict = site.play(range(5))
    assert (verdict["ready"], verdict["state"]) == (False, "invalid")
    assert "no model can raise the alarm" in verdict["reason"]
    assert verdict["detectors"]["collisionality"]["score"] == pytest.approx(0.2319, abs=5e-5)


def test_check_names_each_thing_that_is_wrong(start):
    def outcome(setup_id=None, allow_test_frames=True):
        try:
            return check(load_settings(), setup_id, allow_test_frames=allow_test_frames)
        except RunError as error:
            return f"failed: {error}"

    site = start(FIRST)
    wait_until(lambda: "not ready: no frames are arriving" in outcome())
    with streaming(site.publisher, site.receiver):
        wait_until(lambda: outcome(site.setup_id).startswith(f"ready: setup_id {site.setup_id}"))
        wait_until(lambda: outcome("0") == f"failed: its setup_id is {site.setup_id}, and not '0'")
        wait_until(lambda: outcome(None, False).startswith("failed: the frames are test frames"))
    with streaming(site.publisher, shot=2):
        wait_until(lambda: outcome() == "failed: no receiver is listening to its alarms")
    for seq in range(6):
        site.publisher.send(frame(seq, DOOMED, shot=3, test=True))
    wait_until(lambda: "an alarm or a request is still latched" in outcome())
    site.service.popen.send_signal(signal.SIGSTOP)
    assert outcome().startswith("failed: no service answers on")
