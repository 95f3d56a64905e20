"""Conjugate gradients, for any symmetric positive matrix ``H``.

Like L-BFGS, the solver is a generator. It yields whenever it needs a product with ``H``.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..kernels.compilation import subroutine
from .algebra import assign, combine, dot
from .preconditioner import Preconditioner, from_image, to_image
from .stopping import Solution, Stopping


class Workspace(NamedTuple):
    """The vectors of one flat image."""

    direction: Array
    product: Array
    residual: Array
    spare: Array


def make_workspace(size: int, dtype: np.dtype) -> Workspace:
    """Return the buffers for images of this size."""
    return Workspace(*np.zeros((4, size), dtype))


@subroutine
def iterate(
    solution: Solution,
    k: int,
    b: Array,
    work: Workspace,
    preconditioner: Preconditioner,
    stopping: Stopping,
) -> Iterator[None]:
    """Move ``v = solution.x[k]`` until ``‖H v - b‖ ≤ tol ‖b‖``.

    At each yield, the caller must set ``work.product = H work.direction``.
    """
    direction, product, residual, spare = work
    v, n_iter = solution.x[k], 0
    assign(residual, b, 1.0)
    if dot(v, v) > 0:
        assign(direction, v, 1.0)
        yield
        combine(residual, 1.0, product, -1.0)

    goal, square = stopping.tol**2 * dot(b, b), np.inf
    while dot(residual, residual) > goal and n_iter < stopping.max_iter:
        from_image(preconditioner, k, residual, spare)
        to_image(preconditioner, k, spare, product)
        previous, square = square, dot(spare, spare)
        combine(direction, square / previous, product, 1.0)
        yield
        n_iter += 1
        bend = dot(direction, product)
        if bend <= 0:  # only near, not at, a minimum of a non-convex energy
            break
        combine(v, 1.0, direction, square / bend)
        combine(residual, 1.0, product, -square / bend)
    solution.n_iter[k], solution.converged[k] = n_iter, dot(residual, residual) <= goal
