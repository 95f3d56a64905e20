"""L-BFGS for the inner problem, and conjugate gradients for its adjoint equation."""

import numpy as np

from .._typing import Array
from .compilation import kernel
from .derivatives import CompiledEnergy, gradient, hessian_product, new_workspace

MEMORY = 6  # pairs that L-BFGS keeps
MAX_OVERSHOOT = 0.8  # uphill slope allowed after a step, against the downhill one before
DOT_CHUNK = 4096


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
    vector: Array, steps: Array, changes: Array, rho: Array, newest: int, scale: float
) -> None:
    """Run the two-loop recursion in place; slots with ``rho == 0`` are empty."""
    alpha = np.zeros(MEMORY)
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
def lbfgs(
    energy: CompiledEnergy, f: Array, b: Array, x: Array, tol: float, max_iter: int
) -> tuple[int, bool]:
    """Move ``x`` until the gradient's RMS is ``tol``; return gradients spent and success.

    The line search looks at slopes alone. In float32 they stay accurate long after
    differences of the energy have drowned in rounding.
    """
    n, workspace = len(x), new_workspace(energy)
    steps, changes = np.zeros((MEMORY, n), x.dtype), np.zeros((MEMORY, n), x.dtype)
    grad, new_grad, direction = np.zeros_like(x), np.zeros_like(x), np.zeros_like(x)
    rho, newest = np.zeros(MEMORY), np.intp(0)

    gradient(energy, x, f, b, grad, workspace)
    n_iter, square = 0, _dot(grad, grad) / n
    scale = min(1.0, 0.5 / np.sqrt(square))  # first move half a noise level at most
    while square > tol**2 and n_iter < max_iter:
        _combine(direction, 0.0, grad, -1.0)
        _apply_inverse_hessian(direction, steps, changes, rho, newest, scale)

        descent, length, taken = -_dot(grad, direction), 1.0, 0.0
        while n_iter < max_iter:
            _combine(x, 1.0, direction, length - taken)
            gradient(energy, x, f, b, new_grad, workspace)
            n_iter, taken = n_iter + 1, length
            ascent = _dot(new_grad, direction)
            if ascent <= MAX_OVERSHOOT * descent:
                break
            length *= max(0.1, descent / (descent + ascent))  # the secant's zero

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
        square = _dot(grad, grad) / n
    return n_iter, square <= tol**2


@kernel
def conjugate_gradient(
    energy: CompiledEnergy, responses: Array, b: Array, v: Array, tol: float, max_iter: int
) -> tuple[int, bool]:
    """Move ``v`` until ``‖H v - b‖ ≤ tol ‖b‖``; return products spent and success."""
    workspace = new_workspace(energy)
    residual, product = b.copy(), np.zeros_like(b)
    if _dot(v, v) > 0:
        hessian_product(energy, responses, v, product, workspace)
        _combine(residual, 1.0, product, -1.0)
    direction = residual.copy()
    n_iter, square, goal = 0, _dot(residual, residual), tol**2 * _dot(b, b)
    while square > goal and n_iter < max_iter:
        hessian_product(energy, responses, direction, product, workspace)
        n_iter += 1
        curvature = _dot(direction, product)
        if curvature <= 0:  # only near, not at, a minimum of a non-convex energy
            break
        _combine(v, 1.0, direction, square / curvature)
        _combine(residual, 1.0, product, -square / curvature)
        previous, square = square, _dot(residual, residual)
        _combine(direction, square / previous, residual, 1.0)
    return n_iter, square <= goal
