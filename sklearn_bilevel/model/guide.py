"""A small network that looks at the data, and says how much to smooth where.

Its outputs ``s_i`` set the energy's local weights ``λ_i = 1 / (1 + s_i²)``, as if ``s_i``
were the signal that a Wiener filter expects. It may also give the detail ``m`` that the
penalty is centred on. Either way, the result is the minimiser of an energy.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._checks import check_choice, check_number
from .._typing import Array
from ..kernels.activations import Activations
from ..kernels.maps import Maps
from .layers import Layer, View

LEVEL_STEPS = {"convolution": 0, "down": 1, "up": -1}
# In local noise levels. So the network can never draw anything that stands out.
MAX_CENTRE = 2


class Tape(NamedTuple):
    """What a forward pass leaves for the backward one."""

    view: View
    noise: Array | None
    conditions: Array
    outputs: dict[int | None, Activations]


class Advice(NamedTuple):
    """What a guide gives the energy."""

    weights: Maps
    centre: Array | None
    tape: Tape | None


@dataclass(frozen=True, eq=False)
class Guide:
    """A graph of layers, in the order in which they run.

    The last one gives ``s`` and then, if the guide has a centre, ``m`` for each channel.
    """

    layers: tuple[Layer, ...]
    # Training leaves far pixels almost no say. If that was measured, this is the distance
    # within a plane that counts.
    horizon: int | None = None
    has_centre: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "layers", layers := tuple(self.layers))
        check_number("Guide.horizon", self.horizon, integer=True, also=[None])
        check_choice("Guide.has_centre", self.has_centre, (False, True))
        if not layers or not all(isinstance(layer, Layer) for layer in layers):
            raise ValueError("Guide.layers must hold the layers of a fitted guide.")
        for index, layer in enumerate(layers):
            if not self._fits(layer, dict(enumerate(layers[:index]))):
                raise ValueError(
                    f"Layer {index} of the guide does not fit those before it."
                )
        used = {index for layer in layers for index in (layer.source, layer.skip)}
        if not used.issuperset(range(len(layers) - 1)):
            raise ValueError("Every layer of the guide must lead to its last one.")
        if layers[-1].level:
            raise ValueError("The guide's last layer must have the image's resolution.")

    def _fits(self, layer: Layer, earlier: dict[int | None, Layer]) -> bool:
        n_outputs, n_inputs = layer.weights.shape[:2]
        forms = {index: (len(own.weights), own.level) for index, own in earlier.items()}
        if layer.skip is not None and forms.get(layer.skip) != (n_outputs, layer.level):
            return False
        if layer.gains.shape[1] != self.n_conditions:
            return False
        if layer.kind == "filters":
            form = (layer.source, n_inputs, layer.level, layer.dilation)
            return form == (None, self.n_channels, 0, 1)
        return forms.get(layer.source) == (n_inputs, layer.level - LEVEL_STEPS[layer.kind])

    @property
    def n_channels(self) -> int:
        """The channels of the images that it is for."""
        return self.layers[0].weights.shape[1]

    @property
    def n_conditions(self) -> int:
        """The numbers that describe the noise to it; 0 if it knows only one kind."""
        return self.layers[0].gains.shape[1]

    @property
    def n_weights(self) -> int:
        """The weights that it gives for each pixel."""
        return len(self.layers[-1].weights) - self.has_centre * self.n_channels

    @property
    def stride(self) -> int:
        """The least shift within a plane that only shifts its result."""
        return 2 ** max(layer.level for layer in self.layers)

    @property
    def reach(self) -> Array:
        """The distance along each axis from which the data can change a weight."""
        reaches: dict[int | None, Array] = {None: np.zeros(3, int)}
        for index, layer in enumerate(self.layers):
            reaches[index] = np.maximum(
                reaches[layer.source] + layer.reach, reaches[layer.skip]
            )
        reach = reaches[len(self.layers) - 1]
        return np.minimum(reach, [reach[0], *[self.horizon or reach.max()] * 2])

    @property
    def products(self) -> float:
        """The multiplications that a pixel takes, if done one by one."""
        return sum(layer.products for layer in self.layers)

    def advise(
        self,
        f: Array,
        noise: Array | None = None,
        conditions: Array | None = None,
        learning: bool = False,
    ) -> Advice:
        """Return ``λ`` and ``m`` for a stack; when ``learning``, a tape too.

        ``noise`` is each pixel's level, or None for 1. ``conditions`` have a row for each
        image, or are None for white noise.
        """
        noise = None if noise is None else noise.astype(f.dtype)
        view = View(f, None if noise is None else Maps.from_array(1 / noise))
        if conditions is None or not self.n_conditions:
            conditions = np.zeros((len(f), self.n_conditions))
        conditions = conditions.astype(f.dtype)
        last_uses = {
            i: k for k, own in enumerate(self.layers) for i in (own.source, own.skip)
        }
        outputs: dict[int | None, Activations] = {}
        for index, layer in enumerate(self.layers):
            inputs = (outputs.get(layer.source), outputs.get(layer.skip))
            outputs[index] = layer.forward(*inputs, view, conditions)
            if not learning:
                outputs = {
                    i: own for i, own in outputs.items() if last_uses.get(i) != index
                }
        weights, centre = outputs[index].to_weights(self.n_weights), None
        if self.has_centre:
            centre = outputs[index].features(np.s_[self.n_weights :]).copy()
            centre *= _damping(centre) * (1 if noise is None else noise)
        tape = Tape(view, noise, conditions, outputs) if learning else None
        return Advice(weights, centre, tape)

    def pull_back(
        self, advice: Advice, by_log_weights: Maps, by_centre: Array | None
    ) -> dict[str, Array]:
        """Turn gradients by ``log λ`` and ``m`` into one by each array.

        This uses the advice up.
        """
        assert advice.tape is not None
        view, noise, conditions, outputs = advice.tape
        output = outputs[len(self.layers) - 1]
        advice.weights.values[:] *= by_log_weights.values  # the solver's may be finer
        last = Activations.from_maps(advice.weights, output.shape[1])
        last.values[:] *= -2 * output.values
        if by_centre is not None:
            part = np.s_[self.n_weights :]
            slope = _damping(output.features(part)) ** 3 * (1 if noise is None else noise)
            last.features(part)[:] = slope * by_centre
        errors: dict[int | None, Activations] = {len(self.layers) - 1: last}

        def error(index: int | None) -> Activations | None:
            if index is not None and index not in errors:
                errors[index] = Activations.new(
                    outputs[index].shape, view.f.dtype, np.zeros
                )
            return errors.get(index)

        gradients: dict[str, Array] = {}
        for index, layer in reversed(list(enumerate(self.layers))):
            own = (error(layer.source), error(layer.skip), errors.pop(index))
            by_name = layer.backward(
                outputs.get(layer.source), outputs.pop(index), own, view, conditions
            )
            gradients |= {f"layers.{index}.{name}": part for name, part in by_name.items()}
        return gradients


def _damping(output: Array) -> Array:
    """Return the factor that keeps an output within `MAX_CENTRE`."""
    return 1 / np.sqrt(1 + np.square(output / MAX_CENTRE))
