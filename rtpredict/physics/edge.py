"""The edge density and temperature of Maris et al. 2024, from Thomson scattering points."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

BAND = (0.85, 0.95)  # In ρ.
MIN_COVERAGE = 0.5  # Of the band's width.
MAX_SPACING = 0.15  # In ρ. Between points that are further apart, the profile is unknown.
_ROUNDING = 1e-6


def edge_average(rho: ArrayLike, values: ArrayLike) -> float:
    """The mean of one slice's profile over ρ = 0.85 to 0.95, or NaN if too little is measured.

    The points, in any order, are joined by straight lines, as the paper does for C-Mod and
    DIII-D. Those that are not finite and positive are failed fits, and are left out. Nothing is
    extrapolated: the mean is over the part of the band that lies between points at most 0.15
    apart, and that part must be at least half of it. For normalised flux, pass its square root.
    """
    radii, heights = np.asarray(rho, dtype=float), np.asarray(values, dtype=float)
    if radii.ndim != 1 or radii.shape != heights.shape:
        raise ValueError(
            f"give one value for each rho of one slice, not shapes {radii.shape} and "
            f"{heights.shape}"
        )
    return float(edge_averages(np.zeros(len(radii), dtype=int), radii, heights)[0])


def edge_averages(
    slices: NDArray[Any], rho: NDArray[Any], values: NDArray[Any]
) -> NDArray[np.float64]:
    """`edge_average` for many slices at once. `slices` numbers each point's slice, from 0."""
    count = slices.max(initial=0) + 1
    good = np.flatnonzero(np.isfinite(rho) & np.isfinite(values) & (values > 0))
    good = good[np.lexsort((values[good], rho[good], slices[good]))]
    slices, rho = slices[good], rho[good].astype(float)

    distinct = np.ones(len(good), dtype=bool)
    distinct[1:] = (slices[1:] != slices[:-1]) | (rho[1:] != rho[:-1])
    point = np.cumsum(distinct) - 1  # Channels at one radius count as their mean.
    heights = np.bincount(point, values[good]) / np.bincount(point)
    slices, rho = slices[distinct], rho[distinct]

    inner = np.flatnonzero((slices[1:] == slices[:-1]) & (np.diff(rho) <= MAX_SPACING + _ROUNDING))
    outer = inner + 1
    low, high = np.clip(rho[inner], *BAND), np.clip(rho[outer], *BAND)
    slope = (heights[outer] - heights[inner]) / (rho[outer] - rho[inner])
    middle = heights[inner] + slope * ((low + high) / 2 - rho[inner])
    width = np.bincount(slices[inner], high - low, count)
    area = np.bincount(slices[inner], middle * (high - low), count)
    covered = width >= MIN_COVERAGE * (BAND[1] - BAND[0]) - _ROUNDING
    return np.divide(area, width, out=np.full(count, np.nan), where=covered)
