"""Training pairs: patches in units of the noise level, cut from the user's images."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np

from .._typing import Array

# Without targets, f + αn is paired with f - n/α for fresh noise n. Their two noises are
# independent, so learning is as if from clean targets (Pang et al. 2021, "Recorrupted-
# to-recorrupted"). A smaller α stays nearer the real noise level, with noisier targets.
RECORRUPTION = 0.8

BATCH_PATCHES = 4
MAX_BATCH_PATCHES = 16  # of images that are smaller than a patch


@dataclass
class Pair:
    """A noisy patch and its target, with the last solutions, to start the next from."""

    noisy: Array
    target: Array
    x: Array | None = None
    v: Array | None = None


class TrainingSet:
    """Images in their own units and dtypes, of which only the patches are ever copied."""

    def __init__(
        self,
        noisy: Sequence[Array],
        clean: Sequence[Array] | None,
        noise_levels: Array,
        rng: np.random.Generator,
    ) -> None:
        self._noisy, self._clean, self._levels, self._rng = noisy, clean, noise_levels, rng
        areas = np.array([image[0].size for image in noisy]) * (noise_levels > 0)
        self._cumulative_areas = np.cumsum(areas)
        self.n_pixels = int(areas.sum())

        is_flat = all(image.shape[1] == 1 for image in noisy)
        self._patch_side, self._tile_side = (48, 64) if is_flat else (16, 24)
        full_patch = self._patch_side ** (2 if is_flat else 3)
        patch = max(np.minimum(x.shape[1:], self._patch_side).prod() for x in noisy)
        self._batch_size = min(BATCH_PATCHES * full_patch // patch, MAX_BATCH_PATCHES)
        self.batch_pixels = int(self._batch_size * patch)

    @property
    def target_variance(self) -> float:
        """The share of the mean squared error that is the targets' own noise."""
        return RECORRUPTION**-2 if self._clean is None else 0.0

    def random_batch(self) -> list[Pair]:
        """Return patches from random places, randomly mirrored."""
        pixels = self._rng.integers(self.n_pixels, size=self._batch_size)
        batch = []
        for index in np.searchsorted(self._cumulative_areas, pixels, side="right"):
            shape = np.array(self._noisy[index].shape[1:])
            size = np.minimum(shape, self._patch_side)
            corner = self._rng.integers(shape - size + 1)
            mirrored = tuple(1 + np.flatnonzero(self._rng.integers(2, size=3)))
            window = tuple(map(slice, corner, corner + size))
            batch.append(self._cut(index, window, mirrored))
        return batch

    def tiles(self, limit: int | None = None) -> list[Pair]:
        """Return tiles that cover all the images, or ``limit`` of them at random."""
        windows = [
            (index, window)
            for index in np.flatnonzero(self._levels)
            for window in product(*map(self._stretches, self._noisy[index].shape[1:]))
        ]
        chosen = np.sort(self._rng.permutation(len(windows))[:limit])
        return [self._cut(*windows[k]) for k in chosen]

    def _stretches(self, length: int) -> list[slice]:
        count = -(-length // self._tile_side)
        return [slice(*ends) for ends in pairwise(np.arange(count + 1) * length // count)]

    def _cut(
        self, index: int, window: tuple[slice, ...], mirrored: tuple[int, ...] = ()
    ) -> Pair:
        def read(images: Sequence[Array]) -> Array:
            patch = images[index][(slice(None), *window)]
            return np.flip(patch, mirrored).astype(np.float64, order="C")

        noisy, level = read(self._noisy), self._levels[index]
        offset = noisy.mean(axis=(1, 2, 3), keepdims=True)
        noisy = (noisy - offset) / level
        if self._clean is not None:
            return Pair(noisy, (read(self._clean) - offset) / level)
        noise, unit = self._rng.standard_normal(noisy.shape), np.hypot(1, RECORRUPTION)
        return Pair(
            (noisy + RECORRUPTION * noise) / unit, (noisy - noise / RECORRUPTION) / unit
        )
