"""A whole step of the exported library on large models, beside three other ways to run them."""

import argparse
import ctypes
import hashlib
import subprocess
import sys
import time
from collections.abc import Callable
from math import prod
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

import rtpredict
from bench import sites
from bench.common import RESULTS, SIGNALS, publish
from rtpredict import Engine, simulator
from rtpredict.analysis.examples import prepare
from rtpredict.analysis.forest import ForestRecipe
from rtpredict.analysis.importing.proof import session_of
from rtpredict.export import write_library
from rtpredict.export.streams import events_of
from rtpredict.spec.machine import load_machine
from rtpredict.spec.model import save_model
from rtpredict.spec.setup import load_setup
from rtpredict.spec.shot import Shot

FRAMES = 2_000  # In one round.
ROUNDS = 15  # Each times every program in turn, and a figure is the median.
NAMES = [f"input_{number}" for number in range(sites.INPUTS)]
FOREST = "500 trees of 256 leaves"
BUILT = RESULTS / "models"  # Kept, since the forest's peer takes minutes to compile.
PEER_FLAGS = ("-O3", "-march=native", "-ffast-math")

Job = Callable[[], np.ndarray]  # It scores every frame in turn, and gives the probabilities.

OURS = """
#include "rtpredict.h"
static char state[RTP_STATE_BYTES] __attribute__((aligned(64)));
void run(const rtp_frame *frames, long count, float *chances) {
    rtp_verdict verdict;
    rtp_init(state);
    for (long n = 0; n < count; n++) {
        rtp_step(state, &frames[n], &verdict);
        chances[n] = verdict.score[0] / 2;
    }
}
"""
# The states take turns in two places, so that none is copied.
GENERATED = """
static float states[2][4][256] __attribute__((aligned(64)));
void run(const float *rows, long count, float *chances) {
    __builtin_memset(states, 0, sizeof states);
    for (long n = 0; n < count; n++) model(%s);
}
"""
TREES = """
void run(const float *rows, long count, float *chances) {
    for (long n = 0; n < count; n++) chances[n] = forest_predict(rows + n * %d, %d);
}
"""
NOTHING = """<ir_version: 10, opset_import: ["": 20]>
nothing (float[1] x) => (float[1] p) { p = Identity(x) }"""


def forest(folder: Path) -> Path:
    """For the round trip: 100 trees of depth 8, fitted to simulated shots, for any plasma."""
    inputs = "q95", "li", "beta_n", "locked_mode"
    examples = prepare(simulator.simulate("sim", 60), load_machine("sim"), inputs)
    model = ForestRecipe(inputs, depth=8).fit(examples)
    save_model(model.model_copy(update={"conditions": None}), folder / "forest.toml")
    return folder / "forest.toml"


def simulated_rows() -> np.ndarray:
    """The armed frames of simulated shots, end to end, with each signal standardised."""
    shots = simulator.simulate("sim", 60)
    names = [name for name in SIGNALS if name != "r_major"]
    rows = np.concatenate([np.array([s.signals[n][s.armed > 0] for n in names]).T for s in shots])
    rows = rows[np.isfinite(rows).all(axis=1)]
    rows = (rows - rows.mean(axis=0)) / np.maximum(rows.std(axis=0), 1e-9)
    return (rows + np.random.default_rng(0).normal(0, 0.01, rows.shape)).astype(np.float32)


def compiled(source: str, given: np.ndarray, *flags: object) -> Job:
    library = BUILT / f"{hashlib.sha256(f'{source}{flags}'.encode()).hexdigest()[:16]}.so"
    if not library.exists():
        command = ["cc", "-shared", "-fPIC", "-o", library, "-x", "c", "-", "-x", "none", *flags]
        subprocess.run([*map(str, command), "-lm"], input=source.encode(), check=True)
    run, chances = ctypes.CDLL(str(library)).run, np.zeros(len(given), np.float32)

    def job() -> np.ndarray:
        run(given.ctypes, ctypes.c_long(len(given)), chances.ctypes)
        return chances

    return job


def our_jobs(path: Path, rows: np.ndarray) -> dict[str, Job]:
    model = rtpredict.import_model(path, machine="sim", inputs=NAMES, threshold=0.5).model
    setup, signals = load_setup("sim", [("model", model)]), ["ip", *NAMES]
    samples = dict(zip(signals, [1e6 + 1e4 * rows[:, 0], *rows.T], strict=True))
    samples = {name: values.astype(float) for name, values in samples.items()}
    shot = Shot(1, np.arange(len(rows)) * setup.machine.period, np.ones(len(rows), "i1"), samples)
    frames, engine, jobs = events_of(shot, signals)["frame"].copy(), Engine(setup), {}
    for name, cpu in {"rtp_step": "native", "for any x86-64": None}.items():
        write_library(setup, folder := BUILT / f"{path.stem}-{cpu}", signals, cpu=cpu, force=True)
        archive = folder / "librtpredict.a"
        source = f"{OURS}/* {hashlib.sha256(archive.read_bytes()).hexdigest()} */"
        jobs[name] = compiled(source, frames, "-O2", f"-I{folder}", archive)
    return jobs | {"evaluate": lambda: engine.run(shot).scores["model"] / 2}


def generated_job(path: Path, graph: onnx.GraphProto, given: np.ndarray) -> Job:
    """It keeps its weights in the program, and its temporaries on the stack."""
    flags = "--model-name=model", "--large-weight-threshold=0", "--large-temp-threshold=0"
    program = Path(sys.executable).with_name("emx-onnx-cgen")
    command = [program, "compile", *flags, path, path.with_suffix(".c")]
    subprocess.run(command, check=True, capture_output=True)
    before, after = (
        [f"states[{turn} % 2][{number}]" for number in range(len(graph.input) - 1)]
        for turn in ("n", "(n + 1)")
    )
    places = f"rows + n * {given[0].size}", *before, "chances + n", *after
    call = ", ".join(f"(void *)({place})" for place in places)
    return compiled(path.with_suffix(".c").read_text() + GENERATED % call, given, *PEER_FLAGS)


def runtime_job(model: onnx.ModelProto, given: np.ndarray) -> Job:
    """With every input and output bound beforehand, which is its fastest way."""
    session, graph, chances = session_of(model), model.graph, np.zeros(len(given), np.float32)
    shapes = [[x.dim_value for x in each.type.tensor_type.shape.dim] for each in graph.input]
    states = [[np.zeros(shape, np.float32) for shape in shapes[1:]] for _ in range(2)]
    bindings = [session.io_binding() for _ in given]
    for n, binding in enumerate(bindings):
        for port, array in zip(graph.input, [given[n], *states[n % 2]], strict=True):
            binding.bind_cpu_input(port.name, array)
        for port, array in zip(graph.output, [chances[n:], *states[1 - n % 2]], strict=True):
            shape = [axis.dim_value for axis in port.type.tensor_type.shape.dim]
            binding.bind_output(port.name, "cpu", 0, np.float32, shape, array.ctypes.data)

    def job() -> np.ndarray:
        for state in states[0]:
            state[:] = 0
        for binding in bindings:
            session.run_with_iobinding(binding)
        return chances

    return job


def jobs_for(name: str, rows: np.ndarray) -> dict[str, Job]:
    fitted = sites.fitted_forest(rows[:4000]) if name == FOREST else None
    model, rows = sites.forest(fitted) if fitted else sites.NETWORKS[name](), rows[-FRAMES:]
    onnx.save(model, path := BUILT / f"{name.lower().replace(' ', '-').replace(',', '')}.onnx")
    shape = [axis.dim_value for axis in model.graph.input[0].type.tensor_type.shape.dim]
    frames = prod(shape) // sites.INPUTS
    padded = np.pad(rows, [(frames - 1, 0), (0, 0)])
    given = np.lib.stride_tricks.sliding_window_view(padded, frames, 0).reshape(-1, *shape).copy()
    jobs = our_jobs(path, rows) | {"ONNX Runtime": runtime_job(model, given)}
    if fitted:
        import emlearn

        source = emlearn.convert(fitted, method="inline", dtype="float").save(name="forest")
        source += TREES % (sites.INPUTS, sites.INPUTS)
        return jobs | {"emlearn": compiled(source, given, *PEER_FLAGS, f"-I{emlearn.includedir}")}
    return jobs | {"emx-onnx-cgen": generated_job(path, model.graph, given)}


def check_agreement(jobs: dict[str, Job]) -> None:
    """Our memory takes the median of three samples, so with one we only follow the peers."""
    expected = jobs["ONNX Runtime"]()[100:]
    for name, job in jobs.items():
        found = job()[100:]
        if not np.corrcoef(found, expected)[0, 1] > (0.999 if name.startswith("em") else 0.9):
            sys.exit(f"{name} does not give the probabilities that ONNX Runtime does.")


def microseconds(jobs: dict[str, Job]) -> dict[str, float]:
    taken = {name: [] for name in jobs}
    for _ in range(ROUNDS):
        for name, job in jobs.items():
            start = time.perf_counter()
            job()
            taken[name].append((time.perf_counter() - start) / FRAMES * 1e6)
    return {name: float(np.median(each)) for name, each in taken.items()}


def main(chosen: list[str]) -> None:
    BUILT.mkdir(parents=True, exist_ok=True)
    rows, table = simulated_rows(), []
    call = runtime_job(onnx.parser.parse_model(NOTHING), np.zeros((FRAMES, 1), np.float32))
    for name in (name for name in (*sites.NETWORKS, FOREST) if any(x in name for x in chosen)):
        check_agreement(jobs := jobs_for(name, rows))
        taken = microseconds(jobs | {"call": call})
        taken["ONNX Runtime"] -= taken.pop("call")
        peer = min(taken[each] for each in list(taken)[3:])
        figures = {each: f"{value:.3g}" for each, value in taken.items()}
        ratio = {"faster peer / rtp_step": f"{peer / taken['rtp_step']:.2f}"}
        table.append({"µs a frame": name} | ratio | figures)
    publish("models", table)
    print(
        "`rtp_step` is a whole step, with its checks of 15 signals, from `export --cpu native`.\n"
        "`evaluate` is the same step as the service has it. The peers compute only the model.\n"
        "ONNX Runtime has one thread, and the time of a call on an empty graph is taken off."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=[""], help="Words from the models' names.")
    main(parser.parse_args().models)
