"""Array helpers that are safe for any dtype and range of values."""

import os
from typing import Any

import numpy as np
from scipy import linalg, sparse

from .._typing import Array

RGBA = 4  # a last axis no longer than this holds channels, not columns
ROUNDING = 1e-12  # a result below this share of its inputs is only float64's rounding


def as_real_array(data: Any, name: str) -> Array:
    """Return ``data`` as a non-empty array of real numbers, with its mask and no copy."""
    if sparse.issparse(data):
        raise TypeError(f"{name} is sparse. Convert it with .toarray().")
    if isinstance(data, str | os.PathLike):
        raise TypeError(
            f"{name} must be an array, not a path. Read it with skimage.io.imread, or run: "
            f"python -m sklearn_bilevel denoise {data} -o OUT"
        )
    array = _with_masks(data)
    if array.dtype == object:
        array = array.astype(np.float64)
    check_pixels(array, name)
    lowest, highest = extremes(array)
    if lowest == -np.inf or highest == np.inf:
        raise ValueError(f"{name} contains infinity. Use NaN for pixels without a value.")
    return array


def check_pixels(array: Any, name: str) -> None:
    """Raise unless an array's dtype and shape suit an image; its values are not read."""
    if array.dtype.kind == "c":
        raise ValueError(
            f"Complex data not supported: {name} is {array.dtype}. Pass its magnitude, "
            "or its real and imaginary parts as two channels."
        )
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold pixel values, not {array.dtype} data.")
    if 0 in array.shape:
        raise ValueError(f"{name} is empty (shape {array.shape}). Pass at least one pixel.")


def _with_masks(data: Any) -> Array:
    """Convert as `numpy.asarray` does, which would drop the masks of a list's items."""
    if isinstance(data, list | tuple) and has_mask(data):
        return np.ma.stack(list(map(_with_masks, data)))
    return data if np.ma.is_masked(data) else np.asarray(data)


def has_mask(data: Any) -> bool:
    """Tell whether any pixel of an array, or of nested lists of them, is masked."""
    if isinstance(data, list | tuple):
        return any(map(has_mask, data))
    return np.ma.is_masked(data)


def is_collection(data: Any) -> bool:
    """Tell a sequence of separate images from one array, or from nested lists of rows."""
    holds_objects = getattr(data, "dtype", None) == object and np.ndim(data) == 1  # noqa: E721
    holds_files = hasattr(data, "load_func")  # scikit-image's ImageCollection
    if not (isinstance(data, list | tuple) or holds_objects or holds_files):
        return False
    return len(data) > 0 and np.ndim(next(iter(data))) >= 2


def result_dtype(array: Any) -> type[np.floating]:
    """Return float32 for float32 of either byte order, else float64."""
    return np.float32 if array.dtype.type is np.float32 else np.float64


def rms(values: Array) -> float:
    """Return the root mean square of all but NaN; BLAS's norm never overflows."""
    flat = np.ravel(values).astype(np.float64, copy=False)
    flat = flat[~np.isnan(flat)]
    return float(linalg.norm(flat, check_finite=False) / np.sqrt(max(flat.size, 1)))


def row_quantiles(rows: Array, share: float) -> Array:
    """Return one of each row's values other than NaN, or NaN if there is no other.

    NumPy's own would loop over the rows in Python.
    """
    counts = np.count_nonzero(~np.isnan(rows), axis=-1, keepdims=True)
    ranks = (share * (counts - 1)).astype(int)
    return np.take_along_axis(np.sort(rows), ranks, -1)[..., 0]


def extremes(array: Array) -> tuple[float, float]:
    """Return the lowest and highest measured value; ``(inf, -inf)`` if there is none."""
    options: dict[str, Any] = {"axis": None, "dtype": result_dtype(array)}
    if np.ma.is_masked(array):
        array, options["where"] = np.ma.getdata(array), ~np.ma.getmaskarray(array)
    lowest = np.fmin.reduce(array, initial=np.inf, **options)
    return float(lowest), float(np.fmax.reduce(array, initial=-np.inf, **options))
