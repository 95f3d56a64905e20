"""The parameters that the two filter learners share: their form, start and budget."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from .._checks import check_choice, check_number
from .._typing import Array, Shape
from ..images.arrays import ROUNDING, as_real_array
from ..images.containers import Layout
from ..kernels.clock import working_time
from ..learning.basis import to_coefficients, to_filters
from ..learning.starts import initial_filters
from ..learning.training import Training
from ..model.filters import MAX_SCALES
from ..model.model import Model
from ..noise.description import Noise
from ..pretrained.registry import read_pretrained
from .parameters import training_of

# The parameters that shape a prior. At "auto", they follow the model that fit starts from.
FORM = (
    "n_components",
    "penalty",
    "group_size",
    "guide_layers",
    "guide_width",
    "filter_size",
    "n_scales",
)
N_COMPONENTS = 48  # as good as the paper's 98, in half the time
WIDE_FILTER, NARROW_FILTER = 7, 5  # the second where the cost or the reach grows anyway
# For correlated noise, by spatial_ndim: training patches grow with the reach, cubed.
COARSE_SCALES = {2: 3, 3: 2}

MAX_FILTER_SIZE, MAX_COMPONENTS = 31, 1024
MAX_TAPS = 8192  # of one filter, over all its channels
MAX_COEFFICIENTS = 2**20  # of all filters
WARM_RATE = 0.004  # full-sized steps would undo what has been learned
FINE_TUNING_RATE = 0.015  # but a model that knows only white noise has much to change


def check_parameters(learner: Any, layout: Layout, pretrained: tuple[str, ...]) -> None:
    """Check the shared parameters; ``pretrained`` are the names that ``init`` may be."""
    if learner.smoothing == 0:
        raise ValueError(
            "smoothing must be above 0: learning differentiates the penalty twice."
        )
    for name, limit in (("n_components", MAX_COMPONENTS), ("n_scales", MAX_SCALES)):
        check_number(name, getattr(learner, name), integer=True, limit=limit, also=["auto"])
    if math.prod(filter_sizes(learner, layout, 1)) == 1:
        raise ValueError("filter_size must be 2 or more: the filters have zero mean.")
    check_choice("solver", learner.solver, ("auto", "adam", "lbfgs"))
    check_number("max_time", learner.max_time, also=[None])
    check_number("batch_size", learner.batch_size, integer=True, also=["auto"])
    if np.shape(learner.learning_rate) == (2,):
        for rate in learner.learning_rate:
            check_number("learning_rate", rate, allow_zero=True)
    else:
        check_number("learning_rate", learner.learning_rate, also=["auto"])
    if isinstance(learner.init, str):
        check_choice("init", learner.init, ("dct", "random", *pretrained))
    if _is_pretrained(learner) and learner.max_iter == 0 and learner.max_time is not None:
        raise ValueError(
            "max_time asks to fine-tune, but max_iter=0 learns nothing. Set one of them to "
            "None."
        )


def given(value: Any, default: Any) -> Any:
    """Return a parameter's value, or this default if it is ``"auto"``."""
    return default if isinstance(value, str) and value == "auto" else value


def training(learner: Any) -> Training | None:
    """Return the run of learning that the parameters ask for, if any."""
    options: dict[str, Any] = {"solver": "adam"}
    if learner.solver == "lbfgs":
        options = {"solver": "lbfgs", "loss_exponent": 1}  # as in the paper
    if not isinstance(rate := learner.learning_rate, str):
        options["learning_rate"] = tuple(rate) if np.ndim(rate) else rate
    elif _is_resuming(learner):
        options["learning_rate"] = WARM_RATE
    elif _is_pretrained(learner):
        knows_noise = read_pretrained(learner.init).model.takes_descriptions
        options["learning_rate"] = WARM_RATE if knows_noise else FINE_TUNING_RATE
    deadline = working_time() + (learner.max_time or np.inf)
    batch_size = given(learner.batch_size, None)
    return training_of(learner, deadline=deadline, batch_size=batch_size, **options)


def previous_model(learner: Any, layout: Layout, n_channels: int) -> Model | None:
    """Return the model that learning continues from, if there is one."""
    if _is_resuming(learner):
        model = learner.model_
    elif _is_pretrained(learner):
        model = read_pretrained(learner.init).model
    else:
        return None
    ndim = model.layout.spatial_ndim
    if (n_channels, layout.spatial_ndim) != (model.n_channels, ndim):
        raise ValueError(
            f"{_source(learner)} is for {ndim}-D images of {model.n_channels} channel(s), "
            f"not {layout.spatial_ndim}-D ones of {n_channels}. Check channel_axis, or "
            "start from another model."
        )
    return replace(model, prior=replace(model.prior, smoothing=learner.smoothing))


def check_form(learner: Any, model: Model, **own_form: Any) -> None:
    """Raise if a parameter asks for another form than that of the model to continue."""
    filters, ndim = model.prior.filters, model.layout.spatial_ndim
    wanted = {name: getattr(learner, name, "auto") for name in FORM}
    if given(learner.filter_size, None) is not None:
        wanted["filter_size"] = filter_sizes(learner, model.layout, 1)[-ndim:]
    found = {"n_components": len(filters), "filter_size": filters.shape[-ndim:], **own_form}
    for name, value in found.items():
        if given(wanted[name], value) != value:
            raise ValueError(
                f"{_source(learner)} has {name}={value!r}, and cannot take {name}="
                f"{getattr(learner, name)!r}. Leave {name} at 'auto', or start anew with "
                "init='dct' and warm_start=False."
            )


def filter_sizes(learner: Any, layout: Layout, n_scales: int) -> Shape:
    """Return the filters' depth, height and width."""
    ndim = layout.spatial_ndim
    sizes = given(
        learner.filter_size, WIDE_FILTER if (ndim, n_scales) == (2, 1) else NARROW_FILTER
    )
    sizes = tuple(sizes) if np.ndim(sizes) == 1 else (sizes,) * ndim
    if len(sizes) != ndim:
        raise ValueError(f"filter_size must be one integer, or {ndim}; got {sizes}.")
    for size in sizes:
        check_number("filter_size", size, integer=True, limit=MAX_FILTER_SIZE)
    return (1, *map(int, sizes))[-3:]


def first_scales(learner: Any, layout: Layout, noise: Noise) -> int:
    """Return the number of scales of a new model."""
    is_free = learner.max_iter != 0 and isinstance(learner.init, str)
    is_coarse = is_free and noise.is_coarse and learner.noise_model != "white"
    return given(learner.n_scales, COARSE_SCALES[layout.spatial_ndim] if is_coarse else 1)


def first_filters(
    learner: Any, layout: Layout, shape: Shape, norm: float, n_scales: int, rng: Any
) -> Array:
    """Return filters of this shape to start from, with this norm unless they are given."""
    n_filters, n_taps = shape[0], math.prod(shape[1:])
    if n_taps > min(MAX_TAPS, MAX_COEFFICIENTS / n_filters):
        raise ValueError(
            f"n_components={n_filters} filters of {n_taps} values exceed the limits: "
            f"{MAX_TAPS} a filter, over all channels, and {MAX_COEFFICIENTS} in all. Lower "
            "filter_size or n_components."
        )
    if isinstance(learner.init, str):
        return norm * initial_filters(learner.init, n_filters, shape[1:], rng, n_scales)

    init = as_real_array(learner.init, "init")
    expected = layout.to_external(np.broadcast_to(0, shape)).shape
    if init.shape != expected:
        raise ValueError(
            f"init has shape {init.shape}, but n_components, filter_size and the images' "
            f"channels call for {expected}."
        )
    coefficients = to_coefficients(layout.to_internal(init).astype(np.float64))
    if np.abs(coefficients).max(axis=1).min() <= ROUNDING * np.abs(init).max():
        raise ValueError("init holds a constant filter. Filters have zero mean.")
    return to_filters(coefficients, shape[1:])


def _is_pretrained(learner: Any) -> bool:
    return isinstance(learner.init, str) and learner.init not in ("dct", "random")


def _is_resuming(learner: Any) -> bool:
    return learner.warm_start and hasattr(learner, "model_")


def _source(learner: Any) -> str:
    if _is_resuming(learner):
        return "The model that warm_start continues"
    return f"The pretrained model {learner.init!r}"
