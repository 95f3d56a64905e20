"""How the energy's quadratic term follows the sensor and the missing pixels."""

from typing import NamedTuple

import numpy as np

from .._typing import Array, Gradients
from ..kernels.metric import IDENTITY, Metric
from .observation import Observation


class DataTerm(NamedTuple):
    """Whether ``Q`` stands for the noise's covariance, or for its inverse."""

    exponent: int  # a pixel's gain is its noise to this power
    missing_gain: float

    def metric(self, seen: Observation) -> Metric:
        """Return ``Q``."""
        metric = IDENTITY
        if seen.sensor is not None and seen.brightness is not None:
            log_noise = seen.brightness.look_up(seen.sensor.log_noise)
            metric = Metric(np.exp(self.exponent * log_noise), seen.sensor.filters)
        elif seen.balance is not None:  # a sensor has learned the same from its pairs
            metric = Metric(np.broadcast_to(seen.balance**self.exponent, seen.f.shape))
        if seen.missing is None:
            return metric
        measured = metric.gains if metric.gains.size else 1.0
        return metric._replace(gains=np.where(seen.missing, self.missing_gain, measured))

    def gradients(
        self, seen: Observation, metric: Metric, left: Array, right: Array, du: Array
    ) -> Gradients:
        """Differentiate ``leftᵀ Q right``, and ``⟨du, unbiased(u)⟩``, by the sensor."""
        if seen.brightness is None:
            return {}
        by_gains, by_filters = metric.derivatives(left, right.astype(left.dtype))
        by_log_noise = self.exponent * metric.gains * by_gains
        if seen.missing is not None:
            by_log_noise[seen.missing] = 0
        return {
            "sensor.log_noise": seen.brightness.collect(by_log_noise),
            "sensor.filters": by_filters,
            "sensor.shifts": seen.brightness.collect(du),
        }


PRECISION = DataTerm(-1, 0.0)
COVARIANCE = DataTerm(1, 10.0)  # a dual cannot hold an infinite variance


def unbiased(seen: Observation, u: Array) -> Array:
    """Add the sensor's shifts, which undo the bias of clipping."""
    if seen.sensor is None or seen.brightness is None:
        return u
    return u + seen.brightness.look_up(seen.sensor.shifts)
