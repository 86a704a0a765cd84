"""Permutation tests against SciPy at its best batch."""

from functools import partial

import numpy as np
from race import Race, as_tests, at_best_batch, lognormal, peak_megabytes
from scipy import stats

import fastboot as fb


def mean_difference(x, y, axis):
    return x.mean(axis) - y.mean(axis)


def welch_t(x, y, axis):
    error = x.var(axis, ddof=1) / x.shape[axis] + y.var(axis, ddof=1) / y.shape[axis]
    return mean_difference(x, y, axis) / np.sqrt(error)


def pearson(x, y, axis):
    x, y = x - x.mean(axis, keepdims=True), y - y.mean(axis, keepdims=True)
    return (x * y).sum(axis) / np.sqrt((x * x).sum(axis) * (y * y).sum(axis))


def race(job, target, shape, ours, theirs, adjust=None, batches=(4, 16, 64, 256), **options):
    def call(test, statistic, **more):
        return partial(test, list(lognormal(*shape)), statistic, rng=0, **options, **more)

    return Race(
        job,
        "SciPy",
        target,
        lambda: call(fb.permutation_test, ours, adjust=adjust),
        lambda: at_best_batch(call(stats.permutation_test, theirs), batches, trial=max(batches)),
    )


def many_columns(adjust):
    data = np.random.default_rng(0).normal(size=(2, 20, 5000))
    data[0, :, :10] += 2.5
    return lambda: partial(fb.permutation_test, data, fb.stat.welch_t, adjust=adjust, rng=0)


def decimals(count):
    data = np.random.default_rng(0).normal([[10], [20]], 4.5, (2, 20)).round(1)
    return lambda: partial(fb.permutation_test, data, fb.stat.mean_difference, n_resamples=count)


test_race = as_tests(
    [
        race(
            "own permuted mean difference, n = 50, 1,000 resamples",
            6,
            (2, 50),
            *[mean_difference] * 2,
            batches=(256, 1000),
            n_resamples=1000,
        ),
        race(
            "re-pairing for Pearson's r, n = 1,000",
            25,
            (2, 1000),
            fb.stat.pearson,
            pearson,
            permutation_type="pairings",
        ),
        race(
            "permuted mean difference, 10,000 against 10,000",
            150,
            (2, 10_000),
            fb.stat.mean_difference,
            mean_difference,
        ),
        race(
            "sign flips of a mean, n = 10,000",
            600,
            (1, 10_000),
            np.mean,
            np.mean,
            batches=(64, 256, 1024),
            permutation_type="samples",
        ),
        race(
            "max-t of Welch's t, 5,000 columns, 20 against 20",
            15,
            (2, 20, 5000),
            fb.stat.welch_t,
            welch_t,
            adjust="max-t",
            batches=(1, 4, 16, 64),
        ),
        Race(
            "fdr, ten of those columns shifted", "max-t", 0.2, *map(many_columns, ("fdr", "max-t"))
        ),
        Race(
            "exact p-value, 20 against 20 values of one decimal",
            "9,999 resamples",
            0.1,
            decimals(np.inf),
            decimals(9999),
        ),
    ]
)


def test_memory_of_max_t(report):
    data = "np.random.default_rng(0).normal(size=(2, 20, 5000))"
    peak = peak_megabytes(f"fb.permutation_test({data}, fb.stat.welch_t, adjust='max-t')")
    report(f"Max-t of 5,000 columns: the process peaks at {peak:.0f} MB (target: 300).")
