"""Groups, data sets and fits that are computed together get what each would get alone."""

from functools import partial
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import OneAtATime, normal, quietly

import fastboot as fb
from fastboot._driver import stack
from fastboot._keys import draw_key

B = 50
CLOSE = {"rtol": 1e-10, "atol": 1e-12}


class Stream(np.random.RandomState):
    """An `rng` that gives a call the key of one group or data set of a call with `rng=1`."""

    def __init__(self, number):
        super().__init__(0)
        first, second = draw_key(1)
        self.words = [*divmod(first, 2**32), *divmod(second ^ number << 32, 2**32)]

    def random(self, size):
        return np.array(self.words) / 2**32


SIZES = {"equal": [12] * 5, "unequal": [12, 9, 12, 15, 9, 12], "two stacks": [8] * 70}
STATISTICS = {
    "mean": np.mean,
    "median": np.median,
    "ratio": lambda x: x.std() / x.mean(),
    "cut": lambda x: x[x >= np.median(x)].mean(),
    "called": OneAtATime(np.mean),
}
statistics = pytest.mark.parametrize("statistic", STATISTICS.values(), ids=list(STATISTICS))


def grouped(sizes):
    labels = np.random.default_rng(0).permutation(np.repeat(np.arange(len(sizes)), sizes))
    return np.exp(normal(len(labels))), labels


def bootstrap(data, statistic, **options):
    with quietly():
        return fb.bootstrap(data, statistic, **{"n_resamples": B, "rng": 1} | options)


@statistics
@pytest.mark.parametrize("sizes", SIZES)
def test_replicates_of_groups(sizes, statistic):
    x, labels = grouped(SIZES[sizes])
    result = bootstrap(x, statistic, by=labels, n_resamples=10, method="percentile")
    expected = [
        [statistic(x[labels == i][rows]) for rows in fb.indices(size, 10, rng=Stream(i))]
        for i, size in enumerate(SIZES[sizes])
    ]
    assert_allclose(result.bootstrap_distribution, expected, **CLOSE)
    assert result.engine == ("python" if isinstance(statistic, OneAtATime) else "native")


@pytest.mark.parametrize("method", ["BCa", "studentized"])
@pytest.mark.parametrize("name", ["mean", "median", "ratio", "cut"])
def test_intervals_of_groups(name, method):
    x, labels = grouped(SIZES["unequal"])
    together = bootstrap(x, STATISTICS[name], by=labels, method=method)
    alone = [
        bootstrap(x[labels == i], STATISTICS[name], method=method, rng=Stream(i))
        for i in np.unique(labels)
    ]
    limits = [each.confidence_interval for each in alone]
    assert_allclose(np.transpose(together.confidence_interval), limits, **CLOSE)


@statistics
@pytest.mark.parametrize("height", [1, 2])
def test_the_height_of_a_stack_changes_nothing(statistic, height):
    x, labels = grouped(SIZES["unequal"])
    usual = bootstrap(x, statistic, by=labels)
    with mock.patch.object(stack, "_MOST_IN_A_STACK", height):
        lower = bootstrap(x, statistic, by=labels)
    assert_allclose(lower.bootstrap_distribution, usual.bootstrap_distribution, **CLOSE)
    assert_allclose(lower.confidence_interval, usual.confidence_interval, **CLOSE)


@statistics
@pytest.mark.parametrize("n_left", [1, 7])
def test_a_group_that_leaves_the_stack_changes_no_other(statistic, n_left):
    x, labels = grouped(SIZES["equal"])
    kept = np.delete(np.arange(len(x)), np.flatnonzero(labels == 0)[n_left:])
    before, after = (bootstrap(x[i], statistic, by=labels[i]) for i in (..., kept))
    assert_allclose(after.bootstrap_distribution[1:], before.bootstrap_distribution[1:], **CLOSE)


def methods_once_checked(datasets, statistic, truth, scheme=None):
    """A study of these data sets against a loop over them. Returns the methods the loop used."""
    (count, n), queue = datasets.shape, iter(datasets)

    def rvs(size):
        return np.array([next(queue) for _ in range(size[0])])

    options = {"scheme": scheme, "n_resamples": 199, "confidence_level": 0.8}
    with quietly():
        study = fb.coverage(
            rvs, statistic, truth, n=n, n_datasets=count, methods="default", rng=1, **options
        )
    loop = [bootstrap(x, statistic, rng=Stream(i), **options) for i, x in enumerate(datasets)]
    low, high = np.transpose([each.confidence_interval for each in loop])
    assert study.coverage["default"] == np.mean((low <= truth) & (truth <= high))
    assert study.too_high["default"] == np.mean(low > truth)
    assert study.too_low["default"] == np.mean(high < truth)
    assert study.n_undefined["default"] == np.isnan(high - low).sum()
    assert_allclose(study.width["default"], np.nanmean(high - low), rtol=1e-7)
    return {each.method for each in loop}


@pytest.mark.parametrize(("name", "truth"), [("mean", np.exp(0.5)), ("median", 1)])
def test_default_coverage_is_that_of_a_loop(name, truth):
    methods_once_checked(np.exp(normal(70, 15)), STATISTICS[name], truth)


@pytest.mark.parametrize(
    "scheme",
    [None, fb.Cluster(np.arange(24) // 4), fb.Stratified(np.arange(24) % 2), fb.MovingBlock(3)],
    ids=["ordinary", "cluster", "stratified", "block"],
)
def test_default_coverage_under_schemes(scheme):
    methods_once_checked(normal(20, 24), np.mean, 0, scheme)


def test_default_coverage_of_a_called_statistic():
    methods_once_checked(normal(5, 24), STATISTICS["called"], 0)


def test_default_coverage_of_six_clusters_of_rare_events():
    events = (np.random.default_rng(0).random((60, 60)) < 0.04) * 1.0
    used = methods_once_checked(events, np.mean, 0.04, fb.Cluster(np.arange(60) // 10))
    assert used == {"expanded"}


def sandwich(design, y, units):
    """The coefficients and their errors, with no correction for degrees of freedom."""
    coefficients = np.linalg.lstsq(design, y, rcond=None)[0]
    scores = np.zeros((units.max() + 1, design.shape[1]))
    np.add.at(scores, units, design * (y - design @ coefficients)[:, None])
    bread = np.linalg.inv(design.T @ design)
    return coefficients, np.sqrt(np.diag(bread @ scores.T @ scores @ bread))


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("p", [1, 3, 9])
@pytest.mark.parametrize("clustered", [False, True], ids=["rows", "clusters"])
def test_errors_of_a_regression_are_sandwiches(clustered, p, intercept):
    units = np.repeat(np.arange(23), 2 + np.arange(23) % 5)
    n = len(units)
    units = units if clustered else np.arange(n)
    X = normal(n, p) + 1
    y = X.sum(axis=1) + X[:, 0] * normal(n, seed=1) + normal(n, seed=2)[units]
    design = np.c_[np.ones(n), X] if intercept else X
    options = {"scheme": fb.Cluster(units) if clustered else None, "rng": 1}
    result = fb.regression(
        X, y, intercept=intercept, method="studentized", n_resamples=B, **options
    )

    expected = []
    for drawn in fb.indices(units.max() + 1, B, rng=1):
        members = [np.flatnonzero(units == unit) for unit in drawn]
        rows = np.concatenate(members)
        copies = np.repeat(np.arange(len(drawn)), list(map(len, members)))
        expected.append(sandwich(design[rows], y[rows], copies))
    coefficients, errors = np.moveaxis(expected, 0, -1)
    replicates = result._run.replicates
    assert_allclose(result.bootstrap_distribution, coefficients, **CLOSE)
    assert_allclose(replicates.standard_errors, errors, **CLOSE)
    assert_allclose(replicates.observed_se, sandwich(design, y, units)[1], **CLOSE)


def test_each_group_keeps_its_own_rescaling():
    x, sizes = np.random.default_rng(0).normal(size=1008), [8, 1000]
    found = fb.bootstrap(x, np.mean, by=np.repeat([0, 1], sizes), scheme=fb.Subsample(), rng=1)
    assert found.standard_error[1] == pytest.approx(x[8:].std() / 1000**0.5, rel=0.05)


@pytest.mark.filterwarnings("ignore")
def test_a_statistic_of_the_size_alone_keeps_its_shape():
    groups = np.arange(20) % 2
    found = fb.bootstrap(np.arange(20.0), lambda x: [len(x), len(x) - 1], by=groups, rng=1)
    assert found.statistic.tolist() == [[10, 9], [10, 9]]


def test_a_sparse_column_leaves_the_rest_of_its_group_and_can_be_continued():
    x = np.column_stack([np.arange(16.0), [1, *[np.nan] * 7, *range(8)]])
    run = partial(fb.bootstrap, (x,), np.mean, by=np.arange(16) // 8, nan_policy="omit", rng=1)
    longer = run(n_resamples=99, bootstrap_result=run(n_resamples=99))
    np.testing.assert_array_equal(longer.statistic, [[3.5, np.nan], [11.5, 3.5]])
    np.testing.assert_array_equal(
        longer.bootstrap_distribution, run(n_resamples=198).bootstrap_distribution
    )
