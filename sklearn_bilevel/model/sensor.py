"""What a model learns about the instrument, as opposed to the scenes."""

from dataclasses import dataclass

import numpy as np

from .._checks import set_array
from .._typing import Array
from ..noise.brightness import N_KNOTS
from ..noise.description import MAX_COUPLED_CHANNELS

FILTER_SIZE = 3  # wider filters whiten real noise no better
SPREAD_LIMITS = (0.2, 5.0)  # wider differences between pixels make the solves stiff


@dataclass(frozen=True, eq=False)
class Sensor:
    """Noise that depends on brightness, is correlated, or is biased by clipping.

    Curves have a row for each channel, and are linear between the knots.
    """

    knots: Array  # local brightnesses, in the data's own units
    log_noise: Array  # how much the data term distrusts a pixel at each
    shifts: Array  # what is added to the result at each, in noise levels
    filters: Array  # the metric's; each reads all channels, or only its own

    def __post_init__(self) -> None:
        n_channels = len(set_array(self, "knots", (None, N_KNOTS)))
        set_array(self, "log_noise", self.knots.shape)
        set_array(self, "shifts", self.knots.shape)
        depth = 1 if np.shape(self.filters)[2:3] == (1,) else FILTER_SIZE
        reads_one = n_channels > MAX_COUPLED_CHANNELS and np.shape(self.filters)[1:2] == (
            1,
        )
        inputs = 1 if reads_one else n_channels
        set_array(self, "filters", (n_channels, inputs, depth, FILTER_SIZE, FILTER_SIZE))

    @classmethod
    def initial(cls, knots: Array, spreads: Array, spatial_ndim: int) -> Sensor:
        """Return the sensor to start learning from, for noise with this curve."""
        n_channels, size = len(knots), np.ones(3, int)
        size[-spatial_ndim:] = FILTER_SIZE
        is_coupled = n_channels <= MAX_COUPLED_CHANNELS
        centres = np.eye(n_channels) if is_coupled else np.ones((n_channels, 1))
        filters = np.zeros((*centres.shape, *size))
        filters[:, :, *size // 2] = centres
        # An ℓ1 prior's threshold should grow as the noise does, and it grows as the square.
        log_noise = np.log(spreads.clip(*SPREAD_LIMITS)) / 2
        return cls(knots, log_noise, np.zeros_like(log_noise), filters)

    def on_knots(self, knots: Array) -> Sensor:
        """Return the same curves, described at other brightnesses."""
        log_noise, shifts = (
            np.array(list(map(np.interp, knots, self.knots, curves, strict=True)))
            for curves in (self.log_noise, self.shifts)
        )
        return Sensor(knots, log_noise, shifts, self.filters)
