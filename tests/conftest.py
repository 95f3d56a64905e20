from copy import deepcopy

import numpy as np
import pytest
from skimage import data
from sklearn.utils import check_random_state

from sklearn_bilevel import (
    AnalysisOperatorLearner,
    SynthesisDictionaryLearner,
    TVDenoiser,
    add_noise,
)

SMALL = {"n_components": 8, "filter_size": 3, "max_iter": 15}
GUIDED = {"penalty": "log", "group_size": 2, "guide_layers": 2, "guide_width": 8}
ESTIMATORS = {
    # So few filters have large norms, and need more smoothing to be as quick to solve.
    "l1": (AnalysisOperatorLearner, SMALL | {"smoothing": 0.003}),
    "log": (AnalysisOperatorLearner, SMALL | {"penalty": "log"}),
    "guided": (AnalysisOperatorLearner, SMALL | GUIDED),
    "synthesis": (SynthesisDictionaryLearner, SMALL),
    "tv": (TVDenoiser, {}),
    "smooth-tv": (TVDenoiser, {"smoothing": 0.1}),
}
FITTED = {}


@pytest.fixture(params=ESTIMATORS)
def make(request):
    """Build each kind of estimator in turn, small enough to fit at once."""
    kind, defaults = ESTIMATORS[request.param]
    return lambda **params: kind(**defaults | {"random_state": 0} | params)


@pytest.fixture
def model(make, noisy, clean):
    """Give each test its own copy of an estimator that is fitted only once."""
    if (key := repr(make())) not in FITTED:
        FITTED[key] = make().fit(noisy, clean)
    return deepcopy(FITTED[key])


@pytest.fixture(autouse=True)
def seeded():
    """Make every test repeatable: ``random_state=None`` draws from this generator."""
    check_random_state(None).seed(0)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def clean():
    camera = data.camera()
    corners = [(100, 200), (150, 260), (300, 230), (130, 150)]
    stack = np.array([camera[y : y + 40, x : x + 50] for y, x in corners], np.float64)
    stack.flags.writeable = False
    return stack


@pytest.fixture(scope="session")
def noisy(clean):
    stack = add_noise(clean, 20, random_state=0)
    stack.flags.writeable = False
    return stack
