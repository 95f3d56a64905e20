"""Compiled derivatives of the energy, for the flat image ``k`` of a stack."""

from typing import NamedTuple

from .._typing import Array
from .compilation import kernel
from .filter_bank import FilterBank, analyze_block, fold, pad, synthesize_block
from .metric import CompiledMetric, apply_metric
from .preconditioner import Preconditioner
from .prior import Curvature, Prior, apply_curvature, apply_slope, fetch_ahead


class CompiledEnergy(NamedTuple):
    """An energy laid out for one stack's shape and dtype."""

    metric: CompiledMetric
    bank: FilterBank
    prior: Prior
    preconditioner: Preconditioner


@kernel
def gradient(
    energy: CompiledEnergy, k: int, x: Array, f: Array, b: Array, out: Array
) -> None:
    """Set ``out = Q (x - f) - b + Aᵀ w φ'(A x)``; an empty ``b`` is zero."""
    metric, bank, prior, _ = energy
    for p in range(len(x)):
        out[p] = x[p] - f[p]
    apply_metric(metric, k, out)
    for p in range(len(b)):
        out[p] -= b[p]
    pad(bank, x, bank.padded)
    for block in range(len(bank.grid.starts)):
        fetch_ahead(prior.local, k, block, 1)
        analyze_block(bank, block)
        apply_slope(prior, k, block, bank.z)
        fetch_ahead(prior.local, k, block + 1, 0)
        synthesize_block(bank, block)
    fold(bank, out)


@kernel
def hessian_product(
    energy: CompiledEnergy, curvature: Curvature, k: int, v: Array, out: Array
) -> None:
    """Set ``out = Q v + Aᵀ w φ''(A x) A v``, given the ``curvature`` at ``A x``."""
    metric, bank, prior, _ = energy
    for p in range(len(v)):
        out[p] = v[p]
    apply_metric(metric, k, out)
    pad(bank, v, bank.padded)
    for block in range(len(bank.grid.starts)):
        fetch_ahead(curvature.diagonal, k, block, 1)
        analyze_block(bank, block)
        apply_curvature(prior, curvature, k, block, bank.z)
        fetch_ahead(curvature.diagonal, k, block + 1, 0)
        synthesize_block(bank, block)
    fold(bank, out)
