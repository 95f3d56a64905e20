"""Local brightness, on which noise depends, and curves over it."""

from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..images.windows import blurred

N_KNOTS = 8  # of a curve over brightness: enough for a square root, and clipped ends
KNOT_QUANTILES = (0.001, 0.999)  # the ends of a curve, which stray pixels must not set
BRIGHTNESS_BLUR = 1.5  # in pixels: it cuts the noise fivefold, yet follows edges


def place_knots(values: Array) -> Array:
    """Spread knots over values: more where there are many, but none far from the next."""
    quantiles = np.quantile(values, np.linspace(*KNOT_QUANTILES, N_KNOTS))
    return quantiles / 2 + np.linspace(quantiles[0], quantiles[-1], N_KNOTS) / 2


class Brightness(NamedTuple):
    """Each pixel's local brightness, as its place on a piecewise-linear curve."""

    knot: Array  # the one below, counted through all channels
    fraction: Array  # of the way to the next

    @classmethod
    def of(cls, tile: Array, knots: Array) -> Brightness:
        """Place the finite pixels of a tile or a stack between the knots."""
        means, places = blurred(tile, BRIGHTNESS_BLUR), np.arange(N_KNOTS)
        channels = np.moveaxis(means, -4, 0)
        place = np.stack(
            list(map(np.interp, channels, knots, [places] * len(knots), strict=True)), -4
        )
        below = np.minimum(place.astype(np.intp), N_KNOTS - 2)
        first = N_KNOTS * np.arange(len(knots)).reshape(-1, 1, 1, 1)
        return cls(first + below, (place - below).astype(np.float32))

    def look_up(self, curves: Array) -> Array:
        """Return each pixel's value on its channel's curve."""
        values = curves.ravel()
        return values[self.knot] + self.fraction * np.diff(values)[self.knot]

    def collect(self, image: Array) -> Array:
        """Share each pixel between its two knots: the adjoint of `look_up`."""
        knot, size = self.knot.ravel(), image.shape[-4] * N_KNOTS
        above = (self.fraction * image).ravel()
        sums = np.bincount(knot, image.ravel() - above, size)
        return (sums + np.bincount(knot + 1, above, size)).reshape(-1, N_KNOTS)
