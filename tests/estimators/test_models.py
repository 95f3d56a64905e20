"""The learners' results against their documented energies, built from fitted attributes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage, optimize
from sklearn.linear_model import ElasticNet

from sklearn_bilevel import AnalysisOperatorLearner, SynthesisDictionaryLearner

SMALL = {"filter_size": 3, "max_iter": 10, "random_state": 0}


def as_matrix(filters, shape):
    impulses = np.eye(np.prod(shape)).reshape(-1, *shape)
    columns = [[ndimage.correlate(x, kernel) for kernel in filters] for x in impulses]
    return np.reshape(columns, (len(impulses), -1)).T


@pytest.mark.parametrize("penalty", ["l1", "log"])
def test_analysis_minimises_its_energy(penalty, noisy, clean):
    model = AnalysisOperatorLearner(6, penalty=penalty, smoothing=0.05, **SMALL)
    model.fit(noisy, clean).set_params(inner_tol=1e-9)
    image = noisy[0, 10:15, 20:26]
    f = image.ravel() / model.noise_level_
    operator = as_matrix(model.components_, image.shape)

    def energy(u):
        z = (operator @ u).reshape(6, -1)
        values = np.hypot(z, 0.05) if penalty == "l1" else np.log1p(z**2)
        return np.sum((u - f) ** 2) / 2 + model.penalty_weights_ @ values.sum(axis=1)

    expected = optimize.minimize(energy, f, jac="3-point", tol=1e-9).x
    assert_allclose(
        model.transform(image).ravel(), expected * model.noise_level_, atol=1e-3
    )


def test_the_synthesis_dual_matches_a_primal_solve(noisy, clean):
    model = SynthesisDictionaryLearner(6, **SMALL).fit(noisy, clean)
    model.set_params(inner_tol=1e-9)
    model.blur_ = 2.5  # wide enough for SciPy's sampled Gaussian to be the continuous one
    image, level, ridge = noisy[1, 10:20, 20:31], model.noise_level_, model.smoothing
    smooth = ndimage.gaussian_filter(image, model.blur_, truncate=8)
    dictionary = as_matrix(model.components_, image.shape).T / 9
    primal = ElasticNet(
        alpha=(1 + ridge) / image.size,
        l1_ratio=1 / (1 + ridge),
        fit_intercept=False,
        tol=1e-13,
        max_iter=10**5,
    )
    codes = level * primal.fit(dictionary, (image - smooth).ravel() / level).coef_

    assert 0.01 < np.mean(codes != 0) < 0.5
    assert_allclose(model.sparse_code(image), codes.reshape(6, *image.shape), atol=1e-4)
    restored = smooth + (dictionary @ codes).reshape(image.shape)
    assert_allclose(model.transform(image), restored, atol=1e-4)


def test_synthesis_keeps_low_frequencies(noisy, clean):
    model = SynthesisDictionaryLearner(6, **SMALL).fit(noisy, clean)
    wave = np.tile(500 + 100 * np.cos(np.pi * (np.arange(100) + 0.5) / 100), (20, 1))
    assert_allclose(model.transform(wave), wave, atol=0.5)


def test_codes_come_in_the_container_of_the_images(noisy, clean):
    model = SynthesisDictionaryLearner(6, **SMALL).fit(noisy, clean)
    codes = model.sparse_code(noisy.astype(np.float32))
    assert (codes.shape, codes.dtype) == ((4, 6, 40, 50), np.float32)
    listed = model.sparse_code([noisy[0], noisy[1, :9, :7]])
    assert [maps.shape for maps in listed] == [(6, 40, 50), (6, 9, 7)]
    assert not model.set_params(noise_level="auto").sparse_code(np.ones((9, 9))).any()
