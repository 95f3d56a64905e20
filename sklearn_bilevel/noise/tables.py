"""The noise level of many tiny images, which are too small to show blocks."""

from collections.abc import Sequence

import numpy as np

from .._typing import Array
from ..images.arrays import rms
from ..images.windows import read
from .blocks import SIDE

MAX_ROWS = 4096
ROWS_PER_PIXEL = 4  # with fewer, the principal axes are mostly chance
WEAKEST = 0.15  # this share of the principal axes holds almost no scene


def levels_of_tiny_planes(images: Sequence[Array]) -> Array | None:
    """Return each channel's level along the weakest principal axes, if there are such."""
    n_channels, _, *plane = images[0].shape
    if not 1 / WEAKEST <= (size := plane[0] * plane[1]) < SIDE**2:
        return None
    chosen = [
        own
        for own in images[:: -(-len(images) // MAX_ROWS)]
        if own.shape == images[0].shape
    ]
    every = -(-len(chosen) * chosen[0].shape[1] // MAX_ROWS)
    rows = np.hstack([read(own[:, ::every]) for own in chosen]).reshape(
        n_channels, -1, size
    )
    rows = rows[:, ~np.isnan(rows).any(axis=(0, 2))]
    if rows.shape[1] < ROWS_PER_PIXEL * size:
        return None
    return np.array(list(map(_weakest_level, rows)))


def _weakest_level(rows: Array) -> float:
    rows = rows[:, np.ptp(rows, axis=0) > 0]  # padding shows no noise
    rows = rows - rows.mean(axis=0)
    if not (scale := rms(rows)):
        return 0.0
    # Each half is measured along the other's axes, which its own noise has not bent.
    halves, count = (
        (rows[::2] / scale, rows[1::2] / scale),
        max(int(WEAKEST * rows.shape[1]), 1),
    )
    axes = [np.linalg.eigh(half.T @ half).eigenvectors[:, :count] for half in halves]
    return scale * rms(np.vstack([halves[0] @ axes[1], halves[1] @ axes[0]]))
