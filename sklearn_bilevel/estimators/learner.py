"""What the two filter learners share: their start, their budget and their filters."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from .._arrays import as_real_array
from .._checks import check_choice, check_number
from .._typing import Array, Shape
from ..energy.filter_bank import scale_ends
from ..learning.basis import initial_filters, to_coefficients, to_filters
from ..learning.models import Model
from ..noise.profile import NoiseProfile
from .base import BilevelDenoiser
from .files import PRETRAINED, read_pretrained

MAX_FILTER_SIZE, MAX_COMPONENTS, MAX_SCALES = 31, 1024, 4
MAX_TAPS = 8192  # of one filter, over all its channels
MAX_COEFFICIENTS = 2**20  # of all filters
WARM_RATE = 0.004  # full-sized steps would undo what has been learned
FINE_TUNING_RATE = 0.015  # but other noise has much to change


class FilterLearner(BilevelDenoiser):
    """An estimator whose energy has a bank of learned zero-mean filters."""

    n_components: int
    filter_size: Any
    n_scales: int | str
    solver: str
    init: Any
    learning_rate: Any
    batch_size: int | str
    warm_start: bool
    max_time: float | None
    components_: Array

    def _check_params(self) -> None:
        super()._check_params()
        if self.smoothing == 0:
            raise ValueError(
                "smoothing must be above 0: learning differentiates the penalty twice."
            )
        check_number("n_components", self.n_components, integer=True, limit=MAX_COMPONENTS)
        check_number(
            "n_scales", self.n_scales, integer=True, limit=MAX_SCALES, also=["auto"]
        )
        if math.prod(self._filter_sizes(1)) == 1:
            raise ValueError("filter_size must be 2 or more: the filters have zero mean.")
        check_choice("solver", self.solver, ("auto", "adam", "lbfgs"))
        check_number("max_time", self.max_time, also=[None])
        check_number("batch_size", self.batch_size, integer=True, also=["auto"])
        if np.shape(self.learning_rate) == (2,):
            for rate in self.learning_rate:
                check_number("learning_rate", rate, allow_zero=True)
        else:
            check_number("learning_rate", self.learning_rate, also=["auto"])
        if isinstance(self.init, str):
            own = [name for name, kind in PRETRAINED.items() if self._is_kind(kind)]
            check_choice("init", self.init, ("dct", "random", *own))

    def _is_kind(self, class_name: str) -> bool:
        return any(kind.__name__ == class_name for kind in type(self).__mro__)

    @property
    def _batch_size(self) -> int | None:
        return None if isinstance(self.batch_size, str) else self.batch_size

    @property
    def _is_pretrained(self) -> bool:
        return isinstance(self.init, str) and self.init in PRETRAINED

    @property
    def _resuming(self) -> bool:
        return self.warm_start and hasattr(self, "components_")

    def _previous_model(self) -> Model | None:
        if self._resuming:
            return self._fitted_model()
        if not self._is_pretrained:
            return None
        stored = read_pretrained(self.init, type(self))
        stored.smoothing = self.smoothing
        return stored._fitted_model()

    def _resume(self, previous: Model) -> Model:
        channels = previous.filters.shape[1]
        if not self._is_pretrained:
            self._check_shape(
                self.components_, "components_ (warm_start=True)", previous.n_scales
            )
            if isinstance(self.n_scales, str):
                return previous
            return replace(previous, n_scales=self.n_scales)
        if (self.n_channels_, self.spatial_ndim) != (channels, 2):
            raise ValueError(
                f"The pretrained model {self.init!r} is for 2-D images of {channels} "
                f"channel(s), not {self.spatial_ndim}-D ones of {self.n_channels_}. Check "
                "channel_axis, or choose another model."
            )
        return previous

    def _usable_levels(self, profile: NoiseProfile) -> Array:
        # A model that has seen only white noise takes coarser noise for detail, unless it
        # is told the level that such noise has at low frequencies.
        is_untuned = self._is_pretrained and not self._learns and self.sensor_ is None
        return profile.levels * (profile.coarseness if is_untuned else 1)

    def _filter_sizes(self, n_scales: int) -> Shape:
        """Return the filters' depth, height and width."""
        sizes, ndim = self.filter_size, self._layout.spatial_ndim
        if isinstance(sizes, str) and sizes == "auto":
            sizes = 7 if ndim == 2 and n_scales == 1 else 5
        sizes = tuple(sizes) if np.ndim(sizes) == 1 else (sizes,) * ndim
        if len(sizes) != ndim:
            raise ValueError(f"filter_size must be one integer, or {ndim}; got {sizes}.")
        for size in sizes:
            check_number("filter_size", size, integer=True, limit=MAX_FILTER_SIZE)
        return (1, *map(int, sizes))[-3:]

    def _first_scales(self, profile: NoiseProfile) -> int:
        if not isinstance(self.n_scales, str):
            return self.n_scales
        is_free = (
            self._learns and isinstance(self.init, str) and self.noise_model != "white"
        )
        if not (is_free and profile.is_correlated):
            return 1
        return 3 if self.spatial_ndim == 2 else 2  # patches grow with the reach, cubed

    def _first_components(
        self, norm: float, n_scales: int, rng: np.random.Generator
    ) -> Array:
        """Return the components to start from, with this norm unless they are given."""
        shape = (self.n_channels_, *self._filter_sizes(n_scales))
        if math.prod(shape) > min(MAX_TAPS, MAX_COEFFICIENTS / self.n_components):
            raise ValueError(
                f"n_components={self.n_components} filters of {math.prod(shape)} values "
                f"exceed the limits: {MAX_TAPS} a filter, over all channels, and "
                f"{MAX_COEFFICIENTS} in all. Lower filter_size or n_components."
            )
        if isinstance(self.init, str):
            counts = np.diff(scale_ends(self.n_components, n_scales))
            return norm * np.vstack(
                [initial_filters(self.init, n, shape, rng) for n in counts if n]
            )

        given = as_real_array(self.init, "init")
        self._check_shape(given, "init", n_scales)
        coefficients = to_coefficients(self._from_components(given))
        if np.abs(coefficients).max(axis=1).min() <= 1e-12 * np.abs(given).max():
            raise ValueError("init holds a constant filter. Filters have zero mean.")
        return to_filters(coefficients, shape)

    def _check_shape(self, components: Array, name: str, n_scales: int) -> None:
        shape = (self.n_components, self.n_channels_, *self._filter_sizes(n_scales))
        expected = self._layout.to_external(np.broadcast_to(0, shape)).shape
        if components.shape != expected:
            raise ValueError(
                f"{name} has shape {components.shape}, but n_components, filter_size and "
                f"the images' channels call for {expected}."
            )

    def _to_components(self, filters: Array) -> Array:
        return np.array(self._layout.to_external(filters), order="C")

    def _from_components(self, components: Array) -> Array:
        return self._layout.to_internal(components).astype(np.float64, order="C")

    def _training_options(self, started: float) -> dict[str, Any]:
        options: dict[str, Any] = {"solver": "adam"}
        if self.solver == "lbfgs":
            options = {"solver": "lbfgs", "loss_exponent": 1}  # as in the paper
        if not isinstance(rate := self.learning_rate, str):
            options["learning_rate"] = tuple(rate) if np.ndim(rate) else rate
        elif self._resuming or self._is_pretrained:
            options["learning_rate"] = WARM_RATE if self._resuming else FINE_TUNING_RATE
        return options | {"deadline": started + (self.max_time or np.inf)}

    def _keep(self, model: Model) -> None:
        self.components_ = self._to_components(model.filters)
        self.n_scales_: int = model.n_scales
