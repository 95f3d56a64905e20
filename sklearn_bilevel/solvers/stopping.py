"""When a solve ends, what it leaves, and the precision that it needs."""

from typing import NamedTuple

import numpy as np

from .._typing import Array


class Stopping(NamedTuple):
    """When an iterative solve ends."""

    tol: float
    max_iter: int


class Solution(NamedTuple):
    """The outcome of an iterative solve, for each image of a stack."""

    x: Array
    n_iter: Array
    converged: Array

    @classmethod
    def starting_at(cls, x: Array) -> Solution:
        """Return a solution for a kernel to fill in."""
        return cls(x, np.zeros(len(x), np.intp), np.zeros(len(x), bool))


def working_precision(f: Array, tol: float) -> type[np.floating]:
    """Return float32, unless that would round ``f`` by more than ``tol``."""
    # Only the peak's octave counts, so that images which share it can share a stack.
    peak = 2.0 ** np.frexp(max(f.max(), -f.min()))[1]
    return np.float32 if np.finfo(np.float32).eps * peak < tol else np.float64
