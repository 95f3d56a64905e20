"""Reading ``X``, with scikit-learn's rules for tables that hold an image in each row."""

import math
from functools import wraps
from typing import Any

import numpy as np
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from .._typing import Array
from ..images.arrays import as_real_array, has_mask, is_collection, result_dtype
from ..images.containers import Batch, Layout, read_images


def read_for_fit(estimator: Any, X: Any, layout: Layout) -> Batch:
    """Split ``X`` into images; of a table, note the columns on the estimator."""
    for name in ("n_features_in_", "feature_names_in_"):
        vars(estimator).pop(name, None)
    if layout.is_flat(X):
        X = validate_data(estimator, _unmasked(X), ensure_all_finite=False)
    return read_images(X, layout, "X", allow_single=False)


def read_after_fit(estimator: Any, X: Any, layout: Layout) -> Batch:
    """Split ``X`` into images; of a table, check the columns if `fit` saw any."""
    if layout.is_flat(X) and hasattr(estimator, "n_features_in_"):
        X = validate_data(estimator, _unmasked(X), reset=False, ensure_all_finite=False)
    elif layout.is_flat(X):
        X = check_array(_unmasked(X), ensure_all_finite=False, input_name="X")
    elif estimator.image_shape is not None and not is_collection(X):
        size = math.prod(estimator.image_shape)
        if np.ndim(X) == 2 and np.shape(X)[1] % size == 0 and layout.image_shape is None:
            raise ValueError(
                "image_shape was set after fit, so X may be a table or one image. Fit "
                "again, or pass image_shape to load_pretrained."
            )
    return read_images(X, layout, "X", allow_single=True)


def like_input(restored: Any, X: Any, layout: Layout) -> Any:
    """Flatten the images if those of ``X`` were, and give them a DataFrame's labels."""
    if layout.is_flat(X):
        restored = restored.reshape(len(restored), -1)
    if _is_data_frame(X):
        return type(X)(restored, index=X.index, columns=X.columns)
    return restored


def takes_tables(estimator: Any) -> bool:
    """Tell whether the rows of a 2-D ``X`` are images."""
    owner = estimator.model_.layout if hasattr(estimator, "model_") else estimator
    return owner.image_shape is not None


def column_names(estimator: Any, input_features: Any) -> Array:
    """Return the names of the output's columns, which are those of the input."""
    check_is_fitted(estimator)
    if hasattr(estimator, "n_features_in_"):
        return OneToOneFeatureMixin.get_feature_names_out(estimator, input_features)
    if input_features is not None:
        return np.asarray(input_features, object)
    if (size := math.prod(estimator.model_.layout.image_shape)) < 0:
        # scikit-learn knows these words, and then leaves the columns as they are.
        raise AttributeError(
            "An estimator that saw no table does not provide get_feature_names_out when "
            "image_shape holds -1. Pass input_features."
        )
    return np.array([f"x{column}" for column in range(size)], object)


def keeps_column_names[T: type](kind: T) -> T:
    """Stop ``set_output`` from renaming the columns if `fit` saw no table to name them."""
    transform = kind.transform  # type: ignore[attr-defined]

    @wraps(transform)
    def with_names(estimator: Any, X: Any) -> Any:
        restored, saw_table = transform(estimator, X), hasattr(estimator, "n_features_in_")
        if _is_data_frame(X) and _is_data_frame(restored) and not saw_table:
            restored.columns = X.columns
        return restored

    kind.transform = with_names  # type: ignore[attr-defined]
    return kind


def _is_data_frame(X: Any) -> bool:
    return hasattr(X, "iloc") and X.ndim == 2


def _unmasked(X: Any) -> Any:
    """Write NaN for masked pixels, as scikit-learn's checks drop masks."""
    if not has_mask(X):
        return X
    table = as_real_array(X, "X")
    return np.ma.filled(table.astype(result_dtype(table)), np.nan)
