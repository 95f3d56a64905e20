"""The guide against its definition, written out with SciPy."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage

from sklearn_bilevel.model.guide import Guide
from sklearn_bilevel.model.layers import Layer


def random_guide(depth, rng):
    def layer(kind, level, source, shape, skip=None, dilation=1, rectified=True):
        weights = rng.normal(0, 1.4 / np.sqrt(np.prod(shape[1:])), shape)
        weights -= weights.mean(axis=(2, 3, 4), keepdims=True) * (kind == "filters")
        terms = rng.normal(0, 0.2, (shape[0], 3)), rng.normal(0, 0.2, (shape[0], 2))
        return Layer(kind, level, source, skip, rectified, dilation, weights, *terms)

    layers = [
        layer("filters", 0, None, (9, 2, depth, 5, 3)),
        layer("convolution", 0, 0, (9, 9, depth, 3, 3), skip=0, dilation=2),
        layer("down", 1, 1, (19, 9, 1, 2, 2)),
        layer("convolution", 1, 2, (5, 19, 1, 3, 3)),
        layer("convolution", 1, 3, (5, 5, depth, 1, 1)),
        layer("up", 0, 4, (9, 5, 1, 2, 2), skip=1),
        layer("convolution", 0, 5, (4, 9, 1, 1, 1), rectified=False),
    ]
    return Guide(layers, has_centre=True)


def correlated(kernels, inputs, mode):
    def one(own):
        return sum(
            ndimage.correlate(x, k, mode=mode) for x, k in zip(inputs, own, strict=True)
        )

    return np.array(list(map(one, kernels)))


def reference_advice(guide, image, noise, conditions):
    outputs = []
    for layer in guide.layers:
        w = layer.weights
        x = outputs[layer.source or 0] if outputs else image
        step = layer.dilation
        if layer.kind == "filters":
            y = correlated(w, image, "reflect") / noise
        elif layer.kind == "convolution":
            kernels = np.zeros((*w.shape[:2], *((n - 1) * step + 1 for n in w.shape[2:])))
            kernels[..., ::step, ::step, ::step] = w
            y = correlated(kernels, x, "constant")
        elif layer.kind == "down":
            x = np.pad(x, [(0, 0), (0, 0), (0, x.shape[2] % 2), (0, x.shape[3] % 2)])
            squares = x.reshape(*x.shape[:2], -1, 2, x.shape[3] // 2, 2)
            y = np.einsum("oiab,izyaxb->ozyx", w[:, :, 0], squares)
        else:
            y = np.einsum("oiab,izyx->ozyaxb", w[:, :, 0], x)
            y = y.reshape(*y.shape[:2], 2 * x.shape[2], -1)[
                ..., : image.shape[2], : image.shape[3]
            ]
        y = y + (0 if layer.skip is None else outputs[layer.skip])
        y = ((y.T + layer.biases @ [1, *conditions]) * np.exp(layer.gains @ conditions)).T
        outputs.append(y.clip(0) if layer.rectified else y)
    s, m = np.split(outputs[-1], 2)
    return np.vstack([1 / (1 + s**2), 2 * noise * m / np.hypot(2, m)])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "shape", [(1, 1, 1), (1, 3, 3), (1, 7, 16), (1, 21, 41), (4, 5, 6)]
)
def test_weights_and_centre_match_scipy(shape, dtype, rng):
    guide = random_guide(1 if shape[0] == 1 else 3, rng)
    images, noise = rng.normal(size=(2, 2, *shape)), rng.uniform(0.5, 2, (2, 1, *shape))
    conditions = rng.normal(size=(2, 2))
    expected = [
        reference_advice(guide, *own) for own in zip(images, noise, conditions, strict=True)
    ]
    weights, centre, _ = guide.advise(images.astype(dtype), noise, conditions)
    found, tol = np.hstack([weights.to_array(), centre]), 1000 * np.finfo(dtype).eps
    assert_allclose(found, expected, atol=tol, rtol=tol)


def test_no_pixel_beyond_the_reach_changes_a_weight(rng):
    guide, distances = random_guide(1, rng), []
    for column in (20, 21):
        images = np.tile(rng.normal(size=(2, 1, 8, 42)), (2, 1, 1, 1, 1))
        images[1, ..., column] += 10
        before, after = guide.advise(images).weights.to_array()
        changed = np.abs(after - before).max(axis=(0, 1, 2)) > 1e-9
        distances.append(np.abs(np.flatnonzero(changed) - column).max())
    assert guide.reach[2] - 2 <= max(distances) <= guide.reach[2]


@pytest.mark.parametrize(
    "change", [{"source": 4}, {"source": 2}, {"skip": 2}, {"level": 1}, {"source": None}]
)
def test_a_layer_that_does_not_fit_the_graph_is_refused(change, rng):
    first, second, *rest = random_guide(1, rng).layers
    with pytest.raises(ValueError, match="Layer 1 of the guide does not fit"):
        Guide((first, replace(second, **change), *rest))
