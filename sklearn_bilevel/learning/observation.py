"""From a noisy image in its own units to what a model sees, and back."""

from typing import NamedTuple

import numpy as np

from .._typing import Array
from .._windows import filled
from ..noise.profile import Brightness
from .sensor import Sensor

RESOLUTION = 1e-11  # noise below this share of the range is lost in float64's rounding
NOMINAL_NOISE = 0.02  # a noise-free channel's unit, as a share of its range


class Observation(NamedTuple):
    """A noisy image ``offsets + units * f``; those have one entry for each channel."""

    f: Array  # centred, with unit noise, and with a guess where ``missing``
    offsets: Array
    units: Array
    noise_free: Array
    missing: Array | None
    brightness: Brightness | None


def observe(tile: Array, levels: Array, sensor: Sensor | None = None) -> Observation:
    """Prepare a float64 tile, in which NaN stands for no measurement."""
    missing, tile = np.isnan(tile), filled(tile)
    lowest = tile.min(axis=(1, 2, 3), keepdims=True)
    span = tile.max(axis=(1, 2, 3), keepdims=True) - lowest
    levels, offsets = levels.reshape(span.shape), lowest + span / 2
    noise_free = levels <= RESOLUTION * span
    units = np.where(noise_free, np.where(span > 0, NOMINAL_NOISE * span, 1), levels)
    f = np.subtract(tile, offsets, order="C")
    f /= units
    brightness = None if sensor is None else Brightness.of(tile, sensor.knots)
    return Observation(
        f, offsets, units, noise_free, missing if missing.any() else None, brightness
    )
