"""What the benchmarks share."""

import json
import os
import platform
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import zmq

from rtpredict.api.display import table
from rtpredict.spec.documents import save
from rtpredict.spec.machine import load_machine
from rtpredict.spec.model import load_model, save_model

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
READY = {
    "serve": b"ready on",
    "monitor": b"watching",
    "epics": b"serving",
    "bench.plain_python": b"ready",
}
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


def free_endpoints(transport: str, folder: Path, held: ExitStack | None = None) -> dict[str, str]:
    """Three endpoints on this host. Their ports stay taken until `held` is closed."""
    name = secrets.token_hex(4)
    at = {role: f"ipc://{folder}/{name}-{role}" for role in ("frames", "alarms", "monitor")}
    kind = socket.SOCK_DGRAM if transport == "udp" else socket.SOCK_STREAM
    with ExitStack() as briefly:
        for role in () if transport == "ipc" else ("frames", "alarms"):
            taken = (held or briefly).enter_context(socket.socket(type=kind))
            taken.bind(("127.0.0.1", 0))
            at[role] = f"{transport}://127.0.0.1:{taken.getsockname()[1]}"
    return at


def link_flags(at: dict[str, str]) -> list[str]:
    flags = [f"--{role}={endpoint}" for role, endpoint in at.items()]
    return [*flags, SIGNALS_FLAG] if at["frames"].startswith("udp:") else flags


def papers_at(period: float, folder: Path) -> list[str]:
    """As PAPERS, at another period, for timing only: the perceptron keeps its weights."""
    model, paths = (
        load_model("sim-perceptron"),
        (folder / "sim.toml", folder / "sim-perceptron.toml"),
    )
    if conditions := model.conditions:
        signals = {
            name: fitted.model_copy(update={"interval": period})
            for name, fitted in conditions.signals.items()
        }
        conditions = conditions.model_copy(update={"period": period, "signals": signals})
    save(load_machine("sim").model_copy(update={"period": period}), paths[0])
    save_model(model.model_copy(update={"conditions": conditions}), paths[1])
    return [f"--machine={paths[0]}", "--model=collisionality", f"--model={paths[1]}"]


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
