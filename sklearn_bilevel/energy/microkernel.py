"""A register-blocked matrix product whose operands are scattered through flat arrays.

Filtering is a product of the filters with a matrix of patches. BLAS needs that matrix
copied out first, and then copies it again. This product reads it straight from the
image, where a row of the patch matrix is the image itself at a tap's offset.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config

from .compilation import intrinsic

# A tile of float32 sums, TILE_ROWS by RUNS vectors, fills 3/4 of the vector registers.
_FEATURES = vars(config)["CPU_FEATURES"] or codegen.get_host_cpu_features()
LANES, TILE_ROWS = (16, 8) if "+avx512f" in _FEATURES else (8, 4)
RUNS = 3
BLOCK = RUNS * LANES

_INT32 = ir.IntType(32)


@intrinsic(prefer_literal=True)
def multiply(
    typing_context: Any,
    weights: Any,
    source: Any,
    target: Any,
    lengths: Any,
    accumulate: Any,
) -> Any:
    """Set ``target = weights.T @ source``, or add that to it if ``accumulate``.

    ``weights`` has contiguous rows. ``source`` and ``target`` are each a tuple
    ``(data, rows, starts)``: a matrix of ``BLOCK`` columns in ``RUNS`` runs, with run
    ``r`` of row ``i`` at ``data.flat[rows[i] + starts[r]:][:LANES]``. Lanes of a run
    past ``lengths[r]`` are read and written, but their product counts as zero.
    """
    signature = types.void(weights, source, target, lengths, accumulate)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        product = _Product(context, builder, signature.args, arguments)
        height = product.index(TILE_ROWS * 32 // weights.dtype.bitwidth)
        leftover = builder.sub(product.n_rows, builder.srem(product.n_rows, height))
        for bounds in [
            (product.index(0), leftover, height),
            (leftover, product.n_rows, product.index(1)),
        ]:
            with cgutils.for_range_slice(builder, *bounds) as (first, _):
                sums = product.sum_tile(first, bounds[2].constant)
                product.store_tile(first, sums, accumulate.literal_value)

    return signature, generate


class _Product:
    """Writes the instructions of `multiply`; LLVM fits the vectors to the CPU."""

    def __init__(self, context: Any, builder: Any, kinds: Any, values: Any) -> None:
        def array(kind: Any, value: Any) -> Any:
            return context.make_array(kind)(context, builder, value)

        def operand(kind: Any, value: Any) -> tuple[Any, list[Any]]:
            parts = map(array, kind, cgutils.unpack_tuple(builder, value))
            data, rows, starts = (part.data for part in parts)
            runs = [self.item(starts, self.index(run)) for run in range(RUNS)]
            return rows, [builder.gep(data, [start]) for start in runs]

        self.builder = builder
        self.index = context.get_value_type(types.intp)
        self.vector = ir.VectorType(context.get_value_type(kinds[0].dtype), LANES)
        self.zero = self.vector(None)

        weights = array(kinds[0], values[0])
        self.weights = weights.data
        self.n_terms, self.n_rows = cgutils.unpack_tuple(builder, weights.shape)
        row_bytes = cgutils.unpack_tuple(builder, weights.strides)[0]
        self.row_length = builder.sdiv(row_bytes, self.index(kinds[0].dtype.bitwidth // 8))
        self.source_rows, self.source_runs = operand(kinds[1], values[1])
        self.target_rows, self.target_runs = operand(kinds[2], values[2])

        lengths = array(kinds[3], values[3]).data
        lanes = ir.VectorType(_INT32, LANES)(list(range(LANES)))
        self.masks = []
        for run in range(RUNS):
            length = builder.trunc(self.item(lengths, self.index(run)), _INT32)
            self.masks.append(builder.icmp_signed("<", lanes, self.broadcast(length)))

    def sum_tile(self, first: Any, height: int) -> list[list[Any]]:
        """Sum rows ``first`` to ``first + height`` of the product in registers."""
        builder = self.builder
        sums = [
            [cgutils.alloca_once_value(builder, self.zero) for _ in range(RUNS)]
            for _ in range(height)
        ]
        with cgutils.for_range(builder, self.n_terms) as term:
            offset = self.item(self.source_rows, term.index)
            values = [
                builder.load(self.vector_at(run, offset), align=1)
                for run in self.source_runs
            ]
            position = builder.add(builder.mul(term.index, self.row_length), first)
            weights = builder.gep(self.weights, [position])
            for row, totals in enumerate(sums):
                weight = self.broadcast(self.item(weights, self.index(row)))
                for total, value in zip(totals, values, strict=True):
                    part = builder.fmul(weight, value, flags=["contract"])
                    part = builder.fadd(builder.load(total), part, flags=["contract"])
                    builder.store(part, total)
        return sums

    def store_tile(self, first: Any, sums: list[list[Any]], accumulate: bool) -> None:
        builder = self.builder
        for row, totals in enumerate(sums):
            offset = self.item(self.target_rows, builder.add(first, self.index(row)))
            for total, run, mask in zip(totals, self.target_runs, self.masks, strict=True):
                address = self.vector_at(run, offset)
                value = builder.select(mask, builder.load(total), self.zero)
                if accumulate:
                    value = builder.fadd(builder.load(address, align=1), value)
                builder.store(value, address, align=1)

    def item(self, pointer: Any, position: Any) -> Any:
        return self.builder.load(self.builder.gep(pointer, [position]))

    def vector_at(self, pointer: Any, offset: Any) -> Any:
        address = self.builder.gep(pointer, [offset])
        return self.builder.bitcast(address, self.vector.as_pointer())

    def broadcast(self, scalar: Any) -> Any:
        vector = ir.VectorType(scalar.type, LANES)(None)
        vector = self.builder.insert_element(vector, scalar, _INT32(0))
        first_lane = ir.VectorType(_INT32, LANES)(None)
        return self.builder.shuffle_vector(vector, vector, first_lane)
