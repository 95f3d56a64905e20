import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn.exceptions import NotFittedError

from sklearn_bilevel import AnalysisOperatorLearner, TVDenoiser, load

FIXTURES = Path(__file__).parents[1] / "storage" / "saved"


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
    for name in ("sensor_", "guide_"):
        if getattr(model, name, None):
            assert_equal(vars(vars(loaded).pop(name)), vars(vars(model).pop(name)))
    assert_equal(vars(loaded), vars(model))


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
