"""Sharing out work: between local threads, or through the joblib backend that is active."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import starmap
from typing import Any, TypeVar

from joblib import Parallel, cpu_count, delayed, effective_n_jobs
from joblib.parallel import get_active_backend
from threadpoolctl import threadpool_limits

T = TypeVar("T")


def n_threads(n_jobs: int | None) -> int:
    """Return the threads for ``n_jobs``; inside a worker, no more than its share."""
    backend, _ = get_active_backend(prefer="threads")
    if backend.uses_threads and not backend.nesting_level:
        return effective_n_jobs(n_jobs)
    # joblib and Dask tell each worker process its share through this variable.
    share = os.environ.get("OMP_NUM_THREADS", 1 if backend.uses_threads else cpu_count())
    return min(effective_n_jobs(n_jobs or 1), int(share))


def run_tasks(
    function: Callable[..., T],
    tasks: Iterable[tuple[Any, ...]],
    count: int,
    n_jobs: int | None,
) -> Iterator[T]:
    """Yield ``function(*task)`` for ``count`` tasks, in order."""
    backend, _ = get_active_backend(prefer="threads")
    if count > 1 and not backend.uses_threads and effective_n_jobs(n_jobs) > 1:
        yield from Parallel(n_jobs, return_as="generator")(
            starmap(delayed(function), tasks)
        )
    elif count > 1 and (size := n_threads(n_jobs)) > 1:
        # joblib's own threads are polled every 10 ms, which is longer than many jobs.
        with ThreadPoolExecutor(size) as pool:
            yield from pool.map(lambda task: function(*task), tasks)
    else:
        yield from starmap(function, tasks)


class _SerialBlas:
    """Holds BLAS to one thread while anyone asks; its setting is the whole process's."""

    def __init__(self) -> None:
        self._lock, self._limits, self._users = threading.Lock(), ExitStack(), 0

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._limits.enter_context(threadpool_limits(1, "blas"))
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._limits.close()


serial_blas = _SerialBlas()
