"""Hot and dead pixels: lone values, sharper than any optics could make them."""

import numpy as np

from .._typing import Array

# An outlier lies beyond its neighbours by this many times their range, and by this many
# noise levels. A star that is 0.6 pixels wide stays below the first.
NEIGHBOUR_RANGES, NOISE_LEVELS = 4, 9
# Where the noise is unknown, this quantile of the steps between pixels stands for so many
# noise levels.
STEP_QUANTILE, STEP_LEVELS = 0.9, 2.3
# The twelve nearest. Those two pixels away have the same colour in a sensor's mosaic.
_AROUND = np.argwhere(np.isin(np.sum((np.indices((5, 5)) - 2) ** 2, axis=0), (1, 2, 4))).T


def without_outliers(
    planes: Array, deviations: Array | float
) -> tuple[Array, Array | None]:
    """Replace outliers by their neighbours' median; also return their mask, if any.

    The last two axes are a plane, and ``deviations`` those of the noise. One neighbour may
    be an outlier too.
    """
    least = np.broadcast_to(NOISE_LEVELS * deviations, planes.shape)
    jumps = np.zeros(planes.shape, np.int8)  # to the four nearest neighbours
    for axis in (-2, -1):
        own, limits, counts = (np.moveaxis(x, axis, 0) for x in (planes, least, jumps))
        with np.errstate(over="ignore"):
            is_jump = ~(np.abs(own[1:] - own[:-1]) <= limits[1:])
        counts[1:] += is_jump
        counts[:-1] += is_jump
        counts[[0, -1]] += 1
    *outer, rows, columns = suspects = np.nonzero((jumps >= 3) & ~np.isnan(planes))
    if not len(rows):
        return planes, None

    padded = np.pad(planes, [(0, 0)] * len(outer) + [(2, 2)] * 2, constant_values=np.nan)
    places = (
        *(k[:, None] for k in outer),
        rows[:, None] + _AROUND[0],
        columns[:, None] + _AROUND[1],
    )
    around = np.sort(padded[places])
    counts = np.count_nonzero(~np.isnan(around), axis=1)
    ranks = (np.ones_like(counts), (counts - 1) // 2, counts - 2)
    low, middle, high = (around[np.arange(len(around)), rank] for rank in ranks)
    with np.errstate(over="ignore"):
        excess = np.maximum(planes[suspects] - high, low - planes[suspects])
        is_lone = excess > np.maximum(NEIGHBOUR_RANGES * (high - low), least[suspects])
    is_lone &= counts >= 3
    if not is_lone.any():
        return planes, None
    found = tuple(k[is_lone] for k in suspects)
    repaired, mask = planes.copy(), np.zeros(planes.shape, bool)
    repaired[found], mask[found] = middle[is_lone], True
    return repaired, mask


def rough_deviation(planes: Array) -> float:
    """Return a noise level that is good enough to tell outliers by."""
    with np.errstate(over="ignore"):
        steps = np.abs(np.diff(planes, axis=-1 if planes.shape[-1] > 1 else -2))
    if not (steps := steps[steps > 0]).size:
        return 0.0
    return float(np.quantile(steps, STEP_QUANTILE, method="lower")) / STEP_LEVELS
