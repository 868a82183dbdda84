"""Walks through the checklist in docs/deployment.md, with simulated shots as the machine."""

import json
import re
import signal
import subprocess
from pathlib import Path

import pytest

from rtpredict import FramePublisher, RunError, VerdictReceiver, evaluate
from rtpredict.archive import write_shots
from rtpredict.playback.player import Player
from rtpredict.service.readiness import check
from rtpredict.simulator import simulate
from rtpredict.spec.settings import load_settings
from rtpredict.wire import MonitorReceiver
from rtpredict.wire.zmq.keys import make_key_pair
from tests.support import RTPREDICT, Process, next_verdict, rtpredict, serve, streaming, wait_until

ROOT = Path(__file__).parents[2]
SHADOW = 'advise = ["collisionality", "collisionality-2025"]'
ROLES = """
model = "collisionality"
request = "collisionality-2025"
threshold = { collisionality-2025 = 0.7 }
"""


class Walk:
    """Each step is a method, named as the checklist names it."""

    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack
        for name in ("service", "control", "mitigation"):
            make_key_pair(folder / name)
        for name in ("control", "mitigation"):
            keys = f'key = "{name}.key_secret"\nservice_key = "service.key"'
            (folder / f"{name}.toml").write_text(keys)
        self.control = load_settings(folder / "control.toml")
        self.shots = list(simulate("sim", 1, seed=4, kind="density-limit"))
        write_shots(self.shots, folder / "shots.parquet")

    def write_settings(self, models):
        (self.folder / "site.toml").write_text(f"""
            machine = "sim"
            mitigation_time = 0.015
            key = "service.key_secret"
            feed_keys = "control.key"
            watch_keys = ["control.key", "mitigation.key"]
            {models}
        """)

    def start(self, *arguments):
        return self.stack.enter_context(
            Process(self.folder, [*RTPREDICT, *arguments], cwd=self.folder)
        )

    def start_service(self):
        self.service = self.stack.enter_context(
            serve(self.folder, "--config=site.toml", cwd=self.folder)
        )

    def outcome_of_check(self):
        try:
            return check(self.control, self.setup_id, allow_test_frames=True)
        except RunError as error:
            return str(error)

    def settings(self):
        self.write_settings(SHADOW)
        self.start_service()
        with VerdictReceiver.from_settings(self.control) as receiver:
            assert next_verdict(receiver, bool)["service"]["mitigation_time"] == 0.015

    def evaluation(self):
        self.write_settings(ROLES)
        printed = rtpredict(
            "evaluate", "shots.parquet", "--config=site.toml", "--json", cwd=self.folder
        )
        result = json.loads(printed.stdout)
        self.setup_id, self.alarm_time = (
            result["summary"]["setup_id"],
            result["shots"][0]["alarm_time"],
        )
        assert self.alarm_time

    def shadow(self):
        recorder = self.start("monitor", "--config=control.toml", "--port=0", "--record=recorded")
        recorder.wait_for("watching")
        with Player(self.control) as player:
            (played,) = player.play(self.shots, 5)
        assert not any(each["ready"] or each["alarm"] for each in played.verdicts)
        with MonitorReceiver.from_settings(self.control) as monitor:
            counters = next_verdict(monitor, lambda message: not message.get("live", True))[
                "counters"
            ]
        assert (counters["lost"], counters["ignored"]) == (0, 0)
        recorder.popen.terminate()
        recorder.popen.wait(30)
        assert evaluate(self.folder / "recorded").summary["frames"] == len(self.shots[0].time)

    def timing(self):
        """The benchmark itself takes minutes, so this shows only that the target is there."""
        assert b"bench.latency" in subprocess.check_output(["make", "-n", "-C", ROOT, "bench"])

    def roles(self):
        self.service.popen.send_signal(signal.SIGHUP)
        self.service.wait_for(f"setup_id {self.setup_id} is in force")
        self.receiver = self.start("listen", "--config=mitigation.toml").wait_for("idle")
        command = [*RTPREDICT, "check", "--config=control.toml", f"--setup-id=0x{self.setup_id}"]
        command.append("--allow-test-frames")
        with FramePublisher.from_settings(self.control) as publisher, streaming(publisher, shot=7):
            wait_until(lambda: subprocess.run(command, cwd=self.folder).returncode == 0)
            self.receiver.popen.send_signal(signal.SIGSTOP)
            wait_until(lambda: self.outcome_of_check() == "no receiver is listening to its alarms")
            self.receiver.popen.send_signal(signal.SIGCONT)

    def responses(self):
        rtpredict("replay", "shots.parquet", "--config=control.toml", "--speed=5", cwd=self.folder)
        said = self.receiver.wait_for(
            f"ALARM from collisionality, asserted at {self.alarm_time:.4f}"
        )
        request = re.search(
            r"warning; REQUEST from collisionality-2025.*test frames", said.output()
        )
        assert request.start() < said.output().index("ALARM")

    def faults(self):
        silences = self.receiver.output().count("SILENT")
        self.service.popen.send_signal(signal.SIGSTOP)
        self.receiver.wait_for("SILENT", silences + 1)
        assert "no service answers" in self.outcome_of_check()
        self.service.popen.send_signal(signal.SIGCONT)
        with FramePublisher.from_settings(self.control) as publisher:
            publisher.wait_for_service(30)
            with streaming(publisher, shot=8, armed=True):
                self.receiver.wait_for("shot 8 at")
        self.receiver.wait_for("invalid: frames have stopped")

    def access(self):
        with VerdictReceiver() as outsider:
            assert "key" in wait_until(lambda: outsider.receive(0.01) or outsider.refusal)
        with FramePublisher.from_settings(
            load_settings(self.folder / "mitigation.toml")
        ) as watcher:
            wait_until(lambda: watcher.subscribed or watcher.refusal)
            with pytest.raises(RunError, match="key"):
                watcher.wait_for_service(0.05)

    def restart(self):
        self.service.popen.kill()
        self.service.popen.wait()
        self.start_service()
        with FramePublisher.from_settings(self.control) as publisher, streaming(publisher, shot=9):
            wait_until(
                lambda: self.outcome_of_check().startswith(f"ready: setup_id {self.setup_id}")
            )


def test_each_step_of_the_checklist_can_be_done_in_its_order(runtime, stack):
    checklist = (ROOT / "docs/deployment.md").read_text().partition("## Commissioning")[2]
    *steps, agreement = re.findall(r"(?m)^\d+\. \*\*(\w+)\.\*\*", checklist)
    assert (len(steps), agreement) == (9, "Policy")  # The last one is for people.
    walk = Walk(runtime, stack)
    for step in steps:
        getattr(walk, step.lower())()
