"""Differences between neighbours in flat images."""

import math

import numpy as np

from .._typing import Array, Shape
from .compilation import kernel
from .products import flat


def neighbours(shape: Shape, dtype: np.dtype) -> tuple[list[int], Array, Array]:
    """Return the long ones of the last three axes, their strides, and their links.

    An axis's links are 1 for each pixel that has a next neighbour along it, else 0.
    """
    axes = [axis for axis in (-3, -2, -1) if shape[axis] > 1] or [-1]
    links = np.ones((len(axes), *shape), dtype)
    for mask, axis in zip(links, axes, strict=True):
        mask.swapaxes(0, axis)[-1] = 0
    strides = [math.prod(shape[axis:]) // shape[axis] for axis in axes]
    return axes, np.array(strides), flat(links)


@kernel
def diffuse(strides: Array, links: Array, x: Array, out: Array) -> None:
    """Set ``out = (I + aΔ) x``, which is symmetric; ``a`` is the links' strength."""
    for p in range(len(x)):
        out[p] = x[p]
    for axis in range(len(strides)):
        stride, link = strides[axis], links[axis]
        for p in range(min(stride, len(x) - stride)):
            out[p] += link[p] * (x[p + stride] - x[p])
        # The last pixels have no next neighbour, and their links are 0.
        here, ahead, onward, own = x[stride:], x[2 * stride :], link[stride:], out[stride:]
        for p in range(len(ahead)):
            own[p] += onward[p] * (ahead[p] - here[p]) - link[p] * (here[p] - x[p])
        for p in range(len(ahead), len(here)):
            own[p] -= link[p] * (here[p] - x[p])
