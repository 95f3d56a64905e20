"""The forms in which a user may give the noise."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._checks import check_number
from .._typing import Array
from ..images.arrays import as_real_array
from ..images.windows import Window
from ..noise.description import Noise
from ..noise.report import NoiseDescription
from .axes import Axes

# A description, levels in the order of `Axes`, or None if the noise is to be found.
type Given = Noise | Array | None


def read_level(level: Any, axes: Axes) -> Given:
    """Check ``noise_level`` against an array's axes."""
    *others, n_groups, n_channels = axes.shape[:-3]
    if isinstance(level, NoiseDescription):
        if len(level.channel_levels) != n_channels:
            raise ValueError(
                f"noise_level describes {len(level.channel_levels)} channel(s), but the "
                f"image has {n_channels}. Give both calls the same channel_axis."
            )
        return level._noise
    if level is None or isinstance(level, str):
        check_number("noise_level", level, also=["auto", None])
        return None
    levels = np.ma.filled(as_real_array(level, "noise_level").astype(float), np.nan)
    if not np.all(levels >= 0):
        raise ValueError("noise_level must be 0 or more everywhere, and not NaN.")
    if levels.shape == (n_channels,) and n_groups == 1:
        return Noise.white(levels)
    if levels.shape == (n_groups,):
        return levels.reshape(*[1] * len(others), n_groups, 1, 1, 1, 1)
    if levels.ndim == 2:  # one map for all planes
        outside = [k for k, letter in enumerate(axes.letters) if letter not in "YX"]
        levels = np.expand_dims(levels, tuple(outside))
    try:
        np.broadcast_to(levels, axes.given_shape)
    except ValueError:
        raise ValueError(
            f"noise_level of shape {levels.shape} is neither one number for each of "
            f"{n_channels} channel(s), nor does it broadcast to the image's "
            f"{axes.given_shape}."
        ) from None
    if levels.min() == levels.max():
        return Noise.white(np.full(n_channels, levels.max()))
    return axes.arranged(np.array(levels, ndmin=len(axes.letters), copy=None))


def noise_in(levels: Array, window: Window) -> Noise:
    """Return the white noise that arranged levels give to a window of one group."""
    own = levels[
        tuple(w if n > 1 else slice(1) for w, n in zip(window, levels.shape, strict=True))
    ]
    n_channels = window[-4].stop - window[-4].start
    field = np.broadcast_to(own[(0,) * (own.ndim - 4)], (n_channels, *own.shape[-3:]))
    peaks = field.max(axis=(1, 2, 3), keepdims=True)
    if np.all(field == peaks):
        return Noise.white(peaks.ravel())
    field = np.divide(field, peaks, out=np.ones(field.shape), where=peaks > 0)
    means = np.sqrt(np.mean(field**2, axis=(1, 2, 3), keepdims=True))
    return replace(Noise.white((peaks * means).ravel()), field=field / means)
