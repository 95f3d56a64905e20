"""A small network that looks at the data, and says how much to smooth where.

Its outputs ``s_i`` set the energy's local weights ``λ_i = 1 / (1 + s_i²)``, as if ``s_i``
were the signal that a Wiener filter expects. It never touches a pixel's value: the result
is still the minimiser of an energy.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np

from .._typing import Array, Shape
from .filter_bank import (
    FilterBank,
    as_features,
    as_filters,
    flat,
    in_blocks,
    make_bank,
    patches,
    reach,
)
from .microkernel import BLOCK, GATE, RECTIFY, SET
from .products import Features, inner_products, mix
from .vectors import LANES, aligned


@dataclass(frozen=True)
class Guide:
    """Zero-mean filters, then dilated 3×3 layers, then a linear map at each pixel.

    All but the last are rectified. A layer's row holds one output's weights, by input and
    then by tap, and ends with its bias. Beyond the image, features are zero.
    """

    filters: Array  # (width, channels, depth, height, width)
    layers: Array  # (n_layers, width, n_taps * width + 1)
    dilations: Array  # (n_layers,)
    output: Array  # (n_groups, width + 1)

    @property
    def reach(self) -> Array:
        """The distance along each axis from which the data can change a weight."""
        return reach(self.filters.shape, 1) + self.dilations.sum() * np.array(self._axes)

    @property
    def size(self) -> int:
        """The number of products that a pixel takes."""
        return self.filters.size + self.layers.size + self.output.size

    def weights(self, f: Array) -> Array:
        """Return ``λ`` in blocks, for a stack in units of the noise level."""
        (signal,) = deque(self._forward(f), maxlen=1)
        return _weights(signal, out=signal)

    def weights_and_tape(self, f: Array) -> tuple[Array, list[Array]]:
        """Return ``λ``, and every layer's output for `pull_back`."""
        tape = list(self._forward(f))
        return _weights(tape[-1], out=None), tape

    def pull_back(
        self, f: Array, weights: Array, tape: list[Array], by_log_weights: Array
    ) -> dict[str, Array]:
        """Turn a gradient by ``log λ`` into one by each array. This uses the tape up."""
        (bank, canvas), (*hidden, signal) = self._lay_out(f), tape
        width, lengths = len(self.filters), bank.grid.lengths
        signal *= weights
        signal *= -2 * by_log_weights
        error = as_features(signal)
        by_output = inner_products(error, canvas.inputs(hidden[-1], 0))
        matrix = self.output[:, :-1].astype(f.dtype)
        mix(matrix, error, canvas.outputs(hidden[-1]), lengths, GATE)

        by_layers = np.empty(self.layers.shape)
        for k, dilation in reversed(list(enumerate(self.dilations.tolist()))):
            error, source = (
                canvas.outputs(hidden[k + 1]),
                canvas.inputs(hidden[k], dilation),
            )
            by_layers[k] = inner_products(error, source)
            # The adjoint of a layer is the layer with its taps mirrored.
            matrix = self.layers[k, :, :-1].reshape(width, width, -1).swapaxes(1, 2)
            matrix = matrix.astype(f.dtype, order="C").reshape(-1, width)
            error = canvas.inputs(hidden[k + 1], -dilation)
            mix(matrix, error, canvas.outputs(hidden[k]), lengths, GATE)
        by_filters = inner_products(canvas.outputs(hidden[0]), *patches(bank, f))
        by_filters = as_filters(by_filters, self.filters.shape)
        return {"filters": by_filters, "layers": by_layers, "output": by_output}

    @property
    def _axes(self) -> tuple[bool, ...]:
        """Which spatial axes the layers look along."""
        return tuple(size > 1 for size in self.filters.shape[2:])

    def _lay_out(self, f: Array) -> tuple[FilterBank, "_Canvas"]:
        margin = int(self.dilations.max(initial=0))
        canvas = _make_canvas(f.shape[2:], len(self.filters), self._axes, margin)
        return make_bank(self.filters, f), canvas

    def _forward(self, f: Array) -> Iterator[Array]:
        """Yield each hidden layer's canvas, and then the blocks of ``s``."""
        bank, canvas = self._lay_out(f)
        lengths, matrix, (source,) = bank.grid.lengths, bank.by_tap, patches(bank, f)
        following = [*self.layers, self.output]
        for layer, dilation in zip(following, [*self.dilations.tolist(), 0], strict=True):
            hidden = canvas.new(len(f), f.dtype)
            mix(matrix, source, canvas.outputs(hidden), lengths, RECTIFY)
            yield hidden
            matrix = layer.T.astype(f.dtype, order="C")
            source = canvas.inputs(hidden, dilation)
        signal = aligned((len(f), len(lengths), len(self.output), BLOCK), f.dtype, np.empty)
        mix(matrix, source, as_features(signal), lengths, SET)
        yield signal


def _weights(signal: Array, out: Array | None) -> Array:
    out = np.square(signal, out=out)
    out += 1
    return np.reciprocal(out, out=out)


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
