"""Exact total variation (Rudin, Osher, Fatemi), which has no gradient to descend.

``min ½‖u - f‖² + w Σ ‖∇u‖`` is solved through its dual, by accelerated projected gradient.
"""

from collections.abc import Sequence

from .._typing import Array
from ..kernels.compilation import kernel
from ..kernels.total_variation import Dual, begin, duality_gap, finish, iterate, make_dual
from .stopping import Solution, Stopping, working_precision

FIRST_CHECK, LONGEST_WAIT = 12, 20  # in steps; a look at the gap costs about one
DAMPING = 5  # momentum is step / (step + DAMPING); above 3, the iterates converge too
ROUNDING_MARGIN = 3  # the gap's rounding error stays this far below its goal


def solve_rof(
    f: Array, weight: float, stopping: Stopping, spacing: Sequence[float] = (1, 1, 1)
) -> Solution:
    """Return each image's minimiser, with an RMS error provably below the tolerance."""
    # The gap is compared with tol², and the rounding of u enters it times the weight.
    dtype = working_precision(f, stopping.tol**2 / max(weight, 1) / ROUNDING_MARGIN)
    solution = Solution.starting_at(f.astype(dtype, order="C"))
    images, dual = solution.x.reshape(*f.shape[:2], -1), make_dual(solution.x, spacing)
    _solve_each(images, float(weight), dual, *stopping, solution.n_iter, solution.converged)
    return solution


@kernel
def _solve_each(
    images: Array,
    weight: float,
    dual: Dual,
    tol: float,
    max_iter: int,
    n_iter: Array,
    converged: Array,
) -> None:
    for k in range(len(images)):
        begin(dual, images[k])
        goal, step, check = tol**2 * images[k].size, 0, FIRST_CHECK
        while True:
            while step < min(check, max_iter):
                iterate(dual, weight, step / (step + DAMPING))
                step += 1
            # Both problems are strongly convex in u, so that ‖u - u*‖² ≤ gap.
            gap = duality_gap(dual, weight)
            if gap <= goal or step == max_iter:
                break
            # The gap falls about as the cube of the steps: look again when it is due.
            check += 1 + int(min(step * ((gap / goal) ** (1 / 3) - 1), LONGEST_WAIT))
        n_iter[k], converged[k] = step, gap <= goal
        finish(dual, images[k])
