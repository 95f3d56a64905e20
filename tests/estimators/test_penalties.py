import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from sklearn_bilevel import AnalysisOperatorLearner, Penalty, check_penalty
from sklearn_bilevel.energy.penalties import DEAD_ZONE, L1, LOG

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
        AnalysisOperatorLearner(penalty=penalty, inner_tol=1e-4, **SMALL).fit(noisy, clean)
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
