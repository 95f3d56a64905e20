"""`denoise` on arrays of any axes: in memory, in blocks, lazily, and with coordinates."""

from itertools import permutations

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, stats
from skimage import data

from sklearn_bilevel import add_noise, denoise
from sklearn_bilevel.noise import rician
from sklearn_bilevel.noise.description import Noise
from sklearn_bilevel.stacks import blocks, sample
from sklearn_bilevel.stacks.axes import Axes

CAMERA = data.camera().astype(float)


def scenes(count, side):
    """Return unrelated crops."""
    corners = [(70 + 53 * k % 200, 150 + 97 * k % 150) for k in range(count)]
    return np.array([CAMERA[y : y + side, x : x + side] for y, x in corners])


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def test_any_order_of_axes_gives_the_same_result(rng):
    stack = add_noise(scenes(12, 20)[:, :17].reshape(2, 3, 2, 17, 20), 10)
    expected, orders = denoise(stack, axes="IZCYX"), list(permutations(range(5)))
    for k in rng.choice(len(orders), 5):
        letters = "".join("IZCYX"[axis] for axis in orders[k])
        result = denoise(stack.transpose(orders[k]), axes=letters)
        assert_array_equal(result, expected.transpose(orders[k]))


@pytest.mark.parametrize("letters", ["IYX", "IQYX", "QYXS", "CYXS"])
def test_separate_images_are_denoised_as_each_alone(letters):
    axis = -1 if "S" in letters else None
    picture = data.astronaut() if axis else CAMERA
    images = add_noise(np.array([picture[y : y + 30, 200:236] for y in (60, 100)]), 15)
    stack = images[:, None] if letters == "IQYX" else images
    expected = np.reshape([denoise(own, 15, axis) for own in images], stack.shape)
    assert_array_equal(denoise(stack, 15, axes=letters), expected)


def test_each_channel_of_a_stack_has_noise_of_its_own(rng):
    clean, levels = scenes(8, 48).reshape(4, 2, 48, 48), np.array([4, 40])
    noisy = clean + levels[:, None, None] * rng.normal(size=clean.shape)
    blind, told = (denoise(noisy, own, axes="ICYX") - clean for own in ("auto", levels))
    for channel in range(2):
        assert rms(blind[:, channel]) < 1.05 * rms(told[:, channel]) < 0.8 * levels[channel]


def test_images_that_differ_in_noise_do_not_share_a_level(rng):
    clean = scenes(2, 128)
    noisy = clean + np.array([2, 30])[:, None, None] * rng.normal(size=clean.shape)
    assert_array_equal(denoise(noisy, axes="IYX"), list(map(denoise, noisy)))


def test_a_level_may_differ_from_frame_to_frame():
    noisy, levels = add_noise(scenes(3, 24), 20), np.array([5, 10, 20])
    expected = list(map(denoise, noisy, levels, strict=True))
    assert_array_equal(denoise(noisy, levels[:, None, None], axes="IYX"), expected)


def test_a_lost_frame_stays_lost_and_harms_no_other():
    noisy = add_noise(scenes(3, 24), 20)
    noisy[1] = np.nan
    result = denoise(noisy, 20, axes="IYX")
    assert np.isnan(result[1]).all()
    assert_array_equal(result[::2], denoise(noisy[::2], 20, axes="IYX"))


def test_a_coloured_frame_among_grey_ones_keeps_its_colour(monkeypatch):
    monkeypatch.setattr(sample, "MAX_BLOCKS", 1)
    film = np.repeat(add_noise(scenes(40, 16), 5)[..., None], 3, axis=3)
    seen = {window[-3].start for window in sample.sample_windows(Axes("IYXS", film.shape))}
    unseen = min(set(range(40)) - seen)
    film[unseen, ..., 0] += 100
    result = denoise(film, 5, axes="IYXS")
    assert_allclose(result[unseen, ..., 0] - result[unseen, ..., 1], 100, atol=1)


def test_blocks_and_a_cropped_sample_leave_no_trace(monkeypatch, rng):
    clean = CAMERA[100:250, 100:420]
    noisy = clean + np.linspace(10, 25, 320) * rng.normal(size=clean.shape)
    expected = denoise(noisy)
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 2**14)
    difference = denoise(noisy) - expected
    assert 0 < np.sqrt(np.mean(difference**2, axis=0)).max() < 0.04 * 25
    monkeypatch.setattr(sample, "SAMPLE_VALUES", 2**15)
    assert rms(denoise(noisy) - clean) < 1.25 * rms(expected - clean)


@pytest.mark.parametrize(
    ("shape", "call"),
    [((5, 8, 8), "'ZYX'"), ((8, 8, 3), "'YXS'"), ((2, 5, 2, 8, 8), "'TZCYX'")],
)
def test_an_ambiguous_array_is_shown_the_call_to_make(shape, call):
    with pytest.raises(ValueError, match=rf"denoise\(image, axes={call}\)"):
        denoise(np.zeros(shape))


@pytest.mark.parametrize("letters", ["YX", "zyx", "ZZX", "YXX", "Z-X", 3])
def test_bad_axes_are_named(letters):
    with pytest.raises(ValueError, match="axes"):
        denoise(np.zeros((2, 8, 8)), axes=letters)


def test_a_path_is_sent_to_the_command_line():
    with pytest.raises(TypeError, match=r"sklearn_bilevel denoise cells\.tif"):
        denoise("cells.tif")


def refuse(*args, **kwargs):
    pytest.fail("something was computed")


@pytest.mark.parametrize("chunks", [(1, 1, -1, -1), (2, 2, 10, 71), -1])
def test_a_dask_array_stays_lazy_and_gives_the_same_result(chunks, rng):
    clean = scenes(6, 160)[:, :40].reshape(3, 2, 40, 160).astype("f4")
    noisy = add_noise(clean, 20)
    lazy = da.from_array(noisy, chunks)
    with dask.config.set(scheduler=refuse):
        result = denoise(lazy, axes="ICYX")
    assert (result.chunks, result.dtype) == (lazy.chunks, np.float32)
    difference = result.compute() - denoise(noisy, axes="ICYX")
    assert np.sqrt(np.mean(difference**2, axis=(0, 1, 2))).max() < 0.04 * 20


@pytest.mark.parametrize("is_lazy", [False, True])
def test_a_data_array_brings_its_axes_and_keeps_its_coordinates(is_lazy):
    noisy = add_noise(scenes(2, 24), 10).transpose(2, 0, 1)
    coords = {"x": 0.1 * np.arange(24), "well": ["A1", "B2"]}
    array = xr.DataArray(noisy, coords, ("x", "well", "Y"), "cells", {"unit": "µm"})
    result = denoise(array.chunk(well=1) if is_lazy else array, 10)
    assert (result.chunks is not None) == is_lazy
    xr.testing.assert_identical(result, array.copy(data=denoise(noisy, 10, axes="XIY")))


def test_progress_is_shown_only_if_asked(capsys):
    noisy = add_noise(scenes(2, 16), 10)
    denoise(noisy, 10, axes="IYX")
    assert not capsys.readouterr().err
    denoise(noisy, 10, axes="IYX", verbose=1)
    assert "100%" in capsys.readouterr().err


def test_the_rician_mean_is_undone_as_scipy_gives_it():
    signals = np.array([1.5, 2, 5, 20])
    means = 3 * stats.rice.mean(signals).reshape(1, 1, 1, -1)
    found = rician.without_bias(means, Noise.white(np.array([3.0])))
    assert_allclose(found.ravel(), 3 * signals, rtol=0.01)


@pytest.mark.parametrize("level", ["auto", 0.08])
def test_rician_noise_loses_its_bias(level, rng):
    clean = ndimage.gaussian_filter(data.shepp_logan_phantom()[::2, ::2], 0.6)
    noisy = np.hypot(
        clean + 0.08 * rng.normal(size=clean.shape), 0.08 * rng.normal(size=clean.shape)
    )
    plain, unbiased = denoise(noisy), denoise(noisy, level, noise_model="rician")
    assert plain[clean == 0].mean() > 0.09
    assert unbiased[clean == 0].mean() < 0.015
    assert unbiased[np.abs(clean - 0.2) < 1e-3].mean() == pytest.approx(0.2, abs=0.004)
    assert 20 * np.log10(rms(plain - clean) / rms(unbiased - clean)) > 9
    with pytest.raises(ValueError, match="below 0"):
        denoise(noisy - 0.1, noise_model="rician")
