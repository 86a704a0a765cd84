"""The default interval where a survival curve has few events or few rows at risk."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import plain_survival as plain
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import quietly

import fastboot as fb

NOTE = "Sparse survival curve"
TIME, EVENT, _, _ = plain.trial(80, decimals=3)
LAST = TIME.max()
EVENT[TIME.argmax()] = 0
UNCENSORED = np.arange(1.0, 41), np.ones(40)


def run(data, statistic, **options):
    with quietly():
        return fb.bootstrap(data, statistic, n_resamples=499, rng=1, **options)


paired = partial(run, paired=True)


@pytest.mark.parametrize("n_events", [0, 1, 3, 38, 40])
def test_without_censoring_the_limits_contain_clopper_and_pearsons(n_events):
    low, high = paired(UNCENSORED, fb.stat.survival(n_events + 0.5)).confidence_interval
    exact = stats.binomtest(40 - n_events, 40).proportion_ci()
    assert low <= exact.low + 0.01
    assert high >= exact.high - 0.01
    if n_events in (0, 40):  # every replicate is the same, so no other rule acts
        assert_allclose([low, high], exact, atol=0.005)


def test_censored_rows_say_nothing_of_later_times():
    time = np.repeat([1.0, 5, 9], [100, 20, 1])
    result = paired((time, time == 9), fb.stat.survival([1, 3, 5]))
    assert_allclose(result.confidence_interval.low, 0.025 ** (1 / np.array([121, 21, 21])), 0.02)


def test_a_curve_starts_at_one():
    result = paired((TIME, EVENT), fb.stat.survival([0, 1e-6]))
    assert result[0].confidence_interval.low == 1 > result[1e-6].confidence_interval.low


def test_a_well_supported_time_gets_no_such_limits():
    assert NOTE not in str(paired((TIME, EVENT), fb.stat.survival(6)))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"scheme": fb.Cluster(np.arange(80) // 2)},
        {"scheme": fb.Bayesian()},
        {"scheme": fb.Stationary(3)},
        {"scheme": fb.Subsample(40)},
        {"scheme": fb.Survey(1 + np.arange(80) % 3)},
        {"scheme": fb.Survey(np.ones(80), replicates=1 - np.eye(80), scale=1)},
        {"frequencies": np.full(80, 1000)},
        {"by": np.arange(80) % 2},
    ],
)
def test_past_the_last_observation_survival_may_be_zero(options):
    event = EVENT * (TIME < 15)
    result = paired((TIME, event), fb.stat.survival(LAST + 1), **options)
    assert np.all(result.statistic > 0)
    assert np.all(result.confidence_interval.low == 0)
    assert NOTE in str(result)


def test_a_restricted_mean_counts_on_nothing_past_the_last_observation():
    near, far = (paired((TIME, EVENT), fb.stat.restricted_mean(t)) for t in (LAST, 100 * LAST))
    assert far.statistic > 10 * near.statistic
    assert far.confidence_interval.low < near.statistic


def test_a_median_that_is_not_reached_has_a_lower_limit():
    result = paired((np.minimum(TIME, 2), EVENT * (TIME < 2)), fb.stat.median_survival)
    assert result.statistic == result.confidence_interval.high == np.inf
    assert result.confidence_interval.low == pytest.approx(2)


def test_a_median_that_moves_for_a_single_row_does_not_rest_on_it():
    n_such = 0
    for seed in range(200):
        data = plain.trial(60, seed, decimals=6)[:2]
        left_out = fb.jackknife(data, fb.stat.median_survival, paired=True)
        if np.count_nonzero(left_out.values != left_out.statistic) == 1:
            n_such += 1
            printed = str(paired(data, fb.stat.median_survival))
            assert "One active unit" not in printed
            assert "Long side" not in printed
    assert n_such


def test_with_no_events_the_units_are_counted():
    statistic = fb.stat.survival(0.5)
    clustered = paired(UNCENSORED, statistic, scheme=fb.Cluster(np.arange(40) // 5))
    table = paired(UNCENSORED, statistic, frequencies=np.full(40, 1000))
    weighted = paired(UNCENSORED, statistic, scheme=fb.Survey(np.full(40, 1000)))
    for result, n_units in [(clustered, 8), (table, 40_000), (weighted, 40)]:
        assert 1 - result.confidence_interval.low == pytest.approx(1 - 0.025 ** (1 / n_units), 0.05)


def test_each_curve_of_a_difference_goes_against_the_limit():
    def gain(d):
        curve, is_new = fb.stat.survival([0.5, 100]), d.arm == "new"
        return curve(d.time[is_new], d.dead[is_new]) - curve(d.time[~is_new], d.dead[~is_new])

    arm = np.repeat(["new", "old"], [10, 30])
    frame = pd.DataFrame({"time": UNCENSORED[0], "dead": np.arange(40) != 9, "arm": arm})
    low, high = run(frame, gain).confidence_interval
    assert_allclose([low[0], high[0]], [0.025 ** (1 / 10) - 1, 1 - 0.025 ** (1 / 30)], rtol=0.06)
    assert low[1] <= -0.95 * (1 - 0.025 ** (1 / 30))


def test_the_limits_depend_on_neither_the_unit_of_time_nor_the_order_of_the_rows():
    days = paired((TIME, EVENT), fb.stat.restricted_mean(100))
    weeks = paired((TIME[::-1] / 7, EVENT[::-1]), fb.stat.restricted_mean(100 / 7))
    assert weeks.confidence_interval.low * 7 == pytest.approx(days.confidence_interval.low)


def test_a_stored_result_keeps_them_at_every_level():
    result = paired(UNCENSORED, fb.stat.survival(0.5))
    low, _ = pickle.loads(pickle.dumps(result)).interval(confidence_level=0.8)
    assert low == result.interval(confidence_level=0.8).low == pytest.approx(0.1 ** (1 / 40), 0.01)
