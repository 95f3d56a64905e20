"""The small blocks of pixels, on a lattice over each plane, that noise is judged from."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._typing import Array
from ..images.outliers import rough_deviation, without_outliers
from ..images.survey import without_fill_values

SIDE, SPACING = 16, 8  # blocks are seen through a window, so they overlap by half
MAX_BLOCKS = 4096  # they give a level to 1%; a large image gets a sparser lattice
MIN_PLANES = 8  # of a stack or a set, however large they are
FEW_HOLES = 0.05  # filling in this share of a block hardly lowers its noise


def sample_blocks(images: Sequence[Array], limit: int = MAX_BLOCKS) -> Array:
    """Return ``(channels, planes, rows, columns, SIDE, SIDE)``, without outliers.

    A block is whole, or all NaN.
    """
    planes = _choose_planes(images, limit)
    side = max(math.isqrt(limit // len(planes)), 1)
    blocks = _read_lattices(planes, side, SIDE)
    for channel, own in enumerate(blocks):
        if not np.isnan(own).any():
            continue
        shares = np.mean(~np.isnan(own), axis=(-2, -1))
        if 2 * shares[shares >= 1 - FEW_HOLES].sum() >= shares.sum():
            own[:] = _filled(own, shares >= 1 - FEW_HOLES)
        else:  # holes are everywhere, so wider blocks give up their measured pixels
            density = np.median(shares[shares > 0])
            wide = [plane[channel : channel + 1] for plane in planes]
            own[:] = _packed(_read_lattices(wide, side, int(1.2 * SIDE / density**0.5))[0])
    return blocks


def _choose_planes(images: Sequence[Array], limit: int) -> list[Array]:
    """Return evenly spread planes, as ``(channels, height, width)``."""
    ends = np.cumsum([image.shape[1] for image in images])
    n_cells = math.prod(-(-size // SPACING) for size in images[0].shape[2:])
    count = min(ends[-1], max(MIN_PLANES, limit // n_cells))
    chosen = ((np.arange(count) + 0.5) * ends[-1] / count).astype(int)
    owners = np.searchsorted(ends, chosen, side="right")
    return [images[k][:, z - ends[k]] for k, z in zip(owners, chosen, strict=True)]


def _read_lattices(planes: list[Array], max_cells: int, side: int) -> Array:
    lattices = {
        size: _lattice(size, max_cells, side) for own in planes for size in own.shape[1:]
    }
    axes = [[lattices[size] for size in plane.shape[1:]] for plane in planes]
    sizes = np.max(
        [[(len(pixels), len(starts)) for pixels, starts in own] for own in axes], axis=0
    )
    # A last row of NaN is where the blocks start that a smaller plane does not have.
    seen = np.full((len(planes[0]), len(planes), sizes[0, 0] + side, sizes[1, 0]), np.nan)
    corners = np.zeros((2, len(planes), *sizes[:, 1]), np.intp)
    corners[0] = sizes[0, 0]
    for k, ((rows, tops), (columns, lefts)) in enumerate(axes):
        pixels = planes[k][:, rows][:, :, columns].astype(np.float64, copy=False)
        seen[:, k, : len(rows), : len(columns)] = np.ma.filled(pixels, np.nan)
        corners[:, k, : len(tops), : len(lefts)] = np.broadcast_arrays(tops[:, None], lefts)
    (inside,) = without_fill_values([seen[:, :, :-side]])
    for own in inside:
        own[:], _ = without_outliers(own, rough_deviation(own[:, ::3]))
    windows = sliding_window_view(seen, (side, side), axis=(2, 3))
    return np.array(
        [own[np.arange(len(planes))[:, None, None], *corners] for own in windows]
    )


def _lattice(size: int, max_cells: int, side: int) -> tuple[Array, Array]:
    """Return the pixels that blocks see along an axis, and where in those each starts."""
    n_cells = min(-(-size // SPACING), max_cells)
    if size < side:
        before = (side - size) // 2
        mirrored = np.pad(np.arange(size), (before, side - size - before), "symmetric")
        return mirrored, np.zeros(n_cells, np.intp)
    starts = np.round((np.arange(n_cells) + 0.5) * size / n_cells - side / 2).astype(
        np.intp
    )
    starts = starts.clip(0, size - side)
    pixels = np.unique(starts[:, None] + np.arange(side))
    return pixels, np.searchsorted(pixels, starts)


def _filled(blocks: Array, is_kept: Array) -> Array:
    """Give each hole the mean of its neighbours, or else of its block."""
    kept = blocks[is_kept]
    padded = np.pad(kept, [(0, 0), (1, 1), (1, 1)], constant_values=np.nan)
    k, y, x = holes = np.nonzero(np.isnan(kept))
    around = np.array(
        [padded[k, y + 1 + i, x + 1 + j] for i, j in ((0, 1), (1, 0), (0, -1), (-1, 0))]
    )
    is_alone = np.isnan(around).all(axis=0)
    around[0, is_alone] = np.nanmean(kept[k[is_alone]], axis=(1, 2))
    kept[holes] = np.nanmean(around, axis=0)
    result = np.full(blocks.shape, np.nan)
    result[is_kept] = kept
    return result


def _packed(wide: Array) -> Array:
    """Move each block's first measured pixels together, roughly keeping their order."""
    rows, side = wide.reshape(*wide.shape[:-2], -1), wide.shape[-1]
    first = np.argsort(np.isnan(rows), axis=-1, kind="stable")[..., : SIDE**2]
    bands = first.reshape(*rows.shape[:-1], SIDE, SIDE)
    bands = np.take_along_axis(bands, np.argsort(bands % side, axis=-1, kind="stable"), -1)
    blocks = np.take_along_axis(rows, bands.reshape(first.shape), -1).reshape(bands.shape)
    return np.where(np.isnan(blocks).any(axis=(-2, -1), keepdims=True), np.nan, blocks)
