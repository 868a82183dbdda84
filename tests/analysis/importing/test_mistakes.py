"""Slips that would invert the alarm, or leave it blind, are refused or put right."""

import os
import tracemalloc

import numpy as np
import onnx
import pytest
from onnx import TensorProto

from rtpredict.analysis.importing.tensors import Tensor
from rtpredict.spec.errors import InputError
from rtpredict.spec.model import load_model
from tests.analysis.importing.graphs import Graph, chances, imported, proved, tree_attributes


def test_class_0_of_a_single_output_is_its_opposite(tmp_path):
    g = Graph()
    path = g.save(tmp_path, g.Sigmoid(g.MatMul(g.x, [[1.0], [0.0], [0.0]])))
    for wanted, logit in (0, -2), ("0", -2), (1, 2), (None, 2):
        found = chances(proved(path, disruptive_class=wanted).model, a=[2.0] * 3, b=1.0, c=1.0)
        assert found[2] == pytest.approx(1 / (1 + np.exp(-logit)))
    with pytest.raises(InputError, match="its classes are 0, 1"):
        imported(path, disruptive_class=2)


@pytest.mark.parametrize("second", ["q_95", "safety_factor"])
def test_inputs_whose_names_show_another_order_are_refused(tmp_path, second):
    g = Graph((None, 1))
    g.inputs.clear()
    joined = g.Concat(g.input("locked_mode", (None, 1)), g.input(second, (None, 1)), axis=1)
    path = g.save(tmp_path, g.chance(joined, 2))
    with pytest.raises(InputError, match="q95 would go into 'locked_mode'"):
        imported(path, "q95,locked_mode")
    proved(path, inputs="locked_mode,q95")


GUARDS = {
    "log": lambda g, x: g.Where(g.Greater(x, 0.0), g.Log(x), 0.0),
    "root": lambda g, x: g.Where(g.Less(x, 0.0), 0.0, g.Sqrt(x)),
    "equal": lambda g, x: g.Where(g.Equal(x, 0.0), 0.0, g.Div(x, x)),
    "not": lambda g, x: g.Where(g.Not(g.LessOrEqual(x, 0.0)), g.Log(x), 0.0),
    "and": lambda g, x: g.Where(g.And(g.Greater(x, 0.0), g.Less(x, 9.0)), g.Log(x), 0.0),
    "afterwards": lambda g, x: g.Where(g.Or(g.IsNaN(y := g.Log(x)), g.IsInf(y)), 0.0, y),
    "on the result": lambda g, x: g.Where(g.GreaterOrEqual(y := g.Log(x), -3.0), y, 0.0),
    "cast": lambda g, x: g.Where(g.Cast(g.Relu(x), to=TensorProto.BOOL), g.Log(x), 0.0),
}


@pytest.mark.parametrize("name", GUARDS)
def test_a_guarded_graph_has_a_score_at_zero_and_below(tmp_path, name):
    g = Graph()
    path = g.save(tmp_path, g.Sigmoid(g.MatMul(GUARDS[name](g, g.x), [[1.0], [-0.5], [0.3]])))
    found = chances(proved(path).model, a=[0.0] * 3, b=0.0, c=-1.0 * (name != "equal"))
    assert found[2] == pytest.approx(0.5)


def test_the_proof_finds_a_selection_that_is_blind_at_zero(tmp_path, monkeypatch):
    def blend(condition, chosen, other):
        return condition * chosen + (1 - condition).apply("gate", other)

    monkeypatch.setattr(Tensor, "choose", blend)
    g = Graph()
    with pytest.raises(InputError, match="That is more than rounding"):
        imported(g.save(tmp_path, g.chance(GUARDS["log"](g, g.x), 3)))


@pytest.mark.parametrize("kind", ["trees", "network"])
def test_an_input_in_another_unit_is_refused_by_name(tmp_path, kind):
    g = Graph()
    scaled = g.Scaler(g.x, offset=[0.0, 700.0, 0.0], scale=[1.0, 0.01, 1.0])  # From kA.
    trees = g.TreeEnsembleRegressor(scaled, n_targets=1, **tree_attributes(prefix="target"))
    path = g.save(tmp_path, trees if kind == "trees" else g.chance(scaled, 3))
    with pytest.raises(InputError, match=r"it expects ip between .* Check its unit"):
        imported(path, "li,ip,beta_n")
    proved(path, inputs="li,ip_in_ka,beta_n")


def test_a_logarithm_with_an_offset_is_not_taken_for_a_scaler(tmp_path):
    g = Graph()
    proved(g.save(tmp_path, g.chance(g.Log(g.Add(g.x, 1.0)), 3)), inputs="li,ip,n_e")


def test_one_name_for_a_row_of_several_is_not_taken_for_a_window(tmp_path):
    g = Graph((1, 3))
    with pytest.raises(InputError, match="it takes 3 inputs, and inputs= names 1"):
        imported(path := g.save(tmp_path, g.chance(g.x, 3)), "a")
    assert proved(path, inputs="a", window=3).model.window == 3


@pytest.mark.parametrize(("last", "classes"), [("Sigmoid", 1), ("Softmax", 2)])
def test_logits_after_a_sigmoid_are_refused(tmp_path, last, classes):
    g = Graph()
    path = g.save(tmp_path, g.Identity(getattr(g, last)(g.dense(g.x, 3, classes))))
    with pytest.raises(InputError, match="a probability already"):
        imported(path, logits=True)


@pytest.mark.parametrize(("floor", "word"), [(0.0, "never"), (0.99, "always")])
def test_a_threshold_that_the_output_never_nears_is_refused(tmp_path, floor, word):
    g = Graph()
    with pytest.raises(InputError, match=f"would {word} alarm"):
        imported(g.save(tmp_path, g.Add(g.Mul(g.chance(g.x, 3), 0.01), floor)))


def test_of_two_horizons_one_must_be_named(tmp_path):
    g = Graph()
    path = g.save(tmp_path, g.Sigmoid(g.Add(g.MatMul(g.x, [[1.0, 1.0]] * 3), [-4.0, 0.0])))
    with pytest.raises(InputError, match=r"two horizons; say which .* 0 for the first"):
        imported(path)
    found = chances(proved(path, disruptive_class=0).model, a=[1.0] * 3, b=1.0, c=2.0)
    assert found[2] == pytest.approx(0.5)


def test_an_edited_threshold_is_replaced_only_by_force(tmp_path):
    g, output = Graph(), tmp_path / "site.toml"
    imported(path := g.save(tmp_path, g.chance(g.x, 3)), output=output)
    output.write_text(output.read_text().replace("threshold = 0.5", "threshold = 0.7"))
    with pytest.raises(InputError, match="edited"):
        imported(path, output=output)
    assert load_model(output).threshold == 0.7
    imported(path, output=output, force=True)
    assert load_model(output).threshold == 0.5


def doubled(g, x):
    for _ in range(30):
        x = g.Concat(x, x, axis=1)
    return x


@pytest.mark.parametrize(
    "grow",
    [
        lambda g: g.Tile(g.x, [1, 10**8]),
        lambda g: g.Add(g.x, g.ConstantOfShape([10**8, 1, 3])),
        lambda g: g.Expand(g.x, [10**8, 1, 3]),
        lambda g: g.Pad(g.x, [0, 0, 0, 10**9]),
        lambda g: g.Add(g.Tile(g.x, [1, 10**4]), g.ConstantOfShape([10**4, 1, 1])),
        lambda g: doubled(g, g.x),
    ],
)
def test_a_small_graph_of_huge_tensors_is_refused_in_little_memory(tmp_path, grow):
    g = Graph((1, 3))
    path = g.save(tmp_path, g.Sigmoid(g.ReduceMean(grow(g))))
    tracemalloc.start()
    with pytest.raises(InputError, match="values in a tensor, and the limit is"):
        imported(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6


@pytest.mark.parametrize("rows", [3, 10**8])
def test_a_huge_file_of_weights_is_refused_before_it_is_read(tmp_path, rows):
    g = Graph()
    model = onnx.load(path := g.save(tmp_path, g.chance(g.x, 3)))
    weights = model.graph.initializer[0]
    weights.ClearField("raw_data")
    weights.dims[0], weights.data_location = rows, TensorProto.EXTERNAL
    weights.external_data.add(key="location", value="huge.data")
    path.write_bytes(model.SerializeToString())
    (tmp_path / "huge.data").touch()
    os.truncate(tmp_path / "huge.data", 4 * 10**8)
    with pytest.raises(InputError, match="and the limit is"):
        imported(path)
