"""`estimate_noise`, on noise whose description is known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage import data

from sklearn_bilevel import add_noise, estimate_noise, estimate_noise_level

SCENE = data.camera()[::2, ::2].astype(float)


def test_white_noise_is_described_as_plain():
    noisy = add_noise(SCENE, 20)
    noise = estimate_noise(noisy)
    assert noise.level == estimate_noise_level(noisy) == pytest.approx(20, rel=0.04)
    assert_allclose(noise.level_map, np.full(SCENE.shape, noise.level))
    assert_array_equal(noise.neighbor_correlation, [[0, 0]])
    assert not noise.outliers.any()
    assert repr(noise).count("constant") == 2
    assert "independent" in repr(noise)


def test_photon_noise_shows_its_gain(rng):
    noise = estimate_noise(3.0 * rng.poisson(SCENE / 3))
    assert np.polyfit(noise.brightness[0], noise.variance[0], 1)[0] == pytest.approx(
        3, rel=0.25
    )
    assert np.median(np.abs(noise.level_map / np.sqrt(3 * SCENE + 1) - 1)) < 0.1
    assert "(bright)" in repr(noise)


def test_the_map_follows_the_place(rng):
    levels = np.where(np.arange(256) < 128, 5, 25)
    found = estimate_noise(SCENE + levels * rng.normal(size=SCENE.shape)).level_map
    assert_allclose(
        [np.median(found[:, :112]), np.median(found[:, 144:])], [5, 25], rtol=0.2
    )


def test_correlation_is_found_in_its_direction(rng):
    noise = ndimage.gaussian_filter1d(rng.normal(size=SCENE.shape), 1, axis=1)
    found = estimate_noise(SCENE + 20 * noise / noise.std())
    assert_allclose(found.neighbor_correlation, [[0, np.exp(-1 / 4)]], atol=0.17)
    assert found.spectrum.mean() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("shared", [0, 0.6])
def test_correlation_between_channels_is_found(shared, rng):
    clean = data.astronaut()[::2, ::2]
    own, common = rng.normal(size=clean.shape), rng.normal(size=(256, 256, 1))
    found = estimate_noise(clean + 20 * ((1 - shared) ** 0.5 * own + shared**0.5 * common))
    assert_allclose(found.channel_correlation, shared + (1 - shared) * np.eye(3), atol=0.12)
    assert found.level_map.shape == found.outliers.shape == clean.shape


@pytest.mark.parametrize(
    ("scale", "offset"), [(1e-200, 0), (1e200, 0), (257, -3e4), (1, 1e9)]
)
def test_units_do_not_matter(scale, offset, rng):
    noisy = 3.0 * rng.poisson(SCENE[:96, 64:160] / 3)
    found = estimate_noise(scale * noisy + offset)
    assert_allclose(found.level_map / scale, estimate_noise(noisy).level_map, rtol=0.01)


def test_a_large_map_has_no_seams(rng):
    clean = np.tile(np.linspace(5, 300, 700), (40, 1))
    levels = estimate_noise(rng.poisson(clean)).level_map.mean(axis=0)
    assert np.abs(np.diff(levels)).max() < 0.2
    assert_allclose(levels[50:], np.sqrt(clean[0, 50:]), rtol=0.2)
