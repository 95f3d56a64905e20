"""A model's learned fields as one unconstrained vector, and the chain rule back to it."""

from dataclasses import replace
from operator import attrgetter
from typing import Any, Protocol

import numpy as np

from .._typing import Array
from .basis import to_coefficients, to_filters
from .models import Gradients, Model


class Coordinates(Protocol):
    """How one field of a model is presented to the optimisers."""

    def encode(self, value: Array) -> Array:
        """Return the flat coordinates of a value."""

    def decode(self, theta: Array, like: Array) -> Array:
        """Return the value at these coordinates, in the shape of ``like``."""

    def pull_back(self, theta: Array, gradient: Array) -> Array:
        """Turn a gradient by the value into one by the coordinates."""


class Plain:
    """Numbers as they are, in steps of ``unit``."""

    def __init__(self, unit: float = 1.0) -> None:
        self._unit = unit

    def encode(self, value: Array) -> Array:
        return value.ravel() / self._unit

    def decode(self, theta: Array, like: Array) -> Array:
        return self._unit * theta.reshape(like.shape)

    def pull_back(self, theta: Array, gradient: Array) -> Array:
        return self._unit * gradient.ravel()


class FixedMeanFilters:
    """Filters whose response to a constant image stays as it is."""

    def encode(self, value: Array) -> Array:
        return to_coefficients(value).ravel()

    def decode(self, theta: Array, like: Array) -> Array:
        means = like.mean(axis=(2, 3, 4), keepdims=True)
        return means + to_filters(theta.reshape(len(like), -1), like.shape[1:])

    def pull_back(self, theta: Array, gradient: Array) -> Array:
        return self.encode(gradient)


class Logarithm:
    """Positive numbers, by their logarithms."""

    def encode(self, value: Array) -> Array:
        return np.log(value).ravel()

    def decode(self, theta: Array, like: Array) -> Array:
        return np.exp(theta).reshape(like.shape)

    def pull_back(self, theta: Array, gradient: Array) -> Array:
        # A single number that the model broadcasts collects every copy's gradient.
        return np.exp(theta) * gradient.reshape(len(theta), -1).sum(axis=1)


class ZeroMeanFilters:
    """Each filter as the logarithm of its norm, then its direction in the DCT basis.

    Norms differ by orders of magnitude between filters and between penalties. In these
    coordinates one step size suits them all.
    """

    def encode(self, value: Array) -> Array:
        coefficients = to_coefficients(value)
        norms = np.linalg.norm(coefficients, axis=1, keepdims=True)
        return np.hstack([np.log(norms), coefficients / norms]).ravel()

    def decode(self, theta: Array, like: Array) -> Array:
        norms, directions, _ = self._split(theta, len(like))
        return to_filters(norms * directions, like.shape[1:])

    def pull_back(self, theta: Array, gradient: Array) -> Array:
        norms, directions, lengths = self._split(theta, len(gradient))
        gradient = norms * to_coefficients(gradient)
        along = np.sum(gradient * directions, axis=1, keepdims=True)
        return np.hstack([along, (gradient - along * directions) / lengths]).ravel()

    @staticmethod
    def _split(theta: Array, n_filters: int) -> tuple[Array, Array, Array]:
        log_norms, directions = np.hsplit(theta.reshape(n_filters, -1), [1])
        lengths = np.linalg.norm(directions, axis=1, keepdims=True)
        return np.exp(log_norms), directions / lengths, lengths


SENSOR_COORDINATES: dict[str, Coordinates] = {
    "sensor.log_noise": Plain(),
    "sensor.shifts": Plain(0.1),
    "sensor.filters": FixedMeanFilters(),
}


class Parameters:
    """The vector ``θ`` of all that is learned; the model's other fields stay as given.

    A learned field is named by its path from the model, such as ``"sensor.shifts"``.
    """

    def __init__(self, model: Model, learned: dict[str, Coordinates]) -> None:
        self.start, self._learned = model, learned
        parts = [learned[name].encode(attrgetter(name)(model)) for name in learned]
        self._ends = np.cumsum([len(part) for part in parts])[:-1]
        self.initial = np.concatenate(parts)

    def model(self, theta: Array) -> Model:
        """Return the model at ``θ``."""
        model = self.start
        for name, part in self._parts(theta):
            value = self._learned[name].decode(part, attrgetter(name)(model))
            model = _replace_at(model, name, value)
        return model

    def pull_back(self, theta: Array, gradients: Gradients) -> Array:
        """Turn gradients by the model's fields into one by ``θ``."""
        parts = [
            self._learned[name].pull_back(part, gradients[name])
            for name, part in self._parts(theta)
        ]
        return np.concatenate(parts)

    def _parts(self, theta: Array) -> list[tuple[str, Array]]:
        return list(zip(self._learned, np.split(theta, self._ends), strict=True))


def _replace_at(owner: Any, path: str, value: Array) -> Any:
    name, _, rest = path.partition(".")
    field = _replace_at(getattr(owner, name), rest, value) if rest else value
    return replace(owner, **{name: field})
