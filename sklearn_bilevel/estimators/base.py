"""What the three estimators share: fit, transform and score."""

import copy
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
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
from .._checks import check_choice, check_number
from .._typing import Array, Shape
from ..energy.energy import Solution, Stopping
from ..learning.models import Model
from ..learning.observation import Observation, observe
from ..learning.pairs import TrainingSet
from ..learning.parameters import SENSOR_COORDINATES, Coordinates, Parameters
from ..learning.sensor import Sensor
from ..learning.training import Training
from ..noise.blind import estimate_noise
from ..noise.paired import measure_noise
from ..noise.profile import NoiseProfile
from . import scoring, units
from .files import PathLike, write_model
from .inputs import Batch, Layout, like_input, read_images
from .targets import read_targets
from .tiling import Solve, solve_in_tiles


class BilevelDenoiser(TransformerMixin, BaseEstimator, ABC):
    """An estimator that denoises by minimising an energy, which it learns in `fit`."""

    __metadata_request__fit = {"clean": True}  # noqa: RUF012
    __metadata_request__score = {"clean": True}  # noqa: RUF012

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
    sensor_: Sensor | None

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

    # What each estimator supplies.

    @abstractmethod
    def _start(
        self, profile: NoiseProfile, rng: np.random.Generator
    ) -> tuple[Model, dict[str, Coordinates]]:
        """Return the model to start from, and the fields of it that are learned."""

    @abstractmethod
    def _training_options(self, started: float) -> dict[str, Any]:
        """Return its own fields of `Training`."""

    @abstractmethod
    def _keep(self, model: Model) -> None:
        """Store a model in fitted attributes."""

    @abstractmethod
    def _fitted_model(self) -> Model:
        """Return the model that the fitted attributes describe."""

    @property
    def _learns(self) -> bool:
        return self.max_iter != 0

    @property
    def _resuming(self) -> bool:
        return False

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

    # Fitting.

    def _fit(self, X: Any, y: Any, clean: Any) -> None:
        started = monotonic()
        for name in ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        batch = self._read(X, fitting=True)
        noisy, targets = batch.images, read_targets(X, batch, y, clean)
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        self.n_channels_ = len(noisy[0])
        self._check_channels(noisy)

        profile = self._fit_noise(noisy, targets)
        model, learned = self._start(profile, rng)
        model = replace(model, sensor=self._first_sensor(profile))
        if model.sensor is not None:
            learned |= SENSOR_COORDINATES

        self.loss_curve_: list[float] = []
        if self._learns and profile.level > 0:
            # Pairs are learned at their true level. A different noise_level then smooths
            # more or less, where otherwise learning would cancel it.
            levels = np.broadcast_to(profile.levels, (len(noisy), self.n_channels_))
            if self.noise_level == "auto":
                estimates = np.array(self._levels(noisy))
                levels = np.where(estimates > 0, estimates, levels)
            training = Training(
                max_iter=self.max_iter,
                tol=self.tol,
                inner=self._stopping,
                n_threads=effective_n_jobs(self.n_jobs),
                verbose=bool(self.verbose),
                peak=units.value_range((targets or noisy)[:100]) / profile.level,
                **self._training_options(started),
            )
            data = TrainingSet(noisy, targets, levels, profile, model, rng)
            outcome = training.run(Parameters(model, learned), data)
            model, self.loss_curve_, unconverged = outcome
            if unconverged:
                self._warn_unconverged(f"{100 * unconverged:.2g}% of the training patches")
        self.n_iter_, self.sensor_ = len(self.loss_curve_), model.sensor
        self._keep(model)

    def _fit_noise(self, noisy: list[Array], targets: list[Array] | None) -> NoiseProfile:
        """Set the noise level and its share between channels; return the true noise."""
        if targets is not None:
            profile = measure_noise(noisy, targets)
        else:
            profile = self._estimate_noise(noisy) if self._learns else estimate_noise(noisy)
        level = profile.level
        self.channel_scales_ = (
            profile.levels / level if level else np.ones(self.n_channels_)
        )
        given = None if isinstance(self.noise_level, str) else self.noise_level
        self.noise_level_ = level if given is None else float(given)
        if targets is None:
            profile = profile._replace(levels=self.noise_level_ * self.channel_scales_)
        return profile

    def _estimate_noise(self, noisy: list[Array]) -> NoiseProfile:
        """Describe the noise for learning or scoring without targets."""
        profile = estimate_noise(noisy)
        if self.noise_model == "white":
            return profile._replace(is_white=True, is_correlated=False)
        if profile.is_correlated:
            raise ValueError(
                "The noise in X is correlated between neighbouring pixels, so without "
                "targets it cannot be told from detail. Pass clean images, or second noisy "
                "frames of the same scenes, as y. If it is white, set noise_model='white'."
            )
        return profile

    def _first_sensor(self, profile: NoiseProfile) -> Sensor | None:
        if self._resuming and not self._learns:
            return self.sensor_
        is_white = (
            profile.is_white if self.noise_model == "auto" else self.noise_model == "white"
        )
        if is_white or not self._learns:
            return None
        if self._resuming and self.sensor_ is not None:
            return self.sensor_.on_knots(profile.knots)
        return Sensor.initial(profile, self.spatial_ndim)

    # Reading.

    @property
    def _layout(self) -> Layout:
        return Layout(self.image_shape, self.channel_axis, self.spatial_ndim)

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
        for index, image in enumerate(images):
            if len(image) != self.n_channels_:
                raise ValueError(
                    f"Image {index} has {len(image)} channel(s), but the model is for "
                    f"{self.n_channels_}. Check channel_axis, or fit one model for each."
                )

    def _check_units(self, images: Sequence[Array]) -> None:
        if self.sensor_ is not None:  # its curves are tied to the data's own units
            units.check_same_units(images, self.noise_level_, "Rescale X.")
        elif self.noise_level is None:
            remedy = "Rescale X, or set noise_level to a number or 'auto'."
            units.check_same_units(images, self.noise_level_, remedy)

    # Solving.

    @property
    def _stopping(self) -> Stopping:
        return Stopping(float(self.inner_tol), int(self.inner_max_iter))

    def _levels(self, images: Sequence[Array]) -> list[Array]:
        """Return the noise level of each channel of each image."""
        if self.noise_level == "auto":
            parallel = Parallel(self.n_jobs if len(images) > 1 else 1, prefer="threads")
            return [
                p.levels for p in parallel(delayed(estimate_noise)([x]) for x in images)
            ]
        level = self.noise_level_ if self.noise_level is None else float(self.noise_level)
        return [level * self.channel_scales_] * len(images)

    def _margin(self, model: Model, levels: Array) -> Array:
        """Return how far a tile's border is felt inside it, along each axis."""
        return 8 * (model.reach + 1) // self.spatial_ndim

    def _restore(self, model: Model, seen: Observation) -> Solution:
        """Return the restored image, in the observation's units."""
        solution = model.solve(seen, self._stopping)
        return solution._replace(x=model.restore(seen, solution.x))

    def _denoise(self, images: Sequence[Array]) -> Iterator[Array]:
        model = self._fitted_model()
        return self._solve(partial(self._denoise_tile, model), model, images)

    def _denoise_tile(self, model: Model, tile: Array, levels: Array) -> tuple[Array, bool]:
        seen = observe(tile, levels, model.sensor)
        if seen.noise_free.all() and seen.missing is None:
            return tile, True
        u, _, converged = self._restore(model, seen)
        restored = seen.units * u
        restored += seen.offsets
        if seen.noise_free.any():
            np.copyto(restored, tile, where=seen.noise_free & ~np.isnan(tile))
        return restored, converged

    def _solve(
        self, solve: Solve, model: Model, images: Sequence[Array]
    ) -> Iterator[Array]:
        """Yield each image's result in order, and warn once if any did not converge."""
        levels, warned = self._levels(images), False
        margins = [self._margin(model, own) for own in levels]
        for result, converged in solve_in_tiles(
            solve, images, levels, margins, self.n_jobs
        ):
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
