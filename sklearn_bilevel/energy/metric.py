"""The matrix of the energy's quadratic term, through which it knows the sensor."""

from typing import NamedTuple

import numpy as np

from .._typing import Array
from .compilation import kernel
from .filter_bank import (
    FilterBank,
    analyze,
    analyze_block,
    as_filters,
    filter_gradient,
    flat,
    fold,
    make_bank,
    pad,
    synthesize_block,
)


class CompiledMetric(NamedTuple):
    """A metric laid out for one stack's shape and dtype."""

    gains: Array
    bank: FilterBank


class Metric(NamedTuple):
    """``Q = S Wᵀ W S``: a gain ``S`` for each pixel, then one filter ``W`` a channel.

    Either is the identity if it is empty.
    """

    gains: Array = np.empty(0)
    filters: Array = np.empty((0, 1, 1, 1, 1))

    def compiled_for(self, images: Array) -> CompiledMetric:
        """Lay the metric out for a stack of this shape and dtype."""
        gains = self.gains.astype(images.dtype, order="C").reshape(len(images), -1)
        return CompiledMetric(gains, make_bank(self.filters, images))

    def apply(self, images: Array) -> Array:
        """Return ``Q images``."""
        result = images.copy()
        if self.gains.size or self.filters.size:
            _apply_to_all(self.compiled_for(result), flat(result))
        return result

    def derivatives(self, left: Array, right: Array) -> tuple[Array, Array]:
        """Differentiate ``leftᵀ Q right`` by the gains, and by the filters."""
        bank, unit_gains = make_bank(self.filters, right), Metric(filters=self.filters)
        by_gains, by_filters = np.zeros(right.shape), np.zeros(bank.by_filter.shape)
        for one, other in ((left, right), (right, left)):
            scaled = (self.gains * other).astype(right.dtype)
            by_gains += one * unit_gains.apply(scaled)
            by_filters += filter_gradient(bank, analyze(bank, scaled), self.gains * one)
        return by_gains, as_filters(by_filters, self.filters.shape)


IDENTITY = Metric()


@kernel
def apply_metric(metric: CompiledMetric, k: int, image: Array) -> None:
    """Multiply the flat image ``k`` of a stack by ``Q``, in place."""
    gains, bank = metric.gains[k], metric.bank
    for p in range(len(gains)):
        image[p] *= gains[p]
    if len(bank.by_filter):
        pad(bank, image, bank.padded)
        for block in range(len(bank.grid.starts)):
            analyze_block(bank, block)
            synthesize_block(bank, block)
        image.fill(0)
        fold(bank, image)
    for p in range(len(gains)):
        image[p] *= gains[p]


@kernel
def _apply_to_all(metric: CompiledMetric, images: Array) -> None:
    for k in range(len(images)):
        apply_metric(metric, k, images[k])
