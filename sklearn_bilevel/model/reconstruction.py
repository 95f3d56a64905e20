"""Finding an image from an operator's data, in a few stages.

A guide cannot read the data themselves. It looks at the current estimate, moved towards
the data until it holds about as much noise as the prior's unit. The energy with that
advice and the true data term then gives the next estimate. As the estimates improve, the
unit shrinks, so that the guide sees finer faults.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize

from .._typing import Array
from ..images.windows import Window
from ..noise import spectrum
from ..noise.description import Noise
from ..solvers import driven, spectral
from ..solvers.joined import OperatorTerm
from ..solvers.margins import continued
from ..solvers.spectral import for_curvatures, roughness
from ..solvers.stopping import Stopping
from .analysis import AnalysisPrior
from .measurement import Measurement
from .observation import Observation
from .total_variation import TotalVariation

# How firmly the guide's view holds to the estimate, against data of unit noise. With this,
# its noise is at most 1 at any frequency.
TETHER = 0.25
# The unit tends to this share of the first. A stage leaves so much of the way there.
LAST_UNIT, UNIT_DECAY = 0.45, 0.4
FIRST_LOOSENESS = 8  # times the last tolerance: an early stage only gives the next its view
LINEAR_STOPPING = Stopping(0.05, 12)  # the next stage mends what such a solve leaves
# The scene's variance of steps is found in a few rounds, from so many times the noise's.
FIRST_CONTRAST, CONTRAST_ROUNDS, LEAST_CONTRAST = 10, 3, 0.01
UNIT_FREQUENCIES = 4096  # are enough to find the unit from


class Estimate(NamedTuple):
    """Where a reconstruction stands."""

    measurement: Measurement
    image: Array  # a stack of one, in the noise's level
    unit: float  # the white noise that would leave the scene as uncertain as the data do
    contrast: float  # the variance of the steps between neighbours in the scene
    stage: int = 0

    @property
    def shrinkage(self) -> float:
        """This stage's unit over the first's."""
        return LAST_UNIT + (1 - LAST_UNIT) * UNIT_DECAY**self.stage

    def observe(self) -> Observation:
        """Return the next stage's problem, with ``f`` as the guide's view."""
        measurement = self.measurement.weighed_at(self.image)
        term = measurement.around(self.image, unit := self.unit * self.shrinkage)
        step = _regularized(term, TETHER, 0.0)
        offset = self.image.mean(keepdims=True)
        f = (self.image - offset) / unit + step
        term = term._replace(b=term.b - term.product(step))
        spread = term.spread if isinstance(term.spread, np.ndarray) else None
        units = np.full(offset.shape, unit)
        seen = Observation(f, offset, units, units == 0, None, None, None, None, spread)
        return seen._replace(conditions=self._conditions(term), operator=term)

    def after(self, seen: Observation, u: Array) -> Estimate:
        """Return the estimate that solving an observation has given."""
        return self._replace(image=seen.offsets + seen.units * u, stage=self.stage + 1)

    def _conditions(self, term: OperatorTerm) -> Array:
        """Tell the guide how uncertain each band is, and how far the stages have come."""
        variances = (1 + TETHER) / (term.symbol[0, 0] + TETHER)
        bands = spectrum.band_means(variances.mean(axis=0), self.image.shape[-2:])
        along_depth = np.log(variances.mean() / variances[0].mean())
        amplitudes = np.log(np.maximum(bands, spectrum.LEAST_POWER)) / 2
        return np.hstack([amplitudes, 1 - self.shrinkage, along_depth])[None]


def first_estimate(
    measurement: Measurement, contrast: float | None, window: Window | None
) -> Estimate:
    """Return Wiener's estimate for a scene whose spectrum is ``contrast / |ω|²``.

    Unless it is given, that contrast is the likeliest one, by MacKay's iteration. A
    ``window`` is the part of a periodic blur that was measured.
    """
    image, symbol = measurement.best_constant(), measurement.symbol
    rough = roughness(image.shape)
    n_rounds = CONTRAST_ROUNDS if contrast is None else 1
    found = contrast or FIRST_CONTRAST / float(symbol.mean())
    share = 1 if measurement.is_measured is None else measurement.is_measured.mean()
    for _ in range(n_rounds):
        image = _wiener(measurement, image, found, window)
        if contrast is None:
            gains = symbol / (symbol + rough / found + np.finfo(np.float32).tiny)
            n_resolved = share * image.size * gains.mean()
            found = np.vdot(image - image.mean(), _roughened(image)) / n_resolved
            found = max(found, LEAST_CONTRAST / float(symbol.mean()))
    unit = found**0.5 * _equivalent_noise(found * symbol, rough)
    return Estimate(measurement, image, unit, found)


def reconstruct(
    prior: AnalysisPrior | TotalVariation,
    estimate: Estimate,
    n_stages: int,
    stopping: Stopping,
) -> tuple[Array, bool]:
    """Return the image after so many stages, and whether the last solve converged."""
    for looseness in np.geomspace(1, FIRST_LOOSENESS, n_stages)[::-1].tolist():
        seen = estimate.observe()
        solved = prior.solve(seen, stopping._replace(tol=looseness * stopping.tol))
        estimate = estimate.after(seen, solved.u)
    return estimate.image, bool(solved.solution.converged.all())


def _wiener(
    measurement: Measurement, image: Array, contrast: float, window: Window | None
) -> Array:
    """Return Wiener's estimate, starting from an image."""
    if window is not None:
        image = _with_margins(measurement, image, contrast, window)
        is_whole = np.asarray(measurement.is_measured)[window].all()
        if is_whole and not measurement.weights.noise.is_correlated:
            return image
    term = measurement.around(image, unit := contrast**0.5)
    term = term._replace(b=term.b - _roughened(image / unit))
    return image + unit * _regularized(term, 0.0, 1.0)


def _with_margins(
    measurement: Measurement, image: Array, contrast: float, window: Window
) -> Array:
    """Continue the data beyond the window, and filter them as if the noise were white."""
    assert measurement.is_measured is not None
    data = np.where(measurement.is_measured, measurement.data, measurement.forward(image))
    white = Measurement.of(measurement.operator, data, Noise.white(np.ones(1)))
    rough = roughness(image.shape).astype(float) / contrast
    precision, window = (rough / (white.symbol + rough))[0, 0], (slice(0, 1), *window)[-3:]
    data = continued(data.reshape(image.shape[2:]), precision, window)
    back = spectral.spectrum(white.adjoint(data.reshape(white.data.shape)))
    return spectral.from_spectrum(back / (white.symbol + rough), image.shape)


def _regularized(term: OperatorTerm, on_size: float, on_steps: float) -> Array:
    """Minimise a data term, plus penalties on the squares of a step and its differences."""
    b = term.b.astype(np.float32)
    damping = np.float32(on_size) / term.spread**2

    def product(step: Array) -> Array:
        total = term.product(step)
        total += on_steps * _roughened(step) if on_steps else damping * step
        return total

    curvatures = term.symbol + on_size + on_steps * roughness(b.shape)
    preconditioner = for_curvatures(curvatures, term.spread, b.dtype)
    return driven.solve(product, b, preconditioner, LINEAR_STOPPING).x


def _roughened(image: Array) -> Array:
    """Return the gradient of half the sum of squared differences between neighbours."""
    result = np.zeros_like(image)
    for axis in (-3, -2, -1):
        lines, out = np.moveaxis(image, axis, 0), np.moveaxis(result, axis, 0)
        steps = lines[1:] - lines[:-1]
        out[1:] += steps
        out[:-1] -= steps
    return result


def _equivalent_noise(symbol: Array, rough: Array) -> float:
    """Return the white noise that leaves Wiener's filter the same error as an operator."""
    chosen = np.random.default_rng(0).integers(rough.size, size=UNIT_FREQUENCIES)
    symbol, rough = symbol.ravel()[chosen].astype(float), rough.ravel()[chosen]
    error = np.mean(1 / (symbol + rough + np.finfo(np.float32).eps))

    def excess(log_level: float) -> float:
        return np.mean(1 / (np.exp(-2 * log_level) + rough)) - error

    return float(np.exp(optimize.brentq(excess, -40, 40, xtol=1e-6)))
