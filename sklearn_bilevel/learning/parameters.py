"""A model's learned fields as one unconstrained vector, and the chain rule back to it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

import numpy as np

from .._typing import Array
from .basis import to_coefficients, to_filters
from .models import Gradients, Model


class Coordinates(ABC):
    """How one field of a model is presented to the optimisers."""

    @abstractmethod
    def encode(self, value: Array) -> Array:
        """Return the coordinates of a value, with a row for each filter or output."""

    @abstractmethod
    def decode(self, theta: Array, like: Array) -> Array:
        """Return the value at these coordinates, in the shape of ``like``."""

    @abstractmethod
    def pull_back(self, theta: Array, gradient: Array) -> Array:
        """Turn a gradient by the value into one by the coordinates."""

    def drift(self, theta: Array) -> Array:
        """Return how far the coordinates are from where Adam should gently hold them."""
        return np.zeros_like(theta)


@dataclass
class Plain(Coordinates):
    """Numbers as they are, in steps of ``unit``."""

    unit: float = 1.0

    def encode(self, value: Array) -> Array:
        return value.astype(np.float64) / self.unit

    def decode(self, theta: Array, like: Array) -> Array:
        return self.unit * theta

    def pull_back(self, theta: Array, gradient: Array) -> Array:
        return self.unit * gradient


@dataclass
class FixedMeanFilters(Coordinates):
    """Filters whose response to a constant image stays as it is, in steps of ``unit``."""

    unit: float = 1.0

    def encode(self, value: Array) -> Array:
        return to_coefficients(value) / self.unit

    def decode(self, theta: Array, like: Array) -> Array:
        means = like.mean(axis=(2, 3, 4), keepdims=True)
        return means + to_filters(self.unit * theta, like.shape[1:])

    def pull_back(self, theta: Array, gradient: Array) -> Array:
        return self.unit * to_coefficients(gradient)


@dataclass
class Logarithm(Coordinates):
    """Positive numbers, by their logarithms; held near ``usual``, if that is given."""

    usual: float | None = None

    def encode(self, value: Array) -> Array:
        return np.log(value)

    def decode(self, theta: Array, like: Array) -> Array:
        return np.exp(theta)

    def pull_back(self, theta: Array, gradient: Array) -> Array:
        return np.exp(theta) * gradient

    def drift(self, theta: Array) -> Array:
        return theta - (theta if self.usual is None else np.log(self.usual))


@dataclass
class ZeroMeanFilters(Coordinates):
    """Each filter as the logarithm of its norm, then its direction in the DCT basis.

    Norms differ by orders of magnitude between filters and between penalties. In these
    coordinates one step size suits them all.
    """

    usual_norm: float | None = None

    def encode(self, value: Array) -> Array:
        coefficients = to_coefficients(value)
        norms = np.linalg.norm(coefficients, axis=1, keepdims=True)
        return np.hstack([np.log(norms), coefficients / norms])

    def decode(self, theta: Array, like: Array) -> Array:
        norms, directions, _ = self._split(theta)
        return to_filters(norms * directions, like.shape[1:])

    def pull_back(self, theta: Array, gradient: Array) -> Array:
        norms, directions, lengths = self._split(theta)
        gradient = norms * to_coefficients(gradient)
        along = np.sum(gradient * directions, axis=1, keepdims=True)
        return np.hstack([along, (gradient - along * directions) / lengths])

    def drift(self, theta: Array) -> Array:
        drift = np.zeros_like(theta)
        drift[:, 0] = Logarithm(self.usual_norm).drift(theta[:, 0])
        return drift

    @staticmethod
    def _split(theta: Array) -> tuple[Array, Array, Array]:
        log_norms, directions = theta[:, :1], theta[:, 1:]
        lengths = np.linalg.norm(directions, axis=1, keepdims=True)
        return np.exp(log_norms), directions / lengths, lengths


SENSOR_COORDINATES: dict[str, Coordinates] = {
    "sensor.log_noise": Plain(),
    "sensor.shifts": Plain(0.1),
    "sensor.filters": FixedMeanFilters(),
}

GUIDE_COORDINATES: dict[str, Coordinates] = {
    "guide.filters": FixedMeanFilters(0.3),
    "guide.layers": Plain(0.15),
    "guide.output": Plain(0.3),
}


class Parameters:
    """The vector ``θ`` of all that is learned; the model's other fields stay as given.

    A learned field is named by its path from the model, such as ``"sensor.shifts"``.
    """

    def __init__(self, model: Model, learned: dict[str, Coordinates]) -> None:
        self.start, self._learned = model, learned
        parts = [learned[name].encode(attrgetter(name)(model)) for name in learned]
        self._shapes = [part.shape for part in parts]
        self._ends = np.cumsum([part.size for part in parts])[:-1]
        self.initial = np.concatenate(parts, axis=None)

    @property
    def matrices(self) -> list[Array]:
        """The indices in ``θ`` of each matrix of filters or of a layer's weights."""
        parts = [part for _, part in self._parts(np.arange(len(self.initial)))]
        stacks = [part[None] if part.ndim == 2 else part for part in parts if part.ndim > 1]
        return [matrix for stack in stacks for matrix in stack]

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
        return np.concatenate(parts, axis=None)

    def drift(self, theta: Array) -> Array:
        """Return how far ``θ`` is from where Adam should gently hold it."""
        parts = [self._learned[name].drift(part) for name, part in self._parts(theta)]
        return np.concatenate(parts, axis=None)

    def _parts(self, theta: Array) -> list[tuple[str, Array]]:
        parts = map(np.reshape, np.split(theta, self._ends), self._shapes)
        return list(zip(self._learned, parts, strict=True))


def _replace_at(owner: Any, path: str, value: Array) -> Any:
    name, _, rest = path.partition(".")
    field = _replace_at(getattr(owner, name), rest, value) if rest else value
    return replace(owner, **{name: field})
