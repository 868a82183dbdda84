"""`import` as a user meets it."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

from rtpredict.archive.writing import write_shots
from rtpredict.spec.errors import InputError
from rtpredict.spec.model import load_model
from tests.analysis.importing.graphs import Graph, imported, proved
from tests.classifiers import INPUTS
from tests.support import rtpredict

EXPORTS = Path(__file__).parents[4] / "shared" / "onnx"


@pytest.fixture
def graph(tmp_path):
    g = Graph()
    return g.save(tmp_path, g.chance(g.x, 3))


def test_the_command_writes_a_model_and_gives_the_difference(tmp_path, graph):
    output = tmp_path / "site.toml"
    flags = ["--machine=sim", "--inputs=q95,li,beta_n", "--threshold=0.7", "-o", output, "--json"]
    printed = json.loads(rtpredict("import", graph, *flags).stdout)
    model = load_model(output)
    assert 0 < printed["summary"]["largest_difference"] < 1e-5
    assert printed["model"] == {"name": "site", "threshold": 0.7, "hash": model.digest()}
    assert model.inputs == ["q95", "li", "beta_n"] and model.home == "sim"
    assert str(tmp_path) not in output.read_text()


def test_the_result_shows_what_each_input_is(graph):
    shown = repr(imported(graph, "ip,q59,li_trend_20ms"))
    assert "Plasma current, in A" in shown and "No standard signal" in shown
    assert "The largest difference from ONNX Runtime is" in shown


def test_an_archive_gives_calm_values_and_ranges(tmp_path, graph, sim_shots):
    write_shots(sim_shots[:10], archive := tmp_path / "shots.parquet")
    bare, result = (proved(graph, inputs="q95,li,beta_n", archive=each) for each in (None, archive))
    assert not bare.model.conditions.signals and not bare.model.origin.simulated
    q95 = result.model.conditions.signals["q95"]
    assert q95.usual[0] < q95.calm < q95.usual[1] < 100
    assert "q95" in result.model.origin.levels and not bare.model.origin.levels
    assert result.model.origin.simulated and result.proof.compared > bare.proof.compared


def test_another_model_is_replaced_only_by_force(tmp_path, graph):
    output = tmp_path / "site.toml"
    imported(graph, output=output)
    with pytest.raises(InputError, match="exists, and is not marked"):
        imported(graph, "c,b,a", output=output)
    imported(graph, "c,b,a", output=output, force=True)
    assert load_model(output).inputs == ["c", "b", "a"]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [("a,b", "it takes 3 inputs, and inputs= names 2"), ("a,a,b", "once"), ("a,b,time", "time")],
)
def test_wrong_inputs_are_refused(graph, inputs, message):
    with pytest.raises(InputError, match=message):
        imported(graph, inputs)


def test_of_several_outputs_one_must_be_named(tmp_path):
    g = Graph()
    logit = g.dense(g.x, 3, 1)
    path = g.save(tmp_path, logit, chance := g.Sigmoid(logit))
    with pytest.raises(InputError, match=f"outputs {logit}, {chance}; name one"):
        imported(path)
    proved(path, probability=chance)


def test_a_network_past_the_limit_is_refused(tmp_path):
    g = Graph()
    path = g.save(tmp_path, g.chance(g.dense(g.dense(g.x, 3, 1000), 1000, 1000), 1000))
    with pytest.raises(InputError, match="weights, and the limit is 1,000,000"):
        imported(path)


def test_a_graph_that_mixes_the_rows_of_a_batch_is_refused(tmp_path):
    g = Graph()
    with pytest.raises(InputError, match="mixes several frames"):
        imported(g.save(tmp_path, g.chance(g.Sub(g.x, g.ReduceMean(g.x, [0])), 3)))


class Marks:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_a_pickle_is_never_opened(tmp_path, protocol):
    path = tmp_path / "model.onnx"
    path.write_bytes(pickle.dumps(Marks(tmp_path / "opened"), protocol))
    with pytest.raises(InputError, match=r"not (an )?ONNX"):
        imported(path)
    assert not (tmp_path / "opened").exists()


def test_a_file_that_is_cut_short_or_empty_or_absent(graph):
    whole = graph.read_bytes()
    for length in np.linspace(0, len(whole) - 5, 12).astype(int):
        graph.write_bytes(whole[:length])
        with pytest.raises(InputError, match=r"graph\.onnx: "):
            imported(graph)
    with pytest.raises(InputError, match="No such file"):
        imported(graph.with_name("other.onnx"))


@pytest.mark.skipif(not EXPORTS.is_dir(), reason="the exported models are not beside this checkout")
@pytest.mark.parametrize("path", sorted(EXPORTS.glob("*.onnx")), ids=lambda path: path.stem)
def test_real_exports(path):
    if "bidirectional" in path.stem:
        with pytest.raises(InputError, match="looks ahead"):
            imported(path, INPUTS)
    else:
        proved(path, inputs=INPUTS)
