"""Training pairs through an operator: each is one stage of a reconstruction."""

from collections.abc import Callable
from typing import NamedTuple

from .._typing import Array
from ..model.reconstruction import Estimate
from .pairs import Pair


class Problem(NamedTuple):
    """A reconstruction whose answer is known."""

    estimate: Estimate
    target: Array  # as the estimate's image, and NaN where it does not matter
    n_stages: int
    emphasis: float = 1.0


class Stages:
    """Keeps some problems under way. Each batch takes every one of them a stage further.

    So a stage learns from the estimates that the model really reaches, and no gradient
    goes through the stages before it.
    """

    def __init__(self, draw: Callable[[], Problem], batch_size: int) -> None:
        self._draw, self._batch_size = draw, batch_size
        self._last: list[tuple[Problem, Pair]] = []

    def next_batch(self) -> list[Pair]:
        """Return the next pairs; the last ones must have been solved."""
        problems = [
            own._replace(estimate=own.estimate.after(pair.seen, pair.restored))
            for own, pair in self._last
            if own.estimate.stage + 1 < own.n_stages and pair.restored is not None
        ]
        problems += [self._draw() for _ in range(self._batch_size - len(problems))]
        self._last = [(own, _pair(own)) for own in problems]
        return [pair for _, pair in self._last]


def _pair(problem: Problem) -> Pair:
    seen = problem.estimate.observe()
    target = (problem.target - seen.offsets) / seen.units
    # Errors count in the first stage's unit.
    return Pair(seen, target, emphasis=problem.emphasis * problem.estimate.shrinkage**2)
