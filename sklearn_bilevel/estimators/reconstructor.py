"""An estimator that finds images from a linear operator's data."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from .._checks import check_choice, check_number
from .._parallel import n_threads, run_tasks
from .._typing import Array, Shape
from ..images.arrays import result_dtype, rms
from ..images.containers import Layout
from ..images.windows import value_range
from ..kernels.clock import working_time
from ..learning.measured import MeasuredSet, measure_level
from ..learning.training import Training
from ..model.analysis import AnalysisPrior
from ..model.inversion import Method, as_measured, invert
from ..model.model import Calibration, Model
from ..model.restoration import Settings
from ..model.total_variation import NEARLY_EXACT, TotalVariation
from ..noise.description import Noise
from ..operators.base import Operator
from ..operators.blur import Blur
from ..operators.foreign import as_operator, check_operator
from ..pretrained.registry import INVERSE_STOPPING, read_inverse, read_pretrained
from ..storage.archive import PathLike
from .attributes import model_field
from .filters import given
from .measurements import read_items
from .saving import save_estimator
from .scoring import psnr

# Adam's first steps. TV has one number to learn, and the network has most to lose.
RATES = {"learned": 0.002, "paper-analysis": 0.015, "tv": 0.15}
TV_WEIGHT = 0.7  # in the prior's unit; about the best for blurs and scans alike
MAX_STAGES = 50
UNGUIDED_TOL = 0.003  # such a prior has a single stage, which must do all the work


class Reconstructor(TransformerMixin, BaseEstimator):
    """Find images from their measurements, for any linear operator.

    The image minimises ``½ (Hu - y)ᵀ W (Hu - y) + R(u)``, where ``W`` is the inverse of
    the noise's covariance and ``R`` is the prior. Given clean images, `fit` learns the
    prior through the operator.

    Parameters
    ----------
    operator : Operator, LinearOperator, matrix or object
        ``H``: one from `sklearn_bilevel.operators`, anything that SciPy takes for a
        matrix, or an object with ``forward`` and ``adjoint``.
    prior : {"learned", "paper-analysis", "tv"}, default="learned"
        The pretrained guided prior, the paper's convex ℓ1 model (2-D only), or total
        variation.
    image_shape : tuple of int, optional
        The shape of an image or a volume, for an operator without that attribute.
    noise_level : float, "auto" or None, default=None
        The standard deviation of white noise in the data; higher smooths more. ``"auto"``
        describes each measurement's noise from itself, photon noise too. None does so for
        a `Blur` or without clean images, and otherwise measures a level in `fit`.
    smoothing : float or "auto", default="auto"
        The ``ε`` that rounds off the corner of the ℓ1 penalty, as in the denoisers.
        ``"auto"`` is 0.02 for TV and 1e-4 for the paper's model. The learned prior's
        penalty has no corner.
    n_stages : int, default=6
        How often the learned prior's local weights are set anew from the estimate. Three
        are enough for a blur. The other priors need only one, and take no more.
    max_time : float, optional
        Seconds that learning may take, apart from compiling on first use.
    max_iter : int, optional
        Steps of learning; 0 learns nothing. By default, as many as fill ``max_time``, or
        else a minute or so of one core.
    learning_rate : float or "auto", default="auto"
        Adam's first step size.
    inner_max_iter : int, default=1000
        Gradients that one stage may take.
    inner_tol : float or "auto", default="auto"
        The last stage stops when the RMS of the preconditioned gradient is below this;
        earlier ones stop sooner. ``"auto"`` is 0.015 for a prior with a guide, and 0.003
        for the others.
    n_jobs : int, optional
        Threads to use: None is one and -1 is all. They share out the measurements, or the
        tiles of a single blurred image.
    verbose : int, default=0
        Whether `fit` shows a progress bar.
    random_state : int, RandomState instance or None, default=None
        Makes `fit` repeatable, unless a time limit cuts it short.

    Attributes
    ----------
    noise_level_ : float
        ``noise_level`` if that is a number; else measured, or NaN if each has its own.
    n_iter_ : int
        Steps of learning in the last `fit`.
    loss_curve_ : list of float
        Each step's mean squared error, in the prior's unit.

    Examples
    --------
    >>> from skimage.data import camera
    >>> from sklearn_bilevel import Reconstructor, add_noise
    >>> from sklearn_bilevel.operators import Radon
    >>> image = camera()[100:164, 200:264] / 255
    >>> radon = Radon(image.shape, angles=range(0, 180, 6))
    >>> sinograms = [add_noise(radon.forward(image), 0.2, random_state=0)]
    >>> model = Reconstructor(radon, noise_level=0.2).fit(sinograms)
    >>> model.score(sinograms, [image]) > 28
    True
    """

    model_: Model
    noise_level_ = model_field("calibration.level")

    def __init__(
        self,
        operator: Any,
        *,
        prior: str = "learned",
        image_shape: Shape | None = None,
        noise_level: float | str | None = None,
        smoothing: float | str = "auto",
        n_stages: int = 6,
        max_time: float | None = None,
        max_iter: int | None = None,
        learning_rate: float | str = "auto",
        inner_max_iter: int = 1000,
        inner_tol: float | str = "auto",
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.operator = operator
        self.prior = prior
        self.image_shape = image_shape
        self.noise_level = noise_level
        self.smoothing = smoothing
        self.n_stages = n_stages
        self.max_time = max_time
        self.max_iter = max_iter
        self.learning_rate = learning_rate
        self.inner_max_iter = inner_max_iter
        self.inner_tol = inner_tol
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Take the pretrained prior and, given clean images, learn on from it.

        Parameters
        ----------
        X : array-like or list of array-like
            Measurements. NaN and masked entries count as not measured.
        y : array-like or list of array-like, optional
            The images that they were made from, in the operator's units.

        Returns
        -------
        self
            The fitted estimator. If `fit` raises, the estimator is as it was before.
        """
        operator = as_operator(self.operator, self.image_shape)
        if operator is not self.operator:
            check_operator(operator)
        layout = Layout(spatial_ndim=_spatial_ndim(operator))
        method = self._method(self._first_prior(layout.spatial_ndim))
        training = self._training(method)
        data = read_items(X, operator.data_shape, operator.is_complex, "X").arrays
        images = None if y is None else _read_images(y, operator, len(data))

        level = np.nan if self.noise_level in (None, "auto") else float(self.noise_level)
        if images is not None:
            measured = measure_level(operator, data, images)
            if self.noise_level is None and not isinstance(operator, Blur):
                level = measured
        calibration = Calibration(level, np.ones(1), varies=bool(np.isnan(level)))
        model, curve = Model(method.prior, None, calibration, layout), list[float]()
        if images is not None and self.max_iter != 0:
            # Learning at the true level lets noise_level smooth more or less afterwards.
            is_blind = isinstance(operator, Blur) and calibration.varies
            noise = None if is_blind else Noise.white(np.array([measured]))
            rng = np.random.default_rng(
                check_random_state(self.random_state).randint(2**31)
            )
            problems = MeasuredSet(operator, data, images, noise, method.n_stages, rng)
            model, curve, _ = training.run(model, problems, None)
        self.model_, self.loss_curve_, self.n_iter_ = model, curve, len(curve)
        return self

    def transform(self, X: Any) -> Any:
        """Reconstruct images.

        Parameters
        ----------
        X : array-like or list of array-like
            Measurements: a list, a stack, a table of flattened ones, or a bare one.

        Returns
        -------
        ndarray or list of ndarray
            A list for a list, and so on. Single precision gives float32.
        """
        check_is_fitted(self)
        operator, prior = as_operator(self.operator, self.image_shape), self.model_.prior
        if _spatial_ndim(operator) != (ndim := self.model_.layout.spatial_ndim):
            raise ValueError(f"The prior was fitted for {ndim}-D images. Call fit again.")
        assert isinstance(prior, AnalysisPrior | TotalVariation)
        method = self._method(prior)
        items = read_items(X, operator.data_shape, operator.is_complex, "X")
        level = self.noise_level_ if self.noise_level is None else self.noise_level
        is_given = level != "auto" and not np.isnan(level)
        noise = Noise.white(np.array([level])) if is_given else None
        count = len(items.arrays)
        n_jobs = self.n_jobs if count == 1 else 1
        tasks = ((method, operator, own, noise, n_jobs) for own in items.arrays)
        return items.pack(list(run_tasks(_restored, tasks, count, self.n_jobs)))

    def predict(self, X: Any) -> Any:
        """Reconstruct images, exactly as `transform` does; scorers call this name.

        Parameters
        ----------
        X : array-like or list of array-like
            Measurements.

        Returns
        -------
        ndarray or list of ndarray
            The images.
        """
        return self.transform(X)

    def score(self, X: Any, y: Any, *, data_range: float | None = None) -> float:
        """Return the mean PSNR of the reconstructions, in decibels.

        Parameters
        ----------
        X : array-like or list of array-like
            Measurements.
        y : array-like or list of array-like
            The images that they were made from.
        data_range : float, optional
            The peak of the PSNR. By default it is the range of all those images together.

        Returns
        -------
        float
            Higher is better.
        """
        check_number("data_range", data_range, also=[None])
        operator = as_operator(self.operator, self.image_shape)
        data = read_items(X, operator.data_shape, operator.is_complex, "X").arrays
        images = _read_images(y, operator, len(data))
        pairs = zip(self.transform(data), images, strict=True)
        errors = np.array([rms(restored - as_measured(image)) for restored, image in pairs])
        return float(psnr(errors, data_range or value_range(images)).mean())

    def save(self, path: PathLike) -> None:
        """Write the fitted model and its operator to a file, for `load` to open.

        Parameters
        ----------
        path : str or path-like
            The file. It holds no code, so use pickle for an operator of your own.
        """
        save_estimator(self, path)

    def _first_prior(self, ndim: int) -> AnalysisPrior | TotalVariation:
        check_choice("prior", self.prior, RATES if ndim == 2 else ("learned", "tv"))
        check_number("smoothing", self.smoothing, also=["auto"])
        if self.prior == "tv":
            smoothing = given(self.smoothing, NEARLY_EXACT)
            return TotalVariation(TV_WEIGHT, None, smoothing, np.ones(ndim), 1)
        if self.prior == "learned":
            return read_inverse(ndim)
        prior = read_pretrained(self.prior).model.prior
        assert isinstance(prior, AnalysisPrior)
        return replace(prior, smoothing=given(self.smoothing, prior.smoothing))

    def _method(self, prior: AnalysisPrior | TotalVariation) -> Method:
        check_number("n_stages", self.n_stages, integer=True, limit=MAX_STAGES)
        is_guided = isinstance(prior, AnalysisPrior) and prior.guide is not None
        tol = given(self.inner_tol, INVERSE_STOPPING.tol if is_guided else UNGUIDED_TOL)
        stopping = Settings.of(vars(self) | {"inner_tol": tol}).stopping
        return Method(prior, self.n_stages if is_guided else 1, stopping)

    def _training(self, method: Method) -> Training:
        check_number("max_time", self.max_time, also=[None])
        check_number("max_iter", self.max_iter, integer=True, allow_zero=True, also=[None])
        check_number("learning_rate", self.learning_rate, also=["auto"])
        return Training(
            solver="adam",
            max_iter=self.max_iter,
            tol=0,
            inner=method.stopping,
            n_threads=n_threads(self.n_jobs),
            verbose=bool(self.verbose),
            learning_rate=given(self.learning_rate, RATES[self.prior]),
            deadline=working_time() + (self.max_time or np.inf),
            is_fine_tuning=self.prior == "learned",
        )


def _spatial_ndim(operator: Operator) -> int:
    return len(operator.image_shape) - (operator.channel_axis is not None)


def _read_images(y: Any, operator: Operator, count: int) -> list[Array]:
    images = read_items(y, operator.image_shape, False, "y").arrays
    if len(images) != count:
        raise ValueError(f"X has {count} measurement(s), but y has {len(images)} image(s).")
    return images


def _restored(
    method: Method, operator: Operator, data: Array, noise: Noise | None, n_jobs: int | None
) -> Array:
    image = np.empty(operator.image_shape, result_dtype(data.real))
    n_channels = 1 if operator.channel_axis is None else data.shape[operator.channel_axis]
    invert(method, operator, data, [noise] * n_channels, image, n_jobs)
    return image
