"""From a noisy image in its own units to what a model sees, and back."""

from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..images.holes import filled
from ..images.outliers import without_outliers
from ..images.windows import stretched
from ..noise.brightness import Brightness
from ..noise.description import Noise
from ..solvers.joined import OperatorTerm
from .conditions import conditions, shared_units
from .sensor import Sensor

RESOLUTION = 1e-11  # noise below this share of the range is lost in float64's rounding
NOMINAL_NOISE = 0.02  # a noise-free channel's unit, as a share of its range
SPATIAL_AXES = (2, 3, 4)


class Observation(NamedTuple):
    """A noisy stack ``offsets + units * f``; those have an entry for each channel."""

    f: Array  # centred, with unit noise, and with a guess where ``missing``
    offsets: Array
    units: Array
    noise_free: Array
    missing: Array | None  # pixels that the data term leaves out
    outliers: Array | None  # pixels whose value is left out, and which the result keeps
    sensor: Sensor | None
    brightness: Brightness | None
    noise: Array | None = None  # each pixel's level in f, for all channels; None for 1
    conditions: Array | None = None  # the rest of the noise's description, a row an image
    operator: OperatorTerm | None = None  # a data term around f, in place of ½‖u - f‖²
    balance: Array | None = None  # each channel's level over `noise`; None for 1

    def in_own_units(self, u: Array, tiles: Array) -> Array:
        """Return the result for ``tiles``, given the restored ``f``."""
        restored = self.units * u
        restored += self.offsets
        if self.noise_free.any():
            np.copyto(restored, tiles, where=self.noise_free & ~np.isnan(tiles))
        if self.outliers is not None:
            np.copyto(restored, tiles, where=self.outliers)
        return restored


def observe(tiles: Array, levels: Array, sensor: Sensor | None = None) -> Observation:
    """Prepare a float64 stack of tiles, in which NaN stands for no measurement."""
    levels, missing, outliers = levels[..., None, None, None], None, None
    lowest, span = _lowest_and_span(tiles)
    if np.any(np.isnan(span) | ((levels > 0) & (levels <= RESOLUTION * span))):
        outliers = _outliers(tiles, levels)
        missing = np.isnan(tiles) | outliers
        tiles = filled(np.where(outliers, np.nan, tiles))
        lowest, span = _lowest_and_span(tiles)
    offsets, noise_free = lowest + span / 2, levels <= RESOLUTION * span
    units = np.where(noise_free, np.where(span > 0, NOMINAL_NOISE * span, 1), levels)
    f = np.subtract(tiles, offsets, order="C")
    f /= units
    brightness = None if sensor is None else Brightness.of(tiles, sensor.knots)
    return Observation(f, offsets, units, noise_free, missing, outliers, sensor, brightness)


def observe_described(
    tiles: Array, noise: Noise, sensor: Sensor | None = None
) -> Observation:
    """Do as `observe`, for a guide that is told all about the noise.

    A hot pixel would stop the smoothing all around it, so the guide never sees one.
    """
    units = shared_units(noise.levels)
    ratios = np.divide(noise.levels, units, out=np.ones(len(units)), where=units > 0)
    largest = noise.levels * noise.spreads.max(axis=1)
    deviations = largest[:, None, None, None] * stretched(noise.field, tiles.shape[2:])
    tiles, lone = without_outliers(tiles, deviations)
    seen = observe(tiles, units, sensor)
    if lone is not None:
        seen = seen._replace(
            outliers=lone if seen.outliers is None else lone | seen.outliers
        )

    whole = tiles if seen.missing is None else seen.offsets + seen.units * seen.f
    relative, local = noise.relative_levels(whole), None
    if relative is not None or np.any(ratios != 1):
        each = ratios[:, None, None, None] * (
            np.ones(tiles.shape) if relative is None else relative
        )
        local = np.sqrt(np.mean(each**2, axis=1, keepdims=True))
    if np.any(ratios != 1):
        balance = ratios / np.sqrt(np.mean(ratios**2))
        seen = seen._replace(balance=balance[None, :, None, None, None])
    return seen._replace(
        noise=local, conditions=np.tile(conditions(noise), (len(tiles), 1))
    )


def kinds(tiles: Array, levels: Array) -> Array:
    """Label images so that each is solved among its like exactly as it would be alone.

    The octave of the range decides the solver's precision. An image with missing pixels
    or outliers has a label of its own.
    """
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        ranges = (np.ptp(tiles, axis=SPATIAL_AXES) / levels).max(axis=1)
    alone = np.finfo(float).maxexp + np.arange(len(tiles))
    return np.where(ranges < 1 / RESOLUTION, np.frexp(ranges)[1], alone)


def _outliers(tiles: Array, levels: Array) -> Array:
    """Mark values such as -3.4e38, too large to hold noise, and hot pixels among holes."""
    sizes = np.abs(tiles)
    sizes -= np.fmin.reduce(sizes, axis=SPATIAL_AXES, keepdims=True)
    too_large = (levels > 0) & (2 * RESOLUTION * sizes >= levels)
    tiles = np.where(too_large, np.nan, tiles)
    if (hot := without_outliers(tiles, levels)[1]) is None:
        return too_large
    return too_large | (hot & np.isnan(tiles).any(axis=SPATIAL_AXES, keepdims=True))


def _lowest_and_span(tiles: Array) -> tuple[Array, Array]:
    lowest = tiles.min(axis=SPATIAL_AXES, keepdims=True)
    with np.errstate(over="ignore"):
        return lowest, tiles.max(axis=SPATIAL_AXES, keepdims=True) - lowest
