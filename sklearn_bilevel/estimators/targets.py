"""Finding the clean images among the arguments, and checking them against the noisy."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._arrays import is_collection, rms
from .._typing import Array
from .._windows import read
from .inputs import Batch, read_images

MAX_COMPARED = 2**16  # pixels of one image
MAX_PAIRS = 1000
MIN_COMPARED = 100  # in fewer pixels, noise can pass for a change of units


def read_targets(X: Any, batch: Batch, y: Any, clean: Any) -> Sequence[Array] | None:
    """Return the clean image of each noisy one, or None if there are only labels."""
    if clean is None and not _holds_images(y, X):
        if y is not None and len(np.atleast_1d(np.asarray(y))) != len(batch.images):
            raise ValueError(
                f"y is neither clean images nor a label for each of X's {len(batch.images)}"
                " images. Give it the shape of X."
            )
        return None
    name, source = ("y", y) if clean is None else ("clean", clean)
    targets = read_images(source, batch.layout, name, allow_single=True).images
    if len(targets) != len(batch.images):
        raise ValueError(
            f"X holds {len(batch.images)} image(s) but {name} holds {len(targets)}: "
            "their shapes must match. Pass one clean image for each noisy one."
        )
    for index, (noisy, target) in enumerate(zip(batch.images, targets, strict=True)):
        if noisy.shape != target.shape:
            shapes = [batch.layout.to_external(image).shape for image in (noisy, target)]
            raise ValueError(
                f"Image {index} has shape {shapes[0]} in X but {shapes[1]} in {name}. "
                "Pairs must match pixel for pixel: crop or register them."
            )
    _check_units(batch.images, targets, name)
    return targets


def _holds_images(y: Any, X: Any) -> bool:
    if y is None or is_collection(y):
        return y is not None
    y = np.asarray(y)
    if y.ndim != 2:
        return y.ndim > 2
    if not is_collection(X) and y.shape == np.shape(X):
        return True
    # A column of labels, or a row of class indicators for each sample.
    return len(y) != len(X) or not (y.shape[1] == 1 or np.isin(y, (0, 1)).all())


def _check_units(noisy: Sequence[Array], clean: Sequence[Array], name: str) -> None:
    """Compare each large pair by itself, and the small ones together."""
    small = []
    every = len(noisy) // MAX_PAIRS + 1
    for pair in zip(noisy[::every], clean[::every], strict=True):
        # Every few pixels along each axis, so that a large image is not copied.
        n_axes = max(1, sum(size > 1 for size in pair[0].shape[1:]))
        step = int(np.ceil((pair[0].size / MAX_COMPARED) ** (1 / n_axes)))
        window = (slice(None, None, step),) * 3
        sample = np.array([read(image, window).ravel() for image in pair])
        sample = sample[:, ~np.isnan(sample).any(axis=0)]
        if sample.shape[1] < 10 * MIN_COMPARED:
            small.append(sample)
        else:
            _check_sample(sample, name)
    if small:
        _check_sample(np.hstack(small), name)


def _check_sample(sample: Array, name: str) -> None:
    """Raise if a change of gain and offset explains most of the difference."""
    scale = np.abs(sample).max(initial=0)
    if sample.shape[1] < MIN_COMPARED or scale == 0:
        return
    noisy, clean = sample / scale
    difference, contrast = noisy - clean, clean - clean.mean()
    residual = difference - difference.mean()
    gain, spread = 1.0, rms(contrast)
    if spread > 1e-12:
        covariance = np.mean(residual * contrast / spread)
        gain += covariance / spread
        residual -= covariance * contrast / spread
    # Noise in the targets or clipping lowers the gain too, but explains half at most.
    mostly_explained = rms(residual) < 0.65 * rms(difference)
    too_steep = (gain - 2) * spread * np.sqrt(len(clean)) > 6 * rms(residual)
    # Real pairs drift a little in exposure, which is no reason to refuse them.
    is_gross = abs(gain - 1) > 0.15 or abs(difference.mean()) > 4 * rms(residual)
    if (mostly_explained and is_gross) or too_steep:
        offset = (noisy.mean() - gain * clean.mean()) * scale
        raise ValueError(
            f"X and {name} seem to be in different units: X ≈ {gain:.3g} * {name} "
            f"{offset:+.3g}. Put both on one scale. A Pipeline never transforms y: after "
            "a scaler, enable metadata routing, pass the targets as clean=, and set "
            'transform_input=["clean"].'
        )
