"""The matrix of the energy's quadratic term, through which it knows the noise."""

from typing import NamedTuple

import numpy as np

from .._typing import Array
from .compilation import kernel, subroutine
from .filter_bank import (
    FilterBank,
    analyze,
    analyze_block,
    filter_gradient,
    fold,
    make_bank,
    pad,
    synthesize_block,
)
from .products import flat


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
        if self.gains.size and self.gains.shape != images.shape:
            raise ValueError(
                f"Gains of shape {self.gains.shape} do not fit {images.shape}."
            )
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
        unit_gains = Metric(filters=self.filters)
        by_gains, by_filters = np.zeros(right.shape), np.zeros(self.filters.shape)
        for one, other in ((left, right), (right, left)):
            scaled = (self.gains * other).astype(right.dtype)
            by_gains += one * unit_gains.apply(scaled)
            responses = analyze(self.filters, scaled)
            by_filters += filter_gradient(self.filters.shape, responses, self.gains * one)
        return by_gains, by_filters


IDENTITY = Metric()


@subroutine
def apply_metric(metric: CompiledMetric, k: int, image: Array) -> None:
    """Multiply the flat image ``k`` of a stack by ``Q``, in place."""
    gains, bank = metric.gains[k], metric.bank
    for p in range(len(gains)):
        image[p] *= gains[p]
    if len(bank.by_filter):
        pad(bank, image, bank.padded)
        for block in range(len(bank.grid.starts)):
            analyze_block(bank, block, bank.z)
            synthesize_block(bank, block)
        image.fill(0)
        fold(bank, image)
    for p in range(len(gains)):
        image[p] *= gains[p]


@kernel
def _apply_to_all(metric: CompiledMetric, images: Array) -> None:
    for k in range(len(images)):
        apply_metric(metric, k, images[k])
