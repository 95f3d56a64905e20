"""Choosing which channels are denoised together, by which model, and for what noise."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..images.arrays import RGBA
from ..images.survey import survey
from ..images.windows import WHOLE, as_planes, has_two_values, read
from ..model.model import Model
from ..model.restoration import Settings, check_images, noises_of
from ..noise.blind import describe_apart, describe_by_plane, describe_noise
from ..noise.description import Noise
from ..noise.rician import as_rician
from ..noise.structure import RELATION_VALUES, are_related, neighbours_help
from ..pretrained.registry import read_pretrained
from .axes import Axes
from .levels import Given
from .sample import Sample

RGB = slice(0, 3)


class Denoiser(NamedTuple):
    """A fitted model, and how it is applied."""

    model: Model
    settings: Settings


@dataclass(frozen=True)
class Request:
    """What a user asks for."""

    given: Given = None
    is_rician: bool = False
    removes_outliers: bool = False
    n_jobs: int | None = None
    denoiser: Denoiser | None = None  # None chooses among the pretrained ones

    def candidates(self, axes: Axes) -> list[Denoiser]:
        """Return the denoisers that may be used on an array."""
        if self.denoiser is not None:
            return [self.denoiser]
        names = (
            ["gray"] + ["color"] * (axes.shape[-4] > 1) + ["volume"] * axes.has_neighbours
        )
        return list(map(self.pretrained, names))

    def pretrained(self, name: str) -> Denoiser:
        """Return the denoiser of this name, unless the user has chosen one."""
        if self.denoiser is not None:
            return self.denoiser
        saved = read_pretrained(name)
        return Denoiser(saved.model, Settings.of(saved.params | {"n_jobs": self.n_jobs}))

    def describe(self, image: Array, by_plane: bool = False) -> Noise:
        """Find the noise of an image or a volume."""
        noise = describe_by_plane(image) if by_plane else describe_noise([image])
        if self.denoiser is not None and self.denoiser.model.calibration.assumes_white:
            noise = Noise.white(noise.levels)
        return as_rician(noise, image) if self.is_rician else noise


class Part(NamedTuple):
    """Channels that are denoised in one go."""

    group: int
    channels: slice
    model: str | None  # a pretrained one's name; None leaves them as they are
    noise: Noise | None  # None if each image has its own
    is_repeated: bool = False  # whether they seem to be copies of one grey channel


def choose_parts(request: Request, sample: Sample) -> list[Part]:
    """Return parts that cover every channel of a stack."""
    return [
        part
        for group in range(len(sample.planes))
        for part in _parts_of_group(request, sample, group)
    ]


def _parts_of_group(request: Request, sample: Sample, group: int) -> Iterator[Part]:
    channels, first = sample.planes[group], 0
    own_size = request.denoiser and request.denoiser.model.n_channels

    @cache
    def grey(k: int) -> Part:
        own = slice(k, k + 1)
        noise = _shared_noise(request, sample, group, own)
        pairs = [] if own_size else [pair[group, own] for pair in sample.pairs]
        return Part(group, own, "volume" if neighbours_help(pairs) else "gray", noise)

    def colour(own: slice) -> Part:
        return Part(group, own, "color", _shared_noise(request, sample, group, own))

    if own_size and own_size > 1:
        if len(channels) != own_size and (len(channels), own_size) != (RGBA, 3):
            raise ValueError(
                f"It has {len(channels)} channel(s), but the model is for {own_size}."
            )
        yield colour(slice(0, first := own_size))
    elif len(channels) in (3, RGBA) and are_equal(channels[RGB]):
        yield grey(0)._replace(channels=slice(0, first := 3), is_repeated=True)
    elif len(channels) in (3, RGBA) and not own_size:
        # A microscope's channels gain more from their neighbours than from each other.
        is_stack = sample.pairs and "S" not in sample.axes.letters
        if not (is_stack and grey(0).model == "volume"):
            together = colour(RGB)
            if _is_colour(channels[RGB], together.noise):
                yield together
                first = 3
    for k in range(first, len(channels)):
        is_alpha = k + 1 == len(channels) == RGBA and has_two_values(channels[k])
        if is_alpha or (own_size or 1) > 1:
            yield Part(group, slice(k, k + 1), None, None)
        else:
            yield grey(k)


def are_equal(channels: Array) -> bool:
    """Tell whether all of an image's channels hold the same values."""
    one_row = (slice(1), slice(1), slice(None))  # nearly always settles it
    return all(
        np.array_equal(read(channels[0], window), read(other, window), equal_nan=True)
        for window in (one_row, WHOLE)
        for other in channels[1:]
    )


def _shared_noise(request: Request, sample: Sample, group: int, own: slice) -> Noise | None:
    volume = sample.planes[group, own]
    if isinstance(request.given, Noise):
        noise = request.given.of_channels(own)
        return as_rician(noise) if request.is_rician else noise
    if request.given is not None:
        return None
    if request.denoiser is not None:
        model, settings = request.denoiser
        check_images(model, [volume], settings)
        if not settings.estimates_levels(model.calibration):
            return noises_of(model, [volume], settings)[0]
    noise = request.describe(volume)
    if describe_apart(list(as_planes(volume)), noise.evenly()) is not None:
        return None
    return noise.evenly() if sample.is_cropped else noise


def _is_colour(rgb: Array, noise: Noise | None) -> bool:
    noise = noise or describe_noise([rgb])
    patches = survey(list(as_planes(rgb)), RELATION_VALUES)
    return bool(noise.levels.all()) and are_related(patches, noise.evenly())
