"""Statistics that compare the rows with another statistic of the same resample."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support import OneAtATime, normal, quietly

import fastboot as fb

N, B = 40, 60
X, Y = normal(2, N)
WHOLE = np.repeat(np.arange(5), N // 5)  # its mean and median are among its values
LABELS = np.arange(N) ** 2 % 23
K = {"n_resamples": B, "rng": 1, "method": "percentile"}
CLOSE = {"rtol": 1e-11, "atol": 1e-12}

STATISTICS = {
    "above the mean": lambda x: x[x > x.mean()].mean(),
    "up to the mean": lambda x: x[x <= x.mean()].sum(),
    "below the median": lambda x: x[x < np.median(x)].sum(),
    "shortfall": lambda x: x[x >= np.quantile(x, 0.75)].mean(),
    "threshold first": lambda x: (x.mean() < x).mean(),
    "count": lambda x: (x >= np.median(x)).sum(),
    "size": lambda x: x[x > x.mean() + x.std()].size,
    "two cuts": lambda x: x[x >= x.mean()].mean() - x[x <= x.mean()].mean(),
}
SCHEMES = {
    "cluster": fb.Cluster(LABELS),
    "stratified": fb.Stratified(np.arange(N) % 3),
    "moving": fb.MovingBlock(3),
    "circular": fb.CircularBlock(3),
    "stationary": fb.Stationary(3),
}
statistics = pytest.mark.parametrize("statistic", STATISTICS.values(), ids=list(STATISTICS))
schemes = pytest.mark.parametrize("scheme", SCHEMES.values(), ids=list(SCHEMES))


def engine_once_checked(samples, statistic, scheme=None):
    with quietly():
        result = fb.bootstrap(samples, statistic, paired=True, scheme=scheme, **K)
        drawn = fb.indices(len(samples[0]), B, scheme=scheme, rng=1)
        expected = [statistic(*(x[rows] for x in samples)) for rows in drawn]
        assert_allclose(result.statistic, statistic(*samples), **CLOSE)
    assert_allclose(result.bootstrap_distribution, expected, **CLOSE)
    return result.engine


@statistics
@pytest.mark.parametrize("x", [X, WHOLE], ids=["floats", "ties"])
def test_replicates(statistic, x):
    assert engine_once_checked((x,), statistic) == "native"


@schemes
@pytest.mark.parametrize("name", ["two cuts", "shortfall"])
@pytest.mark.parametrize("x", [X, WHOLE], ids=["floats", "ties"])
def test_schemes(x, name, scheme):
    assert engine_once_checked((x,), STATISTICS[name], scheme) == "native"


@statistics
def test_ties_that_rounding_decides(statistic):
    engine_once_checked((WHOLE / 10,), statistic)


@schemes
def test_one_column_picks_from_another(scheme):
    assert engine_once_checked((X, Y), lambda x, y: y[x > x.mean()].mean(), scheme) == "native"


def test_no_row_passes():
    x = np.array([0, 0, 0, 1])
    assert any(np.ptp(x[rows]) == 0 for rows in fb.indices(4, B, rng=1))
    assert engine_once_checked((x,), STATISTICS["above the mean"]) == "native"


@pytest.mark.parametrize(
    ("x", "statistic"),
    [
        (X, lambda x: x[x > x.mean()].std()),
        (np.r_[X, np.nan], lambda x: x[x > np.nanmean(x)].mean()),
        (np.r_[X, np.inf], lambda x: x[x < np.median(x)].mean()),
    ],
    ids=["spread", "missing", "infinite"],
)
def test_what_may_be_called_is_still_right(x, statistic):
    engine_once_checked((x,), statistic)


@statistics
@pytest.mark.parametrize("x", [X, WHOLE], ids=["floats", "ties"])
@pytest.mark.parametrize("scheme", [None, SCHEMES["cluster"]], ids=["rows", "clusters"])
def test_jackknife(statistic, x, scheme):
    units = np.arange(N) if scheme is None else LABELS
    left = [statistic(x[units != unit]) for unit in np.unique(units)]
    with quietly():
        result = fb.jackknife(x, statistic, scheme=scheme)
    assert result.engine == "native"
    assert_allclose(result.standard_error, np.sqrt((len(left) - 1) * np.var(left)), **CLOSE)
    assert_allclose(result.bias, (len(left) - 1) * (np.mean(left) - statistic(x)), **CLOSE)


@pytest.mark.parametrize("x", [X, WHOLE], ids=["floats", "ties"])
def test_bca(x):
    statistic = STATISTICS["above the mean"]
    ours, called = (
        fb.bootstrap(x, each, n_resamples=499, rng=1, method="BCa")
        for each in (statistic, OneAtATime(statistic))
    )
    assert (ours.engine, called.engine) == ("native", "python")
    assert_allclose(ours.confidence_interval, called.confidence_interval, **CLOSE)


PERMUTED = {
    "own thresholds": lambda x, y: x[x > x.mean()].mean() - y[y > y.mean()].mean(),
    "the other's threshold": lambda x, y: (x >= np.median(y)).mean(),
    "the other's rows": lambda x, y: y[x > x.mean()].mean(),
}


@pytest.mark.parametrize("data", [(X, Y), (WHOLE, LABELS % 5)], ids=["floats", "ties"])
@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("independent", "own thresholds"),
        ("independent", "the other's threshold"),
        ("samples", "own thresholds"),
        ("samples", "the other's threshold"),
        ("samples", "the other's rows"),
        ("pairings", "the other's rows"),
    ],
)
def test_permutations(data, kind, name):
    ours, called = (
        fb.permutation_test(data, each, permutation_type=kind, n_resamples=B, rng=1)
        for each in (PERMUTED[name], OneAtATime(PERMUTED[name]))
    )
    assert_allclose(ours.null_distribution, called.null_distribution, **CLOSE)
    assert ours.pvalue == called.pvalue
    assert called.engine == "python"
    assert ours.engine == "native" or kind == "pairings"  # no cut compiles across a re-pairing


@settings(max_examples=20)
@given(
    st.lists(st.integers(-4, 4), min_size=3, max_size=20),
    st.sampled_from([1, 0.25, 0.1]),
    st.sampled_from(list(STATISTICS)),
)
def test_any_small_sample(values, step, name):
    engine_once_checked((np.array(values) * step,), STATISTICS[name])


def test_a_threshold_that_depends_on_the_pairing_is_found_anew():
    x, noise = np.random.default_rng(1).normal(size=(2, 200))
    found = fb.permutation_test(
        (x, x + noise),
        lambda x, y: np.mean(x > np.mean(x * y)),
        permutation_type="pairings",
        n_resamples=999,
        rng=1,
    )
    assert found.pvalue == 0.002
