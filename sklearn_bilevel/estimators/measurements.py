"""The forms that a `Reconstructor`'s measurements and images may take."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array, Shape
from ..images.arrays import as_real_array


class Items(NamedTuple):
    """Arrays of one shape, and how they were held."""

    arrays: list[Array]
    form: str  # "single", "list" or "stack"

    def pack(self, results: list[Array]) -> Any:
        """Hold results as these were held."""
        if self.form == "single":
            return results[0]
        return results if self.form == "list" else np.array(results)


def read_items(X: Any, shape: Shape, is_complex: bool, name: str) -> Items:
    """Split a list or a stack, or take one bare array. Each may also be flattened."""
    is_list = isinstance(X, list | tuple) and len(X) > 0 and hasattr(X[0], "shape")
    X = X if is_list else np.asanyarray(X)
    if not is_list and X.shape == shape:
        return Items([_checked(X, shape, is_complex, name)], "single")
    if not is_list and (X.ndim < 2 or not len(X)):
        raise ValueError(f"{name} has shape {X.shape}, where items of {shape} are needed.")
    arrays = [_checked(own, shape, is_complex, f"{name}[{k}]") for k, own in enumerate(X)]
    return Items(arrays, "list" if is_list else "stack")


def _checked(item: Any, shape: Shape, is_complex: bool, name: str) -> Array:
    if is_complex and np.iscomplexobj(item):
        as_real_array(np.abs(array := np.asanyarray(item)), name)
    else:
        array = as_real_array(item, name)
    is_flat = 1 in (array.ndim, len(shape)) and array.size == math.prod(shape)
    if array.shape != shape and not is_flat:
        raise ValueError(f"{name} has shape {array.shape}, but the operator's is {shape}.")
    return array.reshape(shape)
