"""Denoising in one call."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from .._checks import check_choice, check_number
from .._typing import Array
from ..images.arrays import as_real_array, result_dtype
from ..images.containers import Layout
from ..images.survey import survey
from ..images.windows import has_two_values, read
from ..model.restoration import Settings, restore_described
from ..noise.blind import describe_noise
from ..noise.description import Noise
from ..noise.functions import find_outliers
from ..noise.report import NoiseDescription
from ..noise.structure import are_related
from .registry import read_pretrained

RGBA = 4
RELATION_VALUES = 2**16  # of an image, which tell whether its channels are related


def denoise(
    image: Any,
    noise_level: Any = "auto",
    channel_axis: int | None = None,
    *,
    remove_outliers: bool = False,
    n_jobs: int | None = -1,
) -> Array:
    """Denoise one image with the best pretrained model.

    Parameters
    ----------
    image : array-like
        A 2-D image of any real dtype and range. NaN and masked pixels are filled in.
    noise_level : "auto", float, array-like or NoiseDescription, default="auto"
        ``"auto"`` describes the noise from the image, as `estimate_noise` does. Numbers
        are standard deviations of white noise in the image's own units, and higher ones
        smooth more: one for all, one for each channel, or an array that broadcasts to the
        image.
    channel_axis : int, optional
        The axis that holds channels. Of three or four, the first three are taken for RGB
        if they show one scene. Any other channels are denoised one by one.
    remove_outliers : bool, default=False
        Whether hot and dead pixels are filled in. Otherwise they are kept as they are,
        and harm no neighbour.
    n_jobs : int, default=-1
        Threads to use; by default all.

    Returns
    -------
    ndarray
        The same shape and units, neither rounded nor clipped. float32 stays float32; all
        else becomes float64.

    Examples
    --------
    >>> from skimage.data import astronaut
    >>> from sklearn_bilevel import add_noise, denoise
    >>> denoise(add_noise(astronaut()[:64, :80], 20), channel_axis=-1).shape
    (64, 80, 3)
    """
    image = as_real_array(image, "image")
    check_choice("channel_axis", channel_axis, (None, *range(-3, 3)))
    if image.ndim != 2 + (channel_axis is not None):
        raise ValueError(
            f"image of shape {image.shape} is not 2-D, with channel_axis={channel_axis}. "
            "Set channel_axis=-1 for colour, or 0 for a stack of slices."
        )
    layout = Layout(channel_axis=channel_axis)
    channels = layout.to_internal(image)
    given = _given_noise(noise_level, layout, image.shape)
    result = np.empty(image.shape, result_dtype(image))
    restored = layout.to_internal(result)
    for part, copies, noise in _parts(channels, given):
        own = channels[part]
        if remove_outliers:
            own = np.ma.masked_where(find_outliers(own, noise), own)
        saved = read_pretrained("gray" if len(own) == 1 else "color")
        settings = Settings.of(saved.params | {"n_jobs": n_jobs})
        ((restored[copies],),) = restore_described(saved.model, [own], [noise], settings)
    return result


def _parts(channels: Array, given: Noise | None) -> Iterator[tuple[slice, slice, Noise]]:
    """Yield channels to denoise together, the places of their result, and their noise."""

    def noise_of(part: slice) -> Noise:
        return (
            describe_noise([channels[part]]) if given is None else given.of_channels(part)
        )

    first, rgb = 0, slice(3)
    if len(channels) in (3, RGBA):
        if all(_are_equal(channels[0], other) for other in channels[1:3]):
            yield slice(1), rgb, noise_of(slice(1))
            first = 3
        elif _is_colour(channels[rgb], noise := noise_of(rgb)):
            yield rgb, rgb, noise
            first = 3
    for k in range(first, len(channels)):
        part = slice(k, k + 1)
        is_alpha = k + 1 == len(channels) == RGBA and has_two_values(channels[k])
        yield part, part, Noise.white(np.zeros(1)) if is_alpha else noise_of(part)


def _is_colour(rgb: Array, noise: Noise) -> bool:
    patches = survey([rgb], RELATION_VALUES)
    return bool(noise.levels.all()) and are_related(patches, noise.evenly())


def _are_equal(first: Array, second: Array) -> bool:
    # One row nearly always settles it.
    windows = [(slice(None), slice(1), slice(None)), (slice(None),) * 3]
    return all(np.array_equal(read(first, own), read(second, own), True) for own in windows)


def _given_noise(level: Any, layout: Layout, shape: tuple[int, ...]) -> Noise | None:
    """Return the noise that ``noise_level`` describes, or None for ``"auto"``."""
    n_channels = 1 if layout.channel_axis is None else shape[layout.channel_axis]
    if isinstance(level, NoiseDescription):
        if len(level.channel_levels) != n_channels:
            raise ValueError(
                f"noise_level describes {len(level.channel_levels)} channel(s), but the "
                f"image has {n_channels}. Give both calls the same channel_axis."
            )
        return level._noise
    if level is None or isinstance(level, str):
        check_number("noise_level", level, also=["auto", None])
        return None
    levels = np.ma.filled(as_real_array(level, "noise_level").astype(float), np.nan)
    if not np.all(levels >= 0):
        raise ValueError("noise_level must be 0 or more everywhere, and not NaN.")
    if levels.shape == (n_channels,):
        return Noise.white(levels)
    if layout.channel_axis is not None and levels.ndim == 2:  # one map for all channels
        levels = np.expand_dims(levels, layout.channel_axis)
    try:
        np.broadcast_to(levels, shape)
    except ValueError:
        raise ValueError(
            f"noise_level of shape {levels.shape} is neither one number for each of "
            f"{n_channels} channel(s), nor does it broadcast to the image's {shape}."
        ) from None
    field = layout.to_internal(np.array(levels, ndmin=len(shape)))
    field = np.broadcast_to(field, (n_channels, *field.shape[1:]))
    peaks = field.max(axis=(1, 2, 3), keepdims=True)
    if np.all(field == peaks):
        return Noise.white(peaks.ravel())
    field = np.divide(field, peaks, out=np.ones(field.shape), where=peaks > 0)
    means = np.sqrt(np.mean(field**2, axis=(1, 2, 3), keepdims=True))
    return replace(Noise.white((peaks * means).ravel()), field=field / means)
