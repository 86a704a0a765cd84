"""A user's function, given unchanged to fastboot and to SciPy."""

import statistics
from functools import partial

import numpy as np
import pandas as pd
from race import Race, as_tests, at_best_batch, lognormal, seconds
from scipy import stats
from sklearn.linear_model import Lasso
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score

import fastboot as fb
from fastboot._evaluators.statistic import Statistic

N = 10_000
PAIRS = tuple(lognormal(2, N))
SCORED = (PAIRS[0] * PAIRS[1] > 1).astype(int), PAIRS[0]


def ratio_of_sums(a, b, axis):
    return a.sum(axis) / b.sum(axis)


def difference_of_means(a, b, axis):
    return a.mean(axis) - b.mean(axis)


def auc(labels, scores):
    return roc_auc_score(labels, scores)


def macro_f1(actual, predicted):
    return f1_score(actual, predicted, average="macro")


def winsorised_mean(x, axis):
    low, high = (np.quantile(x, q, axis, keepdims=True) for q in (0.01, 0.99))
    return np.clip(x, low, high).mean(axis)


def gini(x, axis):
    ordered, n = np.sort(x, axis), x.shape[axis]
    return 2 * (ordered * np.arange(1, n + 1)).sum(axis) / (n * ordered.sum(axis)) - (n + 1) / n


def group_means(d):
    return d.groupby("group")["x"].mean()


def mean_gap(x):
    values = x.tolist()
    return statistics.fmean(abs(a - b) for a in values[:10] for b in values)


CLASSES = tuple(
    np.digitize(each, [0.5, 1, 2, 4]) for each in (PAIRS[0], PAIRS[0] * PAIRS[1] ** 0.3)
)
JOBS = [
    ("ratio of sums", ratio_of_sums, PAIRS, True, 55),
    ("difference of means", difference_of_means, PAIRS, False, 45),
    ("roc_auc_score", auc, SCORED, True, 300),
    ("macro F1", macro_f1, CLASSES, True, 300),
    ("average precision", average_precision_score, SCORED, True, 100),
    ("winsorised mean", winsorised_mean, PAIRS[:1], False, 30),
    ("Gini by sorting", gini, PAIRS[:1], False, 6),
]


def race(job, function, data, paired, target):
    def theirs():
        call = partial(stats.bootstrap, data, function, paired=paired, rng=0)
        best = at_best_batch(partial(call, method="percentile"), trial=256)
        return partial(call, **best.keywords | {"method": "BCa"})

    def ours():
        return partial(fb.bootstrap, data, function, paired=paired)

    return Race(f"own {job}, n = 10,000", "SciPy", target, ours, theirs)


def pure_python(workers):
    return lambda: partial(fb.bootstrap, lognormal(200), mean_gap, workers=workers)


def grouped(by_loop):
    frame = pd.DataFrame({"x": lognormal(100_000), "group": np.arange(100_000) % 20})

    def loop():
        return [group_means(frame.sample(frac=1, replace=True)) for _ in range(9999)]

    return loop if by_loop else partial(fb.bootstrap, frame, group_means)


GROUPS = Race(
    "own group means, n = 100,000", "a pandas loop", 100, *(partial(grouped, e) for e in (0, 1))
)


def lasso_coefficients(X, y):
    return Lasso(0.01).fit(X, y).coef_


def fitted(in_a_loop):
    """The default interval, with its jackknife and trials, against the bare resamples."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2000, 8)), rng.normal(size=2000)

    def loop():
        resamples = (rng.integers(2000, size=2000) for _ in range(1000))
        return np.percentile([lasso_coefficients(X[i], y[i]) for i in resamples], [2.5, 97.5], 0)

    options = {"paired": True, "n_resamples": 1000, "rng": 0}
    ours = partial(fb.bootstrap, (X, y), lasso_coefficients, **options)
    assert ours(n_resamples=99).engine == "python"
    return loop if in_a_loop else ours


FIT = Race(
    "uncompiled lasso fit, 1,000 resamples",
    "a plain loop",
    1 / 1.2,
    *(partial(fitted, e) for e in (0, 1)),
)
POOL = Race("pure Python, two workers", "one worker", 1.7, pure_python(2), pure_python(1))
test_race = as_tests([*(race(*job) for job in JOBS), GROUPS, POOL, FIT])


def test_cost_of_compiling(report):
    for job, function, data, paired, _ in JOBS:
        subject = Statistic.of(function)
        read = subject.read(data, paired=paired, axis=0)
        alone, checked = (
            1e3 * np.min([seconds(partial(step, read)) for _ in range(50)])
            for step in (subject.express, subject.bind)
        )
        report(f"Compiling {job}: {alone:.2f} ms; {checked:.2f} ms with its one call.")
