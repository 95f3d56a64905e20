"""The models that come with the package."""

from typing import Any

import numpy as np

from .._arrays import as_real_array
from .._checks import check_choice
from .._typing import Array
from .files import PRETRAINED, read_pretrained
from .learner import FilterLearner
from .loading import CLASSES


def load_pretrained(name: str, **params: Any) -> FilterLearner:
    """Return a fitted estimator that was trained on photographs with Gaussian noise.

    It works in any units and at any noise level, which it estimates for each image. It
    has ``init=name`` and ``max_iter=0``, so that a clone's `fit` gives the same model.

    Parameters
    ----------
    name : str
        ``"gray"`` or ``"color"`` (RGB) for the best quality, ``"gray-fast"`` for speed,
        or the paper's ``"paper-analysis"`` or ``"paper-synthesis"``.
    **params
        Parameters of the estimator, such as ``noise_level`` and ``n_jobs``.

    Returns
    -------
    AnalysisOperatorLearner or SynthesisDictionaryLearner
        The fitted estimator.

    Examples
    --------
    >>> from skimage.data import camera
    >>> from sklearn_bilevel import add_noise, load_pretrained
    >>> clean = camera()[100:200, 200:300]
    >>> model = load_pretrained("gray-fast", noise_level=25)
    >>> model.score(add_noise(clean, 25, random_state=0), clean) > 28
    True
    """
    check_choice("name", name, PRETRAINED)
    model = read_pretrained(name, CLASSES[PRETRAINED[name]])
    learned = model._fitted_model()
    model.set_params(**{"init": name, "max_iter": 0, "noise_level": "auto"} | params)
    model._check_params()
    if model.channel_axis is None:
        model.n_channels_ = 1
    given = None if isinstance(model.noise_level, str) else model.noise_level
    model.noise_level_ = np.nan if given is None else float(given)  # none was measured
    model.noise_varies_ = given is None
    model.channel_scales_ = np.ones(model.n_channels_)
    model._keep(model._resume(learned))  # components_ follow channel_axis
    return model


def denoise(
    image: Any,
    noise_level: float | str = "auto",
    channel_axis: int | None = None,
    *,
    n_jobs: int | None = -1,
) -> Array:
    """Denoise one image with the best pretrained model.

    Parameters
    ----------
    image : array-like
        A 2-D image of any real dtype and range. NaN and masked pixels are filled in.
    noise_level : float or "auto", default="auto"
        The noise's standard deviation in the image's own units; higher smooths more.
    channel_axis : int, optional
        The axis that holds channels. Three are taken for RGB, and four for RGB and one
        more, such as alpha. Any other channels are denoised one by one.
    n_jobs : int, default=-1
        Threads to use; by default all.

    Returns
    -------
    ndarray
        The same shape and units, neither rounded nor clipped. float32 stays float32; all
        else becomes float64.

    Examples
    --------
    >>> from skimage.data import astronaut
    >>> from sklearn_bilevel import add_noise, denoise
    >>> denoise(add_noise(astronaut()[:64, :80], 20), channel_axis=-1).shape
    (64, 80, 3)
    """
    image = as_real_array(image, "image")
    check_choice("channel_axis", channel_axis, (None, *range(-3, 3)))
    if image.ndim != 2 + (channel_axis is not None):
        raise ValueError(
            f"image of shape {image.shape} is not 2-D, with channel_axis={channel_axis}. "
            "Set channel_axis=-1 for colour, or 0 for a stack of slices."
        )
    params = {"noise_level": noise_level, "n_jobs": n_jobs}
    if channel_axis is None:
        return load_pretrained("gray", **params).transform(image)
    channels, restored = np.moveaxis(image, channel_axis, 0), []
    if len(channels) in (3, 4):
        restored += [
            *load_pretrained("color", channel_axis=0, **params).transform(channels[:3])
        ]
    if rest := list(channels[len(restored) :]):
        restored += load_pretrained("gray", **params).transform(rest)
    return np.stack(restored, channel_axis)
