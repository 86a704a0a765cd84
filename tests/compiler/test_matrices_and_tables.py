"""Covariance matrices, contingency tables and searches, against the real functions."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.stats import contingency

import fastboot as fb
from fastboot._evaluators.statistic import Statistic
from fastboot._statistics.expression import NotCompiled

pytestmark = pytest.mark.filterwarnings("ignore")
GRID = np.array([0.5, -1, 0, 0, 2, np.inf])


@pytest.fixture
def agrees(monkeypatch):
    """Check that a function compiles, and that calling it gives the same replicates."""

    def check(procedure, data, function, **options):
        options = {"n_resamples": 40, "rng": 0} | options
        compiled = procedure(data, function, **options)
        with monkeypatch.context() as patch:
            patch.setattr(Statistic, "_compiled", refuse)
            called = procedure(data, function, **options)
        assert (compiled.engine, called.engine) == ("native", "python"), compiled
        name = "bootstrap_distribution" if procedure is fb.bootstrap else "null_distribution"
        name = "values" if procedure is jackknife else name
        np.testing.assert_allclose(getattr(compiled, name), getattr(called, name), 1e-8, 1e-10)

    return check


def refuse(*arguments):
    raise NotCompiled("the test forbids it")


def jackknife(data, function, n_resamples, rng, **options):
    return fb.jackknife(data, function, **options)


def awkward_matrix(rng):
    X = rng.lognormal(size=(30, 9))
    X[:, 1] += 1e6
    X[:, 2] = np.arange(30) < 2  # constant in some resamples
    X[7, 3] = 1e7  # an outlier
    X[:, 4] = np.where(np.arange(30) < 16, 0, 1e3) + X[:, 4] / 1e3
    return X


def centred_products(X):
    deviations = X - X.mean(axis=0)
    return deviations.T @ deviations


@pytest.mark.parametrize("procedure", [fb.bootstrap, jackknife])
@pytest.mark.parametrize(
    "function",
    [
        lambda X: np.corrcoef(X.T),
        lambda X: np.cov(X, rowvar=False, ddof=3) / np.outer(X.max(0) + 1, X.max(0) + 1),
        lambda X: np.corrcoef(X[X[:, 0] > 0.3].T),
    ],
)
def test_matrices_of_awkward_columns(function, procedure, agrees, rng):
    agrees(procedure, awkward_matrix(rng), function, whole_rows=True)


@pytest.mark.parametrize(
    "function",
    [
        lambda X: X.T @ X,
        centred_products,
        lambda X: np.cov(((X - X.mean(0)) / X.std(0)).T),
        lambda X: np.corrcoef((-X / X.std(0)).T),
        lambda X: (X + 1).T @ X,
        lambda X: (((X - X.mean(0)) / X.std(0)) ** 3).mean(0),
    ],
)
def test_products_of_columns(function, agrees, rng):
    agrees(fb.bootstrap, rng.lognormal(size=(50, 8)), function, whole_rows=True)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("scaled", [False, True])
def test_a_sum_of_zero_products_is_exactly_zero(seed, scaled):
    rng = np.random.default_rng(seed)
    X = rng.lognormal(size=(60, 8)) * (rng.random((60, 8)) < 0.25)

    def roots(X):
        Z = X / X.std(0) if scaled else X
        return np.sqrt(Z.T @ Z)

    options = {"n_resamples": 40, "rng": 0}
    result = fb.bootstrap(X, roots, whole_rows=True, method="percentile", **options)
    expected = [roots(X[rows]) for rows in fb.indices(60, **options)]
    np.testing.assert_allclose(np.moveaxis(result.bootstrap_distribution, -1, 0), expected)
    assert scaled or result.engine == "native"


def test_a_studentized_matrix_has_the_delta_method_at_any_width(rng):
    X = rng.normal(size=(60, 8))
    options = {"whole_rows": True, "method": "studentized", "n_resamples": 200, "rng": 0}
    wide, narrow = (fb.bootstrap(x, lambda X: np.cov(X.T), **options) for x in (X, X[:, :2]))
    np.testing.assert_allclose(wide.confidence_interval.low[:2, :2], narrow.confidence_interval.low)


@pytest.mark.parametrize(
    "function",
    [lambda x: x.std(ddof=len(x) // 4), lambda x: np.cov(x, x * x, ddof=len(x) // 4)],
)
def test_a_ddof_that_is_a_statistic(function, rng):
    x = rng.normal(size=20)
    np.testing.assert_allclose(fb.bootstrap(x, function, n_resamples=20).statistic, function(x))


@pytest.mark.parametrize(
    "scheme", [None, fb.Cluster(np.arange(60) // 3), fb.Stratified(np.arange(60) % 3)], ids=str
)
def test_matrices_of_a_frame(scheme, agrees, rng):
    d = pd.DataFrame(rng.normal(size=(60, 8))).add_prefix("x")
    agrees(fb.bootstrap, d, lambda d: d.corr(), scheme=scheme)
    agrees(fb.bootstrap, d.mask(d > 2), lambda d: d.cov(), scheme=scheme)


def test_a_weighted_correlation_matrix(rng):
    X, weights = rng.normal(size=(60, 8)), rng.uniform(1, 9, 60)

    def by_numpy(X, weights=None):
        covariances = np.cov(X.T, aweights=weights)
        return covariances / np.sqrt(np.outer(*[covariances.diagonal()] * 2))

    options = {"scheme": fb.Survey(weights), "whole_rows": True, "n_resamples": 30, "rng": 0}
    results = [fb.bootstrap(X, f, **options) for f in (lambda X: np.corrcoef(X.T), by_numpy)]
    np.testing.assert_allclose(*(result.bootstrap_distribution for result in results))


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize(
    "values",
    [lambda x: x, lambda x: x[x > -1], lambda x: x - x.mean(), lambda x: x / x.max() + 0.001],
)
def test_searches_for_many_targets(values, side, agrees, rng):
    x = rng.normal(size=40).round(1)
    agrees(fb.bootstrap, x, lambda x: np.searchsorted(np.sort(values(x)), GRID, side))


def chi_squared(x, y):
    return stats.chi2_contingency(contingency.crosstab(x, y).count).statistic


TESTS_OF_TABLES = [
    chi_squared,
    lambda x, y: chi_squared(x > 1, y > 1),  # with Yates's correction
    lambda x, y: stats.chi2_contingency(contingency.crosstab(x, y)[1], lambda_="log-likelihood")[0],
    lambda x, y: contingency.association(contingency.crosstab(x, y).count),
    lambda x, y: contingency.association(contingency.crosstab(x, y).count, "tschuprow"),
]


@pytest.mark.parametrize("function", TESTS_OF_TABLES)
def test_tables(function, agrees, rng):
    x, y = np.r_[rng.integers(3, size=49), 3], rng.integers(4, size=50)  # one level is rare
    agrees(fb.bootstrap, (x, y), function, paired=True)
    agrees(fb.permutation_test, (x, y), function, permutation_type="pairings")


def test_tables_of_pandas(agrees, rng):
    d = pd.DataFrame({"a": rng.choice(list("xyz"), 80), "b": rng.integers(3, size=80)})
    agrees(fb.bootstrap, d, lambda d: stats.chi2_contingency(pd.crosstab(d.a, d.b))[0])
    data, options = (d.a.to_numpy(), d.b.to_numpy()), {"permutation_type": "pairings"}
    agrees(fb.permutation_test, data, chi_squared, **options)


def test_tables_of_many_rows_are_drawn_with_hypergeometric_cells(rng):
    x, y = (rng.random(4000) < 0.01).astype(int), rng.choice(3, 4000, p=[0.1, 0.6, 0.3])

    def cells(x, y):
        return contingency.crosstab(x, y).count

    test = fb.permutation_test(
        (x, y), cells, permutation_type="pairings", n_resamples=20_000, rng=0
    )
    assert test.engine == "native"
    tables = np.moveaxis(test.null_distribution, 0, -1)
    assert np.all(np.bincount(y) == tables.sum(axis=0).T)
    assert np.all(np.bincount(x) == tables.sum(axis=1).T)
    for level, cell in enumerate(tables[1]):
        exact = stats.hypergeom.cdf(np.arange(50), 4000, np.sum(y == level), x.sum())
        assert np.abs((cell[:, None] <= np.arange(50)).mean(axis=0) - exact).max() < 0.02


def test_a_drawn_table_that_needs_the_real_function(rng):
    x, y = (np.arange(4000) < 3).astype(int), rng.integers(2, size=4000)

    def guarded(x, y):
        cell = contingency.crosstab(x, y).count[1, 1]
        if cell == 0:
            raise ValueError(f"no pair of ones, among {len(x)} rows")
        return cell

    y[:3] = 1
    with pytest.raises(ValueError, match="among 4000 rows"):
        fb.permutation_test((x, y), guarded, permutation_type="pairings", n_resamples=200, rng=0)


@pytest.mark.parametrize("sizes", [(7, 12), (300, 200)])
def test_kolmogorov_and_smirnovs_distance_under_permutations(sizes, agrees, rng):
    x, y = (rng.normal(size=n).round(1) for n in sizes)
    agrees(fb.permutation_test, (x, y), lambda x, y: stats.ks_2samp(x, y).statistic)
    clusters = np.arange(sum(sizes)) // 3 + 1000 * (np.arange(sum(sizes)) >= sizes[0])
    positive = lambda x, y: stats.ks_2samp(x[x > -1], y[y > -1]).statistic  # noqa: E731
    agrees(fb.permutation_test, (x, y), positive, clusters=clusters)


def bound_to_pairs(function, *arrays):
    statistic = Statistic.of(function)
    return statistic.bind(statistic.read(arrays, paired=True, axis=0))


def test_kendalls_tau_of_many_ratings(rng):
    """A table of the distinct rows gives the same bootstrap distribution and jackknife."""
    x = rng.integers(4, size=6000)
    y = np.clip(x + rng.integers(-1, 2, 6000), 0, 3)

    def tau(x, y):
        return stats.kendalltau(x, y).statistic

    result = fb.bootstrap((x, y), tau, paired=True, n_resamples=4000, rng=0)
    assert bound_to_pairs(tau, x, y)._on_table
    plain = [tau(x[rows], y[rows]) for rows in rng.integers(6000, size=(400, 6000))]
    assert result.standard_error == pytest.approx(np.std(plain), rel=4 / np.sqrt(2 * 400))
    assert stats.ks_2samp(result.bootstrap_distribution, plain).pvalue > 1e-6
    values = fb.jackknife((x, y), tau, paired=True).values
    np.testing.assert_allclose(values[:20], [tau(*np.delete([x, y], i, 1)) for i in range(20)])
    of_frame = fb.bootstrap(
        pd.DataFrame({"x": x, "y": y}), lambda d: tau(d.x, d.y), n_resamples=4000, rng=0
    )
    np.testing.assert_allclose(of_frame.bootstrap_distribution, result.bootstrap_distribution)
