"""Penalties ``φ`` on filter responses: the built-in ones, and the form of a user's own."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numba
import numpy as np
from numba.extending import register_jitable

from .._typing import Array
from .compilation import call, callback, kernel
from .microkernel import BLOCK

Function = Callable[[Any, Any], Any]


@dataclass(frozen=True)
class Penalty:
    """A penalty ``φ`` on filter responses, for `AnalysisOperatorLearner`.

    Each function takes two numbers: a response ``z``, in units of the noise level, and
    the estimator's ``smoothing``. They are compiled by numba, so they may use arithmetic,
    ``if`` and NumPy's scalar functions. ``φ`` must be even, with a continuous slope.
    `check_penalty` tests all this.

    Parameters
    ----------
    value : callable
        ``φ(z)``.
    slope : callable
        ``φ'(z)``.
    curvature : callable
        ``φ''(z)``.

    Examples
    --------
    >>> from sklearn_bilevel import Penalty, check_penalty
    >>> geman_mcclure = Penalty(
    ...     value=lambda z, smoothing: z**2 / (1 + z**2),
    ...     slope=lambda z, smoothing: 2 * z / (1 + z**2) ** 2,
    ...     curvature=lambda z, smoothing: (2 - 6 * z**2) / (1 + z**2) ** 3,
    ... )
    >>> check_penalty(geman_mcclure)
    """

    value: Function
    slope: Function
    curvature: Function


@cache
def compile_function(function: Function, dtype: np.dtype) -> Any:
    """Return a callback that replaces a block ``z`` by ``weights * function(z, ε)``.

    Solvers call it through a pointer, so that a new penalty compiles only itself.
    """
    function = register_jitable(error_model="numpy", fastmath={"contract"})(function)

    def apply(z: Array, weights: Array, smoothing: float) -> None:
        for i in range(len(z)):
            weight = weights[i]
            for p in range(BLOCK):
                z[i, p] = weight * function(z[i, p], smoothing)

    # A cache entry of its own: processes that fill a shared one at once can mix it up.
    apply.__qualname__ = f"{function.__name__}_{dtype}"
    real = numba.from_dtype(dtype)
    is_built_in = function.__module__ == __name__  # numba would miss edits to any other
    return callback(apply, real[:, ::1], real[::1], real, cache=is_built_in)


def evaluate(function: Function, z: Array, smoothing: float) -> Array:
    """Apply one of a penalty's functions to an array, as the solvers would."""
    blocks = np.resize(z.astype(np.float64), (-(-z.size // BLOCK), BLOCK))
    address = compile_function(function, blocks.dtype).address
    _apply(address, blocks, np.ones(len(blocks)), float(smoothing))
    return blocks.ravel()[: z.size].reshape(z.shape)


@kernel
def _apply(address: int, z: Array, weights: Array, smoothing: float) -> None:
    call(address, (z, weights, smoothing))


# Plain constants would turn float32 arithmetic into float64. numba's cache needs named
# functions.
_ZERO, _ONE, _TWO = np.arange(3, dtype=np.float32)


def _l1_value(z: Any, eps: Any) -> Any:
    return np.sqrt(z * z + eps * eps)


def _l1_slope(z: Any, eps: Any) -> Any:
    return z / np.sqrt(z * z + eps * eps)


def _l1_curvature(z: Any, eps: Any) -> Any:
    square = z * z + eps * eps
    return eps * eps / (square * np.sqrt(square))


def _log_value(z: Any, eps: Any) -> Any:
    return np.log1p(z * z)


def _log_slope(z: Any, eps: Any) -> Any:
    return _TWO * z / (_ONE + z * z)


def _log_curvature(z: Any, eps: Any) -> Any:
    return _TWO * (_ONE - z * z) / (_ONE + z * z) ** 2


def _dead_zone_value(z: Any, eps: Any) -> Any:
    return max(abs(z) - 1, 0) ** 2 / (2 * eps)


def _dead_zone_slope(z: Any, eps: Any) -> Any:
    return (z - min(max(z, -_ONE), _ONE)) * (_ONE / eps)


def _dead_zone_curvature(z: Any, eps: Any) -> Any:
    return _ONE / eps if abs(z) > _ONE else _ZERO


L1 = Penalty(_l1_value, _l1_slope, _l1_curvature)
LOG = Penalty(_log_value, _log_slope, _log_curvature)
# The conjugate of |α| + ε α² / 2, for the synthesis model's dual.
DEAD_ZONE = Penalty(_dead_zone_value, _dead_zone_slope, _dead_zone_curvature)
