"""Adam's steps, from a stream of noisy gradients."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from math import prod

import numpy as np

from .._typing import Array, Shape
from .rotation import Rotation

MOMENTUM, VARIANCE_DECAY = 0.9, 0.99  # Adam's memories: of 10 steps, and of 100
LEAST_SPREAD = 1e-10  # keeps Adam from dividing by 0
# A nearly singular Hessian gives a rare, huge gradient. It is clipped to this many times
# the mean norm of the last few.
CLIPPED_NORMS, NORM_MEMORY = 2, 10


class Adam:
    """Remembers the gradients of a vector, which holds arrays of these shapes in turn."""

    def __init__(self, shapes: Sequence[Shape], rotate: bool) -> None:
        ends = list(accumulate(map(prod, shapes), initial=0))
        self._parts = [slice(*own) for own in pairwise(ends)]
        self._rotations = [Rotation(shape if rotate else ()) for shape in shapes]
        self._mean, self._variance = np.zeros((2, ends[-1]), np.float32)
        self._usual_norm, self.n_steps = 0.0, 0

    def direction(self, gradient: Array) -> Array:
        """Return the next step uphill, whose entries are at most about 1."""
        self.n_steps += 1
        gradient = self._clipped(gradient.astype(np.float32))
        move = np.empty_like(self._mean)
        unbiased = (1 - VARIANCE_DECAY**self.n_steps) ** 0.5 / (1 - MOMENTUM**self.n_steps)
        for part, rotation in zip(self._parts, self._rotations, strict=True):
            own, mean, variance = gradient[part], self._mean[part], self._variance[part]
            rotation.observe(own, self.n_steps)
            mean += (1 - MOMENTUM) * (own - mean)
            variance += (1 - VARIANCE_DECAY) * (rotation.forward(own) ** 2 - variance)
            spread = np.sqrt(variance) + LEAST_SPREAD
            move[part] = rotation.backward(unbiased * rotation.forward(mean) / spread)
        return move

    def _clipped(self, gradient: Array) -> Array:
        norm, limit = float(np.linalg.norm(gradient)), CLIPPED_NORMS * self._usual_norm
        if norm > limit > 0:
            gradient, norm = gradient * (limit / norm), limit
        self._usual_norm += (norm - self._usual_norm) / min(self.n_steps, NORM_MEMORY)
        return gradient
