import contextlib
import multiprocessing
import os
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np
import pytest
from distributed import Client, WorkerPlugin, get_task_stream
from joblib import Parallel, cpu_count, delayed, parallel_config
from numba.core.compiler_lock import global_compiler_lock
from numpy.testing import assert_array_equal
from skimage import data
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_info, threadpool_limits

from sklearn_bilevel import AnalysisOperatorLearner, TVDenoiser, add_noise
from sklearn_bilevel._parallel import n_threads, serial_blas

IMAGE = add_noise(data.camera()[:250, :300], 20, random_state=0)


def fit_and_transform(noisy, clean):
    model = AnalysisOperatorLearner(8, filter_size=3, max_iter=5, n_jobs=2, random_state=0)
    return model.fit(noisy, clean).transform(IMAGE)


def test_calls_from_several_threads_agree_and_give_blas_its_threads_back(noisy, clean):
    with threadpool_limits(2), ThreadPoolExecutor(4) as pool:
        before = threadpool_info()
        results = list(pool.map(fit_and_transform, [noisy] * 8, [clean] * 8))
        assert threadpool_info() == before
    assert_array_equal(results, [fit_and_transform(noisy, clean)] * 8)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.parametrize(
    "lock", [threading.Lock(), serial_blas._lock, global_compiler_lock]
)
def test_a_child_can_fit_whatever_another_thread_held_at_the_fork(lock, noisy, clean):
    expected, is_held = fit_and_transform(noisy, clean), threading.Event()

    def hold():
        with serial_blas(), lock:
            is_held.set()
            time.sleep(0.3)

    thread = threading.Thread(target=hold)
    thread.start()
    is_held.wait()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        pool = multiprocessing.get_context("fork").Pool(1)
    thread.join()
    with pool:
        pool.apply_async(compile_something).get(timeout=30)
        child = pool.apply_async(fit_and_transform, (noisy, clean))
        assert_array_equal(child.get(timeout=30), expected)


def compile_something():
    numba.njit(lambda: 0)()


def test_a_fit_leaves_the_start_method_free():
    program = (
        "import multiprocessing, numpy, sklearn_bilevel as s\n"
        "x = numpy.arange(400.0).reshape(1, 20, 20)\n"
        "for verbose in (0, 1):\n"
        "    s.TVDenoiser(verbose=verbose).fit(s.add_noise(x, 9, 0), x)\n"
        "multiprocessing.set_start_method('spawn')"
    )
    root = Path(__file__).parents[1]
    run = subprocess.run([sys.executable, "-c", program], cwd=root, capture_output=True)
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize("backend", ["loky", "multiprocessing"])
def test_workers_see_any_view_of_a_memory_map_as_it_is(backend, tmp_path):
    multiprocessing.set_forkserver_preload(["sklearn_bilevel"])  # once, for all the pools
    np.save(
        tmp_path / "stack",
        add_noise(np.stack(np.split(data.camera()[:180, :360], 2, 1) * 2), 20),
    )
    mapped = np.load(tmp_path / "stack.npy", mmap_mode="c")
    mapped[:, :20] += 50  # in memory only
    model = TVDenoiser(noise_level="auto", max_iter=0).fit(mapped)
    for view in (mapped.transpose(0, 2, 1), mapped, mapped[:, ::-1]):
        expected = model.transform(np.array(view))
        with (
            warnings.catch_warnings(action="ignore", category=DeprecationWarning),
            parallel_config(backend, n_jobs=2),
        ):
            assert_array_equal(model.transform(view), expected)


@pytest.mark.parametrize(("value", "share"), [("2,1", 2), (" 3 ", 3), ("", 1), ("0", 1)])
def test_a_worker_s_share_is_read_as_openmp_reads_it(value, share, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert Parallel(2, backend="threading")([delayed(n_threads)(64)]) == [share]


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_workers_share_the_cores(backend, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    counts = Parallel(2, backend=backend)(delayed(n_threads)(n) for n in (-1, 64))
    assert max(counts) <= max(cpu_count() // 2, 1)
    assert (n_threads(None), n_threads(-1), n_threads(64)) == (1, cpu_count(), 64)


@pytest.fixture(scope="module")
def client():
    local = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    # With None, the scheduler still takes a fixed port, which two test workers fight over.
    with Client(dashboard_address="127.0.0.1:0", **local) as client:
        yield client


def test_a_dask_task_takes_one_thread(client):
    assert client.submit(n_threads, -1).result() == 1


def test_a_dask_cluster_does_the_work_and_gives_the_same_results(client, noisy, clean):
    model, images = TVDenoiser().fit(noisy, clean), [IMAGE, IMAGE.T, noisy[0]]
    search = GridSearchCV(TVDenoiser(n_jobs=-1), {"noise_level": [10, 20]}, cv=2)
    expected = model.transform(images)
    scores = search.fit(noisy, clean).cv_results_["mean_test_score"]

    with parallel_config("dask"):
        with get_task_stream() as stream:
            restored = model.transform(images)
            search.fit(noisy, clean)
        assert Parallel()(delayed(n_threads)(-1) for _ in range(2)) == [1, 1]

    for name in ("_call", "_fit_and_score"):
        assert any(name in str(task["key"]) for task in stream.data)
    assert all(map(np.array_equal, restored, expected, strict=True))
    assert_array_equal(search.cv_results_["mean_test_score"], scores)


def test_a_transform_outlives_one_of_two_workers(client, tmp_path):
    class DieOnce(WorkerPlugin):
        def transition(self, key, start, finish, **details):
            if finish == "executing":
                with contextlib.suppress(FileExistsError):
                    (tmp_path / "died").touch(exist_ok=False)
                    os._exit(1)

    model, images = TVDenoiser(15).fit([IMAGE]), [IMAGE, IMAGE.T] * 3
    expected = model.transform(images)
    client.register_plugin(DieOnce())
    with parallel_config("dask"):
        assert all(map(np.array_equal, model.transform(images), expected, strict=True))
    assert (tmp_path / "died").exists()
