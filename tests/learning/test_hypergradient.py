from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_bilevel.energy.penalties import DEAD_ZONE, L1, LOG
from sklearn_bilevel.energy.solvers import Stopping
from sklearn_bilevel.learning.basis import (
    difference_filters,
    initial_filters,
    initial_guide,
)
from sklearn_bilevel.learning.models import Model, SynthesisModel
from sklearn_bilevel.learning.objective import Objective
from sklearn_bilevel.learning.observation import observe
from sklearn_bilevel.learning.pairs import Pair
from sklearn_bilevel.learning.parameters import (
    GUIDE_COORDINATES,
    SENSOR_COORDINATES,
    Logarithm,
    Parameters,
    ZeroMeanFilters,
)
from sklearn_bilevel.learning.sensor import Sensor
from sklearn_bilevel.noise.profile import N_KNOTS, NoiseProfile

LAYOUTS = {  # the shapes of an image and of a filter
    "grey": ((1, 1, 7, 9), (1, 1, 3, 3)),
    "colour": ((2, 1, 6, 5), (2, 1, 2, 3)),
    "volume": ((1, 4, 3, 5), (1, 2, 2, 2)),
    "smaller than a filter": ((1, 1, 2, 3), (1, 1, 5, 5)),
}


def make_model(kind, shape, n_scales, rng):
    filters = initial_filters("random", 3, shape, rng)
    learned = {"filters": ZeroMeanFilters()}
    if kind == "l1":
        return Model(0.3 * filters, np.ones(3), L1, 0.1, n_scales), learned
    if kind == "log":
        model = Model(filters, rng.uniform(0.2, 0.5, 3), LOG, 0.1, n_scales)
        return model, learned | {"weights": Logarithm()}
    if kind.startswith("guided"):
        filters = initial_filters("random", 4, shape, rng)
        weights = rng.uniform(0.2, 0.5, 2 if kind == "guided groups" else 4)
        guide = initial_guide(
            2, 2, len(weights), (shape[0], *np.minimum(shape[1:], 2)), rng
        )
        guide = replace(guide, dilations=np.array([2, 1]))
        model = Model(filters, weights, LOG, 0.1, n_scales, guide=guide)
        return model, learned | {"weights": Logarithm()} | GUIDE_COORDINATES
    if kind == "synthesis":
        prior = (2 * filters, np.ones(3), DEAD_ZONE, 0.5, n_scales)
        return SynthesisModel(*prior, blur=np.array([1.2])), learned | {"blur": Logarithm()}
    differences = difference_filters(shape[0], np.array([2, 1, 1.5])[shape[1] == 1 :])
    return Model(differences, np.array([0.6]), L1, 0.1), {"weights": Logarithm()}


@pytest.mark.parametrize("instrument", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "kind", ["l1", "log", "guided", "guided groups", "synthesis", "tv"]
)
def test_every_coordinate_matches_finite_differences(kind, layout, instrument, rng):
    """An instrument adds a sensor, a second scale, missing pixels and the other loss."""
    image_shape, filter_shape = LAYOUTS[layout]
    model, learned = make_model(kind, filter_shape, 2 if instrument else 1, rng)
    targets = rng.normal(size=(2, *image_shape))
    noisy, levels = targets + rng.normal(size=targets.shape), np.ones(image_shape[0])
    if instrument:
        knots = np.outer(levels, np.linspace(-1, 1, N_KNOTS))
        profile = NoiseProfile(levels, knots, np.exp(knots / 2), False, False)
        sensor = Sensor.initial(profile, 2 if image_shape[1] == 1 else 3)
        model, learned = replace(model, sensor=sensor), learned | SENSOR_COORDINATES
        noisy[0, 0, 0, 1, 1] = targets[1, 0, 0, 1, 2] = np.nan
    pairs = [Pair(observe(noisy, levels, model.sensor), targets)]
    parameters, exponent = Parameters(model, learned), 0.5 if instrument else 1
    tight = Stopping(1e-12, 2000)
    objective = Objective(parameters, exponent, tight, tight)
    theta = parameters.initial + 0.05 * rng.normal(size=parameters.initial.shape)

    _, gradient, _, unconverged = objective(theta, pairs)
    directions = np.eye(len(theta))
    if model.guide is not None:  # too many to try one by one: mix each few at random
        parts = np.array_split(directions, 30)
        directions = np.array([rng.normal(size=len(part)) @ part for part in parts])
    expected = [
        (objective(theta + step, pairs).loss - objective(theta - step, pairs).loss) / 2e-5
        for step in 1e-5 * directions
    ]
    assert unconverged == 0
    assert np.abs(expected).max() > 1e-3
    assert_allclose(directions @ gradient, expected, rtol=1e-4, atol=1e-6)
