"""Bootstrap and Monte Carlo tests."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import support
from scipy import stats
from support import OneAtATime, Plain, assert_near_simulated, case, table

import fastboot as fb

SIDES = {"less": "less", "greater": "greater", "two-sided": "two_sided_doubled"}


def study(name):
    value, by, first, second = {
        "mouse": ("days", "group", "treatment", "control"),
        "bumpus": ("humerus", "status", "survived", "perished"),
    }[name]
    groups = table(name).groupby(by)[value]
    return groups.get_group(first), groups.get_group(second)


@pytest.mark.parametrize("name", ["mouse", "bumpus"])
@pytest.mark.parametrize(
    ("null", "statistic", "reference"),
    [
        ("pooled", fb.stat.mean_difference, "pooled_diff"),
        ("pooled", Plain(support.mean_difference), "pooled_diff"),
        ("pooled", fb.stat.student_t, "pooled_pooled_t"),
        ("pooled", fb.stat.welch_t, "pooled_welch_t"),
        ("shift", fb.stat.student_t, "shifted_pooled_t"),
        ("shift", fb.stat.welch_t, "shifted_welch_t"),
        ("shift", fb.stat.mean_difference, "shifted_welch_t"),
    ],
)
def test_against_reference(name, null, statistic, reference):
    simulated, n = case(f"{name}.boot_{reference}"), 200_000
    for side, key in SIDES.items():
        result = fb.bootstrap_test(
            study(name), statistic, null=null, alternative=side, n_resamples=n, rng=0
        )
        assert_near_simulated(result.pvalue, simulated, key, n)


def test_shifted_mean_is_studentized(rng):
    x = rng.exponential(size=15)
    result = fb.bootstrap_test(x, np.mean, value=0.6, alternative="greater", rng=0)
    resamples = (x - x.mean())[np.array(list(fb.indices(15, 9999, rng=0)))]
    null = stats.ttest_1samp(resamples, 0, axis=1).statistic
    assert result.pvalue == (1 + np.sum(null >= stats.ttest_1samp(x, 0.6).statistic)) / 10_000
    assert result.statistic == pytest.approx(x.mean())
    np.testing.assert_allclose(result.null_distribution, 0.6 + null * stats.sem(x))


def test_the_spelling_of_a_mean_does_not_matter(rng):
    x, y = rng.normal(size=8), rng.normal(size=30)

    def pvalue(data, statistic, side="less", **options):
        return fb.bootstrap_test(data, statistic, alternative=side, rng=0, **options).pvalue

    expected = pvalue((x, y), fb.stat.welch_t, value=0.3)
    for statistic in (
        fb.stat.mean_difference,
        Plain(support.mean_difference),
        Plain(support.welch_t),
    ):
        assert pvalue((x, y), statistic, value=0.3) == expected
    reverse = OneAtATime(lambda x, y: y.mean() - x.mean())
    assert pvalue((x, y), reverse, value=0.3) == pvalue((y, x), fb.stat.welch_t, value=0.3)
    assert pvalue(x, OneAtATime(lambda x: sum(x) / len(x))) == pvalue(x, np.mean)
    assert pvalue((x, y[:8]), fb.stat.mean_difference, paired=True) == pvalue(x - y[:8], np.mean)


@pytest.mark.parametrize("statistic", [np.std, Plain(np.std), fb.stat.trimmed_mean(0.2)])
def test_other_statistics_invert_their_interval(statistic, rng):
    x = rng.exponential(size=40)
    low, high = fb.bootstrap(x, statistic, rng=0).confidence_interval
    for value, side in [(low, "greater"), (high, "less")]:
        result = fb.bootstrap_test(x, statistic, value=value, alternative=side, rng=0)
        assert result.pvalue == pytest.approx(0.025, abs=2e-4)
    assert fb.bootstrap_test(x, statistic, value=1e3, rng=0).pvalue == 2e-4


@pytest.mark.parametrize(("null", "rows"), [("first", {1, 2}), ("second", {7, 8, 9})])
def test_drawing_from_one_sample(null, rows):
    seen = []
    record = OneAtATime(lambda x, y: seen.append((x, y)) or x.mean() - y.mean())
    data = [1, 2], [7, 8, 9]
    called = fb.bootstrap_test(data, record, null=null, n_resamples=99, rng=0)
    assert {(len(x), len(y)) for x, y in seen} == {(2, 3)}
    assert set(np.concatenate([np.r_[each] for each in seen[1:]])) == rows
    native = fb.bootstrap_test(data, fb.stat.mean_difference, null=null, n_resamples=99, rng=0)
    np.testing.assert_allclose(native.null_distribution, called.null_distribution, atol=1e-12)


def test_many_draws_from_few_rows(rng):
    data = rng.normal(size=3), rng.normal(size=2000)
    ours, theirs = (
        fb.bootstrap_test(data, f, null="first", n_resamples=99, rng=0).null_distribution
        for f in (fb.stat.mean_difference, Plain(support.mean_difference))
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-12)


@pytest.mark.parametrize(
    ("data", "statistic", "options", "message"),
    [
        ([1, 2, 3], np.mean, {"null": "pooled"}, "two or more unpaired"),
        (([1, 2], [3, 4]), fb.stat.welch_t, {"null": "pooled", "value": 1}, "no `value`"),
        ([1, 2, 3], np.mean, {"value": np.nan}, "`value`"),
        ([1, 2, 3], np.max, {}, "inconsistent"),
    ],
)
def test_mistakes_are_named(data, statistic, options, message):
    with pytest.raises(ValueError, match=message):
        fb.bootstrap_test(data, statistic, **options)


@pytest.mark.parametrize("statistic", [support.mean_difference, OneAtATime(support.welch_t)])
def test_monte_carlo_test_equals_scipys_for_one_seed(statistic, rng):
    data = rng.normal(size=(2, 12, 3))

    def run(test, **options):
        source = np.random.default_rng(1)
        return test(
            list(data), [source.normal, source.normal], statistic, n_resamples=500, **options
        )

    for options in ({}, {"batch": 7}):
        ours, theirs = (
            run(fb.monte_carlo_test, workers=2, **options),
            run(stats.monte_carlo_test, **options),
        )
        np.testing.assert_allclose(ours.null_distribution, theirs.null_distribution, strict=True)
        np.testing.assert_allclose(ours.pvalue, theirs.pvalue)


def test_monte_carlo_test_has_bounded_memory(rng):
    tracemalloc.start()
    fb.monte_carlo_test(rng.random(10_000), rng.random, np.mean, n_resamples=5000)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 100e6


def test_monte_carlo_ties_on_decimals(rng):
    def tenths(size):
        return rng.permuted(np.broadcast_to([0.1, 0.2, 0.3, 0.7], size), axis=1)

    result = fb.monte_carlo_test([0.1, 0.2, 0.3, 0.7], tenths, np.sum, alternative="greater")
    assert result.pvalue == 1


@pytest.mark.parametrize("statistic", [np.median, fb.stat.quantile(0.9)])
def test_an_offset_does_not_make_a_statistic_a_mean(statistic, rng):
    x = rng.normal(size=30)
    near, far = (fb.bootstrap_test(x + c, statistic, value=c, rng=0).pvalue for c in (0, 2.0**30))
    assert far == pytest.approx(near, abs=0.003)


@pytest.mark.parametrize("scale", [1e-170, 1e170])
def test_the_shift_test_has_no_units(scale, rng):
    x = rng.normal(size=30)
    assert len({fb.bootstrap_test(x * c, np.mean, rng=0).pvalue for c in (1, scale)}) == 1


@pytest.mark.parametrize("statistic", [fb.stat.f_oneway, lambda a, b: abs(a.std() - b.std())])
def test_a_distance_cannot_be_shifted_to_zero(statistic, rng):
    with pytest.raises(ValueError, match="null='pooled'"):
        fb.bootstrap_test(list(rng.normal(size=(2, 30))), statistic)


def test_a_mean_is_studentized_however_it_is_held(rng):
    x, y = rng.normal(size=8), rng.normal(size=30)
    in_a_dict = fb.bootstrap_test(x, {"mean": np.mean, "median": np.median}, rng=0)
    assert in_a_dict.pvalue.tolist() == [
        fb.bootstrap_test(x, f, rng=0).pvalue for f in (np.mean, np.median)
    ]
    frames = pd.DataFrame({"v": x}), pd.DataFrame({"v": y})
    of_frames = fb.bootstrap_test(frames, lambda a, b: a.v.mean() - b.v.mean(), rng=0)
    assert of_frames.pvalue == fb.bootstrap_test((x, y), fb.stat.mean_difference, rng=0).pvalue


def test_a_statistic_that_skips_nan():
    x = [1, 2, np.nan, 4, 5, 6, 7, 8, 9, 10]
    assert 0.005 < fb.bootstrap_test(x, np.nanmean, value=3, rng=0).pvalue < 0.1


def test_constant_data_is_no_evidence(rng):
    z = rng.normal(size=30)
    cases = [
        (([0.1] * 7,), np.mean, 5),
        (([0.1] * 7,), np.mean, 0.1),
        ((z, z + 0.1), fb.stat.mean_difference, -0.1),
    ]
    for data, statistic, value in cases:
        with pytest.warns(RuntimeWarning, match="undefined"):
            assert fb.bootstrap_test(data, statistic, value=value, paired=True).pvalue == 1


def test_rare_amounts_warn():
    with pytest.warns(RuntimeWarning, match="floor"):
        fb.bootstrap_test([0] * 997 + [1, 2, 5], np.mean, value=0.5)


def test_a_fitted_null_gives_lilliefors_test():
    def distance(x):
        return stats.ks_1samp(stats.zscore(x, ddof=1), stats.norm.cdf).statistic

    x, options = (
        np.random.default_rng(0).normal(size=30) ** 2,
        {"alternative": "greater", "n_resamples": 999, "rng": 0},
    )
    result = fb.bootstrap_test(x, distance, null=fb.Parametric(stats.norm), **options)
    # Lilliefors' critical value at 5% for 30 rows, as corrected by Dallal and Wilkinson (1986).
    assert np.quantile(result.null_distribution, 0.95) == pytest.approx(0.159, abs=0.008)
    assert result.pvalue < 0.05


def test_a_simulated_null_gives_the_likelihood_ratios_own_distribution(rng):
    def one_mean(x, y, rng):
        pooled = np.r_[x, y]
        return np.split(rng.normal(pooled.mean(), pooled.std(), len(pooled)), [len(x)])

    def likelihood_ratio(x, y):
        within = len(x) * x.var() + len(y) * y.var()
        return 12 * np.log(12 * np.concatenate([x, y]).var() / within)

    data, null = (rng.normal(size=5), rng.normal(size=7)), fb.Parametric(one_mean)
    result = fb.bootstrap_test(data, likelihood_ratio, null=null, n_resamples=2000, rng=0)
    f = 10 * np.expm1(result.null_distribution / 12)
    assert stats.ks_1samp(f, stats.f(1, 10).cdf).pvalue > 1e-6
    with pytest.raises(ValueError, match="no `scheme` or `value`"):
        fb.bootstrap_test(data, likelihood_ratio, null=null, value=1)
