"""Describing noise that is known, as the difference between two images."""

from collections.abc import Sequence

import numpy as np

from .._typing import Array
from ..images.arrays import rms
from ..images.windows import blurred, pixels_of
from . import spectrum
from .brightness import BRIGHTNESS_BLUR, N_KNOTS
from .description import LEAST_SPREAD, MAX_COUPLED_CHANNELS, Noise, mixed, normalized

BINS_PER_KNOT = 16  # so fine that a curve is all but constant in each
CURVE_STEPS = 20  # its likelihood has then settled
# A knot starts with this many pixels of its neighbours' variance, in case it has no others.
PRIOR_PIXELS = 2
_NEIGHBOURS = np.pad(np.arange(N_KNOTS), 1, "reflect")[np.arange(N_KNOTS) + np.c_[[0, 2]]]


def describe_residuals(
    residuals: Sequence[Array], scenes: Sequence[Array], knots: Array
) -> Noise:
    """Describe the noise in some patches. NaN in a residual is left out."""
    pixels = pixels_of(residuals)
    levels = np.array(list(map(rms, pixels)))
    units = np.where(levels > 0, levels, 1)[:, None]
    means = [blurred(scene, BRIGHTNESS_BLUR) for scene in scenes]
    variances = _variance_curves(pixels / units, pixels_of(means), knots)
    variances[levels == 0] = 1

    totals, counts = np.zeros((2, 2, len(levels), spectrum.N_BANDS))
    for residual, mean in zip(residuals, means, strict=True):
        deviations = np.sqrt(list(map(np.interp, mean, knots, variances, strict=True)))
        unit = np.nan_to_num(residual / units[..., None, None] / deviations)
        powers = spectrum.band_powers(np.array([unit, mixed(unit)], np.float32))
        totals += np.nansum(powers, axis=2) * unit[0, 0].size
        counts += np.sum(~np.isnan(powers), axis=2) * unit[0, 0].size
    # Where nothing was measured, the noise is taken for white.
    own, mixtures = np.divide(totals, counts, out=np.ones(totals.shape), where=totals > 0)
    spectra = np.array(list(map(normalized, own)))
    is_coupled = 1 < len(levels) <= MAX_COUPLED_CHANNELS and levels.all()
    field = np.ones((len(levels), 1, 1, 1))
    mixtures = normalized(mixtures) if is_coupled else mixtures[:0]
    return Noise(levels, knots, np.sqrt(variances), field, spectra, mixtures)


def _variance_curves(residuals: Array, brightness: Array, knots: Array) -> Array:
    """Fit the variance at each knot by maximum likelihood, with multiplicative steps."""
    places = np.array(
        [np.interp(*own, range(N_KNOTS)) for own in zip(brightness, knots, strict=True)]
    )
    measured, n_bins = ~np.isnan(residuals), N_KNOTS * BINS_PER_KNOT
    bins = (places * BINS_PER_KNOT).astype(np.intp) + n_bins * np.arange(len(knots))[
        :, None
    ]
    counts, squares, sums = (
        np.bincount(bins[measured], own, n_bins * len(knots)).reshape(-1, n_bins)
        for own in (None, residuals[measured] ** 2, places[measured])
    )
    centres = sums / np.maximum(counts, 1)
    hats = np.maximum(1 - np.abs(centres[:, None] - np.arange(N_KNOTS)[:, None]), 0)
    variances = np.ones(knots.shape)
    for _ in range(CURVE_STEPS):
        expected = np.einsum("ck,ckb->cb", variances, hats) + LEAST_SPREAD**2
        found, due = (
            variances * np.einsum("ckb,cb->ck", hats, own)
            for own in (squares / expected**2, counts / expected)
        )
        neighbours = variances[:, _NEIGHBOURS].mean(axis=1)
        found += PRIOR_PIXELS * np.minimum(neighbours / variances, 2)
        variances = np.maximum(variances * found / (due + PRIOR_PIXELS), LEAST_SPREAD**2)
    return variances
