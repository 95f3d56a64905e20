"""Batches of small matrix products, on operands that lie in the cache.

BLAS would first copy both operands, which at these sizes takes as long as the product.
"""

from typing import Any

from numba import types
from numba.core import cgutils

from .._typing import Array
from .compilation import intrinsic, subroutine
from .vectors import LANES, Emitter

# Rows of float32 sums, each of two vectors, that are held in registers.
HEIGHT = 6 if LANES == 8 else 8
ROW_MULTIPLE = 2

# A flat array with its steps between matrices, rows and columns. In the right operand and
# in the result, a column is a whole vector.
type Matrices = tuple[Array, int, int, int]


@subroutine
def multiply_each(
    left: Matrices, right: Matrices, out: Matrices, sizes: tuple[int, ...], add: bool
) -> None:
    """Set ``out = left @ right``, or add that.

    ``sizes`` count the matrices, their rows, the terms of a sum, and the vectors of a row.
    """
    _multiply_each(left, right, out, sizes, add)


@intrinsic
def _multiply_each(
    typing_context: Any, left: Any, right: Any, out: Any, sizes: Any, add: Any
) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        code = _Product(context, builder, signature.args, values)
        count, n_rows, n_terms, n_vectors = cgutils.unpack_tuple(builder, values[3])
        heights = [size * 32 // left[0].dtype.bitwidth for size in (HEIGHT, ROW_MULTIPLE)]
        with cgutils.for_range(builder, count) as matrix:
            for column, width in code.steps(n_vectors, (2, 1)):
                for row, height in code.steps(n_rows, heights):
                    corner = (matrix.index, row, column)
                    code.tile(corner, height, width, n_terms, values[4])

    return types.void(left, right, out, sizes, add), generate


class _Product(Emitter):
    """Writes the instructions of `multiply_each`."""

    def __init__(self, context: Any, builder: Any, kinds: Any, values: Any) -> None:
        super().__init__(context, builder, kinds[0][0].dtype)
        self.operands = []
        for kind, value in zip(kinds[:3], values, strict=False):
            data, *steps = cgutils.unpack_tuple(builder, value)
            self.operands.append((self.array(kind[0], data).data, steps))

    def tile(self, corner: Any, height: int, width: int, n_terms: Any, add: Any) -> None:
        builder, (matrix, row, column) = self.builder, corner
        left, right, out = self.operands
        rows = [builder.add(row, self.index(i)) for i in range(height)]
        columns = [builder.add(column, self.index(j)) for j in range(width)]
        sums = self.new_sums(height, width)
        with cgutils.for_range(builder, n_terms) as term:
            values = [self.load(*self._at(right, matrix, term.index, j)) for j in columns]
            for i, totals in zip(rows, sums, strict=True):
                factor = self.item(*self._at(left, matrix, i, term.index))
                self.accumulate(totals, self.broadcast(factor), values)
        places = [self._at(out, matrix, i, j) for i in rows for j in columns]
        totals = [builder.load(total) for own in sums for total in own]
        with builder.if_else(add) as (adding, setting):
            with adding:
                for place, total in zip(places, totals, strict=True):
                    self.store(*place, builder.fadd(self.load(*place), total))
            with setting:
                for place, total in zip(places, totals, strict=True):
                    self.store(*place, total)

    def _at(self, operand: Any, *position: Any) -> tuple[Any, Any]:
        data, steps = operand
        offset = self.index(0)
        for step, index in zip(steps, position, strict=True):
            offset = self.builder.add(offset, self.builder.mul(step, index))
        return data, offset
