"""Compiled and called statistics agree, replicate by replicate, on random functions."""

import numpy as np
import pytest
from comparing import quick_and_slow
from grammar import ARRAYS, columns, function_from, random_case, random_fit, sentence
from scipy import stats
from support import OneAtATime, quietly

import fastboot as fb

ROW = np.arange(24)
SCHEMES = [
    None,
    None,
    fb.Stratified(ROW % 3),
    fb.Cluster(ROW // 2),
    fb.Cluster(ROW // 2, ROW // 12),
]
SCHEMES += [fb.MovingBlock(3), fb.Stationary(2), fb.Subsample(16, rate=0.5)]
HUGE = 1e13
K = {"n_resamples": 12, "rng": 0}
# pandas cannot align a filtered resample with the whole one.
DUPLICATE_LABELS = "an axis with duplicate labels"
ONLY_IF_CALLED = ("return one shape", "merge the copies", DUPLICATE_LABELS)
# Only a compiled function is known to hold an extreme.
ONLY_IF_COMPILED = "treats a minimum or maximum unlike"
# An expression shows more exactly than a trial whether a function groups by time.
EITHER_ALONE = "one row for each period"


def halves(data):
    return tuple(part for each in data for part in (each[:10], each[10:]))


def outcome(seed, function, arguments):
    """The result, its statistic and its replicates."""
    scheme, way = SCHEMES[seed // 7 % len(SCHEMES)], seed % 7
    if way == 0 and not isinstance(scheme, fb.Subsample):
        result = fb.jackknife(statistic=function, scheme=scheme, **arguments)
        return result, result.values
    if way == 1 and len(arguments["data"]) == 1:
        result = fb.permutation_test(halves(arguments["data"]), function, whole_rows=True, **K)
        return result, result.null_distribution
    result = fb.bootstrap(statistic=function, scheme=scheme, method="basic", **arguments, **K)
    return result, result.bootstrap_distribution


def assert_raises(error_type, seed, function, arguments):
    with pytest.raises((error_type, ValueError)) as raised:
        outcome(seed, function, arguments)
    assert raised.errisinstance(error_type) or ONLY_IF_COMPILED in str(raised.value)


def fails_on_repeated_rows(function, arguments):
    """If so, no trial can show that the called function is a count or a sum."""
    (frame,) = arguments["data"]
    try:
        function(frame.iloc[np.tile(np.arange(len(frame)), 2)])
    except ValueError as error:
        return DUPLICATE_LABELS in str(error)
    return False


def compared(seed, source=None):
    """Whether it was compiled."""
    source, function, arguments = random_case(seed, source)
    of_first = function
    if seed % 7 == 1 and len(arguments["data"]) == 1:

        def function(a, b):
            return of_first(a)

    with quietly():
        try:
            called, theirs = outcome(seed, OneAtATime(function), arguments)
        except Exception as error:
            if not any(each in str(error) for each in (*ONLY_IF_CALLED, EITHER_ALONE)):
                assert_raises(type(error), seed, function, arguments)
            return False
        try:
            result, ours = outcome(seed, function, arguments)
        except ValueError as error:
            if "cannot rescale it" in str(error) and fails_on_repeated_rows(of_first, arguments):
                return False
            if ONLY_IF_COMPILED not in str(error) and EITHER_ALONE not in str(error):
                raise
            return False
        # The data has one decimal, so a mean can be 0 but for rounding error. What is divided by
        # that is noise, even in the function itself, and only has to be as huge.
        is_noise = (np.abs(theirs) > HUGE) & (np.abs(ours) > HUGE) & np.isfinite(theirs)
        if not np.isfinite(theirs).any():  # over an exact 0, such a mean gives NaN or infinity
            is_noise = ~np.isfinite(ours) & (np.isnan(ours) != np.isnan(theirs))
        # An absent group's count is 0, but is NaN if the trials could not show that it is a count.
        is_absent = np.isnan(theirs) & (ours == 0)
        if is_absent.any() and fails_on_repeated_rows(of_first, arguments):
            theirs = np.where(is_absent, 0, theirs)
        ours, theirs = np.where(is_noise, 0, ours), np.where(is_noise, 0, theirs)
        scale = np.abs(theirs).max(where=np.isfinite(theirs), initial=1)
    for a, b in (result.statistic, called.statistic), (ours, theirs):
        np.testing.assert_allclose(a, b, rtol=1e-7, atol=1e-9 * scale, strict=True, err_msg=source)
    assert result._labels.axes(np.shape(result.statistic)) == called._labels.axes(
        np.shape(result.statistic)
    )
    return result.engine == "native"


def test_a_few():
    """These seeds cross each of the seven ways to resample with each scheme."""
    assert np.mean([compared(seed) for seed in range(7 * len(SCHEMES))]) > 0.5


def compared_when_shuffled(seed):
    """The same in a permutation test of one or two columns, with the others from outside."""
    rng = np.random.default_rng(seed)
    given = columns(rng)
    shuffled = list(rng.choice(list(given), rng.integers(1, 3), replace=False))
    fixed = [name for name in given if name not in shuffled]
    body = sentence(rng, ARRAYS, rng.choice(["number", "metric"]))
    source = f"lambda {', '.join(fixed)}: lambda {', '.join(shuffled)}: {body}"
    function = function_from(source)(*(given[name] for name in fixed))
    data = tuple(given[name] for name in shuffled)
    with quietly():
        try:
            called = fb.permutation_test(
                data, OneAtATime(function), permutation_type="pairings", **K
            )
        except Exception as error:
            with pytest.raises(type(error)):
                fb.permutation_test(data, function, permutation_type="pairings", **K)
            return False
        result = fb.permutation_test(data, function, permutation_type="pairings", **K)
    ours, theirs = (np.clip(each.null_distribution, -HUGE, HUGE) for each in (result, called))
    np.testing.assert_allclose(ours, theirs, rtol=1e-7, atol=1e-9, err_msg=source)
    return result.engine == "native"


@quick_and_slow("n_functions", 30, 60)
def test_with_shuffled_columns(n_functions):
    assert np.mean(list(map(compared_when_shuffled, range(n_functions)))) > 0.2


def compared_fit(seed):
    """Replicates agree to a hundredth of a standard error, or both ways raise."""
    source, function, frame = random_fit(seed)
    scheme = [None, None, fb.Stratified("t"), fb.Cluster(np.arange(50) // 2)][seed % 4]
    options = {"scheme": scheme, "method": "percentile", "n_resamples": 8, "rng": 0}
    with quietly():
        try:
            called = fb.bootstrap(frame, OneAtATime(function), **options)
        except Exception as error:
            with pytest.raises(type(error)):
                fb.bootstrap(frame, function, **options)
            return False
        result = fb.bootstrap(frame, function, **options)
        ours, theirs = (np.append(r.statistic, r.bootstrap_distribution) for r in (result, called))
        se = np.nan_to_num(stats.median_abs_deviation(theirs, scale="normal", nan_policy="omit"))
    np.testing.assert_allclose(ours, theirs, rtol=1e-7, atol=0.01 * se + 1e-9, err_msg=source)
    return result.engine == "native"


def test_a_few_fits():
    assert np.mean(list(map(compared_fit, range(8)))) > 0.5


@pytest.mark.slow
@pytest.mark.parametrize("first", range(0, 1000, 100))
def test_a_thousand_fits(first):
    assert np.mean(list(map(compared_fit, range(first, first + 100)))) > 0.5


# The seeds give the data and the scheme.
AWKWARD = {
    1993: "lambda d: (d.groupby('g').n.max() > 0.5).mean()",
    2792: "lambda d: d.groupby('g').x.median() / d.groupby('g').k.var()",
    6291: "lambda x, y, k, t, p, w: stats.mstats.winsorize(x[t == 1], (0.1, 0.2)).mean()",
    6441: "lambda d: d.groupby('g').x.mean() / (d['x'].quantile(0.3) - d['x'].quantile(0.3))",
    6470: "lambda d: d.groupby('g').x.mean() / d.groupby('g').k.mean() / d.x.mean() / d.x.count()",
    6703: "lambda d: d.groupby('g').x.var() / d.groupby('g').k.std()",
    7984: "lambda d: d.groupby('g').x.mean() / d.g.str.startswith('a').count()",
}


@pytest.mark.parametrize("seed", AWKWARD)
def test_awkward_functions(seed):
    compared(seed, AWKWARD[seed])


@pytest.mark.slow
@pytest.mark.parametrize("first", range(0, 10_000, 500))
def test_ten_thousand(first):
    assert np.mean([compared(seed) for seed in range(first, first + 500)]) > 0.5
