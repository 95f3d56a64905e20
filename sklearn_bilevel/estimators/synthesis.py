"""The synthesis model: an image is a sparse sum of atoms."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._arrays import rms
from .._typing import Array, Shape
from ..energy.penalties import DEAD_ZONE
from ..learning.models import Model, SynthesisModel
from ..learning.observation import observe
from ..learning.parameters import Coordinates, Logarithm, ZeroMeanFilters
from ..noise.profile import NoiseProfile
from .docstrings import with_shared_docs
from .learner import FilterLearner


@with_shared_docs
class SynthesisDictionaryLearner(FilterLearner):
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

    def __init__(
        self,
        n_components: int = 48,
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
        batch = self._read_after_fit(X)
        model = self._fitted_model()
        codes = self._solve(partial(self._code_tile, model), model, batch.images)
        return batch.gather(
            maps[:, :, 0] if self.spatial_ndim == 2 else maps for maps in codes
        )

    def _code_tile(self, model: Model, tile: Array, levels: Array) -> tuple[Array, bool]:
        seen = observe(tile, levels, model.sensor)
        if seen.noise_free.all() and seen.f.any():
            raise ValueError("Codes need a noise level above 0. Set noise_level.")
        problem = model.pose(seen, self._stopping)
        x, _, converged = model.solve(problem)
        return np.float64(rms(levels)) * problem.energy.slopes(x), bool(converged.all())

    def _start(self, profile: NoiseProfile, rng: np.random.Generator) -> Model:
        n_scales = self._first_scales(profile)
        norm = 0.5 * np.prod(self._filter_sizes(n_scales))
        return self._model(self._first_components(norm, n_scales, rng), 2.0, n_scales)

    def _coordinates(self, model: Model) -> dict[str, Coordinates]:
        return {"filters": ZeroMeanFilters(), "blur": Logarithm()}

    def _keep(self, model: Model) -> None:
        assert isinstance(model, SynthesisModel)
        super()._keep(replace(model, filters=model.filters * model.filters[0, 0].size))
        self.blur_: float = model.blur.item()

    def _fitted_model(self) -> Model:
        model = self._model(
            self._from_components(self.components_), self.blur_, self.n_scales_
        )
        return replace(model, sensor=self.sensor_)

    def _model(self, atoms: Array, blur: float, n_scales: int) -> Model:
        filters = atoms / atoms[0, 0].size  # A = Dᵀ/m, as m patches cover each pixel
        return SynthesisModel(
            filters,
            np.ones(len(filters)),
            DEAD_ZONE,
            self.smoothing,
            n_scales,
            blur=np.array([blur]),
        )
