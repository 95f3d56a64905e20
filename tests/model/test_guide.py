"""The guide against its definition, written out with SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage

from sklearn_bilevel.model.guide import Guide


def reference_weights(guide, image):
    def layer(kernels, inputs, mode):
        return np.array(
            [
                sum(map(lambda x, k: ndimage.correlate(x, k, mode=mode), inputs, own))
                for own in kernels
            ]
        )

    hidden = layer(guide.filters, image, "reflect").clip(0)
    taps = [3 if size > 1 else 1 for size in guide.filters.shape[2:]]
    for matrix, step in zip(guide.layers, guide.dilations, strict=True):
        kernels = np.zeros((len(matrix), len(matrix), *((n - 1) * step + 1 for n in taps)))
        kernels[..., ::step, ::step, ::step] = matrix[:, :-1].reshape(
            len(matrix), -1, *taps
        )
        hidden = (layer(kernels, hidden, "constant").T + matrix[:, -1]).T.clip(0)
    signal = (hidden.T @ guide.output[:, :-1].T + guide.output[:, -1]).T
    return 1 / (1 + signal**2)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "shape", [(1, 3, 3), (1, 7, 16), (1, 5, 32), (1, 9, 41), (4, 5, 6)]
)
def test_weights_match_scipy(shape, dtype, rng):
    width, size = 9, (1 if shape[0] == 1 else 3, 3, 3)
    guide = Guide(
        rng.normal(0, 0.3, (width, 2, *size)),
        rng.normal(0, 0.1, (3, width, np.prod(size) * width + 1)),
        np.array([1, 4, 2]),
        rng.normal(size=(5, width + 1)),
    )
    images = rng.normal(size=(2, 2, *shape))
    expected = [reference_weights(guide, image) for image in images]
    found = guide.weights(images.astype(dtype))[0].to_array()
    assert_allclose(found, expected, atol=200 * np.finfo(dtype).eps)
