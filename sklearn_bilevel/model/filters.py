"""What the analysis and the synthesis priors ask of their filters."""

from typing import Any

import numpy as np

from .._checks import check_number, set_array
from .._typing import Array

MAX_SCALES = 4  # taps are then 8 pixels apart
MEAN_TOLERANCE = 1e-3  # of a filter's largest tap: the rounding of half precision
# A tile's border is felt this many reaches inside it, shared between the spatial axes.
MARGIN_REACHES = 8
LEAST_MARGIN = 8  # however small the filters, they merge pixels into regions this wide


def set_filters(prior: Any, name: str) -> Array:
    """Check a frozen prior's filters and their number of scales."""
    check_number("n_scales", prior.n_scales, integer=True, limit=MAX_SCALES)
    filters = set_array(prior, name, [None] * 5)
    if not have_zero_mean(filters):
        raise ValueError(f"{type(prior).__name__}.{name} must have zero mean.")
    return filters


def have_zero_mean(filters: Array) -> bool:
    """Tell whether filters ignore a constant, so that an image's offset does not matter."""
    sums = np.abs(filters.sum(axis=(2, 3, 4), dtype=np.float64)).max(axis=1)
    return bool(np.all(sums <= MEAN_TOLERANCE * np.abs(filters).max(axis=(1, 2, 3, 4))))


def margin(reach: Array, spatial_ndim: int) -> Array:
    """Return how far a tile's border is felt inside it, along each axis."""
    return np.maximum(MARGIN_REACHES * (reach + 1) // spatial_ndim, LEAST_MARGIN)
