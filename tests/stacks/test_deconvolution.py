"""`deconvolve`, on crops of larger blurred scenes."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, signal
from skimage import data, restoration

from sklearn_bilevel import add_noise, deconvolve, denoise
from sklearn_bilevel.images.arrays import rms
from sklearn_bilevel.model import inversion
from sklearn_bilevel.simulation.optics import PSFS, make_psf, make_volume_psf

SCENE = data.camera()[70:200, 170:300] / 1.0
CROP = np.s_[29:-29, 29:-29]
CLEAN = SCENE[CROP]
PSF = make_psf(np.random.default_rng(0), "motion", 1.5)
BLURRED = add_noise(ndimage.convolve(SCENE, PSF)[CROP], 2, 0)


@pytest.fixture(scope="module")
def sharp():
    return deconvolve(BLURRED, PSF)


def best_richardson_lucy(counts, psf, clean):
    """Mirrored padding spares it the ringing of its zero border."""
    widths = [(size, size) for size in psf.shape]
    padded = np.pad(counts, widths, "symmetric")
    inside = tuple(slice(size, -size) for size in psf.shape)
    return min(
        rms(restoration.richardson_lucy(padded, psf, n, clip=False)[inside] - clean)
        for n in (1, 2, 3, 5, 8, 13, 20)
    )


@pytest.mark.parametrize("kind", PSFS)
def test_photon_counts_end_better_than_by_richardson_lucy(kind, rng):
    psf = make_psf(rng, kind, 1.5)
    counts = rng.poisson(ndimage.convolve(SCENE, psf)[CROP]) / 1.0
    restored = deconvolve(counts, psf)
    assert rms(restored - CLEAN) < 0.94 * best_richardson_lucy(counts, psf, CLEAN)
    assert restored.sum() == pytest.approx(CLEAN.sum(), rel=0.005)


def test_a_volume_gains_over_denoising(rng):
    scene = 5 + 60 * ndimage.gaussian_filter(data.binary_blobs(40, 0.2, 3, 0.3, 0) / 1, 0.6)
    psf, crop = make_volume_psf(rng, 1.2, 1.5), np.s_[12:-12, 4:-4, 4:-4]
    counts = rng.poisson(signal.fftconvolve(scene, psf, "same")[crop])
    error = rms(deconvolve(counts, psf) - scene[crop])
    assert error < 0.8 * rms(denoise(counts, axes="ZYX") - scene[crop])


def test_the_border_is_about_as_good_as_the_inside():
    scene = data.camera() / 1.0
    blurred = add_noise(ndimage.convolve(scene, PSF), 2, 0)
    corners = product(range(100, 400, 100), repeat=2)
    crops = [np.s_[y : y + 64, x : x + 64] for y, x in corners]
    errors = np.array([deconvolve(blurred[own], PSF) - scene[own] for own in crops])
    is_border = np.pad(np.zeros((48, 48), bool), 8, constant_values=True)
    assert rms(errors[:, is_border]) < 1.5 * rms(errors[:, ~is_border])


def test_units_dtype_and_the_psfs_scale_do_not_matter(sharp):
    assert rms(sharp - CLEAN) < 0.5 * rms(BLURRED - CLEAN)
    moved = deconvolve(np.asfortranarray(1e-20 * (BLURRED + 1e4)).astype(">f8"), 300 * PSF)
    assert rms(1e20 * moved - 1e4 - sharp) < 0.1
    single = deconvolve(BLURRED.astype(np.float32), np.pad(PSF, [(1, 0), (1, 0)]))
    assert single.dtype == np.float32
    assert rms(single - sharp) < 0.2


def test_a_psf_may_be_larger_than_the_image(sharp):
    restored = deconvolve(BLURRED[:40, :40], np.pad(PSF, 20) + 1e-9, 2)
    assert rms(restored - CLEAN[:40, :40]) < 1.3 * rms((sharp - CLEAN)[:40, :40])


def test_each_channel_has_its_psf_and_a_mask_is_kept(sharp):
    psfs = np.dstack([PSF, 2 * PSF.T, PSF])
    restored = deconvolve(np.dstack([BLURRED, BLURRED.T, CLEAN > 100]), psfs, "auto", -1)
    assert_allclose(restored[..., 0], sharp)
    assert rms(restored[..., 1].T - CLEAN) < 1.1 * rms(sharp - CLEAN)
    assert_allclose(restored[..., 2], CLEAN > 100)


def test_holes_are_filled_and_hot_pixels_harm_no_neighbour(sharp, rng):
    image = np.ma.masked_where(rng.random(CLEAN.shape) < 0.1, BLURRED)
    image[30, 40] = 65535
    restored = deconvolve(image, PSF)
    assert restored[30, 40] == 65535
    restored[30, 40] = CLEAN[30, 40]
    assert rms(restored - CLEAN) < 1.15 * rms(sharp - CLEAN)


def test_a_map_of_levels_is_respected(rng):
    levels = np.where(np.arange(72) < 36, 1.0, 12) * np.ones((72, 1))
    noisy = ndimage.convolve(SCENE, PSF)[CROP] + levels * rng.standard_normal(CLEAN.shape)
    mapped, even = (deconvolve(noisy, PSF, own) for own in (levels, rms(levels)))
    assert rms(mapped - CLEAN) < 0.9 * rms(even - CLEAN)


def test_a_clean_or_constant_image_comes_to_no_harm():
    blurred = ndimage.convolve(SCENE, PSF)[CROP]
    for level in (0, "auto"):
        assert rms(deconvolve(blurred, PSF, level) - CLEAN) < 0.4 * rms(blurred - CLEAN)
        assert_allclose(deconvolve(np.full((9, 1), 7), PSF, level), 7, rtol=1e-4)
    assert rms(deconvolve(add_noise(CLEAN, 10, 0), [[1]]) - CLEAN) < 6.5


@pytest.mark.parametrize("boundary", ["unknown", "wrap"])
def test_tiles_leave_no_seam(boundary, monkeypatch):
    scene = np.pad(data.camera()[130:170, 120:350] / 1.0, [(0, 40), (0, 230)], "symmetric")
    image = add_noise(ndimage.convolve(scene, PSF, mode="wrap"), 4, 0)
    whole = deconvolve(image, PSF, 4, boundary=boundary)
    monkeypatch.setitem(inversion.WHOLE_VALUES, boundary, 2**12)
    tiled = deconvolve(image, PSF, 4, boundary=boundary, n_jobs=2)
    assert 0 < max(map(rms, (tiled - whole).T)) < 0.6 * rms(whole - scene)
    assert rms(tiled - scene) < 1.02 * rms(whole - scene)
    assert_array_equal(deconvolve(image, PSF, 4, boundary=boundary, n_jobs=1), tiled)


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (np.ones((9, 9, 3)), {}, "set channel_axis"),
        (np.ones(9), {}, "neither an image nor a volume"),
        (np.full((9, 9), np.nan), {}, "all NaN"),
        (BLURRED, {"boundary": "zero"}, "boundary must be"),
        (BLURRED, {"noise_level": -1}, "0 or more"),
    ],
)
def test_bad_input_is_named(image, options, message):
    with pytest.raises(ValueError, match=message):
        deconvolve(image, PSF, **options)
