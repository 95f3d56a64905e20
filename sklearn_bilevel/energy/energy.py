"""The energy as the layers above see it: stacks in, stacks out, and no kernels."""

from dataclasses import dataclass, field

import numpy as np

from .._typing import Array
from . import prior, solvers
from .derivatives import CompiledEnergy
from .filter_bank import analyze, as_filters, as_maps, filter_gradient, make_bank
from .metric import IDENTITY, Metric
from .microkernel import BLOCK
from .penalties import Penalty, compile_function
from .preconditioner import make_preconditioner
from .solvers import Solution, Stopping, working_precision
from .vectors import aligned

UNIFORM = np.empty((0, 0, 0, 0))


@dataclass(frozen=True)
class Energy:
    """``E(x) = ½ (x - f)ᵀ Q (x - f) - bᵀx + Σ_i Σ_pixels w_i λ_i φ(‖A_i x‖)``.

    ``A_i`` correlates with the filters of group ``i``; there are as many groups as
    weights. ``λ`` are the ``local`` weights, in blocks. An analysis model gives its data
    as ``f``, and a synthesis model's dual as ``b``.
    """

    filters: Array
    weights: Array
    penalty: Penalty
    smoothing: float
    n_scales: int = 1
    metric: Metric = IDENTITY
    local: Array = field(default_factory=lambda: UNIFORM)

    def compiled_for(self, images: Array) -> CompiledEnergy:
        """Lay the energy out for a stack of this shape and dtype."""
        dtype = images.dtype
        terms = prior.Prior(
            compile_function(self.penalty.slope, dtype).address,
            compile_function(self.penalty.curvature, dtype).address,
            dtype.type(self.smoothing),
            self.weights.astype(dtype),
            self.local.astype(dtype, copy=False),
            *aligned((2, len(self.weights), BLOCK), dtype),
        )
        bank = make_bank(self.filters, images, self.n_scales)
        at_zero = self._stiffness(0.0).astype(dtype)  # as in flat regions
        stiffness = at_zero.sum()
        if self.local.size:
            blocks = np.einsum("g,nbgp->nbp", at_zero, terms.local)
            stiffness = as_maps(blocks[:, :, None], images.shape[2:])
        metric = self.metric.compiled_for(images)
        return CompiledEnergy(metric, bank, terms, make_preconditioner(images, stiffness))

    def _stiffness(self, z: float) -> Array:
        """Return what each group adds to the Hessian's diagonal, at this response."""
        squares = np.sum(self.filters.reshape(len(self.weights), -1) ** 2, axis=1)
        return abs(self.penalty.curvature(z, self.smoothing)) * self.weights * squares

    def minimize(
        self, f: Array, start: Array, stopping: Stopping, b: Array | None = None
    ) -> Solution:
        """Return ``x*``; for convex ``φ`` and ``Q = I``, to an RMS error below ``tol``."""
        # The gradient magnifies the rounding of x by up to the energy's curvature.
        tol = stopping.tol / (10 + max(self._stiffness(z).sum() for z in (0.0, 2.0)))
        dtype = working_precision(f if b is None else b, tol)
        x = start.astype(dtype, order="C")
        b = np.empty((len(x), 0)) if b is None else b
        data = (f.astype(dtype), b.astype(dtype))
        return solvers.minimize(self.compiled_for(x), *data, x, stopping)

    def slopes(self, x: Array) -> Array:
        """Return the maps ``w_i λ_i φ'(A_i x)``."""
        _, bank, terms, _ = self.compiled_for(x)
        responses = analyze(bank, x)
        prior.apply_slopes(terms, responses)
        return as_maps(responses, x.shape[2:])


class Linearization:
    """An energy's second derivatives at ``x``: all that implicit differentiation needs."""

    def __init__(self, energy: Energy, x: Array) -> None:
        self._energy, self._x = energy, x
        self.compiled = energy.compiled_for(x)
        responses = analyze(self.compiled.bank, x)
        shape = (*responses.shape[:2], len(energy.weights), BLOCK)
        radial_shape = UNIFORM.shape if shape == responses.shape else shape
        parts = (aligned(own, x.dtype, np.empty) for own in (shape, radial_shape))
        self.curvature = prior.Curvature(next(parts), next(parts), responses)
        prior.measure_curvature(self.compiled.prior, self.curvature)

    def solve(self, b: Array, start: Array | None, stopping: Stopping) -> Solution:
        """Solve ``H v = b``, with ``H = Q + Σ_i A_iᵀ diag(w_i λ_i φ''(A_i x)) A_i``."""
        b = b.astype(self._x.dtype, order="C")
        v = np.zeros_like(b) if start is None else start.astype(b.dtype, order="C")
        return solvers.solve_linear(self.compiled, self.curvature, b, v, stopping)

    def mixed_derivatives(self, v: Array) -> tuple[Array, Array]:
        """Differentiate ``⟨∇E(x), v⟩`` by the filters, and by ``log λ`` in blocks."""
        _, bank, terms, _ = self.compiled
        slopes, changes = self.curvature.responses.copy(), analyze(bank, v)
        by_local = np.empty_like(self.curvature.diagonal)
        prior.apply_slopes(terms, slopes)
        prior.differentiate_slopes(terms, self.curvature, slopes, changes, by_local)
        by_filters = filter_gradient(bank, slopes, v) + filter_gradient(
            bank, changes, self._x
        )
        return as_filters(by_filters, self._energy.filters.shape), by_local
