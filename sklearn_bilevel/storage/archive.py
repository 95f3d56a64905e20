"""A ``.npz`` archive of plain arrays, whose entry ``header`` is JSON and refers to them.

Where a value is not one of JSON's, the header holds ``{kind: content}`` instead.
"""

import json
import os
import shutil
import sys
import tempfile
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from .._typing import Array
from ..operators import Blur, Downsample, FourierSampling, Radon

type PathLike = str | os.PathLike[str]

# Each operator's fields in a file, in the order of its constructor.
OPERATORS: dict[type, tuple[str, ...]] = {
    Blur: ("image_shape", "psf", "boundary", "channel_axis"),
    Downsample: ("image_shape", "factor", "psf"),
    FourierSampling: ("mask", "centered", "sensitivities"),
    Radon: ("image_shape", "angles"),
}

# What reading a file that is foreign, truncated or damaged can raise.
DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    tokenize.TokenError,  # NumPy parses an array's header as Python
    SyntaxError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


def write_archive(path: PathLike, header: dict[str, Any], arrays: dict[str, Any]) -> None:
    """Write an archive; the path holds the old file or the whole new one."""
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez_compressed(file, header=json.dumps(header), **arrays)


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a draft that takes the path's place, and its permissions, if all goes well."""
    path = Path(path).resolve()
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        if path.exists():
            if sys.platform != "win32":
                for owner in ((-1, path.stat().st_gid), (path.stat().st_uid, -1)):
                    with suppress(PermissionError):  # only root may give a file away
                        os.chown(draft, *owner)
            shutil.copymode(path, draft)
        draft.replace(path)


def encode(name: str, value: Any, arrays: dict[str, Array]) -> Any:
    """Return a value as JSON, and add its arrays to ``arrays`` under its name."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, bool | int | float | str | None):
        return value
    if isinstance(value, list | tuple):
        items = [encode(f"{name}.{k}", item, arrays) for k, item in enumerate(value)]
        return {"list" if isinstance(value, list) else "tuple": items}
    if value is np.random:  # scikit-learn takes None for the same generator
        return None
    if isinstance(value, np.random.RandomState):
        return {"random_state": encode(name, value.get_state(), arrays)}
    if (kind := type(value)) in OPERATORS:
        fields = [getattr(value, own) for own in OPERATORS[kind]]
        return {"operator": encode(name, [kind.__name__, *fields], arrays)}
    array = np.asarray(value)
    if array.dtype != object:
        arrays[name] = array
        return {"array": name}
    if array.ndim == 0:
        raise TypeError(
            f"A model file holds no code, so not the {type(value).__name__} in {name}. "
            "Use pickle."
        )
    return {"objects": encode(name, array.tolist(), arrays)}


def decode(value: Any, arrays: Any) -> Any:
    """Undo `encode`."""
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    match kind:
        case "array":
            return arrays[content]
        case "list":
            return [decode(item, arrays) for item in content]
        case "tuple":
            return tuple(decode(item, arrays) for item in content)
        case "objects":
            return np.array(decode(content, arrays), object)
        case "random_state":
            state = np.random.RandomState()
            state.set_state(decode(content, arrays))
            return state
        case "operator":
            name, *fields = decode(content, arrays)
            return {own.__name__: own for own in OPERATORS}[name](*fields)
        case "sensor" | "guide":  # versions 1 and 2 held their fields in a tuple
            return decode(content, arrays)
    raise KeyError(kind)
