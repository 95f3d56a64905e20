"""Image denoisers learned by bi-level optimisation, as scikit-learn estimators."""

from .estimators.analysis import AnalysisOperatorLearner
from .estimators.loading import load, load_pretrained
from .estimators.reconstructor import Reconstructor
from .estimators.synthesis import SynthesisDictionaryLearner
from .estimators.tv import TVDenoiser
from .model.penalties import Penalty
from .model.penalty_check import check_penalty
from .noise.functions import add_noise, estimate_noise, estimate_noise_level
from .noise.report import NoiseDescription
from .stacks.deconvolution import deconvolve
from .stacks.one_line import denoise

__version__ = "0.5.3"

__all__ = [
    "AnalysisOperatorLearner",
    "NoiseDescription",
    "Penalty",
    "Reconstructor",
    "SynthesisDictionaryLearner",
    "TVDenoiser",
    "add_noise",
    "check_penalty",
    "deconvolve",
    "denoise",
    "estimate_noise",
    "estimate_noise_level",
    "load",
    "load_pretrained",
]
