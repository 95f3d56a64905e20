"""The energy as the layers above see it: arrays in, arrays out, and no kernels."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._typing import Array
from . import derivatives, solvers
from .derivatives import CompiledEnergy
from .filter_bank import analyze, as_maps, filter_gradient, make_bank
from .metric import IDENTITY, Metric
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


def working_precision(f: Array, tol: float) -> type[np.floating]:
    """Return float32, unless that would round ``f`` by more than ``tol``."""
    rounding = float(np.finfo(np.float32).eps) * float(max(f.max(), -f.min()))
    return np.float32 if rounding < tol else np.float64


@dataclass(frozen=True)
class Energy:
    """``E(x) = ½ (x - f)ᵀ Q (x - f) - bᵀx + Σ_i w_i Σ_pixels φ(A_i x)``.

    ``A_i`` correlates with filter ``i``. An analysis model gives its data as ``f``, and
    a synthesis model's dual as ``b``.
    """

    filters: Array
    weights: Array
    penalty: type[Penalty]
    smoothing: float
    n_scales: int = 1
    metric: Metric = IDENTITY

    def compiled_for(self, image: Array) -> CompiledEnergy:
        """Lay the energy out for images of this one's shape and dtype."""
        constants = np.empty((len(self.filters), 2), image.dtype)
        constants[:, 0], constants[:, 1] = self.weights, self.smoothing
        slope, curvature = compile_penalty(self.penalty, image.dtype)
        bank = make_bank(self.filters, image, self.n_scales)
        metric = self.metric.compiled_for(image)
        return CompiledEnergy(metric, bank, constants, slope.address, curvature.address)

    def minimize(
        self, f: Array, start: Array, stopping: Stopping, b: Array | None = None
    ) -> Solution:
        """Return ``x*``; for convex ``φ`` and ``Q = I``, to an RMS error below ``tol``."""
        # The gradient magnifies the rounding of x by up to the energy's curvature.
        squares = np.sum(self.filters**2, axis=(1, 2, 3, 4))
        stiffness = np.sum(self.weights * squares) * self.penalty.peak_curvature(
            self.smoothing
        )
        dtype = working_precision(f if b is None else b, stopping.tol / (10 + stiffness))
        x = start.astype(dtype, order="C")
        b = np.empty(0) if b is None else b
        data = [array.astype(dtype, order="C").ravel() for array in (f, b)]
        status = solvers.lbfgs(self.compiled_for(x), *data, x.ravel(), *stopping)
        return Solution(x, *status)

    def solve_hessian(
        self, x: Array, b: Array, start: Array | None, stopping: Stopping
    ) -> Solution:
        """Solve ``H v = b``, with ``H = Q + Σ_i w_i A_iᵀ diag(φ''(A_i x)) A_i``."""
        energy = self.compiled_for(x)
        b = b.astype(x.dtype, order="C")
        v = np.zeros_like(b) if start is None else start.astype(x.dtype, order="C")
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
        bank_shape = (self.filters.shape, self.n_scales)
        through_v = filter_gradient(as_maps(slopes, x.shape), v, *bank_shape)
        through_x = filter_gradient(as_maps(changes, x.shape), x, *bank_shape)
        return through_v + through_x, by_weights
