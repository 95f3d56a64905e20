"""The two outer solvers: L-BFGS on all the data, and Adam on random patches."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
from scipy import optimize

from .._typing import Array
from ..kernels.clock import working_time
from .adam import Adam
from .objective import Evaluation, Objective, OutOfTimeError
from .pairs import Pair

# Told each iteration's evaluation, and the share of the run that is done.
type Report = Callable[[Evaluation, float], None]

# L-BFGS keeps many pairs, which cost nothing beside a loss, and soon gives up a search.
LBFGS_OPTIONS = {"gtol": 0, "maxcor": 30, "maxls": 8}

WARM_UP, MIN_STEPS = 10, 20  # steps until Adam's memories are of use; and twice that
SETTLING = 500  # steps after which the rate falls as 1/√step: long runs need small ones
RESTRAINT = 0.01  # against drift to huge filters and weights, which are slow to solve


def lbfgs(
    objective: Objective, pairs: list[Pair], max_iter: int, tol: float, report: Report
) -> Array:
    """Run the paper's solver until the loss falls by less than the fraction ``tol``."""
    progress = _progress(max_iter, objective.deadline)
    theta = objective.parameters.initial
    latest: Evaluation
    n_iter = 0

    def log_loss(trial: Array) -> tuple[float, Array]:
        # SciPy's test on the decrease is absolute below 1; on a logarithm it is relative.
        nonlocal latest
        latest = objective(trial, pairs)
        loss = latest.loss + np.finfo(np.float32).tiny
        return np.log(loss), latest.gradient / loss

    def accept(iterate: Array) -> None:
        nonlocal theta, n_iter
        theta, n_iter = iterate, n_iter + 1
        report(latest, progress(n_iter))

    options = {"maxiter": max_iter, "ftol": tol, **LBFGS_OPTIONS}
    with suppress(OutOfTimeError):
        optimize.minimize(
            log_loss, theta, jac=True, method="L-BFGS-B", callback=accept, options=options
        )
    return theta


def adam(
    objective: Objective,
    next_batch: Callable[[], list[Pair]],
    max_iter: int,
    max_flops: float,
    learning_rate: float | tuple[float, float],
    full_steps: float,
    report: Report,
) -> Array:
    """Run Adam, on a schedule that ends with the steps, the work or the time.

    A schedule of more than ``full_steps`` takes smaller steps, and so goes no further.
    """
    progress = _progress(max_iter, objective.deadline)
    parameters = objective.parameters
    directions = Adam(parameters.shapes, parameters.is_network)
    theta, step, done = parameters.initial, 0, 0.0
    with suppress(OutOfTimeError):
        while done < 1:
            evaluation = objective(theta, next_batch())
            step += 1
            move = directions.direction(evaluation.gradient)
            move += RESTRAINT * parameters.drift(theta)
            shortening = min(full_steps * done / step, 1) if full_steps < np.inf else 1
            theta = theta - shortening * _rate(learning_rate, step, done) * move

            by_work = min(objective.flops / max_flops, step / MIN_STEPS)
            done = max(progress(step), by_work)
            report(evaluation, done)
    return theta


def _rate(learning_rate: float | tuple[float, float], step: int, done: float) -> float:
    """Warm up; then follow a cosine down from one rate, or a line between two."""
    if isinstance(learning_rate, tuple):
        return min(step / WARM_UP, 1) * float(np.interp(done, (0, 1), learning_rate))
    factor = min(step / WARM_UP, 1, np.sqrt(SETTLING / step))
    return learning_rate * factor * np.cos(np.pi / 2 * done) ** 2


def _progress(max_iter: int, deadline: float) -> Callable[[int], float]:
    """Return a function of the iteration count: the share of the budget that is spent."""
    start = working_time()

    def share(n_iter: int) -> float:
        now = working_time()
        by_time = (now - start) / (deadline - start) if now < deadline else 1.0
        return max(n_iter / max_iter, by_time)

    return share
