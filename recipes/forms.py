"""The forms of the guided models, with the numbers that their training starts from."""

from dataclasses import replace

import numpy as np

from sklearn_bilevel.images.containers import Layout
from sklearn_bilevel.learning.guides import GuideBuilder
from sklearn_bilevel.learning.starts import initial_filters, usual_share
from sklearn_bilevel.model.analysis import AnalysisPrior
from sklearn_bilevel.model.conditions import n_conditions
from sklearn_bilevel.model.guide import Guide
from sklearn_bilevel.model.layers import Layer
from sklearn_bilevel.model.model import Calibration, Model, with_fields
from sklearn_bilevel.model.penalties import LOG
from sklearn_bilevel.noise.description import mixed
from sklearn_bilevel.noise.spectrum import N_BANDS

TINT_GAIN = 2  # about the norm that learning gives a filter


def grey_start(n_filters: int, side: int, levels: list[tuple[int, int, int]]) -> Model:
    """``levels`` hold each resolution's width, and its 3×3 layers going down and up."""
    first = (1, side + 2, side + 2)  # the guide's filters see further than the prior's
    rng, n_channels = np.random.default_rng(0), 1
    builder, skips = GuideBuilder(n_channels, n_conditions(n_channels), rng), []
    for width, n_layers, _ in levels:
        last = builder.down(skips[-1], width) if skips else builder.filters(width, first)
        for _ in range(n_layers):
            last = builder.convolution()
        skips.append(last)
    for (_, _, n_layers), skip in zip(levels[-2::-1], skips[-2::-1], strict=True):
        builder.up(skip)
        for _ in range(n_layers):
            builder.convolution()
    filters = initial_filters("dct", n_filters, (n_channels, 1, side, side), rng, 2)
    weights = np.full(n_filters, usual_share(n_channels, n_filters, n_filters, True))
    guide = builder.output(n_filters, has_centre=True)
    prior = AnalysisPrior(filters, weights, LOG, 1e-4, 2, guide)
    return Model(prior, None, Calibration(1.0, np.ones(1)), Layout())


def deepened(model: Model, taps: dict[int, tuple]) -> Model:
    """Add layers with these taps after some rectified ones. Each starts as the identity."""
    layers, moved = [], {None: None}
    for k, layer in enumerate(model.guide.layers):
        layers.append(replace(layer, source=moved[layer.source], skip=moved[layer.skip]))
        if k in taps:
            width = len(layer.weights)
            weights = np.zeros((width, width, *taps[k]))
            weights[:, :, *np.array(taps[k]) // 2] = np.eye(width)
            form = ("convolution", layer.level, len(layers) - 1, None, True, 1)
            layers.append(Layer(*form, weights, 0 * layer.biases, 0 * layer.gains))
        moved[k] = len(layers) - 1
    return with_fields(model, {"prior.guide.layers": tuple(layers)})


def volume_start() -> Model:
    """Three resolutions within a plane; the first layer of each also spans the depth."""
    rng, n_filters = np.random.default_rng(0), 24
    builder = GuideBuilder(1, n_conditions(1), rng)
    skips = [builder.filters(24, (3, 5, 5))]
    for width, n_layers in ((48, 1), (80, 3)):
        builder.down(skips[-1], width)
        builder.convolution((3, 1, 1))
        for _ in range(n_layers):
            last = builder.convolution()
        skips.append(last)
    for skip in skips[-2::-1]:
        builder.up(skip)
        builder.convolution()
    filters = initial_filters("dct", n_filters, (1, 3, 3, 3), rng, 2)
    weights = np.full(n_filters, usual_share(1, n_filters, n_filters, True))
    guide = builder.output(n_filters, has_centre=True)
    prior = AnalysisPrior(filters, weights, LOG, 1e-4, 2, guide)
    return Model(prior, None, Calibration(1.0, np.ones(1)), Layout(spatial_ndim=3))


def colour_start(parent: Model) -> Model:
    """Apply a grey model to the brightness, and add differences of the two tints."""
    grey, rng = parent.prior, np.random.default_rng(0)
    brightness, *tints = mixed(np.eye(3), 0)[:, :, None, None, None]
    steps = np.zeros((2, 1, 1, 3, 3))
    steps[..., 1, 1] = -TINT_GAIN
    steps[range(2), 0, 0, (1, 2), (2, 1)] = TINT_GAIN
    added = np.vstack([steps * tint for tint in tints])

    def with_added(own: np.ndarray, more: np.ndarray) -> np.ndarray:
        """Add to each scale, and repeat the coarser as a third: tints are smooth."""
        more = np.broadcast_to(more, (len(added), *own.shape[1:]))
        fine, coarse = np.split(own, 2)
        return np.concatenate([fine, more, coarse, more, coarse, more])

    def conditioned(own: np.ndarray) -> np.ndarray:
        """Put the two numbers that follow the bands after those of all three mixtures."""
        own, zeros = own.astype(float), np.zeros((len(own), 2 * N_BANDS + 3))
        return np.hstack([own[:, :-2], zeros[:, 3:], own[:, -2:], zeros[:, :3]])

    first, *middle, last = (
        replace(own, biases=conditioned(own.biases), gains=conditioned(own.gains))
        for own in grey.guide.layers
    )
    # Each first filter also gets a little of some smooth filter on either tint.
    smooth = initial_filters("dct", 8, (1, 1, 7, 7), rng)
    tinted = sum(rng.choice(smooth, len(first.weights)) * tint for tint in tints)
    first = replace(first, weights=first.weights * brightness + 0.15 * tinted)

    def outputs(own: np.ndarray, more: np.ndarray) -> np.ndarray:
        centres = own[-1] * brightness.reshape(3, *[1] * (own.ndim - 1))
        return np.vstack([with_added(own[:-1], more), centres])

    signals = last.weights[:-1]
    usual = np.mean(np.sign(signals.sum(axis=1, keepdims=True)) * signals, axis=0) / 2
    last = replace(
        last,
        weights=outputs(last.weights, usual),
        biases=outputs(last.biases, 0.0),
        gains=outputs(last.gains, 0.0),
    )
    # With three channels, filters of 5×5 would take most of the time.
    middles = grey.filters[..., 1:-1, 1:-1]
    middles = middles - middles.mean(axis=(3, 4), keepdims=True)
    filters = with_added(middles * brightness, added)
    weights = with_added(grey.weights, 0.3) * np.repeat([1, 1, 0.1], len(filters) // 3)
    guide = Guide((first, *middle, last), has_centre=True)
    prior = replace(grey, filters=filters, weights=weights, n_scales=3, guide=guide)
    return Model(prior, None, Calibration(1.0, np.ones(3)), Layout(channel_axis=-1))


def inverse_start(model: Model) -> Model:
    """Take a denoiser. The last two conditions get another meaning, and so start at 0."""
    unlearned = {
        f"prior.guide.layers.{k}.{part}": np.pad(
            getattr(layer, part)[:, :-2], [(0, 0), (0, 2)]
        )
        for k, layer in enumerate(model.guide.layers)
        for part in ("biases", "gains")
    }
    return with_fields(model, unlearned)
