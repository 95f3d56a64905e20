"""The steps of `fit`: describe the noise, choose a start, and learn."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from time import monotonic
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._typing import Array
from ..images.containers import Layout
from ..images.windows import value_range
from ..model.model import Calibration, Model, Prior
from ..model.restoration import Settings, noise_levels, warn_unconverged
from ..model.sensor import Sensor
from ..noise.blind import estimate_noise, require_uncorrelated
from ..noise.covariance import Covariance
from ..noise.paired import measure_noise
from ..noise.profile import NoiseProfile
from .pairs import TrainingSet
from .training import Training

PEAK_IMAGES = 100  # the range of this many sets the PSNR that the progress bar shows


class Examples(NamedTuple):
    """What `fit` was given."""

    noisy: Sequence[Array]
    targets: Sequence[Array] | None
    layout: Layout
    score_may_lack_targets: bool


@dataclass(frozen=True)
class Plan:
    """What an estimator asks of `fit_model`."""

    # The model to continue from, or a function that makes a new prior for this noise.
    start: Model | Callable[[NoiseProfile, np.random.Generator], Prior]
    training: Training | None  # None learns nothing


def fit_model(
    plan: Plan,
    examples: Examples,
    settings: Settings,
    noise_model: str,
    rng: np.random.Generator,
) -> tuple[Model, list[float]]:
    """Return the fitted model, and the loss at each iteration of learning."""
    profile, calibration = _describe_noise(plan, examples, settings, noise_model)
    if isinstance(plan.start, Model):
        prior, sensor = plan.start.prior, plan.start.sensor
        was_pretrained = plan.start.calibration.knows_only_white
    else:
        prior, sensor, was_pretrained = plan.start(profile, rng), None, False
    if plan.training is not None:
        sensor = _first_sensor(sensor, profile, noise_model, examples.layout)

    model, curve = Model(prior, sensor, calibration, examples.layout), list[float]()
    if plan.training is not None and profile.level > 0:
        model, curve = _learn(model, plan.training, examples, profile, settings, rng)
    if was_pretrained and sensor is None and not curve:  # and so it still is
        calibration = replace(calibration, varies=True, knows_only_white=True)
        model = replace(model, calibration=calibration)
    return model, curve


def _describe_noise(
    plan: Plan, examples: Examples, settings: Settings, noise_model: str
) -> tuple[NoiseProfile, Calibration]:
    """Return the noise to learn on, and what the model keeps of it."""
    noisy, targets, covariance = examples.noisy, examples.targets, None
    if targets is None:
        profile = estimate_noise(noisy, assume_white=noise_model == "white")
        if plan.training is not None:
            require_uncorrelated(profile)
    else:
        profile = measure_noise(noisy, targets)
        if examples.score_may_lack_targets:
            covariance = Covariance.measured(noisy, targets, profile)

    given = None if settings.noise_level == "auto" else settings.noise_level
    scales = profile.levels / profile.level if profile.level else np.ones(len(noisy[0]))
    calibration = Calibration(
        level=profile.level if given is None else float(given),
        channel_scales=scales,
        varies=profile.varies,
        assumes_white=noise_model == "white",
        covariance=covariance,
    )
    # Pairs are learned at their true level. A different noise_level then smooths more or
    # less, where otherwise learning would cancel it.
    if targets is None:
        profile = profile._replace(levels=calibration.level * calibration.channel_scales)
    return profile, calibration


def _first_sensor(
    last: Sensor | None, profile: NoiseProfile, noise_model: str, layout: Layout
) -> Sensor | None:
    if noise_model == "white" or (noise_model == "auto" and profile.is_white):
        return None
    if last is not None:
        return last.on_knots(profile.knots)
    return Sensor.initial(profile, layout.spatial_ndim)


def _learn(
    model: Model,
    training: Training,
    examples: Examples,
    profile: NoiseProfile,
    settings: Settings,
    rng: np.random.Generator,
) -> tuple[Model, list[float]]:
    noisy, targets = examples.noisy, examples.targets
    levels = np.broadcast_to(profile.levels, (len(noisy), model.n_channels))
    if settings.estimates_levels(model.calibration):
        estimates = noise_levels(model.calibration, noisy, settings)
        levels = np.where(estimates > 0, estimates, levels)
    data = TrainingSet(noisy, targets, levels, profile, model, rng, training.batch_size)
    peak = (
        value_range((noisy if targets is None else targets)[:PEAK_IMAGES]) / profile.level
    )

    model, curve, unconverged = training.run(model, data, peak)
    if unconverged:
        warn_unconverged(
            f"{100 * unconverged:.2g}% of the training patches", training.inner
        )
    if not curve and monotonic() > training.deadline:
        message = "max_time passed before anything was learned. Raise it, or use Adam."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return model, curve
