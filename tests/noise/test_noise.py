import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage
from skimage import data
from sklearn.datasets import load_digits

from sklearn_bilevel import add_noise, estimate_noise_level


def test_added_noise_has_the_level_and_is_not_clipped():
    black = np.zeros((300, 300), np.uint8)
    noisy = add_noise(black, 25, random_state=0)
    assert noisy.dtype == np.float64
    assert noisy.std() == pytest.approx(25, rel=0.01)
    assert noisy.mean() == pytest.approx(0, abs=0.3)
    assert_array_equal(noisy, add_noise(black, 25, random_state=0))
    assert not black.any()


def test_each_image_of_a_list_gets_its_own_noise():
    first, second = add_noise([np.zeros((5, 5)), np.zeros((5, 5), np.float32)], 1, 0)
    assert (first.dtype, second.dtype) == (np.float64, np.float32)
    assert not np.allclose(first, second)


@pytest.mark.parametrize("level", [5, 25, 75])
@pytest.mark.parametrize("picture", [data.camera, data.coins, data.astronaut])
def test_the_estimate_is_near_the_true_level(picture, level):
    noisy = add_noise(picture(), level, random_state=0)
    own = 1.5  # each picture has up to this much noise already
    assert 0.95 * level < estimate_noise_level(noisy) < 1.05 * np.hypot(level, own)


def test_small_images_with_no_flat_part_are_pooled():
    noisy = add_noise(load_digits().images, 2, random_state=0)
    assert estimate_noise_level(noisy) == pytest.approx(2, rel=0.1)


@pytest.mark.parametrize("width", [0.6, 0.8, 1.0])
def test_correlated_noise_is_measured_in_full(width, rng):
    noise = ndimage.gaussian_filter(rng.normal(size=(512, 512)), width)
    noisy = data.camera() + 15 * noise / noise.std()
    for image in (noisy, np.pad(noisy, 100)):
        assert estimate_noise_level(image) == pytest.approx(15, rel=0.15)
    clipped, truth = (x.clip(0, 200) for x in (noisy, data.camera()))
    assert estimate_noise_level(clipped) == pytest.approx(np.std(clipped - truth), rel=0.15)


def test_fine_texture_of_uneven_strength_is_not_taken_for_correlated_noise(rng):
    texture = ndimage.gaussian_filter(rng.normal(size=(400, 400)), 0.7)
    strength = ndimage.gaussian_filter(rng.normal(size=(400, 400)), 10)
    clean = 30 * np.exp(0.6 * strength / strength.std()) * texture / texture.std()
    assert estimate_noise_level(add_noise(clean, 5, 0)) == pytest.approx(5, rel=0.2)


def test_noise_too_smooth_to_show_above_the_rounding_is_still_found(rng):
    noise = ndimage.gaussian_filter(rng.normal(size=(256, 256)), 1.3)
    noisy = np.round(100 + 3 * noise / noise.std())
    assert estimate_noise_level(noisy) == pytest.approx(3, rel=0.25)


def test_photon_noise_is_its_rms_over_the_image(rng):
    clean = data.camera()
    noisy = 4.0 * rng.poisson(clean / 4)
    assert estimate_noise_level(noisy) == pytest.approx(np.std(noisy - clean), rel=0.1)


def test_padding_and_saturation_do_not_lower_the_estimate():
    noisy = add_noise(data.camera(), 15, random_state=0)
    for image in (
        np.pad(noisy, 150),
        np.pad(noisy, 70, constant_values=np.nan),
    ):
        assert estimate_noise_level(image) == pytest.approx(15, rel=0.05)
    clipped, truth = (x.clip(20, 200) for x in (noisy, data.camera()))
    assert estimate_noise_level(clipped) > 0.95 * np.std(clipped - truth)


@pytest.mark.parametrize("share", [0.05, 0.2, 0.5])
def test_scattered_missing_pixels_do_not_hide_the_noise(share, rng):
    noisy = add_noise(data.camera(), 15, random_state=0)
    noisy[rng.random(noisy.shape) < share] = np.nan
    assert estimate_noise_level(noisy) == pytest.approx(15, rel=0.15)


@pytest.mark.parametrize("image", [np.ones((1, 1)), np.full((30, 30), 0.1)])
def test_a_constant_image_has_no_noise(image):
    assert estimate_noise_level(image) == 0


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="noise_level"):
        add_noise(np.ones((3, 3)), -1)
    with pytest.raises(ValueError, match="infinity"):
        estimate_noise_level(np.full((3, 3), np.inf))
