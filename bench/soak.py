"""Ten million frames through a real service, as fast as it takes them, with faults mixed in.

Each verdict is checked against the engine run offline on the frames that should have counted.

    python -m bench.soak [--frames N]
"""

import argparse
import itertools
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace

import msgpack
import numpy as np
import psutil
from tqdm import tqdm

from bench.common import PAPERS, RTPREDICT, publish, running
from rtpredict import Engine, FramePublisher, VerdictReceiver
from rtpredict.simulator import simulate
from rtpredict.spec.messages import STATES
from rtpredict.spec.settings import ROLES
from rtpredict.wire import MonitorReceiver

MEMORY_LIMIT = 5.0  # MB of growth.
SHOTS_BETWEEN_FAULTS = 400


def prepared_shots() -> list[tuple[list[bytes], list[tuple], int]]:
    """Each shot's messages, the verdicts that they should get, and how many frames were dropped."""
    engine, dice, prepared = (
        Engine.load("sim", "collisionality", "sim-perceptron"),
        random.Random(0),
        [],
    )
    for shot in simulate("sim", 100, seed=77):
        frames = list(shot.frames())
        kept = [
            row for row in range(len(frames)) if row in (0, len(frames) - 1) or dice.random() > 0.01
        ]
        signals = {name: samples[kept] for name, samples in shot.signals.items()}
        trace = engine.run(
            replace(shot, time=shot.time[kept], armed=shot.armed[kept], signals=signals)
        )
        scores = np.column_stack(list(trace.scores.values())).tolist()
        expected = [
            (row, STATES[state], [score if score == score else None for score in pair])
            for row, state, pair in zip(kept, trace.state, scores, strict=True)
        ]
        prepared.append(
            ([msgpack.packb(frames[row]) for row in kept], expected, len(frames) - len(kept))
        )
    return prepared


def bad_message(good: bytes, dice: random.Random) -> tuple[str, list[bytes]]:
    """The counter that it should raise, and its parts. `good` is the frame that was just sent."""
    frame = msgpack.unpackb(good)
    return dice.choice(
        [
            ("malformed", [good[: dice.randrange(len(good))]]),
            ("malformed", [b"\xc1" + dice.randbytes(300)]),
            ("malformed", [b"\xdd\x7f\xff\xff\xff"]),
            ("malformed", [b"\x91" * 3000]),
            ("malformed", [good, good]),
            ("malformed", [msgpack.packb(frame | {"time": 1e300})]),
            ("malformed", [msgpack.packb(frame | {"shot": "seven"})]),
            ("oversized", [bytes(70_000)]),
            ("ignored", [good]),
            ("ignored", [msgpack.packb(frame | {"time": frame["time"] + 500})]),
        ]
    )


class Soak:
    def __init__(self, stack: ExitStack) -> None:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        self.stack, self.dice = stack, random.Random(1)
        self.at = {role: f"ipc://{folder}/{role}" for role in ROLES}
        self.receiver = stack.enter_context(VerdictReceiver(self.at["alarms"], every_verdict=True))
        self.publisher = FramePublisher(self.at["frames"])
        stack.callback(lambda: self.publisher.close())
        self.tally, self.expected, self.freeze_next = Counter(), Counter(), False
        self.start_service()
        self.start_listener()

    def start_service(self) -> None:
        command = [*RTPREDICT, "serve", *PAPERS, *(f"--{k}={v}" for k, v in self.at.items())]
        # Nobody reads its standard error.
        self.service = self.stack.enter_context(running(command, stderr=subprocess.PIPE))
        self.expected.clear()
        self.wait_until_joined()

    def start_listener(self) -> None:
        command = [*RTPREDICT, "listen", f"--alarms={self.at['alarms']}"]
        self.listener = self.stack.enter_context(running(command))

    def wait_until_joined(self) -> None:
        self.publisher.wait_for_service(120)
        while self.receiver.receive(0):
            pass
        assert self.receiver.receive(60), "the service is silent"

    def send(self, *parts: bytes) -> None:
        self.publisher._end.link.socket.send_multipart(parts)

    def play(self, messages: list[bytes], verdicts: list[tuple], dropped: int) -> None:
        spoiled = set(self.dice.sample(range(len(messages) - 1), 2))
        for index, message in enumerate(messages):
            if self.freeze_next and index == len(messages) // 2:
                self.service.send_signal(signal.SIGSTOP)
            self.publisher._end.link.socket.send(message)
            if index in spoiled:
                counter, parts = bad_message(message, self.dice)
                self.send(*parts)
                self.expected[counter] += 1
                self.tally["bad messages"] += 1
        if self.freeze_next:
            time.sleep(0.3)
            self.service.send_signal(signal.SIGCONT)
            self.freeze_next = False
        for wanted in verdicts:
            while (verdict := self.receiver.receive(5)) and verdict["heartbeat"]:
                if verdict["frame_age"] and verdict["frame_age"] > 4:
                    sys.exit("a frame was lost")
            scores = [own["score"] for own in verdict["detectors"].values()]
            self.tally["wrong verdicts"] += (verdict["seq"], verdict["state"], scores) != wanted
        self.expected.update(accepted=len(messages), lost=dropped, shots=1)
        self.tally.update({"frames": len(messages), "dropped on purpose": dropped})

    def freeze_service(self) -> None:
        self.freeze_next = True

    def freeze_listener(self) -> None:
        self.listener.send_signal(signal.SIGSTOP)

    def restart_listener(self) -> None:
        self.listener.kill()
        self.start_listener()

    def restart_publisher(self) -> None:
        self.publisher.close()
        self.publisher = FramePublisher(self.at["frames"])
        self.wait_until_joined()

    def break_the_link(self) -> None:
        self.send(bytes(2 * 2**20))
        self.expected["oversized"] += 1
        self.publisher._end.subscribers.has_new_subscriber = False
        while not (
            self.publisher.subscribed and self.publisher._end.subscribers.has_new_subscriber
        ):
            self.receiver.receive(0.001)

    def restart_service(self) -> None:
        self.service.kill()
        while self.publisher.subscribed:
            self.receiver.receive(0.001)
        self.start_service()

    def miscounted(self) -> dict[str, int]:
        with MonitorReceiver(self.at["monitor"]) as monitor:
            counters = monitor.receive(30)["counters"]
        return {
            name: counters[name] - n for name, n in self.expected.items() if counters[name] != n
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=10_000_000)
    wanted = parser.parse_args().frames
    shots, memory, started = prepared_shots(), [], time.monotonic()
    with ExitStack() as stack, tqdm(total=wanted, unit="frame", disable=None) as progress:
        soak = Soak(stack)
        lasting = [soak.freeze_service, soak.freeze_listener, soak.restart_listener]
        lasting += [soak.restart_publisher, soak.break_the_link]
        # The one restart comes first, so that a single process takes nearly all of the frames.
        faults = itertools.chain([soak.restart_service], itertools.cycle(lasting))
        for index, shot in enumerate(itertools.cycle(shots), 1):
            soak.play(*shot)
            progress.update(len(shot[0]))
            if soak.tally["frames"] >= wanted:
                break
            if index % SHOTS_BETWEEN_FAULTS == 0:
                next(faults)()
                soak.tally["faults of a process or link"] += 1
            if index > SHOTS_BETWEEN_FAULTS and index % 20 == 0:
                memory.append(psutil.Process(soak.service.pid).memory_info().rss / 1e6)
        results = {**soak.tally, "miscounted by the service": soak.miscounted() or 0}
    growth = max(memory) - memory[0]
    results |= {"memory at first, MB": round(memory[0], 1), "most growth, MB": round(growth, 2)}
    results["seconds"] = round(time.monotonic() - started)
    publish("soak", [{"measure": name, "value": value} for name, value in results.items()])
    if results["wrong verdicts"] or results["miscounted by the service"] or growth > MEMORY_LIMIT:
        sys.exit("The soak failed.")


if __name__ == "__main__":
    main()
