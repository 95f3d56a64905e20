"""Deconvolution in one call."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from .._checks import check_choice, check_n_jobs
from .._progress import ProgressBar
from .._typing import Array
from ..images.arrays import as_real_array, result_dtype
from ..model.inversion import Method, invert
from ..noise.description import Noise
from ..operators.blur import Blur
from ..pretrained.registry import INVERSE_STOPPING, read_inverse
from .axes import Axes
from .levels import noise_in, read_level

N_STAGES = 2  # more gain a few hundredths of a decibel on a blur


def deconvolve(
    image: Any,
    psf: Any,
    noise_level: Any = "auto",
    channel_axis: int | None = None,
    boundary: str = "unknown",
    *,
    n_jobs: int | None = -1,
) -> Array:
    """Undo a known blur, and remove the noise, with the pretrained prior.

    Parameters
    ----------
    image : array-like
        An image or a volume, of any real dtype and range. NaN and masked pixels are filled
        in. Hot pixels keep their values, and harm no neighbour.
    psf : array-like
        The image of a point, which is convolved as by `scipy.ndimage.convolve`: its centre
        is at index ``size // 2``. It has the image's spatial axes, or all its axes for a
        PSF of each channel, and any size. It is scaled to a sum of 1.
    noise_level : "auto", float, array-like or NoiseDescription, default="auto"
        As for `denoise`. ``"auto"`` also finds photon noise.
    channel_axis : int, optional
        The axis that holds channels, or separate images. Each is restored alone.
    boundary : {"unknown", "wrap"}, default="unknown"
        Whether the scene goes on beyond the image, or is periodic, as in simulations.
    n_jobs : int, default=-1
        Threads to use on a large image; by default all.

    Returns
    -------
    ndarray
        The same shape and units, neither rounded nor clipped. float32 stays float32; all
        else becomes float64.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy.ndimage import convolve
    >>> from skimage.data import camera
    >>> from sklearn_bilevel import add_noise, deconvolve
    >>> psf = np.eye(7) / 7
    >>> blurred = add_noise(convolve(camera()[100:200, 200:300] / 255, psf), 0.01)
    >>> deconvolve(blurred, psf).shape
    (100, 100)
    """
    check_n_jobs(n_jobs)
    image = as_real_array(image, "image")
    check_choice("channel_axis", channel_axis, (None, *range(-image.ndim, image.ndim)))
    if (ndim := image.ndim - (channel_axis is not None)) not in (2, 3):
        raise ValueError(
            f"image of shape {image.shape} is neither an image nor a volume, with "
            f"channel_axis={channel_axis}."
        )
    blur, letters = Blur(image.shape, psf, boundary, channel_axis), list("ZYX"[-ndim:])
    if channel_axis is not None:
        letters.insert(channel_axis % image.ndim, "C")
    # An exact sum, so that the zeros which other channels add around a PSF change nothing.
    psfs = np.array([own / math.fsum(own.flat) for own in blur.psfs])
    psf = psfs[0] if channel_axis is None else np.moveaxis(psfs, 0, channel_axis)
    blur = replace(blur, psf=psf)

    noises = _noises(noise_level, Axes("".join(letters), image.shape))
    method = Method(read_inverse(ndim), N_STAGES, INVERSE_STOPPING)
    result = np.empty(image.shape, result_dtype(image))
    invert(method, blur, image, noises, result, n_jobs)
    return result


def deconvolve_stack(
    source: Any, sink: Any, axes: Axes, psfs: Array, label: str | None, **options: Any
) -> None:
    """Restore what is read from a source by slices, a plane or a volume at a time.

    ``psfs`` has a first axis of channels. With a ``label``, it shows a progress bar.
    """
    ndim, n_channels = psfs.ndim - 1, math.prod(axes.shape[-5:-3])
    if ndim == 3 and not (axes.has_neighbours and axes.letters.find("Z") == axes.order[-3]):
        raise ValueError("The PSF has slices, but this has few or none along Z.")
    if len(psfs) not in (1, n_channels):
        raise ValueError(f"The PSF has {len(psfs)} channels, but this has {n_channels}.")
    places = list(np.ndindex(axes.shape[:-ndim]))
    for place in ProgressBar(places, desc=label, disable=label is None):
        group, channel = place[len(axes.shape) - 5 :][:2]
        psf = psfs[(group * axes.shape[-4] + channel) % len(psfs)]
        key = axes.key((*(slice(k, k + 1) for k in place), *[slice(None)] * ndim))
        values = axes.arranged(source[key])
        result = deconvolve(values.reshape(values.shape[-ndim:]), psf, **options)
        sink[key] = axes.as_given(result.reshape(values.shape))


def _noises(level: Any, axes: Axes) -> list[Noise | None]:
    """Return each channel's noise, or None if it is to be found."""
    given, (n_channels, *shape) = read_level(level, axes), axes.shape[-4:]
    channels = [slice(k, k + 1) for k in range(n_channels)]
    if given is None:
        return [None] * n_channels
    if isinstance(given, Noise):
        return list(map(given.of_channels, channels))
    whole = [slice(0, size) for size in shape]
    return [noise_in(given, (slice(1), own, *whole)) for own in channels]
