"""Applying a prior to an operator's data, in their own units, and tile by tile."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._parallel import run_tasks, serial_blas
from .._typing import Array
from ..images.arrays import result_dtype, rms
from ..images.holes import filled
from ..images.tiles import solve_in_tiles
from ..images.windows import WHOLE, Window, cover, has_two_values, read, stretched
from ..noise.description import Noise
from ..noise.functions import as_volume, find_outliers
from ..operators.base import Operator
from ..operators.blur import Blur
from ..solvers.stopping import Stopping
from .analysis import AnalysisPrior
from .measurement import Measurement
from .reconstruction import Estimate, first_estimate, reconstruct
from .restoration import warn_unconverged
from .total_variation import TotalVariation

LEAST_NOISE = 1e-3  # of the data's standard deviation: no operator is known any better
# Larger images are cut into tiles. A periodic one loses more by that, so it is cut later.
WHOLE_VALUES = {"unknown": 2**16, "wrap": 2**20}
# Tiles share the contrast of this many windows, of about these sides in a plane or volume.
CONTRAST_WINDOWS, WINDOW_SIDES = 16, {2: 256, 3: 48}
PSF_SHARE = 0.98  # the part of a PSF that holds this share of it counts for a tile's margin


@dataclass(frozen=True)
class Method:
    """A prior, and how it is applied."""

    prior: AnalysisPrior | TotalVariation
    n_stages: int
    stopping: Stopping


def channels_of(operator: Operator, array: Array) -> Array:
    """View an image, or its data, with a first axis of channels."""
    axis = operator.channel_axis
    return array[None] if axis is None else np.moveaxis(array, axis, 0)


def invert(
    method: Method,
    operator: Operator,
    data: Array,
    noises: Sequence[Noise | None],
    out: Array,
    n_jobs: int | None,
) -> None:
    """Write the image of a measurement, given each channel's noise or None to find it."""
    converged = True
    pairs = zip(channels_of(operator, data), channels_of(operator, out), strict=True)
    with serial_blas():
        for k, (own, image) in enumerate(pairs):
            if isinstance(operator, Blur):
                blur = Blur(own.shape, operator.psfs[k], operator.boundary)
                image[:], success = _deblur(method, blur, own, noises[k], n_jobs)
            else:
                noise = usable_noise(operator, own, noises[k])
                image[:], success = _solve(method, operator, as_measured(own), noise)
            converged &= success
    if not converged:
        warn_unconverged("an image", method.stopping)


def as_measured(data: Array) -> Array:
    """Return data in double precision, with NaN where there is no measurement."""
    return np.ma.filled(data.astype(np.result_type(data, np.float64)), np.nan)


def usable_noise(operator: Operator, data: Array, given: Noise | None) -> Noise:
    """Return one channel's noise, with a level above 0."""
    lines = as_measured(data[..., :: 1 + data.size // WHOLE_VALUES["wrap"]]).ravel()
    if not (lines := lines[~np.isnan(lines)]).size:
        raise ValueError("A measurement, or one of its channels, is all NaN or masked.")
    noise = given or operator._describe_noise(data)
    # The median overlooks hot pixels, and the large values of a spectrum.
    spread = np.median(steps := np.abs(lines - np.median(lines.real))) or rms(steps)
    least = LEAST_NOISE * (spread or abs(lines[0]) or 1)
    return noise if noise.level >= least else Noise.white(np.array([least]))


def begin(
    operator: Operator, data: Array, noise: Noise, contrast: float | None = None
) -> tuple[Estimate, Window]:
    """Return one channel's first estimate, and the place of the image in its scene."""
    posed = operator._pose(data)
    has_margins = posed.data.shape != data.shape
    if noise.follows_place and has_margins:
        shape = as_volume(data[None], 0).shape
        field = np.broadcast_to(stretched(noise.field, shape[1:]), shape).reshape(
            data.shape
        )
        ends = zip(posed.window, posed.data.shape, strict=True)
        field = np.pad(field, [(own.start, size - own.stop) for own, size in ends], "edge")
        noise = replace(noise, field=as_volume(field[None], 0))
    measurement = Measurement.of(posed.operator, posed.data, noise)
    measured = posed.window if has_margins else None
    return first_estimate(measurement, contrast, measured), posed.window


def _solve(
    method: Method,
    operator: Operator,
    data: Array,
    noise: Noise,
    contrast: float | None = None,
) -> tuple[Array, bool]:
    estimate, window = begin(operator, data, noise, contrast)
    scene, converged = reconstruct(method.prior, estimate, method.n_stages, method.stopping)
    shape = estimate.measurement.operator.image_shape
    return noise.level * scene.reshape(shape)[window], converged


def _deblur(
    method: Method, blur: Blur, image: Array, given: Noise | None, n_jobs: int | None
) -> tuple[Array, bool]:
    volume, noise = as_volume(image[None], 0), usable_noise(blur, image, given)
    if given is None and has_two_values(image):  # a mask, such as an alpha channel
        return filled(read(volume)).reshape(image.shape) / blur.psf.sum(), True
    # A hot pixel would ring all around, so it is left out, and keeps its value.
    outliers = find_outliers(volume, noise)
    rest = np.ma.masked_where(outliers, volume, copy=False) if outliers.any() else volume
    if image.size <= WHOLE_VALUES[blur.boundary]:
        result, converged = _solve(method, blur, read(rest).reshape(image.shape), noise)
    else:
        result, converged = _deblur_tiles(method, blur, rest, noise, n_jobs)
    result = result.reshape(image.shape)
    np.copyto(result, image, where=outliers.reshape(image.shape))
    return result, converged


def _deblur_tiles(
    method: Method, blur: Blur, volume: Array, noise: Noise, n_jobs: int | None
) -> tuple[Array, bool]:
    psf, ndim = blur.psf, blur.psf.ndim
    region: Window = WHOLE
    margin = (method.prior.margin(np.ones(1), ndim) + _reach(psf)) * [ndim == 3, 1, 1]
    if blur.boundary == "wrap":
        region = tuple(map(slice, margin, margin + volume.shape[1:], strict=True))
        volume = np.pad(read(volume), [(0, 0), *zip(margin, margin, strict=True)], "wrap")
        noise = noise.evenly()

    tasks = list(_windows(psf, volume, noise))
    contrast = float(np.mean(list(run_tasks(_contrast, tasks, len(tasks), n_jobs))))
    guide = getattr(method.prior, "guide", None)
    geometry = (lambda _: margin, guide.stride if guide else 1, region)
    solve = partial(_solve_tile, method, psf, contrast)
    result, converged = np.empty(volume.shape, result_dtype(volume)), True
    for tile in solve_in_tiles(solve, [volume], [noise], *geometry, n_jobs):
        result[:, *tile.core] = tile.values[0]
        converged &= tile.converged
    return result[:, *region], converged


def _reach(psf: Array) -> Array:
    """Return how far from its centre nearly all of a PSF lies, along each of three axes."""
    sizes, reaches = np.abs(psf).reshape((1, *psf.shape)[-3:]), []
    for axis, length in enumerate(sizes.shape):
        profile = np.moveaxis(sizes, axis, 0).sum(axis=(1, 2))
        within = np.bincount(np.abs(np.arange(length) - length // 2), profile).cumsum()
        reaches.append(np.searchsorted(within, PSF_SHARE * within[-1]))
    return np.array(reaches)


def _windows(
    psf: Array, volume: Array, noise: Noise
) -> Iterator[tuple[Array, Array, Noise]]:
    windows = cover(volume.shape[1:], np.maximum(WINDOW_SIDES[psf.ndim], 4 * _reach(psf)))
    n_found = 0
    for k in np.random.default_rng(0).permutation(len(windows)):
        if (
            n_found < CONTRAST_WINDOWS
            and not np.isnan(own := read(volume, windows[k])).all()
        ):
            n_found += 1
            yield psf, own, noise.within(windows[k], volume.shape[1:])


def _contrast(psf: Array, tile: Array, noise: Noise) -> float:
    data = tile.reshape(tile.shape[-psf.ndim :])
    return begin(Blur(data.shape, psf), data, noise)[0].contrast


def _solve_tile(
    method: Method, psf: Array, contrast: float, tile: Array, noise: Noise
) -> tuple[Array, bool]:
    data = tile.reshape(tile.shape[-psf.ndim :])
    result, converged = _solve(method, Blur(data.shape, psf), data, noise, contrast)
    return result.reshape(tile.shape), converged
