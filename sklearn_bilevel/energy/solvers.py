"""L-BFGS for the inner problem, and conjugate gradients for its adjoint equation."""

from typing import NamedTuple

import numpy as np

from .._typing import Array
from .compilation import kernel
from .derivatives import CompiledEnergy, gradient, hessian_product
from .filter_bank import flat
from .preconditioner import from_image, to_image
from .prior import Curvature

MEMORY = 6  # pairs that L-BFGS keeps
MAX_OVERSHOOT = 0.8  # uphill slope allowed after a step, against the downhill one before
DOT_CHUNK = 4096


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
    def starting_at(cls, x: Array) -> "Solution":
        """Return a solution for a kernel to fill in."""
        return cls(x, np.zeros(len(x), np.intp), np.zeros(len(x), bool))


def working_precision(f: Array, tol: float) -> type[np.floating]:
    """Return float32, unless that would round ``f`` by more than ``tol``."""
    # Only the peak's octave counts, so that images which share it can share a stack.
    peak = 2.0 ** np.frexp(max(f.max(), -f.min()))[1]
    return np.float32 if np.finfo(np.float32).eps * peak < tol else np.float64


def minimize(
    energy: CompiledEnergy, f: Array, b: Array, x: Array, stopping: Stopping
) -> Solution:
    """Move each image of ``x`` until its gradient's RMS is below the tolerance."""
    solution = Solution.starting_at(x)
    vectors = np.zeros((2 * MEMORY + 5, x[0].size), x.dtype)
    buffers = (vectors, np.zeros(MEMORY), np.zeros(MEMORY))
    _minimize_each(energy, flat(f), flat(b), flat(x), buffers, *stopping, *solution[1:])
    return solution


def solve_linear(
    energy: CompiledEnergy, curvature: Curvature, b: Array, v: Array, stopping: Stopping
) -> Solution:
    """Move each image of ``v`` until ``‖H v - b‖ ≤ tol ‖b‖``."""
    solution, vectors = Solution.starting_at(v), np.zeros((4, v[0].size), v.dtype)
    _solve_each(energy, curvature, flat(b), flat(v), vectors, *stopping, *solution[1:])
    return solution


@kernel
def _dot(a: Array, b: Array) -> float:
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
def _combine(y: Array, keep: float, x: Array, add: float) -> None:
    """Set ``y = keep y + add x``."""
    keep, add = y.dtype.type(keep), y.dtype.type(add)
    for p in range(len(y)):
        y[p] = keep * y[p] + add * x[p]


@kernel
def _apply_inverse_hessian(
    vector: Array, buffers: tuple[Array, ...], newest: int, scale: float
) -> None:
    """Run the two-loop recursion in place; slots with ``rho == 0`` are empty."""
    vectors, rho, alpha = buffers
    steps, changes = vectors, vectors[MEMORY:]
    for age in range(MEMORY):
        k = (newest - age) % MEMORY
        if rho[k] > 0:
            alpha[k] = rho[k] * _dot(steps[k], vector)
            _combine(vector, 1.0, changes[k], -alpha[k])
    vector_scale = vector.dtype.type(scale)
    for p in range(len(vector)):
        vector[p] *= vector_scale
    for age in range(MEMORY - 1, -1, -1):
        k = (newest - age) % MEMORY
        if rho[k] > 0:
            beta = rho[k] * _dot(changes[k], vector)
            _combine(vector, 1.0, steps[k], alpha[k] - beta)


@kernel
def _minimize_each(
    energy: CompiledEnergy,
    f: Array,
    b: Array,
    x: Array,
    buffers: tuple[Array, ...],
    tol: float,
    max_iter: int,
    n_iter: Array,
    converged: Array,
) -> None:
    for k in range(len(x)):
        n_iter[k], converged[k] = _lbfgs(
            energy, k, f[k], b[k], x[k], buffers, tol, max_iter
        )


@kernel
def _lbfgs(
    energy: CompiledEnergy,
    k: int,
    f: Array,
    b: Array,
    x: Array,
    buffers: tuple[Array, ...],
    tol: float,
    max_iter: int,
) -> tuple[int, bool]:
    """Return the gradients spent, and whether the tolerance was met.

    The line search looks at slopes alone. In float32 they stay accurate long after
    differences of the energy have drowned in rounding.
    """
    n, newest, (vectors, rho, _) = len(x), np.intp(0), buffers
    steps, changes = vectors, vectors[MEMORY:]
    grad, new_grad, direction = vectors[-3], vectors[-2], vectors[-1]  # these are in ξ,
    slope, move = vectors[-5], vectors[-4]  # and these in x
    rho.fill(0)

    gradient(energy, k, x, f, b, slope)
    from_image(energy.preconditioner, k, slope, grad)
    n_iter, square = 0, _dot(slope, slope) / n
    scale = min(1.0, 0.5 / np.sqrt(square))  # first move half a noise level at most
    while square > tol**2 and n_iter < max_iter:
        _combine(direction, 0.0, grad, -1.0)
        _apply_inverse_hessian(direction, buffers, newest, scale)
        to_image(energy.preconditioner, k, direction, move)

        descent, length, taken = -_dot(grad, direction), 1.0, 0.0
        while n_iter < max_iter:
            _combine(x, 1.0, move, length - taken)
            gradient(energy, k, x, f, b, slope)
            n_iter, taken = n_iter + 1, length
            ascent = _dot(slope, move)
            if ascent <= MAX_OVERSHOOT * descent:
                break
            length *= max(0.1, descent / (descent + ascent))  # the secant's zero
        from_image(energy.preconditioner, k, slope, new_grad)

        curvature = taken * (descent + ascent)
        if curvature > 0:
            newest = (newest + 1) % MEMORY
            _combine(steps[newest], 0.0, direction, taken)
            _combine(changes[newest], 0.0, new_grad, 1.0)
            _combine(changes[newest], 1.0, grad, -1.0)
            rho[newest] = 1 / curvature
            scale = curvature / _dot(changes[newest], changes[newest])
        else:  # a concave stretch: the pairs no longer describe the energy
            rho.fill(0)
            scale *= 2
        grad, new_grad = new_grad, grad
        square = _dot(slope, slope) / n
    return n_iter, square <= tol**2


@kernel
def _solve_each(
    energy: CompiledEnergy,
    curvature: Curvature,
    b: Array,
    v: Array,
    vectors: Array,
    tol: float,
    max_iter: int,
    n_iter: Array,
    converged: Array,
) -> None:
    """Run conjugate gradients on each image."""
    residual, direction, product, spare = vectors[0], vectors[1], vectors[2], vectors[3]
    for k in range(len(v)):
        _combine(residual, 0.0, b[k], 1.0)
        if _dot(v[k], v[k]) > 0:
            hessian_product(energy, curvature, k, v[k], product)
            _combine(residual, 1.0, product, -1.0)
        goal, square = tol**2 * _dot(b[k], b[k]), np.inf
        while _dot(residual, residual) > goal and n_iter[k] < max_iter:
            from_image(energy.preconditioner, k, residual, spare)
            to_image(energy.preconditioner, k, spare, product)
            previous, square = square, _dot(spare, spare)
            _combine(direction, square / previous, product, 1.0)
            hessian_product(energy, curvature, k, direction, product)
            n_iter[k] += 1
            bend = _dot(direction, product)
            if bend <= 0:  # only near, not at, a minimum of a non-convex energy
                break
            _combine(v[k], 1.0, direction, square / bend)
            _combine(residual, 1.0, product, -square / bend)
        converged[k] = _dot(residual, residual) <= goal
