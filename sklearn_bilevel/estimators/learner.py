"""What the two filter learners share: their start, their budget and their filters."""

from abc import abstractmethod
from typing import Any

import numpy as np

from .._arrays import as_real_array
from .._checks import check_choice, check_number
from .._typing import Array, Shape
from ..energy.energy import Solution
from ..learning.basis import initial_filters, to_coefficients, to_filters
from ..learning.models import Model
from .base import BilevelDenoiser


class FilterLearner(BilevelDenoiser):
    """An estimator whose energy has a bank of learned zero-mean filters."""

    n_components: int
    filter_size: int
    solver: str
    init: Any
    warm_start: bool
    max_time: float | None
    components_: Array

    @abstractmethod
    def _fitted_model(self) -> Model:
        """Return the model that the fitted attributes describe."""

    def _check_params(self) -> None:
        super()._check_params()
        if self.smoothing == 0:
            raise ValueError(
                "smoothing must be above 0: learning differentiates the penalty twice."
            )
        check_number("n_components", self.n_components, integer=True)
        check_number("filter_size", self.filter_size, integer=True)
        if self.filter_size == 1:
            raise ValueError("filter_size must be 2 or more: the filters have zero mean.")
        check_choice("solver", self.solver, ("auto", "adam", "lbfgs"))
        check_number("max_time", self.max_time, also=[None])
        if isinstance(self.init, str):
            check_choice("init", self.init, ("dct", "random"))

    @property
    def _resuming(self) -> bool:
        return self.warm_start and hasattr(self, "components_")

    @property
    def _filter_shape(self) -> Shape:
        depth = self.filter_size if self.spatial_ndim == 3 else 1
        return (self.n_channels_, depth, self.filter_size, self.filter_size)

    def _first_components(self, norm: float, rng: np.random.Generator) -> Array:
        """Return the components to start from, with this norm unless they are given."""
        shape = self._filter_shape
        if not self._resuming and isinstance(self.init, str):
            return norm * initial_filters(self.init, self.n_components, shape, rng)

        name = "components_ (warm_start=True)" if self._resuming else "init"
        given = as_real_array(self.components_ if self._resuming else self.init, name)
        expected = self._to_components(np.empty((self.n_components, *shape))).shape
        if given.shape != expected:
            raise ValueError(
                f"{name} has shape {given.shape}, but n_components, filter_size and the "
                f"images' channels call for {expected}."
            )
        coefficients = to_coefficients(self._from_components(given))
        if np.abs(coefficients).max(axis=1).min() <= 1e-12 * np.abs(given).max():
            raise ValueError(f"{name} holds a constant filter. Filters have zero mean.")
        return to_filters(coefficients, shape)

    def _to_components(self, filters: Array) -> Array:
        return np.stack(list(map(self._layout.to_external, filters)))

    def _from_components(self, components: Array) -> Array:
        return np.stack(list(map(self._layout.to_internal, components)), dtype=np.float64)

    def _training_options(self, started: float) -> dict[str, Any]:
        options: dict[str, Any] = {"solver": "adam"}
        if self.solver == "lbfgs":
            options = {"solver": "lbfgs", "loss_exponent": 1}  # as in the paper
        if self._resuming:  # full-sized steps would undo what has been learned
            options["learning_rate"] = 0.004
        return options | {"deadline": started + (self.max_time or np.inf)}

    def _restore(self, f: Array, level: float) -> Solution:
        model = self._fitted_model()
        solution = model.solve(f, self._stopping)
        return solution._replace(x=model.restore(f, solution.x))
