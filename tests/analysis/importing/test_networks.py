"""Importing dense and recurrent networks."""

from math import erfc

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper

from rtpredict.spec.errors import InputError
from tests.analysis.importing.graphs import NAMES, Graph, chances, imported, proved
from tests.engine.rigs import engine, shot

ACTIVATIONS = {
    **{name: {} for name in ("Relu", "Tanh", "Sigmoid", "Softplus", "Softsign", "Selu", "Mish")},
    **{name: {} for name in ("HardSwish", "Erf", "Abs", "Neg", "Identity", "Dropout", "Gelu")},
    **{name: {"alpha": 0.3} for name in ("LeakyRelu", "Elu", "Celu", "HardSigmoid")},
    "Softmax": {},
    "LogSoftmax": {},
}


@pytest.mark.parametrize(
    ("name", "attributes"), [*ACTIVATIONS.items(), ("Gelu", {"approximate": "tanh"})]
)
def test_activations(tmp_path, name, attributes):
    g = Graph()
    proved(g.save(tmp_path, g.chance(getattr(g, name)(g.dense(g.x, 3, 5), **attributes), 5)))


@pytest.mark.parametrize(
    "layer",
    [
        lambda g, x: g.BatchNormalization(x, *g.weights(3, 3), [0.5, 2.0, 1.0], epsilon=0.1),
        lambda g, x: g.LayerNormalization(x, *g.weights(2, 3)),
        lambda g, x: g.Scaler(x, offset=[1e6, 2.0, 3e19], scale=[1e-5, 2.0, 1e-19]),
        lambda g, x: g.Div(g.Sub(x, [1e6, 2.0, 3e19]), [1e5, 2.0, 1e19]),
        lambda g, x: g.Normalizer(
            g.Imputer(x, imputed_value_floats=[0.0], replaced_value_float=np.nan), norm="L2"
        ),
        lambda g, x: g.Gemm(x, g.weights(3, 3), g.weights(3), alpha=0.5, beta=2.0, transB=1),
        lambda g, x: g.Transpose(g.MatMul(g.weights(3, 3), g.Transpose(x))),
        lambda g, x: g.Add(x, g.PRelu(g.dense(x, 3, 3), g.weights(3))),
        lambda g, x: g.Clip(g.Log(x), -1.0, 1.0),
        lambda g, x: g.Sqrt(g.Pow(g.Exp(g.Tanh(x)), 3.0)),
        lambda g, x: g.Where(g.Greater(x, 0.2), x, g.Mul(x, x)),
        lambda g, x: g.Concat(*g.Split(x, [1, 2], axis=1, outputs=2)[::-1], axis=1),
        lambda g, x: g.Sub(x, g.ReduceMean(x, [1])),
        lambda g, x: g.Add(x, g.ReduceProd(g.Tanh(x), [1])),
        lambda g, x: g.Mul(x, g.CastLike(2, x)),
        lambda g, x: g.Cast(g.Cast(x, to=TensorProto.DOUBLE), to=TensorProto.FLOAT),
    ],
)
def test_scalers_and_other_layers(tmp_path, layer):
    g = Graph()
    proved(g.save(tmp_path, g.chance(layer(g, g.x), 3)))


@pytest.mark.parametrize("shape", [(3,), (1, 3), (8, 3), (None, None), (None, 1, 3), (2, None, 3)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_shapes_and_precisions_of_the_input(tmp_path, shape, dtype):
    g = Graph(shape, dtype)
    proved(g.save(tmp_path, g.chance(g.x, 3)))


def test_inputs_of_one_column_each_are_matched_by_name(tmp_path):
    g = Graph((None, 1))
    joined = g.Concat(g.x, g.input("y", (None, 1)), axis=1)
    path = g.save(tmp_path, g.Sigmoid(g.MatMul(joined, [[1.0], [-1.0]])))
    trace = engine(model=proved(path, inputs="y,x").model).run(shot(x=[2.0] * 3, y=0.0))
    assert trace.scores["model"][2] * 0.5 == pytest.approx(1 / (1 + np.exp(-2)))


@pytest.mark.parametrize("classes", [1, 2])
def test_logits_are_refused_until_they_are_named(tmp_path, classes):
    g = Graph()
    path = g.save(tmp_path, g.dense(g.x, 3, classes))
    with pytest.raises(InputError, match=r"no probability.*logits=True"):
        imported(path)
    proved(path, logits=True)


def test_a_branch_that_depends_only_on_a_shape(tmp_path):
    g = Graph()

    def branch(kind):
        result = helper.make_tensor_value_info(kind, TensorProto.FLOAT, None)
        return helper.make_graph([helper.make_node(kind, [g.x], [kind])], kind, [], [result])

    three_wide = g.Equal(g.Gather(g.Shape(g.x), 1), 3)
    chosen = g.If(three_wide, then_branch=branch("Tanh"), else_branch=branch("Sin"))
    proved(g.save(tmp_path, g.chance(chosen, 3)))


def test_the_complement_of_erf_that_keras_writes(tmp_path):
    g = Graph()
    path = g.save(tmp_path, g.Mul(g.Erfc(g.MatMul(g.x, [[1.0], [0.0], [0.0]])), 0.5))
    assert chances(proved(path).model, a=[1.0] * 3, b=0.0, c=0.0)[2] == pytest.approx(erfc(1) / 2)


def test_weights_in_a_file_beside_the_graph(tmp_path):
    g = Graph()
    beside = {"save_as_external_data": True, "location": "graph.data", "size_threshold": 0}
    proved(path := g.save(tmp_path, g.chance(g.x, 3), **beside))
    (tmp_path / "graph.data").unlink()
    with pytest.raises(InputError, match="file of weights that belongs beside it"):
        imported(path)


def stacked(g, kind, layers=1, batch_first=True, **attributes):
    """The hidden state in each frame, as PyTorch exports it."""
    x, width = g.Transpose(g.x, perm=[1, 0, 2]) if batch_first else g.x, 3
    for _ in range(layers):
        size = g.Concat([1], g.Gather(g.Shape(x), [1]), [5], axis=0)
        every, *_ = g.cell(kind, x, width, 5, "", g.ConstantOfShape(size), **attributes)
        x, width = g.Squeeze(every, [1]), 5
    return g.Transpose(x, perm=[1, 0, 2]) if batch_first else x


@pytest.mark.parametrize(
    ("kind", "shape", "options"),
    [
        ("GRU", (1, None, 3), {"linear_before_reset": 1}),
        ("GRU", (None, None, 3), {"layers": 2}),
        ("GRU", (None, None, 3), {"batch_first": False}),
        ("GRU", (1, 1, 3), {}),
        ("GRU", (12, 4, 3), {"batch_first": False, "clip": 0.5}),
        ("RNN", (1, None, 3), {"activations": ["Tanh"]}),
        ("LSTM", (1, None, 3), {"layers": 3}),
        ("LSTM", (4, 12, 3), {}),
        ("LSTM", (None, 1, 3), {"batch_first": False, "activations": ["Sigmoid", "Relu", "Tanh"]}),
    ],
)
def test_recurrent_networks(tmp_path, kind, shape, options):
    g = Graph(shape)
    assert proved(g.save(tmp_path, g.chance(stacked(g, kind, **options), 5))).proof.frames >= 12


def test_a_network_that_takes_and_returns_its_state(tmp_path):
    g = Graph((1, 1, 3))
    states = g.input("hidden", (1, 1, 5)), g.input("cell", (1, 1, 5))
    _, hidden, cell = g.cell("LSTM", g.x, 3, 5, "", *states)
    path = g.save(tmp_path, cell, g.chance(g.Reshape(hidden, [1, 5]), 5), hidden)
    assert proved(path).proof.frames > 50


def test_a_first_state_that_was_learnt(tmp_path):
    g = Graph((None, 1, 3))
    proved(g.save(tmp_path, g.chance(g.cell("GRU", g.x, 3, 5, "", g.weights(1, 1, 5))[0], 5)))


@pytest.mark.parametrize("kind", ["GRU", "LSTM"])
def test_on_noisy_inputs_it_remembers_the_median_of_three(tmp_path, kind):
    g = Graph((1, None, 3))
    path = g.save(tmp_path, g.chance(stacked(g, kind, layers=2), 5))
    rows = g.weights(25, 3).astype(np.float32)
    trace = engine(model=imported(path).model).run(shot(**dict(zip(NAMES, rows.T, strict=True))))
    confirmed = np.median([rows[:-2], rows[1:-1], rows[2:]], axis=0)  # Of frames 1 and on.
    session = onnxruntime.InferenceSession(path)
    for frame in range(2, len(rows)):
        sequence = np.vstack([confirmed[1 : frame - 1], rows[frame]])
        expected = session.run(None, {"x": sequence[None]})[0].ravel()[-1]
        assert trace.scores["model"][frame] * 0.5 == pytest.approx(expected, abs=1e-6)


def backwards(g, x):
    return g.Slice(x, [-1], [-1000], [0], [-1])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            lambda g: g.cell("GRU", g.x, 3, 3, direction="bidirectional")[0],
            "bidirectional, so it looks ahead",
        ),
        (lambda g: g.cell("LSTM", g.x, 3, 3, direction="reverse")[0], "reverse, so it looks ahead"),
        (lambda g: g.cell("GRU", backwards(g, g.x), 3, 3)[0], "looks ahead"),
        (
            lambda g: g.cell("GRU", g.Sub(g.x, g.ReduceMean(g.x, [0])), 3, 3)[0],
            "GRU: it does not take the frames one by one, so it looks ahead",
        ),
        (
            lambda g: g.Softmax(g.cell("GRU", g.x, 3, 3)[0], axis=0),
            "mixes several frames.*looks ahead",
        ),
        (lambda g: backwards(g, g.cell("GRU", g.x, 3, 3)[0]), "looks ahead"),
        (lambda g: g.Gather(g.cell("GRU", g.x, 3, 3)[0], 0), "neither every frame nor the last"),
        (lambda g: g.cell("LSTM", g.x, 3, 3, "", "", "", g.weights(1, 9))[0], "peepholes"),
        (lambda g: g.Sin(g.x), "operator Sin: rtpredict has no such"),
        (lambda g: g.MatMul(g.MatMul(g.x, g.Transpose(g.x, perm=[0, 2, 1])), g.x), "attention"),
    ],
)
def test_what_cannot_run_frame_by_frame_is_refused_by_name(tmp_path, body, message):
    g = Graph((None, 1, 3))
    with pytest.raises(InputError, match=message):
        imported(g.save(tmp_path, g.chance(body(g), 3)))
