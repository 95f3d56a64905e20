"""The public methods that the three estimators share."""

import copy
from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._checks import check_number
from .._typing import Array
from ..images.containers import Batch, Layout
from ..learning.fitting import Examples, Plan, fit_model
from ..model.model import Model
from ..model.restoration import check_channels, check_images, restore
from ..pairs.matching import match
from ..pairs.reading import read_targets
from ..pairs.targets import Targets
from ..storage.archive import PathLike
from . import scoring, tables
from .attributes import model_field
from .parameters import checked_layout, settings_of
from .saving import save_estimator


@tables.keeps_column_names
class BilevelDenoiser(TransformerMixin, BaseEstimator, ABC):
    """An estimator that denoises by minimising an energy, which it learns in `fit`.

    All that `fit` finds is in one immutable ``model_``. A subclass only says, in `_plan`,
    how its parameters start and train that model.
    """

    model_: Model
    noise_level_ = model_field("calibration.level")
    noise_varies_ = model_field("calibration.varies")
    channel_scales_ = model_field("calibration.channel_scales")
    sensor_ = model_field("sensor")
    n_channels_ = property(lambda self: self.model_.n_channels)

    __metadata_request__fit = {"clean": True}  # noqa: RUF012
    __metadata_request__score = {"clean": True}  # noqa: RUF012

    def fit(self, X: Any, y: Any = None, clean: Any = None) -> Self:
        """Learn from noisy images and, if there are any, their clean versions.

        Parameters
        ----------
        X : array-like or list of array-like
            Noisy images: a stack, a list of images of any sizes, or a table of flattened
            images if ``image_shape`` is set. NaN and masked pixels count as not measured.
        y : array-like or list of array-like, optional
            The clean images, or second noisy frames of the same scenes. They may have
            another gain or offset, and be shifted by a few pixels. Class labels are
            ignored. With no targets, it learns from the noisy images alone.
        clean : array-like or list of array-like, optional
            The clean images, for when ``y`` holds something else.

        Returns
        -------
        self
            The fitted estimator. If `fit` raises, the estimator is as it was before.
        """
        draft, layout, settings = copy.copy(self), checked_layout(self), settings_of(self)
        batch = tables.read_for_fit(draft, X, layout)
        check_channels(batch.images, len(batch.images[0]))
        plan = self._plan(layout, len(batch.images[0]))
        targets = _targets(X, batch, y, clean)

        # Without routing, a search passes clean= to fit, but not to score.
        is_unrouted = clean is not None and not get_config()["enable_metadata_routing"]
        examples = Examples(batch.images, targets, layout, is_unrouted)
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        draft.model_, curve = fit_model(plan, examples, settings, self.noise_model, rng)
        draft.loss_curve_, draft.n_iter_ = curve, len(curve)
        self.__dict__ = draft.__dict__
        return self

    def transform(self, X: Any) -> Any:
        """Denoise images.

        Parameters
        ----------
        X : array-like or list of array-like
            Noisy images in any form that `fit` takes, or one bare image.

        Returns
        -------
        array-like or list of ndarray
            The same container, shape and units as ``X``, never rescaled or clipped.
            float32 stays float32; all else becomes float64. Missing pixels are filled in.
        """
        batch = self._read(X)
        restored = batch.pack(restore(self.model_, batch.images, settings_of(self)))
        return tables.like_input(restored, X, batch.layout)

    def predict(self, X: Any) -> Any:
        """Denoise images, exactly as `transform` does; scorers call this name.

        Parameters
        ----------
        X : array-like or list of array-like
            Noisy images.

        Returns
        -------
        array-like or list of ndarray
            The restored images.
        """
        return self.transform(X)

    def score(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        clean: Any = None,
        data_range: float | None = None,
    ) -> float:
        """Return the mean PSNR of the denoised images, in decibels.

        Parameters
        ----------
        X : array-like or list of array-like
            Noisy images.
        y : array-like or list of array-like, optional
            The clean images; they are aligned with ``X`` as in `fit`. Without any, the
            error is Stein's unbiased estimate, for noise as ``X`` alone shows it. But
            if `fit` got ``clean`` without metadata routing, the noise is the one that it
            measured.
        sample_weight : array-like of shape (n_images,), optional
            Each image's weight in the mean.
        clean : array-like or list of array-like, optional
            The clean images, for when ``y`` holds something else.
        data_range : float, optional
            The peak of the PSNR. By default it is the range of all the clean images
            together, or an estimate of that.

        Returns
        -------
        float
            Higher is better.
        """
        check_number("data_range", data_range, also=[None])
        batch, settings = self._read(X), settings_of(self)
        noisy, targets = batch.images, _targets(X, batch, y, clean)
        if sample_weight is not None and np.shape(sample_weight) != (len(noisy),):
            raise ValueError(f"sample_weight must hold {len(noisy)} numbers, one an image.")
        if targets is None:
            psnrs = scoring.estimated_psnrs(self.model_, noisy, settings, data_range)
        else:
            psnrs = scoring.measured_psnrs(
                self.model_, noisy, targets, settings, data_range
            )
        return float(np.average(psnrs, weights=sample_weight))

    def save(self, path: PathLike) -> None:
        """Write the fitted model to a versioned ``.npz`` file, for `load` to open.

        Parameters
        ----------
        path : str or path-like
            The file; no suffix is added. An existing one is replaced only when the new
            one is complete, and keeps its permissions.
        """
        save_estimator(self, path)

    @available_if(tables.takes_tables)
    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the columns' names, which are unchanged. Only with ``image_shape``.

        Parameters
        ----------
        input_features : array-like of str, optional
            The input's names; by default, those seen in `fit`.

        Returns
        -------
        ndarray of str
            One name a pixel.
        """
        return tables.column_names(self, input_features)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @abstractmethod
    def _plan(self, layout: Layout, n_channels: int) -> Plan:
        """Check the subclass's own parameters, and return what they ask of `fit`."""

    def _read(self, X: Any) -> Batch:
        """Split ``X`` into images, and check that the fitted model suits them."""
        check_is_fitted(self)
        batch = tables.read_after_fit(self, X, self.model_.layout)
        check_images(self.model_, batch.images, settings_of(self))
        return batch


def _targets(X: Any, batch: Batch, y: Any, clean: Any) -> Targets | None:
    images = read_targets(X, batch, y, clean)
    return None if images is None else match(batch.images, images, batch.layout.is_flat(X))
