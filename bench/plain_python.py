"""A peer: the same two detectors as one would first write them, on pydantic, SciPy and NumPy.

It does a little less than the service: no guard against bad samples, no ages, no heartbeats. It
either blocks, or spins and answers warm-up frames over private sockets as the service does.

    python -m bench.plain_python warm|block FRAMES_ENDPOINT ALARMS_ENDPOINT
"""

import os
import select
import socket
import struct
import sys
from time import monotonic

import msgpack
import numpy as np
import zmq
from pydantic import BaseModel
from scipy import constants, signal, special

from bench.common import SIGNALS
from rtpredict.service.udp.compiled import WARMUP_INTERVAL as UDP_WARMUP
from rtpredict.service.zeromq import WARMUP_INTERVAL as ZMQ_WARMUP
from rtpredict.spec.messages import STATES
from rtpredict.spec.setup import load_setup


class Frame(BaseModel):
    shot: int
    seq: int
    time: float
    armed: bool
    last: bool = False
    signals: dict[str, float]


class Detector(BaseModel):
    state: str
    score: float
    time_to_disruption: float | None = None


class Verdict(BaseModel):
    shot: int
    seq: int
    time: float
    heartbeat: bool = False
    state: str
    detectors: dict[str, Detector]


SETUP = load_setup("sim", ["sim-perceptron"])
NETWORK = SETUP.detectors[0]
WEIGHTS, BIAS = np.array(NETWORK.model.layers[0].weights[0]), NETWORK.model.layers[0].biases[0]
LOW, HIGH = np.array(list(NETWORK.ranges.values())).T
FILTERS = {
    name: signal.butter(1, hz, fs=100) for name, hz in (("n_edge", 8), ("t_edge", 6), ("wmhd", 8))
}


class Shot:
    def __init__(self, first: dict[str, float]) -> None:
        self.filters = {name: signal.lfilter_zi(*FILTERS[name]) * first[name] for name in FILTERS}
        self.energy, self.above, self.alarm = first["wmhd"], np.zeros(2, bool), False

    def answer(self, frame: Frame) -> Verdict:
        s = dict(frame.signals)
        for name, (b, a) in FILTERS.items():
            (s[name],), self.filters[name] = signal.lfilter(b, a, [s[name]], zi=self.filters[name])
        heating, self.energy = (s["wmhd"] - self.energy) / 0.01, s["wmhd"]
        tau = s["wmhd"] / max(s["p_input"] - heating, 0.1 * s["p_input"])
        greenwald = abs(s["ip"]) / 1e6 / (np.pi * s["a_minor"] ** 2 * s["kappa"])
        inputs = [s["q95"], s["li"], s["beta_n"], s["n_e"] / 1e20 / greenwald]
        inputs += [
            s["p_rad"] / s["p_input"],
            tau / SETUP.machine.typical["tau_e"],
            s["locked_mode"],
        ]
        output = special.expit(
            WEIGHTS @ np.clip((np.array(inputs) - LOW) / (HIGH - LOW), -2, 3) + BIAS
        )

        joules = s["t_edge"] * constants.e
        q_cyl = np.pi / constants.mu_0 * s["bt"] * s["a_minor"] ** 2 * (1 + s["kappa"] ** 2)
        q_cyl /= abs(s["ip"]) * s["r_major"]
        ln_lambda = 24 - np.log(np.sqrt(s["n_edge"] / 1e6) / s["t_edge"])
        nu_star = constants.e**4 * ln_lambda / (2 * np.pi * constants.epsilon_0**2) / joules**2
        nu_star *= s["n_edge"] * q_cyl * s["r_major"] / (s["a_minor"] / s["r_major"]) ** 1.5
        beta = 4 * constants.mu_0 * s["n_edge"] * joules / s["bt"] ** 2

        threshold = np.exp(-NETWORK.threshold / NETWORK.time_constant)
        scores = np.array([nu_star / (3.0 * beta**-0.41), output / threshold])
        above = (scores > 1) & frame.armed
        self.alarm, self.above = self.alarm or bool((above & self.above).any()), above
        limit, net = ({"state": "warning" if x > 0.8 else "ok", "score": x} for x in scores)
        remaining = -NETWORK.time_constant * np.log(output)
        return Verdict(
            **frame.model_dump(include={"shot", "seq", "time"}),
            state="alarm" if self.alarm else "ok",
            detectors={
                "limit": Detector(**limit),
                "net": Detector(**net, time_to_disruption=remaining),
            },
        )


class ZeroMQ:
    interval = 3 * ZMQ_WARMUP  # Its warm-up frame takes far longer, and must not fill the time.

    def __init__(self, frames: str, alarms: str) -> None:
        context = zmq.Context()
        self.frames, self.alarms, self.sender, self.private, self.nowhere = map(
            context.socket, (zmq.SUB, zmq.PUB, zmq.PUB, zmq.SUB, zmq.PUB)
        )
        private = f"ipc://@rtpredict-plain-{os.getpid()}"
        self.alarms.bind(alarms)
        self.sender.bind(private)
        for subscriber, address in ((self.frames, frames), (self.private, private)):
            subscriber.subscribe(b"")
            subscriber.connect(address)

    def receive(self, source: zmq.Socket, blocks: bool) -> bytes | None:
        return source.recv() if blocks or zmq.zmq_poll([(source, 1)], 0) else None

    def decode(self, message: bytes) -> Frame:
        return Frame.model_validate(msgpack.unpackb(message))

    def encode(self, verdict: Verdict) -> bytes:
        return msgpack.packb(verdict.model_dump())

    def pause(self) -> None:
        os.sched_yield()


class Udp:
    interval = 4 * UDP_WARMUP  # Its warm-up frame takes far longer, and must not fill the time.
    frame, verdict = struct.Struct(f"<IbBBxqqd{len(SIGNALS)}d"), struct.Struct("<IBBxxqqd2d")

    def __init__(self, frames: str, alarms: str) -> None:
        self.frames, self.alarms, self.private, self.nowhere = (
            socket.socket(type=socket.SOCK_DGRAM) for _ in range(4)
        )
        self.frames.bind(("127.0.0.1", int(frames.rpartition(":")[2])))
        self.alarms.connect(("127.0.0.1", int(alarms.rpartition(":")[2])))
        for own in (self.private, self.nowhere):  # The second is never read, and drops the rest.
            own.bind(("127.0.0.1", 0))
            own.connect(own.getsockname())
        self.sender = self.private

    def receive(self, source: socket.socket, blocks: bool) -> bytes | None:
        return source.recv(2048) if blocks or select.select([source], [], [], 0)[0] else None

    def decode(self, message: bytes) -> Frame:
        _, armed, last, _, shot, seq, time, *samples = self.frame.unpack(message)
        signals = dict(zip(SIGNALS, samples, strict=True))
        return Frame(shot=shot, seq=seq, time=time, armed=armed, last=last, signals=signals)

    def encode(self, verdict: Verdict) -> bytes:
        state, scores = STATES.index(verdict.state), [d.score for d in verdict.detectors.values()]
        return self.verdict.pack(0, state, 0, verdict.shot, verdict.seq, verdict.time, *scores)

    def pause(self) -> None:
        pass


class Answerer:
    def __init__(self, link: ZeroMQ | Udp, outlet: zmq.Socket | socket.socket) -> None:
        self.link, self.outlet, self.shot = link, outlet, None

    def answer(self, message: bytes) -> None:
        frame = self.link.decode(message)
        if frame.seq == 0 or self.shot is None:
            self.shot = Shot(frame.signals)
        self.outlet.send(self.link.encode(self.shot.answer(frame)))


def main() -> None:
    way, frames, alarms = sys.argv[1:]
    link = (Udp if frames.startswith("udp:") else ZeroMQ)(frames, alarms)
    live, warmup = Answerer(link, link.alarms), Answerer(link, link.nowhere)
    print("ready", file=sys.stderr, flush=True)
    latest, due = None, 0.0
    while True:
        if message := link.receive(link.frames, way == "block"):
            live.answer(latest := message)
            due = monotonic() + link.interval
            continue
        if message := link.receive(link.private, False):
            warmup.answer(message)
        if latest and monotonic() >= due:
            due = monotonic() + link.interval
            link.sender.send(latest)
        link.pause()


if __name__ == "__main__":
    main()
