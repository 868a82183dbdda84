"""The ZeroMQ loop's own reading and writing of msgpack, against the library's and the rules."""

import random
from functools import cache
from math import inf, nan

import msgpack
import numpy as np
import pytest

from rtpredict import Engine
from rtpredict.engine.frames.envelope import FrameWriter
from rtpredict.engine.frames.order import is_well_formed
from rtpredict.engine.jit import entry_point
from rtpredict.service.system import source_digest
from rtpredict.service.zmq.decoding import decode, key_table
from rtpredict.service.zmq.encoding import encode, encoder_for
from rtpredict.simulator import simulate
from rtpredict.spec.messages import MAX_DETECTORS
from rtpredict.spec.model import load_model, save_model
from rtpredict.wire import decode_frame
from tests.support import DOOMED, QUIET, frame, steady

EDGES = [sign * 2**bits + step for sign in (1, -1) for bits in range(63) for step in (-1, 0, 1)]
EDGES += [0, -(2**63), 2**63 - 1]
ODD = [None, True, False, 0, 1, 2, -1, 1.0, 0.5, nan, inf, -0.0, 2**63, 2**64 - 1, 1e300, "", "ip"]
ODD += ["é" * 100, "x" * 300, b"ip", [], [1], {}, {"ip": 1}, msgpack.ExtType(1, b"a")]


@cache
def compiled(digest=source_digest()):  # noqa: B008
    def read(keys, data, frames):
        _ = digest
        return decode(keys, data, len(data), frames[0]) and is_well_formed(frames[0], 0)

    def write(encoder, words):
        _ = digest
        return encode(encoder, words)

    engine = Engine.load("sim", "greenwald")
    return (
        entry_point(read, key_table([]), np.zeros(1, np.uint8), engine.state.frame),
        entry_point(write, encoder_for(engine), np.zeros(1, np.int64)),
    )


def changed(dice):
    """A frame, after some changes to its values, its keys or its bytes."""
    signals = {name: QUIET[name] for name in dice.sample(list(QUIET), dice.randrange(16))}
    made = frame(dice.choice(EDGES), signals, shot=dice.choice(EDGES), time=dice.uniform(-9, 9))
    for _ in range(dice.randrange(4)):
        within = dice.choice([made, signals])
        key = dice.choice([*within, "last", "test", "other", "i", "ipp", "", "k" * 40, 7])
        within[key] = dice.choice(dice.choice([ODD, EDGES]))
        if dice.random() < 0.1:
            del within[key]
    pairs = dice.sample(list(made.items()), len(made))
    pairs += dice.choice([[], [], [], [("signals", {"bt": 3})], [("armed", None)], [("seq", 5)]])
    single = dice.random() < 0.3 and "e+300" not in str(pairs)
    data = bytearray(msgpack.Packer(use_single_float=single).pack_map_pairs(pairs))
    if (chance := dice.random()) < 0.2:
        data[dice.randrange(len(data))] = dice.randrange(256)
    return data[: dice.randrange(len(data))] if chance > 0.95 else data + b"\0" * (chance > 0.9)


def test_a_frame_that_it_takes_is_read_as_the_rules_read_it():
    engine, dice, (read, _), taken = (
        Engine.load("sim", "greenwald"),
        random.Random(0),
        compiled(),
        0,
    )
    keys, (ours, theirs) = key_table(engine.signals), (engine.state.frame.copy() for _ in range(2))
    ours["layout"] = theirs["layout"] = 0
    write = FrameWriter(theirs, engine.signals).write
    for _ in range(10_000):
        data = changed(dice)
        if read(keys, np.array(data, np.uint8), ours):
            write(decode_frame(bytes(data)))
            assert ours.tobytes() == theirs.tobytes(), data
            taken += 1
    assert 3000 < taken < 7000
    usual = frame(3, QUIET | {"spare": 1, "li": None}, source="the control system", last=0)
    assert read(keys, np.array(list(msgpack.packb(usual)), np.uint8), ours)


def written(engine, frames):
    """The verdicts that it wrote. Each had the bytes that msgpack gives its dictionary."""
    encoder, (_, write), verdicts = encoder_for(engine), compiled(), []
    for each in frames:
        if verdict := engine.step(each):
            size = write(encoder, engine.state.verdict.view(np.int64))
            assert (size >= 0) == verdict["ready"]
            if size >= 0:
                assert encoder.output[:size].tobytes() == msgpack.packb(verdict)
                verdicts.append(verdict)
    return verdicts


@pytest.mark.parametrize("requesting", [0, 1])
def test_it_writes_the_bytes_of_the_dictionary(requesting):
    models = ["collisionality", "sim-perceptron"]
    engine = Engine.load("sim", models[1 - requesting], request=[models[requesting]])
    shots = simulate("sim", 12, seed=4, kind="density-limit")
    verdicts = written(engine, (each for shot in shots for each in shot.frames()))
    assert {"idle", "ok", "warning", "alarm"} == {verdict["state"] for verdict in verdicts}
    assert any(verdict["requests"] for verdict in verdicts)
    assert any(len(verdict["alarm"]["id"]) == 15 for verdict in verdicts if verdict["alarm"])


def test_it_writes_numbers_of_every_size_and_the_most_requests(tmp_path):
    paths = [tmp_path / f"{'limit-' * 6}{index}.toml" for index in range(MAX_DETECTORS)]
    for path in paths:
        save_model(load_model("collisionality"), path)
    frames = [
        frame(seq, steady(seq, DOOMED), shot=edge, last=seq == 5) | {"seq": edge}
        for edge in dict.fromkeys(EDGES)
        for seq in range(6)
    ]
    verdicts = written(Engine.load("diii-d", paths[0], request=paths[1:]), frames)
    assert {verdict["seq"] for verdict in verdicts} == set(EDGES)
    assert len(verdicts[-1]["requests"]) == MAX_DETECTORS - 1
