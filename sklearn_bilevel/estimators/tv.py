"""Total variation: the analysis model with fixed difference filters."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._checks import check_number
from .._typing import Shape
from ..images.containers import Layout
from ..learning.fitting import Plan
from ..model.total_variation import TotalVariation
from .attributes import model_field
from .base import BilevelDenoiser
from .docstrings import with_shared_docs
from .parameters import training_of

FIRST_WEIGHT = 0.7  # in noise levels, for each channel: the best on photographs
# Patches of a grey image that settle so few parameters. Channels and depth make each
# patch worth more, but several places are still needed.
MAX_PATCHES, MIN_PATCHES, VOLUME_WORTH = 150, 8, 4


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

    relative_weight_ = model_field("prior.relative_weight")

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
    def weight_(self) -> float:
        assert isinstance(self.model_.prior, TotalVariation)
        fixed = self.model_.prior.fixed_weight
        return float(self.relative_weight_ * self.noise_level_ if fixed is None else fixed)

    def _plan(self, layout: Layout, n_channels: int) -> Plan:
        check_number("weight", self.weight, allow_zero=True, also=["auto"])
        spacing = [1.0] * layout.spatial_ndim if self.spacing is None else self.spacing
        if np.shape(spacing) != (layout.spatial_ndim,):
            raise ValueError(
                f"spacing must hold {layout.spatial_ndim} numbers; got {spacing!r}."
            )
        for step in spacing:
            check_number("spacing", step)
        prior = TotalVariation(
            relative_weight=FIRST_WEIGHT * np.sqrt(n_channels),
            fixed_weight=None if isinstance(self.weight, str) else float(self.weight),
            smoothing=self.smoothing,
            spacing=np.divide(spacing, min(spacing)),
            n_channels=n_channels,
        )
        worth = n_channels * (1 if layout.spatial_ndim == 2 else VOLUME_WORTH)
        n_patches = max(MAX_PATCHES // worth, MIN_PATCHES)
        training = training_of(self, solver="lbfgs", max_tiles=n_patches)
        return Plan(lambda *_: prior, training if prior.fixed_weight is None else None)
