"""The progress bar."""

import threading

from tqdm import tqdm

from ._forks import hold_across_forks


class ProgressBar(tqdm):
    """tqdm, with no effect on the rest of the process.

    Its own lock would fix the start method of multiprocessing, and its monitor would
    leave a thread running.
    """

    monitor_interval = 0


ProgressBar.set_lock(threading.RLock())
hold_across_forks(ProgressBar.get_lock())
