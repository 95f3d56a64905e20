"""Train the paper's two models, using only the package's public interface.

Training goes in rounds, each with fresh noise and its own seed, and leaves a checkpoint
after each. Run the same command again to resume.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from skimage.color import rgb2gray
from skimage.io import imread
from sklearn.base import BaseEstimator, clone

from sklearn_bilevel import (
    AnalysisOperatorLearner,
    SynthesisDictionaryLearner,
    add_noise,
    load,
)

PACKAGE = Path(__file__).parents[1] / "sklearn_bilevel" / "pretrained"
NOISE_LEVEL = 25


@dataclass
class Recipe:
    model: BaseEstimator  # its max_iter is the steps of one round
    rounds: int
    first_rate: float  # it falls to zero along one line through all the rounds


RECIPES = {
    "paper-analysis": Recipe(AnalysisOperatorLearner(98, max_iter=1000), 2, 0.015),
    "paper-synthesis": Recipe(SynthesisDictionaryLearner(98, max_iter=1500), 2, 0.015),
}


def read_photographs(data: Path) -> list[np.ndarray]:
    photographs = [imread(path) for path in sorted(data.glob("bsds-train/*"))]
    crops = [imread(path) for path in sorted(data.glob("train400/*"))]
    # The crops are small but show twice as many scenes: they count twice.
    return [(255 * rgb2gray(x)).round().astype(np.uint8) for x in photographs] + 2 * crops


def make_pairs(photographs: list, seed: int) -> tuple[list, list]:
    clean = [(image / NOISE_LEVEL).astype(np.float32) for image in photographs]
    return add_noise(clean, 1, seed), clean


def train(recipe: Recipe, photographs: list, folder: Path, n_jobs: int) -> BaseEstimator:
    rates = np.linspace(recipe.first_rate, 0, recipe.rounds + 1)
    model = clone(recipe.model).set_params(warm_start=True, noise_model="white")
    for k in range(recipe.rounds):
        if (checkpoint := folder / f"{k}.npz").exists():
            model = load(checkpoint)
            continue
        model.set_params(
            learning_rate=tuple(rates[k : k + 2]), random_state=k, n_jobs=n_jobs
        )
        model.fit(*make_pairs(photographs, k)).save(checkpoint)
        print(
            f"round {k + 1} of {recipe.rounds}: loss {np.mean(model.loss_curve_):.4f}",
            flush=True,
        )
    return model


def finish(model: BaseEstimator) -> BaseEstimator:
    """Leave out the traces of training."""
    defaults = type(model)().get_params()
    names = [
        "learning_rate",
        "batch_size",
        "warm_start",
        "noise_model",
        "n_jobs",
        "random_state",
    ]
    model.set_params(**{name: defaults[name] for name in names})
    model.loss_curve_, model.n_iter_ = [], 0
    return model


if __name__ == "__main__":
    command = argparse.ArgumentParser(description=__doc__)
    command.add_argument("data", type=Path, help="the folder described in docs/results.md")
    command.add_argument("name", choices=RECIPES)
    command.add_argument("checkpoints", type=Path, help="a folder for them")
    command.add_argument(
        "--n-jobs", type=int, default=-1, help="does not change the result"
    )
    args = command.parse_args()

    recipe, folder = RECIPES[args.name], args.checkpoints / args.name
    folder.mkdir(parents=True, exist_ok=True)
    photographs = read_photographs(args.data)
    finish(train(recipe, photographs, folder, args.n_jobs)).save(
        PACKAGE / f"{args.name}.npz"
    )
