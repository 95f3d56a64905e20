"""The simulator, and the descriptions that are measured from it."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage import data

from sklearn_bilevel.noise.description import Noise
from sklearn_bilevel.noise.residuals import describe_residuals
from sklearn_bilevel.simulation.noises import NOISES
from sklearn_bilevel.simulation.samples import described, draw_shot
from sklearn_bilevel.simulation.scenes import SCENES, make_scene
from sklearn_bilevel.simulation.stacks import STACKS, make_stack

PHOTOGRAPHS = [data.astronaut()]


@pytest.mark.parametrize("n_channels", [1, 3])
@pytest.mark.parametrize("kind", SCENES)
def test_a_scene_has_its_shape_and_some_contrast(kind, n_channels, rng):
    scene = make_scene(rng, kind, (n_channels, 50, 61), PHOTOGRAPHS)
    assert scene.shape == (n_channels, 50, 61)
    assert -0.2 < scene.min() < scene.max() < 1.2


@pytest.mark.parametrize("n_channels", [1, 3])
@pytest.mark.parametrize("kind", NOISES)
def test_noise_has_no_bias_and_its_description_whitens_it(kind, n_channels, rng):
    scene = np.moveaxis(PHOTOGRAPHS[0][:128, 160:288, :n_channels], 2, 0) / 255
    noisy, clean, noise = described(NOISES[kind](rng, scene, 0.06))
    unit = (noisy - clean) / noise.deviations(clean)
    assert abs(np.mean(noisy - clean)) < 0.25 * noise.level
    assert unit.std() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("kind", STACKS)
def test_a_stack_s_neighbours_are_alike_unless_it_is_cut(kind, rng):
    stacks = [make_stack(rng, kind, (6, 40, 45), PHOTOGRAPHS) for _ in range(9)]
    assert {own.shape for own in stacks} == {(6, 40, 45)}
    assert 0 <= np.min(stacks) < np.max(stacks) <= 1
    likeness = np.median([np.corrcoef(own.reshape(6, -1))[2, 3] for own in stacks])
    assert likeness < 0.5 if kind == "cuts" else 0.5 < likeness < 1


def test_a_seed_repeats_a_shot():
    for seed in range(5):
        first, second = (
            draw_shot(np.random.default_rng(seed), (3, 32, 32), PHOTOGRAPHS)
            for _ in range(2)
        )
        assert_array_equal(first.noisy, second.noisy)


def test_photon_noise_is_measured_as_its_line(rng):
    scene = np.tile(np.linspace(0, 100, 400), (1, 1, 300, 1))
    knots = np.linspace(0, 100, 8)[None]
    noise = describe_residuals([rng.poisson(scene) - scene], [scene], knots)
    assert_allclose((noise.level * noise.spreads) ** 2, knots, rtol=0.05, atol=0.3)


def test_made_noise_has_the_correlations_that_were_measured(rng):
    real = ndimage.gaussian_filter(
        rng.normal(size=(3, 1, 256, 256)), (0.7, 0, 0.5, 1), mode="wrap"
    )
    noise = describe_residuals([real], [0 * real], np.zeros((3, 8)))
    made = noise.correlate(rng.normal(size=real.shape), 0.5)

    def correlations(x):
        return [np.mean(x * np.roll(x, 1, axis)) / x.var() for axis in (0, 2, 3)]

    assert made.std() == pytest.approx(1, abs=0.03)
    assert_allclose(correlations(made), correlations(real), atol=0.07)
    deep = replace(Noise.white(np.ones(1)), between_slices=0.6)
    slices = deep.correlate(rng.normal(size=(1, 100, 20, 20)), 0.5)
    assert np.mean(slices[:, 1:] * slices[:, :-1]) == pytest.approx(0.6, abs=0.04)
