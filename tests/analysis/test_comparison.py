"""`compare`, paired differences, and the forward split."""

import json

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import rtpredict
from rtpredict.analysis.examples import prepare
from rtpredict.analysis.scoring.comparison import paired
from rtpredict.analysis.scoring.metrics import resampled
from rtpredict.analysis.validation import Forward
from rtpredict.archive.writing import write_shots
from rtpredict.simulator import simulate
from rtpredict.spec.errors import InputError
from rtpredict.spec.machine import load_machine
from tests import support
from tests.classifiers import EVERY_KIND

PAIR = ["sim-perceptron", "collisionality"]


@pytest.fixture(scope="module")
def shots(tmp_path_factory):
    path = tmp_path_factory.mktemp("comparison") / "shots.parquet"
    write_shots(simulate("sim", 100, seed=3, first=0), path)
    return path


@pytest.fixture(scope="module")
def compared(shots):
    return rtpredict.compare(shots, "sim", PAIR)


def test_each_model_scores_as_it_does_alone(shots, compared):
    alone = [rtpredict.evaluate(shots, "sim", name) for name in PAIR]
    assert list(compared.summary["scores"].values()) == [each.summary for each in alone]
    differ = alone[0].shots["outcome"] != alone[1].shots["outcome"]
    assert 0 < differ.sum() == compared.summary["disagreements"]
    assert compared.shots["shot"].equals(alone[0].shots["shot"].filter(differ))
    assert compared.summary["only_good"]["collisionality"] == {PAIR[0]: differ.sum(), PAIR[1]: 0}


def test_the_interval_is_that_of_a_plain_paired_bootstrap(compared):
    tallies = [each.evaluation.overall.tally for each in compared.scores.values()]
    disrupts = np.isfinite(tallies[0]["event_time"])
    differences = [
        np.subtract(*(roc_auc_score(disrupts, t["peak_in_time"], sample_weight=w) for t in tallies))
        for w in resampled(len(disrupts)).T[:300].astype(float)
    ]
    found = compared.summary["differences"]["collisionality"]["auc"]
    assert found["value"] == pytest.approx(differences[0])
    expected = np.percentile(differences, [2.5, 97.5])
    assert [found["low"], found["high"]] == pytest.approx(expected, abs=0.01)


def test_it_also_compares_under_the_profile_s_arming(shots, compared):
    live = rtpredict.compare(shots, "sim", PAIR, arming="profile").summary
    assert compared.summary["profile_arming_differences"] == live["differences"]
    assert not live["profile_arming_differences"]


def test_a_model_does_not_differ_from_itself_however_wide_its_own_interval(shots):
    same = rtpredict.compare(shots, "sim", ["collisionality"] * 2)
    own = same.summary["scores"]["collisionality-2"]["failure_rate"]
    assert own["high"] - own["low"] > 0.1
    assert not same.differences.select("value", "low", "high").to_numpy().any()
    assert same.shots.is_empty()
    assert "same outcome" in str(same)


def test_every_kind_of_model_can_be_compared(shots):
    models = {"collisionality": "collisionality"} | {k: make() for k, make in EVERY_KIND.items()}
    found = rtpredict.compare(shots, "sim", models, shots="0-29")
    assert list(found.summary["differences"]) == list(EVERY_KIND)
    for kind in EVERY_KIND:  # They all see a locked mode, to which the density limit is blind.
        assert found.summary["differences"][kind]["true_positive_rate"]["value"] != 0
        assert kind in str(found)


def test_one_model_at_two_thresholds(shots):
    found = rtpredict.compare(
        shots, "sim", ["collisionality"] * 2, thresholds={"collisionality-2": 0.4}
    )
    assert found.summary["differences"]["collisionality-2"]["false_alarm_rate"]["high"] < 0
    assert "false alarm at" in str(found)


def test_a_model_is_not_called_better_on_its_own_training_shots(shots, compared):
    def verdicts(comparison):
        return {row[-1] for row in comparison._figures("collisionality")[1:]}

    assert verdicts(compared) == {"sim-perceptron", "unclear"}
    fitted = rtpredict.train(shots, machine="sim", folds=0, f_factor=2)
    unfair = rtpredict.compare(shots, "sim", [fitted, "collisionality"])
    assert unfair.summary["differences"]["collisionality"]["failure_rate"]["high"] < 0
    assert "perceptron" not in verdicts(unfair)
    assert "no fair test: perceptron was trained on 100" in str(unfair)


def test_what_cannot_be_compared_is_refused(shots):
    with pytest.raises(InputError, match="at least two"):
        rtpredict.compare(shots, "sim", "collisionality")
    with pytest.raises(InputError, match="no model 'other'"):
        rtpredict.compare(shots, "sim", PAIR, thresholds={"other": 1})
    unlabelled = pl.read_parquet(shots).select(pl.exclude("^disrupt.*$", "cause", "^precursor.*$"))
    with pytest.raises(InputError, match="nothing to compare"):
        rtpredict.compare(unlabelled, "sim", PAIR)
    halves = [rtpredict.evaluate(shots, "sim", PAIR[1], shots=x) for x in ("0-49", "50-99")]
    with pytest.raises(ValueError, match="same shots"):
        paired(*(half.evaluation for half in halves))


def test_the_command(shots, compared):
    models = [f"--model={name}" for name in PAIR]
    done = support.rtpredict("compare", shots, "--machine", "sim", *models, "--json")
    assert json.loads(done.stdout) == json.loads(json.dumps(compared.as_json()))


def test_no_step_sees_a_later_shot_or_divides_a_block():
    made = [*simulate("sim", 50, first=105), *simulate("sim", 45, first=7)]
    machine = load_machine("sim").model_copy(update={"ranges": {"li": (0.5, 2.0)}})
    tested = []
    for earlier, later in Forward(3, 10).stages(prepare(made, machine, ["li"])):
        before, after = ([each.shot.number for each in part.shots] for part in (earlier, later))
        assert max(before) // 10 < min(after) // 10
        assert before == sorted(shot.number for shot in made if shot.number < min(after))
        assert not earlier.machine.ranges
        tested += after
    assert tested == [*range(30, 52), *range(105, 155)]


def test_a_forward_step_is_a_fit_to_earlier_shots_that_is_scored_on_the_next(shots):
    rows = rtpredict.study(shots, "forward", machine="sim").summary["rows"]
    keys = ["20 to 39", "40 to 59", "60 to 79", "80 to 99", "All steps"]
    assert [row["key"] for row in rows] == keys
    assert rows[-1]["summary"]["good"] == sum(row["summary"]["good"] for row in rows[:-1])
    model = rtpredict.train(shots, machine="sim", shots="0-59", folds=0)
    by_hand = rtpredict.evaluate(shots, "sim", model, shots="60-79").summary
    for name in ("failure_rate", "median_warning_time", "time_error"):
        assert rows[2]["summary"][name] == pytest.approx(by_hand[name])


def test_the_first_step_waits_for_a_disruption(shots):
    rows = rtpredict.read(shots).frames.drop("armed")
    labels = rtpredict.read(shots).shots.filter((pl.col("shot") >= 40) | ~pl.col("disrupted"))
    rows = rows.join(labels, on="shot", how="semi")
    found = rtpredict.study(rows, "forward", machine="sim", labels=labels, steps=2)
    assert found.table["key"].to_list() == ["60 to 79", "80 to 99", "All steps"]


def test_another_study_can_go_forward_and_gives_the_paired_difference(shots):
    found = rtpredict.study(shots, "forest", machine="sim", steps=1)
    first, second = found.summary["rows"]
    assert first["summary"]["shots"] in (40, 60)
    rates = [row["summary"]["failure_rate"]["value"] for row in (first, second)]
    assert second["first_minus_this"]["failure_rate"]["value"] == pytest.approx(rates[0] - rates[1])
    assert "Paired difference" in str(found)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"shots": "0-15"}, "one block"),
        ({"folds": 3}, "no use for folds="),
        ({"steps": 0}, "at least 1"),
    ],
)
def test_a_forward_study_that_cannot_be_made_is_refused(shots, keywords, message):
    with pytest.raises(InputError, match=message):
        rtpredict.study(shots, "forward", machine="sim", **keywords)
