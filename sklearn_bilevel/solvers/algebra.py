"""The operations on flat vectors that the solvers are made of."""

from .._typing import Array
from ..kernels.compilation import kernel

DOT_CHUNK = 4096  # terms that float32 sums with an error far below any tolerance


@kernel
def dot(a: Array, b: Array) -> float:
    """Sum short stretches in the arrays' precision, and their totals in float64."""
    total = 0.0
    for start in range(0, len(a), DOT_CHUNK):
        left, right = a[start : start + DOT_CHUNK], b[start : start + DOT_CHUNK]
        part = a.dtype.type(0)
        for p in range(len(left)):
            part += left[p] * right[p]
        total += part
    return total


@kernel
def combine(y: Array, keep: float, x: Array, add: float) -> None:
    """Set ``y = keep y + add x``."""
    keep, add = y.dtype.type(keep), y.dtype.type(add)
    for p in range(len(y)):
        y[p] = keep * y[p] + add * x[p]


@kernel
def assign(y: Array, x: Array, factor: float) -> None:
    """Set ``y = factor x``, whatever ``y`` held."""
    factor = y.dtype.type(factor)
    for p in range(len(y)):
        y[p] = factor * x[p]
