"""The public methods that the three estimators share."""

import copy
from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._checks import check_number
from .._typing import Array
from ..noise.blind import require_uncorrelated
from . import scoring, units
from .files import PathLike, write_model
from .fitting import Fitter
from .inputs import like_input
from .targets import read_targets


class BilevelDenoiser(TransformerMixin, Fitter):
    """An estimator that denoises by minimising an energy, which it learns in `fit`."""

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
            The clean images, or second noisy frames of the same scenes. Class labels are
            ignored. With no targets, it learns from the noisy images alone, provided
            that their noise is not correlated between neighbours.
        clean : array-like or list of array-like, optional
            The clean images, for when ``y`` holds something else.

        Returns
        -------
        self
            The fitted estimator. If `fit` raises, the estimator is as it was before.
        """
        draft = copy.copy(self)
        draft._fit(X, y, clean)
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
        batch = self._read_after_fit(X)
        restored = batch.pack(self._denoise(batch.images))
        if batch.layout.is_flat(X):
            restored = restored.reshape(len(restored), -1)
        return like_input(restored, X)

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
            The clean images. Without any, the error is Stein's unbiased estimate for
            uncorrelated noise, whose level is estimated from ``X`` alone.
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
        batch = self._read_after_fit(X)
        noisy, targets = batch.images, read_targets(X, batch, y, clean)
        if sample_weight is not None and np.shape(sample_weight) != (len(noisy),):
            raise ValueError(f"sample_weight must hold {len(noisy)} numbers, one an image.")
        if targets is None:
            profile = self._estimate_noise(noisy)
            require_uncorrelated(profile)
            errors = scoring.estimate_errors(self._denoise, noisy, profile)
            peak = data_range or scoring.estimate_peak(noisy, profile)
        else:
            errors = scoring.measure_errors(self._denoise(noisy), targets)
            peak = data_range or units.value_range(targets)
        return float(np.average(scoring.psnr(errors, peak), weights=sample_weight))

    def save(self, path: PathLike) -> None:
        """Write the fitted model to a versioned ``.npz`` file, for `load` to open.

        Parameters
        ----------
        path : str or path-like
            The file; no suffix is added. An existing one is replaced only when the new
            one is complete.
        """
        check_is_fitted(self)
        write_model(self, path)

    @available_if(lambda self: self.image_shape is not None)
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
        return OneToOneFeatureMixin.get_feature_names_out(self, input_features)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
