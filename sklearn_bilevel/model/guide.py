"""A small network that looks at the data, and says how much to smooth where.

Its outputs ``s_i`` set the energy's local weights ``λ_i = 1 / (1 + s_i²)``, as if ``s_i``
were the signal that a Wiener filter expects. It never touches a pixel's value: the result
is still the minimiser of an energy.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._checks import set_array
from .._typing import Array
from ..kernels.filter_bank import reach
from ..kernels.layers import Layers
from ..kernels.maps import Maps
from .filters import have_zero_mean

MAX_DILATION = 64  # the zeros around every layer's features are this wide


class Tape(NamedTuple):
    """What a forward pass leaves for the backward one."""

    layers: Layers
    hidden: list[Array]
    signal: Maps


@dataclass(frozen=True, eq=False)
class Guide:
    """Zero-mean filters, then dilated 3×3 layers, then a linear map at each pixel.

    All but the last are rectified. A layer's row holds one output's weights, by input and
    then by tap, and ends with its bias.
    """

    filters: Array  # (width, channels, depth, height, width)
    layers: Array  # (n_layers, width, n_taps * width + 1)
    dilations: Array  # (n_layers,)
    output: Array  # (n_groups, width + 1)

    def __post_init__(self) -> None:
        width, _, *sizes = set_array(self, "filters", [None] * 5).shape
        if not have_zero_mean(self.filters):
            raise ValueError("Guide.filters must have zero mean.")
        n_taps = 3 ** sum(size > 1 for size in sizes)
        layers = set_array(self, "layers", (None, width, n_taps * width + 1))
        dilations = set_array(self, "dilations", (len(layers),))
        set_array(self, "output", (None, width + 1))
        if (
            dilations.dtype.kind == "f"
            or not np.isin(dilations - 1, range(MAX_DILATION)).all()
        ):
            raise ValueError(f"Guide.dilations must be integers from 1 to {MAX_DILATION}.")

    @property
    def reach(self) -> Array:
        """The distance along each axis from which the data can change a weight."""
        looks_along = np.array(self.filters.shape[2:]) > 1
        return reach(self.filters.shape, 1) + int(self.dilations.sum()) * looks_along

    @property
    def size(self) -> int:
        """The number of products that a pixel takes."""
        return self.filters.size + self.layers.size + self.output.size

    def weights(self, f: Array, learning: bool = False) -> tuple[Maps, Tape | None]:
        """Return ``λ`` for a stack in noise levels; when ``learning``, a tape too."""
        layers = Layers(f, self.filters, int(self.dilations.max()))
        hidden = [layers.filter()]
        for matrix, dilation in zip(self.layers, self.dilations.tolist(), strict=True):
            source = hidden[-1] if learning else hidden.pop()
            hidden.append(layers.convolve(matrix, dilation, source))
        signal = layers.project(self.output, hidden[-1])
        values = np.square(signal.values, out=None if learning else signal.values)
        values += 1
        weights = signal.with_values(np.reciprocal(values, out=values))
        return weights, Tape(layers, hidden, signal) if learning else None

    def pull_back(
        self, weights: Maps, tape: Tape, by_log_weights: Maps
    ) -> dict[str, Array]:
        """Turn a gradient by ``log λ`` into one by each array. This uses the tape up."""
        layers, hidden, error = tape
        error.values[:] *= weights.values
        error.values[:] *= -2 * by_log_weights.values
        by_output = layers.project_backward(self.output, hidden[-1], error)
        by_layers = np.empty(self.layers.shape)
        for k, dilation in reversed(list(enumerate(self.dilations.tolist()))):
            by_layers[k] = layers.convolve_backward(
                self.layers[k], dilation, hidden[k], hidden[k + 1]
            )
        by_filters = layers.filter_backward(hidden[0])
        return {"filters": by_filters, "layers": by_layers, "output": by_output}
