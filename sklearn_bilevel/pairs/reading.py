"""Finding the clean images among the arguments, and checking that they pair up."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from .._typing import Array
from ..images.arrays import is_collection
from ..images.containers import Batch, read_images


def read_targets(X: Any, batch: Batch, y: Any, clean: Any) -> Sequence[Array] | None:
    """Return the clean image of each noisy one, or None if there are only labels."""
    if clean is None and (y is None or not _holds_images(y, X, batch)):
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
    return targets


def _holds_images(y: Any, X: Any, batch: Batch) -> bool:
    """Tell images from what a later step predicts: labels, or a row of outputs."""
    if is_collection(y):
        return True
    y = y if sparse.issparse(y) else np.atleast_1d(np.asarray(y))
    n_rows, n_columns = y.shape[0], math.prod(y.shape[1:])
    if y.ndim > 2 or (y.ndim == 2 and not is_collection(X) and y.shape == np.shape(X)):
        return True
    if n_rows != len(batch.images):
        if y.ndim == 2:
            return True
        raise ValueError(
            f"y is neither clean images nor a label for each of X's {len(batch.images)} "
            "images. Give it the shape of X."
        )
    # Rows nearly as long as an image are more likely images of the wrong size. Reading
    # them as such then names the fault.
    is_long = n_columns > 1 and 2 * n_columns > batch.images[0].size
    return is_long and not sparse.issparse(y) and not np.isin(y, (0, 1)).all()
