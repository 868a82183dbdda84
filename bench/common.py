"""What the benchmarks share."""

import json
import os
import platform
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import zmq

from rtpredict.api.display import table

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "build" / "bench"
RTPREDICT = [sys.executable, "-m", "rtpredict"]
PAPERS = ["--machine=sim", "--model=collisionality", "--model=sim-perceptron"]


@contextmanager
def running(command: list, **options) -> Iterator[subprocess.Popen]:
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, command)), cwd=ROOT, **quiet | options) as process:
        try:
            yield process
        finally:
            process.kill()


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
    print(f"\n{hardware()}\nWritten to {path.relative_to(ROOT)}")
