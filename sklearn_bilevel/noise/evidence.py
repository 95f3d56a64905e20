"""What each block shows of the noise, as numbers that do not depend on the data's units."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._typing import Array
from . import spectrum
from .blocks import SIDE
from .brightness import BRIGHTNESS_BLUR, N_KNOTS, place_knots

# Of the blocks' fine detail. The first is the unit of all that follows.
QUIET_QUANTILE, BUSY_QUANTILE = 0.25, 0.95
LOG_LIMIT = 12  # a ratio of powers beyond e to this is mostly float32's rounding
N_TIES = 11  # the features of `gather_ties`
CORE = slice(SIDE // 4 - 1, SIDE - SIDE // 4 + 1)  # the middle of a block, and its rim
# Local brightness is read at these places along each axis of a block.
_OFFSETS = (
    np.arange(SIDE) - np.arange(SIDE // 4 + 0.5, SIDE - SIDE // 4, 2)[:, None]
) / BRIGHTNESS_BLUR
_BLUR = np.exp(-(_OFFSETS**2) / 2) / np.exp(-(_OFFSETS**2) / 2).sum(axis=1, keepdims=True)
_FINE = spectrum.shares() * (np.arange(spectrum.N_BANDS) >= 2 * spectrum.N_DIRECTIONS)


class Evidence(NamedTuple):
    """One channel's blocks, on the lattice ``(planes, rows, columns)``.

    The network takes these with a further first axis, for several channels at once.
    """

    features: Array  # (*lattice, features)
    is_measured: Array  # lattice
    is_varied: Array  # lattice: whether a block is measured, and not constant
    log_details: Array  # lattice: the logarithm of each block's fine detail, as a variance
    hats: Array  # (*lattice, N_KNOTS): the share of its pixels at each knot
    heights: Array  # (N_KNOTS,): the knots' brightness above the first


class Scale(NamedTuple):
    """What ties the evidence to the data's own units."""

    unit: float
    knots: Array


def gather_evidence(
    blocks: Array, plane_shape: tuple[int, ...]
) -> tuple[Evidence, Scale] | None:
    """Describe one channel's blocks; None if nothing varies within any."""
    is_measured = ~np.isnan(blocks[..., 0, 0])
    if not len(own := blocks[is_measured]):
        return None
    centres = own[:, SIDE // 2, SIDE // 2].copy()
    own -= centres[:, None, None]
    spans = np.abs(own).max(axis=(1, 2), initial=0)
    if not spans.any():
        return None
    own /= np.where(spans > 0, spans, 1)[:, None, None]
    brightness = centres[:, None] + spans[:, None] * (
        own.reshape(len(own), -1) @ np.kron(_BLUR, _BLUR).T
    )

    log_details, shapes = _shapes(own.astype(np.float32))
    varies = spans > 0
    log_details = log_details + 2 * np.log(np.where(varies, spans / spans.max(), 1))
    quiet, busy = np.quantile(log_details[varies], [QUIET_QUANTILE, BUSY_QUANTILE])
    quiet = max(quiet, busy - 4 * LOG_LIMIT)  # a faint tail on black sets no unit
    log_details = np.where(varies, log_details - quiet, -LOG_LIMIT).clip(
        -LOG_LIMIT, 3 * LOG_LIMIT
    )
    unit, knots = spans.max() * np.exp(quiet / 2), place_knots(brightness)
    places = np.interp(brightness, knots, np.arange(N_KNOTS)).astype(np.float32)
    hats = np.maximum(
        1 - np.abs(places.T[..., None] - np.arange(N_KNOTS, dtype=np.float32)), 0
    ).mean(axis=0)

    height = np.arcsinh((brightness.mean(axis=1) - knots[0]) / unit)
    context = [
        log_details / 3,
        np.tanh(log_details),
        height / 3,
        places.mean(axis=1) / N_KNOTS,
        ~varies,
    ]
    context += [np.full(len(own), np.log(min(size / SIDE, 1))) for size in plane_shape]
    features = np.column_stack([shapes * varies[:, None], *context])

    def on_lattice(values: Array) -> Array:
        result = np.zeros((*is_measured.shape, *values.shape[1:]), np.float32)
        result[is_measured] = values
        return result

    heights = ((knots - knots[0]) / unit).astype(np.float32)
    evidence = Evidence(
        on_lattice(features),
        is_measured,
        on_lattice(varies) > 0,
        on_lattice(log_details),
        on_lattice(hats),
        heights,
    )
    return evidence, Scale(float(unit), knots)


def gather_ties(blocks: Array, found: Sequence[tuple[Evidence, Scale]]) -> Array:
    """Return features that relate brightness and two colour differences to each other.

    A scene's colour changes where its brightness does, and its noise's does not.
    """
    lattice = blocks.shape[1:-2]
    units = np.array([2 * np.log(scale.unit / found[0][1].unit) for _, scale in found])
    units = units.reshape(-1, 1, 1, 1).clip(-LOG_LIMIT, LOG_LIMIT)
    details = np.array([evidence.log_details for evidence, _ in found]) + units
    features = [units / 3, (details - details[0]) / 3, *np.eye(3).reshape(3, 3, 1, 1, 1)]
    cells = np.nan_to_num(blocks - blocks[..., :1, :1]) / found[0][1].unit
    for _ in range(2):
        rows = cells[..., ::2, :] + cells[..., 1::2, :]
        cells = rows[..., ::2] + rows[..., 1::2]
        steps = [np.diff(cells, axis=axis).reshape(3, *lattice, -1) for axis in (-2, -1)]
        both = np.concatenate(steps, axis=-1)
        products = np.einsum("a...k,b...k->ab...", both, both)
        squares = np.einsum("aa...->a...", products) + np.exp(-LOG_LIMIT)
        features += [
            products[a, b] ** 2 / squares[a] / squares[b]
            for a, b in ((0, 1), (0, 2), (1, 2))
        ]
    return np.stack(np.broadcast_arrays(*features), axis=-1, dtype=np.float32)


def _shapes(blocks: Array) -> tuple[Array, Array]:
    """Return the log of each block's fine detail, and what its contrast leaves alone."""
    tiny = np.float32(np.exp(-2 * LOG_LIMIT))
    means = np.einsum("nyx,yx->n", blocks, spectrum.window(blocks.shape[1:]) ** 2)
    powers = spectrum.band_powers(blocks - means[:, None, None]) + tiny
    log_details = np.log(powers @ (_FINE / _FINE.sum()))

    # With blocks last, every step below runs along all of them at once.
    core = np.ascontiguousarray(blocks[:, CORE, CORE].transpose(1, 2, 0))
    across, down = np.diff(core, 2, axis=1), np.diff(core, 2, axis=0)
    details = [
        across[1:-1] / 6**0.5,
        down[:, 1:-1] / 6**0.5,
        np.diff(across, 2, axis=0) / 6,
    ]
    details.append(np.diff(np.diff(core[1:-1, 1:-1], axis=0), axis=1) / 2)
    # Lower moments overlook an edge, and see the noise beside it.
    for sizes in map(np.abs, details):
        moments = [_mean(sizes**2), _mean(sizes) ** 2, _mean(np.sqrt(sizes)) ** 4]
        powers = np.column_stack([powers, *moments])
    values, peaks = core - _mean(core), -details[0] - details[1]
    powers = np.column_stack([powers, _mean(values**2)])
    ratios = (np.log(powers + tiny) - log_details[:, None]).clip(-LOG_LIMIT, LOG_LIMIT)

    skews = [_mean(x * x * x) / (_mean(x * x) + tiny) ** 1.5 for x in (values, peaks)]
    ties = [_mean(core == end) for end in (core.min(axis=(0, 1)), core.max(axis=(0, 1)))]
    ties += [_mean(np.diff(core, axis=axis) == 0) for axis in (0, 1)]
    return log_details, np.column_stack([ratios / 2, *np.arcsinh(skews), *ties])


def _mean(values: Array) -> Array:
    return values.mean(axis=(0, 1), dtype=np.float32)
