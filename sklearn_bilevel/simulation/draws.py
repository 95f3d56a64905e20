"""The random numbers and fields that scenes and noise are made of."""

from collections.abc import Mapping

import numpy as np
from numpy.random import Generator
from scipy import fft, ndimage

from .._typing import Array, Shape


def log_uniform(rng: Generator, low: float, high: float) -> float:
    """Draw a number whose logarithm is uniform."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def choose[T](rng: Generator, odds: Mapping[T, float]) -> T:
    """Draw a key, with a chance in proportion to its value."""
    ends = np.cumsum(list(odds.values()))
    return list(odds)[np.searchsorted(ends, rng.random() * ends[-1])]


def spanning(image: Array) -> Array:
    """Stretch an image's values from 0 to 1."""
    return (image - image.min()) / (np.ptp(image) or 1)


def blur(image: Array, width: float) -> Array:
    """Blur the last two axes."""
    return ndimage.gaussian_filter(image, width, axes=(-2, -1))


def squared_frequencies(rng: Generator, shape: Shape, elongation: float = 1) -> Array:
    """Return those of ``rfft2``, in radians, with a random direction counting less."""
    down = 2 * np.pi * fft.fftfreq(shape[0])[:, None]
    across = 2 * np.pi * fft.rfftfreq(shape[1])
    # Instruments favour their own axes.
    angle = rng.uniform(0, np.pi) if rng.random() < 0.5 else rng.integers(2) * np.pi / 2
    along = down * np.cos(angle) + across * np.sin(angle)
    return along**2 + (down**2 + across**2 - along**2) / elongation**2


def filtered(white: Array, gains: Array) -> Array:
    """Give the last two axes a spectrum, and keep white noise's variance."""
    gains = gains / np.sqrt(np.mean(gains**2))
    return fft.irfft2(fft.rfft2(white) * gains, white.shape[-2:])


def clouds(rng: Generator, shape: Shape, size: float) -> Array:
    """Return a smooth field of unit variance, whose features have about this size."""
    gains = np.exp(-squared_frequencies(rng, shape) * size**2 / 2)
    return filtered(rng.standard_normal(shape), gains)
