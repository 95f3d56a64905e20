"""Sharing out work: between local threads, or through the joblib backend that is active."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from itertools import starmap
from typing import Any, TypeVar

from joblib import Parallel, cpu_count, delayed, effective_n_jobs
from joblib.parallel import ThreadingBackend, get_active_backend
from threadpoolctl import threadpool_limits

T = TypeVar("T")


def _has_other_workers() -> bool:
    """Tell whether the user has chosen a backend of processes or machines."""
    backend, _ = get_active_backend(prefer="threads")
    return not getattr(backend, "uses_threads", False)


def n_threads(n_jobs: int | None) -> int:
    """Return the threads for ``n_jobs``; inside a worker, no more than its share."""
    backend, configured = get_active_backend()
    if not (backend.nesting_level or _has_other_workers()):
        return ThreadingBackend().effective_n_jobs(n_jobs or configured)
    # joblib and Dask tell each worker process its share through this variable.
    share = os.environ.get("OMP_NUM_THREADS", 1 if backend.nesting_level else cpu_count())
    return min(ThreadingBackend().effective_n_jobs(n_jobs), int(share))


@lru_cache(maxsize=2)
def _pool(process: int, size: int) -> ThreadPoolExecutor:
    """Return threads that are already running; a forked process needs its own."""
    return ThreadPoolExecutor(size)


def run_tasks(
    function: Callable[..., T],
    tasks: Iterable[tuple[Any, ...]],
    count: int,
    n_jobs: int | None,
) -> Iterator[T]:
    """Yield ``function(*task)`` for ``count`` tasks, in order."""
    if count > 1 and _has_other_workers() and effective_n_jobs(n_jobs) > 1:
        calls = starmap(delayed(function), tasks)
        yield from Parallel(n_jobs, return_as="generator")(calls)
    elif count > 1 and (size := n_threads(n_jobs)) > 1:
        # joblib's own threads are polled every 10 ms, which is longer than many jobs.
        yield from _pool(os.getpid(), size).map(lambda task: function(*task), tasks)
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
