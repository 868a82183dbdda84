"""The exported library's step on simulated shots, beside the engine as Python calls it."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from bench.common import PAPERS, ROOT, RTPREDICT, publish
from rtpredict import Engine, simulator
from rtpredict.export import frame_signals
from rtpredict.export.streams import events_of
from rtpredict.spec.model import save_model
from rtpredict.spec.setup import load_setup
from tests.classifiers import forest

STEPS = 1_000_000
PACED_STEPS = 500  # One every 10 ms, with a sleep between them, so the caches go cold.
SHOTS = 20


def row(name: str, nanoseconds: np.ndarray, **more: float) -> dict:
    points = {"p50": 50, "p99": 99, "p99.99": 99.99, "worst": 100}
    if len(nanoseconds) < 100_000:
        del points["p99.99"]
    figures = {point: np.percentile(nanoseconds, at) for point, at in points.items()} | more
    return {"µs a step": name, "steps": len(nanoseconds)} | {
        point: f"{value / 1e3:.3g}" if value < 1e6 else f"{value / 1e3:.0f}"
        for point, value in figures.items()
    }


def in_python(engine: Engine, frames: list, steps: int, pause: float) -> np.ndarray:
    taken = np.empty(steps)
    for step in range(steps):
        if pause:
            time.sleep(pause)
        frame, start = frames[step % len(frames)], time.perf_counter_ns()
        engine.step(frame)
        taken[step] = time.perf_counter_ns() - start
    return taken


def exporting(folder: Path, *flags: str, **variables: str) -> float:
    start, command = time.perf_counter(), [*RTPREDICT, "export", *flags, "-o", folder]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | variables)
    return time.perf_counter() - start


def main(folder: Path) -> None:
    setup = load_setup("sim", ["collisionality", "sim-perceptron"])
    shots = list(simulator.simulate("sim", SHOTS))
    records = np.concatenate([events_of(shot, frame_signals(setup))["frame"] for shot in shots])
    records.tofile(folder / "frames")
    engine = Engine(setup).compile()  # This fills the usual cache.
    save_model(forest(123, 12), folder / "forest.toml")
    exports = {
        "first after an install": exporting(folder, *PAPERS, NUMBA_CACHE_DIR=str(folder / "cache")),
        "a forest of a million nodes": exporting(
            folder, "--machine=sim", f"--model={folder / 'forest.toml'}"
        ),
        "both papers' detectors": exporting(folder, *PAPERS),
    }
    linking = [f"-I{folder}", folder / "librtpredict.a", "-lm", "-o", folder / "library"]
    subprocess.run(["cc", "-O2", ROOT / "bench" / "library.c", *linking], check=True)

    def in_c(steps: int, pause: float) -> tuple[np.ndarray, float]:
        command = [folder / "library", folder / "frames", str(steps), str(round(pause * 1e9))]
        taken = np.frombuffer(subprocess.check_output(command), np.int64)
        return taken[:-1], taken[-1] / steps

    taken, mean = in_c(STEPS, 0)
    # The worst step is the host's doing. The median of each frame's repeats shows the code's own.
    repeats = taken[: STEPS - STEPS % len(records)].reshape(-1, len(records))
    own = {"mean, untimed": mean, "dearest frame": np.median(repeats, axis=0).max()}
    frames = [frame for shot in shots for frame in shot.frames()]
    period = setup.machine.period
    rows = [
        row("rtp_step, back to back", taken, **own),
        row("Engine.step, back to back", in_python(engine, frames, STEPS // 5, 0)),
        row("rtp_step, after 10 ms asleep", in_c(PACED_STEPS, period)[0]),
        row(
            "Engine.step, after 10 ms asleep",
            in_python(Engine(setup).compile(), frames, PACED_STEPS, period),
        ),
    ]
    print(
        "Both papers' detectors, on simulated shots. Each step's time includes reading the clock."
    )
    publish("library", rows)
    publish("export", [{"export": name, "s": f"{took:.1f}"} for name, took in exports.items()])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
