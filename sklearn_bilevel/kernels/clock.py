"""A clock that stands still during compilation, so that a first fit gets all its time."""

from time import monotonic
from typing import Any

from numba.core import event


class _Clock(event.Listener):
    """numba calls it with its compiler's lock held, and nests the calls."""

    def __init__(self) -> None:
        self._depth, self._stopped_at, self._lost = 0, 0.0, 0.0

    def __call__(self) -> float:
        return (self._stopped_at if self._depth else monotonic()) - self._lost

    def on_start(self, event: Any) -> None:
        if not self._depth:
            self._stopped_at = monotonic()
        self._depth += 1

    def on_end(self, event: Any) -> None:
        if self._depth == 1:
            self._lost += monotonic() - self._stopped_at
        self._depth -= 1


working_time = _Clock()
event.register("numba:compile", working_time)
