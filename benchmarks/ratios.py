"""Speed as ratios: to the matrix product, to peers at equal accuracy, and to itself."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import bm3d
import numpy as np
from common import digits, load, median_time, print_header, print_row, psnrs, scene, timed
from skimage import data as samples
from skimage.restoration import denoise_tv_chambolle
from threadpoolctl import threadpool_info, threadpool_limits

from sklearn_bilevel import AnalysisOperatorLearner, TVDenoiser, add_noise, load_pretrained
from sklearn_bilevel.kernels.compilation import kernel
from sklearn_bilevel.kernels.energy import gradient, hessian_product
from sklearn_bilevel.model.energy import Energy, Linearization
from sklearn_bilevel.model.penalties import L1

LEVEL, WEIGHT = 25, 18


def distance(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.sqrt(np.mean((np.asarray(a, float) - b) ** 2)))


def most_iterations(error: Callable[[int], float], ours: float, n_iter: int = 10) -> int:
    """Return the most iterations found that still leave a peer no nearer than we are."""
    while (ratio := error(more := n_iter + 1 + n_iter // 20) / ours) > 1:
        leap = int(more * min(ratio**0.4, 2))
        n_iter = leap if leap > more and error(leap) > ours else more
    return n_iter


def kernels(data: Path) -> None:
    rng = np.random.default_rng(0)
    matrix = rng.random((2048, 2048), np.float32)
    with threadpool_limits(1):
        peak = 2 * 2048**3 / median_time(np.matmul, matrix, matrix)
    by_product = kernel(hessian_product)
    blas = {pool.get("architecture") for pool in threadpool_info()} - {None}
    print(f"\nfloat32 matrix product, one thread: {peak / 1e9:.0f} GFLOP/s with {blas}")
    print_header("filters", "image", "gradient", "Hessian product")
    for size in (7, 9):
        energy = Energy(
            0.01 * rng.normal(size=(48, 1, 1, size, size)), np.ones(48), L1, 0.01
        )
        for shape in [(48, 48), (321, 481), (1024, 1024)]:
            x = rng.standard_normal((1, 1, 1, *shape), np.float32)
            hessian, v, out = Linearization(energy, x), x.ravel(), np.empty_like(x).ravel()
            calls = [
                (gradient, hessian.compiled, 0, v, v, out[:0], out),
                (by_product, hessian.compiled, hessian.curvature, 0, v, out),
            ]
            work = 4 * energy.filters.size * x.size / peak
            shares = [f"{work / median_time(*call, repeats=21):.0%}" for call in calls]
            print_row(f"48 of {size}×{size}", "×".join(map(str, shape)), *shares)


def learning(data: Path) -> None:
    clean, test = load(data / "train400"), load(data / "bsd68")
    noisy, noisy_test = add_noise(clean, LEVEL, 0), add_noise(test, LEVEL, 1)
    _, budget = timed(lambda: [bm3d.bm3d(image, LEVEL) for image in noisy_test[:20]])
    print(f"\nbm3d takes {budget:.1f} s for 20 images of BSD68.")
    print_header("penalty", "fit, s", "PSNR on BSD68")
    for penalty in ("l1", "log"):
        model = AnalysisOperatorLearner(penalty=penalty, n_jobs=2, random_state=0)
        _, seconds = timed(model.set_params(max_time=budget / 2).fit, noisy, clean)
        print_row(
            penalty, seconds, f"{psnrs(model.transform(noisy_test), test).mean():.3f}"
        )


def total_variation(data: Path) -> None:
    print_header(
        "image", "ms", "distance", "× at that distance", "on one thread", "× its default"
    )
    _compare_tv("512×512", samples.camera())
    _compare_tv("512×512, float32", samples.camera().astype(np.float32))
    _compare_tv("303×384", samples.coins())
    _compare_tv("300×451×3", samples.chelsea(), channel_axis=-1)
    _compare_tv("72×72×72", scene((72, 72, 72)).astype(float), spatial_ndim=3)
    _compare_tv("64×64", samples.camera()[100:164, 200:264])


def _compare_tv(name: str, clean: np.ndarray, **layout: int) -> None:
    """scikit-image treats channels apart, so each side is held to its own minimiser."""
    image, axis = add_noise(clean, LEVEL, 0), layout.get("channel_axis")
    exact = TVDenoiser(WEIGHT, inner_tol=1e-3, **layout).fit([image]).transform(image)
    model = TVDenoiser(WEIGHT, n_jobs=2, **layout).fit([image])
    ours = distance(model.transform(image), exact)
    if axis is not None:
        channels = list(np.moveaxis(image, axis, 0))
        exact = np.stack(TVDenoiser(WEIGHT, inner_tol=1e-3).fit_transform(channels), axis)
    loose = partial(denoise_tv_chambolle, image, WEIGHT, channel_axis=axis)

    def chambolle(n_iter: int) -> np.ndarray:
        return loose(eps=0, max_num_iter=n_iter)

    n_iter = most_iterations(lambda n: distance(chambolle(n), exact), ours, 20)
    equal = median_time(chambolle, n_iter, repeats=3)
    default = median_time(loose, repeats=3)
    two, one = (
        median_time(model.set_params(n_jobs=n).transform, image, repeats=21) for n in (2, 1)
    )
    print_row(name, 1000 * two, ours, equal / two, equal / one, default / two)


def scaling(data: Path) -> None:
    clean = scene((1024, 1024))
    large, small = add_noise(clean, LEVEL, 0), add_noise(16 * digits(), LEVEL, 0)
    models = {"TV": TVDenoiser(WEIGHT).fit([large])} | {
        name: load_pretrained(name, noise_level=LEVEL)
        for name in ("paper-analysis", "paper-synthesis", "gray-fast", "gray")
    }
    print_header(
        "model",
        "1024², two threads against one",
        "10,000 of 8×8, time a pixel against 1024²",
    )
    for name, model in models.items():
        repeats = 21 if name == "TV" else 3
        one, two, tiny = (
            median_time(model.set_params(n_jobs=n).transform, images, repeats=repeats)
            for n, images in ((1, large), (2, large), (2, small))
        )
        print_row(name, one / two, tiny / small.size / (two / large.size))


def start_up(data: Path) -> None:
    use = "import numpy, sklearn_bilevel as s; x = numpy.random.rand(64, 64); "
    programs = {
        "import scikit-learn": "import sklearn.base",
        "TVDenoiser": use + "s.TVDenoiser(0.1).fit([x]).transform(x)",
        "paper-analysis": use + "s.load_pretrained('paper-analysis').transform(x)",
        "denoise": use + "s.denoise(x)",
    }
    print_header("a new process", "first run, s", "later runs, s")
    for name, program in programs.items():
        with tempfile.TemporaryDirectory() as cache:
            env = os.environ | {"NUMBA_CACHE_DIR": cache}
            run = partial(
                subprocess.run, [sys.executable, "-c", program], env=env, check=True
            )
            print_row(name, timed(run)[1], median_time(run, repeats=5))


RATIOS = [kernels, learning, total_variation, scaling, start_up]
