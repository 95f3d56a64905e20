"""The description of one image's noise, as a user sees it."""

from dataclasses import dataclass, field

import numpy as np
from scipy import fft

from .._typing import Array
from . import spectrum
from .description import Noise, mixed

SPECTRUM_SIDE = 64


@dataclass(frozen=True, eq=False, repr=False)
class NoiseDescription:
    """What `estimate_noise` finds. It prints readably, and `denoise` takes it.

    Attributes
    ----------
    level : float
        The noise's standard deviation, as the RMS over all pixels and channels.
    channel_levels : ndarray of shape (n_channels,)
        The same for each channel.
    level_map : ndarray
        The standard deviation at each pixel, in the image's shape.
    outliers : ndarray of bool
        The hot and dead pixels, in the image's shape. They do not count as noise.
    brightness, variance : ndarray of shape (n_channels, 8)
        Points on each channel's curve of noise against local brightness, which is straight
        between them. For photon noise it is one line, whose slope is the gain.
    spectrum : ndarray of shape (n_channels, 64, 64)
        The power at each frequency within a plane, with frequency 0 in the middle. White
        noise has 1 everywhere.
    neighbor_correlation : ndarray of shape (n_channels, 2)
        The correlation with the pixel below, and with the one to the right.
    channel_correlation : ndarray of shape (n_channels, n_channels)
        The correlation between channels. It is sought among two or three.
    channel_axis : int or None
        As given to `estimate_noise`.
    """

    level_map: Array
    outliers: Array
    channel_axis: int | None
    _noise: Noise = field(repr=False)

    @property
    def level(self) -> float:
        return self._noise.level

    @property
    def channel_levels(self) -> Array:
        return self._noise.levels

    @property
    def brightness(self) -> Array:
        return self._noise.knots

    @property
    def variance(self) -> Array:
        return (self._noise.levels[:, None] * self._noise.spreads) ** 2

    @property
    def spectrum(self) -> Array:
        return fft.fftshift(fft.fft2(self._autocorrelation()).real, axes=(1, 2))

    @property
    def neighbor_correlation(self) -> Array:
        return self._autocorrelation()[:, [1, 0], [0, 1]].round(6) + 0.0

    @property
    def channel_correlation(self) -> Array:
        noise, identity = self._noise, np.eye(len(self._noise.levels))
        if not noise.mixtures.size:
            return identity
        basis = mixed(identity, 0)
        covariance = basis.T * (noise.mixtures @ spectrum.shares()) @ basis
        return covariance / np.sqrt(np.outer(np.diag(covariance), np.diag(covariance)))

    def __repr__(self) -> str:
        noise, (down, across) = self._noise, self.neighbor_correlation.mean(axis=0)
        darkest, brightest = np.mean(noise.levels[:, None] * noise.spreads, axis=0)[[0, -1]]
        others = self.channel_correlation[~np.eye(len(noise.levels), dtype=bool)]
        rows = {
            "level": f"{self.level:.4g}",
            "by channel": ", ".join(f"{own:.4g}" for own in noise.levels)
            if others.size
            else "",
            "by brightness": f"from {darkest:.3g} (dark) to {brightest:.3g} (bright)"
            if noise.follows_brightness
            else "constant",
            "by place": f"from {noise.field.min():.2f} to {noise.field.max():.2f} times"
            if noise.follows_place
            else "constant",
            "neighbours": f"correlation {down:.2f} down and {across:.2f} across"
            if np.any(noise.spectra != 1)
            else "independent",
            "channels": f"correlation {others.mean():.2f}"
            if others.any()
            else "independent" * bool(others.size),
            "outliers": str(np.count_nonzero(self.outliers)),
        }
        lines = (f"  {name + ':':15}{text}" for name, text in rows.items() if text)
        return "\n".join(["NoiseDescription", *lines])

    def _autocorrelation(self) -> Array:
        shape = (SPECTRUM_SIDE,) * 2
        return fft.irfft2(spectrum.density(self._noise.spectra, shape), shape)
