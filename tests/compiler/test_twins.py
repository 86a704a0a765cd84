"""Compiled functions equal called ones in the odd resamples too: empty, single, NaN, infinite."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score
from support import OneAtATime, normal, quietly

import fastboot as fb

X, Y = normal(2, 30)
RARE = np.isin(np.arange(30), [3, 9, 17]).astype(int)
OPTIONS = {"n_resamples": 120, "rng": 3, "method": "percentile", "paired": True}


def outcome(function, data):
    try:
        with quietly():
            return fb.bootstrap(data, function, vectorized=False, **OPTIONS).bootstrap_distribution
    except (ValueError, ZeroDivisionError, IndexError, TypeError) as error:
        return type(error)


def assert_compiled_is_called(function, *data):
    ours, theirs = outcome(function, data), outcome(OneAtATime(function), data)
    if isinstance(theirs, type):
        assert ours is theirs
    else:
        # A t statistic without spread is infinite, or huge by rounding.
        ours, theirs = (np.clip(each, -1e9, 1e9) for each in (ours, theirs))
        np.testing.assert_allclose(ours, theirs, atol=1e-7)


OF_FEW_ROWS = {
    "spread about their mean": lambda x, y, few: np.std(y - x[few].mean()),
    "deviations times their mean": lambda x, y, few: np.mean((y - y.mean()) * x[few].mean()),
    "sem": lambda x, y, few: stats.sem(x[few], ddof=0),
    "sem with ddof": lambda x, y, few: stats.sem(x[few]),
    "skew": lambda x, y, few: stats.skew(x[few]),
    "kurtosis": lambda x, y, few: stats.kurtosis(x[few], bias=False),
    "iqr": lambda x, y, few: stats.iqr(x[few]),
    "trim_mean": lambda x, y, few: stats.trim_mean(x[few], 0.3),
    "spearmanr": lambda x, y, few: stats.spearmanr(x[few], y[few]).statistic,
    "ttest_1samp": lambda x, y, few: stats.ttest_1samp(x[few], 0).statistic,
    "corrcoef": lambda x, y, few: np.cov(x[few], y[few])[0, 1],
    "median": lambda x, y, few: np.median(x[few]),
    "a constant zero": lambda x, y, few: 1.0 if x.mean() / 0 > 1 else 0.0,
}


@pytest.mark.parametrize("name", OF_FEW_ROWS)
def test_selections_of_few_rows(name):
    for shift in range(2):
        assert_compiled_is_called(OF_FEW_ROWS[name], X, Y, np.roll(RARE, shift) == 1)


@pytest.mark.parametrize("compared", [lambda r: r > 0.9, lambda r: r <= 0.9, lambda r: r == r])
def test_nan_is_the_greatest_number_in_a_polars_expression(compared):
    def statistic(d):
        return d.select(compared(pl.col("hits").sum() / pl.col("tries").sum())).item()

    assert_compiled_is_called(
        statistic, pl.DataFrame({"tries": RARE, "hits": RARE * (np.arange(30) > 8)})
    )


@pytest.mark.parametrize("q", [1, 0, 1.0, [0, 1]])
def test_whole_quantile_levels_beside_infinity(q):
    x = np.r_[X, np.inf, -np.inf]
    assert_compiled_is_called(partial(np.quantile, q=q), x)
    assert_compiled_is_called(lambda x: np.quantile(x, q), x)


def test_missing_values_follow_the_installed_libraries(rng):
    assert_compiled_is_called(
        partial(stats.trim_mean, proportiontocut=0.2), np.r_[X, np.nan, np.nan]
    )
    for _ in range(3):
        values = pl.Series(np.where(rng.random(140) < 0.33, np.nan, rng.normal(size=140)))
        assert_compiled_is_called(
            lambda d: d["v"].quantile(0.7), pl.DataFrame({"v": values.fill_nan(None)})
        )


def test_the_integer_of_an_empty_maximum_raises():
    frame = pd.DataFrame({"k": np.arange(30), "g": RARE})
    assert outcome(lambda d: int(d.k[d.g == 1].max()), frame) is ValueError


def test_long_integers_keep_their_order():
    labels, nanoseconds = np.arange(30) % 2, 17 * 10**17 + np.argsort(X)
    for statistic in (lambda y, s: roc_auc_score(y, s), fb.stat.auc, fb.stat.spearman):
        ours, theirs = (
            fb.bootstrap((labels, s), statistic, **OPTIONS) for s in (nanoseconds, np.argsort(X))
        )
        np.testing.assert_allclose(ours.bootstrap_distribution, theirs.bootstrap_distribution)
    assert_compiled_is_called(lambda t: t.max() - t.min(), nanoseconds)


def test_a_tuple_of_a_generator_compiles():
    result = fb.bootstrap(X, lambda v: tuple(np.quantile(v, q) for q in (0.2, 0.8)), **OPTIONS)
    assert result.engine == "native"
