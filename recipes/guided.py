"""Train the guided models that come with the package, on simulated pairs alone.

A model is trained in stages, each of which starts from the last one's result. Run the
same command again to resume from the latest checkpoint.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from forms import colour_start, grey_start, inverse_start, volume_start
from threadpoolctl import threadpool_limits
from training import Recipe, Stage, clipped_map, measurements, train

from examples import read_photographs
from sklearn_bilevel import AnalysisOperatorLearner
from sklearn_bilevel.model.model import Model, with_fields
from sklearn_bilevel.pretrained.registry import read_pretrained

PACKAGE = Path(__file__).parents[1] / "sklearn_bilevel" / "pretrained"
INVERSE = {"inner_tol": 0.03, "batches": measurements, "map": clipped_map}
DEEP_STACKS = {1: 0.3, 2: 1, 4: 1, 8: 2, 16: 6}  # how often each depth is drawn
RECIPES = {
    "gray": Recipe(
        partial(grey_start, 16, 5, [(32, 1, 1), (64, 2, 2), (96, 6, 0)]),
        [
            Stage(22_000, 0.007),
            Stage(54_000, 0.006, 0.75, deepen=dict.fromkeys((14, 16), (1, 3, 3))),
        ],
        horizon=16,
    ),
    "gray-fast": Recipe(
        partial(grey_start, 14, 3, [(16, 0, 1), (32, 1, 1), (48, 1, 1), (96, 3, 0)]),
        [Stage(24_000, 0.006)],
        inner_tol=0.25,
        horizon=22,
    ),
    "color": Recipe(
        colour_start,
        [Stage(20_000, 0.006, 0.6), Stage(20_000, 0.005, 0.6)],
        inner_tol=0.15,
        horizon=16,
        parent=("gray", 1),
    ),
    "volume": Recipe(
        volume_start,
        [
            Stage(7000, 0.008),
            Stage(7000, 0.005),
            Stage(18_000, 0.005, deepen={0: (3, 3, 3), 10: (3, 1, 1), 12: (3, 1, 1)}),
            Stage(
                20_000,
                0.005,
                deepen={4: (3, 1, 1), 13: (3, 3, 3)},
                depths=DEEP_STACKS,
            ),
            Stage(18_000, 0.004, depths=DEEP_STACKS),
        ],
        inner_tol=0.05,
        horizon=8,
    ),
    "inverse": Recipe(
        inverse_start,
        [Stage(8000, 0.0025), Stage(20_000, 0.003)],
        parent=("gray", 1),
        **INVERSE,
    ),
    "inverse-volume": Recipe(
        inverse_start, [Stage(1000, 0.002)], parent=("volume", 2), horizon=12, **INVERSE
    ),
}


def trained(name: str, data: Path, checkpoints: Path, first: int, stop: int) -> Model:
    """Run some stages of a recipe. Any but the first go on from the shipped model."""
    recipe = RECIPES[name]
    if first:
        model = read_pretrained(name).model
    elif recipe.parent:
        parent, n_stages = recipe.parent
        model = recipe.start(trained(parent, data, checkpoints, 0, n_stages))
    else:
        model = recipe.start()
    photographs = read_photographs(data, model.n_channels)
    for k in range(first, stop):
        model = train(model, recipe, k, photographs, checkpoints / f"{name}-{k}")
    return model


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
    stages = (args.stage, len(recipe.stages))
    with threadpool_limits(1):
        model = trained(args.name, args.data, args.checkpoints, *stages)
    save(model, recipe, PACKAGE / f"{args.name}.npz")
