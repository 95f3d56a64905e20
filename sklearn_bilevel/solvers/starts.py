"""Where a solve starts: a rough denoising, which spares it a third of its iterations."""

import numpy as np

from .._typing import Array
from ..kernels.compilation import kernel
from ..kernels.diffusion import diffuse, neighbours
from ..kernels.products import flat

BLUR = 0.8  # the share of a pixel that a step of diffusion gives its neighbours, at most
# A prior this stiff smooths about as much as so many full steps do.
STEPS, FULL_STIFFNESS = 10, 60
FURTHEST = 4  # noise levels; no pixel is moved further


def blurred_start(f: Array) -> Array:
    """Blur a stack with unit noise, but less where that removes more than noise."""
    _, strides, links = neighbours(f.shape[1:], f.dtype)
    links *= BLUR / (2 * len(strides))
    noise = np.empty(f.shape, f.dtype)
    _guess_noise(strides, links, flat(f), flat(noise), np.empty((2, f[0].size), f.dtype))
    return f - noise


def diffused_start(f: Array, stiffness: Array, levels: Array | float) -> Array:
    """Diffuse a stack, each pixel as freely as the prior is stiff there."""
    _, strides, links = neighbours(f.shape[1:], f.dtype)
    freedom = np.minimum(stiffness / FULL_STIFFNESS, 1) * (BLUR / (2 * len(strides)))
    freedom = flat(np.broadcast_to(freedom, f.shape).astype(f.dtype))
    own, start, spare = np.zeros_like(links), f.copy(), np.empty(f[0].size, f.dtype)
    for image, free in zip(flat(start), freedom, strict=True):
        for axis, stride in enumerate(strides):
            np.minimum(free[stride:], free[:-stride], out=own[axis, :-stride])
        own *= links
        for _ in range(STEPS // 2):
            diffuse(strides, own, image, spare)
            diffuse(strides, own, spare, image)
    limit = np.asarray(FURTHEST * levels, f.dtype)
    return np.clip(start, f - limit, f + limit, out=start)


@kernel
def _guess_noise(strides: Array, links: Array, f: Array, out: Array, spare: Array) -> None:
    first, second, one = spare[0], spare[1], f.dtype.type(1)
    for k in range(len(f)):
        image, noise = f[k], out[k]
        diffuse(strides, links, image, first)
        diffuse(strides, links, first, second)
        for p in range(len(image)):
            noise[p] = image[p] - second[p]
            first[p] = noise[p] * noise[p]
        diffuse(strides, links, first, second)
        diffuse(strides, links, second, first)
        for p in range(len(image)):
            noise[p] /= max(first[p], one)
