import json
import stat
import sys
from dataclasses import is_dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from sklearn_bilevel import AnalysisOperatorLearner, TVDenoiser, load

FIXTURES = Path(__file__).parent / "saved"
MODELS = sorted(
    path.stem for path in FIXTURES.glob("v[2-9]_*") if "results" not in path.stem
)
# These estimate each image's noise. Their results are for the levels that version 2 found.
LEVELS_THEN = {"v2_pretrained": 34.803535, "v2_synthesis_holes": 24.0385157}


def unfolded(value):
    """Return an estimator or a record as nested dictionaries of all its fields."""
    if isinstance(value, BaseEstimator) or is_dataclass(value):
        return {
            name: unfolded(field)
            for name, field in vars(value).items()
            if name != "_packed"
        }
    if isinstance(value, tuple):
        return list(map(unfolded, value))
    return value


@pytest.fixture
def path(tmp_path, noisy, clean):
    TVDenoiser().fit(noisy, clean).save(tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize("noise_model", ["white", "sensor"])
def test_a_model_comes_back_whole(make, noisy, clean, tmp_path, noise_model):
    table = pd.DataFrame(noisy.reshape(4, -1)).add_prefix("p")
    model = make(image_shape=(40, 50), noise_model=noise_model, max_iter=3).fit(
        table, clean
    )
    model.save(tmp_path / "model.npz")
    loaded = load(str(tmp_path / "model.npz"))
    assert type(loaded) is type(model)
    assert_array_equal(loaded.transform(table), model.transform(table))
    assert_equal(unfolded(loaded), unfolded(model))


def test_array_and_generator_parameters_survive(noisy, clean, tmp_path, rng):
    init, state = rng.normal(size=(4, 3, 3)), np.random.RandomState(0)
    model = AnalysisOperatorLearner(
        np.int64(4), filter_size=3, init=init, max_iter=2, random_state=state
    )
    model.fit(noisy, clean).save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert_array_equal(
        loaded.fit(noisy, clean).components_, model.fit(noisy, clean).components_
    )


@pytest.mark.parametrize("name", ["analysis", "synthesis", "tv"])
def test_version_1_files_still_give_their_results(name):
    with np.load(FIXTURES / "v1_results.npz") as results:
        restored = load(FIXTURES / f"v1_{name}.npz").transform(results["input"])
        assert_allclose(restored, results[name], atol=0.01)


@pytest.mark.parametrize("name", MODELS)
def test_later_files_still_give_their_results_and_can_be_saved_again(name, tmp_path):
    model, (version, kind) = load(FIXTURES / f"{name}.npz"), name.split("_", 1)
    model.set_params(noise_level=LEVELS_THEN.get(name, model.noise_level))
    tol = 1e-6 if hasattr(model, "n_stages") else 1e-5  # early stages stop sooner
    model.set_params(inner_tol=tol, inner_max_iter=50_000).save(tmp_path / "again")
    with np.load(FIXTURES / f"{version}_results.npz") as results:
        image, expected = results[f"{kind}_input"], results[kind]
    if hasattr(model, "feature_names_in_"):
        image = pd.DataFrame(image, columns=model.feature_names_in_)
    assert_allclose(load(tmp_path / "again").transform(image), expected, atol=0.02)


def test_an_old_fine_tuned_model_can_be_fitted_again(noisy, clean):
    model = load(FIXTURES / "v2_fine_tuned.npz")
    assert model.n_iter_ == len(model.loss_curve_) == 10
    assert model.set_params(max_iter=1).fit(noisy, clean).penalty_ == "log"


def cuts(path, target):
    """Write each copy of a file in which one array is shorter along one axis."""
    with np.load(path) as archive:
        arrays = dict(archive)
    for name, array in arrays.items():
        for axis in np.flatnonzero(array.shape):
            np.savez(target, **arrays | {name: np.delete(array, -1, axis)})
            yield name, axis


@pytest.mark.parametrize("name", MODELS)
def test_a_file_with_an_array_cut_short_is_refused(name, tmp_path):
    load(FIXTURES / f"{name}.npz").save(tmp_path / "whole")
    for _ in cuts(tmp_path / "whole", tmp_path / "cut.npz"):
        with pytest.raises(ValueError, match="damaged"):
            load(tmp_path / "cut.npz")


@pytest.mark.parametrize("name", ["v2_guided_color", "v2_guided_volume", "v2_fine_tuned"])
def test_an_old_file_which_lists_no_shapes_is_checked_for_sense(name, tmp_path):
    for _ in cuts(FIXTURES / f"{name}.npz", tmp_path / "cut.npz"):
        with pytest.raises(ValueError, match="damaged"):
            load(tmp_path / "cut.npz")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such permissions")
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_saving_over_a_file_keeps_its_permissions(path, mode):
    path.chmod(mode)
    load(path).save(path)
    assert stat.S_IMODE(path.stat().st_mode) == mode


def test_numpy_s_global_generator_is_saved_as_none(noisy, tmp_path):
    TVDenoiser(10, random_state=np.random).fit(noisy).save(tmp_path / "model")
    assert load(tmp_path / "model").random_state is None


def test_every_truncation_and_damage_is_an_error_or_harmless(path, noisy, rng):
    whole, expected = path.read_bytes(), load(path).transform(noisy[0])
    for length in range(0, len(whole), 7):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="truncated"):
            load(path)
    for position in range(0, len(whole), 3):
        damaged = bytearray(whole)
        damaged[position] ^= int(rng.integers(1, 256))
        path.write_bytes(damaged)
        try:
            model = load(path)
        except ValueError:
            continue
        assert_array_equal(model.transform(noisy[0]), expected)


class Trap:
    def __reduce__(self):
        return pytest.fail, ("loading ran code",)


@pytest.mark.parametrize(
    "content", [{"x": np.ones(3)}, {"header": "{}"}, {"header": np.array(Trap())}]
)
def test_foreign_archives_are_refused(content, tmp_path):
    np.savez(tmp_path / "foreign.npz", **content)
    with pytest.raises(ValueError, match="not a model"):
        load(tmp_path / "foreign.npz")


def test_a_newer_file_asks_for_an_upgrade(tmp_path):
    header = json.dumps({"format": "sklearn_bilevel", "version": 99})
    np.savez(tmp_path / "newer.npz", header=header)
    with pytest.raises(ValueError, match=r"version 99.*Upgrade"):
        load(tmp_path / "newer.npz")


def test_a_failed_save_keeps_the_old_file(path, monkeypatch):
    def fail(file, **arrays):
        file.write(b"half")
        raise OSError("disk full")

    before, model = path.read_bytes(), load(path)
    with pytest.raises(NotFittedError):
        TVDenoiser().save(path)
    with pytest.raises(TypeError, match="pickle"):
        type("Mine", (TVDenoiser,), {"__module__": "mine"})(1).fit([np.eye(9)]).save(path)
    monkeypatch.setattr(np, "savez_compressed", fail)
    with pytest.raises(OSError, match="disk full"):
        model.save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]
