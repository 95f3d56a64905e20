"""Recording an image with larger pixels."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._checks import check_number
from .._typing import Array, Shape
from .base import Operator, checked_shape
from .blur import Blur


@dataclass(frozen=True, eq=False)
class Downsample(Operator):
    """Take the mean of each block of pixels, as a coarser sensor does.

    Parameters
    ----------
    image_shape : tuple of int
        The shape of the fine image or volume; ``factor`` must divide it.
    factor : int or tuple of int
        The side of a block, or one for each axis.
    psf : array-like, optional
        The optics' blur, on the fine grid. It acts first, on a mirrored image.

    Examples
    --------
    >>> from sklearn_bilevel.operators import Downsample
    >>> Downsample((2, 4), 2).forward([[0, 2, 4, 4], [2, 0, 4, 8]])
    array([[1., 5.]])
    """

    image_shape: Shape
    factor: Any
    psf: Any = field(default=None, repr=False)
    _blur: Blur | None = field(init=False, repr=False)

    def __post_init__(self) -> None:
        shape = checked_shape(self.image_shape)
        factors = (self.factor,) * len(shape) if np.ndim(self.factor) == 0 else self.factor
        for own in factors:
            check_number("factor", own, integer=True)
        if len(factors) != len(shape) or np.any(np.mod(shape, factors)):
            raise ValueError(f"factor={self.factor} must divide image_shape={shape}.")
        blur = None if self.psf is None else Blur(shape, self.psf)
        object.__setattr__(self, "image_shape", shape)
        object.__setattr__(self, "factor", tuple(map(int, factors)))
        object.__setattr__(self, "_blur", blur)

    @property
    def data_shape(self) -> Shape:
        return tuple(np.floor_divide(self.image_shape, self.factor).tolist())

    def _forward(self, image: Array) -> Array:
        image = image if self._blur is None else self._blur.forward(image)
        for axis, size in enumerate(self.factor):
            lines = np.moveaxis(image, axis, 0)
            total = np.add.reduce([lines[k::size] for k in range(size)])
            image = np.moveaxis(total, 0, axis)
        return image / math.prod(self.factor)

    def _adjoint(self, data: Array) -> Array:
        image = data / math.prod(self.factor)
        for axis, size in enumerate(self.factor):
            image = image.repeat(size, axis)
        return image if self._blur is None else self._blur.adjoint(image)
