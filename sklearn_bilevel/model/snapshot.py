"""A user's function, together with the values that it reads from outside itself.

numba takes globals and closures for constants when it compiles, and every process compiles
anew. A fitted model therefore keeps those values, so that it is the same everywhere.
Snapshots can be pickled if their functions can, and those that act alike are equal.
"""

import dis
import importlib
import inspect
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from numbers import Number
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba.extending import is_jitted

from ..kernels.pointwise import scalar_function

type Values = tuple[tuple[str, Any], ...]


def take(value: Any, attributes: tuple[str, ...] = ()) -> Any:
    """Return a value's snapshot; of a module, only these ``attributes`` are read."""
    if isinstance(value, partial) or is_jitted(value) or isinstance(value, FunctionType):
        return _Function.of(value)
    if isinstance(value, np.ndarray):
        return _Array(value.tobytes(), value.dtype, value.shape)
    if isinstance(value, ModuleType):
        found = ((name, vars(value).get(name)) for name in attributes)
        data = [
            (n, take(v)) for n, v in found if isinstance(v, Number | np.ndarray | tuple)
        ]
        return _Module(value.__name__, tuple(data))
    if not isinstance(value, Hashable):
        raise TypeError(f"A Penalty cannot read a {type(value).__name__}. Use an array.")
    return value


def revive(snapshot: Any) -> Any:
    """Return what compiled code can use in the place of the value that was taken."""
    is_taken = isinstance(snapshot, _Function | _Array | _Module)
    return snapshot.revive() if is_taken else snapshot


@dataclass(frozen=True)
class _Array:
    data: bytes
    dtype: np.dtype
    shape: tuple[int, ...]

    def revive(self) -> Any:
        return np.frombuffer(self.data, self.dtype).reshape(self.shape)


@dataclass(frozen=True)
class _Module:
    name: str
    values: Values

    def revive(self) -> Any:
        module = importlib.import_module(self.name)
        if all(take(getattr(module, name, None)) == value for name, value in self.values):
            return module  # numba knows NumPy's functions by their module
        copy = ModuleType(self.name)
        vars(copy).update(vars(module), **_revive_all(self.values))
        return copy


@dataclass(frozen=True, eq=False)
class _Function:
    source: Any  # a Python function, or numba's wrapper of one
    outer: Values  # its globals and its closure
    defaults: Values  # with the keywords of a partial
    leading: tuple[Any, ...]  # the positional arguments of a partial

    @classmethod
    def of(cls, value: Any) -> _Function:
        bound = partial(value)
        function = _plain(bound.func)
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        code, names = function.__code__, _global_names(function.__code__)
        outer = {name: v for name, v in function.__globals__.items() if name in names}
        outer |= dict(zip(code.co_freevars, cells, strict=True))
        parameters = inspect.signature(function, follow_wrapped=False).parameters.values()
        defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        return cls(
            bound.func,
            tuple((name, take(v, code.co_names)) for name, v in sorted(outer.items())),
            tuple((name, take(v)) for name, v in (defaults | bound.keywords).items()),
            tuple(map(take, bound.args)),
        )

    def revive(self) -> Callable[..., Any]:
        original, outer = _plain(self.source), _revive_all(self.outer)
        # numba has no keyword-only parameters: they become the last positional ones.
        n_parameters = original.__code__.co_argcount + original.__code__.co_kwonlyargcount
        code = original.__code__.replace(co_argcount=n_parameters, co_kwonlyargcount=0)
        given = _revive_all(self.defaults)
        defaults = tuple(given[n] for n in code.co_varnames[:n_parameters] if n in given)
        cells = tuple(CellType(outer[name]) for name in code.co_freevars)
        outer["__name__"] = original.__module__
        function = scalar_function(FunctionType(code, outer, None, defaults, cells))
        if not self.leading:
            return function
        leading = tuple(map(revive, self.leading))
        return scalar_function(lambda z, smoothing: function(*leading, z, smoothing))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Function) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    @property
    def _key(self) -> Hashable:
        return (_plain(self.source).__code__, self.outer, self.defaults, self.leading)


def _plain(function: Any) -> FunctionType:
    function = function.py_func if is_jitted(function) else function
    if not isinstance(function, FunctionType):
        raise TypeError(f"A Penalty needs Python functions of two numbers, not {function}.")
    return function


def _global_names(code: CodeType) -> set[str]:
    loads = (step for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    inner = (_global_names(own) for own in code.co_consts if isinstance(own, CodeType))
    return {step.argval for step in loads}.union(*inner)


def _revive_all(values: Values) -> dict[str, Any]:
    return {name: revive(value) for name, value in values}
