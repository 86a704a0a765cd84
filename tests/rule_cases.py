"""Populations on which plain resampling fails, one or more for each rule of the default interval.

`make simulations ARGS=rules` publishes their coverage, and `test_default_coverage.py` runs a slice.
"""

import inspect
from dataclasses import replace

import numpy as np
import pandas as pd
from coverage_cases import Case, drawn, exponential, gap, normal, paired
from scipy import spatial, stats

import fastboot as fb


def called(case):
    """The same case, with a side effect that keeps its statistic from compiling."""
    function, log = case.statistic, []

    def one_at_a_time(*samples):
        log.clear()
        return function(*samples)

    def in_batches(*samples, axis=-1):
        log.clear()
        return function(*samples, axis=axis)

    def weighted(y, inside, weights):
        log.clear()
        return np.average(y, weights=weights * inside) if inside @ weights else np.nan

    if "scheme" in case.options:
        return replace(case, statistic=weighted)
    has_axis = "axis" in inspect.signature(function).parameters
    return replace(case, statistic=in_batches if has_axis else one_at_a_time)


def three_rows(rng):
    return rng.normal(size=60), np.arange(60) < 3


def three_rows_of_a_frame(rng):
    return [pd.DataFrame(dict(zip(("y", "inside"), three_rows(rng), strict=True)))]


def masked_mean(y, inside):
    return y[inside].mean()


TOWNS = np.arange(400) // 10
DESIGN = fb.Survey(np.linspace(50, 150, 40)[TOWNS], strata=TOWNS // 4, clusters=TOWNS)


def domain(*towns):
    def make(rng):
        return 0.5 * rng.normal(size=40)[TOWNS] + rng.normal(size=400), np.isin(TOWNS, towns)

    return make


ZIPF = 1 / np.arange(1, 51) / np.sum(1 / np.arange(1, 51))


def entropy(classes):
    shares = np.bincount(classes) / len(classes)
    return -(shares[shares > 0] * np.log(shares[shares > 0])).sum()


def twelve_predictors(rng):
    X = rng.normal(size=(100, 12))
    return [np.c_[X, X[:, 0] + np.sqrt(3) * rng.normal(size=100)]]


def r_squared(rows):
    centred = rows - rows.mean(axis=0)
    products = centred.T @ centred
    xy = products[-1, :-1]
    return xy @ np.linalg.solve(products[:-1, :-1], xy) / products[-1, -1]


def top_eigenvalue(rows):
    centred = rows - rows.mean(axis=0)
    return np.linalg.eigvalsh(centred.T @ centred)[-1] / (len(rows) - 1)


def near_means(count, span):
    """Columns of 100 rows, so a standard error is 0.1."""
    return lambda rng: [rng.normal(size=(100, count)) + np.linspace(0, span, count)]


def range_of_means(rows):
    return np.ptp(rows.mean(axis=0))


def two_rates(event, no_event):
    return lambda rng: [np.where(rng.random(n) < 0.075, event, no_event) for n in (10, 400)]


def censored_lives(rng):
    lives, ends = rng.exponential(size=40) / np.log(2), np.minimum(rng.uniform(0.5, 3, 40), 1.2)
    return np.minimum(lives, ends), 1.0 * (lives < ends)


def median_survival(time, died):
    """By Kaplan and Meier's curve; infinite if that never falls to a half."""
    order = time.argsort()
    has_fallen = (1 - died[order] / np.arange(len(time), 0, -1)).cumprod() <= 0.5
    return time[order[has_fallen.argmax()]] if has_fallen[-1] else np.inf


whole_rows, surveyed = {"whole_rows": True}, {"scheme": DESIGN, **paired}
# fmt: off
RULE_CASES = [
    Case("normal deviation, n = 10", drawn(normal, 10), np.std, 1, 93),
    Case("exponential deviation, n = 20", drawn(exponential, 20), np.std, 1, 90),
    Case("mean of 3 rows in 60, under a mask", three_rows, masked_mean, 0, 93, paired),
    Case("survey domain in 2 clusters", domain(0, 4), masked_mean, 0, 93, surveyed),
    Case("survey domain in 3 clusters", domain(0, 1, 20), masked_mean, 0, 93, surveyed),
    Case("entropy of 100 rows in 50 Zipf classes", lambda rng: [rng.choice(50, 100, p=ZIPF)],
         entropy, stats.entropy(ZIPF), 93),
    Case("mean distance of 40 points in 50 dimensions", lambda rng: [rng.normal(size=(40, 50))],
         lambda rows: spatial.distance.pdist(rows).mean(), 2**0.5 * stats.chi(50).mean(), 93,
         whole_rows),
    Case("R² of 0.25, 12 predictors, n = 100", twelve_predictors, r_squared, 0.25, 93, whole_rows),
    Case("largest of 5 equal eigenvalues, n = 100", lambda rng: [rng.normal(size=(100, 5))],
         top_eigenvalue, 1, 93, whole_rows),
    Case("range of 6 near means", near_means(6, 0.06), range_of_means, 0.06, 92, whole_rows),
    Case("range of 3 equal means", near_means(3, 0), range_of_means, 0, 85, whole_rows),
    Case("two rates of 7.5%, 10 rows against 400", two_rates(1, 0), gap, 0, 94),
    Case("the same, in per cent", two_rates(100, 0), gap, 0, 94),
    Case("the same, coded 2 and 1", two_rates(2, 1), gap, 0, 94),
    Case("median survival of 40 censored lives", censored_lives, median_survival, 1, 93, paired),
]
# fmt: on
# Called, a resample of this takes pandas half a millisecond.
BY_GROUPBY = Case(
    "mean of 3 rows in 60, by `groupby`",
    three_rows_of_a_frame,
    lambda d: d.groupby("inside").y.mean().get(True, np.nan),
    0,
    93,
)
