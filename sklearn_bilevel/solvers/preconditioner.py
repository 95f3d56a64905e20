"""A change of variables that spares the solvers iterations.

Priors are stiffest at high frequencies, where local weights are high, and in the tints:
the channels' differences from their mean. The solvers therefore move in ``ξ``, with
``x = T G (I + aΔ) ξ``: a little diffusion, a gain for each pixel, and one for the tints.
That changes neither the minimiser nor the test that they stop on.
"""

from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..kernels.compilation import kernel, subroutine
from ..kernels.diffusion import diffuse, neighbours
from ..kernels.products import flat

DIFFUSION = 0.62  # the most that it takes from the highest frequency
HALF_STIFFNESS = 3  # a prior this stiff gets half of that, and a weak one needs none


class Preconditioner(NamedTuple):
    """``T``, ``G`` and ``aΔ`` for the flat images of a stack."""

    gains: Array  # (n_images, size), or empty rows for none
    strides: Array
    links: Array  # (n_axes, size): ``a`` if a pixel has a next neighbour there, else 0
    buffer: Array
    tint_gain: float
    brightness: Array  # a buffer of one channel's size


def make_preconditioner(
    images: Array, stiffness: Array, tint_gain: float
) -> Preconditioner:
    """Return one for a stack, given the prior's curvature: one number, or one a pixel."""
    _, strides, links = neighbours(images.shape[1:], images.dtype)
    gains = np.empty((len(images), 0), images.dtype)
    if stiffness.ndim:
        gains = 1 / np.sqrt(1 + stiffness, dtype=images.dtype)
        gains = flat(np.broadcast_to(gains, images.shape).copy())
    else:
        links *= stiffness / (stiffness + HALF_STIFFNESS)
    links *= DIFFUSION / (4 * len(strides))
    buffer, brightness = (np.empty(x.size, x.dtype) for x in (images[0], images[0, 0]))
    tint_gain = images.dtype.type(tint_gain)
    return Preconditioner(gains, strides, links, buffer, tint_gain, brightness)


def gain_for_tints(filters: Array, weights: Array) -> float:
    """Return the gain that makes weighted filters as stiff in tints as in brightness."""
    if (n_channels := filters.shape[1]) == 1:
        return 1.0
    brightness = filters.mean(axis=1, keepdims=True)
    in_brightness, in_tints = (
        weights @ np.sum(own.reshape(len(weights), -1) ** 2, axis=1)
        for own in (np.sqrt(n_channels) * brightness, filters - brightness)
    )
    return float(np.sqrt((1 + in_brightness) / (1 + in_tints / (n_channels - 1))))


def no_preconditioner(image: Array) -> Preconditioner:
    """Return the identity, for a stack of one image."""
    nothing = np.empty((1, 0), image.dtype)
    one = image.dtype.type(1)
    return Preconditioner(nothing, np.empty(0, int), nothing, nothing[0], one, nothing[0])


@subroutine
def _scale_tints(preconditioner: Preconditioner, image: Array) -> None:
    """Multiply a flat image by ``T``, which commutes with the other factors."""
    gain, brightness = preconditioner.tint_gain, preconditioner.brightness
    if gain == 1:
        return
    size = len(brightness)
    share = image.dtype.type((1 - gain) * size / len(image))
    brightness.fill(0)
    for first in range(0, len(image), size):
        channel = image[first:]
        for p in range(size):
            brightness[p] += share * channel[p]
    for first in range(0, len(image), size):
        channel = image[first:]
        for p in range(size):
            channel[p] = gain * channel[p] + brightness[p]


@kernel
def to_image(preconditioner: Preconditioner, k: int, step: Array, out: Array) -> None:
    """Turn a step in image ``k``'s ``ξ`` into one in ``x``."""
    gains = preconditioner.gains[k]
    diffuse(preconditioner.strides, preconditioner.links, step, out)
    for p in range(len(gains)):
        out[p] *= gains[p]
    _scale_tints(preconditioner, out)


@kernel
def from_image(preconditioner: Preconditioner, k: int, slope: Array, out: Array) -> None:
    """Turn a gradient by image ``k``'s ``x`` into one by ``ξ``."""
    gains, scaled = preconditioner.gains[k], preconditioner.buffer
    for p in range(len(gains)):
        scaled[p] = gains[p] * slope[p]
    source = scaled if len(gains) else slope
    diffuse(preconditioner.strides, preconditioner.links, source, out)
    _scale_tints(preconditioner, out)
