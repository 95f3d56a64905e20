"""The solves of `smooth`, for a compiled prior that is joined to an operator."""

from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..kernels.energy import CompiledEnergy, prior_gradient, times_hessian
from ..kernels.prior import Curvature
from . import driven
from .spectral import for_prior
from .stopping import Solution, Stopping


class OperatorTerm(NamedTuple):
    """``½ (x - f)ᵀ Q (x - f) - bᵀx`` for a stack of one image, with ``Q = Hᵀ W H``."""

    product: driven.Map  # with Q
    b: Array
    symbol: Array  # Q at each frequency, were the noise the same everywhere
    spread: Array | float  # the noise's relative level at each pixel


def minimize(
    prior: CompiledEnergy,
    term: OperatorTerm,
    stiffness: Array,
    f: Array,
    start: Array,
    stopping: Stopping,
) -> Solution:
    """Return the minimiser. The compiled energy's own data term is left out."""

    def gradient(x: Array) -> Array:
        total = term.product(x - f)
        total -= b
        total += prior_gradient(prior, x)
        return total

    b = term.b.astype(start.dtype)
    preconditioner = for_prior(term.symbol, stiffness * term.spread**2, term.spread, start)
    return driven.minimize(gradient, start, preconditioner, stopping)


def solve_hessian(
    prior: CompiledEnergy,
    term: OperatorTerm,
    stiffness: Array,
    curvature: Curvature,
    b: Array,
    stopping: Stopping,
) -> Solution:
    """Solve ``H v = b``. The compiled energy's own data term must be the identity."""

    def product(v: Array) -> Array:
        return term.product(v) + (times_hessian(prior, curvature, v) - v)

    preconditioner = for_prior(
        term.symbol, stiffness * np.square(term.spread), term.spread, b
    )
    return driven.solve(product, b, preconditioner, stopping)
