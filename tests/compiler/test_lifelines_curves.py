"""The twins of lifelines' curves, concordance and log-rank, against lifelines on the same rows."""

from functools import partial

import numpy as np
import pandas as pd
import plain_survival as plain
import pytest
from numpy.testing import assert_allclose
from support import OneAtATime, quietly

import fastboot as fb

lifelines = pytest.importorskip("lifelines")
KaplanMeierFitter = lifelines.KaplanMeierFitter
concordance_index = lifelines.utils.concordance_index
restricted_mean_survival_time = lifelines.utils.restricted_mean_survival_time
logrank_test = lifelines.statistics.logrank_test


def patients(n=40, seed=0):
    time, event, risk, group = plain.trial(n, seed)
    weights = np.random.default_rng(seed).uniform(0.5, 3, n)
    d = pd.DataFrame({"time": time, "dead": event, "risk": risk, "weight": weights})
    return d.assign(arm=np.array(["a", "b", "c"])[group], copies=weights.round().astype(int) + 1)


def fitted(d, **options):
    return KaplanMeierFitter().fit(d.time, d.dead, **options)


def refitted(d):
    fitter, is_a = KaplanMeierFitter(label="arm"), d.arm == "a"
    first = restricted_mean_survival_time(fitter.fit(d.time[is_a], d.dead[is_a]), t=12)
    fitter.fit(d.time[~is_a], event_observed=d.dead[~is_a] == 1, label="others")
    return first - restricted_mean_survival_time(fitter, 12)


def two_arms(a, b):
    return logrank_test(a.time, b.time, a.dead, b.dead).test_statistic


def weighted(d):
    fit = fitted(d, weights=d.weight)
    return [fit.predict(5), fit.median_survival_time_, restricted_mean_survival_time(fit, 15)]


FUNCTIONS = {
    "one time": lambda d: fitted(d).predict(7),
    "times": lambda d: fitted(d).predict([9.5, 0, 3, 100]),
    "Series": lambda d: fitted(d).survival_function_at_times(np.array([2, 4])),
    "Series of one": lambda d: fitted(d).survival_function_at_times(6).iloc[0],
    "median": lambda d: fitted(d).median_survival_time_,
    "uncensored median": lambda d: KaplanMeierFitter().fit(d.weight).median_survival_time_,
    "median not reached": lambda d: (
        KaplanMeierFitter().fit(d.time, d.time < 4).median_survival_time_
    ),
    "whole weights": lambda d: fitted(d, weights=d.copies).median_survival_time_,
    "fractional weights": weighted,
    "a fitter used twice": refitted,
    "C": lambda d: concordance_index(d.time, -d.risk, d.dead),
    "C of negative outcomes": lambda d: concordance_index(d.risk, d.weight.astype("float32")),
    "log-rank": lambda d: two_arms(d[d.arm == "a"], d[d.arm != "a"]),
    "log-rank of overlapping arms": lambda d: two_arms(d[d.arm == "a"], d),
    "log-rank of three": lambda d: (
        lifelines.statistics.multivariate_logrank_test(d.time, d.arm, d.dead).test_statistic
    ),
}


def assert_matches(data, function, n_resamples, **options):
    run = partial(fb.bootstrap, data, n_resamples=n_resamples, method="percentile", rng=1)
    with quietly():
        ours, theirs = run(function, **options), run(OneAtATime(function), **options)
    assert ours.engine == "native", ours
    assert_allclose(ours.bootstrap_distribution, theirs.bootstrap_distribution, 1e-10, 1e-12)
    assert ours.to_frame().index.equals(theirs.to_frame().index)


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_matches_lifelines(function):
    assert_matches(patients(), function, 4)


@pytest.mark.slow
@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
@pytest.mark.parametrize("n", [16, 61, 300])
def test_matches_lifelines_on_many_resamples(function, n):
    assert_matches(patients(n, seed=n), function, 100)


def test_a_weighted_curve_that_falls_to_zero_is_left_to_lifelines():
    d = patients(12)
    d["dead"] = d.time < d.time.max()  # so the curve falls to 0 only in some resamples
    assert_matches(d, lambda d: fitted(d, weights=d.weight).predict(100), 20)


def test_the_log_rank_of_two_samples():
    d = patients()
    arms = d[:15], d[15:]
    assert_matches(arms, two_arms, 5)
    run = partial(fb.permutation_test, arms, n_resamples=5, alternative="greater", rng=1)
    with quietly():
        ours, theirs = run(two_arms), run(OneAtATime(two_arms))
    assert ours.engine == "native"
    assert_allclose(ours.null_distribution, theirs.null_distribution)


def test_a_resample_with_no_pair_raises_as_lifelines_does():
    d = patients().assign(dead=np.arange(40) == 3)
    with pytest.raises(ZeroDivisionError):
        fb.bootstrap(d, FUNCTIONS["C"], n_resamples=99, rng=1)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda d: fitted(d, entry=d.time * 0).predict(3), "entry"),
        (lambda d: fitted(d).predict(3.5, interpolate=True), "interpolate"),
        (lambda d: KaplanMeierFitter().fit(d.time - 2).predict(3), "negative"),
        (lambda d: KaplanMeierFitter().fit(d.time, d.dead * 2).predict(3), "not 0 or 1"),
        (lambda d: restricted_mean_survival_time(KaplanMeierFitter().fit(d.time)), "infinite"),
        (lambda d: logrank_test(d.time, d.weight, weightings="peto").test_statistic, "weightings"),
    ],
)
def test_what_differs_is_called(function, reason):
    with quietly():
        result = fb.bootstrap(patients(), function, n_resamples=2, method="percentile", rng=1)
    assert result.engine == "python"
    assert reason in str(result)
