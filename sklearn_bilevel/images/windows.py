"""Cutting ``(channels, depth, height, width)`` images into windows, and reading those."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby, pairwise, product
from typing import Any

import numpy as np
from scipy import ndimage

from .._typing import Array, Shape
from .arrays import extremes

type Window = tuple[Any, ...]  # a slice for each spatial axis
WHOLE = (slice(None),) * 3

RUN_VALUES = 2**20  # of small images that are copied into one stack: 8 MB in float64
# The side of a patch that is quick to solve, yet mostly not border.
PATCH_SIDE, VOLUME_PATCH_SIDE = 64, 24
CROP_FINENESS = 4  # new cells for each old one, so that its corners are hardly rounded


def read(images: Array, window: Window = WHOLE) -> Array:
    """Return a float64 copy of a window, with NaN where there is no measurement."""
    return np.ma.filled(images[..., *window].astype(np.float64, order="C"), np.nan)


def stackable(images: Sequence[Array], max_values: int = RUN_VALUES) -> Iterator[slice]:
    """Split images into runs of one shape and dtype: small ones are handled together."""
    if isinstance(images, np.ndarray):
        ends = [len(images)]
    else:
        runs = groupby(images, lambda image: (image.shape, image.dtype))
        ends = list(accumulate(len(list(run)) for _, run in runs))
    for first, last in pairwise([0, *ends]):
        step = max(1, max_values // images[first].size)
        yield from (slice(k, min(k + step, last)) for k in range(first, last, step))


def stacked(images: Sequence[Array]) -> Array:
    """Return images of one shape as a stack; a view, where that is possible."""
    if isinstance(images, np.ndarray):
        return images
    if len(images) == 1:
        return images[0][np.newaxis]
    return np.ma.stack(images) if any(map(np.ma.is_masked, images)) else np.array(images)


def as_planes(volume: Array) -> Array:
    """View each slice of a volume as an image."""
    return volume.swapaxes(0, 1)[:, :, None]


def cover(shape: Shape, side: int | Array) -> list[Window]:
    """Return the fewest near-equal windows that cover a shape and fit in ``side``."""
    counts = -(-np.array(shape) // side)
    stretches = [
        [slice(*ends) for ends in pairwise(size * k // count for k in range(count + 1))]
        for size, count in zip(shape, counts.tolist(), strict=True)
    ]
    return list(product(*stretches))


def widened(core: Window, margin: Array, stride: int = 1) -> tuple[Window, Window]:
    """Return a window with a margin around it, and the place of its core within that."""
    outer, inner = [], []
    for part, width, step in zip(core, margin.tolist(), (1, stride, stride), strict=True):
        start = max(part.start - width, 0) // step * step
        outer.append(slice(start, part.stop + width))
        inner.append(slice(part.start - start, part.stop - start))
    return tuple(outer), tuple(inner)


def moved(window: Window, steps: Sequence[int]) -> Window:
    """Return a window that lies so many pixels further along each axis."""
    pairs = zip(window, steps, strict=True)
    return tuple(slice(part.start + step, part.stop + step) for part, step in pairs)


def patch_side(images: Sequence[Array]) -> int:
    """Return the side of the patches that images are sampled in."""
    is_volume = any(image.shape[1] > 1 for image in images)
    return VOLUME_PATCH_SIDE if is_volume else PATCH_SIDE


def choose_patches(images: Sequence[Array], limit: int | None) -> list[tuple[int, Window]]:
    """Return the image number and window of every patch, or of a fixed random few."""
    side = patch_side(images)
    counts = np.prod(-(-np.array([image.shape[1:] for image in images]) // side), axis=1)
    ends = np.cumsum(counts)
    size = min(limit or ends[-1], ends[-1])
    chosen = np.sort(np.random.default_rng(0).choice(ends[-1], size, replace=False))
    owners, patches = np.searchsorted(ends, chosen, side="right"), []
    for index in np.unique(owners).tolist():
        windows = cover(images[index].shape[1:], side)
        patches += [(index, windows[k - ends[index]]) for k in chosen[owners == index]]
    return patches


def value_range(images: Sequence[Array]) -> float:
    """Return the distance from the lowest value in any image to the highest."""
    ends = [extremes(stacked(images[run])) for run in stackable(images)]
    lowest, highest = np.transpose(ends)
    return float(highest.max()) - float(lowest.min())


def blurred(image: Array, width: float) -> Array:
    """Return a Gaussian blur along the last three axes."""
    axes = [axis for axis in range(image.ndim)[-3:] if image.shape[axis] > 1]
    return ndimage.gaussian_filter(image, width, truncate=3, axes=axes)


def stretched(coarse: Array, shape: Shape, window: Window = WHOLE) -> Array:
    """Return a window of cells that are spread evenly over a shape, linearly interpolated.

    An axis with a single cell keeps that length.
    """
    for axis, size, part in zip((-3, -2, -1), shape, window, strict=True):
        if coarse.shape[axis] == size:
            coarse = coarse[..., part, *WHOLE[: -1 - axis]]
        else:
            coarse = _at_pixels(coarse, axis, size, np.arange(size)[part])
    return coarse


def cropped(coarse: Array, shape: Shape, window: Window) -> Array:
    """Return cells that, stretched over a window, are nearly what `stretched` gives."""
    for axis, size, part in zip((-3, -2, -1), shape, window, strict=True):
        start, stop, _ = part.indices(size)
        if (length := stop - start) < size:
            count = min(-(-CROP_FINENESS * coarse.shape[axis] * length // size), length)
            centres = start + (np.arange(count) + 0.5) * length / count - 0.5
            coarse = _at_pixels(coarse, axis, size, centres)
    return coarse


def _at_pixels(coarse: Array, axis: int, size: int, pixels: Array) -> Array:
    if (n_cells := coarse.shape[axis]) == 1:
        return coarse
    places = ((pixels + 0.5) * n_cells / size - 0.5).clip(0, n_cells - 1)
    below = np.minimum(places.astype(int), n_cells - 2)
    low, high = (coarse.take(cell, axis) for cell in (below, below + 1))
    return low + (places - below).reshape(-1, *[1] * (-1 - axis)) * (high - low)


def pixels_of(patches: Sequence[Array]) -> Array:
    """Return the values of some patches, with a row for each channel."""
    return np.hstack([patch.reshape(len(patch), -1) for patch in patches])


def has_two_values(array: Array) -> bool:
    """Tell whether an array is a mask, or constant: noise would have made more values."""
    for part in (array[..., :1, :], array):  # one row nearly always settles it
        lowest, highest = extremes(part)
        if np.ma.filled((part > lowest) & (part < highest), False).any():
            return False
    return True
