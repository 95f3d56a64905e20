"""One stage of training: workers give gradients, and Adam follows their mean."""

import multiprocessing
import pickle
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from forms import deepened
from problems import draw_problem
from threadpoolctl import threadpool_limits

from examples import as_pairs, planar_sample, stack_sample
from sklearn_bilevel.learning.adam import Adam
from sklearn_bilevel.learning.objective import Objective
from sklearn_bilevel.learning.optimizers import RESTRAINT
from sklearn_bilevel.learning.pairs import Pair
from sklearn_bilevel.learning.parameters import Parameters
from sklearn_bilevel.learning.stages import Stages
from sklearn_bilevel.model.model import Model
from sklearn_bilevel.simulation.draws import choose
from sklearn_bilevel.solvers.stopping import Stopping

PROBLEMS = {2: 5, 3: 2}  # in a batch through operators, by spatial_ndim
PROBLEM_MEDIANS, BATCH_MEDIANS = 2, 4  # the limits on their gradients
INNER_ITERATIONS, ADJOINT = 40, Stopping(0.15, 20)
WARM_UP, DECAYING_SHARE = 100, 0.6  # steps; then the rate is level, and falls at the end
SAVING_STEPS = 250
# The last steps have fewer and larger patches, so that the guide learns what to do far
# from any border.
LARGE_SHARE = 0.35
STEP_VOXELS, VOLUME_SIDES, DEPTH_ODDS = 2**15, (32, 40), {1: 0.3, 2: 1, 4: 1, 8: 5, 12: 4}


@dataclass
class Stage:
    steps: int
    rate: float
    plain_share: float = 0.7  # of the patches: photographs with white noise
    deepen: tuple[int, ...] = ()  # it first adds a layer after each of these
    n_workers: int = 1  # processes, of which each gives a batch to every step
    patches: tuple = ((8, 64), (4, 96))  # a batch's count and side: at first, and at last


# Returns the next pairs, given the share of the stage that is left.
Batches = Callable[[float], list[Pair]]


def noisy_patches(
    rng: np.random.Generator, model: Model, stage: Stage, photographs: list
) -> Batches:
    def planes(left: float) -> list[Pair]:
        count, side = stage.patches[left <= LARGE_SHARE]
        sample = (rng, (model.n_channels, side, side), photographs, stage.plain_share)
        return as_pairs([planar_sample(*sample) for _ in range(count)])

    def volumes(left: float) -> list[Pair]:
        depth, side = choose(rng, DEPTH_ODDS), VOLUME_SIDES[left <= LARGE_SHARE]
        count = max(round(STEP_VOXELS / depth / side**2), 2)
        sample = (rng, (depth, side, side), photographs)
        return as_pairs([stack_sample(*sample) for _ in range(count)])

    return planes if model.layout.spatial_ndim == 2 else volumes


def measurements(
    rng: np.random.Generator, model: Model, stage: Stage, photographs: list
) -> Batches:
    ndim = model.layout.spatial_ndim
    draw = partial(draw_problem, rng, photographs, ndim)
    stages = Stages(draw, PROBLEMS[ndim])
    return lambda left: stages.next_batch()


def clipping(norms: list, n_medians: int) -> list[float]:
    """Return factors that keep gradients near the median: a few are far larger."""
    limit = n_medians * np.quantile(norms, 0.5, method="lower")
    return [float(limit / norm) if norm > limit else 1.0 for norm in norms]


def clipped_map(evaluate: Callable, pairs: list[Pair]) -> Iterator:
    terms = list(map(evaluate, pairs))
    norms = [
        np.linalg.norm([np.linalg.norm(own) for own in term.gradients.values()])
        for term in terms
    ]
    for term, factor in zip(terms, clipping(norms, PROBLEM_MEDIANS), strict=True):
        scaled = {name: factor * own for name, own in term.gradients.items()}
        yield term._replace(gradients=scaled)


@dataclass
class Recipe:
    start: Callable[..., Model]
    stages: list[Stage]
    inner_tol: float = 0.1
    horizon: int = 20  # in pixels; the tests check the seams that it leaves
    batches: Callable[..., Batches] = noisy_patches
    map: Callable = map
    parent: tuple[str, int] | None = None  # `start` takes this model after so many stages


class Worker:
    """A process that draws batches. Its θ and its gradients are in shared memory."""

    _own: Any = None  # in that process: the objective, the batches, and that memory

    def __init__(self, size: int, thetas: Any, *task: Any) -> None:
        gradients = multiprocessing.RawArray("f", len(thetas))
        self.gradients = np.asarray(gradients).reshape(-1, size)
        arguments = (size, thetas, gradients, *task)
        self.process = ProcessPoolExecutor(1, initializer=self._begin, initargs=arguments)

    def submit(self, slot: int, left: float) -> Future:
        """Start on the gradient at the θ of this slot; the future gives the loss."""
        return self.process.submit(self._evaluate, slot, left)

    @classmethod
    def _begin(cls, size, thetas, gradients, model, recipe, stage, photographs, seed):
        threadpool_limits(1)
        inner = Stopping(recipe.inner_tol, INNER_ITERATIONS)
        cls._own = (
            Objective(Parameters(model), 0.5, inner, ADJOINT, recipe.map),
            recipe.batches(np.random.default_rng(seed), model, stage, photographs),
            np.asarray(thetas).reshape(-1, size),
            np.asarray(gradients).reshape(-1, size),
        )

    @classmethod
    def _evaluate(cls, slot: int, left: float) -> float:
        objective, next_batch, thetas, gradients = cls._own
        while True:
            evaluation = objective(thetas[slot], next_batch(left))
            gradients[slot] = evaluation.gradient
            if np.isfinite(gradients[slot]).all():
                return evaluation.loss


def train(
    model: Model, recipe: Recipe, k: int, photographs: list, checkpoint: Path
) -> Model:
    stage = recipe.stages[k]
    parameters = Parameters(model := deepened(model, stage.deepen))
    theta, adam = parameters.initial, Adam(parameters.shapes, rotate=True)
    if checkpoint.exists():
        theta, adam = pickle.loads(checkpoint.read_bytes())
    # Several workers run a step ahead, so that none waits for the slowest or for Adam.
    n_slots = min(stage.n_workers, 2)
    shared = multiprocessing.RawArray("d", n_slots * theta.size)
    thetas, task = (
        np.asarray(shared).reshape(n_slots, -1),
        (model, recipe, stage, photographs),
    )
    workers = [
        Worker(theta.size, shared, *task, (k, adam.n_steps, index))
        for index in range(stage.n_workers)
    ]
    pending, losses = deque(), []
    while (left := 1 - adam.n_steps / stage.steps) > 0:
        while len(pending) < n_slots:
            slot = (adam.n_steps + len(pending)) % n_slots
            thetas[slot] = theta
            pending.append([worker.submit(slot, left) for worker in workers])
        losses += [future.result() for future in pending.popleft()]
        gradient = mean_gradient([own.gradients[adam.n_steps % n_slots] for own in workers])
        move = adam.direction(gradient) + RESTRAINT * parameters.drift(theta)
        rate = stage.rate * min(adam.n_steps / WARM_UP, left / DECAYING_SHARE, 1)
        theta = theta - rate * move
        if adam.n_steps % SAVING_STEPS == 0 or adam.n_steps == stage.steps:
            now, loss = time.strftime("%X"), np.mean(losses)
            print(f"{now} step {adam.n_steps}: loss {loss:.4f}", flush=True)
            checkpoint.with_suffix(".new").write_bytes(pickle.dumps((theta, adam)))
            checkpoint.with_suffix(".new").replace(checkpoint)
            losses.clear()
    for worker in workers:
        worker.process.shutdown()
    return parameters.model(theta)


def mean_gradient(gradients: list[np.ndarray]) -> np.ndarray:
    factors = clipping([np.linalg.norm(own) for own in gradients], BATCH_MEDIANS)
    return sum(map(np.multiply, factors, gradients)) / len(gradients)
