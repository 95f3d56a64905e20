"""Guessing missing pixels from their surroundings."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from .._typing import Array
from .windows import Window, blurred, cover, read

SMOOTHING_WIDTHS = (4, 2, 1)  # wide first to cross a hole, then narrow to meet its rim
RARE = 0.01  # the share of a channel's values at either end that may be hot or dead
HOT_DEVIATIONS = 10  # from its neighbours, in their own deviations; no optics is so sharp
BACKDROP_CELLS = 1024


def filled(tiles: Array) -> Array:
    """Return tiles with each NaN replaced by a smooth guess from its surroundings."""
    if not (missing := np.isnan(tiles)).any():
        return tiles
    tiles = np.where(missing, 0, tiles)
    for index in np.ndindex(tiles.shape[:-3]):
        channel, holes = tiles[index], missing[index]
        if holes.any() and not holes.all():
            nearest = ndimage.distance_transform_edt(
                holes, return_distances=False, return_indices=True
            )
            channel[:] = channel[tuple(nearest)]
            for width in SMOOTHING_WIDTHS:
                channel[holes] = blurred(channel, width)[holes]
    return tiles


def hot_pixels(tiles: Array) -> Array:
    """Mark lone pixels of extreme value, which must not spread into a channel's holes."""
    hot = np.zeros(tiles.shape, bool)
    for index in np.ndindex(tiles.shape[:-3]):
        channel = tiles[index]
        measured = channel[~np.isnan(channel)]
        if measured.size in (0, channel.size):
            continue
        low, high = np.quantile(measured, [RARE, 1 - RARE], method="nearest")
        extreme = (channel < low - (high - low)) | (channel > high + (high - low))
        if not extreme.any():
            continue
        reaches = [min(size - 1, 1) for size in channel.shape]
        padded = np.pad(channel, np.transpose([reaches] * 2), constant_values=np.nan)
        around = sliding_window_view(padded, [2 * reach + 1 for reach in reaches])[extreme]
        around = around.reshape(-1, np.prod(around.shape[1:]))
        around = np.delete(around, around.shape[1] // 2, axis=1)
        usual = _median(around)
        deviation = _median(np.abs(around - usual[:, None]))
        hot[index][extreme] = ~(abs(channel[extreme] - usual) <= HOT_DEVIATIONS * deviation)
    return hot


class Backdrop:
    """A coarse picture of a large image, for the tiles that lie wholly inside a hole."""

    def __init__(self, image: Array) -> None:
        self._shape = np.array(image.shape[1:])
        n_axes = max(int(np.sum(self._shape > 1)), 1)
        side = np.ceil(self._shape / BACKDROP_CELLS ** (1 / n_axes)).astype(int)
        windows = cover(image.shape[1:], side)
        cells = [_median(read(image, own).reshape(len(image), -1)) for own in windows]
        coarse = np.transpose(cells).reshape(len(image), *-(-self._shape // side))
        if np.isnan(coarse).all(axis=(1, 2, 3)).any():
            raise ValueError("An image or channel of X is all NaN or masked. Leave it out.")
        self._coarse = filled(np.where(hot_pixels(coarse), np.nan, coarse))

    def at(self, channel: int, window: Window) -> Array:
        """Return one channel's values in a window."""
        coarse = self._coarse[channel]
        places = [
            (np.arange(size)[part] + 0.5) * n_cells / size - 0.5
            for part, size, n_cells in zip(window, self._shape, coarse.shape, strict=True)
        ]
        grid = np.meshgrid(*places, indexing="ij")
        return ndimage.map_coordinates(coarse, grid, order=1, mode="nearest")


def _median(rows: Array) -> Array:
    """Return each row's lower median of all but NaN, or NaN if there is nothing else."""
    middles = (np.count_nonzero(~np.isnan(rows), axis=1) - 1) // 2
    return np.sort(rows)[np.arange(len(rows)), middles]
