"""Register-blocked matrix products whose operands are scattered through flat arrays.

Filtering is a product of the filters with a matrix of patches. BLAS needs that matrix
copied out first, and then copies it again. These products read it straight from the
image, where a row of the patch matrix is the image itself at a tap's offset.

An operand is a tuple ``(data, rows, starts)``. Its columns come in runs of ``LANES``, and
run ``r`` of row ``i`` is ``data.flat[rows[i] + starts[r]:][:LANES]``.
"""

from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from .compilation import intrinsic
from .vectors import INT32, LANES, Emitter

# A tile of float32 sums, TILE_ROWS by RUNS vectors, fills 3/4 of the vector registers.
TILE_ROWS, RUNS = LANES // 2, 3
BLOCK = RUNS * LANES

SET, ADD = range(2)  # whether `multiply` replaces its target, or adds to it


@intrinsic
def multiply(
    typing_context: Any, weights: Any, source: Any, target: Any, lengths: Any, mode: Any
) -> Any:
    """Store ``weights.T @ source`` in ``target``; both operands have ``RUNS`` runs.

    ``weights`` has contiguous rows. Lanes of a run past ``lengths[r]`` are read and
    written, but their product counts as zero.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        code = _Product(context, builder, signature.args, arguments)
        height = TILE_ROWS * 32 // weights.dtype.bitwidth
        for first, size in code.steps(code.n_rows, (height, 1)):
            code.store_tile(first, code.sum_tile(first, size), arguments[4])

    return types.void(weights, source, target, lengths, types.intp), generate


@intrinsic
def add_inner_products(typing_context: Any, left: Any, right: Any, out: Any) -> Any:
    """Add ``left @ right.T`` to a float64 tile of ``TILE_ROWS`` by ``RUNS``."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        code = _Tiles(context, builder, left[0].dtype)
        sums, operands = code.new_sums(TILE_ROWS, RUNS), []
        for kind, value, size in zip(
            (left, right), arguments[:2], (TILE_ROWS, RUNS), strict=True
        ):
            data, rows, starts = code.operand(kind, value)
            operands.append((code.pointers(data, rows, size), starts))
        with cgutils.for_range(builder, starts.nitems) as run:
            loaded = [
                [code.load(row, code.item(starts.data, run.index)) for row in rows]
                for rows, starts in reversed(operands)
            ]
            for totals, factor in zip(sums, loaded[1], strict=True):
                code.accumulate(totals, factor, loaded[0])
        tile = code.array(out, arguments[2]).data
        for i, j in product(range(TILE_ROWS), range(RUNS)):
            entry = builder.gep(tile, [code.index(i * RUNS + j)])
            total = code.total(builder.load(sums[i][j]))
            total = context.cast(builder, total, left[0].dtype, types.float64)
            builder.store(builder.fadd(builder.load(entry), total), entry)

    return types.void(left, right, out), generate


class _Tiles(Emitter):
    """Writes the instructions that both products share."""

    def operand(self, kind: Any, value: Any) -> list[Any]:
        return list(
            map(self.array, kind, cgutils.unpack_tuple(self.builder, value), strict=True)
        )

    def pointers(self, data: Any, offsets: Any, count: int) -> list[Any]:
        items = [self.item(offsets.data, self.index(k)) for k in range(count)]
        return [self.builder.gep(data.data, [offset]) for offset in items]


class _Product(_Tiles):
    """Writes the instructions of `multiply`."""

    def __init__(self, context: Any, builder: Any, kinds: Any, values: Any) -> None:
        super().__init__(context, builder, kinds[0].dtype)
        weights = self.array(kinds[0], values[0])
        self.weights = weights.data
        self.n_terms, self.n_rows = cgutils.unpack_tuple(builder, weights.shape)
        row_bytes = cgutils.unpack_tuple(builder, weights.strides)[0]
        self.row_length = builder.sdiv(row_bytes, self.index(kinds[0].dtype.bitwidth // 8))

        data, self.source_rows, starts = self.operand(kinds[1], values[1])
        self.source_runs = self.pointers(data, starts, RUNS)
        data, self.target_rows, starts = self.operand(kinds[2], values[2])
        self.target_runs = self.pointers(data, starts, RUNS)

        lengths = self.array(kinds[3], values[3]).data
        lanes = ir.VectorType(INT32, LANES)(list(range(LANES)))
        self.masks = []
        for run in range(RUNS):
            length = builder.trunc(self.item(lengths, self.index(run)), INT32)
            self.masks.append(builder.icmp_signed("<", lanes, self.broadcast(length)))

    def sum_tile(self, first: Any, height: int) -> list[list[Any]]:
        """Sum rows ``first`` to ``first + height`` of the product in registers."""
        builder, sums = self.builder, self.new_sums(height, RUNS)
        with cgutils.for_range(builder, self.n_terms) as term:
            offset = self.item(self.source_rows.data, term.index)
            values = [self.load(run, offset) for run in self.source_runs]
            position = builder.add(builder.mul(term.index, self.row_length), first)
            weights = builder.gep(self.weights, [position])
            for row, totals in enumerate(sums):
                weight = self.broadcast(self.item(weights, self.index(row)))
                self.accumulate(totals, weight, values)
        return sums

    def store_tile(self, first: Any, sums: list[list[Any]], mode: Any) -> None:
        builder, zero = self.builder, self.zero
        for row, totals in enumerate(sums):
            offset = self.item(self.target_rows.data, builder.add(first, self.index(row)))
            for total, run, mask in zip(totals, self.target_runs, self.masks, strict=True):
                new = builder.select(mask, builder.load(total), zero)
                added = builder.fadd(self.load(run, offset), new)
                # Where the mode is a constant, LLVM keeps only its case.
                is_added = builder.icmp_signed("==", mode, self.index(ADD))
                self.store(run, offset, builder.select(is_added, added, new))
