"""Drift, and the other answers of `evaluate`: why, and how it would go at another threshold."""

import polars as pl
import pytest

import rtpredict
from rtpredict.archive import write_shots
from rtpredict.simulator import simulate


def simulated(folder, count, **options):
    write_shots(simulate("sim", count, **options), folder / "shots.parquet")
    return pl.read_parquet(folder / "shots.parquet")


@pytest.fixture(scope="module")
def later(tmp_path_factory):
    return simulated(tmp_path_factory.mktemp("later"), 30, seed=8)


def drift(rows, **keywords):
    return rtpredict.evaluate(rows, "sim", "sim-perceptron", **keywords)


def level_range(rows, name):
    """The interquartile range of the shots' medians, worked out apart from the product."""
    levels = rows.filter("armed").group_by("shot").agg(pl.col(name).median())[name]
    return levels.quantile(0.75) - levels.quantile(0.25)


@pytest.mark.parametrize("name", ["li", "q95"])
@pytest.mark.parametrize(("ranges", "named"), [(0, False), (0.25, False), (1.2, True)])
def test_only_a_large_shift_is_named_and_no_label_is_needed(later, name, ranges, named):
    unlabelled = later.drop("armed", "^(disrupt|cause|precursor).*$")
    found = drift(unlabelled.with_columns(pl.col(name) + ranges * level_range(later, name)))
    rows = found.summary["drift"]
    assert [(row["model"], row["signal"]) for row in rows] == [("sim-perceptron", name)] * named
    assert (f"Drift: {name} is" in str(found)) == named
    assert all(row["shift"] == pytest.approx(ranges, abs=0.5) for row in rows)


def test_a_model_stores_its_own_shots_and_two_shots_name_nothing(later):
    model = rtpredict.train(later, "boundary", machine="sim", scaling="greenwald", folds=0)
    denser = later.with_columns(pl.col("n_e") * 3)
    assert not rtpredict.evaluate(later, "sim", model).summary["drift"]
    assert [row["signal"] for row in rtpredict.evaluate(denser, "sim", model).summary["drift"]] == [
        "n_e"
    ]
    assert not rtpredict.evaluate(denser, "sim", model, shots="1-2").summary["drift"]


def test_it_says_if_the_model_alarms_less_often(later):
    def share(result):
        return result.summary["detectors"]["sim-perceptron"]["alarm_share"]

    quiet = drift(later.filter(~pl.col("disrupted")))
    assert share(drift(later))["change"] is None
    assert share(quiet)["change"] == "less" and "alarms less often" in str(quiet)
    assert share(drift(later, thresholds={"sim-perceptron": 0.01})) is None


def test_explain_names_the_signal_of_an_alarm_and_says_why_there_was_none(later):
    result = drift(later, explain=True)
    shots = result.shots
    locked = shots.filter(cause="locked-mode", outcome="good")
    assert set(locked["drivers"].list.first()) == {"locked_mode"}
    assert locked["explanation"].str.contains("locked_mode raises the score most").all()
    silent = shots.filter(pl.col("alarm_time").is_null(), pl.col("event").is_null())
    assert silent["explanation"].str.contains("(?i)above 1").all() and len(silent)
    assert [shot["drivers"] for shot in result.as_json()["shots"]] == shots["drivers"].to_list()
    assert all(text in str(result) for text in shots["explanation"])


@pytest.mark.parametrize("model", ["sim-perceptron", "collisionality"])
@pytest.mark.parametrize("aim", [{"miss_cost": 3}, {"false_alarm_rate": 0.3}])
def test_the_outcomes_at_the_found_threshold_are_those_of_a_run_with_it(later, model, aim):
    result = rtpredict.evaluate(later, "sim", model, **aim)
    found = result.summary["thresholds"][model]
    again = rtpredict.evaluate(later, "sim", model, thresholds={model: found["value"]})
    assert found["outcomes"] == again.evaluation.overall.counts
    assert found["low"] <= found["value"] <= found["high"]
    assert "Alone, for" in str(result) and "Alone, for" not in str(again)


@pytest.mark.parametrize(("factor", "named"), [(1.2, ["li"]), (1.0, []), (0.94, [])])
def test_a_shift_on_mast_is_the_same_under_either_arming(measured, factor, named):
    rows = pl.read_parquet(measured / "mast.parquet").with_columns(pl.col("li") * factor)
    by_column, by_current = (
        rtpredict.evaluate(rows, "mast", "mast-network", arming=arming).summary["drift"]
        for arming in ("archive", "profile")
    )
    assert [row["signal"] for row in by_column] == named and by_column == by_current
