"""TIFF files, with OME's and ImageJ's hyperstacks among them."""

import logging
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from .._typing import Array
from ..images.windows import Window
from .arrays import Picture, RawArray
from .tiff_metadata import kept_metadata

CLASSIC_BYTES = 2**32 - 2**26  # more need BigTIFF, with room left for the tags
PHOTOMETRICS = ("minisblack", "miniswhite", "rgb", "palette", "separated")
PER_INCH: dict[int, float] = {tifffile.RESUNIT.INCH: 1, tifffile.RESUNIT.CENTIMETER: 2.54}


@contextmanager
def open_tiff(path: Path) -> Iterator[list[Picture]]:
    """Yield the images of a file, without its thumbnails."""
    with _raising_damage(), tifffile.TiffFile(path) as file:
        full = [own for own in file.series if not own.keyframe.is_reduced] or file.series
        if not full:
            raise ValueError("It holds no image.")
        yield [_picture(file, path, own) for own in full]


@contextmanager
def create_tiff(
    path: Path, pictures: Sequence[Picture], dtypes: Sequence[np.dtype]
) -> Iterator[list[Any]]:
    """Write an uncompressed file like the pictures', and yield its empty arrays."""
    shapes = [picture.pixels.shape for picture in pictures]
    size = sum(math.prod(a) * b.itemsize for a, b in zip(shapes, dtypes, strict=True))
    kind = pictures[0].for_tiff.get("kind")
    if kind == "imagej" and "S" in pictures[0].axes and dtypes[0] != np.uint8:
        kind = None  # ImageJ has no other colour images
    is_big = size > CLASSIC_BYTES and kind != "imagej"
    arrays = []
    with (
        warnings.catch_warnings(),
        tifffile.TiffWriter(
            path, bigtiff=is_big, imagej=kind == "imagej", ome=kind == "ome"
        ) as writer,
    ):
        # A large file of ImageJ's lists only its first page, as ImageJ's own do.
        warnings.filterwarnings("ignore", ".*truncating ImageJ file")
        for picture, shape, dtype in zip(pictures, shapes, dtypes, strict=True):
            options = _options(picture, dtype)
            place = writer.write(shape=shape, dtype=dtype, returnoffset=True, **options)
            assert place is not None
            arrays.append(RawArray(path, place[0], shape, dtype))
    yield arrays


def _options(picture: Picture, dtype: np.dtype) -> dict[str, Any]:
    options: dict[str, Any] = {
        "photometric": picture.photometric,
        "iccprofile": picture.profile,
        "resolution": picture.resolution,
        **picture.for_tiff,
    }
    options.pop("kind", None)
    options["metadata"] = picture.for_tiff.get("metadata", {}) | {"axes": picture.axes}
    if "S" in picture.axes:
        options["planarconfig"] = "contig" if picture.axes[-1] == "S" else "separate"
    if picture.photometric == "palette" and dtype.kind == "f":
        options |= {"photometric": "minisblack", "colormap": None}
    return options


def _picture(file: tifffile.TiffFile, path: Path, series: Any) -> Picture:
    page = series.keyframe
    photometric = tifffile.PHOTOMETRIC(page.photometric).name.lower()
    if photometric == "ycbcr" and page.compression == tifffile.COMPRESSION.JPEG:
        photometric = "rgb"  # as which it is decoded
    if photometric not in PHOTOMETRICS:
        raise ValueError(f"Its pixels are {photometric}. Convert it to grey or RGB.")
    if photometric == "palette" and not (file.is_imagej or _is_ramp(page.colormap)):
        raise ValueError("Its pixels are indices into a palette. Convert it to RGB.")
    if series.dtype == bool:
        raise ValueError("It has one bit a pixel, and so no noise to remove.")

    pixels: RawArray | _Pages
    if series.dataoffset is not None and not series.is_multifile and not series.transform:
        if series.dataoffset + series.nbytes > path.stat().st_size:
            raise ValueError("It is truncated.")
        dtype = series.dtype.newbyteorder(file.byteorder)
        pixels = RawArray(path, series.dataoffset, series.shape, dtype)
    else:
        pixels = _Pages(series)
    resolution = None
    if "XResolution" in page.tags and (factor := PER_INCH.get(page.resolutionunit)):
        resolution = (factor * page.resolution[0], factor * page.resolution[1])
    kept = kept_metadata(file, series)
    return Picture(pixels, series.axes, photometric, page.iccprofile, resolution, kept)


def _is_ramp(colours: Array) -> bool:
    """Tell whether a palette only tints brightness, as a microscope's do."""
    steps = np.diff(colours.astype(int))
    return bool(np.all(steps >= 0) or np.all(steps <= 0))


class _Pages:
    """A series as an array, whose pages are decoded as they are read."""

    def __init__(self, series: Any) -> None:
        self._series, self.shape, self.dtype = series, series.shape, series.dtype
        sizes = [math.prod(self.shape[k:]) for k in range(len(self.shape))]
        self._n_outer = sizes.index(series.keyframe.size)
        if len(series) != math.prod(self.shape[: self._n_outer]) or None in series:
            raise ValueError("Some of its planes are missing, or in a file that is.")

    def __getitem__(self, key: Window) -> Array:
        outer, inner = self.shape[: self._n_outer], self.shape[self._n_outer :]
        numbers = np.arange(len(self._series)).reshape(outer)[key[: len(outer)]]
        out = np.empty(np.broadcast_to(0, self.shape)[key].shape, self.dtype)
        for index, number in np.ndenumerate(numbers):
            page = self._series.asarray(key=int(number)).reshape(inner)
            out[index] = page[key[len(outer) :]]
        return out


class _Damage(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        # Other warnings are about tags that hold no pixels.
        if record.levelno >= logging.ERROR or "corrupted file" in message:
            raise ValueError(f"It is truncated or damaged: {message}")


@contextmanager
def _raising_damage() -> Iterator[None]:
    """tifffile only logs that it cannot find some pages, and goes on without them."""
    handler = _Damage()
    tifffile.logger().addHandler(handler)
    try:
        yield
    finally:
        tifffile.logger().removeHandler(handler)
