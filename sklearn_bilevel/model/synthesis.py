"""The synthesis prior, through its dual: ``Q x*`` is the noise, and ``u = f - Q x*``."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy import fft

from .._checks import check_number
from .._typing import Array, Gradients
from ..kernels.filter_bank import reach
from ..solvers.stopping import Solution, Stopping
from .analysis import Solved
from .data_term import COVARIANCE, unbiased
from .energy import Energy, Linearization
from .filters import margin, set_filters
from .observation import SPATIAL_AXES, Observation
from .penalties import DEAD_ZONE


@dataclass(frozen=True, eq=False)
class SynthesisPrior:
    """An image is a blur of the data, plus a sparse sum of atoms.

    Zero-mean atoms cannot build low frequencies. They code ``f - K f`` instead, where
    ``K`` is a Gaussian blur whose width ``blur`` is learned with them.
    """

    atoms: Array
    blur: float
    smoothing: float
    n_scales: int = 1

    def __post_init__(self) -> None:
        set_filters(self, "atoms")
        check_number("blur", self.blur, allow_zero=True)
        check_number("smoothing", self.smoothing)

    @property
    def filters(self) -> Array:
        """The dual's ``A = Dᵀ/m``, as ``m`` patches cover each pixel."""
        return self.atoms / self.atoms[0, 0].size

    @property
    def n_channels(self) -> int:
        """The channels of the images that it is for."""
        return self.atoms.shape[1]

    @property
    def reach(self) -> Array:
        """The distance along each axis at which pixels act on each other directly."""
        return np.maximum(reach(self.atoms.shape, self.n_scales), int(np.ceil(self.blur)))

    def margin(self, levels: Array, spatial_ndim: int) -> Array:
        """Return how far a tile's border is felt inside it, along each axis."""
        return margin(self.reach, spatial_ndim)

    def solve(
        self,
        seen: Observation,
        stopping: Stopping,
        start: Array | None = None,
        learning: bool = False,
    ) -> Solved:
        """Restore a stack."""
        f, zero = seen.f, np.zeros_like(seen.f)
        terms = (self.filters, np.ones(len(self.atoms)), DEAD_ZONE, self.smoothing)
        energy = Energy(*terms, self.n_scales, COVARIANCE.metric(seen))
        detail = f - _filter_spectrum(f, np.exp(-self._blur_exponent(f)))
        solution = energy.minimize(zero, zero if start is None else start, stopping, detail)
        u = unbiased(seen, f - energy.metric.apply(solution.x))
        return Solved(u, solution, seen, energy)

    def pull_back(
        self, solved: Solved, du: Array, stopping: Stopping, start: Array | None
    ) -> tuple[Gradients, Solution]:
        """Turn ``du = ∂loss/∂u`` into a gradient by each field; also return the adjoint."""
        x, seen, metric = solved.solution.x, solved.seen, solved.energy.metric
        du, hessian = du.astype(x.dtype), Linearization(solved.energy, x)
        adjoint = hessian.solve(metric.apply(du), start, stopping)
        _, by_filters = hessian.mixed_derivatives(adjoint.x, by_filters=True)
        gradients = COVARIANCE.gradients(seen, metric, adjoint.x - du, x, du)
        gradients["prior.atoms"] = by_filters / self.atoms[0, 0].size
        exponent = self._blur_exponent(seen.f)
        gain_change = -2 * exponent * np.exp(-exponent) / self.blur
        gradients["prior.blur"] = np.sum(adjoint.x * _filter_spectrum(seen.f, gain_change))
        return gradients, adjoint

    def _blur_exponent(self, f: Array) -> Array:
        squares = [(np.pi * np.arange(size) / size) ** 2 for size in f.shape[2:]]
        return self.blur**2 / 2 * reduce(np.add.outer, squares)


def _filter_spectrum(image: Array, gain: Array) -> Array:
    """Apply an even filter; with symmetric boundaries, the DCT makes it diagonal."""
    spectrum = fft.dctn(image, axes=SPATIAL_AXES, norm="ortho")
    return fft.idctn(spectrum * gain, axes=SPATIAL_AXES, norm="ortho")
