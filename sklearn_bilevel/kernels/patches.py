"""Which pixels each tile of a layer reads and writes."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .._typing import Array, Shape
from .compilation import subroutine
from .winograd import INPUT_SIDE, OUTPUT_SIDE

OUTSIDE = -(2**40)  # any sum with it is negative


class Patches(NamedTuple):
    """For each tile, some groups of pixels: squares of Winograd's sizes, or single ones.

    A pixel's row in its activations is the sum of an entry of ``rows`` and one of
    ``columns``, or 0 if that is negative.
    """

    rows: Array  # (rows of tiles in the whole stack, groups, side)
    columns: Array  # (tiles in such a row, groups, side)


@lru_cache(maxsize=256)
def windows(shape: Shape, taps: Shape, dilation: int) -> tuple[Patches, Patches]:
    """Return a convolution's inputs and outputs, on ``(images, depth, height, width)``."""
    planes = [(dilation * (z - taps[0] // 2), 0, 0) for z in range(taps[0])]
    if taps[1:] == (1, 1):
        return _patches(shape, 1, planes), _patches(shape, 1)
    inputs, outputs = np.arange(INPUT_SIDE) - 1, np.arange(OUTPUT_SIDE)
    return (
        _patches(shape, OUTPUT_SIDE, planes, inputs, dilation),
        _patches(shape, OUTPUT_SIDE, [(0, 0, 0)], outputs, dilation),
    )


@lru_cache(maxsize=256)
def halving(shape: Shape) -> tuple[Patches, Patches]:
    """Return each 2×2 pixels of a stack, and the one for them at half the size."""
    corners = [(0, y, x) for y in range(2) for x in range(2)]
    return _patches(shape, 2, corners), _patches(halved(shape), 1)


def halved(shape: Shape) -> Shape:
    """Return a shape with half the height and width, rounded up."""
    return (*shape[:-2], *(-(-size // 2) for size in shape[-2:]))


def _patches(
    shape: Shape,
    stride: int,
    groups: list[tuple[int, int, int]] | None = None,
    span: Array | None = None,
    dilation: int = 1,
) -> Patches:
    n_images, depth, height, width = shape
    shifts = np.array(groups or [(0, 0, 0)]).T[..., None]
    steps = dilation * (np.zeros(1, int) if span is None else span)

    def places(size: int, shift: Array) -> Array:
        # A dilated layer is a plain one on each of several interleaved lattices.
        origins = np.flatnonzero(np.arange(size) % (stride * dilation) < dilation)
        return _inside(origins[:, None, None] + shift + steps, size)

    z = _inside(np.arange(depth)[:, None, None] + shifts[0], depth)
    y = places(height, shifts[1])
    planes = np.add.outer(np.arange(n_images) * depth, z)[:, :, None]
    rows = np.where((planes < 0) | (y < 0), OUTSIDE, 1 + (planes * height + y) * width)
    return Patches(rows.reshape(-1, *y.shape[1:]), places(width, shifts[2]))


def _inside(places: Array, size: int) -> Array:
    return np.where((places >= 0) & (places < size), places, OUTSIDE)


@subroutine
def locate(patches: Patches, first: int, width: int, offsets: Array) -> None:
    """Set the offsets of each group from tile ``first`` on, for pixels of this width."""
    rows, columns = patches
    _, n_groups, side = rows.shape
    done, n_tiles = 0, len(offsets) // n_groups
    while done < n_tiles:  # the longest loop is innermost: along a row of tiles
        row, column = divmod(first + done, len(columns))
        count = min(len(columns) - column, n_tiles - done)
        for group in range(n_groups):
            for i in range(side):
                start = rows[row, group, i]
                for j in range(side):
                    source = columns[column:, group, j]
                    target = offsets[done * n_groups + group :: n_groups, i * side + j]
                    for k in range(count):
                        pixel = start + source[k]
                        target[k] = pixel * width if pixel > 0 else 0
        done += count
