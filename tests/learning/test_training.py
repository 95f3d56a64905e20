import _thread
import itertools
import signal
import threading

import numba
import numpy as np
import pytest
from numba.extending import overload
from numpy.testing import assert_allclose, assert_array_equal
from skimage import data
from sklearn.exceptions import ConvergenceWarning

from sklearn_bilevel import (
    AnalysisOperatorLearner,
    SynthesisDictionaryLearner,
    TVDenoiser,
    add_noise,
)
from sklearn_bilevel.kernels import clock
from sklearn_bilevel.learning.pairs import TrainingSet
from sklearn_bilevel.noise.description import Noise
from sklearn_bilevel.pairs.targets import Targets

LEARNERS = {
    "l1": AnalysisOperatorLearner,
    "log": lambda **params: AnalysisOperatorLearner(penalty="log", **params),
    "synthesis": SynthesisDictionaryLearner,
}


@pytest.fixture(params=LEARNERS)
def learner(request):
    small = {"n_components": 24, "filter_size": 5, "random_state": 0}
    return lambda **params: LEARNERS[request.param](**small | params)


@pytest.fixture(scope="module")
def photographs():
    """Training pairs, then test pairs from other parts of the same pictures."""
    pictures = [data.camera(), data.coins(), data.astronaut()[..., 1]]
    train = [picture[30:158, 130:300] for picture in pictures]
    test = [picture[160:288, 130:300] for picture in pictures]
    return add_noise(train, 20, 0), train, add_noise(test, 20, 1), test


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_learning_improves_on_the_start(learner, solver, noisy, clean, photographs):
    start = learner(max_iter=0).fit(noisy, clean)
    model = learner(solver=solver, max_iter=60 if solver == "adam" else 20).fit(
        noisy, clean
    )
    assert model.score(noisy, clean) > start.score(noisy, clean) + 0.2
    assert len(model.loss_curve_) == model.n_iter_ == model.max_iter
    assert_allclose(model.components_.sum(axis=(1, 2)), 0, atol=1e-10)
    if solver == "lbfgs":
        assert np.all(np.diff(model.loss_curve_) < 0)
        error = np.mean((model.transform(noisy) - clean) ** 2) / model.noise_level_**2
        assert_allclose(model.loss_curve_[-1], error, rtol=0.02)


@pytest.mark.parametrize("kind", ["l1", "log"])
def test_analysis_beats_tv_on_other_images_with_or_without_targets(kind, photographs):
    noisy, clean, *test = photographs
    model = LEARNERS[kind](n_components=24, filter_size=5, max_iter=300, random_state=0)
    model.set_params(smoothing=0.001)
    from_pairs = model.fit(noisy, clean).score(*test)
    assert from_pairs > TVDenoiser().fit(noisy, clean).score(*test) + 0.3
    assert model.fit(noisy).score(*test) > from_pairs - 0.4


@pytest.mark.parametrize("supervised", [True, False])
def test_results_do_not_depend_on_n_jobs(make, noisy, clean, supervised):
    targets = clean if supervised else None
    one, three = (make(n_jobs=n).fit(noisy, targets).transform(noisy) for n in (1, 3))
    assert_array_equal(one, three)


def test_warm_start_continues_from_the_fitted_model(learner, noisy, clean):
    model = learner(max_iter=20, warm_start=True).fit(noisy, clean)
    first, score = model.transform(noisy), model.score(noisy, clean)
    model.set_params(max_iter=0).fit(noisy, clean)
    assert_allclose(model.transform(noisy), first, atol=1e-3)
    assert model.set_params(max_iter=20).fit(noisy, clean).score(noisy, clean) > score
    with pytest.raises(ValueError, match="warm_start"):
        model.set_params(n_components=5).fit(noisy, clean)


def test_an_init_array_is_used_as_given(learner, noisy, clean, rng):
    init = rng.normal(size=(24, 5, 5))
    model = learner(init=init, max_iter=0).fit(noisy, clean)
    assert_allclose(model.components_, init - init.mean(axis=(1, 2), keepdims=True))
    assert model.n_iter_ == 0


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_max_time_ends_the_fit(solver, noisy, clean, monkeypatch):
    ticks = itertools.count()  # a clock that gains a second whenever it is read
    monkeypatch.setattr(clock, "monotonic", lambda: next(ticks))
    model = AnalysisOperatorLearner(
        8, smoothing=0.01, solver=solver, max_time=100, max_iter=10**6
    )
    start = clock.working_time()
    assert model.fit(noisy, clean).n_iter_ > 3
    assert 100 <= clock.working_time() - start <= 110
    with pytest.warns(ConvergenceWarning, match="before anything was learned"):
        model.set_params(max_time=0.5).fit(noisy, clean)


def test_compiling_takes_none_of_a_fit_s_time(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(clock, "monotonic", lambda: now[0])

    def slow():
        pass

    @overload(slow)
    def compiling():
        now[0] += 7
        return lambda: None

    start = clock.working_time()
    numba.njit(lambda: slow())()
    assert now[0] >= 7
    now[0] += 2
    assert clock.working_time() - start == pytest.approx(2)


def test_a_default_fit_ends_when_its_arithmetic_is_spent(photographs, monkeypatch):
    monkeypatch.setattr("sklearn_bilevel.learning.training.ADAM_FLOPS", 2e10)
    small, large = (
        AnalysisOperatorLearner(n, filter_size=3, random_state=0).fit(*photographs[:2])
        for n in (8, 16)
    )
    assert 20 < large.n_iter_ < 0.8 * small.n_iter_


def test_the_full_batch_solver_refuses_more_than_it_can_hold(noisy, monkeypatch):
    monkeypatch.setattr("sklearn_bilevel.learning.pairs.MAX_FULL_BATCH", noisy.size - 1)
    with pytest.raises(ValueError, match="solver='adam'"):
        AnalysisOperatorLearner(solver="lbfgs").fit(noisy)


def test_only_verbose_shows_a_bar_with_the_psnr(make, noisy, clean, capsys):
    make().fit(noisy, clean)
    assert capsys.readouterr() == ("", "")
    make(verbose=1).fit(noisy, clean)
    last = capsys.readouterr().err.split("\r")[-1]
    assert "100%" in last
    assert 20 < float(last.split("PSNR")[1].split()[0]) < 35


@pytest.fixture
def ctrl_c_is_heard():
    """A process that a shell starts in the background ignores it."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.mark.usefixtures("ctrl_c_is_heard")
def test_an_interrupt_ends_the_fit_and_keeps_the_last_model(noisy, clean, monkeypatch):
    model = AnalysisOperatorLearner(8, max_iter=2, n_jobs=2).fit(noisy, clean)
    before = model.model_
    steps = itertools.count()
    next_batch = TrainingSet.random_batch

    def interrupting(self):
        if next(steps) == 3:
            threading.Thread(target=_thread.interrupt_main).start()
        return next_batch(self)

    monkeypatch.setattr(TrainingSet, "random_batch", interrupting)
    with pytest.raises(KeyboardInterrupt):
        model.set_params(max_iter=1000).fit(noisy, clean)
    assert next(steps) < 50
    assert model.model_ is before


def training_set(noisy, clean, level, rng):
    noises = [Noise.white(np.array([level]))] * len(noisy)
    model = TVDenoiser(1).fit([np.eye(9)]).model_
    return TrainingSet(noisy, clean and Targets(clean), noises, model, rng)


def test_tiles_cover_every_pixel_once(rng):
    images = [rng.normal(size=(1, 1, *shape)) for shape in [(130, 65), (3, 200)]]
    tiles = training_set(images, [2 * image for image in images], 1.0, rng).tiles()
    seen = np.concatenate([tile.target - tile.seen.f for tile in tiles], axis=None)
    assert_allclose(np.sort(seen), np.sort(np.concatenate(images, axis=None)), atol=1e-12)


def test_recorrupted_pairs_have_unit_noise_that_the_targets_do_not_share(rng):
    pairs = training_set([3 * rng.normal(size=(1, 1, 512, 512))], None, 3.0, rng)
    covariances = [np.cov(t.seen.f.ravel(), t.target.ravel()) for t in pairs.tiles()]
    assert_allclose(np.mean(covariances, 0), np.diag([1, pairs.target_variance]), atol=0.02)
