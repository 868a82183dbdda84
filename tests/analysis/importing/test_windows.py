"""Importing convolutions, and graphs that run on a window of frames."""

import numpy as np
import onnx.parser
import onnxruntime
import pytest

from rtpredict.export import write_library
from rtpredict.spec.errors import InputError
from rtpredict.spec.setup import load_setup
from tests.analysis.importing.graphs import NAMES, Graph, chances, imported, proved
from tests.engine.rigs import engine, play
from tests.support import QUIET

ROWS = np.cumsum(np.random.default_rng(1).random((50, 3)) * [0.1, -0.1, 0.05], axis=0) - [2, -2, 1]
SEEN = ROWS[2:].astype(np.float32)  # A signal counts from its third sample.


def engine_chances(model, rows=ROWS):
    return chances(model, **dict(zip(NAMES, rows.T, strict=True)))[2:]


def run(path, rows, channels_first=True):
    given = (rows.T if channels_first else rows)[None]
    return onnxruntime.InferenceSession(path).run(None, {"x": given})[0].ravel()


def conv(g, x, inputs=3, units=8, size=3, **attributes):
    weights = g.weights(units, inputs // attributes.get("group", 1), size) / 2
    return g.Tanh(g.Conv(x, weights, g.weights(units), **attributes))


def padded(g, x, inputs, dilation):
    return conv(g, g.Pad(x, [0, 0, 2 * dilation, 0, 0, 0]), inputs, dilations=[dilation])


def chomped(g, x, inputs, dilation):
    both_ends = conv(g, x, inputs, dilations=[dilation], pads=[2 * dilation] * 2)
    return g.Slice(both_ends, [0], [-2 * dilation], [2])


def temporal(g, layer=padded):
    """Its last frame reads 15."""
    x = layer(g, g.x, 3, 1)
    for dilation in 2, 4:
        x = g.Add(x, layer(g, x, 8, dilation))
    return x


def each_frame(g, x):
    return g.chance(g.Transpose(x, perm=[0, 2, 1]), 8)


@pytest.mark.parametrize("layer", [padded, chomped])
@pytest.mark.parametrize("frames", [None, 15])
def test_a_causal_network_scores_from_its_first_frame_and_computes_one_column(
    tmp_path, layer, frames
):
    g = Graph((1, 3, frames))
    model = proved(path := g.save(tmp_path, each_frame(g, temporal(g, layer)))).model
    assert engine_chances(model)[:frames] == pytest.approx(run(path, SEEN[:frames]), abs=2e-6)
    assert sum(step.kind == "dense" and step.reads.size > 0 for step in model.steps) == 4


def pooled(kind, **attributes):
    def body(g):
        x = getattr(g, kind)(conv(g, g.x), **attributes)
        return g.chance(g.Flatten(g.GlobalAveragePool(x)), 8)

    return body


def recurrent(kind, ways=1, **attributes):
    def body(g):
        last = g.cell(kind, g.Transpose(g.x, perm=[2, 0, 1]), 3, 4, **attributes)[1]
        return g.chance(g.Reshape(last, [1, -1]), 4 * ways)

    return body


WINDOWED = {
    "flattened": lambda g: g.chance(g.Flatten(g.Mul(g.x, 0.2)), 36),
    "valid": lambda g: g.chance(g.Flatten(conv(g, g.x, units=2)), 20),
    "same": lambda g: g.chance(g.Flatten(conv(g, g.x, 3, 2, 4, auto_pad="SAME_UPPER")), 24),
    "strided": lambda g: g.chance(g.Flatten(conv(g, g.x, 3, 3, strides=[2], group=3)), 15),
    "reflected": lambda g: g.chance(
        g.Flatten(g.GlobalMaxPool(conv(g, g.Pad(g.x, [0, 0, 2, 0, 0, 2], mode="reflect")))), 8
    ),
    "shorter than its reach": lambda g: g.chance(g.Gather(temporal(g), -1, axis=2), 8),
    "max": pooled("MaxPool", kernel_shape=[3], strides=[2], pads=[1, 1], ceil_mode=1),
    "mean": pooled("AveragePool", kernel_shape=[3], pads=[1, 1]),
    "mean with zeros": pooled("AveragePool", kernel_shape=[3], pads=[2, 0], count_include_pad=1),
    "RNN": recurrent("RNN"),
    "GRU": recurrent("GRU"),
    "bidirectional": recurrent("LSTM", 2, direction="bidirectional"),
}


@pytest.mark.parametrize("name", WINDOWED)
def test_a_window_slides_and_gives_no_score_until_it_is_full(tmp_path, name):
    g = Graph((1, 3, 12))
    found = engine_chances(proved(path := g.save(tmp_path, WINDOWED[name](g))).model)
    expected = [run(path, SEEN[end - 12 : end])[-1] for end in range(12, len(SEEN) + 1)]
    assert np.isnan(found[:11]).all() and found[11:] == pytest.approx(expected, abs=2e-6)


@pytest.mark.parametrize("name", ["valid", "GRU", "shorter than its reach"])
def test_one_bad_sample_spoils_one_frame_of_a_window(tmp_path, name):
    g, calm = Graph((1, 3, 12)), ROWS * 1e-4
    model, spoilt = imported(g.save(tmp_path, WINDOWED[name](g))).model, calm.copy()
    spoilt[25, 0] = 50
    changed = abs(engine_chances(model, spoilt) - engine_chances(model, calm)) > 1e-3
    assert np.flatnonzero(changed).tolist() == [23]


def test_a_window_fills_again_after_an_input_has_expired(tmp_path):
    g, rows = Graph((1, 3, 12)), ROWS.copy()
    model = imported(g.save(tmp_path, WINDOWED["GRU"](g))).model
    rows[15:30, 1] = np.nan
    found = engine_chances(model, rows)
    assert np.isnan(found[27:41]).all() and (found[41:] == engine_chances(model)[41:]).all()


def test_the_reason_says_that_the_window_is_not_full(tmp_path):
    g = Graph((1, 3, 12))
    rig = engine(model=imported(g.save(tmp_path, WINDOWED["valid"](g))).model)
    verdict = play(rig, [QUIET | dict(zip(NAMES, row, strict=True)) for row in ROWS[:8]])[-1]
    assert verdict["state"] == "invalid" and "window of 12 frames" in verdict["reason"]


def test_the_exported_library_gives_the_same_bits(tmp_path):
    """`write_library` raises if any verdict differs."""
    g = Graph((1, 3, 100))
    guarded = g.Where(g.Greater(g.x, 0.0), g.Log(g.x), g.Exp(g.Neg(g.Abs(g.x))))
    x = g.Relu(chomped(g, padded(g, g.Mul(guarded, 0.2), 3, 1), 8, 4))
    model = imported(g.save(tmp_path, g.chance(g.Flatten(g.GlobalMaxPool(x)), 8))).model
    setup = load_setup("sim", [("model", model.model_copy(update={"threshold": 1e-3}))])
    assert write_library(setup, tmp_path / "library").highest_scores["model"] > 1


@pytest.mark.parametrize("name", ["GRU", "mean"])
def test_a_graph_of_any_length_that_reads_all_of_it_asks_for_a_window(tmp_path, name):
    g = Graph((1, 3, None))
    with pytest.raises(InputError, match="to run it on the last N frames, give window="):
        imported(path := g.save(tmp_path, WINDOWED[name](g)))
    found = engine_chances(proved(path, window=7).model)
    assert found[-1] == pytest.approx(run(path, SEEN[-7:])[0], abs=2e-6)


def test_with_a_window_of_0_the_state_runs_through_the_shot(tmp_path):
    g = Graph((1, 3, None))
    found = engine_chances(proved(path := g.save(tmp_path, WINDOWED["GRU"](g)), window=0).model)
    expected = [run(path, SEEN[:end])[0] for end in range(1, len(SEEN) + 1)]
    assert found == pytest.approx(expected, abs=2e-6)


@pytest.mark.parametrize(
    ("shape", "body", "window", "message"),
    [
        ((1, 3, 12), WINDOWED["valid"], 10, "exported for a window of 12 frames"),
        ((1, 3, 12), WINDOWED["valid"], 0, "exported for a window of 12 frames"),
        ((1, 3), lambda g: g.chance(g.x, 3), 10, "one frame at a time"),
        ((1, 3, None), WINDOWED["GRU"], 10**6, "the limit is 4,096"),
        ((1, 3, None), lambda g: each_frame(g, conv(g, g.x, pads=[1, 1])), None, "looks ahead"),
        ((1, 3, None), WINDOWED["valid"], None, "rows of weights; to run it on the last N frames"),
        ((8, 3), lambda g: g.chance(g.Sub(g.x, g.ReduceMean(g.x, [0])), 3), None, "mixes several"),
        ((3, 5), lambda g: g.chance(g.x, 5), None, "it takes 5 inputs, and inputs= names 3"),
        (
            (1, 3, 4),
            lambda g: g.chance(g.cell("GRU", g.Transpose(g.x, perm=[1, 0, 2]), 4, 2)[1], 2),
            None,
            "takes 4 inputs",
        ),
        ((1, 3, 3), lambda g: g.chance(g.Flatten(g.x), 9), None, "either could be time"),
    ],
)
def test_a_window_that_does_not_fit_is_refused(tmp_path, shape, body, window, message):
    g = Graph(shape)
    with pytest.raises(InputError, match=message):
        imported(g.save(tmp_path, body(g)), window=window)


@pytest.mark.parametrize("channels_first", [True, False])
def test_with_as_many_frames_as_signals_the_layers_say_which_axis_is_time(tmp_path, channels_first):
    g = Graph((1, 3, 3))
    x = g.x if channels_first else g.Transpose(g.x, perm=[0, 2, 1])
    path = g.save(tmp_path, g.chance(g.Flatten(conv(g, x, size=2)), 16))
    expected = run(path, SEEN[-3:], channels_first)[0]
    assert engine_chances(proved(path).model)[-1] == pytest.approx(expected, abs=2e-6)


def test_a_convolution_over_a_profile_feeds_a_recurrent_layer(tmp_path):
    g, names = Graph((None, 1, 9)), [f"channel_{n}" for n in range(9)]
    scalar, profile = g.Split(g.x, [1, 8], axis=2, outputs=2)
    features = g.MaxPool(conv(g, profile, 1, 4), kernel_shape=[2], strides=[2])
    joined = g.Concat(scalar, g.Reshape(features, [0, 1, 12]), axis=2)
    path = g.save(tmp_path, g.chance(g.cell("LSTM", joined, 13, 5)[0], 5))
    assert proved(path, inputs=names).model.window == 1


LOOP = """
<ir_version: 10, opset_import: ["": 20]>
keras (float[FRAMES, 1, 3] x) => (float[?, 1, 1] p)
<float[3, 1] w = {0.5, -1, 2}, float[1, 1] first = {0.3}, float keep = {0.8}, int64 zero = {0}> {
    shape = Shape(x)
    count = Gather(shape, zero)
    true = Equal(zero, zero)
    last, every = Loop(count, true, first) <body = turn (int64 n, bool on, float[1, 1] before)
            => (bool goes_on, float[1, 1] after, float[1, 1] shown) {
        goes_on = Identity(on)
        row = Gather(x, n)
        new = MatMul(row, w)
        old = Mul(before, keep)
        total = Add(new, old)
        after = Tanh(total)
        shown = Identity(after)
    }>
    p = Sigmoid(every)
}
"""


@pytest.mark.parametrize(("frames", "window"), [("T", 1), ("6", 6)])
def test_a_recurrent_layer_that_is_written_as_a_loop(tmp_path, frames, window):
    onnx.save(onnx.parser.parse_model(LOOP.replace("FRAMES", frames)), path := tmp_path / "a.onnx")
    assert proved(path).model.window == window


def test_a_bare_cell_that_takes_and_returns_its_state(tmp_path):
    g = Graph((1, 3))
    state = g.Tanh(g.Add(g.dense(g.x, 3, 5), g.dense(g.input("hidden", (1, 5)), 5, 5)))
    chance = g.chance(state, 5)
    assert proved(g.save(tmp_path, state, chance)).proof.frames > 50
    with pytest.raises(InputError, match=r"its input 'hidden' .* use Rescaling"):
        imported(g.save(tmp_path, chance))
