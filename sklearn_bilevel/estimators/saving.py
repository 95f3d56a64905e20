"""Writing any of the estimators to a model file."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from ..storage.archive import PathLike
from ..storage.files import HISTORY, Saved, write_file


def save_estimator(estimator: Any, path: PathLike) -> None:
    """Write its parameters, its model, and what it tells of its last fit."""
    check_is_fitted(estimator)
    kind = type(estimator)
    if kind.__module__.partition(".")[0] != __name__.partition(".")[0]:
        raise TypeError(f"load could not rebuild a {kind.__name__}. Use pickle.")
    history = {
        name: getattr(estimator, name) for name in HISTORY if hasattr(estimator, name)
    }
    write_file(
        path, Saved(kind.__name__, estimator.get_params(), estimator.model_, history)
    )
