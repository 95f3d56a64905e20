"""The parameters that all estimators have, and how they read ``X`` by them."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from .._arrays import result_dtype
from .._checks import check_choice, check_number
from .._typing import Array, Shape
from .._windows import stackable
from ..learning.sensor import Sensor
from . import units
from .inputs import Batch, Layout, read_images


class ImageReader(BaseEstimator):
    """Checks the shared parameters, and turns ``X`` into images that suit the model."""

    noise_level: float | str | None
    noise_model: str
    smoothing: float
    image_shape: Shape | None
    channel_axis: int | None
    spatial_ndim: int
    max_iter: int | None
    tol: float
    inner_max_iter: int
    inner_tol: float
    n_jobs: int | None
    verbose: int
    random_state: Any

    n_channels_: int
    noise_level_: float
    noise_varies_: bool
    channel_scales_: Array
    sensor_: Sensor | None

    def _check_params(self) -> None:
        check_number("noise_level", self.noise_level, allow_zero=True, also=[None, "auto"])
        check_choice("noise_model", self.noise_model, ("auto", "white", "sensor"))
        check_number("smoothing", self.smoothing, allow_zero=True)
        check_number("max_iter", self.max_iter, integer=True, allow_zero=True, also=[None])
        check_number("tol", self.tol, allow_zero=True)
        check_number("inner_max_iter", self.inner_max_iter, integer=True)
        check_number("inner_tol", self.inner_tol)
        if not isinstance(self.n_jobs, Integral | None) or self.n_jobs == 0:
            raise ValueError(
                f"n_jobs must be a non-zero integer or None; got {self.n_jobs!r}."
            )

    @property
    def _layout(self) -> Layout:
        return Layout(self.image_shape, self.channel_axis, self.spatial_ndim)

    @property
    def _estimates_levels(self) -> bool:
        """Whether each image's noise level is estimated from that image."""
        return (
            self.noise_varies_ if self.noise_level is None else self.noise_level == "auto"
        )

    def _read(self, X: Any, fitting: bool) -> Batch:
        self._check_params()
        layout = self._layout
        if layout.is_flat(X):
            if np.ma.is_masked(X):
                X = X.astype(result_dtype(X)).filled(np.nan)
            X = validate_data(self, X, reset=fitting, ensure_all_finite=False)
        return read_images(X, layout, "X", allow_single=not fitting)

    def _read_after_fit(self, X: Any) -> Batch:
        check_is_fitted(self)
        batch = self._read(X, fitting=False)
        self._check_channels(batch.images)
        self._check_units(batch.images)
        return batch

    def _check_channels(self, images: Sequence[Array]) -> None:
        for index in (run.start for run in stackable(images)):
            if len(image := images[index]) != self.n_channels_:
                raise ValueError(
                    f"Image {index} has {len(image)} channel(s), but the model is for "
                    f"{self.n_channels_}. Check channel_axis, or fit one model for each."
                )

    def _check_units(self, images: Sequence[Array]) -> None:
        if self.sensor_ is not None:  # its curves are tied to the data's own units
            units.check_same_units(images, self.noise_level_, "Rescale X.")
        elif self.noise_level is None and not self.noise_varies_:
            remedy = "Rescale X, or set noise_level to a number or 'auto'."
            units.check_same_units(images, self.noise_level_, remedy)
