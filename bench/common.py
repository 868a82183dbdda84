"""What the benchmarks share."""

import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import zmq

from rtpredict.api.display import table

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "build" / "bench"
RTPREDICT = [sys.executable, "-m", "rtpredict"]
PAPERS = ["--machine=sim", "--model=collisionality", "--model=sim-perceptron"]
SIGNALS = [
    *("ip", "bt", "a_minor", "r_major", "kappa", "n_e", "n_edge", "t_edge"),
    *("q95", "li", "beta_n", "p_input", "p_rad", "wmhd", "locked_mode"),
]
SIGNALS_FLAG = f"--signals={','.join(SIGNALS)}"
# What a program that is slow to start logs once it is ready, by a word of its command.
READY = {"serve": b"ready on", "monitor": b"watching", "bench.plain_python": b"ready"}
START_TIMEOUT = 180  # s


@contextmanager
def running(command: list, **options) -> Iterator[subprocess.Popen]:
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "cwd": ROOT}
    with subprocess.Popen(list(map(str, command)), **quiet | options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def started(command: list, folder: Path, **options) -> Iterator[subprocess.Popen]:
    """As `running`, but it waits until the program is ready, and keeps its log in the folder."""
    ready = next((READY[word] for word in command if word in READY), b"")
    with (
        tempfile.NamedTemporaryFile(dir=folder) as log,
        running(command, stderr=log, **options) as process,
    ):
        deadline = time.monotonic() + START_TIMEOUT
        while ready not in (said := Path(log.name).read_bytes()):
            if process.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"{command} did not start: {said.decode()}")
            time.sleep(0.02)
        yield process


def compiled(name: str, folder: Path) -> Path:
    source = ROOT / "bench" / f"{name}.c"
    if subprocess.run(["cc", "-O2", "-o", folder / name, source, "-lzmq"]).returncode:
        sys.exit("The benchmark needs a C compiler and libzmq's headers (libzmq3-dev).")
    return folder / name


def hardware() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next(
        (line.split(": ")[1] for line in lines if "model name" in line), platform.machine()
    )
    return (
        f"{model}, {len(os.sched_getaffinity(0))} cores, Linux {platform.release().split('-')[0]}, "
        f"Python {platform.python_version()}, libzmq {zmq.zmq_version()}"
    )


def publish(name: str, rows: list[dict]) -> None:
    """Print the rows as a table, and keep them as JSON."""
    RESULTS.mkdir(parents=True, exist_ok=True)
    path = RESULTS / f"{name}.json"
    path.write_text(json.dumps({"hardware": hardware(), "rows": rows}, indent=1))
    columns = list({key: None for row in rows for key in row})
    print(table([columns, *([row.get(key, "") for key in columns] for row in rows)]))
    print(f"\n{hardware()}\nWritten to {path.relative_to(ROOT)}\n", flush=True)
