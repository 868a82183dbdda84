"""Millions of frames through a real service on each transport, at full speed and with faults.

Each verdict is checked against the engine run offline on the frames that should have counted.

    python -m bench.soak [--frames N] [--only ipc|udp]
"""

import argparse
import itertools
import random
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import msgpack
import numpy as np
import psutil
from tqdm import tqdm

from bench.common import PAPERS, RTPREDICT, SIGNALS, free_endpoints, link_flags, publish, running
from rtpredict import Engine, FramePublisher, VerdictReceiver
from rtpredict.simulator import simulate
from rtpredict.spec.messages import STATES
from rtpredict.wire import MonitorReceiver
from rtpredict.wire.udp.datagrams import frame_packer

MEMORY_LIMIT = 5.0  # MB of growth.
SHOTS_BETWEEN_FAULTS = 200
WINDOW = 100  # Frames in flight. Their verdicts fit in the smallest buffer of a UDP socket.
TIMEOUT = 30  # s


def prepared_shots(pack: Callable[[dict], bytes]) -> list[tuple[list[bytes], list[tuple], int]]:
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
        prepared.append(([pack(frames[row]) for row in kept], expected, len(frames) - len(kept)))
    return prepared


class Soak:
    """What the two transports share."""

    transport: str

    def __init__(self, stack: ExitStack) -> None:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.stack, self.dice = stack, random.Random(1)
        self.at = free_endpoints(self.transport, folder)
        self.receiver = VerdictReceiver(self.at["alarms"], every_verdict=True)
        self.publisher = FramePublisher(self.at["frames"])
        stack.callback(lambda: (self.publisher.close(), self.receiver.close()))
        self.tally, self.expected, self.freeze_next = Counter(), Counter(), False
        self.start_service()

    def start_service(self) -> None:
        command = [*RTPREDICT, "serve", *PAPERS, *link_flags(self.at)]
        if self.transport == "udp":
            command.append("--feed-addresses=127.0.0.1")
        # Nobody reads its standard error.
        self.service = self.stack.enter_context(running(command, stderr=subprocess.PIPE))
        self.expected.clear()
        self.wait_until_joined()

    def wait_until_joined(self) -> None:
        self.publisher.wait_for_service(180)
        while self.receiver.receive(0):
            pass
        assert self.receiver.receive(TIMEOUT), "the service is silent"

    def play(self, messages: list[bytes], verdicts: list[tuple], dropped: int) -> None:
        spoiled = set(self.dice.sample(range(len(messages) - 1), 2))
        for start in range(0, len(messages), WINDOW):
            freezes, self.freeze_next = self.freeze_next, False
            for index, message in enumerate(messages[start : start + WINDOW], start):
                if freezes and index == WINDOW // 4:
                    self.service.send_signal(signal.SIGSTOP)
                self.send(message)
                if index in spoiled:
                    self.expected[self.send_bad(message)] += 1
                    self.tally["bad messages"] += 1
            if freezes:
                time.sleep(0.3)
                self.service.send_signal(signal.SIGCONT)
            for wanted in verdicts[start : start + WINDOW]:
                self.check(wanted)
        self.expected.update(accepted=len(messages), lost=dropped, shots=1)
        self.tally.update({"frames": len(messages), "dropped on purpose": dropped})

    def check(self, wanted: tuple) -> None:
        while not (verdict := self.receiver.receive(5)) or verdict["heartbeat"]:
            if not verdict or (verdict["frame_age"] or 0) > 4:
                sys.exit(f"{self.transport}: a frame was lost")
        scores = [entry["score"] for entry in verdict["detectors"].values()]
        self.tally["wrong verdicts"] += (verdict["seq"], verdict["state"], scores) != wanted

    def freeze_service(self) -> None:
        self.freeze_next = True

    def restart_publisher(self) -> None:
        self.publisher.close()
        self.publisher = FramePublisher(self.at["frames"])
        self.wait_until_joined()

    def restart_service(self) -> None:
        # A heartbeat tells the receiver that the shot has ended. Without it, the receiver would
        # rightly keep that shot's alarm for the first two frames of the next.
        assert self.receiver.receive(TIMEOUT)["heartbeat"]
        self.service.kill()
        self.service.wait()
        while self.publisher.subscribed:
            self.receiver.receive(0.001)
        self.start_service()

    def reload(self) -> None:
        self.service.send_signal(signal.SIGHUP)

    def miscounted(self) -> dict[str, int]:
        with MonitorReceiver(self.at["monitor"]) as monitor:
            # A heartbeat this long after the last frame has everything counted.
            while (message := monitor.receive(TIMEOUT))["frame_age"] < 0.5:
                pass
        counters = message["counters"]
        self.tally["overruns"] = counters["overruns"]
        return {
            name: counters[name] - n for name, n in self.expected.items() if counters[name] != n
        }


class ZeroMQSoak(Soak):
    transport, pack = "ipc", staticmethod(msgpack.packb)

    def faults(self) -> list[Callable[[], None]]:
        self.start_listener()
        own = [self.freeze_listener, self.restart_listener, self.break_the_link]
        return [self.freeze_service, self.restart_publisher, self.reload, *own]

    def send(self, *parts: bytes) -> None:
        self.publisher._end.link.socket.send_multipart(parts)

    def send_bad(self, good: bytes) -> str:
        """Returns the counter that it should raise. `good` is the frame that was just sent."""
        frame = msgpack.unpackb(good)
        counter, *parts = self.dice.choice(
            [
                ("malformed", good[: self.dice.randrange(len(good))]),
                ("malformed", b"\xc1" + self.dice.randbytes(300)),
                ("malformed", b"\xdd\x7f\xff\xff\xff"),
                ("malformed", b"\x91" * 3000),
                ("malformed", good, good),
                ("malformed", msgpack.packb(frame | {"time": 1e300})),
                ("malformed", msgpack.packb(frame | {"shot": "seven"})),
                ("oversized", bytes(70_000)),
                ("ignored", good),
                ("ignored", msgpack.packb(frame | {"time": frame["time"] + 500})),
            ]
        )
        self.send(*parts)
        return counter

    def start_listener(self) -> None:
        command = [*RTPREDICT, "listen", f"--alarms={self.at['alarms']}"]
        self.listener = self.stack.enter_context(running(command))

    def freeze_listener(self) -> None:
        self.listener.send_signal(signal.SIGSTOP)

    def restart_listener(self) -> None:
        self.listener.kill()
        self.start_listener()

    def break_the_link(self) -> None:
        self.send(bytes(2 * 2**20))
        self.expected["oversized"] += 1
        subscribers = self.publisher._end.subscribers
        subscribers.has_new_subscriber = False
        while not (self.publisher.subscribed and subscribers.has_new_subscriber):
            self.receiver.receive(0.001)


class UdpSoak(Soak):
    transport, pack = "udp", staticmethod(frame_packer(SIGNALS))

    def faults(self) -> list[Callable[[], None]]:
        self.stranger = self.stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        self.stranger.bind(("127.0.0.2", 0))
        self.stranger.connect(self.publisher._end.socket.getpeername())
        return [self.freeze_service, self.restart_publisher, self.reload, self.restart_receiver]

    def send(self, datagram: bytes) -> None:
        self.publisher._end.socket.send(datagram)

    def send_bad(self, good: bytes) -> str:
        def at_time(time: float) -> bytes:
            return good[:24] + struct.pack("<d", time) + good[32:]

        counter, datagram = self.dice.choice(
            [
                ("malformed", good[: self.dice.randrange(len(good))]),
                ("malformed", good + bytes(self.dice.randrange(1, 2000))),
                ("malformed", self.dice.randbytes(len(good))),
                ("malformed", at_time(1e300)),
                ("foreign", good),
                ("ignored", good),
                ("ignored", at_time(500.0)),
            ]
        )
        (self.stranger.send if counter == "foreign" else self.send)(datagram)
        return counter

    def restart_receiver(self) -> None:
        self.receiver.close()
        time.sleep(0.1)  # Some heartbeats find nobody.
        self.receiver = VerdictReceiver(self.at["alarms"], every_verdict=True)
        self.wait_until_joined()


def soak_of(kind: type[ZeroMQSoak | UdpSoak], wanted: int) -> bool:
    """Print the results, and say whether it passed."""
    shots, memory, started = prepared_shots(kind.pack), [], time.monotonic()
    with ExitStack() as stack, tqdm(total=wanted, unit="frame", disable=None) as progress:
        soak = kind(stack)
        # The one restart comes first, so that a single process takes nearly all of the frames.
        faults = itertools.chain([soak.restart_service], itertools.cycle(soak.faults()))
        for index, shot in enumerate(itertools.cycle(shots), 1):
            soak.play(*shot)
            progress.update(len(shot[0]))
            if index > SHOTS_BETWEEN_FAULTS and index % 20 == 0:
                memory.append(psutil.Process(soak.service.pid).memory_info().rss / 1e6)
            if soak.tally["frames"] >= wanted and memory:
                break
            if index % SHOTS_BETWEEN_FAULTS == 0:
                next(faults)()
                soak.tally["faults of a process or link"] += 1
        miscounted = soak.miscounted()
    growth = max(memory) - memory[0]
    results = {**soak.tally, "miscounted by the service": miscounted or 0}
    results |= {"memory at first, MB": round(memory[0], 1), "most growth, MB": round(growth, 2)}
    results["seconds"] = round(time.monotonic() - started)
    rows = [{"measure": name, kind.transport: value} for name, value in results.items()]
    publish(f"soak-{kind.transport}", rows)
    return not (results["wrong verdicts"] or miscounted or growth > MEMORY_LIMIT)


def main() -> None:
    kinds = {kind.transport: kind for kind in (ZeroMQSoak, UdpSoak)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=1_500_000, help="on each transport")
    parser.add_argument("--only", choices=kinds)
    arguments = parser.parse_args()
    chosen = [kinds[arguments.only]] if arguments.only else kinds.values()
    passed = [soak_of(kind, arguments.frames) for kind in chosen]
    if not all(passed):
        sys.exit("The soak failed.")


if __name__ == "__main__":
    main()
