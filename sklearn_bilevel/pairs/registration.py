"""The shift between a noisy image and its target."""

import math

import numpy as np
from scipy import fft

from .._typing import Array
from ..images.arrays import rms
from ..images.holes import filled
from ..images.outliers import rough_deviation, without_outliers
from ..images.survey import without_fill_values
from ..noise.structure import DETAILS, band

MAX_SHIFT = 12  # pixels along each axis, and no more than a quarter of it
LEAST_SHIFT = 0.12  # interpolating for less would blur a target more than it helps
SIGNIFICANT = 15  # in standard errors as of independent pixels, which these are not
CHANCE_PEAK = 32  # likewise: the best of all shifts between two fields of coarse noise


def cleaned(window: Array) -> Array:
    """Return a window without fill values and outliers, which would sway every sum."""
    (window,) = without_fill_values([window])
    return np.array([without_outliers(own, rough_deviation(own))[0] for own in window])


def details(image: Array, widths: tuple[float, float | None] = DETAILS) -> Array:
    """Return the band that images are compared in, with unit variance in each channel."""
    whole = filled(image)
    own = band(whole - whole.mean(axis=(1, 2, 3), keepdims=True), widths)
    return own / np.array([rms(channel) or 1 for channel in own])[:, None, None, None]


def likeness(first: Array, second: Array) -> float:
    """Return the correlation of two images' `details`."""
    return float(np.mean(first * second) / (rms(first) * rms(second) or 1))


def find_shift(noisy: Array, target: Array) -> tuple[Array, float]:
    """Return where in the target the noisy image lies, and their likeness there.

    Both are `details`. The shift is 0 unless it is plainly something else.
    """
    scores = _likenesses(noisy, target)
    middle = np.array(scores.shape) // 2
    peak = np.array(np.unravel_index(scores.argmax(), scores.shape))
    best, unmoved, n_pixels = float(scores.max()), float(scores[*middle]), noisy[0].size
    # A shift must gain more than noise could, given how much of the images is noise.
    least_gain = SIGNIFICANT**2 * 2 * max(1 - best**2, 0) / n_pixels
    if best < CHANCE_PEAK / np.sqrt(n_pixels) or 0 < best - unmoved < least_gain:
        return np.zeros(3), unmoved

    shift = (peak - middle).astype(float)
    for axis, step in enumerate(np.eye(3, dtype=int)):
        if (
            0 < peak[axis] < scores.shape[axis] - 1
        ):  # the top of a parabola through the peak
            before, after = scores[*peak - step], scores[*peak + step]
            bend = 2 * best - before - after
            fraction = (after - before) / 2 / bend if bend > 0 else 0
            if abs(fraction) > LEAST_SHIFT and 2 * bend * fraction**2 > least_gain:
                shift[axis] += fraction
    return shift, best


def _likenesses(noisy: Array, target: Array) -> Array:
    """Return the likeness at each shift, with no shift in the middle."""
    shape = np.array(noisy.shape[1:])
    reach = np.minimum(shape // 4, MAX_SHIFT)
    sizes = list(map(fft.next_fast_len, shape + reach))
    first, second = (
        fft.rfftn(own.astype(np.float32), sizes, (1, 2, 3)) for own in (noisy, target)
    )
    sums = fft.irfftn(np.mean(first.conj() * second, axis=0), sizes)
    lags = np.ix_(*(np.arange(-own, own + 1) for own in reach))
    overlaps = math.prod(size - np.abs(own) for size, own in zip(shape, lags, strict=True))
    return sums[lags] / overlaps / (rms(noisy) * rms(target) or 1)
