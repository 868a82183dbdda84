"""Frame sent to verdict received, from outside, at the real cadence, beside the peers.

python -m bench.latency [--rounds N] [--only CONDITION ...]
"""

import argparse
import random
import signal
import struct
import subprocess
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import msgpack
import numpy as np
import psutil
from tqdm import tqdm

from bench.common import RESULTS, publish, running
from bench.peers import FLOORS, Case, cases, compiled
from rtpredict import Engine
from rtpredict.simulator import simulate
from rtpredict.wire import MonitorReceiver

SHOT_FRAMES, SHOTS_A_ROUND, AFTER_ALARM = 50, 4, 3
PERIOD = 10_000  # µs


def write_frames(path: Path) -> None:
    """The last half second before the alarm of simulated density limits, with every signal."""
    engine = Engine.load("sim", "collisionality", "sim-perceptron")
    with path.open("wb") as file:
        for shot in simulate("sim", SHOTS_A_ROUND, seed=4, kind="density-limit"):
            frames, held = [], {}
            for frame in shot.frames():
                held |= frame["signals"]
                frames.append(frame | {"signals": dict(held)})
            alarm = np.searchsorted(shot.time, engine.run(shot).alarm_time)
            for seq, frame in enumerate(frames[: alarm + 1 + AFTER_ALARM][-SHOT_FRAMES:]):
                ending = {"last": True} if seq == SHOT_FRAMES - 1 else {}
                message = msgpack.packb(frame | {"seq": seq} | ending)
                file.write(struct.pack("I", len(message)) + message)


@dataclass
class Contender:
    """A case's processes, which are stopped outside its own rounds."""

    case: Case
    processes: list[subprocess.Popen]
    round_trips: list[float] = field(default_factory=list)  # µs
    first_alarms: list[float] = field(default_factory=list)
    inside: list[float] = field(default_factory=list)

    def round(self, driver: Path, frames: Path, *, counts: bool = True) -> None:
        case = self.case
        awake = self.processes[:1] if case.beside_frozen and counts else self.processes
        for process in awake:
            process.send_signal(signal.SIGCONT)
        with ExitStack() as stack:
            if case.times_inside:
                monitor = stack.enter_context(MonitorReceiver(case.endpoints["monitor"]))
            where = [case.endpoints["frames"], case.endpoints["alarms"], *case.driver_keys]
            output = subprocess.check_output([*case.prefix, driver, frames, *where])
            while case.times_inside and (message := monitor.receive(0)):
                self.inside += [message["latency"] * 1e6] if counts and message["latency"] else []
        for process in awake:
            assert process.poll() is None, f"{process.args} has ended"
            process.send_signal(signal.SIGSTOP)
        nanoseconds, alarmed = np.array(output.split(), int).reshape(-1, 2).T
        if counts:
            self.round_trips += list(nanoseconds / 1e3)
            self.first_alarms += list(nanoseconds[np.diff(alarmed, prepend=0) > 0] / 1e3)

    def row(self, floors: dict[str, float]) -> dict:
        p50, p99, p999, worst = np.percentile(self.round_trips, [50, 99, 99.9, 100])
        row = {"condition": self.case.condition, "peer": self.case.peer}
        row |= {"frames": len(self.round_trips), "p50 µs": round(p50, 1), "p99 µs": round(p99)}
        row |= {"p99.9 µs": round(p999), "max µs": round(worst)}
        row["missed"] = sum(int(time > PERIOD) for time in self.round_trips)
        if floor := floors.get(self.case.condition, floors.get("ipc")):
            row["p50 / floor"] = round(p50 / floor, 2)
        if self.first_alarms:
            row["first alarm / p50"] = round(np.median(self.first_alarms) / p50, 2)
        if self.inside:
            row["inside p50, p99 µs"] = np.percentile(self.inside, [50, 99]).round(1).tolist()
        return row


def start(case: Case, stack: ExitStack) -> Contender:
    processes = [stack.enter_context(running([*case.prefix, *case.command]))]
    if case.beside:
        processes.append(stack.enter_context(running(case.beside)))
        if "monitor" in case.beside:  # It is up once it has opened its page's port.
            while not psutil.Process(processes[1].pid).net_connections("tcp"):
                assert processes[1].poll() is None, "the monitor did not start"
    return Contender(case, processes)


def plot(contenders: list[Contender]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.subplots()
    for each in contenders:
        times = np.sort(each.round_trips)
        share = np.arange(len(times), 0, -1) / len(times)
        axes.loglog(
            times, share, label=each.case.peer, lw=2.5 if each.case.peer == "rtpredict" else 1
        )
    axes.set(xlabel="Round trip, µs", ylabel="Share of frames at least this slow")
    axes.set_title(f"A frame every 10 ms: {contenders[0].case.condition}")
    axes.legend()
    axes.grid(which="both", alpha=0.2)
    figure.savefig(RESULTS / "latency.png", dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=12, help="of two seconds, for each case")
    parser.add_argument("--only", nargs="+", default=[""], help="conditions that start so")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        driver, frames, contenders = compiled("driver", folder), folder / "frames.bin", []
        write_frames(frames)
        for case in cases(folder):
            if case.condition.startswith(tuple(arguments.only)):
                contenders.append(start(case, stack))
                contenders[-1].round(driver, frames, counts=False)
        for index in tqdm(range(arguments.rounds), unit="round", disable=None):
            for contender in random.Random(index).sample(contenders, len(contenders)):
                contender.round(driver, frames)
    floors: dict[str, float] = {}  # The better of the two spinning echoes.
    for each in contenders:
        if each.case.peer in FLOORS:
            p50 = np.median(each.round_trips)
            floors[each.case.condition] = min(floors.get(each.case.condition, p50), p50)
    publish("latency", [each.row(floors) for each in contenders])
    plot([each for each in contenders if each.case.condition == contenders[0].case.condition])


if __name__ == "__main__":
    main()
