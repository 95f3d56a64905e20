"""The small network that weighs the blocks' evidence, and pools it into a description.

A block alone cannot tell noise from texture. In each round it therefore hears of its
neighbours, of the blocks that are as bright, and of the whole image. The network chooses
which blocks those summaries trust. In colour, brightness and the two colour differences
also hear of each other.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array
from .brightness import N_KNOTS
from .evidence import N_TIES, Evidence
from .spectrum import N_BANDS, shares

N_ROUNDS, N_HEADS = 3, 4
MANY_BLOCKS = 1024  # it was trained on no more, and more would not change its mind
UNMEASURED = -1e4  # a logit that leaves a block out
RARE = 0.01  # a knot with this share of the attention is summarised by half its value
DARKEST = 0.05  # keeps the logarithm of a height finite, in the evidence's unit


class Judgement(NamedTuple):
    """Logarithms of variances, in the evidence's unit, with a row for each channel."""

    curves: Any  # at the knots
    fields: Any  # a factor for each block
    spectra: Any  # a factor for each band


def judge(
    weights: Mapping[str, Any], evidence: Evidence, ties: Array | None, xp: Any = np
) -> Judgement:
    """Run the network. ``xp`` is NumPy, or its like that also differentiates.

    With ``ties``, each three channels are the mixtures of one colour image.
    """
    n, *lattice = evidence.is_measured.shape
    measured = evidence.is_measured.reshape(n, -1, 1).astype(np.float32)
    hats = evidence.hats.reshape(n, -1, N_KNOTS)
    details = evidence.log_details.reshape(n, -1, 1)
    absent, counts = UNMEASURED * (1 - measured), measured.sum(axis=1)
    log_heights = np.log(evidence.heights + np.float32(DARKEST))
    own_heights = np.log(hats @ evidence.heights[..., None] + np.float32(DARKEST))

    def linear(name: str, x: Any) -> Any:
        rows = (
            xp.matmul(xp.reshape(x, (-1, x.shape[-1])), weights[name])
            + weights[f"{name}.bias"]
        )
        return xp.reshape(rows, (*x.shape[:-1], -1))

    def attention(name: str, blocks: Any) -> Any:
        logits = xp.swapaxes(linear(name, blocks) + absent, 1, 2)
        odds = xp.exp(logits - xp.max(logits, axis=2, keepdims=True))
        return odds / xp.sum(odds, axis=2, keepdims=True)

    def rectified(x: Any) -> Any:
        return x * (x > 0)

    def joined(*parts: Any) -> Any:
        return xp.concatenate([xp.reshape(part, (n, -1)) for part in parts], axis=1)

    def from_others(name: str, x: Any) -> Any:
        """Tell each mixture of all three, in the same place."""
        places = x.shape[1] if x.ndim == 3 else 1
        three = xp.swapaxes(xp.reshape(x, (n // 3, 3, places, -1)), 1, 2)
        told = linear(name, xp.reshape(three, (n // 3, places, -1)))
        told = xp.swapaxes(xp.reshape(told, (n // 3, places, 3, -1)), 1, 2)
        return xp.reshape(told, (*x.shape[:-1], -1))

    features = evidence.features.reshape(n, hats.shape[1], -1)
    blocks = linear("direct", features) + linear(
        "second", rectified(linear("first", features))
    )
    if ties is not None:
        blocks = blocks + linear("ties", ties.reshape(n, -1, N_TIES))
    size = np.log(np.minimum(counts, MANY_BLOCKS)) / 3
    whole = linear(
        "start", joined(size, log_heights / 3, np.sqrt(hats.sum(axis=1) / counts))
    )
    near = _Neighbourhoods(evidence.is_measured)
    for k in range(N_ROUNDS):
        heads, values = attention(f"{k}.attention", blocks), linear(f"{k}.values", blocks)
        by_knot = heads[:, :1] * np.swapaxes(hats, 1, 2)
        trust = xp.sum(by_knot, axis=2, keepdims=True) + RARE
        at_knots = xp.matmul(by_knot, values) / trust
        summary = joined(whole, xp.matmul(heads, values), at_knots, xp.sqrt(trust))
        summary = linear(f"{k}.summary", summary)
        if ties is not None:
            summary = summary + from_others(f"{k}.wholes", linear(f"{k}.tell", whole))
        whole = whole + linear(f"{k}.update", rectified(summary))
        heard = xp.concatenate(
            [blocks, *near.means(values, xp), xp.matmul(hats, at_knots)], axis=2
        )
        mixed = linear(f"{k}.heard", heard) + linear(f"{k}.whole", whole)[:, None]
        if ties is not None:
            mixed = mixed + from_others(f"{k}.across", values)
        blocks = blocks + linear(f"{k}.blocks", rectified(mixed))

    # Two means of the blocks' own estimates: of the variance, and of its rise with
    # brightness. Gates then let in whatever departs from that, where there is evidence.
    estimates = linear("estimates", blocks) + np.concatenate(
        [details, details - own_heights], 2
    )
    means = xp.sum(attention("trusted", blocks) * xp.swapaxes(estimates, 1, 2), axis=2)
    whole = whole + linear("last", rectified(linear("before_last", whole)))
    means = means + linear("corrections", whole)
    gates = (1 + xp.tanh(linear("gates", whole))) / 2
    curves = xp.logaddexp(means[:, :1], means[:, 1:] + log_heights)
    curves = curves + gates[:, :1] * linear("curves", whole)
    fields = gates[:, 1:2] * linear("fields", blocks)[..., 0]
    fields = fields - xp.sum(fields * measured[..., 0], axis=1, keepdims=True) / counts
    spectra = gates[:, 2:] * linear("spectra", whole)
    spectra = (
        spectra - xp.log(xp.dot(xp.exp(spectra), shares().astype(np.float32)))[:, None]
    )
    return Judgement(curves, xp.reshape(fields, (n, *lattice)), spectra)


def layer_shapes(
    n_features: int, width: int, n_values: int, whole: int
) -> dict[str, tuple[int, int]]:
    """Return the inputs and outputs of each linear layer, for a network of these widths."""
    shapes = {
        "direct": (n_features, width),
        "first": (n_features, 2 * width),
        "second": (2 * width, width),
        "ties": (N_TIES, width),
        "start": (1 + 2 * N_KNOTS, whole),
        "estimates": (width, 2),
        "trusted": (width, 2),
        "before_last": (whole, whole),
        "last": (whole, whole),
        "corrections": (whole, 2),
        "gates": (whole, 3),
        "curves": (whole, N_KNOTS),
        "fields": (width, 1),
        "spectra": (whole, N_BANDS),
    }
    for k in range(N_ROUNDS):
        shapes |= {
            f"{k}.attention": (width, N_HEADS),
            f"{k}.values": (width, n_values),
            f"{k}.summary": (whole + (N_HEADS + N_KNOTS) * n_values + N_KNOTS, whole),
            f"{k}.update": (whole, whole),
            f"{k}.heard": (width + 3 * n_values, width),
            f"{k}.whole": (whole, width),
            f"{k}.blocks": (width, width),
            f"{k}.tell": (whole, n_values),
            f"{k}.wholes": (3 * n_values, 3 * whole),
            f"{k}.across": (3 * n_values, 3 * width),
        }
    return shapes


class _Neighbourhoods:
    """Means over the measured blocks around each: the next ones, and a wider area."""

    def __init__(self, is_measured: Array) -> None:
        self._measured = is_measured[..., None].astype(np.float32)
        sides = is_measured.shape[2:]
        self._blurs = [
            [
                np.exp(-((np.subtract.outer(*[np.arange(n)] * 2) / width) ** 2) / 2)
                .round(4)
                .astype(np.float32)
                for n in sides
            ]
            for width in (0.8, max(2, max(sides) / 8))
        ]
        self._norms = [
            1 / np.maximum(self._blurred(self._measured, own, np), 1) for own in self._blurs
        ]

    def means(self, values: Any, xp: Any) -> list[Any]:
        planes = xp.reshape(values, (*self._measured.shape[:-1], -1)) * self._measured
        return [
            xp.reshape(self._blurred(planes, blur, xp) * norm, values.shape)
            for blur, norm in zip(self._blurs, self._norms, strict=True)
        ]

    @staticmethod
    def _blurred(planes: Any, blur: list[Array], xp: Any) -> Any:
        rows = xp.reshape(xp.matmul(blur[1], planes), (*planes.shape[:3], -1))
        return xp.reshape(xp.matmul(blur[0], rows), planes.shape)
