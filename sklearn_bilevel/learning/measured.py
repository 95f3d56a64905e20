"""A user's measurements and their clean images, as problems to learn from."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy.cluster.vq import vq

from .._typing import Array
from ..images.arrays import rms
from ..images.holes import filled
from ..images.windows import Window
from ..model.inversion import as_measured, begin, channels_of, usable_noise
from ..noise.description import Noise
from ..noise.functions import as_volume
from ..operators.base import Operator
from ..operators.blur import Blur
from .pairs import Pair
from .stages import Problem, Stages

CROP_SIDES = {2: 96, 3: 24}  # of a blurred image or volume; other operators need it whole
BATCH_PIXELS, BATCH_PROBLEMS = 2**15, (2, 8)  # at least, and at most
KEPT_PROBLEMS = 32  # whose noise and first estimate are not found again
# Clean images must explain the data with a gain this near to 1, or within so many errors.
GAIN_TOLERANCE, SIGNIFICANT = 0.1, 5
# A pair is mixed up if another image leaves this share of its residual, in so many entries.
BETTER_PARTNER, COMPARED_ENTRIES = 0.5, 512


class MeasuredSet:
    """Draws each problem at random, and takes it through its stages."""

    target_variance = 0.0

    def __init__(
        self,
        operator: Operator,
        data: Sequence[Array],
        images: Sequence[Array],
        noise: Noise | None,
        n_stages: int,
        rng: np.random.Generator,
    ) -> None:
        self._operator, self._data, self._images = operator, data, images
        self._given, self._n_stages, self._rng = noise, n_stages, rng
        self._noise = lru_cache(KEPT_PROBLEMS)(self._find_noise)
        self._problem = lru_cache(KEPT_PROBLEMS)(self._pose)
        self._n_channels, *self._shape = channels_of(operator, images[0]).shape
        self._sides = self._shape
        if isinstance(operator, Blur):
            least = np.maximum(
                CROP_SIDES[len(self._shape)], 2 * np.array(operator.psfs.shape[1:])
            )
            self._sides = np.minimum(self._shape, least).tolist()
        size = int(np.clip(BATCH_PIXELS // math.prod(self._sides), *BATCH_PROBLEMS))
        self.n_pixels = n_stages * len(images) * images[0].size
        self.batch_pixels = size * math.prod(self._sides)
        self._stages = Stages(self._draw, size)

    def random_batch(self) -> list[Pair]:
        """Return the next stage of some problems."""
        return self._stages.next_batch()

    def _draw(self) -> Problem:
        room = np.subtract(self._shape, self._sides) + 1
        return self._problem(
            *self._rng.integers([len(self._data), self._n_channels, *room]).tolist()
        )

    def _find_noise(self, index: int, channel: int) -> Noise:
        data = channels_of(self._operator, self._data[index])[channel]
        return usable_noise(self._operator, data, self._given)

    def _pose(self, index: int, channel: int, *corner: int) -> Problem:
        operator, noise = self._operator, self._noise(index, channel)
        data, image = (
            channels_of(operator, own[index])[channel] for own in (self._data, self._images)
        )
        if isinstance(operator, Blur):
            crop: Window = tuple(
                map(slice, corner, np.add(corner, self._sides), strict=True)
            )
            noise = noise.within(
                (slice(None), *crop)[-3:], as_volume(data[None], 0).shape[1:]
            )
            boundary = operator.boundary if self._sides == self._shape else "unknown"
            data, image = data[crop], image[crop]
            operator = Blur(data.shape, operator.psfs[channel], boundary)
        return pose(operator, as_measured(data), as_measured(image), noise, self._n_stages)


def pose(
    operator: Operator, data: Array, image: Array, noise: Noise, n_stages: int
) -> Problem:
    """Return the problem of finding one channel's image from its data."""
    estimate, window = begin(operator, data, noise)
    target = np.full(estimate.measurement.operator.image_shape, np.nan)
    target[window] = image / noise.level
    return Problem(estimate, target.reshape(estimate.image.shape), n_stages)


def measure_level(
    operator: Operator, data: Sequence[Array], images: Sequence[Array]
) -> float:
    """Return the noise's level, and refuse an image that does not explain its data."""
    variances, samples = [], []
    sampled = np.broadcast_to(operator._is_sampled, operator.data_shape)
    compared = np.random.default_rng(0).choice(np.flatnonzero(sampled), COMPARED_ENTRIES)
    for index, (own, image) in enumerate(zip(data, images, strict=True)):
        own, image = as_measured(own), as_measured(image)
        expected = operator.forward(filled(as_volume(image[None], 0)).reshape(image.shape))
        counts = ~np.isnan(own) & sampled
        both = np.array([np.where(counts, own, expected), expected]).reshape(2, -1)
        samples.append(np.ascontiguousarray(both[:, compared]).view(float))
        own, expected = own[counts], expected[counts]
        residual, varying = own - expected, expected - expected.mean()
        variances.append(rms(np.abs(residual)) ** 2 / (1 + operator.is_complex))
        size = np.linalg.norm(varying)
        excess = abs(np.vdot(varying, residual).real)
        if excess > GAIN_TOLERANCE * size**2 + SIGNIFICANT * size * variances[-1] ** 0.5:
            raise ValueError(
                f"Clean image {index} does not explain its measurement: that is "
                f"{np.vdot(varying, own).real / size**2:.2g} times what the operator "
                "gives. Check the pairs' order and units, and the operator."
            )
    _check_partners(*np.swapaxes(samples, 0, 1))
    return float(np.sqrt(np.mean(variances)))


def _check_partners(data: Array, expected: Array) -> None:
    nearest, _ = vq(data - data[0], expected - data[0])
    own, best = (np.linalg.norm(data - x, axis=1) for x in (expected, expected[nearest]))
    for index in np.flatnonzero(best < BETTER_PARTNER * own):
        raise ValueError(
            f"Clean image {index} does not explain its measurement, but image "
            f"{nearest[index]} does. Check the pairs' order."
        )
