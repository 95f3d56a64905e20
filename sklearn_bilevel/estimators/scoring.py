"""PSNR, measured against clean images or estimated without them."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from .._typing import Array
from ..energy.energy import Stopping
from ..energy.rof import solve_rof
from ..noise import pooled_noise_level
from .units import to_noise_units, value_range

PROBE_STEP = 0.1  # in noise levels: above the solvers' tolerance, yet nearly linear
POOLED_PIXELS = 1000


def psnr(errors: Array, peak: float) -> Array:
    """Return the PSNR for each RMS error."""
    if peak == 0:
        raise ValueError("The images are constant, so PSNR has no peak. Pass data_range=.")
    with np.errstate(divide="ignore"):
        return 20 * (np.log10(peak) - np.log10(errors))


def estimate_errors(
    denoise: Callable[[Sequence[Array]], Iterable[Array]], noisy: Sequence[Array]
) -> Array:
    """Estimate each restored image's RMS error by Stein's unbiased risk estimate.

    ``MSE = ‖u - f‖²/n - σ² + 2σ² div(u)/n``. The divergence is the response to a random
    probe. Probe and ``σ`` depend on the data alone, so candidates are compared fairly.
    """
    level = _noise_level(noisy)
    rng = np.random.default_rng(0)
    probes = [2 * rng.integers(2, size=f.shape, dtype=np.int8) - 1 for f in noisy]
    # Interleaved, so that each image's two results arrive together.
    inputs = [
        np.add(f, step * level * probe, dtype=np.float64)
        for f, probe in zip(noisy, probes, strict=True)
        for step in (0.0, PROBE_STEP)
    ]
    results = iter(denoise(inputs))
    risks = []
    for u, moved, f, probe in zip(results, results, noisy, probes, strict=True):
        divergence = np.mean(probe * ((moved - u) / level)) / PROBE_STEP
        risks.append(np.mean(((u - f) / level) ** 2) - 1 + 2 * divergence)

    # A small image's own estimate is too noisy to take the logarithm of: it borrows from
    # the others'. None can be trusted below its sampling error.
    sizes = np.array([f.size for f in noisy])
    pooled = np.average(risks, weights=sizes)
    shrunk = (sizes * risks + POOLED_PIXELS * pooled) / (sizes + POOLED_PIXELS)
    return level * np.sqrt(np.maximum(shrunk, 1 / np.sqrt(sizes.sum())))


def estimate_peak(noisy: Sequence[Array]) -> float:
    """Estimate the clean images' range, which noise would overstate, with a fixed TV."""
    level, ends = _noise_level(noisy), []
    for image in noisy:
        if (scaled := to_noise_units(image, level)) is not None:
            f, offset = scaled
            image = offset + np.float64(level) * solve_rof(f, 1.3, Stopping(0.1, 100)).x
        ends.append(np.array([image.min(), image.max()]))
    return value_range(ends)


def _noise_level(noisy: Sequence[Array]) -> float:
    level = pooled_noise_level(noisy)
    if level == 0:
        raise ValueError("No noise can be found in X to score by. Pass clean images as y.")
    return level
