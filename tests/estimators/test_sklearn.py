import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from skimage import data
from skimage.metrics import peak_signal_noise_ratio
from sklearn.datasets import load_digits
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

from sklearn_bilevel import (
    AnalysisOperatorLearner,
    SynthesisDictionaryLearner,
    TVDenoiser,
    add_noise,
)


@pytest.mark.parametrize(
    "estimator",
    [
        AnalysisOperatorLearner(image_shape=(1, -1)),
        AnalysisOperatorLearner(image_shape=(1, -1), penalty="log", max_iter=3),
        SynthesisDictionaryLearner(image_shape=(1, -1), max_iter=3),
        TVDenoiser(image_shape=(1, -1)),
    ],
    ids=repr,
)
def test_check_estimator(estimator):
    results = check_estimator(estimator, on_skip=None)
    skipped = {r["check_name"] for r in results if r["status"] != "passed"}
    assert skipped <= {"check_array_api_input"}
    assert len(results) > 40


@pytest.mark.parametrize("supervised", [True, False])
def test_grid_search_finds_the_true_noise_level(make, noisy, clean, supervised):
    grid = {"smoothing": [0.01, 0.1], "noise_level": [5, 20, 80]}
    search = GridSearchCV(make(), grid, cv=2, n_jobs=2, error_score="raise")
    search.fit(noisy, clean if supervised else None)
    assert search.best_params_["noise_level"] == 20
    n_distinct = len(np.unique(search.cv_results_["mean_test_score"]))
    assert n_distinct == (3 if getattr(make(), "penalty", None) == "log" else 6)


def test_noise_level_acts_the_same_before_and_after_fit(make, noisy, clean):
    model = make().fit(noisy, clean)
    assert model.noise_level_ == pytest.approx(np.sqrt(np.mean((noisy - clean) ** 2)))
    results = [model.set_params(noise_level=n).transform(noisy) for n in (10, 20, 40)]
    assert np.all(np.diff([np.std(result - noisy) for result in results]) > 0)
    assert_array_equal(make(noise_level=40).fit(noisy, clean).transform(noisy), results[2])


def test_auto_follows_each_image_s_noise(make, clean):
    levels = [5, 40, 10, 20]
    noisy = [add_noise(x, level, level) for x, level in zip(clean, levels, strict=True)]
    fixed, auto = (
        make(noise_level=n, noise_model="white").fit(noisy, clean) for n in (None, "auto")
    )
    assert auto.score(noisy, clean) > fixed.score(noisy, clean) + 0.5


def test_score_is_the_mean_psnr(noisy, clean):
    model = TVDenoiser().fit(noisy, clean)
    each = [
        peak_signal_noise_ratio(target, restored, data_range=255)
        for target, restored in zip(clean, model.transform(noisy), strict=True)
    ]
    assert model.score(noisy, clean, data_range=255) == pytest.approx(np.mean(each))
    expected = np.average(each, weights=[1, 0, 2, 5]) + 20 * np.log10(np.ptp(clean) / 255)
    assert model.score(noisy, clean, [1, 0, 2, 5]) == pytest.approx(expected)


def test_score_without_clean_images_is_near_the_true_one(make, noisy, clean):
    model, image = make().fit(noisy, clean), data.camera()[50:350, 100:400]
    X = add_noise(image, 20, random_state=1)
    for noise_level in (10, 40, 20):
        expected = model.set_params(noise_level=noise_level).score(X, image, data_range=255)
        assert model.score(X, data_range=255) == pytest.approx(expected, abs=0.5)
    assert model.score(X) == pytest.approx(model.score(X, image), abs=0.8)


def test_scorers_see_images(noisy, clean):
    scorer = make_scorer(lambda y, restored: np.std(y - restored), greater_is_better=False)
    scores = cross_val_score(TVDenoiser(), noisy, clean, scoring=scorer, cv=2)
    assert np.all((scores > -14) & (scores < 0))


def test_score_refuses_weights_of_the_wrong_length(noisy, clean):
    with pytest.raises(ValueError, match="sample_weight"):
        TVDenoiser(10).fit(noisy).score(noisy, clean, [1, 2])


def test_labels_are_not_targets(noisy):
    expected = TVDenoiser(random_state=0).fit(noisy).weight_
    for labels in ([0, 1, 1, 0], list("abab"), np.eye(4), np.arange(4)[:, None]):
        assert TVDenoiser(random_state=0).fit(noisy, labels).weight_ == expected


@pytest.fixture(scope="module")
def digits():
    clean, labels = (array[:600] for array in load_digits(return_X_y=True))
    return add_noise(clean, 4, random_state=0), clean, labels


def test_a_pipeline_into_a_classifier(digits):
    noisy, clean, labels = digits
    denoiser = AnalysisOperatorLearner(
        16, penalty="log", filter_size=5, image_shape=(8, 8), max_iter=150, random_state=0
    )
    # A tree sees single pixels, so it gains by denoising; a linear model would not.
    tree = DecisionTreeClassifier(random_state=0)
    pipeline = Pipeline([("denoise", denoiser), ("classify", tree)])
    alone = cross_val_score(tree, noisy, labels, cv=3).mean()
    unsupervised = cross_val_score(pipeline, noisy, labels, cv=3).mean()
    params = {"denoise__clean": clean}
    prefixed = cross_val_score(pipeline, noisy, labels, cv=3, params=params).mean()
    with sklearn.config_context(enable_metadata_routing=True):
        routed = cross_val_score(pipeline, noisy, labels, cv=3, params={"clean": clean})
    assert routed.mean() == prefixed != unsupervised
    assert prefixed > alone + 0.02
    assert unsupervised > alone


def test_after_a_scaler_the_targets_are_scaled_too(digits):
    noisy, clean, _ = digits
    pipeline = make_pipeline(StandardScaler(), TVDenoiser(image_shape=(8, 8))).fit(
        noisy, clean
    )
    scaled = pipeline[0].transform(clean)
    assert np.std(pipeline.transform(noisy) - scaled) < 0.9 * pipeline[1].noise_level_


def test_a_stack_passes_through_a_pipeline(noisy, clean):
    pipeline = make_pipeline(FunctionTransformer(), TVDenoiser()).fit(noisy, clean)
    assert_allclose(pipeline.predict(noisy), TVDenoiser().fit_transform(noisy, clean))


def test_pandas_output_is_for_flattened_images_only(noisy):
    flat = TVDenoiser(10, image_shape=(40, 50)).set_output(transform="pandas")
    assert isinstance(flat.fit_transform(noisy.reshape(4, -1)), pd.DataFrame)
    with sklearn.config_context(transform_output="pandas"):
        assert TVDenoiser(10).fit_transform(noisy).shape == noisy.shape


def test_a_pickled_model_gives_the_same_result(make, noisy, clean):
    model = make().fit(noisy, clean)
    assert_array_equal(
        pickle.loads(pickle.dumps(model)).predict(noisy), model.predict(noisy)
    )
