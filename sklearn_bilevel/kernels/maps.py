"""Numbers for each pixel and filter of a stack, held in the order that kernels read."""

from dataclasses import dataclass

import numpy as np

from .._typing import Array, Shape
from .microkernel import BLOCK, RUNS
from .products import Features, flat
from .vectors import LANES, aligned


@dataclass(frozen=True)
class Maps:
    """Stands for an array ``(n_images, n_maps, depth, height, width)``.

    Outside the kernels, use ``values`` only for arithmetic on each number by itself. It
    has more entries than there are pixels, in an order that depends on the processor.
    """

    values: Array  # (n_images, n_blocks, n_maps, BLOCK)
    spatial_shape: Shape

    @classmethod
    def empty(cls, images: Array, n_maps: int) -> Maps:
        """Return room for this many maps of each image, in the images' dtype."""
        n_images, _, depth, height, width = images.shape
        n_runs = depth * height * -(-width // LANES)
        shape = (n_images, -(-n_runs // RUNS), n_maps, BLOCK)
        return cls(aligned(shape, images.dtype, np.empty), images.shape[2:])

    @classmethod
    def from_array(cls, array: Array) -> Maps:
        """Return the maps that an array holds."""
        maps = cls.empty(array, array.shape[1])
        rows = np.pad(array, [(0, 0)] * 4 + [(0, -array.shape[-1] % LANES)])
        pixels = rows.reshape(*array.shape[:2], -1)
        pixels = np.pad(pixels, [(0, 0), (0, 0), (0, -pixels.shape[-1] % BLOCK)])
        maps.values[:] = pixels.reshape(*array.shape[:2], -1, BLOCK).swapaxes(1, 2)
        return maps

    @property
    def shape(self) -> Shape:
        """The shape of the array that these stand for."""
        return (len(self.values), self.values.shape[2], *self.spatial_shape)

    def to_array(self) -> Array:
        """Return the array that these stand for."""
        *stack, depth, height, width = self.shape
        size = depth * height * (width + -width % LANES)
        pixels = self.values.swapaxes(1, 2).reshape(*stack, -1)[..., :size]
        return pixels.reshape(*stack, depth, height, -1)[..., :width]

    def with_values(self, values: Array) -> Maps:
        """Return the maps that arithmetic on ``values`` has given."""
        return Maps(values, self.spatial_shape)

    def combine(self, weights: Array) -> Array:
        """Return each image's weighted sum of its maps, as an image of one channel."""
        sums = weights.astype(self.values.dtype) @ self.values
        return self.with_values(sums[:, :, None]).to_array()

    def totals(self) -> Array:
        """Return each map's sum over all images; kernels leave 0 where no pixel is."""
        return self.values.sum(axis=(0, 1)).sum(axis=1, dtype=np.float64)

    def features(self, rows: slice = slice(None)) -> Features:
        """View some of the maps as a matrix for each image."""
        _, n_blocks, n_maps, _ = self.values.shape
        starts = np.add.outer(np.arange(n_blocks) * n_maps * BLOCK, np.arange(RUNS) * LANES)
        return Features(flat(self.values), np.arange(n_maps)[rows] * BLOCK, starts)
