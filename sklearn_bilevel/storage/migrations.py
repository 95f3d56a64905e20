"""Turning the contents of an older file into those of the next version.

Each step is written for the format of its time, and must not follow later changes.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._typing import Array
from ..images.containers import Layout

type Sections = dict[str, dict[str, Any]]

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
        "calibration.level": fitted["noise_level_"],
        "calibration.channel_scales": fitted["channel_scales_"],
        "calibration.varies": fitted.get("noise_varies_", False),
        "calibration.assumes_white": params["noise_model"] == "white",
        "calibration.is_pretrained": is_untuned,
        "calibration.scores_by_pairs": False,
        # These were not measured. They refuse about the same images as version 2 did.
        "calibration.usual_sizes": np.nan_to_num(fitted["noise_level_"])
        * np.array([[1.5, 1], [12, 6]]),
    }
    if fitted["sensor_"] is not None and model.get("tv.fixed_weight") is None:
        names = ("sensor.knots", "sensor.log_noise", "sensor.shifts", "sensor.filters")
        model |= zip(names, fitted["sensor_"], strict=True)
    if fitted.get("guide_") is not None:
        model |= _guide_of_version_2(*fitted["guide_"])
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


def _guide_of_version_2(
    filters: Array, matrices: Array, dilations: Array, output: Array
) -> dict[str, Any]:
    """That was a chain, in which each row of weights ended with its bias."""
    width, taps = len(filters), [3 if size > 1 else 1 for size in filters.shape[2:]]
    chain = [(filters, np.zeros((width, 1)), 1)]
    for matrix, dilation in zip(matrices, dilations.tolist(), strict=True):
        chain.append(
            (matrix[:, :-1].reshape(width, width, *taps), matrix[:, -1:], dilation)
        )
    chain.append((output[:, :-1, None, None, None], output[:, -1:], 1))
    fields: dict[str, Any] = {"guide.horizon": None}
    for index, (weights, biases, dilation) in enumerate(chain):
        layer = {
            "kind": "convolution" if index else "filters",
            "level": 0,
            "source": index - 1 if index else None,
            "skip": None,
            "rectified": index < len(chain) - 1,
            "dilation": dilation,
            "weights": weights,
            "biases": biases,
            "gains": biases[:, 1:],
        }
        fields |= {f"layer.{index}.{name}": value for name, value in layer.items()}
    return fields


def _from_version_3(sections: Sections) -> Sections:
    """No guide of version 3 had a centre."""
    if "guide.horizon" not in sections["model"]:
        return sections
    return sections | {"model": sections["model"] | {"guide.has_centre": False}}


def _from_version_4(sections: Sections) -> Sections:
    """Version 5 only added the reconstructor, and its operators."""
    return sections


MIGRATIONS: dict[int, Callable[[Sections], Sections]] = {
    1: _from_version_1,
    2: _from_version_2,
    3: _from_version_3,
    4: _from_version_4,
}
