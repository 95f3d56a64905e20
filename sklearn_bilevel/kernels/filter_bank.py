"""A bank of filters with symmetric boundaries, and its exact adjoint.

The bank sees an image as a flat, padded array in which each tap is an offset, so grey,
colour and volumes are one case. It works on a block of ``BLOCK`` pixels at a time, whose
responses stay in the first-level cache.

The filters are divided evenly into parts, each with its own taps. Parts are scales: at
scale ``s``, taps are ``2**s`` pixels apart, so that a filter sees further at no extra
cost. Or, if the filters have one channel and the image has more, parts are channels: each
filter then reads only its own, and the cost is linear in their number.
"""

import math
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._typing import Array, Shape
from .compilation import kernel, subroutine
from .maps import Maps
from .microkernel import ADD, BLOCK, RUNS, SET, multiply
from .products import Features, flat, in_blocks, inner_products
from .vectors import LANES, aligned


class Grid(NamedTuple):
    """Where pixels, taps and responses lie, for one image shape and one bank shape."""

    rows: Array  # the image row behind each padded row
    columns: Array  # the image column behind each padded column
    left: int  # columns of padding before the image
    width: int
    part_ends: Array  # part s has the filters from part_ends[s] to part_ends[s + 1]
    taps: Array  # (n_parts, n_taps): each tap's offset in the padded image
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
    grid = _make_grid(images.shape[1:], filters.shape, n_scales)
    # Taps go down the columns: the adjoint's successive writes then fall in different
    # rows, and do not wait for each other.
    by_tap = filters.T.reshape(math.prod(filters.shape[1:]), -1).astype(images.dtype, "C")
    # The last run of pixels may overhang a padded image.
    padded, total = np.zeros((2, len(grid.rows) * len(grid.columns) + LANES), images.dtype)
    z = aligned((len(filters), BLOCK), images.dtype)
    return FilterBank(by_tap.T.copy(), by_tap, grid, padded, z, total)


def reach(filters_shape: Shape, n_scales: int) -> Array:
    """Return how far the filters see along each spatial axis."""
    return np.array(filters_shape[2:]) // 2 * 2 ** (n_scales - 1)


def part_ends(n_filters: int, n_parts: int) -> Array:
    """Return the first filter of each part, and then the number of filters."""
    return -(-n_filters * np.arange(n_parts + 1) // n_parts)


def analyze(filters: Array, images: Array, n_scales: int = 1) -> Maps:
    """Return ``A x``: the responses of a stack to the filters."""
    responses = Maps.empty(images, len(filters))
    _analyze_all(make_bank(filters, images, n_scales), flat(images), responses.values)
    return responses


def filter_gradient(shape: Shape, maps: Maps, images: Array, n_scales: int = 1) -> Array:
    """Return the gradient of ``⟨maps, A images⟩`` by filters of this shape."""
    if maps.shape != (len(images), shape[0], *images.shape[2:]):
        raise ValueError(f"Maps of shape {maps.shape} are not responses to these filters.")
    images = images.astype(maps.values.dtype, copy=False)
    bank = make_bank(np.zeros(shape), images, n_scales)
    parts = zip(pairwise(bank.grid.part_ends), _patches(bank, images), strict=True)
    products = [inner_products(maps.features(slice(*ends)), own) for ends, own in parts]
    return np.vstack(products).T.reshape(shape[::-1]).T  # undoes the order of the taps


def _patches(bank: FilterBank, images: Array) -> list[Features]:
    """Return the patch matrix of a stack, for each part."""
    padded = np.zeros((len(images), len(bank.padded)), bank.padded.dtype)
    _pad_all(bank, flat(images.astype(padded.dtype, copy=False)), padded)
    return [Features(padded, taps, bank.grid.starts) for taps in bank.grid.taps]


@lru_cache(maxsize=64)
def _make_grid(image_shape: Shape, filters_shape: Shape, n_scales: int) -> Grid:
    n_channels, depth, height, width = image_shape
    n_filters, filter_channels, *sizes = filters_shape
    if filter_channels == n_channels or n_filters == 0:
        parts = [(np.arange(filter_channels), scale) for scale in range(n_scales)]
    elif filter_channels == 1 and n_scales == 1 and n_filters % n_channels == 0:
        parts = [(np.array([channel]), 0) for channel in range(n_channels)]
    else:
        raise ValueError(f"Filters of shape {filters_shape} do not fit {image_shape}.")

    step = 2 ** (n_scales - 1)
    margins = [(0, 0), *(((size - 1) // 2 * step, size // 2 * step) for size in sizes)]
    rows = np.arange(np.prod(image_shape[:3])).reshape(image_shape[:3])
    rows = np.pad(rows, margins[:3], "symmetric")
    columns = np.pad(np.arange(width), margins[3], "symmetric")

    def offsets(*positions: Array) -> Array:
        return np.ravel_multi_index(np.ix_(*positions), (*rows.shape, len(columns)))

    def taps(channels: Array, scale: int) -> Array:
        positions = [
            before + (np.arange(size) - (size - 1) // 2) * 2**scale
            for (before, _), size in zip(margins[1:], sizes, strict=True)
        ]
        return offsets(channels, *positions).T.ravel()

    first_columns = np.arange(0, width, LANES)
    starts = offsets(np.arange(1), np.arange(depth), np.arange(height), first_columns)
    lengths = np.broadcast_to(np.minimum(width - first_columns, LANES), starts.shape)
    return Grid(
        rows=rows.ravel(),
        columns=columns,
        left=margins[3][0],
        width=width,
        part_ends=part_ends(n_filters, len(parts)),
        taps=np.array([taps(*part) for part in parts]),
        starts=in_blocks(starts),
        lengths=in_blocks(lengths),
        response_rows=np.arange(n_filters) * BLOCK,
        response_starts=np.arange(RUNS) * LANES,
    )


@subroutine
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


@subroutine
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
    for p in range(len(padded)):
        padded[p] = 0


@subroutine
def analyze_block(bank: FilterBank, block: int, z: Array) -> None:
    """Set ``z`` to one block of the responses to ``bank.padded``."""
    grid = bank.grid
    for part in range(len(grid.taps)):
        first, last = grid.part_ends[part], grid.part_ends[part + 1]
        patches = (bank.padded, grid.taps[part], grid.starts[block])
        responses = (z, grid.response_rows[first:], grid.response_starts)
        multiply(bank.by_tap[:, first:last], patches, responses, grid.lengths[block], SET)


@subroutine
def synthesize_block(bank: FilterBank, block: int) -> None:
    """Add one block's share of ``Aᵀ bank.z`` to ``bank.total``."""
    grid = bank.grid
    for part in range(len(grid.taps)):
        first, last = grid.part_ends[part], grid.part_ends[part + 1]
        patches = (bank.total, grid.taps[part], grid.starts[block])
        responses = (bank.z, grid.response_rows[first:], grid.response_starts)
        multiply(bank.by_filter[first:last], responses, patches, grid.lengths[block], ADD)


@kernel
def _pad_all(bank: FilterBank, images: Array, padded: Array) -> None:
    for k in range(len(images)):
        pad(bank, images[k], padded[k])


@kernel
def _analyze_all(bank: FilterBank, images: Array, responses: Array) -> None:
    for k in range(len(images)):
        pad(bank, images[k], bank.padded)
        for block in range(len(bank.grid.starts)):
            analyze_block(bank, block, responses[k, block])
