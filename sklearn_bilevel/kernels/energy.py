"""An energy laid out for one stack, and its derivatives."""

from typing import NamedTuple

import numpy as np

from .._typing import Array
from . import prior
from .compilation import kernel, subroutine
from .filter_bank import FilterBank, analyze_block, fold, make_bank, pad, synthesize_block
from .maps import Maps
from .metric import CompiledMetric, Metric, apply_metric
from .microkernel import BLOCK
from .prior import CompiledPrior, Curvature, apply_curvature, apply_slope, fetch_ahead
from .products import flat
from .vectors import aligned


class CompiledEnergy(NamedTuple):
    """An energy laid out for one stack's shape and dtype."""

    metric: CompiledMetric
    bank: FilterBank
    prior: CompiledPrior


def lay_out(
    images: Array,
    metric: Metric,
    filters: Array,
    n_scales: int,
    weights: Array,
    local: Maps | None,
    noise: Maps | None,
    derivatives: tuple[int, int],
    smoothing: float,
) -> CompiledEnergy:
    """Lay an energy out; ``derivatives`` are the addresses of the penalty's two."""
    dtype, (n_groups,) = images.dtype, weights.shape
    if len(filters) % n_groups:
        raise ValueError(f"{len(filters)} filters do not make {n_groups} equal groups.")
    if local is not None and local.shape != (len(images), n_groups, *images.shape[2:]):
        raise ValueError(f"Local weights of shape {local.shape} do not fit this energy.")
    if noise is not None and noise.shape != (len(images), 2, *images.shape[2:]):
        raise ValueError(f"Noise levels of shape {noise.shape} do not fit this energy.")
    factors = (
        _no_blocks(dtype) if maps is None else maps.values.astype(dtype, copy=False)
        for maps in (local, noise)
    )
    buffers = aligned((2, n_groups, BLOCK), dtype)
    terms = CompiledPrior(
        *derivatives, dtype.type(smoothing), weights.astype(dtype), *factors, *buffers
    )
    bank = make_bank(filters, images, n_scales)
    return CompiledEnergy(metric.compiled_for(images), bank, terms)


def slopes(energy: CompiledEnergy, responses: Maps) -> Maps:
    """Return ``w λ φ'(z)`` at the responses ``z``."""
    values = responses.values.copy()
    prior.apply_slopes(energy.prior, values)
    return responses.with_values(values)


def curvature_at(energy: CompiledEnergy, responses: Maps) -> Curvature:
    """Return ``w λ φ''(z)`` at the responses ``z``, for `hessian_product`."""
    z, noise = responses.values, energy.prior.noise
    z = z * noise[:, :, 1:] if noise.size else z
    shape = (*z.shape[:2], len(energy.prior.weights), BLOCK)
    diagonal = aligned(shape, z.dtype, np.empty)
    radial = _no_blocks(z.dtype) if shape == z.shape else aligned(shape, z.dtype, np.empty)
    curvature = Curvature(diagonal, radial, z)
    prior.measure_curvature(energy.prior, curvature)
    return curvature


def differentiate_slopes(
    energy: CompiledEnergy, curvature: Curvature, slopes: Maps, changes: Maps
) -> Maps:
    """Differentiate ``⟨slopes, changes⟩`` by ``log λ``; and in ``changes``, by ``z``."""
    by_local = np.empty_like(curvature.diagonal)
    prior.differentiate_slopes(
        energy.prior, curvature, slopes.values, changes.values, by_local
    )
    return slopes.with_values(by_local)


def prior_gradient(energy: CompiledEnergy, x: Array) -> Array:
    """Return the `gradient` of the prior alone, for a stack of one image."""
    out, image = np.empty(x.shape, x.dtype), flat(x)[0]
    gradient(energy, 0, image, image, image[:0], out.ravel())
    return out


def times_hessian(energy: CompiledEnergy, curvature: Curvature, v: Array) -> Array:
    """Return `hessian_product` for each image of the stack that they were laid out for."""
    out = np.empty(v.shape, v.dtype)
    _multiply_each(energy, curvature, flat(v), flat(out))
    return out


def _no_blocks(dtype: np.dtype) -> Array:
    return np.empty((0, 0, 0, 0), dtype)


@kernel
def gradient(
    energy: CompiledEnergy, k: int, x: Array, f: Array, b: Array, out: Array
) -> None:
    """Set ``out = Q (x - f) - b + Aᵀ w λ φ'(A x)`` for the flat image ``k`` of a stack.

    An empty ``b`` is zero.
    """
    metric, bank, prior = energy
    for p in range(len(x)):
        out[p] = x[p] - f[p]
    apply_metric(metric, k, out)
    for p in range(len(b)):
        out[p] -= b[p]
    pad(bank, x, bank.padded)
    for block in range(len(bank.grid.starts)):
        fetch_ahead(prior.local, k, block, 1)
        analyze_block(bank, block, bank.z)
        apply_slope(prior, k, block, bank.z)
        fetch_ahead(prior.local, k, block + 1, 0)
        synthesize_block(bank, block)
    fold(bank, out)


@subroutine
def hessian_product(
    energy: CompiledEnergy, curvature: Curvature, k: int, v: Array, out: Array
) -> None:
    """Set ``out = Q v + Aᵀ w λ φ''(A x) A v``, given the ``curvature`` at ``A x``."""
    metric, bank, prior = energy
    for p in range(len(v)):
        out[p] = v[p]
    apply_metric(metric, k, out)
    pad(bank, v, bank.padded)
    for block in range(len(bank.grid.starts)):
        fetch_ahead(curvature.diagonal, k, block, 1)
        analyze_block(bank, block, bank.z)
        apply_curvature(prior, curvature, k, block, bank.z)
        fetch_ahead(curvature.diagonal, k, block + 1, 0)
        synthesize_block(bank, block)
    fold(bank, out)


@kernel
def _multiply_each(
    energy: CompiledEnergy, curvature: Curvature, v: Array, out: Array
) -> None:
    for k in range(len(v)):
        hessian_product(energy, curvature, k, v[k], out[k])
