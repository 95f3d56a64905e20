"""Adam's view of a network's matrices: along the principal axes of their gradients.

A network's features are strongly correlated, which Adam's step for each coordinate cannot
undo. In these axes it can. The method is known as SOAP.
"""

from collections.abc import Sequence

import numpy as np

from .._typing import Array

MEMORY = 0.99  # as that of Adam's variance
# Eigenvectors are costly, and after the first steps they turn slowly.
REFRESH_STEPS, EARLY_REFRESHES = 50, (1, 3, 10, 20)
MAX_SIDE = 1200  # longer axes are left as they are: their eigenvectors cost too much


class Rotation:
    """An orthogonal map of ``θ``; ``matrices`` are the indices of those that it holds."""

    def __init__(self, matrices: Sequence[Array]) -> None:
        self._matrices = [index for index in matrices if max(index.shape) <= MAX_SIDE]
        self._moments = [
            [np.zeros((size, size), np.float32) for size in index.shape]
            for index in self._matrices
        ]
        self._axes: list[list[Array]] = []

    def observe(self, gradient: Array, step: int) -> None:
        """Take a gradient into account; steps count from 1."""
        for index, moments in zip(self._matrices, self._moments, strict=True):
            matrix = gradient[index].astype(np.float32)
            for moment, side in zip(moments, (matrix, matrix.T), strict=True):
                moment *= MEMORY
                moment += side @ side.T
        if step % REFRESH_STEPS == 0 or step in EARLY_REFRESHES:
            self._axes = [[np.linalg.eigh(m)[1] for m in pair] for pair in self._moments]

    def forward(self, vector: Array) -> Array:
        """Return a vector's coordinates along the principal axes."""
        return self._apply(vector, [(left.T, right) for left, right in self._axes])

    def backward(self, vector: Array) -> Array:
        """Undo `forward`."""
        return self._apply(vector, [(left, right.T) for left, right in self._axes])

    def _apply(self, vector: Array, factors: list[tuple[Array, Array]]) -> Array:
        result = vector.copy()
        for index, (left, right) in zip(self._matrices, factors, strict=True):
            result[index] = left @ vector[index].astype(np.float32) @ right
        return result
