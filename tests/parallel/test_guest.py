"""The library leaves its host as it found it."""

import subprocess
import sys
import threading
import time
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from support import Plain, run_python

import fastboot as fb

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and signals")


def test_import_is_light():
    loaded = run_python("import fastboot, sys; print(*sys.modules)").stdout.split()
    assert not {"scipy.stats", "pandas", "polars", "matplotlib", "dask", "sklearn"} & set(loaded)


def test_data_and_global_state_are_untouched(rng):
    x = rng.normal(size=50)
    copy, state, errors = x.copy(), np.random.get_bit_generator().state, np.geterr()
    for statistic in (np.median, np.var, Plain(lambda x, axis: x.sort(axis) or x[..., 20])):
        fb.bootstrap(x, statistic, rng=0)
    np.testing.assert_equal((x, np.random.get_bit_generator().state), (copy, state))
    assert np.geterr() == errors
    assert x.flags.writeable


def test_a_callable_stays_on_the_calling_thread(rng):
    threads = set()
    record = Plain(lambda x, axis: threads.add(threading.get_ident()) or x.mean(axis))
    fb.bootstrap(rng.normal(size=2000), record, rng=0)
    assert threads == {threading.get_ident()}
    fb.bootstrap(rng.normal(size=2000), record, workers=2, rng=0)
    assert len(threads) > 1


def test_many_calling_threads(rng):
    x = rng.normal(size=3000)

    def interval(seed):
        return fb.bootstrap(x, np.std, rng=seed).confidence_interval

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(interval, range(24))) == list(map(interval, range(24)))


@posix
def test_after_fork():
    script = """
import multiprocessing, numpy as np, fastboot as fb
def error(seed):
    return fb.bootstrap(np.arange(4000), np.mean, workers=2, rng=seed).standard_error
first = error(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(error, [0, 0]) == [first, first])
"""
    assert run_python(script).stdout.strip() == "True"


# Each must outlast the signal by far, however many cores the machine has.
INTERRUPTED = [
    "fb.bootstrap(x, np.mean, n_resamples=10**6)",
    "fb.bootstrap((x, x), fb.stat.spearman, paired=True, n_resamples=10**6)",
    "fb.bootstrap(x, lambda x: np.sort(x)[7], n_resamples=10**6)",
    "fb.bootstrap(x[:9], lambda x: time.sleep(0.05) or x[0], workers=2)",
    "fb.bootstrap(x[:10**4], np.median, method='studentized', n_resamples=10**6)",
    "fb.bootstrap(x[:9], lambda x: time.sleep(0.05) or x[0], workers=2, method='studentized')",
    "fb.permutation_test((x, x), fb.stat.welch_t, n_resamples=10**6)",
    "fb.bootstrap_test(x, np.mean, n_resamples=10**6)",
    "fb.monte_carlo_test(x, np.random.default_rng().random, np.mean)",
    "fb.jackknife(x, lambda x: x[0])",
    "fb.bootstrap(x[:13], np.median, n_resamples=np.inf, workers=2)",
    "fb.bootstrap(x, np.median, scheme=fb.Cluster(np.arange(len(x)) % 400), n_resamples=10**7)",
    "fb.bootstrap(x, np.mean, scheme=fb.Stationary(9), method='studentized')",
    "fb.bootstrap(x, np.mean, scheme=fb.Bayesian(), n_resamples=10**6)",
    "fb.bootstrap(x, np.mean, scheme=fb.Parametric(stats.norm))",
    "fb.bootstrap(x, np.mean, scheme=fb.BagOfLittleBootstraps(10**5, 500))",
    "fb.ecdf_band(x, n_resamples=10**6)",
    "fb.regression(x, x**2, n_resamples=10**6)",
    "fb.regression(x, x**2, scheme=fb.Wild(), n_resamples=10**6)",
    "fb.relative_importance(x[:1600].reshape(-1, 16), x[-100:], n_resamples=10**5)",
    "fb.prediction_error(fb.LeastSquares(), x, x**2, n_resamples=10**5)",
    "fb.compare_models({1: fb.LeastSquares()}, x, x**2, n_resamples=10**4)",
    "fb.coverage(stats.norm(), np.mean, 0, n=10**5)",
]


@posix
@pytest.mark.processes
def test_ctrl_c_stops_a_call_and_its_threads():
    script = f"""
import os, signal, threading, time, numpy as np, fastboot as fb
from scipy import stats
signal.signal(signal.SIGALRM, signal.default_int_handler)
x = np.random.default_rng(0).normal(size=200_000)
for call in {INTERRUPTED}:
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    began = time.monotonic()
    try:
        eval("lambda: " + call)()
    except KeyboardInterrupt:
        ours = [each for each in threading.enumerate() if each.name == 'fastboot']
        print(time.monotonic() - began - 0.3, len(ours))
"""
    delays, threads = np.loadtxt(run_python(script).stdout.splitlines(), unpack=True)
    assert threads.tolist() == [0] * len(INTERRUPTED)
    assert [call for call, delay in zip(INTERRUPTED, delays, strict=True) if delay > 0.5] == []


@pytest.mark.parametrize(
    ("statistic", "n_resamples"), [(np.mean, 500), (np.median, 500), (Plain(np.mean), 125)]
)
def test_memory_does_not_grow_with_rows_times_resamples(statistic, n_resamples, rng):
    """All the counts would take a byte each, and all of a called function's values eight."""
    x = rng.normal(size=100_000)
    tracemalloc.start()
    fb.bootstrap(x, statistic, n_resamples=n_resamples, workers=2, rng=0)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 50e6


def test_progress(capsys, monkeypatch):
    monkeypatch.setattr("fastboot._parallel.execution._QUIET_SECONDS", 0.0)
    fb.bootstrap(np.arange(20), np.mean)
    assert capsys.readouterr() == ("", "")
    fb.bootstrap(np.arange(20), np.mean, progress=True)
    assert "9999/9999" in capsys.readouterr().err
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    fb.bootstrap(np.arange(20), np.mean, progress=False)
    assert capsys.readouterr().err == ""
    fb.bootstrap(np.arange(20), np.mean)
    assert "9999/9999" in capsys.readouterr().err


def test_omp_num_threads_caps_the_default(capsys, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    fb.show_config()
    assert "threads: 1\n" in capsys.readouterr().out


def test_the_bar_of_a_slow_function_mentions_workers(capsys, monkeypatch):
    def bar(statistic, **options):
        fb.bootstrap(np.arange(20.0), statistic, n_resamples=50, progress=True, **options)
        return capsys.readouterr().err

    called = Plain(lambda x, axis: x.mean(axis))
    assert "workers" not in bar(called)
    monkeypatch.setattr("fastboot._parallel.execution._SLOW_SECONDS", 0.0)
    assert "workers=-1" in bar(called)
    assert "workers" not in bar(called, workers=1)
    assert "workers" not in bar(np.mean)


@pytest.mark.processes
def test_other_processes_leave_few_calls_to_this_one():
    calls = []  # each process appends to its own copy

    def slow(x):
        calls.append(None)
        time.sleep(0.004)
        return x.mean()

    x = np.random.default_rng(0).normal(size=60)
    fb.bootstrap(x, slow, n_resamples=200, method="BCa", workers=2, rng=0)
    assert len(calls) <= 5  # the estimate, and two checks each of the resamples and the jackknife


def test_warnings_still_arrive_after_a_run_on_joblibs_threads():
    def slow_mean(x):
        time.sleep(0.002)
        return x.mean()

    with warnings.catch_warnings(record=True, action="always") as heard:
        for seed in range(6):
            with joblib.parallel_config(backend="threading"):
                options = {"n_resamples": 200, "rng": seed, "method": "percentile"}
                fb.bootstrap(np.arange(30.0), slow_mean, workers=3, **options)
        warnings.warn("afterwards", stacklevel=1)
    assert [str(each.message) for each in heard] == ["afterwards"]


@pytest.mark.skipif(sys.version_info < (3, 14), reason="the flag is new in 3.14")
def test_trials_are_silent_when_each_context_has_its_own_filters():
    program = """
import warnings
from fastboot._warn import silenced
with warnings.catch_warnings(action="error"), silenced():
    warnings.warn("in a trial")
"""
    subprocess.run([sys.executable, "-X", "context_aware_warnings=1", "-c", program], check=True)


@pytest.mark.parametrize("permutation_type", ["independent", "samples"])
def test_an_exact_test_past_its_limit_is_refused_before_it_allocates(permutation_type):
    samples = tuple(np.random.default_rng(0).integers(9, size=(2, 100_000)))
    tracemalloc.start()
    with pytest.raises(MemoryError, match="arrangements"):
        fb.permutation_test(
            samples, fb.stat.mean_difference, permutation_type=permutation_type, n_resamples=np.inf
        )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * sum(sample.nbytes for sample in samples)
