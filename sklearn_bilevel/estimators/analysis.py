"""The analysis model: an image's filter responses are sparse."""

from typing import Any

import numpy as np

from .._checks import check_choice
from .._typing import Shape
from ..energy.penalties import Log, Penalty, SmoothL1
from ..learning.models import Model
from ..learning.parameters import Coordinates, Logarithm, ZeroMeanFilters
from ..noise.profile import NoiseProfile
from .docstrings import with_shared_docs
from .learner import FilterLearner

PENALTIES: dict[str, type[Penalty]] = {"l1": SmoothL1, "log": Log}


@with_shared_docs
class AnalysisOperatorLearner(FilterLearner):
    """Denoise with learned filters, whose responses to a clean image are sparse.

    In units of the noise level, the restored image minimises
    ``½‖u - f‖² + Σ_i w_i Σ_pixels φ(A_i u)``. `fit` learns the zero-mean filters ``A_i``
    that bring that minimiser nearest to the clean image (Chen, Pock and Bischof).

    Parameters
    ----------
    penalty : {"l1", "log"}, default="l1"
        ``"l1"`` is the paper's convex ``φ(z) = √(z² + ε²)``, with ``w = 1``. ``"log"`` is
        ``φ(z) = log(1 + z²)`` with learned weights; it denoises better.
    smoothing : float, default=1e-4
        The ``ε`` of ``"l1"``, in units of the noise level; ``"log"`` has none. The
        filters' norms are near 0.03, so it must be well below that to keep edges.
    %(filter_parameters)s
    %(common_parameters)s

    Attributes
    ----------
    components_ : ndarray of shape (n_components, filter_size, filter_size)
        The filters ``A_i``, which are correlated with the image. Each has the axes of an
        image, so colour and volumes add theirs.
    penalty_weights_ : ndarray of shape (n_components,)
        The weights ``w_i``.
    penalty_ : str
        The penalty that they were learned for.
    n_scales_ : int
        The number of scales; the components are in their order, finest first.
    %(common_attributes)s

    Examples
    --------
    >>> from skimage.data import camera
    >>> from sklearn_bilevel import AnalysisOperatorLearner, add_noise
    >>> clean = [camera()[100:200, 200:300]]
    >>> noisy = add_noise(clean, 25, random_state=0)
    >>> model = AnalysisOperatorLearner(max_iter=30, random_state=0).fit(noisy, clean)
    >>> model.score(noisy, clean) > 26
    True
    """

    def __init__(
        self,
        n_components: int = 48,
        *,
        penalty: str = "l1",
        smoothing: float = 1e-4,
        filter_size: int | Shape | str = "auto",
        n_scales: int | str = "auto",
        init: Any = "dct",
        solver: str = "auto",
        warm_start: bool = False,
        max_time: float | None = None,
        max_iter: int | None = None,
        tol: float = 1e-6,
        inner_max_iter: int = 5000,
        inner_tol: float = 0.01,
        noise_level: float | str | None = None,
        noise_model: str = "auto",
        image_shape: Shape | None = None,
        channel_axis: int | None = None,
        spatial_ndim: int = 2,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.penalty = penalty
        self.smoothing = smoothing
        self.filter_size = filter_size
        self.n_scales = n_scales
        self.init = init
        self.solver = solver
        self.warm_start = warm_start
        self.max_time = max_time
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

    def _check_params(self) -> None:
        super()._check_params()
        check_choice("penalty", self.penalty, PENALTIES)

    def _start(
        self, profile: NoiseProfile, rng: np.random.Generator
    ) -> tuple[Model, dict[str, Coordinates]]:
        # The filters share the smoothing between them: through their norms under ℓ1,
        # which has no other scale, and through their weights under log.
        share = 1.2 * self.n_channels_ / self.n_components
        learned: dict[str, Coordinates] = {"filters": ZeroMeanFilters()}
        norm, weights = share, np.ones(self.n_components)
        if self.penalty == "log":
            learned["weights"] = Logarithm()
            norm, weights = 1.0, share * weights
        n_scales = self._first_scales(profile)
        filters = self._first_components(norm, n_scales, rng)
        if self._resuming:
            if self.penalty != self.penalty_:
                raise ValueError(
                    f"warm_start cannot continue a {self.penalty_!r} model with "
                    f"penalty={self.penalty!r}. Set warm_start=False."
                )
            weights = self.penalty_weights_
        penalty = PENALTIES[self.penalty]
        return Model(filters, weights, penalty, self.smoothing, n_scales), learned

    def _keep(self, model: Model) -> None:
        super()._keep(model)
        self.penalty_weights_: np.ndarray = model.weights
        self.penalty_: str = self.penalty

    def _fitted_model(self) -> Model:
        filters, penalty = self._from_components(self.components_), PENALTIES[self.penalty_]
        return Model(
            filters,
            self.penalty_weights_,
            penalty,
            self.smoothing,
            self.n_scales_,
            self.sensor_,
        )
