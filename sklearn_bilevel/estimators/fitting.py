"""The steps of `fit`: describe the noise, choose a start, learn, keep the result."""

import warnings
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from time import monotonic
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from .._parallel import n_threads
from .._typing import Array
from ..learning.models import Model
from ..learning.pairs import TrainingSet
from ..learning.parameters import SENSOR_COORDINATES, Coordinates, Parameters
from ..learning.sensor import Sensor
from ..learning.training import Training
from ..noise.blind import require_uncorrelated
from ..noise.paired import measure_noise
from ..noise.profile import NoiseProfile
from . import units
from .solving import Solver
from .targets import read_targets


class Fitter(Solver):
    """Learns the model that a subclass starts it from."""

    @abstractmethod
    def _start(self, profile: NoiseProfile, rng: np.random.Generator) -> Model:
        """Return a new model to start from."""

    @abstractmethod
    def _coordinates(self, model: Model) -> dict[str, Coordinates]:
        """Return the fields of a model's prior that are learned."""

    @abstractmethod
    def _training_options(self, started: float) -> dict[str, Any]:
        """Return its own fields of `Training`."""

    @abstractmethod
    def _keep(self, model: Model) -> None:
        """Store a model in fitted attributes."""

    @property
    def _learns(self) -> bool:
        return self.max_iter != 0

    @property
    def _batch_size(self) -> int | None:
        return None

    def _previous_model(self) -> Model | None:
        """Return the model that learning continues from, if there is one."""
        return None

    def _resume(self, previous: Model) -> Model:
        """Check that learning can continue from a model, and return it."""
        return previous

    def _fit(self, X: Any, y: Any, clean: Any) -> None:
        started = monotonic()
        for name in ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        batch = self._read(X, fitting=True)
        noisy, targets = batch.images, read_targets(X, batch, y, clean)
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        previous = self._previous_model()
        self.n_channels_ = len(noisy[0])
        self._check_channels(noisy)

        profile = self._fit_noise(noisy, targets)
        model = self._start(profile, rng) if previous is None else self._resume(previous)
        model = replace(model, sensor=self._first_sensor(profile, model.sensor))
        learned = self._coordinates(model)
        if model.sensor is not None:
            learned |= SENSOR_COORDINATES

        self.loss_curve_: list[float] = []
        if self._learns and profile.level > 0:
            levels = self._training_levels(noisy, profile)
            data = TrainingSet(
                noisy, targets, levels, profile, model, rng, self._batch_size
            )
            scenes = noisy if targets is None else targets
            peak = units.value_range(scenes[:100]) / profile.level
            model = self._learn(Parameters(model, learned), data, peak, started)
        self.n_iter_, self.sensor_ = len(self.loss_curve_), model.sensor
        self._keep(model)

    def _training_levels(self, noisy: Sequence[Array], profile: NoiseProfile) -> Array:
        # Pairs are learned at their true level. A different noise_level then smooths more
        # or less, where otherwise learning would cancel it.
        if not self._estimates_levels:
            return np.broadcast_to(profile.levels, (len(noisy), self.n_channels_))
        estimates = self._levels(noisy)
        return np.where(estimates > 0, estimates, profile.levels)

    def _learn(
        self, parameters: Parameters, data: TrainingSet, peak: float, started: float
    ) -> Model:
        training = Training(
            max_iter=self.max_iter,
            tol=self.tol,
            inner=self._stopping,
            n_threads=n_threads(self.n_jobs),
            verbose=bool(self.verbose),
            peak=peak,
            **self._training_options(started),
        )
        model, self.loss_curve_, unconverged = training.run(parameters, data)
        if unconverged:
            self._warn_unconverged(f"{100 * unconverged:.2g}% of the training patches")
        if not self.loss_curve_ and monotonic() > training.deadline:
            message = "max_time passed before anything was learned. Raise it, or use Adam."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return model

    def _fit_noise(
        self, noisy: Sequence[Array], targets: Sequence[Array] | None
    ) -> NoiseProfile:
        """Set the noise level and its share between channels; return the true noise."""
        if targets is not None:
            profile = measure_noise(noisy, targets)
        else:
            profile = self._estimate_noise(noisy)
            if self._learns:
                require_uncorrelated(profile)
        level, self.noise_varies_ = profile.level, profile.varies
        self.channel_scales_ = (
            profile.levels / level if level else np.ones(self.n_channels_)
        )
        given = None if isinstance(self.noise_level, str) else self.noise_level
        self.noise_level_ = level if given is None else float(given)
        if targets is None:
            profile = profile._replace(levels=self.noise_level_ * self.channel_scales_)
        return profile

    def _first_sensor(self, profile: NoiseProfile, last: Sensor | None) -> Sensor | None:
        if not self._learns:
            return last
        if self.noise_model == "white" or (self.noise_model == "auto" and profile.is_white):
            return None
        if last is not None:
            return last.on_knots(profile.knots)
        return Sensor.initial(profile, self.spatial_ndim)
