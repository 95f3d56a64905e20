"""`denoise`, given nothing but the image, on scenes and noise unlike a photograph's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage import data, transform

from sklearn_bilevel import AnalysisOperatorLearner, denoise, estimate_noise

C = data.camera()[80:208, 180:308].astype(float)


def gain(noisy, clean, restored=None, part=..., **options):
    """Return the fall in the RMS error of some measured pixels, in dB."""
    if restored is None:
        restored = denoise(noisy, **options)
        if not np.isnan(noisy).any():
            assert restored.sum() == pytest.approx(noisy.sum(), rel=0.005)
    before, after = (np.mean((x - clean)[part] ** 2) for x in (noisy, restored))
    return 10 * np.log10(before / after)


def white(clean, level, rng):
    return clean + level * rng.normal(size=clean.shape)


def spots(peaks, width, rng, side=128):
    rows, columns = np.ogrid[:side, :side]
    places = rng.uniform(0, side, (len(peaks), 2))
    return sum(
        peak * np.exp(-((rows - y) ** 2 + (columns - x) ** 2) / 2 / width**2)
        for peak, (y, x) in zip(peaks, places, strict=True)
    )


def bayer(rng):
    colours = np.moveaxis(data.coffee()[100:228, 200:328] * [0.5, 1, 0.7], 2, 0)
    return np.choose(np.tile([[0, 1], [1, 2]], (64, 64)), colours)


FINE_SCENES = {  # with the level of their noise, and the least gain
    "crowded spots": (lambda rng: spots([100] * 200, 1.3, rng), 1, 4),
    "gravel": (lambda rng: data.gravel()[:256, :256], 3, 0),
    "histology": (lambda rng: data.immunohistochemistry()[:160, :160], 2, 0),
    "stars": (
        lambda rng: 1000 + spots(rng.pareto(1, 150).clip(0, 600) * 100, 1, rng),
        3,
        0,
    ),
    "mosaic": (bayer, 3, 0),
    "six decades": (lambda rng: 10 ** (ndimage.gaussian_filter(C, 1) * 6 / 255), 1, 0),
}


@pytest.mark.parametrize("name", FINE_SCENES)
def test_a_fine_scene_is_not_taken_for_noise(name, rng):
    make, level, least = FINE_SCENES[name]
    clean = make(rng)
    axis = -1 if clean.ndim == 3 else None
    assert gain(white(clean, level, rng), clean, channel_axis=axis) >= least


def test_a_clean_mask_is_unchanged(rng):
    mask = rng.random((80, 80)) < 0.4
    assert_array_equal(denoise(mask), mask)
    assert_array_equal(denoise(255 * mask.astype(np.uint8)), 255 * mask)


def test_a_few_photons_on_black(rng):
    rows, columns = np.ogrid[:192, :192]
    centres = rng.uniform(0, 192, (12, 2))
    cells = np.any([np.hypot(rows - y, columns - x) < 16 for y, x in centres], axis=0)
    clean = 5 * ndimage.gaussian_filter(cells.astype(float), 1)
    assert gain(rng.poisson(clean), clean) >= 14


def test_photon_noise_is_removed_evenly_along_a_ramp(rng):
    clean = np.tile(np.linspace(1, 200, 256), (128, 1))
    noisy = rng.poisson(clean)
    restored = denoise(noisy)
    gains = [gain(noisy, clean, restored, np.s_[:, x : x + 64]) for x in range(0, 256, 64)]
    assert min(gains) > max(15, max(gains) - 5)


PARTS = {"quarter": (np.s_[:64, :64], 5, np.s_[64:]), "strip": (np.s_[:10], 1, np.s_[10:])}


def unevenly_noisy(name, rng):
    quiet, level, _ = PARTS[name]
    levels = np.full(C.shape, 25.0)
    levels[quiet] = level
    return white(C, levels, rng)


@pytest.mark.parametrize("name", PARTS)
def test_a_noisy_part_is_denoised_as_it_would_be_alone(name, rng):
    noisy, loud = unevenly_noisy(name, rng), PARTS[name][2]
    assert gain(noisy, C, part=loud) > gain(noisy[loud], C[loud]) - 0.3


@pytest.mark.parametrize("name", PARTS)
def test_a_quiet_part_is_denoised_as_it_would_be_alone(name, rng):
    noisy, quiet = unevenly_noisy(name, rng), PARTS[name][0]
    assert gain(noisy, C, part=quiet) > gain(noisy[quiet], C[quiet]) - 1


def test_a_blown_highlight_changes_nothing_elsewhere(rng):
    noisy = white(C, 25, rng)
    blown, rest = noisy.copy(), np.s_[40:]
    blown[:36, :36] = 255
    restored = denoise(blown)
    assert gain(noisy, C, restored, rest) > gain(noisy, C, denoise(noisy), rest) - 0.2
    assert_allclose(restored[:32, :32], 255, atol=3)


@pytest.mark.parametrize("side", [64, 100])
def test_blurred_noise_on_a_small_image(side, rng):
    clean = C[:side, :side]
    noise = ndimage.gaussian_filter(rng.normal(size=(side, side)), 0.8)
    assert gain(clean + 20 * noise / noise.std(), clean) >= 3


def test_an_enlarged_noisy_image(rng):
    noisy, clean = (transform.rescale(x, 1.25, order=3) for x in (white(C, 20, rng), C))
    assert gain(noisy, clean) >= 5


@pytest.mark.parametrize("value", [65535, -1000, -(2**31)])
def test_hot_and_dead_pixels_harm_no_other_and_can_be_removed(value, rng):
    noisy, hot = white(C, 10, rng), rng.random(C.shape) < 0.001
    spoiled = np.where(hot, value, noisy)
    expected = gain(noisy, C, denoise(noisy), ~hot)
    kept, removed = denoise(spoiled), denoise(spoiled, remove_outliers=True)
    assert_array_equal(estimate_noise(spoiled).outliers, hot)
    assert_array_equal(kept[hot], value)
    assert np.abs(removed - C)[hot].max() < 60
    assert min(gain(noisy, C, own, ~hot) for own in (kept, removed)) > expected - 0.05


@pytest.mark.parametrize(("holes", "least"), [("rows", 5), ("most", 3)])
def test_an_image_that_is_full_of_holes_is_denoised(holes, least, rng):
    missing = (
        np.indices(C.shape)[0] % 2 == 1 if holes == "rows" else rng.random(C.shape) < 0.9
    )
    assert gain(np.where(missing, np.nan, white(C, 25, rng)), C, part=~missing) > least


def test_grey_in_three_channels_is_denoised_as_grey(rng):
    noisy = white(C[:64], 20, rng)
    assert_array_equal(
        denoise(np.dstack([noisy] * 3), channel_axis=-1), np.dstack([denoise(noisy)] * 3)
    )


@pytest.mark.parametrize("level", ["auto", 20])
def test_a_clean_alpha_is_unchanged(level, rng):
    rgb, alpha = white(data.astronaut()[:64, 200:264], 20, rng), 255 * (C[:64, :64] > 100)
    restored = denoise(np.dstack([rgb, alpha]), level, channel_axis=-1)
    assert_array_equal(restored, np.dstack([denoise(rgb, level, -1), alpha]))


def test_unrelated_channels_are_denoised_as_each_alone(rng):
    clean = np.array([spots([30] * 20, 1.3, rng), 0 * C, 0 * C])
    noisy = white(clean, 5, rng)
    assert_array_equal(denoise(noisy, channel_axis=0), list(map(denoise, noisy)))


def test_the_level_may_be_a_map_or_a_description(rng):
    levels = np.linspace(3, 40, 128)
    noisy = white(C, levels, rng)
    by_map = denoise(noisy, levels)
    assert_allclose(denoise(noisy, np.tile(levels, (128, 1))), by_map, atol=0.01)
    assert gain(noisy, C, by_map) > gain(noisy, C, denoise(noisy, 24)) + 1
    assert_array_equal(denoise(noisy, estimate_noise(noisy)), denoise(noisy))


def test_the_level_may_be_one_for_each_channel(rng):
    noisy = white(np.dstack([C, C.T]), np.array([5, 30]), rng)
    expected = np.dstack([denoise(noisy[..., 0], 5), denoise(noisy[..., 1], 30)])
    assert_array_equal(denoise(noisy, [5, 30], -1), expected)


@pytest.mark.parametrize("levels", [[8, 15, 25], [5, 5, 30]])
def test_colour_gains_by_each_channel_s_level(levels, rng):
    clean = data.astronaut()[:64, 200:264]
    rgb, rms = white(clean, np.array(levels), rng), np.sqrt(np.mean(np.square(levels)))
    each, pooled = (gain(rgb, clean, denoise(rgb, own, -1)) for own in (levels, rms))
    assert each > pooled + 0.5


@pytest.mark.parametrize("level", [-1, np.nan, [1, 2], np.ones((3, 3)), "high"])
def test_a_bad_level_is_named(level):
    with pytest.raises(ValueError, match="noise_level"):
        denoise(C, level)


def test_longer_tuning_on_one_noisy_image_is_not_worse(rng):
    clean = 20 * ndimage.gaussian_filter(C, 2) / 255
    noisy = rng.poisson(clean)
    short, long = (
        AnalysisOperatorLearner(init="gray", max_iter=steps, batch_size=1, random_state=0)
        .fit([noisy])
        .score(noisy, clean)
        for steps in (10, 80)
    )
    assert long > short - 0.1
