"""Line integrals through an image, as parallel-beam CT records them."""

import math
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse, special

from .._typing import Array, Shape
from ..images.arrays import as_real_array
from ..images.windows import read
from ..noise.description import Noise
from .base import Operator, checked_shape

MAX_CROSSINGS = 2**28  # pixels times angles; each takes 16 bytes
FINEST_ORDER = 6  # differences of this order along the detector hold little but noise


@dataclass(frozen=True, eq=False)
class Radon(Operator):
    """Project an image along parallel lines, one pixel apart.

    The sinogram has the axes and the geometry of `skimage.transform.radon` with
    ``circle=False``: a row for each line, and a column for each angle.

    Parameters
    ----------
    image_shape : tuple of int
        The image's height and width.
    angles : array-like
        In degrees. At 0 the lines run down the columns.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_bilevel.operators import Radon
    >>> Radon((3, 3), [0]).forward(np.ones((3, 3))).ravel()
    array([0., 3., 3., 3., 0.])
    """

    image_shape: Shape
    angles: Any = field(repr=False)

    def __post_init__(self) -> None:
        shape = checked_shape(self.image_shape, (2,))
        angles = as_real_array(self.angles, "angles").astype(np.float64)
        if angles.ndim != 1 or np.isnan(angles).any():
            raise ValueError("angles must be a list of numbers, in degrees.")
        if math.prod(shape) * len(angles) > MAX_CROSSINGS:
            raise ValueError(
                f"{len(angles)} angles through {shape} pixels exceed the limit: their "
                f"product may be {MAX_CROSSINGS}, which takes 4 GB."
            )
        object.__setattr__(self, "image_shape", shape)
        object.__setattr__(self, "angles", angles)

    @property
    def data_shape(self) -> Shape:
        return _n_lines(self.image_shape), len(self.angles)

    def _forward(self, image: Array) -> Array:
        matrix = _matrix(self.image_shape, tuple(self.angles))
        return (matrix @ image.ravel()).reshape(self.data_shape)

    def _adjoint(self, data: Array) -> Array:
        matrix = _matrix(self.image_shape, tuple(self.angles))
        return (matrix.T @ data.ravel()).reshape(self.image_shape)

    def _describe_noise(self, data: Array) -> Noise:
        """Sparse views can pass for striped noise. Then only the finest detail counts."""
        noise = super()._describe_noise(data)
        if not noise.is_correlated:
            return noise
        finest = np.abs(np.diff(read(data[None, None]), FINEST_ORDER, axis=-2))
        gain = math.comb(2 * FINEST_ORDER, FINEST_ORDER) ** 0.5 * special.ndtri(0.75)
        finest = finest[~np.isnan(finest)]
        return Noise.white(np.array([np.median(finest) / gain])) if finest.size else noise


def _n_lines(shape: Shape) -> int:
    return math.ceil(2**0.5 * max(shape))


@lru_cache(maxsize=1)  # outside the operator, so that its clones share the matrix
def _matrix(shape: Shape, angles: tuple[float, ...]) -> Any:
    """Interpolate linearly where each line crosses a row or a column (Joseph 1982)."""
    cosines, sines = np.cos(np.radians(angles)), np.sin(np.radians(angles))
    steps = np.maximum(np.abs(cosines), np.abs(sines))
    n_lines, n_angles = _n_lines(shape), len(angles)
    across = np.outer(np.arange(shape[1]) - shape[1] // 2, cosines) + n_lines // 2
    weights = np.empty((*shape, 2, n_angles), np.float32)
    rows = np.empty(weights.shape, np.int32)
    for y in range(shape[0]):
        places = (across - (y - shape[0] // 2) * sines)[:, None]
        lines = np.clip(np.floor(places), 0, n_lines - 2) + np.arange(2)[:, None]
        weights[y] = np.maximum(1 - np.abs(lines - places) / steps, 0) / steps
        rows[y] = lines * n_angles + np.arange(n_angles)
    starts = np.arange(0, weights.size + 1, 2 * n_angles, dtype=np.int32)
    size = (n_lines * n_angles, math.prod(shape))
    return sparse.csc_array((weights.ravel(), rows.ravel(), starts), size)
