"""Real sensors, colour and volumes, beside scikit-image's TV and BM3D."""

from pathlib import Path

import bm3d
import numpy as np
from common import load, print_header, print_row, psnrs, run_parts
from skimage import data as samples
from skimage.restoration import denoise_tv_chambolle
from skimage.transform import iradon, radon

from sklearn_bilevel import (
    AnalysisOperatorLearner,
    SynthesisDictionaryLearner,
    TVDenoiser,
    add_noise,
)

MAX_TIME = 120
COLUMNS = ("data", "noisy", "scikit-image TV, best weight", "TV", "synthesis", "log")


def learner(max_time: float, **params) -> AnalysisOperatorLearner:
    return AnalysisOperatorLearner(
        penalty="log", max_time=max_time, n_jobs=2, random_state=0, **params
    )


def best_of(denoise, settings, noisy, clean) -> float:
    """Return a peer's best mean PSNR on the test images, searching until it falls."""
    best = -np.inf
    for setting in settings:
        score = psnrs([denoise(image, setting) for image in noisy], clean).mean()
        if score < best:
            return best
        best = score
    raise RuntimeError("The best setting may lie beyond those tried.")


def compare(name: str, train: tuple, test: tuple, max_time: float, **params) -> None:
    noisy, clean = test
    level = np.sqrt(np.mean([np.mean((f - g) ** 2) for f, g in zip(*test, strict=True)]))
    peer = best_of(
        lambda image, weight: denoise_tv_chambolle(image, weight, **params),
        level * 0.3 * 1.3 ** np.arange(16),
        *test,
    )
    shared = {"n_jobs": 2, "random_state": 0} | params
    models = [
        TVDenoiser(**shared),
        SynthesisDictionaryLearner(max_time=max_time / 8, **shared),
        learner(max_time, **params),
    ]
    scores = [psnrs(model.fit(*train).transform(noisy), clean).mean() for model in models]
    print_row(name, psnrs(noisy, clean).mean(), peer, *scores)


def microscope_pairs(data: Path, name: str) -> tuple[tuple, tuple]:
    """Return FMD's training and test pairs: left halves, and right ones of first frames."""
    folders = [data / "fmd" / kind for kind in ("noisy", "clean")]
    train = [[x[:, :256] for x in load(folder, f"{name}*")] for folder in folders]
    test = [[x[:, 256:] for x in load(folder, f"{name}*_1.png")] for folder in folders]
    return tuple(train), tuple(test)


def microscopes(data: Path) -> None:
    print_header(*COLUMNS)
    for name in ("Confocal", "TwoPhoton", "WideField"):
        compare(name, *microscope_pairs(data, name), MAX_TIME)


def camera_pairs(data: Path) -> tuple[tuple, tuple]:
    """Return PolyU's training and test pairs: every third scene is for testing."""
    names = [path.name for path in sorted((data / "polyu").glob("*_real.JPG"))]
    scenes = [name.rsplit("_", 2)[0].rstrip("_") for name in names]
    is_test = np.isin(scenes, sorted(set(scenes))[::3])
    noisy, clean = (
        np.array(load(data / "polyu", f"*_{kind}.JPG", grey=False))
        for kind in ("real", "mean")
    )
    return (noisy[~is_test], clean[~is_test]), (noisy[is_test], clean[is_test])


def cameras(data: Path) -> None:
    print_header(*COLUMNS)
    compare("PolyU", *camera_pairs(data), MAX_TIME, channel_axis=-1)


def cameras_bm3d(data: Path) -> None:
    def denoise(image: np.ndarray, level: float) -> np.ndarray:
        return 255 * bm3d.bm3d_rgb(image / 255, level / 255)

    train, test = camera_pairs(data)
    noisy, clean = (images[::2, :256, :256] for images in test)  # BM3D is slow
    ours = learner(MAX_TIME / 4, channel_axis=-1).fit(*train).transform(noisy)
    peer = best_of(denoise, [7, 10, 15, 22, 33, 50], noisy, clean)
    print_header("data", "BM3D, best σ", "log")
    print_row("PolyU, in part", peer, psnrs(ours, clean).mean())


def scanner(data: Path) -> None:
    """Low-dose CT, simulated: photographs inside a disc stand in for tissue."""
    rng, angles = np.random.default_rng(0), np.arange(0, 180, 0.75)
    disc = np.hypot(*(np.indices((180, 180)) - 90)) < 80
    noisy, clean = [], []
    for picture in load(data / "train400")[:24]:
        projections = radon(disc * 0.02 * (0.85 + 0.3 * picture / 255), angles)
        low_dose = -np.log(rng.poisson(2e4 * np.exp(-projections)) / 2e4)
        for images, sinogram in ((noisy, low_dose), (clean, projections)):
            images.append(1000 * (iradon(sinogram, angles, filter_name="hann") / 0.02 - 1))
    print_header(*COLUMNS)
    compare("CT, in HU", (noisy[:8], clean[:8]), (noisy[8:], clean[8:]), MAX_TIME / 4)


def colour(data: Path) -> None:
    clean, test = load(data / "bsds-train", grey=False), load(data / "cbsd68", grey=False)
    noisy, noisy_test = add_noise(clean, 25, 0), add_noise(test, 25, 1)

    def planes(images: list[np.ndarray]) -> list[np.ndarray]:
        return [image[..., channel] for image in images for channel in range(3)]

    joint = learner(MAX_TIME / 2, channel_axis=-1).fit(noisy, clean).transform(noisy_test)
    apart = (
        learner(MAX_TIME / 2)
        .fit(planes(noisy), planes(clean))
        .transform(planes(noisy_test))
    )
    apart = [np.dstack(apart[first : first + 3]) for first in range(0, len(apart), 3)]
    print_header("data", "apart", "jointly")
    print_row("CBSD68, σ=25", psnrs(apart, test).mean(), psnrs(joint, test).mean())


def volume(data: Path) -> None:
    fine, coarse = (samples.binary_blobs(96, 0.1 * k, n_dim=3, rng=k) for k in (1, 3))
    clean = 60.0 + 50 * fine + 80 * coarse
    noisy = add_noise(clean, 25, 0)
    apart = learner(MAX_TIME / 4).fit(noisy[:48], clean[:48]).transform(noisy[48:])
    joint = learner(MAX_TIME / 4, spatial_ndim=3).fit([noisy[:48]], [clean[:48]])
    scores = psnrs([apart, joint.transform(noisy[48:])], [clean[48:]] * 2)
    print_header("data", "apart", "jointly")
    print_row("96³ blobs, σ=25", *scores)


def weak_supervision(data: Path) -> None:
    folders = [data / "fmd" / kind for kind in ("noisy", "clean")]
    noisy, clean = (np.array(load(folder, "Confocal*")) for folder in folders)
    train, test, truth = noisy[..., :256], noisy[::4, :, 256:], clean[::4, :, 256:]
    holed = np.where(np.random.default_rng(0).random(test.shape) < 0.2, np.nan, test)
    other_frames = train[np.arange(len(train)) ^ 1]
    print_header("Confocal targets", "PSNR", "with 20% of the test pixels missing")
    for name, y in {
        "clean": clean[..., :256],
        "noisy frames": other_frames,
        "none": None,
    }.items():
        model = learner(MAX_TIME / 6).fit(train, y)
        print_row(name, *(psnrs(model.transform(X), truth).mean() for X in (test, holed)))


if __name__ == "__main__":
    parts = (microscopes, cameras, cameras_bm3d, scanner, colour, volume, weak_supervision)
    run_parts(__doc__, parts)
