"""A bounded sample of a set of images, from which statistics are taken."""

from collections.abc import Sequence

import numpy as np

from .._typing import Array
from .windows import Window, choose_patches, patch_side, pixels_of, read

SURVEY_VALUES = 2**20  # measure a variance to 0.2%
SURVEY_PATCHES = (16, 2000)  # at least, to see several places; at most, for the overhead
SIZED_IMAGES = 100  # the patches' size is judged by this many images
FILL_OCTAVES = 20  # no scene skips a factor of a million in its values
FEW_VALUES = 16  # so few may lie below such a gap by chance


def survey(images: Sequence[Array], n_values: int = SURVEY_VALUES) -> list[Array]:
    """Read the patches at the `survey_places`."""
    places = survey_places(images, n_values)
    return without_fill_values([read(images[index], window) for index, window in places])


def survey_places(
    images: Sequence[Array], n_values: int = SURVEY_VALUES
) -> list[tuple[int, Window]]:
    """Return image numbers and windows that depend only on the images' shapes."""
    side, first = patch_side(images), images[:SIZED_IMAGES]
    size = np.mean([len(x) * np.minimum(x.shape[1:], side).prod() for x in first])
    return choose_patches(images, int(np.clip(n_values / size, *SURVEY_PATCHES)))


def without_fill_values(patches: list[Array]) -> list[Array]:
    """Write NaN over values such as -3.4e38, which stand for no data.

    They show as a wide gap among the magnitudes of a channel, and would drown any sum.
    """
    sizes = np.abs(pixels_of(patches))
    smallest = np.fmin.reduce(sizes, axis=1)
    sizes -= smallest[:, None]
    finest = np.min(sizes, axis=1, where=sizes > 0, initial=np.inf)
    is_wide = np.fmax.reduce(sizes, axis=1) / 2**FILL_OCTAVES > finest
    for channel in np.flatnonzero(is_wide):
        octaves = np.frexp(sizes[channel, sizes[channel] > 0])[1]
        counts = np.bincount(octaves - octaves.min())
        present = np.flatnonzero(counts)
        is_gap = np.diff(present) > FILL_OCTAVES
        is_gap &= np.cumsum(counts)[present[:-1]] > max(len(patches), FEW_VALUES)
        if is_gap.any():
            limit = smallest[channel] + 2.0 ** (octaves.min() + present[:-1][is_gap][0] + 1)
            for patch in patches:
                patch[channel][np.abs(patch[channel]) > limit] = np.nan
    return patches
