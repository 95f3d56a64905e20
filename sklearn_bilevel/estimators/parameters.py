"""The parameters that all estimators have, as the records that the layers below take."""

from typing import Any

from .._checks import check_choice, check_number
from .._parallel import n_threads
from ..images.containers import Layout
from ..learning.training import Training
from ..model.restoration import Settings


def settings_of(estimator: Any) -> Settings:
    """Return the only parameters that act after `fit`."""
    return Settings.of(vars(estimator))


def checked_layout(estimator: Any) -> Layout:
    """Check the shared parameters that only `fit` reads; return the images' layout."""
    check_choice("noise_model", estimator.noise_model, ("auto", "white", "sensor"))
    check_number("smoothing", estimator.smoothing, allow_zero=True)
    check_number("max_iter", estimator.max_iter, integer=True, allow_zero=True, also=[None])
    check_number("tol", estimator.tol, allow_zero=True)
    return Layout(estimator.image_shape, estimator.channel_axis, estimator.spatial_ndim)


def training_of(estimator: Any, **options: Any) -> Training | None:
    """Return the run of learning that the parameters ask for, if any."""
    if estimator.max_iter == 0:
        return None
    return Training(
        max_iter=estimator.max_iter,
        tol=estimator.tol,
        inner=settings_of(estimator).stopping,
        n_threads=n_threads(estimator.n_jobs),
        verbose=bool(estimator.verbose),
        **options,
    )
