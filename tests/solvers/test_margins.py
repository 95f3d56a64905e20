import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import fft, linalg

from sklearn_bilevel.solvers.margins import continued, solve_toeplitz
from sklearn_bilevel.solvers.spectral import roughness


def test_toeplitz_systems_agree_with_scipy(rng):
    columns = fft.ifft(rng.uniform(0.1, 2, (16, 3)), axis=0)[:7]
    right = rng.normal(size=(7, 3)) + 1j * rng.normal(size=(7, 3))
    expected = list(map(linalg.solve_toeplitz, columns.T, right.T, strict=True))
    assert_allclose(solve_toeplitz(columns, right).T, expected)


@pytest.mark.parametrize("axis", range(3))
def test_a_margin_takes_its_likeliest_values(axis, rng):
    values = rng.normal(size=(6, 7, 8))
    window = tuple(slice(2, 5) if k == axis else slice(0, 8) for k in range(3))
    precision = 0.1 + roughness(values.shape).astype(float) ** 2
    points = np.eye(values.size).reshape(-1, *values.shape)
    filtered = precision * fft.rfftn(points, axes=(1, 2, 3))
    matrix = fft.irfftn(filtered, values.shape).reshape(values.size, -1)
    is_free = np.ones(values.shape, bool)
    is_free[window] = False
    rows = matrix[is_free.ravel()]
    expected = linalg.solve(
        rows[:, is_free.ravel()], -rows[:, ~is_free.ravel()] @ values[~is_free]
    )

    result = continued(values, precision, window)
    assert_allclose(result[is_free], expected, atol=1e-9)
    assert_array_equal(result[window], values[window])
