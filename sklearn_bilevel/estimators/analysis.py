"""The analysis model: an image's filter responses are sparse."""

from typing import Any

import numpy as np

from .._checks import check_choice, check_number
from .._typing import Shape
from ..energy.penalties import L1, LOG, Penalty
from ..learning.basis import initial_guide
from ..learning.models import Model
from ..learning.parameters import GUIDE_COORDINATES, Coordinates, Logarithm, ZeroMeanFilters
from ..noise.profile import NoiseProfile
from .docstrings import with_shared_docs
from .learner import FilterLearner
from .penalty_check import check_penalty

PENALTIES: dict[str, Penalty] = {"l1": L1, "log": LOG}
MAX_GUIDE_LAYERS, MAX_GUIDE_WIDTH = 32, 128


@with_shared_docs
class AnalysisOperatorLearner(FilterLearner):
    """Denoise with learned filters, whose responses to a clean image are sparse.

    In units of the noise level, the restored image minimises
    ``½‖u - f‖² + Σ_i w_i Σ_pixels λ_i φ(A_i u)``. `fit` learns the zero-mean filters
    ``A_i`` that bring that minimiser nearest to the clean image (Chen, Pock and Bischof).

    Parameters
    ----------
    penalty : {"l1", "log"} or Penalty, default="l1"
        ``"l1"`` is the paper's convex ``φ(z) = √(z² + ε²)``, with ``w = 1``. ``"log"`` is
        ``φ(z) = log(1 + z²)`` with learned weights; it denoises better. A `Penalty` of
        your own has learned weights too.
    smoothing : float, default=1e-4
        The ``ε`` of ``"l1"``, in units of the noise level; ``"log"`` has none. The
        filters' norms are near 0.03, so it must be well below that to keep edges.
    group_size : int, default=1
        With more, ``φ`` acts on the joint length of that many consecutive filters'
        responses. It must divide ``n_components``.
    guide_layers : int, default=0
        With 0, ``λ = 1``. Otherwise a small learned network, with this many 3×3 layers,
        sets the local weights ``λ_i`` between 0 and 1 from the noisy image. With
        ``penalty="log"``, 4 layers gain about 0.3 dB on photographs.
    guide_width : int, default=32
        The features in each of those layers; multiples of 8 are fastest.
    %(filter_parameters)s
    %(common_parameters)s

    Attributes
    ----------
    components_ : ndarray of shape (n_components, filter_size, filter_size)
        The filters ``A_i``, which are correlated with the image. Each has the axes of an
        image, so colour and volumes add theirs.
    penalty_weights_ : ndarray of shape (n_components // group_size,)
        The weights ``w_i``.
    guide_ : object or None
        The network, with arrays ``filters``, ``layers``, ``dilations`` and ``output``.
    penalty_ : str or Penalty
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
        penalty: str | Penalty = "l1",
        smoothing: float = 1e-4,
        group_size: int = 1,
        guide_layers: int = 0,
        guide_width: int = 32,
        filter_size: int | Shape | str = "auto",
        n_scales: int | str = "auto",
        init: Any = "dct",
        solver: str = "auto",
        learning_rate: float | tuple[float, float] | str = "auto",
        batch_size: int | str = "auto",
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
        self.group_size = group_size
        self.guide_layers = guide_layers
        self.guide_width = guide_width
        self.filter_size = filter_size
        self.n_scales = n_scales
        self.init = init
        self.solver = solver
        self.learning_rate = learning_rate
        self.batch_size = batch_size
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
        if not isinstance(self.penalty, Penalty):
            check_choice("penalty", self.penalty, PENALTIES)
        check_number("group_size", self.group_size, integer=True)
        if self.n_components % self.group_size:
            raise ValueError(f"group_size={self.group_size} must divide n_components.")
        layers, width = self.guide_layers, self.guide_width
        check_number(
            "guide_layers", layers, integer=True, allow_zero=True, limit=MAX_GUIDE_LAYERS
        )
        check_number("guide_width", width, integer=True, limit=MAX_GUIDE_WIDTH)

    def _start(self, profile: NoiseProfile, rng: np.random.Generator) -> Model:
        if isinstance(self.penalty, Penalty):
            check_penalty(self.penalty, self.smoothing)
        penalty, n_groups = _penalty(self.penalty), self.n_components // self.group_size
        # The filters share the smoothing between them: through their norms under ℓ1,
        # which has no other scale, and otherwise through their weights.
        share = _share(self.n_channels_, self.n_components, n_groups, self.guide_layers > 0)
        norm, weight = (share, 1.0) if penalty == L1 else (self.group_size**-0.5, share)
        n_scales, guide = self._first_scales(profile), None
        filters = self._first_components(norm, n_scales, rng)
        if self.guide_layers:
            shape = (
                self.n_channels_,
                *((1, 7, 7) if self.spatial_ndim == 2 else (3, 3, 3)),
            )
            guide = initial_guide(self.guide_layers, self.guide_width, n_groups, shape, rng)
        weights = np.full(n_groups, weight)
        return Model(filters, weights, penalty, self.smoothing, n_scales, guide=guide)

    def _resume(self, previous: Model) -> Model:
        model = super()._resume(previous)
        layers = (0, self.guide_width) if model.guide is None else model.guide.layers.shape
        found = {
            "penalty": _name(model.penalty),
            "group_size": len(model.filters) // len(model.weights),
            "guide_layers": layers[0],
            "guide_width": layers[1],
        }
        for name, value in found.items():
            if value != getattr(self, name) and not self._is_pretrained:
                raise ValueError(
                    f"warm_start cannot continue a model of {name}={value!r} with "
                    f"{name}={getattr(self, name)!r}. Set warm_start=False."
                )
        return model

    def _coordinates(self, model: Model) -> dict[str, Coordinates]:
        guide = {} if model.guide is None else GUIDE_COORDINATES
        if model.penalty == L1:
            return {"filters": ZeroMeanFilters()} | guide
        n_filters, n_groups = len(model.filters), len(model.weights)
        weight = _share(self.n_channels_, n_filters, n_groups, bool(guide))
        norm = np.sqrt(n_groups / n_filters)
        return {"filters": ZeroMeanFilters(norm), "weights": Logarithm(weight), **guide}

    def _keep(self, model: Model) -> None:
        super()._keep(model)
        self.penalty_weights_: np.ndarray = model.weights
        self.penalty_, self.guide_ = _name(model.penalty), model.guide

    def _fitted_model(self) -> Model:
        filters, penalty = self._from_components(self.components_), _penalty(self.penalty_)
        prior = (filters, self.penalty_weights_, penalty, self.smoothing, self.n_scales_)
        return Model(*prior, self.sensor_, self.guide_)


def _penalty(choice: str | Penalty) -> Penalty:
    return PENALTIES[choice] if isinstance(choice, str) else choice


def _name(penalty: Penalty) -> str | Penalty:
    return next((name for name, own in PENALTIES.items() if own == penalty), penalty)


def _share(n_channels: int, n_filters: int, n_groups: int, is_guided: bool) -> float:
    """Return a group's usual share of the smoothing; a guide only ever lowers it."""
    return (2 if is_guided else 1.2) * n_channels / np.sqrt(n_filters * n_groups)
