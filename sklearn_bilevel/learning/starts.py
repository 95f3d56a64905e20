"""The filters that learning starts from."""

import numpy as np

from .._typing import Array, Shape
from ..kernels.filter_bank import part_ends
from .basis import frequencies, to_filters

# The smoothing that all filters share between them, for each channel. These are near
# where long fits end. A guide only ever lowers a weight, so it starts from more.
SMOOTHING, GUIDED_SMOOTHING = 1.2, 2.0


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
