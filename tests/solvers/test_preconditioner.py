"""The change of variables that the solvers move in."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from skimage import data

from sklearn_bilevel import add_noise, load_pretrained
from sklearn_bilevel.model import energy
from sklearn_bilevel.solvers import smooth
from sklearn_bilevel.solvers.preconditioner import (
    from_image,
    gain_for_tints,
    make_preconditioner,
    to_image,
)


@pytest.mark.parametrize("n_channels", [1, 2, 3])
def test_gradients_change_variables_by_the_adjoint_of_steps(n_channels, rng):
    images = np.zeros((1, n_channels, 1, 6, 7), np.float32)
    stiffness = rng.uniform(0, 30, (1, 1, 1, 6, 7)).astype(np.float32)
    preconditioner = make_preconditioner(images, stiffness, 0.4)
    step, slope, move, gradient = rng.standard_normal((4, images.size), np.float32)
    to_image(preconditioner, 0, step, move)
    from_image(preconditioner, 0, slope, gradient)
    assert_allclose(slope @ move, gradient @ step, atol=1e-5)


def test_the_tints_gain_is_one_over_the_root_of_their_relative_stiffness():
    filters = np.array([[1, 1], [1, -1]]).reshape(2, 2, 1, 1, 1) / np.sqrt(2)
    assert_allclose(gain_for_tints(filters, np.array([3, 15])), np.sqrt(4 / 16))


def test_the_tints_gain_spares_iterations_and_keeps_the_result(monkeypatch):
    noisy, solutions = add_noise(data.astronaut()[100:196, 200:296], 25, 0), []
    minimize = smooth.minimize

    def recorded(*arguments):
        solutions.append(minimize(*arguments))
        return solutions[-1]

    monkeypatch.setattr(smooth, "minimize", recorded)
    model = load_pretrained("color", noise_level=25)
    restored = model.transform(noisy)
    monkeypatch.setattr(energy, "gain_for_tints", lambda *_: 1.0)
    assert np.std(model.transform(noisy) - restored) < model.inner_tol * 25
    assert solutions[0].n_iter < 0.8 * solutions[1].n_iter
