"""The matrix of the energy's quadratic term, through which it knows the sensor."""

from typing import NamedTuple

import numpy as np

from .._typing import Array
from .compilation import kernel
from .filter_bank import (
    FilterBank,
    analyze,
    analyze_block,
    as_maps,
    filter_gradient,
    fold,
    make_bank,
    new_padded,
    new_responses,
    pad,
    synthesize_block,
)


class CompiledMetric(NamedTuple):
    """A metric laid out for one image shape and dtype."""

    gains: Array
    bank: FilterBank


class Metric(NamedTuple):
    """``Q = S Wᵀ W S``: a gain ``S`` for each pixel, then one filter ``W`` a channel.

    Either is the identity if it is empty.
    """

    gains: Array = np.empty(0)
    filters: Array = np.empty((0, 1, 1, 1, 1))

    def compiled_for(self, image: Array) -> CompiledMetric:
        """Lay the metric out for images of this one's shape and dtype."""
        gains = self.gains.astype(image.dtype, order="C").ravel()
        return CompiledMetric(gains, make_bank(self.filters, image))

    def apply(self, image: Array) -> Array:
        """Return ``Q image``."""
        result = image.copy()
        apply_metric(self.compiled_for(result), result.ravel())
        return result

    def derivatives(self, left: Array, right: Array) -> tuple[Array, Array]:
        """Differentiate ``leftᵀ Q right`` by the gains, and by the filters."""
        bank, unit_gains = make_bank(self.filters, right), Metric(filters=self.filters)
        by_gains, by_filters = np.zeros(right.shape), np.zeros(self.filters.shape)
        for one, other in ((left, right), (right, left)):
            scaled = (self.gains * other).astype(right.dtype)
            by_gains += one * unit_gains.apply(scaled)
            maps = as_maps(analyze(bank, scaled.ravel()), right.shape)
            by_filters += filter_gradient(maps, self.gains * one, self.filters.shape)
        return by_gains, by_filters


IDENTITY = Metric()


@kernel
def apply_metric(metric: CompiledMetric, image: Array) -> None:
    """Multiply a flat image by ``Q``, in place."""
    gains, bank = metric
    for p in range(len(gains)):
        image[p] *= gains[p]
    if len(bank.by_filter):
        padded, z, total = new_padded(bank), new_responses(bank, 1)[0], new_padded(bank)
        pad(bank.grid, image, padded)
        for block in range(len(bank.grid.starts)):
            analyze_block(bank, block, padded, z)
            synthesize_block(bank, block, z, total)
        image.fill(0)
        fold(bank.grid, total, image)
    for p in range(len(gains)):
        image[p] *= gains[p]
