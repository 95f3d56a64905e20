import pickle
import sys
from dataclasses import replace
from functools import partial

import numba
import numpy as np
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from sklearn_bilevel import AnalysisOperatorLearner, Penalty, check_penalty
from sklearn_bilevel.kernels import formulas

L1, LOG, DEAD_ZONE = (
    Penalty(
        *(getattr(formulas, f"{name}_{part}") for part in ("value", "slope", "curvature"))
    )
    for name in ("l1", "log", "dead_zone")
)
SMALL = {"n_components": 8, "filter_size": 3, "max_iter": 15, "random_state": 0}


def huber_value(z, knee):
    return z**2 / (2 * knee) if abs(z) < knee else abs(z) - knee / 2


def huber_slope(z, knee):
    return z / knee if abs(z) < knee else np.sign(z)


def huber_curvature(z, knee):
    return 1 / knee if abs(z) < knee else 0


HUBER = Penalty(huber_value, huber_slope, huber_curvature)


@pytest.mark.parametrize("penalty", [L1, LOG, DEAD_ZONE, HUBER])
@pytest.mark.parametrize("smoothing", [1e-4, 0.5])
def test_right_derivatives_pass(penalty, smoothing):
    assert check_penalty(penalty, smoothing) is None


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"slope": lambda z, eps: z / (1 + z * z)}, "slope is not the derivative"),
        ({"curvature": lambda z, eps: 2 / (1 + z * z)}, "curvature is not the derivative"),
        ({"value": lambda z, eps: np.log1p(z * z) + z}, "value is not symmetric"),
        ({"slope": lambda z, eps: z / abs(z)}, "slope is not finite"),
        ({"slope": lambda z, eps: np.sign(z)}, "round off its corner"),
    ],
)
def test_faults_are_named_by_the_checker_and_by_fit(change, message, noisy):
    with pytest.raises(ValueError, match=message):
        AnalysisOperatorLearner(penalty=replace(LOG, **change)).fit(noisy)


def test_a_copy_of_the_log_penalty_learns_what_it_does(noisy, clean):
    copy = replace(LOG, slope=lambda z, eps: 2 * z / (1 + z**2))
    own, built_in = (
        AnalysisOperatorLearner(penalty=penalty, inner_tol=1e-5, **SMALL).fit(noisy, clean)
        for penalty in (copy, "log")
    )
    assert_allclose(own.transform(noisy), built_in.transform(noisy), atol=0.05)


def test_an_own_penalty_is_cloned_and_pickled_but_not_saved(noisy, clean, tmp_path):
    model = clone(AnalysisOperatorLearner(penalty=HUBER, smoothing=0.1, **SMALL))
    start = clone(model).set_params(max_iter=0).fit(noisy, clean).score(noisy, clean)
    assert model.fit(noisy, clean).score(noisy, clean) > start + 0.1
    assert_array_equal(
        pickle.loads(pickle.dumps(model)).transform(noisy), model.transform(noisy)
    )
    with pytest.raises(TypeError, match="pickle"):
        model.save(tmp_path / "model")


STRENGTH, TABLE, THIS_MODULE = 1.0, np.ones(1), sys.modules[__name__]


def strength():
    return STRENGTH


def scaled_value(z, eps, factor=1.0):
    return factor * np.log1p(z * z)


def scaled_slope(z, eps, *, factor):
    return factor * 2 * z / (1 + z * z)


def scaled_curvature(factor, z, eps):
    return factor * 2 * (1 - z * z) / (1 + z * z) ** 2


def reading(factor):
    return Penalty(
        lambda z, eps: factor() * np.log1p(z * z),
        lambda z, eps: factor() * 2 * z / (1 + z * z),
        lambda z, eps: factor() * 2 * (1 - z * z) / (1 + z * z) ** 2,
    )


READERS = {
    "a global": Penalty(
        lambda z, eps: STRENGTH * np.log1p(z * z),
        lambda z, eps: STRENGTH * 2 * z / (1 + z * z),
        lambda z, eps: STRENGTH * 2 * (1 - z * z) / (1 + z * z) ** 2,
    ),
    "a helper": reading(strength),
    "a compiled helper": reading(numba.njit(strength)),
    "an array": reading(lambda: TABLE[0]),
    "a module": reading(lambda: THIS_MODULE.STRENGTH),
}


def unlearned(penalty, noisy, factor=1):
    params = SMALL | {"max_iter": 0, "noise_level": 20, "inner_tol": 1e-4}
    model = AnalysisOperatorLearner(penalty=penalty, **params).fit(noisy)
    model.penalty_weights_ = factor * model.penalty_weights_
    return model


@pytest.mark.parametrize("reader", READERS)
def test_a_model_keeps_the_values_that_its_penalty_read_in_fit(reader, noisy, monkeypatch):
    monkeypatch.setattr(THIS_MODULE, "TABLE", np.ones(1))
    first = unlearned(READERS[reader], noisy)
    monkeypatch.setattr(THIS_MODULE, "STRENGTH", 0.1)
    TABLE[0] = 0.1
    second = unlearned(READERS[reader], noisy)
    for model, factor in ((first, 1), (second, 0.1)):
        expected = unlearned("log", noisy, factor).transform(noisy[0])
        assert_allclose(model.transform(noisy[0]), expected, atol=0.05)


def test_a_worker_uses_the_same_values(noisy, monkeypatch):
    model, images = unlearned(READERS["a global"], noisy), [noisy[0], noisy[1].T]
    expected = model.transform(images)
    monkeypatch.setattr(THIS_MODULE, "STRENGTH", 0.1)
    with parallel_config("loky", n_jobs=2):
        assert all(map(np.array_equal, model.transform(images), expected, strict=True))


def test_partial_and_compiled_functions_serve_too(noisy):
    bound = Penalty(
        partial(scaled_value, factor=0.5),
        partial(scaled_slope, factor=0.5),
        partial(scaled_curvature, 0.5),
    )
    compiled = Penalty(*map(numba.njit, vars(LOG).values()))
    for penalty, factor in ((bound, 0.5), (compiled, 1)):
        model = pickle.loads(pickle.dumps(unlearned(penalty, noisy)))
        expected = unlearned("log", noisy, factor).transform(noisy[0])
        assert_allclose(model.transform(noisy[0]), expected, atol=0.05)


@pytest.mark.parametrize("slope", [np.tanh, lambda z: z, lambda z, eps: str(z), 3])
def test_a_function_that_cannot_be_compiled_is_named(slope):
    with pytest.raises(TypeError, match="penalty's slope"):
        check_penalty(replace(LOG, slope=slope))
