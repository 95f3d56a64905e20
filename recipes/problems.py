"""The stream of simulated measurements that the priors for operators learn from."""

from dataclasses import replace

import numpy as np

from examples import STACK_ODDS
from sklearn_bilevel.learning.measured import pose
from sklearn_bilevel.learning.stages import Problem
from sklearn_bilevel.noise.description import Noise
from sklearn_bilevel.operators import Blur, Downsample, FourierSampling, Radon
from sklearn_bilevel.simulation.draws import choose, log_uniform
from sklearn_bilevel.simulation.noises import NOISES
from sklearn_bilevel.simulation.optics import make_psf, make_volume_psf, sampled_lines
from sklearn_bilevel.simulation.samples import SCENE_ODDS, described
from sklearn_bilevel.simulation.scenes import make_scene
from sklearn_bilevel.simulation.stacks import make_stack

SIDE, VOLUME_SHAPE = 80, (20, 32, 32)
KINDS = {"shake": 50, "optics": 27, "mri": 9, "ct": 10, "downsample": 4}
PSF_ODDS = {"gaussian": 4, "airy": 3, "defocus": 1, "motion": 2}
NOISE_ODDS = {"white": 3, "photon": 6, "correlated": 1, "varying": 0.3}
OPTICS_SCENES = SCENE_ODDS | {"mosaic": 0, "wide_range": 1}
SCANNED_SCENES = {"photograph": 5, "close_up": 3, "cells": 3, "texture": 0.5, "tissue": 5}
BLUR_STAGES, SCAN_STAGES = {2: 5, 3: 2, 8: 0.3}, {3: 1, 5: 2, 8: 0.5}
# A large image has one unit for parts of very different contrast.
UNIT_ERROR = 0.25
PERIODIC_SHARE = 0.7  # of shaken pictures; the others have an unknown border
OTHER_EMPHASIS = 0.6  # scenes other than photographs have larger gradients


def draw_problem(rng: np.random.Generator, photographs: list, ndim: int) -> Problem:
    kind = choose(rng, KINDS) if ndim == 2 else "volume"
    operator, data, image, noise = DRAWS[kind](rng, photographs)
    if not (noise.level > 0 and np.nanstd(image) > 0):
        return draw_problem(rng, photographs, ndim)
    n_stages = choose(rng, SCAN_STAGES if kind in ("mri", "ct") else BLUR_STAGES)
    problem = pose(operator, data, image, noise, n_stages)
    unit = problem.estimate.unit * np.exp(rng.normal(0, UNIT_ERROR))
    emphasis = 1 if kind == "shake" else OTHER_EMPHASIS
    return problem._replace(
        estimate=problem.estimate._replace(unit=unit), emphasis=emphasis
    )


def with_white_noise(rng: np.random.Generator, operator, image, level: float) -> tuple:
    data = operator.forward(image) + level * rng.standard_normal(operator.data_shape)
    if operator.is_complex:
        data += 1j * level * rng.standard_normal(data.shape)
    return operator, data, image, Noise.white([level])


def shake(rng: np.random.Generator, photographs: list) -> tuple:
    kind = choose(rng, {"photograph": 6, "close_up": 1})
    (image,) = make_scene(rng, kind, (1, SIDE, SIDE), photographs)
    psf = make_psf(rng, choose(rng, {"motion": 6, "defocus": 1}), rng.uniform(0.8, 3.5))
    level = log_uniform(rng, 0.005, 0.05)
    blur, data, _, noise = with_white_noise(
        rng, Blur(image.shape, psf, "wrap"), image, level
    )
    if rng.random() < PERIODIC_SHARE:
        return blur, data, image, noise
    crop = np.s_[8:-8, 8:-8]
    return Blur(data[crop].shape, psf), data[crop], image[crop], noise


def optics(rng: np.random.Generator, photographs: list) -> tuple:
    psf = make_psf(rng, choose(rng, PSF_ODDS), log_uniform(rng, 0.7, 3))
    (scene,) = make_scene(
        rng, choose(rng, OPTICS_SCENES), (1, SIDE + 16, SIDE + 16), photographs
    )
    return blurred_crop(rng, scene, psf, np.s_[12:-12, 12:-12])


def volume(rng: np.random.Generator, photographs: list) -> tuple:
    psf = make_volume_psf(rng, log_uniform(rng, 0.7, 1.8), log_uniform(rng, 0.7, 2.5))
    kind = choose(rng, STACK_ODDS | {"film": 4, "cuts": 0, "specimen": 50})
    scene = make_stack(rng, kind, VOLUME_SHAPE, photographs).reshape(VOLUME_SHAPE)
    return blurred_crop(rng, scene, psf, np.s_[3:-3, 3:-3, 3:-3])


def blurred_crop(rng: np.random.Generator, scene, psf, window: tuple) -> tuple:
    blurred = Blur(scene.shape, psf).forward(scene)[window]
    planes, level = blurred.reshape(1, -1, blurred.shape[-1]), log_uniform(rng, 0.004, 0.15)
    kind = choose(rng, NOISE_ODDS if scene.ndim == 2 else {"white": 1, "photon": 2})
    noisy, _, noise = described(NOISES[kind](rng, planes, level))
    noise = replace(noise, levels=noise.levels * np.exp(rng.normal(0, 0.04)))
    return Blur(blurred.shape, psf), noisy.reshape(blurred.shape), scene[window], noise


def scanned(rng: np.random.Generator, photographs: list) -> np.ndarray:
    if (kind := choose(rng, SCANNED_SCENES)) == "tissue":
        return make_stack(rng, kind, (1, SIDE, SIDE), photographs).reshape(SIDE, SIDE)
    return make_scene(rng, kind, (1, SIDE, SIDE), photographs)[0]


def mri(rng: np.random.Generator, photographs: list) -> tuple:
    image = scanned(rng, photographs)
    mask = sampled_lines(rng, image.shape, rng.uniform(2, 6))
    operator = FourierSampling(mask.T if rng.random() < 0.5 else mask)
    return with_white_noise(rng, operator, image, log_uniform(rng, 0.002, 0.05))


def ct(rng: np.random.Generator, photographs: list) -> tuple:
    span, count = (
        180 if rng.random() < 0.85 else rng.uniform(100, 170),
        log_uniform(rng, 10, 60),
    )
    angles = rng.uniform(0, 180) + np.linspace(0, span, int(count), endpoint=False)
    level = log_uniform(rng, 0.05, 0.8)
    return with_white_noise(
        rng, Radon((SIDE, SIDE), angles), scanned(rng, photographs), level
    )


def downsample(rng: np.random.Generator, photographs: list) -> tuple:
    (image,) = make_scene(rng, choose(rng, OPTICS_SCENES), (1, 72, 72), photographs)
    psf = None if rng.random() < 0.5 else make_psf(rng, "gaussian", rng.uniform(0.5, 1.5))
    operator = Downsample(image.shape, choose(rng, {2: 4, 3: 1, 4: 1}), psf)
    return with_white_noise(rng, operator, image, log_uniform(rng, 0.002, 0.05))


DRAWS = {own.__name__: own for own in (shake, optics, volume, mri, ct, downsample)}
