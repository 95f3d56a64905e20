"""Penalties ``φ`` on filter responses: the built-in ones, and the form of a user's own."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numba.core.errors import NumbaError

from .._checks import check_choice
from .._typing import Array
from ..kernels import formulas, pointwise
from ..kernels.pointwise import Function
from . import snapshot


@dataclass(frozen=True)
class Penalty:
    """A penalty ``φ`` on filter responses, for `AnalysisOperatorLearner`.

    Each function takes two numbers: a response ``z``, in units of the noise level, and
    the estimator's ``smoothing``. They are compiled by numba, so they may use arithmetic,
    ``if`` and NumPy's scalar functions. ``φ`` must be even, with a continuous slope.
    `check_penalty` tests all this. They may be `functools.partial` or ``numba.njit``
    functions, and may read global numbers and arrays: a fitted model keeps the values
    that those had in `fit`.

    Parameters
    ----------
    value : callable
        ``φ(z)``.
    slope : callable
        ``φ'(z)``.
    curvature : callable
        ``φ''(z)``.

    Examples
    --------
    >>> from sklearn_bilevel import Penalty, check_penalty
    >>> geman_mcclure = Penalty(
    ...     value=lambda z, smoothing: z**2 / (1 + z**2),
    ...     slope=lambda z, smoothing: 2 * z / (1 + z**2) ** 2,
    ...     curvature=lambda z, smoothing: (2 - 6 * z**2) / (1 + z**2) ** 3,
    ... )
    >>> check_penalty(geman_mcclure)
    """

    value: Function
    slope: Function
    curvature: Function


@dataclass(frozen=True)
class FixedPenalty:
    """A penalty as a model holds it: nothing outside can change its functions."""

    choice: str | Penalty  # what the user asked for
    value: Any  # snapshots
    slope: Any
    curvature: Any

    @classmethod
    def of(cls, choice: str | Penalty) -> FixedPenalty:
        """Return the built-in penalty of this name, or a user's own as it is now."""
        if isinstance(choice, Penalty):
            return cls(choice, *map(snapshot.take, vars(choice).values()))
        check_choice("penalty", choice, PENALTIES)
        return PENALTIES[choice]

    def derivatives(self, dtype: np.dtype) -> tuple[int, int]:
        """Return the addresses of the compiled slope and curvature."""
        return self._address("slope", dtype), self._address("curvature", dtype)

    def evaluate(self, name: str, z: Array, smoothing: float) -> Array:
        """Apply the function of this name to an array, as the solvers would."""
        return pointwise.evaluate(self._address(name, np.dtype(np.float64)), z, smoothing)

    def _address(self, name: str, dtype: np.dtype) -> int:
        # numba would miss edits to a user's function, so only the built-in ones are kept.
        cache_as = f"{self.choice}_{name}" if isinstance(self.choice, str) else None
        try:
            return _compile(getattr(self, name), dtype, cache_as).address
        except NumbaError as error:
            raise TypeError(
                f"numba cannot compile the penalty's {name} as a function of two numbers. "
                "It may use arithmetic, if, and NumPy's scalar functions."
            ) from error


@cache
def _compile(function: Any, dtype: np.dtype, cache_as: str | None) -> Any:
    return pointwise.compile_pointwise(snapshot.revive(function), dtype, cache_as)


def _built_in(name: str, *functions: Function) -> FixedPenalty:
    return FixedPenalty(name, *map(snapshot.take, functions))


L1 = _built_in("l1", formulas.l1_value, formulas.l1_slope, formulas.l1_curvature)
LOG = _built_in("log", formulas.log_value, formulas.log_slope, formulas.log_curvature)
# The conjugate of |α| + ε α² / 2, for the synthesis model's dual.
DEAD_ZONE = _built_in(
    "dead_zone",
    formulas.dead_zone_value,
    formulas.dead_zone_slope,
    formulas.dead_zone_curvature,
)
PENALTIES = {"l1": L1, "log": LOG}
