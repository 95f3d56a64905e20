"""The file format: a ``.npz`` archive of plain arrays, with a JSON header.

The header holds the format's version, the class, and its parameters and fitted attributes.
Where one of those is not a JSON value, it holds ``{kind: content}`` instead.
"""

import dataclasses
import json
import os
import tempfile
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from .._typing import Array
from ..energy.guide import Guide
from ..energy.penalties import Penalty
from ..learning.sensor import Sensor

FORMAT, VERSION = "sklearn_bilevel", 2
PRETRAINED = {  # each model's name, and its class
    "gray": "AnalysisOperatorLearner",
    "gray-fast": "AnalysisOperatorLearner",
    "color": "AnalysisOperatorLearner",
    "paper-analysis": "AnalysisOperatorLearner",
    "paper-synthesis": "SynthesisDictionaryLearner",
}
_RECORDS: dict[str, Any] = {"sensor": Sensor, "guide": Guide}

PathLike = str | os.PathLike[str]


def write_model(model: Any, path: PathLike) -> None:
    """Write a fitted estimator; the path holds the old file or the whole new one."""
    if not type(model).__module__.startswith(f"{FORMAT}."):
        raise TypeError(f"load could not rebuild a {type(model).__name__}. Use pickle.")
    arrays: dict[str, Any] = {}
    fitted = {name: value for name, value in vars(model).items() if name.endswith("_")}
    header = {
        "format": FORMAT,
        "version": VERSION,
        "class": type(model).__name__,
        "params": {name: _encode(v, arrays) for name, v in model.get_params().items()},
        "fitted": {name: _encode(v, arrays) for name, v in fitted.items()},
    }
    path = Path(path).resolve()
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        with draft.open("wb") as file:
            np.savez_compressed(file, header=json.dumps(header), **arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)


def read_model(path: PathLike, classes: dict[str, Any]) -> Any:
    """Rebuild an estimator of one of these classes, running nothing from the file."""
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                header = json.loads(archive["header"].item())
                if header["format"] != FORMAT:
                    raise KeyError("format")
                if header["version"] <= VERSION:
                    params, fitted = (
                        {name: _decode(v, archive) for name, v in header[part].items()}
                        for part in ("params", "fitted")
                    )
                    if header["version"] == 1:
                        fitted = _from_version_1(fitted)
                    model = classes[header["class"]](**params)
                    vars(model).update({n: v for n, v in fitted.items() if n.endswith("_")})
                    return model
        except _DAMAGE as error:
            raise ValueError(
                f"{path} is not a model saved by sklearn_bilevel, or it is truncated or "
                f"damaged ({type(error).__name__}: {error})."
            ) from error
    raise ValueError(
        f"{path} has format version {header['version']}, which is newer than this "
        f"release's {VERSION}. Upgrade sklearn_bilevel to load it."
    )


def _from_version_1(fitted: dict[str, Any]) -> dict[str, Any]:
    return (
        fitted
        | {"noise_varies_": False}
        | ({"guide_": None} if "penalty_" in fitted else {})
    )


def read_pretrained(name: str, kind: type) -> Any:
    """Rebuild a model that comes with the package, as this class."""
    path = Path(__file__).parents[1] / "pretrained" / f"{name}.npz"
    return read_model(path, {PRETRAINED[name]: kind})


_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    AttributeError,
    EOFError,
    KeyError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


def _encode(value: Any, arrays: dict[str, Array]) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, bool | int | float | str | None):
        return value
    if isinstance(value, list | tuple):
        kind = "list" if isinstance(value, list) else "tuple"
        return {kind: [_encode(item, arrays) for item in value]}
    if isinstance(value, Penalty):
        raise TypeError("A model file holds no code, so not your own Penalty. Use pickle.")
    for kind, record in _RECORDS.items():
        if isinstance(value, record):
            return {kind: _encode(dataclasses.astuple(value), arrays)}
    if isinstance(value, np.random.RandomState):
        return {"random_state": _encode(value.get_state(), arrays)}
    array = np.asarray(value)
    if array.dtype == object:
        return {"objects": _encode(array.tolist(), arrays)}
    name = f"array_{len(arrays)}"
    arrays[name] = array
    return {"array": name}


def _decode(value: Any, archive: Any) -> Any:
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    match kind:
        case "array":
            return archive[content]
        case "list" | "tuple":
            items = [_decode(item, archive) for item in content]
            return items if kind == "list" else tuple(items)
        case "objects":
            return np.array(_decode(content, archive), object)
        case "sensor" | "guide":
            return _RECORDS[kind](*_decode(content, archive))
        case "random_state":
            state = np.random.RandomState()
            state.set_state(_decode(content, archive))
            return state
    raise KeyError(kind)
