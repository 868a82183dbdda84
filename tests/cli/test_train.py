"""`calibrate`, `train` and `study`, as a site would use them."""

import json
from dataclasses import replace

import numpy as np
import pytest

from rtpredict.archive import write_shots
from rtpredict.simulator import simulate
from rtpredict.spec.machine import load_machine
from rtpredict.spec.model import load_model
from tests.support import rtpredict

HOME = ["home.parquet", "--machine", "sim"]
AWAY = ["--test", "away.parquet", "--test-machine", "large.toml"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Shots of two machines, and the second's profile from shots that do not disrupt."""
    folder = tmp_path_factory.mktemp("site")
    write_shots(simulate("sim", 80, seed=1), folder / "home.parquet")
    write_shots(simulate("sim-large", 30, seed=2), folder / "away.parquet")
    quiet = [shot for shot in simulate("sim-large", 60, seed=3) if not shot.label.cause]
    write_shots([replace(shot, label=None) for shot in quiet], folder / "quiet.parquet")
    rtpredict(
        "calibrate", "quiet.parquet", "--machine", "sim-large", "-o", "large.toml", cwd=folder
    )
    return folder


def test_calibration_ignores_outliers_and_never_guesses_the_locked_modes_scale(tmp_path):
    shots = list(simulate("sim", 20, seed=1, kind="stable"))
    clean = np.concatenate([shot.signals["li"][shot.armed == 1] for shot in shots])
    shots[0].signals["li"][60:70] = 9
    write_shots(shots, tmp_path / "new.csv")
    rtpredict("calibrate", "new.csv", "-o", "new.toml", cwd=tmp_path)
    profile = load_machine(tmp_path / "new.toml")
    assert profile.name == "new" and profile.simulated
    assert profile.ranges["li"] == pytest.approx(np.percentile(clean, [2, 98]), rel=0.02)
    assert profile.locked_mode_full_scale is None and "locked_mode_norm" not in profile.ranges
    for_model = ["calibrate", "new.csv", "-o", "new.toml", "--model", "sim-perceptron"]
    assert "--locked-mode-full-scale" in rtpredict(*for_model, status=2, cwd=tmp_path).stderr
    assert load_machine(tmp_path / "new.toml") == profile


def test_a_perceptron_trained_on_one_machine_runs_on_another(site):
    rtpredict(
        "train",
        "perceptron",
        site / "home.parquet",
        *HOME[1:],
        f"--output={site}/own.toml",
        "--f-factor",
        2,
    )
    origin = load_model(site / "own.toml").origin
    assert origin.simulated and len(origin.shots) == 80
    assert origin.scores["auc_low"] < origin.scores["auc"] == 1
    assert (
        origin.command
        == "rtpredict train perceptron home.parquet --machine sim --output=own.toml --f-factor 2"
    )
    done = rtpredict(
        "evaluate",
        "away.parquet",
        "--machine",
        "large.toml",
        "--model",
        "own.toml",
        "--json",
        cwd=site,
    )
    assert "has not been shown to work" in done.stderr
    summary = json.loads(done.stdout)["summary"]
    assert summary["auc"]["value"] > 0.9 and summary["in_training"] == 0

    study = json.loads(
        rtpredict(
            "study", "transfer", *HOME, *AWAY, "--f-factor", 2, "--jobs", 1, "--json", cwd=site
        ).stdout
    )
    assert study["rows"][1]["summary"]["failure_rate"] == summary["failure_rate"]


def test_the_time_ratio_scan_is_best_near_the_square_of_the_radii(site):
    done = rtpredict(
        "study",
        "time-ratio",
        *HOME,
        *AWAY,
        "--f-factor",
        2,
        "--jobs",
        1,
        "--json",
        "--report",
        "ratio.html",
        cwd=site,
    )
    residuals = {
        row["key"]: row["summary"]["time_residual"]["value"]
        for row in json.loads(done.stdout)["rows"]
    }
    radii = [load_machine(name).typical["a_minor"] for name in ("sim-large", "sim")]
    assert min(residuals, key=residuals.get) == pytest.approx((radii[0] / radii[1]) ** 2, rel=0.45)
    assert "Time ratio" in (site / "ratio.html").read_text()


def test_mariss_table_on_a_held_out_machine(site):
    text = rtpredict("study", "boundaries", *HOME, *AWAY, "--jobs", 1, cwd=site).stdout
    # A second table, under the profile's arming, has the same headings.
    rows = {line.split("  ")[0]: line for line in reversed(text.splitlines())}
    assert {
        "Neural network",
        "Random forest",
        "Regression",
        "Greenwald",
        "Edge Greenwald",
        "Stroth",
        "Giacomin",
        "Never alarm",
    } < set(rows)
    assert "nu_star limit =" in rows["Linear SVM"] and "simulated" in text


def test_a_scaling_gets_its_prefactor_from_too_few_shots_for_folds(site):
    done = rtpredict(
        "train",
        "boundary",
        *HOME,
        "--shot",
        "1-19",
        "--scaling",
        "stroth",
        "-o",
        "limit.toml",
        cwd=site,
    )
    assert "n_edge limit = " in done.stdout and "no held-out score" in done.stderr
    model = load_model(site / "limit.toml")
    assert model.prefactor and not model.origin.scores and "Maris" in model.origin.source


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            ["train", "perceptron", *HOME, "-o", "x.toml", "--inputs", "li,time"],
            "not a measurement",
        ),
        (["train", "perceptron", *HOME, "-o", "x.toml", "--inputs", "li,mirnov"], "lacks mirnov"),
        (["train", "perceptron", *HOME, "-o", "x.toml", "--hidden", "many"], "--hidden many"),
        (["train", "perceptron", *HOME, "-o", "home.parquet"], "also an input"),
        (["train", "boundary", *HOME, "-o", "nowhere/x.toml"], "cannot write"),
        (["study", "saliency", *HOME, "--values", "1"], "no use for --values"),
        (["study", "transfer", *HOME], "--test"),
    ],
)
def test_a_mistake_gets_one_message_and_no_file(site, arguments, message):
    before = set(site.iterdir())
    assert message in rtpredict(*arguments, status=2, cwd=site).stderr
    assert set(site.iterdir()) == before


def test_calibrating_again_loses_nothing_that_was_stated(site, tmp_path):
    path = tmp_path / "own.toml"
    again = ["calibrate", site / "quiet.parquet", "-o", path]
    rtpredict(*again, "--mitigation-time", 0.01)
    path.write_text(path.read_text().replace("min_current = 50000.0", "min_current = 2e5"))
    edited = load_machine(path)
    assert "lose its mitigation_time, arming;" in rtpredict(*again, status=2).stderr
    assert load_machine(path) == edited
    rtpredict(*again, "--machine", path, "--mitigation-time", 0.02)
    assert load_machine(path).arming.min_current == 2e5
    assert load_machine(path).mitigation_time == 0.02


def test_slips_in_training_get_their_fix(site, tmp_path):
    train = ["train", "perceptron", "--machine", "sim", "-o", tmp_path / "m.toml"]
    spelt = rtpredict(*train, site / "home.parquet", "--inputs", "li,Wmhd", status=2)
    assert "Wmhd is called wmhd" in spelt.stderr
    (tmp_path / "1.csv").write_text("time,li\n0,1\n0.01,1\n")
    no_current = rtpredict(*train, tmp_path / "1.csv", "--inputs", "li", status=2)
    assert "--column ip=" in no_current.stderr
    dated = [
        replace(shot, number=1050208001 + shot.number // 30 * 1000 + shot.number % 30)
        for shot in simulate("sim", 150, seed=1)
    ]
    write_shots(dated, tmp_path / "dated.parquet")
    by_twenty = rtpredict(*train, tmp_path / "dated.parquet", "--block", 20)
    assert "only 2 of the 5 folds" in by_twenty.stderr
    by_day = rtpredict(*train, tmp_path / "dated.parquet", "--force")
    assert "folds" not in by_day.stderr
    assert "(shot // 1000) % 5" in by_day.stdout
    slip = rtpredict("calibrate", tmp_path / "dated.parquet", "-o", tmp_path / "m.toml", status=2)
    assert "not marked as a profile" in slip.stderr
