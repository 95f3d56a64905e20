"""A change of variables that spares the solvers iterations.

Priors are stiffest at high frequencies, and where local weights are high. The solvers
therefore move in ``ξ``, with ``x = G (I + aΔ) ξ``: a little diffusion, then a gain for each
pixel. That changes neither the minimiser nor the test that they stop on.
"""

from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..kernels.compilation import kernel
from ..kernels.diffusion import diffuse, neighbours
from ..kernels.products import flat

DIFFUSION = 0.62  # the most that it takes from the highest frequency
HALF_STIFFNESS = 3  # a prior this stiff gets half of that, and a weak one needs none


class Preconditioner(NamedTuple):
    """``G`` and ``aΔ`` for the flat images of a stack."""

    gains: Array  # (n_images, size), or empty rows for none
    strides: Array
    links: Array  # (n_axes, size): ``a`` if a pixel has a next neighbour there, else 0
    buffer: Array


def make_preconditioner(images: Array, stiffness: Array) -> Preconditioner:
    """Return one for a stack, given the prior's curvature: one number, or one a pixel."""
    _, strides, links = neighbours(images.shape[1:], images.dtype)
    gains = np.empty((len(images), 0), images.dtype)
    if stiffness.ndim:
        gains = 1 / np.sqrt(1 + stiffness, dtype=images.dtype)
        gains = flat(np.broadcast_to(gains, images.shape).copy())
    else:
        links *= stiffness / (stiffness + HALF_STIFFNESS)
    links *= DIFFUSION / (4 * len(strides))
    return Preconditioner(gains, strides, links, np.empty_like(links[0]))


def no_preconditioner(image: Array) -> Preconditioner:
    """Return the identity, for a stack of one image."""
    nothing = np.empty((1, 0), image.dtype)
    return Preconditioner(nothing, np.empty(0, int), nothing, nothing[0])


@kernel
def to_image(preconditioner: Preconditioner, k: int, step: Array, out: Array) -> None:
    """Turn a step in image ``k``'s ``ξ`` into one in ``x``."""
    gains = preconditioner.gains[k]
    diffuse(preconditioner.strides, preconditioner.links, step, out)
    for p in range(len(gains)):
        out[p] *= gains[p]


@kernel
def from_image(preconditioner: Preconditioner, k: int, slope: Array, out: Array) -> None:
    """Turn a gradient by image ``k``'s ``x`` into one by ``ξ``."""
    gains, scaled = preconditioner.gains[k], preconditioner.buffer
    for p in range(len(gains)):
        scaled[p] = gains[p] * slope[p]
    source = scaled if len(gains) else slope
    diffuse(preconditioner.strides, preconditioner.links, source, out)
