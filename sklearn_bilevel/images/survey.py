"""A bounded sample of a set of images, from which statistics are taken."""

from collections.abc import Sequence

import numpy as np

from .._typing import Array
from .windows import choose_patches, patch_side, read

SURVEY_VALUES = 2**20  # measure a variance to 0.2%
SURVEY_PATCHES = (16, 2000)  # at least, to see several places; at most, for the overhead
SIZED_IMAGES = 100  # the patches' size is judged by this many images
FILL_OCTAVES = 24  # float32's precision: beside a value so far above, the rest are lost


def survey(images: Sequence[Array]) -> list[Array]:
    """Read patches whose places depend only on the images' shapes."""
    side, first = patch_side(images), images[:SIZED_IMAGES]
    size = np.mean([len(x) * np.minimum(x.shape[1:], side).prod() for x in first])
    chosen = choose_patches(images, int(np.clip(SURVEY_VALUES / size, *SURVEY_PATCHES)))
    return without_fill_values([read(images[index], window) for index, window in chosen])


def without_fill_values(patches: list[Array]) -> list[Array]:
    """Write NaN over values such as -3.4e38, which stand for no data.

    They show as a wide gap among the magnitudes of a channel, and would drown any sum.
    """
    sizes = np.abs(np.hstack([patch.reshape(len(patch), -1) for patch in patches]))
    smallest = np.fmin.reduce(sizes, axis=1)
    sizes -= smallest[:, None]
    finest = np.min(sizes, axis=1, where=sizes > 0, initial=np.inf)
    is_wide = np.fmax.reduce(sizes, axis=1) / 2**FILL_OCTAVES > finest
    for channel in np.flatnonzero(is_wide):
        octaves = np.frexp(sizes[channel, sizes[channel] > 0])[1]
        counts = np.bincount(octaves - octaves.min())
        present = np.flatnonzero(counts)
        # A gap counts only with many values under it: the smallest is alone by chance.
        is_gap = np.diff(present) > FILL_OCTAVES
        is_gap &= np.cumsum(counts)[present[:-1]] > len(patches)
        if is_gap.any():
            limit = smallest[channel] + 2.0 ** (octaves.min() + present[:-1][is_gap][0] + 1)
            for patch in patches:
                patch[channel][np.abs(patch[channel]) > limit] = np.nan
    return patches
