"""Checking that each target shows its noisy image's scene, and aligning the two."""

from collections.abc import Sequence

import numpy as np

from .._typing import Array
from ..images.arrays import ROUNDING, rms
from ..images.windows import WHOLE, Window, cover, read, stacked
from ..noise.paired import target_share
from .mismatch import cause_of_mismatch
from .registration import cleaned, details, find_shift
from .scale import fit_line, scaled_columns, surroundings
from .targets import Alignment, Targets, shifted

MIN_PIXELS = 1024  # smaller images cannot be judged alone, and are taken together
MAX_POOLED = 1000  # of those
SIDE, VOLUME_SIDE = 256, 48  # of the window in which a large pair is compared
GLANCE = 16  # so many windows are compared, each by every such pixel
CHANCE = 5  # standard errors, within which a pair needs no closer look
ALIKE = 0.6  # a likeness that unrelated scenes do not reach
SWAPPED = 0.15  # X holds less than this share of the differences' noise


def match(noisy: Sequence[Array], clean: Sequence[Array], is_table: bool) -> Targets:
    """Return the targets on their noisy images' scale and grid, or say what is wrong."""
    if is_table:
        clean = list(scaled_columns(read(stacked(noisy)), read(stacked(clean))))
    found = {
        k: _align(k, noisy, clean)
        for k, own in enumerate(noisy)
        if own[0].size >= MIN_PIXELS
    }
    if small := [k for k in range(len(noisy)) if k not in found]:
        found |= dict.fromkeys(small, _align_together(small, noisy, clean))
    return Targets(clean, {k: own for k, own in found.items() if own is not None})


def _align(index: int, noisy: Sequence[Array], clean: Sequence[Array]) -> Alignment | None:
    window = _busiest_window(clean[index])
    f, g = read(noisy[index], window), read(clean[index], window)
    if _is_plain(f, g):
        return None
    f, g = cleaned(f), cleaned(g)
    if np.isnan(f + g).all():
        return None
    shift, alike = find_shift(details(f), details(g))
    if alike < ALIKE and (cause := cause_of_mismatch(f, clean, index, window, alike)):
        raise ValueError(
            f"Pair {index} does not match: {cause}. Correct it, or leave it out."
        )
    if shift.any():
        g = cleaned(shifted(clean[index], window, shift))
    return _scaled(f"Pair {index}", f, g, shift)


def _align_together(
    indices: list[int], noisy: Sequence[Array], clean: Sequence[Array]
) -> Alignment | None:
    """Compare the small pairs of the first one's shape, as the slices of one volume."""
    chosen = [k for k in indices if noisy[k].shape == noisy[indices[0]].shape]
    chosen = chosen[:: -(-len(chosen) // MAX_POOLED)]
    f, g = (np.hstack([read(images[k]) for k in chosen]) for images in (noisy, clean))
    if _is_plain(f, g):
        return None
    return _scaled("The pairs", cleaned(f), cleaned(g), np.zeros(3))


def _scaled(name: str, f: Array, g: Array, shift: Array) -> Alignment | None:
    gains, offsets = np.transpose(list(map(fit_line, f, g, strict=True)))
    alignment = Alignment(gains, offsets, shift)
    g = alignment._replace(shift=np.zeros(3)).read(g)
    unit = max(rms(f - g), ROUNDING**0.5 * rms(f)) or 1
    share_of_x, error = target_share([(g - f) / unit], [f / unit])
    if share_of_x + CHANCE * error < SWAPPED:
        raise ValueError(
            f"{name}: the noise is in the target, not in X. Were they swapped? The order "
            "is (noisy, clean)."
        )
    return alignment if shift.any() or np.any(gains != 1) or offsets.any() else None


def _is_plain(f: Array, g: Array) -> bool:
    """Tell at a glance that the differences have nothing to do with the target."""
    with np.errstate(over="ignore", invalid="ignore"):
        signs, around = _signs(f - g), surroundings(g, 1)
        ends = (
            own.reduce(around, axis=(1, 2, 3), keepdims=True) for own in (np.fmin, np.fmax)
        )
        middles = sum(end / 2 for end in ends)
        # Noise in the target, another gain, or a shift would show in these.
        patterns = [g - around, around - middles]
        patterns += [
            np.roll(around, 1, axis) - np.roll(around, -1, axis)
            for axis in (1, 2, 3)
            if g.shape[axis] > 2
        ]
    products = [signs, *(signs * _signs(own) for own in patterns)]
    sums = np.array([own.sum(axis=(1, 2, 3), dtype=np.int32) for own in products])
    counts = np.array([np.count_nonzero(own, axis=(1, 2, 3)) for own in products])
    return bool(np.all(np.abs(sums) <= CHANCE * np.sqrt(counts)))


def _signs(values: Array) -> Array:
    return (values > 0).view(np.int8) - (values < 0).view(np.int8)


def _busiest_window(image: Array) -> Window:
    windows = cover(image.shape[1:], SIDE if image.shape[1] == 1 else VOLUME_SIDE)
    if len(windows) == 1:
        return WHOLE

    def contrast(window: Window) -> float:
        sample = read(image, tuple(slice(part.start, part.stop, GLANCE) for part in window))
        steps = np.abs(np.diff(sample / 2))
        return float(np.nansum(np.sqrt(steps)))

    return max(windows[:: -(-len(windows) // GLANCE)], key=contrast)
