"""Making sure that writing a result loses nothing."""

from collections.abc import Iterable
from pathlib import Path


class Outputs:
    """Guards the inputs, the results of this run and, by default, all other files."""

    def __init__(self, inputs: Iterable[Path], overwrite: bool) -> None:
        self._overwrite = overwrite
        self._guarded = {_identity(own): "an input" for own in inputs if own.exists()}

    def prepare(self, path: Path) -> None:
        """Raise unless the path may be written, and make its folder."""
        if path.is_dir():
            raise ValueError(f"{path} is a folder.")
        if path.exists() and (what := self._guarded.get(_identity(path))):
            raise ValueError(f"{path} is {what}, and is never overwritten.")
        if path.exists() and not self._overwrite:
            raise ValueError(f"{path} exists. Pass --overwrite to replace it.")
        path.parent.mkdir(parents=True, exist_ok=True)

    def add(self, path: Path) -> None:
        """Guard a file that has been written."""
        self._guarded[_identity(path)] = "another input's result"


def _identity(path: Path) -> tuple[int, int]:
    """A file is the same under any link, and under any case of its name."""
    status = path.stat()
    return status.st_dev, status.st_ino
