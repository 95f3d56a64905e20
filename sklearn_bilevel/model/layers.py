"""The layers of a guide. Each is a record of data, with its forward and backward pass."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .._checks import check_choice, check_number, set_array
from .._typing import Array, Shape
from ..kernels import layers as kernels
from ..kernels.activations import Activations, Finish
from ..kernels.filter_bank import analyze, filter_gradient
from ..kernels.maps import Maps
from ..kernels.patches import Patches, halving, windows
from .filters import have_zero_mean

MAX_DILATION, MAX_LEVEL = 64, 4  # further than these, a tile would be mostly margin
TAPS = {
    "convolution": ((1, 3, 3), (3, 3, 3), (1, 1, 1), (3, 1, 1)),
    "down": ((1, 2, 2),),
    "up": ((1, 2, 2),),
}


class View(NamedTuple):
    """A noisy stack, as a guide's filters see it."""

    f: Array
    inverse_noise: Maps | None  # over each pixel's relative noise level, if that varies


@dataclass(frozen=True, eq=False)
class Layer:
    """``y = gains (W x + biases + skip)``, perhaps rectified.

    ========================= ==========================================================
    ``kind``                  ``W``
    ========================= ==========================================================
    ``"filters"``             zero-mean filters on the noisy image, over its local noise
    ``"convolution"``         1 or 3 taps along each axis, with zeros beyond the image
    ``"down"``, ``"up"``      from each 2×2 pixels to one, and the reverse
    ========================= ==========================================================

    Biases, and the logarithms of the gains, are linear in the numbers that describe the
    noise. A row of ``biases`` starts with the constant term.
    """

    kind: str
    level: int  # its output has one pixel for 2**level along the height and the width
    source: int | None  # the number of an earlier layer; None for filters
    skip: int | None
    rectified: bool
    dilation: int
    weights: Array  # (outputs, inputs, depth, height, width)
    biases: Array  # (outputs, 1 + conditions)
    gains: Array  # (outputs, conditions)
    _packed: dict[object, Array] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        check_choice("Layer.kind", self.kind, ("filters", *TAPS))
        check_choice("Layer.rectified", self.rectified, (False, True))
        check_choice("Layer.level", self.level, range(MAX_LEVEL + 1))
        check_number("Layer.dilation", self.dilation, integer=True, limit=MAX_DILATION)
        shape = set_array(self, "weights", [None] * 5).shape
        set_array(
            self,
            "gains",
            (shape[0], set_array(self, "biases", (shape[0], None)).shape[1] - 1),
        )
        if self.kind == "filters" and not have_zero_mean(self.weights):
            raise ValueError("A layer's filters must have zero mean.")
        if self.kind != "filters" and shape[2:] not in TAPS[self.kind]:
            raise ValueError(f"A layer of kind {self.kind!r} cannot have {shape[2:]} taps.")

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_packed": {}}  # that layout is this processor's

    @property
    def reach(self) -> Array:
        """How much further it sees than its source does, in the image's pixels."""
        taps = np.array(self.weights.shape[2:])
        if self.kind in ("down", "up"):
            return (taps - 1) * 2**self.level * (self.kind == "up")
        return taps // 2 * self.dilation * np.array([1, 2**self.level, 2**self.level])

    @property
    def products(self) -> float:
        """Its multiplications for a pixel of the image, if done one by one."""
        return self.weights.size / 4 ** (self.level + (self.kind == "up"))

    def forward(
        self,
        source: Activations | None,
        skip: Activations | None,
        view: View,
        conditions: Array,
    ) -> Activations:
        """Return the output."""
        if source is None:
            responses = _over_noise(analyze(self.weights, view.f), view)
            target = Activations.from_maps(responses)
            self._finish(target, skip, conditions).apply(target)
            return target
        dtype = view.f.dtype
        n_images, _, depth, *plane = view.f.shape
        plane = [-(-size // 2**self.level) for size in plane]
        target = Activations.new((n_images, len(self.weights), depth, *plane), dtype)
        weights = self.weights
        if self.kind == "convolution" and plane == [1, 1] and weights.shape[-1] == 3:
            weights = weights[..., 1:2, 1:2]  # a tiny image's other taps all read zeros
        if (key := (dtype, weights.shape)) not in self._packed:
            self._packed[key] = kernels.pack(self._grouped(weights), dtype)
        patches = self._patches(source, target, weights.shape[2:])
        finish = self._finish(target, skip, conditions)
        kernels.forward(self._packed[key], source, target, patches, finish)
        return target

    def backward(
        self,
        source: Activations | None,
        output: Activations,
        errors: tuple[Activations | None, Activations | None, Activations],
        view: View,
        conditions: Array,
    ) -> dict[str, Array]:
        """Return the gradient by each array.

        ``errors`` are the gradients by the source, the skip and the output. It adds to
        the first two, and uses up the last.
        """
        by_source, by_skip, error = errors
        by_gains, by_biases = self._finish(output, by_skip, conditions).pull_back(
            output, error
        )
        if source is None or by_source is None:
            by_weights = filter_gradient(
                self.weights.shape, _over_noise(error.to_maps(), view), view.f
            )
        else:
            by_weights = np.empty(self.weights.shape, view.f.dtype)
            self._grouped(by_weights)[:] = kernels.backward(
                self._grouped(self.weights),
                source,
                by_source,
                error,
                self._patches(source, output, self.weights.shape[2:]),
            )
        by_constants = by_biases.sum(axis=0)[:, None]
        return {
            "weights": by_weights,
            "biases": np.hstack([by_constants, by_biases.T @ conditions]),
            "gains": by_gains.T @ conditions,
        }

    def _finish(
        self, target: Activations, skip: Activations | None, conditions: Array
    ) -> Finish:
        # Not by BLAS, whose rounding would depend on the other images of the stack.
        log_gains = np.einsum("nk,ok->no", conditions, self.gains)
        biases = self.biases[:, 0] + np.einsum("nk,ok->no", conditions, self.biases[:, 1:])
        return Finish.of(target, np.exp(log_gains), biases, skip, self.rectified)

    def _patches(
        self, source: Activations, target: Activations, taps: Shape
    ) -> tuple[Patches, Patches]:
        if self.kind == "down":
            return halving(_grid(source))
        if self.kind == "up":
            return halving(_grid(target))[::-1]
        return windows(_grid(source), taps, self.dilation)

    def _grouped(self, weights: Array) -> Array:
        """View weights as the kernels take them."""
        n_outputs, n_inputs, depth = weights.shape[:3]
        if self.kind == "up":
            return weights.reshape(n_outputs, n_inputs, 4).transpose(1, 2, 0)[None, None]
        n_groups = 4 if self.kind == "down" else depth
        return weights.reshape(n_outputs, n_inputs, n_groups, -1).T[:, :, :, None]


def _grid(activations: Activations) -> Shape:
    return (activations.shape[0], *activations.shape[2:])


def _over_noise(maps: Maps, view: View) -> Maps:
    if view.inverse_noise is not None:
        maps.values[:] *= view.inverse_noise.values
    return maps
