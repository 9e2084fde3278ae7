"""Identical results in threads, forked children and joblib workers, with no lasting side effects."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numba.core.compiler_lock import global_compiler_lock
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info

from ogive import LogisticRegression
from ogive.backends.cpu.compilation import kernel
from ogive.backends.cpu.thread_pool import serial_blas

X = np.random.default_rng(0).standard_normal((40_000, 40))  # large enough to be split among threads
y = X[:, 0] + np.sin(np.arange(len(X))) > 0
Cs = [0.01, 0.1, 1, 10]


def fit_coef(C):
    return LogisticRegression(C=C).fit(X, y).coef_


def test_concurrent_fits_are_identical():
    expected, limits = [fit_coef(C) for C in Cs], threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(fit_coef, Cs * 3)), expected * 3)
    assert threadpool_info() == limits


def test_fork_during_other_fits(forked):
    expected = fit_coef(1)
    with ThreadPoolExecutor(2) as pool:
        pool.map(fit_coef, Cs)
        assert_array_equal(forked(lambda: fit_coef(1)), expected)


@pytest.mark.parametrize("lock", [global_compiler_lock, serial_blas.lock], ids=["compiler", "blas"])
def test_fork_while_another_thread_holds_lock(forked, lock):
    is_held = threading.Event()

    def hold_lock():
        with lock:
            is_held.set()
            time.sleep(0.2)

    def fit_with_a_new_kernel():
        return kernel(lambda x: 2 * x)(fit_coef(1)[0, 0])

    expected = 2 * fit_coef(1)[0, 0]
    with ThreadPoolExecutor(1) as pool:
        pool.submit(hold_lock)
        assert is_held.wait(60)
        assert forked(fit_with_a_new_kernel) == expected


def test_joblib_workers_on_a_memory_map():
    jobs = (joblib.delayed(LogisticRegression(C=C, tol=0).fit)(X, y) for C in Cs[:2])
    for model in joblib.Parallel(2, max_nbytes="1M")(jobs):
        assert_allclose(model.coef_, LogisticRegression(C=model.C, tol=0).fit(X, y).coef_, atol=1e-8)
