"""Guessing missing pixels from their surroundings."""

import numpy as np
from scipy import ndimage

from .._typing import Array
from .arrays import extremes, row_quantiles
from .outliers import rough_deviation, without_outliers
from .windows import Window, blurred, cover, read

SMOOTHING_WIDTHS = (4, 2, 1)  # wide first to cross a hole, then narrow to meet its rim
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


def blank_channels(stack: Array) -> Array:
    """Mark each image's channels that have no measured pixel."""
    blank = np.isnan(read(stack, (0, 0, 0)))
    for index in zip(*np.nonzero(blank), strict=True):
        blank[index] = extremes(stack[index])[0] == np.inf
    return blank


class Backdrop:
    """A coarse picture of a large image, for the tiles that lie wholly inside a hole."""

    def __init__(self, image: Array) -> None:
        self._shape = np.array(image.shape[1:])
        n_axes = max(int(np.sum(self._shape > 1)), 1)
        side = np.ceil(self._shape / BACKDROP_CELLS ** (1 / n_axes)).astype(int)
        windows = cover(image.shape[1:], side)
        cells = [
            row_quantiles(read(image, own).reshape(len(image), -1), 0.5) for own in windows
        ]
        coarse = np.transpose(cells).reshape(len(image), *-(-self._shape // side))
        if np.isnan(coarse).all(axis=(1, 2, 3)).any():
            raise ValueError("An image or channel of X is all NaN or masked. Leave it out.")
        self._coarse = filled(without_outliers(coarse, rough_deviation(coarse))[0])

    def at(self, channel: int, window: Window) -> Array:
        """Return one channel's values in a window."""
        coarse = self._coarse[channel]
        places = [
            (np.arange(size)[part] + 0.5) * n_cells / size - 0.5
            for part, size, n_cells in zip(window, self._shape, coarse.shape, strict=True)
        ]
        grid = np.meshgrid(*places, indexing="ij")
        return ndimage.map_coordinates(coarse, grid, order=1, mode="nearest")
