"""Keeping compiled code on disk, safely between processes, processors and releases.

numba's own cache watches a function's file but not its helpers'. It also numbers the
entries of a function in one index, which two processes that write at once can mix up for
good. Here each entry is one file, named after everything that its code depends on.
"""

import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import caching

_PACKAGE = Path(__file__).parents[1]
_SOURCES = sorted([*_PACKAGE.glob("kernels/*.py"), *_PACKAGE.glob("solvers/*.py")])
_RELEASE = hashlib.sha256(b"".join(map(Path.read_bytes, _SOURCES))).hexdigest()


def disk_cache(function: Callable[..., Any]) -> Any:
    """Return the cache for a function of this package, if any folder is writable."""
    try:
        return _Cache(function)
    except RuntimeError:
        return caching.NullCache()


class _Cache(caching.FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _Files(self.cache_path, "unused", None)

    def _index_key(self, sig: Any, codegen: Any) -> str:
        name = f"{self._py_func.__module__}.{self._py_func.__qualname__}"
        # The magic tuple holds the processor's features, and so the vectors' width.
        key = (name, sig, codegen.magic_tuple(), _RELEASE, numba.__version__, sys.version)
        digest = hashlib.sha256(repr(key).encode()).hexdigest()
        return f"{self._py_func.__name__}-{digest[:24]}.nbc"


class _Files(caching.IndexDataCacheFile):
    def save(self, key: str, data: Any) -> None:
        self._save_data(key, data)  # atomically

    def load(self, key: str) -> Any:
        try:
            return self._load_data(key)
        except OSError:
            return None
