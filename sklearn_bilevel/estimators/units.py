"""Between the data's own units and the solvers', in which the noise level is 1."""

from collections.abc import Sequence

import numpy as np

from .._arrays import extremes, rms
from .._typing import Array
from ..noise import pooled_noise_level

RESOLUTION = 1e-11  # noise below this share of the range is lost in float64's rounding


def to_noise_units(image: Array, level: float) -> tuple[Array, Array] | None:
    """Return ``(image - offset) / level`` and the offset; None if there is no noise."""
    lowest, highest = extremes(image)
    if level <= RESOLUTION * (highest - lowest).max():
        return None
    offset = lowest / 2 + highest / 2
    centred = np.subtract(image, offset, order="C", dtype=np.float64)
    centred /= level
    return centred, offset


def difference_rms(first: Array, second: Array) -> float:
    """Return the RMS difference, which integers must not wrap around in."""
    return rms(np.subtract(first, second, dtype=np.float64))


def measure_noise_level(noisy: Sequence[Array], clean: Sequence[Array]) -> float:
    """Return the RMS difference over all pixels of all pairs."""
    levels = np.array(list(map(difference_rms, noisy, clean)))
    sizes = np.array([image.size for image in noisy])
    if not levels.any():
        raise ValueError(
            "The noisy and clean images are identical, so there is no noise to learn "
            "from. Make pairs with add_noise, or leave the targets out."
        )
    return rms(levels * np.sqrt(sizes / sizes.mean()))


def value_range(images: Sequence[Array]) -> float:
    """Return the distance from the lowest value in any image to the highest."""
    return max(float(x.max()) for x in images) - min(float(x.min()) for x in images)


def check_same_units(images: Sequence[Array], level: float) -> None:
    """Raise if images cannot hold noise of anything like the level that `fit` saw."""
    images = [image for image in images if image.size >= 1024]
    if not images or level == 0:
        return
    spread = value_range(images)
    if 0 < spread < level:
        evidence = f"its values span only {spread:.3g}"
    elif spread > 200 * level and (estimate := pooled_noise_level(images)) > 40 * level:
        evidence = f"its noise level is about {estimate:.3g}"
    else:
        return
    raise ValueError(
        f"X seems to be in other units than the data given to fit: {evidence}, against "
        f"noise_level_={level:.3g}. Rescale X, or set noise_level to a number or 'auto'."
    )
