"""Films and volumes. Each is a function of a generator, a shape and some photographs."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy import fft, ndimage

from .._typing import Array, Shape
from .draws import choose, clouds, log_uniform, spanning
from .samples import SCENE_ODDS
from .scenes import Photographs, make_scene

SPEEDS = (0.03, 5)  # in pixels a frame
SPACINGS = (0.5, 4)  # between slices, in pixels; half of the volumes have 1
SURROUND = 16  # pixels around a stack, from which things move in


def film(rng: Generator, shape: Shape, photographs: Photographs) -> Array:
    """Return a moving scene; perhaps another moves through it, or things flash up."""
    frames = _moving(rng, shape, photographs)
    if rng.random() < 0.5:
        other = _moving(rng, shape, photographs)
        if rng.random() < 0.5:
            frames += log_uniform(rng, 0.3, 2) * other
        else:
            cover = (_moving(rng, shape, photographs, "cells") * 8 - 2).clip(0, 1)
            frames += cover * (other - frames)
    if rng.random() < 0.4:
        for k in np.flatnonzero(rng.random(len(frames)) < rng.uniform(0.1, 0.6)):
            kind = choose(rng, {"spots": 3, "cells": 1, "filaments": 1})
            event = make_scene(rng, kind, (1, *shape[1:]), photographs)
            frames[k : k + choose(rng, {1: 3, 2: 1, 4: 1})] += (
                log_uniform(rng, 0.1, 2) * event
            )
    return frames


def cuts(rng: Generator, shape: Shape, photographs: Photographs) -> Array:
    """Return short films of unrelated scenes, down to one frame each."""
    is_cut = rng.random(shape[0] - 1) < choose(rng, {1.0: 2, 0.3: 1})
    lengths = np.diff([0, *np.flatnonzero(is_cut) + 1, shape[0]])
    kind = choose(rng, SCENE_ODDS | {"mosaic": 0})
    return np.vstack([_moving(rng, (n, *shape[1:]), photographs, kind) for n in lengths])


def tissue(rng: Generator, shape: Shape, photographs: Photographs) -> Array:
    """Return a few materials in folded layers, with vessels and grain."""
    spacing = _spacing(rng)
    depths = _solid(rng, shape, spacing, log_uniform(rng, 2, 12), rng.uniform(0, 0.5))
    slope = np.sqrt(2 * np.mean(np.diff(depths) ** 2))
    volume, value = np.zeros(shape), 0.0
    for border in np.sort(rng.normal(0, 0.8, rng.integers(1, 6))):
        before, value = value, rng.random()
        edge = np.tanh((depths - border) / slope / log_uniform(rng, 0.4, 2))
        volume += (value - before) * (1 + edge) / 2
    if rng.random() < 0.5:
        volume += rng.uniform(-0.4, 0.7) * _tubes(rng, shape, spacing)
    grain = _solid(rng, shape, spacing, log_uniform(rng, 0.6, 4), 0.7)
    volume *= np.exp(log_uniform(rng, 0.01, 0.25) * grain)
    return spanning(volume) + log_uniform(rng, 0.001, 0.02) * (grain + 3)


def specimen(rng: Generator, shape: Shape, photographs: Photographs) -> Array:
    """Return beads, filaments, membranes or nuclei, through a microscope."""
    spacing, kind = _spacing(rng), rng.integers(4)
    solid = _solid(rng, shape, spacing, log_uniform(rng, 2.5, 10), rng.uniform(0, 0.2))
    if kind == 0:
        volume = (rng.random(shape) < log_uniform(rng, 2e-4, 0.01)) * 1.0
    elif kind == 1:
        volume = _tubes(rng, shape, spacing)
    elif kind == 2:
        volume = np.exp(-((solid / np.std(np.diff(solid))) ** 2))
    else:
        volume = (solid > rng.uniform(-0.3, 1.2)) * 1.0
    grain = _solid(rng, shape, spacing, log_uniform(rng, 1, 5), 0.3)
    volume *= np.exp(rng.uniform(0, 0.7) * grain)
    widths = log_uniform(rng, 0.5, 2.5) * np.array([rng.uniform(1, 3) / spacing, 1, 1])
    volume = spanning(ndimage.gaussian_filter(volume, widths))
    haze = spanning(ndimage.gaussian_filter(volume, 4 * widths)) + rng.uniform(0, 0.5)
    return volume + max(rng.uniform(-0.5, 0.8), 0) * haze


def fractal(rng: Generator, shape: Shape, photographs: Photographs) -> Array:
    """Return a solid texture with no flat part."""
    solid = _solid(rng, shape, _spacing(rng), log_uniform(rng, 0.8, 8), rng.uniform(0.3, 1))
    return spanning(choose(rng, {np.abs: 1, np.tanh: 2, np.exp: 1})(solid))


STACKS: dict[str, Callable[[Generator, Shape, Photographs], Array]] = {
    kind.__name__: kind for kind in (film, cuts, tissue, specimen, fractal)
}


def make_stack(rng: Generator, kind: str, shape: Shape, photographs: Photographs) -> Array:
    """Return ``(depth, height, width)`` of about 0 to 1; it may bleach, or flicker."""
    stack = STACKS[kind](rng, shape, photographs)
    if rng.random() < 0.3:
        changes = rng.normal(-rng.uniform(0, 0.1), log_uniform(rng, 0.002, 0.1), shape[0])
        stack = stack * np.exp(changes.cumsum())[:: rng.choice([-1, 1]), None, None]
    return stack.clip(0) / max(stack.max(), 1)


def flashes(rng: Generator, shape: Shape) -> Array:
    """Return a few round spots of heights up to 1, each in a single frame."""
    frames, places = np.zeros(shape), np.indices(shape[1:])
    for k in rng.integers(shape[0], size=rng.integers(1, shape[0] // 2 + 2)):
        offsets = places - rng.uniform(0, shape[1:])[:, None, None]
        radii = np.hypot(*offsets) / log_uniform(rng, 0.8, 3.5)
        frames[k] += rng.uniform(0.5, 1) * np.exp(-(radii**2) / 2)
    return frames


def _moving(
    rng: Generator, shape: Shape, photographs: Photographs, kind: str | None = None
) -> Array:
    """Return one scene that drifts, shakes and flows."""
    n_frames, size = shape[0], np.add(shape[1:], 2 * SURROUND)
    kind = kind or choose(rng, SCENE_ODDS | {"mosaic": 0, "cells": 20, "spots": 14})
    (scene,) = make_scene(rng, kind, (1, *size), photographs)
    speed, shares = log_uniform(rng, *SPEEDS), rng.dirichlet([0.7, 0.3, 1]) ** 0.5
    drift, shakes = rng.normal(size=(2, 1)), rng.normal(size=(2, n_frames))
    times = np.arange(n_frames) - n_frames / 2
    shifts = shares[0] * drift * times + shares[1] * shakes.cumsum(axis=1)
    width = log_uniform(rng, 4, 20)
    flow = np.array([clouds(rng, tuple(size), width)[: shape[1], : shape[2]] for _ in "yx"])
    # A flow that is faster than this would tear the scene apart.
    flow *= min(speed * shares[2], width / n_frames)
    places = SURROUND + np.indices(shape[1:])[:, None] + speed * shifts[..., None, None]
    places = places + flow[:, None] * times[:, None, None]
    return ndimage.map_coordinates(scene, places, mode="mirror").clip(0)


def _spacing(rng: Generator) -> float:
    return 1.0 if rng.random() < 0.5 else log_uniform(rng, *SPACINGS)


def _solid(
    rng: Generator, shape: Shape, spacing: float, size: float, roughness: float
) -> Array:
    """Return a field of unit variance, with features of this size and some finer ones."""
    # The field repeats, so it is made deep enough to change along the depth as it should.
    depth = fft.next_fast_len(shape[0] + int(4 * size / spacing) + 2)
    plane = tuple(n + SURROUND for n in shape[1:])
    axes = (fft.fftfreq(depth, spacing), fft.fftfreq(plane[0]), fft.rfftfreq(plane[1]))
    z, y, x = ((2 * np.pi * size * own).astype(np.float32) for own in np.ix_(*axes))
    a, b, c = rng.normal(0, 0.6, 3).tolist()  # features are thinner in this direction
    squares = z**2 + y**2 + x**2 + (a * z + b * y + c * x) ** 2
    gains = np.exp(-squares / 2) + roughness * (1 + squares) ** -rng.uniform(1, 1.6)
    gains[0, 0, 0] = 0
    waves = rng.standard_normal((*gains.shape, 2), np.float32).view(np.complex64)[..., 0]
    field = fft.irfft2(fft.ifft(gains * waves, axis=0)[: shape[0]], plane)
    return (field / field.std())[:, : shape[1], : shape[2]].astype(float)


def _tubes(rng: Generator, shape: Shape, spacing: float) -> Array:
    """Return the lines along which two fields are both 0."""
    size = log_uniform(rng, 3, 9)
    first, second, strength = (_solid(rng, shape, spacing, size, 0) for _ in range(3))
    radius = log_uniform(rng, 0.5, 1.8) / size
    return np.exp(-(first**2 + second**2) / radius**2) * (1 + np.tanh(strength)) / 2
