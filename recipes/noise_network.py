"""Train the network that describes noise, on simulated images alone."""

import argparse
import pickle
from functools import partial
from pathlib import Path
from typing import NamedTuple

import autograd
import autograd.extend
import autograd.numpy as anp
import numpy as np
from threadpoolctl import threadpool_limits

from examples import plain_sample, read_photographs
from sklearn_bilevel.images.windows import blurred
from sklearn_bilevel.learning.adam import Adam
from sklearn_bilevel.noise import network
from sklearn_bilevel.noise.blocks import MAX_BLOCKS, sample_blocks
from sklearn_bilevel.noise.description import mixed
from sklearn_bilevel.noise.evidence import Evidence, Scale, gather_evidence, gather_ties
from sklearn_bilevel.noise.residuals import describe_residuals
from sklearn_bilevel.simulation.draws import choose, log_uniform
from sklearn_bilevel.simulation.noises import NOISES, Shot
from sklearn_bilevel.simulation.samples import NOISE_ODDS, SCENE_ODDS, draw_shot
from sklearn_bilevel.simulation.scenes import PHOTOGRAPHIC, make_scene

WEIGHTS = Path(network.__file__).with_name("network.npz")
WIDTHS = {"width": 64, "n_values": 24, "whole": 128}
DECAY, WARM_UP = 0.03, 100
BATCHES, BATCH_BLOCKS, MAX_BATCH = 3, 1600, 24  # a step has batches of several forms
REUSE = 4  # simulating takes longer than learning, so each batch is used this often


class Form(NamedTuple):
    """A simulated square, cut into planes, of which some are seen on a lattice."""

    side: int
    plane: tuple[int, int]
    n_planes: int = 1
    max_blocks: int = MAX_BLOCKS

    def cut(self, image: np.ndarray) -> np.ndarray:
        (height, width), (rows, columns) = self.plane, self.side // np.array(self.plane)
        whole = image[: rows * height, : columns * width]
        planes = whole.reshape(rows, height, columns, width).swapaxes(1, 2)
        return planes.reshape(1, -1, height, width)[:, : self.n_planes]


FORMS = {
    Form(48, (8, 8)): 0.3,
    Form(48, (1, 48)): 0.1,
    Form(48, (48, 3)): 0.1,
    Form(48, (20, 20)): 0.5,
    Form(48, (40, 40)): 1,
    Form(64, (64, 64)): 4,
    Form(96, (96, 96)): 4,
    Form(128, (128, 128)): 6,
    Form(176, (176, 176)): 4,
    Form(256, (256, 256)): 2.5,
    Form(320, (320, 320), max_blocks=400): 0.7,
    Form(96, (8, 8), 100): 0.4,
    Form(96, (1, 32), 30): 0.1,
    Form(160, (40, 40), 12): 0.6,
}
COLOUR_SIDES = {48: 1, 64: 3, 96: 4, 128: 6, 176: 4, 256: 2}
SOURCES = {
    "mixed": 52,
    "plain": 15,
    "fine": 16,
    "varying": 6,
    "channel": 6,
    "difference": 2,
    "clean": 3,
}
NEVER_CLEAN = dict.fromkeys([*PHOTOGRAPHIC, "mosaic"], 0)
COLOUR_SHARE = 0.35  # of the batches hold the three mixtures of each image


class Truth(NamedTuple):
    """Variances in the evidence's unit, and the blocks that count."""

    curve: np.ndarray
    log_field: np.ndarray
    spectrum: np.ndarray
    counts: np.ndarray


def draw(rng: np.random.Generator, side: int, photographs: dict) -> Shot:
    source, shape = choose(rng, SOURCES), (1, side, side)
    pictures = photographs[3 if side > 180 or rng.random() < 0.3 else 1]
    if source == "plain":
        noisy, clean, _ = plain_sample(rng, shape, pictures)
        return Shot(noisy[:, 0], clean[:, 0], True, True)
    if source == "varying":
        scene = make_scene(rng, choose(rng, SCENE_ODDS), shape, photographs[3])
        return NOISES["varying"](rng, scene, log_uniform(rng, 0.03, 0.25))
    if source == "fine":  # the scenes that look most like noise
        kind = choose(rng, {"texture": 2, "mosaic": 3, "photograph": 2})
        if kind == "photograph":  # with every second pixel, it is aliased
            pictures = [photographs[3][rng.integers(len(photographs[3]))][::2, ::2]]
        scene = make_scene(rng, kind, shape, pictures)
        noise = choose(rng, NOISE_ODDS | {"white": 70, "camera": 2})
        return NOISES[noise](rng, scene, log_uniform(rng, 0.006, 0.15))
    if source == "mixed":
        return draw_shot(rng, shape, photographs[3])
    if source == "clean":
        scene = make_scene(rng, choose(rng, SCENE_ODDS | NEVER_CLEAN), shape, pictures)
        return NOISES["white"](rng, scene, log_uniform(rng, 1e-5, 2e-3))
    shot = draw_colour(rng, side, photographs)
    if source == "channel":
        k = rng.integers(3)
        return shot._replace(noisy=shot.noisy[k : k + 1], clean=shot.clean[k : k + 1])
    k = rng.integers(1, 3)
    noisy, clean = (mixed(x[:, None])[k] for x in shot[:2])
    return shot._replace(noisy=noisy, clean=clean, is_additive=True)


def draw_colour(rng: np.random.Generator, side: int, photographs: dict) -> Shot:
    shape, pictures = (3, side, side), photographs[3]
    if (chance := rng.random()) < 0.25:
        noisy, clean, _ = plain_sample(rng, shape, pictures)
        return Shot(noisy[:, 0], clean[:, 0], True, True)
    if chance < 0.5:
        kind = choose(rng, {"photograph": 1, "close_up": 2})
        scene = make_scene(rng, kind, shape, pictures)
        return NOISES["camera"](rng, scene, log_uniform(rng, 0.015, 0.2))
    return draw_shot(rng, shape, pictures)


def colour_examples(rng: np.random.Generator, side: int, photographs: dict) -> list:
    """Return the three mixtures of an image, each with its ties to the others."""
    shot, form = draw_colour(rng, side, photographs), Form(side, (side, side))
    levels = (shot.noisy - shot.clean).std(axis=(1, 2), keepdims=True) + 1e-9
    levels *= np.exp(rng.normal(0, log_uniform(rng, 0.01, 0.15), levels.shape))
    noisy, clean = (mixed(x / levels, 0) for x in shot[:2])
    blocks = sample_blocks([noisy[:, None]], MAX_BLOCKS // 3)[:, :, ::2]
    found, truths = [gather_evidence(own, form.plane) for own in blocks], []
    if None in found:
        return []
    for k, (evidence, scale) in enumerate(found):
        # A difference's noise follows the brightness, which it does not show.
        own = shot._replace(noisy=noisy[k : k + 1], clean=clean[k : k + 1])
        own = own._replace(is_additive=shot.is_additive or k > 0)
        truths.append(truth_of(own, np.ones(form.plane), form, evidence, scale))
    if None in truths:
        return []
    evidence = [own for own, _ in found]
    return list(zip(evidence, truths, gather_ties(blocks, found), strict=True))


def grey_examples(rng: np.random.Generator, form: Form, photographs: dict) -> list:
    shot = draw(rng, form.side, photographs)
    noisy, counts = shot.noisy[0].copy(), np.ones((form.side,) * 2)
    if rng.random() < 0.12:  # padding, or a blown highlight, which shows no noise
        places = np.indices(counts.shape) / form.side - rng.random((2, 1, 1))
        frame = -np.abs(np.indices(counts.shape) - form.side / 2).max(axis=0)
        far = (np.hypot(*places), rng.choice([-1, 1]) * places[rng.integers(2)], frame)[
            rng.integers(3)
        ]
        blank = far <= np.quantile(far, rng.uniform(0.03, 0.7))
        noisy[blank] = rng.choice([0, noisy.min(), noisy.max(), noisy.mean()])
        counts[blank] = 0

    blocks = sample_blocks([form.cut(noisy)], form.max_blocks)[0]
    if (found := gather_evidence(blocks, form.plane)) is None:
        return []
    truth = truth_of(shot, counts, form, *found)
    return [] if truth is None else [(found[0], truth)]


def truth_of(
    shot: Shot, counts: np.ndarray, form: Form, evidence: Evidence, scale: Scale
) -> Truth | None:
    field = np.ones(counts.shape) if shot.field is None else shot.field
    lattice, cut = evidence.is_measured.shape, form.cut

    def by_block(image: np.ndarray) -> np.ndarray:
        planes = (
            np.array([blurred(plane[None], 2)[0] for plane in cut(image)[0]])
            if np.ptp(image)
            else cut(image)[0]
        )
        rows, columns = (
            ((np.arange(n) + 0.5) * size / n).astype(int)
            for n, size in zip(lattice[1:], form.plane, strict=True)
        )
        return planes[:, rows[:, None], columns]

    log_field, counts = 2 * by_block(np.log(field)), by_block(counts) ** 4
    residual = (shot.noisy - shot.clean) / field * np.exp(log_field.mean() / 2) / scale.unit
    curve = np.full(len(scale.knots), np.mean(residual**2))
    spectrum = np.ones(network.N_BANDS)
    if not (shot.is_additive and shot.is_independent):
        noise = describe_residuals(
            [residual[:, None]], [shot.clean[:, None]], scale.knots[None]
        )
        curve = curve if shot.is_additive else curve * noise.spreads[0] ** 2
        spectrum = spectrum if shot.is_independent else noise.spectra[0]
    if not (counts.sum() > 0 and 0 < curve.max() < 1e12):
        return None
    truth = (curve, log_field - log_field.mean(), spectrum, counts / counts.sum())
    return Truth(*(own.astype(np.float32) for own in truth))


def new_batch(rng: np.random.Generator, photographs: dict) -> tuple:
    """Return evidence, the truth, and any ties."""
    if rng.random() < COLOUR_SHARE:
        draw_more = partial(colour_examples, rng, choose(rng, COLOUR_SIDES), photographs)
    else:
        draw_more = partial(grey_examples, rng, choose(rng, FORMS), photographs)
    examples, n_blocks = [], 0
    while len(examples) < MAX_BATCH and n_blocks < BATCH_BLOCKS:
        examples += draw_more()
        n_blocks = sum(own[0].is_measured.size for own in examples)
    evidence, truth, *ties = zip(*examples, strict=True)
    return (
        Evidence(*map(np.array, zip(*evidence, strict=True))),
        Truth(*map(np.array, zip(*truth, strict=True))),
        np.array(ties[0]) if ties else None,
    )


def cost(excess):
    """Of a level whose logarithm is too high by this: too much smoothing does more harm."""
    size = anp.sqrt(excess**2 + 0.015**2)
    beyond = excess - 0.12
    return anp.log1p(size) + 0.35 * excess * (excess > 0) + beyond * (beyond > 0)


def losses(weights: dict, evidence: Evidence, truth: Truth, ties: np.ndarray | None):
    """Return each example's errors: at the blocks, on the curve, and in the bands."""
    judged, n = network.judge(weights, evidence, ties, anp), len(truth.curve)
    hats = evidence.hats.reshape(n, -1, network.N_KNOTS)
    counts = truth.counts.reshape(n, -1)
    curves = anp.exp(judged.curves)
    found = anp.sum(hats * curves[:, None], axis=2) * anp.exp(
        anp.reshape(judged.fields, (n, -1))
    )
    wanted = np.sum(hats * truth.curve[:, None], axis=2) * np.exp(
        truth.log_field.reshape(n, -1)
    )
    variance = np.sum(counts * wanted, axis=1, keepdims=True) + np.float32(1e-12)
    floor = np.minimum(0.003 * variance, 0.03) + np.float32(
        1e-4
    )  # fainter noise does not matter

    def excess(a, b, least):
        return (anp.log(a + least) - np.log(b + least)) / 2

    # The noisiest blocks hold most of the error.
    shares = counts * (1 + np.sqrt(wanted / variance)) / 2
    at_blocks = anp.sum(shares * cost(excess(found, wanted, floor)), axis=1)
    shares = np.sqrt(np.sum(hats * counts[..., None], axis=1))
    on_curve = anp.sum(
        shares * cost(excess(curves, truth.curve, floor)), axis=1
    ) / shares.sum(axis=1)
    level = excess(anp.sum(counts * found, axis=1, keepdims=True), variance, floor)
    shape = excess(anp.exp(judged.spectra), truth.spectrum, np.float32(0.03))
    in_bands = (
        anp.sum(cost(level + shape) + anp.sqrt(shape**2 + 1e-4) / 3, axis=1)
        / network.N_BANDS
    )
    return at_blocks, on_curve, in_bands


def loss(weights: dict, evidence: Evidence, truth: Truth, ties: np.ndarray | None):
    at_blocks, on_curve, in_bands = losses(weights, evidence, truth, ties)
    # Large images show more, so their errors count for more.
    return anp.sum(at_blocks + on_curve / 3 + in_bands) / len(truth.curve) ** 0.5


@autograd.extend.primitive
def tapped(_, array: np.ndarray, gradients: dict, name: str) -> np.ndarray:
    """Pass an array on, and keep its gradient: autograd's own dictionaries are slow."""
    return array


autograd.extend.defvjp(
    tapped,
    lambda _, x, array, gradients, name: lambda g: gradients.update({name: g}) or 0.0,
)


def loss_and_gradients(weights: dict, batch: tuple) -> tuple[float, dict]:
    gradients = {name: np.zeros_like(own) for name, own in weights.items()}

    def of_nothing(x):
        return loss(
            {name: tapped(x, own, gradients, name) for name, own in weights.items()}, *batch
        )

    with np.errstate(over="ignore"):  # in the slope of a gate that is fully open or shut
        return autograd.value_and_grad(of_nothing)(0.0)[0], gradients


def first_weights(rng: np.random.Generator, n_features: int) -> dict:
    weights = {}
    for name, shape in network.layer_shapes(n_features, **WIDTHS).items():
        is_quiet = shape[1] < WIDTHS["n_values"] or name.endswith(
            ("update", "blocks", "last", "ties", "wholes", "across")
        )
        weights[name] = rng.normal(0, (0.2 if is_quiet else 1) / shape[0] ** 0.5, shape)
        weights[f"{name}.bias"] = np.zeros(shape[1])
    weights["corrections.bias"][1] = -3
    return {name: own.astype(np.float32) for name, own in weights.items()}


def train(
    photographs: dict, n_steps: int, first_rate: float, checkpoint: Path, start: Path | None
) -> dict:
    rng = np.random.default_rng(n_steps)
    batches = [new_batch(rng, photographs) for _ in range(WARM_UP)]
    weights = first_weights(rng, batches[0][0].features.shape[-1])
    if start is not None:
        weights |= {name: own.astype(np.float32) for name, own in np.load(start).items()}
    adam, recent = Adam([own.shape for own in weights.values()], rotate=True), []
    if checkpoint.exists():
        weights, adam, rng = pickle.loads(checkpoint.read_bytes())
    while (step := adam.n_steps) < n_steps:
        gradient = 0
        for _ in range(BATCHES):
            # Batches are made sooner than they are needed, so that the pool soon grows.
            if is_new := rng.random() < 2 * (1 - step / n_steps) / REUSE:
                batches.append(new_batch(rng, photographs))
            k = -1 if is_new else int(len(batches) * rng.random() ** 0.5)
            value, by_name = loss_and_gradients(weights, batches[k])
            gradient = gradient + np.concatenate(
                [by_name[name] for name in weights], axis=None
            )
            recent.append(value)
        rate = first_rate * min((step + 1) / WARM_UP, 1) * (1 - step / n_steps)
        ends = np.cumsum([own.size for own in weights.values()])[:-1]
        for own, move in zip(
            weights.values(), np.split(adam.direction(gradient), ends), strict=True
        ):
            own -= rate * (move.reshape(own.shape) + DECAY * own)
        if adam.n_steps % 250 == 0:
            print(f"step {adam.n_steps}: loss {np.mean(recent):.3f}", flush=True)
            checkpoint.write_bytes(pickle.dumps((weights, adam, rng)))
            recent.clear()
    return weights


if __name__ == "__main__":
    command = argparse.ArgumentParser(description=__doc__)
    command.add_argument("data", type=Path, help="the folder described in docs/results.md")
    command.add_argument("checkpoint", type=Path, help="a file to resume from")
    command.add_argument("--steps", type=int, default=18_000)
    command.add_argument("--rate", type=float, default=2e-3)
    command.add_argument("--start", type=Path, help="weights to go on from")
    args = command.parse_args()
    pictures = {n: read_photographs(args.data, n) for n in (1, 3)}
    with threadpool_limits(1):
        trained = train(pictures, args.steps, args.rate, args.checkpoint, args.start)
    if args.start:  # the mean of both ends judges levels better than either
        trained = {
            name: (own + trained[name]) / 2 for name, own in np.load(args.start).items()
        }
    np.savez_compressed(
        WEIGHTS, **{name: own.astype(np.float16) for name, own in trained.items()}
    )
