"""Regression and validation against NumPy and scikit-learn."""

from functools import partial

import numpy as np
import statsmodels.api as sm
from race import Race, as_tests
from sklearn.linear_model import LinearRegression

import fastboot as fb


def model_data(n):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 4))
    return X, X.sum(axis=1) + rng.normal(size=n)


X, Y = model_data(10_000)


def loop_over_lstsq():
    rng, design = np.random.default_rng(0), np.column_stack([np.ones(len(Y)), X])
    resamples = (rng.integers(len(Y), size=len(Y)) for _ in range(9999))
    return np.percentile([np.linalg.lstsq(design[i], Y[i])[0] for i in resamples], [2.5, 97.5], 0)


def wild_cluster(n):
    scheme = fb.Wild(clusters=np.arange(n) % 50)
    return lambda: partial(fb.regression, *model_data(n), scheme=scheme, n_resamples=10**6)


def binary_data():
    X, y = model_data(2000)
    return X, 1.0 * (y + np.random.default_rng(1).logistic(0, 2, 2000) > 0)


def loop_over_logit():
    """Each fit starts from the one to all the data."""
    (X, y), rng = binary_data(), np.random.default_rng(0)
    X = sm.add_constant(X)
    start = sm.Logit(y, X).fit(disp=0).params
    resamples = (rng.integers(len(y), size=len(y)) for _ in range(9999))
    fits = [sm.Logit(y[i], X[i], check_rank=False).fit(start, disp=0).params for i in resamples]
    return np.percentile(fits, [2.5, 97.5], 0)


def panel(absorbed):
    (X, y), firms = model_data(5000), np.arange(5000) // 10
    scheme = fb.Wild(clusters=firms)
    if absorbed:
        return partial(fb.regression, X, y, absorb=firms, scheme=scheme)
    X, y = (e - e.reshape(500, 10, *e.shape[1:]).mean(axis=1)[firms] for e in (X, y))
    return partial(fb.regression, X, y, intercept=False, scheme=scheme)


def many_levels(scheme):
    X, y = model_data(3000)
    X = np.column_stack([X[:, 0], np.eye(300)[np.arange(3000) % 300, 1:]])
    return lambda: partial(fb.regression, X, y, scheme=scheme, n_resamples=999)


def wide_clusters():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50_000, 30))
    return X, X.sum(axis=1) + rng.normal(size=50_000), rng.integers(50, size=50_000)


def gram_matrix_for_each_cluster(X, y, clusters):
    rows = np.column_stack([np.ones(len(y)), X, y])
    grams = np.array([rows[clusters == g].T @ rows[clusters == g] for g in range(50)])
    counts = np.random.default_rng(0).multinomial(50, [1 / 50] * 50, 9999)
    totals = np.tensordot(counts.astype(float), grams, 1)
    return np.percentile(np.linalg.solve(totals[:, :-1, :-1], totals[:, :-1, -1:]), [2.5, 97.5], 0)


def by_clusters(X, y, clusters):
    return fb.regression(X, y, scheme=fb.Cluster(clusters))


test_race = as_tests(
    [
        Race(
            "regression by pairs, n = 10,000, four predictors",
            "NumPy's lstsq",
            100,
            lambda: partial(fb.regression, X, Y),
            lambda: loop_over_lstsq,
        ),
        Race(
            "that regression, studentized",
            "BCa",
            None,
            lambda: partial(fb.regression, X, Y, method="studentized"),
            lambda: partial(fb.regression, X, Y, method="BCa"),
        ),
        Race(
            "regression by 50 clusters, n = 50,000, 30 predictors",
            "a Gram matrix for each cluster, in NumPy",
            1,
            lambda: partial(by_clusters, *wide_clusters()),
            lambda: partial(gram_matrix_for_each_cluster, *wide_clusters()),
        ),
        Race(
            ".632+ error of that model",
            "scikit-learn refits",
            100,
            lambda: partial(fb.prediction_error, fb.LeastSquares(), X, Y),
            lambda: partial(fb.prediction_error, LinearRegression(), X, Y),
        ),
        Race(
            "logistic regression, n = 2,000, four predictors",
            "statsmodels' Logit",
            30,
            lambda: partial(fb.regression, *binary_data(), family="binomial"),
            lambda: loop_over_logit,
        ),
        Race(
            "wild clusters, 5,000 rows of 500 absorbed firms",
            "demeaned by hand",
            1 / 3,
            partial(panel, absorbed=True),
            partial(panel, absorbed=False),
        ),
        Race(
            "wild, 3,000 rows with a factor of 300 levels, 999 resamples",
            "pairs",
            None,
            many_levels(fb.Wild()),
            many_levels(None),
        ),
        Race(
            "wild, 50 clusters, a million resamples, n = 100,000",
            "n = 1,000",
            None,
            wild_cluster(10**5),
            wild_cluster(1000),
        ),
    ]
)
