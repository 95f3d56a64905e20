"""Whether images are in the same units as their targets, or as those of a past fit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..images.arrays import ROUNDING, rms
from ..images.survey import without_fill_values
from ..images.windows import read, stackable, value_range
from .blind import estimate_noise

MIN_PIXELS = 1024  # in fewer, an image's range and noise are too uncertain to judge by
WIDE_RANGE = 200  # in noise levels; a narrower image cannot hide much stronger noise
OTHER_LEVEL = 40  # times the fitted level: more than any change of exposure explains

MAX_COMPARED, MAX_PAIRS = 2**16, 1000  # pixels of one image, and images: a bound on time
MIN_COMPARED = 100  # in fewer pixels, noise can pass for a change of units
MIN_ROWS = 10  # of a table, to fit a line to each of its columns
# Noise in the targets, or clipping, lowers the gain too, but leaves this much of the RMS.
UNEXPLAINED = 0.65
DRIFT_GAIN, DRIFT_OFFSET = 0.15, 4  # real pairs differ by less; the offset is in σ
STEEP_GAIN, STEEP_ERRORS = 2, 6  # a gain surely above this is wrong however noisy


class Line(NamedTuple):
    """``noisy ≈ gain * clean + offset``."""

    gain: float
    offset: float


def check_same_units(images: Sequence[Array], level: float, remedy: str) -> None:
    """Raise if images cannot hold noise of anything like the level that `fit` saw."""
    runs = (run for run in stackable(images) if images[run.start].size >= MIN_PIXELS)
    images = [image for run in runs for image in images[run]]
    if not images or level == 0:
        return
    spread = value_range(images)
    estimate = estimate_noise(images).level if spread > WIDE_RANGE * level else 0
    if 0 < spread < level:
        evidence = f"its values span only {spread:.3g}"
    elif estimate > OTHER_LEVEL * level:
        evidence = f"its noise level is about {estimate:.3g}"
    else:
        return
    raise ValueError(
        f"X seems to be in other units than the data given to fit: {evidence}, against "
        f"noise_level_={level:.3g}. {remedy}"
    )


def check_pair_units(noisy: Sequence[Array], clean: Sequence[Array], name: str) -> None:
    """Raise if a change of gain and offset explains most of the pairs' differences."""
    if (line := change_of_units(noisy, clean)) is not None:
        raise ValueError(
            f"X and {name} seem to be in different units: X ≈ {line.gain:.3g} * {name} "
            f"{line.offset:+.3g}. Put both on one scale. A Pipeline never transforms y: "
            "after a scaler, enable metadata routing, pass the targets as clean=, and set "
            'transform_input=["clean"].'
        )


def scaled_like(noisy: Array, clean: Array) -> Array:
    """Return a table of targets in the units that a scaler has given the noisy table.

    Scalers treat each column by itself, so each gets its own least-squares line.
    """
    measured = ~np.isnan(noisy + clean)
    counts = np.maximum(measured.sum(axis=0), 1)
    noisy_means, clean_means = (
        np.sum(x, 0, where=measured) / counts for x in (noisy, clean)
    )
    contrast = (clean - clean_means) / (rms(clean - clean_means) or 1)
    squares = np.sum(contrast**2, axis=0, where=measured)
    products = np.sum(contrast * (noisy - noisy_means), axis=0, where=measured)
    scaled = noisy_means + contrast * products / np.where(squares > 0, squares, 1)
    is_other_units = rms(noisy - scaled) < UNEXPLAINED * rms(noisy - clean)
    return scaled if is_other_units and len(noisy) >= MIN_ROWS else clean


def change_of_units(noisy: Sequence[Array], clean: Sequence[Array]) -> Line | None:
    """Compare each large pair by itself, and the small ones together."""
    small = []
    every = len(noisy) // MAX_PAIRS + 1
    for pair in zip(noisy[::every], clean[::every], strict=True):
        # Every few pixels along each axis, so that a large image is not copied.
        n_axes = max(1, sum(size > 1 for size in pair[0].shape[1:]))
        step = int(np.ceil((pair[0].size / MAX_COMPARED) ** (1 / n_axes)))
        window = (slice(None, None, step),) * 3
        sample = np.array([read(image, window).ravel() for image in pair])
        if np.count_nonzero(~np.isnan(sample).any(axis=0)) < MIN_PIXELS:
            small.append(sample)
        elif (line := _gross_line(sample)) is not None:
            return line
    return _gross_line(np.hstack(small)) if small else None


def _gross_line(sample: Array) -> Line | None:
    """Return the line from a sample's second row to its first, unless it is near 1."""
    (sample,) = without_fill_values([sample])
    sample = sample[:, ~np.isnan(sample).any(axis=0)]
    scale = np.abs(sample).max(initial=0)
    if sample.shape[1] < MIN_COMPARED or scale == 0:
        return None
    noisy, clean = sample / scale
    difference, contrast = noisy - clean, clean - clean.mean()
    residual = difference - difference.mean()
    gain, spread = 1.0, rms(contrast)
    if spread > ROUNDING:
        covariance = np.mean(residual * contrast / spread)
        gain += covariance / spread
        residual -= covariance * contrast / spread
    noise = rms(residual)
    is_explained = noise < UNEXPLAINED * rms(difference)
    is_gross = abs(gain - 1) > DRIFT_GAIN or abs(difference.mean()) > DRIFT_OFFSET * noise
    is_steep = (gain - STEEP_GAIN) * spread * np.sqrt(len(clean)) > STEEP_ERRORS * noise
    if (is_explained and is_gross) or is_steep:
        return Line(gain, (noisy.mean() - gain * clean.mean()) * scale)
    return None
