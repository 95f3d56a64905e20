"""Kinds of PSF, and the sampling patterns of MRI."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy import ndimage, special

from .._typing import Array, Shape
from .draws import blur, log_uniform
from .scenes import splat

AIRY_ZERO = 3.8317  # the first dark ring, in the argument of Bessel's function


def gaussian(rng: Generator, size: float) -> Array:
    """Return a bell whose width is about this, and which may be elongated."""
    widths = size * np.array([1, 1 if rng.random() < 0.6 else rng.uniform(0.4, 1)])
    (down, across), angle = _offsets(3 * size), rng.uniform(0, np.pi)
    along = np.cos(angle) * down + np.sin(angle) * across
    squares = along**2 / widths[0] ** 2 + (down**2 + across**2 - along**2) / widths[1] ** 2
    return np.exp(-squares / 2)


def airy(rng: Generator, size: float) -> Array:
    """Return what a perfect lens gives: a core of about this width, and its rings."""
    radii = np.hypot(*_offsets(7 * size)) * AIRY_ZERO / (2.9 * size) + 1e-9
    return (special.j1(radii) / radii) ** 2


def defocus(rng: Generator, size: float) -> Array:
    """Return a disc."""
    return np.clip(2 * size + 0.5 - np.hypot(*_offsets(2 * size + 1)), 0, 1)


def motion(rng: Generator, size: float) -> Array:
    """Return the path of a shaking camera: a walk with inertia."""
    kicks = rng.standard_normal((2, 300))
    speeds = ndimage.gaussian_filter1d(kicks, log_uniform(rng, 6, 60))
    path = np.cumsum(speeds / speeds.std() + rng.normal(0, 0.5, (2, 1)), axis=1)
    path -= path.mean(axis=1, keepdims=True)
    path *= 4 * size / np.abs(path).max()
    radius = int(4 * size) + 2
    trace = splat(path + radius, np.ones(path.shape[1]), (2 * radius + 1,) * 2)
    return blur(trace, rng.uniform(0.2, 0.8))


PSFS: dict[str, Callable[[Generator, float], Array]] = {
    kind.__name__: kind for kind in (gaussian, airy, defocus, motion)
}


def make_psf(rng: Generator, kind: str, size: float) -> Array:
    """Return a PSF whose sum is 1."""
    psf = PSFS[kind](rng, size)
    return psf / psf.sum()


def make_volume_psf(rng: Generator, size: float, length: float) -> Array:
    """Return a beam of this waist that widens out of focus, and fades over this length."""
    depths = np.arange(-int(2.5 * length), int(2.5 * length) + 1)[:, None, None] / length
    variances = size**2 * (1 + rng.uniform(0, 1) * depths**2)
    squares = np.sum(_offsets(4 * size) ** 2, axis=0)
    psf = np.exp(-squares / variances / 2 - depths**2 / 2) / variances
    return psf / psf.sum()


def sampled_lines(rng: Generator, shape: Shape, acceleration: float) -> Array:
    """Return a mask of whole columns: all the lowest frequencies, and random others."""
    heights = np.abs(np.fft.fftfreq(shape[1]))
    keys = np.where(heights <= 0.16 / acceleration, -1, rng.random(shape[1]))
    chosen = keys.argsort().argsort() < round(shape[1] / acceleration)
    return np.broadcast_to(chosen, shape)


def _offsets(radius: float) -> Array:
    reach = int(np.ceil(radius))
    return np.indices((2 * reach + 1,) * 2) - reach
