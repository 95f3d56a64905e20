"""The parts of the estimators' docstrings that they have in common."""

import textwrap

_PARTS = {
    "filter_parameters": """
n_components : int or "auto", default="auto"
    The number of filters. ``"auto"`` is 48; the paper has 98.
filter_size : int, tuple of int or "auto", default="auto"
    Their width, or one for each spatial axis. ``"auto"`` is 7, or 5 for volumes and
    with several scales.
n_scales : int or "auto", default="auto"
    The filters are divided evenly between scales, whose taps are 1, 2, 4 and 8 pixels
    apart. ``"auto"`` is 1, unless the noise is correlated between neighbours: then it
    is 3, or 2 for volumes.
init : {"dct", "random"}, str or array-like, default="dct"
    What to start from. An array has the shape of ``components_``, and each filter's mean
    is removed from it. A name from `load_pretrained`, such as ``"gray"``, fine-tunes that
    model. Its form then decides those of the parameters above that are ``"auto"``, and
    any other value that differs from it is an error.
solver : {"auto", "adam", "lbfgs"}, default="auto"
    ``"lbfgs"`` is the paper's: each iteration solves all the images. ``"adam"`` takes a
    few random patches a step, learns much sooner, and is what ``"auto"`` chooses.
learning_rate : float, pair of float or "auto", default="auto"
    Adam's first step size, from which it falls to 0. ``"auto"`` is 0.02, and less
    for a pretrained model or with ``warm_start``. A pair goes linearly from one to the
    other, so that a long schedule can be split between fits.
batch_size : int or "auto", default="auto"
    Patches in a step of Adam, and so the threads that it can use. ``"auto"`` is 4, or up
    to 16 for tiny images.
warm_start : bool, default=False
    Whether `fit` continues from the last fit's model, whose form it keeps likewise.
max_time : float, optional
    Seconds that `fit` may take, apart from compiling on first use. The schedule fits
    itself into them.
max_iter : int, optional
    Iterations of learning; 0 learns nothing. By default, 100 of L-BFGS, or as many
    steps of Adam as fill ``max_time`` (without it, a minute or so of one core), but
    no more than 100 passes over the data.
tol : float, default=1e-6
    L-BFGS stops when an iteration lowers the loss by less than this fraction. Adam
    always finishes its schedule.
inner_max_iter : int, default=5000
    Gradients that denoising one image may take.
inner_tol : float, default=0.01
    Denoising stops when the RMS of the energy's gradient is below this many noise
    levels. For a convex energy, that bounds the distance from the exact minimiser.
""",
    "common_parameters": """
noise_level : float, "auto" or None, default=None
    The noise's standard deviation in the data's own units; higher smooths more. None
    measures it in `fit`, and ``"auto"`` estimates it for each image. It can be changed
    after `fit`.
noise_model : {"auto", "white", "sensor"}, default="auto"
    ``"sensor"`` also learns how the noise depends on brightness, how it is correlated,
    and how clipping biases it. ``"auto"`` does so unless the noise is plainly white.
image_shape : tuple of int, optional
    The shape of an image, when each row of a 2-D ``X`` is one. An entry may be -1.
channel_axis : int, optional
    The axis of one image that holds channels, which are denoised jointly.
spatial_ndim : {2, 3}, default=2
    3 for volumes.
n_jobs : int, optional
    Threads to use: None is one and -1 is all. Results do not depend on it.
verbose : int, default=0
    Whether `fit` shows a progress bar with the current PSNR.
random_state : int, RandomState instance or None, default=None
    Makes `fit` repeatable, unless a time limit cuts it short.
""",
    "common_attributes": """
noise_level_ : float
    ``noise_level`` if that is a number; else measured from the pairs, or estimated.
noise_varies_ : bool
    Whether ``noise_level=None`` estimates each image's own level. It does if the model
    is still as pretrained, or if `fit` had no targets and found no one level.
channel_scales_ : ndarray of shape (n_channels,)
    Each channel's noise level, over the level of all together.
sensor_ : object or None
    The learned noise model, with arrays ``knots``, ``log_noise``, ``shifts`` and
    ``filters``; None for white noise.
n_iter_ : int
    Iterations of learning in the last `fit`.
loss_curve_ : list of float
    Each iteration's mean squared error over the noise's variance.
n_channels_ : int
    Channels of the images seen in `fit`.
n_features_in_ : int
    Columns seen in `fit`; only for flattened images.
feature_names_in_ : ndarray of str
    Their names, if they had any.
""",
}


def with_shared_docs[T](estimator: type[T]) -> type[T]:
    """Replace each ``%(part)s`` in a class's docstring by that part."""
    parts = {name: text.strip() for name, text in _PARTS.items()}
    summary, _, body = (estimator.__doc__ or "").partition("\n")
    estimator.__doc__ = f"{summary}\n{textwrap.dedent(body) % parts}"
    return estimator
