"""The filters and guides that learning starts from."""

import numpy as np

from .._typing import Array, Shape
from ..kernels.filter_bank import part_ends
from ..model.guide import Guide
from .basis import frequencies, to_filters

# The smoothing that all filters share between them, for each channel. These are near
# where long fits end. A guide only ever lowers a weight, so it starts from more.
SMOOTHING, GUIDED_SMOOTHING = 1.2, 2.0

GUIDE_FILTER_SIZES = {2: (1, 7, 7), 3: (3, 3, 3)}  # by spatial_ndim
DILATIONS = {2: (1, 2, 4), 3: (1, 2)}  # repeated; in a volume, margins cost more
# With these, noise alone gives a signal s near 1/2, and each layer is near the identity.
FILTER_NORM, LAYER_NOISE, OUTPUT_GAIN = 0.5, 0.3, 2.0


def usual_share(n_channels: int, n_filters: int, n_groups: int, is_guided: bool) -> float:
    """Return a group's usual share of the smoothing."""
    total = GUIDED_SMOOTHING if is_guided else SMOOTHING
    return total * n_channels / np.sqrt(n_filters * n_groups)


def initial_filters(
    kind: str, n_filters: int, shape: Shape, rng: np.random.Generator, n_scales: int = 1
) -> Array:
    """Return filters of unit norm: random, or the DCT's own with random ones beyond."""
    spectrum = frequencies(shape)
    lowest_first = np.argsort(spectrum[spectrum > 0], kind="stable")
    coefficients = rng.standard_normal((n_filters, len(lowest_first)))
    if kind == "dct":
        for own in np.split(coefficients, part_ends(n_filters, n_scales)[1:-1]):
            lowest = lowest_first[: len(own)]
            own[: len(lowest)] = 0
            own[np.arange(len(lowest)), lowest] = 1
    coefficients /= np.linalg.norm(coefficients, axis=1, keepdims=True)
    return to_filters(coefficients, shape)


def initial_guide(
    n_layers: int, width: int, n_groups: int, shape: Shape, rng: np.random.Generator
) -> Guide:
    """Return a guide that pools the sizes of DCT responses, and little else."""
    half = FILTER_NORM * initial_filters("dct", -(-width // 2), shape, rng)
    ndim = sum(size > 1 for size in shape[1:])
    n_taps = 3**ndim
    spread = LAYER_NOISE / np.sqrt(n_taps * width)
    layers = rng.normal(0, spread, (n_layers, width, width, n_taps))
    layers[..., n_taps // 2] += np.eye(width)
    layers = np.pad(layers.reshape(n_layers, width, -1), [(0, 0), (0, 0), (0, 1)])
    output = rng.normal(OUTPUT_GAIN, OUTPUT_GAIN, (n_groups, width)) / width
    dilations = np.append(np.resize(DILATIONS[ndim], n_layers - 1), 1).astype(int)
    filters = np.vstack([half, -half])[:width]
    return Guide(filters, layers, dilations, np.pad(output, [(0, 0), (0, 1)]))
