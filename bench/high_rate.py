"""UDP at 10 kHz: a minute with the monitor recording, and a few seconds of each peer.

python -m bench.high_rate [--seconds S] [--only PATTERN ...]
"""

import argparse
import subprocess
import tempfile
import time
from contextlib import ExitStack
from fnmatch import fnmatch
from pathlib import Path

import numpy as np

from bench import peers
from bench.common import RTPREDICT, SIGNALS, compiled, papers_at, publish, started
from rtpredict.archive import open_archive
from rtpredict.engine.records import layout_id
from rtpredict.simulator import simulate
from rtpredict.wire import MonitorReceiver
from rtpredict.wire.udp.layout import frame_dtype

PERIOD = 1e-4  # s
PEER_SECONDS = 4
RECORDING = "monitor recording"
CATCH_UP_TIME = 5  # s that the monitor gets, after the last frame, to write what it has.


def frames(seconds: float) -> np.ndarray:
    """Simulated shots in a row, interpolated to 10 kHz, with every signal in each frame."""
    count, parts = round(seconds / PERIOD), []
    random = np.random.default_rng(0)
    for shot in simulate("sim", 1000, seed=5):
        times = np.arange(shot.time[0], shot.time[-1], PERIOD)
        part = np.zeros(len(times), frame_dtype(SIGNALS))
        part["shot"], part["time"], part["last"][-1] = shot.number, times, 1
        part["armed"] = shot.armed[np.searchsorted(shot.time, times, side="right") - 1]
        for index, name in enumerate(SIGNALS):
            sent = np.isfinite(shot.signals[name])
            samples = np.interp(times, shot.time[sent], shot.signals[name][sent])
            part["samples"][:, index] = samples * random.normal(1, 1e-4, len(times))
        parts.append(part)
        if sum(map(len, parts)) >= count:
            break
    made = np.concatenate(parts)[:count]
    made["layout"], made["seq"], made["last"][-1] = layout_id(SIGNALS), np.arange(count), 1
    return made


def recorded(case: peers.Case, monitor: subprocess.Popen, folder: Path) -> dict:
    time.sleep(CATCH_UP_TIME)
    with MonitorReceiver(case.endpoints["monitor"]) as watcher:
        overruns = watcher.receive(30)["counters"]["overruns"]
    monitor.terminate()
    monitor.wait(60)
    shots = open_archive([folder / "recordings"]).shots(PERIOD)
    rows = sum(int(np.isfinite(shot.signals["bt"]).sum()) for shot in shots)
    return {"recorded": rows, "overruns": overruns}


def measure(case: peers.Case, made: np.ndarray, folder: Path) -> dict:
    made.tofile(folder / "frames")
    stream = [folder / "stream", folder / "frames", made.itemsize, round(PERIOD * 1e9)]
    with ExitStack() as stack:
        running = [stack.enter_context(started(c, folder)) for c in (case.command, *case.beside)]
        time.sleep(0.3)  # An echo does not say when it is ready.
        where = case.endpoints["frames"], case.endpoints["alarms"]
        output = subprocess.check_output([*map(str, stream), *where])
        more = recorded(case, running[1], folder) if case.beside else {}
    round_trips = np.frombuffer(output, np.int64) / 1e3
    answered = round_trips[round_trips > 0]
    row = {"peer": case.peer, "condition": case.condition, "frames": len(round_trips)}
    row["lost"] = len(round_trips) - len(answered)
    for name, rank in (("p50", 50), ("p99", 99), ("p99.9", 99.9), ("max", 100)):
        row[f"{name} µs"] = round(np.percentile(answered, rank), 1)
    if case.beside:
        met = not row["lost"] and row["p99 µs"] < PERIOD * 1e6
        more |= {"target": "none lost, p99 under 100 µs", "met": "yes" if met else "NO"}
    return row | more


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="with the monitor recording")
    parser.add_argument("--only", nargs="+", default=["*"], metavar="PATTERN", help="rows by name")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with ExitStack() as held:
            cases = peers.Cases(folder, held, papers_at(PERIOD, folder))
            case = cases.ours("udp", RECORDING)
            monitor = [*RTPREDICT, "monitor", f"--monitor={case.endpoints['monitor']}", "--port=0"]
            case.beside = [[*monitor, f"--record={folder}/recordings"]]
            cases.ours("udp")
            for peer in (peers.SPINNING, peers.BLOCKING):
                cases.echo("udp", "", peer)
        compiled("stream", folder)
        long, short = frames(arguments.seconds), frames(PEER_SECONDS)
        rows = [
            measure(case, long if case.beside else short, folder)
            for case in cases.found
            if any(fnmatch(case.name, pattern) for pattern in arguments.only)
        ]
    print("Round trips over UDP at 10 kHz:")
    publish("high-rate", rows)


if __name__ == "__main__":
    main()
