"""What spares the solvers iterations: a change of variables, and a good start.

Priors are stiffest at high frequencies, and where local weights are high. The solvers
therefore move in ``ξ``, with ``x = G (I + aΔ) ξ``: a little diffusion, then a gain for each
pixel. That changes neither the minimiser nor the test that they stop on.
"""

from typing import NamedTuple

import numpy as np

from .._typing import Array, Shape
from .compilation import kernel
from .filter_bank import flat

DIFFUSION = 0.62  # the most that it takes from the highest frequency


class Preconditioner(NamedTuple):
    """``G`` and ``aΔ`` for the flat images of a stack."""

    gains: Array  # (n_images, size), or empty rows for none
    strides: Array
    links: Array  # (n_axes, size): ``a`` if a pixel has a next neighbour there, else 0
    buffer: Array


def neighbours(shape: Shape, dtype: np.dtype) -> tuple[list[int], Array, Array]:
    """Return the long ones of the last three axes, their strides, and their links."""
    axes = [axis for axis in (-3, -2, -1) if shape[axis] > 1] or [-1]
    links = np.ones((len(axes), *shape), dtype)
    for mask, axis in zip(links, axes, strict=True):
        mask.swapaxes(0, axis)[-1] = 0
    strides = [np.prod(shape[axis:]) // shape[axis] for axis in axes]
    return axes, np.array(strides), flat(links)


def make_preconditioner(images: Array, stiffness: Array) -> Preconditioner:
    """Return one for a stack, given the prior's curvature: one number, or one a pixel."""
    _, strides, links = neighbours(images.shape[1:], images.dtype)
    gains = np.empty((len(images), 0), images.dtype)
    if stiffness.ndim:
        gains = 1 / np.sqrt(1 + stiffness, dtype=images.dtype)
        gains = flat(np.broadcast_to(gains, images.shape).copy())
    else:
        links *= stiffness / (stiffness + 3)  # a weak prior needs none
    links *= DIFFUSION / (4 * len(strides))
    return Preconditioner(gains, strides, links, np.empty_like(links[0]))


def rough_noise(f: Array) -> Array:
    """Guess a stack's unit noise: what a blur removes, but less where that is too much."""
    _, strides, links = neighbours(f.shape[1:], f.dtype)
    links *= 0.8 / (2 * len(strides))
    noise = np.empty(f.shape, f.dtype)
    _guess_noise(strides, links, flat(f), flat(noise), np.empty((2, f[0].size), f.dtype))
    return noise


@kernel
def _guess_noise(strides: Array, links: Array, f: Array, out: Array, spare: Array) -> None:
    first, second, one = spare[0], spare[1], f.dtype.type(1)
    for k in range(len(f)):
        image, noise = f[k], out[k]
        _diffuse(strides, links, image, first)
        _diffuse(strides, links, first, second)
        for p in range(len(image)):
            noise[p] = image[p] - second[p]
            first[p] = noise[p] * noise[p]
        _diffuse(strides, links, first, second)
        _diffuse(strides, links, second, first)
        for p in range(len(image)):
            noise[p] /= max(first[p], one)


@kernel
def _diffuse(strides: Array, links: Array, x: Array, out: Array) -> None:
    """Set ``out = (I + aΔ) x``, which is symmetric."""
    for p in range(len(x)):
        out[p] = x[p]
    for axis in range(len(strides)):
        link, after, out_after = links[axis], x[strides[axis] :], out[strides[axis] :]
        for p in range(len(after)):
            out[p] += link[p] * (after[p] - x[p])
        for p in range(len(after)):
            out_after[p] -= link[p] * (after[p] - x[p])


@kernel
def to_image(preconditioner: Preconditioner, k: int, step: Array, out: Array) -> None:
    """Turn a step in image ``k``'s ``ξ`` into one in ``x``."""
    gains = preconditioner.gains[k]
    _diffuse(preconditioner.strides, preconditioner.links, step, out)
    for p in range(len(gains)):
        out[p] *= gains[p]


@kernel
def from_image(preconditioner: Preconditioner, k: int, slope: Array, out: Array) -> None:
    """Turn a gradient by image ``k``'s ``x`` into one by ``ξ``."""
    gains, scaled = preconditioner.gains[k], preconditioner.buffer
    for p in range(len(gains)):
        scaled[p] = gains[p] * slope[p]
    source = scaled if len(gains) else slope
    _diffuse(preconditioner.strides, preconditioner.links, source, out)
