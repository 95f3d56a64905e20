"""Noise that is not white, channels that differ, weak targets and missing pixels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage import data

from sklearn_bilevel import AnalysisOperatorLearner, TVDenoiser, add_noise

SCENE = data.camera()[60:316, 130:386].astype(float)


def correlated(image, rng):
    noise = ndimage.gaussian_filter(rng.normal(size=image.shape), 0.8)
    return image + 15 * noise / noise.std()


def photons(image, rng):
    return 8.0 * rng.poisson(image / 8)


def clipped(image, rng):
    return np.clip(image + 50 * rng.normal(size=image.shape), 0, 255)


@pytest.mark.parametrize("corrupt", [correlated, photons, clipped])
def test_the_default_learns_the_sensor_and_gains_by_it(make, corrupt, rng):
    scene = SCENE[::2, ::2]
    train, test = corrupt(scene, rng), corrupt(scene, rng)
    steps = {"max_iter": 100} if "n_components" in make().get_params() else {}
    default, white = (
        make(noise_model=kind, **steps).fit([train], [scene]) for kind in ("auto", "white")
    )
    assert default.sensor_ is not None
    assert white.sensor_ is None
    assert default.score(test, scene) > white.score(test, scene) + 0.1


def test_white_noise_gets_no_sensor(make, noisy, clean):
    model = make().fit(noisy, clean)
    assert model.sensor_ is None
    assert getattr(model, "n_scales_", 1) == 1


def test_a_sensor_follows_scale_and_offset_and_refuses_other_units(rng):
    noisy = photons(SCENE, rng)
    model = TVDenoiser(max_iter=3).fit([noisy], [SCENE])
    moved = TVDenoiser(max_iter=3).fit([1e-9 * (noisy - 1000)], [1e-9 * (SCENE - 1000)])
    restored = 1e9 * moved.transform(1e-9 * (noisy - 1000)) + 1000
    assert np.std(restored - model.transform(noisy)) < 0.3
    with pytest.raises(ValueError, match="other units"):
        model.set_params(noise_level="auto").transform(noisy / 255)


def test_channels_of_very_different_scale_and_noise_all_improve(make, rng):
    clean = data.astronaut()[60:160, 170:270] * np.array([1e-4, 1, 1e5]) + [5, 0, -1e8]
    levels = np.array([30e-4, 8, 15e5])
    noisy = clean + levels * rng.normal(size=clean.shape)
    model = make(channel_axis=-1).set_params(max_iter=60).fit([noisy], [clean])
    assert_allclose(model.noise_level_ * model.channel_scales_, levels, rtol=0.03)
    assert np.all(np.std(model.transform(noisy) - clean, axis=(0, 1)) < 0.85 * levels)


def test_noise_free_channels_come_back_untouched(make, noisy, clean):
    extra = [clean[1], np.full_like(clean[1], 255)]
    X, y = np.stack([noisy[0], *extra]), np.stack([clean[0], *extra])
    restored = make(channel_axis=0).fit([X], [y]).transform(X)
    assert_array_equal(restored[1:], extra)
    assert np.std(restored[0] - clean[0]) < 15


def test_each_axis_of_a_volume_has_its_own_filter_size(rng):
    model = AnalysisOperatorLearner(4, filter_size=(2, 5, 3), spatial_ndim=3, max_iter=2)
    assert model.fit(rng.normal(size=(1, 6, 9, 8))).components_.shape == (4, 2, 5, 3)


@pytest.mark.parametrize(
    "corrupt", [lambda x, rng: x + 20 * rng.normal(size=x.shape), correlated]
)
def test_a_second_noisy_frame_serves_as_the_target(corrupt, rng):
    first, second, third = (corrupt(SCENE, rng) for _ in range(3))
    model = AnalysisOperatorLearner(
        12, filter_size=3, smoothing=0.003, max_iter=150, random_state=0
    )
    from_clean = model.fit([first], [SCENE]).score(third, SCENE)
    assert model.fit([first], [second]).score(third, SCENE) > from_clean - 0.25
    assert model.noise_level_ == pytest.approx(np.std(first - SCENE), rel=0.05)


@pytest.mark.parametrize("levels", [(5, 25), (5, 15, 25), (10, 10, 10, 25, 25)])
def test_images_of_different_gain_give_the_rms_of_their_levels(levels):
    noisy = [add_noise(SCENE, level, level) for level in levels]
    expected = np.sqrt(np.mean(np.square(levels)))
    assert TVDenoiser(max_iter=0).fit(noisy).noise_level_ == pytest.approx(
        expected, rel=0.05
    )


def test_correlated_noise_is_learned_and_scored_without_targets(rng):
    noisy = correlated(SCENE, rng)
    paired, alone, white = (
        TVDenoiser(noise_model=kind, random_state=0).fit([noisy], targets)
        for kind, targets in (("auto", [SCENE]), ("auto", None), ("white", None))
    )
    true_score = alone.score(noisy, SCENE, data_range=255)
    assert true_score > paired.score(noisy, SCENE, data_range=255) - 0.4
    assert true_score > white.score(noisy, SCENE, data_range=255) + 0.2
    assert alone.score(noisy, data_range=255) == pytest.approx(true_score, abs=1.5)


def test_photon_noise_is_learned_and_scored_without_targets(rng):
    noisy = photons(SCENE, rng)
    paired = TVDenoiser().fit([noisy], [SCENE])
    alone = TVDenoiser(random_state=0).fit([noisy])
    true_score = alone.score(noisy, SCENE, data_range=255)
    assert true_score > paired.score(noisy, SCENE, data_range=255) - 0.4
    assert alone.score(noisy, data_range=255) == pytest.approx(true_score, abs=1)


def test_missing_pixels_are_filled_in_whatever_lies_under_the_mask(make, noisy, clean, rng):
    mask = rng.random(noisy.shape) < 0.2
    mask[0, 5:10, 5:12] = True
    holed = np.where(mask, np.nan, noisy)
    masked = np.ma.array(np.where(mask, np.inf, noisy), mask=mask)
    restored = make().fit(holed, clean).transform(holed)
    assert_array_equal(make().fit(masked, clean).transform(masked), restored)
    error = restored - clean
    assert np.std(error[~mask]) < 14
    assert np.std(error[mask]) < 20


@pytest.mark.parametrize("kind", [AnalysisOperatorLearner, TVDenoiser])
def test_a_missing_pixel_has_no_weight_on_its_first_guess(kind, noisy, clean, monkeypatch):
    model = kind(smoothing=0.05, max_iter=0, inner_tol=1e-6).fit(noisy, clean)
    image = noisy[0].copy()
    image[10:13, 20:22] = np.nan
    expected = model.transform(image)
    monkeypatch.setattr("sklearn_bilevel.model.observation.filled", np.nan_to_num)
    assert_allclose(model.transform(image), expected, atol=0.02)


def test_missing_targets_are_left_out(make, noisy, clean):
    holed = clean.copy()
    holed[:, :, 30:] = np.nan
    model = make().fit(noisy, holed)
    assert model.noise_level_ == pytest.approx(np.std((noisy - clean)[:, :, :30]), rel=1e-3)
    errors = np.mean((model.transform(noisy) - clean)[:, :, :30] ** 2, axis=(1, 2))
    assert model.score(noisy, holed, data_range=1) == pytest.approx(
        -10 * np.log10(errors).mean()
    )
    assert model.score(noisy, clean) > make().fit(noisy, clean).score(noisy, clean) - 0.3


def test_an_image_with_no_measurement_raises(noisy, clean):
    with pytest.raises(ValueError, match="all NaN or masked"):
        TVDenoiser().fit(noisy, clean).transform(np.full((5, 5), np.nan))


def test_joint_colour_beats_channel_by_channel():
    clean = data.astronaut()[40:168, 160:288]
    noisy, test = add_noise([clean, clean], 25, random_state=0)
    params = {
        "n_components": 24,
        "filter_size": 3,
        "smoothing": 0.003,
        "max_iter": 150,
        "random_state": 0,
    }
    joint = AnalysisOperatorLearner(channel_axis=-1, **params).fit([noisy], [clean])
    apart = AnalysisOperatorLearner(**params).fit(noisy.T, clean.T)
    assert joint.score(test, clean) > apart.score(test.T, clean.T) + 1


def test_noisy_images_of_unlike_gain_each_get_their_own_level_by_default():
    clean = [data.camera()[:200, 100:300], data.coins()[:200], data.moon()[:200, :200]]
    noisy = [add_noise(x, level, 0) for x, level in zip(clean, (5, 15, 40), strict=True)]
    default, auto = (
        TVDenoiser(noise_level=level, random_state=0).fit(noisy) for level in (None, "auto")
    )
    assert default.noise_varies_
    assert default.score(noisy, clean) == auto.score(noisy, clean)
    assert not TVDenoiser().fit(add_noise(clean, 15, 0)).noise_varies_
