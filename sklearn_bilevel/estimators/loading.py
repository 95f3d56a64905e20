"""Opening saved and pretrained models as estimators."""

from typing import Any

from .._checks import check_choice
from ..model.model import with_fields
from ..pretrained.registry import ANALYSIS_MODELS, SYNTHESIS_MODELS, read_pretrained
from ..storage.archive import PathLike
from ..storage.files import damaged, read_file
from .analysis import AnalysisOperatorLearner
from .base import BilevelDenoiser
from .filters import FORM
from .parameters import checked_layout, settings_of
from .reconstructor import Reconstructor
from .synthesis import SynthesisDictionaryLearner
from .tv import TVDenoiser

CLASSES: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        AnalysisOperatorLearner,
        SynthesisDictionaryLearner,
        TVDenoiser,
        Reconstructor,
    )
}


def load(path: PathLike) -> BilevelDenoiser | Reconstructor:
    """Open a model that ``save`` wrote. The file holds no code, and none is run.

    Parameters
    ----------
    path : str or path-like
        The file.

    Returns
    -------
    estimator
        The fitted estimator, with its parameters.

    Raises
    ------
    ValueError
        If the file is damaged, is not a model, or comes from a newer release.
    """
    saved = read_file(path)
    try:
        estimator = CLASSES[saved.class_name](**saved.params)
    except TypeError as error:
        raise damaged(path, error) from error
    vars(estimator).update(saved.history, model_=saved.model)
    return estimator


def load_pretrained(name: str, **params: Any) -> BilevelDenoiser:
    """Return a fitted estimator that was trained on simulated pairs.

    It works in any units and at any noise level, and estimates each image's noise. It
    has ``init=name`` and ``max_iter=0``, so that a clone's `fit` gives the same model.
    Given ``max_time`` or ``max_iter``, its `fit` fine-tunes.

    The photographs in those pairs are for non-commercial research and education.

    Parameters
    ----------
    name : str
        ``"gray"`` or ``"color"`` (RGB) for the best quality, ``"gray-fast"`` for speed,
        ``"volume"`` for grey volumes and films, or the paper's ``"paper-analysis"`` or
        ``"paper-synthesis"``.
    **params
        Parameters of the estimator, such as ``noise_level`` and ``n_jobs``.

    Returns
    -------
    AnalysisOperatorLearner or SynthesisDictionaryLearner
        The fitted estimator.

    Examples
    --------
    >>> from skimage.data import camera
    >>> from sklearn_bilevel import add_noise, load_pretrained
    >>> clean = camera()[100:200, 200:300]
    >>> model = load_pretrained("gray-fast", noise_level=25)
    >>> model.score(add_noise(clean, 25, random_state=0), clean) > 28
    True
    """
    check_choice("name", name, ANALYSIS_MODELS + SYNTHESIS_MODELS)
    saved = read_pretrained(name)
    own = {name: "auto" if name in FORM else value for name, value in saved.params.items()}
    max_iter = 0 if params.get("max_time") is None else None
    own |= {"init": name, "max_iter": max_iter, "noise_level": "auto"}
    estimator = CLASSES[saved.class_name](**own).set_params(**params)
    if not isinstance(estimator.init, str) or estimator.init != name:
        raise ValueError(f"load_pretrained sets init={name!r} itself. Leave init out.")

    layout, level = checked_layout(estimator), settings_of(estimator).noise_level
    n_channels = 1 if layout.channel_axis is None else saved.model.n_channels
    changes: dict[str, Any] = {
        "layout": layout,
        "calibration.assumes_white": estimator.noise_model == "white",
    }
    if level not in (None, "auto"):
        changes["calibration.level"] = float(level)
    model = with_fields(estimator._plan(layout, n_channels).start, changes)
    vars(estimator).update(model_=model, loss_curve_=[], n_iter_=0)
    return estimator
