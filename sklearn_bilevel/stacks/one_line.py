"""Denoising in one call."""

from typing import Any

import numpy as np

from .._checks import check_choice
from ..images.arrays import as_real_array, check_pixels, result_dtype
from .axes import Axes
from .blocks import denoise_stack
from .levels import read_level
from .parts import Request

# The names that xarray's users give to axes. Any other counts separate images.
DIMENSIONS = {
    "X": ("x", "col", "column", "lon", "longitude"),
    "Y": ("y", "row", "lat", "latitude"),
    "Z": ("z", "depth", "slice", "plane"),
    "T": ("t", "time", "frame"),
    "C": ("c", "channel", "band", "wavelength"),
    "S": ("s", "rgb", "rgba"),
}


def denoise(
    image: Any,
    noise_level: Any = "auto",
    channel_axis: int | None = None,
    *,
    axes: str | None = None,
    noise_model: str = "auto",
    remove_outliers: bool = False,
    n_jobs: int | None = -1,
    verbose: int = 0,
) -> Any:
    """Denoise an image or a stack with the best pretrained model.

    Parameters
    ----------
    image : array-like, dask.array.Array or xarray.DataArray
        Of any real dtype and range. NaN and masked pixels are filled in.
    noise_level : "auto", float, array-like or NoiseDescription, default="auto"
        ``"auto"`` describes the noise from the image, as `estimate_noise` does. Numbers
        are standard deviations of white noise in the image's own units, and higher ones
        smooth more: one for all, one for each channel, or an array that broadcasts to the
        image.
    channel_axis : int, optional
        The axis that holds the channels of a 2-D image. Of three or four, the first three
        are taken for RGB if they show one scene. Any others are denoised one by one.
    axes : str, optional
        A letter for each axis, as in ``"TZCYX"``: ``Y`` and ``X`` span a plane, ``Z`` holds
        slices, ``T`` frames, ``C`` channels and ``S`` RGB or RGBA samples. Any other letter
        counts separate images. A ``DataArray`` brings its own.
    noise_model : {"auto", "rician"}, default="auto"
        ``"rician"`` is for magnitude MRI, and also removes that noise's bias. A
        ``noise_level`` is then that of the real and the imaginary part.
    remove_outliers : bool, default=False
        Whether hot and dead pixels are filled in. Otherwise they are kept as they are,
        and harm no neighbour.
    n_jobs : int, default=-1
        Threads to use; by default all. A Dask array's chunks get one each.
    verbose : int, default=0
        1 shows a progress bar.

    Returns
    -------
    ndarray, dask.array.Array or xarray.DataArray
        The same shape and units, neither rounded nor clipped. float32 stays float32; all
        else becomes float64. A Dask array stays lazy, and a ``DataArray`` keeps its
        coordinates.

    Examples
    --------
    >>> from skimage.data import astronaut
    >>> from sklearn_bilevel import add_noise, denoise
    >>> denoise(add_noise(astronaut()[:64, :80], 20), channel_axis=-1).shape
    (64, 80, 3)
    """
    check_choice("noise_model", noise_model, ("auto", "rician"))
    labelled = image if hasattr(image, "dims") and hasattr(image, "coords") else None
    if labelled is not None:
        image = labelled.data
        if axes is None and channel_axis is None:
            axes = _letters(labelled.dims)
    if is_lazy := hasattr(image, "map_overlap"):
        check_pixels(image, "image")
    else:
        image = as_real_array(image, "image")
    layout = Axes.of(image.shape, axes, channel_axis)
    given, is_rician = read_level(noise_level, layout), noise_model == "rician"
    request = Request(given, is_rician, remove_outliers, 1 if is_lazy else n_jobs)

    if is_lazy:
        from .lazy import denoise_lazily

        result = denoise_lazily(image, layout, request)
    else:
        result = np.empty(image.shape, result_dtype(image))
        denoise_stack(image, result, layout, request, "denoise" if verbose else None)
    # A file's encoding would round the result to the input's dtype when it is written.
    return result if labelled is None else labelled.copy(data=result).drop_encoding()


def _letters(dimensions: tuple[Any, ...]) -> str | None:
    by_name = {name: letter for letter, names in DIMENSIONS.items() for name in names}
    letters = "".join(by_name.get(str(name).lower(), "I") for name in dimensions)
    return letters if {"X", "Y"} <= set(letters) else None
