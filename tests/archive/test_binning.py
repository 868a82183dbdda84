import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rtpredict.archive import archive as archive_module
from rtpredict.archive import catalogue, open_archive
from rtpredict.archive.formats import dataframes
from rtpredict.archive.heating import input_power
from rtpredict.spec.errors import InputError
from tests.archive.samples import assert_same, read, saved, table

NAN = np.nan


def uneven(seed, shots=(1, 2, 3), usual=100):
    """Rows in no order, at times in no pattern, with holes in every signal."""
    random = np.random.default_rng(seed)
    parts = []
    for shot in shots:
        steps = random.choice([1, 7, 50, usual, 230, 2000], 60, p=[0.2, 0.2, 0.2, 0.2, 0.18, 0.02])
        parts.append({"shot": shot, "time": (np.cumsum(steps) - 500) / 1e4})
        for name in ("ip", "p_ohm", "p_nbi", "p_ech"):
            parts[-1][name] = np.where(random.random(60) < 0.4, NAN, random.uniform(1e5, 2e6, 60))
    return pl.concat(map(pl.DataFrame, parts)).sample(fraction=1, shuffle=True, seed=seed)


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.sampled_from([0.001, 0.01, 0.02]))
def test_a_frame_has_the_newest_sample_since_the_one_before(tmp_path, seed, period):
    data = uneven(seed, usual=130)  # Not at the period, so that no frame is held back.
    for shot in open_archive(saved(tmp_path, data, "a.parquet")).shots(period):
        own = data.filter(shot=shot.number).sort("time")
        assert shot.time[0] - period < own["time"][0] + 1e-9 <= shot.time[0] + 2e-9
        np.testing.assert_allclose(np.diff(shot.time), period)
        expected = np.full(len(shot.time), NAN)
        for time, sample in own.select("time", "ip").iter_rows():
            if sample == sample:
                expected[np.flatnonzero(shot.time >= time - 1e-9)[0]] = sample
        np.testing.assert_array_equal(shot.signals["ip"], expected)


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.floats(0.05, 0.5))
def test_no_frame_depends_on_a_later_sample(tmp_path, seed, cut):
    data = uneven(seed, [1])
    early = data.filter(pl.col("time") <= max(cut, data["time"].sort()[20]))
    (whole,), (part,) = (read(saved(tmp_path, each, "a.parquet")) for each in (data, early))
    count = (part.time <= early["time"].max()).sum()
    for name, values in part.signals.items():
        np.testing.assert_array_equal(values[:count], whole.signals[name][:count], name)


@pytest.mark.parametrize("seed", range(5))
def test_no_frame_depends_on_what_else_is_read_or_how(seed, tmp_path, monkeypatch):
    path = saved(tmp_path, uneven(seed), "a.parquet")
    whole = read(path)
    for shot in whole:
        (alone,) = open_archive(path, shots=[shot.number]).shots(signals=["p_input"])
        assert list(alone.signals) == ["p_input"]
        np.testing.assert_array_equal(alone.time, shot.time)
        np.testing.assert_array_equal(alone.signals["p_input"], shot.signals["p_input"])
    assert_same(read(path, shots=[1, 3]), whole[::2], rtol=0)
    monkeypatch.setattr(dataframes, "PIECE_CELLS", 300)
    monkeypatch.setattr(catalogue, "MEMORY_BYTES", 2000)
    monkeypatch.setattr(archive_module, "BATCH_CELLS", 900)
    assert_same(read(path), whole, rtol=0)


@pytest.mark.parametrize("rate", [20, 60, 100, 1000, 50_000])
@pytest.mark.parametrize("start", [-0.2, 60])
def test_every_rate_keeps_its_samples_single_and_in_the_past(rate, start, tmp_path):
    time = start + np.arange(rate) / rate
    (shot,) = read(saved(tmp_path, {"time": time, "clock": time}, "a.parquet"))
    age = (shot.time - shot.signals["clock"])[~np.isnan(shot.signals["clock"])]
    assert len(age) == min(rate, 101)
    assert -1e-9 <= age.min() <= age.max() < 0.01


@pytest.mark.parametrize(
    "header",
    ["time_ip,ip,t_ne,n_e", "ip_time,ip,n_e_time,n_e", "time,ip,time,n_e", "time,ip,time.1,n_e"],
)
def test_columns_may_have_their_own_time_bases(header, tmp_path):
    body = "0.01,1e6,0.015,1e19\n0.02,2e6,0.04,2e19\n0.03,3e6,,\n"
    (shot,) = read(saved(tmp_path, f"{header}\n{body}"))
    np.testing.assert_array_equal(shot.signals["ip"], [1e6, 2e6, 3e6, NAN])
    np.testing.assert_array_equal(shot.signals["n_e"], [NAN, 1e19, NAN, 2e19])


def test_jitter_loses_no_sample_and_uses_none_early(tmp_path):
    time = np.arange(200) / 100 + np.append(0, np.random.default_rng(0).uniform(-3e-4, 3e-4, 199))
    rows = pl.DataFrame({"time": time, "clock": time})
    (shot,) = read(saved(tmp_path, rows, "a.parquet"))
    np.testing.assert_array_equal(shot.signals["clock"], time)
    np.testing.assert_allclose(shot.time, np.maximum(time, np.arange(200) / 100), atol=2e-6)
    for count in range(1, 20):
        (part,) = read(saved(tmp_path, rows[:count], "a.parquet"))
        np.testing.assert_array_equal(part.time, shot.time[:count])


def test_repeated_rows_must_agree(clean, tmp_path):
    assert_same(read(saved(tmp_path, pl.concat([table(), table()]))), clean)
    with pytest.raises(InputError, match=r"two values of ip at 0\.01 s.*columns='shot="):
        read(saved(tmp_path, table().drop("shot", "time_until_disrupt")))


def test_a_stray_time_is_refused_before_it_makes_frames(tmp_path):
    path = saved(tmp_path, table().write_csv().replace("11,0.3,", "11,1.7e9,"))
    with pytest.raises(InputError, match=r"shot 11 runs from 0\.01 to 1\.7e\+09 s"):
        open_archive(path)


def test_thomson_points_join_the_other_signals(tmp_path):
    rho = np.array([0.8, 0.88, 0.93, 1.0])
    slices = [
        {"time": time, "psi_n": rho[cut:] ** 2, "ne": 1e20 * (1.1 - rho[cut:]), "Te [keV]": 0.3}
        for time, cut in [(0.015, 0), (0.032, 2), (0.05, 1)]
    ]
    saved(tmp_path, pl.concat(map(pl.DataFrame, slices)).with_row_index("channel"), "ts_7.csv")
    saved(tmp_path, table([7], rows=5))
    (shot,) = read(tmp_path)
    assert set(shot.signals) == {"ip", "n_e", "a_minor", "n_edge", "t_edge"}
    np.testing.assert_array_equal(shot.signals["n_e"], table([7], rows=5)["n_e"])
    np.testing.assert_allclose(shot.signals["n_edge"], [NAN, 2e19, NAN, NAN, 1.85e19])
    np.testing.assert_allclose(shot.signals["t_edge"], [NAN, 300, NAN, NAN, 300])


def summed(**parts):
    count = len(parts["p_ohm"])
    arrays = {name: np.array(values, float) for name, values in parts.items()}
    return input_power(arrays, np.zeros(count, int), 0.025)


def test_heating_that_has_not_begun_or_was_switched_off_is_zero():
    power = summed(p_ohm=[100] * 8, p_nbi=[NAN, NAN, 500, 1, NAN, NAN, NAN, NAN])
    np.testing.assert_array_equal(power, [100, 100, 600, 101, NAN, NAN, 100, 100])


def test_heating_whose_record_fails_while_it_is_on_is_missing():
    np.testing.assert_array_equal(summed(p_ohm=[1] * 6, p_nbi=[5] + [NAN] * 5), [6] + [NAN] * 5)


def test_no_sample_of_a_part_enters_two_sums():
    power = summed(
        p_ohm=[1, 2, 3, 4, 5, 6],
        p_nbi=[10, NAN, 20, NAN, 30, NAN],
        p_lh=[100, 200, NAN, 300, NAN, 400],
    )
    np.testing.assert_array_equal(power, [111, NAN, 223, NAN, 335, NAN])


def test_auxiliary_power_alone_is_not_the_input_power(tmp_path):
    assert "p_input" not in open_archive(saved(tmp_path, table().with_columns(p_nbi=1e6))).signals


def test_a_total_of_auxiliary_power_is_not_counted_twice(tmp_path):
    path = saved(tmp_path, table().with_columns(p_oh=1e5, p_nbi=1e6, p_aux=3e6))
    assert set(read(path)[0].signals["p_input"]) == {3.1e6}


def test_files_that_do_not_fit_in_memory_are_read_again(tmp_path, monkeypatch):
    paths = [saved(tmp_path, table([number]), f"{number}.csv") for number in range(1, 9)]
    whole = read(tmp_path)
    monkeypatch.setattr(catalogue, "MEMORY_BYTES", 2000)
    assert_same(read(tmp_path), whole, rtol=0)
    archive = open_archive(tmp_path)
    paths[-1].write_text("time,ip\n0,1e6\n")
    with pytest.raises(InputError, match=r"8\.csv has changed while it was being read"):
        list(archive.shots())
