"""The edge density and temperature of Maris et al. 2024, from Thomson scattering points."""

import numpy as np
from numpy.typing import ArrayLike

BAND = (0.85, 0.95)  # In ρ.
MIN_COVERAGE = 0.5  # Of the band's width.
MAX_SPACING = 0.15  # In ρ. Between points that are further apart, the profile is unknown.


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
            f"give one value for each rho of one slice, not shapes {radii.shape} and {heights.shape}"
        )
    good = np.isfinite(radii) & np.isfinite(heights) & (heights > 0)
    radii, place = np.unique(radii[good], return_inverse=True)
    heights = np.bincount(place, heights[good]) / np.bincount(place)
    ends = np.clip(radii, *BAND)
    widths = np.diff(ends) * (np.diff(radii) <= MAX_SPACING + 1e-9)
    if widths.sum() < MIN_COVERAGE * (BAND[1] - BAND[0]) - 1e-9:
        return np.nan
    middles = np.interp((ends[:-1] + ends[1:]) / 2, radii, heights)
    return float(middles @ widths / widths.sum())
