"""The public functions on noise."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from .._checks import check_choice, check_number
from .._typing import Array
from ..images.arrays import RGBA, as_real_array, is_collection, result_dtype
from ..images.holes import filled
from ..images.outliers import without_outliers
from ..images.windows import Window, cover, read, widened
from .blind import describe_noise
from .description import Noise
from .report import NoiseDescription

MAP_WINDOW = (1, 512, 512)  # maps are made piece by piece
MAP_MARGIN = 5  # as far as the blur of local brightness reaches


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


def estimate_noise(image: Any, channel_axis: int | None = None) -> NoiseDescription:
    """Describe the noise in an image: its level at each pixel, and its correlations.

    Padding, saturation, missing pixels and outliers do not sway it. Where noise cannot be
    told from texture, the level errs on the low side.

    Parameters
    ----------
    image : array-like
        An image, or a volume whose slices share their noise.
    channel_axis : int, optional
        The axis that holds channels. A last axis of up to four entries, after two or
        more others, is taken for channels anyway.

    Returns
    -------
    NoiseDescription
        In the image's own units. An image of only one or two values has a level of 0.

    Examples
    --------
    >>> from skimage.data import camera
    >>> from sklearn_bilevel import add_noise, estimate_noise
    >>> noise = estimate_noise(add_noise(camera(), 20, random_state=0))
    >>> round(noise.level), noise.level_map.shape
    (20, (512, 512))
    """
    image = as_real_array(image, "image")
    planes = as_volume(image, channel_axis)
    noise = describe_noise([planes])
    maps = np.empty(image.shape, result_dtype(image)), np.empty(image.shape, bool)
    levels, outliers = np.empty(planes.shape, maps[0].dtype), np.empty(planes.shape, bool)
    for window, own_levels, own_outliers in _by_pixel(planes, noise):
        levels[:, *window], outliers[:, *window] = own_levels, own_outliers
    for whole, own in zip(maps, (levels, outliers), strict=True):
        view = _channels_first(whole, channel_axis)
        view[:] = own.reshape(view.shape)
    return NoiseDescription(*maps, channel_axis, noise)


def estimate_noise_level(image: Any, channel_axis: int | None = None) -> float:
    """Estimate the standard deviation of the noise in an image.

    This is the ``level`` of `estimate_noise`, without the time that its maps take.

    Parameters
    ----------
    image : array-like
        An image or a volume.
    channel_axis : int, optional
        As for `estimate_noise`.

    Returns
    -------
    float
        The RMS of the noise over the image, in the image's own units.
    """
    return describe_noise([as_volume(as_real_array(image, "image"), channel_axis)]).level


def find_outliers(image: Array, noise: Noise) -> Array:
    """Return the mask of hot and dead pixels of an image in the internal layout."""
    outliers = np.empty(image.shape, bool)
    for window, _, own in _by_pixel(image, noise):
        outliers[:, *window] = own
    return outliers


def _by_pixel(image: Array, noise: Noise) -> Iterator[tuple[Window, Array, Array]]:
    """Yield windows that cover an image, with their levels and their outliers."""
    for core in cover(image.shape[1:], np.array(MAP_WINDOW)):
        outer, inner = widened(core, np.array([0, MAP_MARGIN, MAP_MARGIN]))
        tile = read(image, outer)
        deviations = noise.within(outer, image.shape[1:]).deviations(filled(tile))
        outliers = without_outliers(tile, deviations)[1]
        maps = (deviations, False if outliers is None else outliers & (deviations > 0))
        yield core, *(np.broadcast_to(own, tile.shape)[:, *inner] for own in maps)  # type: ignore[misc]


def _channels_first(image: Array, channel_axis: int | None) -> Array:
    check_choice("channel_axis", channel_axis, (None, *range(-image.ndim, image.ndim)))
    if channel_axis is None and image.ndim > 2 and image.shape[-1] <= RGBA:
        channel_axis = -1
    return image[None] if channel_axis is None else np.moveaxis(image, channel_axis, 0)


def as_volume(image: Array, channel_axis: int | None) -> Array:
    """Return an array of any dimension as ``(channels, planes, height, width)``."""
    image = _channels_first(image, channel_axis)
    return image.reshape(len(image), -1, *(1, 1, *image.shape[1:])[-2:])
