"""Each test rejects a true null about as often as it says, and a false one more often."""

from functools import partial

import numpy as np
import pytest
from coverage_cases import NEAR_EXACT, rejection_rate
from scipy import stats

import fastboot as fb

OPTIONS = {"n_resamples": 199}
permute = partial(fb.permutation_test, **OPTIONS)
bootstrap = partial(fb.bootstrap_test, **OPTIONS)


def two_groups(rng, effect):
    return rng.exponential(size=12) + effect, rng.exponential(size=20)


def unequal_spreads(rng, effect):
    return rng.normal(3 * effect, 3, size=8), rng.normal(size=30)


def correlated(rng, effect):
    x = rng.normal(size=15)
    return x, effect * x + rng.normal(size=15)


def confounded(rng, effect):
    sites = np.repeat([0, 1], [15, 5]), np.repeat([0, 1], [5, 15])
    data = [3 * site + rng.normal(size=20) + effect * i for i, site in enumerate(sites)]
    return permute(data, fb.stat.mean_difference, strata=sites, rng=rng).pvalue


def many_columns(rng, effect):
    x, y = (rng.normal(size=(2, 10, 20)) + rng.normal(size=(2, 10, 1))) * np.geomspace(1, 1e4, 20)
    x[:, 0] += 2.5 * effect
    pvalues = permute((x, y), fb.stat.mean_difference, adjust="max-t", rng=rng).pvalue
    return pvalues[0] if effect else pvalues.min()


def on(make, test, statistic, **options):
    return lambda rng, effect: test(make(rng, effect), statistic, rng=rng, **options).pvalue


def normal(n):
    return lambda rng, effect: rng.normal(effect, size=n)


# The true level: an exact test has 5%. The bootstrap's is approximate, so it gets a range.
EXACT, NEAR = (0.05, 0.05), (0.035, 0.065)
TESTS = {
    "independent": (on(two_groups, permute, fb.stat.mean_difference), EXACT),
    "samples": (on(normal(15), permute, np.mean, permutation_type="samples"), EXACT),
    "pairings": (on(correlated, permute, fb.stat.pearson, permutation_type="pairings"), EXACT),
    "strata": (confounded, EXACT),
    "max-t": (many_columns, EXACT),
    "pooled": (on(two_groups, bootstrap, fb.stat.student_t, null="pooled"), NEAR),
    "shift, 8 against 30": (on(unequal_spreads, bootstrap, fb.stat.mean_difference), NEAR),
    "shift, one sample": (on(normal(15), bootstrap, np.mean), NEAR),
    "inverted": (on(normal(80), bootstrap, fb.stat.trimmed_mean(0.1)), NEAR),
    "Monte Carlo": (
        lambda rng, effect: (
            fb.monte_carlo_test(normal(15)(rng, effect), rng.normal, np.mean, **OPTIONS).pvalue
        ),
        EXACT,
    ),
}


@pytest.mark.parametrize("n_datasets", [1500, pytest.param(30_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", TESTS)
def test_level_and_power(name, n_datasets, rng):
    pvalue, (least, most) = TESTS[name]
    rejected = sum(pvalue(rng, 0) <= 0.05 for _ in range(n_datasets))
    assert stats.binom.ppf(1e-4, n_datasets, least) <= rejected
    assert rejected <= stats.binom.isf(1e-4, n_datasets, most)
    assert np.mean([pvalue(rng, 1) <= 0.05 for _ in range(100)]) > 0.4


@pytest.mark.parametrize("n_datasets", [100, pytest.param(4000, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("name", "pvalue"), NEAR_EXACT, ids=[name for name, _ in NEAR_EXACT])
def test_designed_tests_hold_their_level(name, pvalue, n_datasets):
    rejected = rejection_rate(pvalue, n_datasets) * n_datasets / 100
    assert stats.binom.ppf(1e-4, n_datasets, 0.05) <= rejected
    assert rejected <= stats.binom.isf(1e-4, n_datasets, 0.05)
