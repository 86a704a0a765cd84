"""Regression and validation against NumPy and scikit-learn."""

from functools import partial

import numpy as np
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
            ".632+ error of that model",
            "scikit-learn refits",
            100,
            lambda: partial(fb.prediction_error, fb.LeastSquares(), X, Y),
            lambda: partial(fb.prediction_error, LinearRegression(), X, Y),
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
