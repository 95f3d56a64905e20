"""PSNR, measured against clean images or estimated without them."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from .._arrays import extremes, rms
from .._typing import Array
from .._windows import cover, filled, read
from ..energy.energy import Stopping
from ..energy.rof import solve_rof
from ..learning.observation import observe
from ..noise.profile import NoiseProfile

PROBE_STEP = 0.1  # in noise levels: above the solvers' tolerance, yet nearly linear
POOLED_PIXELS = 1000
CHUNK = 16  # images held in memory at once


def psnr(errors: Array, peak: float) -> Array:
    """Return the PSNR for each RMS error."""
    if peak == 0:
        raise ValueError("The images are constant, so PSNR has no peak. Pass data_range=.")
    with np.errstate(divide="ignore"):
        return 20 * (np.log10(peak) - np.log10(errors))


def measure_errors(restored: Iterable[Array], clean: Sequence[Array]) -> Array:
    """Return each image's RMS error, over the pixels that have a clean value."""
    errors = []
    for u, target in zip(restored, clean, strict=True):
        difference = read(target, ()) - u
        if np.isnan(difference).all():
            raise ValueError("A clean image is all NaN or masked. Leave that pair out.")
        errors.append(rms(difference))
    return np.array(errors)


def estimate_errors(
    denoise: Callable[[Sequence[Array]], Iterable[Array]],
    noisy: Sequence[Array],
    profile: NoiseProfile,
) -> Array:
    """Estimate each restored image's RMS error by Stein's unbiased risk estimate.

    ``MSE = mean((u - f)² - σ² + 2σ² ∂u/∂f)``, with ``∂u/∂f`` from the response to a random
    probe. Probe and ``σ`` depend on the data alone, so candidates are compared fairly.
    """
    level, rng = profile.level, np.random.default_rng(0)
    if level == 0:
        raise ValueError("No noise can be found in X to score by. Pass clean images as y.")
    scales = profile.levels.reshape(-1, 1, 1, 1) / level
    risks = []
    for first in range(0, len(noisy), CHUNK):
        images = [read(image, ()) for image in noisy[first : first + CHUNK]]
        probes = [
            scales * profile.relative_noise(filled(f)) * rng.choice([-1, 1], f.shape)
            for f in images
        ]
        moved = [f + PROBE_STEP * level * b for f, b in zip(images, probes, strict=True)]
        for f, b, u, u_moved in zip(
            images, probes, list(denoise(images)), list(denoise(moved)), strict=True
        ):
            response = (u_moved - u) / level / PROBE_STEP
            risks.append(np.nanmean(((u - f) / level) ** 2 - b**2 + 2 * b * response))

    # A small image's own estimate is too noisy to take the logarithm of: it borrows from
    # the others'. None can be trusted below its sampling error.
    sizes = np.array([f.size for f in noisy])
    pooled = np.average(risks, weights=sizes)
    shrunk = (sizes * risks + POOLED_PIXELS * pooled) / (sizes + POOLED_PIXELS)
    return level * np.sqrt(np.maximum(shrunk, 1 / np.sqrt(sizes.sum())))


def estimate_peak(noisy: Sequence[Array], profile: NoiseProfile) -> float:
    """Estimate the clean images' range, which noise would overstate, with a fixed TV."""
    ends = []
    for image in noisy:
        for window in cover(image.shape[1:], 512 if image.shape[1] == 1 else 64):
            seen = observe(tile := read(image, window), profile.levels)
            smooth = solve_rof(seen.f, 1.3, Stopping(0.1, 100)).x
            smooth = np.where(np.isnan(tile), np.nan, seen.offsets + seen.units * smooth)
            ends.append(np.array(extremes(smooth)))
    lowest, highest = np.transpose(ends)
    return float(highest.max() - lowest.min())
