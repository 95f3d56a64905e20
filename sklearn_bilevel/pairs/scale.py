"""The gain and the offset that bring a target to its noisy image's scale."""

import numpy as np

from .._typing import Array
from ..images.arrays import ROUNDING, rms

SIGNIFICANT = 8  # standard errors; so many, as neighbouring pixels may share their noise
HARMLESS_BIAS = 0.25  # in noise levels; stripes and drifting light give as much
# A pixel's brightness is judged by those this far along the diagonals, which share none of
# its noise. A scene may be so fine that they correlate with it by less than TELLING.
DISTANCE, TELLING = 3, 0.3
MIN_ROWS = 10  # of a table, to fit a line to each of its columns
# Noise in the targets, or clipping, lowers a gain too, but leaves this much of the RMS.
UNEXPLAINED = 0.65


def surroundings(images: Array, distance: int) -> Array:
    """Return the mean of the four pixels this far along the diagonals."""
    margins = [(0, 0)] * (images.ndim - 2) + [(distance, distance)] * 2
    padded = np.pad(images / 4, margins, "reflect")
    rows = padded[..., : -2 * distance, :] + padded[..., 2 * distance :, :]
    return rows[..., : -2 * distance] + rows[..., 2 * distance :]


def fit_line(noisy: Array, target: Array) -> tuple[float, float]:
    """Return one channel's gain and offset; exactly 1 and 0 unless it needs others."""
    samples = np.array([noisy, target, surroundings(target, DISTANCE)]).reshape(3, -1)
    if not (samples := samples[:, ~np.isnan(samples).any(axis=0)]).size:
        return 1.0, 0.0
    means = samples.mean(axis=1)
    f, g, around = samples - means[:, None]
    gain = _gain(f, g, around) if rms(g) > ROUNDING * abs(means[1]) else 1.0
    is_bright = (g if gain != 1 else around) > 0
    differences, level = samples[0] - samples[1], rms(f - gain * g)
    if any(_is_biased(differences[half], level) for half in (is_bright, ~is_bright)):
        return gain, float(means[0] - gain * means[1])
    return 1.0, 0.0


def _gain(f: Array, g: Array, around: Array) -> float:
    """Return the slope between centred samples, if it is surely not 1.

    Least squares would take noise in the target for a lower gain, so each pixel's
    surroundings serve as the instrument.
    """
    one = rms(g) / (rms(f) or 1)  # the slope that a gain of 1 has below
    f, g, around = (own / (rms(own) or 1) for own in (f, g, around))
    if (strength := np.mean(g * around)) > TELLING:
        slope = np.mean(f * around) / strength
        error = rms(f - slope * g) / strength / np.sqrt(len(f))
        return float(slope / one) if abs(slope - one) > SIGNIFICANT * error else 1.0
    # However noisy either is, the slope lies between the correlation and its inverse.
    slope, chance = np.mean(f * g), SIGNIFICANT / np.sqrt(len(f))
    return float(slope / one) if slope - chance > min(one, 1 / one) else 1.0


def _is_biased(differences: Array, level: float) -> bool:
    """Tell whether both mean and median are off: clipping or few photons move only one."""
    if not differences.any():
        return False
    least = max(HARMLESS_BIAS, SIGNIFICANT / np.sqrt(len(differences)))
    bias, signs = differences.mean(), np.sign(differences)
    return bool(
        abs(bias) > least * level and np.sign(bias) * signs.mean() > min(least, 1) / 2
    )


def scaled_columns(noisy: Array, clean: Array) -> Array:
    """Return a table of targets in the units that a scaler has given the noisy table.

    Scalers treat each column by itself, so each gets its own least-squares line.
    """
    measured = ~np.isnan(noisy + clean)
    counts = np.maximum(measured.sum(axis=0), 1)
    noisy_means, clean_means = (
        np.sum(x, 0, where=measured) / counts for x in (noisy, clean)
    )
    contrast = (clean - clean_means) / (rms(clean - clean_means) or 1)
    squares = np.sum(contrast**2, axis=0, where=measured)
    products = np.sum(contrast * (noisy - noisy_means), axis=0, where=measured)
    scaled = noisy_means + contrast * products / np.where(squares > 0, squares, 1)
    is_other_units = rms(noisy - scaled) < UNEXPLAINED * rms(noisy - clean)
    return scaled if is_other_units and len(noisy) >= MIN_ROWS else clean
