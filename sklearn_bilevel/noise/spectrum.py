"""The spectrum of noise within a plane, as its power in a few bands.

Bands overlap, and together they weigh every frequency by 1. White noise of unit variance
has a power of 1 in each.
"""

from functools import lru_cache

import numpy as np
from scipy import fft

from .._typing import Array, Shape

# The bands' centres, in cycles a pixel. All but the last, in the corners, have directions.
RADII = np.array([1, 2, 4, 6, 8, 11]) / 16
N_DIRECTIONS = 4
N_BANDS = N_DIRECTIONS * (len(RADII) - 1) + 1
LEAST_POWER = 0.01  # noise this far below its mean power may as well be absent
SHARES_GRID = (64, 64)  # fine enough to measure the bands' areas on
SHARPENING_GRID, SHARPENING_STEPS = (32, 32), 4  # more steps would magnify errors


@lru_cache(maxsize=16)
def bands(shape: Shape) -> Array:
    """Return each band's weight at the frequencies of ``rfft2``, with bands last."""
    down, across = fft.fftfreq(shape[0])[:, None], fft.rfftfreq(shape[1])
    ring = np.interp(np.hypot(down, across), RADII, np.arange(len(RADII)))
    rings = np.maximum(1 - np.abs(ring[..., None] - np.arange(len(RADII))), 0)
    sector = np.arctan2(down, across)[..., None] / np.pi * N_DIRECTIONS
    half_turn = N_DIRECTIONS / 2
    away = (sector - np.arange(N_DIRECTIONS) + half_turn) % N_DIRECTIONS - half_turn
    sectors = np.maximum(1 - np.abs(away), 0)
    directed = (rings[..., :-1, None] * sectors[..., None, :]).reshape(*ring.shape, -1)
    return np.concatenate([directed, rings[..., -1:]], axis=-1).astype(np.float32)


@lru_cache(maxsize=16)
def _areas(shape: Shape) -> Array:
    """Return each band's weights, counting the frequencies that ``rfft2`` leaves out."""
    across = fft.rfftfreq(shape[1])
    areas = bands(shape) * np.where((across > 0) & (across < 0.5), 2, 1)[:, None]
    areas[0, 0] = 0  # the mean belongs to the scene
    return areas.reshape(-1, N_BANDS).astype(np.float32)


def shares() -> Array:
    """Return each band's share of the variance of white noise."""
    areas = _areas(SHARES_GRID).sum(axis=0, dtype=np.float64)
    return areas / areas.sum()


def window(shape: Shape) -> Array:
    """Return a taper of unit norm, which keeps strong frequencies from leaking."""
    taper = np.outer(*(np.sin(np.pi * (np.arange(n) + 0.5) / n) for n in shape))
    return (taper / np.linalg.norm(taper)).astype(np.float32)


def band_powers(planes: Array) -> Array:
    """Measure the last two axes, under a window. A band without frequencies gets NaN."""
    shape = planes.shape[-2:]
    spectra = fft.rfft2(planes * window(shape)).reshape(-1, bands(shape)[..., 0].size)
    areas = _areas(shape)
    with np.errstate(invalid="ignore"):
        powers = (spectra.real**2 + spectra.imag**2) @ areas / areas.sum(axis=0)
    return powers.reshape(*planes.shape[:-2], N_BANDS)


def band_means(powers: Array, shape: Shape) -> Array:
    """Return each band's mean of the powers of ``rfft2``; 1 if it has no frequencies."""
    totals, areas = powers.ravel() @ _areas(shape), _areas(shape).sum(axis=0)
    return np.divide(totals, areas, out=np.ones(N_BANDS), where=areas > 0)


def density(powers: Array, shape: Shape) -> Array:
    """Return the power at each frequency of ``rfft2``, for each row of band powers."""
    # Overlapping bands blur a spectrum. Their heights are sharpened until they do not.
    areas, logs = _areas(SHARPENING_GRID), np.log(powers)
    weights = bands(SHARPENING_GRID).reshape(-1, N_BANDS)
    for _ in range(SHARPENING_STEPS):
        logs = logs + np.log(
            powers * areas.sum(axis=0) / (np.exp(logs @ weights.T) @ areas)
        )
    smooth = np.exp(np.einsum("...b,yxb->...yx", logs, bands(shape)))
    weights = _areas(shape).sum(axis=1).reshape(smooth.shape[-2:]) + np.finfo(float).tiny
    variance = np.sum(smooth * weights / weights.sum(), axis=(-2, -1))
    return smooth * (powers @ shares() / variance)[..., None, None]
