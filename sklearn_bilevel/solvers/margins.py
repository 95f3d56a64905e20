"""Continuing a stationary signal into the margins of a periodic grid, by kriging.

Iterative solvers need hundreds of steps for this. But a margin does not change along its
own length, so an FFT that way leaves a small Toeplitz system for each frequency.
"""

import numpy as np
from scipy import fft

from .._typing import Array
from ..images.windows import Window

SWEEPS = 2  # each margin is solved exactly; they meet only in the corners


def continued(values: Array, precision: Array, window: Window) -> Array:
    """Change a volume outside a window, so as to lower ``vᵀ P v``.

    ``P`` is a filter, and ``precision`` its symbol on the grid of a real FFT.
    """
    values, shape = values.astype(np.float64), values.shape
    kernel = fft.irfftn(precision, shape)
    for axis in [k for k in range(3) if values[window].shape[k] < shape[k]] * SWEEPS:
        rows = np.arange(window[axis].stop - shape[axis], window[axis].start)
        slopes = fft.irfftn(precision * fft.rfftn(values), shape)
        lines = np.moveaxis(values, axis, 0)
        steps = solve_toeplitz(
            fft.rfft2(np.moveaxis(kernel, axis, 0)[: len(rows)]),
            fft.rfft2(np.moveaxis(slopes, axis, 0)[rows]),
        )
        lines[rows] -= fft.irfft2(steps, lines.shape[1:])
    return values


def solve_toeplitz(columns: Array, right: Array) -> Array:
    """Solve Hermitian systems along the first axis, given their first columns.

    This is Levinson's recursion. SciPy's own would loop over the systems in Python.
    """
    first, result = np.zeros_like(right), np.zeros_like(right)  # the first solves for e₀
    first[0], result[0] = 1 / columns[0], right[0] / columns[0]
    for n in range(1, len(right)):
        row = columns[n:0:-1]
        excess = np.sum(row * first[:n], axis=0)
        first[: n + 1] -= excess * first[n::-1].conj()
        first[: n + 1] /= 1 - np.abs(excess) ** 2
        missing = right[n] - np.sum(row * result[:n], axis=0)
        result[: n + 1] += missing * first[n::-1].conj()
    return result
