import tracemalloc
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage
from skimage import data

from sklearn_bilevel import (
    AnalysisOperatorLearner,
    SynthesisDictionaryLearner,
    TVDenoiser,
    add_noise,
    load_pretrained,
)
from sklearn_bilevel.images import tiles


def untiled_and_tiled(solve, image, tile_values):
    """Return both results, having made sure that each is what it is called."""
    results = []
    for limit, is_tiled in ((np.inf, False), (tile_values, True)):
        with (
            mock.patch.multiple(tiles, TILE_VALUES=limit, STACK_VALUES=min(limit, 2**30)),
            mock.patch.object(tiles, "_solve_tile", wraps=tiles._solve_tile) as spy,
        ):
            results.append(solve(image))
        assert (spy.call_count > 1) == is_tiled
    return results


def seam(whole, tiled):
    """Return the RMS difference in the worst row, column or plane."""
    squares = (tiled - whole) ** 2
    lines = [np.moveaxis(squares, axis, 0) for axis in range(squares.ndim)]
    return max(np.sqrt(own.reshape(len(own), -1).mean(axis=1).max()) for own in lines)


def test_tiles_leave_no_seams(make, noisy, clean):
    image = add_noise(data.camera()[50:290, 100:351], 20, random_state=0)
    model = make().fit(noisy, clean)
    whole, tiled = untiled_and_tiled(model.transform, image, 64**2)
    assert 0 < seam(whole, tiled) < 0.02 * 20
    assert_array_equal(
        model.set_params(n_jobs=3).transform(image),
        model.set_params(n_jobs=1).transform(image),
    )


@pytest.mark.parametrize(
    "name", ["gray", "gray-fast", "color", "paper-analysis", "paper-synthesis"]
)
def test_the_shipped_models_leave_no_seams(name):
    picture = data.astronaut()[60:140, 100:400]
    image = add_noise(picture if name == "color" else picture[..., 1], 25)
    model = load_pretrained(name, noise_level=25, inner_tol=0.01)
    assert 0 < seam(*untiled_and_tiled(model.transform, image, 64**2)) < 0.02 * 25


@pytest.mark.parametrize("shape", [(96, 16, 16), (4, 24, 96)])
def test_the_volume_model_leaves_no_seams(shape):
    field = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shape), 3)
    volume = add_noise(60 * np.tanh(2 * field / field.std()), 25, random_state=0)
    model = load_pretrained("volume", noise_level=25, inner_tol=0.01)
    assert 0 < seam(*untiled_and_tiled(model.transform, volume, 64**2)) < 0.02 * 25


def test_the_tiles_of_any_volume_fit_in_memory_with_their_margins(rng):
    margin = np.full(3, 10)
    for shape in rng.integers(1, 400, (50, 3)):
        cores = tiles._cores((1, *shape), margin)
        sides = np.array([[part.stop - part.start for part in core] for core in cores])
        assert sides.prod(axis=1).sum() == shape.prod()
        largest = np.minimum(sides + 2 * margin, shape).prod(axis=1).max()
        assert largest <= tiles.TILE_VALUES


def test_margins_cover_a_far_reaching_guide(noisy, clean):
    params = {"guide_layers": 4, "guide_width": 2, "max_iter": 0, "inner_tol": 1e-4}
    model = AnalysisOperatorLearner(8, penalty="log", filter_size=3, **params)
    guide = model.fit(noisy, clean).guide_
    weights = np.zeros((2, 2, 1, 3, 3))
    weights[:, 0, 0, 1, 2] = 1  # each passes on the feature that lies to the right
    first, *middle, last = guide.layers
    middle = [replace(layer, weights=weights, dilation=8) for layer in middle]
    model.guide_ = replace(guide, layers=(first, *middle, last))
    image = add_noise(data.camera()[100:140], 20)
    assert seam(*untiled_and_tiled(model.transform, image, 64**2)) < 0.02 * 20


def test_volumes_are_tiled_along_every_axis(make):
    clean = data.binary_blobs(64, 0.3, n_dim=3, rng=0) * 100.0
    volume = add_noise(clean, 20, random_state=0)
    model = make(spatial_ndim=3, max_iter=3).fit(
        [volume[:20, :20, :20]], [clean[:20, :20, :20]]
    )
    model.set_params(inner_tol=0.01)
    for axis in range(3):
        rod = np.moveaxis(np.vstack([volume[:, :10, :10]] * 3), 0, axis)
        assert seam(*untiled_and_tiled(model.transform, rod, 64**2)) < 0.02 * 20


def test_codes_are_tiled_too(noisy, clean):
    model = SynthesisDictionaryLearner(8, filter_size=3, max_iter=5).fit(noisy, clean)
    image = add_noise(data.camera()[:150, 100:300], 20, random_state=0)
    whole, tiled = untiled_and_tiled(model.sparse_code, image, 64**2)
    assert 0 < np.std(tiled - whole) < 0.02 * 20
    assert np.std(whole) > 1


def test_tiny_images_are_solved_together_as_they_would_be_alone(make, noisy, clean):
    model = make().fit(noisy, clean)
    images = noisy[:, :, :48].reshape(-1, 8, 8)[:12].copy()
    images[1] *= 1e6
    images[2, 3, 3], images[3] = np.nan, 7
    model.set_params(inner_max_iter=20_000)
    alone = [model.transform(image) for image in images]
    assert_array_equal(model.transform(images), alone)
    assert_array_equal(model.transform(list(images)), alone)


def test_a_hole_larger_than_a_tile_is_filled(monkeypatch):
    image = add_noise(np.full((300, 300), 50.0), 1, random_state=0)
    image[:, :220] = np.nan
    monkeypatch.setattr(tiles, "TILE_VALUES", 64**2)
    assert np.abs(TVDenoiser(1).fit_transform([image])[0] - 50).max() < 2


@pytest.mark.parametrize("supervised", [True, False])
def test_fit_reads_a_mapped_stack_piece_by_piece(tmp_path, supervised):
    image = data.camera()[:256, :256]

    def peak_memory(n_images):
        stacks = []
        for name, content in (("X", add_noise(image, 20, 0)), ("y", image)):
            np.save(tmp_path / f"{name}{n_images}", np.tile(content, (n_images, 1, 1)))
            stacks.append(np.load(tmp_path / f"{name}{n_images}.npy", mmap_mode="r"))
        tracemalloc.start()
        AnalysisOperatorLearner(4, smoothing=0.1, max_iter=2).fit(*stacks[: 1 + supervised])
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    peak_memory(1)  # compiles
    assert peak_memory(200) < 1.1 * peak_memory(20)
