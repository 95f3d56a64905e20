"""Adam's view of a network's weights: along the principal axes of their gradients.

A network's features are strongly correlated, which Adam's step for each coordinate cannot
undo. In these axes it can. The method is known as SOAP.
"""

import numpy as np

from .._typing import Array, Shape

MEMORY = 0.99  # as that of Adam's variance
# Eigenvectors are costly, and after the first steps they turn slowly.
REFRESH_STEPS, EARLY_REFRESHES = 40, (1, 3, 10, 20)
MAX_SIDE = 1200  # longer axes are left as they are: their eigenvectors cost too much


class Rotation:
    """An orthogonal map of one array of parameters, with a factor for each of its axes."""

    def __init__(self, shape: Shape) -> None:
        self._shape = tuple(size for size in shape if size > 1)
        is_rotated = (
            len(self._shape) > 1 and max(self._shape) <= MAX_SIDE and 0 not in shape
        )
        self._moments = [np.zeros((n, n), np.float32) for n in self._shape if is_rotated]
        self._axes: list[Array] = []

    def observe(self, gradient: Array, step: int) -> None:
        """Take a flat gradient into account; steps count from 1."""
        for moment in self._moments:
            rows = gradient.reshape(len(moment), -1)
            moment *= MEMORY
            moment += rows @ rows.T
            gradient = rows.T
        if step % REFRESH_STEPS == 0 or step in EARLY_REFRESHES:
            self._axes = [np.linalg.eigh(moment).eigenvectors for moment in self._moments]

    def forward(self, vector: Array) -> Array:
        """Return a flat array's coordinates along the principal axes."""
        return _turned(vector, self._axes)

    def backward(self, vector: Array) -> Array:
        """Undo `forward`."""
        return _turned(vector, [axes.T for axes in self._axes])


def _turned(vector: Array, factors: list[Array]) -> Array:
    for factor in factors:  # each product also moves the first axis to the end
        vector = vector.reshape(len(factor), -1).T @ factor
    return vector.ravel()
