"""The analysis prior, whose restored image is the energy's minimiser: ``u = m + x*``."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._checks import check_number, set_array
from .._typing import Array, Gradients
from ..images.windows import blurred
from ..kernels.filter_bank import reach
from ..kernels.maps import Maps
from ..solvers.stopping import Solution, Stopping, working_precision
from .conditions import n_conditions
from .data_term import PRECISION, unbiased
from .energy import ROUNDING_MARGIN, Energy, Linearization
from .filters import margin, set_filters
from .guide import Advice, Guide
from .observation import SPATIAL_AXES, Observation
from .penalties import FixedPenalty

LEAST_MEASURED = 0.05  # a smaller share of pixels makes the tolerance no finer
# A guide does not see holes, and would outweigh the few data among them. Its weights are
# multiplied by this power of the share that was measured within about so many pixels.
SPARSE_POWER, DENSITY_BLUR = 0.5, 3


class Solved(NamedTuple):
    """An inner problem with its solution: all that the hypergradient needs."""

    u: Array  # the restored stack, in the observation's units
    solution: Solution
    seen: Observation
    energy: Any = None  # an `Energy`, but for exact TV
    advice: Advice | None = None


@dataclass(frozen=True, eq=False)
class AnalysisPrior:
    """``Σ_i Σ_pixels w_i λ_i φ(‖A_i (u - m)‖)``; with no guide, λ is 1 and m is 0."""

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
        if (self.guide.n_channels, self.guide.n_weights) != (n_channels, n_groups):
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
        if self.guide is not None and self.guide.horizon is not None:  # it was measured
            return self.guide.reach + self.reach
        return np.maximum(margin(self.reach, spatial_ndim), through_weights)

    def solve(
        self,
        seen: Observation,
        stopping: Stopping,
        start: Array | None = None,
        learning: bool = False,
    ) -> Solved:
        """Restore a stack. `pull_back` needs it solved for ``learning``."""
        terms = (self.filters, self.weights, self.penalty, self.smoothing, self.n_scales)
        metric = PRECISION.metric(seen)
        if self.guide is None:
            energy = Energy(*terms, metric, operator=seen.operator)
            return solve_analysis(energy, seen, stopping, start)

        if seen.missing is not None:  # only measured pixels give the gradient its size
            measured = max(1 - seen.missing.mean(), LEAST_MEASURED)
            stopping = stopping._replace(tol=float(stopping.tol * measured))
        quietest = 1 if seen.noise is None else seen.noise.min()
        dtype = working_precision(seen.f, stopping.tol * min(quietest, 1 / ROUNDING_MARGIN))
        f = seen.f.astype(dtype)
        advice = self.guide.advise(f, seen.noise, seen.conditions, learning)
        is_described = seen.conditions is not None
        local = advice.weights
        if seen.operator is not None and seen.noise is not None:
            # Its data term is over the local variance, so the penalty must be too.
            local = _scaled(local, seen.noise.astype(dtype) ** -2)
        if seen.missing is not None and is_described:
            shares = 1 - seen.missing.mean(axis=1, keepdims=True, dtype=dtype)
            density = np.maximum(blurred(shares, DENSITY_BLUR), LEAST_MEASURED)
            local = _scaled(local, density.astype(dtype) ** SPARSE_POWER)
        energy = Energy(*terms, metric, local, seen.noise, is_described, seen.operator)
        if advice.centre is not None:
            seen = seen._replace(f=seen.f - advice.centre)
        solved = solve_analysis(energy, seen, stopping, start)
        u = solved.u if advice.centre is None else solved.u + advice.centre
        return solved._replace(u=u, advice=advice)

    def pull_back(
        self, solved: Solved, du: Array, stopping: Stopping, start: Array | None
    ) -> tuple[Gradients, Solution]:
        """Turn ``du = ∂loss/∂u`` into a gradient by each field; also return the adjoint."""
        hessian = Linearization(solved.energy, solved.solution.x)
        adjoint = hessian.solve(-du, start, stopping)
        gradients, by_local = field_gradients(solved, hessian, adjoint.x, du, True)
        if self.guide is not None:
            assert solved.advice is not None
            by_centre = hessian.by_centre(adjoint.x) if self.guide.has_centre else None
            by_guide = self.guide.pull_back(solved.advice, by_local, by_centre)
            gradients |= {f"prior.guide.{name}": part for name, part in by_guide.items()}
        return gradients, adjoint


def _scaled(local: Maps, factors: Array) -> Maps:
    return local.with_values(local.values * Maps.from_array(factors).values)


def solve_analysis(
    energy: Energy, seen: Observation, stopping: Stopping, start: Array | None
) -> Solved:
    """Minimise an energy whose minimiser is the restored image."""
    solution = energy.minimize(seen.f, start, stopping)
    if seen.sensor is None and seen.missing is None and seen.operator is None:
        # All of a channel's pixels count alike, so its mean is known exactly.
        solution.x[:] += np.mean(seen.f - solution.x, axis=SPATIAL_AXES, keepdims=True)
    return Solved(unbiased(seen, solution.x), solution, seen, energy)


def field_gradients(
    solved: Solved, hessian: Linearization, v: Array, du: Array, by_filters: bool
) -> tuple[Gradients, Maps]:
    """Return the gradients of a loss by the model's fields, and by ``log λ``.

    Differentiating ``∇E(x*; θ) = 0`` gives ``∂loss/∂θ = vᵀ ∂∇E/∂θ``, where the adjoint
    ``v`` solves ``H v = -∂loss/∂x*``.
    """
    x, seen, energy = solved.solution.x, solved.seen, solved.energy
    by_local, filters = hessian.mixed_derivatives(v, by_filters)
    gradients = PRECISION.gradients(seen, energy.metric, v, x - seen.f, du)
    gradients["prior.weights"] = by_local.totals() / energy.weights
    if filters is not None:
        gradients["prior.filters"] = filters
    return gradients, by_local
