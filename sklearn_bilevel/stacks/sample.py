"""The few planes of a stack from which its noise, and how to denoise it, are found."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._typing import Array, Shape
from ..images.arrays import as_real_array
from ..images.windows import Window, moved, stacked
from ..noise.blocks import MAX_BLOCKS, MIN_PLANES, SPACING
from .axes import Axes

SAMPLE_VALUES = 2**25  # at most; the planes are cropped to this
PAIR_SIDE = 256  # shows well enough whether neighbours are alike
GOLDEN = (5**0.5 - 1) / 2  # steps of this share of a range spread over it evenly


class Sample(NamedTuple):
    """Planes of a stack, as ``(groups, channels, planes, height, width)``."""

    planes: Array
    pairs: list[Array]  # some with the next one, if neighbours may help
    axes: Axes

    @classmethod
    def of(cls, pieces: Sequence[Array], axes: Axes) -> Sample:
        """Sort what the `sample_windows` of an arranged array hold."""
        pieces = [as_real_array(own[(0,) * (own.ndim - 5)], "image") for own in pieces]
        single = [own for own in pieces if own.shape[2] == 1]
        planes = stacked([own[:, :, 0] for own in single])
        pairs = [own for own in pieces if own.shape[2] == 2]
        return cls(np.moveaxis(planes, 0, 2), pairs, axes)

    @property
    def is_cropped(self) -> bool:
        """Whether the planes are parts of larger ones."""
        return self.planes.shape[-2:] != self.axes.shape[-2:]


def sample_windows(axes: Axes) -> list[Window]:
    """Return windows of an arranged array: of some planes, and of some pairs of them."""
    planes = _plane_windows(axes.shape)
    if not axes.has_neighbours:
        return planes
    pairs = []
    for *outer, z, rows, columns in planes[:: -(-len(planes) // MIN_PLANES)]:
        first = min(z.start, axes.shape[-3] - 2)
        pairs.append((*outer, slice(first, first + 2), _middle(rows), _middle(columns)))
    return planes + pairs


def _middle(part: slice) -> slice:
    excess = max(part.stop - part.start - PAIR_SIDE, 0) // 2
    return slice(part.start + excess, part.stop - excess)


def _plane_windows(shape: Shape) -> list[Window]:
    """Return windows of an arranged array, each with all the channels of one plane."""
    *others, n_groups, n_channels, depth, height, width = shape
    n_planes, area = math.prod(others) * depth, height * width
    count = min(n_planes, max(MIN_PLANES, MAX_BLOCKS * SPACING**2 // max(area, 16**2)))
    sides, room = np.array([height, width]), SAMPLE_VALUES // (n_groups * n_channels)
    if count * area > room:
        count = MIN_PLANES
        sides = np.minimum(sides, math.isqrt(room // count) + 1)
    windows = []
    for k in range(count):
        # Equal steps through a stack of volumes could meet the same slice of each.
        share = (k + (0.5 + k * GOLDEN) % 1) / count
        *outer, z = np.unravel_index(int(share * n_planes), (*others, depth))
        corner = ([height, width] - sides) * [(k + 0.5) / count, k * GOLDEN % 1]
        sizes = [*[1] * len(outer), n_groups, n_channels, 1, *sides.tolist()]
        starts = np.hstack([*outer, 0, 0, z, corner]).astype(int).tolist()
        windows.append(moved(tuple(slice(0, size) for size in sizes), starts))
    return windows
