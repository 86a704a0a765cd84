"""Draws over the common kinds of row, against exact distributions and the ordinary draws."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.metrics import roc_auc_score
from support import quietly

import fastboot as fb
from fastboot import _core
from fastboot._evaluators import shortcuts
from fastboot._schemes import kinds
from fastboot._schemes.draw import with_replacement

KEY, B = (1, 2), 20_000
UNLIKELY = 1e-5  # a p-value; there are some hundreds of them


def counts_of(sampler, n_replicates=B):
    return _core.counts(sampler, np.arange(n_replicates))


def assert_follows(values, law):
    """A randomised probability transform makes a discrete law uniform."""
    spread = np.random.default_rng(0).random(len(values))
    distinct, codes = np.unique(values, return_inverse=True)  # SciPy's hypergeometric cdf is slow
    uniform = law.cdf(distinct - 1)[codes] + spread * law.pmf(distinct)[codes]
    assert stats.kstest(uniform, "uniform").pvalue > UNLIKELY


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.integers(1, 3), st.integers(1, 300), st.integers(0, 2**32))
def test_matched_rows_are_the_first_equal_examples(n_columns, n_rows, seed):
    rng = np.random.default_rng(seed)
    columns = rng.choice([0, 1, 1e300, np.inf, 2.0**-52, 1 + 2.0**-52], (n_columns, n_rows))
    examples = columns[:, : n_rows // 3].copy()
    is_equal = (columns[:, :, None] == examples[:, None]).all(axis=0)
    expected = [line.argmax() if line.any() else -1 for line in is_equal]
    assert_array_equal(_core.match_rows(columns, examples), expected)


@pytest.mark.parametrize(
    "strata",
    [
        [[5000, 300, *[1] * 400]],
        [[3, 900, 1, 16, 17, *[2, 1] * 200]],
        [[700, *[1] * 300], [1, 1, 1], [200, 150]],
        [[900, *[1] * 17_000]],  # more than one block
    ],
    ids=["kinds first", "mixed", "strata", "long"],
)
def test_the_counts_of_kinds_are_multinomial(strata):
    sizes, draws = list(map(len, strata)), list(map(sum, strata))
    sampler = _core.Categorical(KEY, 0, np.concatenate(strata), sizes, draws, True)
    counts = counts_of(sampler, min(B, 2 * 10**7 // sum(sizes)))
    for multiplicities, part in zip(strata, np.split(counts, np.cumsum(sizes), 1), strict=False):
        n = sum(multiplicities)
        assert_array_equal(part.sum(axis=1), n)
        for units in np.s_[:1], np.s_[1:2], np.s_[-1:], np.s_[::2], np.s_[-len(part.T) // 3 :]:
            assert_follows(part[:, units].sum(1), stats.binom(n, sum(multiplicities[units]) / n))


@pytest.mark.parametrize("sizes", [[[500, 20], [700, 330]], [[3, 0], [900, 100], [297, 250]]])
def test_the_counts_of_relabelled_kinds_are_hypergeometric(sizes):
    strata = [[800, 300, *[1] * 100], [200, 150]]
    multiplicities = np.concatenate(strata)
    sampler = _core.Relabelling(KEY, sizes).over(multiplicities, [102, 2])
    counts = counts_of(sampler).reshape(B, len(sizes), -1)
    assert_array_equal(counts.sum(axis=1), np.broadcast_to(multiplicities, (B, 104)))
    for h, part in enumerate(np.split(counts, [102], axis=2)):
        for g, size in enumerate(np.array(sizes)[:, h]):
            assert_array_equal(part[:, g].sum(axis=1), size)
            for units in np.s_[:1], np.s_[1:2], np.s_[-1:], np.s_[::2]:
                law = stats.hypergeom(sum(strata[h]), sum(strata[h][units]), size)
                assert_follows(part[:, g, units].sum(axis=1), law)


def test_the_bayesian_weights_of_kinds_are_dirichlet():
    weights = counts_of(
        _core.Dirichlet(KEY, 0, 135, True).over(np.array([100, 30, 1, 1, 1, 1, 1]), [7])
    )
    assert_allclose(weights.sum(axis=1), 135)
    for units, m in ([0], 100), ([2], 1), ([1, 6], 31):
        share = weights[:, units].sum(axis=1) / 135
        assert stats.kstest(share, stats.beta(m, 135 - m).cdf).pvalue > UNLIKELY


RNG, N = np.random.default_rng(0), 12_000
PAID = (RNG.random(N) < 0.05) * RNG.lognormal(size=N)
ARM = np.arange(N) % 2
RARE = np.arange(3 * N) < 40
SCORES = np.round(RARE + RNG.normal(size=3 * N), 2)


def bootstrapped(data, statistic, **options):
    def replicates():
        result = fb.bootstrap(data, statistic, n_resamples=3000, rng=1, **options)
        assert result.engine == "native"
        return result.bootstrap_distribution

    return replicates


def permuted(data, statistic, **options):
    return lambda: fb.permutation_test(data, statistic, rng=1, **options).null_distribution


JOBS = {
    "mean": bootstrapped(PAID, np.mean),
    "studentized": bootstrapped(PAID, np.mean, method="studentized"),
    "trimmed mean": bootstrapped(PAID, lambda x: stats.trim_mean(x, 0.01)),
    "Bayesian": bootstrapped(PAID, np.std, scheme=fb.Bayesian()),
    "Bayesian quantile": bootstrapped(PAID, fb.stat.quantile(0.99), scheme=fb.Bayesian()),
    "strata": bootstrapped(PAID + 5 * ARM, np.mean, scheme=fb.Stratified(ARM)),
    "stratified quantile": bootstrapped(
        PAID * (1 + ARM), fb.stat.quantile(0.99), scheme=fb.Stratified(ARM)
    ),
    "arms": bootstrapped((PAID, ARM), lambda x, arm: x[arm == 1].mean() / x.mean(), paired=True),
    "AUC": bootstrapped((RARE, SCORES), roc_auc_score, paired=True),
    "AUC of a common class": bootstrapped((~RARE, SCORES), roc_auc_score, paired=True),
    "permuted": permuted((PAID[:3000], PAID[3000:]), fb.stat.welch_t),
    "three groups": permuted(np.split(PAID, [1000, 5000]), fb.stat.f_oneway),
    "one group read": permuted((PAID[:3000], PAID[3000:]), lambda a, b: b.mean()),
    "permuted in strata": permuted(
        np.split(PAID + 5 * ARM, [3000]), fb.stat.mean_difference, strata=np.split(ARM, [3000])
    ),
}


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_common_kinds_leave_the_distribution_as_it_was(job, monkeypatch):
    by_kinds = job()
    monkeypatch.setattr(shortcuts, "over_common_kinds", lambda draws, arrays: None)
    by_rows = job()
    assert not np.allclose(by_kinds, by_rows)  # or else the kinds were not used
    assert stats.ks_2samp(by_kinds.round(12), by_rows.round(12)).pvalue > UNLIKELY


def test_an_auc_of_kinds_is_that_of_any_rows_with_the_same_totals(monkeypatch):
    """The kinds hold different scores, so check that none lies across a positive's."""
    found = []

    def recorded(draws, arrays):
        found.append((kinds.over_common_kinds(draws, arrays), arrays[1]))
        return found[-1][0]

    monkeypatch.setattr(shortcuts, "over_common_kinds", recorded)
    options = {"paired": True, "n_resamples": 5, "method": "percentile", "rng": 1}
    replicates = fb.bootstrap((RARE, SCORES), roc_auc_score, **options).bootstrap_distribution
    (draw,), places = found[-1]
    keys = 2 * places + RARE
    for counts, replicate in zip(draw.row_counts(np.arange(5)), replicates, strict=True):
        spread = np.bincount(keys, counts)[keys] / np.bincount(keys)[keys]
        assert_allclose(replicate, roc_auc_score(RARE, SCORES, sample_weight=spread))


def test_a_long_table_of_frequencies_has_the_distribution_of_its_rows():
    values, frequencies = np.unique(PAID.round(3), return_counts=True)
    of_table = bootstrapped(values, np.mean, frequencies=frequencies)()
    assert stats.ks_2samp(of_table, bootstrapped(PAID.round(3), np.mean)()).pvalue > UNLIKELY


def test_long_integers_that_round_to_one_float_are_different_kinds():
    (draw,) = kinds.over_common_kinds([with_replacement(KEY, 0, N)], [2**62 + ARM])
    assert_array_equal(ARM[draw.row_of_unit], [0, 1])


def test_a_studentized_interval_is_right_where_the_variance_cancels():
    before = 1000.0 * ARM
    result = fb.bootstrap(
        (before + PAID, before), fb.stat.mean_difference, paired=True, method="studentized", rng=1
    )
    assert_allclose(np.ptp(result.confidence_interval), 2 * 1.96 * stats.sem(PAID), rtol=0.05)


@pytest.mark.parametrize("statistic", [np.mean, fb.stat.quantile(0.99)])
@pytest.mark.parametrize("scheme", [None, fb.Bayesian(), fb.Stratified(ARM)], ids=str)
def test_columns_with_omitted_rows_keep_their_joint_distribution(statistic, scheme):
    columns = np.column_stack([PAID, PAID[::-1], 2 * PAID, np.append(PAID[1:], np.nan)])
    options = {"nan_policy": "omit", "scheme": scheme, "n_resamples": 1000, "rng": 1}
    result = fb.bootstrap((columns,), statistic, **options)
    assert_allclose(np.corrcoef(result.bootstrap_distribution)[0, :3], [1, 0, 1], atol=0.15)


def test_a_selection_that_resamples_may_lack_stays_compiled():
    def student(x, g):
        return stats.ttest_ind(x[g], x[~g]).statistic

    is_chosen = np.arange(N) < 2
    with quietly():
        result = fb.bootstrap(
            (PAID + is_chosen * np.arange(N), is_chosen),
            student,
            paired=True,
            n_resamples=99,
            rng=1,
        )
    assert result.engine == "native"
