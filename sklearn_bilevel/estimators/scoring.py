"""PSNR, measured against clean images or estimated without them."""

import warnings
from collections.abc import Sequence

import numpy as np

from .._typing import Array
from ..images.arrays import extremes
from ..images.holes import filled
from ..images.windows import cover, read, stackable, stacked
from ..model.model import Model
from ..model.observation import observe
from ..model.restoration import Settings, restore
from ..noise.blind import describe_apart, describe_noise
from ..noise.description import Noise
from ..pairs.targets import Targets
from ..solvers.rof import solve_rof
from ..solvers.stopping import Stopping

PROBE_STEP = 0.1  # in noise levels: above the solvers' tolerance, yet nearly linear
POOLED_PIXELS = 1000  # an image of this size owes half of its estimate to the others
CHUNK = 2**21  # values held in memory at once, unless one image is larger

# The clean images' range is read off a strong and rough TV, in windows of these sides.
PEAK_WEIGHT, PEAK_STOPPING = 1.3, Stopping(0.1, 100)
PEAK_SIDE, PEAK_VOLUME_SIDE = 512, 64


def measured_psnrs(
    model: Model,
    noisy: Sequence[Array],
    clean: Targets,
    settings: Settings,
    data_range: float | None,
) -> Array:
    """Return each restored image's PSNR, over the pixels that have a clean value."""
    errors: list[float] = []
    for stack in restore(model, noisy, settings):
        targets = clean.stack(slice(len(errors), len(errors) + len(stack)))
        squares = (targets - stack).reshape(len(stack), -1)
        if np.isnan(squares).all(axis=1).any():
            raise ValueError("A clean image is all NaN or masked. Leave that pair out.")
        peaks = np.nanmax(np.abs(squares), axis=1) + np.finfo(float).tiny  # no overflow
        squares = (squares / peaks[:, None]) ** 2
        errors.extend(peaks * np.sqrt(np.nanmean(squares, axis=1)))
    return psnr(np.array(errors), data_range or clean.value_range())


def estimated_psnrs(
    model: Model, noisy: Sequence[Array], settings: Settings, data_range: float | None
) -> Array:
    """Return each restored image's PSNR by Stein's unbiased risk estimate."""
    noise, pooled_pixels = model.calibration.noise, np.inf
    if noise is None or not model.calibration.scores_by_pairs:
        noise, pooled_pixels = describe_noise(noisy), POOLED_PIXELS
        noise = describe_apart(noisy, noise) or noise
        noise = Noise.white(noise.levels) if model.calibration.assumes_white else noise
    else:  # it is the noise of all the pairs together, so the risk is pooled in full
        warnings.warn(
            "fit got clean=, but score got no targets, so it estimates the PSNR from the "
            "noise that fit measured. In a search, pass the clean images as y, or enable "
            "metadata routing.",
            stacklevel=3,
        )
    if noise.level == 0:
        raise ValueError("No noise can be found in X to score by. Pass clean images as y.")

    # A small image's own estimate is too noisy to take the logarithm of: it borrows from
    # the others'. None can be trusted below its sampling error.
    risks, sizes = _risks(model, noisy, settings, noise), np.array([f.size for f in noisy])
    pooled = np.average(risks, weights=sizes)
    shrunk = pooled + (risks - pooled) * sizes / (sizes + pooled_pixels)
    errors = noise.level * np.sqrt(np.maximum(shrunk, 1 / np.sqrt(sizes.sum())))
    return psnr(errors, data_range or _estimate_peak(noisy, noise.levels))


def _risks(model: Model, noisy: Sequence[Array], settings: Settings, noise: Noise) -> Array:
    """Estimate each restored image's mean squared error, over the noise's variance.

    It is ``‖u - f‖² - tr Σ + 2 tr(Σ ∂u/∂f)``, with ``∂u/∂f`` from the response to a random
    probe. Probe and ``Σ`` depend on the data alone, so candidates are compared fairly.
    """
    level, rng, risks = noise.level, np.random.default_rng(0), []
    for run in stackable(noisy, CHUNK):
        f = read(stacked(noisy[run]))
        deviation = noise.deviations(filled(f)) / level
        signs = rng.choice([-1.0, 1.0], f.shape)
        u, moved = (
            np.vstack([*restore(model, images, settings)])  # type: ignore[arg-type]
            for images in (f, f + PROBE_STEP * level * deviation * signs)
        )
        response = (moved - u) / level / PROBE_STEP
        risk = ((u - f) / level) ** 2 - deviation**2
        risk += 2 * deviation * noise.correlate(signs, 1) * response
        risks.append(np.nanmean(risk, axis=(1, 2, 3, 4)))
    return np.concatenate(risks)


def _estimate_peak(noisy: Sequence[Array], levels: Array) -> float:
    """Estimate the clean images' range, which noise would overstate."""
    ends: list[float] = []
    for run in stackable(noisy):
        stack = stacked(noisy[run])
        side = PEAK_SIDE if stack.shape[2] == 1 else PEAK_VOLUME_SIDE
        for window in cover(stack.shape[2:], side):
            seen = observe(read(stack, window), levels)
            smooth = (
                seen.offsets + seen.units * solve_rof(seen.f, PEAK_WEIGHT, PEAK_STOPPING).x
            )
            ends.extend(extremes(smooth if seen.missing is None else smooth[~seen.missing]))
    return float(np.ptp([end for end in ends if np.isfinite(end)]))


def psnr(errors: Array, peak: float) -> Array:
    """Return the decibels of some RMS errors."""
    if peak == 0:
        raise ValueError("The images are constant, so PSNR has no peak. Pass data_range=.")
    with np.errstate(divide="ignore"):
        return 20 * (np.log10(peak) - np.log10(errors))
