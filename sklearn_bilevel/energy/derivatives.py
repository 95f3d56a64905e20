"""Compiled derivatives of ``E(x) = ½‖x - f‖² + Σ_i w_i Σ_pixels φ(A_i x)``, on flat images."""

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

Workspace = tuple[Array, Array, Array]


class CompiledEnergy(NamedTuple):
    """An energy laid out for one image shape and dtype."""

    bank: FilterBank
    constants: Array
    slope: int  # the addresses of the penalty's derivatives
    curvature: int


@kernel
def new_workspace(energy: CompiledEnergy) -> Workspace:
    """Return the buffers of one solve, so that its iterations allocate nothing."""
    bank = energy.bank
    return new_padded(bank), new_responses(bank, 1)[0], new_padded(bank)


@kernel
def gradient(
    energy: CompiledEnergy, x: Array, f: Array, out: Array, workspace: Workspace
) -> None:
    """Set ``out = x - f + Aᵀ w φ'(A x)``."""
    bank, (padded, z, total) = energy.bank, workspace
    pad(bank.grid, x, padded)
    for block in range(len(bank.grid.starts)):
        analyze_block(bank, block, padded, z)
        call(energy.slope, (z, energy.constants))
        synthesize_block(bank, block, z, total)
    for p in range(len(x)):
        out[p] = x[p] - f[p]
    fold(bank.grid, total, out)


@kernel
def hessian_product(
    energy: CompiledEnergy, responses: Array, v: Array, out: Array, workspace: Workspace
) -> None:
    """Set ``out = v + Aᵀ w φ''(A x) A v``, given the ``responses`` ``A x``."""
    bank, (padded, dz, total) = energy.bank, workspace
    pad(bank.grid, v, padded)
    for block in range(len(responses)):
        analyze_block(bank, block, padded, dz)
        call(energy.curvature, (responses[block], dz, energy.constants))
        synthesize_block(bank, block, dz, total)
    for p in range(len(v)):
        out[p] = v[p]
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
