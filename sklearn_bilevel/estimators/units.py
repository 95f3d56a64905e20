"""The range of the data, and whether its units are those that a model was fitted in."""

from collections.abc import Sequence

import numpy as np

from .._arrays import extremes
from .._typing import Array
from .._windows import stackable, stacked
from ..noise.blind import estimate_noise

MIN_PIXELS = 1024  # fewer are too few to judge by


def value_range(images: Sequence[Array]) -> float:
    """Return the distance from the lowest value in any image to the highest."""
    ends = [extremes(stacked(images[run])) for run in stackable(images)]
    lowest, highest = np.transpose(ends)
    return float(highest.max() - lowest.min())


def check_same_units(images: Sequence[Array], level: float, remedy: str) -> None:
    """Raise if images cannot hold noise of anything like the level that `fit` saw."""
    runs = (run for run in stackable(images) if images[run.start].size >= MIN_PIXELS)
    images = [image for run in runs for image in images[run]]
    if not images or level == 0:
        return
    spread = value_range(images)
    if 0 < spread < level:
        evidence = f"its values span only {spread:.3g}"
    elif spread > 200 * level and (estimate := estimate_noise(images).level) > 40 * level:
        evidence = f"its noise level is about {estimate:.3g}"
    else:
        return
    raise ValueError(
        f"X seems to be in other units than the data given to fit: {evidence}, against "
        f"noise_level_={level:.3g}. {remedy}"
    )
