"""A penalty's functions, compiled to act on blocks of responses."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.extending import register_jitable

from .._typing import Array
from .compilation import call, callback, kernel

type Function = Callable[[Any, Any], Any]


def scalar_function(function: Callable[..., Any]) -> Any:
    """Let compiled code call a Python function of numbers, and vectorise it."""
    return register_jitable(error_model="numpy", fastmath={"contract"})(function)


def compile_pointwise(function: Function, dtype: np.dtype, cache_as: str | None) -> Any:
    """Return a callback that replaces a matrix ``z`` by ``function(z, ε)``.

    Solvers call it through its ``address``, so that a new penalty compiles only itself.
    """

    def apply(z: Array, smoothing: float) -> None:
        # One long loop: LLVM would unroll that over a row, and not vectorise it.
        values = z.flat
        for p in range(z.size):
            values[p] = function(values[p], smoothing)

    if cache_as is not None:
        apply.__qualname__ = cache_as
    real = numba.from_dtype(dtype)
    return callback(apply, real[:, ::1], real, cache=cache_as is not None)


def evaluate(address: int, z: Array, smoothing: float) -> Array:
    """Apply a float64 callback of `compile_pointwise` to any array."""
    values = z.astype(np.float64, order="C").reshape(1, -1)
    _apply(address, values, float(smoothing))
    return values.reshape(z.shape)


@kernel
def _apply(address: int, z: Array, smoothing: float) -> None:
    call(address, (z, smoothing))
