import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal

from sklearn_bilevel.energy import filter_bank as fb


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
    blocks = fb.analyze(fb.make_bank(filters, images, n_scales), images)
    expected = [reference_responses(x.astype(float), filters, n_scales) for x in images]
    maps = fb.as_maps(blocks, images.shape[2:])
    assert_allclose(maps, expected, atol=2000 * np.finfo(dtype).eps)


@pytest.mark.parametrize("seed", range(20))
def test_synthesis_is_the_adjoint_of_analysis(seed, rng):
    images, filters, n_scales = random_case(seed)
    bank = fb.make_bank(filters, images, n_scales)
    responses = fb.analyze(bank, images)[0]
    codes = rng.normal(size=responses.shape)  # also in lanes that are not pixels
    back = np.zeros(images[0].size)
    for block, z in enumerate(codes):
        bank.z[:] = z
        fb.synthesize_block(bank, block)
    fb.fold(bank, back)
    assert_allclose(np.vdot(images[0], back), np.vdot(responses, codes), rtol=1e-10)


@pytest.mark.parametrize("seed", range(10))
def test_filter_gradient_is_the_adjoint_in_the_filters(seed, rng):
    images, filters, n_scales = random_case(seed)
    bank = fb.make_bank(filters, images, n_scales)
    blocks = fb.analyze(bank, rng.normal(size=images.shape))
    gradient = fb.as_filters(fb.filter_gradient(bank, blocks, images), filters.shape)
    other = rng.normal(size=filters.shape)
    responses = [reference_responses(x, other, n_scales) for x in images]
    expected = np.vdot(fb.as_maps(blocks, images.shape[2:]), responses)
    assert_allclose(np.vdot(gradient, other), expected, rtol=1e-10)


def test_kernels_are_right_on_a_cpu_with_narrow_vectors():
    tests = ["-q", "-p", "no:cacheprovider", __file__, "-k", "scipy or adjoint"]
    run = subprocess.run(
        [sys.executable, "-m", "pytest", *tests],
        env=os.environ | {"NUMBA_CPU_NAME": "generic"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout
