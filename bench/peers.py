"""The programs that the latency benchmark times, and the conditions that it times them under."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from bench.common import PAPERS, RESULTS, RTPREDICT, compiled, free_endpoints, link_flags
from bench.models import forest
from rtpredict.service.udp.compiled import WARMUP_INTERVAL as UDP_WARMUP
from rtpredict.service.zeromq import WARMUP_INTERVAL as ZMQ_WARMUP
from rtpredict.spec.model import load_model, save_model
from rtpredict.spec.model.perceptron import Layer
from rtpredict.wire.zmq.keys import make_key_pair

OURS, OTHER, BLOCKING = "rtpredict", "rtpredict, other checkout", "C echo, blocking"
WARM, WARM_YIELDING = "C echo, spinning, warm", "C echo, yielding, warm"
SPINNING, YIELDING = "C echo, spinning", "C echo, yielding"
# Each echo's way of waiting, and whether it keeps itself warm. The fastest is the floor.
ECHOES = {
    WARM: ("spin", True),
    WARM_YIELDING: ("yield", True),
    SPINNING: ("spin", False),
    YIELDING: ("yield", False),
    BLOCKING: ("block", False),
}
SHORT_SLICES = "C echo, blocking, short slices"  # Tuned for a busy host as rtpredict is.
MADE_TO_BLOCK = "rtpredict, made to block"
PYTHON_WARM, PYTHON_BLOCKING = "plain Python, spinning, warm", "plain Python, blocking"
FOREST, GATEWAY = "a forest of 100 trees too", "the EPICS gateway"

# The share of the rounds that a row takes part in.
HEADLINE, PEER, SIDE = 1.0, 0.4, 0.2

NEVER_WARM = """
from rtpredict.cli.main import main
from rtpredict.service import contention
contention.Contention.way_of_waiting = lambda *_, **__: contention.SLEEP
main()
"""
BUSY = ["sh", "-c", "while :; do :; done"]


@dataclass
class Case:
    transport: str  # ipc, tcp or udp.
    condition: str  # Empty on a quiet host with default settings.
    peer: str
    command: list
    endpoints: dict[str, str]
    share: float
    options: dict = field(default_factory=dict)  # For starting the command.
    driver_keys: list[Path] = field(default_factory=list)
    prefix: list[str] = field(default_factory=list)  # Of the driver and the peer alike.
    beside: list[list] = field(default_factory=list)  # Processes that run during its rounds.
    times_inside: bool = False
    each_round: Callable[[subprocess.Popen], None] | None = None

    @property
    def group(self) -> str:
        return f"{self.transport}, {self.condition}".removesuffix(", ")

    @property
    def name(self) -> str:
        return f"{self.group}: {self.peer}"


def _wide_model(hidden: int, folder: Path) -> tuple[int, Path]:
    """Random weights over the paper's inputs, in two hidden layers. It runs as an adviser."""
    random, model = np.random.default_rng(0), load_model("sim-perceptron")
    sizes = ((len(model.input_names), hidden), (hidden, hidden), (hidden, 1))
    layers = [
        Layer(weights=random.normal(0, 0.1, (width, inputs)).tolist(), biases=[0.0] * width)
        for inputs, width in sizes
    ]
    path = folder / f"wide-{hidden}.toml"
    save_model(model.model_copy(update={"layers": layers}), path)
    return sum((inputs + 1) * width for inputs, width in sizes), path


class Cases:
    def __init__(self, folder: Path, held: ExitStack, models: list[str] = PAPERS) -> None:
        self.found: list[Case] = []
        self._models = models
        self._folder, self._held, self._echo = folder, held, compiled("echo", folder)

    def ours(
        self, transport, condition="", *flags, peer=OURS, program=RTPREDICT, share=SIDE, **more
    ) -> Case:
        at = free_endpoints(transport, self._folder, self._held)
        command = [*program, "serve", *self._models, *flags, *link_flags(at)]
        self.found.append(Case(transport, condition, peer, command, at, share, **more))
        return self.found[-1]

    def echo(self, transport, condition, peer, *key, share=SIDE, **more) -> None:
        at, (way, warm) = (
            free_endpoints(transport, self._folder, self._held),
            ECHOES.get(peer, ("short", False)),
        )
        interval = round((UDP_WARMUP if transport == "udp" else ZMQ_WARMUP) * 1e9) * warm
        command = [self._echo, way, at["frames"], at["alarms"], interval, *key]
        self.found.append(Case(transport, condition, peer, command, at, share, **more))

    def plain_python(self, transport, peer) -> None:
        at, way = (
            free_endpoints(transport, self._folder, self._held),
            "warm" if peer == PYTHON_WARM else "block",
        )
        command = [sys.executable, "-m", "bench.plain_python", way, at["frames"], at["alarms"]]
        self.found.append(Case(transport, "", peer, command, at, SIDE))

    def headline(self, transport: str) -> None:
        self.ours(transport, share=HEADLINE)
        for peer in ECHOES:
            # On each transport, the two that have been fastest get every round.
            likely = (WARM, SPINNING) if transport == "udp" else (WARM, WARM_YIELDING)
            self.echo(
                transport,
                "",
                peer,
                share=HEADLINE if peer in (*likely, SPINNING, BLOCKING) else PEER,
            )
        self.plain_python(transport, PYTHON_WARM)
        self.ours(transport, peer=MADE_TO_BLOCK, program=[sys.executable, "-c", NEVER_WARM])
        self.plain_python(transport, PYTHON_BLOCKING)

    def other_checkout(self, transport: str, checkout: Path) -> None:
        variables = {"PYTHONPATH": str(checkout), "NUMBA_CACHE_DIR": str(RESULTS / "other-cache")}
        options = {
            "cwd": checkout,
            "env": os.environ | variables | {"PYTHONDONTWRITEBYTECODE": "1"},
        }
        self.ours(transport, peer=OTHER, share=HEADLINE, options=options)

    def hosts(self, transport: str) -> None:
        busy = {"beside": [BUSY] * 4, "share": PEER}
        self.ours(transport, "four busy processes", **busy)
        for peer in (BLOCKING, SHORT_SLICES):
            self.echo(transport, "four busy processes", peer, **busy)
        one_core = ["taskset", "-c", str(max(os.sched_getaffinity(0)))]
        self.ours(transport, "one core", prefix=one_core)
        self.echo(transport, "one core", BLOCKING, prefix=one_core)
        if not subprocess.run(["chrt", "-f", "51", "true"], capture_output=True).returncode:
            self.ours(transport, "real-time priority", "--realtime-priority=50")

    def watchers(self, transport: str) -> None:
        case = self.ours(transport, "monitor recording")
        monitor = f"--monitor={case.endpoints['monitor']}"
        record = f"--record={self._folder}/recordings-{transport}"
        case.beside = [[*RTPREDICT, "monitor", monitor, "--port=0", record]]
        self.ours(transport, "bare subscriber", times_inside=True)
        case = self.ours(transport, GATEWAY, share=PEER)
        case.beside = [
            [*RTPREDICT, "epics", "--prefix=BENCH", f"--monitor={case.endpoints['monitor']}"]
        ]

    def campaign(self, transport: str) -> None:
        """A model that requests, one that advises, and the settings read again in each round."""
        flags = "--request=greenwald", "--advise=edge-greenwald"
        self.ours(transport, "requests and reloads", *flags, share=HEADLINE, each_round=_reload)

    def links(self) -> None:
        self.ours("tcp")
        self.echo("tcp", "", WARM_YIELDING)
        service, client = (make_key_pair(self._folder / name) for name in ("service", "client"))
        flags = [f"--key={service[1]}", f"--feed-keys={client[0]}", f"--watch-keys={client[0]}"]
        self.ours("tcp", "CURVE", *flags, driver_keys=[client[1], service[0]])
        self.echo("tcp", "CURVE", WARM_YIELDING, service[1], driver_keys=[client[1], service[0]])

    def large_models(self) -> None:
        weights, path = _wide_model(218, self._folder)
        self.ours("ipc", f"{weights} more weights", f"--advise={path}")
        trees = f"--advise={forest(self._folder)}"
        self.ours("ipc", FOREST, trees, share=PEER)
        self.ours("udp", FOREST, trees, share=PEER)


def _reload(service: subprocess.Popen) -> None:
    service.send_signal(signal.SIGHUP)


def cases(folder: Path, other_checkout: Path | None) -> list[Case]:
    with ExitStack() as held:
        made = Cases(folder, held)
        for transport in ("udp", "ipc"):
            made.headline(transport)
            if other_checkout:
                made.other_checkout(transport, other_checkout.resolve())
            made.campaign(transport)
            made.hosts(transport)
            made.watchers(transport)
        made.links()
        made.large_models()
    return made.found
