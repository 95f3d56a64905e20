"""The synthesis model: an image is a sparse sum of atoms."""

import math
from functools import partial
from typing import Any

import numpy as np

from .._typing import Array, Shape
from ..images.containers import Layout
from ..learning.fitting import Plan
from ..model.model import with_fields
from ..model.restoration import sparse_codes
from ..model.synthesis import SynthesisPrior
from ..noise.description import Noise
from ..pretrained.registry import SYNTHESIS_MODELS
from . import filters
from .attributes import as_components, as_filters, model_field
from .base import BilevelDenoiser
from .docstrings import with_shared_docs
from .parameters import settings_of

# A new model codes what a blur of 2 pixels removes, where it stands 2σ above the noise.
FIRST_BLUR, FIRST_THRESHOLD = 2.0, 2.0


@with_shared_docs
class SynthesisDictionaryLearner(BilevelDenoiser):
    """Denoise by sparse coding of the whole image in a learned dictionary.

    The restored image is ``K f + 𝒟α``: a Gaussian blur that holds the low frequencies,
    plus the average of overlapping patches built from zero-mean atoms. In units of the
    noise level, the codes minimise ``½‖K f + 𝒟α - f‖² + ‖α‖₁ + (ε/2)‖α‖²``, which is
    solved through its dual (Chen, Pock and Bischof). `fit` learns atoms and blur.

    Parameters
    ----------
    smoothing : float, default=0.3
        The ``ε`` above, for codes in units of the noise level.
    %(filter_parameters)s
    %(common_parameters)s

    Attributes
    ----------
    components_ : ndarray of shape (n_components, filter_size, filter_size)
        The atoms. Each has the axes of an image, so colour and volumes add theirs.
        Other atoms can be assigned, and each one's mean is then removed.
    blur_ : float
        The standard deviation of ``K``, in pixels.
    n_scales_ : int
        The number of scales; the components are in their order, finest first.
    %(common_attributes)s

    Examples
    --------
    >>> from skimage.data import camera
    >>> from sklearn_bilevel import SynthesisDictionaryLearner, add_noise
    >>> clean = [camera()[100:200, 200:300]]
    >>> noisy = add_noise(clean, 25, random_state=0)
    >>> model = SynthesisDictionaryLearner(max_iter=30, random_state=0).fit(noisy, clean)
    >>> model.sparse_code(noisy[0]).shape
    (48, 100, 100)
    """

    blur_ = model_field("prior.blur")
    n_scales_ = model_field("prior.n_scales")

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        smoothing: float = 0.3,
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
        self.smoothing = smoothing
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

    def sparse_code(self, X: Any) -> Any:
        """Return the coefficient maps ``α = φ'(A x*)``, from the dual solution ``x*``.

        Parameters
        ----------
        X : array-like or list of array-like
            Noisy images, in any form that `transform` takes.

        Returns
        -------
        ndarray or list of ndarray
            For each image, an array ``(n_components, *spatial_shape)`` in the data's own
            units. Entry ``[i, row, column]`` multiplies atom ``i`` in the patch centred
            there. Images are stacked, listed or bare as in ``X``.
        """
        batch = self._read(X)
        codes = sparse_codes(self.model_, batch.images, settings_of(self))
        is_plane = batch.layout.spatial_ndim == 2
        return batch.gather(maps[:, :, 0] if is_plane else maps for maps in codes)

    @property
    def components_(self) -> Array:
        assert isinstance(self.model_.prior, SynthesisPrior)
        return as_components(self, self.model_.prior.atoms)

    @components_.setter
    def components_(self, components: Any) -> None:
        atoms, count = as_filters(self, components), len(self.components_)
        if len(atoms) != count and self.n_scales_ > 1:
            raise ValueError(f"components_ must hold {count} atoms, as each has its scale.")
        self.model_ = with_fields(self.model_, {"prior.atoms": atoms})

    def _plan(self, layout: Layout, n_channels: int) -> Plan:
        filters.check_parameters(self, layout, SYNTHESIS_MODELS)
        previous = filters.previous_model(self, layout, n_channels)
        if previous is None:
            return Plan(partial(self._new_prior, layout), filters.training(self))
        assert isinstance(previous.prior, SynthesisPrior)
        filters.check_form(self, previous, n_scales=previous.prior.n_scales)
        return Plan(previous, filters.training(self))

    def _new_prior(
        self, layout: Layout, noise: Noise, rng: np.random.Generator
    ) -> SynthesisPrior:
        n_scales = filters.first_scales(self, layout, noise)
        sizes = filters.filter_sizes(self, layout, n_scales)
        n_atoms = filters.given(self.n_components, filters.N_COMPONENTS)
        shape = (n_atoms, len(noise.levels), *sizes)
        norm = math.prod(sizes) / FIRST_THRESHOLD
        atoms = filters.first_filters(self, layout, shape, norm, n_scales, rng)
        return SynthesisPrior(atoms, FIRST_BLUR, self.smoothing, n_scales)
