"""Each format, written by its own library, gives the same shots as a plain CSV file."""

import sys
from dataclasses import replace

import h5py
import numpy as np
import polars as pl
import pytest
import xarray

from rtpredict.archive import open_archive
from rtpredict.archive.formats import arrays
from rtpredict.archive.formats import table as limits
from rtpredict.spec.errors import InputError
from rtpredict.spec.shot import Label
from tests.archive.samples import assert_same, read, saved, table

COLUMNS = {name: table()[name].to_numpy() for name in table().columns}
SIGNALS = ["ip", "n_e", "a_minor", "time_until_disrupt"]
ONE = table([11])


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(arrays, "PIECE_CELLS", 100)


def test_a_folder_of_files_named_for_their_shots(clean, tmp_path):
    saved(tmp_path, table().filter(shot=11).drop("shot"), "d3d_shot11_v2.csv")
    saved(tmp_path, table().filter(shot=12).drop("shot"), "more/shot=12/part-0.parquet")
    saved(tmp_path, "Notes", "README.txt")
    saved(tmp_path, "A draft", ".shots.csv")
    assert_same(read([tmp_path, tmp_path / "more"]), clean)


def test_a_folder_for_each_shot_with_a_file_for_each_diagnostic(clean, tmp_path):
    for (number,), rows in table().group_by("shot"):
        saved(tmp_path, rows.select("time", "ip", "time_until_disrupt"), f"{number}/magnetics.csv")
        saved(tmp_path, rows.select("time", "n_e", "a_minor"), f"{number}/q95.csv")
    assert_same(read(tmp_path), clean)


def test_a_shot_may_be_split_between_files(clean, tmp_path):
    for part in range(2):
        saved(tmp_path, table().gather_every(2, part), f"part-{part}.parquet")
    assert_same(read(tmp_path), clean)


def test_two_files_that_give_one_signal_need_a_choice(clean, tmp_path):
    saved(tmp_path, table(), "magnetics.csv")
    saved(tmp_path, table().select("shot", "time", pl.col("ip") * 0.9), "efit.csv")
    with pytest.raises(InputError, match=r"efit\.csv and .*magnetics\.csv both give ip"):
        read(tmp_path)
    assert_same(read(tmp_path, columns=["ip=magnetics/ip"]), clean)


def test_two_shots_without_numbers_are_not_mixed(tmp_path):
    saved(tmp_path, ONE.drop("shot"), "before.csv")
    saved(tmp_path, ONE.drop("shot").with_columns(pl.col("time") + 0.005), "after.csv")
    with pytest.raises(InputError, match="number in its file's name"):
        read(tmp_path)


def test_parquet_durations_are_times(clean, tmp_path):
    rows = table().with_columns(time=pl.duration(microseconds=(pl.col("time") * 1e6).round()))
    assert_same(read(saved(tmp_path, rows, "a.parquet")), clean)


def test_a_shot_number_that_float32_has_rounded_is_refused(tmp_path):
    rows = table([1150805012, 1150805013]).cast({"shot": pl.Float32})
    with pytest.raises(InputError, match="lost digits"):
        read(saved(tmp_path, rows, "a.parquet"))


def test_disruption_py_netcdf(clean, tmp_path):
    units = {"ip": "A", "n_e": "m^-3", "a_minor": "m", "time_until_disrupt": "s"}
    xarray.Dataset(
        {name: ("idx", COLUMNS[name].astype("f4"), {"units": units[name]}) for name in SIGNALS},
        coords={"shot": ("idx", COLUMNS["shot"]), "time": ("idx", COLUMNS["time"].astype("f4"))},
        attrs={"tokamak": "CMOD", "time": "2026-01-01"},
    ).rename(a_minor="aminor").to_netcdf(tmp_path / "a.nc")
    assert_same(read(tmp_path / "a.nc"), clean, rtol=1e-6)


def test_netcdf_with_a_grid_of_shots_and_a_profile(clean, tmp_path):
    grid = {name: (("shot", "time"), COLUMNS[name].reshape(2, -1)) for name in SIGNALS[:3]}
    grid["ip"] = (("time", "shot"), COLUMNS["ip"].reshape(2, -1).T / 1e6, {"units": "MA"})
    xarray.Dataset(
        grid
        | {
            "disruption_time": ("shot", [0.31, np.nan], {"units": "s"}),
            "cause": ("shot", ["VDE", ""]),
            "te": (("shot", "ts", "rho"), np.tile([300.0, 200, 100], (2, 2, 1))),
            "camera": (("time", "pixel"), np.ones((30, 4))),
        },
        coords={
            "shot": [11, 12],
            "time": ("time", ONE["time"] * 1e3, {"units": "ms"}),
            "ts": ("ts", [0.1, 0.2], {"units": "s"}),
            "rho": [0.8, 0.9, 1.0],
        },
    ).to_netcdf(tmp_path / "a.nc")
    shots = read(tmp_path / "a.nc")
    for shot in shots:
        edge = shot.signals.pop("t_edge")
        assert shot.time[~np.isnan(edge)].tolist() == [0.1, 0.2]
        assert np.nanmax(edge) == pytest.approx(200)
    assert_same(shots, [replace(clean[0], label=Label(0.31, "VDE")), clean[1]])


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("version", [2, 3])
def test_fair_mast_zarr(version, tmp_path):
    fast, slow = np.arange(1, 401) * 2.5e-4, np.arange(1, 6) * 0.02
    groups = {
        "summary": (
            fast,
            {"ip": 8e5, "line_average_n_e": 3e19, "power_nbi": 2e6, "power_ohm": 5e5},
        ),
        "equilibrium": (
            slow,
            {"beta_tor_normal": 2, "minor_radius": 0.6, "bvac_rmag": -0.5, "ip": 7e5},
        ),
        "magnetics": (fast - 1, {"ip": 9e5}),
    }
    store = tmp_path / "30420.zarr"
    for group, (time, levels) in groups.items():
        data = {name: ("time", np.full(len(time), level)) for name, level in levels.items()}
        data["psi"] = (("time", "major_radius"), np.ones((len(time), 3)))
        coords = {"time": time, "major_radius": [0.5, 1, 1.5]}
        xarray.Dataset(data, coords).to_zarr(store, group=group, zarr_format=version, mode="a")
    (shot,) = read(tmp_path)
    assert (shot.number, shot.label, len(shot.time)) == (30420, None, 10)
    assert {name: values[-1] for name, values in shot.signals.items()} == {
        **{"ip": 8e5, "n_e": 3e19, "p_nbi": 2e6, "p_ohm": 5e5, "p_input": 2.5e6},
        **{"beta_n": 2, "a_minor": 0.6, "bt": -0.5},
    }
    assert np.isnan(shot.signals["a_minor"][::2]).all()
    assert read(store, columns=["ip=magnetics/ip"])[0].signals["ip"][0] == 9e5


def flat(file):
    file.update(COLUMNS)
    file["up"] = file["/"]


def matlab(file):
    file.update({name: values[None, :] for name, values in COLUMNS.items()})


def records(file):
    file["rows"] = table().to_numpy(structured=True)


def by_shot(file):
    for (number,), rows in table().group_by("shot"):
        group = file.create_group(f"shot_{number}")
        group.update({name: rows[name].to_numpy() for name in ("time", "n_e", "a_minor")})
        group["ip"] = (rows["ip"].to_numpy() / 1e3).astype(">f8")
        group["ip"].attrs["units"] = np.bytes_("kA")
        group.attrs["disruption_time"] = 0.31 if number == 11 else np.nan


def by_signal(file):
    for (number,), rows in table().group_by("shot"):
        for name in SIGNALS:
            file[f"{number}/{name}/time"] = rows["time"].to_numpy()
            file[f"{number}/{name}/data"] = rows[name].to_numpy()


def own_clocks(file):
    for (number,), rows in table().group_by("shot"):
        group = file.create_group("first" if number == 11 else "second")
        group.attrs["shot"] = number
        group.update({name: rows[name].to_numpy() for name in ["time", *SIGNALS[1:]]})
        group["ip"], group["time_ip"] = rows["ip"].to_numpy()[::-1], rows["time"].to_numpy()[::-1]


@pytest.mark.parametrize("layout", [flat, matlab, records, by_shot, by_signal, own_clocks])
def test_hdf5(layout, clean, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        layout(file)
    assert_same(read(tmp_path / "a.h5"), clean)


@pytest.mark.filterwarnings("ignore:serializing objects with pickle")
def test_hdf5_from_pandas(clean, tmp_path):
    frame = table().to_pandas()
    for name, layout in {"a": frame, "b": frame.set_index("time")}.items():
        layout.to_hdf(tmp_path / f"{name}.h5", key="shots")
        assert_same(read(tmp_path / f"{name}.h5"), clean)
    frame.to_hdf(tmp_path / "c.h5", key="shots", format="table")
    with pytest.raises(InputError, match="to_parquet"):
        read(tmp_path / "c.h5")


@pytest.mark.parametrize(
    ("backend", "version"), [("netcdf", None), ("hdf5", None), ("netcdf", "3.39.0")]
)
def test_imas_summary(backend, version, tmp_path):
    import imas

    from rtpredict.archive.formats.layouts import SUMMARY_NODES

    nodes = {name: f"{path}/value" for path, name in SUMMARY_NODES.items()}

    summary = imas.IDSFactory(version).summary()
    summary.ids_properties.homogeneous_time = 1
    summary.time = ONE["time"].to_numpy()
    levels = {"ip": -8e5, "b0": 2.5, "q_95": -3.5, "beta_tor_norm": 1.5, "energy_mhd": 4e5}
    levels |= {
        "li" if version else "li_3": 1.1,
        "power_ohm": 1e5,
        "power_nbi": 5e6,
        "power_ec": 1e6,
    }
    levels |= {"power_radiated": 2e6, "n_e": 5e19, "minor_radius": 0.5, "elongation": 1.7}
    for name, level in levels.items():
        summary[nodes[name]] = np.append(imas.ids_defs.EMPTY_FLOAT, np.full(29, level))
    summary.global_quantities.r0.value = 1.65
    summary.disruption.time.value = 0.31
    path = tmp_path / ("41570.nc" if backend == "netcdf" else "41570")
    uri = str(path) if backend == "netcdf" else f"imas:hdf5?path={path}"
    with imas.DBEntry(uri, "w", dd_version=version) as entry:
        entry.put(summary)
    if not version:
        assert all(summary.metadata[nodes[name]] for name in nodes.keys() - {"li", "li_mhd"})

    (shot,) = read(path)
    assert (shot.number, shot.label) == (41570, Label(0.31))
    assert np.isnan(shot.signals["ip"][0])
    assert {name: values[1] for name, values in shot.signals.items()} == {
        **{"ip": -8e5, "bt": 2.5, "r_major": 1.65, "q95": -3.5, "li": 1.1, "beta_n": 1.5},
        **{"wmhd": 4e5, "p_ohm": 1e5, "p_nbi": 5e6, "p_ech": 1e6, "p_input": 6.1e6},
        **{"p_rad": 2e6, "n_e": 5e19, "a_minor": 0.5, "kappa": 1.7},
    }


@pytest.mark.parametrize(
    ("name", "library", "extra"),
    [
        ("a.nc", "xarray", "netcdf"),
        ("a.h5", "h5py", "hdf5"),
        ("a.zarr/zarr.json", "zarr", "zarr"),
        ("entry/master.h5", "imas", "imas"),
    ],
)
def test_a_missing_library_gets_its_install_command(name, library, extra, tmp_path, monkeypatch):
    saved(tmp_path, "", name)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(InputError, match=rf"pip install 'rtpredict\[{extra}\]'"):
        read(tmp_path)


@pytest.mark.parametrize(
    "name",
    [
        "a.parquet",
        "a.nc",
        "a.h5",
        "a.csv.gz",
        "a.zarr/zarr.json",
        "a/master.h5",
        "a.rtrec",
        "a.xlsx",
    ],
)
def test_a_damaged_or_unknown_file_is_named(name, tmp_path):
    saved(tmp_path, "This is not what its name says.\n", name)
    with pytest.raises(InputError, match=name.split("/")[0]):
        read(tmp_path / name.split("/")[0])


def test_a_dead_link_in_a_folder_is_named(tmp_path):
    (tmp_path / "a.csv").symlink_to("gone.csv")
    with pytest.raises(InputError, match=r"a\.csv: the link leads to no file"):
        read(tmp_path)


def test_an_archive_past_a_limit_is_refused_unread(tmp_path, monkeypatch):
    with (tmp_path / "a.csv").open("wb") as file:
        file.truncate(limits.MAX_BYTES + 1)
    with pytest.raises(InputError, match="the limit is 100 GB"):
        open_archive(tmp_path / "a.csv")
    monkeypatch.setattr(limits, "MAX_ROWS", 59)
    with pytest.raises(InputError, match="60 rows, and the limit is 59"):
        open_archive(saved(tmp_path, table(), "a.parquet"))
