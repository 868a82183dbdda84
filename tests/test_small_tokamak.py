"""A small tokamak with 10 ms shots is labelled, calibrated, trained on and served."""

import json

import numpy as np
import polars as pl
import pytest

import rtpredict
from tests import support
from tests.currents import TOKAMAKS, made_up

TOKAMAK = TOKAMAKS["10 ms shots"]
PRECURSOR = 0.0015  # s in which a mode grows before the quench.


def made_up_shots(first, count):
    """The shots, with no labels, and the time of each one's quench. Every second one has none."""
    tables, quenches = [], {}
    for number in range(first, first + count):
        random = np.random.default_rng(number)
        quench = quenches[number] = random.uniform(0.0055, 0.0078) if number % 2 else None
        tokamak = TOKAMAK._replace(current=random.uniform(4e3, 7e3))
        time, current = made_up(tokamak, quench, noise=0.003, seed=number)
        growth = np.clip(1 + (time - (quench or np.inf)) / PRECURSOR, 0, 1)
        noise = 1 + 0.02 * random.standard_normal((3, len(time)))
        signals = {
            "n_e": random.uniform(3e18, 6e18) * np.abs(current) / tokamak.current * noise[0],
            "loop_voltage": random.uniform(4, 6) * (1 + growth) * noise[1],
            "mirnov": random.uniform(1, 1.5) * (1 + 5 * growth) * noise[2],
        }
        tables.append(pl.DataFrame({"shot": number, "time": time, "ip": current} | signals))
    return pl.concat(tables), quenches


def test_from_raw_shots_to_a_running_service(runtime):
    shots, quenches = made_up_shots(100, 100)
    labels = rtpredict.label(shots)
    found = dict(labels.shots.select("shot", "disruption_time").rows())
    assert found == pytest.approx(quenches, abs=1.1e-4)

    profile = rtpredict.calibrate(shots, labels=labels, output=runtime / "small.toml")
    assert profile.machine.period == 1e-4
    assert 4e3 < profile.machine.typical["ip"] < 7e3

    model = rtpredict.train(shots, machine=profile.path, labels=labels, output=runtime / "net.toml")
    assert (model.summary["scored"], model.summary["blind"]) == (100, 0)
    assert model.summary["failure_rate"]["value"] <= 0.05

    later, quenches = made_up_shots(300, 10)
    later.write_parquet(runtime / "later.parquet")
    rtpredict.label(later, output=runtime / "later.csv")
    offline = rtpredict.evaluate(later, profile.path, model.path, labels=runtime / "later.csv")
    assert f"{offline.shots['alarm_time'][1]:.4f}" in str(offline)
    with support.serve(runtime, "--machine", profile.path, "--model", model.path):
        done = support.rtpredict(
            "replay", runtime / "later.parquet", "--labels", runtime / "later.csv", "--json"
        )
    served = json.loads(done.stdout)["shots"]
    assert [shot["alarm_time"] for shot in served] == offline.shots["alarm_time"].to_list()
    for shot in served:
        assert shot["outcome"] == "good"
        assert (quench := quenches[shot["shot"]]) is None or (
            quench - PRECURSOR < shot["alarm_time"] < quench
        )

    # A signal that stops changing must be noticed within so short a shot.
    stuck = pl.when(pl.col("time") < 0.003).then("mirnov").forward_fill()
    trace = rtpredict.evaluate(later.with_columns(stuck), profile.path, model.path, shots=300).trace
    assert set(trace.filter(pl.col("time").is_between(0.0055, 0.008))["state"]) == {"invalid"}


def test_calibrate_keeps_what_is_stated():
    shots, _ = made_up_shots(100, 10)
    profile = rtpredict.calibrate(shots, period=2e-4, mitigation_time=1e-3).machine
    assert (profile.period, profile.mitigation_time, profile.prediction_time) == (2e-4, 1e-3, 3e-3)
    again = rtpredict.calibrate(shots, profile, prediction_time=2e-3).machine
    assert (again.period, again.prediction_time, again.arming) == (2e-4, 2e-3, profile.arming)


def test_a_few_kiloamperes_are_still_doubted_in_an_extract_from_a_long_shot():
    shots, _ = made_up_shots(100, 2)
    with pytest.raises(rtpredict.InputError, match="Is it in kA"):
        rtpredict.label(shots.with_columns(pl.col("time") + 2))
