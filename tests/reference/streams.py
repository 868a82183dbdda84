"""The inputs of the reference verdicts, and how to play them. It uses only released names."""

import math
import random
from pathlib import Path

from rtpredict import Engine
from rtpredict.archive import open_archive

RELEASE = Path(__file__).parent / "release"
PROFILE = RELEASE / "profile.toml"
MODELS = [RELEASE / "network.toml", RELEASE / "limit.toml"]

QUIET = {
    "ip": 1e6,
    "bt": 2.0,
    "a_minor": 0.6,
    "r_major": 1.67,
    "kappa": 1.8,
    "n_edge": 2e19,
    "t_edge": 200.0,
}
DOOMED = QUIET | {"n_edge": 4e19, "t_edge": 60.0}


def frames(numbers, plasma=QUIET, **fields):
    """Armed frames of shot 1, with a little noise that depends on the frame's number alone."""
    made = []
    for seq in numbers:
        noise = random.Random(seq)
        signals = {name: x and x * (0.999 + 0.002 * noise.random()) for name, x in plasma.items()}
        made.append({"shot": 1, "seq": seq, "time": seq / 100, "armed": True, "signals": signals})
    return [frame | fields for frame in made]


def ramp(currents):
    return [
        frame
        for seq, ip in enumerate(currents)
        for frame in frames([seq], QUIET | {"ip": ip}, armed=None)
    ]


def slow_edge(every):
    cooling = [QUIET | {"t_edge": 200 * math.exp(-seq / 30)} for seq in range(60)]
    return [
        frame
        for seq, plasma in enumerate(cooling)
        for frame in frames([seq], plasma | ({"t_edge": None} if seq % every else {}))
    ]


CALM, ALARMED = frames(range(12)), frames(range(12), DOOMED)

# A number in a stream is a heartbeat after that many seconds of silence.
STREAMS = {
    "before-any-frame": [0.03, 9.0],
    "quiet": [*CALM, *frames([12], last=True), 0.03, 0.07, 5.0],
    "step-to-the-limit": [*CALM, *frames(range(12, 30), DOOMED)],
    "one-bad-sample": [*CALM, *frames([12], QUIET | {"t_edge": 5.1}), *frames(range(13, 20))],
    "alarm-outlasts-last": [*ALARMED, *frames([12], last=True), 0.03, 0.07, 4.99, 5.0, 6.0],
    "frames-stop": [*CALM, 0.03, 0.06, 4.99, 5.0, *frames(range(600, 606))],
    "frames-stop-in-alarm": [*ALARMED, 0.03, 0.06, 4.99, 5.0, *frames(range(600, 606))],
    "frames-stop-unarmed": [*frames(range(6), armed=False), 0.03, 0.06, 5.0],
    "alarm-expires": [*ALARMED, *frames(range(12, 515), armed=False), *frames(range(515, 520))],
    "armed-again": [*ALARMED, *frames(range(12, 20), armed=False), *frames(range(20, 25))],
    "next-shot": [*ALARMED, *frames([12], last=True), *frames(range(5), shot=2)],
    "played-again": [*ALARMED, *frames([12], last=True), *CALM],
    "another-shot-takes-over": [*ALARMED, *frames(range(8), shot=2)],
    "another-shot-while-unarmed": [*frames(range(5), armed=False), *frames(range(5), shot=2)],
    "one-stray": [*ALARMED, *frames([3]), *frames([12], shot=2), *frames(range(12, 16))],
    "two-lost-frames": [*CALM, *frames(range(14, 20))],
    "long-gap": [*ALARMED, *frames(range(40, 50))],
    "stamped-late": [*ALARMED, *frames([12], DOOMED, time=0.17), *frames(range(13, 24), DOOMED)],
    "time-in-milliseconds": [*(f | {"time": f["seq"] * 10.0} for f in CALM), 0.07],
    "far-apart": frames(range(0, 60, 6)),
    "arming-by-current": ramp(
        [min(seq, 20, 50 - seq) * 5e4 + 1e4 for seq in range(51)] + [1e4] * 3
    ),
    "slow-edge": slow_edge(5),
    "signal-stops": [
        *CALM,
        *frames(range(12, 30), QUIET | {"t_edge": None}),
        *frames(range(30, 35)),
    ],
    "wrong-unit": frames(range(8), QUIET | {"ip": 1.0}),
    "last-twice": [*ALARMED, *frames([12], last=True) * 2, 0.07],
    "old-frames-again": [*ALARMED, *frames(range(4, 8)), *frames(range(12, 18))],
    "stray-after-collapse": [
        *ALARMED,
        *frames(range(12, 15), armed=False),
        *frames([0], shot=2),
        *frames(range(15, 18), armed=False),
    ],
}


def engine_for(name):
    return (
        Engine.load(RELEASE / "diii-d.toml", "collisionality")
        if name in STREAMS
        else Engine.load(PROFILE, *MODELS)
    )


def inputs():
    """The hand-built streams, and the simulated shots that the release wrote."""
    shots = open_archive(RELEASE / "simulated.parquet").shots()
    return STREAMS | {f"simulated-{shot.number}": list(shot.frames()) for shot in shots}


def play(name, stream):
    """Each verdict, or None for an ignored frame, without the name of the engine's instance."""
    engine, verdicts = engine_for(name), []
    for event in stream:
        verdict = engine.heartbeat(event) if isinstance(event, float) else engine.step(event)
        if verdict:
            verdict = {key: value for key, value in verdict.items() if key != "instance"}
            if alarm := verdict["alarm"]:
                verdict["alarm"] = alarm | {"id": alarm["id"].removeprefix(engine.instance)}
        verdicts.append(verdict)
    return verdicts
