"""Training pairs: patches in units of the noise level, cut from the user's images."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import starmap
from typing import Any

import numpy as np

from .._typing import Array
from ..images.arrays import rms
from ..images.holes import filled
from ..images.survey import survey
from ..images.windows import PATCH_SIDE, Window, blurred, choose_patches, read, stackable
from ..model.model import Model
from ..model.observation import RESOLUTION, Observation, observe
from ..noise.profile import BRIGHTNESS_BLUR, NoiseProfile

# Without targets, f + αn is paired with f - n/α for fresh noise n. Their two noises are
# independent, so learning is as if from clean targets (Pang et al. 2021, "Recorrupted-
# to-recorrupted"). A smaller α stays nearer the real noise level, with noisier targets.
RECORRUPTION = 0.8

MAX_FULL_BATCH = 2**26  # about 2 GB, with the solutions that start the next iteration
SIDE, VOLUME_SIDE = 48, 16  # of Adam's patches: many small steps beat a few large ones
BATCH_PIXELS = 4 * SIDE**2
BATCH_PATCHES = (4, 16)  # at least, and at most
STACK_VALUES = 32**2  # smaller patches are solved together, to spare Python's overhead
PATCH_REACHES = 5  # a patch's least side, in distances that the filters see
ANISOTROPY = 1.25  # steps down and across that differ more forbid transposing a patch


@dataclass
class Pair:
    """A stack of noisy patches and their targets, with the last solutions to start from."""

    seen: Observation
    target: Array  # NaN where there is none
    x: Array | None = None
    v: Array | None = None


class TrainingSet:
    """Images in their own units and dtypes, of which only the patches are ever copied."""

    def __init__(
        self,
        noisy: Sequence[Array],
        clean: Sequence[Array] | None,
        levels: Array,
        profile: NoiseProfile,
        model: Model,
        rng: np.random.Generator,
        batch_size: int | None = None,
    ) -> None:
        self._noisy, self._clean, self._levels = noisy, clean, levels
        self._profile, self._sensor, self._rng = profile, model.sensor, rng
        areas = np.array([image[0].size for image in noisy]) * levels.any(axis=1)
        self._cumulative_areas = np.cumsum(areas)
        self.n_pixels = int(areas.sum())

        is_volume = any(image.shape[1] > 1 for image in noisy)
        side, guide = (
            VOLUME_SIDE if is_volume else SIDE,
            getattr(model.prior, "guide", None),
        )
        if guide is not None and not is_volume and 3 * guide.reach.max() > SIDE:
            side = PATCH_SIDE  # or the guide would nearly always see a border
        self._side = np.maximum(side, PATCH_REACHES * model.prior.reach)
        self._is_isotropic: bool | None = None  # until a patch asks
        patch = max(np.minimum(x.shape[1:], self._side).prod() for x in noisy)
        self._batch_size = batch_size or np.clip(BATCH_PIXELS // patch, *BATCH_PATCHES)
        self.batch_pixels = int(self._batch_size * patch)

    @property
    def target_variance(self) -> float:
        """The share of the mean squared error that is the targets' own noise."""
        return RECORRUPTION**-2 if self._clean is None else 0.0

    def random_batch(self) -> list[Pair]:
        """Return patches from random places, randomly mirrored and perhaps transposed."""
        pixels = self._rng.integers(self.n_pixels, size=self._batch_size)
        indices, batch = np.searchsorted(self._cumulative_areas, pixels, side="right"), []
        for index in indices:
            shape = np.array(self._noisy[index].shape[1:])
            size = np.minimum(shape, self._side)
            corner = self._rng.integers(shape - size + 1)
            patches = self._read(index, tuple(map(slice, corner, corner + size)))
            *mirror, transpose = self._rng.integers(2, size=4)
            patches = np.flip(patches, tuple(2 + np.flatnonzero(mirror)))
            if transpose and size[1] == size[2] and self._may_transpose():
                patches = patches.swapaxes(3, 4)
            batch.append(patches)
        return self._pairs(batch, indices)

    def tiles(self, limit: int | None = None) -> list[Pair]:
        """Return tiles that cover all the images, or ``limit`` of them at random."""
        if limit is None and sum(image.size for image in self._noisy) > MAX_FULL_BATCH:
            raise ValueError(
                f"solver='lbfgs' holds all the data in memory, up to {MAX_FULL_BATCH} "
                "values. Pass fewer images, or use solver='adam'."
            )
        chosen = choose_patches(self._noisy, limit)
        return self._pairs(list(starmap(self._read, chosen)), [k for k, _ in chosen])

    def _may_transpose(self) -> bool:
        # Not a cached_property: in Python 3.11 that holds a lock, which a fork can copy.
        if self._is_isotropic is None:
            self._is_isotropic = _is_isotropic(survey(self._noisy))
        return self._is_isotropic

    def _read(self, index: int, window: Window) -> Array:
        """Return a noisy patch, stacked with its target if it has one."""
        sources = [self._noisy] if self._clean is None else [self._noisy, self._clean]
        return np.stack([read(images[index], window) for images in sources])

    def _pairs(self, patches: list[Array], indices: Any) -> list[Pair]:
        """Prepare patches of the images with these indices."""
        runs = stackable([patch[0] for patch in patches], STACK_VALUES)
        return [self._pair(np.array(patches[k]), self._levels[indices[k]]) for k in runs]

    def _pair(self, patches: Array, levels: Array) -> Pair:
        noisy, target = patches[:, 0], patches[:, -1]
        if self._clean is None:
            noise = self._rng.standard_normal(noisy.shape) * levels[..., None, None, None]
            noise *= self._profile.relative_noise(filled(noisy))
            noisy, target = noisy + RECORRUPTION * noise, noisy - noise / RECORRUPTION
            levels = levels * np.hypot(1, RECORRUPTION)
        seen = observe(noisy, levels, self._sensor)
        target = (target - seen.offsets) / seen.units
        target[np.isnan(noisy).all(axis=(2, 3, 4))] = np.nan  # nothing to predict it from
        target[np.abs(target) > 1 / RESOLUTION] = np.nan  # a value that stands for none
        if seen.outliers is not None:
            target[seen.outliers] = np.nan
        return Pair(seen, target)


def _is_isotropic(patches: list[Array]) -> bool:
    """Tell whether rows and columns are alike, in the noise and in the scenes."""
    for view in (patches, [blurred(patch, BRIGHTNESS_BLUR) for patch in patches]):
        down, across = (
            rms(np.concatenate([np.diff(patch, axis=axis) for patch in view], axis=None))
            for axis in (2, 3)
        )
        if max(down, across) > ANISOTROPY * min(down, across):
            return False
    return True
