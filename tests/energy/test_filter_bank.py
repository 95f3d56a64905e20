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
    image = rng.normal(size=(channels, *rng.integers(1, [4, 12, 40])))
    filters = rng.normal(size=(rng.integers(1, 20), channels, *rng.integers(1, [4, 8, 8])))
    return image.astype(dtype), filters, int(rng.integers(1, 4))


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
    image, filters, n_scales = random_case(seed, dtype)
    maps = fb.as_maps(
        fb.analyze(fb.make_bank(filters, image, n_scales), image.ravel()), image.shape
    )
    expected = reference_responses(image.astype(float), filters, n_scales)
    assert_allclose(maps, expected, atol=2000 * np.finfo(dtype).eps)


@pytest.mark.parametrize("seed", range(20))
def test_synthesis_is_the_adjoint_of_analysis(seed, rng):
    image, filters, n_scales = random_case(seed)
    bank = fb.make_bank(filters, image, n_scales)
    responses = fb.analyze(bank, image.ravel())
    codes = rng.normal(size=responses.shape)  # also in lanes that are not pixels
    padded, back = fb.new_padded(bank), np.zeros(image.size)
    for block, z in enumerate(codes):
        fb.synthesize_block(bank, block, z, padded)
    fb.fold(bank.grid, padded, back)
    assert_allclose(np.vdot(image, back), np.vdot(responses, codes), rtol=1e-10)


@pytest.mark.parametrize("seed", range(10))
def test_filter_gradient_is_the_adjoint_in_the_filters(seed, rng):
    image, filters, n_scales = random_case(seed)
    responses = reference_responses(image, filters, n_scales)
    maps = rng.normal(size=responses.shape)
    gradient = fb.filter_gradient(maps, image, filters.shape, n_scales)
    assert_allclose(np.vdot(gradient, filters), np.vdot(maps, responses), rtol=1e-10)


def test_kernels_are_right_on_a_cpu_with_narrow_vectors():
    tests = ["-q", "-p", "no:cacheprovider", __file__, "-k", "scipy or analysis"]
    run = subprocess.run(
        [sys.executable, "-m", "pytest", *tests],
        env=os.environ | {"NUMBA_CPU_NAME": "generic"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout
