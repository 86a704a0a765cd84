"""Whole calls at default settings, against foostrap and SciPy."""

from functools import partial

import numpy as np
import pytest
from race import Race, as_tests, at_best_batch, lognormal
from scipy import stats

import fastboot as fb


def ours(statistic, *shape, **options):
    return lambda: partial(fb.bootstrap, lognormal(*shape), statistic, **options)


def foostrap(statistic, *shape, n_resamples=9999):
    def build():
        peer = pytest.importorskip("foostrap").foostrap
        data = np.ascontiguousarray(lognormal(*shape).T)
        peer(data[:20], statistic=statistic, boot_samples=10)  # Numba compiles it
        return partial(peer, data, statistic=statistic, boot_samples=n_resamples)

    return build


def mean_race(label, n, target, n_resamples=9999):
    options = {"n_resamples": n_resamples}
    sides = ours(np.mean, n, **options), foostrap("mean", n, **options)
    return Race(f"mean, n = {label}", "foostrap", target, *sides)


def half_mean(x, axis):
    """It depends on the order of the rows, so it cannot be compiled."""
    return x[..., ::2].mean(axis=axis)


def scipy(statistic, n, **options):
    def build():
        call = partial(stats.bootstrap, (lognormal(n),), statistic, rng=0, **options)
        batch = at_best_batch(partial(call, method="percentile")).keywords["batch"]
        return partial(call, batch=batch)

    return build


def small_race(statistic, target):
    job, count = f"{statistic.__name__}, n = 50, 1,000 resamples", {"n_resamples": 1000}
    theirs = partial(stats.bootstrap, (lognormal(50),), statistic, **count)
    return Race(job, "SciPy", target, ours(statistic, 50, **count), lambda: theirs)


test_race = as_tests(
    [
        small_race(np.mean, 4),
        small_race(np.median, 5),
        mean_race("10,000", 10_000, 16),
        mean_race("1,000", 1000, 7),
        mean_race("30, a million resamples", 30, 4, 10**6),
        mean_race("1,000,000, 1,000 resamples", 10**6, 25, 1000),
        Race(
            "median, n = 10,000",
            "foostrap",
            100,
            ours(np.median, 10_000),
            foostrap("quantile", 10_000),
        ),
        Race(
            "Pearson, n = 10,000",
            "foostrap",
            8.5,
            ours(fb.stat.pearson, 2, 10_000, paired=True),
            foostrap("pearson", 2, 10_000),
        ),
        Race(
            "mean, n = 10,000, against SciPy",
            "SciPy",
            None,
            ours(np.mean, 10_000),
            scipy(np.mean, 10_000),
        ),
        Race(
            "callable not compiled, n = 10,000",
            "SciPy",
            1,
            ours(half_mean, 10_000),
            scipy(half_mean, 10_000),
        ),
        Race(
            "callable not compiled, n = 10,000, percentile",
            "SciPy",
            1,
            ours(half_mean, 10_000, method="percentile"),
            scipy(half_mean, 10_000, method="percentile"),
        ),
        Race(
            "mean, n = 100,000, two threads",
            "one thread",
            1.7,
            ours(np.mean, 10**5, workers=2),
            ours(np.mean, 10**5, workers=1),
        ),
    ]
)
