"""Faults that other systems met in archives, each from the file to the score."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

from rtpredict.analysis.scoring import score_shots
from rtpredict.archive import open_archive, write_shots
from rtpredict.archive.inspection import inspect
from rtpredict.engine import Engine
from rtpredict.simulator import simulate
from rtpredict.spec.errors import InputError
from rtpredict.spec.messages import ALARM, INVALID, OK
from tests.archive.samples import read, saved
from tests.support import QUIET, frame

TIME = pl.col("time")


@pytest.fixture(scope="module")
def engine():
    return Engine.load("sim", "collisionality", "greenwald", "sim-perceptron")


def rows_of(kind, folder):
    write_shots(simulate("sim", 1, 3, kind=kind), folder / "shot.parquet")
    return pl.read_parquet(folder / "shot.parquet")


@pytest.fixture(scope="module")
def doomed(tmp_path_factory):
    return rows_of("density-limit", tmp_path_factory.mktemp("doomed"))


@pytest.fixture(scope="module")
def stable(tmp_path_factory):
    return rows_of("stable", tmp_path_factory.mktemp("stable"))


@pytest.fixture
def run(engine, tmp_path):
    def traced(rows, **options):
        (shot,) = read(saved(tmp_path, rows, "a.parquet"), **options)
        return shot, engine.run(shot)

    return traced


@pytest.fixture
def score(engine, run):
    return lambda rows: score_shots([run(rows)], engine.setup.outline(), engine.setup)


def assert_same_verdicts(trace, other, frames=None, rtol=0):
    np.testing.assert_array_equal(trace.time[:frames], other.time[:frames])
    np.testing.assert_array_equal(trace.state[:frames], other.state[:frames])
    for name, scores in trace.scores.items():
        np.testing.assert_allclose(scores[:frames], other.scores[name][:frames], rtol=rtol)


def middle(rows):
    return rows.filter("armed")["time"].quantile(0.5, "nearest")


@pytest.mark.parametrize(
    ("column", "unit", "size"),
    [
        ("ip", "MA", 1e6),
        ("ip", "kA", 1e3),
        ("time", "ms", 1e-3),
        ("n_e", "1e20 m^-3", 1e20),
        ("n_e", "1e19 m^-3", 1e19),
        ("n_edge", "cm^-3", 1e6),
        ("t_edge", "keV", 1e3),
        ("p_input", "MW", 1e6),
        ("p_rad", "kW", 1e3),
        ("wmhd", "kJ", 1e3),
        ("a_minor", "cm", 1e-2),
    ],
)
def test_another_unit_is_converted_if_stated_and_named_if_not(column, unit, size, run, stable):
    rows = stable.drop("format_version").with_columns(pl.col(column) / size)
    _, expected = run(stable)
    assert_same_verdicts(run(rows.rename({column: f"{column} [{unit}]"}))[1], expected, rtol=1e-7)
    assert_same_verdicts(run(rows, columns=[f"{column}=[{unit}]"])[1], expected, rtol=1e-7)
    with pytest.raises(InputError, match=f"{column} runs to") as refusal:
        run(rows)
    assert unit in str(refusal.value).partition("Is it in")[2].partition("?")[0]


@pytest.mark.parametrize("wrong", [{"ip": 1.0}, {"n_edge": 0.2}, {"n_e": 3.0}, {"t_edge": 0.2}])
def test_another_unit_in_live_frames_is_invalid(wrong):
    live = Engine.load("sim", "collisionality", "greenwald")
    assert {live.step(frame(seq, QUIET | wrong))["state"] for seq in range(30)} == {"invalid"}


def test_signs_do_not_matter(run, doomed):
    _, expected = run(doomed)
    assert ALARM in expected.state
    assert_same_verdicts(run(doomed.with_columns(-pl.col("ip", "bt", "q95")))[1], expected)


@pytest.mark.parametrize("dip", [[0, 0, 0], [-3e5, -8e5, -2e5, -1e4], [5e4, -1e5, 0, -1e5]])
def test_a_dip_in_the_ohmic_power_raises_no_alarm(dip, run, stable):
    rows = stable.rename({"p_input": "p_oh"}).with_columns(p_icrf=0.0)
    start = rows["time"].search_sorted(middle(rows))
    rows = rows.with_columns(rows["p_oh"].clone().scatter(range(start, start + len(dip)), dip))
    _, trace = run(rows)
    assert np.isfinite(trace.scores["sim-perceptron"][start - 1 : start + 20]).all()
    assert trace.alarm_time is None


@pytest.mark.parametrize("failed", [float("nan"), 0.0])
def test_a_lost_equilibrium_is_invalid_and_the_shot_is_named(failed, run, score, stable):
    lost = stable.filter("armed")["time"][20]
    fit = ["a_minor", "kappa", "q95", "li", "beta_n", "wmhd"]
    rows = stable.with_columns(pl.when(lost >= TIME).then(name).otherwise(failed) for name in fit)
    _, trace = run(rows)
    assert set(trace.state[(trace.time > lost) & (trace.time < lost + 0.035)]) == {OK}
    assert set(trace.state[trace.armed & (trace.time > lost + 0.035)]) == {INVALID}
    assert score(rows).remarks["blind"] == [trace.shot]
    assert score(rows).summary()["blind"] == 1
    assert score(stable).summary()["blind"] == 0


def test_a_record_that_ends_early_is_not_a_miss_or_silently_clean(score, doomed, stable):
    cut = score(doomed.filter(pl.col("disruption_time") - 0.5 > TIME))
    assert (cut.shots[0].outcome, cut.summary()["missed"]) == ("truncated", 0)
    assert "ends_armed" in score(stable.filter(middle(stable) > TIME)).shots[0].remarks


def test_a_quench_in_the_ramp_down_is_said_to_be_one(score, stable):
    end = stable.filter("armed")["time"].max()

    def quenched(rows, time):
        return score(rows.with_columns(disrupted=True, disruption_time=time)).shots[0]

    assert quenched(stable, end + 0.05).outcome == "unarmed"
    assert "disrupts_later" in quenched(stable, end + 0.4).remarks
    ramp = ((end - TIME) / 1.0).clip(0.3, 1)
    falling = stable.drop("armed").with_columns(pl.col("ip") * ramp)
    assert "ramp_down" in quenched(falling, end - 0.3).remarks


def dense(rows, step=0.001):
    """The same shot with rows between its own, which differ from them by noise."""
    time = np.round(np.arange(rows["time"][0], rows["time"][-1], step), 9)
    between = (
        pl.DataFrame({"time": time}).join(rows, on="time", how="anti").join_asof(rows, on="time")
    )
    noise = 1 + 0.01 * np.random.default_rng(0).normal(size=len(between))
    between = between.with_columns(
        pl.when(pl.lit(name in ("ip", "n_e", "wmhd"))).then(pl.col(name) * noise).alias(name)
        for name in QUIET
    )
    return pl.concat([rows, between.select(rows.columns)]).sort("time")


def test_cutting_a_shot_leaves_earlier_verdicts_unchanged(run, doomed):
    rows = dense(doomed).sample(fraction=0.3, seed=1).sort("time")
    _, whole = run(rows)
    assert ALARM in whole.state
    for cut in [*rows["time"].sample(12, seed=2), whole.alarm_time - 0.011, whole.alarm_time]:
        early = rows.filter(cut >= TIME)
        assert_same_verdicts(run(early)[1], whole, (whole.time <= early["time"].max()).sum())


def test_a_rise_in_the_rate_before_a_disruption_changes_nothing(run, doomed):
    start = doomed["disruption_time"][0] - 0.25
    rows = pl.concat([doomed.filter(start > TIME), dense(doomed).filter(start <= TIME)])
    assert len(rows) > len(doomed) + 200
    assert_same_verdicts(run(rows)[1], run(doomed)[1])


def test_rival_columns_follow_a_precedence_that_inspect_shows(run, stable, tmp_path):
    rows = stable.rename({"locked_mode": "n_equal_1_mode"}).select(
        pl.lit(1e5).alias("p_oh"), pl.lit(0.5).alias("n_equal_1_normalized"), pl.all(), p_nbi=9e6
    )
    assert_same_verdicts(run(rows)[1], run(stable)[1])
    assert inspect(open_archive(saved(tmp_path, rows))).notes == [
        "locked_mode is taken from n_equal_1_mode, ahead of n_equal_1_normalized",
        "p_input is taken as it is, ahead of the sum of p_ohm, p_nbi",
    ]


def test_the_docs_say_that_an_interpolated_archive_flatters_a_model():
    page = (Path(__file__).parents[2] / "docs" / "archives.md").read_text()
    assert any(
        all(word in paragraph for word in ("disruption-py", "interpolat", "optimistic"))
        for paragraph in page.split("\n\n")
    )


@pytest.mark.parametrize("start", [0, 40, 1000])
@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_float32_times_land_on_the_frame_that_was_meant(start, name, tmp_path):
    meant = np.round(start + np.arange(-50, 500) / 100, 9)
    rows = {"time": meant.astype(np.float32), "count": np.arange(550)}
    (shot,) = read(saved(tmp_path, rows, name))
    np.testing.assert_array_equal(shot.time, meant)
    np.testing.assert_array_equal(shot.signals["count"], rows["count"])
