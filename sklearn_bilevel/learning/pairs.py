"""Training pairs: patches in units of the noise level, cut from the user's images."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, starmap
from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..images.arrays import rms
from ..images.holes import filled
from ..images.outliers import without_outliers
from ..images.survey import survey
from ..images.windows import PATCH_SIDE, Window, blurred, choose_patches, read, stackable
from ..model.model import Model
from ..model.observation import RESOLUTION, Observation
from ..noise.brightness import BRIGHTNESS_BLUR
from ..noise.description import Noise
from ..pairs.targets import Targets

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
    emphasis: Array | float = 1.0  # a factor on each pixel's squared error
    restored: Array | None = None  # the last result


class _Patch(NamedTuple):
    images: Array  # the noisy one, and its target if it has one
    noise: Noise


class TrainingSet:
    """Images in their own units and dtypes, of which only the patches are ever copied."""

    def __init__(
        self,
        noisy: Sequence[Array],
        targets: Targets | None,
        noises: Sequence[Noise],
        model: Model,
        rng: np.random.Generator,
        batch_size: int | None = None,
    ) -> None:
        self._noisy, self._targets, self._noises = noisy, targets, noises
        self._model, self._rng = model, rng
        areas = [x[0].size * own.levels.any() for x, own in zip(noisy, noises, strict=True)]
        self._cumulative_areas = np.cumsum(areas)
        self.n_pixels = int(self._cumulative_areas[-1])

        is_volume, guide = any(image.shape[1] > 1 for image in noisy), model.guide
        side = VOLUME_SIDE if is_volume else SIDE
        if guide is not None and not is_volume and 3 * guide.reach.max() > SIDE:
            side = PATCH_SIDE  # or the guide would nearly always see a border
        self._side = np.maximum(side, PATCH_REACHES * model.prior.reach)
        patch = max(np.minimum(x.shape[1:], self._side).prod() for x in noisy)
        self._batch_size = batch_size or np.clip(BATCH_PIXELS // patch, *BATCH_PATCHES)
        self.batch_pixels = int(self._batch_size * patch)

    @property
    def target_variance(self) -> float:
        """The share of the mean squared error that is the targets' own noise."""
        return RECORRUPTION**-2 if self._targets is None else 0.0

    def random_batch(self) -> list[Pair]:
        """Return random patches, mirrored and transposed as far as the noise allows."""
        pixels, batch = self._rng.integers(self.n_pixels, size=self._batch_size), []
        for index in np.searchsorted(self._cumulative_areas, pixels, side="right").tolist():
            shape = np.array(self._noisy[index].shape[1:])
            size = np.minimum(shape, self._side)
            corner = self._rng.integers(shape - size + 1)
            images, noise = self._read(
                index, tuple(map(slice, corner, corner + size, strict=True))
            )
            *mirror, transpose = self._rng.integers(2, size=4)
            if noise.is_slanted:  # only a half turn leaves its direction
                mirror[2], transpose = mirror[1], False
            axes = tuple((np.flatnonzero(mirror) - 3).tolist())
            images, field = np.flip(images, axes), np.flip(noise.field, axes)
            if transpose and size[1] == size[2] and self._may_transpose:
                images, field = images.swapaxes(-2, -1), field.swapaxes(-2, -1)
            batch.append(
                _Patch(images, replace(noise, field=field) if field[0].size > 1 else noise)
            )
        return self._pairs(batch)

    def tiles(self, limit: int | None = None) -> list[Pair]:
        """Return tiles that cover all the images, or ``limit`` of them at random."""
        if limit is None and sum(image.size for image in self._noisy) > MAX_FULL_BATCH:
            raise ValueError(
                f"solver='lbfgs' holds all the data in memory, up to {MAX_FULL_BATCH} "
                "values. Pass fewer images, or use solver='adam'."
            )
        return self._pairs(list(starmap(self._read, choose_patches(self._noisy, limit))))

    @cached_property
    def _may_transpose(self) -> bool:
        return _is_isotropic(survey(self._noisy))

    def _read(self, index: int, window: Window) -> _Patch:
        images = [read(self._noisy[index], window)]
        if self._targets is not None:
            images.append(self._targets.read(index, window))
        noise = self._noises[index].within(window, self._noisy[index].shape[1:])
        return _Patch(np.array(images), noise)

    def _pairs(self, patches: list[_Patch]) -> list[Pair]:
        pairs = []
        for noise, group in groupby(patches, lambda patch: patch.noise):
            images = [patch.images for patch in group]
            runs = stackable([own[0] for own in images], STACK_VALUES)
            pairs += [self._pair(np.array(images[run]), noise) for run in runs]
        return pairs

    def _pair(self, patches: Array, noise: Noise) -> Pair:
        noisy, target = patches[:, 0], patches[:, -1]
        largest = (noise.levels * noise.spreads.max(axis=1) * noise.field.max())[
            :, None, None, None
        ]
        with np.errstate(over="ignore"):
            suspects = noisy if self._targets is None else noisy - target
        if (outliers := without_outliers(suspects, largest)[1]) is not None:
            noisy = without_outliers(noisy, largest)[0]
            target = np.where(outliers, np.nan, target)
        if self._targets is None:
            fresh = noise.correlate(self._rng.standard_normal(noisy.shape), 0.5)
            fresh *= noise.deviations(filled(noisy))
            noisy, target = noisy + RECORRUPTION * fresh, target - fresh / RECORRUPTION
            noise = replace(noise, levels=noise.levels * np.hypot(1, RECORRUPTION))
        seen = self._model.observe(noisy, noise)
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
