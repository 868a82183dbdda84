"""The functions behind the commands, as a notebook would call them."""

import json
import subprocess
import sys
from dataclasses import replace

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import rtpredict
from rtpredict import InputError
from rtpredict.archive import write_shots
from rtpredict.simulator import simulate
from rtpredict.spec.machine import load_machine
from rtpredict.spec.model import load_model
from tests import support

MODELS = ["sim-perceptron", "collisionality"]


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    path = tmp_path_factory.mktemp("verbs") / "shots.parquet"
    write_shots(simulate("sim", 60, seed=3), path)
    return path


def test_the_command_prints_what_the_function_returns(archive, tmp_path):
    flags = ["--machine", "sim", "--model", MODELS[0], "--advise", MODELS[1], "--shot", "1-12"]
    flags += ["--request", "greenwald"]
    flags += ["--threshold", "collisionality=2", "--json", "--trace", tmp_path / "trace.parquet"]
    printed = json.loads(support.rtpredict("evaluate", archive, *flags).stdout)
    result = rtpredict.evaluate(
        archive,
        machine="sim",
        models=MODELS[:1],
        advise=MODELS[1],
        request="greenwald",
        shots=range(1, 13),
        thresholds={"collisionality": 2},
    )
    assert result.summary == printed["summary"]
    assert result.summary["detectors"]["greenwald"]["role"] == "request"
    assert result.shots["alarm_time"].to_list() == [s["alarm_time"] for s in printed["shots"]]
    written = pl.read_parquet(tmp_path / "trace.parquet").drop("trace_version")
    assert_frame_equal(result.trace, written)
    auc = result.figures.row(by_predicate=pl.col("figure") == "auc", named=True)
    assert auc["value"] == printed["summary"]["auc"]["value"]


def test_a_keyword_may_be_spelt_as_its_flag_is(archive):
    result = rtpredict.evaluate(archive, machine="sim", model="greenwald", shot=["2-3", 7])
    assert result.shots["shot"].to_list() == [2, 3, 7]
    with pytest.raises(TypeError, match="colums"):
        rtpredict.evaluate(archive, machine="sim", model="greenwald", colums={})


def test_read_gives_frames_and_labels_and_serves_as_a_source(archive):
    shots = rtpredict.read(archive, shots="1-5")
    stored = pl.read_parquet(archive).filter(pl.col("shot") <= 5)
    assert_frame_equal(shots.frames.select("shot", "armed", "li"), stored["shot", "armed", "li"])
    labels = stored.unique("shot", maintain_order=True)["shot", "disruption_time", "cause"]
    assert_frame_equal(shots.shots.select(labels.columns), labels)
    assert rtpredict.evaluate(shots, "sim", "greenwald").summary["shots"] == 5


def test_results_pass_from_verb_to_verb_without_a_file(archive, tmp_path):
    profile = rtpredict.calibrate(archive, machine="sim", name="mine")
    trained = rtpredict.train(archive, machine=profile, f_factor=2, shots="1-50", block=10)
    assert trained.summary["auc"]["value"] > 0.9 and len(trained.shots) == 50
    assert "f_factor=2" in trained.model.origin.command
    in_memory = rtpredict.evaluate(archive, profile, {"net": trained}, shots="51-60")
    profile.save(tmp_path / "mine.toml")
    trained.save(tmp_path / "net.toml")
    assert load_machine(tmp_path / "mine.toml") == profile.machine
    assert load_model(tmp_path / "net.toml") == trained.model
    saved = rtpredict.evaluate(
        archive, tmp_path / "mine.toml", tmp_path / "net.toml", shots="51-60"
    )
    assert saved.summary == in_memory.summary
    engine = rtpredict.Engine.load(profile, trained, advise="greenwald")
    scored = rtpredict.evaluate(archive, profile, trained, advise="greenwald", shots=51)
    assert engine.setup.id == scored.summary["setup_id"]


@pytest.mark.parametrize("name", ["labels.csv", "labels.parquet"])
def test_labels_can_be_saved_later_but_not_over_another_file(archive, name, tmp_path):
    labels = rtpredict.label(archive, shots="1-8")
    labels.save(tmp_path / name)
    read = [rtpredict.read(archive, labels=each).shots for each in (labels, tmp_path / name)]
    assert_frame_equal(*read)
    with pytest.raises(InputError, match="force=True"):
        labels.save(archive)


def test_a_profile_needs_a_name(archive, tmp_path):
    with pytest.raises(InputError, match="name: it is empty"):
        rtpredict.calibrate(archive, name=" ")
    (tmp_path / "blank.toml").write_text('format_version = 2\nname = ""\nsource = ""')
    with pytest.raises(InputError, match="name: it is empty"):
        load_machine(tmp_path / "blank.toml")


def test_a_study_has_a_table_with_its_values_in_order(archive):
    found = rtpredict.study(archive, "f-factor", machine="sim", values=[4, 1], folds=2)
    assert found.table["key"].to_list() == [1, 4] and found.table["auc"].min() > 0.8


def test_only_the_same_command_replaces_a_model(archive, tmp_path):
    path = tmp_path / "limit.toml"
    keywords = {"machine": "sim", "output": path, "folds": 0}
    first = rtpredict.train(archive, "boundary", scaling="stroth", **keywords).model
    rtpredict.train(archive, "boundary", scaling="stroth", **keywords)
    with pytest.raises(InputError, match="force=True"):
        rtpredict.train(archive, "boundary", scaling="edge", **keywords)
    assert load_model(path) == first
    rtpredict.train(archive, "boundary", scaling="edge", force=True, **keywords)
    assert load_model(path) != first
    path.write_text(path.read_text().replace("threshold = ", "threshold = 1"))
    with pytest.raises(InputError, match="has been edited"):
        rtpredict.train(archive, "boundary", scaling="edge", **keywords)


def test_a_notebook_shows_tables_and_users_text_stays_text(tmp_path):
    cause = "<img src=x onerror=alert(1)>"
    shot = next(iter(simulate("sim", 1, kind="density-limit")))
    write_shots([replace(shot, label=replace(shot.label, cause=cause))], tmp_path / "a.parquet")
    result = rtpredict.evaluate(tmp_path / "a.parquet", "sim", "collisionality")
    page = result._repr_html_()
    assert "<table>" in page and "&lt;img src=x" in page and "<img" not in page
    assert cause in str(result)


@pytest.mark.parametrize(
    ("verb", "keywords", "message"),
    [
        ("evaluate", {}, "with models="),
        ("evaluate", {"models": MODELS, "shots": "a"}, "shots='a'"),
        ("evaluate", {"models": MODELS, "event": "quench"}, "event='quench'"),
        ("evaluate", {"models": MODELS, "arming": "current"}, "arming='current'"),
        ("evaluate", {"models": [3]}, "models="),
        ("evaluate", {"models": MODELS, "threshold": 0.7}, "thresholds=0.7: give a dictionary"),
        ("train", {"hidden": "many"}, "hidden='many'"),
        ("train", {"inputs": ["li", "mirnov"]}, "with columns="),
        ("train", {"kind": "boundary", "hidden": 4}, "no use for hidden="),
        ("study", {"kind": "transfer"}, "test_machine="),
    ],
)
def test_an_error_names_the_keyword(archive, verb, keywords, message):
    with pytest.raises(InputError, match=message) as raised:
        getattr(rtpredict, verb)(archive, machine="sim", **keywords)
    assert "--" not in str(raised.value)


def test_an_onnx_file_given_as_a_model_is_sent_to_import(archive, tmp_path):
    (tmp_path / "site.onnx").write_bytes(b"\x08\x0a\xff")
    with pytest.raises(InputError, match="must be imported first"):
        rtpredict.evaluate(archive, machine="sim", models=tmp_path / "site.onnx")
    with pytest.raises(InputError, match="path of an ONNX file, and not a bytes"):
        rtpredict.import_model(b"\x08", machine="sim", inputs="li", threshold=0.5)


def test_a_fault_study_of_unlabelled_shots_asks_for_labels(archive):
    signals = pl.read_parquet(archive).select("shot", "time", "ip", "a_minor", "n_e")
    with pytest.raises(InputError, match="makes a shot list for labels="):
        rtpredict.study(signals, "faults", machine="sim", models="greenwald", shots="1-3")


def test_importing_the_package_loads_no_large_library():
    loaded = "import rtpredict, sys; print({'polars', 'numba', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", loaded], text=True) == "set()\n"
