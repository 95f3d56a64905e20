"""A model as a flat table of named fields.

These names are the file format, so they stay as they are when the code is rearranged.
"""

from typing import Any

from ..images.containers import Layout
from ..model.analysis import AnalysisPrior
from ..model.guide import Guide
from ..model.model import Calibration, Model, Prior
from ..model.penalties import FixedPenalty
from ..model.sensor import Sensor
from ..model.synthesis import SynthesisPrior
from ..model.total_variation import TotalVariation
from ..noise.covariance import Covariance

Fields = dict[str, Any]

# Each part's prefix in a file, and its fields there in the order of its constructor.
PARTS: dict[type, tuple[str, tuple[str, ...]]] = {
    AnalysisPrior: ("analysis", ("filters", "weights", "penalty", "smoothing", "n_scales")),
    SynthesisPrior: ("synthesis", ("atoms", "blur", "smoothing", "n_scales")),
    TotalVariation: (
        "tv",
        ("relative_weight", "fixed_weight", "smoothing", "spacing", "n_channels"),
    ),
    Guide: ("guide", ("filters", "layers", "dilations", "output")),
    Sensor: ("sensor", ("knots", "log_noise", "shifts", "filters")),
    Calibration: (
        "noise",
        ("level", "channel_scales", "varies", "assumes_white", "knows_only_white"),
    ),
    Covariance: (
        "covariance",
        ("levels", "knots", "spreads", "between_pixels", "between_channels"),
    ),
    Layout: ("layout", ("image_shape", "channel_axis", "spatial_ndim")),
}
PRIORS: dict[str, type] = {
    "AnalysisOperatorLearner": AnalysisPrior,
    "SynthesisDictionaryLearner": SynthesisPrior,
    "TVDenoiser": TotalVariation,
}


def to_fields(model: Model) -> Fields:
    """Return the fields of every part that the model has."""
    guide, calibration = getattr(model.prior, "guide", None), model.calibration
    parts = (
        model.prior,
        guide,
        model.sensor,
        calibration,
        calibration.covariance,
        model.layout,
    )
    fields: Fields = {}
    for part in filter(None, parts):
        prefix, names = PARTS[type(part)]
        fields |= {f"{prefix}.{name}": getattr(part, name) for name in names}
    if isinstance(model.prior, AnalysisPrior):
        fields["analysis.penalty"] = model.prior.penalty.choice
    return fields


def from_fields(fields: Fields, class_name: str) -> Model:
    """Rebuild the model of an estimator of this class. Its parts check their shapes."""
    unused = dict(fields)

    def build(kind: type, *more: Any) -> Any:
        prefix, names = PARTS[kind]
        return kind(*(unused.pop(f"{prefix}.{name}") for name in names), *more)

    def optional(kind: type) -> Any:
        prefix, _ = PARTS[kind]
        return (
            build(kind) if any(name.startswith(f"{prefix}.") for name in fields) else None
        )

    prior: Prior
    if PRIORS[class_name] is AnalysisPrior:
        unused["analysis.penalty"] = FixedPenalty.of(fields["analysis.penalty"])
        prior = build(AnalysisPrior, optional(Guide))
    else:
        prior = build(PRIORS[class_name])
    calibration = build(Calibration, optional(Covariance))
    model = Model(prior, optional(Sensor), calibration, build(Layout))
    if unused:
        raise ValueError(f"It has fields that no {class_name} has: {', '.join(unused)}.")
    return model
