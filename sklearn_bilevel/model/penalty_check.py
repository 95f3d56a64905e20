"""Checking a user's own penalty."""

import numpy as np

from .._checks import check_number
from .._typing import Array
from ..images.arrays import ROUNDING
from .penalties import FixedPenalty, Penalty

# Responses are irrational, so that no finite difference straddles a knee.
RESPONSES = np.pi * np.geomspace(1e-4, 30, 48)
STEP = 1e-5  # of the response; near the cube root of float64's precision
TOLERANCE = 1e-3  # far above such a difference's error, and far below any slip's
VALUE_ROUNDING = 1e-14  # of a function that takes some tens of operations
NEARLY_ZERO, FLAT = 1e-30, 1e-9  # a slope above the second at the first is a corner


def check_penalty(penalty: Penalty, smoothing: float = 1e-4) -> None:
    """Check a penalty's derivatives against finite differences, as numba compiles them.

    `fit` does this too.

    Parameters
    ----------
    penalty : Penalty
        The penalty.
    smoothing : float, default=1e-4
        The second argument of its functions.

    Raises
    ------
    ValueError
        If the penalty is not finite, not even, not flat at zero, or has a derivative that
        does not match. The message names the function and the response.
    """
    check_number("smoothing", smoothing)
    z, step, fixed = RESPONSES, STEP * RESPONSES, FixedPenalty.of(penalty)

    def at(name: str, responses: Array) -> Array:
        return fixed.evaluate(name, responses, smoothing)

    for name, sign in (("value", 1), ("slope", -1), ("curvature", 1)):
        if not np.isfinite([at(name, 0 * z), at(name, z)]).all():
            raise ValueError(f"The penalty's {name} is not finite at z=0 or above it.")
        _compare(sign * at(name, -z), at(name, z), ROUNDING * z, f"{name} is not symmetric")
    if np.abs(at("slope", NEARLY_ZERO * z)).max() > FLAT:
        raise ValueError("The penalty's slope must tend to 0 at z=0: round off its corner.")
    for name, integral in (("slope", "value"), ("curvature", "slope")):
        above, below = at(integral, z + step), at(integral, z - step)
        slack = VALUE_ROUNDING * (1 + np.abs(above)) / step
        fault = f"{name} is not the derivative of its {integral}"
        _compare(at(name, z), (above - below) / (2 * step), slack, fault)


def _compare(found: Array, expected: Array, slack: Array, fault: str) -> None:
    wrong = ~(np.abs(found - expected) <= TOLERANCE * np.abs(expected) + slack)
    if wrong.any():
        k = np.flatnonzero(wrong)[wrong.sum() // 2]
        raise ValueError(
            f"The penalty's {fault}: at z={RESPONSES[k]:.3g} it is {found[k]:.6g}, where "
            f"{expected[k]:.6g} is expected."
        )
