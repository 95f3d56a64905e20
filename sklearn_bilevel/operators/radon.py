"""Line integrals through an image, as parallel-beam CT records them."""

import math
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special

from .._typing import Array, Shape
from ..images.arrays import as_real_array
from ..images.windows import read
from ..kernels.runs import add_runs
from ..noise.description import Noise
from .base import Operator, checked_shape

N_PHASES = 16  # a row's shift is rounded to one in so many of a pixel
MAX_RAYS = 2**22  # the height plus the width, times the angles: about 3 GB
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
        if angles.ndim != 1 or not angles.size or np.isnan(angles).any():
            raise ValueError("angles must be a list of numbers, in degrees.")
        if sum(shape) * len(angles) > MAX_RAYS:
            raise ValueError(
                f"{len(angles)} angles through {shape} pixels exceed the limit: the "
                f"height plus the width, times the angles, may be {MAX_RAYS}."
            )
        object.__setattr__(self, "image_shape", shape)
        object.__setattr__(self, "angles", angles)

    @property
    def data_shape(self) -> Shape:
        return _n_lines(self.image_shape), len(self.angles)

    def _forward(self, image: Array) -> Array:
        origins, places, lengths, matrix = _shears(self.image_shape, tuple(self.angles))
        sums = np.zeros(matrix.shape[1], image.dtype)
        add_runs(np.append(image, image.T), origins, sums, places, lengths)
        return (matrix @ sums).reshape(len(self.angles), -1).T

    def _adjoint(self, data: Array) -> Array:
        origins, places, lengths, matrix = _shears(self.image_shape, tuple(self.angles))
        both = np.zeros((2, *self.image_shape), data.dtype)
        add_runs(matrix.T @ data.T.ravel(), places, both.ravel(), origins, lengths)
        return both[0] + both[1].reshape(self.image_shape[::-1]).T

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


class _Shear(NamedTuple):
    """One angle's sums of shifted rows, of the image or else of its transpose."""

    origins: Array  # of each row, in the flat image followed by its flat transpose
    places: Array  # of each row, in the sums
    lengths: Array
    matrix: Any  # from the sums to the sinogram


@lru_cache(maxsize=1)  # outside the operator, so that its clones share them
def _shears(shape: Shape, angles: tuple[float, ...]) -> _Shear:
    """Return all the angles' shears as one."""
    origins, places, lengths, matrices = zip(
        *(_shear(shape, angle) for angle in np.radians(angles)), strict=True
    )
    firsts = np.cumsum([0, *(own.shape[1] for own in matrices[:-1])])
    places = tuple(own + first for own, first in zip(places, firsts, strict=True))
    return _Shear(
        np.concatenate(origins),
        np.concatenate(places),
        np.concatenate(lengths),
        sparse.block_diag(matrices, "csr"),
    )


def _shear(shape: Shape, angle: float) -> _Shear:
    """Interpolate linearly where each line crosses a row or a column (Joseph 1982).

    Every row meets the lines in the same way, but for a shift. So rows whose shifts
    differ by whole pixels are added first, and only their sums are interpolated.
    """
    (n_rows, length), along, across, first = shape, np.cos(angle), -np.sin(angle), 0
    if abs(across) > abs(along):
        n_rows, length, along, across, first = (
            length,
            n_rows,
            across,
            along,
            math.prod(shape),
        )
    shifts = (np.arange(n_rows) - n_rows // 2) * across / along - length // 2
    wholes, phases = np.divmod(np.rint(N_PHASES * shifts).astype(np.intp), N_PHASES)
    span, n_lines = length + np.ptp(wholes), _n_lines(shape)
    places = phases * span + wholes - wholes.min()

    in_row = wholes.min() + np.arange(span) + np.arange(N_PHASES)[:, None] / N_PHASES
    on_detector = n_lines // 2 + along * in_row.reshape(-1, 1)
    lines = np.clip(np.floor(on_detector), 0, n_lines - 2) + np.arange(2)
    weights = np.maximum(1 - np.abs((lines - on_detector) / along), 0) / abs(along)
    entries = (weights.astype(np.float32).ravel(), lines.astype(np.int32).ravel())
    starts = np.arange(0, weights.size + 1, 2, dtype=np.int32)
    matrix = sparse.csc_array((*entries, starts), (n_lines, len(weights)))
    matrix.eliminate_zeros()
    origins = first + length * np.arange(n_rows)
    return _Shear(origins, places, np.full(n_rows, length), matrix)
