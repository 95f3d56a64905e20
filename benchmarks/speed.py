"""Speed on one thread: TV against scikit-image, and the kernels against BLAS."""

from functools import partial

import numpy as np
from common import median_time, print_header, print_row
from skimage import data
from skimage.restoration import denoise_tv_chambolle
from threadpoolctl import threadpool_info, threadpool_limits

from sklearn_bilevel import TVDenoiser, add_noise
from sklearn_bilevel.energy import derivatives
from sklearn_bilevel.energy.energy import Energy
from sklearn_bilevel.energy.penalties import SmoothL1

LEVEL, WEIGHT = 25, 18


def compare_tv(name: str, clean: np.ndarray) -> None:
    image = add_noise(clean, LEVEL, 0)
    model = TVDenoiser(WEIGHT, spatial_ndim=image.ndim, inner_tol=1e-3).fit([image])
    exact = model.transform(image)
    model.set_params(inner_tol=TVDenoiser().inner_tol)

    def distance(restored: np.ndarray) -> float:
        return float(np.sqrt(np.mean((restored - exact) ** 2)))

    def chambolle(n_iter: int) -> np.ndarray:
        return denoise_tv_chambolle(image, WEIGHT, eps=0, max_num_iter=n_iter)

    # The most iterations found that still leave scikit-image no nearer than we are.
    ours, n_iter = distance(model.transform(image)), 20
    while (ratio := distance(chambolle(n_iter + 5)) / ours) > 1:
        n_iter = max(n_iter + 5, int(n_iter * ratio**0.5))
    seconds = median_time(model.transform, image)
    equal = median_time(chambolle, n_iter, repeats=3)
    loose = partial(denoise_tv_chambolle, image, WEIGHT)
    cells = [equal / seconds, distance(loose()), median_time(loose, repeats=3) / seconds]
    print_row(name, 1000 * seconds, ours, *cells)


def compare_kernels() -> None:
    rng = np.random.default_rng(0)
    matrix = rng.random((2048, 2048), np.float32)
    peak = 2 * 2048**3 / median_time(np.matmul, matrix, matrix) / 1e9
    kernel = {pool.get("architecture") for pool in threadpool_info()} - {None}
    print(f"\nfloat32 matrix product: {peak:.0f} GFLOP/s with BLAS kernels {kernel}")
    print_header("filters", "image", "gradient, GFLOP/s", "share of the matrix product")
    for size in (7, 9):
        filters = 0.01 * rng.normal(size=(48, 1, 1, size, size))
        for shape in [(48, 48), (321, 481), (1024, 1024)]:
            x = rng.standard_normal((1, 1, *shape), np.float32)
            energy = Energy(filters, np.ones(48), SmoothL1, 0.01).compiled_for(x)
            out, workspace = np.empty(x.size, x.dtype), derivatives.new_workspace(energy)
            arguments = (energy, x.ravel(), x.ravel(), out[:0], out, workspace)
            seconds = median_time(derivatives.gradient, *arguments, repeats=21)
            rate = 4 * filters.size * x.size / seconds / 1e9
            image = "×".join(map(str, shape))
            print_row(f"48 of {size}×{size}", image, round(rate), f"{rate / peak:.0%}")


if __name__ == "__main__":
    with threadpool_limits(1):
        print_header(
            "image",
            "ms",
            "distance",
            "× at equal distance",
            "its default's distance",
            "× its default",
        )
        compare_tv("512×512", data.camera())
        compare_tv("512×512, float32", data.camera().astype(np.float32))
        compare_tv("303×384", data.coins())
        compare_tv("64×64", data.camera()[100:164, 200:264])
        compare_kernels()
