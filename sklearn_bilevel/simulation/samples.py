"""The mixture of scenes and noise that is trained on, with each noise's description."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from .._typing import Array, Shape
from ..images.windows import blurred
from ..noise.brightness import BRIGHTNESS_BLUR, place_knots
from ..noise.description import Noise
from ..noise.residuals import describe_residuals
from .draws import choose, log_uniform
from .noises import NOISES, Shot
from .scenes import PHOTOGRAPHIC, Photographs, make_scene

SCENE_ODDS = {
    "photograph": 38,
    "close_up": 12,
    "patterned": 3,
    "fluorescence": 20,
    "spots": 9,
    "filaments": 7,
    "cells": 8,
    "texture": 11,
    "text": 4,
    "wide_range": 4,
    "shading": 2,
    "mosaic": 3,
}
NOISE_ODDS = {
    "white": 12,
    "photon": 24,
    "speckle": 2,
    "impulsive": 1,
    "correlated": 18,
    "resampled": 8,
    "camera": 10,
    "jpeg": 5,
    "clipped": 12,
    "striped": 4,
    "varying": 11,
}
COLOUR_SCENE_ODDS = SCENE_ODDS | {"close_up": 70}
COLOUR_NOISE_ODDS = NOISE_ODDS | {"camera": 60, "jpeg": 10}
# Noise levels over a scene's range: the usual ones, and those of a tenth of the samples.
LEVELS, FAINT_LEVELS = (0.008, 0.3), (0.0005, 0.008)


class Sample(NamedTuple):
    """A pair, as ``(channels, 1, height, width)``, and the truth about its noise."""

    noisy: Array
    clean: Array
    noise: Noise


def draw_shot(rng: Generator, shape: Shape, photographs: Photographs) -> Shot:
    """Draw a scene and its noise from the whole mixture."""
    scene = choose(rng, SCENE_ODDS if shape[0] == 1 else COLOUR_SCENE_ODDS)
    noise = choose(rng, NOISE_ODDS if shape[0] == 1 else COLOUR_NOISE_ODDS)
    is_exact = noise in ("white", "photon", "correlated") and scene not in PHOTOGRAPHIC
    level = log_uniform(
        rng, *(FAINT_LEVELS if is_exact and rng.random() < 0.25 else LEVELS)
    )
    return NOISES[noise](rng, make_scene(rng, scene, shape, photographs), level)


def described(shot: Shot) -> Sample:
    """Measure a shot's noise, but for what is known for certain."""
    noisy, clean = shot.noisy[:, None], shot.clean[:, None]
    field = np.ones((1, 1)) if shot.field is None else shot.field
    field = np.broadcast_to(
        field / np.sqrt(np.mean(field**2)), (len(noisy), 1, *field.shape)
    )
    residual = (noisy - clean) / field
    if shot.is_additive and shot.is_independent:
        noise = Noise.white(np.sqrt(np.mean(residual**2, axis=(1, 2, 3))))
        return Sample(noisy, clean, replace(noise, field=field))
    knots = np.array(list(map(place_knots, blurred(noisy, BRIGHTNESS_BLUR))))
    noise = replace(describe_residuals([residual], [clean], knots), field=field)
    if shot.is_additive:
        noise = replace(noise, spreads=np.ones(knots.shape))
    if shot.is_independent:
        noise = replace(
            noise, spectra=np.ones(noise.spectra.shape), mixtures=noise.mixtures[:0]
        )
    return Sample(noisy, clean, noise)
