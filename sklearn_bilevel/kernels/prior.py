"""The prior's derivatives by one block of responses ``z``, as ``(n_filters, BLOCK)``.

Consecutive filters form groups, and the penalty acts on each group's length ``r``. With
``g = w φ'(r) / r``, its slope is ``g z`` and its curvature is ``g I + h z zᵀ``, where
``h = (w φ''(r) - g) / r²``. Groups of one need neither ``r`` nor ``h``.
"""

from typing import NamedTuple

import numpy as np

from .._typing import Array
from .compilation import call, kernel, subroutine
from .microkernel import BLOCK
from .vectors import LANES, load, prefetch, spread, sqrt, store

SHORTEST = 1e-12  # keeps a length from zero, and its square within float32


class CompiledPrior(NamedTuple):
    """A penalty and its weights, for a stack of images."""

    slope: int  # the addresses of the penalty's compiled derivatives
    curvature: int
    smoothing: float
    weights: Array  # one for each group
    local: Array  # (n_images, n_blocks, n_groups, BLOCK) factors on those, or empty
    # (n_images, n_blocks, 2, BLOCK): each pixel's noise σ and its inverse, or empty for 1.
    # The penalty there is σ² φ(z / σ).
    noise: Array
    lengths: Array  # two buffers of (n_groups, BLOCK)
    gains: Array


class Curvature(NamedTuple):
    """The prior's curvature at every block of a stack."""

    diagonal: Array  # g, or w φ''(z) for groups of one
    radial: Array  # h; empty for groups of one
    responses: Array  # over the local noise


@subroutine
def _scale(z: Array, factors: Array) -> None:
    """Multiply each group of rows by its row of ``factors``."""
    size = len(z) // len(factors)
    for group in range(len(factors)):
        for i in range(group * size, (group + 1) * size):
            for p in range(0, BLOCK, LANES):
                at = i * BLOCK + p
                store(z, at, load(z, at) * load(factors, group * BLOCK + p))


@subroutine
def _weighted(function: int, z: Array, weights: Array, smoothing: float) -> None:
    """Apply the function at this address, and multiply each row by its weight."""
    call(function, (z, smoothing))
    for i in range(len(z)):
        weight = spread(z, weights[i])
        for p in range(0, BLOCK, LANES):
            store(z, i * BLOCK + p, weight * load(z, i * BLOCK + p))


@subroutine
def group_products(a: Array, b: Array, out: Array) -> None:
    """Set each row of ``out`` to the inner products of one group's rows in two blocks."""
    size = len(a) // len(out)
    for group in range(len(out)):
        for p in range(0, BLOCK, LANES):
            total = spread(a, 0)
            for i in range(group * size, (group + 1) * size):
                total += load(a, i * BLOCK + p) * load(b, i * BLOCK + p)
            store(out, group * BLOCK + p, total)


@subroutine
def _measure_groups(prior: CompiledPrior, z: Array) -> None:
    """Set the prior's buffers to ``r`` and ``g``."""
    lengths, gains = prior.lengths, prior.gains
    group_products(z, z, lengths)
    for at in range(0, lengths.size, LANES):
        length = sqrt(load(lengths, at) + spread(z, SHORTEST**2))
        store(lengths, at, length)
        store(gains, at, length)
    _weighted(prior.slope, gains, prior.weights, prior.smoothing)
    for at in range(0, lengths.size, LANES):
        store(gains, at, load(gains, at) / load(lengths, at))


@subroutine
def fetch_ahead(blocks: Array, k: int, block: int, half: int) -> None:
    """Ask for half of a stored block, so that it arrives during a product."""
    if blocks.size:
        size = blocks.shape[2] * BLOCK // 2
        for at in range(half * size, (half + 1) * size, LANES):
            prefetch(blocks[k, block], at)


@subroutine
def apply_slope(prior: CompiledPrior, k: int, block: int, z: Array) -> None:
    """Replace a block of image ``k``'s responses by the prior's slope."""
    if prior.noise.size:
        _scale(z, prior.noise[k, block, 1:])
    if len(prior.weights) == len(z):
        _weighted(prior.slope, z, prior.weights, prior.smoothing)
    else:
        _measure_groups(prior, z)
        _scale(z, prior.gains)
    if prior.noise.size:
        _scale(z, prior.noise[k, block, :1])
    if prior.local.size:
        _scale(z, prior.local[k, block])


@subroutine
def apply_curvature(
    prior: CompiledPrior, curvature: Curvature, k: int, block: int, dz: Array
) -> None:
    """Multiply a block of changes in image ``k``'s responses by the prior's curvature."""
    z, along = curvature.responses[k, block], prior.gains
    if curvature.radial.size:
        group_products(z, dz, along)
        _scale(along, curvature.radial[k, block])
    _scale(dz, curvature.diagonal[k, block])
    if curvature.radial.size:
        size = len(z) // len(along)
        for i in range(len(z)):
            for p in range(0, BLOCK, LANES):
                at, factor = i * BLOCK + p, load(along, i // size * BLOCK + p)
                store(dz, at, load(dz, at) + factor * load(z, at))


@kernel
def measure_curvature(prior: CompiledPrior, out: Curvature) -> None:
    """Fill in the curvature at ``out.responses``."""
    for k, block in np.ndindex(out.responses.shape[:2]):
        z, diagonal = out.responses[k, block], out.diagonal[k, block]
        bend = out.radial[k, block] if out.radial.size else diagonal
        if out.radial.size:
            _measure_groups(prior, z)
            z = prior.lengths
        for at in range(0, z.size, LANES):
            store(bend, at, load(z, at))
        _weighted(prior.curvature, bend, prior.weights, prior.smoothing)
        if out.radial.size:
            for at in range(0, z.size, LANES):
                gain, length = load(prior.gains, at), load(z, at)
                store(diagonal, at, gain)
                store(bend, at, (load(bend, at) - gain) / (length * length))
        if prior.local.size:
            _scale(diagonal, prior.local[k, block])
            if out.radial.size:
                _scale(bend, prior.local[k, block])


@kernel
def apply_slopes(prior: CompiledPrior, responses: Array) -> None:
    """Do `apply_slope` to every block of a stack."""
    for k, block in np.ndindex(responses.shape[:2]):
        apply_slope(prior, k, block, responses[k, block])


@kernel
def differentiate_slopes(
    prior: CompiledPrior,
    curvature: Curvature,
    slopes: Array,
    changes: Array,
    by_weights: Array,
) -> None:
    """Differentiate ``⟨slopes, changes⟩`` by the log-weights and, in place, by ``z``."""
    for k, block in np.ndindex(slopes.shape[:2]):
        group_products(slopes[k, block], changes[k, block], by_weights[k, block])
        apply_curvature(prior, curvature, k, block, changes[k, block])
