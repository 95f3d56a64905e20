import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal

from sklearn_bilevel.kernels import filter_bank as fb
from sklearn_bilevel.kernels.maps import Maps


def random_case(seed, dtype=np.float64):
    """Any channels, depth and filter size, with images often smaller than a filter."""
    rng = np.random.default_rng(seed)
    channels = rng.integers(1, 4)
    images = rng.normal(size=(2, channels, *rng.integers(1, [4, 12, 40])))
    filters = rng.normal(size=(rng.integers(1, 20), channels, *rng.integers(1, [4, 8, 8])))
    return images.astype(dtype), filters, int(rng.integers(1, 4))


def reference_responses(image, filters, n_scales):
    maps = []
    for index, taps in enumerate(filters):
        step, sizes = 2 ** (index * n_scales // len(filters)), taps.shape[1:]
        dilated = np.zeros((len(taps), *(step * (k - 1) + 1 for k in sizes)))
        dilated[:, ::step, ::step, ::step] = taps
        margins = [(0, 0)] + [((k - 1) // 2 * step, k // 2 * step) for k in sizes]
        maps.append(
            signal.correlate(np.pad(image, margins, "symmetric"), dilated, "valid")[0]
        )
    return np.array(maps)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("seed", range(20))
def test_responses_match_scipy(seed, dtype):
    images, filters, n_scales = random_case(seed, dtype)
    expected = [reference_responses(x.astype(float), filters, n_scales) for x in images]
    maps = fb.analyze(filters, images, n_scales).to_array()
    assert_allclose(maps, expected, atol=2000 * np.finfo(dtype).eps)


@numba.njit(_nrt=False)
def synthesize(bank, codes, image):
    for block in range(len(codes)):
        for i, p in np.ndindex(bank.z.shape):
            bank.z[i, p] = codes[block, i, p]
        fb.synthesize_block(bank, block)
    fb.fold(bank, image)


@pytest.mark.parametrize("seed", range(20))
def test_synthesis_is_the_adjoint_of_analysis(seed, rng):
    images, filters, n_scales = random_case(seed)
    bank = fb.make_bank(filters, images, n_scales)
    responses = fb.analyze(filters, images, n_scales).values[0]
    codes = rng.normal(size=responses.shape)  # also in lanes that are not pixels
    back = np.zeros(images[0].size)
    synthesize(bank, codes, back)
    assert_allclose(np.vdot(images[0], back), np.vdot(responses, codes), rtol=1e-10)


@pytest.mark.parametrize("seed", range(10))
def test_filter_gradient_is_the_adjoint_in_the_filters(seed, rng):
    images, filters, n_scales = random_case(seed)
    maps = rng.normal(size=(2, len(filters), *images.shape[2:]))
    gradient = fb.filter_gradient(filters.shape, Maps.from_array(maps), images, n_scales)
    other = rng.normal(size=filters.shape)
    responses = [reference_responses(x, other, n_scales) for x in images]
    expected = np.vdot(maps, responses)
    assert_allclose(np.vdot(gradient, other), expected, rtol=1e-10)


def test_filters_of_one_channel_are_divided_between_the_channels(rng):
    images, filters = rng.normal(size=(1, 3, 2, 7, 11)), rng.normal(size=(6, 1, 2, 3, 3))
    expected = [
        reference_responses(channel[None], own, 1)
        for channel, own in zip(images[0], np.split(filters, 3), strict=True)
    ]
    assert_allclose(fb.analyze(filters, images).to_array()[0], np.vstack(expected))


@pytest.mark.parametrize("shape", [(4, 2, 1, 3, 3), (4, 1, 1, 3, 3), (3, 4, 1, 3, 3)])
def test_filters_for_other_channels_never_reach_a_kernel(shape):
    with pytest.raises(ValueError, match="do not fit"):
        fb.analyze(np.ones(shape), np.ones((1, 3, 1, 5, 5)))
