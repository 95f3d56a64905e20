import multiprocessing
import os
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from distributed import Client, get_task_stream
from joblib import Parallel, cpu_count, delayed, parallel_config
from numpy.testing import assert_array_equal
from skimage import data
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_info, threadpool_limits

from sklearn_bilevel import AnalysisOperatorLearner, TVDenoiser, add_noise
from sklearn_bilevel._parallel import n_threads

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
def test_a_forked_child_can_use_threads_again(noisy, clean):
    expected = fit_and_transform(noisy, clean)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        pool = multiprocessing.get_context("fork").Pool(1)
    with pool:
        child = pool.apply_async(fit_and_transform, (noisy, clean))
        assert_array_equal(child.get(timeout=120), expected)


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_workers_share_the_cores(backend, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    counts = Parallel(2, backend=backend)(delayed(n_threads)(n) for n in (-1, 64))
    assert max(counts) <= max(cpu_count() // 2, 1)
    assert (n_threads(None), n_threads(-1), n_threads(64)) == (1, cpu_count(), 64)


def test_a_dask_cluster_does_the_work_and_gives_the_same_results(noisy, clean):
    model, images = TVDenoiser().fit(noisy, clean), [IMAGE, IMAGE.T, noisy[0]]
    search = GridSearchCV(TVDenoiser(n_jobs=-1), {"noise_level": [10, 20]}, cv=2)
    expected = model.transform(images)
    scores = search.fit(noisy, clean).cv_results_["mean_test_score"]

    local = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    with Client(dashboard_address=None, **local), parallel_config("dask"):
        with get_task_stream() as stream:
            restored = model.transform(images)
            search.fit(noisy, clean)
        assert Parallel()(delayed(n_threads)(-1) for _ in range(2)) == [1, 1]

    for name in ("_solve_tile", "_fit_and_score"):
        assert any(name in str(task["key"]) for task in stream.data)
    assert all(map(np.array_equal, restored, expected))
    assert_array_equal(search.cv_results_["mean_test_score"], scores)
