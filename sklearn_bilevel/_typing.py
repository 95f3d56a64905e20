"""Type aliases shared by every layer."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]
Gradients = dict[str, Array]  # by the path of a model's field, such as "sensor.shifts"
