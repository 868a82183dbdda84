"""Nothing defaults in silence, and the advice in each message works when it is followed."""

import re
import sys

import numpy as np
import polars as pl
import pytest

import rtpredict
from rtpredict.archive import open_archive, units
from rtpredict.archive.inspection import inspect
from rtpredict.spec.errors import InputError, RunError, naming_flags
from rtpredict.spec.machine import Machine, load_machine
from rtpredict.spec.shot import Label
from tests.archive.samples import advice, assert_same, read, refusal, saved, table

ONE = table([11]).drop("shot")


def in_shot(number, column, divisor, rows):
    return rows.with_columns(pl.col(column) / pl.when(shot=number).then(divisor).otherwise(1))


def test_a_command_names_the_flag_and_python_the_keyword():
    rows = table().with_columns(pl.col("ip") / 1e6)
    refusal(rows, r"columns='ip=ip\[MA\]'")
    with naming_flags():
        refusal(rows, r"--column 'ip=ip\[MA\]'")


@pytest.mark.parametrize(
    ("name", "number"),
    [
        ("30420/probe_2.csv", 30420),
        ("30420/magnetics/ip.csv", 30420),
        ("2024/12.csv", 12),
        ("2026-03-01_30420.csv", 30420),
        ("export_2026-03-01.csv", 0),
    ],
)
def test_a_shot_number_is_found_or_said_to_be_missing(name, number, tmp_path, caplog):
    saved(tmp_path, ONE, name)
    assert open_archive(tmp_path).numbers == [number]
    assert ("has no shot number, and is read as shot 0" in caplog.text) == (number == 0)


def test_shots_under_an_unknown_name_are_not_merged(tmp_path):
    rows = table().drop("time_until_disrupt").rename({"shot": "Schuss"})
    path = saved(tmp_path, rows.with_columns(pl.col("time") + (pl.col("Schuss") - 11) / 200))
    lines = advice(refusal(path, "starts again at line 32, where Schuss changes"))
    assert open_archive(path, columns=lines).numbers == [11, 12]


def test_shots_that_may_be_merged_are_remarked(tmp_path, caplog):
    rows = table([43001, 43002]).select("shot", "ip", pl.col("time") + pl.col("shot") % 2 / 200)
    by_time = rows.sort("time").rename({"shot": "nshot"})
    lines = advice(refusal(by_time, "nshot varies"))
    assert open_archive(by_time, columns=lines).numbers == [43001, 43002]
    read(saved(tmp_path, rows.drop("shot"), "export2026.csv"))
    assert "starts again at line 32, and all rows are read as one shot" in caplog.text


def test_the_advice_on_two_files_with_one_signal_serves_every_shot(tmp_path):
    for number in (30420, 30421):
        saved(tmp_path, ONE.select("time", "ip"), f"{number}_coil.csv")
        saved(tmp_path, ONE.select("time", pl.col("ip") / 2), f"{number}_efit.csv")
    for line, share in zip(advice(refusal(tmp_path, "both give ip")), (1, 0.5), strict=True):
        assert [s.signals["ip"][0] for s in read(tmp_path, columns=line)] == [808000.5 * share] * 2


def test_one_of_two_shots_in_another_unit_is_refused(clean):
    rows = in_shot(12, "ip", 1e6, table())
    refusal(rows, "ip runs to about 1.0. in shot 12, .* Is it in MA")
    assert_same(read(rows, shots=11), clean[:1])


def test_the_advice_on_one_file_in_another_unit_spares_the_other(clean, tmp_path):
    for (number,), rows in in_shot(12, "ip", 1e3, table()).group_by("shot"):
        saved(tmp_path, rows, f"{number}.csv")
    assert_same(read(tmp_path, columns=advice(refusal(tmp_path, "Is it in kA"))), clean)


@pytest.mark.parametrize(("column", "lost"), [("t_edge", "t_edge"), ("p_ohm", "p_input")])
def test_one_shot_of_many_in_another_unit_loses_that_signal(column, lost, caplog):
    rows = table([1, 2, 3]).with_columns(t_edge=6000.0, p_ohm=2e6, p_nbi=1e6)
    archive = open_archive(in_shot(2, column, 1e3, rows))
    assert [np.isnan(shot.signals[lost]).all() for shot in archive.shots()] == [False, True, False]
    assert "Is it in k" in archive.withheld[2][lost]
    assert f"{column} is not used in shot 2" in caplog.text


def test_a_score_gives_the_unit_as_the_reason_for_leaving_a_shot_out():
    scores = rtpredict.evaluate(in_shot(2, "ip", 1e6, table([1, 2, 3])), "diii-d", "greenwald")
    assert "2 (its ip looks like another unit" in str(scores)


def test_failed_shots_are_not_another_unit(caplog):
    rows = table([1, 2, 3]).with_columns(ip=pl.when(shot=1).then("ip").otherwise(30.0))
    assert len(read(rows)) == 3
    assert not caplog.text


def test_one_shot_timed_in_milliseconds_is_refused():
    rows = in_shot(3, "time", 1e-3, table([1, 2, 3]).drop("time_until_disrupt"))
    refusal(rows, "Is it in ms. Shot 3 differs")
    assert len(read(rows, shots=[1, 2])) == 2


def test_the_programmed_current_has_aliases_and_a_unit():
    rows = table().with_columns(ip_prog=0.9)
    shot, _ = read(rows, columns=advice(refusal(rows, "ip_prog runs to .* Is it in MA")))
    assert shot.signals["ip_reference"][0] == 9e5


def test_a_broken_pint_is_not_a_bad_unit(monkeypatch):
    monkeypatch.setitem(sys.modules, "pint", None)
    units._registry.cache_clear()
    with pytest.raises(RunError, match=r"Pint, .* cannot be loaded"):
        read(table().rename({"ip": "ip [hectoampere]"}))


@pytest.mark.parametrize(
    ("first", "second", "signal", "expected"),
    [
        ("p_input", "p_oh", "p_input", [5e6, 3e6]),
        ("p_aux", "p_nbi", "p_input", [6e6, 4e6]),
        ("p_rad", "radiated_power", "p_rad", [5e6, 3e6]),
    ],
)
def test_a_column_that_is_empty_in_a_shot_is_absent_there(first, second, signal, expected):
    columns = {first: pl.when(shot=11).then(5e6), second: 3e6}
    rows = table().with_columns(**columns, **({"p_ohm": 1e6} if first == "p_aux" else {}))
    assert [shot.signals[signal][0] for shot in read(rows)] == expected


def test_heating_under_other_usual_names_is_summed(caplog):
    rows = table().with_columns(p_ohm=5e5, p_ec=2e6, pinj=8e6)
    assert read(rows)[0].signals["p_input"][0] == 10.5e6
    assert not caplog.text
    in_kilowatts = rows.with_columns(pinj=8e3)
    lines = advice(refusal(in_kilowatts, "Is it in kW"))
    assert read(in_kilowatts, columns=lines)[0].signals["p_input"][0] == 10.5e6


def test_ohmic_power_alone_is_said_to_whoever_uses_it(caplog):
    archive = open_archive(table().with_columns(p_ohm=5e5, p_nbi=pl.when(shot=11).then(1e6)))
    archive.shots(signals=["ip"])
    assert not caplog.text
    archive.shots(signals=["p_input"])
    assert "p_input is the ohmic power alone in shot 12" in caplog.text


@pytest.mark.parametrize("name", ["gyrotron_power", "NI [W]"])
def test_a_heating_power_that_is_not_counted_is_named(name, caplog):
    rows = table().with_columns(p_ohm=5e5, p_nbi=1e6, **{name: 2e6})
    read(rows)
    assert f"p_input does not count {name.split()[0]}" in caplog.text
    assert read(rows, columns=advice(caplog.text))[0].signals["p_input"][0] == 3.5e6


def test_the_locked_mode_comes_from_one_column(caplog):
    both = table([1]).with_columns(n_equal_1_mode=3e-3, n_equal_1_normalized=5e-4)
    sources = [both, table([2]).with_columns(n_equal_1_normalized=5e-4)]
    assert [shot.signals["locked_mode"][0] for shot in read(sources)] == [5e-4, 5e-4]
    assert "as n_equal_1_mode and as n_equal_1_normalized" in caplog.text
    chosen = read(sources, columns="locked_mode=n_equal_1_mode")
    np.testing.assert_array_equal([s.signals["locked_mode"][0] for s in chosen], [3e-3, np.nan])


def test_a_signal_that_is_never_converted_has_one_unit():
    sources = [table([n]).with_columns(**{f"locked_mode [{u}]": 1}) for n, u in enumerate("TG")]
    assert len(read(sources, columns=advice(refusal(sources, "in T in .* and in G in")))) == 2


def test_a_profile_in_a_table_of_points_is_not_a_signal():
    rho = np.array([0.8, 0.9, 1])
    points = {"shot": 1, "time": 0.1, "rho": rho, "t_e": 300.0, "elongation": 1 + rho, "ip": 1e6}
    archive = open_archive(pl.DataFrame(points))
    assert set(archive.signals) == {"t_edge", "ip"}
    assert "not read: elongation" in " ".join(inspect(archive).notes)


def test_short_shots_get_the_period_to_set(caplog):
    rows = table(rows=440, step=1e-5).drop("time_until_disrupt")
    assert len(read(rows)[0].time) == 1
    period = float(re.search(r"set period = (\S+) in", caplog.text)[1])
    caplog.clear()
    machine = Machine(format_version=1, name="small", source="").model_copy(
        update={"period": period}
    )
    assert len(read(rows, machine)[0].time) == 44
    in_milliseconds = rows.with_columns(pl.col("time") * 4000)
    lines = advice(refusal(in_milliseconds, "Is it in ms", machine))
    assert len(read(in_milliseconds, machine, columns=lines)[0].time) == 176
    assert not caplog.text


@pytest.mark.parametrize("text", ["shot,disruption_time\n", "shot,cause\n,\n"])
def test_a_shot_list_with_no_rows_is_refused(text, tmp_path):
    refusal(table(), "has no rows", labels=saved(tmp_path, text))


@pytest.mark.parametrize("column", [{"disruption_time": [0.3]}, {"cause": ["VDE"]}])
def test_a_shot_list_of_other_shots_is_remarked(column, caplog):
    read(table(), labels=pl.DataFrame({"shot": [99]} | column))
    assert "labels none of the chosen shots" in caplog.text


def test_a_word_for_a_quiet_ending_is_named_with_the_remedy(caplog):
    listed = pl.DataFrame({"shot": [11, 12], "t_dis": [0.3, None], "cause": ["VDE", "soft_end"]})
    assert 12 not in open_archive(table(), labels=listed).labels
    assert re.search("shot 12, with a cause .'soft_end'.*add a column `disrupted`", caplog.text)
    marked = listed.with_columns(disrupted=pl.Series([1, 0]))
    assert open_archive(table(), labels=marked).labels[12] == Label(None, "soft_end")


def test_a_disruption_before_the_record_is_remarked(caplog):
    rows = table().with_columns(pl.col("time") + 7)
    read(rows, labels=pl.DataFrame({"shot": [11], "disruption_time": [0.3]}))
    assert "shot 11 (0.3 s) is before its record (7.01 to 7.3 s)" in caplog.text


def test_causes_differ_by_their_signs():
    causes = ["VDE+", "VDE-", "vde", "q<2", "q=2", "n=-1", "n=1", "High-Z", "high _z"]
    listed = pl.DataFrame({"shot": range(9), "t_dis": 0.3, "cause": causes})
    found = open_archive(table(range(9)), labels=listed).labels
    assert [label.cause for label in found.values()] == [*causes[:-1], "High-Z"]
    assert open_archive(table(range(9)), labels=listed, causes="vde-").numbers == [1]


def test_a_bad_recording_does_not_stop_its_folder(clean, tmp_path, caplog):
    bad = saved(tmp_path, "Cut short", "shot7.rtrec")
    refusal(tmp_path, "shot7.rtrec")
    saved(tmp_path, table())
    assert_same(read(tmp_path), clean)
    assert "shot7.rtrec" in caplog.text
    with pytest.raises(InputError, match=r"shot7\.rtrec"):
        read([bad, tmp_path])


@pytest.mark.parametrize("machine", ["diii-d", "east"])
def test_disruption_py_needs_no_major_radius(machine):
    rows = table().with_columns(btor=2.0, kappa=1.7, n_edge=2e19, t_edge=200.0)
    profile = load_machine(machine)
    assert inspect(open_archive(rows, profile), profile).models["collisionality"] is None
