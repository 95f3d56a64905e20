"""The fitted model: all that an estimator keeps from `fit`."""

from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from .._checks import check_choice, check_number, set_array
from .._typing import Array
from ..images.containers import Layout
from ..noise.covariance import Covariance
from .analysis import AnalysisPrior
from .sensor import Sensor
from .synthesis import SynthesisPrior
from .total_variation import TotalVariation

T = TypeVar("T")
Prior = AnalysisPrior | SynthesisPrior | TotalVariation


@dataclass(frozen=True, eq=False)
class Calibration:
    """How a model finds the noise level of an image, unless it is given one."""

    level: float  # NaN if none was measured
    channel_scales: Array  # each channel's level, over that of all together
    varies: bool = False  # whether each image needs an estimate of its own
    assumes_white: bool = False  # whether estimates take the noise for white
    knows_only_white: bool = False  # whether the prior has never met the user's noise
    covariance: Covariance | None = None  # kept for `score`, if it may lack the targets

    def __post_init__(self) -> None:
        if not (self.varies and self.level != self.level):
            check_number("noise_level_", self.level, allow_zero=True)
        if np.any(set_array(self, "channel_scales", [None]) < 0):
            raise ValueError("channel_scales_ must not be negative.")
        for name in ("varies", "assumes_white", "knows_only_white"):
            check_choice(name, getattr(self, name), (False, True))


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
        if self.calibration.covariance is not None:
            counts["the covariance"] = len(self.calibration.covariance.knots)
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


def with_fields(record: T, values: dict[str, Any]) -> T:
    """Return a record with other values at some paths, such as ``"sensor.shifts"``."""
    changes = {path: value for path, value in values.items() if "." not in path}
    for name in {path.partition(".")[0] for path in values.keys() - changes.keys()}:
        inner = {
            path.removeprefix(f"{name}."): value
            for path, value in values.items()
            if path.startswith(f"{name}.")
        }
        changes[name] = with_fields(getattr(record, name), inner)
    return replace(record, **changes)  # type: ignore[type-var]
