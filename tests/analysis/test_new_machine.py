"""The defaults on made-up shots of a machine that has no signal for density or power."""

import logging

import numpy as np
import polars as pl
import pytest

import rtpredict
from rtpredict import InputError
from tests.analysis.long_shots import long_shots

SIGNALS = {"ip", "q95", "li", "kappa", "saddle", "te_core"}


@pytest.fixture(scope="module")
def shots():
    return long_shots(50, seconds=20)


@pytest.fixture(scope="module")
def profile(shots):
    return rtpredict.calibrate(shots, name="large")


def test_long_shots_get_a_longer_window_unless_one_is_stated(shots, profile):
    assert profile.machine.prediction_time == 0.4
    assert rtpredict.calibrate(shots, prediction_time=0.2).machine.prediction_time == 0.2


def test_a_repeated_equilibrium_gets_its_interval(profile):
    assert profile.machine.sample_interval == dict.fromkeys(["q95", "li", "kappa"], 0.03)


def test_the_defaults_learn_from_any_signals_and_from_no_label(shots, profile, caplog):
    labelled = shots.with_columns(doomed=(pl.col("seconds_left") < 1).cast(pl.Float64))
    with caplog.at_level(logging.INFO, "rtpredict"):
        trained = rtpredict.train(labelled, machine=profile, folds=0)
    assert {name.partition("_trend_")[0] for name in trained.model.inputs} == SIGNALS
    for reason in ("campaign (constant", "seconds_left (a clock", "doomed (a flag"):
        assert reason in caplog.text
    later = long_shots(30, seed=1, seconds=20, first=100)
    summary = rtpredict.evaluate(later, profile, trained).summary
    assert summary["auc"]["value"] > 0.95 and summary["false_alarm_rate"]["value"] <= 0.1
    assert summary["failure_rate"]["value"] < 0.6 * summary["failure_rate"]["never_alarm"]
    with pytest.raises(InputError, match="runs only on large"):
        rtpredict.evaluate(later, "jet", trained)


def test_a_fit_that_is_no_better_than_never_alarming_is_refused(shots, profile, tmp_path):
    noise = shots.with_columns(noise=np.random.default_rng(0).normal(size=len(shots)))
    path = tmp_path / "noise.toml"
    for folds in (0, 5):
        keywords = {"inputs": "noise", "folds": folds, "block": 5, "output": path}
        with pytest.raises(InputError, match="no better than never alarming"):
            rtpredict.train(noise, machine=profile, **keywords)
        assert not path.exists()
    rtpredict.train(noise, machine=profile, force=True, **keywords)
    assert path.exists()


def test_a_threshold_that_alarms_in_nearly_every_quiet_shot_is_refused(measured):
    with pytest.raises(InputError, match=r"never alarming: .* in 11\d of 119 quiet shots"):
        rtpredict.train(
            measured / "mast.parquet", "boundary", machine="mast", scaling="greenwald", folds=0
        )


def test_shots_that_a_column_arms_give_a_profile_without_a_current(shots, caplog):
    without = shots.filter(pl.col("shot") < 4).select("shot", "time", "saddle", flattop=True)
    assert rtpredict.calibrate(without).machine.typical == {}
    assert "no plasma current, ip" in caplog.text
