"""Inner products of features, over all the pixels of a stack of images."""

from typing import NamedTuple

import numpy as np

from .._typing import Array
from .compilation import kernel
from .microkernel import RUNS, TILE_ROWS, add_inner_products

CHUNK = 48  # runs of which a tile's rows stay in the first-level cache


class Features(NamedTuple):
    """For each image, a matrix with a row for each feature and a column for each pixel."""

    data: Array  # (n_images, size)
    rows: Array  # each feature's offset
    starts: Array  # (n_blocks, RUNS): the offset of each run of pixels


def inner_products(left: Features, right: Features) -> Array:
    """Return ``left @ right.T`` summed over images; ``left`` is 0 where no pixel is."""
    rows = [
        np.resize(side.rows, (-(-len(side.rows) // size), size))
        for side, size in ((left, TILE_ROWS), (right, RUNS))
    ]
    tiles = np.zeros((len(rows[0]), len(rows[1]), TILE_ROWS, RUNS))
    _add_tiles(
        (left.data, rows[0], left.starts.ravel()),
        (right.data, rows[1], right.starts.ravel()),
        tiles,
    )
    matrix = tiles.swapaxes(1, 2).reshape(rows[0].size, rows[1].size)
    return matrix[: len(left.rows), : len(right.rows)]


@kernel
def _add_tiles(left: tuple[Array, ...], right: tuple[Array, ...], tiles: Array) -> None:
    for k in range(len(left[0])):
        for first in range(0, len(left[2]), CHUNK):
            for i in range(tiles.shape[0]):
                for j in range(tiles.shape[1]):
                    add_inner_products(
                        (left[0][k], left[1][i], left[2][first : first + CHUNK]),
                        (right[0][k], right[1][j], right[2][first : first + CHUNK]),
                        tiles[i, j],
                    )


def flat(images: Array) -> Array:
    """Return a stack as the kernels take it, with each image in one row."""
    return np.ascontiguousarray(images).reshape(len(images), -1)


def in_blocks(runs: Array, filler: int = 0) -> Array:
    """Arrange a number for each run of pixels as ``(n_blocks, RUNS)``."""
    return np.append(runs, np.full(-runs.size % RUNS, filler)).reshape(-1, RUNS)
