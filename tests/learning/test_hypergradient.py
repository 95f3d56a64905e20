from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_bilevel.images.containers import Layout
from sklearn_bilevel.learning.guides import GuideBuilder
from sklearn_bilevel.learning.measured import pose
from sklearn_bilevel.learning.objective import Objective
from sklearn_bilevel.learning.pairs import Pair
from sklearn_bilevel.learning.parameters import Parameters
from sklearn_bilevel.learning.stages import Stages
from sklearn_bilevel.learning.starts import initial_filters
from sklearn_bilevel.model.analysis import AnalysisPrior
from sklearn_bilevel.model.conditions import n_conditions
from sklearn_bilevel.model.model import Calibration, Model
from sklearn_bilevel.model.penalties import L1, LOG
from sklearn_bilevel.model.sensor import Sensor
from sklearn_bilevel.model.synthesis import SynthesisPrior
from sklearn_bilevel.model.total_variation import TotalVariation
from sklearn_bilevel.noise.brightness import N_KNOTS
from sklearn_bilevel.noise.description import Noise
from sklearn_bilevel.noise.spectrum import N_BANDS
from sklearn_bilevel.operators import Blur, Downsample, FourierSampling, Radon
from sklearn_bilevel.solvers.stopping import Stopping

LAYOUTS = {  # the shapes of an image and of a filter
    "grey": ((1, 1, 7, 9), (1, 1, 3, 3)),
    "colour": ((2, 1, 6, 5), (2, 1, 2, 3)),
    "volume": ((1, 4, 3, 5), (1, 2, 2, 2)),
    "smaller than a filter": ((1, 1, 2, 3), (1, 1, 5, 5)),
}


def make_prior(kind, shape, n_scales, rng):
    filters = initial_filters("random", 3, shape, rng)
    if kind == "l1":
        return AnalysisPrior(0.3 * filters, np.ones(3), L1, 0.1, n_scales)
    if kind == "log":
        return AnalysisPrior(filters, rng.uniform(0.2, 0.5, 3), LOG, 0.1, n_scales)
    if kind.startswith("guided"):
        filters = initial_filters("random", 4, shape, rng)
        weights = rng.uniform(0.2, 0.5, 2 if kind == "guided groups" else 4)
        builder = GuideBuilder(shape[0], n_conditions(shape[0]), rng)
        builder.filters(2, np.minimum(shape[1:], 2))
        fine = builder.convolution((3 if shape[1] > 1 else 1, 3, 3), dilation=2)
        builder.down(fine, 3)
        builder.convolution()
        builder.up(fine)
        guide = builder.output(len(weights), has_centre=kind == "guided")
        return AnalysisPrior(filters, weights, LOG, 0.1, n_scales, guide)
    if kind == "synthesis":
        return SynthesisPrior(2 * filters * filters[0, 0].size, 1.2, 0.5, n_scales)
    return TotalVariation(0.6, None, 0.1, np.array([2, 1, 1.5])[shape[1] == 1 :], shape[0])


@pytest.mark.parametrize("instrument", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "kind", ["l1", "log", "guided", "guided groups", "synthesis", "tv"]
)
def test_every_coordinate_matches_finite_differences(kind, layout, instrument, rng):
    """An instrument adds uneven noise, a sensor, a scale, holes and the other loss."""
    image_shape, filter_shape = LAYOUTS[layout]
    sensor, ndim = None, 2 if image_shape[1] == 1 else 3
    prior = make_prior(kind, filter_shape, 2 if instrument else 1, rng)
    targets = rng.normal(size=(2, *image_shape))
    noisy, levels = targets + rng.normal(size=targets.shape), np.ones(image_shape[0])
    noise = Noise.white(levels)
    if instrument:
        knots = np.outer(levels, np.linspace(-1, 1, N_KNOTS))
        sensor = Sensor.initial(knots, np.exp(knots / 2), ndim)
        spectra = rng.uniform(0.5, 2, noise.spectra.shape)
        noise = replace(noise, knots=knots, spreads=np.exp(knots), spectra=spectra)
        noisy[0, 0, 0, 1, 1] = targets[1, 0, 0, 1, 2] = np.nan
    model = Model(prior, sensor, Calibration(1.0, levels), Layout(None, 0, ndim))
    pairs = [Pair(model.observe(noisy, noise), targets)]
    assert_matches_finite_differences(model, pairs, 0.5 if instrument else 1, rng)


@pytest.mark.parametrize("name", ["blur", "volume", "downsample", "fourier", "radon"])
@pytest.mark.parametrize("kind", ["l1", "guided", "tv"])
def test_the_hypergradient_through_an_operator(kind, name, rng):
    """The blur has an unknown border, a hole, and correlated photon noise."""
    (_, *shape), filter_shape = LAYOUTS["volume" if name == "volume" else "grey"]
    image = rng.normal(size=shape if name == "volume" else shape[1:]).cumsum(axis=0)
    operator = {
        "blur": Blur((7, 9), np.ones((2, 3)) / 6),
        "volume": Blur((4, 3, 5), np.ones((2, 2, 1)) / 4, "wrap"),
        "downsample": Downsample((7, 9), (1, 3)),
        "fourier": FourierSampling(np.indices((7, 9))[0] % 2 == 0),
        "radon": Radon((7, 9), [0, 50, 110]),
    }[name]
    data = operator.forward(image) + 0.6 * rng.normal(size=operator.data_shape)
    noise = Noise.white(np.array([0.6]))
    if name == "blur":
        knots, spectra = (
            np.linspace(-1, 1, N_KNOTS)[None],
            rng.uniform(0.5, 2, (1, N_BANDS)),
        )
        noise = replace(noise, knots=knots, spreads=np.exp(knots), spectra=spectra)
        data[2, 3] = np.nan
    prior = make_prior(kind, filter_shape, 1, rng)
    model = Model(
        prior, None, Calibration(1.0, np.ones(1)), Layout(spatial_ndim=image.ndim)
    )
    pairs = Stages(lambda: pose(operator, data, image, noise, 1), 1).next_batch()
    assert_matches_finite_differences(model, pairs, 0.5, rng, n_directions=8)


def assert_matches_finite_differences(model, pairs, exponent, rng, n_directions=None):
    parameters = Parameters(model)
    tight = Stopping(1e-12, 2000)
    objective = Objective(parameters, exponent, tight, tight)
    theta = parameters.initial + 0.05 * rng.normal(size=parameters.initial.shape)

    _, gradient, _, unconverged = objective(theta, pairs)
    directions = np.eye(len(theta))
    if n_directions or model.guide:  # too many to try one by one: mix each few at random
        parts = np.array_split(directions, min(n_directions or 30, len(theta)))
        directions = np.array([rng.normal(size=len(part)) @ part for part in parts])
    expected = [
        (objective(theta + step, pairs).loss - objective(theta - step, pairs).loss) / 2e-5
        for step in 1e-5 * directions
    ]
    assert unconverged == 0
    assert np.abs(expected).max() > 1e-3
    assert_allclose(directions @ gradient, expected, rtol=1e-4, atol=1e-6)
