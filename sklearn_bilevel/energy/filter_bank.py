"""A bank of filters with symmetric boundaries, and its exact adjoint.

The bank sees an image as a flat, padded array in which each tap is an offset, so grey,
colour and volumes are one case. It works on a block of ``BLOCK`` pixels at a time, whose
responses stay in the first-level cache.

The filters are divided evenly between scales. At scale ``s``, taps are ``2**s`` pixels
apart, so that a filter sees further at no extra cost.
"""

import math
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._typing import Array, Shape
from .compilation import kernel
from .microkernel import ADD, BLOCK, RUNS, SET, multiply
from .products import Features, inner_products, mix
from .vectors import LANES, aligned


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
    """Filters as a matrix, in both orientations, on a grid, with buffers to work in."""

    by_filter: Array
    by_tap: Array
    grid: Grid
    padded: Array  # the image that is analysed
    z: Array  # one block of responses
    total: Array  # the padded image that is synthesised


def make_bank(filters: Array, images: Array, n_scales: int = 1) -> FilterBank:
    """Lay out filters for a stack of images of this shape and dtype."""
    # Taps go down the columns: the adjoint's successive writes then fall in different
    # rows, and do not wait for each other.
    by_tap = filters.T.reshape(math.prod(filters.shape[1:]), -1).astype(images.dtype, "C")
    grid = _make_grid(images.shape[1:], filters.shape, n_scales)
    # The last run of pixels may overhang a padded image.
    padded, total = np.zeros((2, len(grid.rows) * len(grid.columns) + LANES), images.dtype)
    z = aligned((len(filters), BLOCK), images.dtype)
    return FilterBank(by_tap.T.copy(), by_tap, grid, padded, z, total)


def reach(filters_shape: Shape, n_scales: int) -> Array:
    """Return how far the filters see along each spatial axis."""
    return np.array(filters_shape[2:]) // 2 * 2 ** (n_scales - 1)


def scale_ends(n_filters: int, n_scales: int) -> Array:
    """Return the first filter of each scale, and then the number of filters."""
    return -(-n_filters * np.arange(n_scales + 1) // n_scales)


def in_blocks(runs: Array, filler: int = 0) -> Array:
    """Arrange a number for each run of pixels as ``(n_blocks, RUNS)``."""
    return np.append(runs, np.full(-runs.size % RUNS, filler)).reshape(-1, RUNS)


@lru_cache(maxsize=64)
def _make_grid(image_shape: Shape, filters_shape: Shape, n_scales: int) -> Grid:
    _, depth, height, width = image_shape
    step = 2 ** (n_scales - 1)
    margins = [(0, 0), *(((k - 1) // 2 * step, k // 2 * step) for k in filters_shape[2:])]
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


def flat(images: Array) -> Array:
    """Return a stack as the kernels take it, with each image in one row."""
    return np.ascontiguousarray(images).reshape(len(images), -1)


@kernel
def pad(bank: FilterBank, image: Array, padded: Array) -> None:
    """Extend a flat image symmetrically."""
    rows, columns, left, width = bank.grid[:4]
    for row in range(len(rows)):
        source, target = image[rows[row] * width :], padded[row * len(columns) :]
        inside = target[left:]
        for j in range(width):
            inside[j] = source[j]
        for edge in range(len(columns) - width):
            j = edge if edge < left else edge + width
            target[j] = source[columns[j]]


@kernel
def fold(bank: FilterBank, image: Array) -> None:
    """Add the adjoint of `pad` on ``bank.total`` to a flat image, and clear it."""
    padded = bank.total
    rows, columns, left, width = bank.grid[:4]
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
def analyze_block(bank: FilterBank, block: int) -> None:
    """Set ``bank.z`` to one block of the responses to ``bank.padded``."""
    grid, padded, z = bank.grid, bank.padded, bank.z
    for scale in range(len(grid.taps)):
        first, last = grid.scale_ends[scale], grid.scale_ends[scale + 1]
        patches = (padded, grid.taps[scale], grid.starts[block])
        responses = (z, grid.response_rows[first:], grid.response_starts)
        multiply(bank.by_tap[:, first:last], patches, responses, grid.lengths[block], SET)


@kernel
def synthesize_block(bank: FilterBank, block: int) -> None:
    """Add one block's share of ``Aᵀ z`` to ``bank.total``."""
    grid, padded, z = bank.grid, bank.total, bank.z
    for scale in range(len(grid.taps)):
        first, last = grid.scale_ends[scale], grid.scale_ends[scale + 1]
        patches = (padded, grid.taps[scale], grid.starts[block])
        responses = (z, grid.response_rows[first:], grid.response_starts)
        multiply(bank.by_filter[first:last], responses, patches, grid.lengths[block], ADD)


@kernel
def _pad_all(bank: FilterBank, images: Array, padded: Array) -> None:
    for k in range(len(images)):
        pad(bank, images[k], padded[k])


def patches(bank: FilterBank, images: Array) -> list[Features]:
    """Return the patch matrix of a stack, at each scale."""
    padded = np.zeros((len(images), len(bank.padded)), bank.padded.dtype)
    _pad_all(bank, flat(images.astype(padded.dtype, copy=False)), padded)
    return [Features(padded, taps, bank.grid.starts) for taps in bank.grid.taps]


def as_features(blocks: Array, rows: slice = slice(None)) -> Features:
    """View ``(n_images, n_blocks, n_rows, BLOCK)`` as a matrix for each image."""
    _, n_blocks, n_rows, _ = blocks.shape
    starts = np.add.outer(np.arange(n_blocks) * n_rows * BLOCK, np.arange(RUNS) * LANES)
    return Features(flat(blocks), np.arange(n_rows)[rows] * BLOCK, starts)


def _scales(bank: FilterBank) -> list[slice]:
    return [slice(*ends) for ends in pairwise(bank.grid.scale_ends)]


def analyze(bank: FilterBank, images: Array) -> Array:
    """Return ``A x`` for a stack, as ``(n_images, n_blocks, n_filters, BLOCK)``."""
    shape = (len(images), len(bank.grid.starts), len(bank.by_filter), BLOCK)
    blocks = aligned(shape, bank.by_tap.dtype, np.empty)
    for own, source in zip(_scales(bank), patches(bank, images), strict=True):
        target = as_features(blocks, own)
        mix(bank.by_tap[:, own].copy(), source, target, bank.grid.lengths, SET)
    return blocks


def as_maps(blocks: Array, spatial_shape: Shape) -> Array:
    """Rearrange blocks as ``(n_images, n_filters, depth, height, width)``."""
    depth, height, width = spatial_shape
    n_images, _, n_filters, _ = blocks.shape
    size = depth * height * (width + -width % LANES)
    maps = blocks.swapaxes(1, 2).reshape(n_images, n_filters, -1)[..., :size]
    return maps.reshape(n_images, n_filters, depth, height, -1)[..., :width]


def filter_gradient(bank: FilterBank, blocks: Array, images: Array) -> Array:
    """Return the gradient of ``⟨blocks, A images⟩`` by ``bank.by_filter``."""
    scales = zip(_scales(bank), patches(bank, images), strict=True)
    return np.vstack([inner_products(as_features(blocks, own), x) for own, x in scales])


def as_filters(by_filter: Array, filters_shape: Shape) -> Array:
    """Undo the layout of ``FilterBank.by_filter``."""
    return by_filter.T.reshape(filters_shape[::-1]).T
