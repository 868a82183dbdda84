"""The programs that the latency benchmark times, and the conditions that it times them under."""

import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from bench.common import PAPERS, ROOT, RTPREDICT
from rtpredict.spec.documents import save
from rtpredict.spec.model import load_model
from rtpredict.spec.model.perceptron import Layer
from rtpredict.spec.settings import ROLES
from rtpredict.wire.zmq.keys import make_key_pair

FLOORS = {"C echo, spinning": "spin", "C echo, spinning and yielding": "yield"}
BLOCKING = "C echo, blocking"
NEVER_WARM = """
from rtpredict.service.zmq.waiting import Waiter
from rtpredict.cli.main import main
Waiter.warm = Waiter.asleep
main()
"""


@dataclass
class Case:
    condition: str
    peer: str
    command: list
    endpoints: dict[str, str]
    driver_keys: list[Path] = field(default_factory=list)
    prefix: list[str] = field(default_factory=list)  # Of the driver and the peer alike.
    beside: list | None = None  # A process that runs during this case's rounds.
    beside_frozen: bool = False
    times_inside: bool = False


def compiled(name: str, folder: Path) -> Path:
    source = ROOT / "bench" / f"{name}.c"
    if subprocess.run(["cc", "-O2", "-o", folder / name, source, "-lzmq"]).returncode:
        sys.exit("The benchmark needs a C compiler and libzmq's headers (libzmq3-dev).")
    return folder / name


def _wide_model(hidden: int, folder: Path) -> tuple[int, Path]:
    """Random weights over the paper's inputs, in two hidden layers. It runs as an adviser."""
    random = np.random.default_rng(0)
    layers = [
        Layer(weights=random.normal(0, 0.1, (width, inputs)).tolist(), biases=[0.0] * width)
        for inputs, width in ((7, hidden), (hidden, hidden), (hidden, 1))
    ]
    path = folder / f"wide-{hidden}.toml"
    save(load_model("sim-perceptron").model_copy(update={"layers": layers}), path)
    return hidden * (hidden + 10) + 1, path


def cases(folder: Path) -> list[Case]:
    echo, found = compiled("echo", folder), []
    service, client = make_key_pair(folder / "service"), make_key_pair(folder / "client")
    with ExitStack() as held:  # So that no port is chosen twice.

        def endpoints(tcp: bool) -> dict[str, str]:
            def port() -> int:
                return held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]

            return {
                role: f"tcp://127.0.0.1:{port()}" if tcp else f"ipc://{folder}/{len(found)}{role}"
                for role in ROLES
            }

        def ours(condition, *flags, peer="rtpredict", program=RTPREDICT, tcp=False, **more) -> Case:
            at = endpoints(tcp)
            command = [*program, "serve", *PAPERS, *flags, *(f"--{k}={v}" for k, v in at.items())]
            found.append(Case(condition, peer, command, at, **more))
            return found[-1]

        def compared(condition, *flags, tcp=False, key=(), **more) -> None:
            for peer, mode in (FLOORS | {BLOCKING: "block"}).items():
                at = endpoints(tcp)
                command = [echo, mode, at["frames"], at["alarms"], *key]
                found.append(Case(condition, peer, command, at, **more))
            ours(condition, *flags, tcp=tcp, **more)

        compared("ipc")
        at = endpoints(tcp=False)
        plain = [sys.executable, "-m", "bench.plain_python", at["frames"], at["alarms"]]
        found.append(Case("ipc", "plain Python", plain, at))
        never_warm = {
            "peer": "rtpredict, made to block",
            "program": [sys.executable, "-c", NEVER_WARM],
        }
        ours("ipc", **never_warm)
        compared("tcp", tcp=True)
        curve = [f"--key={service[1]}", f"--feed-keys={client[0]}", f"--watch-keys={client[0]}"]
        compared("curve", *curve, tcp=True, key=[service[1]], driver_keys=[client[1], service[0]])
        compared("busy neighbour", beside=[sys.executable, "-c", "while True: pass"])
        one_core = ["taskset", "-c", str(max(os.sched_getaffinity(0)))]
        compared("one core", prefix=one_core)
        ours("one core", prefix=one_core, **never_warm)
        ours("bare subscriber", times_inside=True)
        for condition, frozen in (("monitor recording", False), ("monitor frozen", True)):
            case = ours(condition, beside_frozen=frozen)
            case.beside = [*RTPREDICT, "monitor", f"--monitor={case.endpoints['monitor']}"]
            case.beside += ["--port=0", f"--record={folder}/recordings-{frozen}"]
        if not subprocess.run(["chrt", "-f", "51", "true"], capture_output=True).returncode:
            ours("real-time priority", "--realtime-priority=50")
        for hidden in (27, 95, 218):
            weights, path = _wide_model(hidden, folder)
            ours(f"with {weights} more weights", f"--advise={path}")
    return found
