"""The layers of a small convolutional network, forwards and backwards.

A layer's matrix has a row for each output, which holds its weights by input and then by
tap, and ends with its bias. Beyond the image, features are zero.
"""

from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np

from .._typing import Array, Shape
from .filter_bank import as_filters, make_bank, patches
from .maps import Maps
from .microkernel import GATE, RECTIFY, SET
from .products import Features, flat, in_blocks, inner_products, mix
from .vectors import LANES, aligned


class Layers:
    """Runs layers on one stack. Hidden features are arrays that only this class reads.

    A backward pass returns the gradient by the layer's matrix. It overwrites the layer's
    source with the gradient by that source, taken before its rectifier.
    """

    def __init__(self, images: Array, filters: Array, widest_dilation: int) -> None:
        self._images, self._filters_shape = images, filters.shape
        self._bank = make_bank(filters, images)
        self._lengths = self._bank.grid.lengths
        axes = tuple(size > 1 for size in filters.shape[2:])
        self._canvas = _make_canvas(images.shape[2:], len(filters), axes, widest_dilation)

    def filter(self) -> Array:
        """Return the images' rectified responses to the filters."""
        (source,) = patches(self._bank, self._images)
        return self._rectified(self._bank.by_tap, source)

    def filter_backward(self, error: Array) -> Array:
        """Return the gradient by the filters."""
        (source,) = patches(self._bank, self._images)
        by_filter = inner_products(self._canvas.outputs(error), source)
        return as_filters(by_filter, self._filters_shape)

    def convolve(self, matrix: Array, dilation: int, source: Array) -> Array:
        """Return the rectified output of a layer with three taps along each axis."""
        return self._rectified(self._cast(matrix.T), self._canvas.inputs(source, dilation))

    def convolve_backward(
        self, matrix: Array, dilation: int, source: Array, error: Array
    ) -> Array:
        """Run `convolve` backwards."""
        canvas, width = self._canvas, len(matrix)
        gradient = inner_products(canvas.outputs(error), canvas.inputs(source, dilation))
        # The adjoint of a layer is the layer with its taps mirrored.
        adjoint = matrix[:, :-1].reshape(width, width, -1).swapaxes(1, 2).reshape(-1, width)
        mirrored = canvas.inputs(error, -dilation)
        mix(self._cast(adjoint), mirrored, canvas.outputs(source), self._lengths, GATE)
        return gradient

    def project(self, matrix: Array, source: Array) -> Maps:
        """Return a linear map of each pixel's own features."""
        maps, inputs = Maps.empty(self._images, len(matrix)), self._canvas.inputs(source, 0)
        mix(self._cast(matrix.T), inputs, maps.features(), self._lengths, SET)
        return maps

    def project_backward(self, matrix: Array, source: Array, error: Maps) -> Array:
        """Run `project` backwards."""
        canvas, errors = self._canvas, error.features()
        gradient = inner_products(errors, canvas.inputs(source, 0))
        mix(self._cast(matrix[:, :-1]), errors, canvas.outputs(source), self._lengths, GATE)
        return gradient

    def _rectified(self, weights: Array, source: Features) -> Array:
        hidden = self._canvas.new(len(self._images), self._images.dtype)
        mix(weights, source, self._canvas.outputs(hidden), self._lengths, RECTIFY)
        return hidden

    def _cast(self, matrix: Array) -> Array:
        return matrix.astype(self._images.dtype, order="C")


class _Canvas(NamedTuple):
    """Hidden features among zeros, as ``(depth, height, features + 1, pitch)``.

    The extra feature is 1, and carries the biases.
    """

    shape: Shape
    left: int
    starts: Array
    neighbours: Array  # the offsets of a 3×3 layer's taps, undilated

    def new(self, n_images: int, dtype: np.dtype) -> Array:
        data = aligned((n_images, *self.shape), dtype)
        data[..., -1, self.left :] = 1
        return data

    def outputs(self, data: Array) -> Features:
        return Features(flat(data), self._rows[:-1], self.starts)

    def inputs(self, data: Array, dilation: int) -> Features:
        """Return what a layer reads; with a dilation of 0, only the pixel itself."""
        taps = dilation * self.neighbours if dilation else 0
        rows = np.append(np.add.outer(self._rows[:-1], taps), self._rows[-1])
        return Features(flat(data), rows, self.starts)

    @property
    def _rows(self) -> Array:
        return np.arange(self.shape[-2]) * self.shape[-1]


@lru_cache(maxsize=64)
def _make_canvas(shape: Shape, n_features: int, axes: tuple[bool], margin: int) -> _Canvas:
    depth, height, width = shape
    deep, high, wide = margin * np.array(axes)
    # Rows start with zeros, in whole runs so that pixels stay aligned; the next row's are
    # this one's right margin. An odd number of runs spreads rows over the cache's sets.
    left = -(-max(wide, 1) // LANES) * LANES
    pitch = ((left + width + LANES - 1) // LANES | 1) * LANES
    size = (depth + 2 * deep, height + 2 * high + 1, n_features + 1, pitch)
    strides = np.array([size[1] * size[2] * pitch, size[2] * pitch, 1])

    def offsets(*positions: Array) -> Array:
        return reduce(np.add.outer, map(np.multiply, strides, positions)).ravel()

    runs = (np.arange(depth), np.arange(height), np.arange(0, width, LANES))
    starts = offsets(*runs) + strides @ (deep, high, left)
    spare_row = strides @ (deep, high + height, left)  # where runs without pixels go
    neighbours = offsets(*(np.arange(-1, 2) if used else np.zeros(1, int) for used in axes))
    return _Canvas(size, left, in_blocks(starts, spare_row), neighbours)
