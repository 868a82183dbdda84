"""The warning interval and derived inputs, from training to the score."""

import polars as pl
import pytest

import rtpredict
from rtpredict import InputError
from rtpredict.archive import write_shots
from rtpredict.spec.machine import load_machine, new_machine
from rtpredict.spec.model import load_model
from tests import support


@pytest.fixture(scope="module")
def archive(tmp_path_factory, sim_shots):
    path = tmp_path_factory.mktemp("evidence") / "shots.parquet"
    write_shots(sim_shots, path)
    return path


def test_a_fitted_model_has_the_warnings_of_its_held_out_shots(archive):
    trained = rtpredict.train(archive, machine="sim", f_factor=2, block=5)
    leads = trained.shots.filter(pl.col("warning_time") >= 0)["warning_time"]
    assert trained.model.evidence.warnings == pytest.approx(sorted(leads), abs=6e-5)
    assert trained.model.evidence.threshold == trained.model.threshold
    assert "Four in five disruptions come" in str(trained)
    assert not rtpredict.evidence(archive, "sim", trained).evidence.warnings
    unscored = rtpredict.train(archive, machine="sim", folds=0)
    assert unscored.model.evidence is None and "no warning interval" in str(unscored)


def test_a_published_boundary_gets_evidence_that_belongs_to_its_threshold(archive, tmp_path):
    path, flags = tmp_path / "limit.toml", [archive, "--machine", "sim"]
    support.rtpredict("evidence", *flags, "--model", "collisionality", "-o", path)
    warning = load_model(path).evidence.warning(load_machine("sim").mitigation_time)
    result = rtpredict.evaluate(archive, "sim", path)
    alarmed = result.shots.drop_nulls("alarm_time")
    assert alarmed.select(*warning).unique().to_dicts() == [warning]
    followed = alarmed.filter(pl.col("warning_time") >= 0)["warning_time"].round(4)
    held = followed.is_between(warning["warning_low"], warning["warning_high"]).mean()
    assert result.summary["warning_interval"]["held"]["value"] == pytest.approx(held)
    assert held >= 0.8 and "The warning interval held" in str(result)
    other = rtpredict.evaluate(archive, "sim", path, thresholds={"limit": 2})
    assert other.summary["warning_interval"] is None and not other.shots["warning_low"].count()

    again = rtpredict.evidence(archive, "sim", path, thresholds={"limit": 2}, output=path)
    assert load_model(path).evidence.threshold == 2 and "the model's own is 1.0" in str(again)
    with pytest.raises(InputError, match="force=True"):
        rtpredict.evidence(archive, "sim", "greenwald", output=path)


def test_too_few_alarms_give_no_interval_and_say_how_many_more_it_needs(archive, sim_shots):
    chosen = [shot.number for shot in sim_shots if shot.label.cause == "density-limit"][:3]
    found = rtpredict.evidence(archive, "sim", "collisionality", shots=chosen)
    assert found.summary["warning_low"] is None and "needs 6 more alarms" in str(found)


def test_a_model_keeps_its_derived_input_under_any_profile(archive, tmp_path):
    formulas = {"share": "p_rad / (p_input + 1)", "unused": "2 * li"}
    fields = dict(load_machine("sim")) | {"format_version": 3, "derived": formulas}
    profile, inputs = new_machine(fields, "test"), "share,share_trend_20ms,locked_mode"
    rows, quick = pl.read_parquet(archive), {"machine": profile, "folds": 0, "force": True}
    trained = rtpredict.train(rows.with_columns(share=pl.col("time")), inputs=inputs, **quick)
    assert trained.model.conditions.derived == {"share": formulas["share"]}
    assert trained.model.origin.levels.keys() == {"p_rad", "p_input", "locked_mode"}
    own, plain = (rtpredict.evaluate(rows, each, trained).trace for each in (profile, "sim"))
    assert own["perceptron.score"].equals(plain["perceptron.score"])
    late = own.drop_nulls("share").tail(50)
    assert late["share"].to_numpy() == pytest.approx(late["p_rad"] / (late["p_input"] + 1))
    calibrated = rtpredict.calibrate(rows, profile, trained).machine
    assert calibrated.derived == formulas and {"share", "unused"} <= calibrated.ranges.keys()
    few = rows.drop("q95").filter(pl.col("shot") < 40)
    offered = rtpredict.train(few, "forest", trees=2, without="unused", **quick).model.input_names
    assert "share" in offered and not [name for name in offered if name.startswith("unused")]
    trained.save(path := tmp_path / "net.toml")
    exported = ["--machine", "sim", "--model", path, "--check", archive, "-o", tmp_path / "c"]
    support.rtpredict("export", *exported)
