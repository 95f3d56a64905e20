"""A network's features, held pixel by pixel, and the last step of every layer on them."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array, Shape
from .compilation import kernel
from .maps import Maps
from .microkernel import BLOCK, RUNS
from .vectors import LANES, aligned, load, maximum, spread, store, where_positive
from .winograd import transpose

FROM_MAPS, TO_MAPS, TO_WEIGHTS = range(3)


def in_lanes(size: int) -> int:
    """Return the room that so many features take: a whole number of vectors."""
    return size + -size % LANES


@dataclass(frozen=True)
class Activations:
    """Stands for an array ``(n_images, n_features, depth, height, width)``.

    ``values`` has a row for each pixel. Before them is one that stands for all places
    beyond the images: it reads as 0, and what a kernel writes there is discarded.
    """

    values: Array
    shape: Shape

    @classmethod
    def new(cls, shape: Shape, dtype: np.dtype, allocate: Any = np.empty) -> Activations:
        """Return room for an array of this shape."""
        n_pixels = shape[0] * math.prod(shape[2:])
        values = aligned((1 + n_pixels, in_lanes(shape[1])), dtype, allocate)
        values[0] = 0
        return cls(values, shape)

    @classmethod
    def from_maps(cls, maps: Maps, n_features: int = 0) -> Activations:
        """Return the same numbers in this layout, and zeros up to ``n_features``."""
        n_images, n_maps, *grid = maps.shape
        result = cls.new((n_images, max(n_features, n_maps), *grid), maps.values.dtype)
        _rearrange(maps, result, FROM_MAPS)
        return result

    def to_maps(self) -> Maps:
        """Return the same numbers in the layout of the energy's kernels."""
        return self._as_maps(self.shape[1], TO_MAPS)

    def to_weights(self, count: int) -> Maps:
        """Return ``1 / (1 + s²)`` for the first features ``s``, in that layout."""
        return self._as_maps(min(count, self.shape[1]), TO_WEIGHTS)

    def _as_maps(self, count: int, mode: int) -> Maps:
        maps = Maps.empty(np.broadcast_to(self.values[0, 0], self.shape), count)
        _rearrange(maps, self, mode)
        return maps

    def features(self, part: slice) -> Array:
        """View some features as a plain array."""
        n_images, n_features, *grid = self.shape
        by_pixel = self.values[1:, :n_features][:, part].reshape(n_images, *grid, -1)
        return np.moveaxis(by_pixel, -1, 1)


class Finish(NamedTuple):
    """``y = max(gains (x + biases + skip), floor)``; gains and biases are by image."""

    gains: Array
    biases: Array
    skip: Array  # the values of other activations, or empty
    floor: float

    @classmethod
    def of(
        cls,
        target: Activations,
        gains: Array,
        biases: Array,
        skip: Activations | None,
        rectified: bool,
    ) -> Finish:
        """Lay out the last step of the layer that writes to ``target``."""
        if skip is not None and skip.shape != target.shape:
            raise ValueError(f"A skip of shape {skip.shape} does not fit {target.shape}.")
        values, (n_images, n_features) = target.values, target.shape[:2]
        terms = np.zeros((2, n_images, values.shape[1]), values.dtype)
        terms[0, :, :n_features], terms[1, :, :n_features] = gains, biases
        added = values[:0] if skip is None else skip.values
        return cls(terms[0], terms[1], added, 0.0 if rectified else -np.inf)

    def apply(self, target: Activations) -> None:
        """Finish all pixels, in place."""
        offsets = np.arange(1, len(target.values)) * target.values.shape[1]
        finish_pixels(self, target.values, offsets.reshape(target.shape[0], -1))

    def pull_back(self, output: Activations, error: Activations) -> tuple[Array, Array]:
        """Turn a gradient by ``y`` into one by ``x`` in place, and add that to ``skip``.

        Return the gradients by the logarithms of the gains, and by the biases.
        """
        sums = np.zeros((2, *self.gains.shape), self.gains.dtype)
        _pull_back_all(self, output.values, error.values, sums[0], sums[1])
        return sums[0, :, : output.shape[1]], sums[1, :, : output.shape[1]]


@kernel
def finish_pixels(finish: Finish, values: Array, offsets: Array) -> None:
    """Finish the pixels that start at these offsets; those of a row share their image."""
    gains, biases, skip, _ = finish
    floor, width = spread(values, finish.floor), values.shape[1]
    image_size, first, own = (values.size - width) // len(gains), width, 0
    for row in range(len(offsets)):
        if not first <= offsets[row, 0] < first + image_size:
            image = max(offsets[row, 0] - width, 0) // image_size
            first, own = width + image * image_size, image * width
        for k in range(offsets.shape[1]):
            at = offsets[row, k]
            for c in range(0, width, LANES):
                value = load(values, at + c) + load(biases, own + c)
                if skip.size:
                    value += load(skip, at + c)
                store(values, at + c, maximum(value * load(gains, own + c), floor))


@kernel
def _pull_back_all(
    finish: Finish, output: Array, error: Array, by_gains: Array, by_biases: Array
) -> None:
    n_pixels, width = (len(output) - 1) // len(finish.gains), output.shape[1]
    floor = spread(output, finish.floor)
    for image in range(len(finish.gains)):
        for pixel in range(1 + image * n_pixels, 1 + (image + 1) * n_pixels):
            for c in range(0, width, LANES):
                at, own = pixel * width + c, image * width + c
                value, slope = load(output, at), load(error, at)
                store(by_gains, own, load(by_gains, own) + slope * value)
                slope = where_positive(value - floor, slope) * load(finish.gains, own)
                store(by_biases, own, load(by_biases, own) + slope)
                store(error, at, slope)
                if finish.skip.size:
                    store(finish.skip, at, load(finish.skip, at) + slope)


def _rearrange(maps: Maps, activations: Activations, mode: int) -> None:
    # Each run of pixels passes through a buffer, as the maps may not fill whole vectors.
    buffer = np.zeros((activations.values.shape[1], LANES), maps.values.dtype)
    *planes, width = maps.spatial_shape
    offsets = np.arange(2 * LANES).reshape(2, LANES) * LANES
    grid = (math.prod(planes), width)
    _rearrange_runs(maps.values, activations.values, *grid, buffer, offsets, mode)
    activations.values[0] = 0


@kernel
def _rearrange_runs(
    maps: Array,
    values: Array,
    n_rows: int,
    width: int,
    buffer: Array,
    offsets: Array,
    mode: int,
) -> None:
    n_images, n_blocks, n_maps, _ = maps.shape
    rows, pixels, size = offsets[0], offsets[1], values.shape[1]
    one = spread(maps, 1)
    for image in range(n_images):
        row = column = 0
        for run in range(n_blocks * RUNS):
            first = (1 + (image * n_rows + row) * width + column) * size
            for lane in range(LANES):
                is_pixel = row < n_rows and column + lane < width
                pixels[lane] = first + lane * size if is_pixel else 0
            start = (image * n_blocks + run // RUNS) * n_maps * BLOCK + run % RUNS * LANES
            if mode != FROM_MAPS:
                for c in range(0, n_maps, LANES):
                    transpose((values, pixels, c), (buffer, rows, c * LANES), LANES)
                for m in range(n_maps):
                    value = load(buffer, m * LANES)
                    if mode == TO_WEIGHTS:
                        value = one / (one + value * value)
                    store(maps, start + m * BLOCK, value)
            else:
                for m in range(n_maps):
                    store(buffer, m * LANES, load(maps, start + m * BLOCK))
                for c in range(0, size, LANES):
                    transpose((buffer, rows, c * LANES), (values, pixels, c), LANES)
            column += LANES
            if column >= width:
                row, column = row + 1, 0
