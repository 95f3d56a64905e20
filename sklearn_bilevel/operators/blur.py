"""Convolution with a point-spread function."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import fft

from .._checks import check_choice
from .._typing import Array, Shape
from ..images.arrays import as_real_array
from .base import Operator, Posed, checked_shape

# A measured PSF has some negative noise. If that cancels all but this share, it is no blur.
LEAST_SUM = 0.1
# Centring a PSF that was laid out for an FFT leaves less than this share of its second
# moment. A streak from corner to corner keeps more.
SHIFTED_SPREAD = 0.4


@dataclass(frozen=True, eq=False)
class Blur(Operator):
    """Convolve an image or a volume with a PSF, as `scipy.ndimage.convolve` does.

    Parameters
    ----------
    image_shape : tuple of int
        The shape of an image, with its channels if it has any. The data have the same.
    psf : array-like
        The image of a point, which lies at index ``size // 2`` of each axis. It has the
        image's spatial axes, or all its axes for a PSF of each channel. It is used as it
        is, without normalising.
    boundary : {"unknown", "wrap"}, default="unknown"
        With ``"unknown"`` the scene goes on beyond the image: a reconstruction assumes
        nothing of it there, and `forward` mirrors the image. ``"wrap"`` is periodic.
    channel_axis : int, optional
        The axis that holds channels.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_bilevel.operators import Blur
    >>> Blur((1, 5), [[1, 2, 4]]).forward([[0, 0, 1, 0, 0]]).round() + 0
    array([[0., 1., 2., 4., 0.]])
    """

    image_shape: Shape
    psf: Any = field(repr=False)
    boundary: str = "unknown"
    channel_axis: int | None = None
    _transfers: dict[Any, Array] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        check_choice("boundary", self.boundary, ("unknown", "wrap"))
        shape = checked_shape(
            self.image_shape, (2, 3) if self.channel_axis is None else (3, 4)
        )
        check_choice(
            "channel_axis", self.channel_axis, (None, *range(-len(shape), len(shape)))
        )
        psf = np.ma.filled(as_real_array(self.psf, "psf").astype(np.float64), np.nan)
        object.__setattr__(self, "image_shape", shape)
        object.__setattr__(self, "psf", psf)
        for own in self.psfs:
            check_psf(own)

    @property
    def data_shape(self) -> Shape:
        return self.image_shape

    @property
    def is_circulant(self) -> bool:
        return self.boundary == "wrap"

    @cached_property
    def psfs(self) -> Array:
        """Each channel's PSF, along a first axis, without any frame of zeros."""
        shape = self._channels_first(np.broadcast_to(0, self.image_shape)).shape
        psf = self.psf
        psfs = self._channels_first(psf) if psf.ndim == len(self.image_shape) else psf[None]
        if psfs.ndim != len(shape) or len(psfs) not in (1, shape[0]):
            raise ValueError(
                f"A psf of shape {psf.shape} does not fit an image of {self.image_shape} "
                f"with channel_axis={self.channel_axis}. It needs the image's spatial axes "
                "and, for a PSF of each channel, its channels too. For colour or separate "
                "planes, set channel_axis."
            )
        psfs = psfs[:, *_support(psfs.any(axis=0))]
        return np.broadcast_to(psfs, (shape[0], *psfs.shape[1:]))

    def _forward(self, image: Array) -> Array:
        result = np.empty_like(image)
        for k, (own, out) in enumerate(
            zip(*map(self._channels_first, (image, result)), strict=True)
        ):
            if self.boundary == "wrap":
                out[:] = self._convolved(own, k)
            else:
                widths, window = self._margins(own.shape)
                out[:] = self._convolved(np.pad(own, widths, "symmetric"), k)[window]
        return result

    def _adjoint(self, data: Array) -> Array:
        result = np.empty_like(data)
        for k, (own, out) in enumerate(
            zip(*map(self._channels_first, (data, result)), strict=True)
        ):
            if self.boundary == "wrap":
                out[:] = self._convolved(own, k, is_mirrored=True)
            else:
                widths, _ = self._margins(own.shape)
                spread = self._convolved(np.pad(own, widths), k, is_mirrored=True)
                out[:] = _folded(spread, widths)
        return result

    def _pose(self, data: Array) -> Posed:
        """An unknown border is a periodic scene, of which a margin was not measured."""
        widths, window = self._margins(data.shape)
        data = np.pad(data, widths, constant_values=np.nan)
        return Posed(Blur(data.shape, self.psf, "wrap"), data, window)

    def _channels_first(self, array: Array) -> Array:
        axis = self.channel_axis
        return array[None] if axis is None else np.moveaxis(array, axis, 0)

    def _margins(self, shape: Shape) -> tuple[list[tuple[int, int]], tuple[slice, ...]]:
        """Return padding for all of the scene that is seen, and the image's place in it."""
        widths, window = [], []
        for size, taps in zip(shape, self.psfs.shape[1:], strict=True):
            extra = fft.next_fast_len(size + taps - 1, real=True) - size
            extra *= self.boundary == "unknown" and taps > 1
            before = (extra - 1 + taps % 2) // 2 if extra else 0
            widths.append((before, extra - before))
            window.append(slice(before, before + size))
        return widths, tuple(window)

    def _convolved(self, image: Array, channel: int, is_mirrored: bool = False) -> Array:
        spectrum = fft.rfftn(image)
        key = (channel, spectrum.dtype)
        if key not in self._transfers:
            kernel = _wrapped(self.psfs[channel], image.shape)
            self._transfers[key] = fft.rfftn(kernel).astype(spectrum.dtype)
        spectrum *= self._transfers[key].conj() if is_mirrored else self._transfers[key]
        return fft.irfftn(spectrum, image.shape, overwrite_x=True)


def check_psf(psf: Array) -> None:
    """Raise if an array cannot be the image of a point."""
    if np.isnan(psf).any():
        raise ValueError("psf contains NaN or masked values.")
    if not psf.sum() > LEAST_SUM * np.abs(psf).sum():
        raise ValueError(
            "psf must be mostly positive, with a sum well above 0. It is the image of a "
            "point; if it was measured, subtract only its background."
        )
    squares = sum(own**2 for own in np.ix_(*(np.arange(n) - n // 2 for n in psf.shape)))
    given, shifted = (np.sum(squares * own) for own in (psf, fft.fftshift(psf)))
    if psf.argmax() == 0 and shifted < SHIFTED_SPREAD * given and max(psf.shape) > 3:
        raise ValueError(
            "psf peaks in a corner, as for an FFT. Centre it with numpy.fft.fftshift."
        )


def _support(is_used: Array) -> Iterator[slice]:
    """Yield the smallest window that holds all taps in use, and has the same centre."""
    for places, size in zip(np.nonzero(is_used), is_used.shape, strict=True):
        reach = np.abs(places - size // 2).max(initial=0)
        yield slice(size // 2 - reach, size // 2 + reach + 1)


def _wrapped(psf: Array, shape: Shape) -> Array:
    """Return a periodic kernel of this shape, with the PSF's centre at its first pixel."""
    places = [
        (np.arange(taps) - taps // 2) % size
        for taps, size in zip(psf.shape, shape, strict=True)
    ]
    kernel = np.zeros(shape)
    np.add.at(kernel, np.ix_(*places), psf)
    return kernel


def _folded(padded: Array, widths: list[tuple[int, int]]) -> Array:
    """Apply the transpose of symmetric padding."""
    for axis, own in enumerate(widths):
        lines = np.moveaxis(padded, axis, 0)
        sums = np.zeros_like(lines[sum(own) :])
        np.add.at(sums, np.pad(np.arange(len(sums)), own, "symmetric"), lines)
        padded = np.moveaxis(sums, 0, axis)
    return padded
