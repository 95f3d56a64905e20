"""Array helpers that are safe for any dtype and range of values."""

from typing import Any

import numpy as np
from scipy import linalg, sparse

from ._typing import Array


def as_real_array(data: Any, name: str) -> Array:
    """Return ``data`` as a non-empty array of finite real numbers, without a copy."""
    if sparse.issparse(data):
        raise TypeError(f"{name} is sparse. Convert it with .toarray().")
    if np.ma.is_masked(data):
        raise ValueError(f"{name} has masked pixels. Fill them in first.")
    array = np.asarray(data)
    if array.dtype == object:
        array = array.astype(np.float64)
    if array.dtype.kind == "c":
        raise ValueError(
            f"Complex data not supported: {name} is {array.dtype}. Pass its magnitude, "
            "or its real and imaginary parts as two channels."
        )
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold pixel values, not {array.dtype} data.")
    if array.size == 0:
        raise ValueError(f"{name} is empty (shape {array.shape}). Pass at least one pixel.")
    if not (np.isfinite(array.min()) and np.isfinite(array.max())):
        raise ValueError(f"{name} contains NaN or infinity. Replace those pixels first.")
    return array


def is_collection(data: Any) -> bool:
    """Tell a sequence of separate images from one array, or from nested lists of rows."""
    holds_objects = getattr(data, "dtype", None) == object and np.ndim(data) == 1  # noqa: E721
    if not (isinstance(data, list | tuple) or holds_objects):
        return False
    return len(data) > 0 and np.ndim(next(iter(data))) >= 2


def result_dtype(array: Array) -> type[np.floating]:
    """Return float32 for float32 of either byte order, else float64."""
    return np.float32 if array.dtype.type is np.float32 else np.float64


def rms(values: Array) -> float:
    """Return the root mean square; BLAS's norm neither overflows nor underflows."""
    flat = np.ravel(values).astype(np.float64, copy=False)
    return float(linalg.norm(flat, check_finite=False) / np.sqrt(flat.size))


def extremes(image: Array) -> tuple[Array, Array]:
    """Return each channel's lowest and highest value, ready to broadcast."""
    lowest = image.min(axis=(1, 2, 3), keepdims=True).astype(np.float64)
    highest = image.max(axis=(1, 2, 3), keepdims=True).astype(np.float64)
    return lowest, highest
