"""Speed as ratios: to the matrix product, to peers at equal accuracy, and to itself."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from functools import partial
from pathlib import Path

import bm3d
import numpy as np
import torch
from common import digits, load, median_time, print_header, print_row, psnrs, scene, timed
from skimage import data as samples
from skimage.restoration import denoise_tv_chambolle
from threadpoolctl import threadpool_info, threadpool_limits
from torch_peer import TorchModel

from sklearn_bilevel import AnalysisOperatorLearner, TVDenoiser, add_noise, load_pretrained
from sklearn_bilevel.energy import derivatives
from sklearn_bilevel.energy.energy import Energy, Linearization
from sklearn_bilevel.energy.penalties import L1
from sklearn_bilevel.energy.solvers import Stopping
from sklearn_bilevel.learning.models import Model
from sklearn_bilevel.learning.objective import Objective
from sklearn_bilevel.learning.observation import observe
from sklearn_bilevel.learning.pairs import Pair
from sklearn_bilevel.learning.parameters import Parameters, Plain
from sklearn_bilevel.learning.training import ADAM_ADJOINT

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
    kernel = {pool.get("architecture") for pool in threadpool_info()} - {None}
    print(f"\nfloat32 matrix product, one thread: {peak / 1e9:.0f} GFLOP/s with {kernel}")
    print_header("filters", "image", "gradient", "Hessian product")
    for size in (7, 9):
        energy = Energy(
            0.01 * rng.normal(size=(48, 1, 1, size, size)), np.ones(48), L1, 0.01
        )
        for shape in [(48, 48), (321, 481), (1024, 1024)]:
            x = rng.standard_normal((1, 1, 1, *shape), np.float32)
            hessian, v, out = Linearization(energy, x), x.ravel(), np.empty_like(x).ravel()
            calls = [
                (derivatives.gradient, hessian.compiled, 0, v, v, out[:0], out),
                (
                    derivatives.hessian_product,
                    hessian.compiled,
                    hessian.curvature,
                    0,
                    v,
                    out,
                ),
            ]
            work = 4 * energy.filters.size * x.size / peak
            shares = [f"{work / median_time(*call, repeats=21):.0%}" for call in calls]
            print_row(f"48 of {size}×{size}", "×".join(map(str, shape)), *shares)


def pytorch(data: Path) -> None:
    photographs = load(data / "train400")
    model = AnalysisOperatorLearner(max_iter=600, n_jobs=2, random_state=0)
    model.fit(add_noise(photographs, LEVEL, 0), photographs)
    print_header("ℓ1, 48 of 7×7", "error", "PyTorch's", "ms", "PyTorch's", "ratio")
    patches = np.array([x[60:108, 60:108] for x in photographs[:16]])
    for name, (exact, unit, ours, peer) in {
        "hypergradient of 16 patches": _hypergradients(model, patches / LEVEL),
        "transform of 481×321": _transforms(model, add_noise(scene((321, 481)), LEVEL, 0)),
    }.items():
        seconds, (result, theirs) = median_time(ours), timed(peer)  # the peer takes long
        errors = [f"{distance(own, exact) / unit:.2g}" for own in (ours(), result)]
        print_row(
            name, *errors, round(1000 * seconds), round(1000 * theirs), theirs / seconds
        )


def _hypergradients(model: AnalysisOperatorLearner, clean: np.ndarray) -> tuple:
    """Return the exact result, its size, and both calls at the tolerances of fit."""
    noisy, filters = add_noise(clean, 1, 0), model.components_
    start = Model(filters[:, None, None], np.ones(len(filters)), L1, model.smoothing)
    parameters, pool = Parameters(start, {"filters": Plain()}), ThreadPoolExecutor(2)

    def ours(
        inner_tol: float = model.inner_tol, adjoint: tuple = ADAM_ADJOINT
    ) -> np.ndarray:
        seen = [observe(f[None, None, None], np.ones(1)) for f in noisy]
        pairs = [Pair(own, g - own.offsets) for own, g in zip(seen, clean, strict=True)]
        stops = (Stopping(inner_tol, 5000), Stopping(*adjoint))
        return Objective(parameters, 1, *stops, pool.map)(
            parameters.initial, pairs
        ).gradient

    exact, peer = (
        ours(1e-5, (1e-4, 5000)),
        TorchModel(filters, model.smoothing, clean.shape[1:]),
    )
    f, g = (torch.tensor(x[:, None], dtype=torch.float32) for x in (noisy, clean))

    def theirs() -> torch.Tensor:
        return peer.hypergradient(peer.solve(f, model.inner_tol), g, *ADAM_ADJOINT).ravel()

    return exact, distance(exact, 0), ours, theirs


def _transforms(model: AnalysisOperatorLearner, image: np.ndarray) -> tuple:
    """Return the exact result, the noise level, and both calls at the default tolerance."""
    level, tol = model.noise_level_, model.inner_tol
    exact = copy(model).set_params(inner_tol=tol / 30).transform(image)
    peer = TorchModel(model.components_, model.smoothing, image.shape)
    f = torch.tensor(image[None, None] / level, dtype=torch.float32)
    return (
        exact,
        level,
        partial(model.transform, image),
        lambda: level * peer.solve(f, tol)[0, 0],
    )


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
    equal, default = (
        median_time(chambolle, n_iter, repeats=3),
        median_time(loose, repeats=3),
    )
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


RATIOS = [kernels, pytorch, learning, total_variation, scaling, start_up]
