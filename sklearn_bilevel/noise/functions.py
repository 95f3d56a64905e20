"""The public functions on noise."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from .._checks import check_choice, check_number
from .._typing import Array
from ..images.arrays import as_real_array, is_collection, result_dtype
from .blind import estimate_noise

RGBA = 4  # a last axis no longer than this holds channels, not columns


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
    """Estimate the standard deviation of the noise in an image.

    It is measured in the flattest parts, away from padding, saturation and missing
    pixels. Noise may be correlated between neighbours, and may grow with brightness: the
    result is then its RMS over the image.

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
    check_choice("channel_axis", channel_axis, (None, *range(-image.ndim, image.ndim)))
    if channel_axis is None and image.ndim > 2 and image.shape[-1] <= RGBA:
        channel_axis = -1
    image = image[None] if channel_axis is None else np.moveaxis(image, channel_axis, 0)
    planes = image.reshape(len(image), -1, *(1, 1, *image.shape[1:])[-2:])
    return estimate_noise([planes]).level
