"""Compiled derivatives of the energy, on flat images."""

from typing import NamedTuple

from .._typing import Array
from .compilation import call, kernel
from .filter_bank import (
    FilterBank,
    analyze_block,
    fold,
    new_padded,
    new_responses,
    pad,
    synthesize_block,
)
from .metric import CompiledMetric, apply_metric

Workspace = tuple[Array, Array, Array]


class CompiledEnergy(NamedTuple):
    """An energy laid out for one image shape and dtype."""

    metric: CompiledMetric
    bank: FilterBank
    constants: Array
    slope: int  # the addresses of the penalty's derivatives
    curvature: int


@kernel
def new_workspace(energy: CompiledEnergy) -> Workspace:
    """Return the buffers of one solve, so that its iterations need not make them."""
    bank = energy.bank
    return new_padded(bank), new_responses(bank, 1)[0], new_padded(bank)


@kernel
def gradient(
    energy: CompiledEnergy, x: Array, f: Array, b: Array, out: Array, workspace: Workspace
) -> None:
    """Set ``out = Q (x - f) - b + Aᵀ w φ'(A x)``; an empty ``b`` is zero."""
    for p in range(len(x)):
        out[p] = x[p] - f[p]
    apply_metric(energy.metric, out)
    for p in range(len(b)):
        out[p] -= b[p]
    bank, (padded, z, total) = energy.bank, workspace
    pad(bank.grid, x, padded)
    for block in range(len(bank.grid.starts)):
        analyze_block(bank, block, padded, z)
        call(energy.slope, (z, energy.constants))
        synthesize_block(bank, block, z, total)
    fold(bank.grid, total, out)


@kernel
def hessian_product(
    energy: CompiledEnergy, responses: Array, v: Array, out: Array, workspace: Workspace
) -> None:
    """Set ``out = Q v + Aᵀ w φ''(A x) A v``, given the ``responses`` ``A x``."""
    for p in range(len(v)):
        out[p] = v[p]
    apply_metric(energy.metric, out)
    bank, (padded, dz, total) = energy.bank, workspace
    pad(bank.grid, v, padded)
    for block in range(len(responses)):
        analyze_block(bank, block, padded, dz)
        call(energy.curvature, (responses[block], dz, energy.constants))
        synthesize_block(bank, block, dz, total)
    fold(bank.grid, total, out)


@kernel
def apply_slope(energy: CompiledEnergy, responses: Array) -> None:
    """Replace blocks of responses ``z`` by ``w φ'(z)``."""
    for block in range(len(responses)):
        call(energy.slope, (responses[block], energy.constants))


@kernel
def apply_curvature(energy: CompiledEnergy, responses: Array, changes: Array) -> None:
    """Replace blocks of changes ``dz`` by ``w φ''(z) dz``."""
    for block in range(len(responses)):
        call(energy.curvature, (responses[block], changes[block], energy.constants))
