"""Surviving a fork, which copies every lock but only the thread that calls it."""

import os
import sys
from collections.abc import Callable
from typing import Any


def hold_across_forks(lock: Any, reset: Callable[[], None] = lambda: None) -> None:
    """Make a fork wait for a lock, so that no lost thread holds it in the child.

    ``reset`` then runs in the child, to forget what the lost threads were doing.
    """
    if sys.platform != "win32":
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )
        os.register_at_fork(after_in_child=reset)
