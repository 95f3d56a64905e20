"""Checks of parameters and fields, with errors that name the value and what it may be."""

from collections.abc import Collection, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from ._typing import Array


def check_number(
    name: str,
    value: Any,
    *,
    integer: bool = False,
    allow_zero: bool = False,
    limit: float = np.inf,
    also: Collection[str | None] = (),
) -> None:
    """Require a finite positive number, or one of the special values in ``also``."""
    if isinstance(value, str | None) and value in also:
        return
    is_number = isinstance(value, Integral if integer else Real)
    is_number &= not isinstance(value, bool)
    if is_number and (0 < value < np.inf or (allow_zero and value == 0)):
        if value > limit:
            raise ValueError(f"{name}={value} is above the limit of {limit}.")
        return
    kind = "an integer" if integer else "a finite number"
    choices = [f"{kind} {'>=' if allow_zero else '>'} 0", *map(repr, also)]
    raise ValueError(f"{name} must be {' or '.join(choices)}; got {value!r}.")


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    """Require one of a few strings or integers."""
    if not isinstance(value, str | Integral | None) or value not in choices:
        allowed = ", ".join(map(repr, choices))
        raise ValueError(f"{name} must be one of {allowed}; got {value!r}.")


def check_n_jobs(n_jobs: Any) -> None:
    """Require a number of threads as joblib counts them."""
    if not isinstance(n_jobs, Integral | None) or n_jobs == 0:
        raise ValueError(f"n_jobs must be a non-zero integer or None; got {n_jobs!r}.")


def set_array(owner: Any, name: str, shape: Sequence[int | None]) -> Array:
    """Check a frozen record's array, and replace it by a copy that cannot be changed.

    None in ``shape`` stands for any length but 0.
    """
    array = np.array(getattr(owner, name), order="C")
    label = f"{type(owner).__name__}.{name}"
    fits = array.ndim == len(shape) and all(
        found > 0 if wanted is None else found == wanted
        for found, wanted in zip(array.shape, shape, strict=False)
    )
    if not fits:
        wanted = ", ".join("any" if size is None else str(size) for size in shape)
        raise ValueError(f"{label} has shape {array.shape}, where ({wanted}) is needed.")
    if array.dtype.kind not in "iuf" or not np.isfinite(array).all():
        raise ValueError(f"{label} must hold finite real numbers.")
    array.flags.writeable = False
    object.__setattr__(owner, name, array)
    return array
