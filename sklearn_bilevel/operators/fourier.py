"""Sampling an image's spectrum, as MRI does."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import fft

from .._checks import check_choice
from .._typing import Array, Shape
from ..images.arrays import rms
from ..noise.description import Noise
from .base import Operator, checked_shape

OUTERMOST = 0.05  # this share of the samples holds the least of the scene


@dataclass(frozen=True, eq=False)
class FourierSampling(Operator):
    """Keep some frequencies of an image: ``mask * numpy.fft.fftn(image, norm="ortho")``.

    The data are complex, and ``noise_level`` is that of their real or imaginary part.
    Their entries outside the mask are ignored.

    Parameters
    ----------
    mask : array-like of bool
        The frequencies that are sampled, in the shape of the image or volume. Frequency 0
        must be among them.
    centered : bool, default=False
        Whether the origins of the image, the mask and the data are in the middle, as MRI
        files have them. Otherwise they are at the first index, as in `numpy.fft`.
    sensitivities : array-like, optional
        Complex factors on the image, which itself is real: a map of its phase, or with a
        further first axis, one map for each coil. The data then have that axis too.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_bilevel.operators import FourierSampling
    >>> FourierSampling([[True, False], [True, False]]).forward(np.ones((2, 2))).real
    array([[2., 0.],
           [0., 0.]])
    """

    mask: Any = field(repr=False)
    centered: bool = False
    sensitivities: Any = field(default=None, repr=False)
    image_shape: Shape = field(init=False)
    is_complex = True

    def __post_init__(self) -> None:
        check_choice("centered", self.centered, (False, True))
        mask = np.asarray(self.mask)
        if mask.ndim not in (2, 3) or not np.isin(mask, (0, 1)).all():
            raise ValueError("mask must be a 2-D or 3-D array of booleans, or of 0 and 1.")
        object.__setattr__(self, "mask", mask != 0)
        object.__setattr__(self, "image_shape", checked_shape(mask.shape))
        if not self._from_middle(self.mask).flat[0]:
            raise ValueError(
                "mask leaves out frequency 0, so the image's mean is unknown. Check "
                f"centered={self.centered}: True means that frequency is in the middle."
            )
        if self.sensitivities is not None:
            maps = np.array(self.sensitivities, np.complex128)
            if (
                mask.shape not in (maps.shape, maps.shape[1:])
                or not np.isfinite(maps).all()
            ):
                raise ValueError(
                    f"sensitivities must be finite, and of the mask's shape {mask.shape}, "
                    f"perhaps after an axis of coils; got {maps.shape}."
                )
            object.__setattr__(self, "sensitivities", maps)

    @property
    def data_shape(self) -> Shape:
        return self.image_shape if self.sensitivities is None else self.sensitivities.shape

    @property
    def is_circulant(self) -> bool:
        return self.sensitivities is None

    @property
    def _is_sampled(self) -> Array:
        return self.mask

    @property
    def _axes(self) -> Shape:
        return tuple(range(-self.mask.ndim, 0))

    def _forward(self, image: Array) -> Array:
        if self.sensitivities is not None:
            image = image * self.sensitivities.astype(np.result_type(image, np.complex64))
        spectrum = fft.fftn(self._from_middle(image), axes=self._axes, norm="ortho")
        return self.mask * self._to_middle(spectrum)

    def _adjoint(self, data: Array) -> Array:
        spectrum = self._from_middle(np.where(self.mask, data, 0))
        images = self._to_middle(fft.ifftn(spectrum, axes=self._axes, norm="ortho"))
        if self.sensitivities is not None:
            images *= self.sensitivities.conj()
        return images.real.reshape(-1, *self.image_shape).sum(axis=0)

    def _describe_noise(self, data: Array) -> Noise:
        """What is left of the scene at the highest frequencies counts as noise."""
        axes = np.meshgrid(*map(fft.fftfreq, self.image_shape), indexing="ij")
        radii = self._to_middle(np.linalg.norm(axes, axis=0))
        is_outer = self.mask & (radii >= np.quantile(radii[self.mask], 1 - OUTERMOST))
        return Noise.white(np.array([rms(np.abs(data[..., is_outer])) / 2**0.5]))

    def _from_middle(self, array: Array) -> Array:
        return fft.ifftshift(array, self._axes) if self.centered else array

    def _to_middle(self, array: Array) -> Array:
        return fft.fftshift(array, self._axes) if self.centered else array
