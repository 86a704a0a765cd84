"""The bag of little bootstraps."""

import numpy as np
import pytest
from scipy import stats
from support import LEAST_PVALUE, Plain, fit_pvalue, quietly

import fastboot as fb
from fastboot._inference.averaged import AveragedDistribution

BAG = fb.BagOfLittleBootstraps()


@pytest.mark.parametrize(("n", "size"), [(9, 3), (3000, 40), (200_000, 2)])
def test_counts_are_multinomial(n, size):
    scheme = fb.BagOfLittleBootstraps(size, n_subsets=1)
    (draw,) = scheme.design_for_sizes((n,), (1, 2), False).source.draws(0)
    counts = draw.unit_counts(np.arange(20_000)).astype(int)
    assert set(counts.sum(axis=1)) == {n}
    for share in (1, size // 2):
        observed = np.bincount(counts[:, :share].sum(axis=1), minlength=n + 1)
        assert (
            fit_pvalue(observed, stats.binom(n, share / size).pmf(np.arange(n + 1))) > LEAST_PVALUE
        )


@pytest.mark.parametrize("statistic", [np.sum, np.var, np.median, fb.stat.trimmed_mean(0.1)])
def test_replicates_are_distances_from_each_subsets_own_estimate(statistic, rng):
    x, scheme = rng.lognormal(size=1500), fb.BagOfLittleBootstraps(5, 2)
    with quietly():
        result = fb.bootstrap(x, statistic, scheme=scheme, n_resamples=400, rng=0)
    counts = np.array(list(fb.counts(1500, 400, scheme=scheme, rng=0)))
    assert counts.max() > 255
    shifts = [statistic(np.repeat(x, c)) - statistic(np.repeat(x, 300 * (c > 0))) for c in counts]
    np.testing.assert_allclose(result.bootstrap_distribution, statistic(x) + np.array(shifts))
    widening = result._run.replicates.scale or 1
    limits = np.quantile(np.reshape(shifts, (2, 200)), [0.025, 0.975], 1, method="normal_unbiased")
    np.testing.assert_allclose(
        result.confidence_interval, statistic(x) + widening * limits.mean(axis=1)
    )


def test_a_callable_with_weights_sees_only_a_subset(rng):
    x, lengths = rng.normal(size=5000), set()

    def mean(x, weights):
        lengths.add(len(x))
        return np.average(x, weights=weights)

    ours, theirs = (fb.bootstrap(x, each, scheme=BAG, rng=0) for each in (np.mean, mean))
    np.testing.assert_allclose(ours.bootstrap_distribution, theirs.bootstrap_distribution)
    assert lengths == {5000, round(5000**0.7)}
    with pytest.raises(ValueError, match="`weights` parameter"):
        fb.bootstrap(x, Plain(np.mean), scheme=BAG)


@pytest.mark.parametrize("n_rows", [10**5, pytest.param(10**6, marks=pytest.mark.slow)])
def test_widths_match_the_full_bootstrap(n_rows, rng):
    x, noise = rng.normal(size=(2, n_rows))
    y = x + noise * np.abs(x)

    def widths(**options):
        options |= {"method": "percentile", "rng": 0}
        few = {} if "scheme" in options else {"n_resamples": 2000}
        results = [
            fb.bootstrap(y, np.mean, **few, **options),
            fb.bootstrap(x, np.median, **options),
        ]
        results.append(fb.regression(x, y, **few, **options))
        assert results[-1].pvalue[1] < 0.002
        return [np.ravel(np.diff(each.confidence_interval, axis=0))[-1] for each in results]

    np.testing.assert_allclose(widths(scheme=BAG), widths(), rtol=0.1)


def test_noisy_subsets_are_given_more_of_their_kind(rng):
    x = rng.normal(size=50_000)
    mean, median = (fb.bootstrap(x, each, scheme=BAG, rng=0) for each in (np.mean, np.median))
    assert len(mean.bootstrap_distribution) < len(median.bootstrap_distribution) <= 10_000
    with pytest.warns(RuntimeWarning) as caught:
        fb.bootstrap(x > 3.4, np.mean, scheme=BAG, rng=0)
    assert "subset_size" in str(caught[0].message)


def test_subsets_that_miss_an_outlier_are_widened(rng):
    x = np.r_[1e4, rng.normal(size=200_000)]
    with pytest.warns(RuntimeWarning, match="miss rows"):
        result = fb.bootstrap(x, np.mean, scheme=fb.BagOfLittleBootstraps(100, 10), rng=0)
    assert result.standard_error == pytest.approx(stats.sem(x), rel=1e-3)
    with pytest.raises(ValueError, match="none of the rows"):
        fb.bootstrap(x > 100, np.mean, scheme=fb.BagOfLittleBootstraps(100, 10), rng=0)


def test_quantiles_are_those_of_the_subsets_averaged():
    """Subsets lie about their own estimates, so pooling them would stretch the tails."""
    values = np.r_[np.arange(100.0), 1000 + np.arange(100.0)]
    found = AveragedDistribution(values, 100).quantile(np.array([0.25, 0.75]))
    expected = 500 + np.quantile(np.arange(100), [0.25, 0.75], method="normal_unbiased")
    np.testing.assert_allclose(found, expected)
