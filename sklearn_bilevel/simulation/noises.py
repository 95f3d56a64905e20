"""Kinds of noise. Each takes a generator, a scene of 0 to 1, and roughly a noise level."""

import io
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from PIL import Image
from scipy import ndimage

from .._typing import Array
from .draws import blur, choose, clouds, filtered, log_uniform, squared_frequencies
from .scenes import LUMA, bayer_pattern, resized

STEPS = 255  # of an 8-bit image
RESAMPLINGS = (
    Image.Resampling.BILINEAR,
    Image.Resampling.BICUBIC,
    Image.Resampling.LANCZOS,
)


class Shot(NamedTuple):
    """A noisy image, its truth, and what is known for certain of the noise."""

    noisy: Array
    clean: Array
    is_independent: bool = False  # between pixels and channels
    is_additive: bool = False  # as strong at any brightness
    field: Array | None = None  # a factor on the noise at each place


def white(rng: Generator, scene: Array, level: float) -> Shot:
    """Add Gaussian noise."""
    return Shot(scene + level * rng.standard_normal(scene.shape), scene, True, True)


def photon(rng: Generator, scene: Array, level: float) -> Shot:
    """Count photons, down to one at the brightest pixel; mostly with read noise."""
    scene = np.maximum(scene, 0)
    gain = min(level**2 / (scene.mean() + 0.05), 1)
    read = 0 if rng.random() < 0.35 else level * log_uniform(rng, 0.05, 1)
    counts: Array = rng.poisson(scene / gain)
    if rng.random() < 0.25:  # a photomultiplier's pulses differ in height
        counts = rng.gamma(2 * counts) / 2
    return Shot(gain * counts + read * rng.standard_normal(scene.shape), scene, True)


def speckle(rng: Generator, scene: Array, level: float) -> Shot:
    """Multiply by noise, as coherent imaging does."""
    looks = max(((scene.mean() + 0.05) / level) ** 2, 1)
    noisy = scene * rng.gamma(looks, 1 / looks, scene.shape)
    return Shot(noisy + 0.05 * level * rng.standard_normal(scene.shape), scene, True)


def impulsive(rng: Generator, scene: Array, level: float) -> Shot:
    """Add noise with longer or shorter tails than a Gaussian's."""
    draws = (rng.laplace(0, 0.7, scene.shape), rng.uniform(-1.7, 1.7, scene.shape))
    return Shot(scene + level * draws[rng.integers(2)], scene, True, True)


def _plain(rng: Generator, scene: Array, level: float) -> Shot:
    return choose(rng, {white: 3, photon: 2})(rng, scene, level)


def correlated(rng: Generator, scene: Array, level: float) -> Shot:
    """Blur the noise, perhaps in one direction, or sharpen it; often over a white floor."""
    shot, size = _plain(rng, scene, level), scene.shape[1:]
    elongation = 1 if rng.random() < 0.6 else log_uniform(rng, 1.5, 10)
    squares = squared_frequencies(rng, size, elongation)
    width = rng.uniform(0.35, 1.3 if elongation < 3 else 2.5)
    gains = np.exp(-squares * width**2 / 2)
    if rng.random() < 0.3:  # an amplifier's slower fall
        gains = (1 + squares * width**2) ** -rng.uniform(0.5, 1)
    if rng.random() < 0.15:  # the ramp of tomography, or unsharp masking
        gains = gains**0.5 * (squares + rng.uniform(0.02, 1)) ** 0.25
    if rng.random() < 0.4:
        gains = np.hypot(gains, log_uniform(rng, 0.03, 0.5) * gains.max())
    noise = filtered(shot.noisy - shot.clean, gains)
    if len(scene) > 1 and rng.random() < 0.5:
        noise += rng.uniform(-0.5, 3) * noise.mean(axis=0)
    return Shot(shot.clean + noise, shot.clean, False, shot.is_additive)


def resampled(rng: Generator, scene: Array, level: float) -> Shot:
    """Enlarge or turn a noisy image."""
    shot, size = _plain(rng, scene, level), scene.shape[1:]
    pair = np.vstack(shot[:2])
    if rng.random() < 0.25:
        order, angle = rng.choice([1, 3]), rng.uniform(0, 45)
        pair = ndimage.rotate(pair, angle, (1, 2), False, order=order, mode="reflect")
    else:
        part = np.ceil(np.divide(size, log_uniform(rng, 1.05, 2.5))).astype(int)
        pair = resized(pair[:, : part[0], : part[1]], size, RESAMPLINGS[rng.integers(3)])
    return Shot(pair[: len(scene)], pair[len(scene) :], False, shot.is_additive)


def camera(rng: Generator, scene: Array, level: float) -> Shot:
    """Record through a colour mosaic; then interpolate, tone-map and perhaps compress."""
    size, gamma = scene.shape[1:], rng.uniform(1.8, 2.4)
    light = np.broadcast_to(blur(scene, rng.uniform(0.3, 1.2)).clip(0), (3, *size))
    light = (log_uniform(rng, 0.3, 1.2) * light + 0.01) ** gamma
    balance = np.array([rng.uniform(1.3, 2.4), 1, rng.uniform(1.3, 2.4)])[:, None, None]
    pattern = bayer_pattern(size)
    raw = np.choose(pattern, light / balance)
    strength = min(level, 0.15) * (raw.mean() + 0.003) ** (1 - 1 / gamma)
    variance = strength**2 * (raw / raw.mean() + log_uniform(rng, 0.02, 1))
    raws = np.array([raw + np.sqrt(variance) * rng.standard_normal(size), raw])
    pair = _demosaiced(raws * balance.ravel()[pattern], pattern, int(rng.choice([0, 1, 1])))
    grey = pair.mean(axis=1, keepdims=True)
    pair = grey + rng.uniform(1, 1.8) * (pair - grey)  # as a colour matrix does
    pair = (pair.clip(0, 1) + 0.002) ** (1 / gamma) - 0.002 ** (1 / gamma)
    if rng.random() < 0.5:  # the camera's own denoising and sharpening
        grey = np.tensordot(LUMA, pair, (0, 1))[:, None]
        pair = blur(pair - grey, log_uniform(rng, 0.5, 3)) + grey
        pair += rng.uniform(-1, 0.7) * (grey - blur(grey, rng.uniform(0.6, 1.2)))
    if rng.random() < 0.5:
        pair[0] = pair[1] + _blotches(rng, pair[0] - pair[1])
    if rng.random() < 0.5:  # that denoising is stronger in some places
        patchy = np.exp(rng.uniform(0, 0.25) * clouds(rng, size, log_uniform(rng, 1, 10)))
        pair[0] = pair[1] + patchy * (pair[0] - pair[1])
    if len(scene) == 1:
        pair = np.tensordot(LUMA, pair, (0, 1))[:, None]
    noisy = (
        _rounded(pair[0])
        if rng.random() < 0.6
        else _compressed(pair[0], rng.integers(80, 101))
    )
    return _unbiased(noisy, pair[1])


def jpeg(rng: Generator, scene: Array, level: float) -> Shot:
    """Compress a noisy image."""
    shot = _plain(rng, scene, min(level, 0.15))
    return _unbiased(_compressed(shot.noisy, rng.integers(50, 98)), shot.clean)


def clipped(rng: Generator, scene: Array, level: float) -> Shot:
    """Store a noisy image in 8 bits, perhaps overexposed or with its blacks cut off."""
    exposed = log_uniform(rng, 0.7, 1.8) * scene - max(rng.uniform(-0.2, 0.1), 0)
    shot = choose(rng, {_plain: 2, correlated: 1})(rng, exposed, max(level, 1 / STEPS))
    return _unbiased(_rounded(shot.noisy), shot.clean)._replace(
        is_independent=shot.is_independent
    )


def striped(rng: Generator, scene: Array, level: float) -> Shot:
    """Add an offset to each row or column, as a sensor's amplifiers do."""
    shot, shape = _plain(rng, scene, level), list(scene.shape)
    shape[rng.integers(1, 3)] = 1
    stripes = level * log_uniform(rng, 0.15, 1) * rng.standard_normal(shape)
    return Shot(shot.noisy + stripes, shot.clean, False, shot.is_additive)


def varying(rng: Generator, scene: Array, level: float) -> Shot:
    """Make the noise stronger in some places: gradually, or across sharp borders."""
    shot = choose(rng, {white: 6, photon: 1, correlated: 1})(rng, scene, level)
    size = scene.shape[1:]
    rows, columns = np.indices(size) / np.array(size)[:, None, None] - rng.random((2, 1, 1))
    shapes = [
        rng.normal() * rows + rng.normal() * columns,
        rows**2 + columns**2,
        clouds(rng, size, max(size) / rng.uniform(4, 10)),
        rows > 0,
        columns > 0,
        (rows > 0) & (columns > 0),
        np.abs(rows) < rng.uniform(0.03, 0.15),
        np.abs(columns) < rng.uniform(0.03, 0.15),
        np.maximum(np.abs(rows), np.abs(columns)) < rng.uniform(0.1, 0.3),
    ]
    shape = rng.choice([-1.0, -1.0, 1.0]) * shapes[rng.integers(len(shapes))]
    exponents = (shape - shape.mean()) / (np.ptp(shape) or 1)
    field = log_uniform(rng, 1.5, 30) ** exponents
    scale = np.sqrt(np.mean(field**2))
    noisy = shot.clean + field / scale * (shot.noisy - shot.clean)
    return shot._replace(noisy=noisy, field=field)


NOISES: dict[str, Callable[[Generator, Array, float], Shot]] = {
    kind.__name__: kind
    for kind in (
        white,
        photon,
        speckle,
        impulsive,
        correlated,
        resampled,
        camera,
        jpeg,
        clipped,
        striped,
        varying,
    )
}


def _rounded(image: Array) -> Array:
    return np.round(STEPS * image.clip(0, 1)) / STEPS


def _compressed(image: Array, quality: np.integer) -> Array:
    pixels = np.moveaxis(np.round(STEPS * image.clip(0, 1)).astype(np.uint8), 0, 2)
    file = io.BytesIO()
    Image.fromarray(pixels if len(image) > 1 else pixels[..., 0]).save(
        file, "jpeg", quality=int(quality)
    )
    return np.moveaxis(np.atleast_3d(np.asarray(Image.open(file))), 2, 0) / STEPS


def _blotches(rng: Generator, noise: Array) -> Array:
    """Return what a camera's adaptive denoising leaves: coarse noise, most so in colour."""
    squares, grey = squared_frequencies(rng, noise.shape[1:]), np.tensordot(LUMA, noise, 1)
    result = np.zeros(noise.shape)
    for part, widths in ((grey, (0.3, 2.5)), (noise - grey, (1, 8))):
        gains = (1 + squares * log_uniform(rng, *widths) ** 2) ** -rng.uniform(0.4, 1.5)
        gains = np.hypot(gains, log_uniform(rng, 0.01, 0.25))
        size = np.sqrt(np.mean(gains**2)) * log_uniform(rng, 0.7, 1.5)
        result += size * filtered(part, gains)
    return result * (noise.std() / (result.std() or 1)) ** rng.uniform(0, 0.7)


def _demosaiced(raws: Array, pattern: Array, sharpness: float) -> Array:
    """Interpolate each colour; with ``sharpness``, the others lend it their detail."""
    seen = pattern == np.arange(3)[:, None, None]

    def spread(values: Array, width: float) -> Array:
        return blur(values * seen, width) / (blur(1.0 * seen, width) + np.finfo(float).tiny)

    raws = raws[:, None]
    smooth = spread(raws, 1.0)
    detail = raws - np.sum(smooth * seen, axis=1, keepdims=True)
    return smooth + detail if sharpness else np.where(seen, raws, spread(raws, 0.5))


def _unbiased(noisy: Array, clean: Array) -> Shot:
    """Take for the truth what the mean of many such images would show.

    Clipping and tone curves move that mean, by an amount that follows the brightness.
    """
    truths = []
    for f, g in zip(noisy, clean, strict=True):
        middle, reach = g.clip(0, 1), 2.5 * np.std(f - g.clip(0, 1)) + 1 / STEPS
        # The shift is largest at either end, and fades within a few noise levels.
        fades = np.exp(-np.array([np.abs(g), np.abs(1 - g)]) / reach * 3).reshape(2, -1)
        normal = fades @ fades.T + np.eye(2)
        shifts = np.linalg.solve(normal, fades @ (f - middle).ravel())
        truths.append(middle + (shifts @ fades).reshape(g.shape))
    return Shot(noisy, np.array(truths))
