"""The outer loss, and its gradient by implicit differentiation."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..energy.energy import Stopping
from .models import Gradients, Model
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


class _Term(NamedTuple):
    mse: float
    gradients: Gradients
    converged: bool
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
    n_solves: int = 0
    n_unconverged: int = 0

    def __call__(self, theta: Array, pairs: list[Pair]) -> Evaluation:
        """Evaluate the pairs in parallel, and sum in a fixed order."""
        model = self.parameters.model(theta)
        shares = np.array([pair.target.size for pair in pairs], np.float64)
        shares /= shares.sum()
        loss = mse = 0.0
        gradients: Gradients = {}
        terms = self.map(partial(self._term, model), pairs)
        for share, term in zip(shares, terms, strict=True):
            self.flops += term.flops
            self.n_solves += 1
            self.n_unconverged += not term.converged
            mse += share * term.mse
            loss += share * term.mse**self.exponent
            if term.mse > 0:
                slope = share * self.exponent * term.mse ** (self.exponent - 1)
                for name, gradient in term.gradients.items():
                    gradients[name] = gradients.get(name, 0) + slope * gradient
        if not gradients:
            return Evaluation(loss, np.zeros_like(theta), mse)
        return Evaluation(loss, self.parameters.pull_back(theta, gradients), mse)

    def _term(self, model: Model, pair: Pair) -> _Term:
        """Return one pair's MSE and its gradient: solve, solve the adjoint, pull back."""
        if monotonic() > self.deadline:
            raise OutOfTimeError
        solution = model.solve(pair.seen, self.inner, pair.x)
        error = model.restore(pair.seen, solution.x) - pair.target
        error[np.isnan(pair.target)] = 0
        du = 2 * error / error.size
        gradients, adjoint = model.pull_back(
            pair.seen, solution.x, du, self.adjoint, pair.v
        )
        pair.x, pair.v = solution.x, adjoint.x
        n_passes = solution.n_iter + adjoint.n_iter + OTHER_PASSES
        flops = 4.0 * model.filters.size * error[0].size * n_passes
        return _Term(float(np.mean(error**2)), gradients, solution.converged, flops)
