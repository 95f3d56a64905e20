"""Estimating noise from noisy images alone, in the blocks where the scene is flattest.

A block is always chosen by values that are independent of those it is measured by. Its
own variance would find the luckiest noise, not the flattest scene.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from .._typing import Array
from ..images.arrays import ROUNDING, rms
from ..images.survey import survey
from .profile import N_KNOTS, SPREAD_LIMITS, NoiseProfile, place_knots

BLOCK_SIZE = 8
SMALLER_BLOCKS = (5, 4, 3, 2)  # scattered holes leave only small blocks whole
MAX_BLOCKS, MIN_STEP = 16_000, 3  # more blocks, or closer ones, add time but no accuracy
MIN_BLOCKS = 100  # fewer give too noisy an estimate
FLAT_SHARE = 0.04  # of the blocks: even a busy photograph has this many flat ones
BUSY_SHARE = 0.7  # of a block's components, which judge it; the others measure it
BLOCKS_PER_COMPONENT = 4  # with fewer, principal axes are no better than the DCT's
# Texture's part in the variance is taken off along a slope no steeper than this, and down
# to no less than this share of the variance of the very flattest blocks.
MAX_TEXTURE_SLOPE, MIN_QUIET_SHARE = 0.5, 0.9

BAND_EDGES = (0, 2.3, 4.5, 7, np.inf)  # radii in a block's DCT: about an octave each
FALLING = 1.7  # the power in the third band over that in the fourth; 1 for white noise
CHANCE = 1.1  # what sampling alone does to the ratio of two levels, or of two powers
ROUNDING_DEPTH = 10  # a band this far below the first may hold only the pixels' rounding

N_STRATA = 8  # of brightness
# Noise counts as photon noise if it rises between this share of the pairs of strata, and
# its variance grows at least this much from the darkest to the brightest.
RISING_SHARE, MIN_RISE = 0.85, 2

LARGE_IMAGE = 128**2  # enough pixels for an estimate of its own
MAX_APART = 8  # images that are estimated one by one, to see whether they differ


class _Channel(NamedTuple):
    level: float
    knots: Array
    spreads: Array = np.ones(N_KNOTS)
    is_correlated: bool = False
    coarseness: float = 1.0


class _Samples(NamedTuple):
    """One entry for each block."""

    brightness: Array
    busyness: Array  # the variance that a block is chosen by
    variance: Array  # the one that it is measured by

    def take(self, indices: Array) -> "_Samples":
        return _Samples(*(values[indices] for values in self))

    def flattest(self, at_least: int = MIN_BLOCKS) -> "_Samples":
        """Return the flattest few, and all that are no busier than their noise alone."""
        order = np.argsort(self.busyness, kind="stable")
        few = max(at_least, int(FLAT_SHARE * len(order)))
        quiet = np.count_nonzero(self.busyness <= self.variance[order[:few]].mean())
        return self.take(order[: max(few, quiet)])

    def noise_variance(self, at_least: int = MIN_BLOCKS) -> float:
        """Return the flattest blocks' variance, less what texture still adds to it."""
        flat = self.flattest(at_least)
        variance, excess = flat.variance.mean(), flat.busyness - flat.variance.mean()
        if len(excess) < MIN_BLOCKS or excess.mean() <= 0 or not np.ptp(excess):
            return float(variance)
        # Follow the trend down to a block that is no busier than noise, within reason.
        slope = np.clip(np.polyfit(excess, flat.variance, 1)[0], 0, MAX_TEXTURE_SLOPE)
        quietest = flat.variance[: MIN_BLOCKS // 3].mean()
        trend = variance - slope * excess.mean() / (1 - slope)
        return float(max(trend, min(MIN_QUIET_SHARE * quietest, variance)))


def estimate_noise(images: Sequence[Array], assume_white: bool = False) -> NoiseProfile:
    """Describe the noise that images share."""
    profile = estimate_from_patches(survey(images), assume_white)
    large = [image for image in images if image[0].size >= LARGE_IMAGE]
    if len(large) < 2:
        return profile
    # If images differ in gain, the flattest blocks all come from the quietest of them.
    chosen = large[:: -(-len(large) // MAX_APART)]
    apart = np.array(
        [estimate_from_patches(survey([image]), assume_white).levels for image in chosen]
    )
    # One high estimate among several may be texture: it alone does not decide.
    trusted = np.sort(apart, axis=0)[: max(2, len(apart) - 1)]
    differ = np.array(list(map(rms, trusted.T))) > CHANCE * profile.levels
    levels = np.where(differ, list(map(rms, apart.T)), profile.levels)
    return profile._replace(levels=levels, varies=bool(differ.any()))


def require_uncorrelated(profile: NoiseProfile) -> None:
    """Refuse to learn or score without targets where the result could not be trusted."""
    if profile.is_correlated:
        raise ValueError(
            "The noise in X is correlated between neighbouring pixels, so without targets "
            "it cannot be told from detail. Pass clean images, or second noisy frames of "
            "the same scenes, as y. If it is white, set noise_model='white'."
        )


def estimate_from_patches(patches: Sequence[Array], assume_white: bool) -> NoiseProfile:
    """Describe the noise in the patches of a `survey`."""
    channels = [
        _estimate_channel(tiles, assume_white) for tiles in zip(*patches, strict=True)
    ]
    levels, knots, spreads, correlated, coarseness = map(
        np.array, zip(*channels, strict=True)
    )
    is_white = not correlated.any() and np.all(spreads == 1)
    kind = (bool(is_white), bool(correlated.any()))
    return NoiseProfile(levels, knots, spreads, *kind, coarseness=rms(coarseness))


def _estimate_channel(tiles: Sequence[Array], assume_white: bool) -> _Channel:
    for size in (BLOCK_SIZE, *SMALLER_BLOCKS):
        blocks = _sample_blocks(tiles, size, MAX_BLOCKS)
        if len(blocks) >= N_STRATA * MIN_BLOCKS or not any(
            np.isnan(t).any() for t in tiles
        ):
            break
    blocks = blocks[np.ptp(blocks, axis=(1, 2)) > 0]
    if not len(blocks):
        return _Channel(0.0, np.zeros(N_KNOTS))
    offset, scale = blocks.min(), np.ptp(blocks)
    blocks = (blocks - offset) / scale
    everywhere = blocks.mean(axis=(1, 2))
    knots = place_knots(everywhere)

    correlated = None
    if not assume_white:
        quads = _sample_blocks(tiles, 2 * BLOCK_SIZE, MAX_BLOCKS // 4)
        correlated = _measure_correlated((quads - offset) / scale)
    samples, coarseness = correlated or (_measure_white(blocks), 1.0)

    level, spreads = np.sqrt(samples.noise_variance()), np.ones(N_KNOTS)
    if level < ROUNDING:
        level = 0.0
    elif not assume_white and (line := _variance_by_brightness(samples)) is not None:
        level = np.sqrt(np.polyval(line, everywhere).clip(level**2 / 4).mean())
        spreads = np.sqrt(np.polyval(line, knots).clip(0)) / level
    spreads = spreads.clip(*SPREAD_LIMITS)
    knots = offset + scale * knots
    return _Channel(scale * level, knots, spreads, correlated is not None, coarseness)


def _sample_blocks(tiles: Sequence[Array], size: int, limit: int) -> Array:
    """Return about ``limit`` whole blocks of the planes; smaller, if they cannot fit."""
    shapes = [(min(tile.shape[1], size), min(tile.shape[2], size)) for tile in tiles]
    shape = max(shapes, key=lambda shape: shape[0] * shape[1])
    tiles = [tile for tile, own in zip(tiles, shapes, strict=True) if own == shape]
    step = max(MIN_STEP, round(np.sqrt(sum(tile.size for tile in tiles) / limit)))
    windows = [sliding_window_view(t, shape, axis=(1, 2))[:, ::step, ::step] for t in tiles]
    blocks = np.concatenate([window.reshape(-1, *shape) for window in windows])
    return blocks[~np.isnan(blocks).any(axis=(1, 2))]


def _unclipped(blocks: Array) -> Array:
    """Leave out padding and saturation, which look flat, if enough blocks remain."""
    view = np.asfortranarray(blocks)  # reductions then run along all the blocks at once
    inside = (view.min(axis=(1, 2)) > 0) & (view.max(axis=(1, 2)) < 1)
    for axis in (1, 2):  # padding in mid-range shows as a constant row or column
        inside &= np.all(np.ptp(view, axis=axis) > 0, axis=1)
    return blocks[inside] if inside.sum() >= MIN_BLOCKS else blocks


def _measure_white(blocks: Array) -> _Samples:
    """Measure each block in its weakest components, and judge it by the others."""
    blocks = _unclipped(blocks)
    spectra = fft.dctn(blocks, axes=(1, 2), norm="ortho").reshape(len(blocks), -1)
    frequency = reduce(np.add.outer, [np.arange(n) / n for n in blocks.shape[1:]])
    spectra = spectra[:, np.argsort(frequency, axis=None, kind="stable")[1:]]
    if len(spectra) >= BLOCKS_PER_COMPONENT * spectra.shape[1]:
        # Each half takes the other's principal axes, which its own noise has not bent.
        halves = np.array_split(spectra, 2)
        axes = [np.linalg.eigh(half.T @ half).eigenvectors[:, ::-1] for half in halves]
        spectra = np.vstack([halves[0] @ axes[1], halves[1] @ axes[0]])
    busy, quiet = np.split(spectra**2, [int(BUSY_SHARE * spectra.shape[1])], axis=1)
    busyness = busy.sum(axis=1) / max(busy.shape[1], 1)
    return _Samples(blocks.mean(axis=(1, 2)), busyness, quiet.mean(axis=1))


def _measure_correlated(quads: Array) -> tuple[_Samples, float] | None:
    """Measure blocks in full and judge them by their neighbours; None for white noise.

    Correlated noise has no weak components to be measured by. It shows as a spectrum that
    still falls at the highest frequencies, yet is not steep at the lowest as texture is.
    Unlike fine texture, it is also no stronger where the scene is busier. Its coarseness
    is returned too.
    """
    if quads.shape[1:] != (2 * BLOCK_SIZE,) * 2 or len(quads) < 10 * MIN_BLOCKS:
        return None
    quads = _unclipped(quads).reshape(-1, 2, BLOCK_SIZE, 2, BLOCK_SIZE)
    busyness = quads.var(axis=(2, 4)).reshape(-1, 4)[:, 1:].mean(axis=1)
    blocks = quads[:, 0, :, 0]
    power = fft.dctn(blocks, axes=(1, 2), norm="ortho") ** 2
    power = power[np.argsort(busyness, kind="stable")]
    radius = np.hypot(*np.indices(power.shape[1:]))
    edges = pairwise(BAND_EDGES)
    bands = np.array(
        [power[:, (a < radius) & (radius <= b)].mean(axis=1) for a, b in edges]
    )
    n = len(power)
    lowest, low, high, highest = np.median(bands[:, : max(MIN_BLOCKS, n // 12)], axis=1)
    busier = max(np.median(bands[2, n // 4 : n // 2]) / CHANCE, high)
    # Compression can leave the highest frequencies with nothing but the pixels' rounding.
    steps = np.diff(np.unique(blocks))
    only_rounding = steps.size > 0 and highest < min(
        steps.min() ** 2, lowest / ROUNDING_DEPTH
    )
    is_falling = high**3 > FALLING * highest * busier**2
    is_steep = lowest * highest**2 >= low * high**2
    if not (only_rounding or (is_falling and not is_steep)):
        return None
    samples = _Samples(blocks.mean(axis=(1, 2)), busyness, blocks.var(axis=(1, 2), ddof=1))
    variance = np.median(samples.flattest().variance)
    return samples, np.sqrt(lowest / variance) if lowest > variance > 0 else 1.0


def _variance_by_brightness(samples: _Samples) -> Array | None:
    """Return the line of photon noise, if the variance clearly rises along one."""
    if len(samples.brightness) < N_STRATA * MIN_BLOCKS:
        return None
    strata = np.array_split(np.argsort(samples.brightness, kind="stable"), N_STRATA)
    parts = list(map(samples.take, strata))
    means = np.array([part.flattest().brightness.mean() for part in parts])
    variances = np.array([part.noise_variance() for part in parts])
    if not np.all(np.diff(means) > 0):
        return None
    first, second = np.triu_indices(N_STRATA, 1)
    slopes = (variances[second] - variances[first]) / (means[second] - means[first])
    slope = np.median(slopes)  # Theil and Sen's line, which a textured stratum cannot tilt
    line = np.array([slope, np.median(variances - slope * means)])
    darkest, brightest = np.polyval(line, means[[0, -1]])
    if np.mean(slopes > 0) < RISING_SHARE or brightest < MIN_RISE * darkest:
        return None
    # With the line's shape known, all the strata together set its height.
    expected = np.polyval(line, samples.brightness).clip(variances.min())
    relative = _Samples(samples.brightness, *(values / expected for values in samples[1:]))
    return line * relative.noise_variance(len(expected) // N_STRATA)
