"""The pretrained models: quality, speed, unknown noise, other photographs, fine-tuning."""

from pathlib import Path

import bm3d
import numpy as np
from common import load, print_header, print_row, psnrs, run_parts, timed
from instruments import microscope_pairs
from skimage import data as samples
from skimage.color import rgb2gray

from sklearn_bilevel import AnalysisOperatorLearner, add_noise, denoise, load_pretrained

GRAY, LEVELS = ("gray", "gray-fast", "paper-analysis", "paper-synthesis"), (15, 25, 50)


def quality(data: Path) -> None:
    print_header("model", *(f"σ={level}" for level in LEVELS))
    for name in (*GRAY, "color"):
        clean = (
            load(data / "cbsd68", grey=False) if name == "color" else load(data / "bsd68")
        )
        models = [load_pretrained(name, noise_level=level, n_jobs=2) for level in LEVELS]
        restored = (m.transform(add_noise(clean, m.noise_level, 1)) for m in models)
        print_row(name, *(f"{psnrs(images, clean).mean():.3f}" for images in restored))


def speed(data: Path) -> None:
    noisy = add_noise(load(data / "bsd68")[::6], 25, 1)

    def seconds(function) -> float:
        function(noisy[0])
        return float(np.median([timed(function, image)[1] for image in noisy]))

    peer = seconds(lambda image: bm3d.bm3d(image, 25))
    print_header("one image a call", "ms", "times as fast as bm3d")
    print_row("bm3d", round(1000 * peer), 1.0)
    for name in GRAY:
        ours = seconds(load_pretrained(name, noise_level=25, n_jobs=2).transform)
        print_row(name, round(1000 * ours), peer / ours)


def unknown_level(data: Path) -> None:
    clean = load(data / "bsd68")[::3]
    print_header("σ", "told", "not told", "the worst image's loss")
    for level in (5, 15, 35, 75):
        noisy = add_noise(clean, level, 1)
        told, blind = (
            psnrs([denoise(x, s) for x in noisy], clean) for s in (level, "auto")
        )
        print_row(level, f"{told.mean():.3f}", f"{blind.mean():.3f}", (told - blind).max())


def other_photographs(data: Path) -> None:
    names = ("astronaut", "chelsea", "coffee", "rocket", "immunohistochemistry")
    color = [getattr(samples, name)()[:300, 100:400].astype(float) for name in names]
    gray = [rgb2gray(x) for x in color] + [
        samples.camera(),
        samples.coins(),
        samples.brick(),
    ]
    print_header("pictures", "σ", "denoise, not told", "bm3d, told", "pictures won")
    for name, clean, axis in (("gray", gray, None), ("color", color, -1)):
        peer = bm3d.bm3d_rgb if axis else bm3d.bm3d
        for level in (5, 25, 75):
            noisy = add_noise(clean, level, 1)
            ours = psnrs([denoise(x, channel_axis=axis) for x in noisy], clean)
            theirs = psnrs([255 * peer(x / 255, level / 255) for x in noisy], clean)
            print_row(
                name,
                level,
                ours.mean(),
                theirs.mean(),
                f"{sum(ours > theirs)} of {len(ours)}",
            )


def fine_tuning(data: Path) -> None:
    print_header("FMD", "denoise", "gray-fast, 20 s", "gray, 20 s")
    for microscope in ("Confocal", "TwoPhoton", "WideField"):
        train, (noisy, clean) = microscope_pairs(data, microscope)
        results = [[denoise(image) for image in noisy]]
        for name in ("gray-fast", "gray"):
            model = AnalysisOperatorLearner(
                init=name, max_time=20, n_jobs=2, random_state=0
            )
            results.append(model.fit(*train).transform(noisy))
        print_row(microscope, *(psnrs(images, clean).mean() for images in results))


if __name__ == "__main__":
    run_parts(__doc__, [quality, speed, unknown_level, other_photographs, fine_tuning])
