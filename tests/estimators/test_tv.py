import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from skimage import data
from skimage.restoration import denoise_tv_chambolle

from sklearn_bilevel import TVDenoiser, add_noise


def denoise(image, **params):
    return TVDenoiser(**params).fit_transform([image])[0]


def rms(difference):
    return np.sqrt(np.mean(difference**2))


@pytest.mark.parametrize("weight", [8, 18, 40])
def test_matches_scikit_image(weight):
    image = add_noise(data.camera()[100:148, 200:256], 25, random_state=0)
    exact = denoise_tv_chambolle(image, weight, eps=0, max_num_iter=10_000)
    assert rms(denoise(image, weight=weight) - exact) < 0.3
    assert rms(denoise(image, weight=weight, inner_tol=1e-3) - exact) < 0.03


def test_volumes_match_scikit_image(rng):
    volume = rng.normal(size=(6, 9, 7))
    exact = denoise_tv_chambolle(volume, 0.3, eps=0, max_num_iter=5000)
    assert rms(denoise(volume, weight=0.3, spatial_ndim=3, inner_tol=1e-3) - exact) < 2e-3


@pytest.mark.parametrize("smoothing", [0, 1e-4])
@pytest.mark.parametrize("height", [1, 12])
def test_each_side_of_a_step_moves_by_the_weight_over_its_width(height, smoothing):
    step = np.tile(np.repeat([0.0, 10.0], [4, 8]), (height, 1))
    restored = denoise(step, weight=2, smoothing=smoothing, inner_tol=1e-3)
    assert_allclose(restored, np.where(step, 10 - 2 / 8, 2 / 4), atol=2e-3)


@pytest.mark.parametrize("smoothing", [0, 1e-4])
def test_channels_share_one_length(smoothing):
    # A step along one direction in colour space is the grey problem along that direction.
    step, colour = np.tile(np.repeat([0.0, 10.0], [5, 8]), (6, 1)), np.array([0.6, 0, 0.8])
    params = {"weight": 2, "smoothing": smoothing, "inner_tol": 1e-4, "channel_axis": -1}
    expected = np.where(step, 10 - 2 / 8, 2 / 5)[..., None] * colour
    assert_allclose(denoise(step[..., None] * colour, **params), expected, atol=2e-3)


@pytest.mark.parametrize("smoothing", [0, 1e-4])
@pytest.mark.parametrize("axis", range(3))
def test_a_step_across_wide_voxels_costs_less(axis, smoothing):
    spacing = (2.0, 0.5, 1.0)
    step = np.moveaxis(np.tile(np.repeat([0.0, 10.0], 5), (2, 2, 1)), -1, axis)
    params = {"weight": 2, "smoothing": smoothing, "inner_tol": 1e-3, "spatial_ndim": 3}
    move = 2 / 5 * min(spacing) / spacing[axis]
    expected = np.where(step, 10 - move, move)
    assert_allclose(denoise(step, spacing=spacing, **params), expected, atol=2e-3)


def test_smoothing_is_in_noise_levels(rng):
    image = 5 * rng.normal(size=(5, 6))

    def energy(flat):
        u = flat.reshape(image.shape)
        down, right = np.diff(u, axis=0, append=u[-1:]), np.diff(u, append=u[:, -1:])
        lengths = np.sqrt(down**2 + right**2 + (0.5 * 4) ** 2)
        return np.sum((u - image) ** 2) / 2 + 3 * lengths.sum()

    expected = optimize.minimize(energy, image.ravel(), jac="3-point", tol=1e-9).x
    restored = denoise(image, weight=3, smoothing=0.5, noise_level=4, inner_tol=1e-8)
    assert_allclose(restored.ravel(), expected, atol=1e-4)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("smoothing", [0, 0.1])
def test_transposing_and_negating_commute_with_denoising(seed, smoothing):
    rng = np.random.default_rng(seed)
    image = rng.normal(size=rng.integers(2, 30, size=2))
    params = {"weight": 0.7, "noise_level": 1, "smoothing": smoothing, "inner_tol": 1e-3}
    assert_allclose(-denoise(-image.T, **params).T, denoise(image, **params), atol=5e-3)


@pytest.mark.parametrize("seed", range(5))
def test_flips_commute_with_denoising_along_one_axis(seed):
    # In two dimensions a flip turns forward differences into backward ones.
    stripes = np.tile(np.random.default_rng(seed).normal(size=30), (5, 1))
    params = {"weight": 0.7, "noise_level": 1, "inner_tol": 1e-4}
    flipped = denoise(stripes[::-1, ::-1], **params)[::-1, ::-1]
    assert_allclose(flipped, denoise(stripes, **params), atol=1e-3)


def test_a_flip_keeps_the_quality(noisy, clean):
    model = TVDenoiser().fit(noisy, clean)
    flipped = model.score(noisy[..., ::-1], clean[..., ::-1])
    assert flipped == pytest.approx(model.score(noisy, clean), abs=0.15)


@pytest.mark.parametrize("smoothing", [0, 0.5])
def test_the_learned_weight_is_as_good_as_a_search(noisy, clean, smoothing):
    def score(weight):
        model = TVDenoiser(weight, smoothing=smoothing)
        return model.fit(noisy, clean).score(noisy, clean)

    assert score("auto") > max(map(score, np.geomspace(5, 40, 25))) - 0.02


def test_no_weight_changes_nothing(noisy):
    assert np.array_equal(TVDenoiser(0).fit_transform(noisy), noisy)


@pytest.mark.parametrize(
    "params",
    [{"weight": 1}, {"weight": 1, "smoothing": 0.1}, {}, {"noise_model": "sensor"}],
    ids=str,
)
def test_memory_is_linear_in_the_channels(params, rng):
    def peak_memory(n_channels):
        clean = np.broadcast_to(rng.normal(size=(8, 8, 1)), (1, 8, 8, n_channels))
        noisy = add_noise(clean, 1)
        tracemalloc.start()
        restored = TVDenoiser(channel_axis=-1, max_iter=1, **params).fit_transform(
            noisy, clean
        )
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert np.std(restored - clean) < np.std(noisy - clean)
        return peak

    peak_memory(100)  # compiles, for both precisions
    peak_memory(400)
    assert peak_memory(400) < 5 * peak_memory(100)
