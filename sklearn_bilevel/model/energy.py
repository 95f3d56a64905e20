"""The energy that every model minimises, and its second derivatives."""

from dataclasses import dataclass

import numpy as np

from .._typing import Array
from ..kernels import energy as kernels
from ..kernels.filter_bank import analyze, filter_gradient
from ..kernels.maps import Maps
from ..kernels.metric import IDENTITY, Metric
from ..solvers import joined, smooth
from ..solvers.joined import OperatorTerm
from ..solvers.preconditioner import Preconditioner, gain_for_tints, make_preconditioner
from ..solvers.starts import blurred_start, diffused_start
from ..solvers.stopping import Solution, Stopping, working_precision
from .penalties import FixedPenalty

# Responses at which the built-in penalties bend most: in flat regions, and past the
# dead zone.
STIFFEST_RESPONSES = (0.0, 2.0)
ROUNDING_MARGIN = 10  # rounding stays this far below the tolerance, even with no prior


@dataclass(eq=False)
class Energy:
    """``E(x) = ½ (x - f)ᵀ Q (x - f) - bᵀx + Σ_i Σ_pixels w_i λ_i φ(‖A_i x‖)``.

    ``A_i`` correlates with the filters of group ``i``; there are as many groups as
    weights. ``λ`` are the ``local`` weights, or 1. An analysis model gives its data as
    ``f``, and a synthesis model's dual as ``b``. An ``operator`` brings its own ``Q`` and
    ``b``.
    """

    filters: Array
    weights: Array
    penalty: FixedPenalty
    smoothing: float
    n_scales: int = 1
    metric: Metric = IDENTITY
    local: Maps | None = None
    noise: Array | None = None  # each pixel's σ; the penalty there is σ² φ(z / σ)
    starts_by_weights: bool = False  # whether the local weights alone tell where edges are
    operator: OperatorTerm | None = None

    def __post_init__(self) -> None:
        # What each group adds to the Hessian's diagonal at stiff responses, and what all
        # add together in flat regions: one number, or one for each pixel.
        responses = np.array(STIFFEST_RESPONSES)
        curvatures = self.penalty.evaluate("curvature", responses, self.smoothing)
        squares = np.sum(self.filters.reshape(len(self.weights), -1) ** 2, axis=1)
        self._stiffness = np.outer(np.abs(curvatures), self.weights * squares)
        self._flat_weights = np.abs(curvatures[0]) * self.weights
        at_zero = self._stiffness[0]
        self.flat_stiffness = (
            at_zero.sum() if self.local is None else self.local.combine(at_zero)
        )

    def minimize(
        self, f: Array, start: Array | None, stopping: Stopping, b: Array | None = None
    ) -> Solution:
        """Return ``x*``; for convex ``φ`` and ``Q = I``, to an RMS error below ``tol``."""
        # The gradient magnifies the rounding of x by up to the energy's curvature.
        tol = stopping.tol / (ROUNDING_MARGIN + self._stiffness.sum(axis=1).max())
        dtype = working_precision(f if b is None else b, tol)
        x = (
            self._start(f.astype(dtype, copy=False))
            if start is None
            else start.astype(dtype, order="C")
        )
        if self.operator is not None:
            terms = (self.lay_out(x), self.operator, self.flat_stiffness)
            return joined.minimize(*terms, f.astype(dtype), x, stopping)
        b = np.empty((len(x), 0)) if b is None else b
        compiled, preconditioner = self.lay_out(x), self.preconditioner(x)
        data = (f.astype(dtype), b.astype(dtype))
        return smooth.minimize(compiled, preconditioner, *data, x, stopping)

    def responses(self, x: Array) -> Maps:
        """Return ``A x``."""
        return analyze(self.filters, x, self.n_scales)

    def slopes(self, x: Array) -> Array:
        """Return ``w_i λ_i φ'(A_i x)``, with a map for each filter."""
        return kernels.slopes(self.lay_out(x), self.responses(x)).to_array()

    def lay_out(self, images: Array) -> kernels.CompiledEnergy:
        """Return the energy as kernels take it, for a stack of this shape and dtype."""
        noise = None
        if self.noise is not None:
            noise = Maps.from_array(
                np.hstack([self.noise, 1 / self.noise], dtype=images.dtype)
            )
        prior = (self.filters, self.n_scales, self.weights, self.local, noise)
        derivatives = self.penalty.derivatives(images.dtype)
        return kernels.lay_out(images, self.metric, *prior, derivatives, self.smoothing)

    def preconditioner(self, images: Array) -> Preconditioner:
        """Return one that suits the energy's curvature in flat regions."""
        tint_gain = gain_for_tints(self.filters, self._flat_weights)
        stiffness = self.flat_stiffness.astype(images.dtype)
        return make_preconditioner(images, stiffness, tint_gain)

    def _start(self, f: Array) -> Array:
        if not self.starts_by_weights:
            return blurred_start(f)
        return diffused_start(
            f, self.flat_stiffness, 1.0 if self.noise is None else self.noise
        )


class Linearization:
    """An energy's second derivatives at ``x``: all that implicit differentiation needs."""

    def __init__(self, energy: Energy, x: Array) -> None:
        self._energy, self._x, self._responses = energy, x, energy.responses(x)
        self.compiled = energy.lay_out(x)
        self.curvature = kernels.curvature_at(self.compiled, self._responses)

    def solve(self, b: Array, start: Array | None, stopping: Stopping) -> Solution:
        """Solve ``H v = b``, with ``H = Q + Σ_i A_iᵀ diag(w_i λ_i φ''(A_i x)) A_i``."""
        b = b.astype(self._x.dtype, order="C")
        if (operator := self._energy.operator) is not None:
            terms = (self.compiled, operator, self._energy.flat_stiffness)
            return joined.solve_hessian(*terms, self.curvature, b, stopping)
        v = np.zeros_like(b) if start is None else start.astype(b.dtype, order="C")
        preconditioner = self._energy.preconditioner(b)
        return smooth.solve_hessian(
            self.compiled, preconditioner, self.curvature, b, v, stopping
        )

    def by_centre(self, v: Array) -> Array:
        """Differentiate ``⟨∇E, v⟩`` by an image that the prior subtracts from its own."""
        whole = kernels.times_hessian(self.compiled, self.curvature, v)
        return self._energy.metric.apply(v) - whole

    def mixed_derivatives(self, v: Array, by_filters: bool) -> tuple[Maps, Array | None]:
        """Differentiate ``⟨∇E(x), v⟩`` by ``log λ`` and, if asked, by the filters."""
        energy = self._energy
        slopes = kernels.slopes(self.compiled, self._responses)
        changes = energy.responses(v)
        by_local = kernels.differentiate_slopes(
            self.compiled, self.curvature, slopes, changes
        )
        if not by_filters:
            return by_local, None
        shape, n_scales = energy.filters.shape, energy.n_scales
        through_v = filter_gradient(shape, slopes, v, n_scales)
        return by_local, through_v + filter_gradient(shape, changes, self._x, n_scales)
