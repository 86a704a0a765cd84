"""Statistics that are not compiled: on process pools, raising, and written in C."""

import ctypes
import multiprocessing
import os
import subprocess
import traceback
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from functions import X, Y
from scipy import LowLevelCallable

import fastboot as fb

SOURCE = """
#include <stdint.h>
double ends(double *x, intptr_t n) { return x[0] - x[n - 1]; }
double scaled(double *x, intptr_t m, double *y, intptr_t n, void *scale) {
    return (x[m - 1] - y[n - 1]) * *(double *)scale;
}
"""


@pytest.fixture(scope="module")
def pool():
    with ProcessPoolExecutor(2, mp_context=multiprocessing.get_context("spawn")) as executor:
        yield executor


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("c") / "statistics.so"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", path], input=SOURCE, text=True, check=True
    )
    return ctypes.CDLL(str(path))


def low_level(function, n_samples, *user_data):
    function.restype = ctypes.c_double
    sample = [ctypes.POINTER(ctypes.c_double), ctypes.c_ssize_t]
    function.argtypes = sample * n_samples + [ctypes.c_void_p] * len(user_data)
    return LowLevelCallable(function, *user_data)


@pytest.mark.parametrize("statistic", [lambda x: x[:5].mean(), lambda x: x.std(), np.median])
def test_an_executor_changes_no_bit(statistic, pool):
    with ThreadPoolExecutor(3) as threads:
        here, *others = (fb.bootstrap(X, statistic, rng=0, workers=w) for w in (1, pool, threads))
    for other in others:
        assert np.array_equal(other.bootstrap_distribution, here.bootstrap_distribution)
        assert other.confidence_interval == here.confidence_interval


@pytest.mark.filterwarnings("ignore:The replicates do not surround")
def test_a_pool_does_the_calling(pool):
    result = fb.bootstrap(X, lambda x: os.getpid() + x[0] / 100, method="basic", workers=pool)
    assert os.getpid() not in result.bootstrap_distribution.astype(int)


@pytest.mark.parametrize("where", ["here", "threads", "processes"])
def test_an_exception_arrives_with_its_traceback(where, pool):
    def fussy(x):
        if x[0] == x[1] == x[2]:
            raise KeyError("three alike")
        return x[0]

    workers = {"here": None, "threads": 2, "processes": pool}[where]
    with pytest.raises(KeyError, match="three alike") as caught:
        fb.bootstrap(X, fussy, workers=workers, rng=0)
    assert "in fussy" in "".join(traceback.format_exception(caught.value))


def test_a_low_level_callable_sees_the_same_resamples(library):
    result = fb.bootstrap(X, low_level(library.ends, 1), rng=0, workers=2)
    expected = [X[i[0]] - X[i[-1]] for i in fb.indices(len(X), 9999, rng=0)]
    assert result.engine == "native"
    assert np.array_equal(result.bootstrap_distribution, expected)


def test_a_low_level_callable_of_two_samples_with_user_data(library):
    scale = ctypes.c_double(3)
    statistic = low_level(library.scaled, 2, ctypes.cast(ctypes.pointer(scale), ctypes.c_void_p))
    ours, theirs = (
        fb.permutation_test((X, Y[:9]), each, rng=0).null_distribution
        for each in (statistic, lambda x, y: (x[-1] - y[-1]) * 3)
    )
    assert np.array_equal(ours, theirs)


def test_a_low_level_callable_is_checked(library):
    with pytest.raises(ValueError, match="signature"):
        fb.bootstrap(X, low_level(library.ends, 3))
    with pytest.raises(TypeError, match="1 sample"):
        fb.bootstrap((X, Y), low_level(library.ends, 1))


def test_a_pool_reduces_partitions(pool):
    rows = pytest.importorskip("dask.array").from_array(X, 15)
    here, there = (fb.bootstrap(rows, lambda x: x.std() / 2, rng=0, workers=w) for w in (1, pool))
    assert here.confidence_interval == there.confidence_interval


def test_cythons_spelling_of_const():
    kind = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.POINTER(ctypes.c_double), ctypes.c_ssize_t)
    first = LowLevelCallable(
        kind(lambda x, n: x[0]), signature="double (double const *, Py_ssize_t)"
    )
    assert fb.bootstrap(X, first, method="percentile", n_resamples=20, rng=0).statistic == X[0]


def test_a_low_level_callable_takes_read_only_samples():
    kind = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.POINTER(ctypes.c_double), ctypes.c_ssize_t)
    last = LowLevelCallable(kind(lambda x, n: x[n - 1]), signature="double (double *, intptr_t)")

    def read_only_normals(size):
        values = np.random.default_rng(0).normal(size=size)
        values.flags.writeable = False
        return values

    result = fb.monte_carlo_test(X, read_only_normals, last, n_resamples=20, batch=20)
    assert np.array_equal(result.null_distribution, read_only_normals((20, len(X)))[:, -1])


def test_a_function_may_reuse_its_output():
    x, out = np.random.default_rng(0).normal(size=30), np.empty(())
    found = fb.bootstrap(x, lambda a: np.mean(a, out=out), n_resamples=199, rng=0)
    expected = [x[rows].mean() for rows in fb.indices(30, 199, rng=0)]
    np.testing.assert_allclose(found.bootstrap_distribution, expected)


@pytest.mark.processes
def test_an_error_in_drawing_ends_a_run_on_processes():
    rng, calls = np.random.default_rng(0), []

    def rvs(size):
        calls.append(size)
        if len(calls) == 6:
            raise OverflowError
        return rng.normal(size=size)

    with pytest.raises(OverflowError):
        fb.monte_carlo_test(
            np.ones(20_000), rvs, lambda x: x.mean(), n_resamples=600, batch=20, workers=2
        )
