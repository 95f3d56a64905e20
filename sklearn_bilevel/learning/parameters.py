"""A model's learned fields as one unconstrained vector, and the chain rule back to it."""

from operator import attrgetter

import numpy as np

from .._typing import Array, Gradients
from ..model.model import Model, Prior, with_fields
from ..model.penalties import L1
from ..model.synthesis import SynthesisPrior
from ..model.total_variation import TotalVariation
from .coordinates import Coordinates, FixedMeanFilters, Logarithm, Plain, ZeroMeanFilters
from .starts import usual_share

# A field's unit is about the size of its numbers, so that all change at a like rate.
SENSOR_FIELDS: dict[str, Coordinates] = {
    "sensor.log_noise": Plain(),
    "sensor.shifts": Plain(0.1),
    "sensor.filters": FixedMeanFilters(),
}
GUIDE_FIELDS: dict[str, Coordinates] = {
    "prior.guide.filters": FixedMeanFilters(0.3),
    "prior.guide.layers": Plain(0.15),
    "prior.guide.output": Plain(0.3),
}


def learned_fields(model: Model) -> dict[str, Coordinates]:
    """Return the coordinates of all that `fit` learns, by each field's path."""
    fields = _prior_fields(model.prior)
    return fields if model.sensor is None else fields | SENSOR_FIELDS


def _prior_fields(prior: Prior) -> dict[str, Coordinates]:
    if isinstance(prior, TotalVariation):
        return {"prior.relative_weight": Logarithm()}
    if isinstance(prior, SynthesisPrior):
        return {"prior.atoms": ZeroMeanFilters(), "prior.blur": Logarithm()}
    guide = {} if prior.guide is None else GUIDE_FIELDS
    if prior.penalty == L1:  # a weight would only repeat the filter's norm
        return {"prior.filters": ZeroMeanFilters(), **guide}
    n_filters, n_groups = len(prior.filters), len(prior.weights)
    weight = usual_share(prior.n_channels, n_filters, n_groups, bool(guide))
    filters = ZeroMeanFilters(usual_norm=np.sqrt(n_groups / n_filters))
    return {"prior.filters": filters, "prior.weights": Logarithm(weight), **guide}


class Parameters:
    """The vector ``θ`` of all that is learned; the model's other fields stay as given."""

    def __init__(self, model: Model) -> None:
        self.start, self._learned = model, learned_fields(model)
        parts = [own.encode(attrgetter(name)(model)) for name, own in self._learned.items()]
        self._shapes = [part.shape for part in parts]
        self._ends = np.cumsum([part.size for part in parts])[:-1]
        self.initial = np.concatenate(parts, axis=None)

    @property
    def matrices(self) -> list[Array]:
        """The indices in ``θ`` of the matrices that Adam should rotate."""
        if not GUIDE_FIELDS.keys() & self._learned.keys():
            return []  # filters alone gain too little from a rotation to pay for it
        parts = [part for _, part in self._parts(np.arange(len(self.initial)))]
        stacks = [part[None] if part.ndim == 2 else part for part in parts if part.ndim > 1]
        return [matrix for stack in stacks for matrix in stack]

    def model(self, theta: Array) -> Model:
        """Return the model at ``θ``."""
        values = {
            name: self._learned[name].decode(part, attrgetter(name)(self.start))
            for name, part in self._parts(theta)
        }
        return with_fields(self.start, values)

    def pull_back(self, theta: Array, gradients: Gradients) -> Array:
        """Turn gradients by the model's fields into one by ``θ``."""
        parts = [
            self._learned[name].pull_back(part, gradients[name])
            for name, part in self._parts(theta)
        ]
        return np.concatenate(parts, axis=None)

    def drift(self, theta: Array) -> Array:
        """Return how far ``θ`` is from where Adam should gently hold it."""
        parts = [self._learned[name].drift(part) for name, part in self._parts(theta)]
        return np.concatenate(parts, axis=None)

    def _parts(self, theta: Array) -> list[tuple[str, Array]]:
        parts = map(np.reshape, np.split(theta, self._ends), self._shapes)
        return list(zip(self._learned, parts, strict=True))
