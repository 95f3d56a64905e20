"""Each operator against its transpose, and against another library."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage, sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator
from skimage import data, transform

from sklearn_bilevel.operators import (
    Blur,
    Downsample,
    FourierSampling,
    Radon,
    check_operator,
)

RNG = np.random.default_rng(0)
MASK = RNG.random((9, 12)) < 0.4
MASK[0, 0] = MASK[4, 6] = True
COILS = RNG.normal(size=(3, 9, 12)) + 1j * RNG.normal(size=(3, 9, 12))
OPERATORS = {
    "blur": Blur((9, 12), RNG.random((4, 3))),
    "periodic blur": Blur((9, 12), RNG.random((5, 2)), "wrap"),
    "PSF larger than the image": Blur((3, 4), RNG.random((11, 14))),
    "volume": Blur((5, 6, 7), RNG.random((3, 1, 4))),
    "channels": Blur((6, 7, 2), RNG.random((3, 4, 2)), channel_axis=-1),
    "binning": Downsample((4, 6, 9), (1, 2, 3)),
    "blurred binning": Downsample((8, 6), 2, RNG.random((3, 3))),
    "Fourier": FourierSampling(MASK),
    "coils": FourierSampling(MASK, True, COILS),
    "Radon": Radon((9, 12), [0, 17, 45, 90, 133.3, -20]),
}


@pytest.mark.parametrize("name", OPERATORS)
def test_the_adjoint_is_the_transpose(name, rng):
    operator = pickle.loads(pickle.dumps(OPERATORS[name]))
    x, y = rng.normal(size=operator.image_shape), rng.normal(size=operator.data_shape)
    y = y + 1j * rng.normal(size=y.shape) if operator.is_complex else y
    left = np.vdot(operator.forward(x), y).real
    assert left == pytest.approx(np.vdot(x, operator.adjoint(y)), rel=1e-11)
    check_operator(operator)

    single = operator.adjoint(operator.forward(x.astype(">f4")))
    assert single.dtype == np.float32
    assert_allclose(single, operator.adjoint(operator.forward(x)), rtol=1e-3, atol=1e-2)


@pytest.mark.parametrize(("boundary", "mode"), [("unknown", "reflect"), ("wrap", "wrap")])
def test_a_blur_is_scipys_convolution(boundary, mode, rng):
    for ndim in rng.integers(2, 4, 20):
        image, psf = (rng.random(rng.integers(*ends, ndim)) for ends in ((4, 12), (1, 8)))
        psf.flat[0] /= 1 + (psf.size > 1)  # never the peak, which looks uncentred
        expected = ndimage.convolve(image, psf, mode=mode)
        assert_allclose(Blur(image.shape, psf, boundary).forward(image), expected)


def test_each_channel_has_its_own_psf(rng):
    image, psfs = rng.random((8, 2, 9)), rng.random((3, 2, 3))
    blurred = Blur(image.shape, psfs, channel_axis=1).forward(image)
    for k in range(2):
        assert_allclose(blurred[:, k], ndimage.convolve(image[:, k], psfs[:, k]))


def test_downsampling_is_the_mean_of_blocks(rng):
    image, psf = rng.random((8, 9)), rng.random((3, 3))
    expected = transform.downscale_local_mean(ndimage.convolve(image, psf), (2, 3))
    assert_allclose(Downsample(image.shape, (2, 3), psf).forward(image), expected)


def test_fourier_sampling_is_numpys(rng):
    image, axes = rng.random(MASK.shape), (1, 2)
    expected = MASK * np.fft.fft2(image, norm="ortho")
    assert_allclose(OPERATORS["Fourier"].forward(image), expected)
    spectra = np.fft.fft2(np.fft.ifftshift(COILS * image, axes), norm="ortho")
    assert_allclose(
        OPERATORS["coils"].forward(image), MASK * np.fft.fftshift(spectra, axes)
    )


@pytest.mark.parametrize("shape", [(64, 64), (51, 51), (40, 63)])
def test_the_radon_transform_is_scikit_images(shape):
    image = ndimage.gaussian_filter(
        data.camera()[100:, 200:][: shape[0], : shape[1]] / 1, 1
    )
    angles = np.arange(0, 180, 7.5)
    expected = transform.radon(image, angles, circle=False)
    error = Radon(shape, angles).forward(image) - expected
    assert np.linalg.norm(error) < 0.005 * np.linalg.norm(expected)


def test_a_wrong_adjoint_is_found(rng):
    matrix = rng.normal(size=(12, 12))
    for right in (matrix, sparse.csr_array(matrix), aslinearoperator(1j * matrix)):
        check_operator(right, (3, 4))
    for factor, back in ((1, matrix), (1.02, matrix.T)):
        wrong = LinearOperator((12, 12), matrix.dot, (factor * back).dot)
        with pytest.raises(ValueError, match="not its transpose"):
            check_operator(wrong, (3, 4))


BELL = np.outer(*[np.hanning(9)] * 2)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Blur((8, 8), np.zeros((3, 3))), "sum well above 0"),
        (lambda: Blur((8, 8), BELL - BELL.mean()), "mostly positive"),
        (lambda: Blur((8, 8), [[1, np.nan]]), "NaN"),
        (lambda: Blur((8, 8), [[1, np.inf]]), "infinity"),
        (lambda: Blur((8, 8), np.fft.ifftshift(BELL)), "fftshift"),
        (lambda: Blur((8, 8, 3), BELL), "set channel_axis"),
        (lambda: Blur((8, 8, 3), np.ones((3, 3, 2)), channel_axis=2), "does not fit"),
        (lambda: Blur(BELL, (8, 8)), "image_shape must be"),
        (lambda: Blur((8, 8), BELL).forward(np.ones((8, 9))), "operator takes"),
        (lambda: Downsample((8, 9), 2), "must divide"),
        (lambda: FourierSampling(BELL > 0.5), "centered=False"),
        (lambda: FourierSampling(BELL), "booleans"),
        (lambda: Radon((4096, 4096), range(720)), "exceed the limit"),
        (lambda: check_operator(np.eye(4)), "needs image_shape"),
        (lambda: check_operator(np.eye(4), (2, 3)), "does not take images"),
    ],
)
def test_nonsense_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize("shape", [(5, 5), (8, 12), (1, 9), (6, 7, 9)])
def test_a_psf_laid_out_for_an_fft_is_refused(shape):
    point = np.zeros(shape)
    point.flat[0] = 1
    with pytest.raises(ValueError, match="fftshift"):
        Blur((16,) * len(shape), ndimage.gaussian_filter(point, 1, mode="wrap"))


@pytest.mark.parametrize("bend", [0, 1, 2])
def test_a_streak_from_corner_to_corner_is_a_psf(bend, rng):
    psf, image = np.zeros((5, 5)), rng.random((9, 9))
    psf[range(5), [0, 1, 2 + bend, 3, 4]] = 0.2
    assert_allclose(Blur(image.shape, psf).forward(image), ndimage.convolve(image, psf))
