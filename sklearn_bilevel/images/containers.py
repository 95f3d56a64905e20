"""The forms that ``X`` may take, and the way back to them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, cast

import numpy as np

from .._checks import check_choice
from .._typing import Array, Shape
from .arrays import as_real_array, is_collection


@dataclass(frozen=True)
class Layout:
    """What the axes of a user's image mean."""

    image_shape: Shape | None = None
    channel_axis: int | None = None
    spatial_ndim: int = 2

    def __post_init__(self) -> None:
        check_choice("spatial_ndim", self.spatial_ndim, (2, 3))
        axes = range(-self.spatial_ndim - 1, self.spatial_ndim + 1)
        check_choice("channel_axis", self.channel_axis, (None, *axes))
        if self.image_shape is not None:
            sizes = np.asarray(self.image_shape)
            is_shape = sizes.shape == (self.ndim,) and sizes.dtype.kind in "iu"
            if not is_shape or sizes[sizes < 1].tolist() not in ([], [-1]):
                raise ValueError(
                    f"image_shape must be {self.ndim} positive integers, one of which "
                    f"may be -1, as {self}; got {self.image_shape!r}."
                )
            object.__setattr__(self, "image_shape", tuple(sizes.tolist()))

    def __str__(self) -> str:
        return f"spatial_ndim={self.spatial_ndim} and channel_axis={self.channel_axis}"

    @property
    def ndim(self) -> int:
        """The number of axes of one image."""
        return self.spatial_ndim + (self.channel_axis is not None)

    def to_internal(self, images: Array) -> Array:
        """View an image as ``(channels, depth, height, width)``, or a stack as such."""
        if self.channel_axis is None:
            images = images[..., None, *(slice(None),) * self.ndim]
        else:
            images = np.moveaxis(
                images, self.channel_axis % self.ndim - self.ndim, -self.ndim
            )
        return images[..., None, :, :] if self.spatial_ndim == 2 else images

    def to_external(self, images: Array) -> Array:
        """Undo `to_internal`."""
        images = images.squeeze(-3) if self.spatial_ndim == 2 else images
        if self.channel_axis is None:
            return images.squeeze(-self.ndim - 1)
        return np.moveaxis(images, -self.ndim, self.channel_axis % self.ndim - self.ndim)

    def is_flat(self, X: Any) -> bool:
        """Tell whether ``X`` is meant as a table with a flattened image in each row."""
        if self.image_shape is None or is_collection(X):
            return False
        return len(X.shape if hasattr(X, "shape") else np.asarray(X).shape) <= 2


@dataclass(frozen=True)
class Batch:
    """Views of the user's images in the internal layout, and how they were held."""

    images: Sequence[Array]  # a list, or one stack
    layout: Layout
    gather: Callable[[Iterable[Array]], Any]  # holds stacks as X held its images

    def pack(self, results: Iterable[Array]) -> Any:
        """Return internal stacks in the container and shape of the input."""
        return self.gather(map(self.layout.to_external, results))


def read_images(X: Any, layout: Layout, name: str, allow_single: bool) -> Batch:
    """Check ``X`` and split it into images, without copying an array."""
    if is_collection(X):
        return _read_collection(X, layout, name)
    array = as_real_array(X, name)
    if layout.is_flat(array):
        array = _unflatten(array, layout, name)
    elif layout.channel_axis is None and array.ndim > 2 and array.shape[-1] in (3, 4):
        raise ValueError(
            f"{name} has shape {array.shape}, which looks like colour: set "
            "channel_axis=-1. If the images really are that narrow, pass them as a list."
        )
    if array.ndim == layout.ndim:
        if not allow_single:
            raise ValueError(
                f"{name} of shape {array.shape} is ambiguous in fit. If it is one image, "
                "pass [image]. If each row is a flattened image, set image_shape=."
            )
        return Batch([layout.to_internal(array)], layout, _gather_single)
    if array.ndim != layout.ndim + 1:
        raise ValueError(
            f"{name} has shape {array.shape}, but with {layout} a stack of images has "
            f"{layout.ndim + 1} axes. Reshape your data, or set those or image_shape."
        )

    images = cast(Sequence[Array], layout.to_internal(array))
    return Batch(images, layout, partial(_gather_stack, len(array)))


def _gather_stack(n_images: int, results: Iterable[Array]) -> Array:
    out, done = np.empty(0), 0
    for result in results:  # one by one, so that only one copy is ever held
        if len(result) == n_images:
            out = np.ascontiguousarray(result)
            continue
        if not done:
            out = np.empty((n_images, *result.shape[1:]), result.dtype)
        out[done : done + len(result)] = result
        done += len(result)
    return out


def _gather_single(results: Iterable[Array]) -> Array:
    ((result,),) = results
    return np.ascontiguousarray(result)


def _read_collection(X: Any, layout: Layout, name: str) -> Batch:
    images = []
    for index, item in enumerate(X):
        image = as_real_array(item, f"{name}[{index}]")
        if image.ndim != layout.ndim:
            raise ValueError(
                f"{name}[{index}] has shape {image.shape}, but with {layout} an image "
                f"has {layout.ndim} axes. Set channel_axis for colour, and spatial_ndim=3 "
                "for volumes."
            )
        images.append(layout.to_internal(image))

    def gather(results: Iterable[Array]) -> Any:
        items = map(np.ascontiguousarray, chain.from_iterable(results))
        if hasattr(X, "dtype"):
            return np.fromiter(items, object)
        return tuple(items) if isinstance(X, tuple) else list(items)

    return Batch(images, layout, gather)


def _unflatten(table: Array, layout: Layout, name: str) -> Array:
    assert layout.image_shape is not None
    try:
        return table.reshape(len(table), *layout.image_shape)
    except ValueError:
        raise ValueError(
            f"{name} has shape {table.shape}: its rows do not hold images of "
            f"image_shape={layout.image_shape}. Correct image_shape, or pass a stack."
        ) from None
