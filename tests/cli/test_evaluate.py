import json

import polars as pl
import pytest

from rtpredict.archive import write_shots
from rtpredict.simulator import simulate
from tests.support import rtpredict

SETUP = ["--machine", "sim", "--model", "sim-perceptron", "--model", "collisionality"]


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    path = tmp_path_factory.mktemp("evaluate") / "shots.parquet"
    write_shots(simulate("sim", 12, seed=3), path)
    return path


def test_json_trace_and_report_tell_one_story(archive, tmp_path):
    trace, report = tmp_path / "trace.csv", tmp_path / "report.html"
    done = rtpredict("evaluate", archive, *SETUP, "--json", "--trace", trace, "--report", report)
    result, rows = json.loads(done.stdout), pl.read_csv(trace, infer_schema_length=None)
    assert list(result) == ["summary", "shots"]
    assert result["summary"]["simulated"] and result["summary"]["frames"] == len(rows)
    alarms = dict(rows.filter(state="alarm").group_by("shot").agg(pl.col("time").min()).rows())
    assert 0 < len(alarms) < len(result["shots"]) == 12
    for shot in result["shots"]:
        assert list(shot)[:5] == [
            "shot",
            "alarm_time",
            "disruption_time",
            "warning_time",
            "outcome",
        ]
        assert shot["alarm_time"] == alarms.get(shot["shot"])
        if shot["disruption_time"]:
            assert shot["warning_time"] == pytest.approx(
                shot["disruption_time"] - shot["alarm_time"]
            )
    assert {"sim-perceptron.score", "nu_star"} <= set(rows.columns)
    assert "sim-perceptron" in report.read_text()


def test_the_text_names_the_event_the_baseline_and_the_blind_shots(archive, tmp_path):
    blind = pl.when(pl.col("shot") != 2).then(pl.col("t_edge"))
    pl.read_parquet(archive).with_columns(blind).write_parquet(tmp_path / "blind.parquet")
    text = rtpredict("evaluate", tmp_path / "blind.parquet", *SETUP, "--shot", "1-4").stdout
    for part in ["4 simulated shots", "the labelled disruption", "Never alarm", "Blind on 1"]:
        assert part in text
    assert "warning window: 2\n" in text


def test_missing_signals_are_named(archive, tmp_path):
    pl.read_parquet(archive).drop("t_edge", "li").write_parquet(tmp_path / "thin.parquet")
    message = rtpredict("evaluate", tmp_path / "thin.parquet", *SETUP, status=2).stderr
    assert "thin.parquet" in message and "needs li" in message and "t_edge" in message


def test_the_archive_is_never_written_over(archive):
    before = archive.read_bytes()
    assert (
        "also an input"
        in rtpredict("evaluate", archive, *SETUP, "--trace", archive, status=2).stderr
    )
    assert archive.read_bytes() == before


@pytest.mark.parametrize("name", ["measured.csv", "measured.parquet"])
def test_no_output_replaces_shots_that_were_measured(name, archive, tmp_path):
    """As in `evaluate --trace *.csv`, where the first file is taken for the output."""
    other = tmp_path / name
    rows = pl.read_parquet(archive).with_columns(simulated=False)
    (rows.write_csv if other.suffix == ".csv" else rows.write_parquet)(other)
    before = other.read_bytes()
    for command, fix in [
        (["evaluate", *SETUP, "--trace", other, archive], "not marked as a trace"),
        (["evaluate", *SETUP, "--report", other, archive], "with .html"),
        (["study", "folds", "--machine", "sim", "--report", other, archive], "with .html"),
        (["simulate", "--machine", "sim", "-o", other], "not marked as shots from"),
    ]:
        assert fix in rtpredict(*command, status=2).stderr
        assert other.read_bytes() == before
