"""Whatever a function's code names, it may not merge a cluster or a period that is drawn twice."""

from collections import defaultdict
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import OneAtATime, engines, normal, quietly

import fastboot as fb

run = partial(fb.bootstrap, n_resamples=20, rng=1, method="percentile")
N, M = 240, 60
RNG = np.random.default_rng(0)
VISITS = pd.DataFrame({"user": np.arange(N) // 4, "y": RNG.lognormal(size=N)})
VISITS = VISITS.assign(
    **{name: RNG.integers(n, size=N) for name, n in [("a", 4), ("b", 3), ("c", 2)]}
)
USER, Y, SPECIES = VISITS.user.to_numpy(), VISITS.y.to_numpy(), RNG.integers(70, size=N)
ROWS = [(4 * users[:, None] + np.arange(4)).ravel() for users in fb.indices(M, 20, rng=1)]
by_user = partial(run, scheme=fb.Cluster(USER))


def per_user(users, values, summary):
    found = defaultdict(list)
    for user, value in zip(users, values, strict=True):
        found[user].append(value)
    return np.mean([summary(each) for each in found.values()])


@pytest.mark.parametrize("summary", [sum, max, np.median])
def test_a_loop_over_hidden_users_is_refused(summary):
    with pytest.raises(ValueError, match="merge the copies"):
        by_user(np.arange(N), lambda i: per_user(USER[i], Y[i], summary))


@pytest.mark.parametrize("summary", ["sum", "mean"])
@pytest.mark.parametrize("data", [VISITS[["y"]], VISITS.y])
def test_users_that_the_index_fetches_from_outside_are_refused(data, summary):
    with pytest.raises(ValueError, match="merge the copies"):
        by_user(data, lambda d: np.mean(d.groupby(VISITS.user).agg(summary)))


@pytest.mark.parametrize("labels", [USER, USER + 0.5, USER / 7, USER.astype(str)])
def test_a_loop_over_a_column_of_users_sees_copies_apart(labels):
    result = by_user(VISITS.assign(user=labels), lambda d: per_user(d.user, d.y, sum))
    assert_allclose(result.bootstrap_distribution, [4 * Y[rows].mean() for rows in ROWS])


@pytest.mark.parametrize(
    "statistic",
    [
        lambda d: d.groupby(["a", "b", "c"]).y.agg(np.ptp).mean(),
        lambda d: d.groupby([d["a"], d["c"]]).y.agg(np.ptp).diff().sum(),
        lambda d: stats.ttest_1samp(d.y, 0).statistic,
        lambda d: np.abs(np.diff(d.y)).mean(),
        lambda d: d.y.sum() ** 2,
    ],
)
def test_groups_that_span_clusters_keep_their_copies(statistic):
    with quietly():
        result = by_user(VISITS, OneAtATime(statistic))
    assert_allclose(result.bootstrap_distribution, [statistic(VISITS.iloc[rows]) for rows in ROWS])


def test_a_count_of_hidden_species_is_no_merging():
    with quietly():
        result = by_user(np.arange(N), lambda i: len(set(SPECIES[i])))
    assert_allclose(result.bootstrap_distribution, [len(set(SPECIES[rows])) for rows in ROWS])


@pytest.mark.parametrize("kind", [str, int])
def test_new_labels_do_not_make_two_columns_match(kind):
    ids = pd.DataFrame({"new": np.arange(1000, 1020), "old": np.arange(2000, 2020)}).astype(kind)
    with quietly():
        result = run(ids, lambda d: d["new"].isin(d["old"]).mean())
    assert not result.bootstrap_distribution.any()


DATES = pd.date_range("2020-01-01", periods=600)
SALES = pd.DataFrame({"day": np.arange(600) // 5, "date": DATES, "y": np.exp(normal(600))})
SALES["text"] = DATES[SALES.day].strftime("%Y-%m-%d")
in_blocks = partial(run, scheme=fb.Stationary(10))


@engines
@pytest.mark.parametrize(
    ("data", "statistic"),
    [
        (SALES, lambda d: d.groupby("day").y.sum().mean()),
        (SALES, lambda d: d.groupby("day").y.mean().std()),
        (SALES, lambda d: d.groupby("text").y.sum().mean()),
        (SALES, lambda d: d[d.day >= 10].groupby("day").y.sum().mean()),
        (SALES, lambda d: [d.groupby("day").y.sum().mean(), d.y[d.day < 50].mean()]),
        (
            SALES.assign(price=np.linspace(1, 2, 600)),
            lambda d: (d.y / d.price).groupby(d.day).sum().mean(),
        ),
        (
            SALES.assign(phase=np.repeat(["pre", "during", "post"], 200)),
            lambda d: d[d.phase == "post"].groupby("day").y.sum().mean(),
        ),
        (
            (np.datetime64("2000-01") + SALES.day.to_numpy().astype("m8[M]"), SALES.y.to_numpy()),
            lambda month, y: per_user(month, y, sum),
        ),
        *[
            (SALES[["y"]].assign(day=day), lambda d: d.groupby("day").y.sum().mean())
            for day in (
                200 - SALES.day,
                DATES[::-1][SALES.day],
                DATES[SALES.day].strftime("%d/%m/%Y"),
                "d" + SALES.day.astype(str),
                2000 + SALES.day / 12,
                pd.to_timedelta(SALES.day, unit="h"),
            )
        ],
        (SALES, lambda d: d.groupby(d.date.dt.to_period("Q")).y.sum().std()),
        (SALES, lambda d: d.sort_values("date").y.autocorr()),
        (SALES.set_index("date"), lambda d: d.y.resample("ME").sum().std()),
        (
            SALES.set_index("date").y.tz_localize("Asia/Tokyo"),
            lambda y: y.resample("W").sum().mean(),
        ),
        (SALES[["y"]], lambda d: d.y.groupby(d.index // 5).sum().mean()),
        (
            pl.DataFrame(SALES[["day", "y"]].to_dict("list")),
            lambda d: d["y"].sum() / d["day"].n_unique(),
        ),
        ((SALES.day.to_numpy(), SALES.y.to_numpy()), lambda day, y: per_user(day, y, sum)),
    ],
)
def test_blocks_may_not_merge_periods(engine, data, statistic):
    with pytest.raises(ValueError, match="one row for each period"):
        in_blocks(data, engine(statistic), paired=True)


@pytest.mark.parametrize(
    "statistic",
    [
        lambda d: d.y.autocorr(),
        lambda d: d.y.sum(),
        lambda d: stats.linregress(d.day, d.y).slope,
        lambda d: d.y[d.date.dt.day_of_week > 4].mean(),
        lambda d: d.groupby(d.date.dt.month).y.mean().std(),
        lambda d: d.groupby(d.day % 7).y.sum().max(),
        lambda d: d.y[d.date > "2021"].mean() - d.y[d.day < 50].mean(),
        lambda d: (d.y.cumsum().cummax() - (d.y - 2).cumsum()).max(),
        lambda d: (d.y[d.y > 1] * d.y).mean(),
        lambda d: d.y[d.text == "2020-02-01"].sum(),
        lambda d: stats.kendalltau(d.day, d.y).statistic,
        lambda d: stats.spearmanr(d.day, d.y).statistic,
        lambda d: d.y[d.day > d.day.median()].mean(),
    ],
)
@pytest.mark.parametrize("data", [SALES, SALES.set_axis(DATES)])
def test_blocks_allow_trends_seasons_and_lags(data, statistic):
    rows = fb.indices(600, 20, scheme=fb.Stationary(10), rng=1)
    expected = [statistic(SALES.iloc[i].reset_index(drop=True)) for i in rows]
    with quietly():
        assert_allclose(in_blocks(data, statistic).bootstrap_distribution, expected)


def test_a_function_that_fails_without_its_dates_keeps_them():
    daily = SALES.y.set_axis(DATES)
    with quietly():
        result = in_blocks(daily, lambda y: y.groupby(y.index.day_of_week).sum().mean())
    rows = fb.indices(600, 20, scheme=fb.Stationary(10), rng=1)
    assert_allclose(result.bootstrap_distribution, [daily.iloc[i].sum() / 7 for i in rows])


def test_the_months_of_one_year_are_periods_and_not_seasons():
    with pytest.raises(ValueError, match="one row for each period"):
        in_blocks(SALES[:366], lambda d: d.groupby(d.date.dt.month).y.sum().mean())
