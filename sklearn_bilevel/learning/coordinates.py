"""Ways to present a field of a model to the optimisers, so that one step size suits all."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from .._typing import Array
from .basis import to_coefficients, to_filters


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
class Weights(Coordinates):
    """A layer's weights by output, input and tap, in steps of ``unit``; held near 0."""

    unit: float

    def encode(self, value: Array) -> Array:
        return value.reshape(*value.shape[:2], -1).astype(np.float64) / self.unit

    def decode(self, theta: Array, like: Array) -> Array:
        return self.unit * theta.reshape(like.shape)

    def pull_back(self, theta: Array, gradient: Array) -> Array:
        return self.unit * gradient

    def drift(self, theta: Array) -> Array:
        return theta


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
