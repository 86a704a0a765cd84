"""Everyday calls of SciPy's, at the sizes where a call's fixed cost counts most."""

from functools import partial

import numpy as np
from race import lognormal, seconds
from scipy import stats
from test_bootstrap import half_mean
from test_own_statistics import difference_of_means, gini, ratio_of_sums

import fastboot as fb

SIZES = (10, 20, 50, 200)
RESAMPLES = (1000, 9999)


def winsorised(x, axis):
    low, high = (np.quantile(x, q, axis, keepdims=True) for q in (0.05, 0.95))
    return np.clip(x, low, high).mean(axis)


def variation(x, axis):
    return x.std(axis) / x.mean(axis)


def above_the_mean(x, axis):
    return (x > x.mean(axis, keepdims=True)).mean(axis)


def median_distance(x, axis):
    return np.median(np.abs(x - np.median(x, axis, keepdims=True)), axis)


def effect_size(x, y, axis):
    pooled = (x.var(axis, ddof=1) + y.var(axis, ddof=1)) / 2
    return difference_of_means(x, y, axis) / np.sqrt(pooled)


def correlation(x, y, axis):
    return stats.pearsonr(x, y, axis=axis).statistic


def calls(n):
    """Each job's name, function, arguments and options."""
    x, y = lognormal(2, n)
    of_one = np.mean, np.std, np.median, stats.iqr, stats.skew, stats.gmean, variation
    for statistic in (*of_one, above_the_mean, median_distance, gini, winsorised, half_mean):
        yield statistic.__name__, "bootstrap", ((x,), statistic), {}
    yield "not vectorized", "bootstrap", ((x,), lambda x: x[0] + x.mean()), {}
    yield "half_mean, percentile", "bootstrap", ((x,), half_mean), {"method": "percentile"}
    yield "effect_size", "bootstrap", ((x, y), effect_size), {}
    for statistic in (ratio_of_sums, correlation):
        yield f"{statistic.__name__}, paired", "bootstrap", ((x, y), statistic), {"paired": True}
    for kind in ("independent", "samples"):
        options = {"permutation_type": kind}
        yield f"difference, {kind}", "permutation_test", ((x, y), difference_of_means), options
    options = {"permutation_type": "pairings"}
    yield "correlation, pairings", "permutation_test", ((x, y), correlation), options
    yield "mean, simulated", "monte_carlo_test", (x, np.random.default_rng(0).normal, np.mean), {}


def gain(ours, theirs):
    """They take turns, so that both meet the machine's quiet spells."""
    ours(), theirs()
    times = np.empty((0, 2))
    while times.sum() < 0.3 or len(times) < 6:
        times = np.vstack([times, [min(seconds(call), seconds(call)) for call in (ours, theirs)]])
    return times[:, 1].min() / times[:, 0].min()


def test_gain_of_small_calls(report):
    gains = {}
    for count in RESAMPLES:
        for n in SIZES:
            for job, name, arguments, options in calls(n):
                sides = (getattr(library, name) for library in (fb, stats))
                both = (partial(side, *arguments, n_resamples=count, **options) for side in sides)
                gains.setdefault(job, []).append(f"{gain(*both):.2f}")
    titles = [f"{n} rows, {count:,}" for count in RESAMPLES for n in SIZES]
    for cells in (
        ["job", *titles],
        ["---"] * (1 + len(titles)),
        *([k, *v] for k, v in gains.items()),
    ):
        report(f"| {' | '.join(cells)} |")
    report("")
