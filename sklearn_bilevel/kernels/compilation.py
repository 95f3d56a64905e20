"""How every hot loop is compiled and called."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numba
from llvmlite import binding, ir
from numba import extending
from numba.core import ccallback, cgutils, codegen, compiler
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
_JIT_OPTIONS: Any = _OPTIONS | {"no_cfunc_wrapper": True}

hold_across_forks(global_compiler_lock)

# An intrinsic is defined with a typing context, and called without.
intrinsic: Any = extending.intrinsic


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a serial function that releases the GIL, and keep its code on disk.

    Callers supply the threads: numba's own pools do not survive both a fork and calls
    from several threads. To another kernel, it is a `subroutine`.
    """
    compiled: Any = numba.njit(nogil=True, **_JIT_OPTIONS)(function)
    compiled._cache = disk_cache(function)

    @wraps(function)
    def from_python(*arguments: Any) -> Any:
        return compiled(*arguments)

    vars(from_python)["compiled"] = compiled
    return _as_part(from_python, function)


def subroutine(function: Callable[..., Any]) -> Any:
    """Compile a function as a part of the kernels that call it.

    Called from Python, it stays plain Python.
    """
    return _as_part(function, function)


def _as_part(name: Callable[..., Any], function: Callable[..., Any]) -> Any:
    options: Any = _JIT_OPTIONS | {"pipeline_class": _PartCompiler}
    extending.overload(name, options, strict=False)(lambda *arguments: function)
    return name


class _PartCompiler(compiler.Compiler):
    """numba's own optimises a function anew at each level of the calls that lead to it."""

    def compile_extra(self, func: Callable[..., Any]) -> Any:
        self.state.library = _Part(self.state.targetctx.codegen(), func.__qualname__)
        return super().compile_extra(func)


class _Part(codegen.JITCodeLibrary):
    """Code that never runs alone, and so needs neither optimising nor machine code."""

    _final_module: Any

    def _optimize_functions(self, ll_module: Any) -> None:
        ll_module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        # numba still looks up the variables that it shares with the code.
        whole = self._final_module
        shared = [v for v in whole.global_variables if v.linkage == binding.Linkage.common]
        self._final_module = binding.parse_assembly("\n".join(map(str, shared)))
        super()._finalize_final_module()
        self._final_module = whole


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
