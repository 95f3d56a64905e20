"""A model's learned fields as one unconstrained vector, and the chain rule back to it."""

import numpy as np

from .._typing import Array, Gradients
from ..model.guide import Guide
from ..model.model import Model, Prior, field_at, with_fields
from ..model.penalties import L1
from ..model.synthesis import SynthesisPrior
from ..model.total_variation import TotalVariation
from .coordinates import (
    Coordinates,
    FixedMeanFilters,
    Logarithm,
    Plain,
    Weights,
    ZeroMeanFilters,
)
from .starts import usual_share

# A field's unit is about the size of its numbers, so that all change at a like rate.
SENSOR_FIELDS: dict[str, Coordinates] = {
    "sensor.log_noise": Plain(),
    "sensor.shifts": Plain(0.1),
    "sensor.filters": FixedMeanFilters(),
}
GUIDE_FILTERS, GUIDE_BIASES, GUIDE_GAINS = FixedMeanFilters(0.3), Plain(0.15), Plain(0.05)
LAYER_UNIT = 2.5  # over the root of the number of inputs


def learned_fields(model: Model) -> dict[str, Coordinates]:
    """Return the coordinates of all that `fit` learns, by each field's path."""
    fields = _prior_fields(model.prior)
    return fields if model.sensor is None else fields | SENSOR_FIELDS


def _prior_fields(prior: Prior) -> dict[str, Coordinates]:
    if isinstance(prior, TotalVariation):
        return {"prior.relative_weight": Logarithm()}
    if isinstance(prior, SynthesisPrior):
        return {"prior.atoms": ZeroMeanFilters(), "prior.blur": Logarithm()}
    guide = {} if prior.guide is None else _guide_fields(prior.guide)
    if prior.penalty == L1:  # a weight would only repeat the filter's norm
        return {"prior.filters": ZeroMeanFilters(), **guide}
    n_filters, n_groups = len(prior.filters), len(prior.weights)
    weight = usual_share(prior.n_channels, n_filters, n_groups, bool(guide))
    filters = ZeroMeanFilters(usual_norm=np.sqrt(n_groups / n_filters))
    return {"prior.filters": filters, "prior.weights": Logarithm(weight), **guide}


def _guide_fields(guide: Guide) -> dict[str, Coordinates]:
    fields: dict[str, Coordinates] = {}
    for index, layer in enumerate(guide.layers):
        n_inputs = layer.weights[0].size // (4 if layer.kind == "up" else 1)
        weights = Weights(LAYER_UNIT / np.sqrt(n_inputs))
        own = {
            "weights": GUIDE_FILTERS if layer.kind == "filters" else weights,
            "biases": GUIDE_BIASES,
            "gains": GUIDE_GAINS,
        }
        fields |= {f"prior.guide.layers.{index}.{name}": own[name] for name in own}
    return fields


class Parameters:
    """The vector ``θ`` of all that is learned; the model's other fields stay as given."""

    def __init__(self, model: Model) -> None:
        self.start, self._learned = model, learned_fields(model)
        parts = [own.encode(field_at(model, name)) for name, own in self._learned.items()]
        self.shapes = [part.shape for part in parts]
        self._ends = np.cumsum([part.size for part in parts])[:-1]
        self.initial = np.concatenate(parts, axis=None)
        # Filters alone gain too little from Adam's rotation to pay for it.
        self.is_network = model.guide is not None

    def model(self, theta: Array) -> Model:
        """Return the model at ``θ``."""
        values = {
            name: self._learned[name].decode(part, field_at(self.start, name))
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
        parts = map(np.reshape, np.split(theta, self._ends), self.shapes, strict=True)
        return list(zip(self._learned, parts, strict=True))
