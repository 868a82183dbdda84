"""Frame sent to verdict received, from outside, at the real cadence, beside the peers.

python -m bench.latency [--rounds N] [--only PATTERN ...] [--against CHECKOUT] [--list]
"""

import argparse
import random
import signal
import struct
import subprocess
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path

import msgpack
import numpy as np
from tqdm import tqdm

from bench import peers
from bench.common import RESULTS, SIGNALS, compiled, publish, started
from bench.peers import Case
from bench.targets import latency_targets
from rtpredict import Engine
from rtpredict.simulator import simulate
from rtpredict.wire import MonitorReceiver
from rtpredict.wire.udp.datagrams import frame_packer

SHOT_FRAMES, SHOTS_A_ROUND, AFTER_ALARM = 50, 2, 3
PERIOD = 10_000  # µs


def made_up_frames() -> list[dict]:
    """The last half second before the alarm of simulated density limits, with every signal."""
    engine, chosen = Engine.load("sim", "collisionality", "sim-perceptron"), []
    for shot in simulate("sim", SHOTS_A_ROUND, seed=4, kind="density-limit"):
        frames, held = [], {}
        for frame in shot.frames():
            held |= {name: x for name, x in frame["signals"].items() if name in SIGNALS}
            frames.append(frame | {"signals": dict(held), "test": False})
        alarm = np.searchsorted(shot.time, engine.run(shot).alarm_time)
        for seq, frame in enumerate(frames[: alarm + 1 + AFTER_ALARM][-SHOT_FRAMES:]):
            chosen.append(frame | {"seq": seq} | ({"last": True} if seq == SHOT_FRAMES - 1 else {}))
    return chosen


def write_frames(folder: Path) -> None:
    frames = made_up_frames()
    for name, pack in (("zmq", msgpack.packb), ("udp", frame_packer(SIGNALS))):
        messages = map(pack, frames)
        (folder / name).write_bytes(b"".join(struct.pack("I", len(m)) + m for m in messages))


@dataclass
class Contender:
    """A case's processes, which are stopped outside its own rounds."""

    case: Case
    processes: list[subprocess.Popen]
    round_trips: list[float] = field(default_factory=list)  # µs
    first_alarms: list[float] = field(default_factory=list)
    inside: list[float] = field(default_factory=list)

    def round(self, folder: Path, *, counts: bool = True) -> None:
        case = self.case
        for process in self.processes:
            process.send_signal(signal.SIGCONT)
        if case.each_round:
            case.each_round(self.processes[0])
        with ExitStack() as stack:
            if case.times_inside:
                monitor = stack.enter_context(MonitorReceiver(case.endpoints["monitor"]))
            frames = folder / ("udp" if case.transport == "udp" else "zmq")
            where = [case.endpoints["frames"], case.endpoints["alarms"], *case.driver_keys]
            output = subprocess.check_output([*case.prefix, folder / "driver", frames, *where])
            while case.times_inside and (message := monitor.receive(0)):
                self.inside += [message["latency"] * 1e6] if counts and message["latency"] else []
        for process in self.processes:
            assert process.poll() is None, f"{process.args} has ended"
            process.send_signal(signal.SIGSTOP)
        nanoseconds, alarmed = np.array(output.split(), int).reshape(-1, 2).T
        if counts:
            self.round_trips += list(nanoseconds / 1e3)
            self.first_alarms += list(nanoseconds[np.diff(alarmed, prepend=0) > 0] / 1e3)

    def percentile(self, rank: float) -> float:
        return float(np.percentile(self.round_trips, rank))

    def row(self, floor: float | None) -> dict:
        p50 = self.percentile(50)
        row = {"condition": self.case.group, "peer": self.case.peer}
        row |= {"frames": len(self.round_trips), "p50 µs": round(p50, 1)}
        row |= {f"p{rank} µs": round(self.percentile(rank)) for rank in (90, 99)}
        row["max µs"] = round(max(self.round_trips))
        row["missed"] = sum(int(time > PERIOD) for time in self.round_trips)
        if floor:
            row["p50 / floor"] = round(p50 / floor, 2)
        if self.first_alarms:
            row["first alarm / p50"] = round(np.median(self.first_alarms) / p50, 2)
        if self.inside:
            row["inside p50, p99 µs"] = np.percentile(self.inside, [50, 99]).round(1).tolist()
        return row


def start(case: Case, folder: Path, stack: ExitStack) -> Contender:
    commands = [([*case.prefix, *case.command], case.options), *((c, {}) for c in case.beside)]
    processes = [stack.enter_context(started(c, folder, **options)) for c, options in commands]
    return Contender(case, processes)


def takes_part(case: Case, index: int) -> bool:
    """A row's rounds are spread evenly over the run, and a group's rows share theirs."""
    offset = random.Random(case.group).random()
    return int((index + 1) * case.share + offset) > int(index * case.share + offset)


def plot(contenders: list[Contender]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 4.5), layout="constrained")
    titles = {"udp": "UDP", "ipc": "ZeroMQ, ipc"}
    for axes, group in zip(figure.subplots(1, 2, sharex=True, sharey=True), titles, strict=True):
        for each in contenders:
            if each.case.group == group:
                times, width = np.sort(each.round_trips), 2.5 if each.case.peer == peers.OURS else 1
                share = np.arange(len(times), 0, -1) / len(times)
                axes.loglog(times, share, label=each.case.peer, lw=width)
        axes.set(xlabel="Round trip, µs", title=f"{titles[group]}: a frame every 10 ms")
        axes.grid(which="both", alpha=0.2)
        if axes.lines:
            axes.legend(fontsize="small")
    figure.supylabel("Share of frames at least this slow")
    figure.savefig(RESULTS / "latency.png", dpi=100)


def report(contenders: list[Contender]) -> None:
    floors: dict[str, Contender] = {}  # The fastest echo that does not block, by its median.
    for each in sorted(contenders, key=lambda each: each.percentile(50)):
        if each.case.peer in peers.ECHOES and each.case.peer != peers.BLOCKING:
            floors.setdefault(each.case.group, each)

    def floor_of(case: Case) -> float | None:
        floor = floors.get(case.group) or floors.get(case.transport)
        return floor and floor.percentile(50)

    publish("latency", [each.row(floor_of(each.case)) for each in contenders])
    named = {each.case.name: each for each in contenders}
    if targets := latency_targets(named | {f"{group}: floor": x for group, x in floors.items()}):
        publish("latency-targets", targets)
    plot(contenders)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=14, help="of a second, for a headline row")
    parser.add_argument(
        "--only",
        nargs="+",
        metavar="PATTERN",
        help="rows by name, such as 'udp: *', in every round",
    )
    parser.add_argument("--against", type=Path, help="time that checkout's service too")
    parser.add_argument("--list", action="store_true", help="print the names of the rows")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        cases = peers.cases(folder, arguments.against)
        if arguments.only:
            cases = [c for c in cases if any(fnmatch(c.name, each) for each in arguments.only)]
        if arguments.list or not cases:
            parser.exit(
                not cases, "".join(f"{c.name}\n" for c in cases) or "No such row: see --list\n"
            )
        compiled("driver", folder)
        write_frames(folder)
        contenders, began = [], time.monotonic()
        for case in cases:
            contenders.append(start(case, folder, stack))
            contenders[-1].round(folder, counts=False)
        for index in tqdm(range(arguments.rounds), unit="round", disable=None):
            for each in random.Random(index).sample(contenders, len(contenders)):
                if arguments.only or takes_part(each.case, index):
                    each.round(folder)
    print(f"Round trips at a frame every 10 ms, measured in {time.monotonic() - began:.0f} s:")
    report([each for each in contenders if each.round_trips])


if __name__ == "__main__":
    main()
