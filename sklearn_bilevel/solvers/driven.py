"""L-BFGS and conjugate gradients on one image, for functions that Python evaluates.

They move in the ``ξ`` of a `SpectralPreconditioner`, and test their gradients there too:
what an operator does not see leaves almost no trace in the gradient by ``x``.
"""

from collections.abc import Callable

import numpy as np

from .._typing import Array
from . import conjugate_gradients, lbfgs
from .preconditioner import no_preconditioner
from .spectral import SpectralPreconditioner
from .stopping import Solution, Stopping

type Map = Callable[[Array], Array]


def minimize(
    gradient: Map, start: Array, preconditioner: SpectralPreconditioner, stopping: Stopping
) -> Solution:
    """Return a point where the RMS of the gradient is below the tolerance."""
    solution = Solution.starting_at(np.zeros((1, start.size), start.dtype))
    work, x = lbfgs.make_workspace(start.size, start.dtype), None
    for _ in lbfgs.iterate(solution, 0, work, no_preconditioner(start), stopping):
        step = solution.x.reshape(start.shape)
        x = start if x is None else start + preconditioner.to_image(step)
        work.slope[:] = preconditioner.from_image(gradient(x)).ravel()
    return solution._replace(x=x)  # type: ignore[arg-type]


def solve(
    product: Map, b: Array, preconditioner: SpectralPreconditioner, stopping: Stopping
) -> Solution:
    """Return the ``v`` whose product is ``b``, to a relative tolerance."""
    solution = Solution.starting_at(np.zeros((1, b.size), b.dtype))
    work = conjugate_gradients.make_workspace(b.size, b.dtype)
    right = preconditioner.from_image(b).ravel()
    for _ in conjugate_gradients.iterate(
        solution, 0, right, work, no_preconditioner(b), stopping
    ):
        direction = preconditioner.to_image(work.direction.reshape(b.shape))
        work.product[:] = preconditioner.from_image(product(direction)).ravel()
    return solution._replace(x=preconditioner.to_image(solution.x.reshape(b.shape)))
