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
    """A noisy stack ``offsets + units * f``; those have an entry for each channel."""

    f: Array  # centred, with unit noise, and with a guess where ``missing``
    offsets: Array
    units: Array
    noise_free: Array
    missing: Array | None
    brightness: Brightness | None


def observe(tiles: Array, levels: Array, sensor: Sensor | None = None) -> Observation:
    """Prepare a float64 stack of tiles, in which NaN stands for no measurement."""
    missing, (lowest, span) = None, _lowest_and_span(tiles)
    if np.isnan(span).any():
        missing, tiles = np.isnan(tiles), filled(tiles)
        lowest, span = _lowest_and_span(tiles)
    levels, offsets = levels[..., None, None, None], lowest + span / 2
    noise_free = levels <= RESOLUTION * span
    units = np.where(noise_free, np.where(span > 0, NOMINAL_NOISE * span, 1), levels)
    f = np.subtract(tiles, offsets, order="C")
    f /= units
    brightness = None if sensor is None else Brightness.of(tiles, sensor.knots)
    return Observation(f, offsets, units, noise_free, missing, brightness)


def _lowest_and_span(tiles: Array) -> tuple[Array, Array]:
    lowest = tiles.min(axis=(2, 3, 4), keepdims=True)
    return lowest, tiles.max(axis=(2, 3, 4), keepdims=True) - lowest
