"""A peer: the same two detectors as one would first write them, on pydantic, SciPy and NumPy.

It does a little less than the service: no guard against bad samples, no ages, no heartbeats.

    python -m bench.plain_python FRAMES_ENDPOINT ALARMS_ENDPOINT
"""

import sys

import msgpack
import numpy as np
import zmq
from pydantic import BaseModel
from scipy import constants, signal, special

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


def main() -> None:
    context = zmq.Context()
    frames, alarms = context.socket(zmq.SUB), context.socket(zmq.PUB)
    frames.subscribe(b"")
    alarms.bind(sys.argv[2])
    frames.connect(sys.argv[1])
    while True:
        frame = Frame.model_validate(msgpack.unpackb(frames.recv()))
        if frame.seq == 0:
            shot = Shot(frame.signals)
        alarms.send(msgpack.packb(shot.answer(frame).model_dump()))


if __name__ == "__main__":
    main()
