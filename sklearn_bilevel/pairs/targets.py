"""Targets that are read on the scale and the grid of their noisy images."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..images.survey import survey_places, without_fill_values
from ..images.windows import WHOLE, Window, read, stacked, value_range


class Alignment(NamedTuple):
    """``noisy(x) ≈ gains * target(x + shift) + offsets``; the last two by channel."""

    gains: Array
    offsets: Array
    shift: Array = np.zeros(3)

    def read(self, target: Array, window: Window = WHOLE) -> Array:
        """Return a window of the aligned target, with NaN where it has no pixel."""
        own = shifted(target, window, self.shift)
        return self.gains[:, None, None, None] * own + self.offsets[:, None, None, None]


@dataclass(frozen=True)
class Targets:
    """The user's own arrays, of which only the windows that are read are ever copied."""

    images: Sequence[Array]
    alignments: dict[int, Alignment] = field(default_factory=dict)  # of those that need one

    def read(self, index: int, window: Window = WHOLE) -> Array:
        """Return a float64 window of one target, with NaN where there is none."""
        if index in self.alignments:
            return self.alignments[index].read(self.images[index], window)
        return read(self.images[index], window)

    def stack(self, run: slice) -> Array:
        """Return some whole targets of one shape."""
        if not self.alignments:
            return read(stacked(self.images[run]))
        return np.array(list(map(self.read, range(len(self.images))[run])))

    def survey(self) -> list[Array]:
        """Return the patches that match a survey of the noisy images."""
        return without_fill_values(
            [self.read(*place) for place in survey_places(self.images)]
        )

    def value_range(self, limit: int | None = None) -> float:
        """Return the distance from the lowest value to the highest, in the first few."""
        images = self.images[:limit]
        if not self.alignments:
            return value_range(images)
        ends = [np.nanquantile(self.read(k), (0, 1)) for k in range(len(images))]
        return float(np.ptp(ends))


def shifted(image: Array, window: Window, shift: Array) -> Array:
    """Read a window at ``x + shift``, by cubic interpolation between pixels."""
    wanted, taps = [], []
    for part, size, step in zip(window, image.shape[1:], shift, strict=True):
        start, stop, _ = part.indices(size)
        whole, fraction = int(np.floor(step)), step % 1
        taps.append(_cubic(fraction) if fraction else np.ones(1))
        first = start + whole - (fraction > 0)
        wanted.append((first, first + stop - start + len(taps[-1]) - 1))
    inside = [
        np.clip(ends, 0, size) for ends, size in zip(wanted, image.shape[1:], strict=True)
    ]
    result = np.full((len(image), *(last - first for first, last in wanted)), np.nan)
    places = (slice(*(own - ends[0])) for own, ends in zip(inside, wanted, strict=True))
    result[:, *places] = read(image, tuple(slice(*own) for own in inside))
    for axis, own in enumerate(taps, 1):
        if len(own) > 1:
            result = np.lib.stride_tricks.sliding_window_view(result, len(own), axis) @ own
    return result


def _cubic(t: float) -> Array:
    """Return the weights of Keys' interpolation, for the pixels at -1, 0, 1 and 2."""
    return (
        np.array([[0, -1, 2, -1], [2, 0, -5, 3], [0, 1, 4, -3], [0, 0, -1, 1]])
        @ t ** np.arange(4)
        / 2
    )
