"""Fitted attributes, as views of an estimator's one immutable model.

Assigning to one builds a new model, which refuses a value that does not fit.
"""

from typing import Any

import numpy as np

from .._typing import Array
from ..images.arrays import as_real_array
from ..model.filters import have_zero_mean
from ..model.model import field_at, with_fields


def model_field(path: str) -> Any:
    """Return an attribute that stands for the model's field at this path."""

    def get(estimator: Any) -> Any:
        return _read_only(field_at(estimator.model_, path))

    def assign(estimator: Any, value: Any) -> None:
        if np.shape(value) != (shape := np.shape(get(estimator))):
            raise ValueError(f"The value has shape {np.shape(value)}; {shape} is needed.")
        estimator.model_ = with_fields(estimator.model_, {path: value})

    return property(get, assign)


def as_components(estimator: Any, filters: Array) -> Array:
    """Return a model's filters with the axes of the user's images."""
    return _read_only(estimator.model_.layout.to_external(filters))


def as_filters(estimator: Any, components: Any) -> Array:
    """Undo `as_components`, and remove each filter's mean."""
    layout, components = estimator.model_.layout, as_real_array(components, "components_")
    if components.ndim != layout.ndim + 1:
        raise ValueError(f"components_ needs {layout.ndim + 1} axes, as {layout}.")
    filters = np.ma.filled(layout.to_internal(components).astype(np.float64), np.nan)
    if have_zero_mean(filters):
        return filters
    return filters - filters.mean(axis=(2, 3, 4), keepdims=True)


def _read_only(value: Any) -> Any:
    """Guard an array again, as unpickling makes it writable."""
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return value
