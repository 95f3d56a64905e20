"""The covariance of noise, as pairs of images show it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import fft, ndimage

from .._checks import set_array
from .._typing import Array
from ..images.arrays import rms
from ..images.holes import filled
from ..images.survey import survey
from .profile import MAX_COUPLED_CHANNELS, N_KNOTS, Brightness, NoiseProfile

MAX_LAG = 4  # pixels; a blur of 1.3 leaves a correlation below 0.1 there
SIGNIFICANT = 3  # standard errors; a smaller correlation is taken for 0


@dataclass(frozen=True, eq=False)
class Covariance:
    """``Σ = S (C ⊗ K) S``: a standard deviation ``S`` for each pixel, and correlations."""

    levels: Array  # each channel's standard deviation, over all pixels
    knots: Array  # brightnesses, a row for each channel
    spreads: Array  # the standard deviation at each, over the level
    between_pixels: Array  # K, by lag along each axis, with lag 0 in the middle
    between_channels: Array  # C; empty for the identity

    def __post_init__(self) -> None:
        curves = (len(set_array(self, "levels", [None])), N_KNOTS)
        set_array(self, "knots", curves)
        set_array(self, "spreads", curves)
        set_array(self, "between_pixels", (2 * MAX_LAG + 1,) * 3)
        size = curves[0] if np.size(self.between_channels) else 0
        set_array(self, "between_channels", (size, size))

    @classmethod
    def uncorrelated(cls, profile: NoiseProfile) -> "Covariance":
        """Return that of noise which is independent between pixels and channels."""
        spreads = np.ones(profile.spreads.shape) if profile.is_white else profile.spreads
        impulse = np.pad(np.ones((1, 1, 1)), MAX_LAG)
        return cls(profile.levels, profile.knots, spreads, impulse, np.eye(0))

    @classmethod
    def measured(
        cls, noisy: Sequence[Array], targets: Sequence[Array], profile: NoiseProfile
    ) -> "Covariance":
        """Return that of the differences within pairs, which have this profile."""
        plain, residuals = cls.uncorrelated(profile), []
        for f, g in zip(survey(noisy), survey(targets), strict=True):
            deviation = plain.deviation(filled(g))
            residuals.append(
                np.nan_to_num((f - g) / np.where(deviation, deviation, np.inf))
            )
        pixels = np.hstack([own.reshape(len(own), -1) for own in residuals])
        sums = np.sum(list(map(_autocorrelation, residuals)), axis=0)
        between_pixels = _significant(sums / sums.max(), pixels.size)
        between_channels = np.eye(0)
        if 1 < len(pixels) <= MAX_COUPLED_CHANNELS:
            between_channels = _significant(
                pixels @ pixels.T / pixels.shape[1], pixels.shape[1]
            )
            np.fill_diagonal(between_channels, 1)
        return replace(
            plain, between_pixels=between_pixels, between_channels=between_channels
        )

    @property
    def level(self) -> float:
        """The standard deviation over all channels."""
        return rms(self.levels)

    def deviation(self, tiles: Array) -> Array:
        """Return ``S`` for tiles without holes, in a shape that broadcasts to theirs."""
        levels = self.levels[:, None, None, None]
        if np.all(self.spreads == 1):
            return levels
        return levels * Brightness.of(tiles, self.knots).look_up(self.spreads)

    def correlate(self, tiles: Array) -> Array:
        """Multiply a stack by ``C ⊗ K``."""
        if self.between_channels.size:
            tiles = np.einsum("ij,nj...->ni...", self.between_channels, tiles)
        lags = MAX_LAG - np.argwhere(self.between_pixels).min(axis=0)
        kernel = self.between_pixels[*(slice(MAX_LAG - n, MAX_LAG + n + 1) for n in lags)]
        return ndimage.correlate(tiles, kernel[None, None], mode="constant")


def _autocorrelation(patch: Array) -> Array:
    """Return the sum of the products of pixels at each lag."""
    axes = [axis for axis in (1, 2, 3) if patch.shape[axis] > 1] or [3]
    sizes = [patch.shape[axis] + 2 * MAX_LAG for axis in axes]
    power = np.abs(fft.rfftn(patch, sizes, axes)) ** 2
    sums = fft.irfftn(power.sum(axis=0, keepdims=True), sizes, axes)[0]
    lags = [np.arange(-MAX_LAG, MAX_LAG + 1) if size > 1 else [0] for size in sums.shape]
    return np.pad(sums[np.ix_(*lags)], [(0 if len(n) > 1 else MAX_LAG,) * 2 for n in lags])


def _significant(correlations: Array, n_samples: int) -> Array:
    limit = min(SIGNIFICANT / np.sqrt(n_samples), 1)
    return np.where(np.abs(correlations) >= limit, correlations, 0)
