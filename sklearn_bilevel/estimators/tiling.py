"""Solving images as overlapping tiles, which bounds memory and shares out the work."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs

from .._arrays import extremes, result_dtype
from .._typing import Array
from .._windows import Window, cover, read

TILE_VALUES = 2**19  # pixels times channels, before the margins
MIN_SIDE_MARGINS = 4

# Takes a float64 tile and its noise levels; returns a result and whether it converged.
Solve = Callable[[Array, Array], tuple[Array, bool]]


def solve_in_tiles(
    solve: Solve,
    images: Sequence[Array],
    levels: Sequence[Array],
    margins: Sequence[Array],
    n_jobs: int | None,
) -> Iterator[tuple[Array, bool]]:
    """Yield each image's result in order. The tiles do not depend on ``n_jobs``."""
    cores = list(map(_cores, images, margins))
    tasks = (
        delayed(_solve_tile)(solve, image, core, margin, level)
        for image, own, margin, level in zip(images, cores, margins, levels, strict=True)
        for core in own
    )
    n_jobs = min(effective_n_jobs(n_jobs), sum(map(len, cores)))
    results = Parallel(n_jobs, prefer="threads", return_as="generator")(tasks)
    for image, own in zip(images, cores, strict=True):
        out, converged = np.empty(0), True
        for core, (part, success) in zip(own, islice(results, len(own)), strict=True):
            if not out.size:
                out = np.empty((len(part), *image.shape[1:]), result_dtype(image))
            out[:, *core] = part
            converged &= success
        yield out, converged
    next(results, None)  # joblib shuts its workers down at the end


def _cores(image: Array, margin: Array) -> list[Window]:
    if image.size <= TILE_VALUES:
        return [tuple(slice(0, size) for size in image.shape[1:])]
    # Short axes are taken whole, and leave more room for the others.
    side, room = 0.0, TILE_VALUES / len(image)
    for remaining, size in zip((3, 2, 1), sorted(image.shape[1:]), strict=True):
        side = room ** (1 / remaining)
        room /= min(side, size)
    return cover(image.shape[1:], np.maximum(int(side), MIN_SIDE_MARGINS * margin))


def _solve_tile(
    solve: Solve, image: Array, core: Window, margin: Array, levels: Array
) -> tuple[Array, bool]:
    window, inner = [], []
    for part, width in zip(core, margin.tolist(), strict=True):
        start = max(part.start - width, 0)
        window.append(slice(start, part.stop + width))
        inner.append(slice(part.start - start, part.stop - start))
    tile = read(image, tuple(window))
    for channel in np.flatnonzero(np.isnan(tile).all(axis=(1, 2, 3))):
        lowest, highest = extremes(image[channel])
        if lowest > highest:
            raise ValueError("An image or channel of X is all NaN or masked. Leave it out.")
        tile[channel] = lowest / 2 + highest / 2
    result, converged = solve(tile, levels)
    return result[:, *inner], converged
