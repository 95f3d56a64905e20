"""Penalties ``w_i φ(z_i)`` on filter responses, given by their first two derivatives.

The solvers never need the value itself. Each derivative works in place on a block
``(n_filters, BLOCK)``, so it may couple filters. Row ``i`` of ``constants`` holds filter
``i``'s weight and the smoothing ``ε``. Solvers call it through a pointer: a new penalty
compiles only itself.
"""

from abc import ABC, abstractmethod
from functools import cache
from typing import Any

import numba
import numpy as np

from .._typing import Array
from .compilation import callback
from .microkernel import BLOCK


class Penalty(ABC):
    """The derivatives of a penalty, as functions that numba can compile."""

    @staticmethod
    @abstractmethod
    def slope(z: Array, constants: Array) -> None:
        """Replace ``z`` by ``w φ'(z)``."""

    @staticmethod
    @abstractmethod
    def curvature(z: Array, dz: Array, constants: Array) -> None:
        """Replace ``dz`` by ``w φ''(z) dz``."""

    @staticmethod
    def peak_curvature(smoothing: float) -> float:
        """Return the largest value of ``φ''``."""
        return 1 / smoothing


@cache
def compile_penalty(penalty: type[Penalty], dtype: np.dtype) -> tuple[Any, Any]:
    """Return the compiled slope and curvature."""
    block = numba.from_dtype(dtype)[:, ::1]
    return (
        callback(penalty.slope, block, block),
        callback(penalty.curvature, block, block, block),
    )


class SmoothL1(Penalty):
    """``φ(z) = √(z² + ε²)``, the paper's analysis penalty."""

    @staticmethod
    def slope(z: Array, constants: Array) -> None:
        for i in range(len(z)):
            weight, eps2 = constants[i, 0], constants[i, 1] ** 2
            for p in range(BLOCK):
                z[i, p] *= weight / np.sqrt(z[i, p] ** 2 + eps2)

    @staticmethod
    def curvature(z: Array, dz: Array, constants: Array) -> None:
        for i in range(len(z)):
            weight, eps2 = constants[i, 0], constants[i, 1] ** 2
            for p in range(BLOCK):
                square = z[i, p] ** 2 + eps2
                dz[i, p] *= weight * eps2 / (square * np.sqrt(square))


class Log(Penalty):
    """``φ(z) = log(1 + z²)``: not convex, and easy on edges."""

    @staticmethod
    def slope(z: Array, constants: Array) -> None:
        one = np.float32(1)
        for i in range(len(z)):
            factor = np.float32(2) * constants[i, 0]
            for p in range(BLOCK):
                z[i, p] *= factor / (one + z[i, p] ** 2)

    @staticmethod
    def curvature(z: Array, dz: Array, constants: Array) -> None:
        one = np.float32(1)
        for i in range(len(z)):
            factor = np.float32(2) * constants[i, 0]
            for p in range(BLOCK):
                square = z[i, p] ** 2
                dz[i, p] *= factor * (one - square) / (one + square) ** 2

    @staticmethod
    def peak_curvature(smoothing: float) -> float:
        return 2.0


class DeadZone(Penalty):
    """``φ(z) = max(|z| - 1, 0)² / 2ε``, the conjugate of ``|α| + ε α² / 2``."""

    @staticmethod
    def slope(z: Array, constants: Array) -> None:
        one = np.float32(1)
        for i in range(len(z)):
            factor = constants[i, 0] / constants[i, 1]
            for p in range(BLOCK):
                z[i, p] = factor * (z[i, p] - min(max(z[i, p], -one), one))

    @staticmethod
    def curvature(z: Array, dz: Array, constants: Array) -> None:
        one, zero = np.float32(1), np.float32(0)
        for i in range(len(z)):
            factor = constants[i, 0] / constants[i, 1]
            for p in range(BLOCK):
                dz[i, p] *= factor if abs(z[i, p]) > one else zero


class SmoothLength(Penalty):
    """``φ(z) = √(‖z‖² + ε²)`` over all filters at a pixel, which share one weight."""

    @staticmethod
    def slope(z: Array, constants: Array) -> None:
        scale = np.full(BLOCK, constants[0, 1] ** 2, z.dtype)
        for i in range(len(z)):
            for p in range(BLOCK):
                scale[p] += z[i, p] ** 2
        for p in range(BLOCK):
            scale[p] = constants[0, 0] / np.sqrt(scale[p])
        for i in range(len(z)):
            for p in range(BLOCK):
                z[i, p] *= scale[p]

    @staticmethod
    def curvature(z: Array, dz: Array, constants: Array) -> None:
        square = np.full(BLOCK, constants[0, 1] ** 2, z.dtype)
        along = np.zeros(BLOCK, z.dtype)
        for i in range(len(z)):
            for p in range(BLOCK):
                square[p] += z[i, p] ** 2
                along[p] += z[i, p] * dz[i, p]
        for i in range(len(z)):
            weight = constants[0, 0]
            for p in range(BLOCK):
                across = dz[i, p] - z[i, p] * along[p] / square[p]
                dz[i, p] = weight * across / np.sqrt(square[p])
