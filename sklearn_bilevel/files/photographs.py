"""PNG and JPEG files, which hold one plane and are read whole."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps

from .arrays import Picture

# The result is smooth, so this costs few bytes. Lower settings would add noise again.
JPEG_OPTIONS: dict[str, Any] = {"quality": 97, "subsampling": 0}
PHOTOMETRICS = {"RGB": "rgb", "RGBA": "rgb", "CMYK": "separated"}  # all others are grey
TURNED = (5, 6, 7, 8)  # EXIF's orientations that swap height and width


@contextmanager
def open_photograph(path: Path) -> Iterator[list[Picture]]:
    """Yield the image upright, and with a palette's colours in place of its indices."""
    with Image.open(path) as file:
        if file.format == "PNG" and getattr(file, "n_frames", 1) > 1:
            raise ValueError("It is animated. Convert it to a TIFF stack.")
        # Pillow would drop the lower byte without a word.
        if ";16" in str(file.tile[0][3]) and file.mode != "I;16":
            raise ValueError("It has 16 bits in colour or with alpha. Convert it to TIFF.")
        if file.mode == "1":
            raise ValueError("It has one bit a pixel, and so no noise to remove.")
        resolution = file.info.get("dpi")
        if resolution and file.getexif().get(ExifTags.Base.Orientation) in TURNED:
            resolution = resolution[::-1]
        image = ImageOps.exif_transpose(file)
    if image.has_transparency_data and image.mode in ("P", "L", "RGB"):
        image = image.convert("LA" if image.mode == "L" else "RGBA")
    elif image.mode == "P":
        image = image.convert("RGB")
    pixels = np.asarray(image)
    picture = Picture(
        pixels,
        "YXS"[: pixels.ndim],
        PHOTOMETRICS.get(image.mode, "minisblack"),
        image.info.get("icc_profile"),
        resolution and (float(resolution[0]), float(resolution[1])),
        for_pillow={"exif": image.getexif()} if image.getexif() else {},
    )
    yield [picture]


@contextmanager
def create_photograph(
    path: Path, pictures: Sequence[Picture], dtypes: Sequence[np.dtype]
) -> Iterator[list[Any]]:
    """Yield an empty array like the picture's, and write it once that has been filled."""
    picture, dtype, is_png = pictures[0], dtypes[0], path.suffix.lower() == ".png"
    mode = _mode(picture, dtype) if len(pictures) == 1 else ""
    if mode not in (("L", "I;16", "LA", "RGB", "RGBA") if is_png else ("L", "RGB", "CMYK")):
        raise ValueError(
            f"A {path.suffix} file cannot hold {dtype} of shape {picture.pixels.shape}, "
            f"as {picture.photometric}. Write a .tif."
        )
    pixels = np.empty(picture.pixels.shape, dtype.newbyteorder("<"))
    yield [pixels]
    if picture.axes == "SYX":
        pixels = np.moveaxis(pixels, 0, 2)
    options = picture.for_pillow | ({} if is_png else JPEG_OPTIONS)
    if picture.resolution:
        options["dpi"] = picture.resolution
    image = Image.frombytes(mode, pixels.shape[1::-1], pixels.tobytes())
    image.save(path, icc_profile=picture.profile, **options)


def _mode(picture: Picture, dtype: np.dtype) -> str:
    sizes = dict(zip(picture.axes, picture.pixels.shape, strict=True))
    if picture.axes not in ("YX", "YXS", "SYX"):
        return ""
    modes = {
        ("minisblack", 1, "uint8"): "L",
        ("minisblack", 1, "uint16"): "I;16",
        ("minisblack", 2, "uint8"): "LA",
        ("rgb", 3, "uint8"): "RGB",
        ("rgb", 4, "uint8"): "RGBA",
        ("separated", 4, "uint8"): "CMYK",
    }
    return modes.get((picture.photometric, sizes.get("S", 1), dtype.name), "")
