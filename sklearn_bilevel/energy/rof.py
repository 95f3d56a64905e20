"""Exact total variation (Rudin, Osher, Fatemi), which has no gradient to descend.

``min ½‖u - f‖² + w Σ ‖∇u‖`` is solved through its dual, ``min ½‖f + div p‖²`` over
``‖p‖ ≤ w``, by accelerated projected gradient. Channels share one length at each pixel.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._typing import Array
from .compilation import kernel
from .energy import Solution, Stopping, working_precision

CHUNK = 1024  # pixels that pass through all stages of a step while in the first cache
CHECK_EVERY = 6


class _Differences(NamedTuple):
    """The forward differences of a flat image; one entry for each axis."""

    strides: Array
    gains: Array  # 1 / spacing
    has_next: Array  # (n_axes, n_pixels): 0 on the far border


def solve_rof(
    f: Array, weight: float, stopping: Stopping, spacing: Sequence[float] = (1, 1, 1)
) -> Solution:
    """Return the minimiser, with an RMS error that is provably below the tolerance."""
    # The gap is compared with tol², and the rounding of u enters it times the weight.
    dtype = working_precision(f, stopping.tol**2 / max(weight, 1) / 3)
    f = f.astype(dtype, order="C")
    shape = f.shape[1:]
    axes = [axis for axis in range(3) if shape[axis] > 1]
    if not axes:
        return Solution(f, 0, True)
    strides = np.array([np.prod(shape[axis + 1 :], dtype=np.intp) for axis in axes])
    has_next = np.ones((len(axes), *shape), np.uint8)
    for mask, axis in zip(has_next, axes, strict=True):
        mask.swapaxes(0, axis)[-1] = 0
    gains = 1 / np.array(spacing, f.dtype)[axes]
    differences = _Differences(strides, gains, has_next.reshape(len(axes), -1))
    u, *status = _accelerated_projection(
        f.reshape(len(f), -1), differences, weight, *stopping
    )
    return Solution(u[:, : f[0].size].reshape(f.shape), *status)


@kernel
def _accelerated_projection(
    f: Array, differences: _Differences, weight: float, tol: float, max_iter: int
) -> tuple[Array, int, bool]:
    # Zeros before p and after u let neighbours be read without tests at the borders.
    (channels, size), strides = f.shape, differences.strides
    u = np.zeros((channels, size + strides[0]), f.dtype)
    p = np.zeros((channels, len(strides), strides[0] + size), f.dtype)
    ahead = np.zeros_like(p)
    n_iter = 0
    while True:
        if n_iter % CHECK_EVERY == 0 or n_iter == max_iter:
            _primal(f, p, differences, u)
            # Both problems are strongly convex in u, so that ‖u - u*‖² ≤ gap.
            converged = _duality_gap(u, p, differences, weight) <= tol**2 * f.size
            if converged or n_iter == max_iter:
                return u, n_iter, converged
        _primal(f, ahead, differences, u)
        _dual_step(u, p, ahead, differences, weight, n_iter / (n_iter + 5))
        n_iter += 1


@kernel
def _primal(f: Array, p: Array, differences: _Differences, u: Array) -> None:
    """Set ``u = f + div p``."""
    strides, gains, _ = differences
    for c in range(len(f)):
        for start in range(0, f.shape[1], CHUNK):
            source, target = f[c, start : start + CHUNK], u[c, start:]
            for i in range(len(source)):
                target[i] = source[i]
            for axis in range(len(strides)):
                here = p[c, axis, strides[0] + start :]
                before = p[c, axis, strides[0] + start - strides[axis] :]
                gain = gains[axis]
                for i in range(len(source)):
                    target[i] += gain * (here[i] - before[i])


@kernel
def _dual_step(
    u: Array,
    p: Array,
    ahead: Array,
    differences: _Differences,
    weight: float,
    momentum: float,
) -> None:
    """Step from ``ahead`` along ``∇u``, project into ``p``, and extrapolate again."""
    real, (strides, gains, has_next) = u.dtype.type, differences
    radius, inertia, norm = real(weight), real(momentum), 0.0
    for gain in gains:
        norm += 4 * gain**2  # a bound on ‖∇‖²
    scale = np.empty(CHUNK, u.dtype)
    for start in range(0, has_next.shape[1], CHUNK):
        n = min(CHUNK, has_next.shape[1] - start)
        scale.fill(0)
        for c in range(len(u)):
            for axis in range(len(strides)):
                here, after = u[c, start:], u[c, start + strides[axis] :]
                q, mask = ahead[c, axis, strides[0] + start :], has_next[axis, start:]
                step = real(gains[axis] / norm)
                for i in range(n):
                    q[i] += step * real(mask[i]) * (after[i] - here[i])
                    scale[i] += q[i] ** 2
        for i in range(n):
            scale[i] = radius / max(radius, np.sqrt(scale[i]))
        for c in range(len(u)):
            for axis in range(len(strides)):
                q = ahead[c, axis, strides[0] + start :]
                last = p[c, axis, strides[0] + start :]
                for i in range(n):
                    projected = q[i] * scale[i]
                    q[i] = projected + inertia * (projected - last[i])
                    last[i] = projected


@kernel
def _duality_gap(u: Array, p: Array, differences: _Differences, weight: float) -> float:
    """Return ``Σ w ‖∇u‖ - ⟨p, ∇u⟩``."""
    real, (strides, gains, has_next) = u.dtype.type, differences
    gap, square, inner = 0.0, np.empty(CHUNK, u.dtype), np.empty(CHUNK, u.dtype)
    for start in range(0, has_next.shape[1], CHUNK):
        n = min(CHUNK, has_next.shape[1] - start)
        square.fill(0)
        inner.fill(0)
        for c in range(len(u)):
            for axis in range(len(strides)):
                here, after = u[c, start:], u[c, start + strides[axis] :]
                dual, mask = p[c, axis, strides[0] + start :], has_next[axis, start:]
                gain = gains[axis]
                for i in range(n):
                    difference = gain * real(mask[i]) * (after[i] - here[i])
                    square[i] += difference**2
                    inner[i] += difference * dual[i]
        for i in range(n):
            gap += real(weight) * np.sqrt(square[i]) - inner[i]
    return gap
