"""Train the guided models that come with the package, on simulated pairs alone.

A model is trained in stages, each of which starts from the last one's result. Run the
same command again to resume from the latest checkpoint.
"""

import argparse
import pickle
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from problems import draw_problem
from threadpoolctl import threadpool_limits

from examples import as_pairs, planar_sample, read_photographs, stack_sample
from sklearn_bilevel import AnalysisOperatorLearner
from sklearn_bilevel.images.containers import Layout
from sklearn_bilevel.learning.adam import Adam
from sklearn_bilevel.learning.guides import GuideBuilder
from sklearn_bilevel.learning.objective import Objective
from sklearn_bilevel.learning.optimizers import RESTRAINT
from sklearn_bilevel.learning.pairs import Pair
from sklearn_bilevel.learning.parameters import Parameters
from sklearn_bilevel.learning.stages import Stages
from sklearn_bilevel.learning.starts import initial_filters, usual_share
from sklearn_bilevel.model.analysis import AnalysisPrior
from sklearn_bilevel.model.conditions import n_conditions
from sklearn_bilevel.model.guide import Guide
from sklearn_bilevel.model.model import Calibration, Model, with_fields
from sklearn_bilevel.model.penalties import LOG
from sklearn_bilevel.noise.description import mixed
from sklearn_bilevel.noise.spectrum import N_BANDS
from sklearn_bilevel.pretrained.registry import INVERSE_STOPPING, read_pretrained
from sklearn_bilevel.simulation.draws import choose
from sklearn_bilevel.solvers.stopping import Stopping

PACKAGE = Path(__file__).parents[1] / "sklearn_bilevel" / "pretrained"
TINT_GAIN = 2  # about the norm that learning gives a filter
PROBLEMS = {2: 5, 3: 2}  # in a step through operators, by spatial_ndim
CLIPPED_MEDIANS = 2
INNER_ITERATIONS, ADJOINT = 40, Stopping(0.15, 20)
WARM_UP, DECAYING_SHARE = 100, 0.6  # steps; then the rate is level, and falls at the end
SAVING_STEPS = 250
# A step has as many pixels in either case. The last steps have larger patches, so that
# the guide learns what to do far from any border.
SMALL_PATCHES, LARGE_PATCHES, LARGE_SHARE = (8, 64), (4, 96), 0.35
STEP_VOXELS, VOLUME_SIDES, DEPTH_ODDS = 2**15, (32, 40), {1: 0.3, 2: 1, 4: 1, 8: 5, 12: 4}


@dataclass
class Stage:
    steps: int
    rate: float
    plain_share: float = 0.7  # of the patches: photographs with white noise


# Returns the next pairs, given the share of the stage that is left.
Batches = Callable[[float], list[Pair]]


def noisy_patches(
    rng: np.random.Generator, model: Model, stage: Stage, photographs: list
) -> Batches:
    def planes(left: float) -> list[Pair]:
        count, side = LARGE_PATCHES if left <= LARGE_SHARE else SMALL_PATCHES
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


def clipped_map(evaluate: Callable, pairs: list[Pair]) -> Iterator:
    """Keep each gradient near the median: a few are a thousand times as large."""
    terms = list(map(evaluate, pairs))
    norms = [
        np.linalg.norm([np.linalg.norm(own) for own in term.gradients.values()])
        for term in terms
    ]
    limit = CLIPPED_MEDIANS * np.quantile(norms, 0.5, method="lower")
    for term, norm in zip(terms, norms, strict=True):
        factor = float(limit / norm) if norm > limit else 1.0
        scaled = {name: factor * own for name, own in term.gradients.items()}
        yield term._replace(gradients=scaled)


@dataclass
class Recipe:
    start: Callable[[], Model]
    stages: list[Stage]
    inner_tol: float = 0.1
    horizon: int = 20  # in pixels; the tests check the seams that it leaves
    batches: Callable[..., Batches] = noisy_patches
    map: Callable = map


def grey_start(n_filters: int, side: int, levels: list[tuple[int, int, int]]) -> Model:
    """``levels`` hold each resolution's width, and its 3×3 layers going down and up."""
    first = (
        1,
        side + 2,
        side + 2,
    )  # the guide's first filters see further than the prior's
    rng, n_channels = np.random.default_rng(0), 1
    builder, skips = GuideBuilder(n_channels, n_conditions(n_channels), rng), []
    for width, n_layers, _ in levels:
        last = builder.down(skips[-1], width) if skips else builder.filters(width, first)
        for _ in range(n_layers):
            last = builder.convolution()
        skips.append(last)
    for (_, _, n_layers), skip in zip(levels[-2::-1], skips[-2::-1], strict=True):
        builder.up(skip)
        for _ in range(n_layers):
            builder.convolution()
    filters = initial_filters("dct", n_filters, (n_channels, 1, side, side), rng, 2)
    weights = np.full(n_filters, usual_share(n_channels, n_filters, n_filters, True))
    guide = builder.output(n_filters, has_centre=True)
    prior = AnalysisPrior(filters, weights, LOG, 1e-4, 2, guide)
    return Model(prior, None, Calibration(1.0, np.ones(1)), Layout())


def volume_start() -> Model:
    """Three resolutions within a plane; the first layer of each also spans the depth."""
    rng, n_filters = np.random.default_rng(0), 24
    builder = GuideBuilder(1, n_conditions(1), rng)
    skips = [builder.filters(24, (3, 5, 5))]
    for width, n_layers in ((48, 1), (80, 3)):
        builder.down(skips[-1], width)
        builder.convolution((3, 1, 1))
        for _ in range(n_layers):
            last = builder.convolution()
        skips.append(last)
    for skip in skips[-2::-1]:
        builder.up(skip)
        builder.convolution()
    filters = initial_filters("dct", n_filters, (1, 3, 3, 3), rng, 2)
    weights = np.full(n_filters, usual_share(1, n_filters, n_filters, True))
    guide = builder.output(n_filters, has_centre=True)
    prior = AnalysisPrior(filters, weights, LOG, 1e-4, 2, guide)
    return Model(prior, None, Calibration(1.0, np.ones(1)), Layout(spatial_ndim=3))


def colour_start() -> Model:
    """Apply "gray" to the brightness, and add differences of the two other mixtures."""
    grey, rng = read_pretrained("gray").model.prior, np.random.default_rng(0)
    brightness, *tints = mixed(np.eye(3), 0)[:, :, None, None, None]
    steps = np.zeros((2, 1, 1, 3, 3))
    steps[..., 1, 1] = -TINT_GAIN
    steps[range(2), 0, 0, (1, 2), (2, 1)] = TINT_GAIN
    added = np.vstack([steps * tint for tint in tints])

    def with_added(own: np.ndarray, more: np.ndarray) -> np.ndarray:
        """Add to each scale, and repeat the coarser as a third: tints are smooth."""
        more = np.broadcast_to(more, (len(added), *own.shape[1:]))
        fine, coarse = np.split(own, 2)
        return np.concatenate([fine, more, coarse, more, coarse, more])

    def conditioned(own: np.ndarray) -> np.ndarray:
        """Put the two numbers that follow the bands after those of all three mixtures."""
        own, zeros = own.astype(float), np.zeros((len(own), 2 * N_BANDS + 3))
        return np.hstack([own[:, :-2], zeros[:, 3:], own[:, -2:], zeros[:, :3]])

    first, *middle, last = (
        replace(own, biases=conditioned(own.biases), gains=conditioned(own.gains))
        for own in grey.guide.layers
    )
    # Each first filter also gets a little of some smooth filter on either tint.
    smooth = initial_filters("dct", 8, (1, 1, 7, 7), rng)
    tinted = sum(rng.choice(smooth, len(first.weights)) * tint for tint in tints)
    first = replace(first, weights=first.weights * brightness + 0.15 * tinted)

    def outputs(own: np.ndarray, more: np.ndarray) -> np.ndarray:
        centres = own[-1] * brightness.reshape(3, *[1] * (own.ndim - 1))
        return np.vstack([with_added(own[:-1], more), centres])

    signals = last.weights[:-1]
    usual = np.mean(np.sign(signals.sum(axis=1, keepdims=True)) * signals, axis=0) / 2
    last = replace(
        last,
        weights=outputs(last.weights, usual),
        biases=outputs(last.biases, 0.0),
        gains=outputs(last.gains, 0.0),
    )
    # With three channels, filters of 5×5 would take most of the time.
    middles = grey.filters[..., 1:-1, 1:-1]
    middles = middles - middles.mean(axis=(3, 4), keepdims=True)
    filters = with_added(middles * brightness, added)
    weights = with_added(grey.weights, 0.3) * np.repeat([1, 1, 0.1], len(filters) // 3)
    guide = Guide((first, *middle, last), has_centre=True)
    prior = replace(grey, filters=filters, weights=weights, n_scales=3, guide=guide)
    return Model(prior, None, Calibration(1.0, np.ones(3)), Layout(channel_axis=-1))


def inverse_start(name: str) -> Model:
    """Take a denoiser. The last two conditions get another meaning, and so start at 0."""
    model = read_pretrained(name).model
    unlearned = {
        f"prior.guide.layers.{k}.{part}": np.pad(
            getattr(layer, part)[:, :-2], [(0, 0), (0, 2)]
        )
        for k, layer in enumerate(model.guide.layers)
        for part in ("biases", "gains")
    }
    return with_fields(model, unlearned)


INVERSE = {"inner_tol": INVERSE_STOPPING.tol, "batches": measurements, "map": clipped_map}
RECIPES = {
    "gray": Recipe(
        partial(grey_start, 16, 5, [(32, 1, 1), (64, 2, 2), (96, 6, 0)]),
        [Stage(22_000, 0.007)],
        horizon=16,
    ),
    "gray-fast": Recipe(
        partial(grey_start, 14, 3, [(16, 0, 1), (32, 1, 1), (48, 1, 1), (96, 3, 0)]),
        [Stage(24_000, 0.006)],
        inner_tol=0.25,
        horizon=18,
    ),
    "color": Recipe(colour_start, [Stage(20_000, 0.006, 0.6)], horizon=16),
    "volume": Recipe(volume_start, [Stage(7000, 0.008), Stage(7000, 0.005)], horizon=12),
    "inverse": Recipe(partial(inverse_start, "gray"), [Stage(8000, 0.0025)], **INVERSE),
    "inverse-volume": Recipe(
        partial(inverse_start, "volume"), [Stage(1000, 0.002)], horizon=12, **INVERSE
    ),
}


def train(
    model: Model, recipe: Recipe, k: int, photographs: list, checkpoint: Path
) -> Model:
    stage, rng = recipe.stages[k], np.random.default_rng(k)
    parameters = Parameters(model)
    theta, adam = parameters.initial, Adam(parameters.shapes, rotate=True)
    if checkpoint.exists():
        theta, adam, rng = pickle.loads(checkpoint.read_bytes())
    inner, losses = Stopping(recipe.inner_tol, INNER_ITERATIONS), []
    next_batch = recipe.batches(rng, model, stage, photographs)
    objective = Objective(parameters, 0.5, inner, ADJOINT, recipe.map)
    while (left := 1 - adam.n_steps / stage.steps) > 0:
        evaluation = objective(theta, next_batch(left))
        if not np.isfinite(evaluation.gradient).all():
            continue
        move = adam.direction(evaluation.gradient) + RESTRAINT * parameters.drift(theta)
        theta = (
            theta
            - stage.rate * min(adam.n_steps / WARM_UP, left / DECAYING_SHARE, 1) * move
        )
        losses.append(evaluation.loss)
        if adam.n_steps % SAVING_STEPS == 0:
            print(
                f"{time.strftime('%X')} step {adam.n_steps}: loss {np.mean(losses):.4f}",
                flush=True,
            )
            checkpoint.with_suffix(".new").write_bytes(pickle.dumps((theta, adam, rng)))
            checkpoint.with_suffix(".new").replace(checkpoint)
            losses.clear()
    return parameters.model(theta)


def save(model: Model, recipe: Recipe, path: Path) -> None:
    """Write the model, with its larger arrays in half precision."""
    halves = {
        f"prior.guide.layers.{k}.{name}": getattr(layer, name).astype(np.float16)
        for k, layer in enumerate(model.guide.layers)
        for name in ("weights", "biases", "gains")
        if layer.kind != "filters"  # whose mean must stay 0
    }
    estimator = AnalysisOperatorLearner(
        inner_tol=recipe.inner_tol,
        channel_axis=model.layout.channel_axis,
        spatial_ndim=model.layout.spatial_ndim,
    )
    estimator.model_ = with_fields(model, halves | {"prior.guide.horizon": recipe.horizon})
    estimator.save(path)


if __name__ == "__main__":
    command = argparse.ArgumentParser(description=__doc__)
    command.add_argument("data", type=Path, help="the folder described in docs/results.md")
    command.add_argument("name", choices=RECIPES)
    command.add_argument("checkpoints", type=Path, help="a folder for them")
    command.add_argument(
        "--stage", type=int, default=0, help="start at this one, from the shipped model"
    )
    args = command.parse_args()
    args.checkpoints.mkdir(parents=True, exist_ok=True)

    recipe = RECIPES[args.name]
    trained = read_pretrained(args.name).model if args.stage else recipe.start()
    pictures = read_photographs(args.data, trained.n_channels)
    with threadpool_limits(1):
        for k in range(args.stage, len(recipe.stages)):
            checkpoint = args.checkpoints / f"{args.name}-{k}"
            trained = train(trained, recipe, k, pictures, checkpoint)
    save(trained, recipe, PACKAGE / f"{args.name}.npz")
