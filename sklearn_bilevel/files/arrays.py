"""Arrays that are read and written by slices, and need not be in memory."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from .._typing import Array, Shape
from ..images.windows import Window


@dataclass
class Picture:
    """One image or stack of a file, with what is to be kept of its metadata."""

    pixels: Any  # has a shape and a dtype, and is read by a tuple of slices
    axes: str
    photometric: str  # by TIFF's names, in lower case
    profile: bytes | None = None  # of its colours
    resolution: tuple[float, float] | None = None  # pixels an inch, across and down
    # Options that only a writer of the same format takes.
    for_tiff: dict[str, Any] = field(default_factory=dict)
    for_pillow: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class RawArray:
    """An array that lies in a file as it is.

    It is mapped anew for each access, as the pages of a lasting map would fill the memory.
    """

    path: Path
    offset: int
    shape: Shape
    dtype: np.dtype

    def mapped(self, mode: Any = "r") -> np.memmap:
        """Return a map of the whole array."""
        return np.memmap(self.path, self.dtype, mode, self.offset, self.shape)

    def __getitem__(self, key: Window) -> Array:
        return np.array(self.mapped()[key])

    def __setitem__(self, key: Window, values: Array) -> None:
        self.mapped("r+")[key] = values


@dataclass(frozen=True)
class Rounding:
    """Writes floats to an array of any dtype: to integers, rounded and clipped."""

    target: Any

    def __setitem__(self, key: Window, values: Array) -> None:
        if self.target.dtype.kind in "iu":
            limits = np.iinfo(self.target.dtype)
            # The greatest integer of 64 bits would round up, and wrap.
            highest = limits.max if limits.bits < 64 else np.nextafter(limits.max, 0)
            values = np.rint(values, dtype=np.float64).clip(limits.min, highest)
        self.target[key] = values
