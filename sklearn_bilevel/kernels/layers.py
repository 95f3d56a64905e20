"""The linear step of a network's layers, forwards and backwards.

Every layer reads patches, multiplies them by its weights, and writes patches. It does so
for a chunk of tiles at a time, which stays in the cache.
"""

from typing import Any, NamedTuple

import numpy as np

from .._typing import Array, Shape
from . import winograd
from .activations import Activations, Finish, finish_pixels, in_lanes
from .compilation import kernel, subroutine
from .dense import ROW_MULTIPLE, multiply_each
from .patches import Patches, locate
from .vectors import CACHE_LINE, LANES, aligned

CHUNK_TILES, CHUNK_PIXELS = 24, 96  # enough rows to repay fetching the weights


def pack(weights: Array, dtype: np.dtype) -> Array:
    """Lay out weights ``(taps, input groups, inputs, output groups, outputs)``.

    There is 1 tap, or the 9 of a 3×3 convolution.
    """
    n_taps, in_groups, n_inputs, out_groups, n_outputs = weights.shape
    n_terms, n_columns = in_groups * in_lanes(n_inputs), out_groups * in_lanes(n_outputs)
    padded = np.zeros(
        (n_taps, in_groups, in_lanes(n_inputs), out_groups, n_columns // out_groups), dtype
    )
    padded[:, :, :n_inputs, :, :n_outputs] = weights
    by_vector = padded.reshape(n_taps, n_terms, -1, LANES).swapaxes(1, 2)
    transform = _filter_transform(n_taps, dtype)
    packed = aligned((len(transform), *by_vector.shape[1:]), dtype, np.empty)
    np.matmul(transform, by_vector.reshape(n_taps, -1), out=packed.reshape(len(packed), -1))
    return packed


def _filter_transform(n_taps: int, dtype: np.dtype) -> Array:
    return (np.eye(1) if n_taps == 1 else winograd.FILTER_TRANSFORM).astype(dtype)


class _Side(NamedTuple):
    """A layer's inputs or outputs, with a buffer for a chunk of them, transformed."""

    values: Array
    patches: Patches
    buffer: Array  # flat (positions in a tile, tiles, groups, features), with gaps
    positions: Array  # where each of those starts
    offsets: Array  # room for those of a chunk's pixels in ``values``

    @classmethod
    def of(cls, activations: Activations, patches: Patches) -> _Side:
        values, (_, n_groups, side) = activations.values, patches.rows.shape
        n_positions, chunk = (1, CHUNK_PIXELS) if side == 1 else (36, CHUNK_TILES)
        # An odd number of cache lines spreads the positions over the cache's sets.
        line = CACHE_LINE // values.itemsize
        step = (-(-chunk * n_groups * values.shape[1] // line) | 1) * line
        buffer = aligned((n_positions * step,), values.dtype)
        return cls(
            values,
            patches,
            buffer,
            np.arange(n_positions) * step,
            np.zeros((chunk * n_groups, side**2), np.intp),
        )


def forward(
    packed: Array,
    source: Activations,
    target: Activations,
    patches: tuple[Patches, Patches],
    finish: Finish,
) -> None:
    """Apply a layer."""
    inputs, outputs = map(_Side.of, (source, target), patches, strict=True)
    _check(packed, inputs, outputs)
    _forward(packed, inputs, outputs, finish)
    target.values[0] = 0


def backward(
    weights: Array,
    source: Activations,
    by_source: Activations,
    by_target: Activations,
    patches: tuple[Patches, Patches],
) -> Array:
    """Add to the gradient by the source; return that by weights as `pack` takes them."""
    dtype = source.values.dtype
    (n_taps, in_groups, n_inputs, out_groups, n_outputs) = weights.shape
    transposed = pack(weights.transpose(0, 3, 4, 1, 2), dtype)
    inputs, errors = map(_Side.of, (source, by_target), patches, strict=True)
    _check(transposed, errors, inputs)
    by_inputs = inputs._replace(values=by_source.values)
    shape: Shape = (in_groups, in_lanes(n_inputs), out_groups, in_lanes(n_outputs))
    sums = aligned((len(transposed), *shape), dtype)
    _backward(transposed, inputs, by_inputs, errors, sums)
    by_source.values[0] = 0
    by_taps = _filter_transform(n_taps, dtype).T @ sums.reshape(len(sums), -1)
    return by_taps.reshape(n_taps, *shape)[:, :, :n_inputs, :, :n_outputs]


def _check(packed: Array, inputs: _Side, outputs: _Side) -> None:
    n_terms, n_columns = (
        own.patches.rows.shape[1] * own.values.shape[1] for own in (inputs, outputs)
    )
    if packed.shape != (len(inputs.positions), n_columns // LANES, n_terms, LANES):
        raise ValueError("A layer's weights do not fit its features.")


@subroutine
def _row_length(side: _Side) -> int:
    return side.patches.rows.shape[1] * side.values.shape[1]


@subroutine
def _chunks(side: _Side) -> tuple[int, int]:
    """Return the number of tiles in all, and in a chunk."""
    chunk = CHUNK_PIXELS if len(side.positions) == 1 else CHUNK_TILES
    return len(side.patches.rows) * len(side.patches.columns), chunk


@subroutine
def _step(side: _Side) -> int:
    return len(side.buffer) // len(side.positions)


@subroutine
def _multiply(source: _Side, packed: Array, target: _Side, n_tiles: int) -> None:
    """Multiply one buffer by the weights into another."""
    n_positions, n_vectors, n_terms, _ = packed.shape
    left = (source.buffer, _step(source), n_terms, np.intp(1))
    out = (target.buffer, _step(target), n_vectors * LANES, np.intp(LANES))
    right = (packed[0, 0, 0], packed[0].size, np.intp(LANES), n_terms * LANES)
    sizes = (n_positions, n_tiles + -n_tiles % ROW_MULTIPLE, n_terms, n_vectors)
    multiply_each(left, right, out, sizes, np.bool_(False))


def _mover(for_pixels: Any, for_squares: Any, is_read: bool) -> Any:
    """Define a function that moves a chunk between the values and the buffer of a side.

    It returns the number of rows of ``side.offsets`` that it has set.
    """

    def move(side: _Side, first: int, n_tiles: int) -> int:
        values, patches, buffer, positions, offsets = side
        n_groups, width = n_tiles * patches.rows.shape[1], values.shape[1]
        locate(patches, first, width, offsets[:n_groups])
        for k in range(n_groups):
            pixels = (values[0], offsets[k], np.intp(0))
            transformed = (buffer, positions, k * width)
            source, target = (pixels, transformed) if is_read else (transformed, pixels)
            if len(positions) == 1:
                for_pixels(source, target, width)
            else:
                for_squares(source, target, width)
        return n_groups

    return subroutine(move)


_read_inputs = _mover(winograd.copy, winograd.transform_inputs, is_read=True)
_write_outputs = _mover(winograd.copy, winograd.transform_outputs, is_read=False)
_read_errors = _mover(winograd.copy, winograd.by_outputs, is_read=True)
_add_errors = _mover(winograd.add, winograd.add_by_inputs, is_read=False)


@kernel
def _forward(packed: Array, inputs: _Side, outputs: _Side, finish: Finish) -> None:
    total, chunk = _chunks(inputs)
    for first in range(0, total, chunk):
        n_tiles = min(chunk, total - first)
        _read_inputs(inputs, first, n_tiles)
        _multiply(inputs, packed, outputs, n_tiles)
        n_groups = _write_outputs(outputs, first, n_tiles)
        finish_pixels(finish, outputs.values, outputs.offsets[:n_groups])


@kernel
def _backward(
    transposed: Array, inputs: _Side, by_inputs: _Side, errors: _Side, sums: Array
) -> None:
    total, chunk = _chunks(inputs)
    n_inputs, n_outputs = _row_length(inputs), _row_length(errors)
    left = (inputs.buffer, _step(inputs), np.intp(1), n_inputs)
    right = (errors.buffer, _step(errors), n_outputs, np.intp(LANES))
    out = (sums[0, 0, 0, 0], n_inputs * n_outputs, n_outputs, np.intp(LANES))
    for first in range(0, total, chunk):
        n_tiles = min(chunk, total - first)
        _read_errors(errors, first, n_tiles)
        _read_inputs(inputs, first, n_tiles)
        sizes = (len(sums), n_inputs, n_tiles, n_outputs // LANES)
        multiply_each(left, right, out, sizes, np.bool_(True))
        _multiply(errors, transposed, by_inputs, n_tiles)
        _add_errors(by_inputs, first, n_tiles)
