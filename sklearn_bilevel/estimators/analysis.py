"""The analysis model: an image's filter responses are sparse."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._checks import check_choice, check_number
from .._typing import Array, Shape
from ..images.containers import Layout
from ..learning.fitting import Plan
from ..learning.guides import flat_guide
from ..learning.starts import usual_share
from ..model.analysis import AnalysisPrior
from ..model.model import Model, with_fields
from ..model.penalties import L1, PENALTIES, FixedPenalty, Penalty
from ..model.penalty_check import check_penalty
from ..noise.description import Noise
from ..pretrained.registry import ANALYSIS_MODELS
from . import filters
from .attributes import as_components, as_filters, model_field
from .base import BilevelDenoiser
from .docstrings import with_shared_docs
from .filters import given

GUIDE_WIDTH = 32  # wider ones learn too slowly for a fit of minutes
MAX_GUIDE_LAYERS, MAX_GUIDE_WIDTH = 32, 128


@with_shared_docs
class AnalysisOperatorLearner(BilevelDenoiser):
    """Denoise with learned filters, whose responses to a clean image are sparse.

    In units of the noise level, the restored image minimises
    ``½‖u - f‖² + Σ_i w_i Σ_pixels λ_i φ(A_i u)``. `fit` learns the zero-mean filters
    ``A_i`` that bring that minimiser nearest to the clean image (Chen, Pock and Bischof).

    Parameters
    ----------
    penalty : {"auto", "l1", "log"} or Penalty, default="auto"
        ``"l1"`` is the paper's convex ``φ(z) = √(z² + ε²)``, with ``w = 1``. ``"log"`` is
        ``φ(z) = log(1 + z²)`` with learned weights; it denoises better. A `Penalty` of
        your own has learned weights too. ``"auto"`` is ``"l1"``.
    smoothing : float, default=1e-4
        The ``ε`` of ``"l1"``, in units of the noise level; ``"log"`` has none. The
        filters' norms are near 0.03, so it must be well below that to keep edges.
    group_size : int or "auto", default="auto"
        ``φ`` acts on the joint length of this many consecutive filters' responses. It
        must divide ``n_components``. ``"auto"`` is 1.
    guide_layers : int or "auto", default="auto"
        With 0, ``λ = 1``. Otherwise a small learned network, with this many 3×3 layers,
        sets the local weights ``λ_i`` between 0 and 1 from the noisy image. With
        ``penalty="log"``, 4 layers gain about 0.3 dB on photographs. ``"auto"`` is 0.
    guide_width : int or "auto", default="auto"
        The features in each of those layers; multiples of 8 are fastest. ``"auto"`` is 32.
    %(filter_parameters)s
    %(common_parameters)s

    Attributes
    ----------
    components_ : ndarray of shape (n_components, filter_size, filter_size)
        The filters ``A_i``, which are correlated with the image. Each has the axes of an
        image, so colour and volumes add theirs. Other filters can be assigned, and each
        one's mean is then removed.
    penalty_weights_ : ndarray of shape (n_components // group_size,)
        The weights ``w_i``.
    guide_ : object or None
        The network. Each of its ``layers`` has a ``kind``, ``weights`` and ``biases``.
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

    penalty_weights_ = model_field("prior.weights")
    guide_ = model_field("prior.guide")
    n_scales_ = model_field("prior.n_scales")

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        penalty: str | Penalty = "auto",
        smoothing: float = 1e-4,
        group_size: int | str = "auto",
        guide_layers: int | str = "auto",
        guide_width: int | str = "auto",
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

    @property
    def components_(self) -> Array:
        return as_components(self, self.model_.prior.filters)

    @components_.setter
    def components_(self, components: Any) -> None:
        new, prior = as_filters(self, components), self._prior
        weights, group_size = prior.weights, len(prior.filters) // len(prior.weights)
        if len(new) != len(prior.filters):
            is_alike = prior.guide is None and prior.n_scales == 1 and np.ptp(weights) == 0
            if not is_alike or len(new) % group_size:
                raise ValueError(
                    f"components_ must hold {len(prior.filters)} filters, not {len(new)}: "
                    "each has its own weight, group, scale or output of the guide."
                )
            weights = np.full(len(new) // group_size, weights[0])
        self.model_ = with_fields(
            self.model_, {"prior.filters": new, "prior.weights": weights}
        )

    @property
    def penalty_(self) -> str | Penalty:
        return self._prior.penalty.choice

    @penalty_.setter
    def penalty_(self, choice: str | Penalty) -> None:
        self.model_ = with_fields(self.model_, {"prior.penalty": FixedPenalty.of(choice)})

    @property
    def _prior(self) -> AnalysisPrior:
        assert isinstance(self.model_.prior, AnalysisPrior)
        return self.model_.prior

    def _plan(self, layout: Layout, n_channels: int) -> Plan:
        filters.check_parameters(self, layout, ANALYSIS_MODELS)
        if isinstance(self.penalty, Penalty):
            check_penalty(self.penalty, self.smoothing)
        else:
            check_choice("penalty", self.penalty, ("auto", *PENALTIES))
        whole: dict[str, Any] = {"integer": True, "also": ["auto"]}
        check_number("group_size", self.group_size, **whole)
        check_number(
            "guide_layers",
            self.guide_layers,
            allow_zero=True,
            limit=MAX_GUIDE_LAYERS,
            **whole,
        )
        check_number("guide_width", self.guide_width, limit=MAX_GUIDE_WIDTH, **whole)

        previous = filters.previous_model(self, layout, n_channels)
        if previous is None:
            return Plan(partial(self._new_prior, layout), filters.training(self))
        return Plan(self._continued(previous), filters.training(self))

    def _new_prior(
        self, layout: Layout, noise: Noise, rng: np.random.Generator
    ) -> AnalysisPrior:
        n_filters = given(self.n_components, filters.N_COMPONENTS)
        size = given(self.group_size, 1)
        if n_filters % size:
            raise ValueError(f"group_size={size} must divide n_components.")
        penalty = FixedPenalty.of(given(self.penalty, "l1"))
        n_layers = given(self.guide_layers, 0)
        n_channels, n_groups = len(noise.levels), n_filters // size
        # The filters share the smoothing between them: through their norms under ℓ1,
        # which has no other scale, and otherwise through their weights.
        share = usual_share(n_channels, n_filters, n_groups, n_layers > 0)
        norm, weight = (share, 1.0) if penalty == L1 else (size**-0.5, share)
        n_scales, guide = filters.first_scales(self, layout, noise), None
        shape = (n_filters, n_channels, *filters.filter_sizes(self, layout, n_scales))
        first = filters.first_filters(self, layout, shape, norm, n_scales, rng)
        if n_layers:
            width = given(self.guide_width, GUIDE_WIDTH)
            guide = flat_guide(
                n_layers, width, n_groups, n_channels, layout.spatial_ndim, rng
            )
        weights = np.full(n_groups, weight)
        return AnalysisPrior(first, weights, penalty, self.smoothing, n_scales, guide)

    def _continued(self, model: Model) -> Model:
        prior = model.prior
        assert isinstance(prior, AnalysisPrior)
        form = {
            "penalty": prior.penalty.choice,
            "group_size": len(prior.filters) // len(prior.weights),
            "n_scales": prior.n_scales,
            "guide_layers": 0,
        }
        if prior.guide is not None:
            taps = [
                layer.weights.shape[-1]
                for layer in prior.guide.layers
                if layer.source is not None
            ]
            form["guide_layers"] = taps.count(3)
            form["guide_width"] = len(prior.guide.layers[0].weights)
        filters.check_form(self, model, **form)
        # A user's own functions are read anew, as in any other fit.
        penalty = FixedPenalty.of(prior.penalty.choice)
        return replace(model, prior=replace(prior, penalty=penalty))
