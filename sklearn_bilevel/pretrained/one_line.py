"""Denoising in one call."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._checks import check_choice
from .._typing import Array
from ..images.arrays import as_real_array
from ..model.restoration import Settings, restore
from .registry import read_pretrained

RGB_COUNTS = (3, 4)  # so many channels are taken for RGB, and perhaps one more


def denoise(
    image: Any,
    noise_level: float | str = "auto",
    channel_axis: int | None = None,
    *,
    n_jobs: int | None = -1,
) -> Array:
    """Denoise one image with the best pretrained model.

    Parameters
    ----------
    image : array-like
        A 2-D image of any real dtype and range. NaN and masked pixels are filled in.
    noise_level : float or "auto", default="auto"
        The noise's standard deviation in the image's own units; higher smooths more.
    channel_axis : int, optional
        The axis that holds channels. Three are taken for RGB, and four for RGB and one
        more, such as alpha. Any other channels are denoised one by one.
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
    channels = image[None] if channel_axis is None else np.moveaxis(image, channel_axis, 0)
    channels, restored = channels[:, None], []
    if len(channels) in RGB_COUNTS:
        restored += _restore("color", [channels[:3]], noise_level, n_jobs)
    if rest := list(channels[len(restored) :, None]):
        restored += _restore("gray", rest, noise_level, n_jobs)
    return restored[0] if channel_axis is None else np.stack(restored, channel_axis)


def _restore(
    name: str, images: Sequence[Array], noise_level: float | str, n_jobs: int | None
) -> list[Array]:
    """Return each channel of each restored image."""
    saved = read_pretrained(name)
    settings = Settings.of(saved.params | {"noise_level": noise_level, "n_jobs": n_jobs})
    stacks = restore(saved.model, images, settings)
    return [channel[0] for stack in stacks for image in stack for channel in image]
