"""What each axis of an array means, by tifffile's letters."""

from dataclasses import dataclass
from typing import Any

from .._checks import check_choice
from .._typing import Shape
from ..images.arrays import RGBA
from ..images.windows import Window

FEW_SLICES = 4  # with fewer along Z, a longer T has more neighbours to offer


@dataclass(frozen=True)
class Axes:
    """Maps an array to the order ``(*others, groups, channels, depth, height, width)``.

    The channels are ``S``, or else ``C``; if there are both, the groups are ``C``. The
    depth is ``Z`` or ``T``, or else the longest axis that counts separate images.
    """

    letters: str
    given_shape: Shape

    def __post_init__(self) -> None:
        letters, shape = self.letters, self.given_shape
        if not (isinstance(letters, str) and letters.isalpha() and letters.isupper()):
            raise ValueError(f"axes must be capital letters, as 'TZCYX'; got {letters!r}.")
        if len(letters) != len(shape):
            raise ValueError(
                f"axes={letters!r} names {len(letters)} axes, but the shape is {shape}."
            )
        if not {"X", "Y"} <= set(letters) or any(letters.count(k) > 1 for k in "TZCSYX"):
            raise ValueError(
                f"axes={letters!r} must hold Y and X, and no letter of TZCSYX twice."
            )

    @classmethod
    def of(cls, shape: Shape, letters: str | None, channel_axis: int | None) -> Axes:
        """Return the axes that a call names, or say how to name them."""
        if letters is not None:
            if channel_axis is not None:
                raise ValueError("Give axes or channel_axis, not both: 'C' holds channels.")
            return cls(letters, shape)
        check_choice("channel_axis", channel_axis, (None, *range(-len(shape), len(shape))))
        plain = ["Y", "X"]
        if channel_axis is not None:
            plain.insert(channel_axis % len(shape), "C")
        if len(plain) == len(shape):
            return cls("".join(plain), shape)
        if len(shape) < len(plain):
            raise ValueError(f"image of shape {shape} lacks a height or a width.")
        raise ValueError(
            f"image of shape {shape} is ambiguous. Name its axes, as in "
            f"denoise(image, axes={_likely(shape)!r}): Z for slices, T for frames, C for "
            "channels, S for RGB, and I for separate images. For one colour image, "
            "channel_axis=-1 will do."
        )

    @property
    def order(self) -> list[int | None]:
        """The array's own axis at each place; None where it has none."""
        place: dict[str, int] = {letter: k for k, letter in enumerate(self.letters)}
        channels = [None, None, *(place[k] for k in "CS" if k in place)][-2:]
        others = [k for k, letter in enumerate(self.letters) if letter not in "CSYX"]
        others.sort(key=self._claim_to_depth)
        *separate, depth = others or [None]  # type: ignore[list-item]
        return [*separate, *channels, depth, place["Y"], place["X"]]

    @property
    def shape(self) -> Shape:
        """The shape in that order."""
        return tuple(1 if k is None else self.given_shape[k] for k in self.order)

    @property
    def has_neighbours(self) -> bool:
        """Whether the depth holds slices or frames, and more than one."""
        depth = self.order[-3]
        return depth is not None and self.letters[depth] in "TZ" and self.shape[-3] > 1

    def arranged(self, array: Any) -> Any:
        """View an array that has these axes in that order."""
        moved = array.transpose([k for k in self.order if k is not None])
        return moved[tuple(None if k is None else slice(None) for k in self.order)]

    def as_given(self, array: Any) -> Any:
        """Undo `arranged`."""
        present = [k for k in self.order if k is not None]
        squeezed = array[tuple(0 if k is None else slice(None) for k in self.order)]
        return squeezed.transpose([present.index(k) for k in range(len(present))])

    def key(self, window: Window) -> Window:
        """Return the index that cuts a window of the arranged array from the given one."""
        parts = dict(zip(self.order, window, strict=True))
        return tuple(parts[k] for k in range(len(self.letters)))

    def _claim_to_depth(self, axis: int) -> tuple[bool, bool, bool, int]:
        letter, size = self.letters[axis], self.given_shape[axis]
        return size > 1, letter in "TZ", letter == "Z" and size >= FEW_SLICES, size


def _likely(shape: Shape) -> str:
    plane = "YXS" if shape[-1] in (3, RGBA) else "YX"
    n_others = len(shape) - len(plane)
    others = ("", "T" if "S" in plane else "Z", "ZC", "TZC")[min(n_others, 3)]
    return others.rjust(n_others, "I") + plane
