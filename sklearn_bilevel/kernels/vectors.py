"""Vectors of ``LANES`` numbers, for the loops that LLVM does not vectorise well alone.

In a kernel, `load` and `spread` give a vector. It has arithmetic with other vectors, and
goes back by `store` or `total`. LLVM fits the vectors to the CPU's registers.
"""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, codegen, config

from .._typing import Array, Shape
from .compilation import intrinsic

# The features that numba compiles for, which are also in the key of the cache.
_FEATURES = vars(config)["CPU_FEATURES"]
if _FEATURES is None:
    _FEATURES = codegen.get_host_cpu_features()
LANES = 16 if "+avx512f" in _FEATURES else 8
CACHE_LINE = 64

INT32 = ir.IntType(32)


def aligned(shape: Shape, dtype: np.dtype, allocate: Any = np.zeros) -> Array:
    """Return an array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    memory = allocate(size + CACHE_LINE, dtype)
    skip = -memory.ctypes.data % CACHE_LINE // memory.itemsize
    return memory[skip : skip + size].reshape(shape)


class Emitter:
    """Writes LLVM's instructions on vectors of one dtype."""

    def __init__(self, context: Any, builder: Any, dtype: Any) -> None:
        self.context, self.builder = context, builder
        self.index = context.get_value_type(types.intp)
        self.vector = ir.VectorType(context.get_value_type(dtype), LANES)
        self.zero, self._suffix = self.vector(None), f"v{LANES}f{dtype.bitwidth}"

    def array(self, kind: Any, value: Any) -> Any:
        return self.context.make_array(kind)(self.context, self.builder, value)

    def item(self, pointer: Any, position: Any) -> Any:
        return self.builder.load(self.builder.gep(pointer, [position]))

    def load(self, pointer: Any, offset: Any) -> Any:
        return self.builder.load(self._address(pointer, offset), align=1)

    def store(self, pointer: Any, offset: Any, value: Any) -> None:
        self.builder.store(value, self._address(pointer, offset), align=1)

    def broadcast(self, scalar: Any) -> Any:
        vector = ir.VectorType(scalar.type, LANES)(None)
        vector = self.builder.insert_element(vector, scalar, INT32(0))
        first_lane = ir.VectorType(INT32, LANES)(None)
        return self.builder.shuffle_vector(vector, vector, first_lane)

    def maximum(self, a: Any, b: Any) -> Any:
        return self.builder.select(self.builder.fcmp_ordered(">", a, b), a, b)

    def where_positive(self, test: Any, value: Any) -> Any:
        is_positive = self.builder.fcmp_ordered(">", test, self.zero)
        return self.builder.select(is_positive, value, self.zero)

    def interleave(self, a: Any, b: Any, first: int) -> Any:
        """Take half of the lanes of each vector in turn, from lane ``first`` on."""
        lanes = [first + k // 2 + k % 2 * LANES for k in range(LANES)]
        return self.builder.shuffle_vector(a, b, ir.VectorType(INT32, LANES)(lanes))

    def new_sums(self, height: int, width: int) -> list[list[Any]]:
        return [
            [cgutils.alloca_once_value(self.builder, self.zero) for _ in range(width)]
            for _ in range(height)
        ]

    def accumulate(self, totals: list[Any], factor: Any, values: list[Any]) -> None:
        builder, flags = self.builder, ["contract"]
        for total, value in zip(totals, values, strict=True):
            part = builder.fmul(factor, value, flags=flags)
            builder.store(builder.fadd(builder.load(total), part, flags=flags), total)

    def steps(self, stop: Any, sizes: Sequence[int]) -> Iterator[tuple[Any, int]]:
        """Open a loop for each size in turn, which covers what it can of a range."""
        builder, start = self.builder, self.index(0)
        for size in sizes:
            end = builder.sub(
                stop, builder.srem(builder.sub(stop, start), self.index(size))
            )
            with cgutils.for_range_slice(builder, start, end, self.index(size)) as (
                first,
                _,
            ):
                yield first, size
            start = end

    def sqrt(self, value: Any) -> Any:
        return self.call(f"sqrt.{self._suffix}", self.vector, value)

    def total(self, value: Any) -> Any:
        scalar = self.vector.element
        return self.call(f"vector.reduce.fadd.{self._suffix}", scalar, scalar(-0.0), value)

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, kind, f"llvm.{name}")
        flags = () if result == ir.VoidType() else ("reassoc",)
        return self.builder.call(function, arguments, fastmath=flags)

    def _address(self, pointer: Any, offset: Any) -> Any:
        address = self.builder.gep(pointer, [offset])
        return self.builder.bitcast(address, self.vector.as_pointer())


class Vector(types.Type):
    """numba's type for a vector."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@extending.register_model(Vector)
class _VectorModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, LANES))


def _operation(signature: Any, emit: Callable[..., Any]) -> Any:
    """Define an intrinsic; ``emit`` takes an `Emitter`, and each array as its address."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        code = Emitter(context, builder, signature.args[0].dtype)
        values = [
            code.array(kind, value).data if isinstance(kind, types.Array) else value
            for kind, value in zip(signature.args, values, strict=True)
        ]
        return emit(code, *values)

    return signature, generate


@intrinsic
def load(typing_context: Any, array: Any, offset: Any) -> Any:
    """Return ``array.flat[offset:][:LANES]``."""
    return _operation(Vector(array.dtype)(array, types.intp), Emitter.load)


@intrinsic
def store(typing_context: Any, array: Any, offset: Any, value: Any) -> Any:
    """Set ``array.flat[offset:][:LANES]``."""
    return _operation(types.void(array, types.intp, value), Emitter.store)


@intrinsic
def spread(typing_context: Any, like: Any, number: Any) -> Any:
    """Return a vector of one number, in the dtype of ``like``."""
    signature = Vector(like.dtype)(like, like.dtype)
    return _operation(signature, lambda code, _, scalar: code.broadcast(scalar))


@intrinsic
def maximum(typing_context: Any, a: Any, b: Any) -> Any:
    """Return the larger of each two lanes."""
    return _operation(a(a, b), Emitter.maximum)


@intrinsic
def where_positive(typing_context: Any, test: Any, value: Any) -> Any:
    """Return the value in the lanes where the test is positive, and 0 in the others."""
    return _operation(value(test, value), Emitter.where_positive)


@intrinsic
def sqrt(typing_context: Any, value: Any) -> Any:
    """Return each lane's square root."""
    return _operation(value(value), Emitter.sqrt)


@intrinsic
def total(typing_context: Any, value: Any) -> Any:
    """Return the sum of the lanes."""
    return _operation(value.dtype(value), Emitter.total)


@intrinsic
def prefetch(typing_context: Any, array: Any, offset: Any) -> Any:
    """Start to bring ``array.flat[offset]`` into the cache; any offset is safe."""

    def emit(code: Emitter, pointer: Any, offset: Any) -> None:
        address = code.builder.bitcast(
            code.builder.gep(pointer, [offset]), cgutils.voidptr_t
        )
        code.call("prefetch.p0", ir.VoidType(), address, INT32(0), INT32(2), INT32(1))

    return _operation(types.void(array, types.intp), emit)


def _define_operator(function: Any, instruction: str) -> None:
    @extending.type_callable(function)
    def _(context: Any) -> Any:
        return lambda a, b: a if isinstance(a, Vector) and a == b else None

    @extending.lower_builtin(function, Vector, Vector)
    def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(*values, flags=["contract"])


for _name, _instruction in dict(add="fadd", sub="fsub", mul="fmul", truediv="fdiv").items():
    _define_operator(getattr(operator, _name), _instruction)
    _define_operator(getattr(operator, f"i{_name}"), _instruction)
