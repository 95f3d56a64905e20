"""What an operator's data say of an image: ``½ (Hu - y)ᵀ W (Hu - y)``."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import fft

from .._typing import Array
from ..images.windows import stretched
from ..noise.description import Noise
from ..operators.base import Operator
from ..solvers.joined import OperatorTerm
from ..solvers.spectral import from_spectrum, spectrum

N_PROBES = 8  # points whose responses stand for those of all
# Of the noise's level. A darker pixel is trusted no more, as its brightness is uncertain.
LEAST_DEVIATION = 0.15


class Weights(NamedTuple):
    """``W = S C⁻¹ S``, up to the noise's level."""

    gains: Array | None  # S, which is 0 where nothing was measured; None for 1
    noise: Noise  # gives the correlations C

    def apply(self, data: Array) -> Array:
        """Return ``W data``."""
        if self.gains is not None:
            data = self.gains * data
        if self.noise.is_correlated:
            whitened = self.noise.correlate(_as_tile(data), -1)
            data = whitened.reshape(data.shape).astype(data.dtype)
        return data if self.gains is None else self.gains * data


@dataclass(frozen=True, eq=False)
class Measurement:
    """One channel's data. Its images are stacks of one, in the noise's level."""

    operator: Operator
    data: Array  # over the noise's level, and 0 where nothing was measured
    is_measured: Array | None  # None for everywhere
    symbol: Array  # of ``Hᵀ W H`` in a usual place
    weights: Weights
    spread: Array | float = 1.0  # the relative level of the noise that each pixel meets

    @classmethod
    def of(cls, operator: Operator, data: Array, noise: Noise) -> Measurement:
        """Prepare data in which NaN stands for no measurement; the level is above 0."""
        missing = np.isnan(data)
        is_measured = (~missing).astype(np.float32) if missing.any() else None
        weights = Weights(None, noise)
        symbol = _symbol(operator, weights)
        data = np.where(missing, 0, data) / noise.level
        return cls(operator, data, is_measured, symbol, weights._replace(gains=is_measured))

    def forward(self, image: Array) -> Array:
        """Return ``H image``."""
        return self.operator.forward(image.reshape(self.operator.image_shape))

    def adjoint(self, data: Array) -> Array:
        """Return ``Hᵀ data``."""
        return _as_tile(self.operator.adjoint(data))[None]

    def best_constant(self) -> Array:
        """Return the flat image that explains the data best."""
        ones = _as_tile(np.ones(self.operator.image_shape))[None]
        weighted = self.weights.apply(seen := self.forward(ones))
        size = np.vdot(weighted, seen).real
        return ones * (np.vdot(weighted, self.data).real / size if size else 0)

    def weighed_at(self, image: Array) -> Measurement:
        """Return it with the noise that this image would have, as photon noise differs."""
        noise = self.weights.noise
        if not (noise.follows_brightness or noise.follows_place):
            return self
        brightness = _as_tile(noise.level * self.forward(image))
        relative = stretched(noise.field, brightness.shape[1:]) * noise.spreads_at(
            brightness
        )
        gains = 1 / np.maximum(relative, LEAST_DEVIATION, dtype=np.float32)
        gains = gains.reshape(self.data.shape)
        # Only what was measured counts; a pixel that none of it sees takes the usual level.
        measured = np.ones_like(gains) if self.is_measured is None else self.is_measured
        seen, trusted = (np.abs(self.adjoint(measured * own)) for own in (1, gains**2))
        unseen = np.finfo(np.float32).resolution * 100 * seen.max()
        spread = np.sqrt((seen + unseen) / (trusted + unseen))
        return replace(self, weights=Weights(measured * gains, noise), spread=spread)

    def around(self, image: Array, unit: float = 1.0) -> OperatorTerm:
        """Return the data term for steps from an image, which are in this unit."""
        factor, symbol = np.float32(unit**2), np.float32(unit**2) * self.symbol
        is_filter = self.operator.is_circulant and self.weights.gains is None

        def product(step: Array) -> Array:
            if is_filter and step.dtype == symbol.dtype:
                return from_spectrum(symbol * spectrum(step), step.shape)
            return factor * self.adjoint(self.weights.apply(self.forward(step)))

        b = unit * self.adjoint(self.weights.apply(self.data - self.forward(image)))
        return OperatorTerm(product, b, symbol, self.spread)


def _as_tile(array: Array) -> Array:
    """View an array as ``(1, depth, height, width)``."""
    return array.reshape(1, -1, *(1, *array.shape)[-2:])


def _symbol(operator: Operator, weights: Weights) -> Array:
    """Return the filter that is nearest to ``Hᵀ W H``, from its responses to points."""
    shape, rng = np.array(operator.image_shape), np.random.default_rng(0)
    n_probes = 1 if operator.is_circulant else N_PROBES
    response = np.zeros(shape)
    for place in shape // 4 + rng.integers(-(-shape // 2), size=(n_probes, len(shape))):
        point = np.zeros(shape, np.float32)
        point[*place] = 1
        own = operator.adjoint(weights.apply(operator.forward(point)))
        response += np.roll(own, -place, tuple(range(len(shape)))) / n_probes
    if not operator.is_circulant:  # the image's border cuts a response off
        for offsets in np.ix_(*map(fft.fftfreq, shape)):
            response *= np.cos(np.pi * offsets) ** 2
    return np.abs(spectrum(_as_tile(response)[None]).real).astype(np.float32)
