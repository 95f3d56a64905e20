"""Exact total variation (Rudin, Osher, Fatemi), which has no gradient to descend.

``min ½‖u - f‖² + w Σ ‖∇u‖`` is solved through its dual, ``min ½‖f + div p‖²`` over
``‖p‖ ≤ w``, by accelerated projected gradient. Channels share one length at each pixel.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array
from .compilation import kernel
from .preconditioner import neighbours
from .solvers import Solution, Stopping, working_precision
from .vectors import LANES, aligned, load, maximum, spread, sqrt, store, total

CHUNK = 512  # pixels that pass through both halves of a step while in the first cache
STEP = 1.3  # over ‖∇‖²; with momentum, steps are stable up to 4/3
FIRST_CHECK, LONGEST_WAIT = 12, 20


class _Dual(NamedTuple):
    """The buffers of one flat image. Zeros around it spare all tests at the borders.

    Tuples have their lengths in their types, so the loops over them are unrolled.
    """

    channels: Any  # the offset of each one's first pixel in every buffer
    strides: tuple[int, ...]  # this and all that follow have an entry for each axis
    gains: tuple[float, ...]  # 1 / spacing
    forward: tuple[Array, ...]  # the gain at each pixel, or 0 on the far border
    p: tuple[Array, ...]
    ahead: tuple[Array, ...]  # p, extrapolated


def solve_rof(
    f: Array, weight: float, stopping: Stopping, spacing: Sequence[float] = (1, 1, 1)
) -> Solution:
    """Return each image's minimiser, with an RMS error provably below the tolerance."""
    # The gap is compared with tol², and the rounding of u enters it times the weight.
    dtype = np.dtype(working_precision(f, stopping.tol**2 / max(weight, 1) / 3))
    solution, shape = Solution.starting_at(f.astype(dtype, order="C")), f.shape[2:]
    axes, strides, links = neighbours(shape, dtype)
    gains = tuple(1 / float(spacing[axis]) for axis in axes)
    size, margin = (n + -n % LANES for n in (links.shape[1], int(strides[0])))

    forward = aligned((len(axes), size), dtype)
    forward[:, : links.shape[1]] = links * np.array(gains, dtype)[:, None]
    channels = margin + (margin + size) * np.arange(f.shape[1])
    data, u, *duals = aligned((2 + 2 * len(axes), channels[-1] + size + margin), dtype)
    parts = (tuple(forward), tuple(duals[::2]), tuple(duals[1::2]))
    dual = _Dual(
        (margin,) if len(channels) == 1 else channels, tuple(strides), gains, *parts
    )
    images = solution.x.reshape(*f.shape[:2], -1)
    _solve_each(images, float(weight), dual, data, u, *stopping, *solution[1:])
    return solution


@kernel
def _solve_each(
    images: Array,
    weight: float,
    dual: _Dual,
    f: Array,
    u: Array,
    tol: float,
    max_iter: int,
    n_iter: Array,
    converged: Array,
) -> None:
    size = len(dual.forward[0])
    for k in range(len(images)):
        for c, first in enumerate(dual.channels):
            _copy(images[k, c], f[first:], images.shape[2])
        for buffer in dual.p + dual.ahead:
            buffer.fill(0)
        goal, step, check = tol**2 * images[k].size, 0, FIRST_CHECK
        while True:
            while step < min(check, max_iter):
                _iterate(f, u, dual, weight, step / (step + 5))
                step += 1
            # Both problems are strongly convex in u, so that ‖u - u*‖² ≤ gap.
            _primal(f, dual.p, dual, u, np.intp(0), size)
            gap = _duality_gap(u, dual, weight)
            if gap <= goal or step == max_iter:
                break
            # The gap falls about as the cube of the steps: look again when it is due.
            check += 1 + int(min(step * ((gap / goal) ** (1 / 3) - 1), LONGEST_WAIT))
        n_iter[k], converged[k] = step, gap <= goal
        for c, first in enumerate(dual.channels):
            _copy(u[first:], images[k, c], images.shape[2])


@kernel
def _copy(source: Array, target: Array, size: int) -> None:
    for i in range(size):
        target[i] = source[i]


@kernel
def _iterate(f: Array, u: Array, dual: _Dual, weight: float, momentum: float) -> None:
    """Take one step in one sweep, in which ``u`` keeps a row or plane ahead of ``p``."""
    size, lead, ready = len(dual.forward[0]), dual.channels[0], 0
    for start in range(0, size, CHUNK):
        needed = min(start + CHUNK + lead, size)
        _primal(f, dual.ahead, dual, u, ready, needed)
        _dual_step(u, dual, weight, momentum, start, min(start + CHUNK, size))
        ready = needed


@kernel
def _primal(
    f: Array, p: tuple[Array, ...], dual: _Dual, u: Array, start: int, stop: int
) -> None:
    """Set ``u = f + div p`` on a stretch of pixels."""
    for first in dual.channels:
        for at in range(first + start, first + stop, LANES):
            value = load(f, at)
            for axis in range(len(p)):
                change = load(p[axis], at) - load(p[axis], at - dual.strides[axis])
                value += spread(f, dual.gains[axis]) * change
            store(u, at, value)


@kernel
def _dual_step(
    u: Array, dual: _Dual, weight: float, momentum: float, start: int, stop: int
) -> None:
    """Step from ``ahead`` along ``∇u``, project into ``p``, and extrapolate again."""
    channels, strides, gains, forward, p, ahead = dual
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


@kernel
def _duality_gap(u: Array, dual: _Dual, weight: float) -> float:
    """Return ``Σ w ‖∇u‖ - ⟨p, ∇u⟩``."""
    channels, strides, _, forward, p, _ = dual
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
