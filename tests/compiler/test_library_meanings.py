"""A twin reads its arguments, types its results and orders its labels as its library does."""

import importlib
import inspect

import numpy as np
import pandas as pd
import polars as pl
import pytest
from comparing import quick_and_slow
from scipy import stats
from scipy.stats.mstats import winsorize
from sklearn import metrics
from sklearn.linear_model import LinearRegression
from support import OneAtATime, normal, quietly

import fastboot as fb
from fastboot._compiler import allowed
from fastboot._compiler.reasons import positional_names
from fastboot._evaluators import verify

ROW = np.arange(48)
X, Y, Z = normal(3, 48)
COLUMNS = {
    "x": X,
    "y": Y,
    "size": np.where(ROW < 2, 0, np.exp(Z)),
    "g": np.array(["a", "b"])[ROW % 2],
    "h": np.where(ROW % 8 > 5, "v", "u"),
    "rare": np.where(ROW < 4, "c", np.array(["a", "b"])[ROW % 2]),
    "user": ROW // 2,
    "won": (ROW % 5 < 3).astype(np.uint8),
    "lost": (ROW % 5 > 2).astype(np.uint8),
    "points": (5 + ROW % 13).astype(np.uint8),  # one group's sum is just past 255
    "gappy": np.where(ROW < 2, np.nan, 3 * Y),
}
PANDAS = pd.DataFrame(COLUMNS).astype({"gappy": "Float64"})
PANDAS["tries"] = PANDAS["won"].astype("UInt8").mask(ROW == 0)
POLARS = pl.DataFrame(COLUMNS).with_columns(pl.col("gappy").fill_nan(None))


@pytest.fixture(autouse=True)
def without_the_trial(monkeypatch):
    """The trial on two resamples would hide a wrong twin by luck."""
    monkeypatch.setattr(verify, "_compare_on_resamples", lambda *arguments: None)
    monkeypatch.setattr(verify, "_passed", set())


def engine_if_as_called(function, data=PANDAS, n_resamples=60, **options):
    """Assert that the function gives the replicates of calling it, and return its engine."""
    with quietly():
        ours, theirs = (
            fb.bootstrap(data, f, n_resamples=n_resamples, method="percentile", rng=1, **options)
            for f in (function, OneAtATime(function))
        )
    np.testing.assert_allclose(
        ours.bootstrap_distribution, theirs.bootstrap_distribution, 1e-7, 1e-9
    )
    return ours.engine


def each_with_engine(native, python=()):
    cases = [(each, "native") for each in native] + [(each, "python") for each in python]
    return pytest.mark.parametrize(("function", "engine"), cases)


# Arguments by position


def twins_and_originals():
    for module, twins in allowed.FUNCTIONS.items():
        for name, twin in twins.items():
            yield f"{module}.{name}", twin, getattr(importlib.import_module(module), name, None)
    for methods, owner in [
        (allowed.METHODS["numpy"], np.ndarray),
        (allowed.METHODS["pandas"], pd.Series),
        (allowed.METHODS["polars"], pl.Series),
        (allowed.FRAME_METHODS["pandas"], pd.DataFrame),
        (allowed.FRAME_METHODS["polars"], pl.DataFrame),
    ]:
        for name, twin in methods.items():
            yield f"{owner.__name__}.{name}", twin, getattr(owner, name)


def test_no_twin_takes_an_option_at_the_position_of_another():
    misplaced = []
    for label, twin, original in twins_and_originals():
        try:
            ours, theirs = positional_names(twin), positional_names(original)
        except (TypeError, ValueError):  # it has no signature
            continue
        options = inspect.signature(original).parameters
        for name, real_name in list(zip(ours, theirs, strict=False))[1:]:
            if name != real_name and name in options:
                misplaced.append(f"{label}: {name} in place of {real_name}")
    assert misplaced == []


@each_with_engine(
    native=[
        lambda d: d.groupby("g").y.quantile(0.3, "linear"),
        lambda d: d.groupby("g").y.std(0),
        lambda d: d.groupby("g").y.agg("std", ddof=0),
        lambda d: d[["x", "y"]].quantile(0.3, 1).mean(),
        lambda d: d[d.user > 0].groupby(["g", d.user > 0]).y.sum().unstack(0, 0),
        lambda d: d[(d.g == "a") | (d.h == "u")].groupby(["g", "h"]).y.sum().unstack(-1, 7),
    ],
    python=[
        lambda d: d.groupby("g").points.quantile(0.5, "lower"),
        lambda d: d.groupby("g").apply(lambda group, k=1: k * group.y.mean(), 2),
        lambda d: d.groupby("g").y.mean().rank(0),
        lambda d: np.linalg.norm(np.cov(d.x, d.y), 1),
        lambda d: stats.entropy([d.won.mean(), 0.5], [0.3, 0.7]),
    ],
)
def test_arguments_by_position(function, engine):
    assert engine_if_as_called(function, n_resamples=12) == engine


def test_an_array_of_statistics_sorts_in_place():
    def least(d):
        means = np.array([d.x.mean(), X.mean() + 0.1])
        means.sort()
        return means[0]

    engine_if_as_called(least)


# Masked arrays and missing values


@pytest.mark.parametrize(
    "function",
    [
        lambda w: np.log(w).mean(),
        lambda w: (1 / w).mean(),
        lambda w: np.log(np.sort(w)[:9]).mean(),
        lambda w: w.std(ddof=1),
    ],
)
def test_a_winsorised_sample_masks_what_is_undefined(function):
    assert engine_if_as_called(lambda d: function(winsorize(d["size"], 0.05))) == "native"


@each_with_engine(
    native=[
        lambda d: (d.groupby("rare").gappy.mean() > -9).mean(),
        lambda d: (d.groupby("rare").gappy.std() > 0.01).mean(),
        lambda d: d.groupby("rare").gappy.std(),
        lambda d: d.groupby("rare").gappy.std().mean(),
        lambda d: d.groupby("g").gappy.mean().diff().iloc[1],
    ],
    python=[lambda d: d.gappy.values.mean()],
)
def test_a_missing_statistic_of_a_nullable_column_is_not_nan(function, engine):
    assert engine_if_as_called(function) == engine


def test_polars_does_not_skip_nan():
    def statistic(d):
        return np.log(d["x"] - d["x"].mean() + (X.mean() - X.min() + 0.05)).mean()

    assert engine_if_as_called(statistic, POLARS) == "native"


# The order of labels


def unsorted_means(d, keys, columns="y"):
    return d.groupby(keys, sort=False)[columns].mean()


@each_with_engine(
    native=[
        lambda d: unsorted_means(d, ["g", "h"]).unstack(),
        lambda d: unsorted_means(d, ["g", "h"]).unstack().loc["a", "u"],
        lambda d: unsorted_means(d, "g").sort_index().iloc[0],
        lambda d: d.g.value_counts().reindex(["b", "a"]).values,
    ],
    python=[
        lambda d: unsorted_means(d, ["g", "h"]).unstack().iloc[0, 0],
        lambda d: unsorted_means(d, ["g", "h"]).sort_index(level=0, sort_remaining=False).iloc[0],
        lambda d: unsorted_means(d, "g", ["x", "y"]).sort_index(axis=1).iloc[0],
        lambda d: unsorted_means(d, "g", ["x", "y"]).reindex(columns=["y"]).iloc[0],
        lambda d: unsorted_means(d, "g")[[True, False]].sum(),
    ],
)
@quick_and_slow("n_resamples", 15, 60)
def test_unsorted_groups(function, engine, n_resamples):
    assert engine_if_as_called(function, n_resamples=n_resamples) == engine


# Cutoffs for the rank of a fit


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("scale", [1e3, 4e5, 6e5, 1e7])
@quick_and_slow("n_resamples", 20, 60)
def test_linear_regression_drops_directions_as_scikit_learn_does(scale, fit_intercept, n_resamples):
    def coefficients(d):
        model = LinearRegression(fit_intercept=fit_intercept)
        return model.fit(np.c_[scale * d.x, d.won], d.y).coef_

    assert engine_if_as_called(coefficients, n_resamples=n_resamples) == "native" or scale > 4e5


def test_a_line_through_nearly_equal_x_loses_its_rank():
    assert engine_if_as_called(lambda d: np.polyfit(1e14 + d.x, d.y, 1)[0]) == "python"


def test_a_design_with_a_column_of_ones_compiles():
    def slope(d):
        design = np.column_stack([np.ones(len(d)), d["x"]])
        return np.linalg.solve(design.T @ design, design.T @ d["y"])[1]

    assert engine_if_as_called(slope) == "native"


# Narrow and unsigned integers


def lead_in_a_mixed_frame(d):
    totals = d.groupby("g").agg(won=("won", "sum"), lost=("lost", "sum"), y=("y", "mean"))
    return totals.won - totals.lost


@each_with_engine(
    native=[
        lambda d: d.groupby("g").won.sum() - d.groupby("g").lost.sum(),
        lambda d: d.groupby("g").won.sum().sum() - d.groupby("g").lost.sum().sum(),
        lambda d: d.groupby("g").points.sum() * 2,
        lambda d: d.groupby("g").points.max() - 16,
        lambda d: d.groupby("g").won.sum() - d.lost.max() * np.int64(12),
        lambda d: d.groupby("g").won.agg(["sum", "mean", "max"]),
        lead_in_a_mixed_frame,
        lambda d: d[["won", "lost"]].to_numpy().sum(axis=0) - 17,
        lambda d: np.where(d.x.mean() > -9, d.won.sum(), 0) - d.lost.sum(),
        lambda d: np.histogram(d.x, [-9, 9], weights=d.won)[0] - 27,
        lambda d: np.quantile(d.points, 0.5, weights=d.points, method="inverted_cdf") - 12,
        lambda d: np.mean(d.tries.dropna().to_numpy() - 1),
        lambda d: np.nanmean(d.tries.to_numpy() - 1),
        lambda d: stats.ttest_rel(d.won.to_numpy(), d.lost.to_numpy()).statistic,
        lambda d: metrics.max_error(d.won, d.lost) + metrics.median_absolute_error(d.won, d.lost),
    ],
    python=[lambda d: sum(d.tries.dropna()) - 27],
)
def test_integers_wrap_around_in_numpy_and_pandas(function, engine):
    assert engine_if_as_called(function) == engine


def test_sums_within_clusters_keep_their_type():
    def statistic(d):
        return (d[d.g == "a"].groupby("user").points.sum() * 20).mean()

    assert engine_if_as_called(statistic, scheme=fb.Cluster("user")) == "native"


def test_a_sum_that_a_permuted_sample_selects_is_unsigned():
    def lead(won, is_first):
        return won[is_first].sum() - won[~is_first].sum() + 0.0

    data = COLUMNS["won"], ROW < 26
    options = {"permutation_type": "pairings", "n_resamples": 60, "rng": 1}
    with quietly():
        ours, theirs = (fb.permutation_test(data, f, **options) for f in (lead, OneAtATime(lead)))
    np.testing.assert_allclose(ours.null_distribution, theirs.null_distribution)


@pytest.mark.parametrize(
    "expression",
    [
        lambda: pl.col("gappy").count() - 21,
        lambda: pl.col("user").count() - 22,
        lambda: pl.len() - 22,
        lambda: (pl.col("h") == "u").sum() - 16,
        lambda: pl.col("won").sum() - pl.col("lost").sum(),
        lambda: pl.col("points").max() - 16,
    ],
)
def test_integers_wrap_around_in_polars(expression):
    def statistic(d):
        return d.group_by("g").agg(v=expression()).sort("g")["v"].to_numpy()

    assert engine_if_as_called(statistic, POLARS) == "native"
