"""An array is known by its whole path, and has the time base that its source states."""

import shutil

import h5py
import numpy as np
import pytest
import xarray

from rtpredict.archive import open_archive
from rtpredict.archive.inspection import inspect
from rtpredict.spec.shot import Label
from tests.archive.samples import advice, read, refusal

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")

TIME = np.arange(30) / 100
IP, DENSITY = 8e5 + np.arange(30), 5e19 + 1e17 * np.arange(30)


@pytest.fixture
def hdf5(tmp_path):
    def write(arrays, attributes=None, name="501.h5"):
        with h5py.File(tmp_path / name, "w") as file:
            file.update(arrays)
            for place, values in (attributes or {}).items():
                file[place].attrs.update(values)
        return tmp_path / name

    return write


def begins(shot, name):
    return shot.time[~np.isnan(shot.signals[name])][0]


@pytest.mark.parametrize(
    "arrays",
    [
        {"n_e/data": DENSITY, "n_e/time": TIME[1:]},
        {"n_e": DENSITY, "time_n_e": TIME[1:]},
        {"laser/n_e": DENSITY, "laser/time": TIME[1:]},
    ],
)
def test_a_signal_never_borrows_a_clock_of_the_right_length(arrays, hdf5):
    refusal(hdf5({"time": TIME, "ip": IP} | arrays), "n_e has 30 values, but its time base .* 29")


@pytest.mark.parametrize(
    "arrays",
    [
        {"n_e/data": DENSITY, "n_e/t": TIME + 0.3},
        {"n_e": DENSITY, "t_ne": TIME + 0.3},
        {"density": DENSITY, "density_times": TIME + 0.3},
        {"laser/n_e": DENSITY, "laser/time/data": TIME + 0.3},
        {"laser/n_e": DENSITY, "laser/timebase": TIME + 0.3},
        {"laser/n_e": DENSITY, "laser/laser_time": TIME + 0.3},
        {"n_e/data": DENSITY, "n_e/dim0": TIME + 0.3},
        {"n_e/zdata": DENSITY, "n_e/xdata": TIME + 0.3},
        {"n_e/data": DENSITY, "n_e/start_time": 0.3, "n_e/sample_rate": 100},
        {"data/n_e": DENSITY, "times/n_e": TIME + 0.3},
    ],
)
def test_its_own_clock_wins_over_another_as_long(arrays, hdf5):
    (shot,) = read(hdf5({"time": TIME, "ip": IP} | arrays))
    assert (begins(shot, "ip"), begins(shot, "n_e")) == (0, 0.3)


def test_a_clock_that_only_its_length_links_must_be_named(hdf5):
    path = hdf5({"time": TIME, "ip": IP, "time_laser": TIME[:9] + 0.1, "n_e": DENSITY[:9]})
    (shot,) = read(path, columns=advice(refusal(path, "n_e has 9 values")))
    assert (begins(shot, "ip"), begins(shot, "n_e")) == (0, 0.1)


def test_a_clock_that_nothing_links_is_named(hdf5, caplog):
    path = hdf5({"time": TIME, "ip": IP, "time_laser": TIME + 0.3, "n_e": DENSITY})
    read(path)
    lines = [line.replace("SIGNAL", "n_e") for line in advice(caplog.text)]
    assert begins(read(path, columns=lines)[0], "n_e") == 0.3


def test_groups_are_told_apart_by_their_names(hdf5):
    arrays = {"time": TIME, "ip": IP, "pf1/current": IP, "pf2/current": IP}
    path = hdf5({f"JET_{n}/{name}": v for n in (92436, 92437) for name, v in arrays.items()})
    archive = open_archive(path)
    assert (archive.numbers, archive.signals) == (
        [92436, 92437],
        ["ip", "pf1_current", "pf2_current"],
    )


def test_a_dimension_scale_is_a_clock(hdf5):
    path = hdf5({"time": TIME, "ip": IP, "laser_time": TIME + 0.3, "n_e": DENSITY})
    with h5py.File(path, "a") as file:
        file["laser_time"].make_scale()
        file["n_e"].dims[0].attach_scale(file["laser_time"])
    assert begins(read(path)[0], "n_e") == 0.3


def test_arrays_with_no_clock_are_named(hdf5):
    refusal(hdf5({"ip": IP, "n_e": DENSITY}), "no signal has a time base, among ip, n_e")


@pytest.mark.parametrize(("disrupts", "label"), [(1, Label(0.29)), (0, Label())])
def test_a_start_time_and_a_rate_are_a_clock(disrupts, label, hdf5):
    path = hdf5(
        {"data/ip": IP, "data/n_e": DENSITY[:9], "meta/ip": True}
        | {"meta/IsDisrupt": disrupts, "meta/DownTime": 0.29, "meta/StartTime": 0.0},
        {
            "data/ip": {"StartTime": 0.0, "SampleRate": 100},
            "data/n_e": {"StartTime": 0.1, "SampleRate": 50},
        },
    )
    (shot,) = read(path)
    np.testing.assert_array_equal([shot.time, shot.signals["ip"]], [TIME, IP])
    np.testing.assert_array_equal(shot.signals["n_e"][10:28:2], DENSITY[:9])
    assert shot.label == label


def test_a_group_may_state_the_start_and_the_step(hdf5):
    (shot,) = read(hdf5({"fast/ip": IP}, {"/": {"t0": -0.1, "dt": 0.01}}))
    np.testing.assert_allclose(shot.time, TIME - 0.1, atol=1e-9)


SUMMARY = {
    "summary/time": TIME,
    "summary/global_quantities/ip/value": IP,
    "summary/global_quantities/ip/value_error_upper": IP / 100,
    "summary/global_quantities/power_ohm/value": np.full(30, 1e6),
    "summary/local/separatrix/n_e/value": DENSITY / 5,
    "summary/volume_average/n_e/value": DENSITY / 2,
    "summary/heating_current_drive/nbi/0/power/value": np.full(30, 2e6),
    "summary/heating_current_drive/nbi/1/power/value": np.full(30, 3e6),
    "summary/disruption/time/value": 0.29,
    "equilibrium/time_slice/0/global_quantities/ip": 7e5,
    "dataset_description/data_entry/pulse": 92436,
}


def test_an_imas_tree_is_read_by_its_paths(hdf5):
    archive = open_archive(hdf5(SUMMARY))
    (shot,) = archive.shots()
    assert (shot.number, shot.label) == (92436, Label(0.29))
    assert {name: values[0] for name, values in shot.signals.items()} == {
        **{"ip": 8e5, "p_ohm": 1e6, "p_nbi": 5e6, "p_input": 6e6}
    }
    assert "summary/local/separatrix/n_e" in " ".join(inspect(archive).notes)


@pytest.mark.parametrize(
    ("line", "share"),
    [
        ([], 1),
        ("n_e=summary/line_average/n_e", 1),
        ("n_e=volume_average/n_e", 0.5),
        ("n_e=summary/volume_average/n_e/value", 0.5),
        ("n_e=501/summary/volume_average/n_e/n_e", 0.5),
    ],
)
def test_the_line_average_wins_unless_a_path_is_given(line, share, hdf5):
    path = hdf5(SUMMARY | {"summary/line_average/n_e/value": DENSITY})
    np.testing.assert_array_equal(read(path, columns=line)[0].signals["n_e"], share * DENSITY)


@pytest.mark.parametrize("group", ["data", "shot_7", "interferometer", "line_average"])
def test_a_density_is_the_line_average_where_its_group_leaves_no_doubt(group, hdf5, caplog):
    (shot,) = read(hdf5({f"{group}/time": TIME, f"{group}/ip": IP, f"{group}/n_e": DENSITY}))
    assert "n_e" in shot.signals and "line-averaged" not in caplog.text


def test_a_density_in_an_unknown_group_is_questioned_until_it_is_named(hdf5, caplog):
    path = hdf5({"time": TIME, "ip": IP, "lithium_beam/n_e": DENSITY})
    read(path)
    assert "lithium_beam/n_e is taken as the line-averaged density" in caplog.text
    confirm, rename = advice(caplog.text)
    caplog.clear()
    assert read(path, columns=[confirm])[0].signals.keys() == {"ip", "n_e"}
    assert read(path, columns=[rename])[0].signals.keys() == {"ip", "n_local"}
    assert not caplog.text


def test_a_group_can_make_a_signal_another_quantity(hdf5, caplog):
    arrays = {"time": TIME, "magnetics/ip": IP, "reference/ip": IP + 1, "divertor/n_e": DENSITY}
    (shot,) = read(hdf5(arrays | {"edge/n_e": DENSITY / 2, "channels/1/data": IP}))
    assert {name: values[0] for name, values in shot.signals.items()} == {
        **{"ip": 8e5, "ip_reference": 8e5 + 1, "n_edge": 2.5e19, "divertor_n_e": 5e19}
    }
    assert "not read: divertor/n_e as n_e" in caplog.text


@pytest.mark.parametrize(
    "other",
    [
        {"efit/ip": IP / 2},
        {"efit/ip": IP / 2, "efit/time": TIME},
        {"efit/ip/data": IP / 2, "efit/ip/time": TIME},
    ],
)
def test_the_advice_on_two_groups_with_one_signal_works(other, hdf5):
    path = hdf5({"time": TIME, "ip": IP} | other)
    lines = advice(refusal(path, "both"))
    found = {line: read(path, columns=line)[0].signals["ip"][0] for line in lines}
    assert found and found.items() <= {"ip=efit/ip": 4e5, "ip=/ip": 8e5}.items()


def profiles(path, core):
    rho = np.linspace(0, 1, 21)
    over = {"T_e": core * (1.01 - rho), "n_e": 1e20 * (1.3 - rho), "elongation": 1.5 + rho / 5}
    groups = {
        "/": xarray.Dataset(coords={"time": TIME, "rho_norm": rho}),
        "scalars": xarray.Dataset({"Ip": ("time", IP)}),
        "core_profiles": xarray.Dataset(
            {name: (("time", "rho_norm"), np.tile(row, (30, 1))) for name, row in over.items()}
        ),
    }
    xarray.DataTree.from_dict(groups).to_netcdf(path)
    return path


@pytest.mark.parametrize("core", [0.8, 20, 45])
def test_a_profile_in_kev_is_asked_about(core, tmp_path, caplog):
    path = profiles(tmp_path / "7.nc", core)
    (shot,) = read(path, columns=advice(refusal(path, "Is it in keV")))
    assert shot.signals.keys() == {"ip", "n_edge", "t_edge"}
    assert shot.signals["t_edge"][0] == pytest.approx(110 * core)
    assert "not read: core_profiles/elongation" in caplog.text


def store(folder, number, version=2, **groups):
    path = folder / f"{number}.zarr"
    for name, arrays in ({"summary": {"ip": IP}} | groups).items():
        dataset = xarray.Dataset({n: ("time", values) for n, values in arrays.items()})
        dataset.assign_coords(time=TIME).to_zarr(path, group=name, zarr_format=version, mode="a")
    return path


@pytest.mark.parametrize("version", [2, 3])
def test_a_store_without_its_root_is_named_by_its_folder(version, tmp_path):
    for number in (30001, 30002):
        for file in store(tmp_path, number, version).iterdir():
            if file.is_file():
                file.unlink()
    assert open_archive(tmp_path).numbers == [30001, 30002]
    assert open_archive(tmp_path / "30002.zarr" / "summary").numbers == [30002]


def test_a_cut_chunk_is_named(tmp_path):
    chunk = store(tmp_path, 502) / "summary" / "ip" / "0"
    chunk.write_bytes(chunk.read_bytes()[:20])
    refusal(tmp_path, r"502\.zarr, array summary/ip: cannot be read .* is it whole")


def test_fair_mast_gives_the_stored_energy_and_the_usual_names(tmp_path):
    level = np.ones(30)
    fit = {"wmhd": 1e5 * level, "beta_pol": level / 2, "triangularity_lower": level / 4}
    schedule = {"i_plasma": IP + 1, "n_e_line": DENSITY}
    path = store(tmp_path, 30420, equilibrium=fit, pulse_schedule=schedule)
    first = {name: values[0] for name, values in read(path)[0].signals.items()}
    assert first == {
        **{"ip": 8e5, "ip_reference": 8e5 + 1, "w_diamagnetic": 1e5},
        **{"beta_pol": 0.5, "beta_p": 0.5, "triangularity_lower": 0.25, "tribot": 0.25},
    }
    shutil.rmtree(path)
    store(tmp_path, 30420, equilibrium=fit | {"plasma_energy": 4e4 * level})
    for source in (path, xarray.open_zarr(path, group="equilibrium").to_dataframe()):
        assert read(source)[0].signals["wmhd"][0] == 4e4
    assert read(path, columns="wmhd=equilibrium/wmhd")[0].signals["wmhd"][0] == 1e5


@pytest.mark.parametrize(("machine", "name"), [("MAST", "w_diamagnetic"), ("CMOD", "wmhd")])
def test_disruption_pys_wmhd_is_diamagnetic_on_mast(machine, name):
    coords = {"time": ("idx", TIME), "shot": ("idx", np.full(30, 7))}
    dataset = xarray.Dataset({"wmhd": ("idx", IP / 10)}, coords, {"tokamak": machine})
    assert open_archive(dataset).signals == [name]


def test_imas_entries_take_their_pulse_from_the_folder_and_count_launched_power(tmp_path):
    import imas

    summary = imas.IDSFactory("3.39.0").summary()
    summary.ids_properties.homogeneous_time = 1
    summary.time = TIME
    summary.global_quantities.power_ohm.value = np.full(30, 8e5)
    summary.global_quantities.li_mhd.value = np.full(30, 1.1)
    summary.heating_current_drive.power_launched_nbi.value = np.full(30, 3e6)
    summary.heating_current_drive.power_launched_ec.value = np.full(30, 9e6)
    summary.heating_current_drive.power_ec.value = np.full(30, 1e6)
    for pulse in (92436, 92437):
        uri = f"imas:hdf5?path={tmp_path}/imasdb/test/3/{pulse}/1"
        with imas.DBEntry(uri, "w", dd_version="3.39.0") as entry:
            entry.put(summary)
    shots = read([tmp_path / "imasdb"])
    assert [shot.number for shot in shots] == [92436, 92437]
    for shot in (shots[0], *read(imas.util.to_xarray(summary))):
        assert (shot.signals["p_input"][0], shot.signals["li"][0]) == (4.8e6, 1.1)
