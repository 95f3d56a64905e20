"""PSNR, measured against clean images or estimated without them."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from .._arrays import extremes
from .._typing import Array
from .._windows import cover, filled, read, stackable, stacked
from ..energy.rof import solve_rof
from ..energy.solvers import Stopping
from ..learning.observation import observe
from ..noise.profile import NoiseProfile

PROBE_STEP = 0.1  # in noise levels: above the solvers' tolerance, yet nearly linear
POOLED_PIXELS = 1000
CHUNK = 2**21  # values held in memory at once, unless one image is larger


def psnr(errors: Array, peak: float) -> Array:
    """Return the PSNR for each RMS error."""
    if peak == 0:
        raise ValueError("The images are constant, so PSNR has no peak. Pass data_range=.")
    with np.errstate(divide="ignore"):
        return 20 * (np.log10(peak) - np.log10(errors))


def measure_errors(restored: Iterable[Array], clean: Sequence[Array]) -> Array:
    """Return each image's RMS error, over the pixels that have a clean value."""
    errors: list[float] = []
    for stack in restored:
        targets = read(stacked(clean[len(errors) : len(errors) + len(stack)]))
        squares = (targets - stack).reshape(len(stack), -1)
        if np.isnan(squares).all(axis=1).any():
            raise ValueError("A clean image is all NaN or masked. Leave that pair out.")
        peaks = np.nanmax(np.abs(squares), axis=1) + np.finfo(float).tiny  # no overflow
        squares = (squares / peaks[:, None]) ** 2
        errors.extend(peaks * np.sqrt(np.nanmean(squares, axis=1)))
    return np.array(errors)


def estimate_errors(
    denoise: Callable[[Any], Iterable[Array]],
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
    risks: list[float] = []
    for run in stackable(noisy, CHUNK):
        f = read(stacked(noisy[run]))
        probe = scales * profile.relative_noise(filled(f)) * rng.choice([-1, 1], f.shape)
        u, moved = (np.vstack([*denoise(x)]) for x in (f, f + PROBE_STEP * level * probe))
        response = (moved - u) / level / PROBE_STEP
        risk = ((u - f) / level) ** 2 - probe**2 + 2 * probe * response
        risks.extend(np.nanmean(risk, axis=(1, 2, 3, 4)))

    # A small image's own estimate is too noisy to take the logarithm of: it borrows from
    # the others'. None can be trusted below its sampling error.
    sizes = np.array([f.size for f in noisy])
    pooled = np.average(risks, weights=sizes)
    shrunk = (sizes * risks + POOLED_PIXELS * pooled) / (sizes + POOLED_PIXELS)
    return level * np.sqrt(np.maximum(shrunk, 1 / np.sqrt(sizes.sum())))


def estimate_peak(noisy: Sequence[Array], profile: NoiseProfile) -> float:
    """Estimate the clean images' range, which noise would overstate, with a fixed TV."""
    ends: list[float] = []
    for run in stackable(noisy):
        stack = stacked(noisy[run])
        for window in cover(stack.shape[2:], 512 if stack.shape[2] == 1 else 64):
            seen = observe(tiles := read(stack, window), profile.levels)
            smooth = solve_rof(seen.f, 1.3, Stopping(0.1, 100)).x
            smooth = np.where(np.isnan(tiles), np.nan, seen.offsets + seen.units * smooth)
            ends.extend(extremes(smooth))
    return float(np.ptp([end for end in ends if np.isfinite(end)]))
