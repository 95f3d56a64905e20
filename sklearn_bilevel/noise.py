"""Making noise, and measuring it."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from sklearn.utils import check_random_state

from ._arrays import as_real_array, is_collection, result_dtype, rms
from ._checks import check_number
from ._typing import Array

BLOCK_SIZE = 8
MAX_BLOCKS = 20_000
MIN_BLOCKS = 100  # fewer give too noisy an estimate
FLAT_SHARE = 0.04


def add_noise(images: Any, noise_level: float, random_state: Any = None) -> Any:
    """Add white Gaussian noise, to make training pairs from clean images.

    Parameters
    ----------
    images : array-like or list of array-like
        An image, a stack, or a list of images of any sizes.
    noise_level : float
        The noise's standard deviation, in the images' own units.
    random_state : int, RandomState instance or None, default=None
        Seeds the noise.

    Returns
    -------
    ndarray or list of ndarray
        Noisy copies, neither clipped nor rounded. float32 stays float32; all else
        becomes float64.
    """
    check_number("noise_level", noise_level, allow_zero=True)
    rng = check_random_state(random_state)

    def corrupt(image: Any) -> Array:
        image = as_real_array(image, "images")
        noisy = image + noise_level * rng.standard_normal(image.shape)
        return noisy.astype(result_dtype(image), copy=False)

    return list(map(corrupt, images)) if is_collection(images) else corrupt(images)


def estimate_noise_level(image: Any, channel_axis: int | None = None) -> float:
    """Estimate the standard deviation of white noise in an image.

    The estimate is the RMS of small blocks' weakest principal components, in the blocks
    that have the least energy in the others. White noise is independent between the two, so the
    choice of blocks does not bias it.

    Parameters
    ----------
    image : array-like
        An image or a volume.
    channel_axis : int, optional
        The axis that holds channels. A last axis of up to four entries, after two or
        more others, is taken for channels anyway.

    Returns
    -------
    float
        The noise level in the image's own units; 0 for a constant image.
    """
    image = as_real_array(image, "image")
    if channel_axis is None and image.ndim > 2 and image.shape[-1] <= 4:
        channel_axis = -1
    if channel_axis is not None:
        image = np.moveaxis(image, channel_axis, 0)
    return pooled_noise_level([np.atleast_2d(image)])


def pooled_noise_level(images: Sequence[Array]) -> float:
    """Estimate one noise level from images whose last two axes are a plane."""
    blocks = _sample_blocks(images)
    lowest, highest = blocks.min(axis=(1, 2)), blocks.max(axis=(1, 2))
    # Padding and saturation look flat and hold no noise. Keep clear of them if possible.
    inside = (lowest > lowest.min()) & (highest < highest.max())
    inside &= np.ptp(blocks, axis=1).all(axis=1) & np.ptp(blocks, axis=2).all(axis=1)
    blocks = blocks[inside if inside.sum() >= MIN_BLOCKS else lowest < highest]
    if not len(blocks):
        return 0.0

    blocks -= blocks[:, :1, :1]
    scale = np.abs(blocks).max()
    coefficients = _decorrelate(blocks / scale)
    busy, quiet = np.split(coefficients, [int(0.7 * coefficients.shape[1])], axis=1)
    n_flat = max(MIN_BLOCKS, int(FLAT_SHARE * len(blocks)))
    flattest = np.argsort(np.square(busy).sum(axis=1), kind="stable")[:n_flat]
    level = rms(quiet[flattest])
    return float(level * scale) if level > 1e-12 else 0.0


def _decorrelate(blocks: Array) -> Array:
    """Return each block in an orthonormal zero-mean basis, the image's busiest axes first."""
    spectra = fft.dctn(blocks, axes=(1, 2), norm="ortho").reshape(len(blocks), -1)
    frequency = reduce(np.add.outer, [np.arange(n) / n for n in blocks.shape[1:]])
    spectra = spectra[:, np.argsort(frequency, axis=None, kind="stable")[1:]]
    if len(spectra) < 4 * spectra.shape[1]:  # too few to improve on the DCT
        return spectra
    # Each half takes the other's principal axes, which are independent of its own noise.
    halves = np.array_split(spectra, 2)
    axes = [np.linalg.eigh(half.T @ half).eigenvectors[:, ::-1] for half in halves]
    return np.vstack([halves[0] @ axes[1], halves[1] @ axes[0]])


def _sample_blocks(images: Sequence[Array]) -> Array:
    """Return up to ``MAX_BLOCKS`` blocks, from all over the images that can hold one."""
    shapes = [tuple(min(n, BLOCK_SIZE) for n in image.shape[-2:]) for image in images]
    shape = max(shapes, key=lambda shape: shape[0] * shape[1])
    images = [image for image, own in zip(images, shapes, strict=True) if own == shape]
    images = images[:: -(-len(images) // 2000)]
    rng, blocks = np.random.default_rng(0), []
    for image in images:
        windows = sliding_window_view(image, shape, axis=(-2, -1))[..., ::3, ::3, :, :]
        count = int(np.prod(windows.shape[:-2]))
        chosen = rng.choice(count, min(count, MAX_BLOCKS // len(images)), replace=False)
        blocks.append(windows[np.unravel_index(np.sort(chosen), windows.shape[:-2])])
    return np.concatenate(blocks, dtype=np.float64)
