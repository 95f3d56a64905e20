"""Total variation: the analysis model with fixed difference filters."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._checks import check_number
from .._typing import Array, Shape
from ..energy.energy import Solution
from ..energy.penalties import SmoothLength
from ..energy.rof import solve_rof
from ..learning.basis import difference_filters
from ..learning.models import Model
from ..learning.parameters import Logarithm, Parameters
from .base import BilevelDenoiser
from .docstrings import with_shared_docs

MIN_LEARNING_SMOOTHING = 0.02  # exact TV has no Hessian; this is near enough to it
MAX_TILES = 150  # enough to settle one number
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
        The ``ε`` above; 0 is the exact model of Rudin, Osher and Fatemi.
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
        max_iter: int | None = 20,
        tol: float = 1e-4,
        inner_max_iter: int = 5000,
        inner_tol: float = 0.03,
        noise_level: float | str | None = None,
        image_shape: Shape | None = None,
        channel_axis: int | None = None,
        spatial_ndim: int = 2,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.weight = weight
        self.smoothing = smoothing
        self.max_iter = max_iter
        self.tol = tol
        self.inner_max_iter = inner_max_iter
        self.inner_tol = inner_tol
        self.noise_level = noise_level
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

    def _check_units(self, images: Sequence[Array]) -> None:
        if self._fixed_weight is None:
            super()._check_units(images)

    def _model(self, weight: float) -> Model:
        filters = difference_filters(self.n_channels_, self.spatial_ndim)
        return Model(filters, np.array([weight]), SmoothLength, self.smoothing)

    def _start(self, rng: np.random.Generator) -> Parameters:
        model = self._model(0.7 * np.sqrt(self.n_channels_))
        model = replace(model, smoothing=max(self.smoothing, MIN_LEARNING_SMOOTHING))
        return Parameters(model, {"weights": Logarithm()})

    def _training_options(self, started: float) -> dict[str, Any] | None:
        if self._fixed_weight is not None:
            return None
        return {"solver": "lbfgs", "max_tiles": MAX_TILES}

    def _keep(self, model: Model) -> None:
        self.relative_weight_: float = model.weights.item()
        fixed = self._fixed_weight
        self.weight_ = self.relative_weight_ * self.noise_level_ if fixed is None else fixed

    def _level_of(self, image: Array) -> float:
        # A given weight must act on a noise-free image too, where the level is about 0.
        level, weight = super()._level_of(image), self._fixed_weight
        if weight is None:
            return level
        return max(level, weight / MAX_RELATIVE_WEIGHT) if weight else 0.0

    def _restore(self, f: Array, level: float) -> Solution:
        fixed = self._fixed_weight
        weight = self.relative_weight_ if fixed is None else fixed / level
        if self.smoothing == 0:
            return solve_rof(f, weight, self._stopping)
        return self._model(weight).solve(f, self._stopping)
