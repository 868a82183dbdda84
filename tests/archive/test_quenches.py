"""`label`, and the check of labels against the current."""

import json

import numpy as np
import polars as pl
import pytest

import rtpredict
from rtpredict.archive import open_archive
from rtpredict.archive.quenches import disagreements
from rtpredict.archive.writing import write_shots
from rtpredict.simulator import simulate
from rtpredict.spec.errors import InputError
from rtpredict.spec.shot import Label
from tests import support
from tests.currents import TOKAMAKS, made_up

TOKAMAK = TOKAMAKS["2 ms quench at 10 ms"]  # Its flat-top lasts from 0.3 to 1.3 s.


def table(shots):
    return pl.concat(
        pl.DataFrame({"shot": number, "time": time, "ip": current, "a_minor": 0.6, "n_e": 3e19})
        for number, (time, current) in shots.items()
    )


@pytest.fixture(scope="module")
def shots():
    time, quiet = made_up(TOKAMAK)
    return table(
        {
            1: made_up(TOKAMAK, 0.805),
            2: (time, quiet),
            3: (time[time < 1], quiet[time < 1]),
            4: (time, np.where(time < 1, quiet, 0.0)),
            5: (time[time < 1.6], quiet[time < 1.6]),
            6: made_up(TOKAMAK, 1.455),
            7: (time, np.full(len(time), np.nan)),
            8: made_up(TOKAMAK, 1.605),
        }
    )


def test_each_shot_gets_a_label_or_a_reason(shots):
    labels = rtpredict.label(shots)
    assert labels.shots.select("disrupted", "disruption_time", "phase", "remark").rows() == [
        (1, 0.8, "flat-top", "unresolved"),
        (0, None, None, None),
        (None, None, None, "cut off"),
        (None, None, None, "filled"),
        (0, None, None, "ends in ramp-down"),
        (1, 1.45, "ramp-down", "unresolved"),
        (None, None, None, "no plasma"),
        (0, None, None, "small quench"),
    ]
    assert "the record ends while the current is high: 3" in str(labels)
    assert "labelled by rule" in str(labels)


@pytest.mark.parametrize("name", ["labels.csv", "labels.parquet", None])
def test_the_list_is_read_back_and_a_cut_record_is_not_quiet(shots, tmp_path, name):
    labels = rtpredict.label(shots, output=name and tmp_path / name)
    found = rtpredict.read(shots, labels=labels.path or labels).archive.labels
    assert found == {1: Label(0.8), 2: Label(), 5: Label(), 6: Label(1.45), 8: Label()}


def test_a_list_in_which_no_shot_disrupts_is_read_back(shots, tmp_path):
    rtpredict.label(shots, shots=[2, 3], output=tmp_path / "labels.csv")
    assert rtpredict.read(shots, labels=tmp_path / "labels.csv").archive.labels == {2: Label()}


def test_only_a_list_that_is_all_by_rule_is_replaced(shots, tmp_path):
    path = tmp_path / "labels.csv"
    rtpredict.label(shots, output=path)
    rtpredict.label(shots, output=path)
    for text in (path.read_text().replace("rule (rtpredict label)", "Ada", 1), "shot,t\n1,2\n"):
        path.write_text(text)
        with pytest.raises(InputError, match="force=True"):
            rtpredict.label(shots, output=path)
        assert path.read_text() == text
    rtpredict.label(shots, output=path, force=True)
    assert set(pl.read_csv(path)["made_by"]) == {"rule (rtpredict label)"}


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_corrected_time_is_kept(shots, tmp_path, kind):
    path = tmp_path / f"labels.{kind}"
    rtpredict.label(shots, output=path)
    rtpredict.label(shots, shots=[1, 2], output=path)
    corrected = getattr(pl, f"read_{kind}")(path).with_columns(pl.col("disruption_time") - 0.01)
    getattr(corrected, f"write_{kind}")(path)
    with pytest.raises(InputError, match="force=True"):
        rtpredict.label(shots, output=path)
    assert rtpredict.read(shots, labels=path).archive.labels[1] == Label(0.79)


def test_zeros_can_be_declared_real(shots):
    assert "real_zeros=True" in str(rtpredict.label(shots))
    declared = rtpredict.label(shots, real_zeros=True).shots
    assert declared.filter(shot=4).select("disruption_time", "phase").row(0) == (0.99, "flat-top")


def test_faulty_labels_in_the_archive_do_not_stop_it(shots, caplog):
    wrong_sign = shots.with_columns(time_until_disrupt=pl.col("time") - 0.8)
    assert rtpredict.label(wrong_sign).shots.equals(rtpredict.label(shots).shots)
    assert "own labels are ignored" in caplog.text


def test_it_needs_a_current(shots):
    with pytest.raises(InputError, match="no plasma current"):
        rtpredict.label(shots.drop("ip"))


@pytest.mark.parametrize(
    ("shot", "time", "reason"),
    [
        (1, 0.8, None),
        (1, 0.785, None),
        (1, None, "does not disrupt, but its current quenches at 0.8 s"),
        (1, 0.75, "quenches at 0.8 s"),
        (1, 0.85, "quenches at 0.8 s"),
        (2, None, None),
        (2, 1.0, "ramps down"),
        (2, 1.66, "ramps down"),
        (3, None, None),
        (3, 1.0, None),
        (3, 0.7, "goes on until the record ends"),
        (4, None, None),
        (4, 1.0, None),
        (5, 1.61, None),
        (7, 1.0, None),
        (8, 1.6, None),
        (8, None, None),
    ],
)
def test_a_label_is_questioned_only_where_the_current_contradicts_it(shots, shot, time, reason):
    found = disagreements(open_archive(shots).samples("ip"), {shot: Label(time)})
    assert reason in found[shot] if reason else not found


@pytest.mark.parametrize("machine", ["sim-small", "sim", "sim-large"])
def test_it_finds_the_simulator_s_own_labels(machine, tmp_path):
    made = list(simulate(machine, 40))
    write_shots(made, tmp_path / "shots.parquet")
    labels = rtpredict.label(tmp_path / "shots.parquet")
    assert not labels.disagreements
    for shot, row in zip(made, labels.shots.iter_rows(named=True), strict=True):
        assert row["disrupted"] == (shot.label.cause is not None)
        assert row["disruption_time"] == pytest.approx(shot.label.disruption_time, abs=0.011)


def test_inspect_evaluate_and_train_name_the_shots(tmp_path):
    path, listed = tmp_path / "shots.parquet", tmp_path / "labels.csv"
    write_shots(simulate("sim", 60), path)
    done = support.rtpredict("label", path, "-o", listed, "--json")
    assert json.loads(done.stdout)["summary"]["phases"]["ramp-down"] == 0
    labels = pl.read_csv(listed)
    wrong = labels.filter(disrupted=1)["shot"][0]
    kept = pl.when(pl.col("shot") != wrong).then("disruption_time")
    labels.select("shot", kept).write_csv(listed)

    said = support.rtpredict("inspect", path, "--labels", listed).stdout
    assert f"shot {wrong}: its label says that it does not disrupt" in said
    for result in (
        rtpredict.evaluate(path, "sim", "collisionality", labels=listed),
        rtpredict.train(path, machine="sim", labels=listed, folds=3),
    ):
        assert result.summary["label_disagrees"] == 1
        assert f"label and current disagree (`rtpredict inspect` says how): {wrong}" in str(result)


def against_the_archive(path):
    """The rule's labels beside those that the archive has."""
    return rtpredict.label(path).shots.join(rtpredict.read(path).shots, "shot", suffix="_given")


def test_on_mast(measured):
    both = against_the_archive(measured / "mast.parquet")
    assert (both["disrupted"] == both["disrupted_given"].cast(int)).sum() >= 538
    assert (both["disruption_time"] - both["disruption_time_given"]).abs().max() < 0.0151


def test_on_cmod(measured):
    path = measured / "cmod_random100.csv"
    both = against_the_archive(path)
    assert both.filter(disrupted=1)["disrupted_given"].to_list() == [True] * 41
    assert both.filter(disrupted=0, disrupted_given=True).is_empty()
    errors = (both["disruption_time"] - both["disruption_time_given"]).abs().drop_nulls().sort()
    # One slow quench has its spike 19 ms before the time that is listed.
    assert errors[-2] < 0.01 < errors[-1] < 0.02
    assert not open_archive(path).disagreements


def test_corrupted_mast_labels_are_found(measured):
    archive = open_archive(measured / "mast.parquet")
    currents = list(archive.samples("ip"))
    times = {shot: label.disruption_time for shot, label in archive.labels.items()}
    plasma = {shot: time[np.abs(current) > 2e5] for shot, time, current in currents}
    for seed in range(20):
        random = np.random.default_rng(seed)
        disruptive = random.choice([n for n in times if times[n]], 20, replace=False).tolist()
        quiet = random.choice([n for n in times if not times[n]], 10, replace=False).tolist()
        corrupted = (
            {n: Label() for n in disruptive[:10]}
            | {n: Label(times[n] + random.choice([-0.05, 0.05])) for n in disruptive[10:]}
            | {n: Label(random.choice(plasma[n])) for n in quiet}
        )
        named = disagreements(currents, archive.labels | corrupted).keys()
        assert len(named & corrupted.keys()) >= 27
        assert len(named - corrupted.keys()) <= 0.03 * (len(times) - 30)
