"""Quiet bands: whole rows or columns with far less noise than those beside them.

A detector's overscan, a scanner's margin and a microscope's data bar are such bands. They
can be narrower than the blocks that noise is judged from, and they end sharply. Each is
denoised by itself, or the noise beside it would leak in.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy import fft, ndimage, special

from .._typing import Array, Shape
from ..images.arrays import row_quantiles
from ..images.windows import WHOLE, Window, read, stretched
from . import spectrum
from .description import LEAST_SPREAD, Noise

# So many steps along a line give its level to a fifth, and a quiet line has less than this
# share of the level nearby. Chance does that to one line in a thousand, and not to three.
N_STEPS, QUIET, MIN_LINES = 48, 0.4, 3
NEARBY_CELLS = 5  # of the field, over which a sharp border is smeared
MAX_BANDS = 4  # the widest are looked at
MEDIAN_STEP = 2 * special.erfinv(0.5)  # between two independent draws of unit noise


def with_quiet_bands(
    noise: Noise, image: Array, levels_of: Callable[[Array], Array]
) -> Noise:
    """Lower the noise in an image's quiet rows, or columns, to what they show alone."""
    correlations = fft.irfft2(spectrum.density(noise.spectra, spectrum.SHARPENING_GRID))
    for across in (2, 3):
        lines, field = image.swapaxes(2, across), noise.field.swapaxes(2, across)
        if lines.shape[3] <= N_STEPS:
            continue
        along = correlations[:, 0, 1] if across == 2 else correlations[:, 1, 0]
        is_quiet, levels = _quiet_lines(replace(noise, field=field), lines, along)
        is_quiet = ndimage.grey_closing(is_quiet, MIN_LINES)  # over a line along an edge
        bands = [own for (own,) in ndimage.find_objects(ndimage.label(is_quiet)[0])]
        bands = [own for own in bands if own.stop - own.start >= MIN_LINES]
        if not bands:
            continue
        factors = np.ones(levels.shape)
        for band in sorted(bands, key=lambda own: own.start - own.stop)[:MAX_BANDS]:
            factors[:, band] = levels_of(lines[:, :, band])[:, None] / levels[:, band]
        factors = factors.clip(LEAST_SPREAD, 1)
        field = stretched(field, (1, lines.shape[2], field.shape[3]))
        field = field * factors[:, None, :, None]
        shares = np.sqrt(np.average(factors**2, 1, (levels / levels.max()) ** 2))
        field /= shares[:, None, None, None]
        return replace(noise, levels=shares * noise.levels, field=field.swapaxes(2, across))
    return noise


def panels(noise: Noise, shape: Shape) -> list[tuple[Window, Noise]]:
    """Cut a tile where its level jumps along whole lines; give each part its own levels."""
    for axis in (2, 3):
        if noise.field.shape[axis] < shape[axis - 1] or shape[axis - 1] == 1:
            continue
        lines = np.moveaxis(noise.field, axis, 0).reshape(shape[axis - 1], -1)
        is_jump = np.all(QUIET * lines[1:] > lines[:-1], axis=1)
        is_jump |= np.all(QUIET * lines[:-1] > lines[1:], axis=1)
        ends = [0, *(np.flatnonzero(is_jump) + 1).tolist(), len(lines)]
        if 0 < is_jump.sum() <= 2 * MAX_BANDS and np.all(np.diff(ends)[1:-1] >= MIN_LINES):
            windows = [
                (*WHOLE[: axis - 1], slice(*own), *WHOLE[axis:]) for own in pairwise(ends)
            ]
            return [(own, _rescaled(noise.within(own, shape))) for own in windows]
    return [(WHOLE, noise)]


def _rescaled(noise: Noise) -> Noise:
    field = np.maximum(noise.field, LEAST_SPREAD)
    sizes = np.sqrt(np.mean(field**2, axis=(1, 2, 3), keepdims=True))
    return replace(noise, levels=noise.levels * sizes.ravel(), field=field / sizes)


def _quiet_lines(noise: Noise, image: Array, correlations: Array) -> tuple[Array, Array]:
    """Return which rows are quiet, and each channel's level in each row as described."""
    _, depth, height, width = image.shape
    columns = np.linspace(0, width - 2, N_STEPS).astype(int)
    plane = image[:, depth // 2, None]
    left, right = read(plane[..., columns]), read(plane[..., columns + 1])
    spreads = noise.spreads_at(np.nan_to_num(left / 2 + right / 2))
    spreads = np.maximum(spreads, LEAST_SPREAD) * noise.levels[:, None, None, None]
    loudest = ndimage.maximum_filter1d(noise.field, NEARBY_CELLS, axis=2)
    own, nearby = (
        spreads * stretched(field, (1, height, N_STEPS)) for field in (noise.field, loudest)
    )
    usual = MEDIAN_STEP * np.sqrt(1 - correlations)[:, None, None, None] * nearby
    with np.errstate(over="ignore"):
        steps = np.abs(left - right) / usual
    steps[steps == 0] = np.nan  # rare photons and rounding hide the noise between them
    is_telling = 2 * np.isnan(steps).sum(axis=3) < N_STEPS
    is_quiet = is_telling & (row_quantiles(steps, 0.5) < QUIET)
    unit = noise.levels[:, None, None, None]
    levels = unit[..., 0] * np.sqrt(np.mean((own / unit) ** 2, axis=3))
    return is_quiet.all(axis=(0, 1)), levels[:, 0]
