"""Imported models in the engine beside ONNX Runtime on one thread, and loading a large forest."""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

import rtpredict
from bench.common import publish
from rtpredict import Engine, InputError, simulator
from rtpredict.analysis.examples import prepare
from rtpredict.analysis.forest import ForestRecipe
from rtpredict.analysis.freezing import Nodes, StepList, freeze
from rtpredict.analysis.importing.proof import session_of
from rtpredict.spec.machine import load_machine
from rtpredict.spec.model import save_model
from rtpredict.spec.model.steps import LEAF
from rtpredict.spec.shot import Shot

INPUTS = ("q95", "li", "beta_n", "locked_mode")
SHOTS = 20
ROUNDS = 9  # Each times every peer in turn, and a figure is the median.
CALLS = 3_000  # From Python, in one round.

LOAD = """
import sys, time
from rtpredict import Engine
Engine.load("sim", "collisionality").compile()
start = time.perf_counter()
Engine.load("sim", sys.argv[1]).compile()
print(time.perf_counter() - start)
"""


def forest(folder: Path) -> Path:
    """100 trees of depth 8, fitted to simulated shots. It takes any plausible plasma."""
    examples = prepare(simulator.simulate("sim", 60), load_machine("sim"), INPUTS)
    model = ForestRecipe(INPUTS, depth=8).fit(examples)
    save_model(model.model_copy(update={"conditions": None}), folder / "forest.toml")
    return folder / "forest.toml"


def large_forest(folder: Path, rows: np.ndarray, trees: int = 500, size: int = 2047) -> Path:
    """Full trees with random splits among these inputs: 1,023,500 nodes."""
    random, steps = np.random.default_rng(0), StepList(len(INPUTS))
    within, roots = np.tile(np.arange(size), trees), np.arange(trees) * size
    features = random.integers(len(INPUTS), size=len(within))
    splits = rows[random.integers(len(rows), size=len(within)), features]
    leaves, first = within >= size // 2, np.repeat(roots, size) + 2 * within + 1
    values = np.where(leaves, random.random(len(within)) / trees, splits).astype(np.float32)
    nodes = Nodes(roots, np.where(leaves, LEAF, features), values, first, first + 1)
    total = steps.trees(steps.apply("float32", steps.inputs), nodes)
    fields = {"description": "", "origin": {"source": "Random", "simulated": True}}
    model = freeze(steps.leading_to(total[0]), INPUTS, "bench", threshold=0.9, **fields)
    save_model(model, folder / "large.toml")
    return folder / "large.toml"


def microseconds(jobs: dict[str, tuple[Callable[[], object], int]]) -> dict[str, float]:
    """Each job comes with how many frames it scores. A first round warms them all."""
    taken = {name: [] for name in jobs}
    for _ in range(1 + ROUNDS):
        for name, (job, frames) in jobs.items():
            start = time.perf_counter()
            job()
            taken[name].append((time.perf_counter() - start) / frames * 1e6)
    return {name: float(np.median(each[1:])) for name, each in taken.items()}


def engine_jobs(engine: Engine, shots: list[Shot]) -> dict:
    """The shots have every standard signal, and the engine checks each that it is given."""
    needed = [
        replace(shot, signals={name: shot.signals[name] for name in ("ip", *INPUTS)})
        for shot in shots
    ]
    frames = [frame for shot in needed[: len(shots) // 3] for frame in shot.frames()]
    every = sum(len(shot.time) for shot in shots)
    return {
        "engine": (lambda: engine.run_many(shots), every),
        "5 signals": (lambda: engine.run_many(needed), every),
        "Engine.step": (lambda: all(map(engine.step, frames)) or sys.exit("Refused."), len(frames)),
    }


def runtime_jobs(path: Path, rows: np.ndarray, has_trees: bool) -> dict:
    """It is asked for the probabilities alone, as an array, which is its fastest way."""
    graph = onnx.load(path)
    output = graph.graph.output[-1].name
    for node in graph.graph.node:
        if node.op_type == "ZipMap":
            output = node.input[0]
    graph.graph.ClearField("output")
    graph.graph.output.append(onnx.helper.make_empty_tensor_value_info(output))
    run = (session := session_of(graph)).run
    (given,) = session.get_inputs()
    shape = [1] * (len(given.shape) - 1) + [len(INPUTS)]
    feeds = [{given.name: row.reshape(shape)} for row in rows[:CALLS]]
    jobs = {"ORT row": (lambda: all(run([output], feed) for feed in feeds), len(feeds))}
    if has_trees:
        jobs["ORT batch"] = lambda: run([output], {given.name: rows}), len(rows)
    return jobs


def row(name: str, taken: dict[str, float], **more: str) -> dict:
    found = {"µs a frame": name} | {peer: f"{value:.3g}" for peer, value in taken.items()}
    for peer, ours in ("ORT row", "engine"), ("ORT row", "Engine.step"), ("ORT batch", "engine"):
        if peer in taken:
            found[f"{peer} / {ours}"] = f"{taken[peer] / taken[ours]:.2f}"
    return found | more


def main(exports: Path, folder: Path) -> None:
    shots = list(simulator.simulate("sim", SHOTS))
    rows = np.concatenate([np.column_stack([shot.signals[n] for n in INPUTS]) for shot in shots])
    rows, table = rows[np.isfinite(rows).all(axis=1)].astype(np.float32), []
    for path in sorted(exports.glob("*.onnx")):
        try:
            model = rtpredict.import_model(path, machine="sim", inputs=INPUTS, threshold=0.5).model
        except InputError as error:
            print(f"Left out: {error}")
            continue
        has_trees = any(step.kind == "trees" for step in model.steps)
        jobs = engine_jobs(Engine.load("sim", (path.stem, model)), shots)
        table.append(row(path.stem, microseconds(jobs | runtime_jobs(path, rows, has_trees))))
    if not table:
        print(f"{exports} has no ONNX file on {', '.join(INPUTS)}, so ONNX Runtime is left out.")
    large = large_forest(folder, rows)
    loading = float(subprocess.check_output([sys.executable, "-c", LOAD, large]))
    taken = microseconds(engine_jobs(Engine.load("sim", large), shots))
    table.append(row("500 trees, a million nodes", taken, **{"loads in, s": f"{loading:.2f}"}))
    publish("models", table)
    print(
        "`engine` is a whole compiled step, from one `Engine.run_many` on simulated shots.\n"
        "`5 signals` is the same on only the model's inputs and the current, as is `Engine.step`.\n"
        "`ORT batch` is one call for all the frames. `Engine.step` and `ORT row` are a call from\n"
        "Python for each frame, and so include Python's overhead in full."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--onnx", type=Path, required=True, help="A folder of exported models.")
    with tempfile.TemporaryDirectory() as name:
        main(parser.parse_args().onnx, Path(name))
