"""A model as a flat table of named fields.

These names are the file format, so they stay as they are when the code is rearranged.
"""

from typing import Any

from ..images.containers import Layout
from ..model.analysis import AnalysisPrior
from ..model.guide import Guide
from ..model.layers import Layer
from ..model.model import Calibration, Model, Prior
from ..model.penalties import FixedPenalty
from ..model.sensor import Sensor
from ..model.synthesis import SynthesisPrior
from ..model.total_variation import TotalVariation
from ..noise.description import Noise

type Fields = dict[str, Any]

# Each part's prefix in a file, and its fields there in the order of its constructor.
PARTS: dict[type, tuple[str, tuple[str, ...]]] = {
    AnalysisPrior: ("analysis", ("filters", "weights", "penalty", "smoothing", "n_scales")),
    SynthesisPrior: ("synthesis", ("atoms", "blur", "smoothing", "n_scales")),
    TotalVariation: (
        "tv",
        ("relative_weight", "fixed_weight", "smoothing", "spacing", "n_channels"),
    ),
    Guide: ("guide", ("horizon", "has_centre")),
    Layer: (
        "layer",
        (
            "kind",
            "level",
            "source",
            "skip",
            "rectified",
            "dilation",
            "weights",
            "biases",
            "gains",
        ),
    ),
    Sensor: ("sensor", ("knots", "log_noise", "shifts", "filters")),
    Calibration: (
        "calibration",
        (
            "level",
            "channel_scales",
            "varies",
            "assumes_white",
            "is_pretrained",
            "scores_by_pairs",
            "usual_sizes",
        ),
    ),
    Noise: (
        "noise",
        ("levels", "knots", "spreads", "field", "spectra", "mixtures", "between_slices"),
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
    guide, calibration = model.guide, model.calibration
    parts = (
        model.prior,
        guide,
        model.sensor,
        calibration,
        calibration.noise,
        model.layout,
    )
    fields: Fields = {}
    for part in filter(None, parts):
        prefix, names = PARTS[type(part)]
        fields |= {f"{prefix}.{name}": getattr(part, name) for name in names}
    for index, layer in enumerate(guide.layers if guide else ()):
        fields |= {
            f"layer.{index}.{name}": getattr(layer, name) for name in PARTS[Layer][1]
        }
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
    kind: type
    if class_name == "Reconstructor":
        kind = AnalysisPrior if "analysis.filters" in fields else TotalVariation
    else:
        kind = PRIORS[class_name]
    if kind is AnalysisPrior:
        unused["analysis.penalty"] = FixedPenalty.of(fields["analysis.penalty"])
        layers: list[Layer] = []
        while f"layer.{(k := len(layers))}.kind" in unused:
            layers.append(
                Layer(*(unused.pop(f"layer.{k}.{name}") for name in PARTS[Layer][1]))
            )
        form = [unused.pop(f"guide.{name}") for name in PARTS[Guide][1] if layers]
        prior = build(AnalysisPrior, Guide(tuple(layers), *form) if layers else None)
    else:
        prior = build(kind)
    calibration = build(Calibration, optional(Noise))
    model = Model(prior, optional(Sensor), calibration, build(Layout))
    if unused:
        raise ValueError(f"It has fields that no {class_name} has: {', '.join(unused)}.")
    return model
