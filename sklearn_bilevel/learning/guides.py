"""Building the guides that learning starts from: every layer is near the identity."""

import numpy as np

from .._typing import Array, Shape
from ..model.guide import Guide
from ..model.layers import Layer
from .starts import initial_filters

FILTER_SIZES = {2: (1, 7, 7), 3: (3, 3, 3)}  # by spatial_ndim
DILATIONS = {2: (1, 2, 4), 3: (1, 2)}  # repeated; in a volume, margins cost more
# With these, noise alone gives a signal s near 1/2.
FILTER_NORM, LAYER_NOISE, OUTPUT_GAIN = 0.5, 0.3, 2.0


class GuideBuilder:
    """Adds layers one by one. Each reads the one before, and returns its own number."""

    def __init__(
        self, n_channels: int, n_conditions: int, rng: np.random.Generator
    ) -> None:
        self._n_channels, self._n_conditions, self._rng = n_channels, n_conditions, rng
        self._layers: list[Layer] = []

    def filters(
        self, width: int, taps: Shape, level: int = 0, rectified: bool = True
    ) -> int:
        """Add the DCT's filters, with both signs."""
        half = initial_filters("dct", -(-width // 2), (self._n_channels, *taps), self._rng)
        weights = FILTER_NORM * np.vstack([half, -half])[:width]
        return self._add("filters", level, None, weights, rectified=rectified)

    def convolution(self, taps: Shape = (1, 3, 3), dilation: int = 1) -> int:
        """Add a layer that keeps the width."""
        width, level = len(self._layers[-1].weights), self._layers[-1].level
        weights = self._noise((width, width, *taps))
        weights[:, :, *np.array(taps) // 2] += np.eye(width)
        return self._add(
            "convolution", level, len(self._layers) - 1, weights, dilation=dilation
        )

    def down(self, source: int, width: int, skip: int | None = None) -> int:
        """Add a layer that halves the resolution of a source."""
        n_inputs, level = len(self._layers[source].weights), self._layers[source].level
        weights = self._noise((width, n_inputs, 1, 2, 2))
        weights[np.arange(width), np.arange(width) % n_inputs] += 1 / 4
        return self._add("down", level + 1, source, weights, skip)

    def up(self, skip: int) -> int:
        """Add a layer that doubles the resolution, and joins an earlier one."""
        width, level = len(self._layers[skip].weights), self._layers[skip].level
        weights = self._noise((width, len(self._layers[-1].weights), 1, 1, 1))
        return self._add("up", level, len(self._layers) - 1, np.tile(weights, (2, 2)), skip)

    def output(self, n_groups: int, has_centre: bool = False) -> Guide:
        """Add a linear map to the signals and any centre, and return the guide."""
        width = len(self._layers[-1].weights)
        weights = (
            self._rng.normal(OUTPUT_GAIN, OUTPUT_GAIN, (n_groups, width, 1, 1, 1)) / width
        )
        centre = np.zeros((has_centre * self._n_channels, *weights.shape[1:]))
        weights = np.vstack([weights, centre])
        self._add("convolution", 0, len(self._layers) - 1, weights, rectified=False)
        return Guide(tuple(self._layers), has_centre=has_centre)

    def _noise(self, shape: Shape) -> Array:
        return self._rng.normal(0, LAYER_NOISE / np.sqrt(np.prod(shape[1:])), shape)

    def _add(
        self,
        kind: str,
        level: int,
        source: int | None,
        weights: Array,
        skip: int | None = None,
        rectified: bool = True,
        dilation: int = 1,
    ) -> int:
        biases = np.zeros((len(weights), 1 + self._n_conditions))
        form = (kind, level, source, skip, rectified, dilation)
        self._layers.append(Layer(*form, weights, biases, biases[:, 1:]))
        return len(self._layers) - 1


def flat_guide(
    n_layers: int,
    width: int,
    n_groups: int,
    n_channels: int,
    ndim: int,
    rng: np.random.Generator,
) -> Guide:
    """Return a guide of one resolution, whose dilated layers pool sizes of responses."""
    builder = GuideBuilder(n_channels, 0, rng)
    builder.filters(width, FILTER_SIZES[ndim])
    for dilation in (*np.resize(DILATIONS[ndim], n_layers - 1).tolist(), 1):
        builder.convolution((1, 3, 3, 3)[ndim - 2 : ndim + 1], dilation)
    return builder.output(n_groups)
