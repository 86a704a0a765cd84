"""The resamples have the distribution that they claim."""

import itertools
from collections import Counter
from functools import partial

import numpy as np
import pytest
from scipy import stats
from support import LEAST_PVALUE, fit_pvalue

import fastboot as fb
from fastboot import _core
from fastboot._keys import FIXED_KEY, substream

# Around each size at which the sampler changes its method: one step of the generator (64), Poisson
# counts (256), a batch of integers (512), a stream for each replicate (2048), and blocks (16384).
SIZES = [2, 63, 64, 65, 255, 256, 257, 511, 513, 2047, 2048, 16384, 16385, 16384 + 256, 70_000]


def draw_counts(n, draws, n_replicates, key=(1, 2)):
    """Return the kernel's multinomial counts, of shape (n_replicates, n)."""
    return _core.counts(_core.Multinomial(key, 0, [n], [draws]), np.arange(n_replicates))


def multinomial_pvalues(counts, draws):
    """Return p-values for the hypothesis that the counts are multinomial with equal probabilities.

    They test that all rows are drawn equally often, that a single count is binomial, and that the
    total of a set of rows is binomial and uncorrelated from one replicate to the next.
    """
    n_replicates, n = counts.shape
    tally = np.bincount(counts.astype(np.intp).ravel(), minlength=draws + 1)
    pvalues = [stats.chisquare(counts.sum(axis=0, dtype=float)).pvalue]
    if n == 2:  # the second count follows from the first
        tally = np.bincount(counts[:, 0].astype(np.intp), minlength=draws + 1)
    pvalues.append(fit_pvalue(tally, stats.binom.pmf(np.arange(draws + 1), draws, 1 / n)))
    for rows in (slice(n // 2), slice(None, None, 2), slice(-1, None), slice(1 + n // 7)):
        proportion = len(range(n)[rows]) / n
        totals = counts[:, rows].sum(axis=1, dtype=np.intp)
        pmf = stats.binom.pmf(np.arange(draws + 1), draws, proportion)
        # Pool the totals into at most eight cells of similar probability.
        edges = np.unique(np.searchsorted(np.cumsum(pmf), np.linspace(0, 0.9, 8)))
        tally = np.add.reduceat(np.bincount(totals, minlength=draws + 1), edges)
        pvalues.append(fit_pvalue(tally, np.add.reduceat(pmf, edges)))
        autocorrelation = np.corrcoef(totals[1:], totals[:-1])[0, 1]
        pvalues.append(2 * stats.norm.sf(abs(autocorrelation) * np.sqrt(n_replicates)))
    return pvalues


@pytest.mark.parametrize("n", SIZES)
def test_counts_are_multinomial(n):
    counts = draw_counts(n, n, min(200_000, 20_000_000 // n))
    assert (counts.sum(axis=1) == n).all()
    assert min(multinomial_pvalues(counts, n)) > LEAST_PVALUE


@pytest.mark.parametrize(
    ("n", "draws"), [(1000, 500), (1000, 560), (1000, 3000), (5, 255), (5, 256), (20, 641)]
)
def test_any_number_of_draws(n, draws):
    counts = draw_counts(n, draws, 10_000)
    assert (counts.sum(axis=1) == draws).all()
    assert min(multinomial_pvalues(counts, draws)) > LEAST_PVALUE


@pytest.mark.slow
@pytest.mark.parametrize("n", [300, 1000, 10_000, 100_000])
def test_far_tail_of_the_counts(n):
    # Derive the keys: those that differ only in their first word's low bits share replicates.
    keys = [substream(FIXED_KEY, k) for k in range(20)]
    tally = np.zeros(30, dtype=np.intp)
    for key in keys:
        tally += np.bincount(draw_counts(n, n, 10**8 // n, key).ravel(), minlength=30)
    assert fit_pvalue(tally, stats.binom.pmf(np.arange(30), n, 1 / n)) > LEAST_PVALUE


def test_the_checks_catch_inexact_samplers(rng):
    n, shape = 1000, (6000, 1000)
    exact = rng.multinomial(n, np.full(n, 1 / n), size=shape[0])
    assert min(multinomial_pvalues(exact, n)) > LEAST_PVALUE
    poisson = rng.poisson(size=shape)
    truncated = exact.clip(0, 6)
    modulo_probabilities = np.bincount(np.arange(2**16) % n) / 2**16  # of 16 random bits modulo n
    with_modulo_bias = rng.multinomial(n, modulo_probabilities, shape[0])
    for biased in (poisson, truncated, with_modulo_bias):
        assert min(multinomial_pvalues(biased, n)) < LEAST_PVALUE


def test_every_ordered_resample_is_equally_likely():
    tally = Counter(map(bytes, fb.indices(4, 100_000, rng=0)))
    assert len(tally) == 4**4
    assert stats.chisquare(list(tally.values())).pvalue > LEAST_PVALUE


def test_order_is_random_in_a_large_resample():
    rows = np.array(list(fb.indices(3000, 1000, rng=0)))
    # Cross the tenth of the resample that a position lies in with the tenth that its row is from.
    cells = np.arange(3000) // 300 * 10 + rows // 300
    assert stats.chisquare(np.bincount(cells.ravel())).pvalue > LEAST_PVALUE
    repeats = np.count_nonzero(rows[:, 1:] == rows[:, :-1])
    assert stats.binomtest(repeats, rows[:, 1:].size, 1 / 3000).pvalue > LEAST_PVALUE


@pytest.mark.parametrize("n", [1, 5, 300, 20_000])
def test_indices_match_counts(n):
    for rows, counts in zip(fb.indices(n, 40, rng=3), fb.counts(n, 40, rng=3), strict=True):
        np.testing.assert_array_equal(np.bincount(rows, minlength=n), counts)


def test_samples_and_seeds_are_independent():
    drawn_rows = []  # for each seed and sample
    for seed in (0, 1):
        indices = np.array(list(fb.indices((50, 50), 2000, rng=seed)))
        drawn_rows += [indices[:, 0].ravel(), indices[:, 1].ravel()]
    for a, b in itertools.combinations(drawn_rows, 2):
        assert stats.chisquare(np.bincount(a * 50 + b)).pvalue > LEAST_PVALUE


@pytest.mark.parametrize("n", [5000, 5001, 20_000])
@pytest.mark.parametrize("q", [0.001, 0.5, 1.0])
def test_order_statistic_follows_its_exact_distribution(n, q):
    statistic = partial(np.quantile, q=q, method="lower")
    result = fb.bootstrap(np.arange(n), statistic, method="percentile", n_resamples=20_000, rng=0)
    # The order statistic of rank k is below j if more than k of the draws are.
    p_below = stats.binom.sf(int((n - 1) * q), n, np.arange(n + 1) / n)
    tally = np.bincount(result.bootstrap_distribution.astype(int), minlength=n)
    assert fit_pvalue(tally, np.diff(p_below)) > LEAST_PVALUE


def test_shortcut_keeps_quantiles_dependent():
    """The shortcut draws order statistics directly, without counts."""
    n, q = 6000, np.array([0.25, 0.5, 0.75])
    result = fb.bootstrap(np.arange(n), fb.stat.quantile(q), n_resamples=100_000, rng=0)
    expected = n * (np.minimum.outer(q, q) - np.outer(q, q))
    np.testing.assert_allclose(np.cov(result.bootstrap_distribution), expected, rtol=0.05)


@pytest.mark.parametrize("lanes", [False, True])
def test_shortcut_is_not_taken_for_two_columns(lanes, rng):
    x = rng.normal(size=6000)
    if lanes:
        medians = fb.bootstrap((np.c_[x, x + 1],), np.median, rng=0).bootstrap_distribution
        differences = medians[0] - medians[1]
    else:
        with pytest.warns(stats.DegenerateDataWarning):
            result = fb.bootstrap((x, x + 1), fb.stat.median_difference, paired=True, rng=0)
        differences = result.bootstrap_distribution
    np.testing.assert_allclose(differences, -1)


@pytest.mark.parametrize("n", [5000, 5001, 100_000])
def test_few_distinct_rows_give_a_binomial(n):
    sums = fb.bootstrap(np.arange(n) < 40, np.sum, rng=0).bootstrap_distribution
    tally = np.bincount(sums.astype(int), minlength=200)
    assert fit_pvalue(tally, stats.binom.pmf(np.arange(200), n, 40 / n)) > LEAST_PVALUE
