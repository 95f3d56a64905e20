"""Steps on the dual of total variation: ``min ½‖f + div p‖²`` over ``‖p‖ ≤ w``.

Channels share one length ``‖p‖`` at each pixel.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array, Shape
from .compilation import subroutine
from .diffusion import neighbours
from .vectors import LANES, aligned, load, maximum, spread, sqrt, store, total

CHUNK = 512  # pixels that pass through both halves of a step while in the first cache
STEP = 1.3  # over ‖∇‖²; with momentum, steps are stable up to 4/3


class Dual(NamedTuple):
    """The buffers of one flat image. Zeros around it spare all tests at the borders.

    Tuples have an entry for each axis. Their lengths are in their types, so the loops
    over them are unrolled.
    """

    channels: Any  # the offset of each one's first pixel in every buffer
    strides: tuple[int, ...]
    gains: tuple[float, ...]  # 1 / spacing
    forward: tuple[Array, ...]  # the gain at each pixel, or 0 on the far border
    p: tuple[Array, ...]
    ahead: tuple[Array, ...]  # p, extrapolated
    f: Array
    u: Array


def make_dual(images: Array, spacing: Sequence[float]) -> Dual:
    """Return the buffers for one image of a stack of this shape and dtype."""
    dtype, n_channels = images.dtype, images.shape[1]
    strides, gains, forward = _differences(images.shape[2:], dtype, tuple(spacing))
    size, margin = len(forward[0]), int(strides[0] + -strides[0] % LANES)
    channels = margin + (margin + size) * np.arange(n_channels)
    f, u, *duals = aligned((2 + 2 * len(gains), channels[-1] + size + margin), dtype)
    return Dual(
        channels=(margin,) if n_channels == 1 else channels,
        strides=strides,
        gains=gains,
        forward=forward,
        p=tuple(duals[::2]),
        ahead=tuple(duals[1::2]),
        f=f,
        u=u,
    )


@lru_cache(maxsize=8)
def _differences(
    shape: Shape, dtype: np.dtype, spacing: tuple[float, ...]
) -> tuple[tuple[int, ...], tuple[float, ...], tuple[Array, ...]]:
    axes, strides, links = neighbours(shape, dtype)
    gains, size = tuple(1 / float(spacing[axis]) for axis in axes), links.shape[1]
    forward = aligned((len(axes), size + -size % LANES), dtype)
    forward[:, :size] = links * np.array(gains, dtype)[:, None]
    return tuple(strides), gains, tuple(forward)


@subroutine
def begin(dual: Dual, image: Array) -> None:
    """Take an image with a flat row for each channel as ``f``, and set ``p = 0``."""
    for c, first in enumerate(dual.channels):
        _copy(image[c], dual.f[first:], image.shape[1])
    for buffer in dual.p + dual.ahead:
        buffer.fill(0)


@subroutine
def finish(dual: Dual, image: Array) -> None:
    """Write ``u`` over the image."""
    for c, first in enumerate(dual.channels):
        _copy(dual.u[first:], image[c], image.shape[1])


@subroutine
def _copy(source: Array, target: Array, size: int) -> None:
    for i in range(size):
        target[i] = source[i]


@subroutine
def iterate(dual: Dual, weight: float, momentum: float) -> None:
    """Take one step in one sweep, in which ``u`` keeps a row or plane ahead of ``p``."""
    size, lead, ready = len(dual.forward[0]), dual.channels[0], 0
    for start in range(0, size, CHUNK):
        needed = min(start + CHUNK + lead, size)
        _primal(dual, dual.ahead, ready, needed)
        _dual_step(dual, weight, momentum, start, min(start + CHUNK, size))
        ready = needed


@subroutine
def _primal(dual: Dual, p: tuple[Array, ...], start: int, stop: int) -> None:
    """Set ``u = f + div p`` on a stretch of pixels."""
    f, u = dual.f, dual.u
    for first in dual.channels:
        for at in range(first + start, first + stop, LANES):
            value = load(f, at)
            for axis in range(len(p)):
                change = load(p[axis], at) - load(p[axis], at - dual.strides[axis])
                value += spread(f, dual.gains[axis]) * change
            store(u, at, value)


@subroutine
def _dual_step(dual: Dual, weight: float, momentum: float, start: int, stop: int) -> None:
    """Step from ``ahead`` along ``∇u``, project into ``p``, and extrapolate again."""
    channels, strides, gains, forward, p, ahead, _, u = dual
    norm = 0.0
    for gain in gains:
        norm += 4 * gain**2  # a bound on ‖∇‖²
    radius, inertia, rate = spread(u, weight), spread(u, momentum), spread(u, STEP / norm)
    for pixel in range(start, stop, LANES):
        square = spread(u, 0)
        for c in range(len(channels)):
            at = channels[c] + pixel
            for axis in range(len(p)):
                change = load(u, at + strides[axis]) - load(u, at)
                moved = load(ahead[axis], at) + rate * load(forward[axis], pixel) * change
                store(ahead[axis], at, moved)
                square += moved * moved
        shrink = radius / maximum(radius, sqrt(square))
        for c in range(len(channels)):
            at = channels[c] + pixel
            for axis in range(len(p)):
                new = load(ahead[axis], at) * shrink
                store(ahead[axis], at, new + inertia * (new - load(p[axis], at)))
                store(p[axis], at, new)


@subroutine
def duality_gap(dual: Dual, weight: float) -> float:
    """Set ``u`` from ``p``, and return ``Σ w ‖∇u‖ - ⟨p, ∇u⟩``."""
    channels, strides, _, forward, p, _, _, u = dual
    _primal(dual, p, np.intp(0), len(forward[0]))
    gap = 0.0
    for pixel in range(0, len(forward[0]), LANES):
        square, inner = spread(u, 0), spread(u, 0)
        for c in range(len(channels)):
            at = channels[c] + pixel
            for axis in range(len(p)):
                change = load(u, at + strides[axis]) - load(u, at)
                change *= load(forward[axis], pixel)
                square += change * change
                inner += change * load(p[axis], at)
        gap += total(spread(u, weight) * sqrt(square) - inner)
    return gap
