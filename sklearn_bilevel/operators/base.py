"""What every operator has."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array, Shape
from ..images.windows import Window
from ..noise.blind import describe_noise
from ..noise.description import Noise
from ..noise.functions import as_volume


class Posed(NamedTuple):
    """One channel's problem. Its scene may be larger than the image that is wanted."""

    operator: Operator
    data: Array  # NaN where nothing was measured
    window: Window  # the image's place in the scene


class Operator(ABC):
    """A linear map from a real image to what an instrument records.

    Attributes
    ----------
    image_shape, data_shape : tuple of int
        The shapes of an image and of its measurement.
    """

    image_shape: Shape
    channel_axis: int | None = None  # of both the image and its data
    is_complex = False  # its data

    @property
    @abstractmethod
    def data_shape(self) -> Shape:
        """The shape of a measurement."""

    @property
    def is_circulant(self) -> bool:
        """Whether the FFT diagonalises ``adjoint(forward(image))``."""
        return False

    @property
    def _is_sampled(self) -> Array | bool:
        """The entries of the data that count."""
        return True

    def forward(self, image: Any) -> Array:
        """Measure an image, without noise.

        Parameters
        ----------
        image : array-like of shape image_shape
            A real image.

        Returns
        -------
        ndarray of shape data_shape
            In single precision if the image is, and otherwise in double.
        """
        return self._forward(_checked(image, self.image_shape, False, "image"))

    def adjoint(self, data: Any) -> Array:
        """Apply the transpose, which projects a measurement back onto the image.

        Parameters
        ----------
        data : array-like of shape data_shape
            A measurement.

        Returns
        -------
        ndarray of shape image_shape
            A real image.
        """
        return self._adjoint(_checked(data, self.data_shape, self.is_complex, "data"))

    @abstractmethod
    def _forward(self, image: Array) -> Array: ...

    @abstractmethod
    def _adjoint(self, data: Array) -> Array: ...

    def _pose(self, data: Array) -> Posed:
        """Return the problem of finding an image of one channel from its data."""
        return Posed(self, data, tuple(slice(0, size) for size in self.image_shape))

    def _describe_noise(self, data: Array) -> Noise:
        """Find the noise in one channel's data."""
        if self.is_complex or data.ndim < 2:
            raise ValueError(
                "The noise cannot be found from this operator's data alone. Set "
                "noise_level, or fit with clean images."
            )
        return describe_noise([as_volume(data[None], 0)])


def checked_shape(shape: Any, dimensions: tuple[int, ...] = (2, 3)) -> Shape:
    """Return an ``image_shape`` as a tuple."""
    sizes = np.asarray(shape)
    is_shape = sizes.ndim == 1 and sizes.dtype.kind in "iu" and np.all(sizes > 0)
    if not is_shape or len(sizes) not in dimensions:
        counts, got = " or ".join(map(str, dimensions)), shape
        if sizes.ndim > 1:
            got = f"an array of shape {sizes.shape}"
        raise ValueError(f"image_shape must be {counts} positive integers; got {got}.")
    return tuple(sizes.tolist())


def _checked(values: Any, shape: Shape, is_complex: bool, name: str) -> Array:
    array = np.asarray(values)
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}, but the operator takes {shape}.")
    if array.dtype.kind not in ("biufc" if is_complex else "biuf"):
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}.")
    is_single = array.dtype.type in (np.float32, np.complex64)
    kinds = (np.complex128, np.complex64) if is_complex else (np.float64, np.float32)
    return array.astype(kinds[is_single], copy=False)
