"""Rician noise: that of a complex signal's magnitude, as in MRI.

Where the signal is weak, it has less than the complex noise's level, and a mean above the
signal. An image is denoised to that mean, which is then turned into the signal.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from .._typing import Array
from ..images.holes import filled
from ..images.survey import survey
from ..images.windows import as_planes, blurred, pixels_of, stretched
from .description import LEAST_SPREAD, Noise

# All in noise levels. Beyond the last signal, the noise is Gaussian.
_SIGNALS = np.linspace(0, 30, 601)
_X = _SIGNALS**2 / 4
_MEANS = np.sqrt(np.pi / 2) * ((1 + 2 * _X) * special.i0e(_X) + 2 * _X * special.i1e(_X))
_VARIANCES = 2 + _SIGNALS**2 - _MEANS**2
KNOTS = np.array([_MEANS[0], 1.4, 1.6, 1.9, 2.3, 3, 4.5, 8])
# A mean that is too high by a twentieth already gives half of this squared signal. So faint
# a signal is far more often such an error in a black background.
FAINT = 0.3

# A background of no signal gives the level more exactly than the noise's size does. It is
# what lies within this share of its expected mean after a blur, if enough pixels do.
BACKGROUND_BLUR, NEAR, LEAST_BACKGROUND = 3, 0.12, 0.03
STEPS = 8  # both searches for the level have then settled


def as_rician(noise: Noise, image: Array | None = None) -> Noise:
    """Return noise that follows the brightness as Rician noise does.

    The levels are the complex noise's. Given the image, they are found from it, and from
    what was described of its own noise.
    """
    levels = noise.levels
    if image is not None:
        patches = survey(list(as_planes(image)))
        means = pixels_of([blurred(filled(own), BACKGROUND_BLUR) for own in patches])
        levels = np.array(list(map(_complex_level, means, levels, strict=True)))
    spreads = np.sqrt(np.interp(KNOTS, _MEANS, _VARIANCES))
    knots = np.outer(levels, KNOTS)
    return replace(
        noise, levels=levels, knots=knots, spreads=np.broadcast_to(spreads, knots.shape)
    )


def without_bias(means: Array, noise: Noise) -> Array:
    """Return the signals whose magnitudes have these means."""
    field = np.maximum(stretched(noise.field, means.shape[-3:]), LEAST_SPREAD)
    levels = noise.levels[:, None, None, None] * field
    own = np.maximum(means, 0) / np.where(levels > 0, levels, 1)
    squares = np.maximum(own**2 - np.interp(own, _MEANS, 2 - _VARIANCES), 0)
    squares *= 1 - FAINT**2 / (squares**2 + FAINT**2)
    return np.where(levels > 0, levels * np.sqrt(squares), means)


def check_magnitudes(lowest: float) -> None:
    """Raise unless an image with this lowest value can be a magnitude."""
    if lowest < 0:
        raise ValueError(
            "noise_model='rician' is for magnitudes, but the image has values below 0. "
            "Pass it as the scanner gave it, or leave noise_model out."
        )


def _complex_level(means: Array, seen: float) -> float:
    if not (seen and (means := means[means > 0]).size):
        return seen
    level = seen
    for _ in range(STEPS):
        level = seen / np.sqrt(np.interp(means / level, _MEANS, _VARIANCES).mean())
    floor = level * _MEANS[0]
    for _ in range(STEPS):
        background = means[np.abs(means / floor - 1) < NEAR]
        if len(background) < LEAST_BACKGROUND * len(means):
            return float(level)
        floor = background.mean()
    return float(
        floor / _MEANS[0] if abs(floor / _MEANS[0] / level - 1) < 2 * NEAR else level
    )
