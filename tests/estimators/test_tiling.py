import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from skimage import data

from sklearn_bilevel import (
    AnalysisOperatorLearner,
    SynthesisDictionaryLearner,
    TVDenoiser,
    add_noise,
)
from sklearn_bilevel.estimators import tiling


@pytest.fixture
def use_small_tiles(monkeypatch):
    return lambda: monkeypatch.setattr(tiling, "TILE_VALUES", 64**2)


def test_tiles_leave_no_seams(make, noisy, clean, use_small_tiles):
    image = add_noise(data.camera()[50:290, 100:351], 20, random_state=0)
    model = make().fit(noisy, clean)
    whole = model.transform(image)
    use_small_tiles()
    tiled = model.transform(image)
    squares = ((tiled - whole) / 20) ** 2
    assert 0 < max(squares.mean(axis=0).max(), squares.mean(axis=1).max()) < 0.02**2
    assert_array_equal(model.set_params(n_jobs=3).transform(image), tiled)


def test_volumes_are_tiled_along_every_axis(make, use_small_tiles):
    clean = data.binary_blobs(44, 0.3, n_dim=3, rng=0) * 100.0
    volume = add_noise(clean, 20, random_state=0)
    model = make(spatial_ndim=3, max_iter=3).fit([volume[:20, :20]], [clean[:20, :20]])
    whole = model.transform(volume)
    use_small_tiles()
    assert np.std(model.transform(volume) - whole) < 0.02 * 20


def test_codes_are_tiled_too(noisy, clean, use_small_tiles):
    model = SynthesisDictionaryLearner(8, filter_size=3, max_iter=5).fit(noisy, clean)
    image = add_noise(data.camera()[:150, 100:300], 20, random_state=0)
    whole = model.sparse_code(image)
    use_small_tiles()
    assert np.std(model.sparse_code(image) - whole) < 0.02 * 20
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


def test_a_hole_larger_than_a_tile_is_filled(use_small_tiles):
    image = add_noise(np.full((300, 300), 50.0), 1, random_state=0)
    image[:, :220] = np.nan
    use_small_tiles()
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
        AnalysisOperatorLearner(4, max_iter=2).fit(*stacks[: 1 + supervised])
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    peak_memory(1)  # compiles
    assert peak_memory(200) < 1.1 * peak_memory(20)
