"""Kinds of scene. Each is a function of a generator, a shape and some photographs."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator
from PIL import Image
from scipy import ndimage

from .._typing import Array, Shape
from .draws import (
    blur,
    choose,
    clouds,
    filtered,
    log_uniform,
    spanning,
    squared_frequencies,
)

type Photographs = Sequence[Array]  # of 0 to 255: (height, width), or with RGB last
LUMA = np.array([0.299, 0.587, 0.114])
PHOTOGRAPHIC = ("photograph", "close_up", "patterned")  # with their own colours and noise
BAYER = np.array([[0, 1], [1, 2]])


def photograph(rng: Generator, shape: Shape, photographs: Photographs) -> Array:
    """Return a crop, turned at random; one in three is reduced, which sharpens it."""
    n_channels, *size = shape
    picture = photographs[int(rng.integers(len(photographs)))]
    picture = np.rot90(picture[:: rng.choice([-1, 1])], int(rng.integers(4)))
    room = min(np.divide(picture.shape[:2], size))
    zoom = np.clip(rng.uniform(1, 2) if rng.random() < 1 / 3 else 1, 1, max(room, 1))
    cut = (zoom * np.array(size)).astype(int)
    top, left = rng.integers(np.maximum(picture.shape[:2] - cut, 0) + 1)
    crop = (
        np.moveaxis(np.atleast_3d(picture[top : top + cut[0], left : left + cut[1]]), 2, 0)
        / 255
    )
    if len(crop) > n_channels:
        crop = np.tensordot(LUMA, crop, 1)[None]
    crop = np.pad(crop, [(0, 0), *((0, n) for n in cut - crop.shape[1:])], "symmetric")
    return np.broadcast_to(resized(crop, size, Image.Resampling.BICUBIC), shape)


def close_up(rng: Generator, shape: Shape, photographs: Photographs) -> Array:
    """Return an enlarged crop: a modern sensor has many pixels for each detail."""
    n_channels, *size = shape
    part = np.ceil(np.divide(size, log_uniform(rng, 1.3, 7))).astype(int)
    crop = photograph(rng, (n_channels, *part), photographs)
    crop = resized(crop, size, Image.Resampling.BICUBIC)
    mean = crop.mean(axis=(1, 2), keepdims=True)
    return mean + min(log_uniform(rng, 0.2, 2), 1) * (crop - mean)


def patterned(rng: Generator, shape: Shape, photographs: Photographs) -> Array:
    """Return a photograph of which a part bears folded stripes or checks, as cloth does."""
    size = shape[1:]
    picture = blur(photograph(rng, shape, photographs), log_uniform(rng, 0.2, 2))
    period, angle, pattern = (
        log_uniform(rng, 2.6, 12),
        rng.uniform(0, np.pi),
        np.zeros(size),
    )
    for turn in angle + np.pi / 2 * np.arange(choose(rng, {1: 2, 2: 1})):
        along = np.tensordot([np.cos(turn), np.sin(turn)], np.indices(size), 1)
        width = log_uniform(rng, 6, 25)
        phases = (
            2
            * np.pi
            / period
            * (along + rng.uniform(0, 0.3) * width * clouds(rng, size, width))
        )
        sharpness = log_uniform(rng, 0.3, period / 3)
        pattern += np.tanh(sharpness * (np.sin(phases) + rng.uniform(-0.5, 0.5))) / np.tanh(
            sharpness
        )
    region = blur(
        1.0 * (clouds(rng, size, log_uniform(rng, 8, 30)) > rng.uniform(-1, 0.5)), 0.7
    )
    return picture * (1 + log_uniform(rng, 0.08, 0.5) * region * pattern)


def resized(image: Array, size: Sequence[int], method: Image.Resampling) -> Array:
    """Resample each channel, as imaging programs do."""
    planes = (Image.fromarray(np.ascontiguousarray(own, np.float32)) for own in image)
    return np.array(
        [np.asarray(own.resize((size[1], size[0]), method)) for own in planes], float
    )


def fluorescence(rng: Generator, shape: Shape, photographs: Photographs) -> Array:
    """Return blurred, bright structures on a dark ground."""
    picture = spanning(photograph(rng, (1, *shape[1:]), photographs)[0])
    picture = 1 - picture if rng.random() < 0.5 else picture
    if rng.random() < 0.4:
        picture = np.maximum(picture - blur(picture, rng.uniform(2, 8)), 0) ** 0.5
    return blur(picture ** rng.uniform(1, 4), log_uniform(rng, 0.6, 3))


def spots(rng: Generator, shape: Shape, photographs: Photographs) -> Array:
    """Return beads or stars: from a few to a crowd, equal or of many magnitudes."""
    size = np.array(shape[1:])
    count = 1 + rng.poisson(size.prod() * log_uniform(rng, 3e-4, 4e-2))
    heights = np.exp(rng.choice([0, 0.4, 1, 2]) * rng.standard_normal(count))
    points = splat(rng.random((2, count)) * size[:, None], heights, shape[1:])
    return _on_haze(rng, blur(points, log_uniform(rng, 0.6, 3)))


def filaments(rng: Generator, shape: Shape, photographs: Photographs) -> Array:
    """Return thin curves."""
    size, length = np.array(shape[1:]), rng.integers(40, 300)
    count = 1 + rng.poisson(size.prod() * log_uniform(rng, 0.01, 0.6) / length)
    turns = log_uniform(rng, 0.005, 0.15) * rng.standard_normal((count, length))
    turns[:, 0] = rng.uniform(0, 7) + log_uniform(rng, 0.2, 5) * rng.standard_normal(count)
    angles = turns.cumsum(axis=1)
    steps = np.array([np.sin(angles), np.cos(angles)]) / 2
    places = rng.random((2, count, 1)) * size[:, None, None] + steps.cumsum(axis=2)
    heights = np.repeat(np.exp(rng.normal(0, 0.5, count)), length)
    lines = splat(places.reshape(2, -1), heights, shape[1:])
    return _on_haze(rng, blur(lines, log_uniform(rng, 0.6, 2.5)))


def cells(rng: Generator, shape: Shape, photographs: Photographs) -> Array:
    """Return blobs on black, which may have rims and an inner texture."""
    size = shape[1:]
    inside = clouds(rng, size, log_uniform(rng, 2.5, 12)) > rng.uniform(-0.3, 1.3)
    labels, count = ndimage.label(inside)
    image = inside * np.exp(rng.normal(0, rng.uniform(0, 0.5), count + 1))[labels]
    if rng.random() < 0.3:
        image *= 1 + rng.uniform(0, 4) * ~ndimage.binary_erosion(inside)
    if rng.random() < 0.7:
        image *= np.exp(rng.uniform(0, 0.6) * clouds(rng, size, log_uniform(rng, 1, 4)))
    return _on_haze(rng, blur(image, log_uniform(rng, 0.2, 2.5)))


def texture(rng: Generator, shape: Shape, photographs: Photographs) -> Array:
    """Return a picture with no flat part: a fractal, grains, a weave, or foliage."""
    size = shape[1:]
    squares = squared_frequencies(rng, size, log_uniform(rng, 1, 3))
    fractal = (squares + log_uniform(rng, 0.03, 0.5) ** 2) ** -rng.uniform(0.5, 1.1)
    rough = filtered(rng.standard_normal(size), fractal)
    kind = rng.integers(4)
    if kind == 3:  # as fine as noise, but patchy
        grain = filtered(
            rng.standard_normal(size), np.exp(-squares * rng.uniform(0.5, 1.5) ** 2 / 2)
        )
        return spanning(
            grain * np.exp(rng.uniform(0.4, 1) * clouds(rng, size, log_uniform(rng, 3, 14)))
        )
    if kind == 0:
        return spanning(rough if rng.random() < 0.5 else np.abs(rough))
    if kind == 1:
        seeds = rng.random(size) < log_uniform(rng, 0.003, 0.08)
        distances, nearest = ndimage.distance_transform_edt(~seeds, return_indices=True)
        grains = rng.random(size)[tuple(nearest % np.array(size)[:, None, None])]
        grains += rng.uniform(0, 0.2) * (rough - distances / (distances.mean() + 1))
        return spanning(blur(grains, rng.uniform(0.3, 0.9)))
    places = np.indices(size) + rng.uniform(0, 3) * clouds(rng, size, 12)
    waves = [
        np.tensordot(rng.normal(0, log_uniform(rng, 0.2, 1.5), 2), places, 1) for _ in "ab"
    ]
    weave = np.tanh(log_uniform(rng, 0.5, 5) * np.sin(waves))
    return spanning(
        weave[0] + max(rng.uniform(-0.5, 1), 0) * weave[1] + rng.uniform(0, 0.4) * rough
    )


def text(rng: Generator, shape: Shape, photographs: Photographs) -> Array:
    """Return lines of made-up letters, of a few strokes each."""
    height = rng.integers(7, 24)
    cell = np.array([height + rng.integers(1, 8), int(0.7 * height)])
    n_letters, n_strokes, along = 12, 3, np.linspace(0, 1, 2 * height)
    ends = (rng.integers(3, size=(3, 2, n_letters, n_strokes, 1)) / 2).swapaxes(0, 1)
    strokes = (
        (1 - along) ** 2 * ends[:, 0]
        + 2 * along * (1 - along) * ends[:, 1]
        + along**2 * ends[:, 2]
    )
    places = 1 + strokes.reshape(2, n_letters, -1) * 0.65 * cell[:, None, None]
    inked = [
        splat(places[:, k], np.ones(places.shape[2]), tuple(cell)) for k in range(n_letters)
    ]
    letters = np.minimum(
        blur(np.array([*inked, *np.zeros((3, *cell))]), height / 30)
        * log_uniform(rng, 0.25, 1),
        1,
    )
    page = letters[rng.integers(len(letters), size=shape[1:] // cell + 1)]
    page = page.swapaxes(1, 2).reshape(len(page) * cell[0], -1)[: shape[1], : shape[2]]
    page = 1.0 * (page > page.max() / 2) if rng.random() < 0.25 else page
    return 1 - rng.uniform(0.5, 1) * page if rng.random() < 0.7 else page


def wide_range(rng: Generator, shape: Shape, photographs: Photographs) -> Array:
    """Return a picture whose brightness spans from two to six decades."""
    picture = spanning(
        blur(photograph(rng, (1, *shape[1:]), photographs)[0], rng.uniform(0.3, 2))
    )
    return 10 ** (rng.uniform(2, 6) * (picture - 1))


def shading(rng: Generator, shape: Shape, photographs: Photographs) -> Array:
    """Return a ramp, a few flat steps, or a smooth hill, as on a test chart."""
    size = shape[1:]
    image = np.tensordot(rng.normal(size=2), np.indices(size) / max(size), 1)
    if rng.random() < 0.5:
        image += clouds(rng, size, max(size) / rng.uniform(3, 8))
    image = spanning(image) ** log_uniform(rng, 0.7, 3)
    return np.round(image * rng.integers(1, 8)) if rng.random() < 0.3 else image


def mosaic(rng: Generator, shape: Shape, photographs: Photographs) -> Array:
    """Return what a colour sensor records, before its colours are interpolated."""
    colours = photograph(rng, (3, *shape[1:]), photographs) * rng.uniform(0.3, 1, (3, 1, 1))
    return np.choose(bayer_pattern(shape[1:]), colours)


def bayer_pattern(size: Shape) -> Array:
    """Return the channel that each pixel of a colour sensor sees."""
    return BAYER[np.arange(size[0])[:, None] % 2, np.arange(size[1]) % 2]


SCENES: dict[str, Callable[[Generator, Shape, Photographs], Array]] = {
    kind.__name__: kind
    for kind in (
        photograph,
        close_up,
        patterned,
        fluorescence,
        spots,
        filaments,
        cells,
        texture,
        text,
        wide_range,
        shading,
        mosaic,
    )
}


def make_scene(rng: Generator, kind: str, shape: Shape, photographs: Photographs) -> Array:
    """Return a scene of about 0 to 1. In colour, it may hold several dyes or inks."""
    if kind in PHOTOGRAPHIC:
        return SCENES[kind](rng, shape, photographs)
    n_dyes = 1 if shape[0] == 1 else choose(rng, {1: 2, 2: 2, 3: 1})
    dyes = np.array([SCENES[kind](rng, shape, photographs) for _ in range(n_dyes)])
    dyes /= dyes.max(axis=(1, 2), keepdims=True) + np.finfo(float).tiny
    colours = rng.random((shape[0], n_dyes)) ** rng.choice([0.3, 1, 4])
    return np.tensordot(colours / colours.sum(axis=1).max(), dyes, 1)


def _on_haze(rng: Generator, image: Array) -> Array:
    """Add, to half of the images, light that is out of focus."""
    if rng.random() < 0.5:
        return image
    haze = np.exp(rng.uniform(0, 0.7) * clouds(rng, image.shape, log_uniform(rng, 4, 30)))
    return image + log_uniform(rng, 0.005, 0.4) * image.max() * haze


def splat(places: Array, heights: Array, size: Shape) -> Array:
    """Share each point between its four nearest pixels, wrapping around the borders."""
    corners, image = np.floor(places).astype(int), np.zeros(size[0] * size[1])
    for shift in np.ndindex(2, 2):
        pixels = corners + np.array(shift)[:, None]
        weights = heights * np.prod(1 - np.abs(pixels - places), axis=0)
        image += np.bincount(
            np.ravel_multi_index(tuple(pixels), size, "wrap"), weights, image.size
        )
    return image.reshape(size)
