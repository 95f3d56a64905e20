import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_bilevel.energy.energy import Stopping
from sklearn_bilevel.energy.penalties import DeadZone, Log, SmoothL1, SmoothLength
from sklearn_bilevel.learning.basis import difference_filters, initial_filters
from sklearn_bilevel.learning.models import Model, SynthesisModel
from sklearn_bilevel.learning.objective import Objective
from sklearn_bilevel.learning.pairs import Pair
from sklearn_bilevel.learning.parameters import Logarithm, Parameters, ZeroMeanFilters

LAYOUTS = {  # the shapes of an image and of a filter
    "grey": ((1, 1, 7, 9), (1, 1, 3, 3)),
    "colour": ((2, 1, 6, 5), (2, 1, 2, 3)),
    "volume": ((1, 4, 3, 5), (1, 2, 2, 2)),
    "smaller than a filter": ((1, 1, 2, 3), (1, 1, 5, 5)),
}


def make_parameters(kind, shape, rng):
    filters, learned = (
        initial_filters("random", 3, shape, rng),
        {"filters": ZeroMeanFilters()},
    )
    if kind == "l1":
        return Parameters(Model(0.3 * filters, np.ones(3), SmoothL1, 0.1), learned)
    if kind == "log":
        model = Model(filters, rng.uniform(0.2, 0.5, 3), Log, 0.1)
        return Parameters(model, learned | {"weights": Logarithm()})
    if kind == "synthesis":
        model = SynthesisModel(2 * filters, np.ones(1), DeadZone, 0.5, np.array([1.2]))
        return Parameters(model, learned | {"blur": Logarithm()})
    differences = difference_filters(shape[0], 2 if shape[1] == 1 else 3)
    model = Model(differences, np.array([0.6]), SmoothLength, 0.1)
    return Parameters(model, {"weights": Logarithm()})


@pytest.mark.parametrize("exponent", [1, 0.5])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kind", ["l1", "log", "synthesis", "tv"])
def test_every_coordinate_matches_finite_differences(kind, layout, exponent, rng):
    image_shape, filter_shape = LAYOUTS[layout]
    parameters = make_parameters(kind, filter_shape, rng)
    targets = rng.normal(size=(2, *image_shape))
    pairs = [Pair(target + rng.normal(size=image_shape), target) for target in targets]
    tight = Stopping(1e-12, 2000)
    objective = Objective(parameters, exponent, tight, tight)
    theta = parameters.initial + 0.05 * rng.normal(size=parameters.initial.shape)

    gradient = objective(theta, pairs).gradient
    expected = [
        (objective(theta + step, pairs).loss - objective(theta - step, pairs).loss) / 2e-5
        for step in 1e-5 * np.eye(len(theta))
    ]
    assert objective.n_unconverged == 0
    assert np.abs(expected).max() > 1e-3
    assert_allclose(gradient, expected, rtol=1e-4, atol=1e-6)
