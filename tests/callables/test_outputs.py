"""Labelled values that a statistic returns are matched by label, and picked by label."""

import pickle
from collections import Counter, namedtuple

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from support import normal, quietly

import fastboot as fb

N = 40
G = np.array(["a"] * 19 + ["b"] * 2 + ["c"] * 19)
X = 5 + normal(N)
FRAME = pd.DataFrame({"g": G, "x": X, "h": np.arange(N) % 2})
K = {"n_resamples": 40, "rng": 1}
ROWS = list(fb.indices(N, 40, rng=1))
Pair = namedtuple("Pair", "mean total")


def by_hand(value, absent, resamples=ROWS):
    """`value(rows of the group, rows of the resample)` for each group and resample."""
    return [[value(i[G[i] == g], i) if g in G[i] else absent for i in resamples] for g in "abc"]


def share(own, every):
    return len(own) / len(every)


def count(own, every):
    return len(own)


def mean(own, every):
    return X[own].mean()


def test_some_of_the_resamples_lack_a_group():
    assert 0 < sum("b" not in G[i] for i in ROWS) < len(ROWS)


CASES = {
    "shares": (lambda d: d.g.value_counts(normalize=True), share, 0),
    "per cents": (lambda d: d.groupby("g").size() / len(d) * 100, lambda *r: 100 * share(*r), 0),
    "counts": (lambda d: d.g.value_counts(), count, 0),
    "Counter": (lambda d: Counter(d.g), count, 0),
    "totals": (lambda d: d.groupby("g").x.sum(), lambda own, _: X[own].sum(), 0),
    "shares of a total": (
        lambda d: d.groupby("g").x.sum() / d.x.sum(),
        lambda own, every: X[own].sum() / X[every].sum(),
        0,
    ),
    "means": (lambda d: d.groupby("g").x.mean(), mean, np.nan),
    "unsorted": (lambda d: d.groupby("g", sort=False).x.mean(), mean, np.nan),
    "as a column": (lambda d: d.groupby("g", as_index=False).x.mean(), mean, np.nan),
    "a dict": (lambda d: {g: own.x.mean() for g, own in d.groupby("g")}, mean, np.nan),
    "against the whole": (
        lambda d: d.groupby("g").x.mean() / d.x.mean(),
        lambda own, every: X[own].mean() / X[every].mean(),
        np.nan,
    ),
    "polars means": (lambda d: d.group_by("g").agg(pl.col("x").mean()), mean, np.nan),
    "polars shares": (lambda d: d["g"].value_counts(normalize=True), share, 0),
    "polars counts": (lambda d: d.group_by("g").len(), count, 0),
}


@pytest.mark.parametrize("name", CASES)
def test_an_absent_label_is_undefined_or_counts_nothing(name):
    statistic, value, absent = CASES[name]
    data = pl.from_pandas(FRAME) if name.startswith("polars") else FRAME
    with quietly():
        result = fb.bootstrap(data, statistic, method="percentile", **K)
    found = [result[g].bootstrap_distribution for g in "abc"]
    assert_allclose(found, by_hand(value, absent))


def test_a_share_within_a_group_is_undefined_without_the_group():
    with quietly():
        result = fb.bootstrap(
            FRAME, lambda d: d.groupby("g").h.value_counts(normalize=True), method="basic", **K
        )
    expected = by_hand(lambda own, _: np.mean(own % 2), np.nan)[1]
    assert {0, 1} < set(expected)
    assert_allclose(result["b", 1].bootstrap_distribution, expected)


def test_jackknife_values_are_matched_by_label():
    frame = FRAME.iloc[:20]  # with a single row of b
    result = fb.jackknife(frame, lambda d: d.g.value_counts())
    assert result["b"].values.tolist() == [1] * 19 + [0]


def test_a_permutation_test_matches_labels():
    def gap(a, b):
        return (a.groupby("h").x.mean() - b.groupby("h").x.mean()).sort_values()

    def by_position(a, b):
        return [a.x[a.h == h].mean() - b.x[b.h == h].mean() for h in (0, 1)]

    ours, theirs = (
        fb.permutation_test((FRAME[:20], FRAME[20:]), f, **K) for f in (gap, by_position)
    )
    for h in (0, 1):
        assert_allclose(ours[h].null_distribution, theirs.null_distribution[:, h])
        assert ours[h].pvalue == theirs.pvalue[h]


@settings(max_examples=10)
@given(st.randoms(use_true_random=True))
def test_shuffling_a_returned_series_changes_nothing(random):
    def shuffled(d):
        means = d.groupby("g").x.mean()
        return means.iloc[random.sample(range(len(means)), len(means))]

    with quietly():
        ours, theirs = (
            fb.bootstrap(FRAME[10:30], f, n_resamples=15, rng=1).to_frame().set_index("name")
            for f in (shuffled, lambda d: d.groupby("g").x.mean())
        )
    pd.testing.assert_frame_equal(ours.sort_index(), theirs)


@pytest.mark.parametrize(
    "statistic",
    [
        lambda x: Pair(x.mean(), x.sum()),
        lambda x: {"total": x.sum(), "mean": x.mean()},
        lambda x, axis: Pair(x.mean(axis), x.sum(axis)),
        lambda x, axis: {"mean": x.mean(axis), "total": x.sum(axis)},
        {"mean": np.mean, "total": np.sum},
    ],
)
@pytest.mark.parametrize("data", [X, np.c_[X, -X]], ids=["one column", "two"])
def test_dicts_and_named_tuples_in_every_procedure(statistic, data):
    normal_draws = lambda size: np.random.default_rng(0).normal(size=size)  # noqa: E731
    for procedure, field in [
        (lambda f: fb.bootstrap((data,), f, **K), "confidence_interval"),
        (lambda f: fb.bootstrap((data,), f, method="studentized", **K), "statistic"),
        (lambda f: fb.bootstrap((data,), f, scheme=fb.Parametric(stats.norm), **K), "bias"),
        (lambda f: fb.jackknife((data,), f), "values"),
        (
            lambda f: fb.permutation_test((data,), f, permutation_type="samples", **K),
            "null_distribution",
        ),
        (lambda f: fb.monte_carlo_test(data - 5, normal_draws, f, n_resamples=40), "pvalue"),
    ]:
        ours, theirs = procedure(statistic)["total"], procedure(np.sum)
        assert_allclose(getattr(ours, field), getattr(theirs, field), atol=1e-9)


def test_a_frame_keeps_both_of_its_axes():
    with quietly():
        result = fb.bootstrap(FRAME, lambda d: pd.crosstab(d.g, d.h), method="percentile", **K)
    assert result.statistic.tolist() == [[10, 9], [1, 1], [9, 10]]
    assert list(result.to_frame()["name"][:2]) == ["a[0]", "a[1]"]
    assert result[1].statistic.tolist() == [9, 1, 10]
    assert result["b", 1].bootstrap_distribution.tolist() == [np.sum(i == 19) for i in ROWS]


def test_entries_may_differ_in_shape():
    statistics = {"mean": lambda d: d.x.mean(), "n": lambda d: d.g.value_counts().sort_index()}
    result = fb.bootstrap(FRAME, statistics, **K)
    assert list(result.to_frame()["name"]) == ["mean", ("n", "a"), ("n", "b"), ("n", "c")]
    assert_allclose(result["n"].bootstrap_distribution, by_hand(count, 0))
    assert result["n"]["b"].statistic == result["n", "b"].statistic == 2
    assert "n, b" in repr(result)


def test_a_missing_label_is_a_label():
    frame = pd.DataFrame({"g": np.where(G == "b", np.nan, 1.5)})
    result = fb.bootstrap(frame, lambda d: d.g.value_counts(dropna=False), **K)
    assert_array_equal(result[np.nan].bootstrap_distribution, by_hand(count, 0)[1])


def test_numbers_that_group_a_polars_frame_are_labels():
    frame = pl.DataFrame({"k": np.unique(G, return_inverse=True)[1] * 10, "x": X})
    with quietly():
        result = fb.bootstrap(frame, lambda d: d.group_by("k").agg(pl.col("x").mean()), **K)
    assert result.to_frame()["name"].to_list() == [0, 10, 20]
    assert_allclose(result.bootstrap_distribution, by_hand(mean, np.nan))


def test_groups_share_their_labels():
    frame = pd.DataFrame({"s": ["u"] * 12 + ["v"] * 12, "g": [*"bc" * 6, *"ab" * 6], "x": X[:24]})
    options = {"by": "s", "scheme": fb.Stratified("g"), **K}
    table = fb.bootstrap(frame, lambda d: d.groupby("g").x.mean(), **options).to_frame()
    assert list(table["name"]) == list("abcabc")
    found = table.dropna(subset="statistic").set_index(["s", "name"]).statistic.to_dict()
    assert found == pytest.approx(frame.groupby(["s", "g"]).x.mean().to_dict())
    with pytest.warns(RuntimeWarning, match="single point"):  # for the label that a group lacks
        shares = fb.bootstrap(frame, lambda d: d.g.value_counts(normalize=True), by="s", **K)
    assert [shares[g].statistic.tolist() for g in "abc"] == [[0, 0.5], [0.5, 0.5], [0.5, 0]]


@pytest.mark.parametrize(
    ("data", "statistic"),
    [
        (pl.from_pandas(FRAME), lambda d: d.group_by("h").agg(pl.col("x").mean())["x"]),
        (pl.from_pandas(FRAME), lambda d: d.group_by("g", maintain_order=True).len()["len"]),
        (FRAME[:21], lambda d: d.groupby("g", sort=False).x.mean().to_numpy()),
        (FRAME, lambda d: [d.x[d.h == h].mean() for h in d.h.unique()]),
        (G[:21], lambda x: list(Counter(x).values())),
    ],
)
def test_values_in_the_order_of_the_rows_are_refused(data, statistic):
    with pytest.raises(ValueError, match="sort by the labels"):
        fb.bootstrap(data, statistic, **K)


def test_sorted_values_and_values_by_position_are_kept():
    def means(d):
        return d.group_by("h").agg(pl.col("x").mean()).sort("h")["x"]

    assert_allclose(
        fb.bootstrap(pl.from_pandas(FRAME), means, **K).statistic, [X[::2].mean(), X[1::2].mean()]
    )
    assert_array_equal(fb.jackknife(X, lambda x: [x[0], x[-1]]).statistic, X[[0, -1]])


@pytest.mark.parametrize(
    ("statistic", "message"),
    [
        (lambda d: d.groupby(pd.qcut(d.x, 4), observed=True).h.mean(), "to_numpy"),
        (lambda d: d.x.nlargest(3), "to_numpy"),
        (lambda d: d.groupby("g").x.mean().to_numpy(), "one shape"),
        (lambda d: d.groupby("g").x.mean().reset_index()["x"], "one shape"),
    ],
)
def test_labels_that_cannot_be_matched_are_refused(statistic, message):
    with pytest.raises(ValueError, match=message):
        fb.bootstrap(FRAME, statistic, **K)


def test_a_guard_may_give_up_with_one_nan():
    def guarded(d):
        return {"b": d.x[d.g == "b"].mean(), "all": d.x.mean()} if "b" in set(d.g) else np.nan

    with pytest.warns(RuntimeWarning, match="undefined"):
        result = fb.bootstrap(FRAME, guarded, **K)
    assert_allclose(result["b"].bootstrap_distribution, by_hand(mean, np.nan)[1])


def test_an_entry_is_a_result_of_its_own():
    frame = FRAME.drop(columns="g").assign(y=X**2)
    result = fb.bootstrap(frame, {"mean": np.mean, "sd": np.std}, by="h", **K)
    entry = pickle.loads(pickle.dumps(result[1]["sd"]["y"]))
    assert entry.statistic == result[1, "sd", "y"].statistic == result["y"]["sd"][1].statistic
    assert entry.statistic == pytest.approx(np.std(X[1::2] ** 2))
    assert entry.interval(method="basic").low == result.interval(method="basic").low[1, 1, 1]
    assert "Rows: 20 used." in repr(entry)
    assert result["sd"].to_frame()[["h", "name"]].values.tolist()[:2] == [[0, "x"], [0, "y"]]
    with pytest.raises(KeyError, match="'mean', 'sd'"):
        result["median"]


def test_a_coefficient_is_picked_by_name():
    for scheme in (None, fb.Wild()):
        fit = fb.regression(FRAME[["x", "h"]], "x", scheme=scheme, **K)
        assert fit["h"].to_frame().values.tolist() == fit.to_frame().values.tolist()[1:]


def test_durations_become_seconds():
    a, b = ((1000 * each).astype("m8[s]") for each in (X[:20], X[20:]))
    ours, theirs = (
        fb.permutation_test(data, lambda a, b: a.max() - b.max(), **K)
        for data in ((a, b), (a.astype(int), b.astype(int)))
    )
    assert (ours.statistic, ours.pvalue) == (theirs.statistic, theirs.pvalue)
    assert "Durations are in seconds." in repr(ours)
    frame = pd.DataFrame({"t": a})
    assert fb.bootstrap(frame, lambda d: d.t.sum(), **K).statistic == a.astype(int).sum()
