"""A user's own operator, and the test of its adjoint."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.sparse.linalg import aslinearoperator

from .._typing import Array, Shape
from .base import Operator, checked_shape

# Of the size that the inner products typically have. Projectors such as ASTRA's round to
# single precision, and a transpose that is wrong misses by about 1.
ADJOINT_TOLERANCE = 1e-3
N_TRIALS = 3


@dataclass(frozen=True, eq=False)
class Foreign(Operator):
    """Anything with ``forward`` and ``adjoint``, or that SciPy takes for a matrix."""

    own: Any
    image_shape: Shape
    _example: Array = field(init=False, repr=False)  # a measurement

    def __post_init__(self) -> None:
        if not hasattr(self.own, "forward") or hasattr(self.own, "matvec"):
            object.__setattr__(self, "own", aslinearoperator(self.own))
            if self.own.shape[1] != math.prod(self.image_shape):
                raise ValueError(
                    f"An operator of shape {self.own.shape} does not take images of "
                    f"image_shape={self.image_shape}."
                )
        example = self._measured(np.zeros(self.image_shape))
        object.__setattr__(self, "_example", example)
        object.__setattr__(self, "is_complex", np.iscomplexobj(example))

    @property
    def data_shape(self) -> Shape:
        return self._example.shape

    def _measured(self, image: Array) -> Array:
        if hasattr(self.own, "matvec"):
            return np.asarray(self.own.matvec(image.ravel()))
        return np.asarray(self.own.forward(image))

    def _forward(self, image: Array) -> Array:
        dtype = np.result_type(image, np.complex64) if self.is_complex else image.dtype
        return self._measured(image.copy()).astype(dtype)

    def _adjoint(self, data: Array) -> Array:
        adjoint = self.own.rmatvec if hasattr(self.own, "matvec") else self.own.adjoint
        return (
            np.real(adjoint(data.copy())).reshape(self.image_shape).astype(data.real.dtype)
        )


def as_operator(operator: Any, image_shape: Shape | None) -> Operator:
    """Return one of the package's operators as it is, and wrap any other."""
    if isinstance(operator, Operator):
        if image_shape is not None and tuple(image_shape) != operator.image_shape:
            raise ValueError(
                f"image_shape={image_shape} is not the operator's, {operator.image_shape}."
            )
        return operator
    if not any(hasattr(operator, name) for name in ("forward", "shape")):
        raise TypeError(
            "operator must have forward and adjoint, or be a matrix or a SciPy "
            f"LinearOperator; got {type(operator).__name__}."
        )
    shape = getattr(operator, "image_shape", None) if image_shape is None else image_shape
    if shape is None:
        raise ValueError("An operator of your own needs image_shape.")
    return Foreign(operator, checked_shape(shape))


def check_operator(operator: Any, image_shape: Shape | None = None) -> None:
    """Test that an operator is linear, and that its adjoint is its transpose.

    Parameters
    ----------
    operator : Operator, LinearOperator, matrix or object
        Any other object needs the methods ``forward`` and ``adjoint``.
    image_shape : tuple of int, optional
        The shape of an image, unless the operator has that attribute.

    Raises
    ------
    ValueError
        If ``⟨forward(x), y⟩`` is not ``⟨x, adjoint(y)⟩``, for random ``x`` and ``y``.

    Examples
    --------
    >>> from sklearn_bilevel.operators import Radon, check_operator
    >>> check_operator(Radon((32, 32), range(0, 180, 10)))
    """
    operator, rng = as_operator(operator, image_shape), np.random.default_rng(0)
    for _ in range(N_TRIALS):
        x, y = (rng.standard_normal(s) for s in (operator.image_shape, operator.data_shape))
        if operator.is_complex:
            y = y + 1j * rng.standard_normal(y.shape)
        measured = operator.forward(x)
        left, right = np.vdot(measured, y).real, np.vdot(x, operator.adjoint(y))
        if not abs(left - right) <= ADJOINT_TOLERANCE * np.linalg.norm(measured):
            raise ValueError(
                f"The operator is not linear, or its adjoint is not its transpose: "
                f"⟨forward(x), y⟩ = {left:.6g}, but ⟨x, adjoint(y)⟩ = {right:.6g}."
            )
