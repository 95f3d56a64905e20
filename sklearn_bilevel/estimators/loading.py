"""Opening saved models."""

from .analysis import AnalysisOperatorLearner
from .base import BilevelDenoiser
from .files import PathLike, read_model
from .synthesis import SynthesisDictionaryLearner
from .tv import TVDenoiser

CLASSES = {
    kind.__name__: kind
    for kind in (AnalysisOperatorLearner, SynthesisDictionaryLearner, TVDenoiser)
}


def load(path: PathLike) -> BilevelDenoiser:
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
    return read_model(path, CLASSES)
