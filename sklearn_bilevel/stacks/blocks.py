"""Denoising an array a block at a time, so that it need never be in memory as a whole."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from .._parallel import run_tasks
from .._progress import ProgressBar
from .._typing import Array, Shape
from ..images.arrays import as_real_array, extremes
from ..images.holes import blank_channels
from ..images.windows import Window, as_planes, cover, cropped, moved, read, widened
from ..model.restoration import as_taken, margin_for, restored_tiles
from ..noise.description import Noise
from ..noise.functions import find_outliers
from ..noise.rician import as_rician, check_magnitudes, without_bias
from .axes import Axes
from .levels import noise_in
from .parts import Part, Request, are_equal, choose_parts
from .sample import Sample, sample_windows

BLOCK_VALUES = 2**24  # are read at once: many tiles for each thread, in little memory
MAX_BLOCK_DEPTH = 4096  # of tiny planes, each of which costs a little Python


class Block(NamedTuple):
    """Some channels of one volume of an arranged array, with a margin around them."""

    values: Array  # (channels, depth, height, width)
    corner: Shape  # of those, along every axis of the array
    core: Window  # the part of the last three axes that is wanted
    whole: Shape  # the last three sizes of the array


def denoise_stack(
    source: Any, sink: Any, axes: Axes, request: Request, label: str | None
) -> None:
    """Denoise what is read from a source by slices, and write it to a sink by slices.

    With a ``label``, it shows a progress bar.
    """
    shape = axes.shape

    def fetch(window: Window) -> Array:
        return axes.arranged(source[axes.key(window)])

    sample = Sample.of(list(map(fetch, sample_windows(axes))), axes)
    parts, (margin, stride) = choose_parts(request, sample), geometry(request, axes)
    del sample
    options = {
        "desc": label,
        "disable": label is None,
        "unit": " pixels",
        "unit_scale": True,
    }
    with ProgressBar(total=math.prod(shape), **options) as bar:
        for outer, part in product(np.ndindex(shape[:-5]), parts):
            fixed = (*(slice(k, k + 1) for k in (*outer, part.group)), part.channels)
            for core in _cores(shape[-3:], part, margin):
                around, inner = widened(core, margin, stride)
                corner = tuple(own.start for own in (*fixed, *around))
                values = fetch((*fixed, *around))[(0,) * (len(fixed) - 1)]
                block = Block(values, corner, inner, shape[-3:])
                for window, result in denoise_block(request, part, block):
                    place = (*fixed[:-1], *moved(window, corner[-4:]))
                    sink[axes.key(place)] = axes.as_given(
                        result[(None,) * (len(fixed) - 1)]
                    )
                    bar.update(result.size)


def geometry(request: Request, axes: Axes) -> tuple[Array, int]:
    """Return the margin that blocks need, and the step that their corners must keep to."""
    models = [denoiser.model for denoiser in request.candidates(axes)]
    margins = []
    for model in models:
        levels = np.nan_to_num(model.calibration.level) * model.calibration.channel_scales
        margins.append(margin_for(model, as_taken(model, Noise.white(levels))))
    return np.max(margins, axis=0), max(own.stride for own in models)


def denoise_block(
    request: Request, part: Part, block: Block
) -> Iterator[tuple[Window, Array]]:
    """Yield results that cover a block's core, with their windows in its four axes."""
    values = as_real_array(block.values, "image")
    if request.is_rician:
        check_magnitudes(extremes(values)[0])
    if not part.is_repeated:
        yield from _denoise_together(request, part, block._replace(values=values))
        return
    copies = [range(3)] if are_equal(values) else [range(k, k + 1) for k in range(3)]
    for own in copies:
        grey = block._replace(values=values[own.start, None])
        for window, result in _denoise_together(request, part, grey):
            yield (slice(own.start, own.stop), *window[1:]), result.repeat(len(own), axis=0)


def _cores(shape: Shape, part: Part, margin: Array) -> list[Window]:
    room = BLOCK_VALUES // (part.channels.stop - part.channels.start)
    depth = max(min(room // (shape[1] * shape[2]), MAX_BLOCK_DEPTH), 4 * margin[0], 1)
    height = max(room // (min(depth, shape[0]) * shape[2]), math.isqrt(room // depth))
    width = room // (min(depth, shape[0]) * min(height, shape[1]))
    return cover(shape, np.array([depth, height, width]))


def _denoise_together(
    request: Request, part: Part, block: Block
) -> Iterator[tuple[Window, Array]]:
    channels = slice(0, len(block.values))
    if part.model is None:
        yield (channels, *block.core), read(block.values, block.core)
        return
    model, settings = request.pretrained(part.model)
    is_volume = model.layout.spatial_ndim == 3
    first = 0 if is_volume else block.core[0].start
    images = block.values[None] if is_volume else as_planes(block.values[:, block.core[0]])
    region = block.core if is_volume else (slice(0, 1), *block.core[1:])
    # A lost frame, or a block inside a hole, has nothing to be filled from.
    blank = blank_channels(images) & (images.shape[2:] != block.whole)
    if blank.any():
        images = np.ma.where(blank[..., None, None, None], 0, images)
    noises = _noises(request, part, block, images, first)
    if request.removes_outliers:
        masks = list(map(find_outliers, images, noises, strict=True))
        images = np.ma.masked_where(masks, images)

    for run, core, result, _ in restored_tiles(
        model, list(images), noises, settings, region
    ):
        if request.is_rician:
            result = without_bias(result, noises[run.start].within(core, images.shape[2:]))
        if blank.any():
            result = np.where(blank[run, :, None, None, None], np.nan, result)
        if is_volume:
            yield (channels, *core), result[0]
        else:
            planes = slice(first + run.start, first + run.start + len(result))
            yield (channels, planes, *core[1:]), result[:, :, 0].swapaxes(0, 1)


def _noises(
    request: Request, part: Part, block: Block, images: Array, first: int
) -> list[Noise]:
    """Return the noise of each image; the first lies so many planes into the block."""
    sizes = (*[1] * (len(block.corner) - 4), *images.shape[1:])

    def window(k: int) -> Window:
        corner = np.add(block.corner, [0] * (len(sizes) - 3) + [first + k, 0, 0])
        return moved(tuple(slice(0, size) for size in sizes), corner.tolist())

    if part.noise is not None:
        field = cropped(part.noise.field, block.whole, window(0)[-3:])
        return [replace(part.noise, field=field)] * len(images)
    if isinstance(request.given, np.ndarray):
        noises = [noise_in(request.given, window(k)) for k in range(len(images))]
        return list(map(as_rician, noises)) if request.is_rician else noises
    tasks = ((image, True) for image in images)
    return list(run_tasks(request.describe, tasks, len(images), request.n_jobs))
