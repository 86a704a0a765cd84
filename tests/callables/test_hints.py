"""Callables whose trial calls alone would mislead."""

import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline
from support import normal

import fastboot as fb

M = 24
USER = np.repeat(np.arange(M), 1 + np.arange(M) % 4)
V = np.exp(normal(len(USER)))
TOTALS = np.bincount(USER, V)
EVENTS = pd.DataFrame({"user": USER, "v": V, "school": USER // 4, "room": USER % 4})
K = {"n_resamples": 30, "rng": 1, "method": "percentile"}
DRAWN = list(fb.indices(M, 30, rng=1))


def by_user(data, statistic):
    return fb.bootstrap(data, statistic, scheme=fb.Cluster(USER), **K).bootstrap_distribution


@pytest.mark.parametrize("test", [stats.pearsonr, stats.ttest_rel, stats.linregress])
def test_scipys_results_give_their_fields(test):
    y = normal(len(V), seed=3)
    found = fb.bootstrap((V, y), lambda a, b: test(a, b), paired=True, **K)
    assert_allclose(found.statistic, tuple(test(V, y)))


def test_copies_of_a_cluster_stay_in_one_fold():
    def leaked(d):
        folds = GroupKFold(3).split(d, groups=d.user)
        return sum(len(set(d.v.iloc[a]) & set(d.v.iloc[b])) for a, b in folds)

    with warnings.catch_warnings(action="ignore"):  # the distribution is a single value
        assert not by_user(EVENTS, leaked).any()


@pytest.mark.parametrize(
    ("data", "statistic"),
    [
        (EVENTS[["school", "room", "v"]], lambda d: d.groupby(["school", "room"]).v.sum().mean()),
        (EVENTS[["school", "room", "v"]], lambda d: d.groupby(["school", "room"]).v.mean().mean()),
        (np.arange(len(V)), lambda i: EVENTS.iloc[i].groupby("user").v.sum().mean()),
        (EVENTS, lambda d: (d[d.user != 3].groupby("user").v.sum() > 3).mean()),
        (EVENTS, lambda d: d[d.user.isin([1, 2, 5])].user.nunique() / d.user.nunique()),
    ],
)
def test_merging_that_cannot_be_undone_is_refused(data, statistic):
    with pytest.raises(ValueError, match="merge the copies"):
        by_user(data, statistic)


def test_a_splitter_does_not_excuse_merging():
    def both(d):
        return d.groupby("user").v.sum().mean() + 0 * GroupKFold(3).get_n_splits()

    with pytest.raises(ValueError, match="merge the copies"):
        by_user(EVENTS, both)


class Settings(dict):
    def __getattr__(self, name):
        return object.__getattribute__(self, name) if name == "__wrapped__" else self[name]


SETTINGS = Settings(power=2)
SPECIES = EVENTS.assign(species=np.arange(len(V)) % 40)


@pytest.mark.parametrize(
    "statistic",
    [
        lambda d: d.species.nunique(),
        lambda d: (d.v * d.user.map(EVENTS.groupby("user").v.max())).mean(),
        lambda d: ((d.v - d.groupby("user").v.transform("mean")) ** 2 * d.user).mean(),
        lambda d: np.sort(d.v**SETTINGS.power)[3:].mean(),
    ],
)
@pytest.mark.filterwarnings("ignore:The replicates do not surround")
def test_grouping_that_copies_do_not_harm(statistic):
    rows = [np.concatenate([np.flatnonzero(user == USER) for user in each]) for each in DRAWN]
    assert_allclose(by_user(SPECIES, statistic), [statistic(SPECIES.iloc[each]) for each in rows])


def test_a_maximum_is_no_key():
    def table(d):
        return d.groupby("g").agg(top=("s", "max"), mean=("s", "mean")).reset_index(drop=True)

    g = np.arange(90) % 3
    data = pd.DataFrame({"g": g, "s": np.arange(90) // 3 % 2 + 2 * g})
    with warnings.catch_warnings(action="ignore"):  # the maxima never vary
        assert_allclose(fb.bootstrap(data, table, **K).statistic, table(data))


def test_the_range_of_a_clusters_own_value():
    found = by_user(EVENTS, lambda d: np.ptp(d.user.to_numpy() ** 2))
    assert_allclose(found, [np.ptp(rows**2) for rows in DRAWN])


def test_undrawn_categories_are_no_clusters():
    data = EVENTS.astype({"user": "category"})
    found = by_user(data, lambda d: d.groupby("user", observed=False).v.sum().median())
    assert_allclose(found, [np.median(TOTALS[rows]) for rows in DRAWN])


def test_a_value_that_is_0_but_for_rounding():
    found = by_user(EVENTS, lambda d: (d.groupby("user").v.sum() - TOTALS.mean()).mean())
    assert_allclose(found, [TOTALS[rows].mean() - TOTALS.mean() for rows in DRAWN])


RARE = pd.DataFrame({"k": np.repeat([0, 1, 2], [20, 2, 18]), "v": normal(40)})
ROWS = list(fb.indices(40, 30, rng=1))
COUNTS = np.transpose([np.bincount(RARE.k[rows], minlength=3) for rows in ROWS])


@pytest.mark.parametrize(
    ("data", "statistic", "expected"),
    [
        (RARE, lambda d: d.k.value_counts(normalize=True).round(2), (COUNTS / 40).round(2)),
        (RARE, lambda d: d.groupby((d.k * 10).rename("tens")).size().reset_index(), COUNTS),
        (pl.from_pandas(RARE), lambda d: d.group_by(tens=pl.col("k") * 10).len(), COUNTS),
    ],
)
def test_rounded_shares_and_worked_out_keys(data, statistic, expected):
    assert not COUNTS.all()
    found = fb.bootstrap(data, statistic, **K)
    order = np.argsort(found.to_frame()["name"].to_numpy().astype(int))
    assert_allclose(found.bootstrap_distribution[order], expected)


PLANS = EVENTS.assign(
    plan=np.where(USER == M - 1, "team", "free"), day=np.arange(len(V)) % 2, arm=USER // 12
)


@pytest.mark.parametrize("by", [None, "arm"])
@pytest.mark.parametrize(
    ("statistic", "absent"),
    [
        (lambda d: d.groupby(["plan", "user"]).v.sum().groupby("plan").mean(), np.nan),
        (lambda d: d.groupby(["plan", "day"]).v.sum().groupby("plan").mean(), np.nan),
        (lambda d: d.groupby("plan").v.sum(), 0),
        (lambda d: d.groupby("plan").v.sum().round(2), 0),
        (lambda d: d.v.astype("float32").groupby(d.plan).sum(), 0),
        (lambda d: d.groupby("plan").day.nunique(), 0),
        (lambda d: d.groupby("plan").user.nunique(), 0),
    ],
)
def test_a_mean_of_totals_is_no_total(statistic, absent, by):
    with warnings.catch_warnings(action="ignore"):  # of undefined replicates
        found = fb.bootstrap(PLANS, statistic, scheme=fb.Cluster("user"), by=by, **K)
    team = (found[1] if by else found)["team"].bootstrap_distribution
    lacking = team[~(team > 0)]
    assert len(lacking)
    assert_allclose(lacking, absent)
    if by:
        assert_allclose(found[0]["team"].statistic, absent)


def test_dropping_duplicates_keeps_copies():
    found = by_user(EVENTS, lambda d: d.drop_duplicates().v.sum())
    assert_allclose(found, [TOTALS[rows].sum() for rows in DRAWN])


def test_noise_hides_no_column():
    data = pd.DataFrame({"v": 100 * V, "w": np.where(USER % 2, np.nan, V / 100)})
    found = fb.jackknife(data, lambda d: d.sample(9).sum(axis=1).mean(), nan_policy="omit")
    assert f"{data.w.count()} used" in str(found)


def test_trial_calls_in_threads_leave_warnings_on():
    before, interval = list(warnings.filters), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: by_user(EVENTS, lambda d: np.sort(d.v)[5:].mean()), range(8)))
    finally:
        sys.setswitchinterval(interval)
    assert warnings.filters == before


X = normal(120).reshape(60, 2)
Y = (X[:, 0] + normal(60, seed=2) > 0).astype(int)


@pytest.mark.parametrize("nan_policy", ["omit", "raise"])
@pytest.mark.parametrize("column", ["x", 0, -2])
def test_gaps_in_a_column_that_a_pipeline_drops(column, nan_policy):
    frame = pd.DataFrame({"x": X[:, 0], "notes": np.where(Y, np.nan, 1)})
    frame.loc[3, "x"] = np.nan if nan_policy == "omit" else 0
    model = make_pipeline(make_column_transformer(("passthrough", [column])), LinearRegression())
    options = {"n_resamples": 5, "rng": 1, "nan_policy": nan_policy}
    found = fb.prediction_error(model, frame, X[:, 1], **options)
    alone = fb.prediction_error(LinearRegression(), frame[["x"]], X[:, 1], **options)
    assert found.error == pytest.approx(alone.error)
