"""Finding out why a target does not look like its noisy image."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from .._typing import Array
from ..images.windows import Window, read
from ..noise.blind import describe_noise
from ..noise.structure import DETAILS, covariances
from .registration import MAX_SHIFT, cleaned, details, likeness

OUTLINES = (4.0, None)  # the band in which a smooth scene shows
PLAIN_SIGNAL = 0.6  # with this share of scene in a band, the right target must show in it
# Another target is right if it is this alike, and so many times as alike as the given one.
ALIKE, FAR_BETTER = 0.4, 1.5
GAUSSIAN_KURTOSIS = 3.7  # noise has 3, give or take chance; scenes have more
MAX_OTHERS = 1000  # targets that are searched for the right one
CHANGES: dict[str, Callable[[Array], Array]] = {
    "flipped upside down": lambda x: x[..., ::-1, :],
    "flipped left to right": lambda x: x[..., ::-1],
    "turned by 180°": lambda x: x[..., ::-1, ::-1],
    "transposed": lambda x: x.swapaxes(-2, -1),
    "transposed about its other diagonal": lambda x: x.swapaxes(-2, -1)[..., ::-1, ::-1],
    "turned by 90°": lambda x: np.rot90(x, -1, (-2, -1)),
    "turned by -90°": lambda x: np.rot90(x, 1, (-2, -1)),
    "in the reverse order of slices": lambda x: x[:, ::-1],
}


def cause_of_mismatch(
    f: Array, targets: Sequence[Array], index: int, window: Window, alike: float
) -> str | None:
    """Return what is wrong with a pair, or None if strong noise explains its low likeness.

    ``f`` is the window of the noisy image.
    """
    seen, own = details(f), cleaned(read(targets[index], window))
    least = max(FAR_BETTER * alike, ALIKE)
    if -likeness(seen, details(own)) > least:
        return "its target is inverted"
    lacks_scene = _lacks_scene(f, own, alike)
    for cause, other in _alternatives(targets, index, lacks_scene):
        fits = other.shape == targets[index].shape
        if fits and likeness(seen, details(cleaned(read(other, window)))) > least:
            return cause
    if lacks_scene:
        return f"they show different scenes, or are shifted by more than {MAX_SHIFT} pixels"
    return None


def _alternatives(
    targets: Sequence[Array], index: int, with_others: bool
) -> Iterator[tuple[str, Array]]:
    for name, undo in CHANGES.items():
        yield f"its target is {name}", undo(targets[index])
    if with_others:
        nearest_first = sorted(range(len(targets)), key=lambda k: abs(k - index))
        for k in nearest_first[1:MAX_OTHERS]:
            yield f"its image matches target {k}, so the order differs", targets[k]


def _lacks_scene(f: Array, target: Array, alike: float) -> bool:
    """Tell whether the target lacks a scene that stands out from the noise.

    Even a second noisy frame has a likeness as high as the scene's share of the variance.
    """
    if max(np.mean(details(own) ** 4) for own in (f, target)) < GAUSSIAN_KURTOSIS:
        return False  # both may be coarse noise alone
    noise = describe_noise([f])
    outlines = likeness(details(f, OUTLINES), details(target, OUTLINES))
    for widths, found in ((DETAILS, alike), (OUTLINES, outlines)):
        whole, of_noise = map(np.trace, covariances([f], noise, widths))
        signal = 1 - of_noise / whole if whole else 0
        if signal > PLAIN_SIGNAL and found < signal / 2:
            return True
    return False
