"""Pictures of what was learned, and of what it does. These need matplotlib.

Each function draws on ``ax`` if that is given, or else in a new figure.
"""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from scipy import ndimage
from skimage.util import montage
from sklearn.utils.validation import check_is_fitted

from ._typing import Array
from .estimators.base import BilevelDenoiser
from .images.arrays import as_real_array
from .images.containers import Layout
from .images.windows import read
from .model.analysis import AnalysisPrior
from .model.penalties import L1
from .model.synthesis import SynthesisPrior
from .noise.functions import as_volume
from .noise.report import NoiseDescription

__all__ = [
    "plot_comparison",
    "plot_filters",
    "plot_loss_curve",
    "plot_noise",
    "plot_penalty",
]

MID_GREY = 0.45  # a filter's 0; its largest tap stays darker than the white between them
MOSAIC_ASPECT = 1.3  # width over height, as that of a figure
RESPONSES = np.linspace(-5, 5, 401)  # in noise levels
CURVE_WINDOWS = 15  # a loss curve's running mean spans one of so many parts
SHOWN_PERCENTILES = (0.1, 99.9)  # of the restored image, as black and white
SHOWN_DEVIATIONS = 6  # of the residual, from black to white


def plot_filters(estimator: BilevelDenoiser, *, ax: Axes | None = None) -> Axes:
    """Draw a mosaic of the filters or atoms, each scaled to its own range.

    Three channels are shown as RGB. Other channels go one below another, and the slices
    of a volume's filter side by side.

    Parameters
    ----------
    estimator : estimator
        A fitted estimator of this package.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.
    """
    check_is_fitted(estimator)
    filters = estimator.model_.prior.filters
    filters = MID_GREY * (
        1 + filters / np.abs(filters).max(axis=(1, 2, 3, 4), keepdims=True)
    )
    tiles = np.array([_picture(np.concatenate(own.swapaxes(0, 1), -1)) for own in filters])
    columns = int(
        np.ceil(np.sqrt(MOSAIC_ASPECT * len(tiles) * tiles.shape[1] / tiles.shape[2]))
    )
    layout = {"grid_shape": (-(-len(tiles) // columns), columns), "padding_width": 1}
    if tiles.ndim == 4:
        mosaic = montage(tiles, fill=(1, 1, 1), channel_axis=-1, **layout)
    else:
        mosaic = montage(tiles, fill=1, **layout)
    return _show(mosaic, ax or _new_axes())


def plot_penalty(estimator: BilevelDenoiser, *, ax: Axes | None = None) -> Axes:
    """Draw what each filter or group charges for a response, before any local weight.

    For a synthesis model, it is the one penalty on the codes.

    Parameters
    ----------
    estimator : estimator
        A fitted estimator of this package.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.
    """
    check_is_fitted(estimator)
    prior, z, ax = estimator.model_.prior, RESPONSES, ax or _new_axes()
    if isinstance(prior, SynthesisPrior):
        ax.plot(z, np.abs(z) + prior.smoothing * z**2 / 2)
        ax.set(xlabel="code, in noise levels", ylabel="penalty")
        return ax
    if isinstance(prior, AnalysisPrior):
        weights, penalty = prior.weights, prior.penalty
    else:
        weights, penalty = np.array([prior.relative_weight]), L1
    squares = np.sum(prior.filters**2, axis=(1, 2, 3, 4)).reshape(len(weights), -1)
    responses = np.outer(z, np.sqrt(squares.mean(axis=1)))
    values = weights * penalty.evaluate("value", responses, prior.smoothing)
    ax.plot(z, values - values[len(z) // 2], color="C0", alpha=0.5)
    ax.set(xlabel="response of the unit-norm filter, in noise levels", ylabel="penalty")
    return ax


def plot_loss_curve(estimator: BilevelDenoiser, *, ax: Axes | None = None) -> Axes:
    """Draw ``loss_curve_``; a long one with its running mean, as Adam's batches vary.

    Parameters
    ----------
    estimator : estimator
        A fitted estimator of this package.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.
    """
    check_is_fitted(estimator)
    if not (losses := estimator.loss_curve_):
        raise ValueError("The estimator has no loss curve: its last fit learned nothing.")
    steps = np.arange(len(losses)) + 1
    window = len(losses) // CURVE_WINDOWS
    ax = ax or _new_axes()
    if window > 1:
        ax.plot(steps, losses, color="0.8", linewidth=0.5)
    ax.plot(steps, ndimage.uniform_filter1d(losses, max(window, 1)))
    ax.set(xlabel="iteration", ylabel="mean squared error / noise variance")
    return ax


def plot_comparison(
    noisy: Any,
    restored: Any,
    *,
    channel_axis: int | None = None,
    ax: Sequence[Axes] | None = None,
) -> Array:
    """Draw the noisy image, the restored one, and what was removed, side by side.

    A good residual looks like noise, and shows nothing of the scene.

    Parameters
    ----------
    noisy, restored : array-like
        One image each, in any units. Of a volume, the middle slice is shown.
    channel_axis : int, optional
        The axis that holds channels. Three are shown as RGB, and others in a column.
    ax : sequence of three matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    ndarray of matplotlib.axes.Axes
        The three axes.
    """
    images = [as_real_array(noisy, "noisy"), as_real_array(restored, "restored")]
    shape, ndim = images[0].shape, images[0].ndim - (channel_axis is not None)
    if shape != images[1].shape or ndim not in (2, 3):
        raise ValueError(
            f"noisy and restored must be one image each; got {shape} and {images[1].shape}."
        )
    if channel_axis is None and ndim == 3 and shape[-1] in (3, 4):
        raise ValueError(f"The shape {shape} looks like colour: set channel_axis=-1.")
    volumes = map(Layout(None, channel_axis, ndim).to_internal, images)
    before, after = (_picture(read(x[:, x.shape[1] // 2])) for x in volumes)

    lowest, highest = np.percentile(after, SHOWN_PERCENTILES)
    span, residual = highest - lowest or 1, before - after
    panels = {
        "noisy": (before - lowest) / span,
        "restored": (after - lowest) / span,
        "residual": 0.5 + residual / (SHOWN_DEVIATIONS * np.nanstd(residual) or 1),
    }
    if ax is None:
        ax = plt.subplots(1, 3, figsize=(10, 3.6), layout="constrained")[1]
    for own, (title, panel) in zip(ax, panels.items(), strict=True):
        _show(panel, own).set_title(title)
    return np.array(ax)


def plot_noise(
    noise: NoiseDescription, *, channel: int | None = None, ax: Sequence[Axes] | None = None
) -> Array:
    """Draw the level at each pixel, the variance against brightness, and the spectrum.

    Parameters
    ----------
    noise : NoiseDescription
        From `estimate_noise`. Of a volume, the middle slice is shown.
    channel : int, optional
        The channel to show. By default the map and the spectrum are means over channels,
        and each channel has its own curve.
    ax : sequence of three matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    ndarray of matplotlib.axes.Axes
        The three axes.
    """
    if not isinstance(noise, NoiseDescription):
        raise TypeError("plot_noise takes the result of estimate_noise(image).")
    chosen = slice(None) if channel is None else [channel]
    planes = as_volume(noise.level_map, noise.channel_axis)
    levels = planes[chosen, planes.shape[1] // 2].mean(axis=0)
    if ax is None:
        ax = plt.subplots(1, 3, figsize=(11, 3.3), layout="constrained")[1]
    by_place, by_brightness, by_frequency = ax

    plt.colorbar(by_place.imshow(levels, vmin=0, vmax=levels.max() or 1), ax=by_place)
    by_place.set(title="noise level", xticks=[], yticks=[])
    by_brightness.plot(noise.brightness[chosen].T, noise.variance[chosen].T, marker=".")
    by_brightness.set(title="variance", xlabel="brightness", ylim=(0, None))
    power, edges = noise.spectrum[chosen].mean(axis=0), (-0.5, 0.5, 0.5, -0.5)
    shown = by_frequency.imshow(power, extent=edges, vmin=0, vmax=max(power.max(), 2))
    plt.colorbar(shown, ax=by_frequency)
    by_frequency.set(title="power, over white noise's", xlabel="cycles a pixel")
    return np.array(ax)


def _new_axes() -> Axes:
    return plt.subplots(layout="constrained")[1]


def _picture(channels: Array) -> Array:
    return np.moveaxis(channels, 0, -1) if len(channels) == 3 else np.concatenate(channels)


def _show(picture: Array, ax: Axes) -> Axes:
    ax.imshow(picture.clip(0, 1), cmap="gray", vmin=0, vmax=1)
    ax.set_axis_off()
    return ax
