"""Total variation: the analysis prior with fixed differences, all in one group."""

from dataclasses import dataclass

import numpy as np

from .._checks import check_number, set_array
from .._typing import Array, Gradients
from ..images.arrays import rms
from ..solvers.rof import solve_rof
from ..solvers.stopping import Solution, Stopping
from .analysis import Solved, field_gradients, solve_analysis
from .data_term import PRECISION
from .energy import Energy, Linearization
from .observation import Observation
from .penalties import L1

NEARLY_EXACT = 0.02  # the smoothing that stands in for 0 where a gradient is needed
MAX_RELATIVE_WEIGHT = 10  # a fixed weight's tolerance is no finer than this asks
# TV merges pixels into flat regions, which grow with the weight. A tile's border is felt
# this far inside it: a constant, plus so many pixels for each unit of weight.
MARGIN, MARGIN_PER_WEIGHT = 4, 16


@dataclass(frozen=True, eq=False)
class TotalVariation:
    """``w Σ_pixels √(‖∇u‖² + ε²)``, where the length of ``∇u`` spans axes and channels."""

    relative_weight: float  # in noise levels
    fixed_weight: float | None  # in the data's own units; it replaces the other
    smoothing: float
    spacing: Array  # between pixels along each spatial axis; the smallest is 1
    n_channels: int

    def __post_init__(self) -> None:
        check_number("relative_weight", self.relative_weight, allow_zero=True)
        check_number("weight", self.fixed_weight, allow_zero=True, also=[None])
        check_number("smoothing", self.smoothing, allow_zero=True)
        check_number("n_channels", self.n_channels, integer=True)
        if len(set_array(self, "spacing", [None])) not in (2, 3) or min(self.spacing) != 1:
            raise ValueError("spacing must hold 2 or 3 numbers, of which the least is 1.")

    @property
    def filters(self) -> Array:
        """The forward difference along each spatial axis, once for each channel."""
        ndim = len(self.spacing)
        filters = np.zeros((ndim, 1, ndim - 1, 2, 2))
        filters[:, 0, 0, 0, 0] = -1
        for axis, neighbour in enumerate(np.eye(3, dtype=int)[-ndim:]):
            filters[axis, 0, *neighbour] = 1
        filters /= self.spacing.reshape(-1, 1, 1, 1, 1)
        return np.tile(filters, (self.n_channels, 1, 1, 1, 1))

    @property
    def reach(self) -> Array:
        """The distance along each axis at which pixels act on each other directly."""
        return np.array([len(self.spacing) - 2, 1, 1])

    def common_levels(self, levels: Array) -> Array:
        """Return levels at which a fixed weight acts alike on all channels of an image."""
        assert self.fixed_weight is not None
        pooled = rms(levels)
        pooled = max(pooled, self.fixed_weight / MAX_RELATIVE_WEIGHT)
        return np.full(len(levels), pooled * (self.fixed_weight > 0))

    def margin(self, levels: Array, spatial_ndim: int) -> Array:
        """Return how far a tile's border is felt inside it, along each axis."""
        weight = self._weight(levels[0]) / np.sqrt(len(levels))
        return np.full(3, int((MARGIN + MARGIN_PER_WEIGHT * weight) / (spatial_ndim - 1)))

    def solve(
        self,
        seen: Observation,
        stopping: Stopping,
        start: Array | None = None,
        learning: bool = False,
    ) -> Solved:
        """Restore a stack. `pull_back` needs it solved for ``learning``."""
        weight = self._weight(seen.units.max())
        is_plain = seen.sensor is None and seen.missing is None and seen.operator is None
        if is_plain and not (learning or self.smoothing):
            solution = solve_rof(seen.f, weight, stopping, (1, *self.spacing)[-3:])
            return Solved(solution.x, solution, seen)
        least = NEARLY_EXACT if learning or not self.smoothing else 0
        terms = (self.filters, np.array([weight]), L1, max(self.smoothing, least))
        energy = Energy(*terms, metric=PRECISION.metric(seen), operator=seen.operator)
        return solve_analysis(energy, seen, stopping, start)

    def pull_back(
        self, solved: Solved, du: Array, stopping: Stopping, start: Array | None
    ) -> tuple[Gradients, Solution]:
        """Turn ``du = ∂loss/∂u`` into a gradient by each field; also return the adjoint."""
        hessian = Linearization(solved.energy, solved.solution.x)
        adjoint = hessian.solve(-du, start, stopping)
        gradients, _ = field_gradients(solved, hessian, adjoint.x, du, False)
        gradients["prior.relative_weight"] = gradients.pop("prior.weights")[0]
        return gradients, adjoint

    def _weight(self, level: float) -> float:
        return self.fixed_weight / level if self.fixed_weight else self.relative_weight
