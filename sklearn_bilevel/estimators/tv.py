"""Total variation: the analysis model with fixed difference filters."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._checks import check_number
from .._typing import Array, Shape
from ..energy.penalties import L1
from ..energy.rof import solve_rof
from ..energy.solvers import Solution
from ..learning.basis import difference_filters
from ..learning.models import Model
from ..learning.observation import Observation
from ..learning.parameters import Coordinates, Logarithm
from ..noise.profile import NoiseProfile
from .base import BilevelDenoiser
from .docstrings import with_shared_docs

NEARLY_EXACT = 0.02  # the smoothing that stands in for 0 where a gradient is needed
MAX_TILES = 150  # of a grey image: enough to settle so few parameters
MAX_RELATIVE_WEIGHT = 10


@with_shared_docs
class TVDenoiser(BilevelDenoiser):
    """Denoise by isotropic total variation, with a given or a learned weight.

    The restored image minimises ``½‖u - f‖² + weight Σ_pixels √(‖∇u‖² + (εσ)²)``, where
    ``σ`` is the noise level and the length of ``∇u`` spans axes and channels.

    Parameters
    ----------
    weight : float or "auto", default="auto"
        As in `skimage.restoration.denoise_tv_chambolle`, in the data's own units
        (integers are not rescaled here). A number is used as it is, whatever the noise
        level. ``"auto"`` learns a multiple of the noise level.
    smoothing : float, default=0
        The ``ε`` above; 0 is the exact model of Rudin, Osher and Fatemi. With a learned
        sensor or missing pixels, 0 stands for 0.02.
    spacing : sequence of float, optional
        The distance between pixels along each spatial axis. Only the ratios count.
    max_iter : int, default=20
        Iterations of L-BFGS on the weight; 0 learns nothing.
    tol : float, default=1e-4
        Learning stops when an iteration lowers the loss by less than this fraction.
    inner_max_iter : int, default=5000
        Iterations that denoising one image may take.
    inner_tol : float, default=0.03
        A bound on the RMS distance from the exact minimiser, in noise levels. The real
        distance is about a fifth of it.
    %(common_parameters)s

    Attributes
    ----------
    weight_ : float
        The weight at ``noise_level_``.
    relative_weight_ : float
        The learned weight in noise levels; used only with ``weight="auto"``.
    %(common_attributes)s

    Examples
    --------
    >>> from skimage.data import camera
    >>> from sklearn_bilevel import TVDenoiser, add_noise
    >>> clean = [camera()[100:200, 200:300]]
    >>> model = TVDenoiser().fit(add_noise(clean, 25, random_state=0), clean)
    >>> 15 < model.weight_ < 20
    True
    """

    def __init__(
        self,
        weight: float | str = "auto",
        *,
        smoothing: float = 0.0,
        spacing: Sequence[float] | None = None,
        max_iter: int | None = 20,
        tol: float = 1e-4,
        inner_max_iter: int = 5000,
        inner_tol: float = 0.03,
        noise_level: float | str | None = None,
        noise_model: str = "auto",
        image_shape: Shape | None = None,
        channel_axis: int | None = None,
        spatial_ndim: int = 2,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.weight = weight
        self.smoothing = smoothing
        self.spacing = spacing
        self.max_iter = max_iter
        self.tol = tol
        self.inner_max_iter = inner_max_iter
        self.inner_tol = inner_tol
        self.noise_level = noise_level
        self.noise_model = noise_model
        self.image_shape = image_shape
        self.channel_axis = channel_axis
        self.spatial_ndim = spatial_ndim
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    @property
    def _fixed_weight(self) -> float | None:
        return None if isinstance(self.weight, str) else float(self.weight)

    def _check_params(self) -> None:
        super()._check_params()
        check_number("weight", self.weight, allow_zero=True, also=["auto"])
        self._relative_spacing()

    def _check_units(self, images: Sequence[Array]) -> None:
        if self._fixed_weight is None:
            super()._check_units(images)

    @property
    def _learns(self) -> bool:
        return super()._learns and self._fixed_weight is None

    def _relative_spacing(self) -> Array:
        ndim = self._layout.spatial_ndim
        if self.spacing is None:
            return np.ones(ndim)
        if np.shape(self.spacing) != (ndim,):
            raise ValueError(f"spacing must hold {ndim} numbers; got {self.spacing!r}.")
        for step in self.spacing:
            check_number("spacing", step)
        return np.divide(self.spacing, min(self.spacing))

    def _model(self, weight: float) -> Model:
        filters = difference_filters(self.n_channels_, self._relative_spacing())
        smoothing = self.smoothing or NEARLY_EXACT
        return Model(filters, np.array([weight]), L1, smoothing)

    def _start(self, profile: NoiseProfile, rng: np.random.Generator) -> Model:
        model = self._model(0.7 * np.sqrt(self.n_channels_))
        return replace(model, smoothing=max(model.smoothing, NEARLY_EXACT))

    def _coordinates(self, model: Model) -> dict[str, Coordinates]:
        return {"weights": Logarithm()}

    def _training_options(self, started: float) -> dict[str, Any]:
        cost = self.n_channels_ * (1 if self.spatial_ndim == 2 else 4)
        return {"solver": "lbfgs", "max_tiles": max(MAX_TILES // cost, 8)}

    def _keep(self, model: Model) -> None:
        self.relative_weight_: float = model.weights.item()
        fixed = self._fixed_weight
        self.weight_ = self.relative_weight_ * self.noise_level_ if fixed is None else fixed

    def _fitted_model(self) -> Model:
        sensor = self.sensor_ if self._fixed_weight is None else None
        return replace(self._model(self.relative_weight_), sensor=sensor)

    def _levels(self, images: Sequence[Array]) -> Array:
        levels, weight = super()._levels(images), self._fixed_weight
        if weight is None:
            return levels
        # A given weight acts alike on all channels, and on a noise-free image too.
        pooled = np.hypot.reduce(levels, axis=1, keepdims=True) / np.sqrt(levels.shape[1])
        pooled = np.maximum(pooled, weight / MAX_RELATIVE_WEIGHT) * (weight > 0)
        return np.broadcast_to(pooled, levels.shape)

    def _weight_at(self, level: float) -> float:
        fixed = self._fixed_weight
        return fixed / level if fixed else self.relative_weight_

    def _margin(self, model: Model, levels: Array) -> Array:
        # TV merges pixels into flat regions, which grow with the weight.
        weight = self._weight_at(levels[0]) / np.sqrt(len(levels))
        return np.full(3, int((4 + 16 * weight) / (self.spatial_ndim - 1)))

    def _restore(self, model: Model, seen: Observation) -> Solution:
        weight = self._weight_at(seen.units.max())
        if self.smoothing == 0 and model.sensor is None and seen.missing is None:
            spacing = (1, *self._relative_spacing())[-3:]
            return solve_rof(seen.f, weight, self._stopping, spacing)
        return super()._restore(replace(model, weights=np.array([weight])), seen)
