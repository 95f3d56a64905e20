"""The paper's two models: how each turns an energy's minimiser into an image."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy import fft

from .._typing import Array
from ..energy.energy import Energy, Solution, Stopping
from ..energy.penalties import Penalty

SPATIAL_AXES = (1, 2, 3)

Gradients = dict[str, Array]


@dataclass(frozen=True)
class Model:
    """The analysis model, whose restored image is the minimiser: ``u = x*``."""

    filters: Array
    weights: Array
    penalty: type[Penalty]
    smoothing: float

    @property
    def energy(self) -> Energy:
        """The inner problem."""
        return Energy(self.filters, self.weights, self.penalty, self.smoothing)

    def solve(self, f: Array, stopping: Stopping, start: Array | None = None) -> Solution:
        """Minimise the energy for the noisy image ``f``."""
        return self.energy.minimize(f, f if start is None else start, stopping)

    def restore(self, f: Array, x: Array) -> Array:
        """Return the restored image ``u``, given the minimiser."""
        return x

    def pull_back(self, f: Array, x: Array, du: Array, v: Array) -> Gradients:
        """Return the loss's gradient by each field, given ``du = ∂loss/∂u = H v``.

        Differentiating ``∇E(x*; θ) = 0`` gives ``∂x*/∂θ = -H⁻¹ ∂∇E/∂θ``.
        """
        by_filters, by_weights = self.energy.mixed_derivatives(x, v)
        return {"filters": -by_filters, "weights": -by_weights}


@dataclass(frozen=True)
class SynthesisModel(Model):
    """The synthesis model, through its dual: ``x*`` is the noise, and ``u = f - x*``.

    Zero-mean atoms cannot build low frequencies. They code ``f - K f`` instead, where
    ``K`` is a Gaussian blur whose width ``blur`` is learned with them.
    """

    blur: Array

    def solve(self, f: Array, stopping: Stopping, start: Array | None = None) -> Solution:
        detail = f - _filter_spectrum(f, np.exp(-self._blur_exponent(f)))
        start = np.zeros_like(f) if start is None else start
        return self.energy.minimize(detail, start, stopping)

    def restore(self, f: Array, x: Array) -> Array:
        return f - x

    def pull_back(self, f: Array, x: Array, du: Array, v: Array) -> Gradients:
        exponent = self._blur_exponent(f)
        detail_change = _filter_spectrum(f, 2 * exponent * np.exp(-exponent) / self.blur)
        by_blur = -np.vdot(v, detail_change).reshape(1)
        return super().pull_back(f, x, du, -v) | {"blur": by_blur}

    def _blur_exponent(self, f: Array) -> Array:
        squares = [(np.pi * np.arange(size) / size) ** 2 for size in f.shape[1:]]
        return self.blur**2 / 2 * reduce(np.add.outer, squares)


def _filter_spectrum(image: Array, gain: Array) -> Array:
    """Apply an even filter; with symmetric boundaries, the DCT makes it diagonal."""
    spectrum = fft.dctn(image, axes=SPATIAL_AXES, norm="ortho")
    return fft.idctn(spectrum * gain, axes=SPATIAL_AXES, norm="ortho")
