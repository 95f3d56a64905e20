"""Dask arrays, denoised where their chunks lie. Only such an array imports this module."""

from itertools import accumulate, product
from typing import Any

import dask
import dask.array
import numpy as np
from dask.array.overlap import ensure_minimum_chunksize

from .._typing import Array, Shape
from ..images.arrays import result_dtype
from ..images.windows import moved
from .axes import Axes
from .blocks import Block, denoise_block, geometry
from .parts import Part, Request, choose_parts
from .sample import Sample, sample_windows

CHUNK_MARGINS = 2  # a smaller chunk would be mostly margin, and is joined to the next


def denoise_lazily(array: Any, axes: Axes, request: Request) -> Any:
    """Return the result as a Dask array. Nothing is computed, not even the noise."""
    margin, stride = geometry(request, axes)
    margin[1:] += stride - 1  # so that a block can start on a multiple of that
    arranged = axes.arranged(array)
    depths, chunks = [0] * arranged.ndim, list(arranged.chunks)
    chunks[-5:-3] = arranged.shape[-5:-3]
    for axis, depth in zip((-3, -2, -1), margin.tolist(), strict=True):
        least = min(CHUNK_MARGINS * depth, arranged.shape[axis])
        chunks[axis] = ensure_minimum_chunksize(least, chunks[axis])
        depths[axis] = depth if len(chunks[axis]) > 1 else 0
    arranged = arranged.rechunk(tuple(chunks))

    pieces = [arranged[window] for window in sample_windows(axes)]
    sample = dask.delayed(Sample.of, pure=True)(pieces, axes)
    request = dask.delayed(request, traverse=False)
    result = dask.array.map_overlap(
        _denoise_chunk,
        arranged,
        depth=tuple(depths),
        boundary="none",
        trim=False,
        chunks=arranged.chunks,
        meta=np.empty((0,) * arranged.ndim, result_dtype(array)),
        request=request,
        parts=dask.delayed(choose_parts, pure=True)(request, sample),
        sizes=arranged.chunks,
        depths=depths,
        stride=stride,
    )
    return axes.as_given(result).rechunk(array.chunks)


def _denoise_chunk(
    chunk: Array,
    request: Request,
    parts: list[Part],
    sizes: tuple[Shape, ...],
    depths: list[int],
    stride: int,
    block_id: Shape,
) -> Array:
    starts = np.array(
        [[0, *accumulate(own)][k] for own, k in zip(sizes, block_id, strict=True)]
    )
    out = np.empty(
        [own[k] for own, k in zip(sizes, block_id, strict=True)], result_dtype(chunk)
    )
    corner = np.maximum(starts - depths, 0)
    skips = -corner[-2:] % stride
    corner[-2:] += skips
    chunk, before = chunk[..., skips[0] :, skips[1] :], (starts - corner)[-3:].tolist()
    core = moved(tuple(slice(0, size) for size in out.shape[-3:]), before)
    whole = tuple(map(sum, sizes[-3:]))
    for outer, part in product(np.ndindex(out.shape[:-5]), parts):
        own = np.add(corner, [*outer, part.group, part.channels.start, 0, 0, 0])
        place = (*outer, part.group, part.channels)
        block = Block(chunk[place], tuple(own.tolist()), core, whole)
        for window, result in denoise_block(request, part, block):
            out[place][moved(window, [0, *(-k for k in before)])] = result
    return out
