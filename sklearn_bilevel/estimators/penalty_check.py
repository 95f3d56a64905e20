"""Checking a user's own penalty."""

import numpy as np

from .._checks import check_number
from ..energy.penalties import Function, Penalty, evaluate

TOLERANCE = 1e-3
STEP = 1e-5  # of the response; at irrational responses, so that none straddles a knee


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
    z = np.pi * np.geomspace(1e-4, 30, 48)
    step = STEP * z

    def at(function: Function, responses: np.ndarray) -> np.ndarray:
        return evaluate(function, responses, smoothing)

    def compare(
        found: np.ndarray, expected: np.ndarray, slack: np.ndarray, fault: str
    ) -> None:
        wrong = ~(np.abs(found - expected) <= TOLERANCE * np.abs(expected) + slack)
        if wrong.any():
            k = np.flatnonzero(wrong)[wrong.sum() // 2]
            raise ValueError(
                f"The penalty's {fault}: at z={z[k]:.3g} it is {found[k]:.6g}, where "
                f"{expected[k]:.6g} is expected."
            )

    functions = vars(penalty)
    for name, function in functions.items():
        if not np.isfinite([at(function, 0 * z), at(function, z)]).all():
            raise ValueError(f"The penalty's {name} is not finite at z=0 or above it.")
        sign = -1 if name == "slope" else 1
        compare(
            sign * at(function, -z), at(function, z), 1e-12 * z, f"{name} is not symmetric"
        )
    if np.abs(at(penalty.slope, 1e-30 * z)).max() > 1e-9:
        raise ValueError("The penalty's slope must tend to 0 at z=0: round off its corner.")
    for name, integral in (("slope", "value"), ("curvature", "slope")):
        above, below = (at(functions[integral], z + side * step) for side in (1, -1))
        rounding = 1e-14 * (1 + np.abs(above)) / step
        fault = f"{name} is not the derivative of its {integral}"
        compare(at(functions[name], z), (above - below) / (2 * step), rounding, fault)
