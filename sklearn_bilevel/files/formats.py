"""The formats that are read and written, by their files' suffixes."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from .photographs import create_photograph, open_photograph
from .tiff import create_tiff, open_tiff


class Format(NamedTuple):
    """Two context managers: one yields a file's pictures, the other arrays to fill."""

    open: Callable[..., Any]
    create: Callable[..., Any]


TIFF = Format(open_tiff, create_tiff)
PHOTOGRAPH = Format(open_photograph, create_photograph)
FORMATS = dict.fromkeys((".tif", ".tiff", ".btf", ".tf8"), TIFF)
FORMATS |= dict.fromkeys((".png", ".jpg", ".jpeg"), PHOTOGRAPH)


def is_image_name(path: Path) -> bool:
    """Tell whether a path has the suffix of a known format, in either case."""
    return path.suffix.lower() in FORMATS


def format_of(path: Path) -> Format:
    """Return the format that a path's suffix names."""
    if not is_image_name(path):
        raise ValueError(f"Its suffix is none of {', '.join(FORMATS)}.")
    return FORMATS[path.suffix.lower()]


def images_in(path: Path) -> list[Path]:
    """Return the images directly in a folder, but no hidden one; or the path of a file."""
    if not path.is_dir():
        return [path]
    visible = (own for own in sorted(path.iterdir()) if not own.name.startswith("."))
    if not (found := [own for own in visible if is_image_name(own) and not own.is_dir()]):
        raise ValueError(f"{path} holds no file that ends in {', '.join(FORMATS)}.")
    return found
