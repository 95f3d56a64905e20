"""Winograd's 3×3 convolution: 36 products give 4×4 outputs, in place of 144.

With the matrices below, a tile's outputs are ``Aᵀ [(G g Gᵀ) ∘ (Bᵀ d B)] A``, for a filter
``g`` and 6×6 inputs ``d`` (Lavin and Gray 2016). The transforms act on vectors of features.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from .._typing import Array
from .compilation import intrinsic
from .vectors import LANES, Emitter

INPUT_SIDE, OUTPUT_SIDE = 6, 4
_B_T = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_A_T = np.array(
    [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
)
_G = (
    np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
)
FILTER_TRANSFORM = np.kron(_G, _G)  # from a filter's 9 taps to its 36 factors


def _transform(
    emit: Callable[[Emitter, list[Any]], list[Any]], size: int, add: bool
) -> Any:
    """Define ``function(source, target, width)``, which maps ``size`` vectors to others.

    Both sides are ``(data, offsets, start)``: item ``i`` is ``data.flat[start +
    offsets[i]:][:width]``. With ``add``, the results are added to the target.
    """

    @intrinsic
    def function(typing_context: Any, source: Any, target: Any, width: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
            code, sides = Emitter(context, builder, source[0].dtype), []
            for kind, value in zip((source, target), values, strict=False):
                data, offsets, start = cgutils.unpack_tuple(builder, value)
                first = builder.gep(code.array(kind[0], data).data, [start])
                sides.append((first, code.array(kind[1], offsets).data))
            bounds = (code.index(0), values[2], code.index(LANES))
            with cgutils.for_range_slice(builder, *bounds) as (feature, _):

                def place(side: int, item: int) -> tuple[Any, Any]:
                    first, offsets = sides[side]
                    return builder.gep(first, [feature]), code.item(
                        offsets, code.index(item)
                    )

                results = emit(code, [code.load(*place(0, i)) for i in range(size)])
                for i, result in enumerate(results):
                    to = place(1, i)
                    code.store(*to, builder.fadd(code.load(*to), result) if add else result)

        return types.void(source, target, types.intp), generate

    return function


def _both_axes(matrix: Array, add: bool = False) -> Any:
    """Define the transform of a square of vectors ``X`` into ``matrix X matrixᵀ``."""
    side = matrix.shape[1]

    def emit(code: Emitter, square: list[Any]) -> list[Any]:
        columns = [
            [_sum(code, row, square[j::side]) for row in matrix] for j in range(side)
        ]
        return [
            _sum(code, row, own) for own in zip(*columns, strict=True) for row in matrix
        ]

    return _transform(emit, side**2, add)


def _sum(code: Emitter, factors: Array, vectors: Sequence[Any]) -> Any:
    """Emit a sum of multiples; starting from a plain term spares a product."""
    terms = [(float(a), v) for a, v in zip(factors, vectors, strict=True) if a]
    total = None
    for factor, vector in sorted(terms, key=lambda term: term[0] != 1):
        part = code.builder.fmul(code.vector([factor] * LANES), vector, flags=["contract"])
        total = (
            part if total is None else code.builder.fadd(total, part, flags=["contract"])
        )
    return total


def _emit_transpose(code: Emitter, vectors: list[Any]) -> list[Any]:
    """Interleaving the two halves, once for each bit of an index, transposes a square."""
    half = LANES // 2
    for _ in range(half.bit_length()):
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [code.interleave(a, b, first) for a, b in pairs for first in (0, half)]
    return vectors


transform_inputs, add_by_inputs = _both_axes(_B_T), _both_axes(_B_T.T, add=True)
transform_outputs, by_outputs = _both_axes(_A_T), _both_axes(_A_T.T)
copy, add = _both_axes(np.eye(1)), _both_axes(np.eye(1), add=True)
transpose = _transform(_emit_transpose, LANES, add=False)
