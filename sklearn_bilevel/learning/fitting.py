"""The steps of `fit`: describe the noise, choose a start, and learn."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._typing import Array
from ..images.containers import Layout
from ..images.survey import survey
from ..images.windows import value_range
from ..kernels.clock import working_time
from ..model.model import Calibration, Model, Prior
from ..model.restoration import Settings, noises_of, warn_unconverged
from ..model.sensor import Sensor
from ..noise.blind import describe_apart, describe_noise
from ..noise.description import Noise
from ..noise.paired import measure_noise
from ..noise.units import usual_sizes
from ..pairs.targets import Targets
from .pairs import TrainingSet
from .training import Training

PEAK_IMAGES = 100  # the range of this many sets the PSNR that the progress bar shows


class Examples(NamedTuple):
    """What `fit` was given."""

    noisy: Sequence[Array]
    targets: Targets | None
    layout: Layout
    score_may_lack_targets: bool


@dataclass(frozen=True)
class Plan:
    """What an estimator asks of `fit_model`."""

    # The model to continue from, or a function that makes a new prior for this noise.
    start: Model | Callable[[Noise, np.random.Generator], Prior]
    training: Training | None  # None learns nothing


def fit_model(
    plan: Plan,
    examples: Examples,
    settings: Settings,
    noise_model: str,
    rng: np.random.Generator,
) -> tuple[Model, list[float]]:
    """Return the fitted model, and the loss at each iteration of learning."""
    noise, calibration = _describe_noise(examples, settings, noise_model)
    if isinstance(plan.start, Model):
        prior, sensor = plan.start.prior, plan.start.sensor
        was_pretrained = plan.start.calibration.is_pretrained
    else:
        prior, sensor, was_pretrained = plan.start(noise, rng), None, False

    model, curve = Model(prior, sensor, calibration, examples.layout), list[float]()
    if plan.training is not None:
        model = replace(model, sensor=_first_sensor(model, noise, noise_model, examples))
    if plan.training is not None and noise.level > 0:
        is_fine_tuning = was_pretrained and model.guide is not None
        training = replace(plan.training, is_fine_tuning=is_fine_tuning)
        model, curve = _learn(model, training, examples, noise, settings, rng)
    if was_pretrained and model.sensor is None and not curve:  # and so it still is
        calibration = replace(calibration, varies=True, is_pretrained=True)
        model = replace(model, calibration=calibration)
    return model, curve


def _describe_noise(
    examples: Examples, settings: Settings, noise_model: str
) -> tuple[Noise, Calibration]:
    """Return the noise to learn on, and what the model keeps of it."""
    noisy, targets, apart = examples.noisy, examples.targets, None
    if targets is None:
        noise = describe_noise(noisy)
        apart = describe_apart(noisy, noise)
        noise = apart or noise
    else:
        noise = measure_noise(survey(noisy), targets.survey())

    given = None if settings.noise_level == "auto" else settings.noise_level
    calibration = Calibration(
        level=noise.level if given is None else float(given),
        channel_scales=noise.levels / noise.level
        if noise.level
        else np.ones(len(noisy[0])),
        varies=apart is not None or noise.follows_place,
        assumes_white=noise_model == "white",
        scores_by_pairs=examples.score_may_lack_targets,
        usual_sizes=usual_sizes(noisy),
        noise=noise.evenly(),
    )
    # Pairs are learned at their true level. A different noise_level then smooths more or
    # less, where otherwise learning would cancel it.
    if targets is None:
        noise = replace(noise, levels=calibration.level * calibration.channel_scales)
    return Noise.white(noise.levels) if noise_model == "white" else noise, calibration


def _first_sensor(
    model: Model, noise: Noise, noise_model: str, examples: Examples
) -> Sensor | None:
    # A guide that is told of the noise has only its bias to learn, which takes targets.
    is_needed = not noise.is_white and not (
        model.takes_descriptions and examples.targets is None
    )
    if noise_model == "white" or (noise_model == "auto" and not is_needed):
        return None
    if model.sensor is not None:
        return model.sensor.on_knots(noise.knots)
    spreads = np.ones(noise.spreads.shape) if model.takes_descriptions else noise.spreads
    return Sensor.initial(noise.knots, spreads, examples.layout.spatial_ndim)


def _learn(
    model: Model,
    training: Training,
    examples: Examples,
    noise: Noise,
    settings: Settings,
    rng: np.random.Generator,
) -> tuple[Model, list[float]]:
    noisy, targets, noises = examples.noisy, examples.targets, [noise] * len(examples.noisy)
    if settings.estimates_levels(model.calibration):
        noises = [own if own.level else noise for own in noises_of(model, noisy, settings)]
    data = TrainingSet(noisy, targets, noises, model, rng, training.batch_size)
    peak = (
        value_range(noisy[:PEAK_IMAGES])
        if targets is None
        else targets.value_range(PEAK_IMAGES)
    )

    model, curve, unconverged = training.run(model, data, peak / noise.level)
    if unconverged:
        warn_unconverged(
            f"{100 * unconverged:.2g}% of the training patches", training.inner
        )
    if not curve and working_time() > training.deadline:
        message = "max_time passed before anything was learned. Raise it, or use Adam."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return model, curve
