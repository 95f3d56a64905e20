"""The synthesis model: an image is a sparse sum of atoms."""

from typing import Any

import numpy as np

from .._arrays import result_dtype
from .._typing import Array, Shape
from ..energy.penalties import DeadZone
from ..learning.models import Model, SynthesisModel
from ..learning.parameters import Logarithm, Parameters, ZeroMeanFilters
from .docstrings import with_shared_docs
from .learner import FilterLearner
from .units import to_noise_units, value_range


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
        filter_size: int = 7,
        init: Any = "dct",
        solver: str = "auto",
        warm_start: bool = False,
        max_time: float | None = None,
        max_iter: int | None = None,
        tol: float = 1e-6,
        inner_max_iter: int = 5000,
        inner_tol: float = 0.01,
        noise_level: float | str | None = None,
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
        self.init = init
        self.solver = solver
        self.warm_start = warm_start
        self.max_time = max_time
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
        return batch.gather(self._for_each(self._code_image, batch.images))

    def _code_image(self, image: Array) -> tuple[Array, bool]:
        level = self._level_of(image)
        if level == 0 and value_range([image]) == 0:
            level = 1.0  # a constant image has no codes, at any level
        if (scaled := to_noise_units(image, level)) is None:
            raise ValueError("Codes need a noise level above 0. Set noise_level.")
        model = self._fitted_model()
        solution = model.solve(scaled[0], self._stopping)
        codes = np.multiply(
            model.energy.slopes(solution.x), level, dtype=result_dtype(image)
        )
        return codes[:, 0] if self.spatial_ndim == 2 else codes, solution.converged

    def _start(self, rng: np.random.Generator) -> Parameters:
        atoms = self._first_components(0.5 * np.prod(self._filter_shape[1:]), rng)
        model = self._model(atoms, self.blur_ if self._resuming else 2.0)
        return Parameters(model, {"filters": ZeroMeanFilters(), "blur": Logarithm()})

    def _keep(self, model: Model) -> None:
        assert isinstance(model, SynthesisModel)
        self.components_ = self._to_components(model.filters * model.filters[0, 0].size)
        self.blur_: float = model.blur.item()

    def _fitted_model(self) -> Model:
        return self._model(self._from_components(self.components_), self.blur_)

    def _model(self, atoms: Array, blur: float) -> Model:
        filters = atoms / atoms[0, 0].size  # A = Dᵀ/m, as m patches cover each pixel
        return SynthesisModel(
            filters, np.ones(1), DeadZone, self.smoothing, np.array([blur])
        )
