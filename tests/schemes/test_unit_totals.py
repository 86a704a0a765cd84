"""Surveys, crossed clusters and strata take quick ways, which NumPy on their counts confirms."""

import numpy as np
import pytest
from scipy import stats

import fastboot as fb
from fastboot import _core

KEY = (3, 4)


def weights_of(n, scheme, n_resamples=40):
    """The weights that a function is given in each replicate, which no quick way has touched."""
    options = {"scheme": scheme, "n_resamples": n_resamples, "method": "percentile", "rng": 0}
    result = fb.bootstrap(np.zeros(n), lambda x, weights=None: weights, **options)
    return result.bootstrap_distribution.T


def replicates(data, statistic, scheme, n_resamples=40, **options):
    result = fb.bootstrap(data, statistic, scheme=scheme, n_resamples=n_resamples, rng=0, **options)
    assert result.engine == "native"
    return result.bootstrap_distribution


def weighted_median(x, weights):
    order = np.argsort(x)
    cumulative = np.cumsum(weights[order])
    sides = np.searchsorted(cumulative, cumulative[-1] / 2 * np.array([1 - 1e-10, 1 + 1e-10]))
    return x[order][sides].mean()


@pytest.mark.parametrize("population", [None, 30])
@pytest.mark.parametrize("n", [60, 3000])
def test_a_surveys_totals_medians_and_domains(n, population, rng):
    x, weights, units = rng.lognormal(size=n), rng.uniform(1, 9, n), np.arange(n) % 12
    design = fb.Survey(weights, clusters=units, strata=units // 3, population=population)
    by_replicate = weights_of(n, design)
    np.testing.assert_allclose(replicates(x, np.sum, design), by_replicate @ x)
    medians = [weighted_median(x, each) for each in by_replicate]
    np.testing.assert_allclose(replicates(x, np.median, design), medians)
    domain = (units + rng.integers(2, size=n)) // 3  # each lacks most of the units
    totals = [by_replicate @ (x * (domain == each)) for each in np.unique(domain)]
    np.testing.assert_allclose(replicates(x, np.sum, design, by=domain), totals, atol=1e-9)


@pytest.mark.parametrize("levels", [(7, 40), (40, 7), (300, 200), (5, 30, 9)])
def test_sums_under_crossed_clusters(levels, rng):
    x = rng.lognormal(size=(900, 2))
    scheme = fb.Cluster([rng.integers(k, size=900) for k in levels], kinds="crossed")
    counts = np.array(list(fb.counts(900, 37, scheme=scheme, rng=0)))
    expected = (counts @ x).T / counts.sum(axis=1)
    np.testing.assert_allclose(replicates((x,), np.mean, scheme, 37), expected)


@pytest.mark.parametrize("n_strata", [3, 9000])
def test_small_strata_keep_their_sizes_and_are_uniform(n_strata, rng):
    sizes = rng.integers(1, 6, n_strata)
    sampler = _core.Multinomial(KEY, 0, sizes.tolist(), sizes.tolist())
    counts = _core.counts(sampler, np.arange(300))
    assert np.all(np.add.reduceat(counts, np.cumsum(sizes) - sizes, axis=1) == sizes)
    is_varying = np.repeat(sizes, sizes) > 1
    z = (counts.mean(axis=0) - 1)[is_varying] / np.sqrt(
        (1 - 1 / np.repeat(sizes, sizes)[is_varying]) / 300
    )
    assert np.abs(z).max() < stats.norm.isf(1e-7 / len(z))


@pytest.mark.parametrize("replace", [False, True])
def test_subsamples_of_a_large_sample(replace, rng):
    x, scheme = rng.lognormal(size=6000), fb.Subsample(300, replace=replace)
    rows = np.array(list(fb.indices(6000, 500, scheme=scheme, rng=0)))
    counts = np.array(list(fb.counts(6000, 500, scheme=scheme, rng=0)))
    np.testing.assert_array_equal(counts, [np.bincount(r, minlength=6000) for r in rows])
    assert (counts.max() > 1) == replace
    assert stats.chisquare(counts.sum(axis=0)).pvalue > 1e-6
    assert stats.chisquare(np.bincount(rows[:, 0] // 600)).pvalue > 1e-6
    np.testing.assert_allclose(replicates(x, np.std, scheme, 500), x[rows].std(axis=1))
    trimmed = replicates(x, fb.stat.trimmed_mean(0.1), scheme, 500)
    np.testing.assert_allclose(trimmed, stats.trim_mean(x[rows], 0.1, axis=1))


@pytest.mark.parametrize("rank", [0, 3, 49, 99])
def test_order_statistics_of_subsamples_are_negative_hypergeometric(rank):
    n, m = 6000, 100
    statistic = lambda x: np.quantile(x, (rank + 0.5 * (rank < m - 1)) / (m - 1), method="lower")  # noqa: E731
    values = replicates(np.arange(n), statistic, fb.Subsample(m, rate=1), 40_000)
    # The order statistic is below a position if more than `rank` of the rows before it are drawn.
    positions = np.unique(np.quantile(values, np.linspace(0.02, 0.98, 20)).astype(int))
    exact = stats.hypergeom.sf(rank, n, positions + 1, m)
    observed = (values[:, None] <= positions).mean(axis=0)
    assert np.all(np.abs(observed - exact) < 5 * np.sqrt(exact * (1 - exact) / 40_000))


def test_bayesian_weights_of_a_large_sample(rng):
    n = 5003  # two whole blocks and a part
    weights = weights_of(n, fb.Bayesian(), 400)
    np.testing.assert_allclose(weights.sum(axis=1), n)
    assert stats.kstest(weights.ravel() / n, stats.beta(1, n - 1).cdf).pvalue > 1e-6
    for start, stop in [(0, 2048), (2048, 4096), (4096, n), (1000, 3000)]:
        share = stats.beta(stop - start, n - (stop - start))
        assert stats.kstest(weights[:, start:stop].sum(axis=1) / n, share.cdf).pvalue > 1e-6
    x = rng.lognormal(size=n)
    np.testing.assert_allclose(replicates(x, np.mean, fb.Bayesian(), 400), weights @ x / n)


@pytest.mark.parametrize("size", [65, 400, 10**7])
def test_counts_of_many_kinds_are_binomial(size):
    """Over 32 large units take the quicker binomial method."""
    sampler = _core.Categorical(KEY, 0, np.full(40, size), [40], [40 * size], True)
    counts = _core.counts(sampler, np.arange(20_000))
    assert np.all(counts.sum(axis=1) == 40 * size)
    exact = stats.binom(40 * size, 1 / 40)
    cuts = np.unique(exact.ppf([1e-4, 1e-3, 0.01, *np.linspace(0.05, 0.95, 19), 0.99, 0.999]))
    for columns in (slice(0, 1), slice(None)):
        observed = np.bincount(np.searchsorted(cuts, counts[:, columns].ravel()))
        expected = np.diff([0, *exact.cdf(cuts), 1]) * observed.sum()
        assert stats.chisquare(observed, expected).pvalue > 1e-6


def test_small_units_that_straddle_blocks(rng):
    sizes = rng.integers(1, 65, 1500)
    sampler = _core.Categorical(KEY, 0, sizes, [1500], [int(sizes.sum())], True)
    of_rows = _core.Multinomial(KEY, 0, [int(sizes.sum())], [int(sizes.sum())])
    row_counts = _core.counts(of_rows, np.arange(1)).astype(int)
    expected = np.add.reduceat(row_counts, np.cumsum(sizes) - sizes, axis=1)
    np.testing.assert_array_equal(_core.counts(sampler, np.arange(1)), expected)
