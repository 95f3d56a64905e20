"""Measuring noise from the differences within pairs of images."""

from collections.abc import Sequence

import numpy as np

from .._typing import Array
from ..images.arrays import rms
from ..images.holes import filled
from ..images.survey import survey
from ..images.windows import blurred
from .profile import BRIGHTNESS_BLUR, SPREAD_LIMITS, Brightness, NoiseProfile, place_knots

SIGNIFICANT = 5  # standard errors
# A sensor gains nothing on noise whose correlation, and whose change in level or mean
# with brightness, are below these.
WHITE_CORRELATION, WHITE_DEPARTURE = 0.03, 0.1
STRONG_CORRELATION = 0.3  # above it, filters at coarser scales pay for themselves
# The share of the differences that noisy targets can explain. Less is not worth a
# correction. With more, the inputs are blurred rather than cleaner.
TARGET_SHARES = (0.1, 0.8)


def measure_noise(noisy: Sequence[Array], targets: Sequence[Array]) -> NoiseProfile:
    """Describe the noise in ``noisy``, given targets that may have noise of their own."""
    references = survey(targets)
    differences = [f - g for f, g in zip(survey(noisy), references, strict=True)]
    pixels = _pixels(differences)
    if np.isnan(pixels).all():
        raise ValueError("The pairs have no pixel that is measured in both images.")
    levels = np.array(list(map(rms, pixels)))
    if not levels.any():
        raise ValueError(
            "The noisy and clean images are identical, so there is no noise to learn "
            "from. Make pairs with add_noise, or leave the targets out."
        )
    unit = np.where(levels > 0, levels, np.inf).reshape(-1, 1, 1, 1)
    residuals = [difference / unit for difference in differences]

    references = list(map(filled, references))
    means = _pixels([blurred(tile, BRIGHTNESS_BLUR) for tile in references])
    measured = ~np.isnan(pixels).all(axis=0)
    knots = np.array(list(map(place_knots, means[:, measured])))
    spreads, varies = _spreads(residuals, references, knots, levels > 0)
    between_pixels, between_channels = _correlations(residuals)
    is_white = not varies and max(between_pixels, between_channels) < WHITE_CORRELATION
    levels *= np.sqrt(_input_share(residuals, [g / unit for g in references]))
    return NoiseProfile(
        levels, knots, spreads, is_white, between_pixels > STRONG_CORRELATION
    )


def _pixels(tiles: Sequence[Array]) -> Array:
    return np.hstack([tile.reshape(len(tile), -1) for tile in tiles])


def _spreads(
    residuals: list[Array], references: list[Array], knots: Array, is_noisy: Array
) -> tuple[Array, bool]:
    """Return the noise at each knot, and whether its spread or its mean clearly varies."""
    squares, counts = np.ones(knots.shape), np.ones(knots.shape)  # a prior for empty knots
    sums = np.zeros(knots.shape)
    for residual, reference in zip(residuals, references, strict=True):
        brightness = Brightness.of(reference, knots)
        squares += brightness.collect(np.nan_to_num(residual) ** 2)
        sums += brightness.collect(np.nan_to_num(residual))
        counts += brightness.collect(np.isfinite(residual))
    spreads = np.where(is_noisy[:, None], np.sqrt(squares / counts), 1).clip(*SPREAD_LIMITS)
    departure = np.maximum(np.abs(np.log(spreads)), np.abs(sums / counts))
    excess = departure - SIGNIFICANT / np.sqrt(counts)
    return spreads, bool(excess.max() > WHITE_DEPARTURE)


def _correlations(residuals: list[Array]) -> tuple[float, float]:
    """Return lower bounds on the strongest correlation of neighbours, and of channels."""

    def bound(first: Array, second: Array) -> float:
        products = first * second
        products = products[~np.isnan(products)]
        if not products.size:
            return 0.0
        return float(
            abs(products.mean()) - SIGNIFICANT * rms(products) / products.size**0.5
        )

    neighbours = [
        bound(
            *(_pixels([r.swapaxes(1, axis)[:, part] for r in residuals]) for part in pair)
        )
        for axis in (1, 2, 3)
        for pair in [(slice(1, None), slice(-1))]
    ]
    pixels = _pixels(residuals)
    return max(neighbours), bound(pixels[1:], pixels[:-1])


def _input_share(residuals: list[Array], references: list[Array]) -> float:
    """Return how much of the differences' variance is the inputs' own noise.

    The targets' noise is the part that goes with the targets. Looking at steps between
    neighbours keeps the scene, which does not, from drowning that out.
    """
    residual, reference = (
        np.concatenate([np.diff(tile) for tile in tiles], axis=None)
        for tiles in (residuals, references)
    )
    products = -(residual * reference)[~np.isnan(residual)]
    if not products.any():
        return 1.0
    theirs = products.mean() / rms(residual) ** 2
    error = rms(products) / np.sqrt(products.size) / rms(residual) ** 2
    least, most = TARGET_SHARES
    return 1 - theirs if max(least, SIGNIFICANT * error) < theirs < most else 1.0
