"""The DCT basis in which filters are learned."""

from functools import reduce

import numpy as np
from scipy import fft

from .._typing import Array, Shape

_AXES = (1, 2, 3, 4)


def frequencies(shape: Shape) -> Array:
    """Return each DCT coefficient's spatial frequency, 1 being the pixels' own limit."""
    squares = [np.zeros(shape[0]), *((np.arange(n) / n) ** 2 for n in shape[1:])]
    return np.sqrt(reduce(np.add.outer, squares))


def to_coefficients(filters: Array) -> Array:
    """Return ``θ`` of ``A_i = Σ_j θ_ij B_j``, with the constant filters left out.

    The basis is orthonormal, so this also maps a gradient by filters to one by ``θ``.
    """
    varying = frequencies(filters.shape[1:]) > 0
    return fft.dctn(filters, axes=_AXES, norm="ortho")[:, varying]


def to_filters(coefficients: Array, shape: Shape) -> Array:
    """Return ``A_i = Σ_j θ_ij B_j``, which has zero mean in every channel."""
    spectra = np.zeros((len(coefficients), *shape))
    spectra[:, frequencies(shape) > 0] = coefficients
    return fft.idctn(spectra, axes=_AXES, norm="ortho")
