"""Writing and reading a model file."""

import json
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array
from ..model.model import Model
from .archive import DAMAGE, PathLike, decode, encode, write_archive
from .fields import from_fields, to_fields
from .migrations import MIGRATIONS

FORMAT, VERSION = "sklearn_bilevel", 5
SECTIONS = ("params", "model", "fitted")
# The fitted attributes that tell of the last fit, and are no part of its model.
HISTORY = ("loss_curve_", "n_iter_", "n_features_in_", "feature_names_in_")


class Saved(NamedTuple):
    """All that a file holds."""

    class_name: str
    params: dict[str, Any]
    model: Model
    history: dict[str, Any]


def write_file(path: PathLike, saved: Saved) -> None:
    """Write a file of the current version."""
    arrays: dict[str, Array] = {}
    header: dict[str, Any] = {
        "format": FORMAT,
        "version": VERSION,
        "class": saved.class_name,
    }
    contents = (saved.params, to_fields(saved.model), saved.history)
    for section, values in zip(SECTIONS, contents, strict=True):
        header[section] = {
            name: encode(name, value, arrays) for name, value in values.items()
        }
    header["shapes"] = {name: array.shape for name, array in arrays.items()}
    write_archive(path, header, arrays)


def read_file(path: PathLike) -> Saved:
    """Read a file of any version so far, running nothing from it."""
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                header = json.loads(archive["header"].item())
                if header["format"] != FORMAT:
                    raise KeyError("format")
                if header["version"] <= VERSION:
                    return _rebuild(header, dict(archive))
        except DAMAGE as error:
            raise damaged(path, error) from error
    raise ValueError(
        f"{path} has format version {header['version']}, which is newer than this "
        f"release's {VERSION}. Upgrade sklearn_bilevel to load it."
    )


def damaged(path: PathLike, error: Exception) -> ValueError:
    """Return the error for a file that cannot be a saved model."""
    return ValueError(
        f"{path} is not a model saved by sklearn_bilevel, or it is truncated or damaged "
        f"({type(error).__name__}: {error})."
    )


def _rebuild(header: dict[str, Any], arrays: dict[str, Array]) -> Saved:
    for name, shape in header.get("shapes", {}).items():
        if arrays[name].shape != tuple(shape):
            raise ValueError(f"{name} has shape {arrays[name].shape}, not {tuple(shape)}")
    sections = {
        section: {name: decode(value, arrays) for name, value in header[section].items()}
        for section in SECTIONS
        if section in header
    }
    for version in range(header["version"], VERSION):
        sections = MIGRATIONS[version](sections)
    model = from_fields(sections["model"], header["class"])
    history = {
        name: sections["fitted"][name] for name in HISTORY if name in sections["fitted"]
    }
    return Saved(header["class"], sections["params"], model, history)
