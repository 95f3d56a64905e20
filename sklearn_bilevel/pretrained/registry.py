"""The names of the pretrained models, and reading them."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from ..model.analysis import AnalysisPrior
from ..model.model import Calibration
from ..solvers.stopping import Stopping
from ..storage.files import Saved, read_file

ANALYSIS_MODELS = ("gray", "gray-fast", "color", "volume", "paper-analysis")
SYNTHESIS_MODELS = ("paper-synthesis",)
INVERSE_STOPPING = Stopping(0.015, 1000)  # looser, and smooth regions keep some noise


@cache
def read_pretrained(name: str) -> Saved:
    """Return a model that comes with the package, ready for images in any units."""
    saved = read_file(Path(__file__).with_name(f"{name}.npz"))
    scales = np.ones(saved.model.n_channels)
    calibration = Calibration(np.nan, scales, varies=True, is_pretrained=True)
    return saved._replace(model=replace(saved.model, calibration=calibration))


def read_inverse(spatial_ndim: int) -> AnalysisPrior:
    """Return the prior that was trained through operators, for images or for volumes."""
    prior = read_pretrained(
        "inverse" if spatial_ndim == 2 else "inverse-volume"
    ).model.prior
    assert isinstance(prior, AnalysisPrior)
    return prior
