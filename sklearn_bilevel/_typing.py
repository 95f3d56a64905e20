"""Type aliases shared by every layer."""

from typing import Any

from numpy.typing import NDArray

type Array = NDArray[Any]
type Shape = tuple[int, ...]
type Gradients = dict[str, Array]  # by the path of a model's field, such as "sensor.shifts"
