"""Cutting a batch into tasks: stacks of small images, and overlapping tiles of large ones.

That bounds both memory and Python's overhead, and shares out the work.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from .._parallel import run_tasks
from .._typing import Array, Shape
from .arrays import result_dtype
from .holes import Backdrop, blank_channels
from .windows import Window, cover, moved, read, stackable, stacked, widened

# Pixels times channels in a task.
STACK_VALUES = 2**15  # fewer would spend their time in Python
TILE_VALUES = 2**19  # more would take hundreds of megabytes in each thread
TILE_ROWS = 200  # a tile holds about this many of a square image's rows, in pixels
MIN_SIDE_MARGINS = 4  # a narrower tile would be mostly margin
MAX_OVERLAP = 1.3  # the extra work that more threads are worth


class Local(Protocol):
    """What is known of an image, such as its noise, and can be cut with it."""

    def within(self, window: Window, shape: Shape) -> Self: ...


# Takes a float64 stack and its noise; returns a result and whether it converged.
type Solve[T: Local] = Callable[[Array, T], tuple[Array, bool]]


class Tile(NamedTuple):
    """The result in one window of some consecutive images."""

    run: slice
    core: Window
    values: Array
    converged: bool


def solve_in_tiles[T: Local](
    solve: Solve[T],
    images: Sequence[Array],
    noises: Sequence[T],
    margin_for: Callable[[T], Array],
    stride: int,
    region: Window,
    n_jobs: int | None,
) -> Iterator[Tile]:
    """Yield tiles that cover a region of each image. The tasks do not depend on ``n_jobs``.

    Within a plane, what a task reads starts at multiples of ``stride``.
    """
    is_shared = all(noise is noises[0] for noise in noises)
    runs = list(stackable(images, STACK_VALUES if is_shared else 0))
    margins = [margin_for(noises[run.start]) for run in runs]
    cores = [
        _cores_within(region, images[run.start].shape, margin)
        for run, margin in zip(runs, margins, strict=True)
    ]

    def tasks() -> Iterator[tuple[Any, ...]]:
        for run, own, margin in zip(runs, cores, margins, strict=True):
            outer, inner = zip(
                *(widened(core, margin, stride) for core in own), strict=True
            )
            stack, noise = stacked(images[run]), noises[run.start]
            for tile, window, core in zip(_tiles(stack, outer), outer, inner, strict=True):
                yield solve, tile, core, noise.within(window, stack.shape[2:])

    places = [(run, core) for run, own in zip(runs, cores, strict=True) for core in own]
    results = run_tasks(_solve_tile, tasks(), len(places), n_jobs)
    for place, result in zip(places, results, strict=True):
        yield Tile(*place, *result)


def assembled(tiles: Iterable[Tile], images: Sequence[Array]) -> Iterator[Array]:
    """Yield the whole results for these images in order, as stacks."""
    for run, own in groupby(tiles, lambda tile: tile.run):
        out, first = np.empty(0), images[run.start]
        for tile in own:
            if not out.size:
                shape = (*tile.values.shape[:2], *first.shape[1:])
                out = np.empty(shape, result_dtype(first))
            out[..., *tile.core] = tile.values
        yield out


def _cores_within(region: Window, shape: Shape, margin: Array) -> list[Window]:
    spans = [range(size)[part] for size, part in zip(shape[1:], region, strict=True)]
    if shape[0] * math.prod(map(len, spans)) <= min(STACK_VALUES, TILE_VALUES / 2):
        return [tuple(slice(span.start, span.stop) for span in spans)]
    cores = _cores((shape[0], *map(len, spans)), margin)
    return [moved(core, [span.start for span in spans]) for core in cores]


def _cores(shape: Shape, margin: Array) -> list[Window]:
    """Cut the longest side to fit in memory, and halve it on while that is cheap."""
    size = side = np.array(shape[1:])
    # Small images get several threads, and large ones waste little on margins.
    preferred = TILE_ROWS * shape[0] * size.prod() ** 0.5
    preferred = min(max(preferred, STACK_VALUES), TILE_VALUES / 2)
    reach = np.maximum(margin, 1)
    while True:
        is_too_large = shape[0] * np.minimum(side + 2 * margin, size).prod() > TILE_VALUES
        if not is_too_large and shape[0] * side.prod() <= preferred:
            break
        axis, shorter = np.argmax(side / reach), side.copy()
        narrowest = MIN_SIDE_MARGINS * reach[axis]
        if side[axis] >= 2 * narrowest:
            shorter[axis] -= side[axis] // 2
        elif is_too_large:  # halves would be too narrow, so the axis gets one more tile
            count = math.ceil(size[axis] / side[axis]) + 1
            shorter[axis] = min(math.ceil(size[axis] / count), side[axis] - 1)
        else:
            break
        overlap = np.prod(1 + 2 * margin * (np.ceil(size / shorter) - 1) / size)
        if shorter[axis] < narrowest or (overlap > MAX_OVERLAP and not is_too_large):
            break
        side = shorter
    return cover(shape[1:], side)


def _tiles(stack: Array, windows: Sequence[Window]) -> Iterator[Array]:
    """Yield each window of a stack; one that lies inside a hole is filled from afar."""
    backdrops: dict[int, Backdrop] = {}
    for window in windows:
        tiles = stack[..., *window]
        if empty := np.argwhere(blank_channels(tiles)).tolist():
            tiles = read(tiles)
        for k, channel in empty:
            if k not in backdrops:
                backdrops[k] = Backdrop(stack[k])
            tiles[k, channel] = backdrops[k].at(channel, window)
        yield tiles


def _solve_tile[T: Local](
    solve: Solve[T], tiles: Array, core: Window, noise: T
) -> tuple[Array, bool]:
    result, converged = solve(read(tiles), noise)
    return result[..., *core], converged
