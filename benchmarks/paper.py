"""The experiment of Chen, Pock and Bischof: both models by L-BFGS, beside their peers."""

from pathlib import Path

import bm3d
import matplotlib.pyplot as plt
import numpy as np
from common import load, parser, print_header, print_row, psnrs, timed
from patch_dictionary import PatchDictionary
from skimage.util import montage

from sklearn_bilevel import (
    AnalysisOperatorLearner,
    SynthesisDictionaryLearner,
    TVDenoiser,
    add_noise,
)

TRAINING_LEVEL, TEST_LEVELS = 15, (15, 25)
ANALYSIS, SYNTHESIS = "ℓ1 analysis", "ℓ1 synthesis"


def training_patches(data: Path) -> np.ndarray:
    """Return one random 64×64 patch of each of the 200 training photographs."""
    rng, patches = np.random.default_rng(0), []
    for image in load(data / "bsds-train"):
        top, left = rng.integers(np.subtract(image.shape, 63))
        patches.append(image[top : top + 64, left : left + 64])
    return np.array(patches)


def fit_models(clean: np.ndarray, max_time: float) -> dict:
    noisy = add_noise(clean, TRAINING_LEVEL, 0)
    shared = {"n_jobs": 2, "random_state": 0}
    paper = {"n_components": 98, "solver": "lbfgs", "max_iter": 1000, "max_time": max_time}
    models = {
        ANALYSIS: AnalysisOperatorLearner(smoothing=2e-4, **paper, **shared),
        SYNTHESIS: SynthesisDictionaryLearner(**paper, **shared),
        "TV": TVDenoiser(**shared),
    }
    print_header("model", "fit, s", "iterations", "training MSE / σ²")
    for name, model in models.items():
        _, seconds = timed(model.fit, noisy, clean)
        print_row(name, round(seconds), model.n_iter_, f"{model.loss_curve_[-1]:.4f}")
    return models


def evaluate(denoisers: dict, clean: list[np.ndarray]) -> dict:
    """Print the table, and return each image's PSNR at the last noise level."""
    noisy, scores = {level: add_noise(clean, level, 1) for level in TEST_LEVELS}, {}
    columns = [f"σ={level}" for level in TEST_LEVELS]
    print_header("method", *columns, "images above analysis")
    for name, denoise in denoisers.items():
        means = []
        for level in TEST_LEVELS:
            restored = denoise(noisy[level], level)
            scores[name] = psnrs(restored, clean)
            means.append(scores[name].mean())
        wins = np.sum(scores[name] > scores[ANALYSIS])
        print_row(name, *means, wins)
    return scores


def plot_scatter(scores: dict, path: Path) -> None:
    others = [name for name in scores if name != ANALYSIS]
    figure, axes = plt.subplots(
        1, len(others), figsize=(12, 3.3), sharex=True, sharey=True, layout="constrained"
    )
    for ax, name in zip(axes, others, strict=True):
        ax.axline((25, 25), slope=1, color="grey", linewidth=0.8)
        ax.scatter(scores[ANALYSIS], scores[name], s=9)
        ax.set(xlabel=f"{ANALYSIS}, dB", ylabel=f"{name}, dB")
    figure.savefig(path, dpi=90)


def plot_filters(models: dict, path: Path) -> None:
    figure, axes = plt.subplots(1, 2, figsize=(12, 3.4), layout="constrained")
    for ax, name in zip(axes, (ANALYSIS, SYNTHESIS), strict=True):
        filters = models[name].components_
        filters = filters[np.argsort(-np.linalg.norm(filters, axis=(1, 2)))]
        filters = filters / np.abs(filters).max(axis=(1, 2), keepdims=True)
        mosaic = montage(filters, fill=1, grid_shape=(7, 14), padding_width=1)
        ax.imshow(mosaic, cmap="gray", interpolation="nearest")
        ax.set_title(f"{name}, by falling norm")
        ax.set_axis_off()
    figure.savefig(path, dpi=90)


def main() -> None:
    command = parser(__doc__)
    command.add_argument("--max-time", type=float, default=300, help="for each learner")
    command.add_argument("--figures", type=Path, default=Path("docs/images"))
    args = command.parse_args()
    args.figures.mkdir(parents=True, exist_ok=True)

    patches = training_patches(args.data)
    models = fit_models(patches, args.max_time)
    plot_filters(models, args.figures / "paper_filters.png")
    denoisers = {
        name: lambda X, level, model=model: model.set_params(noise_level=level).transform(X)
        for name, model in models.items()
    }
    denoisers["patch dictionary"] = PatchDictionary(patches).denoise
    denoisers["BM3D"] = lambda X, level: [255 * bm3d.bm3d(x / 255, level / 255) for x in X]
    scores = evaluate(denoisers, load(args.data / "bsd68"))
    plot_scatter(scores, args.figures / "paper_scatter.png")


if __name__ == "__main__":
    main()
