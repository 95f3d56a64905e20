"""The stream of simulated patches that the guided models learn from."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from skimage.color import rgb2gray
from skimage.io import imread

from sklearn_bilevel.images.windows import blurred
from sklearn_bilevel.learning.pairs import Pair
from sklearn_bilevel.model.observation import Observation, observe_described
from sklearn_bilevel.noise.description import Noise, normalized
from sklearn_bilevel.simulation.draws import choose, log_uniform
from sklearn_bilevel.simulation.noises import NOISES, Shot
from sklearn_bilevel.simulation.samples import LEVELS, Sample, described, draw_shot
from sklearn_bilevel.simulation.scenes import make_scene
from sklearn_bilevel.simulation.stacks import flashes, make_stack

HELD_OUT = 20  # every such picture is kept for comparing models
USUAL_LEVELS, ALL_LEVELS = (12, 58), (2.5, 90)  # of white noise on photographs, in 255ths
# The photographs are mostly of nature, and small. Users' are neither.
PLAIN_ODDS = {"photograph": 90, "close_up": 4, "patterned": 6}
QUIET_EMPHASIS = 1.5  # at 2, errors would count in each pixel's own noise levels
# Mixed samples have gradients several times as large, which would drown the others.
MIXED_EMPHASIS = 0.15
HOLED_SHARE = 0.03
UNEQUAL_SHARE = 0.15  # of photographs in colour: each channel has a level of its own
# A wider patch needs float64, and is solved alone. It is in noise levels, and falls where
# the local level is below QUIET.
WIDEST, QUIET = 2000, 0.01

STACK_ODDS = {"film": 38, "cuts": 6, "tissue": 30, "specimen": 20, "fractal": 6}
STACK_NOISE_ODDS = {
    "white": 42,
    "photon": 38,
    "correlated": 9,
    "clipped": 6,
    "varying": 3,
    "speckle": 2,
}
STACK_LEVELS = (0.03, 0.4)
# A flash is a small part of a film, but often the part that it was taken for.
FLASH_SHARE, FLASH_EMPHASIS, FLASH_HEIGHTS = 0.5, 5, (1.5, 12)  # the last in noise levels

type Example = tuple[Sample, np.ndarray]  # with each pixel's emphasis


def read_photographs(data: Path, n_channels: int, held_out: bool = False) -> list:
    def read(folder: str) -> list:
        paths = enumerate(sorted((data / folder).iterdir()))
        return [imread(path) for k, path in paths if (k % HELD_OUT == 0) == held_out]

    photographs = read("bsds-train")
    if n_channels == 3:
        return photographs
    # A large photograph counts twice: in colour, from which mosaics can be made, and grey.
    greys = [(255 * rgb2gray(x)).round().astype(np.uint8) for x in photographs]
    return photographs + greys + read("train400")


def plain_sample(rng: np.random.Generator, shape: tuple, photographs: list) -> Sample:
    """Return a photograph with white noise of a known level."""
    level = log_uniform(rng, *(USUAL_LEVELS if rng.random() < 0.7 else ALL_LEVELS)) / 255
    levels = np.full(shape[0], level)
    if shape[0] > 1 and rng.random() < UNEQUAL_SHARE:
        levels *= np.exp(rng.uniform(-1, 1, shape[0]) * rng.uniform(0.1, 1.4))
    clean = make_scene(rng, choose(rng, PLAIN_ODDS), shape, photographs)[:, None]
    noisy = clean + levels[:, None, None, None] * rng.standard_normal(clean.shape)
    return Sample(noisy, clean, Noise.white(levels))


def halved(images: np.ndarray) -> np.ndarray:
    """Return the mean of each 2×2 pixels; an odd last row or column counts twice."""
    odd = [(0, 0)] * (images.ndim - 2) + [(0, size % 2) for size in images.shape[-2:]]
    even = np.pad(images, odd, "edge")
    rows = even[..., ::2, :] + even[..., 1::2, :]
    return (rows[..., ::2] + rows[..., 1::2]) / 4


def misjudged(rng: np.random.Generator, noise: Noise) -> Noise:
    """Give a description errors like those of an estimate."""
    size = log_uniform(rng, 0.02, 0.15) * (0.5 if noise.is_white else 1)

    def factors(like: np.ndarray) -> np.ndarray:
        own = rng.standard_normal(like.shape) / 2 + rng.standard_normal(like.shape[1:])
        return np.exp(size * own)

    changes = {"levels": noise.levels * factors(noise.levels)}
    if noise.follows_brightness:
        changes["spreads"] = noise.spreads * factors(noise.spreads)
    if noise.is_correlated or rng.random() < 0.1:
        changes["spectra"] = np.array(
            list(map(normalized, noise.spectra * factors(noise.spectra)))
        )
    if noise.mixtures.size:
        changes["mixtures"] = normalized(noise.mixtures * factors(noise.mixtures))
    if noise.follows_place and rng.random() < 0.8:
        cells = blurred(halved(halved(halved(np.log(noise.field)))), rng.uniform(0.1, 1.2))
        changes["field"] = np.exp(cells) * factors(cells)
    return replace(noise, **changes)


def planar_sample(
    rng: np.random.Generator, shape: tuple, photographs: list, plain_share: float
) -> Example:
    """Return a photograph with white noise, or else any scene with any noise."""
    if rng.random() < plain_share:
        return plain_sample(rng, shape, photographs), np.ones((1, *shape[1:]))
    return mixed_sample(rng, shape, photographs)


def mixed_sample(rng: np.random.Generator, shape: tuple, photographs: list) -> Example:
    """Return any scene with any noise."""
    while not (shot := draw_shot(rng, shape, photographs)).noisy.std(axis=(1, 2)).all():
        pass
    return roughly_described(rng, shot)


def stack_sample(rng: np.random.Generator, shape: tuple, photographs: list) -> Example:
    """Return a film or a volume. Its planes get their noise as one tall image."""
    kind, events = choose(rng, STACK_ODDS), np.zeros(shape)
    stack = make_stack(rng, kind, shape, photographs)
    level = log_uniform(rng, *(STACK_LEVELS if rng.random() < 0.85 else LEVELS))
    if kind == "film" and rng.random() < FLASH_SHARE:
        events = flashes(rng, shape)
        stack = stack + level * log_uniform(rng, *FLASH_HEIGHTS) * events
        stack /= max(stack.max(), 1)
    shot = NOISES[choose(rng, STACK_NOISE_ODDS)](rng, stack.reshape(1, -1, shape[2]), level)
    if not shot.noisy.std():
        return stack_sample(rng, shape, photographs)
    (noisy, clean, noise), emphasis = roughly_described(rng, shot)
    if (field := noise.field).size > 1:
        noise = replace(noise, field=field.reshape(1, shape[0], -1, field.shape[-1]))
    sample = Sample(noisy.reshape(1, *shape), clean.reshape(1, *shape), noise)
    return sample, emphasis.reshape(shape) * (1 + FLASH_EMPHASIS * events)


def roughly_described(rng: np.random.Generator, shot: Shot) -> Example:
    """Describe a shot's noise as an estimate would, and perhaps leave some pixels out."""
    shape = shot.noisy.shape
    noisy, clean, noise = described(shot)
    if rng.random() < HOLED_SHARE:
        holes = rng.random(shape[1:]) < log_uniform(rng, 0.02, 0.9)
        if rng.random() < 0.3:
            holes[:] = np.indices(shape[1:])[rng.integers(2)] % 2
        noisy = np.where(holes, np.nan, noisy)
    # A quiet part must come out as well as it would alone, though its errors are small.
    emphasis = np.broadcast_to(
        MIXED_EMPHASIS * noise.field[0, 0] ** -QUIET_EMPHASIS, (1, *shape[1:])
    )
    return Sample(noisy, clean, misjudged(rng, noise)), emphasis


def as_pairs(samples: list[Example]) -> list[Pair]:
    """Return one stack of all the patches that can be solved together, and the others."""
    together, alone = [], []
    for (noisy, clean, noise), emphasis in samples:
        seen = observe_described(noisy[None], noise)
        pair = Pair(
            seen, (clean - seen.offsets) / seen.units, emphasis=emphasis[None, None]
        )
        quietest = 1 if seen.noise is None else min(seen.noise.min() / QUIET, 1)
        is_usual = seen.missing is None and np.abs(seen.f).max() < WIDEST * quietest
        (together if is_usual else alone).append(pair)
    return [_stacked(together), *alone] if together else alone


def _stacked(pairs: list[Pair]) -> Pair:
    parts = [pair.seen for pair in pairs]
    ones = np.ones_like(parts[0].f[:, :1])
    seen: Observation = parts[0]._replace(
        f=np.vstack([own.f for own in parts]),
        noise=np.vstack([ones if own.noise is None else own.noise for own in parts]),
        conditions=np.vstack([own.conditions for own in parts]),
    )
    if any(own.balance is not None for own in parts):
        even = np.ones_like(seen.units[:1])
        balances = [even if own.balance is None else own.balance for own in parts]
        seen = seen._replace(balance=np.vstack(balances))
    return Pair(
        seen,
        np.vstack([pair.target for pair in pairs]),
        emphasis=np.vstack([pair.emphasis for pair in pairs]),
    )
