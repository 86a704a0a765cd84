"""The trials that learn how to call a function leave most of the budget to the interval."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import normal, quietly

import fastboot as fb
from fastboot._data.reading import read_data

N = 60
X = 5 + normal(N)
G = np.repeat(["a", "b", "c", "d"], [29, 2, 28, 1])
USER = np.arange(N) // 3
FRAME = pd.DataFrame(
    {"g": G, "x": X, "y": normal(N, seed=1), "h": np.arange(N) % 2, "user": USER, "id": range(N)}
)
POLARS = pl.from_pandas(FRAME)
SCALES = {f"v{i}": 10.0 ** (i % 9) + normal(N, seed=i) for i in range(60)}
WIDE = pd.DataFrame(SCALES)
MANY_LABELS = FRAME.assign(
    **{f"id{i}": np.arange(N) + 10**i for i in range(15)},
    **{f"flag{i}": normal(N, seed=i) > 0 for i in range(15)},
)
CLUSTERS = {"scheme": fb.Cluster("user")}

KEPT_FOR_INTERVAL = 44


class Counted:
    """A function that counts its calls, and so is never compiled."""

    def __init__(self, function):
        self.function, self.calls = function, []

    def __call__(self, *samples):
        self.calls.append(None)
        return self.function(*samples)


class Case(NamedTuple):
    name: str
    data: object
    function: object
    options: dict = {}  # noqa: RUF012
    n_groups: int = 1


def shares(d):
    return d.g.value_counts(normalize=True)


def means(d):
    return d.groupby("g").x.mean()


CASES = [
    Case("number", X, lambda x: x.mean()),
    Case("vector", X, lambda x: np.quantile(x, [0.2, 0.5])),
    Case("dict", X, lambda x: {"mean": x.mean(), "sum": x.sum()}),
    Case("Counter", G, Counter),
    Case("two samples", (X, X[:30]), lambda a, b: a.mean() - b.mean()),
    Case("Series", FRAME.x, lambda x: x.skew()),
    Case("number of a frame", FRAME, lambda d: d.x.corr(d.y)),
    Case("vector of a frame", FRAME, lambda d: np.polyfit(d.x, d.y, 2)),
    Case("dict of a frame", FRAME, lambda d: {"x": d.x.mean(), "y": d.y.std()}),
    Case("counts", FRAME, lambda d: d.g.value_counts()),
    Case("shares", FRAME, shares),
    Case("means", FRAME, means),
    Case("table", FRAME, lambda d: d.groupby("g").x.agg(["mean", "count"])),
    Case("crosstab", FRAME, lambda d: pd.crosstab(d.g, d.h)),
    Case("shares in groups", FRAME, lambda d: d.groupby("g").h.value_counts(normalize=True)),
    Case("computed key", FRAME, lambda d: d.groupby((d.h * 10).rename("k")).x.mean().reset_index()),
    Case("polars number", POLARS, lambda d: d["x"].mean()),
    Case("polars vector", POLARS, lambda d: [d["x"].mean(), d["y"].mean()]),
    Case("polars counts", POLARS, lambda d: d.group_by("g").len()),
    Case("polars shares", POLARS, lambda d: d["g"].value_counts(normalize=True)),
    Case("polars means", POLARS, lambda d: d.group_by("g").agg(pl.col("x").mean())),
    Case("by", FRAME, lambda d: d.x.mean(), {"by": "h"}, 2),
    Case("shares by", FRAME, shares, {"by": "h"}, 2),
    Case("strata", FRAME, means, {"scheme": fb.Stratified("h")}),
    Case("clusters", FRAME, lambda d: d.x.mean(), CLUSTERS),
    Case("means in clusters", FRAME, means, CLUSTERS),
    Case("shares in clusters", FRAME, shares, CLUSTERS),
    Case("per cluster", FRAME, lambda d: d.groupby("user").x.sum().mean(), CLUSTERS),
    Case("wide", WIDE, lambda d: d.v3.mean() / d.v40.mean()),
    Case("every column", WIDE, lambda d: d.mean()),
    Case("many labels", MANY_LABELS, lambda d: np.polyfit(d.x, d.y, 1)),
    Case("random", FRAME, lambda d: d.x.mean() + np.random.default_rng().normal()),
]


LONG = normal(5000)
INTERVAL_CASES = [
    Case("many rows", LONG, lambda x: x.mean()),
    Case("far quantile", LONG[:100], lambda x: np.quantile(x, [0.001, 0.5, 0.999])),
    Case("constant entry", LONG, lambda x: [1.0, x.mean()]),
    Case("many empty cells", (USER, 1 * (USER == 0)), lambda g, y: g @ y, {"paired": True}),
    Case("many strata", LONG, lambda x: x.mean(), {"scheme": fb.Stratified(np.arange(5000) // 5)}),
    Case(
        "wide and sparse",
        pd.DataFrame(1.0 * (normal(200, 80) > 2.7)),
        lambda d: d.to_numpy().mean(),
        {"whole_rows": True},
    ),
    Case("blocks", LONG, lambda x: x.std(), {"scheme": fb.Stationary()}),
]


def extra_calls(case, n_resamples, procedure=fb.bootstrap, **options):
    """The calls beyond the resamples, for each group."""
    counted = Counted(case.function)
    with quietly():
        procedure(case.data, counted, n_resamples=n_resamples, rng=1, **case.options, **options)
    return len(counted.calls) / case.n_groups - n_resamples


@pytest.mark.parametrize("n_resamples", [20, 200, pytest.param(1000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_learning_leaves_enough_for_the_interval(case, n_resamples):
    budget = n_resamples // 10 + 60
    assert extra_calls(case, n_resamples, method="percentile") <= budget - KEPT_FOR_INTERVAL


@pytest.mark.parametrize("n_resamples", [20, 200])
@pytest.mark.parametrize("case", CASES + INTERVAL_CASES, ids=lambda case: case.name)
def test_the_default_keeps_to_the_budget(case, n_resamples):
    assert extra_calls(case, n_resamples) <= n_resamples // 10 + 60


def test_a_shift_test_of_rare_events_keeps_to_the_budget():
    case = Case("rare", 1.0 * (np.arange(40) < 3), lambda x: x.mean())
    assert extra_calls(case, 99, fb.bootstrap_test, value=0.2) <= 69


def test_a_named_bca_keeps_its_textbook_jackknife():
    x, options = np.exp(normal(300)), {"n_resamples": 200, "rng": 1}
    textbook = fb.bootstrap(x, np.mean, method="BCa", **options).confidence_interval
    named = fb.bootstrap(x, Counted(np.mean), method="BCa", **options).confidence_interval
    later = fb.bootstrap(x, Counted(np.mean), **options).interval(method="BCa")
    assert_allclose([named, later], [textbook, textbook])


def test_a_pooled_test_keeps_to_the_budget():
    case = Case("wide", (WIDE[:30], WIDE[30:]), lambda a, b: a.sum().sum() - b.sum().sum())
    assert extra_calls(case, 20, fb.bootstrap_test, null="pooled", whole_rows=True) <= 62


def test_the_rows_to_omit_are_found_whatever_it_costs():
    frame = WIDE.mask(np.eye(N, 60, dtype=bool))
    counted = Counted(lambda d: d.v3.mean() + d.v20.mean() + d.v50.mean())
    result = fb.bootstrap(frame, counted, n_resamples=20, nan_policy="omit", method="basic", rng=1)
    assert "57 used, 3 omitted" in repr(result)


def test_altered_columns_stay_within_one_range():
    seen = []

    def noisy(d):
        seen.extend(d.y.dropna())
        return d.x.mean() + np.random.default_rng().normal()

    frame = FRAME.assign(y=FRAME.y.mask(G == "b") / 100, z=FRAME.y.mask(G == "d"))
    for function in (noisy, lambda d: seen.extend(d.y.dropna()) or d.y.mean()):
        fb.jackknife(frame, function, nan_policy="omit")
    low, high = frame.y.min(), frame.y.max()
    assert 2 * low - high <= min(seen) < max(seen) <= 2 * high - low


@pytest.mark.parametrize(
    "shift", [0, 1, *(pytest.param(shift, marks=pytest.mark.slow) for shift in (2, 3))]
)
@pytest.mark.parametrize(
    ("function", "fill"),
    [
        (lambda d: d[d.y > -0.2].g.value_counts(normalize=True), 0),
        (lambda d: d[d.h == 1].g.value_counts() / len(d), 0),
        (lambda d: (100 * shares(d)).round(1), 0),
        (lambda d: (100 * shares(d)).round(), 0),
        (lambda d: d.groupby("g").y.sum() / d.y.sum(), 0),
        (lambda d: d.groupby("g").h.sum(), 0),
        (lambda d: d.groupby("g").h.sum() / d.h.sum(), 0),
        (lambda d: d.groupby("g").h.mean(), np.nan),
        (lambda d: d.groupby("g").h.max(), np.nan),
        (lambda d: d.groupby("g").x.sem(), np.nan),
        (lambda d: means(d) - d.x.mean(), np.nan),
        (lambda d: d.groupby(["g", d.user % 3]).x.sum().groupby("g").mean(), np.nan),
        (lambda d: d.g.value_counts().sort_index().cumsum(), np.nan),
        (lambda d: d.user.clip(upper=5).value_counts().head(4), np.nan),
    ],
)
def test_what_an_absent_label_counts_as(function, fill, shift):
    """The trials use other rows if the rows are in another order, and must find the same."""
    frame = FRAME.iloc[np.roll(np.arange(N), 8 * shift)]
    with quietly():
        result = fb.bootstrap(frame, Counted(function), n_resamples=50, rng=2, method="basic")
    labels = function(frame).index
    resamples = (frame.iloc[rows] for rows in fb.indices(N, 50, rng=2))
    expected = [function(d).reindex(labels, fill_value=fill) for d in resamples]
    assert_allclose(result.bootstrap_distribution, np.transpose(expected))


def test_groups_that_have_one_label_each():
    with quietly():
        result = fb.bootstrap(FRAME[G != "d"], Counted(shares), by="g", n_resamples=20, rng=1)
    assert_array_equal(result.statistic, np.eye(3))


def test_workers_agree_on_absent_labels():
    with ThreadPoolExecutor(2) as pool:
        options = {"n_resamples": 50, "rng": 1, "method": "basic"}
        results = [fb.bootstrap(FRAME, Counted(shares), workers=w, **options) for w in (1, pool)]
    assert_array_equal(*(result.bootstrap_distribution for result in results))


@pytest.mark.parametrize("most_values", [0, 9, 50])
def test_the_jackknife_for_a_block_length_is_bounded(most_values):
    n_values = []

    def jackknife(sample, draw):
        n_values.append(draw.n_units)
        return normal(draw.n_units)

    data = read_data([normal(500), normal(333)], False, 0, False)
    assert fb.Stationary().with_estimated_settings(data, jackknife, most_values).length >= 1
    assert most_values / 2 <= sum(n_values) <= most_values
