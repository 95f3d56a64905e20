"""Cutting a batch into tasks: stacks of small images, and overlapping tiles of large ones.

That bounds both memory and Python's overhead, and shares out the work.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from .._parallel import run_tasks
from .._typing import Array, Shape
from .arrays import extremes, result_dtype
from .holes import Backdrop
from .windows import Window, cover, read, stackable, stacked, widened

# Pixels times channels in a task, before the margins.
STACK_VALUES = 2**15  # fewer would spend their time in Python
TILE_VALUES = 2**19  # more would take hundreds of megabytes in each thread
TILE_ROWS = 128  # a tile holds about this many of a square image's rows, in pixels
MIN_SIDE_MARGINS = 4  # a narrower tile would be mostly margin
MAX_OVERLAP = 1.3  # the extra work that more threads are worth


class Local(Protocol):
    """What is known of an image, such as its noise, and can be cut with it."""

    def within(self, window: Window, shape: Shape) -> Self: ...


T = TypeVar("T", bound=Local)
# Takes a float64 stack and its noise; returns a result and whether it converged.
Solve = Callable[[Array, T], tuple[Array, bool]]


def solve_in_tiles(
    solve: Solve[T],
    images: Sequence[Array],
    noises: Sequence[T],
    margin_for: Callable[[T], Array],
    stride: int,
    n_jobs: int | None,
) -> Iterator[tuple[Array, bool]]:
    """Yield the results in order, as stacks. The tasks do not depend on ``n_jobs``.

    Within a plane, tiles start at multiples of ``stride``.
    """
    is_shared = all(noise is noises[0] for noise in noises)
    runs = list(stackable(images, STACK_VALUES if is_shared else 0))
    margins = [margin_for(noises[run.start]) for run in runs]
    cores = list(map(_cores, (images[run.start].shape for run in runs), margins))

    def tasks() -> Iterator[tuple[Any, ...]]:
        for run, own, margin in zip(runs, cores, margins, strict=True):
            outer, inner = zip(
                *(widened(core, margin, stride) for core in own), strict=True
            )
            stack, noise = stacked(images[run]), noises[run.start]
            for tile, window, core in zip(_tiles(stack, outer), outer, inner, strict=True):
                yield solve, tile, core, noise.within(window, stack.shape[2:])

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
    preferred = TILE_ROWS * shape[0] * size.prod() ** 0.5
    preferred = min(max(preferred, STACK_VALUES), TILE_VALUES / 2)
    while (values := shape[0] * side.prod()) > preferred:
        room, halved = side / np.maximum(margin, 1), side.copy()
        halved[room.argmax()] -= side[room.argmax()] // 2
        overlap = np.prod(1 + 2 * margin * (-(-size // halved) - 1) / size)
        is_worthwhile = values > TILE_VALUES or overlap <= MAX_OVERLAP
        if room.max() < 2 * MIN_SIDE_MARGINS or not is_worthwhile:
            break
        side = halved
    return cover(shape[1:], side)


def _tiles(stack: Array, windows: Sequence[Window]) -> Iterator[Array]:
    """Yield each window of a stack; one that lies inside a hole is filled from afar."""
    backdrops: dict[int, Backdrop] = {}
    for window in windows:
        tiles = stack[..., *window]
        suspects = np.argwhere(np.isnan(read(tiles, (0, 0, 0)))).tolist()
        empty = [(k, c) for k, c in suspects if extremes(tiles[k, c])[0] == np.inf]
        if empty:
            tiles = read(tiles)
        for k, channel in empty:
            if k not in backdrops:
                backdrops[k] = Backdrop(stack[k])
            tiles[k, channel] = backdrops[k].at(channel, window)
        yield tiles


def _solve_tile(
    solve: Solve[T], tiles: Array, core: Window, noise: T
) -> tuple[Array, bool]:
    result, converged = solve(read(tiles), noise)
    return result[..., *core], converged
