"""The energy against its definition, written out with explicit matrices."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage, optimize

from sklearn_bilevel.kernels.maps import Maps
from sklearn_bilevel.kernels.metric import Metric
from sklearn_bilevel.model.energy import Energy, Linearization
from sklearn_bilevel.model.penalties import DEAD_ZONE, L1, LOG
from sklearn_bilevel.solvers.stopping import Stopping

EPS = 0.3
SHAPE = (1, 1, 1, 5, 6)
PENALTIES = {
    "l1": (L1, lambda r: np.sqrt(r**2 + EPS**2)),
    "log": (LOG, lambda r: np.log1p(r**2)),
    "dead zone": (DEAD_ZONE, lambda r: np.maximum(r - 1, 0) ** 2 / (2 * EPS)),
}


@pytest.fixture(params=product(PENALTIES, [4, 2], ["uniform", "local"]), ids=str)
def problem(request, rng):
    name, n_groups, weighting = request.param
    penalty, function = PENALTIES[name]
    filters = 0.3 * rng.normal(size=(4, 1, 1, 3, 3))
    energy = Energy(filters, rng.uniform(0.3, 0.6, n_groups), penalty, EPS)
    f, weights = 2 * rng.normal(size=SHAPE), energy.weights[:, None]
    if weighting == "local":
        local = rng.uniform(0.2, 1, (1, n_groups, *SHAPE[2:]))
        energy = replace(energy, local=Maps.from_array(local))
        weights = weights * local.reshape(n_groups, -1)

    def value(x):
        z = np.array([ndimage.correlate(x.reshape(5, 6), k) for k in filters[:, 0, 0]])
        lengths = np.linalg.norm(z.reshape(n_groups, -1, x.size), axis=1)
        return np.sum((x - f.ravel()) ** 2) / 2 + np.sum(weights * function(lengths))

    return energy, f, value


def test_minimizer_matches_scipy(problem):
    energy, f, value = problem
    expected = optimize.minimize(value, f.ravel(), jac="3-point", tol=1e-9).x
    solution = energy.minimize(f, f, Stopping(1e-10, 1000))
    assert solution.converged
    assert solution.x.dtype == np.float64
    assert_allclose(solution.x.ravel(), expected, atol=1e-5)


def test_a_metric_matches_its_explicit_matrix(problem, rng):
    energy, f, value = problem
    gains, kernel = rng.uniform(0.7, 1.5, SHAPE), 0.1 * rng.normal(size=(3, 3))
    gains[..., 2, 3], kernel[1, 1] = 0, 1
    b = 0.1 * gains * rng.normal(size=SHAPE)

    def weighted(x):
        d = x.reshape(SHAPE) - f
        white = ndimage.correlate((gains * d)[0, 0, 0], kernel)
        return value(x) + (np.sum(white**2) - np.sum(d**2)) / 2 - b.ravel() @ x

    energy = replace(energy, metric=Metric(gains, kernel.reshape(1, 1, 1, 3, 3)))
    x = energy.minimize(f, f, Stopping(1e-10, 1000), b).x.ravel()
    slopes = [weighted(x + step) - weighted(x - step) for step in 1e-5 * np.eye(x.size)]
    assert_allclose(np.divide(slopes, 2e-5), 0, atol=1e-5)


def test_coarse_solve_is_float32_and_within_its_tolerance(problem):
    energy, f, _ = problem
    exact = energy.minimize(f, f, Stopping(1e-10, 1000)).x
    coarse = energy.minimize(f, f, Stopping(0.01, 1000)).x
    assert coarse.dtype == np.float32
    assert np.sqrt(np.mean((coarse - exact) ** 2)) < 0.01


def test_inverse_hessian_is_the_minimizer_s_sensitivity_to_the_data(problem, rng):
    energy, f, _ = problem
    tight, change = Stopping(1e-12, 1000), rng.normal(size=SHAPE)
    x, above, below = (
        energy.minimize(f + step * change, f, tight).x for step in (0, 1e-5, -1e-5)
    )
    v = Linearization(energy, x).solve(change, rng.normal(size=SHAPE), tight)
    assert v.converged
    assert_allclose(v.x, (above - below) / 2e-5, atol=1e-5)


def test_running_out_of_iterations_is_reported(problem):
    energy, f, _ = problem
    assert energy.minimize(f, f, Stopping(1e-10, 3))[1:] == (3, False)


@pytest.mark.parametrize(
    "change",
    [
        {"weights": np.ones(3)},
        {"local": Maps.from_array(np.ones((1, 4, 1, 5, 5)))},
        {"metric": Metric(np.ones((1, 1, 1, 5, 5)))},
        {"filters": np.ones((4, 2, 1, 3, 3))},
    ],
)
def test_a_wrong_shape_never_reaches_a_kernel(change):
    energy = replace(Energy(np.ones((4, 1, 1, 3, 3)), np.ones(4), LOG, EPS), **change)
    with pytest.raises(ValueError, match=r"do not (fit|make)"):
        energy.lay_out(np.ones(SHAPE))
