"""Turning the contents of an older file into those of the next version.

Each step is written for the format of its time, and must not follow later changes.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..images.containers import Layout

Sections = dict[str, dict[str, Any]]

_PRETRAINED = ("gray", "gray-fast", "color", "paper-analysis", "paper-synthesis")
_FORM = (
    "n_components",
    "penalty",
    "group_size",
    "guide_layers",
    "guide_width",
    "filter_size",
    "n_scales",
)


def _from_version_1(sections: Sections) -> Sections:
    """Version 2 only added attributes, which its own files may lack too."""
    return sections


def _from_version_2(sections: Sections) -> Sections:
    """Version 2 held fitted attributes, which some parameters completed."""
    params, fitted = dict(sections["params"]), sections["fitted"]
    init = params.get("init")
    is_pretrained = isinstance(init, str) and init in _PRETRAINED
    if is_pretrained:  # the stored model's form replaced these
        params |= {name: "auto" for name in _FORM if name in params}
    is_untuned = is_pretrained and params["max_iter"] == 0 and fitted["sensor_"] is None
    if fitted["n_channels_"] != len(fitted["channel_scales_"]):
        raise ValueError("channel_scales_ does not have a number for each channel.")

    layout = {
        name: params[name] for name in ("image_shape", "channel_axis", "spatial_ndim")
    }
    model = {
        **_prior_of_version_2(params, fitted, Layout(**layout)),
        **{f"layout.{name}": value for name, value in layout.items()},
        "noise.level": fitted["noise_level_"],
        "noise.channel_scales": fitted["channel_scales_"],
        "noise.varies": fitted.get("noise_varies_", False),
        "noise.assumes_white": params["noise_model"] == "white",
        "noise.knows_only_white": is_untuned,
    }
    if fitted["sensor_"] is not None and model.get("tv.fixed_weight") is None:
        names = ("sensor.knots", "sensor.log_noise", "sensor.shifts", "sensor.filters")
        model |= zip(names, fitted["sensor_"], strict=True)
    if fitted.get("guide_") is not None:
        names = ("guide.filters", "guide.layers", "guide.dilations", "guide.output")
        model |= zip(names, fitted["guide_"], strict=True)
    kept = ("loss_curve_", "n_iter_", "n_features_in_", "feature_names_in_")
    history = {name: fitted[name] for name in kept if name in fitted}
    return {"params": params, "model": model, "fitted": history}


def _prior_of_version_2(
    params: dict[str, Any], fitted: dict[str, Any], layout: Layout
) -> dict[str, Any]:
    if "relative_weight_" in fitted:
        spacing = params["spacing"]
        spacing = np.ones(layout.spatial_ndim) if spacing is None else np.asarray(spacing)
        return {
            "tv.relative_weight": fitted["relative_weight_"],
            "tv.fixed_weight": None if params["weight"] == "auto" else params["weight"],
            "tv.smoothing": params["smoothing"],
            "tv.spacing": spacing / spacing.min(),
            "tv.n_channels": fitted["n_channels_"],
        }
    filters = layout.to_internal(fitted["components_"]).astype(np.float64)
    if "blur_" in fitted:
        return {
            "synthesis.atoms": filters,
            "synthesis.blur": fitted["blur_"],
            "synthesis.smoothing": params["smoothing"],
            "synthesis.n_scales": fitted["n_scales_"],
        }
    return {
        "analysis.filters": filters,
        "analysis.weights": fitted["penalty_weights_"],
        "analysis.penalty": fitted["penalty_"],
        "analysis.smoothing": params["smoothing"],
        "analysis.n_scales": fitted["n_scales_"],
    }


MIGRATIONS: dict[int, Callable[[Sections], Sections]] = {
    1: _from_version_1,
    2: _from_version_2,
}
