"""The outer loss, and its gradient by implicit differentiation."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from .._typing import Array, Gradients
from ..kernels.clock import working_time
from ..model.model import Model
from ..solvers.stopping import Stopping
from .pairs import Pair
from .parameters import Parameters

OTHER_PASSES = 10  # the rest of a hypergradient costs about this many energy gradients


class OutOfTimeError(Exception):
    """The deadline passed in the middle of an evaluation."""


class Evaluation(NamedTuple):
    """The outer problem at one ``θ``."""

    loss: float
    gradient: Array
    mse: float
    unconverged: float  # the share of the pixels whose solve ran out of iterations


class _Term(NamedTuple):
    """One stack's share of the sums."""

    loss: float
    mse: float
    gradients: Gradients
    unconverged: float
    flops: float


@dataclass
class Objective:
    """The mean over pairs, weighted by their pixels, of ``MSE(u(θ), target) ** exponent``.

    An exponent of 1 is the paper's loss. At 1/2, busy patches dominate less, as in a
    mean of PSNRs.
    """

    parameters: Parameters
    exponent: float
    inner: Stopping
    adjoint: Stopping
    map: Callable[[Callable[[Pair], _Term], list[Pair]], Iterable[_Term]] = map
    deadline: float = np.inf
    flops: float = 0.0

    def __call__(self, theta: Array, pairs: list[Pair]) -> Evaluation:
        """Evaluate the pairs in parallel, and sum in a fixed order."""
        model = self.parameters.model(theta)
        n_values = sum(pair.target.size for pair in pairs)
        loss = mse = unconverged = 0.0
        gradients: Gradients = {}
        for term in self.map(partial(self._term, model, n_values), pairs):
            self.flops += term.flops
            unconverged += term.unconverged
            loss, mse = loss + term.loss, mse + term.mse
            for name, gradient in term.gradients.items():
                gradients[name] = gradients.get(name, 0) + gradient
        by_theta = self.parameters.pull_back(theta, gradients)
        return Evaluation(loss, by_theta, mse, unconverged)

    def _term(self, model: Model, n_values: int, pair: Pair) -> _Term:
        """Solve, solve the adjoint, and pull back."""
        if working_time() > self.deadline:
            raise OutOfTimeError
        seen = pair.seen._replace(sensor=model.sensor)
        solved = model.prior.solve(seen, self.inner, pair.x, learning=True)
        solution, error = solved.solution, solved.u - pair.target
        error[np.isnan(pair.target)] = 0
        mse = np.mean(pair.emphasis * error**2, axis=(1, 2, 3, 4), keepdims=True)
        slope = self.exponent * np.where(mse > 0, mse, 1) ** (self.exponent - 1)
        du = 2 * slope / n_values * pair.emphasis * error
        gradients, adjoint = model.prior.pull_back(solved, du, self.adjoint, pair.v)
        pair.x, pair.v, pair.restored = solution.x, adjoint.x, solved.u

        n_passes = np.mean(solution.n_iter + adjoint.n_iter) + OTHER_PASSES
        # A product is two operations. A pass filters and takes the adjoint; a guide
        # goes forward, and backward by both its inputs and its weights.
        per_pixel = 2 * 2 * solved.energy.filters.size * n_passes
        if model.guide is not None:
            per_pixel += 2 * 3 * model.guide.products
        share = error.size / n_values
        means = (share * np.mean(mse**self.exponent), share * mse.mean())
        unconverged = share * float(np.mean(~solution.converged))
        return _Term(*means, gradients, unconverged, per_pixel * error[:, 0].size)
