"""L-BFGS, for any smooth function.

The solver is a generator, which yields whenever it needs a gradient. It therefore knows
nothing of the function, and its caller may be a kernel or plain Python.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..kernels.compilation import kernel, subroutine
from .algebra import assign, combine, dot
from .preconditioner import Preconditioner, from_image, to_image
from .stopping import Solution, Stopping

MEMORY = 6  # pairs that L-BFGS keeps
FIRST_MOVE = 0.5  # at most, in noise levels: nothing is known of the curvature yet
MAX_OVERSHOOT = 0.8  # uphill slope allowed after a step, against the downhill one before
MIN_SHRINK = 0.1  # of a step that overshot; the secant is too timid on a sharp corner


class History(NamedTuple):
    """The last steps in ``ξ``, and the changes in the gradient that they made."""

    steps: Array
    changes: Array
    rho: Array  # 1 / ⟨step, change⟩, or 0 for an empty slot
    alpha: Array


class Workspace(NamedTuple):
    """The vectors of one flat image. The caller writes the gradient to ``slope``."""

    history: History
    slope: Array  # these two are in x,
    move: Array
    gradient: Array  # and these in the preconditioner's ξ
    next_gradient: Array
    direction: Array


def make_workspace(size: int, dtype: np.dtype) -> Workspace:
    """Return the buffers for images of this size."""
    history = History(*np.empty((2, MEMORY, size), dtype), *np.zeros((2, MEMORY)))
    return Workspace(history, *np.empty((5, size), dtype))


@subroutine
def iterate(
    solution: Solution,
    k: int,
    work: Workspace,
    preconditioner: Preconditioner,
    stopping: Stopping,
) -> Iterator[None]:
    """Move ``solution.x[k]`` until the RMS of the gradient is below the tolerance.

    At each yield, the caller must set ``work.slope`` to the gradient there. The line
    search looks at slopes alone. In float32 they stay accurate long after differences of
    the function have drowned in rounding.
    """
    history, slope, move, gradient, next_gradient, direction = work
    x, n_iter, newest = solution.x[k], 0, np.intp(0)
    history.rho.fill(0)

    yield
    from_image(preconditioner, k, slope, gradient)
    square = dot(slope, slope) / len(x)
    scale = FIRST_MOVE / max(np.sqrt(square), FIRST_MOVE)
    while square > stopping.tol**2 and n_iter < stopping.max_iter:
        assign(direction, gradient, -1.0)
        _apply_inverse_hessian(direction, history, newest, scale)
        to_image(preconditioner, k, direction, move)

        descent, ascent, length, taken = -dot(gradient, direction), 0.0, 1.0, 0.0
        while n_iter < stopping.max_iter:
            combine(x, 1.0, move, length - taken)
            yield
            n_iter, taken = n_iter + 1, length
            ascent = dot(slope, move)
            if ascent <= MAX_OVERSHOOT * descent:
                break
            length *= max(MIN_SHRINK, descent / (descent + ascent))  # the secant's zero
        square = dot(slope, slope) / len(x)
        if square <= stopping.tol**2:
            break
        from_image(preconditioner, k, slope, next_gradient)

        newest = (newest + 1) % MEMORY
        change = history.changes[newest]
        assign(history.steps[newest], direction, taken)
        assign(change, next_gradient, 1.0)
        combine(change, 1.0, gradient, -1.0)
        curvature, change_square = taken * (descent + ascent), dot(change, change)
        if curvature > 0 and change_square > 0:
            history.rho[newest] = 1 / curvature
            scale = curvature / change_square
        else:  # a concave stretch, or a step lost in rounding: the pairs are of no use
            history.rho.fill(0)
            scale *= 2
        gradient, next_gradient = next_gradient, gradient
    solution.n_iter[k], solution.converged[k] = n_iter, square <= stopping.tol**2


@kernel
def _apply_inverse_hessian(
    vector: Array, history: History, newest: int, scale: float
) -> None:
    """Run the two-loop recursion in place."""
    steps, changes, rho, alpha = history
    for age in range(MEMORY):
        k = (newest - age) % MEMORY
        if rho[k] > 0:
            alpha[k] = rho[k] * dot(steps[k], vector)
            combine(vector, 1.0, changes[k], -alpha[k])
    vector_scale = vector.dtype.type(scale)
    for p in range(len(vector)):
        vector[p] *= vector_scale
    for age in range(MEMORY - 1, -1, -1):
        k = (newest - age) % MEMORY
        if rho[k] > 0:
            beta = rho[k] * dot(changes[k], vector)
            combine(vector, 1.0, steps[k], alpha[k] - beta)
