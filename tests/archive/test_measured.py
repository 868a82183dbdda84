"""Public measured shots, read as they are."""

import numpy as np
import polars as pl
import pytest

from rtpredict.archive import open_archive
from rtpredict.engine import Engine
from rtpredict.spec.errors import InputError
from tests.archive.samples import read


@pytest.mark.parametrize(
    ("name", "shots", "disruptive"),
    [
        ("mast.parquet", 562, 471),
        ("cmod_random100.csv", 100, 45),
        ("cmod_flattop10.csv", 10, 8),
        ("cmod_1101201019.csv", 1, 1),
    ],
)
def test_every_shot_is_labelled_and_runs(measured, name, shots, disruptive):
    found = read(measured / name)
    assert len(found) == shots
    assert sum(shot.label.disruption_time is not None for shot in found) == disruptive
    engine = Engine.load("cmod", "greenwald")
    scored = [np.isfinite(engine.run(shot).scores["greenwald"]).any() for shot in found]
    assert np.mean(scored) > 0.95


def test_mast_heating_is_summed_and_its_flat_top_arms(measured):
    rows = pl.read_parquet(measured / "mast.parquet").filter(shot=11766)[1::2]
    (shot,) = read(measured / "mast.parquet", shots=[11766])
    count = len(rows)
    np.testing.assert_allclose(shot.time[:count], rows["time"])
    np.testing.assert_allclose(shot.signals["p_input"][:count], rows["p_ohm"] + rows["p_nbi"], 1e-6)
    np.testing.assert_array_equal(shot.armed[:count], rows["flattop"])


def test_a_disruption_warning_table(measured):
    (shot,) = read(measured / "cmod_1101201019.csv")
    assert shot.label.disruption_time == pytest.approx(1.1195, abs=1e-6)
    assert shot.time[:3].tolist() == [0.06, 0.07, 0.08]
    np.testing.assert_array_equal(shot.signals["ip"][:3], [-360821.96875, np.nan, -488112.25])
    assert shot.signals["p_input"][0] == pytest.approx(834988.625 + 95.5633)


def test_thomson_points_agree_with_a_plain_integral(measured):
    path = measured / "cmod_thomson_1091016033.csv"
    (shot,) = read(path)
    assert (set(shot.signals), shot.label) == ({"n_edge", "t_edge"}, None)
    band, used = np.linspace(0.85, 0.95, 2001), 0
    for (time,), points in pl.read_csv(path).drop_nulls("t_e").sort("psi_norm").group_by("time"):
        profile = np.interp(band, points["psi_norm"].sqrt(), points["t_e"], np.nan, np.nan)
        enough = np.isfinite(profile).mean() >= 0.5
        found = shot.signals["t_edge"][shot.time.searchsorted(time)]
        assert found == pytest.approx(np.nanmean(profile) if enough else np.nan, 1e-3, nan_ok=True)
        used += enough
    assert used > 50


def test_single_slices_lack_a_time(measured):
    with pytest.raises(InputError, match="no time column"):
        open_archive(measured / "edge_slices.csv")
