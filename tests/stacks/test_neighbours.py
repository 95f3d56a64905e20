"""Slices and frames help each other, and never harm."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage
from skimage import data

from sklearn_bilevel import AnalysisOperatorLearner, add_noise, denoise, load_pretrained
from sklearn_bilevel.stacks import blocks

CAMERA = data.camera().astype(float)


def decibels(restored, clean):
    return -10 * np.log10(np.mean((restored - clean) ** 2))


def drifting(count, side=56, speed=0.6):
    scene = ndimage.gaussian_filter(CAMERA[90:190, 190:290], 0.8)
    return np.array(
        [ndimage.shift(scene, speed * t / 2**0.5)[-side:, -side:] for t in range(count)]
    )


def test_a_film_of_few_photons_gains_more_than_by_any_blur(rng):
    clean = drifting(10) / 30
    noisy = rng.poisson(clean).astype(float)
    apart, together = (decibels(denoise(noisy, axes=own), clean) for own in ("IYX", "TYX"))
    widths = [(t, s, s) for t in (0.7, 1, 1.5, 2) for s in (0.7, 1, 1.5, 2)]
    assert together > apart + 1.5
    assert together > max(
        decibels(ndimage.gaussian_filter(noisy, w), clean) for w in widths
    )


def test_two_slices_are_enough_to_gain():
    clean = drifting(2, speed=0.3)
    noisy = add_noise(clean, 25)
    apart, together = (decibels(denoise(noisy, axes=own), clean) for own in ("IYX", "ZYX"))
    assert together > apart + 0.5


@pytest.mark.parametrize("kind", ["unrelated", "interpolated"])
def test_planes_that_cannot_help_are_denoised_one_by_one(kind):
    if kind == "unrelated":
        corners = [(90, 200), (300, 220), (150, 260), (420, 50)]
        noisy = add_noise(
            np.array([CAMERA[y : y + 64, x : x + 64] for y, x in corners]), 20
        )
    else:
        noisy = ndimage.zoom(add_noise(drifting(3), 20), (2, 1, 1), order=1)
    assert_array_equal(denoise(noisy, axes="TYX"), denoise(noisy, axes="IYX"))


def test_a_flash_stays_in_its_frame(rng):
    film, points = drifting(9) / 20, np.zeros((9, 56, 56))
    points[4, 10::18, 10::18] = 1
    flash = 20 * 8 * np.pi * ndimage.gaussian_filter(points, (0, 2, 2))
    noisy = rng.poisson(film + flash)
    apart, together = (
        (denoise(noisy, axes=own) - film)[:, 10::18, 10::18].mean(axis=(1, 2))
        for own in ("IYX", "TYX")
    )
    assert together[4] > 0.9 * apart[4]
    assert np.abs(together[[3, 5]]).max() < 0.1 * together[4]


def test_noise_that_grows_with_the_depth_is_followed(rng):
    clean = np.tile(ndimage.gaussian_filter(CAMERA[80:208, 180:308], 1), (6, 1, 1))
    levels = np.geomspace(5, 30, 6)[:, None, None]
    noisy = clean + levels * rng.normal(size=clean.shape)
    blind, told = (denoise(noisy, own, axes="ZYX") for own in ("auto", levels))
    for z in (0, -1):
        assert decibels(blind[z], clean[z]) > decibels(told[z], clean[z]) - 0.5


def test_of_time_and_depth_it_takes_the_one_with_neighbours_to_offer():
    stack = add_noise(drifting(10, side=24).reshape(2, 5, 24, 24), 20)
    expected = denoise(stack, 20, axes="IZYX")
    assert_array_equal(denoise(stack, 20, axes="TZYX"), expected)
    assert_array_equal(denoise(stack, 20, axes="ZTYX"), expected)


def test_a_long_film_has_no_seams_in_blocks_or_in_chunks(monkeypatch):
    noisy = add_noise(drifting(44, side=28, speed=0.3), 20)
    whole = denoise(noisy, 20, axes="TYX")
    lazy = denoise(da.from_array(noisy, (11, -1, -1)), 20, axes="TYX").compute()
    monkeypatch.setattr(blocks, "MAX_BLOCK_DEPTH", 11)
    for result in (lazy, denoise(noisy, 20, axes="TYX")):
        assert 0 < np.sqrt(np.mean((result - whole) ** 2, axis=(1, 2))).max() < 0.04 * 20


def test_the_volume_model_can_be_fine_tuned(rng):
    clean = np.tile(CAMERA[100:124, 200:248], (10, 1, 1))
    fixed_pattern = 15 * rng.normal(size=clean.shape[1:])  # which it takes for the scene
    noisy = add_noise(clean, 10) + fixed_pattern
    model = AnalysisOperatorLearner(
        init="volume", spatial_ndim=3, max_iter=15, batch_size=1
    )
    before = load_pretrained("volume").score([noisy], [clean])
    assert model.fit([noisy], [clean]).score([noisy], [clean]) > before + 0.5
