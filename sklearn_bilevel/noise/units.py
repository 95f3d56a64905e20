"""Whether images are in the same units as those of a past fit."""

from collections.abc import Sequence

import numpy as np

from .._typing import Array
from ..images.arrays import row_quantiles
from ..images.windows import read, stackable, stacked

MIN_PIXELS = 1024  # in fewer, an image's contrast and noise are too uncertain to judge by
SAMPLED_SIDE = 32  # so many pixels along each axis tell them well enough
MAX_IMAGES = 256  # of a large set, evenly spread
# A cleaner image is only less rough, and an emptier one has only less contrast. An image
# in other units differs in both, by at least this factor.
OTHER_UNITS = 5
CONTRAST_QUANTILE = 0.9  # high enough for sparse scenes, yet below any outliers


def usual_sizes(images: Sequence[Array]) -> Array:
    """Return the least and the greatest contrast and roughness of the larger images."""
    sizes = _sizes(images)[1]
    if not len(sizes):
        return np.zeros((2, 2))
    return np.array([sizes.min(axis=0), sizes.max(axis=0)])


def check_same_units(images: Sequence[Array], usual: Array, remedy: str) -> None:
    """Raise if an image is far outside the `usual_sizes` of those that `fit` saw."""
    if not usual.any():
        return
    indices, sizes = _sizes(images)
    is_other = np.all(OTHER_UNITS * sizes < usual[0], axis=1)
    is_other |= np.all(sizes / OTHER_UNITS > usual[1], axis=1)
    if is_other.any():
        k = np.flatnonzero(is_other)[0]
        raise ValueError(
            f"Image {indices[k]} seems to be in other units than the data given to fit: "
            f"its values spread over {sizes[k, 0]:.3g} and its neighbours differ by "
            f"{sizes[k, 1]:.3g}, against {usual[:, 0].mean():.3g} and "
            f"{usual[:, 1].mean():.3g}. {remedy}"
        )


def _sizes(images: Sequence[Array]) -> tuple[Array, Array]:
    """Return the numbers of the images that can be judged, and a row of sizes for each."""
    every = -(-len(images) // MAX_IMAGES)
    chosen, sizes = images[::every], np.zeros((-(-len(images) // every), 2))
    for run in stackable(chosen):
        first = chosen[run.start]
        if first.size < MIN_PIXELS or first.shape[-1] < 2:
            continue
        sizes[run] = _contrast_and_roughness(stacked(chosen[run]))
    judged = np.flatnonzero(np.all(sizes > 0, axis=1))
    return every * judged, sizes[judged]


def _contrast_and_roughness(stack: Array) -> Array:
    """Return how far values lie from their median, and from their next neighbours."""
    *planes, step = (-(-size // SAMPLED_SIDE) for size in stack.shape[2:])
    rows = stack[:, :, :: planes[0], :: planes[1]]
    left, right = (
        read(own).reshape(*stack.shape[:2], -1)
        for own in (rows[..., :-1:step], rows[..., 1::step])
    )
    with np.errstate(over="ignore", invalid="ignore"):
        changes = np.abs([left - row_quantiles(left, 0.5)[..., None], left - right])
    changes[changes == 0] = np.nan  # padding and black backgrounds tell nothing
    spreads, steps = changes.reshape(2, len(stack), -1)
    return np.transpose(
        [row_quantiles(spreads, CONTRAST_QUANTILE), row_quantiles(steps, 0.5)]
    )
