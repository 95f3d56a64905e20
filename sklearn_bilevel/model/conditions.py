"""How a guide is told of the noise: each pixel's level, and a few numbers for the rest."""

import numpy as np

from .._typing import Array
from ..noise.description import LEAST_SPREAD, Noise
from ..noise.spectrum import N_BANDS

# Channels whose levels are within this factor of the middle one's share its unit, so that
# grey stays grey. Any others are in units of their own.
SHARED_UNIT = 6


def n_conditions(n_channels: int) -> int:
    """Return the length of `conditions`."""
    return len(conditions(Noise.white(np.ones(n_channels))))


def shared_units(levels: Array) -> Array:
    """Return the unit in which each channel is solved."""
    middle = np.sort(levels)[len(levels) // 2]
    return np.clip(middle, levels / SHARED_UNIT, levels * SHARED_UNIT)


def conditions(noise: Noise) -> Array:
    """Return numbers of about unit size, which are all 0 for plain white noise."""
    n_channels, units = len(noise.levels), shared_units(noise.levels)
    powers = noise.mixtures if noise.mixtures.size else noise.spectra.mean(axis=0)
    amplitudes = np.log(np.broadcast_to(powers, (n_channels, N_BANDS))) / 2
    by_brightness = np.ptp(np.log(np.maximum(noise.spreads, LEAST_SPREAD)), axis=1).mean()
    ratios = np.divide(noise.levels, units, out=np.ones(n_channels), where=units > 0)
    balance = np.log(ratios) if n_channels > 1 else np.zeros(0)
    return np.hstack(
        [amplitudes.ravel(), np.tanh(by_brightness), noise.follows_place, balance]
    )
