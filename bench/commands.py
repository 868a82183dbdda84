"""Times each command and the Python API, on small and large inputs.

python -m bench.commands [--mast FILE] [--only PART ...]
"""

import argparse
import os
import re
import subprocess
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import onnx.parser
import polars as pl
import psutil

import rtpredict
from bench.common import (
    PAPERS,
    ROOT,
    RTPREDICT,
    free_endpoints,
    link_flags,
    papers_at,
    publish,
    running,
)
from rtpredict import Engine, VerdictReceiver
from rtpredict.analysis.running import run_shots
from rtpredict.archive import open_archive
from rtpredict.playback.children import own_service
from rtpredict.playback.demo import SETTINGS
from rtpredict.playback.player import Player
from rtpredict.simulator import simulate

# The size of the database of Maris et al. Simulated shots of this machine are about as long.
MARIS_SHOTS, MARIS_FRAMES = 4786, 1_400_000
STEP_LIMIT = 300  # ns, with both papers' detectors.
LOGISTIC_REGRESSION = """
    <ir_version: 10, opset_import: ["": 20]>
    site (float[N, 2] x) => (float[N, 1] p) <float[2, 1] w = {-0.5, 15}, float[1] b = {-3}> {
        logit = Gemm(x, w, b)
        p = Sigmoid(logit)
    }
"""
Rows = Iterator[tuple[str, str]]


def command(*arguments: object, repeats: int = 3) -> str:
    """The median time from start to finish, and the most memory that its largest process took."""
    times, memory = [], 0.0
    for _ in range(repeats):
        started = time.perf_counter()
        child = subprocess.Popen(
            [*RTPREDICT, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        )
        while child.poll() is None:
            status = Path(f"/proc/{child.pid}/status").read_text()
            memory = max([memory, *(int(kb) / 1e3 for kb in re.findall(r"VmHWM:\s*(\d+)", status))])
            time.sleep(0.005)
        times.append(time.perf_counter() - started)
        assert child.returncode == 0, child.stderr.read().decode()
    slowest = f" (slowest of {repeats}: {max(times):.2f} s)" if repeats > 1 else ""
    return f"{median(times):.2f} s{slowest}, {memory:.0f} MB"


def seconds(job: Callable[[], object], repeats: int = 3) -> float:
    return median(timeit.repeat(job, number=1, repeat=repeats))


class Inputs:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.small, self.maris = folder / "small.parquet", folder / "maris.parquet"
        self.csv, self.tenfold = folder / "maris.csv", folder / "tenfold.parquet"
        command("simulate", "--machine=sim", "-n", 200, "--seed=11", "-o", self.small, repeats=1)
        # At 7 ms the shots have as many frames as that database's.
        self.models = papers_at(0.007, folder)
        self.machine, _, self.perceptron = (flag.partition("=")[2] for flag in self.models)
        self.simulating = command(
            "simulate",
            f"--machine={self.machine}",
            "-n",
            MARIS_SHOTS,
            "--seed=12",
            "-o",
            self.maris,
            repeats=1,
        )
        rows = pl.read_parquet(self.maris)
        self.frames = len(rows)
        assert self.frames >= MARIS_FRAMES, self.frames
        rows.write_csv(self.csv)
        copies = [rows.lazy().with_columns(pl.col("shot") + 10_000 * n) for n in range(10)]
        pl.concat(copies).sink_parquet(self.tenfold)


def start_up(inputs: Inputs) -> Rows:
    yield "--help", command("--help", repeats=9)
    flags = [f"--{role}=ipc://{inputs.folder}/{role}" for role in ("frames", "alarms", "monitor")]
    ready, ending = [], []
    for index in range(3):
        started = time.perf_counter()
        with running([*RTPREDICT, "serve", *PAPERS, *flags], stderr=subprocess.PIPE) as service:
            next(line for line in service.stderr if b"ready on" in line)
            ready.append(time.perf_counter() - started)
            if index == 0:
                process = psutil.Process(service.pid)
                with VerdictReceiver(f"ipc://{inputs.folder}/alarms") as receiver:
                    process.cpu_percent()
                    for _ in range(100):
                        receiver.receive()
                    idle, memory = process.cpu_percent(), process.memory_info().rss / 1e6
            started = time.perf_counter()
            service.terminate()
            service.wait()
            ending.append(time.perf_counter() - started)
    yield "serve: ready, on a warm cache", f"{median(ready):.2f} s, {memory:.0f} MB"
    yield "serve: between shots, with a receiver", f"{idle:.1f}% of a core"
    yield "serve: SIGTERM to exit", f"{median(ending):.2f} s"


def engine(inputs: Inputs) -> Rows:
    rig = Engine.load(inputs.machine, "collisionality", inputs.perceptron)
    archive = open_archive([inputs.maris], rig.setup.machine)
    shots = list(archive.shots())
    signals = {name: np.tile(samples, 40) for name, samples in shots[0].signals.items()}
    steps = 40 * len(shots[0].time)
    long = replace(
        shots[0], time=np.arange(steps) * 0.007, armed=np.ones(steps, "i1"), signals=signals
    )
    times = np.array(timeit.repeat(lambda: rig.run(long), number=1, repeat=101)) / steps * 1e9
    met = "met" if median(times) < STEP_LIMIT else "NOT met"
    yield (
        "One step, in a compiled loop: median and slowest of 101 runs",
        f"{median(times):.0f} ns, {max(times):.0f} ns; the target of {STEP_LIMIT} ns is {met}",
    )
    frames = list(long.frames())
    runs = timeit.repeat(lambda: [rig.step(each) and None for each in frames], number=1, repeat=9)
    yield (
        "Engine.step, from Python: median and slowest of 9 runs",
        f"{median(runs) / steps * 1e6:.1f} µs, {max(runs) / steps * 1e6:.1f} µs",
    )
    for name, job in {
        "Engine.run over an archive, one core": lambda: sum(1 for _ in map(rig.run, shots)),
        "The same, in parallel over shots": lambda: sum(1 for _ in run_shots(rig.setup, shots)),
    }.items():
        yield name, f"{inputs.frames / seconds(job) / 1e6:.1f} million frames/s"


def reading(inputs: Inputs) -> Rows:
    for path in (inputs.maris, inputs.csv):
        taken = seconds(lambda path=path: sum(1 for _ in open_archive([path]).shots(0.007)))
        yield f"Reading {inputs.frames} rows, {path.suffix[1:]}", f"{taken:.2f} s"
    yield "inspect, 200 shots", command("inspect", inputs.small)
    yield f"inspect, {MARIS_SHOTS} shots", command("inspect", inputs.maris)


def evaluating(inputs: Inputs) -> Rows:
    yield "evaluate, 200 shots", command("evaluate", inputs.small, *PAPERS)
    large = f"evaluate, {MARIS_SHOTS} shots"
    yield large, command("evaluate", inputs.maris, *inputs.models)
    yield f"{large}, CSV", command("evaluate", inputs.csv, *inputs.models)
    for flag, name in (("--trace", "trace.parquet"), ("--report", "report.html")):
        yield (
            f"{large}, {flag}",
            command(
                "evaluate", inputs.maris, *inputs.models, flag, inputs.folder / name, repeats=1
            ),
        )
    yield (
        f"evaluate, {10 * MARIS_SHOTS} shots",
        command("evaluate", inputs.tenfold, *inputs.models, repeats=1),
    )


def replaying(inputs: Inputs) -> Rows:
    # All the shots, since the start would take a fifth of the time of a thousand.
    for transport in ("ipc", "udp"):
        flags = link_flags(free_endpoints(transport, inputs.folder))
        started = time.perf_counter()
        whole = command("replay", inputs.maris, *inputs.models, *flags, "--speed=max", repeats=1)
        rate = inputs.frames / (time.perf_counter() - started)
        yield (
            f"replay --speed max, {MARIS_SHOTS} shots, {transport}",
            f"{whole}: {rate:.0f} frames/s",
        )
    shot = next(simulate("sim", 1))
    long = replace(shot, time=np.arange(500) / 100, armed=np.zeros(500, "i1"), signals={})
    with own_service(SETTINGS) as service, Player(service.ready()) as player:
        taken = seconds(lambda: list(player.play([long])), 1)
    yield "replay --speed 1: drift over 5 s", f"{(taken - long.time[-1]) * 1e3:.1f} ms"
    yield "demo", command("demo", "--report", inputs.folder / "demo.html", repeats=1)


def training(inputs: Inputs) -> Rows:
    yield f"simulate, {MARIS_SHOTS} shots", inputs.simulating
    for size, path, machine in (
        (200, inputs.small, "sim"),
        (MARIS_SHOTS, inputs.maris, inputs.machine),
    ):
        for words in ("calibrate", "train perceptron", "train boundary"):
            output = ["-o", inputs.folder / f"{words} {size}.toml"]
            timed = command(*words.split(), path, f"--machine={machine}", *output, repeats=1)
            yield f"{words}, {size} shots", timed


def analysing(inputs: Inputs) -> Rows:
    graph = inputs.folder / "site.onnx"
    onnx.save(onnx.parser.parse_model(LOGISTIC_REGRESSION), graph)
    imported = ["--inputs=q95,locked_mode", "--threshold=0.6", "--force", "-o", f"{graph}.toml"]
    for size, path, flags in (
        (200, inputs.small, PAPERS),
        (MARIS_SHOTS, inputs.maris, inputs.models),
    ):
        machine = flags[0]
        for name, words in {
            "label": ["label", path],
            "compare": ["compare", path, *flags],
            "evaluate --explain": ["evaluate", path, *flags, "--explain"],
            "evidence": ["evidence", path, *flags[:2], "--force", "-o", f"{graph}.limit.toml"],
            "study faults": ["study", "faults", path, *flags],
            "study forward": ["study", "forward", path, machine],
            "import --archive": ["import", graph, f"--archive={path}", machine, *imported],
        }.items():
            yield f"{name}, {size} shots", command(*words, repeats=1)
    yield "layout", command("layout", "--signals=ip,bt,n_e")


def forests(inputs: Inputs) -> Rows:
    for size, path, machine in (
        (200, inputs.small, "sim"),
        (MARIS_SHOTS, inputs.maris, inputs.machine),
    ):
        flags = [f"--machine={machine}", "-o", inputs.folder / f"forest{size}.toml"]
        yield f"train forest, {size} shots", command("train", "forest", path, *flags, repeats=1)
    flags = [f"--model={inputs.folder}/forest200.toml", "-o", inputs.folder / "library"]
    yield "export, that forest", command("export", "--machine=sim", *flags)


def notebook(inputs: Inputs) -> Rows:
    """The functions on a DataFrame, in a process that has already called them."""
    for size, path, machine, perceptron in (
        (200, inputs.small, "sim", "sim-perceptron"),
        (MARIS_SHOTS, inputs.maris, inputs.machine, inputs.perceptron),
    ):
        table, pair = pl.read_parquet(path), ["collisionality", perceptron]
        for verb, arguments in (
            (rtpredict.read, [machine]),
            (rtpredict.label, []),
            (rtpredict.evaluate, [machine, pair]),
            (rtpredict.compare, [machine, pair]),
        ):
            taken = seconds(partial(verb, table, *arguments))
            yield f"rtpredict.{verb.__name__}, {size} shots", f"{taken:.2f} s"


def mast_network() -> list[str]:
    """The flags of the shipped network."""
    recipe = re.search(r"MAST_NETWORK := (.*\\\n.*)", (ROOT / "models.mk").read_text())[1]
    return recipe.replace("\\", "").split()


def intervals(inputs: Inputs, mast: Path) -> Rows:
    """How often the warning interval holds, in shots that gave neither weights nor evidence."""

    def held(result: Any) -> str:
        check = result.summary["warning_interval"]
        share = "{value:.0%} [{low:.0%}, {high:.0%}]".format(**check["held"])
        return f"{share} of {check['alarms']} alarms, {check['width'] * 1e3:.0f} ms wide"

    yield (
        "sim-perceptron, other simulated shots",
        held(rtpredict.evaluate(inputs.small, "sim", "sim-perceptron", arming="profile")),
    )
    flags, numbers = mast_network(), rtpredict.read(mast).archive.numbers
    recipe = {
        flag[2:].replace("-", "_"): x for flag, x in zip(flags[::2], flags[1::2], strict=True)
    }
    for name, tested in {
        "other blocks": [number for number in numbers if number // 20 % 2],
        "later shots": numbers[len(numbers) // 2 :],
    }.items():
        site = {"machine": "mast", "arming": "profile"}
        model = rtpredict.train(mast, shots={*numbers} - {*tested}, force=True, **site, **recipe)
        yield (
            f"MAST network, {name}",
            held(rtpredict.evaluate(mast, models=model, shots=tested, **site)),
        )


def measured(inputs: Inputs, mast: Path) -> Rows:
    on_mast = [mast, "--machine=mast"]
    yield (
        "MAST: replay --speed max",
        command("replay", *on_mast, "--model=mast-perceptron", "--speed=max", repeats=1),
    )
    yield (
        "MAST: study leave-one-out",
        command("study", "leave-one-out", *on_mast, "--without=locked_mode,p_input", repeats=1),
    )
    flags = ["--arming=profile", *mast_network(), "-o", inputs.folder / "network.toml"]
    yield "MAST: train mast-network", command("train", "perceptron", *on_mast, *flags, repeats=1)


def main() -> None:
    parts = [start_up, engine, reading, evaluating, replaying, training]
    parts += [analysing, forests, notebook, measured, intervals]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mast", type=Path, default=Path(os.devnull), help="the measured shots")
    parser.add_argument("--only", nargs="+", choices=[part.__name__ for part in parts])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        inputs = Inputs(Path(folder))
        command("evaluate", inputs.small, *PAPERS, repeats=1)  # These two fill the kernels' cache.
        Engine.load("sim", "collisionality").compile()
        for part in parts:
            if arguments.only and part.__name__ not in arguments.only:
                continue
            needs_mast = part in (measured, intervals)
            if not needs_mast or arguments.mast.is_file():
                rows = part(inputs, arguments.mast) if needs_mast else part(inputs)
                publish(part.__name__, [{"job": job, "result": result} for job, result in rows])


if __name__ == "__main__":
    main()
