"""What parameters and fitted attributes can change once a model is fitted."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage import data

from sklearn_bilevel import (
    AnalysisOperatorLearner,
    SynthesisDictionaryLearner,
    TVDenoiser,
    add_noise,
    load,
    load_pretrained,
)

ACTING = {"noise_level", "n_jobs", "inner_tol", "inner_max_iter"}
OTHER_VALUES = {
    "batch_size": 2,
    "channel_axis": 0,
    "filter_size": 5,
    "group_size": 4,
    "guide_layers": 1,
    "guide_width": 4,
    "image_shape": (3, 3, 5),
    "init": "random",
    "learning_rate": 0.1,
    "max_iter": 10,
    "max_time": 1,
    "n_components": 4,
    "n_scales": 2,
    "noise_model": "white",
    "penalty": "l1",
    "random_state": 1,
    "smoothing": 0.7,
    "solver": "lbfgs",
    "spacing": (1, 3),
    "spatial_ndim": 3,
    "tol": 0.1,
    "verbose": 1,
    "warm_start": True,
    "weight": 3,
}


def check_only_documented_parameters_act(model, image, path):
    expected = model.transform(image)
    for name in sorted(model.get_params().keys() - ACTING):
        model.set_params(**{name: OTHER_VALUES[name]})
        assert_array_equal(model.transform(image), expected, err_msg=name)
    model.save(path)
    assert_array_equal(load(path).transform(image), expected)


def test_no_other_parameter_changes_a_fitted_model(make, tmp_path):
    clean = data.astronaut()[100:124, 200:226]
    noisy = add_noise(clean, 20)
    model = make(channel_axis=-1, max_iter=2).fit([noisy], [clean])
    check_only_documented_parameters_act(model, noisy, tmp_path / "model")


def test_no_other_parameter_changes_a_pretrained_model(rng, tmp_path):
    noise = ndimage.gaussian_filter(rng.normal(size=(128, 128)), 0.9)
    image = data.moon()[:128, 150:278] + 50 * noise
    check_only_documented_parameters_act(
        load_pretrained("gray-fast"), image, tmp_path / "m"
    )


def test_a_late_image_shape_is_refused_rather_than_taking_a_table_for_an_image(noisy):
    model = load_pretrained("gray-fast").set_params(image_shape=(40, 50))
    with pytest.raises(ValueError, match="image_shape was set after fit"):
        model.transform(noisy.reshape(4, -1))


@pytest.mark.parametrize("kind", [AnalysisOperatorLearner, SynthesisDictionaryLearner])
def test_assigned_filters_act_as_an_init_array_does(kind, noisy, clean, rng):
    params = {"n_components": 8, "filter_size": 3, "smoothing": 0.1, "max_iter": 0}
    model = kind(**params).fit(noisy, clean)
    filters = model.components_ * rng.uniform(0.5, 1.5, model.components_.shape)
    before, model.components_ = model.transform(noisy), filters
    expected = kind(init=filters, **params).fit(noisy, clean).transform(noisy)
    assert_allclose(model.transform(noisy), expected, atol=1e-3)
    assert np.std(expected - before) > 0.1


@pytest.mark.parametrize("name", ["paper-analysis", "paper-synthesis"])
def test_a_model_with_two_filters_fewer_denoises_nearly_as_well(name, noisy, clean):
    model = load_pretrained(name, noise_level=20)
    whole, model.components_ = model.score(noisy, clean), model.components_[:96]
    assert model.score(noisy, clean) != whole
    assert model.score(noisy, clean) == pytest.approx(whole, abs=0.2)


def cut(record, name):
    return replace(record, **{name: getattr(record, name)[:-1]})


def fewer_outputs(guide):
    *layers, last = guide.layers
    arrays = {name: getattr(last, name)[:-1] for name in ("weights", "biases", "gains")}
    return replace(guide, layers=(*layers, replace(last, **arrays)))


MISFITS = {
    "fewer filters": ("components_", lambda m: m.components_[:-2]),
    "one filter's taps": ("components_", lambda m: m.components_[0]),
    "NaN filters": ("components_", lambda m: np.nan * m.components_),
    "fewer weights": ("penalty_weights_", lambda m: m.penalty_weights_[::2]),
    "negative weights": ("penalty_weights_", lambda m: -m.penalty_weights_),
    "no scales": ("n_scales_", lambda m: 0),
    "more channels": ("channel_scales_", lambda m: np.ones(3)),
    "another guide": ("guide_", lambda m: load_pretrained("color").guide_),
    "no guide": ("guide_", lambda m: "guide"),
    "a cut guide": ("guide_", lambda m: replace(m.guide_, layers=m.guide_.layers[1:])),
    "a guide with fewer outputs": ("guide_", lambda m: fewer_outputs(m.guide_)),
    "a cut sensor": ("sensor_", lambda m: cut(m.sensor_, "shifts")),
    "a cut layer": ("guide_", lambda m: cut(m.guide_.layers[1], "weights")),
    "an unknown penalty": ("penalty_", lambda m: "l2"),
}


@pytest.mark.parametrize("misfit", MISFITS)
def test_an_attribute_that_does_not_fit_is_refused_and_loses_nothing(misfit, noisy, clean):
    model = AnalysisOperatorLearner(init="gray-fast", noise_model="sensor", max_iter=1)
    expected, (name, value) = model.fit(noisy, clean).transform(noisy[0]), MISFITS[misfit]
    with pytest.raises(ValueError, match=r"must|need|not fit"):
        setattr(model, name, value(model))
    assert_array_equal(model.transform(noisy[0]), expected)


def test_other_attributes_can_be_assigned(noisy, clean):
    model = TVDenoiser().fit(noisy, clean)
    model.noise_level_, model.relative_weight_ = 20.0, 0.5
    expected = TVDenoiser(10, noise_level=20).fit_transform(noisy)
    assert model.weight_ == 10
    assert_array_equal(model.transform(noisy), expected)


def test_arrays_cannot_be_changed_in_place_or_through_the_source():
    model = load_pretrained("gray-fast")
    source = model.components_ = model.components_.copy()
    source[:] = 0
    assert model.components_.any()
    for own in (model, pickle.loads(pickle.dumps(model))):
        with pytest.raises(ValueError, match="read-only"):
            own.components_[0] = 0
