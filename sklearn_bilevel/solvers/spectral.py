"""A change of variables for an operator, whose strength depends on the frequency.

The Hessian is about ``a(ω) + s(pixel) |ω|²``, with the operator's symbol ``a`` and the
prior's stiffness ``s``. Its inverse root is a filter for each stiffness, so each pixel
takes its own mixture of the filters for a low and a high one.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import fft

from .._typing import Array, Shape

SOFT, STIFF = 0.02, 0.7  # the quantiles of the stiffness that have a filter
SAMPLE_STEP = 7  # every such pixel is enough to find them
LEAST_CURVATURE = 1e-3  # where neither the data nor the prior say anything


class SpectralPreconditioner(NamedTuple):
    """``x = Σ_k gains[k] (filters[k] * ξ)``."""

    filters: list[Array]  # on the grid of `spectrum`
    gains: list[Array | float]

    def to_image(self, step: Array) -> Array:
        """Turn a step in ``ξ`` into one in ``x``."""
        whole = spectrum(step)
        parts = (
            gain * from_spectrum(whole * own, step.shape)
            for own, gain in zip(*self, strict=True)
        )
        return sum(parts, next(parts))

    def from_image(self, slope: Array) -> Array:
        """Turn a gradient by ``x`` into one by ``ξ``."""
        parts = (own * spectrum(gain * slope) for own, gain in zip(*self, strict=True))
        return from_spectrum(sum(parts, next(parts)), slope.shape)


def for_curvatures(
    curvatures: Array, spread: Array | float, dtype: np.dtype
) -> SpectralPreconditioner:
    """Return one for a Hessian that is a filter, over the square of a spread."""
    filters = np.maximum(curvatures, LEAST_CURVATURE, dtype=dtype) ** -0.5
    return SpectralPreconditioner([filters], [np.asarray(spread, dtype)])


def for_prior(
    symbol: Array, stiffness: Array, spread: Array | float, image: Array
) -> SpectralPreconditioner:
    """Return one for a prior of this stiffness: one number, or one for each pixel."""
    shape = roughness(image.shape)
    shape = shape / max(shape.mean(), 1)
    stiffness = np.maximum(stiffness, LEAST_CURVATURE)
    ends = np.quantile(np.ravel(stiffness)[::SAMPLE_STEP], (SOFT, STIFF))
    if ends[0] == ends[1]:
        return for_curvatures(symbol + ends[0] * shape, spread, image.dtype)
    # This share is exact at a frequency that the operator does not see.
    softest, stiffest = ends**-0.5
    share = np.clip((stiffness**-0.5 - stiffest) / (softest - stiffest), 0, 1)
    soft, stiff = (
        for_curvatures(symbol + end * shape, spread * own, image.dtype)
        for end, own in zip(ends, (share, 1 - share), strict=True)
    )
    return SpectralPreconditioner(soft.filters + stiff.filters, soft.gains + stiff.gains)


def spectrum(image: Array) -> Array:
    """Transform the spatial axes of a stack."""
    return fft.rfftn(image, axes=_axes(image.shape))


def from_spectrum(values: Array, shape: Shape) -> Array:
    """Undo `spectrum`, and use its argument up."""
    axes = _axes(shape)
    return fft.irfftn(values, [shape[axis] for axis in axes], axes, overwrite_x=True)


@lru_cache(maxsize=8)
def roughness(shape: Shape) -> Array:
    """Return the symbol of the sum of squared differences: about ``|ω|²``."""
    *others, width = shape[-3:]
    axes = np.ix_(*map(fft.fftfreq, others), fft.rfftfreq(width))
    return np.asarray(sum(2 - 2 * np.cos(2 * np.pi * own) for own in axes), np.float32)


def _axes(shape: Shape) -> Shape:
    return (-3, -2, -1) if shape[-3] > 1 else (-2, -1)
