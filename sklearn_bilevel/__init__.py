"""Image denoisers learned by bi-level optimisation, as scikit-learn estimators."""

from .estimators.analysis import AnalysisOperatorLearner
from .estimators.loading import load
from .estimators.synthesis import SynthesisDictionaryLearner
from .estimators.tv import TVDenoiser
from .noise.functions import add_noise, estimate_noise_level

__version__ = "0.1.0"

__all__ = [
    "AnalysisOperatorLearner",
    "SynthesisDictionaryLearner",
    "TVDenoiser",
    "add_noise",
    "estimate_noise_level",
    "load",
]
