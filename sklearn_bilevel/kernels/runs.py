"""Adding shifted copies of an image's rows, which shears and sums it."""

from .._typing import Array
from .compilation import kernel


@kernel
def add_runs(
    source: Array, origins: Array, out: Array, places: Array, lengths: Array
) -> None:
    """Add runs of one flat array to another. Swapping the two gives the transpose."""
    for k in range(len(lengths)):
        run = source[origins[k] : origins[k] + lengths[k]]
        own = out[places[k] : places[k] + lengths[k]]
        for p in range(len(own)):
            own[p] += run[p]
