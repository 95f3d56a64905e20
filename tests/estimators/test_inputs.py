"""Data as users hold it gives the result of clean data, or an error that says why."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skimage import data
from skimage.io import ImageCollection
from sklearn.exceptions import ConvergenceWarning

from sklearn_bilevel import AnalysisOperatorLearner, TVDenoiser, add_noise


def test_dtype_byte_order_and_layout_do_not_matter(make, noisy, clean, tmp_path):
    noisy, clean = np.clip(noisy / 2, 0, 127).round(), clean // 2
    expected = make(max_iter=4).fit(noisy, clean).transform(noisy)

    def mapped(stack):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.npy"
        np.save(path, stack)
        return np.load(path, mmap_mode="r")

    dtypes = ["u1", "i1", ">u2", "i8", "u8", "f2", "f4", ">f4", ">f8", "g", "O"]
    forms = [lambda stack, dtype=dtype: stack.astype(dtype) for dtype in dtypes]
    forms += [
        np.asfortranarray,
        np.ma.asarray,
        np.ndarray.tolist,
        mapped,
        lambda stack: stack[:, ::-1].copy()[:, ::-1],
        lambda stack: np.repeat(stack, 2, axis=2)[..., ::2],
    ]
    for form in forms:
        X, y = form(noisy), form(clean)
        restored = np.asarray(make(max_iter=4).fit(X, y).transform(X))
        is_single = np.asarray(X).dtype.type is np.float32
        assert restored.dtype == (np.float32 if is_single else np.float64)
        assert_allclose(restored, expected, atol=1e-4)
        assert_array_equal(X, noisy)
        assert_array_equal(y, clean)


@pytest.mark.parametrize("supervised", [True, False])
def test_scale_and_offset_carry_through(make, noisy, clean, supervised):
    def run(X, y):
        y = y if supervised else None
        model = make().fit(X, y)
        return model.transform(X), model.score(X, y)

    expected, expected_score = run(noisy, clean)
    for scale, offset in [(1e-300, 0), (1e300, 0), (1 / 255, -0.5), (1, 1e9), (3, -2e4)]:
        restored, score = run(scale * noisy + offset, scale * clean + offset)
        # Adam magnifies a change in the last bit into a different, equally good model.
        assert np.std((restored - offset) / scale - expected) < 1
        assert np.mean((restored - offset) / scale - expected) == pytest.approx(0, abs=0.1)
        assert score == pytest.approx(expected_score, abs=0.05 if supervised else 0.3)


@pytest.mark.parametrize("seed", range(5))
def test_one_model_is_equivariant_to_scale_and_offset(model, noisy, seed):
    rng = np.random.default_rng(seed)
    scale = rng.choice([-1, 1]) * 10 ** rng.uniform(-200, 200)
    if getattr(model, "guide_", None):  # a guide tells bright details from dark ones
        scale = abs(scale)
    offset = scale * 10 ** rng.uniform(0, 9)
    expected = model.set_params(inner_tol=1e-4).transform(noisy[0])
    model.set_params(noise_level=abs(scale) * model.noise_level_)
    restored = model.transform(scale * noisy[0] + offset)
    assert_allclose((restored - offset) / scale, expected, atol=0.01)


@pytest.mark.parametrize("kind", [AnalysisOperatorLearner, TVDenoiser])
def test_noise_far_below_the_contrast_is_still_removed(kind, rng):
    clean = np.repeat([[0.0, 1e7]], 30, axis=0).repeat(60, axis=1)
    noisy = clean + rng.normal(size=clean.shape)
    model = kind(max_iter=0, noise_level=1).fit([noisy])
    alone = model.transform(noisy[:, :60])[:, :30]
    assert np.std(alone) < 0.8
    assert np.std(model.transform(noisy)[:, :30] - alone) < 0.02


@pytest.mark.parametrize("shape", [(1, 1), (1, 2), (5, 1), (2, 2), (3, 4), (1, 70)])
def test_tiny_images(make, model, shape, rng):
    image = 100 + 20 * rng.normal(size=shape)
    restored = model.transform(image)
    assert restored.shape == shape
    assert restored.mean() == pytest.approx(image.mean(), abs=0.01)
    assert restored.std() < image.std() or image.size == 1
    for targets in (None, [np.full(shape, 100)]):
        assert np.isfinite(make(max_iter=4).fit([image], targets).transform(image)).all()


@pytest.mark.parametrize("noise_level", [None, "auto", 0, 3])
def test_a_constant_image_stays_as_it_is(make, noise_level):
    flat = np.full((2, 40, 40), 7.25)
    assert_allclose(make(noise_level=noise_level).fit_transform(flat), flat)


def test_a_folder_of_images_of_any_sizes_is_read_like_a_list(noisy, tmp_path):
    images = [noisy[0], noisy[1, :30]]
    for index, image in enumerate(images):
        np.save(tmp_path / str(index), image)
    folder = ImageCollection(str(tmp_path / "*.npy"), load_func=np.load)
    restored = TVDenoiser(10).fit_transform(folder)
    assert isinstance(restored, list)
    assert all(
        map(np.array_equal, restored, TVDenoiser(10).fit_transform(images), strict=True)
    )


def test_containers_come_back_as_they_went_in(model, noisy):
    stack = model.transform(noisy)
    assert_array_equal(model.transform(noisy[2]), stack[2])
    assert_array_equal(model.predict(noisy), stack)
    ragged = [noisy[0], noisy[1, :9, :30].astype(np.float32)]
    for container in (list, tuple, lambda items: np.fromiter(items, object)):
        restored = model.transform(container(ragged))
        assert type(restored) is type(container(ragged))
        assert_array_equal(restored[0], stack[0])
        assert (restored[1].shape, restored[1].dtype) == ((9, 30), np.float32)


def test_flattened_images_match_the_stack(make, model, noisy, clean):
    expected = model.transform(noisy).reshape(4, -1)
    table = pd.DataFrame(noisy.reshape(4, -1), index=list("abcd")).add_prefix("p")
    for targets in (clean, clean.reshape(4, -1), pd.DataFrame(clean.reshape(4, -1))):
        restored = make(image_shape=(-1, 50)).fit(table, targets).transform(table)
        pd.testing.assert_frame_equal(
            restored, pd.DataFrame(expected, table.index, table.columns)
        )


def test_the_channel_axis_may_be_anywhere(make):
    clean = data.astronaut()[100:140, 200:250]
    noisy = add_noise(clean, 20, random_state=0)
    expected = make(channel_axis=-1).fit([noisy], [clean]).transform(noisy)
    assert np.std(expected - clean) < 14
    for axis in (0, 1):
        X, y = (np.moveaxis(image, -1, axis)[None] for image in (noisy, clean))
        restored = make(channel_axis=axis).fit(X, y).transform(X)
        assert_allclose(np.moveaxis(restored[0], axis, -1), expected, atol=1e-6)


def test_volumes_are_smoothed_across_slices(make, clean):
    volume = np.repeat(clean[:1, :24, :24], 10, axis=0)
    noisy = add_noise(volume, 20, random_state=0)
    by_slice = make().fit(noisy, volume).transform(noisy)
    jointly = make(spatial_ndim=3, max_iter=40).fit([noisy], [volume]).transform(noisy)
    assert np.std(jointly - volume) < 0.9 * np.std(by_slice - volume)


def spoiled(stack, value):
    stack = stack.copy()
    stack[1, 2, 3] = value
    return stack


BAD_DATA = {
    r"\[image\].*image_shape=": lambda X, y: (X[0], y[0]),
    "looks like colour: set channel_axis": lambda X, y: (X[..., :3], None),
    "Set channel_axis": lambda X, y: ([X[..., :3]], None),
    "a stack of images has 3 axes": lambda X, y: (X[None], None),
    "X contains .*infinity": lambda X, y: (spoiled(X, np.inf), y),
    "y contains .*infinity": lambda X, y: (X, spoiled(y, -np.inf)),
    "no pixel that is measured": lambda X, y: (np.nan * X, y),
    "Complex": lambda X, y: (X * 1j, y),
    "X is empty": lambda X, y: ([], None),
    r"X\[1\] is empty": lambda X, y: ([X[0], X[1, :0]], None),
    "holds 4 image.* holds 3": lambda X, y: (X, y[:3]),
    "holds 4 image.* holds 1": lambda X, y: (X, y[0]),
    r"\(40, 50\) in X but \(50, 40\)": lambda X, y: (X, y.transpose(0, 2, 1)),
    "neither clean images nor a label": lambda X, y: (X, y.ravel()),
    "identical": lambda X, y: (y, y),
    "Were they swapped": lambda X, y: (y, X),
}


@pytest.mark.parametrize("message", BAD_DATA)
def test_bad_data_raises_and_leaves_the_model_alone(message, noisy, clean):
    model = AnalysisOperatorLearner(4, max_iter=2).fit(noisy, clean)
    before = dict(vars(model))
    with pytest.raises(ValueError, match=message):
        model.fit(*BAD_DATA[message](noisy, clean))
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[name] is before[name] for name in before)


@pytest.mark.parametrize("factor", [1 / 255, 1 / 16, 16, 257])
def test_other_units_after_fit_need_a_noise_level(model, noisy, factor):
    expected = model.transform(noisy)
    with pytest.raises(ValueError, match=r"other units.*noise_level"):
        model.transform(factor * noisy)
    model.set_params(noise_level=factor * model.noise_level_)
    assert_allclose(model.transform(factor * noisy) / factor, expected, atol=0.05)


BAD_PARAMETERS = {
    "noise_level": [-1, np.nan, np.inf, "high"],
    "smoothing": [-0.1, None],
    "image_shape": [(5,), (-1, -1), (0, 4), (2.5, 4), 8],
    "channel_axis": [3, 0.5],
    "spatial_ndim": [1, "2"],
    "max_iter": [-1, 2.5],
    "tol": [-1],
    "inner_max_iter": [0],
    "inner_tol": [0],
    "n_jobs": [0, 1.5],
    "noise_model": ["poisson"],
    "n_scales": [0, 5],
    "spacing": [(1,), (1, 0), 2],
    "n_components": [0, True, 10**9],
    "filter_size": [0, 1, 2.5, 10**5, (3, 3, 3), (1, 1)],
    "solver": ["sgd"],
    "init": ["zeros", np.ones((2, 2)), np.ones((8, 3, 3))],
    "max_time": [0],
    "penalty": ["l2", ["l1"]],
    "weight": [-1, None],
}


def test_bad_parameters_are_named(make, noisy, clean):
    for name in BAD_PARAMETERS.keys() & make().get_params().keys():
        for value in BAD_PARAMETERS[name]:
            with pytest.raises(ValueError, match=name):
                make(**{name: value}).fit(noisy, clean)


def test_filters_past_the_limits_are_refused_before_any_is_made(rng):
    model = AnalysisOperatorLearner(filter_size=31, spatial_ndim=3)
    with pytest.raises(ValueError, match="exceed the limits"):
        model.fit(rng.normal(size=(1, 8, 8, 8)))


def test_a_solve_that_does_not_converge_warns(make, model, noisy, clean):
    with pytest.warns(ConvergenceWarning, match="inner_max_iter=1 "):
        model.set_params(inner_max_iter=1).transform(noisy)
    with pytest.warns(ConvergenceWarning, match="training patches"):
        make(inner_max_iter=1).fit(noisy, clean)
