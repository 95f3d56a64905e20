"""What the three estimators share: fit, transform and score."""

import copy
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from time import monotonic
from typing import Any, Self

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from .._arrays import result_dtype
from .._checks import check_number
from .._typing import Array, Shape
from ..energy.energy import Solution, Stopping
from ..learning.models import Model
from ..learning.pairs import TrainingSet
from ..learning.parameters import Parameters
from ..learning.training import Training
from ..noise import pooled_noise_level
from . import scoring, units
from .inputs import Batch, Layout, like_input, read_images
from .targets import read_targets


class BilevelDenoiser(TransformerMixin, BaseEstimator, ABC):
    """An estimator that denoises by minimising an energy, which it learns in `fit`."""

    __metadata_request__fit = {"clean": True}  # noqa: RUF012
    __metadata_request__score = {"clean": True}  # noqa: RUF012

    noise_level: float | str | None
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

    def fit(self, X: Any, y: Any = None, clean: Any = None) -> Self:
        """Learn from noisy images and, if there are any, their clean versions.

        Parameters
        ----------
        X : array-like or list of array-like
            Noisy images: a stack, a list of images of any sizes, or a table of flattened
            images if ``image_shape`` is set.
        y : array-like or list of array-like, optional
            The clean images. Class labels are ignored. With no clean images, the noise
            is taken to be white and Gaussian, and the noisy images alone are used.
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
            float32 stays float32; all else becomes float64.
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
            white Gaussian noise, whose level is estimated from ``X`` alone.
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
            errors = scoring.estimate_errors(self._denoise, noisy)
            peak = data_range or scoring.estimate_peak(noisy)
        else:
            errors = np.array(
                list(map(units.difference_rms, self._denoise(noisy), targets))
            )
            peak = data_range or units.value_range(targets)
        return float(np.average(scoring.psnr(errors, peak), weights=sample_weight))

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
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    # What each estimator supplies.

    @abstractmethod
    def _start(self, rng: np.random.Generator) -> Parameters:
        """Return the model to start from, with the fields of it that are learned."""

    @abstractmethod
    def _training_options(self, started: float) -> dict[str, Any] | None:
        """Return its own fields of `Training`, or None if nothing is to be learned."""

    @abstractmethod
    def _keep(self, model: Model) -> None:
        """Store a model in fitted attributes."""

    @abstractmethod
    def _restore(self, f: Array, level: float) -> Solution:
        """Denoise one image, which has been divided by its noise level."""

    def _check_params(self) -> None:
        check_number("noise_level", self.noise_level, allow_zero=True, also=[None, "auto"])
        check_number("smoothing", self.smoothing, allow_zero=True)
        check_number("max_iter", self.max_iter, integer=True, allow_zero=True, also=[None])
        check_number("tol", self.tol, allow_zero=True)
        check_number("inner_max_iter", self.inner_max_iter, integer=True)
        check_number("inner_tol", self.inner_tol)
        if self.n_jobs is not None and not (
            np.issubdtype(type(self.n_jobs), np.integer) and self.n_jobs
        ):
            raise ValueError(
                f"n_jobs must be a non-zero integer or None; got {self.n_jobs!r}."
            )

    # Fitting.

    def _fit(self, X: Any, y: Any, clean: Any) -> None:
        started = monotonic()
        for name in ("n_features_in_", "feature_names_in_"):
            vars(self).pop(name, None)
        batch = self._read(X, fitting=True)
        noisy, targets = batch.images, read_targets(X, batch, y, clean)
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        self.n_channels_ = len(noisy[0])
        self._check_channels(noisy)
        parameters = self._start(rng)

        # Pairs are always learned at their true level. A different noise_level then
        # smooths more or less, where otherwise learning would cancel it.
        given = None if isinstance(self.noise_level, str) else self.noise_level
        if targets is not None:
            level = units.measure_noise_level(noisy, targets)
        else:
            level = pooled_noise_level(noisy) if given is None else given
        self.noise_level_ = float(level if given is None else given)
        levels = np.full(len(noisy), float(level))
        if self.noise_level == "auto":
            levels = np.array([pooled_noise_level([image]) for image in noisy])

        model, self.loss_curve_ = parameters.start, []
        options = self._training_options(started)
        if options is not None and self.max_iter != 0 and levels.any():
            training = Training(
                max_iter=self.max_iter,
                tol=self.tol,
                inner=self._stopping,
                n_threads=effective_n_jobs(self.n_jobs),
                verbose=bool(self.verbose),
                peak=units.value_range(targets or noisy) / (level or levels.max()),
                **options,
            )
            data = TrainingSet(noisy, targets, levels, rng)
            model, self.loss_curve_, unconverged = training.run(parameters, data)
            if unconverged:
                self._warn_unconverged(f"{100 * unconverged:.2g}% of the training patches")
        self.n_iter_ = len(self.loss_curve_)
        self._keep(model)

    # Reading.

    @property
    def _layout(self) -> Layout:
        return Layout(self.image_shape, self.channel_axis, self.spatial_ndim)

    def _read(self, X: Any, fitting: bool) -> Batch:
        self._check_params()
        layout = self._layout
        if layout.is_flat(X) and not np.ma.is_masked(X):
            X = validate_data(self, X, reset=fitting, ensure_all_finite=False)
        return read_images(X, layout, "X", allow_single=not fitting)

    def _read_after_fit(self, X: Any) -> Batch:
        check_is_fitted(self)
        batch = self._read(X, fitting=False)
        self._check_channels(batch.images)
        self._check_units(batch.images)
        return batch

    def _check_channels(self, images: Sequence[Array]) -> None:
        for index, image in enumerate(images):
            if len(image) != self.n_channels_:
                raise ValueError(
                    f"Image {index} has {len(image)} channel(s), but the model is for "
                    f"{self.n_channels_}. Check channel_axis, or fit one model for each."
                )

    def _check_units(self, images: Sequence[Array]) -> None:
        if self.noise_level is None:
            units.check_same_units(images, self.noise_level_)

    # Solving.

    @property
    def _stopping(self) -> Stopping:
        return Stopping(float(self.inner_tol), int(self.inner_max_iter))

    def _level_of(self, image: Array) -> float:
        if self.noise_level == "auto":
            return pooled_noise_level([image])
        return self.noise_level_ if self.noise_level is None else float(self.noise_level)

    def _denoise(self, images: Sequence[Array]) -> Iterator[Array]:
        return self._for_each(self._denoise_image, images)

    def _denoise_image(self, image: Array) -> tuple[Array, bool]:
        level, dtype = self._level_of(image), result_dtype(image)
        if (scaled := units.to_noise_units(image, level)) is None:
            return image.astype(dtype), True
        f, offset = scaled
        solution = self._restore(f, level)
        restored = np.multiply(solution.x, level, out=f, dtype=np.float64)
        restored += offset
        return restored.astype(dtype, copy=False), solution.converged

    def _for_each(
        self, solve: Callable[[Array], tuple[Array, bool]], images: Sequence[Array]
    ) -> Iterator[Array]:
        """Yield each image's result in order, and warn once if any did not converge."""
        n_jobs = min(effective_n_jobs(self.n_jobs), len(images))
        parallel = Parallel(n_jobs, prefer="threads", return_as="generator")
        warned = False
        for result, converged in parallel(map(delayed(solve), images)):
            if not (converged or warned):
                self._warn_unconverged("an image")
                warned = True
            yield result

    def _warn_unconverged(self, where: str) -> None:
        warnings.warn(
            f"The inner solver did not converge on {where}: it had not reached inner_tol="
            f"{self.inner_tol} after inner_max_iter={self.inner_max_iter} iterations. "
            "Raise inner_max_iter, inner_tol or smoothing.",
            ConvergenceWarning,
            stacklevel=2,
        )
