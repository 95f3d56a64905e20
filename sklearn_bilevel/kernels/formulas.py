"""The built-in penalties ``φ(z)`` and their derivatives, for a smoothing ``eps``."""

from typing import Any

import numpy as np

# Plain constants would turn float32 arithmetic into float64.
_ZERO, _ONE, _TWO = np.arange(3, dtype=np.float32)


def l1_value(z: Any, eps: Any) -> Any:
    return np.sqrt(z * z + eps * eps)


def l1_slope(z: Any, eps: Any) -> Any:
    return z / np.sqrt(z * z + eps * eps)


def l1_curvature(z: Any, eps: Any) -> Any:
    square = z * z + eps * eps
    return eps * eps / (square * np.sqrt(square))


def log_value(z: Any, eps: Any) -> Any:
    return np.log1p(z * z)


def log_slope(z: Any, eps: Any) -> Any:
    return _TWO * z / (_ONE + z * z)


def log_curvature(z: Any, eps: Any) -> Any:
    return _TWO * (_ONE - z * z) / (_ONE + z * z) ** 2


def dead_zone_value(z: Any, eps: Any) -> Any:
    return max(abs(z) - 1, 0) ** 2 / (2 * eps)


def dead_zone_slope(z: Any, eps: Any) -> Any:
    return (z - min(max(z, -_ONE), _ONE)) * (_ONE / eps)


def dead_zone_curvature(z: Any, eps: Any) -> Any:
    return _ONE / eps if abs(z) > _ONE else _ZERO
