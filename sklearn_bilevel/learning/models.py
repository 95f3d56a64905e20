"""The paper's two models: how each turns an energy's minimiser into an image."""

from dataclasses import dataclass
from functools import reduce
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import fft

from .._typing import Array
from ..energy.energy import UNIFORM, Energy, Linearization
from ..energy.filter_bank import reach
from ..energy.guide import Guide
from ..energy.metric import IDENTITY, Metric
from ..energy.penalties import Penalty
from ..energy.preconditioner import rough_noise
from ..energy.solvers import Solution, Stopping, working_precision
from .observation import Observation
from .sensor import Sensor

SPATIAL_AXES = (2, 3, 4)

Gradients = dict[str, Array]


class Problem(NamedTuple):
    """The inner problem that a model poses for one stack of images."""

    seen: Observation
    energy: Energy
    stopping: Stopping
    tape: list[Array]  # what the guide's gradient needs


@dataclass(frozen=True)
class Model:
    """The analysis model, whose restored image is the minimiser: ``u = x*``.

    Its metric ``Q`` stands for the inverse of the noise's covariance.
    """

    filters: Array
    weights: Array
    penalty: Penalty
    smoothing: float
    n_scales: int = 1
    sensor: Sensor | None = None
    guide: Guide | None = None

    GAIN_EXPONENT: ClassVar[int] = -1  # a pixel's gain is its noise to this power
    MISSING_GAIN: ClassVar[float] = 0.0

    @property
    def reach(self) -> Array:
        """The distance along each axis at which pixels act on each other directly."""
        return reach(self.filters.shape, self.n_scales)

    def pose(
        self, seen: Observation, stopping: Stopping, learning: bool = False
    ) -> Problem:
        """Return the inner problem; `pull_back` needs it posed for ``learning``."""
        local = UNIFORM
        tape: list[Array] = []
        if self.guide is not None:
            f = seen.f.astype(working_precision(seen.f, stopping.tol / 10))
            if learning:
                local, tape = self.guide.weights_and_tape(f)
            else:
                local = self.guide.weights(f)
        prior = (self.filters, self.weights, self.penalty, self.smoothing, self.n_scales)
        return Problem(seen, Energy(*prior, self._metric(seen), local), stopping, tape)

    def solve(self, problem: Problem, start: Array | None = None) -> Solution:
        """Minimise the energy."""
        f = problem.seen.f
        start = f - rough_noise(f) if start is None else start
        solution = problem.energy.minimize(f, start, problem.stopping)
        if problem.energy.metric is IDENTITY:  # the mean is then known exactly
            solution.x[:] += np.mean(f - solution.x, axis=SPATIAL_AXES, keepdims=True)
        return solution

    def restore(self, problem: Problem, x: Array) -> Array:
        """Return the restored images ``u``, given the minimiser."""
        if self.sensor is None or problem.seen.brightness is None:
            return x
        return x + problem.seen.brightness.look_up(self.sensor.shifts)

    def pull_back(
        self, problem: Problem, x: Array, du: Array, stopping: Stopping, start: Array | None
    ) -> tuple[Gradients, Solution]:
        """Turn ``du = ∂loss/∂u`` into a gradient by each field; also return the adjoint.

        Differentiating ``∇E(x*; θ) = 0`` gives ``∂loss/∂θ = vᵀ ∂∇E/∂θ``, where the
        adjoint ``v`` solves ``H v = -∂loss/∂x*``.
        """
        gradients, adjoint = self._prior_gradients(problem, x, -du, stopping, start)
        gradients |= self._sensor_gradients(problem, adjoint.x, x - problem.seen.f, du)
        return gradients, adjoint

    def _prior_gradients(
        self, problem: Problem, x: Array, b: Array, stopping: Stopping, start: Array | None
    ) -> tuple[Gradients, Solution]:
        """Solve ``H v = b``, and differentiate ``vᵀ ∇E`` by all that the prior has."""
        hessian = Linearization(problem.energy, x)
        adjoint = hessian.solve(b, start, stopping)
        by_filters, by_local = hessian.mixed_derivatives(adjoint.x)
        by_log_weights = by_local.sum(axis=(0, 1)).sum(axis=1, dtype=np.float64)
        gradients = {"filters": by_filters, "weights": by_log_weights / self.weights}
        if self.guide is not None:
            local = problem.energy.local
            f = problem.seen.f.astype(local.dtype)
            by_guide = self.guide.pull_back(f, local, problem.tape, by_local)
            gradients |= {f"guide.{name}": part for name, part in by_guide.items()}
        return gradients, adjoint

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
        self, problem: Problem, left: Array, right: Array, du: Array
    ) -> Gradients:
        """Differentiate ``leftᵀ Q right``, and the shift of ``u``, by the sensor."""
        seen, metric = problem.seen, problem.energy.metric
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

    def solve(self, problem: Problem, start: Array | None = None) -> Solution:
        f, zero = problem.seen.f, np.zeros_like(problem.seen.f)
        detail = f - _filter_spectrum(f, np.exp(-self._blur_exponent(f)))
        start = zero if start is None else start
        return problem.energy.minimize(zero, start, problem.stopping, detail)

    def restore(self, problem: Problem, x: Array) -> Array:
        return super().restore(problem, problem.seen.f - problem.energy.metric.apply(x))

    def pull_back(
        self, problem: Problem, x: Array, du: Array, stopping: Stopping, start: Array | None
    ) -> tuple[Gradients, Solution]:
        f, du = problem.seen.f, du.astype(x.dtype)
        b = problem.energy.metric.apply(du)
        gradients, adjoint = self._prior_gradients(problem, x, b, stopping, start)
        gradients |= self._sensor_gradients(problem, adjoint.x - du, x, du)
        exponent = self._blur_exponent(f)
        gain_change = -2 * exponent * np.exp(-exponent) / self.blur
        by_blur = np.array([np.sum(adjoint.x * _filter_spectrum(f, gain_change))])
        return gradients | {"blur": by_blur}, adjoint

    def _blur_exponent(self, f: Array) -> Array:
        squares = [(np.pi * np.arange(size) / size) ** 2 for size in f.shape[2:]]
        return self.blur**2 / 2 * reduce(np.add.outer, squares)


def _filter_spectrum(image: Array, gain: Array) -> Array:
    """Apply an even filter; with symmetric boundaries, the DCT makes it diagonal."""
    spectrum = fft.dctn(image, axes=SPATIAL_AXES, norm="ortho")
    return fft.idctn(spectrum * gain, axes=SPATIAL_AXES, norm="ortho")
