"""The pretrained models: quality, peers, other photographs, and fine-tuning."""

from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path

import bm3d
import numpy as np
from common import (
    in_turns,
    load,
    median_time,
    print_header,
    print_row,
    psnrs,
    run_parts,
    traced,
)
from instruments import microscope_pairs
from networks import Network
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


def peers(data: Path) -> None:
    """Score and time ours and the networks in one run: warm, one image a call."""
    ffdnet, dncnn, ffdnet_color = (
        Network(data / "peers" / f"{name}.onnx")
        for name in ("ffdnet_gray", "dncnn_25", "ffdnet_color")
    )

    def ours(name: str) -> Callable:
        model = load_pretrained(name, n_jobs=2)
        return lambda image, level: model.set_params(noise_level=level).transform(image)

    greys = {"FFDNet": ffdnet, "gray": ours("gray"), "gray-fast": ours("gray-fast")}
    for folder, level, calls in (
        ("bsd68", 25, greys | {"DnCNN": dncnn}),
        ("set12", 35, greys),
        ("cbsd68", 25, {"FFDNet": ffdnet_color, "color": ours("color")}),
    ):
        clean = load(data / folder, grey=False)
        noisy = add_noise(clean, level, 1)
        told = [partial(call, level=level) for call in calls.values()]
        results, seconds = in_turns(told, noisy)
        print_header(f"{folder}, σ={level}", "PSNR", "ms", "times as fast as FFDNet")
        for k, name in enumerate(calls):
            psnr = psnrs(results[k], clean).mean()
            print_row(
                name, f"{psnr:.3f}", round(1000 * seconds[k]), seconds[0] / seconds[k]
            )


def sizes(data: Path) -> None:
    """Time one float32 photograph of each size, made by mirroring a small one."""
    print_header("model", "side", "ms", "times as fast as FFDNet", "MB")
    for name, side in product(("gray", "gray-fast", "color"), (256, 1024, 4096)):
        kind = name.removesuffix("-fast")
        base = samples.astronaut() if kind == "color" else samples.camera()
        widths = [(0, side)] * 2 + [(0, 0)] * (base.ndim - 2)
        image = np.pad(base, widths, "symmetric")[:side, :side].astype(np.float32)
        image, repeats = add_noise(image, 25, 1), max(2048 // side, 1)
        model = load_pretrained(name, noise_level=25, n_jobs=2)
        ffdnet = Network(data / "peers" / f"ffdnet_{kind}.onnx")
        memory, _ = traced(model.transform, image)
        ours = median_time(model.transform, image, repeats=repeats)
        theirs = median_time(ffdnet, image, 25, repeats=repeats)
        print_row(name, side, round(1000 * ours), theirs / ours, memory)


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
    run_parts(__doc__, [quality, peers, sizes, other_photographs, fine_tuning])
