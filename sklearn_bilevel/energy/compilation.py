"""How every hot loop is compiled, cached and called."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from llvmlite import ir
from numba import extending
from numba.core import cgutils

# These flags let loops vectorise and, unlike fastmath=True, leave NaN detectable.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
    "error_model": "numpy",
    # No reference counts, and so no allocation: callers bring every buffer.
    "_nrt": False,
}

# numba's cache watches a function's own file but not its helpers', so an upgrade could
# run stale code. It names its entries after the function: the name carries this digest.
_SOURCES = b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))
_DIGEST = hashlib.sha256(_SOURCES).hexdigest()[:8]


# An intrinsic is defined with a typing context, and called without.
intrinsic: Any = extending.intrinsic


def _stamped(function: Callable[..., Any]) -> Callable[..., Any]:
    function.__qualname__ = f"{function.__qualname__.removesuffix(_DIGEST)}{_DIGEST}"
    return function


def _can_cache() -> bool:
    """Tell whether numba has a folder to write to; a read-only system may have none."""
    try:
        numba.njit(cache=True)(_can_cache)
    except RuntimeError:
        return False
    return True


_CACHE = _can_cache()


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a serial function that releases the GIL.

    Callers supply the threads: numba's own pools do not survive both a fork and calls
    from several threads.
    """
    return numba.njit(nogil=True, cache=_CACHE, **_OPTIONS)(_stamped(function))


def callback(function: Callable[..., None], *argument_types: Any, cache: bool) -> Any:
    """Compile a function that kernels `call` by its ``address``, while it is kept."""
    signature = numba.void(*argument_types)
    return numba.cfunc(signature, cache=cache and _CACHE, **_OPTIONS)(_stamped(function))


@intrinsic
def call(typing_context: Any, address: Any, arguments: Any) -> Any:
    """Call a `callback` on a tuple of arguments.

    numba's first-class functions do this too, but take 80 µs to pass in from Python.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        unpacked = cgutils.unpack_tuple(builder, values[1])
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in unpacked])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), unpacked)

    return numba.void(address, arguments), generate
