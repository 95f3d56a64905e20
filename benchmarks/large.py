"""Memory, time and seams on very large inputs."""

import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
from common import print_header, print_row, scene, traced
from skimage import data

from sklearn_bilevel import (
    AnalysisOperatorLearner,
    SynthesisDictionaryLearner,
    TVDenoiser,
    add_noise,
)
from sklearn_bilevel.images import tiles

LEVEL = 25
MODELS = {
    "TV": lambda **params: TVDenoiser(**params),
    "ℓ1": lambda **params: AnalysisOperatorLearner(max_time=8, **params),
    "log": lambda **params: AnalysisOperatorLearner(penalty="log", max_time=8, **params),
    "synthesis": lambda **params: SynthesisDictionaryLearner(max_time=8, **params),
}


def seam_error(model, image: np.ndarray) -> float:
    """Return the RMS difference from an untiled solve in the worst line or plane, in σ."""
    tiled = model.transform(image)
    with mock.patch.object(tiles, "MIN_SIDE_MARGINS", image.size):
        squares = ((model.transform(image) - tiled) / LEVEL) ** 2
    by_axis = [np.moveaxis(squares, axis, 0) for axis in range(image.ndim)]
    return max(np.sqrt(s.reshape(len(s), -1).mean(axis=1).max()) for s in by_axis)


def transforms(ndim: int, small: int, large: int, names: list[str]) -> None:
    clean = [scene((512, 512) if ndim == 2 else (64, 64, 64))]
    print_header(
        "model", "worst seam, σ", f"µs a pixel, side {small}", f"side {large}", "MB"
    )
    for name in names:
        model = MODELS[name](spatial_ndim=ndim, n_jobs=2, random_state=0)
        model.fit(add_noise(clean, LEVEL, 0), clean)
        images = [add_noise(scene((side,) * ndim), LEVEL, 1) for side in (small, large)]
        seam = seam_error(model, images[0])
        (_, few), (memory, many) = (traced(model.transform, image) for image in images)
        rates = [1e6 * few / images[0].size, 1e6 * many / images[1].size]
        print_row(name, f"{seam:.4f}", *rates, memory)


def fits() -> None:
    print_header("memory-mapped 512² pairs", "fit, MB")
    clean = data.camera().astype("f4")
    with tempfile.TemporaryDirectory() as folder:
        for count in (10, 100, 1000):
            stacks = []
            for name, image in (("noisy", add_noise(clean, LEVEL, 0)), ("clean", clean)):
                path = Path(folder, f"{name}{count}.npy")
                np.save(path, np.broadcast_to(image, (count, *image.shape)))
                stacks.append(np.load(path, mmap_mode="r"))
            print_row(count, traced(AnalysisOperatorLearner(max_iter=20).fit, *stacks)[0])


if __name__ == "__main__":
    transforms(2, 1024, 4096, list(MODELS))
    transforms(3, 128, 256, ["TV", "ℓ1"])
    fits()
