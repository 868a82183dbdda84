import numpy as np
import polars as pl
import pytest

from rtpredict.archive import names, open_archive, units
from rtpredict.spec.errors import InputError
from rtpredict.spec.machine import Machine
from rtpredict.spec.shot import Label
from tests.archive.samples import assert_same, read, saved, table


def scaled(column, divisor, name=None):
    return table().with_columns(pl.col(column) / divisor).rename({column: name or column})


def profile(**fields):
    return Machine(format_version=1, name="site", source="a test", **fields)


def test_no_name_has_two_roles():
    every = [names.key(n) for role, known in names.ROLES.items() for n in (role, *known.aliases)]
    assert len(every) == len(set(every))


def test_the_common_units_agree_with_pint():
    for target, common in units.COMMON.items():
        for unit, size in common.items():
            assert units.parsed_factor(unit, target) == pytest.approx(size), unit


@pytest.mark.parametrize(
    ("column", "divisor", "name"),
    [
        ("ip", 1e6, "Ip [MA]"),
        ("ip", 1e3, "I_p (kA)"),
        ("ip", 1e6, "ip_ma"),
        ("ip", 1e6, "Plasma current / megaampere"),
        ("ip", 1, "IP [Amps]"),
        ("n_e", 1e19, "ne [10^19 m^-3]"),
        ("n_e", 1e20, "n_e [10²⁰ m⁻³]"),
        ("n_e", 1e19, "n_e (x1e19/m3)"),
        ("n_e", 1e6, "n_e [cm-3]"),
        ("n_e", 1, "n_e [1 / m ** 3]"),
        ("a_minor", 1e-2, "aminor [cm]"),
        ("time_until_disrupt", 1e-3, "time_until_disrupt [ms]"),
    ],
)
def test_a_stated_unit_is_converted(column, divisor, name, clean, tmp_path):
    assert_same(read(saved(tmp_path, scaled(column, divisor, name))), clean)


def test_kelvin_is_a_temperature():
    assert units.factor("K", "eV") == pytest.approx(1 / 11604.5, rel=1e-5)


def test_label_times_take_the_unit_of_the_time(clean, tmp_path):
    path = saved(tmp_path, table().with_columns(pl.col("time", "time_until_disrupt") * 1000))
    assert_same(read(path, columns=["time=[ms]"]), clean)


def test_a_unit_of_another_quantity_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"cannot convert 'MW' to A"):
        read(saved(tmp_path, table().rename({"ip": "ip [MW]"})))


def test_the_column_map_comes_from_flags_or_the_profile(clean, tmp_path):
    path = saved(tmp_path, scaled("ip", 1e3, "amps").rename({"time": "zeit", "shot": "nr"}))
    columns = {
        "ip": {"name": "AMPS", "unit": "kA"},
        "time": {"name": "zeit"},
        "shot": {"name": "nr"},
    }
    assert_same(read(path, profile(columns=columns)), clean)
    assert_same(read(path, columns=["ip=amps[kA]", "time=zeit", "shot=nr"]), clean)
    columns["ip"]["unit"] = "MA"
    assert_same(read(path, profile(columns=columns), columns=["ip=[kA]"]), clean)
    assert_same(read(saved(tmp_path, table()), profile(columns=columns)), clean)


def test_a_file_outranks_the_profile_on_its_own_unit(clean, tmp_path):
    path = saved(tmp_path, scaled("ip", 1e3, "ip [kA]"))
    assert_same(read(path, profile(columns={"ip": {"unit": "MA"}})), clean)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("ip=Ipp", "no such column"),
        ("bt=[T]", "no such column"),
        ("ip", "SIGNAL=COLUMN"),
        ("nu_star=ip", "computed"),
    ],
)
def test_a_flag_that_would_do_nothing_is_refused(flag, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(saved(tmp_path, table()), columns=[flag])


def test_columns_of_equal_standing_need_a_choice(clean, tmp_path):
    path = saved(tmp_path, table().with_columns(Ip=pl.col("ip") / 2))
    with pytest.raises(InputError, match="ip and Ip, are both ip"):
        read(path)
    assert read(path, columns=["ip=Ip"])[0].signals["ip"][0] == clean[0].signals["ip"][0] / 2


@pytest.mark.parametrize("name", ["p_rad", "p_rad [a.u.]"])
def test_a_doubtful_unit_stops_only_the_work_that_uses_it(name, tmp_path):
    archive = open_archive(saved(tmp_path, table().with_columns(pl.lit(1.5).alias(name))))
    assert len(list(archive.shots(signals=["ip"]))) == 2
    with pytest.raises(InputError, match=r"p_rad=p_rad\[M?W\]"):
        archive.shots()


def test_the_noise_of_a_beam_that_was_not_fired_is_not_megawatts(tmp_path):
    rows = table().with_columns(p_oh=5e5, p_nbi=np.resize([2.0, -1.5, 0.5], 60))
    assert read(saved(tmp_path, rows))[0].signals["p_input"][0] == 500_002
    with pytest.raises(InputError, match=r"p_nbi=p_nbi\[MW\]"):
        open_archive(saved(tmp_path, rows.with_columns(p_nbi=2.0))).shots(signals=["p_input"])


def test_a_small_current_is_believed_once_its_unit_is_stated(tmp_path):
    path = saved(tmp_path, scaled("ip", 200))
    with pytest.raises(InputError, match="kA"):
        read(path)
    assert read(path, columns=["ip=[A]"])[0].signals["ip"][0] == pytest.approx(4040, abs=1)


def test_one_odd_file_in_a_folder_is_named(tmp_path, caplog):
    for number in (1, 2, 3):
        rows = table([number]).with_columns(pl.col("ip") / (1e6 if number == 2 else 1))
        saved(tmp_path, rows, f"{number}.csv")
    assert len(read(tmp_path)) == 3
    assert "2.csv: ip runs to" in caplog.text


def test_the_open_density_limit_database(tmp_path):
    rows = {
        "discharge_ID": [1] * 4 + [2] * 4,
        "time": [0.5, 0.51, 0.52, 0.53] * 2,
        "density_limit_phase": [0, 0, 1, 1, 0, 0, 0, 0],
        "density": [1.5] * 8,
        "plasma_current": [0.8] * 8,
        "toroidal_B_field": [5.4] * 8,
        "minor_radius": [0.22] * 8,
        "elongation": [1.6] * 8,
        "triangularity": [0.4] * 8,
    }
    limit, stable = read(saved(tmp_path, rows))
    assert {name: values[0] for name, values in limit.signals.items()} == pytest.approx(
        {"n_e": 1.5e20, "ip": 8e5, "bt": 5.4, "a_minor": 0.22, "kappa": 1.6, "triangularity": 0.4}
    )
    assert (limit.label, stable.label) == (Label(None, "density_limit", 0.52, 0.53), Label())


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("armed", ["no", "TRUE", "", "0"]),
        ("flattop", [0, 1, None, 0]),
        ("time_domain", [1, 2, None, 3]),
    ],
)
def test_arming_comes_from_a_column(column, cells, tmp_path):
    (shot,) = read(saved(tmp_path, {"time": np.arange(4) / 100, "ip": [1e6] * 4, column: cells}))
    assert shot.armed.tolist() == [0, 1, -1, 0]
    assert list(shot.signals) == ["ip"]


def test_no_label_or_feature_passes_as_a_signal(tmp_path):
    rows = table().with_columns(label=1, t_disrupt=0.31, disruption_time=0.31, Greenwald_fraction=1)
    assert set(open_archive(saved(tmp_path, rows)).signals) == {"ip", "n_e", "a_minor"}


@pytest.mark.parametrize(
    ("columns", "signals"),
    [
        (["density(core)", "density (inner)"], ["density_core", "density_inner"]),
        (["chord density(core)"], ["chord_density_core"]),
        (["vloop（V）", "density（core）"], ["vloop", "density_core"]),
        (["sxr(1)", "sxr(12)"], ["sxr_1", "sxr_12"]),
        (["coil [L]", "coil [R]"], ["coil_L", "coil_R"]),
        (["vloop(volt)", "gas (arb)", "q95(efit)"], ["q95", "vloop", "gas"]),
    ],
)
def test_a_bracket_that_is_no_unit_is_part_of_the_name(columns, signals):
    rows = pl.DataFrame({"shot": 1, "time": [0.0, 0.01]} | dict.fromkeys(columns, 3.0))
    assert open_archive(rows).signals == signals


def test_the_column_map_takes_a_name_with_its_bracket():
    rows = pl.DataFrame({"shot": 1, "time": [0.0], "chord(core)": 5e19, "chord(inner)": 3e19})
    (shot,) = open_archive(rows, columns="n_e=chord(inner)").shots()
    assert shot.signals["n_e"].tolist() == [3e19]
