"""Each rule of the default interval, against a formula or an exact interval."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from rule_cases import DESIGN, TOWNS, censored_lives, entropy, masked_mean, median_survival
from scipy import stats
from support import OneAtATime, engines, normal, quietly

import fastboot as fb

run = partial(fb.bootstrap, n_resamples=999, rng=0)


def events(k, n):
    return 1.0 * (np.arange(n) < k)


def contains(interval, inner, slack=1e-9):
    return interval[0] <= inner[0] + slack and inner[1] - slack <= interval[1]


def gap(arm, y):
    return y[arm].mean() - y[~arm].mean()


def student(x):
    return stats.t.interval(0.95, len(x) - 1, np.mean(x), stats.sem(x))


# Few units


@engines
@pytest.mark.parametrize("m", [2, 3, 5])
def test_a_small_subgroup_gets_students_interval(m, engine):
    y, inside = normal(60), np.arange(60) < m
    y[:m] = np.linspace(0, 1, m) ** 1.01
    with quietly():
        result = run((y, inside), engine(masked_mean), paired=True)
    assert contains(result.confidence_interval, student(y[:m]))
    assert m > 3 or np.allclose(result.confidence_interval, student(y[:m]))


def test_a_survey_domain_gets_students_interval_of_its_clusters():
    y = normal(400)
    with quietly():
        result = run(y, np.mean, by=np.isin(TOWNS, [0, 4]), scheme=DESIGN)
    means = [y[:10].mean(), y[40:50].mean()]
    assert np.ptp(np.array(result.confidence_interval)[:, 1]) >= 0.999 * np.ptp(student(means))


@engines
def test_one_active_unit_gives_no_limits(engine):
    with quietly():
        result = run((normal(60), np.arange(60) < 1), engine(masked_mean), paired=True)
    assert result.confidence_interval == (-np.inf, np.inf)
    assert "One active unit" in str(result)


@engines
def test_a_group_of_one_row_gives_no_limits_beside_a_larger_group(engine):
    with quietly():
        result = run((np.arange(60) < 1, normal(60)), engine(gap), paired=True)
    assert result.confidence_interval == (-np.inf, np.inf)


# The long side


@pytest.mark.parametrize("k", [1, 2, 3, 5])
def test_a_few_outliers_do_not_send_the_long_side_far_out(k):
    exact = stats.binomtest(k, 200).proportion_ci().high
    assert (
        exact
        <= run(events(k, 200), OneAtATime(np.mean), n_resamples=1999).confidence_interval.high
        < 2 * exact
    )


# Bias


@engines
def test_a_biased_statistic(engine):
    result = run(np.random.default_rng(0).integers(50, size=100), engine(entropy))
    estimate, bias, se = result.statistic, result.bias, result.standard_error
    assert bias < -se / 4
    percentile = np.quantile(result.bootstrap_distribution, [0.025, 0.975])
    assert contains(result.confidence_interval, percentile)
    assert contains(result.confidence_interval, [estimate - 2 * se, estimate - 2 * bias + 2 * se])


def test_the_median_of_a_rating_stays_on_its_scale():
    assert run([3] * 11 + [4] * 9, np.median).confidence_interval == (3, 4)


# Few or no events


@pytest.mark.parametrize(("k", "n"), [(1, 50), (3, 200), (10, 5000), (197, 200)])
@pytest.mark.parametrize("scale", [1, 100])
def test_a_small_count_contains_clopper_and_pearsons_interval(k, n, scale):
    exact = scale * np.array(stats.binomtest(k, n).proportion_ci())
    found = run(scale * events(k, n), np.mean).confidence_interval
    assert contains(found, exact, slack=0.005 * np.ptp(exact))
    assert np.ptp(found) < 1.15 * np.ptp(exact)


@pytest.mark.parametrize(("a", "b"), [(25, 0), (30, 3), (12, 2), (2, 12), (0, 5), (0, 1)])
def test_a_ratio_of_rare_events_is_the_exact_conditional_one(a, b):
    shares = np.array(stats.binomtest(a, a + b).proportion_ci())
    with quietly():
        result = run((events(a, 5000), events(b, 5000)), fb.stat.mean_ratio)
        assert_allclose(result.confidence_interval, shares / (1 - shares), rtol=0.1)


@pytest.mark.parametrize(("a", "b", "n"), [(6, 4, 50), (60, 50, 500)])
def test_a_difference_of_counts_in_a_denominator_may_have_either_sign(a, b, n):
    with quietly():
        result = run((events(a, n), events(b, n)), lambda a, b: 1 / (a.mean() - b.mean()))
    assert result.confidence_interval == (-np.inf, np.inf)


def test_pvalues_follow_the_limits_of_a_count():
    result = run(events(3, 200), np.mean)
    exact = 2 * stats.binom.cdf(3, 200, 0.05)
    assert result.test(0.05).pvalue >= 0.95 * exact
    assert result.test(result.confidence_interval.high).pvalue == pytest.approx(0.05, abs=1e-3)


@pytest.mark.parametrize("coding", [(0, 1), (0, 100), (1, 2)])
def test_no_test_rejects_an_arm_without_events(coding):
    a, b = (np.where(events(k, n), coding[1], coding[0]) for k, n in [(0, 10), (30, 400)])
    with quietly():
        assert fb.bootstrap_test((a, b), fb.stat.mean_difference, rng=0).pvalue > 0.2
        for scheme in None, fb.Wild():
            fit = fb.regression(events(10, 410), np.r_[a, b], scheme=scheme, n_resamples=999, rng=0)
            assert fit.pvalue[1] > 0.2


@pytest.mark.parametrize("k", [2, 4, 5])
def test_a_few_discordant_pairs_are_not_significant(k):
    pairs = events(150, 200), events(150 - k, 200)
    assert stats.binomtest(k, k).pvalue > 0.05
    with quietly():
        assert fb.bootstrap_test(pairs, fb.stat.mean_difference, paired=True, rng=0).pvalue > 0.05


def test_a_model_that_is_simulated_is_not_what_a_shift_test_tests():
    x = np.random.default_rng(0).poisson(4, 50)
    with pytest.warns(RuntimeWarning, match="monte_carlo_test"):
        fb.bootstrap_test(x, np.var, scheme=fb.Parametric(stats.poisson), n_resamples=199, rng=0)


# Beyond the data, and bounds


@pytest.mark.parametrize("seed", [8, 55])
def test_infinite_replicates_are_no_sign_of_a_pole(seed):
    with quietly():
        result = run(censored_lives(np.random.default_rng(seed)), median_survival, paired=True)
    assert 0 < result.confidence_interval.low < 1


@engines
def test_a_ratio_is_not_taken_for_a_correlation(engine):
    a, b = np.array([[8.0, 9, 7, 10], [10, 9, 11, 10.5]])
    ratio = engine(lambda a, b: a.mean() / b.mean())
    small, large = (run((k * a, b), ratio).confidence_interval for k in (1, 100))
    assert small.high > 1
    assert_allclose(np.multiply(small, 100), large)


def test_the_zeros_that_fill_a_matrix_lie_within_its_bounds():
    with quietly():
        result = run(normal(4), lambda x: 2 * np.diag(1 + np.array([x.var(), x.std()])))
    assert result.engine == "native"
    assert_allclose(np.array(result.confidence_interval)[:, 0, 1], 0)


def test_no_trial_moves_a_value_far_out():
    days, seen = np.random.default_rng(0).integers(1, 60, 30), []

    def far_quantile(days):
        seen.append(np.abs(days).max())
        return np.quantile(days, 0.99)

    assert run(days, far_quantile, n_resamples=99).confidence_interval.high == np.inf
    assert max(seen) <= days.max() + np.ptp(days)


# Without the jackknife


def test_a_function_that_needs_every_row():
    x, residuals = normal(2, 40)

    def slope(residuals):
        return np.polyfit(x, 2 * x + residuals, 1)[0]

    result = run(residuals, slope)
    assert "No jackknife: " in str(result)
    assert contains(result.confidence_interval, result.interval(method="BC"))
    with pytest.raises(ValueError, match="jackknife of `method='BCa'`"):
        run(residuals, slope, method="BCa")


# Groups and tests without events


@pytest.mark.parametrize(("event", "no_event"), [(1, 0), (100, 0), (2, 1), (0, 1), (1, 2)])
@pytest.mark.parametrize("n_other_rows", [40, 55])
def test_a_constant_group_takes_its_event_from_the_others(event, no_event, n_other_rows):
    y = np.where(np.r_[np.zeros(40), events(10, n_other_rows)], event, no_event)
    limits = run(y, np.mean, by=np.arange(len(y)) >= 40)[False].confidence_interval
    far = no_event + (event - no_event) * stats.beta.isf(0.025, 1, 40)
    assert_allclose(limits, sorted([no_event, far]))


def test_a_column_that_describes_the_groups_offers_no_events():
    stores = pd.DataFrame({"sales": normal(60), "area": np.repeat([50.0, 5.0], 30)})
    result = run(stores, OneAtATime(lambda d: (d.sales / d.area).mean()), by=np.arange(60) // 30)
    assert "No events" not in str(result)


@pytest.mark.parametrize(("value", "expected"), [(0.01, 2 * 0.99**100), (0.5, 0.001)])
def test_no_events_are_tested_by_the_binomial_distribution(value, expected):
    result = fb.bootstrap_test(np.zeros(100), np.mean, value=value, n_resamples=999, rng=0)
    assert_allclose(result.pvalue, expected, rtol=1e-6)


@pytest.mark.parametrize("dtype", [bool, float])
@pytest.mark.parametrize("n", [2, 3])
def test_two_constant_samples_get_the_exact_pvalue(n, dtype):
    samples = np.zeros(n, dtype), np.ones(n, dtype)
    with quietly():
        apart, paired = (
            fb.bootstrap_test(samples, fb.stat.mean_difference, paired=paired, rng=0).pvalue
            for paired in (False, True)
        )
    assert apart == pytest.approx(stats.fisher_exact([[n, 0], [0, n]]).pvalue, abs=0.01)
    assert paired == pytest.approx(stats.binomtest(0, n).pvalue)


@pytest.mark.parametrize(("constant", "value"), [(0, 5), (1, 1.05)])
def test_a_constant_sample_rejects_no_value_that_is_not_a_rate(constant, value):
    with pytest.warns(RuntimeWarning):
        result = fb.bootstrap_test(np.full(20, constant), np.mean, value=value, rng=0)
    assert result.pvalue == 1


def test_rows_outside_a_mask_do_not_hide_a_count():
    y, arm = np.r_[events(25, 1000), events(0, 1000), -np.ones(1000)], np.arange(3000) // 1000
    with quietly():
        result = run((y, arm), lambda y, arm: y[arm == 0].mean() / y[arm == 1].mean(), paired=True)
    assert_allclose(result.confidence_interval, [6.29, np.inf], rtol=0.01)


@pytest.mark.parametrize("n", [3, 10, 11])
def test_an_unseen_event_is_as_small_as_the_others(n):
    with quietly():
        by_group = run(np.r_[np.zeros(n), events(15, 40) / 100], np.mean, by=np.arange(n + 40) >= n)
        ones, hundredths = (
            run((np.zeros(n), size * events(3, 40)), fb.stat.mean_difference) for size in (1, 0.01)
        )
    assert by_group.confidence_interval.high[0] == pytest.approx((1 - 0.025 ** (1 / n)) / 100)
    assert_allclose(ones.confidence_interval, np.multiply(hundredths.confidence_interval, 100))


def test_a_column_of_lists_offers_no_events():
    frame = pd.DataFrame({"tags": ["a"] * 40 + [["a", "b"]] * 40, "x": 1 - events(70, 80)})
    with quietly():
        result = run(frame, lambda d: d["x"].mean(), by=np.arange(80) // 40)
    assert result.confidence_interval.high[0] == pytest.approx(1 - 0.025 ** (1 / 40))


@engines
@pytest.mark.parametrize(
    ("statistic", "value"), [(lambda x: 100 * x.mean(), 2), (lambda x: x.sum(), 0.8)]
)
def test_no_events_are_tested_in_the_units_of_the_statistic(engine, statistic, value):
    with quietly():
        result = fb.bootstrap_test(np.zeros(40), engine(statistic), value=value, rng=0)
    assert result.pvalue == pytest.approx(2 * 0.98**40, rel=0.01)


@engines
@pytest.mark.parametrize(("no_event", "event"), [(0, 100), (1, 2), (100, 0)])
def test_a_constant_group_is_tested_with_the_others_event(engine, no_event, event):
    y, value = np.where(np.arange(80) < 77, no_event, event), 0.98 * no_event + 0.02 * event
    with quietly():
        result = fb.bootstrap_test(y, engine(np.mean), value=value, by=np.arange(80) // 40, rng=0)
    assert result.pvalue[0] == pytest.approx(2 * 0.98**40, rel=0.01)


@pytest.mark.parametrize("k", [1, 2, 3])
def test_a_few_events_can_reject_a_high_rate(k):
    assert fb.bootstrap_test(events(k, 1000), np.mean, value=0.05, rng=0).pvalue < 0.01


@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize(("no_event", "event"), [(1, 2), (2, 1), (-1, 1), (100, 0), (0, -20)])
def test_a_constant_arm_in_any_coding(no_event, event, paired):
    def pvalue(no_event, event):
        arms = [np.where(events(k, 30), event, no_event) for k in (5, 0)]
        return run(arms, fb.stat.mean_difference, paired=paired).test().pvalue

    assert pvalue(no_event, event) == pytest.approx(pvalue(0, 1), abs=0.005)


def test_the_total_of_a_constant_group_allows_for_an_event():
    with quietly():
        result = run(2 - events(77, 80), np.sum, by=np.arange(80) // 40)
    assert result.confidence_interval.high[0] == pytest.approx(40 * (2 - 0.025 ** (1 / 40)))


@pytest.mark.parametrize("n", [30, 60, 1000])
def test_a_called_shift_test_keeps_to_the_budget(n):
    calls = []

    def mean(d):
        calls.append(1)
        return d["x"].mean()

    fb.bootstrap_test(pd.DataFrame({"x": normal(n)}), mean, n_resamples=999, rng=0)
    assert len(calls) <= 999 + 999 / 10 + 60
