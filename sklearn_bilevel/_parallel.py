"""Sharing out work: between local threads, or through the joblib backend that is active."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache, lru_cache
from itertools import starmap
from typing import Any

import numpy as np
from joblib import Parallel, cpu_count, delayed, effective_n_jobs
from joblib.parallel import ThreadingBackend, get_active_backend
from threadpoolctl import ThreadpoolController

from ._forks import hold_across_forks

type Task = tuple[Any, ...]

TASKS_AHEAD = 4  # for each thread: enough to keep it busy while one task is slow


def n_threads(n_jobs: int | None) -> int:
    """Return the threads for ``n_jobs``; inside a worker, no more than its share."""
    backend, configured = get_active_backend()
    in_worker = bool(backend.nesting_level) or _in_dask_task()
    if not (in_worker or _has_other_workers()):
        return ThreadingBackend().effective_n_jobs(n_jobs or configured)
    # joblib and Dask tell each worker process its share through this variable. OpenMP
    # allows a list there, with one number for each level of nesting.
    told = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    share = int(told) if told.isdecimal() else 0
    share = share or (1 if in_worker else cpu_count())
    return min(ThreadingBackend().effective_n_jobs(n_jobs), share)


def run_tasks[T](
    function: Callable[..., T], tasks: Iterable[Task], count: int, n_jobs: int | None
) -> Iterator[T]:
    """Yield ``function(*task)`` for ``count`` tasks, in order."""
    if count > 1 and _has_other_workers() and effective_n_jobs(n_jobs) > 1:
        return _run_in_workers(function, tasks, n_jobs)
    if count > 1 and (size := n_threads(n_jobs)) > 1:
        return _run_in_threads(function, tasks, size)
    return starmap(function, tasks)


def _has_other_workers() -> bool:
    """Tell whether the user has chosen a backend of processes or machines."""
    backend, _ = get_active_backend(prefer="threads")
    return not getattr(backend, "uses_threads", False)


def _in_dask_task() -> bool:
    if "distributed" not in sys.modules:
        return False
    try:
        sys.modules["distributed"].get_worker()
    except ValueError:
        return False
    return True


def _run_in_workers[T](
    function: Callable[..., T], tasks: Iterable[Task], n_jobs: int | None
) -> Iterator[T]:
    # Arrays are copied, as joblib rebuilds a view of a memory map wrongly from its file.
    # They go inside a tuple, or Dask would keep each on one worker, and lose it with that.
    calls = (delayed(_call)((function, *map(_copy_if_array, task))) for task in tasks)
    can_stream = get_active_backend()[0].supports_return_generator
    yield from Parallel(n_jobs, return_as="generator" if can_stream else "list")(calls)


def _copy_if_array(value: Any) -> Any:
    return value.copy() if isinstance(value, np.ndarray) else value


def _call(call: Task) -> Any:
    function, *arguments = call
    return function(*arguments)


def _run_in_threads[T](
    function: Callable[..., T], tasks: Iterable[Task], size: int
) -> Iterator[T]:
    # joblib's own threads are polled every 10 ms, which is longer than many jobs.
    pool = _pool(os.getpid(), size)
    pending: deque[Future[T]] = deque()
    try:
        for task in tasks:
            pending.append(pool.submit(function, *task))
            if len(pending) > TASKS_AHEAD * size:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


@lru_cache(maxsize=2)
def _pool(process: int, size: int) -> ThreadPoolExecutor:
    """Return threads that are already running; a forked process needs its own."""
    return ThreadPoolExecutor(size)


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()  # finding them takes milliseconds


class _SerialBlas:
    """Holds BLAS to one thread while anyone asks; its setting is the whole process's."""

    def __init__(self) -> None:
        self._lock, self._limits, self._users = threading.Lock(), ExitStack(), 0
        hold_across_forks(self._lock, self._forget_users)

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._limits.enter_context(_libraries().limit(limits=1, user_api="blas"))
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._limits.close()

    def _forget_users(self) -> None:
        self._users = 0
        self._limits.close()


serial_blas = _SerialBlas()
