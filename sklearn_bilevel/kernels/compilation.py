"""How every hot loop is compiled and called."""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import extending
from numba.core import ccallback, cgutils
from numba.core.compiler_lock import global_compiler_lock

from .._forks import hold_across_forks
from .cache import disk_cache

_OPTIONS: dict[str, Any] = {
    # These flags let loops vectorise and, unlike fastmath=True, leave NaN detectable.
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
    "error_model": "numpy",
    # No reference counts, and so no allocation: callers bring every buffer.
    "_nrt": False,
}

hold_across_forks(global_compiler_lock)

# An intrinsic is defined with a typing context, and called without.
intrinsic: Any = extending.intrinsic


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a serial function that releases the GIL, and keep its code on disk.

    Callers supply the threads: numba's own pools do not survive both a fork and calls
    from several threads.
    """
    options: dict[str, Any] = _OPTIONS | {"nogil": True, "no_cfunc_wrapper": True}
    compiled: Any = numba.njit(**options)(function)
    compiled._cache = disk_cache(function)
    return compiled


def subroutine(function: Callable[..., Any]) -> Any:
    """Compile a function as a part of the kernels that call it.

    That spares the time to compile a way in from Python, where it stays plain Python.
    """
    return extending.register_jitable(no_cfunc_wrapper=True, **_OPTIONS)(function)


def callback(function: Callable[..., None], *argument_types: Any, cache: bool) -> Any:
    """Compile a function that kernels `call` by its ``address``, while it is kept."""
    compiled: Any = ccallback.CFunc(function, (argument_types, numba.void), {}, _OPTIONS)
    if cache:
        compiled._cache = disk_cache(function)
    compiled.compile()
    return compiled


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
