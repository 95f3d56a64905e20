"""Cutting a batch into tasks: stacks of small images, and overlapping tiles of large ones.

That bounds both memory and Python's overhead, and shares out the work.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from .._arrays import extremes, result_dtype
from .._parallel import run_tasks
from .._typing import Array, Shape
from .._windows import Window, cover, read, stackable, stacked

# Pixels times channels in a task, before the margins.
STACK_VALUES, TILE_VALUES = 2**15, 2**19
MIN_SIDE_MARGINS = 4
MAX_OVERLAP = 1.3  # the extra work that more threads are worth

# Takes a float64 stack and its noise levels; returns a result and whether it converged.
Solve = Callable[[Array, Array], tuple[Array, bool]]


def solve_in_tiles(
    solve: Solve,
    images: Sequence[Array],
    levels: Array,
    margin_for: Callable[[Array], Array],
    n_jobs: int | None,
) -> Iterator[tuple[Array, bool]]:
    """Yield the results in order, as stacks. The tasks do not depend on ``n_jobs``."""
    runs = list(stackable(images, STACK_VALUES if (levels == levels[0]).all() else 0))
    margins = [margin_for(levels[run.start]) for run in runs]
    cores = list(map(_cores, (images[run.start].shape for run in runs), margins))

    def tasks() -> Iterator[tuple[Any, ...]]:
        for run, own, margin in zip(runs, cores, margins, strict=True):
            stack = stacked(images[run])
            windows = [_widen(core, margin) for core in own]
            middles = _middles(stack, [outer for outer, _ in windows])
            for outer, inner in windows:
                yield solve, stack[..., *outer], inner, levels[run.start], middles

    results = run_tasks(_solve_tile, tasks(), sum(map(len, cores)), n_jobs)
    for run, own in zip(runs, cores, strict=True):
        out, converged, first = np.empty(0), True, images[run.start]
        for core, (part, success) in zip(own, islice(results, len(own)), strict=True):
            if not out.size:
                out = np.empty((*part.shape[:2], *first.shape[1:]), result_dtype(first))
            out[..., *core] = part
            converged &= success
        yield out, converged
    next(results, None)  # lets the workers shut down


def _cores(shape: Shape, margin: Array) -> list[Window]:
    """Halve the longest side to fit in memory, and on while that is cheap."""
    size = side = np.array(shape[1:])
    # Small images get several threads, and large ones waste little on margins.
    preferred = min(max(128 * shape[0] * size.prod() ** 0.5, STACK_VALUES), TILE_VALUES / 2)
    while (values := shape[0] * side.prod()) > preferred:
        room, halved = side / np.maximum(margin, 1), side.copy()
        halved[room.argmax()] -= side[room.argmax()] // 2
        overlap = np.prod(1 + 2 * margin * (-(-size // halved) - 1) / size)
        is_worthwhile = values > TILE_VALUES or overlap <= MAX_OVERLAP
        if room.max() < 2 * MIN_SIDE_MARGINS or not is_worthwhile:
            break
        side = halved
    return cover(shape[1:], side)


def _widen(core: Window, margin: Array) -> tuple[Window, Window]:
    """Return a tile's window in the image, and its core's window in the tile."""
    outer, inner = [], []
    for part, width in zip(core, margin.tolist(), strict=True):
        start = max(part.start - width, 0)
        outer.append(slice(start, part.stop + width))
        inner.append(slice(part.start - start, part.stop - start))
    return tuple(outer), tuple(inner)


def _middles(stack: Array, windows: list[Window]) -> Array | None:
    """Return the middle of each channel's range, if a tile might lie inside a hole."""
    corners = np.transpose([[part.start for part in window] for window in windows])
    if not np.isnan(read(stack, tuple(corners))).any():
        return None
    lowest, highest = np.array([list(map(extremes, image)) for image in stack]).T
    if (lowest > highest).any():
        raise ValueError("An image or channel of X is all NaN or masked. Leave it out.")
    return (lowest / 2 + highest / 2).T[..., None, None, None]


def _solve_tile(
    solve: Solve, stack: Array, inner: Window, levels: Array, middles: Array | None
) -> tuple[Array, bool]:
    tiles = read(stack)
    if middles is not None:
        np.copyto(tiles, middles, where=np.isnan(tiles).all(axis=(2, 3, 4), keepdims=True))
    if len(tiles) == 1:
        result, converged = solve(tiles, levels)
        return result[..., *inner], converged
    kinds, out, converged = _kinds(tiles, levels), np.empty(0), True
    for kind in np.unique(kinds):
        result, success = solve(tiles[kinds == kind], levels)
        if not out.size:
            out = np.empty((len(tiles), *result.shape[1:]))
        out[kinds == kind] = result
        converged &= success
    return out, converged


def _kinds(tiles: Array, levels: Array) -> Array:
    """Label images so that each is solved among its like exactly as it would be alone.

    Missing pixels and the octave of the range decide the solver and its precision.
    """
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        ranges = (np.ptp(tiles, axis=(2, 3, 4)) / levels).max(axis=1)
    return np.where(np.isfinite(ranges), np.frexp(ranges)[1], 2000 + np.arange(len(tiles)))
