import numpy as np
import pytest

from rtpredict.physics.edge import edge_average, edge_averages


def test_it_is_the_mean_of_the_profile_and_not_of_the_points():
    rho = [0.8, 0.9, 0.93, 0.94, 0.945, 1.0]
    values = [500, 400, 300, 150, 100, 20]
    fine = np.linspace(0.85, 0.95, 100_001)
    assert edge_average(rho, values) == pytest.approx(np.interp(fine, rho, values).mean(), rel=1e-4)


def test_order_failed_fits_and_twin_channels():
    assert edge_average(
        [0.95, 0.9, 0.85, 0.88, np.nan, 0.85], [1, 0, 2, np.nan, 9, 4]
    ) == pytest.approx(2)


def test_half_of_the_band_is_enough_and_is_not_extrapolated():
    assert edge_average([0.9, 1.0], [200, 100]) == pytest.approx(175)


@pytest.mark.parametrize("rho", [[], [0.9], [0.91, 1.0], [0.7, 0.8], [0.5, 1.0], [0.6, 0.92, 0.96]])
def test_too_little_of_the_band_is_missing(rho):
    assert np.isnan(edge_average(rho, np.ones(len(rho))))


def test_slices_do_not_affect_one_another():
    random = np.random.default_rng(1)
    rho, values = random.uniform(0.75, 1.05, (2, 200, 4))
    together = edge_averages(np.repeat(np.arange(200), 4), rho.ravel(), values.ravel())
    np.testing.assert_array_equal(together, list(map(edge_average, rho, values)))
    assert 20 < np.isnan(together).sum() < 180


def test_shapes_must_agree():
    with pytest.raises(ValueError, match="one value for each rho"):
        edge_average([0.9, 1.0], [1.0])
