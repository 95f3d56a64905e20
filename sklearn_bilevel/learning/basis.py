"""The DCT basis in which filters are learned, and what learning starts from."""

from functools import reduce

import numpy as np
from scipy import fft

from .._typing import Array, Shape
from ..energy.guide import Guide

_AXES = (1, 2, 3, 4)


def _frequencies(shape: Shape) -> Array:
    """Return each DCT coefficient's spatial frequency, 1 being the pixels' own limit."""
    squares = [np.zeros(shape[0]), *((np.arange(n) / n) ** 2 for n in shape[1:])]
    return np.sqrt(reduce(np.add.outer, squares))


def to_coefficients(filters: Array) -> Array:
    """Return ``θ`` of ``A_i = Σ_j θ_ij B_j``, with the constant filters left out.

    The basis is orthonormal, so this also maps a gradient by filters to one by ``θ``.
    """
    varying = _frequencies(filters.shape[1:]) > 0
    return fft.dctn(filters, axes=_AXES, norm="ortho")[:, varying]


def to_filters(coefficients: Array, shape: Shape) -> Array:
    """Return ``A_i = Σ_j θ_ij B_j``, which has zero mean in every channel."""
    spectra = np.zeros((len(coefficients), *shape))
    spectra[:, _frequencies(shape) > 0] = coefficients
    return fft.idctn(spectra, axes=_AXES, norm="ortho")


def initial_filters(
    kind: str, n_filters: int, shape: Shape, rng: np.random.Generator
) -> Array:
    """Return filters of unit norm: random, or the DCT's own with random ones beyond."""
    frequencies = _frequencies(shape)
    frequencies = frequencies[frequencies > 0]
    coefficients = rng.standard_normal((n_filters, len(frequencies)))
    if kind == "dct":
        lowest = np.argsort(frequencies, kind="stable")[:n_filters]
        coefficients[: len(lowest)] = 0
        coefficients[np.arange(len(lowest)), lowest] = 1
    coefficients /= np.linalg.norm(coefficients, axis=1, keepdims=True)
    return to_filters(coefficients, shape)


def initial_guide(
    n_layers: int, width: int, n_groups: int, shape: Shape, rng: np.random.Generator
) -> Guide:
    """Return a guide that pools the sizes of DCT responses, and little else."""
    half = 0.5 * initial_filters("dct", -(-width // 2), shape, rng)
    n_taps = 3 ** sum(size > 1 for size in shape[1:])
    layers = rng.normal(0, 0.3 / np.sqrt(n_taps * width), (n_layers, width, width, n_taps))
    layers[..., n_taps // 2] += np.eye(width)
    layers = np.pad(layers.reshape(n_layers, width, -1), [(0, 0), (0, 0), (0, 1)])
    output = np.pad(rng.normal(2, 2, (n_groups, width)) / width, [(0, 0), (0, 1)])
    dilations = np.append(np.resize([1, 2, 4] if n_taps < 27 else [1, 2], n_layers - 1), 1)
    return Guide(np.vstack([half, -half])[:width], layers, dilations, output)


def difference_filters(n_channels: int, spacing: Array) -> Array:
    """Return the forward difference along each spatial axis of each channel."""
    spatial_ndim = len(spacing)
    size = (spatial_ndim - 1, 2, 2)
    filters = np.zeros((n_channels, spatial_ndim, n_channels, *size))
    for channel in range(n_channels):
        filters[channel, :, channel, 0, 0, 0] = -1
        for axis, neighbour in enumerate(np.eye(3, dtype=int)[-spatial_ndim:]):
            filters[channel, axis, channel, *neighbour] = 1
    filters /= spacing.reshape(-1, 1, 1, 1, 1)
    return filters.reshape(-1, n_channels, *size)
