"""Measuring noise from the differences within pairs of images."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._typing import Array
from ..images.arrays import ROUNDING, rms
from ..images.holes import filled
from ..images.outliers import rough_deviation, without_outliers
from ..images.windows import blurred, pixels_of
from . import spectrum
from .brightness import BRIGHTNESS_BLUR, N_KNOTS, place_knots
from .description import Noise
from .residuals import describe_residuals

SIGNIFICANT = 5  # standard errors
# A model gains nothing by knowing that the level changes by less than this share with
# brightness or with frequency, or that slices are correlated by less.
BY_BRIGHTNESS, BY_FREQUENCY, BETWEEN_SLICES = 0.1, 0.04, 0.03
MOST_BETWEEN_SLICES = 0.9  # equal slices would have no spectrum along the depth
# Noisy targets that explain less of the differences are not worth a correction.
LEAST_TARGET_SHARE = 0.1


def measure_noise(noisy: Sequence[Array], targets: Sequence[Array]) -> Noise:
    """Describe the noise in patches, given targets that may have noise of their own."""
    residuals = [f - g for f, g in zip(noisy, targets, strict=True)]
    if np.isnan(pixels := pixels_of(residuals)).all():
        raise ValueError("The pairs have no pixel that is measured in both images.")
    if not np.nan_to_num(pixels).any():
        raise ValueError(
            "The noisy and clean images are identical, so there is no noise to learn "
            "from. Make pairs with add_noise, or leave the targets out."
        )
    rough = np.array([rough_deviation(own[None]) for own in pixels]).reshape(-1, 1, 1, 1)
    for residual in residuals:
        if (outliers := without_outliers(residual, rough)[1]) is not None:
            residual[outliers] = np.nan
    scenes = [
        filled(np.where(np.isnan(r), np.nan, g))
        for r, g in zip(residuals, targets, strict=True)
    ]
    measured = ~np.isnan(pixels).all(axis=0)
    means = pixels_of([blurred(scene, BRIGHTNESS_BLUR) for scene in scenes])[:, measured]
    noise = describe_residuals(residuals, scenes, np.array(list(map(place_knots, means))))

    unit = np.where(noise.levels > 0, noise.levels, np.inf).reshape(-1, 1, 1, 1)
    residuals, scenes = ([own / unit for own in patches] for patches in (residuals, scenes))
    share, error = target_share(residuals, scenes)
    if max(LEAST_TARGET_SHARE, SIGNIFICANT * error) < share < 1:
        noise = replace(noise, levels=noise.levels * np.sqrt(1 - share))
    noise = replace(noise, between_slices=_between_slices(residuals))
    return _without_chance(noise, means)


def target_share(
    residuals: Sequence[Array], targets: Sequence[Array]
) -> tuple[float, float]:
    """Return how much of the residuals' variance is the targets' own noise, and its error.

    That is the part that goes with the targets. Looking at steps between neighbours keeps
    the scene, which does not, from drowning it out.
    """
    residual, target = (
        np.concatenate([np.diff(patch) for patch in patches], axis=None)
        for patches in (residuals, targets)
    )
    products = -residual * target
    products, variance = products[~np.isnan(products)], rms(residual) ** 2
    if not (variance > ROUNDING and products.size):
        return 0.0, np.inf
    return products.mean() / variance, rms(products) / np.sqrt(products.size) / variance


def _between_slices(residuals: list[Array]) -> float:
    products = np.concatenate([own[:, 1:] * own[:, :-1] for own in residuals], axis=None)
    if not (products := products[~np.isnan(products)]).size:
        return 0.0
    chance = SIGNIFICANT * rms(products) / np.sqrt(products.size)
    if abs(products.mean()) < BETWEEN_SLICES + chance:
        return 0.0
    return float(products.mean().clip(-MOST_BETWEEN_SLICES, MOST_BETWEEN_SLICES))


def _without_chance(noise: Noise, means: Array) -> Noise:
    """Drop the departures from white noise that are small, or that sampling explains."""

    def departs(variances: Array, counts: Array, least: float) -> bool:
        return bool(
            np.any(np.abs(np.log(variances)) / 2 > least + SIGNIFICANT / np.sqrt(counts))
        )

    places = np.round(
        [np.interp(*own, range(N_KNOTS)) for own in zip(means, noise.knots, strict=True)]
    )
    at_knots = 1 + np.array(
        [np.bincount(own, minlength=N_KNOTS) for own in places.astype(int)]
    )
    if not departs(noise.spreads**2, at_knots, BY_BRIGHTNESS):
        noise = replace(noise, spreads=np.ones(noise.spreads.shape))
    # All channels together tell more of their spectrum than each alone.
    in_bands = means.shape[1] * spectrum.shares() / 2
    if not departs(noise.spectra.mean(axis=0), len(means) * in_bands, BY_FREQUENCY):
        noise = replace(noise, spectra=np.ones(noise.spectra.shape))
        if not departs(noise.mixtures @ spectrum.shares(), in_bands.sum(), BY_FREQUENCY):
            noise = replace(noise, mixtures=noise.mixtures[:0])
    return noise
