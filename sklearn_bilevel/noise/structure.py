"""How much of what an image shows is its scene, and not its noise."""

from collections.abc import Sequence

import numpy as np

from .._typing import Array
from ..images.holes import filled
from ..images.outliers import without_outliers
from ..images.survey import survey
from ..images.windows import blurred, pixels_of, read, stacked
from .blind import describe_noise
from .description import Noise, joined

# Between blurs of these widths, a scene stands out most from its noise and its lighting.
DETAILS = (1.0, 4.0)
# Channels are denoised together unless one plainly has a scene of its own: that is, unless
# some show so large a share of signal, and one is correlated with none by so much.
PLAIN_SIGNAL, RELATED = 0.3, 0.3
RELATION_VALUES = 2**16  # of an image are enough to tell
# Planes that were interpolated or repeated share their noise. Beyond this correlation, too
# much of it would pass for a scene.
SHARED_NOISE = 0.35


def band(image: Array, widths: tuple[float, float | None] = DETAILS) -> Array:
    """Return what the first blur keeps and the second removes; None removes the mean."""
    kept = blurred(image, widths[0])
    if widths[1] is None:
        return kept - kept.mean(axis=(-3, -2, -1), keepdims=True)
    return kept - blurred(image, widths[1])


def covariances(
    patches: Sequence[Array], noise: Noise, widths: tuple[float, float | None] = DETAILS
) -> tuple[Array, Array]:
    """Return the channels' covariance in a band, in noise levels, and the noise's."""
    rng, seen, made = np.random.default_rng(0), [], []
    units = np.where(noise.levels > 0, noise.levels, 1)[:, None, None, None]
    for patch in map(filled, patches):
        deviations = noise.deviations(patch)
        seen.append(band(without_outliers(patch, deviations)[0], widths) / units)
        made.append(
            band(
                deviations / units * noise.correlate(rng.standard_normal(patch.shape), 0.5),
                widths,
            )
        )
    whole, own = (
        np.einsum("ip,jp->ij", x, x) / x.shape[1] for x in map(pixels_of, (seen, made))
    )
    return whole, own


def are_related(patches: Sequence[Array], noise: Noise) -> bool:
    """Tell whether channels show one scene, as the colours of a photograph do."""
    whole, of_noise = covariances(patches, noise)
    excess = np.diag(whole - of_noise)
    signals = np.maximum(excess, 0)
    # A channel that shows less than its noise tells by how much the description can err.
    error = max(-excess.min(), 0)
    if np.all(signals - error < PLAIN_SIGNAL * np.diag(whole)):
        return True
    # Some of the noise is counted in, so that a channel of noise alone is like no other.
    sizes = np.sqrt(signals + np.diag(of_noise) / 4)
    correlations = np.abs(whole) / np.outer(sizes, sizes)
    np.fill_diagonal(correlations, 0)
    return bool(correlations.max(axis=1).min() > RELATED)


def neighbours_help(pairs: Sequence[Array]) -> bool:
    """Tell whether volumes of one channel and two planes show one scene with new noise."""
    if not pairs:
        return False
    both = read(stacked(pairs))[:, 0]
    own, changed = (
        describe_noise([x[None]]).evenly()
        for x in (both[:, 0], np.diff(both / 2, axis=1)[:, 0])
    )
    if not changed.level >= own.level * np.sqrt((1 - SHARED_NOISE) / 2) > 0:
        return False
    return are_related(survey(list(both[:, :, None]), RELATION_VALUES), joined([own, own]))
