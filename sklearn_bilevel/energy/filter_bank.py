"""A bank of filters with symmetric boundaries, and its exact adjoint.

The bank sees an image as a flat, padded array in which each tap is an offset, so grey,
colour and volumes are one case. It works on a block of ``BLOCK`` pixels at a time, whose
responses stay in the first-level cache.

The filters are divided evenly between scales. At scale ``s``, taps are ``2**s`` pixels
apart, so that a filter sees further at no extra cost.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._typing import Array, Shape
from .compilation import kernel
from .microkernel import BLOCK, LANES, RUNS, multiply


class Grid(NamedTuple):
    """Where pixels, taps and responses lie, for one image shape and one bank shape."""

    rows: Array  # the image row behind each padded row
    columns: Array  # the image column behind each padded column
    left: int  # columns of padding before the image
    width: int
    scale_ends: Array  # scale s has the filters from scale_ends[s] to scale_ends[s + 1]
    taps: Array  # (n_scales, n_taps): each tap's offset in the padded image
    starts: Array  # (n_blocks, RUNS): where each run of pixels begins there
    lengths: Array  # (n_blocks, RUNS): how many of its lanes are pixels
    response_rows: Array  # each filter's offset in a block of responses
    response_starts: Array  # each run's offset there


class FilterBank(NamedTuple):
    """Filters as a matrix, in both orientations, on a grid."""

    by_filter: Array
    by_tap: Array
    grid: Grid


def make_bank(filters: Array, image: Array, n_scales: int = 1) -> FilterBank:
    """Lay out filters for images of this one's shape and dtype."""
    # Taps go down the columns: the adjoint's successive writes then fall in different
    # rows, and do not wait for each other.
    by_tap = filters.T.reshape(math.prod(filters.shape[1:]), -1).astype(image.dtype, "C")
    grid = _make_grid(image.shape, filters.shape, n_scales)
    return FilterBank(by_tap.T.copy(), by_tap, grid)


def reach(filters_shape: Shape, n_scales: int) -> Array:
    """Return how far the filters see along each spatial axis."""
    return np.array(filters_shape[2:]) // 2 * 2 ** (n_scales - 1)


def scale_ends(n_filters: int, n_scales: int) -> Array:
    """Return the first filter of each scale, and then the number of filters."""
    return -(-n_filters * np.arange(n_scales + 1) // n_scales)


def _margins(filters_shape: Shape, scale: int) -> list[tuple[int, int]]:
    sides = [((size - 1) // 2 << scale, size // 2 << scale) for size in filters_shape[2:]]
    return [(0, 0), *sides]


@lru_cache(maxsize=32)
def _make_grid(image_shape: Shape, filters_shape: Shape, n_scales: int) -> Grid:
    _, depth, height, width = image_shape
    margins = _margins(filters_shape, n_scales - 1)
    rows = np.arange(np.prod(image_shape[:3])).reshape(image_shape[:3])
    rows = np.pad(rows, margins[:3], "symmetric")
    columns = np.pad(np.arange(width), margins[3], "symmetric")

    def offsets(*positions: Array) -> Array:
        return np.ravel_multi_index(np.ix_(*positions), (*rows.shape, len(columns)))

    def taps(scale: int) -> Array:
        positions = [
            before + (np.arange(size) - (size - 1) // 2) * 2**scale
            for (before, _), size in zip(margins[1:], filters_shape[2:], strict=True)
        ]
        return offsets(np.arange(filters_shape[1]), *positions).T.ravel()

    def in_blocks(runs: Array) -> Array:
        return np.pad(runs.ravel(), (0, -runs.size % RUNS)).reshape(-1, RUNS)

    first_columns = np.arange(0, width, LANES)
    starts = offsets(np.arange(1), np.arange(depth), np.arange(height), first_columns)
    lengths = np.broadcast_to(np.minimum(width - first_columns, LANES), starts.shape)
    return Grid(
        rows=rows.ravel(),
        columns=columns,
        left=margins[3][0],
        width=width,
        scale_ends=scale_ends(filters_shape[0], n_scales),
        taps=np.array([taps(scale) for scale in range(n_scales)]),
        starts=in_blocks(starts),
        lengths=in_blocks(lengths),
        response_rows=np.arange(filters_shape[0]) * BLOCK,
        response_starts=np.arange(RUNS) * LANES,
    )


@kernel
def new_padded(bank: FilterBank) -> Array:
    """Return a padded image of zeros, with room for the last run to overhang."""
    size = len(bank.grid.rows) * len(bank.grid.columns) + LANES
    return np.zeros(size, bank.by_tap.dtype)


@kernel
def new_responses(bank: FilterBank, n_blocks: int) -> Array:
    """Return room for blocks of responses, starting on a cache line."""
    size = n_blocks * len(bank.by_filter) * BLOCK
    memory = np.empty(size + 16, bank.by_tap.dtype)
    skip = -np.intp(memory.ctypes.data) % 64 // memory.itemsize
    return memory[skip : skip + size].reshape(n_blocks, len(bank.by_filter), BLOCK)


@kernel
def pad(grid: Grid, image: Array, padded: Array) -> None:
    """Extend a flat image symmetrically."""
    rows, columns, left, width = grid.rows, grid.columns, grid.left, grid.width
    for row in range(len(rows)):
        source, target = image[rows[row] * width :], padded[row * len(columns) :]
        inside = target[left:]
        for j in range(width):
            inside[j] = source[j]
        for edge in range(len(columns) - width):
            j = edge if edge < left else edge + width
            target[j] = source[columns[j]]


@kernel
def fold(grid: Grid, padded: Array, image: Array) -> None:
    """Add the adjoint of `pad` to a flat image, and clear ``padded`` for reuse."""
    rows, columns, left, width = grid.rows, grid.columns, grid.left, grid.width
    for row in range(len(rows)):
        source, target = padded[row * len(columns) :], image[rows[row] * width :]
        inside = source[left:]
        for j in range(width):
            target[j] += inside[j]
        for edge in range(len(columns) - width):
            j = edge if edge < left else edge + width
            target[columns[j]] += source[j]
    padded.fill(0)


@kernel
def analyze_block(bank: FilterBank, block: int, padded: Array, z: Array) -> None:
    """Set ``z`` to one block of ``A x``."""
    grid = bank.grid
    for scale in range(len(grid.taps)):
        first, last = grid.scale_ends[scale], grid.scale_ends[scale + 1]
        patches = (padded, grid.taps[scale], grid.starts[block])
        responses = (z, grid.response_rows[first:], grid.response_starts)
        multiply(bank.by_tap[:, first:last], patches, responses, grid.lengths[block], False)


@kernel
def synthesize_block(bank: FilterBank, block: int, z: Array, padded: Array) -> None:
    """Add one block's share of ``Aᵀ z`` to a padded image."""
    grid = bank.grid
    for scale in range(len(grid.taps)):
        first, last = grid.scale_ends[scale], grid.scale_ends[scale + 1]
        patches = (padded, grid.taps[scale], grid.starts[block])
        responses = (z, grid.response_rows[first:], grid.response_starts)
        multiply(bank.by_filter[first:last], responses, patches, grid.lengths[block], True)


@kernel
def analyze(bank: FilterBank, image: Array) -> Array:
    """Return ``A x`` for a flat image, as ``(n_blocks, n_filters, BLOCK)``."""
    padded = new_padded(bank)
    pad(bank.grid, image, padded)
    blocks = new_responses(bank, len(bank.grid.starts))
    for block in range(len(blocks)):
        analyze_block(bank, block, padded, blocks[block])
    return blocks


def as_maps(blocks: Array, image_shape: Shape) -> Array:
    """Rearrange blocks of responses as ``(n_filters, depth, height, width)``."""
    _, depth, height, width = image_shape
    size = depth * height * (width + -width % LANES)
    maps = blocks.transpose(1, 0, 2).reshape(blocks.shape[1], -1)[:, :size]
    return maps.reshape(len(maps), depth, height, -1)[..., :width]


def filter_gradient(
    maps: Array, image: Array, filters_shape: Shape, n_scales: int = 1
) -> Array:
    """Return the gradient of ``⟨maps, A image⟩`` with respect to the filters."""
    parts = []
    for scale, own in enumerate(np.split(maps, scale_ends(len(maps), n_scales)[1:-1])):
        padded = np.pad(image, _margins(filters_shape, scale), "symmetric")
        shifted = sliding_window_view(padded, maps.shape[1:], axis=(1, 2, 3))
        shifted = shifted[:, :: 2**scale, :: 2**scale, :: 2**scale]
        parts.append(own.reshape(-1, maps[0].size) @ shifted.reshape(-1, maps[0].size).T)
    return np.vstack(parts).reshape(filters_shape)
