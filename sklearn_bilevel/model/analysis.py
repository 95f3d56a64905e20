"""The analysis prior, whose restored image is the energy's minimiser: ``u = x*``."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._checks import check_number, set_array
from .._typing import Array, Gradients
from ..kernels.filter_bank import reach
from ..kernels.maps import Maps
from ..kernels.metric import IDENTITY
from ..solvers.stopping import Solution, Stopping, working_precision
from .conditions import n_conditions
from .data_term import PRECISION, unbiased
from .energy import ROUNDING_MARGIN, Energy, Linearization
from .filters import margin, set_filters
from .guide import Guide, Tape
from .observation import SPATIAL_AXES, Observation
from .penalties import FixedPenalty


class Solved(NamedTuple):
    """An inner problem with its solution: all that the hypergradient needs."""

    u: Array  # the restored stack, in the observation's units
    solution: Solution
    seen: Observation
    energy: Energy
    tape: Tape | None = None


@dataclass(frozen=True, eq=False)
class AnalysisPrior:
    """``Σ_i Σ_pixels w_i λ_i φ(‖A_i u‖)``, with ``λ`` from the guide if there is one."""

    filters: Array
    weights: Array  # one for each group of consecutive filters
    penalty: FixedPenalty
    smoothing: float
    n_scales: int = 1
    guide: Guide | None = None

    def __post_init__(self) -> None:
        check_number("smoothing", self.smoothing)
        n_filters, n_channels = set_filters(self, "filters").shape[:2]
        n_groups = len(set_array(self, "weights", [None]))
        if n_filters % n_groups or np.any(self.weights < 0):
            raise ValueError(
                f"{n_filters} filters need a weight of 0 or more for each of some equal "
                f"groups; got {n_groups} weights."
            )
        if self.guide is None:
            return
        if not isinstance(self.guide, Guide):
            raise ValueError("The guide must be None, or the guide_ of a fitted model.")
        if (self.guide.n_channels, self.guide.n_outputs) != (n_channels, n_groups):
            raise ValueError(
                f"The guide does not fit filters of {n_channels} channel(s) in "
                f"{n_groups} groups."
            )
        if self.guide.n_conditions not in (0, n_conditions(n_channels)):
            raise ValueError("The guide does not take this release's description of noise.")

    @property
    def n_channels(self) -> int:
        """The channels of the images that it is for."""
        return self.filters.shape[1]

    @property
    def reach(self) -> Array:
        """The distance along each axis at which pixels act on each other directly."""
        return reach(self.filters.shape, self.n_scales)

    def margin(self, levels: Array, spatial_ndim: int) -> Array:
        """Return how far a tile's border is felt inside it, along each axis."""
        through_weights = 0 if self.guide is None else self.guide.reach + self.reach
        return np.maximum(margin(self.reach, spatial_ndim), through_weights)

    def solve(
        self,
        seen: Observation,
        stopping: Stopping,
        start: Array | None = None,
        learning: bool = False,
    ) -> Solved:
        """Restore a stack. `pull_back` needs it solved for ``learning``."""
        local = tape = None
        if self.guide is not None:
            quietest = 1 if seen.noise is None else seen.noise.min()
            dtype = working_precision(
                seen.f, stopping.tol * min(quietest, 1 / ROUNDING_MARGIN)
            )
            f = seen.f.astype(dtype)
            local, tape = self.guide.weights(f, seen.noise, seen.conditions, learning)
        terms = (self.filters, self.weights, self.penalty, self.smoothing, self.n_scales)
        energy = Energy(
            *terms, PRECISION.metric(seen), local, seen.noise, seen.conditions is not None
        )
        return solve_analysis(energy, seen, stopping, start)._replace(tape=tape)

    def pull_back(
        self, solved: Solved, du: Array, stopping: Stopping, start: Array | None
    ) -> tuple[Gradients, Solution]:
        """Turn ``du = ∂loss/∂u`` into a gradient by each field; also return the adjoint."""
        gradients, adjoint, by_local = pull_back_analysis(solved, du, stopping, start, True)
        if self.guide is not None:
            assert solved.energy.local is not None
            assert solved.tape is not None
            by_guide = self.guide.pull_back(solved.energy.local, solved.tape, by_local)
            gradients |= {f"prior.guide.{name}": part for name, part in by_guide.items()}
        return gradients, adjoint


def solve_analysis(
    energy: Energy, seen: Observation, stopping: Stopping, start: Array | None
) -> Solved:
    """Minimise an energy whose minimiser is the restored image."""
    solution = energy.minimize(seen.f, start, stopping)
    if energy.metric is IDENTITY:  # the mean is then known exactly
        solution.x[:] += np.mean(seen.f - solution.x, axis=SPATIAL_AXES, keepdims=True)
    return Solved(unbiased(seen, solution.x), solution, seen, energy)


def pull_back_analysis(
    solved: Solved, du: Array, stopping: Stopping, start: Array | None, by_filters: bool
) -> tuple[Gradients, Solution, Maps]:
    """Return the gradients of a loss, the adjoint, and the gradient by ``log λ``.

    Differentiating ``∇E(x*; θ) = 0`` gives ``∂loss/∂θ = vᵀ ∂∇E/∂θ``, where the adjoint
    ``v`` solves ``H v = -∂loss/∂x*``.
    """
    x, seen, energy = solved.solution.x, solved.seen, solved.energy
    hessian = Linearization(energy, x)
    adjoint = hessian.solve(-du, start, stopping)
    by_local, filters = hessian.mixed_derivatives(adjoint.x, by_filters)
    gradients = PRECISION.gradients(seen, energy.metric, adjoint.x, x - seen.f, du)
    gradients["prior.weights"] = by_local.totals() / energy.weights
    if filters is not None:
        gradients["prior.filters"] = filters
    return gradients, adjoint, by_local
