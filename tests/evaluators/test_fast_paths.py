"""Integer sums, the fused finish, blocks of lanes and listed rows, each against plain NumPy."""

import math
import os
import pickle
import statistics
import sys
import threading
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import Plain, normal, run_python, welch_t

import fastboot as fb
from fastboot import _core
from fastboot._evaluators import compiled
from fastboot._inference.influence import influence
from fastboot._parallel.task import Task
from fastboot._parallel.threads import run_preparing_ahead, run_together

in_integers = pytest.mark.skipif(not _core.MOST_FIXED_POINT_COLUMNS, reason="not at this level")
COLUMNS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "heavy": lambda rng, n: rng.lognormal(size=n) ** 2,
    "outliers": lambda rng, n: np.r_[1e30, rng.normal(size=n - 1)],
    "tiny": lambda rng, n: 1e-200 * rng.random(n),
    "shares": lambda rng, n: 1.0 * (rng.random(n) < 0.3),
    "whole": lambda rng, n: 1.0 * rng.integers(-(m := 2 ** rng.integers(1, 40)), m, n),
    "edges": lambda rng, n: rng.choice([127.0, 128, -128, -129, 32767, 32768, -32768], n),
    "sparse": lambda rng, n: np.r_[3.3, np.zeros(n - 1)],
    "two scales": lambda rng, n: np.r_[rng.random(n // 30), 1e-18 * rng.random(n - n // 30)],
}


@in_integers
@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.sampled_from(sorted(COLUMNS)),
    st.sampled_from([256, 257, 287, 2047, 2049, 5000, 16385]),
    st.sampled_from([1, 1, 4, 30]),
    st.integers(0, 1000),
)
def test_integer_sums_are_as_accurate_as_doubles(kind, n, crowding, seed):
    """Crowded counts take the way around an overflow."""
    column = COLUMNS[kind](np.random.default_rng(seed), n)
    sums = pickle.loads(pickle.dumps(_core.FixedPointSum(column)))
    assert sums.is_accurate or kind in ("heavy", "two scales")
    if sums.is_accurate:
        sampler = _core.Multinomial((seed, 1), 0, [n], [crowding * n])
        terms = _core.counts(sampler, np.arange(3)) * column
        errors = _core.reduce(sampler, [sums], [0], 0, 3)[0] - list(map(math.fsum, terms))
        slack = 0 if kind in ("shares", "edges") else 4 * np.finfo(float).eps
        assert np.all(np.abs(errors) <= slack * np.abs(terms).sum(axis=1))


@in_integers
def test_small_whole_numbers_take_one_byte():
    planes = [_core.FixedPointSum(np.arange(1000.0) % top).n_planes for top in (2, 6, 100, 1000)]
    assert planes == [1, 1, 1, 2]


@in_integers
def test_rows_that_rounding_would_lose_stay_doubles():
    assert not _core.FixedPointSum(np.r_[np.ones(20), np.full(480, 1e-20)]).is_accurate


@in_integers
@pytest.mark.parametrize("period", [3, 5, 7, 21])
@pytest.mark.parametrize("factor", [1e-30, 1e30])
def test_a_period_that_misleads_the_pilot_costs_no_accuracy(period, factor):
    x = np.abs(normal(8192 * period))
    x[::period] *= factor
    assert _core.FixedPointSum(x).is_accurate == (factor > 1)
    found = fb.bootstrap(x, np.sum, n_resamples=4, method="basic", rng=2).bootstrap_distribution
    assert_allclose(found, [math.fsum(x[rows]) for rows in fb.indices(len(x), 4, rng=2)], 2e-15)


@in_integers
@pytest.mark.parametrize("row", [0, 63, 64, 998, 1000])
def test_an_undefined_term_is_not_lost_among_the_integers(row):
    x = normal(1001)
    x[row] = np.nan
    sums = _core.FixedPointSum(x)
    assert sums.is_accurate
    assert np.isnan(_core.reduce(_core.EachUnitOnce([1001]), [sums], [0], 0, 1))


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.integers(4, 40), st.sampled_from([0, np.nan, np.inf, -np.inf]), st.integers(0, 1000))
def test_passes_over_a_line_skip_what_is_not_finite(n, odd, seed):
    rng = np.random.default_rng(seed)
    x, times = 5 + rng.lognormal(size=n), rng.integers(1, 4, n).astype(float)
    assert _core.origins_to_subtract(x + 1e3) == x.min() + 1e3
    x[rng.integers(n)] += odd
    assert _core.all_finite(x) == (odd == 0)
    kept = np.isfinite(x)
    for weights in (None, [times]):
        own = np.repeat(x[kept], 1 if weights is None else times[kept].astype(int))
        effects = own.mean() - own
        found = influence([x], [(n, 1.0)], np.array(6.0), np.array(0.0), weights)[0]
        assert_allclose(found, np.sum(effects**3) / 6 / np.sum(effects**2) ** 1.5, atol=1e-13)


@pytest.mark.parametrize("outlier", [1e30, -1e30, np.inf])
@pytest.mark.parametrize("row", [0, 5, 10])
def test_leaving_out_an_outlier_leaves_the_others_whole(outlier, row):
    x = normal(11)
    x[row] = outlier
    assert_allclose(_core.leave_one_out_sums(x), [np.delete(x, i).sum() for i in range(11)], 1e-14)


@pytest.mark.parametrize("n", [2, 3, 4, 5, 31, 64, 65])
def test_a_few_rows_are_summed_as_they_are_drawn(n):
    x = normal(n)
    found = fb.bootstrap(x, np.sum, n_resamples=40, method="basic", rng=2).bootstrap_distribution
    assert_allclose(found, [x[rows].sum() for rows in fb.indices(n, 40, rng=2)], atol=1e-13)


@pytest.mark.parametrize("n_lanes", [16, 131, 2500])
@pytest.mark.parametrize("has_constants", [False, True])
def test_a_fused_finish_changes_no_bit(n_lanes, has_constants, monkeypatch):
    data = normal(2, 6, n_lanes)
    data[:, :4, 0] *= not has_constants  # a variance that must be redone

    def null(statistic):
        return fb.permutation_test(data, statistic, n_resamples=45, rng=0).null_distribution

    fused = null(fb.stat.welch_t)
    monkeypatch.setattr(compiled, "_MANY_LANES", math.inf)
    if n_lanes < 2000:  # a block of lanes may find one sample's sums from the other's
        assert_array_equal(fused, null(fb.stat.welch_t))
    assert_allclose(fused, null(Plain(welch_t)), 1e-9, 1e-12)


def test_a_checked_function_is_called_once_and_read_afresh():
    calls, settings = [], {"cut": 0.0}

    def share(x):
        return (x > settings["cut"]).mean()

    def count_calls(frame, event, _):
        calls.extend([1] * (event == "call" and frame.f_code is share.__code__))

    x = normal(30)
    fb.bootstrap(x, share, method="basic")
    settings["cut"] = 0.5
    sys.setprofile(count_calls)
    try:
        result = fb.bootstrap(x, share, method="basic")
    finally:
        sys.setprofile(None)
    assert result.statistic == (x > 0.5).mean()
    assert len(calls) == 1


@pytest.mark.processes
def test_a_long_python_statistic_runs_in_other_processes(tmp_path):
    def signed(x):
        time.sleep(0.004)
        (tmp_path / str(os.getpid())).touch()
        return statistics.geometric_mean(x)

    options = {"n_resamples": 60, "method": "basic", "rng": 0}
    alone = fb.bootstrap(np.exp(normal(20)), signed, **options)
    shared = fb.bootstrap(np.exp(normal(20)), signed, workers=2, **options)
    assert_array_equal(shared.bootstrap_distribution, alone.bootstrap_distribution)
    assert len(list(tmp_path.iterdir())) > 1


def test_what_cannot_be_pickled_runs_on_threads():
    lock, threads = threading.Lock(), set()

    def guarded(x):
        time.sleep(0.004)
        with lock:
            threads.add(threading.get_ident())
        return x.mean()

    fb.bootstrap(normal(20), guarded, n_resamples=60, method="basic", workers=2)
    assert len(threads) == 2


@pytest.mark.processes
def test_importing_loads_nothing_heavy():
    script = "import sys, fastboot; print(*sys.modules)"
    heavy = {
        "scipy.special",
        "scipy.linalg",
        "scipy.stats",
        "pandas",
        "joblib",
        "fastboot._compiler",
    }
    assert heavy.isdisjoint(run_python(script).stdout.split())


def test_a_statistic_that_stops_an_iteration_is_heard():
    def first_large(x):
        return float(next(each for each in x if each > 8.5))

    with pytest.raises(StopIteration):
        fb.bootstrap(np.arange(10.0), first_large, n_resamples=40, method="percentile", rng=2)


SETTINGS = {"factor": 1.0}


def slow_and_scaled(x):
    time.sleep(0.003)
    return np.log(SETTINGS["factor"] * x.mean())


@pytest.mark.processes
def test_workers_follow_the_callers_modules_and_warnings(monkeypatch):
    def replicates(x, workers):
        options = {"n_resamples": 80, "method": "basic", "rng": 0, "workers": workers}
        return fb.bootstrap(x, slow_and_scaled, **options).bootstrap_distribution

    with pytest.raises(RuntimeWarning, match="encountered in log"):
        replicates(np.r_[-9.0, np.ones(19)], 2)
    monkeypatch.setitem(SETTINGS, "factor", 3.0)
    assert_array_equal(replicates(np.exp(normal(20)), 2), replicates(np.exp(normal(20)), 1))


@settings(max_examples=80, deadline=None, derandomize=True)
@given(st.sampled_from([1, 2, 7, 63, 64, 65]), st.floats(0, 1), st.sampled_from([1, 3, 30]))
def test_quantiles_of_few_rows(n, level, crowding):
    """Only some units take part, so a resample may have none of them."""
    units = np.random.default_rng(n).permutation(n + 3)[:n]
    values = np.sort(normal(n).round(1))
    sampler = _core.Multinomial((n, 1), 0, [n + 3], [crowding * (n + 3)])
    found = _core.reduce(
        sampler, [_core.QuantileNeighbours(n + 3, units, values, level)], [0], 0, 37
    )
    for counts, pair in zip(_core.counts(sampler, np.arange(37)), found.T, strict=True):
        drawn = values.repeat(counts[units])
        lower = math.floor((len(drawn) - 1) * level)
        assert_array_equal(
            pair, drawn.take([lower, lower + 1], mode="clip") if len(drawn) else np.nan
        )


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.sampled_from([1, 3, 4, 17, 125, 128]),
    st.sampled_from([12, 15, 16, 41]),
    st.integers(0, 20),
    st.sampled_from([1, 3, 64, 127, 131, 300]),
    st.booleans(),
)
def test_sums_of_many_columns_from_tables(size, n_columns, start, count, flips):
    """The first group's units are followed by the second's, which must add nothing."""
    key, n = (size, start), 2 * size - 1 + flips
    sampler = (
        _core.SignFlips(key, size, False) if flips else _core.Relabelling(key, [[size], [size]])
    )
    columns = _core.zero_columns(n_columns, n)
    columns[:, :n] = normal(n_columns, n)
    sums, stop = [_core.Sums(columns, n)], start + count
    found = _core.reduce(sampler, sums, [0], start, stop)
    counts = _core.counts(sampler, np.arange(start, stop))[:, :n]
    assert_allclose(found, columns[:, :n] @ counts.T, atol=1e-12)
    assert_array_equal(found[:, -1:], _core.reduce(sampler, sums, [0], stop - 1, stop))


@pytest.mark.parametrize("sizes", [[2], [9, 1, 40], [1001], [200_000]], ids=str)
@pytest.mark.parametrize("n_lanes", [1, 3])
@pytest.mark.parametrize("both", [False, True])
def test_cross_sums_follow_the_listed_orders(sizes, n_lanes, both):
    x, y = normal(2, n_lanes, sum(sizes))
    first, second = (_core.EachUnitOnce(sizes, (3, 4), sample) for sample in (0, 1))
    found = _core.permuted_dot_products(x, y, first, second if both else None, 5, 12)
    other = y[:, _core.units(second, 5, 12)] if both else y[:, None]
    assert_allclose(found, (x[:, _core.units(first, 5, 12)] * other).sum(axis=-1), atol=1e-10)


def far_quantile(x, axis=-1):
    return np.quantile(x, 0.9, axis=axis)


def spread_of_positives(x, axis=-1):
    if np.any(x < 0):
        raise ValueError("One trial fails, and the others must not.")
    return np.stack([x.std(axis=axis), far_quantile(x, axis)])


def quantile_of_positives(x, axis=-1):
    return far_quantile(x, axis) * (1 if np.all(x > 0) else np.nan)


@pytest.mark.parametrize(
    "statistic", [far_quantile, np.std, spread_of_positives, quantile_of_positives]
)
@pytest.mark.parametrize("shape", [(5,), (12,), (5, 3)], ids=str)
def test_trials_in_a_batch_find_what_single_ones_do(statistic, shape):
    x, options = np.exp(normal(*shape)), {"n_resamples": 300, "rng": 0}
    together, singly = (
        fb.bootstrap((x,), Plain(statistic), batch=batch, **options).confidence_interval
        for batch in (None, 1)
    )
    assert_allclose(together, singly, 1e-12)
    assert np.isinf(together.high).any() == (statistic is not np.std)


def test_ctrl_c_as_a_thread_starts_leaves_it_no_work(monkeypatch):
    start, done = threading.Thread.start, []

    def interrupted(thread):
        start(thread)
        raise KeyboardInterrupt

    monkeypatch.setattr(threading.Thread, "start", interrupted)
    with pytest.raises(KeyboardInterrupt):
        run_together(Task(range, len, 1, 1), iter([(0, 1)]), lambda *each: done.append(each), 2)
    assert done == []


@pytest.mark.parametrize("delay", [0, 0.01], ids=["shared", "ahead"])
def test_ranges_are_finished_in_order_whoever_prepares_them(delay):
    preparers, finished = set(), []

    def prepare(start, stop):
        time.sleep(0.01 - delay)
        preparers.add(threading.get_ident())
        return start

    def finish(start):
        time.sleep(delay)
        return start, threading.get_ident()

    spans = ((i, i + 1) for i in range(9))
    run_preparing_ahead(Task(prepare, finish, 1, 1), spans, lambda *each: finished.append(each))
    assert finished == [(i, i + 1, (i, threading.get_ident())) for i in range(9)]
    assert delay or len(preparers) == 2
