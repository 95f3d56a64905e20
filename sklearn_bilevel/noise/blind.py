"""Describing noise from noisy images alone."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from .._parallel import serial_blas
from .._typing import Array, Shape
from ..images.arrays import rms
from ..images.holes import filled
from ..images.survey import survey
from ..images.windows import as_planes, has_two_values
from .bands import QUIET, with_quiet_bands
from .blocks import MAX_BLOCKS, SPACING, sample_blocks
from .description import LEAST_SPREAD, Noise, joined, mixed, normalized
from .evidence import Evidence, Scale, gather_evidence, gather_ties
from .network import judge
from .tables import levels_of_tiny_planes

# A level that differs by less than this share costs a denoiser almost nothing. Smaller
# departures from plain white noise are dropped, which also spares their arithmetic.
NEGLIGIBLE = 0.1
RGB = 3  # only so few channels are searched for shared noise
MIN_BLOCKS = 256  # for each of many channels
# Colour is judged twice, by channel and by mixture. With this share of a small image's
# blocks, that takes less than a third of the time of denoising it.
COLOUR_SHARE = 0.4
FEW_BLOCKS = 16  # fewer show no more than a level; nor does a plane narrower than one
LARGE_IMAGE = 128**2  # enough pixels for a level of its own
MAX_APART = 8  # images that are described one by one, to see whether they differ


def describe_noise(images: Sequence[Array]) -> Noise:
    """Describe the noise that images share; of a single one, also by place."""
    noise = _describe_blocks(images)
    if len(images) > 1 or not noise.levels.all():
        return noise if len(images) == 1 else noise.evenly()
    return with_quiet_bands(noise, images[0], lambda band: _describe_blocks([band]).levels)


def _describe_blocks(images: Sequence[Array]) -> Noise:
    n_channels, plane_shape = len(images[0]), images[0].shape[2:]
    if (levels := levels_of_tiny_planes(images)) is not None:
        return Noise.white(levels)
    blocks = sample_blocks(images, _blocks_per_channel(images))
    with serial_blas():
        noise = _describe_channels(blocks, plane_shape)
        if min(plane_shape) < SPACING or blocks[0, ..., 0, 0].size < FEW_BLOCKS:
            return Noise.white(noise.levels)
        noise = _with_quiet_parts(noise, blocks, plane_shape)
        if 1 < n_channels <= RGB and noise.levels.all():
            scaled = mixed(blocks[:, :, ::2] / noise.levels.reshape(-1, 1, 1, 1, 1, 1), 0)
            mixtures = _describe_channels(scaled, plane_shape, n_channels == RGB)
            noise = _with_mixtures(noise, mixtures)
    return noise


def _blocks_per_channel(images: Sequence[Array]) -> int:
    n_channels = len(images[0])
    count = MAX_BLOCKS // n_channels
    if n_channels == RGB:
        n_cells = sum(image[0].size for image in images) / SPACING**2
        count = min(count, int(COLOUR_SHARE * n_cells))
    return max(count, MIN_BLOCKS)


def describe_apart(images: Sequence[Array], shared: Noise) -> Noise | None:
    """If a shared description misses the images' own levels, return it at their RMS."""
    large = [image for image in images if image[0].size >= LARGE_IMAGE]
    if len(large) < 2:
        return None
    own, ratios = _levels_apart(large[:: -(-len(large) // MAX_APART)], shared)
    if ratios.max() <= (1 + 2 * NEGLIGIBLE) * ratios.min():
        return None
    return replace(shared, levels=np.array(list(map(rms, own.T))))


def describe_by_plane(volume: Array) -> Noise:
    """Describe noise whose level may also change along the depth, as a gain does."""
    shared, depth = describe_noise([volume]), volume.shape[1]
    if depth == 1:
        return shared
    count = min(depth, 2 * MAX_APART)
    chosen = ((np.arange(count) + 0.5) * depth / count).astype(int)
    ratios = _levels_apart(list(as_planes(volume)[chosen]), shared.evenly())[1]
    return replace(shared, field=shared.field * ratios[:, None, None])


def _levels_apart(images: Sequence[Array], shared: Noise) -> tuple[Array, Array]:
    """Return each image's own levels, and their ratio to what it would share."""
    own = np.array([_describe_blocks([image]).levels for image in images])
    expected = [
        rms(np.array([rms(shared.deviations(filled(patch))) for patch in survey([image])]))
        for image in images
    ]
    return own, np.array(list(map(rms, own))) / np.where(expected, expected, 1)


@cache
def _weights() -> dict[str, Array]:
    with np.load(Path(__file__).with_name("network.npz")) as stored:
        return {name: own.astype(np.float32) for name, own in stored.items()}


def _describe_channels(blocks: Array, plane_shape: Shape, is_colour: bool = False) -> Noise:
    found = [
        None if has_two_values(own) else gather_evidence(own, plane_shape) for own in blocks
    ]
    noises = [Noise.white(np.zeros(1))] * len(found)
    if noisy := {k: own for k, own in enumerate(found) if own is not None}:
        stacked = zip(*(evidence for evidence, _ in noisy.values()), strict=True)
        is_tied = is_colour and len(noisy) == RGB
        ties = gather_ties(blocks, list(noisy.values())) if is_tied else None
        judged = judge(_weights(), Evidence(*map(np.array, stacked)), ties)
        judgements = zip(*judged, strict=True)
        for (k, own), judgement in zip(noisy.items(), judgements, strict=True):
            noises[k] = _as_noise(*own, *(np.exp(part, dtype=float) for part in judgement))
    return joined(noises)


def _as_noise(
    evidence: Evidence, scale: Scale, curve: Array, field: Array, powers: Array
) -> Noise:
    """Turn one channel's judgement, as variances, into a description."""
    # Padding shows no noise, and must not lower the level of the rest.
    variances = (evidence.hats @ curve * field)[evidence.is_varied]
    level = np.sqrt(variances.mean())
    mean_field = field[evidence.is_varied].mean()
    spreads = np.maximum(np.sqrt(curve * mean_field) / level, LEAST_SPREAD)
    field = np.sqrt(field.mean(axis=0) / mean_field)
    if _is_negligible(field):
        field = np.ones((1, 1))
    return replace(
        Noise.white(np.array([scale.unit * level])),
        knots=scale.knots[None],
        spreads=np.ones((1, len(spreads))) if _is_negligible(spreads) else spreads[None],
        field=field[None, None],
        spectra=np.ones((1, len(powers)))
        if _is_negligible(powers**0.5)
        else normalized(powers)[None],
    )


def _with_quiet_parts(noise: Noise, blocks: Array, plane_shape: Shape) -> Noise:
    """Judge a far quieter part alone: beside strong noise, its texture passes for more."""
    ends = np.quantile(noise.field, (0.1, 0.9), axis=(1, 2, 3), keepdims=True)
    is_quiet = (noise.field < np.sqrt(ends.prod(axis=0))) & (ends[0] < QUIET * ends[1])
    if is_quiet.sum() < FEW_BLOCKS or not noise.levels.all():
        return noise
    quiet = np.where(is_quiet[..., None, None], blocks, np.nan)
    alone = _describe_channels(quiet, plane_shape)
    means = np.nan_to_num(blocks.mean(axis=(-2, -1)))
    own, old = (
        x.levels[:, None, None, None] * x.spreads_at(means) * x.field
        for x in (alone, noise)
    )
    factors = np.where(is_quiet, own / old, 1).mean(axis=1, keepdims=True)
    return replace(noise, field=noise.field * factors.clip(LEAST_SPREAD, 1))


def _with_mixtures(noise: Noise, mixtures: Noise) -> Noise:
    """Add what the channels' mixtures show, unless that is independent noise."""
    if not mixtures.level:
        return noise
    powers = normalized(mixtures.levels[:, None] ** 2 * mixtures.spectra)
    if np.all(noise.spectra == 1) and _is_negligible(powers**0.5):
        return noise
    if np.all(noise.spectra == 1) and _is_negligible(np.array(mixtures.level)):
        return replace(noise, mixtures=powers)
    # Together, the channels show coarse noise that each alone takes for a scene.
    spectra = np.broadcast_to(normalized(powers.mean(axis=0)), powers.shape)
    levels = noise.levels * mixtures.level
    return replace(noise, levels=levels, spectra=spectra, mixtures=powers)


def _is_negligible(factors: Array) -> bool:
    return bool(np.abs(np.log(factors)).max() < NEGLIGIBLE)
