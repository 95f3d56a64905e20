"""One stage of training: Adam on a stream of simulated batches, with checkpoints."""

import pickle
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from forms import deepened
from problems import draw_problem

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
MAX_MEDIANS = 2  # the limit on each one's gradient: a few are far larger than the median
INNER_ITERATIONS, ADJOINT = 40, Stopping(0.15, 20)
WARM_UP, DECAYING_SHARE = 100, 0.6  # steps; then the rate is level, and falls at the end
SAVING_STEPS = 250
# The last steps have fewer and larger patches, so that the guide learns what to do far
# from any border.
LARGE_SHARE = 0.35
PATCHES = ((8, 64), (4, 96))  # a batch's count and side: at first, and at last
STEP_VOXELS, VOLUME_SIDES = 2**15, (32, 40)


@dataclass
class Stage:
    steps: int
    rate: float
    plain_share: float = 0.7  # of the patches: photographs with white noise
    deepen: dict[int, tuple] = field(default_factory=dict)  # taps, by the layer they follow
    # The odds of a volume's depth, which must grow with the guide's reach along it.
    depths: dict[int, float] = field(default_factory={1: 0.3, 2: 1, 4: 1, 8: 5, 12: 4}.copy)


# Returns the next pairs, given the share of the stage that is left.
type Batches = Callable[[float], list[Pair]]


def noisy_patches(
    rng: np.random.Generator, model: Model, stage: Stage, photographs: list
) -> Batches:
    def planes(left: float) -> list[Pair]:
        count, side = PATCHES[left <= LARGE_SHARE]
        sample = (rng, (model.n_channels, side, side), photographs, stage.plain_share)
        return as_pairs([planar_sample(*sample) for _ in range(count)])

    def volumes(left: float) -> list[Pair]:
        depth, side = choose(rng, stage.depths), VOLUME_SIDES[left <= LARGE_SHARE]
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


def clipped_map(evaluate: Callable, pairs: list[Pair]) -> Iterator:
    terms = list(map(evaluate, pairs))
    norms = [
        np.linalg.norm([np.linalg.norm(own) for own in term.gradients.values()])
        for term in terms
    ]
    limit = MAX_MEDIANS * np.quantile(norms, 0.5, method="lower")
    for term, norm in zip(terms, norms, strict=True):
        factor = float(limit / norm) if norm > limit else 1.0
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


def train(
    model: Model, recipe: Recipe, k: int, photographs: list, checkpoint: Path
) -> Model:
    stage = recipe.stages[k]
    model = deepened(model, stage.deepen)
    parameters = Parameters(model)
    theta, adam = parameters.initial, Adam(parameters.shapes, rotate=True)
    if checkpoint.exists():
        theta, adam = pickle.loads(checkpoint.read_bytes())
    inner = Stopping(recipe.inner_tol, INNER_ITERATIONS)
    objective = Objective(parameters, 0.5, inner, ADJOINT, recipe.map)
    rng, losses = np.random.default_rng((k, adam.n_steps)), []
    next_batch = recipe.batches(rng, model, stage, photographs)
    while (left := 1 - adam.n_steps / stage.steps) > 0:
        evaluation = objective(theta, next_batch(left))
        if not np.isfinite(evaluation.gradient).all():
            continue
        losses.append(evaluation.loss)
        move = adam.direction(evaluation.gradient) + RESTRAINT * parameters.drift(theta)
        rate = stage.rate * min(adam.n_steps / WARM_UP, left / DECAYING_SHARE, 1)
        theta = theta - rate * move
        if adam.n_steps % SAVING_STEPS == 0 or adam.n_steps == stage.steps:
            now, loss = time.strftime("%X"), np.mean(losses)
            print(f"{now} step {adam.n_steps}: loss {loss:.4f}", flush=True)
            checkpoint.with_suffix(".new").write_bytes(pickle.dumps((theta, adam)))
            checkpoint.with_suffix(".new").replace(checkpoint)
            losses.clear()
    return parameters.model(theta)
