import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, optimize, sparse
from scipy.sparse.linalg import LinearOperator
from skimage import data, transform
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

from sklearn_bilevel import Reconstructor, add_noise, load
from sklearn_bilevel.images.arrays import rms
from sklearn_bilevel.model.inversion import begin
from sklearn_bilevel.noise.description import Noise
from sklearn_bilevel.operators import Blur, Downsample, FourierSampling, Radon
from sklearn_bilevel.operators.foreign import as_operator
from sklearn_bilevel.simulation.optics import sampled_lines

SHAPE, ANGLES = (40, 40), np.arange(0, 180, 12)
IMAGES = np.array([data.camera()[y : y + 40, 230:270] for y in (100, 140, 180, 300)]) / 255
OPERATORS = {
    "blur": Blur(SHAPE, np.eye(5) / 5),
    "downsample": Downsample(SHAPE, 2),
    "fourier": FourierSampling(sampled_lines(np.random.default_rng(0), SHAPE, 2.5)),
    "radon": Radon(SHAPE, ANGLES),
}
LEVELS = {"blur": 0.02, "downsample": 0.02, "fourier": 0.02, "radon": 0.2}
RADON = OPERATORS["radon"]


def measured(name, images=IMAGES):
    clean = np.array(list(map(OPERATORS[name].forward, images)))
    noisy = add_noise(clean.real, LEVELS[name], 0)
    return (
        noisy + 1j * add_noise(clean.imag, LEVELS[name], 1) if name == "fourier" else noisy
    )


SINOGRAMS = measured("radon")


@pytest.mark.parametrize("name", OPERATORS)
def test_the_learned_prior_beats_tv(name):
    X, operator = measured(name), OPERATORS[name]
    learned, tv = (
        Reconstructor(operator, prior=prior, noise_level=LEVELS[name], n_stages=3).fit(X)
        for prior in ("learned", "tv")
    )
    assert learned.score(X, IMAGES) > tv.score(X, IMAGES) + 0.3
    blind = (
        learned.score(X, IMAGES),
        learned.set_params(noise_level="auto").score(X, IMAGES),
    )
    assert blind[1] > blind[0] - 0.7


@pytest.mark.parametrize("prior", ["learned", "paper-analysis", "tv"])
def test_every_prior_beats_filtered_back_projection(prior):
    model = Reconstructor(RADON, prior=prior, noise_level=0.2).fit(SINOGRAMS)
    theirs = transform.iradon(SINOGRAMS[0], ANGLES, 40, "hann", circle=False)
    assert rms(model.transform(SINOGRAMS[0]) - IMAGES[0]) < 0.6 * rms(theirs - IMAGES[0])


def test_tv_finds_the_minimiser_that_scipy_does(rng):
    image, level = IMAGES[0, :12, :10], 0.02
    matrix = rng.normal(size=(70, image.size)) / 8
    y = matrix @ image.ravel() + level * rng.standard_normal(70)
    y[3], options = np.nan, {"image_shape": image.shape, "noise_level": level}
    model = Reconstructor(matrix, prior="tv", smoothing=0.1, inner_tol=1e-6, **options)
    restored = model.fit([y]).transform(y)

    unit = level * begin(as_operator(matrix, image.shape), y, Noise.white([level]))[0].unit

    def energy(flat):
        u = flat.reshape(image.shape) / unit
        steps = [np.diff(u, axis=k, append=u.take([-1], k)) for k in range(2)]
        prior = np.sqrt(steps[0] ** 2 + steps[1] ** 2 + 0.1**2).sum()
        misfit = np.nansum((matrix @ flat - y) ** 2) / level**2 / 2
        return misfit + model.model_.prior.relative_weight * prior

    expected = optimize.minimize(energy, image.ravel(), method="BFGS").x
    assert_allclose(restored.ravel(), expected, atol=1e-4)


@pytest.mark.parametrize("prior", ["learned", "tv"])
def test_learning_through_the_operator_helps_on_new_images(prior, rng):
    """Flat squares of two values are simpler than either prior expects."""
    images = np.kron(rng.random((12, 5, 5)) < 0.5, np.ones((8, 8)))
    X, operator = measured("blur", images), OPERATORS["blur"]
    model = Reconstructor(operator, prior=prior, n_stages=2, max_iter=12, random_state=0)
    before = model.set_params(noise_level=0.02).fit(X[:9]).score(X[9:], images[9:])
    assert model.fit(X[:9], images[:9]).score(X[9:], images[9:]) > before + 0.3
    assert model.n_iter_ == len(model.loss_curve_) == 12


@pytest.mark.parametrize("name", ["fourier", "radon"])
def test_pairs_show_the_level_and_must_fit_each_other(name):
    model, X = Reconstructor(OPERATORS[name], max_iter=0), measured(name)
    assert np.isnan(model.fit(X).noise_level_)
    assert model.fit(X, IMAGES).noise_level_ == pytest.approx(LEVELS[name], rel=0.05)
    for wrong in (255 * IMAGES, IMAGES[[0, 3, 2, 1]]):
        with pytest.raises(ValueError, match="does not explain its measurement"):
            model.fit(X, wrong)
    assert model.noise_level_ == pytest.approx(LEVELS[name], rel=0.05)


def test_a_search_finds_the_level():
    grid = {"noise_level": [0.02, 0.2, 2], "smoothing": [0.05, 5]}
    search = GridSearchCV(Reconstructor(RADON, prior="tv", max_iter=0), grid, cv=2)
    assert search.fit(SINOGRAMS, IMAGES).best_params_ == {
        "noise_level": 0.2,
        "smoothing": 0.05,
    }


@pytest.mark.parametrize("prior", ["learned", "tv"])
@pytest.mark.parametrize("name", OPERATORS)
def test_it_clones_pickles_and_saves(name, prior, tmp_path):
    X, options = measured(name)[:1], {"n_stages": 1, "max_iter": 1, "random_state": 0}
    model = Reconstructor(OPERATORS[name], prior=prior, **options).fit(X, IMAGES[:1])
    model.save(tmp_path / "model")
    copies = load(tmp_path / "model"), pickle.loads(pickle.dumps(model))
    expected = model.transform(X)
    for copy in (*copies, clone(model).fit(X, IMAGES[:1])):
        assert_array_equal(copy.transform(X), expected)


def test_a_linear_operator_gives_what_ours_does(tmp_path):
    own = LinearOperator(
        (SINOGRAMS[0].size, IMAGES[0].size),
        lambda x: RADON.forward(x.reshape(SHAPE)).ravel(),
        lambda y: RADON.adjoint(y.reshape(RADON.data_shape)).ravel(),
    )
    options = {"noise_level": 0.2, "n_stages": 2, "image_shape": SHAPE}
    theirs, ours = (Reconstructor(H, **options).fit(SINOGRAMS) for H in (own, RADON))
    assert_allclose(theirs.transform(SINOGRAMS), ours.transform(SINOGRAMS), atol=1e-5)
    with pytest.raises(TypeError, match="Use pickle"):
        theirs.save(tmp_path / "model")
    with pytest.raises(ValueError, match="Set noise_level"):
        theirs.set_params(noise_level="auto").transform(SINOGRAMS)


def test_a_sparse_matrix_that_drops_pixels_inpaints(rng):
    kept = np.flatnonzero(rng.random(IMAGES[0].size) < 0.4)
    matrix = sparse.eye_array(IMAGES[0].size, format="csr")[kept]
    y = add_noise(matrix @ IMAGES[0].ravel(), 0.01, 0)
    restored = (
        Reconstructor(matrix, image_shape=SHAPE, noise_level=0.01).fit([y]).transform(y)
    )
    sums, counts = (
        ndimage.gaussian_filter((own @ matrix).reshape(SHAPE), 0.8)
        for own in (y, 1 + 0 * y)
    )
    assert rms(restored - IMAGES[0]) < 0.9 * rms(sums / counts - IMAGES[0])


def test_containers_and_precision_are_kept():
    model = Reconstructor(RADON, noise_level=0.2, n_stages=1)
    with pytest.raises(NotFittedError):
        model.transform(SINOGRAMS)
    stack = model.fit(SINOGRAMS).transform(SINOGRAMS)
    assert stack.shape == IMAGES.shape
    assert_array_equal(model.transform(SINOGRAMS.reshape(4, -1)), stack)
    assert_array_equal(model.transform(SINOGRAMS[1]), stack[1])
    listed = model.set_params(n_jobs=2).transform(list(SINOGRAMS.astype(">f4")))
    assert isinstance(listed, list)
    assert listed[0].dtype == np.float32
    assert_allclose(listed, stack, atol=1e-3)
    with pytest.raises(ValueError, match=r"X\[0\] has shape \(15, 57\)"):
        model.transform([SINOGRAMS[0].T])
