"""Image denoisers learned by bi-level optimisation, as scikit-learn estimators."""

from .energy.penalties import Penalty
from .estimators.analysis import AnalysisOperatorLearner
from .estimators.loading import load
from .estimators.penalty_check import check_penalty
from .estimators.pretrained import denoise, load_pretrained
from .estimators.synthesis import SynthesisDictionaryLearner
from .estimators.tv import TVDenoiser
from .noise.functions import add_noise, estimate_noise_level

__version__ = "0.2.0"

__all__ = [
    "AnalysisOperatorLearner",
    "Penalty",
    "SynthesisDictionaryLearner",
    "TVDenoiser",
    "add_noise",
    "check_penalty",
    "denoise",
    "estimate_noise_level",
    "load",
    "load_pretrained",
]
