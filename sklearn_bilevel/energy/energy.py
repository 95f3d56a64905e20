"""The energy as the layers above see it: arrays in, arrays out, and no kernels."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._typing import Array
from . import derivatives, solvers
from .derivatives import CompiledEnergy
from .filter_bank import analyze, as_maps, filter_gradient, make_bank
from .penalties import Penalty, compile_penalty


class Stopping(NamedTuple):
    """When an iterative solve ends."""

    tol: float
    max_iter: int


class Solution(NamedTuple):
    """The outcome of an iterative solve."""

    x: Array
    n_iter: int
    converged: bool


def in_working_precision(f: Array, tol: float) -> Array:
    """Return ``f`` as float32, unless that would round too coarsely to reach ``tol``."""
    # A stiff energy's gradient magnifies the rounding of x a few hundred times.
    rounding = 300 * float(np.finfo(np.float32).eps) * float(np.abs(f).max())
    return np.ascontiguousarray(f, np.float32 if rounding < tol else np.float64)


@dataclass(frozen=True)
class Energy:
    """``E(x) = ½‖x - f‖² + Σ_i w_i Σ_pixels φ(A_i x)``, where ``A_i`` correlates."""

    filters: Array
    weights: Array
    penalty: type[Penalty]
    smoothing: float

    def compiled_for(self, image: Array) -> CompiledEnergy:
        """Lay the energy out for images of this one's shape and dtype."""
        constants = np.empty((len(self.filters), 2), image.dtype)
        constants[:, 0], constants[:, 1] = self.weights, self.smoothing
        slope, curvature = compile_penalty(self.penalty, image.dtype)
        bank = make_bank(self.filters, image)
        return CompiledEnergy(bank, constants, slope.address, curvature.address)

    def minimize(self, f: Array, start: Array, stopping: Stopping) -> Solution:
        """Return ``x*``. If ``φ`` is convex, its RMS error is below the tolerance."""
        f = in_working_precision(f, stopping.tol)
        x = start.astype(f.dtype, order="C")
        status = solvers.lbfgs(self.compiled_for(f), f.ravel(), x.ravel(), *stopping)
        return Solution(x, *status)

    def solve_hessian(
        self, x: Array, b: Array, start: Array, stopping: Stopping
    ) -> Solution:
        """Solve ``H v = b``, with ``H = I + Σ_i w_i A_iᵀ diag(φ''(A_i x)) A_i``."""
        energy = self.compiled_for(x)
        b, v = b.astype(x.dtype, order="C"), start.astype(x.dtype, order="C")
        responses = analyze(energy.bank, x.ravel())
        status = solvers.conjugate_gradient(
            energy, responses, b.ravel(), v.ravel(), *stopping
        )
        return Solution(v, *status)

    def slopes(self, x: Array) -> Array:
        """Return the maps ``w_i φ'(A_i x)``."""
        energy = self.compiled_for(x)
        responses = analyze(energy.bank, x.ravel())
        derivatives.apply_slope(energy, responses)
        return as_maps(responses, x.shape)

    def mixed_derivatives(self, x: Array, v: Array) -> tuple[Array, Array]:
        """Differentiate ``⟨∇E(x), v⟩`` by the filters and by the weights."""
        energy = self.compiled_for(x)
        responses = analyze(energy.bank, x.ravel())
        changes = analyze(energy.bank, v.ravel())
        slopes = responses.copy()
        derivatives.apply_slope(energy, slopes)
        by_weights = np.einsum("bip,bip->i", slopes, changes) / self.weights
        derivatives.apply_curvature(energy, responses, changes)
        through_v = filter_gradient(as_maps(slopes, x.shape), v, self.filters.shape)
        through_x = filter_gradient(as_maps(changes, x.shape), x, self.filters.shape)
        return through_v + through_x, by_weights
