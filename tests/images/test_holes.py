"""Masks, holes and values that stand for no data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_bilevel import TVDenoiser, add_noise, denoise, estimate_noise_level

FILL_VALUES = [np.finfo("f4").min, 9.96921e36, np.finfo("f8").min, 1e20, 1e13]


def test_masks_survive_in_any_nesting_of_lists(noisy, rng):
    mask = rng.random(noisy[:2].shape) < 0.1
    masked = np.ma.array(np.where(mask, 1e6, noisy[:2]), mask=mask)
    holed = masked.filled(np.nan)
    for nested in (list(masked), [list(channel) for channel in masked]):
        assert_array_equal(denoise(nested, 20, 0), denoise(holed, 20, 0))
        assert estimate_noise_level(nested) == estimate_noise_level(holed)
    model = TVDenoiser(10, image_shape=(40, 50))
    rows = list(masked.reshape(2, -1))
    assert_array_equal(model.fit_transform(rows), model.fit_transform(holed.reshape(2, -1)))


@pytest.mark.parametrize("value", FILL_VALUES)
@pytest.mark.parametrize("place", [np.s_[20, 25], np.s_[:, :28]], ids=["pixel", "half"])
def test_a_fill_value_is_kept_and_the_other_pixels_are_denoised(value, place, noisy, clean):
    image, others = np.hstack(noisy[:2]), np.ones((40, 100), bool)
    image[place], others[place] = value, False
    for restored in (denoise(image), TVDenoiser(15).fit_transform([image])[0]):
        assert np.std((restored - np.hstack(clean[:2]))[others]) < 13
        assert_allclose(restored[place], value, rtol=1e-7)


def test_a_fill_value_does_not_sway_a_fit(make, noisy, clean):
    spoiled = [stack.copy() for stack in (noisy, clean)]
    spoiled[0][0, 5, 5] = spoiled[0][1, 9, 9] = spoiled[1][1, 9, 9] = FILL_VALUES[0]
    spoiled[1][2, 20, 20] = FILL_VALUES[0]
    expected = make().fit(noisy, clean).score(noisy, clean)
    assert make().fit(*spoiled).score(noisy, clean) == pytest.approx(expected, abs=0.2)


def test_a_hole_beside_a_hot_pixel_is_filled_like_its_surroundings(make):
    flat = np.full((40, 40), 200.0)
    image = add_noise(flat, 5)
    model = make(noise_level=5).fit([image], [flat])
    image[10:20, 10:20], image[15, 20] = np.nan, 65535
    restored = model.transform(image)
    assert np.abs(restored[10:20, 10:20] - 200).max() < 15
    assert restored[15, 20] == 65535


def test_a_hole_in_a_bright_spot_is_filled_from_the_spot():
    rows, columns = np.ogrid[-40:41, -40:41]
    spot = 1000 * np.exp(-(rows**2 + columns**2) / 8)
    image = add_noise(spot, 1)
    image[40, 40] = np.nan
    assert TVDenoiser(0.7, inner_tol=0.002).fit_transform([image])[0][40, 40] > 800


def test_a_hole_larger_than_a_tile_is_filled_from_what_is_nearest():
    image = add_noise(np.tile(np.linspace(100, 300, 1400), (300, 1)), 2)
    image[:, :1000], image[150, 1200] = np.nan, 65535
    restored = TVDenoiser(2, inner_tol=0.2).fit_transform([image])[0]
    assert np.abs(restored[:, :1000] - 243).max() < 10
