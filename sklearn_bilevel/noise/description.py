"""A description of noise: its level at each pixel, and its correlations."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy import fft

from .._checks import set_array
from .._typing import Array, Shape
from ..images.arrays import rms
from ..images.windows import Window, blurred, stretched
from . import spectrum
from .brightness import BRIGHTNESS_BLUR, N_KNOTS
from .spectrum import LEAST_POWER, N_BANDS

# Of a channel's level. Photon noise reaches it in a scene that spans six decades.
LEAST_SPREAD = 1e-3
# Channels up to this number are modelled together, at a cost in the square of it.
MAX_COUPLED_CHANNELS = 16
# Noise with so many times white noise's power at low frequencies needs coarse filters.
COARSE_POWER, COARSE_SLICES = 2.5, 0.3  # the second is a correlation
SLANT = 0.3  # the log of the ratio between the diagonals' powers; estimates err by less
WRAP_MARGIN = 8  # pixels; noise is hardly correlated any further


@dataclass(frozen=True, eq=False)
class Noise:
    """A pixel's standard deviation is ``level * spread(brightness) * field(place)``.

    Divided by that, the noise is stationary. Channels are correlated if their mixtures
    are given: those are the DCT across the channels, which for RGB is brightness and two
    colour differences, and are taken to be independent. Arrays have a row for each channel.
    """

    levels: Array  # the RMS over all pixels
    knots: Array  # brightnesses, rising
    spreads: Array  # at the knots; their squares are linear between those
    field: Array  # (channels, depth, height, width), stretched over the image
    spectra: Array  # band powers, of unit variance
    mixtures: Array  # band powers of the channels' mixtures; no rows if independent
    between_slices: float = 0.0  # the correlation of neighbours along the depth

    def __post_init__(self) -> None:
        n_channels = len(set_array(self, "levels", [None]))
        set_array(self, "knots", (n_channels, N_KNOTS))
        set_array(self, "spreads", (n_channels, N_KNOTS))
        set_array(self, "field", (n_channels, None, None, None))
        set_array(self, "spectra", (n_channels, N_BANDS))
        set_array(self, "mixtures", (n_channels if len(self.mixtures) else 0, N_BANDS))
        if min(self.levels) < 0 or np.any(self.spectra <= 0) or np.any(self.mixtures <= 0):
            raise ValueError("Noise must have levels of 0 or more, and powers above 0.")
        if not -1 < self.between_slices < 1:
            raise ValueError("Noise.between_slices must be a correlation.")

    @classmethod
    def white(cls, levels: Array) -> Noise:
        """Return noise that is the same everywhere, and independent between pixels."""
        return _white(tuple(np.asarray(levels, float).tolist()))

    @property
    def level(self) -> float:
        """The standard deviation over all channels."""
        return rms(self.levels)

    @property
    def follows_brightness(self) -> bool:
        """Whether its level depends on brightness."""
        return bool(np.any(self.spreads != 1))

    @property
    def follows_place(self) -> bool:
        """Whether its level depends on the place in the image."""
        return bool(np.any(self.field != 1))

    @property
    def is_correlated(self) -> bool:
        """Whether it is correlated between neighbours, or between channels."""
        return bool(np.any(self.spectra != 1) or self.mixtures.size or self.between_slices)

    @property
    def is_white(self) -> bool:
        """Whether it is independent between pixels, and as strong at any brightness."""
        return not (self.follows_brightness or self.is_correlated)

    @property
    def coarseness(self) -> Array:
        """Each channel's amplitude at low frequencies, over that of white noise."""
        return np.sqrt(self.spectra[:, : 2 * spectrum.N_DIRECTIONS].mean(axis=1))

    @property
    def is_coarse(self) -> bool:
        """Whether it is strongly correlated between neighbours."""
        return bool(
            self.coarseness.max() ** 2 > COARSE_POWER or self.between_slices > COARSE_SLICES
        )

    @property
    def is_slanted(self) -> bool:
        """Whether a mirror would plainly change its spectrum."""
        rising = self.spectra[:, 1 : -1 : spectrum.N_DIRECTIONS]
        falling = self.spectra[:, 3 :: spectrum.N_DIRECTIONS]
        return bool(np.abs(np.log(rising / falling).mean()) > SLANT)

    def of_channels(self, part: slice) -> Noise:
        """Return the noise of some channels; unless they are all, as independent."""
        if len(self.levels[part]) == len(self.levels):
            return self
        names = ("levels", "knots", "spreads", "field", "spectra")
        parts = {name: getattr(self, name)[part] for name in names}
        return replace(self, mixtures=self.mixtures[:0], **parts)

    def within(self, window: Window, shape: Shape) -> Noise:
        """Return the noise in one window of an image of this depth, height and width."""
        if self.field[0].size == 1:
            return self
        return replace(self, field=stretched(self.field, shape, window))

    def evenly(self) -> Noise:
        """Return what holds for other images too: all but the dependence on place."""
        return replace(self, field=np.ones((len(self.levels), 1, 1, 1)))

    def spreads_at(self, brightness: Array) -> Array:
        """Return each channel's curve at the brightnesses of some tiles."""
        channels = np.moveaxis(brightness, -4, 0)
        variances = list(map(np.interp, channels, self.knots, self.spreads**2, strict=True))
        return np.sqrt(np.stack(variances, -4))

    def relative_levels(self, tiles: Array) -> Array | None:
        """Return each pixel's deviation over its channel's level; None if that is 1.

        The tiles must have no holes.
        """
        if not (self.follows_brightness or self.follows_place):
            return None
        relative = np.ones(tiles.shape)
        if self.follows_brightness:
            relative = self.spreads_at(blurred(tiles, BRIGHTNESS_BLUR))
        relative *= stretched(self.field, tiles.shape[-3:])
        return np.maximum(relative, LEAST_SPREAD, out=relative)

    def deviations(self, tiles: Array) -> Array:
        """Return each pixel's standard deviation, in a shape that broadcasts to tiles."""
        relative = self.relative_levels(tiles)
        return self.levels[:, None, None, None] * (1 if relative is None else relative)

    def correlate(self, white: Array, exponent: float) -> Array:
        """Multiply tiles by a power of the correlation matrix: 1/2 makes such noise."""
        if not self.is_correlated:
            return white
        depth, height, width = white.shape[-3:]
        if self.between_slices and depth > 1:  # it falls off geometrically
            r, turns = self.between_slices, np.cos(np.pi * np.arange(depth) / depth)
            gains = ((1 - r**2) / (1 + r**2 - 2 * r * turns))[:, None, None] ** exponent
            white = fft.idct(gains * fft.dct(white, axis=-3), axis=-3)
        shape = tuple(fft.next_fast_len(n + WRAP_MARGIN * (n > 1)) for n in (height, width))
        powers = self.mixtures if self.mixtures.size else self.spectra
        gains = spectrum.density(powers, shape)[:, None] ** exponent
        planes = mixed(white) if self.mixtures.size else white
        planes = fft.irfft2(fft.rfft2(planes, shape) * gains, shape)[..., :height, :width]
        return fft.idct(planes, axis=-4, norm="ortho") if self.mixtures.size else planes


@lru_cache(maxsize=8)  # checking a new one takes as long as denoising a tiny image
def _white(levels: tuple[float, ...]) -> Noise:
    n = len(levels)
    curves, field = np.ones((n, N_KNOTS)), np.ones((n, 1, 1, 1))
    spectra = np.ones((n, N_BANDS))
    return Noise(np.array(levels), 0 * curves, curves, field, spectra, spectra[:0])


def joined(channels: Sequence[Noise]) -> Noise:
    """Return the noise of independent channels together."""
    shape = np.broadcast_shapes(*(own.field.shape for own in channels))
    field = np.concatenate([np.broadcast_to(own.field, shape) for own in channels])
    levels, knots, spreads, spectra = (
        np.concatenate([getattr(own, name) for own in channels])
        for name in ("levels", "knots", "spreads", "spectra")
    )
    return Noise(levels, knots, spreads, field, spectra, spectra[:0])


def mixed(tiles: Array, axis: int = -4) -> Array:
    """Return the mixtures of the channels."""
    return fft.dct(tiles, axis=axis, norm="ortho")


def normalized(powers: Array) -> Array:
    """Scale band powers so that the mean of the rows' variances is 1."""
    variance = np.mean(powers @ spectrum.shares())
    powers = np.maximum(powers / variance, LEAST_POWER)
    return powers / np.mean(powers @ spectrum.shares())
