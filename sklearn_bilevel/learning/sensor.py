"""What a model learns about the instrument, as opposed to the scenes."""

from dataclasses import dataclass

import numpy as np

from .._typing import Array
from ..noise.profile import NoiseProfile

FILTER_SIZE = 3


@dataclass(frozen=True)
class Sensor:
    """Noise that depends on brightness, is correlated, or is biased by clipping.

    Curves have a row for each channel, and are linear between the knots.
    """

    knots: Array  # local brightnesses, in the data's own units
    log_noise: Array  # how much the data term distrusts a pixel at each
    shifts: Array  # what is added to the result at each, in noise levels
    filters: Array  # the metric's, between neighbours and channels

    @classmethod
    def initial(cls, profile: NoiseProfile, spatial_ndim: int) -> "Sensor":
        """Return the sensor to start learning from."""
        n_channels, size = len(profile.levels), np.ones(3, int)
        size[-spatial_ndim:] = FILTER_SIZE
        filters = np.zeros((n_channels, n_channels, *size))
        filters[:, :, *size // 2] = np.eye(n_channels)
        # An ℓ1 prior's threshold should grow as the noise does, and it grows as the square.
        log_noise = np.log(profile.spreads) / 2
        return cls(profile.knots, log_noise, np.zeros_like(log_noise), filters)

    def on_knots(self, knots: Array) -> "Sensor":
        """Return the same curves, described at other brightnesses."""
        log_noise, shifts = (
            np.array(list(map(np.interp, knots, self.knots, curves)))
            for curves in (self.log_noise, self.shifts)
        )
        return Sensor(knots, log_noise, shifts, self.filters)
