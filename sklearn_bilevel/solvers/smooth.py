"""L-BFGS and conjugate gradients, run on a compiled energy for each image of a stack."""

from .._typing import Array
from ..kernels.compilation import kernel
from ..kernels.energy import CompiledEnergy, gradient, hessian_product
from ..kernels.prior import Curvature
from ..kernels.products import flat
from . import conjugate_gradients, lbfgs
from .preconditioner import Preconditioner
from .stopping import Solution, Stopping


def minimize(
    energy: CompiledEnergy,
    preconditioner: Preconditioner,
    f: Array,
    b: Array,
    x: Array,
    stopping: Stopping,
) -> Solution:
    """Move each image of ``x`` until its gradient's RMS is below the tolerance."""
    solution = Solution.starting_at(flat(x))
    work = lbfgs.make_workspace(x[0].size, x.dtype)
    _minimize_each(energy, preconditioner, flat(f), flat(b), solution, work, stopping)
    return solution._replace(x=solution.x.reshape(x.shape))


def solve_hessian(
    energy: CompiledEnergy,
    preconditioner: Preconditioner,
    curvature: Curvature,
    b: Array,
    v: Array,
    stopping: Stopping,
) -> Solution:
    """Move each image of ``v`` until ``‖H v - b‖ ≤ tol ‖b‖``."""
    solution = Solution.starting_at(flat(v))
    work = conjugate_gradients.make_workspace(v[0].size, v.dtype)
    _solve_each(energy, preconditioner, curvature, flat(b), solution, work, stopping)
    return solution._replace(x=solution.x.reshape(v.shape))


@kernel
def _minimize_each(
    energy: CompiledEnergy,
    preconditioner: Preconditioner,
    f: Array,
    b: Array,
    solution: Solution,
    work: lbfgs.Workspace,
    stopping: Stopping,
) -> None:
    for k in range(len(f)):
        for _ in lbfgs.iterate(solution, k, work, preconditioner, stopping):
            gradient(energy, k, solution.x[k], f[k], b[k], work.slope)


@kernel
def _solve_each(
    energy: CompiledEnergy,
    preconditioner: Preconditioner,
    curvature: Curvature,
    b: Array,
    solution: Solution,
    work: conjugate_gradients.Workspace,
    stopping: Stopping,
) -> None:
    for k in range(len(b)):
        steps = conjugate_gradients.iterate(
            solution, k, b[k], work, preconditioner, stopping
        )
        for _ in steps:
            hessian_product(energy, curvature, k, work.direction, work.product)
