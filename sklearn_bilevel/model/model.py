"""The fitted model: all that an estimator keeps from `fit`."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np

from .._checks import check_choice, check_number, set_array
from .._typing import Array
from ..images.containers import Layout
from ..noise.description import Noise
from .analysis import AnalysisPrior
from .guide import Guide
from .observation import Observation, observe, observe_described
from .sensor import Sensor
from .synthesis import SynthesisPrior
from .total_variation import TotalVariation

type Prior = AnalysisPrior | SynthesisPrior | TotalVariation


@dataclass(frozen=True, eq=False)
class Calibration:
    """How a model finds the noise level of an image, unless it is given one."""

    level: float  # NaN if none was measured
    channel_scales: Array  # each channel's level, over that of all together
    varies: bool = False  # whether each image needs an estimate of its own
    assumes_white: bool = False  # whether estimates take the noise for white
    is_pretrained: bool = False  # whether the prior has never met the user's noise
    scores_by_pairs: bool = False  # whether `score` may lack the targets that `fit` had
    # The least and greatest contrast and roughness of the images in `fit`, or zeros.
    usual_sizes: Array = field(default_factory=lambda: np.zeros((2, 2)))
    noise: Noise | None = None  # as `fit` found it

    def __post_init__(self) -> None:
        if not (self.varies and self.level != self.level):
            check_number("noise_level_", self.level, allow_zero=True)
        if np.any(set_array(self, "channel_scales", [None]) < 0):
            raise ValueError("channel_scales_ must not be negative.")
        for name in ("varies", "assumes_white", "is_pretrained", "scores_by_pairs"):
            check_choice(name, getattr(self, name), (False, True))
        set_array(self, "usual_sizes", (2, 2))
        if self.scores_by_pairs and self.noise is None:
            raise ValueError("The noise that the pairs showed is missing.")


@dataclass(frozen=True, eq=False)
class Model:
    """A prior, the noise that it is for, and the meaning of its images' axes."""

    prior: Prior
    sensor: Sensor | None  # None for white noise
    calibration: Calibration
    layout: Layout

    def __post_init__(self) -> None:
        if not isinstance(self.sensor, Sensor | None):
            raise ValueError("The sensor must be None, or the sensor_ of a fitted model.")
        counts = {"channel_scales_": len(self.calibration.channel_scales)}
        if self.layout.channel_axis is None:
            counts["an image without channel_axis"] = 1
        if self.sensor is not None:
            counts["the sensor"] = len(self.sensor.knots)
        if self.calibration.noise is not None:
            counts["the noise"] = len(self.calibration.noise.levels)
        for name, count in counts.items():
            if count != self.n_channels:
                raise ValueError(
                    f"The prior is for {self.n_channels} channel(s); {name} has {count}."
                )
        if isinstance(self.prior, TotalVariation):
            fits = len(self.prior.spacing) == self.layout.spatial_ndim
        else:
            fits = self.layout.spatial_ndim == 3 or self.prior.filters.shape[2] == 1
        if not fits:
            raise ValueError(
                f"The prior is not for spatial_ndim={self.layout.spatial_ndim}."
            )

    @property
    def n_channels(self) -> int:
        """The channels of the images that it is for."""
        return self.prior.n_channels

    @property
    def guide(self) -> Guide | None:
        """The prior's guide, if it has one."""
        return self.prior.guide if isinstance(self.prior, AnalysisPrior) else None

    @property
    def stride(self) -> int:
        """The least shift within a plane that only shifts its result."""
        return 1 if self.guide is None else self.guide.stride

    @property
    def takes_descriptions(self) -> bool:
        """Whether it uses all of the noise's description, and not its levels alone."""
        return self.guide is not None and self.guide.n_conditions > 0

    def observe(self, tiles: Array, noise: Noise) -> Observation:
        """Return a float64 stack as the prior takes it."""
        if self.takes_descriptions:
            return observe_described(tiles, noise, self.sensor)
        return observe(tiles, noise.levels, self.sensor)


def field_at(record: Any, path: str) -> Any:
    """Return the value at a path, such as ``"prior.guide.layers.0.weights"``."""
    for name in path.split("."):
        record = record[int(name)] if name.isdecimal() else getattr(record, name)
    return record


def with_fields[T](record: T, values: dict[str, Any]) -> T:
    """Return a record with other values at some paths."""
    changes, inner = {}, defaultdict[str, dict[str, Any]](dict)
    for path, value in values.items():
        name, _, rest = path.partition(".")
        if rest:
            inner[name][rest] = value
        else:
            changes[name] = value
    changes |= {name: with_fields(field_at(record, name), inner[name]) for name in inner}
    if isinstance(record, tuple):
        return cast(T, tuple(changes.get(str(k), item) for k, item in enumerate(record)))
    return replace(record, **changes)  # type: ignore[type-var]
