"""The paper's two models: how each turns an energy's minimiser into an image."""

from dataclasses import dataclass
from functools import reduce
from typing import ClassVar

import numpy as np
from scipy import fft

from .._typing import Array
from ..energy.energy import Energy, Solution, Stopping
from ..energy.filter_bank import reach
from ..energy.metric import IDENTITY, Metric
from ..energy.penalties import Penalty
from .observation import Observation
from .sensor import Sensor

SPATIAL_AXES = (1, 2, 3)

Gradients = dict[str, Array]


@dataclass(frozen=True)
class Model:
    """The analysis model, whose restored image is the minimiser: ``u = x*``.

    Its metric ``Q`` stands for the inverse of the noise's covariance.
    """

    filters: Array
    weights: Array
    penalty: type[Penalty]
    smoothing: float
    n_scales: int = 1
    sensor: Sensor | None = None

    GAIN_EXPONENT: ClassVar[int] = -1  # a pixel's gain is its noise to this power
    MISSING_GAIN: ClassVar[float] = 0.0

    @property
    def reach(self) -> Array:
        """The distance along each axis at which pixels act on each other directly."""
        return reach(self.filters.shape, self.n_scales)

    def energy(self, seen: Observation) -> Energy:
        """Return the inner problem for one image."""
        prior = (self.filters, self.weights, self.penalty, self.smoothing, self.n_scales)
        return Energy(*prior, self._metric(seen))

    def solve(
        self, seen: Observation, stopping: Stopping, start: Array | None = None
    ) -> Solution:
        """Minimise the energy."""
        return self.energy(seen).minimize(
            seen.f, seen.f if start is None else start, stopping
        )

    def restore(self, seen: Observation, x: Array) -> Array:
        """Return the restored image ``u``, given the minimiser."""
        if self.sensor is None or seen.brightness is None:
            return x
        return x + seen.brightness.look_up(self.sensor.shifts)

    def pull_back(
        self,
        seen: Observation,
        x: Array,
        du: Array,
        stopping: Stopping,
        start: Array | None,
    ) -> tuple[Gradients, Solution]:
        """Turn ``du = ∂loss/∂u`` into a gradient by each field; also return the adjoint.

        Differentiating ``∇E(x*; θ) = 0`` gives ``∂loss/∂θ = -vᵀ ∂∇E/∂θ``, where the
        adjoint ``v`` solves ``H v = ∂loss/∂x*``.
        """
        energy = self.energy(seen)
        adjoint = energy.solve_hessian(x, du, start, stopping)
        v = adjoint.x
        by_sensor = self._sensor_gradients(seen, energy.metric, -v, x - seen.f, du)
        return _prior_gradients(energy, x, v) | by_sensor, adjoint

    def _metric(self, seen: Observation) -> Metric:
        metric = IDENTITY
        if self.sensor is not None and seen.brightness is not None:
            log_noise = seen.brightness.look_up(self.sensor.log_noise)
            metric = Metric(np.exp(self.GAIN_EXPONENT * log_noise), self.sensor.filters)
        if seen.missing is not None:
            measured = metric.gains if metric.gains.size else 1.0
            metric = metric._replace(
                gains=np.where(seen.missing, self.MISSING_GAIN, measured)
            )
        return metric

    def _sensor_gradients(
        self, seen: Observation, metric: Metric, left: Array, right: Array, du: Array
    ) -> Gradients:
        """Differentiate ``leftᵀ Q right``, and the shift of ``u``, by the sensor."""
        if self.sensor is None or seen.brightness is None:
            return {}
        by_gains, by_filters = metric.derivatives(left, right.astype(left.dtype))
        by_log_noise = self.GAIN_EXPONENT * metric.gains * by_gains
        if seen.missing is not None:
            by_log_noise[seen.missing] = 0
        return {
            "sensor.log_noise": seen.brightness.collect(by_log_noise),
            "sensor.filters": by_filters,
            "sensor.shifts": seen.brightness.collect(du),
        }


@dataclass(frozen=True, kw_only=True)
class SynthesisModel(Model):
    """The synthesis model, through its dual: ``Q x*`` is the noise, and ``u = f - Q x*``.

    Its metric ``Q`` stands for the noise's covariance. Zero-mean atoms cannot build low
    frequencies. They code ``f - K f`` instead, where ``K`` is a Gaussian blur whose width
    ``blur`` is learned with them.
    """

    blur: Array

    GAIN_EXPONENT: ClassVar[int] = 1
    MISSING_GAIN: ClassVar[float] = 10.0  # a dual cannot hold an infinite variance

    @property
    def reach(self) -> Array:
        return np.maximum(super().reach, np.ceil(self.blur).astype(int))

    def solve(
        self, seen: Observation, stopping: Stopping, start: Array | None = None
    ) -> Solution:
        f, zero = seen.f, np.zeros_like(seen.f)
        detail = f - _filter_spectrum(f, np.exp(-self._blur_exponent(f)))
        return self.energy(seen).minimize(
            zero, zero if start is None else start, stopping, detail
        )

    def restore(self, seen: Observation, x: Array) -> Array:
        return super().restore(seen, seen.f - self._metric(seen).apply(x))

    def pull_back(
        self,
        seen: Observation,
        x: Array,
        du: Array,
        stopping: Stopping,
        start: Array | None,
    ) -> tuple[Gradients, Solution]:
        energy, du = self.energy(seen), du.astype(x.dtype)
        adjoint = energy.solve_hessian(x, -energy.metric.apply(du), start, stopping)
        v = adjoint.x
        by_sensor = self._sensor_gradients(seen, energy.metric, -v - du, x, du)
        exponent = self._blur_exponent(seen.f)
        gain_change = -2 * exponent * np.exp(-exponent) / self.blur
        by_blur = np.array([np.sum(-v * _filter_spectrum(seen.f, gain_change))])
        return _prior_gradients(energy, x, v) | by_sensor | {"blur": by_blur}, adjoint

    def _blur_exponent(self, f: Array) -> Array:
        squares = [(np.pi * np.arange(size) / size) ** 2 for size in f.shape[1:]]
        return self.blur**2 / 2 * reduce(np.add.outer, squares)


def _prior_gradients(energy: Energy, x: Array, v: Array) -> Gradients:
    by_filters, by_weights = energy.mixed_derivatives(x, v)
    return {"filters": -by_filters, "weights": -by_weights}


def _filter_spectrum(image: Array, gain: Array) -> Array:
    """Apply an even filter; with symmetric boundaries, the DCT makes it diagonal."""
    spectrum = fft.dctn(image, axes=SPATIAL_AXES, norm="ortho")
    return fft.idctn(spectrum * gain, axes=SPATIAL_AXES, norm="ortho")
