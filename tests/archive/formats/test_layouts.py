"""Tables with spaces between cells, with no header, or with an array in each cell."""

import numpy as np
import polars as pl
import pytest

from rtpredict.archive import open_archive
from rtpredict.archive.inspection import inspect
from rtpredict.spec.shot import Label
from tests.archive.samples import advice, assert_same, read, refusal, saved, table

NAMES = table().columns
NUMBERS = table().to_numpy()


@pytest.mark.parametrize(
    "options",
    [
        {"header": " ".join(NAMES)},
        {"header": " ".join(NAMES), "comments": ""},
        {"header": " ".join(NAMES), "delimiter": ","},
        {"header": " ".join(NAMES), "delimiter": ", "},
        {"header": " ".join(NAMES), "delimiter": "\t"},
        {"header": ", ".join(NAMES)},
        {"header": "The time of each row\n" + "   ".join(NAMES), "fmt": "%30.17e"},
        {"header": " ".join(NAMES) + "\n- s A m^-3 m s"},
        {"header": " ".join(NAMES).replace("n_e", "n_e [1e0 m^-3]").replace("ip", "ip(A)")},
    ],
)
def test_what_numpy_writes_is_read(options, clean, tmp_path):
    np.savetxt(tmp_path / "a.txt", NUMBERS, **options)
    assert_same(read(tmp_path / "a.txt"), clean)


@pytest.mark.parametrize(
    "text",
    [
        " TIME      IP\n 1.0D-02   8.0D+05\n 2.0D-02   9.0D+05\n",
        "% Shot 7\n% time(s)  Ip(kA)\n0.01 800\n% A remark\n0.02 900\n",
        "Time (s)   Plasma current (A)\n0.01   8e5\n0.02   9e5\n",
        "time\t\tip\n0.01\t8e5\n0.02\t9e5\n",
        "shot time ip\n#7 0.01 8e5\n#7 0.02 9e5\n",
    ],
)
def test_columns_that_are_lined_up(text, tmp_path):
    (shot,) = read(saved(tmp_path, text, "7.dat"))
    assert (shot.time.tolist(), shot.signals["ip"].tolist()) == ([0.01, 0.02], [8e5, 9e5])


def test_a_gap_between_spaces_is_refused(tmp_path):
    path = saved(tmp_path, "time  ip   n_e\n0.01  1e6  5e19\n0.02       5e19\n", "7.dat")
    refusal(path, "line 3 has fewer cells")


@pytest.mark.parametrize("delimiter", [" ", ",", "\t", ";"])
def test_the_advice_on_a_file_with_no_header_works(delimiter, tmp_path):
    np.savetxt(tmp_path / "501.txt", NUMBERS[:30, 1:4], delimiter=delimiter)
    (shot,) = read(tmp_path, columns=advice(refusal(tmp_path, "no header line")))
    assert (shot.number, list(shot.signals)) == (501, ["ip"])
    np.testing.assert_array_equal([shot.time, shot.signals["ip"]], NUMBERS[:30, 1:3].T)


def test_a_bad_first_row_is_no_title(tmp_path):
    path = saved(tmp_path, "The current\nabout 0,8e5\n0.01,8e5\n")
    refusal(path, "line 2: column 1 is 'about 0'", columns=["time=1", "ip=2"])


def test_a_file_for_each_signal_by_position(tmp_path):
    for number in (40111, 40112):
        saved(tmp_path, "0,800\n10,810\n", f"{number}/Ip.csv")
        saved(tmp_path, "10,3\n", f"{number}/ne.csv")
    listed = saved(tmp_path, "40111 a 0.01\n40112 b -1\n", "list.txt")
    lines = ["time=1[ms]", "ip=Ip/2[kA]", "n_e=ne/2[1e19 m^-3]", "shot=1", "disruption_time=3"]
    first, second = read(tmp_path, columns=lines, labels=listed)
    assert (first.number, first.label, second.label) == (40111, Label(0.01), Label())
    np.testing.assert_array_equal([*first.signals.values()], [[8e5, 8.1e5], [np.nan, 3e19]])


@pytest.mark.parametrize(
    "text",
    [
        "11   0.300000\n12   -1.000000\n",
        "11,0.3\n12,\n",
        "Shot list\nshot   t_disrupt\n11   0.3\n12\n",
        "# shot t_disrupt [ms] cause\n11 300\n12 nan\n",
    ],
)
def test_a_shot_list_with_spaces_or_no_header(text, tmp_path):
    found = open_archive(table(), labels=saved(tmp_path, text, "list.txt")).labels
    assert found == {11: Label(0.3), 12: Label()}


def test_a_bare_list_of_ones_and_zeros_is_not_taken_as_times(tmp_path):
    listed = saved(tmp_path, "11 1\n12 0\n", "list.txt")
    lines = advice(refusal(table(), "no header line", labels=listed))
    assert open_archive(table(), labels=listed, columns=lines).labels == {12: Label()}


def test_a_row_for_each_shot_with_arrays_in_its_cells(clean, tmp_path):
    rows = table().group_by("shot", maintain_order=True).agg(pl.all())
    assert_same(read(saved(tmp_path, rows, "a.parquet")), clean)
    assert_same(read(rows.to_pandas()), clean)
    assert_same(read(rows.cast({"ip": pl.Array(pl.Float64, 30)})), clean)
    refusal(rows.with_columns(pl.col("ip").list.head(29)), "ip has 29 values, but time has 30")
    refusal(rows.with_columns(pl.col("time").list.first()), "ip holds arrays")


def test_arrays_keep_their_own_times_and_may_be_missing():
    rows = pl.DataFrame(
        {
            "shot": [1, 2],
            "coil_times": [[0.0, 10, 20], [0.0, 10, 20]],
            "coil": [[800.0, 810, 820], [700.0, 710, 720]],
            "efit_times": [[20.0, 30, 40], [20.0, 30, 40]],
            "efit_q95": [None, [3.0, 4, 5]],
        }
    )
    first, second = read(rows, columns=["time=coil_times[ms]", "ip=coil[kA]", "q95=efit_q95"])
    assert np.isnan(first.signals["q95"]).all()
    np.testing.assert_array_equal(second.signals["q95"], [np.nan, np.nan, 3, 4, 5])
    np.testing.assert_array_equal(second.signals["ip"], [7e5, 7.1e5, 7.2e5, np.nan, np.nan])


def test_the_advice_on_a_column_with_no_time_base_works():
    rows = table().drop("time_until_disrupt", "a_minor").rename({"time": "time_ip"})
    shots = read(rows, columns=advice(refusal(rows, "n_e has no time base")))
    np.testing.assert_array_equal(shots[0].signals["n_e"], rows["n_e"][:30])


def test_dates_are_not_plasma_time():
    refusal(table().with_columns(time=pl.datetime(2026, 1, 1)), "time holds dates")


def test_files_that_a_folder_passes_over_are_named(tmp_path):
    saved(tmp_path, table())
    saved(tmp_path, "time ip\n0.01 1e6\n", "13.txt")
    assert "13.txt" in " ".join(inspect(open_archive(tmp_path)).notes)
