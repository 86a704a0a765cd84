"""A cluster or row that is drawn twice is two, even to a function that groups by its label."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support import OneAtATime, normal

import fastboot as fb

M = 20
USER = np.repeat(np.arange(M), 1 + np.arange(M) % 4)
N = len(USER)
SPEND = np.exp(normal(N))
TOTALS = np.bincount(USER, SPEND)
WEIGHTS = dict(enumerate(1 + np.arange(M) % 3))
FRAME = pd.DataFrame({"user": USER, "spend": SPEND, "arm": USER % 2})
K = {"n_resamples": 15, "rng": 1, "method": "percentile"}
DRAWN = list(fb.indices(M, 15, rng=1))


def per_user(d):
    return d.groupby("user", observed=True).spend.sum().mean()


def replicates(data, statistic, labels="user", **options):
    scheme = fb.Cluster(labels)
    return fb.bootstrap(data, statistic, scheme=scheme, **K | options).bootstrap_distribution


NAMED = np.array([f"u{i}" for i in USER])
SPELLINGS = {
    "groupby": (FRAME, per_user),
    "nunique": (FRAME, lambda d: d.spend.sum() / d.user.nunique()),
    "a set": (FRAME, lambda d: d.spend.sum() / len(set(d.user))),
    "text": (FRAME.assign(user=NAMED), lambda d: d.spend.sum() / d.user.str.upper().nunique()),
    "categories": (
        FRAME.assign(user=pd.Categorical(NAMED)),
        lambda d: d.groupby("user", observed=False).spend.sum().mean(),
    ),
    "floats": (FRAME.assign(user=USER * 1.0), per_user),
    "days": (
        FRAME.assign(user=pd.to_datetime(USER, unit="D")),
        lambda d: d.groupby(d.user.dt.date).spend.sum().mean(),
    ),
    "another column": (FRAME.assign(mail=NAMED), lambda d: d.spend.sum() / d.mail.nunique()),
    "the index": (FRAME.set_index("user"), per_user),
    "a level": (FRAME.set_index(["arm", "user"]), per_user),
    "polars": (
        pl.from_pandas(FRAME),
        lambda d: d.group_by("user").agg(pl.sum("spend"))["spend"].mean(),
    ),
    "polars text": (
        pl.DataFrame({"user": NAMED, "spend": SPEND}),
        lambda d: d["spend"].sum() / d["user"].n_unique(),
    ),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_copies_are_apart(name):
    assert_allclose(replicates(*SPELLINGS[name]), [TOTALS[i].mean() for i in DRAWN])


@pytest.mark.parametrize("users", [USER, NAMED])
def test_arrays_of_labels(users):
    found = replicates((users, SPEND), lambda u, x: x.sum() / len(np.unique(u)), users, paired=True)
    assert_allclose(found, [TOTALS[i].mean() for i in DRAWN])


def test_a_column_of_a_matrix():
    def statistic(m):
        return m[:, 1].sum() / len(np.unique(m[:, 0]))

    found = replicates(np.c_[USER, SPEND], statistic, USER, whole_rows=True)
    assert_allclose(found, [TOTALS[i].mean() for i in DRAWN])


def test_labels_within_clusters():
    frame = FRAME.assign(visit=USER * 10 + np.arange(N) % 2)
    visits = frame.groupby("user").visit.nunique().to_numpy()
    assert_allclose(
        replicates(frame, lambda d: d.visit.nunique()), [visits[i].sum() for i in DRAWN]
    )


def test_labels_across_clusters_stay():
    found = replicates(FRAME, lambda d: d.groupby("arm").spend.sum().max())
    assert_allclose(found, [np.bincount(i % 2, TOTALS[i]).max() for i in DRAWN])


@pytest.mark.parametrize(
    "weighted",
    [
        lambda d: (d.spend * d.user.map(WEIGHTS)).sum(),
        lambda d: (d.spend * (1 + d.user % 3)).sum(),
        lambda d: d.assign(v=d.spend * d.user.map(WEIGHTS)).groupby("arm").v.sum().sum(),
    ],
)
def test_a_label_that_is_looked_up_stays(weighted):
    expected = [(TOTALS * (1 + np.arange(M) % 3))[i].sum() for i in DRAWN]
    assert_allclose(replicates(FRAME, OneAtATime(weighted)), expected)
    both = replicates(FRAME, {"weighted": weighted, "per user": per_user})
    assert_allclose(both, [expected, [TOTALS[i].mean() for i in DRAWN]])


@pytest.mark.parametrize(
    "statistic",
    [
        lambda d: (d.spend * d.user.map(WEIGHTS)).sum() / d.user.nunique(),
        lambda d: d[d.user > 2].groupby("user").spend.mean().mean(),
        lambda d: d[d.user > 2].groupby("user").spend.sum().median(),
    ],
)
def test_looking_up_and_grouping_by_one_label_is_refused(statistic):
    with pytest.raises(ValueError, match="into a column"):
        replicates(FRAME, statistic)


@settings(max_examples=10)
@given(st.permutations(range(M)), st.sampled_from([int, str, float]))
def test_renaming_clusters_changes_nothing(names, kind):
    renamed = FRAME.assign(user=[kind(7 * names[each]) for each in USER])
    assert_allclose(replicates(renamed, per_user), replicates(FRAME, per_user), rtol=1e-13)


def test_strata_and_the_jackknife():
    users = pd.DataFrame({"total": TOTALS, "arm": np.arange(M) % 2})
    for procedure, options in ((fb.jackknife, {}), (fb.bootstrap, K | {"method": "BCa"})):
        ours = procedure(FRAME, per_user, scheme=fb.Cluster("user", "arm"), **options)
        theirs = procedure(
            users, lambda d: d.total.mean(), scheme=fb.Cluster(range(M), "arm"), **options
        )
        assert_allclose(ours.confidence_interval, theirs.confidence_interval)


def test_two_samples_of_clusters():
    arms = FRAME[FRAME.arm == 0], FRAME[FRAME.arm == 1]
    found = replicates(arms, lambda a, b: per_user(a) - per_user(b))
    drawn = fb.indices([M // 2] * 2, 15, rng=1)
    assert_allclose(found, [TOTALS[::2][i].mean() - TOTALS[1::2][j].mean() for i, j in drawn])


def test_a_row_drawn_twice_is_two_rows():
    users = pd.DataFrame({"user": [f"u{i}" for i in range(M)], "spend": TOTALS})
    found = fb.bootstrap(users, per_user, **K).bootstrap_distribution
    assert_allclose(found, [TOTALS[i].mean() for i in DRAWN])


def test_pandas_does_not_align_copies_with_each_other():
    def statistic(d):
        return (d.spend[d.arm == 1] * d.arm).sum()

    found = fb.bootstrap(FRAME, statistic, **K).bootstrap_distribution
    assert_allclose(found, [(SPEND * (USER % 2))[i].sum() for i in fb.indices(N, 15, rng=1)])


def test_an_index_that_is_looked_up_stays():
    found = fb.bootstrap(FRAME, lambda d: SPEND[d.index].mean(), **K).bootstrap_distribution
    assert_allclose(found, [SPEND[i].mean() for i in fb.indices(N, 15, rng=1)])


def test_pandas_does_not_undo_a_re_pairing():
    options = {"permutation_type": "pairings", "n_resamples": 15, "rng": 1}
    ours = fb.permutation_test((FRAME, FRAME), lambda a, b: a.spend.corr(b.spend), **options)
    theirs = fb.permutation_test((SPEND, SPEND), fb.stat.pearson, **options)
    assert_allclose(ours.null_distribution, theirs.null_distribution)


def test_a_measurement_is_not_taken_for_a_label():
    a = pd.DataFrame({"score": np.arange(M)})
    found = fb.bootstrap((a, a), OneAtATime(lambda a, b: a.score.mean() - b.score.mean()), **K)
    assert_allclose(
        found.bootstrap_distribution,
        [i.mean() - j.mean() for i, j in fb.indices([M, M], 15, rng=1)],
    )


def test_distinct_values_of_an_array_are_those_of_the_resample():
    found = fb.bootstrap(np.arange(M), lambda i: len(set(i)), **K).bootstrap_distribution
    assert found.tolist() == [len(set(i)) for i in DRAWN]


def test_two_kinds_of_cluster_are_not_to_be_zipped():
    with pytest.raises(ValueError, match="a list of arrays") as caught:
        replicates(FRAME, per_user, np.c_[USER, USER % 2])
    assert "zip" not in str(caught.value)


def test_users_totals_by_arm_compile():
    users = np.arange(200) // 4
    frame = pd.DataFrame({"user": users, "arm": users % 2, "spend": np.cos(np.arange(200.0))})

    def per_arm(d):
        return d.groupby(["arm", "user"]).spend.sum().groupby("arm").mean()

    def by_hand(d):
        return 4 * d.groupby("arm").spend.mean()

    options = {"scheme": fb.Cluster("user", strata="arm"), "n_resamples": 99, "rng": 0}
    found = fb.bootstrap(frame, per_arm, **options)
    assert found.engine == "native"
    for other in (OneAtATime(per_arm), by_hand):
        expected = fb.bootstrap(frame, other, **options)
        np.testing.assert_allclose(found.bootstrap_distribution, expected.bootstrap_distribution)
