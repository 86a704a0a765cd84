"""Intervals against their formulas, and on small inputs whose ideal bootstrap is known."""

import numpy as np
import pytest
from scipy import stats
from support import OneAtATime, Plain, both_engines, quietly

import fastboot as fb

METHODS = ["BCa", "percentile", "basic", "BC", "normal", "studentized"]
MANY = {"n_resamples": 200_000, "rng": 0}


@pytest.mark.parametrize("method", METHODS)
def test_formula(method, rng):
    x, tails = rng.exponential(size=25), np.array([0.05, 0.95])
    result = fb.bootstrap(x, np.mean, method=method, confidence_level=0.9, rng=1)
    resamples = x[np.array(list(fb.indices(25, 9999, rng=1)))]
    means, z, d = resamples.mean(axis=1), stats.norm.ppf(tails), x - x.mean()
    z0, a = stats.norm.ppf(np.mean(means < x.mean())), (d**3).sum() / 6 / (d**2).sum() ** 1.5
    pivots = (means - x.mean()) / resamples.std(axis=1)
    expected = {
        "percentile": np.quantile(means, tails),
        "basic": 2 * x.mean() - np.quantile(means, 1 - tails),
        "normal": 2 * x.mean() - means.mean() + z * means.std(ddof=1),
        "BC": np.quantile(means, stats.norm.cdf(2 * z0 + z)),
        "BCa": np.quantile(means, stats.norm.cdf(z0 + (z0 + z) / (1 - a * (z0 + z)))),
        "studentized": x.mean() - x.std() * np.quantile(pivots, 1 - tails),
    }
    np.testing.assert_allclose(result.confidence_interval, expected[method], rtol=1e-10)
    assert result.standard_error == pytest.approx(means.std(ddof=1))
    assert result.bias == pytest.approx(means.mean() - x.mean())


@pytest.mark.parametrize("method", METHODS)
def test_monte_carlo_error_is_the_spread_between_seeds(method, rng):
    x = rng.exponential(size=30)
    runs = [fb.bootstrap(x, np.mean, method=method, n_resamples=4000, rng=s) for s in range(300)]
    spread = np.std([run.confidence_interval for run in runs], axis=0)
    np.testing.assert_allclose(np.mean([r.monte_carlo_error for r in runs], 0), spread, rtol=0.2)


@pytest.mark.parametrize("method", METHODS)
def test_one_sided_limits_are_those_of_twice_the_tail(method, rng):
    result = fb.bootstrap(rng.normal(size=20), np.std, method=method, confidence_level=0.9, rng=0)
    low, high = result.confidence_interval
    for side, expected in {"less": (-np.inf, high), "greater": (low, np.inf)}.items():
        assert result.interval(confidence_level=0.95, alternative=side) == pytest.approx(expected)


@both_engines
@pytest.mark.parametrize("method", METHODS[:5])
def test_interval_equals_a_run_with_that_method(method, engine, rng):
    x = rng.exponential(size=20)
    first = fb.bootstrap(x, engine(np.mean), method="basic", rng=0)
    expected = fb.bootstrap(x, engine(np.mean), method=method, rng=0).confidence_interval
    x[:] = 0
    assert first.interval(method=method) == expected


def test_studentized_interval_needs_its_own_run(rng):
    x = rng.normal(size=20)
    first = fb.bootstrap(x, np.mean, rng=0)
    with pytest.raises(ValueError, match="bootstrap_result=result, n_resamples=0"):
        first.interval(method="studentized")
    again = fb.bootstrap(x, np.mean, method="studentized", bootstrap_result=first, n_resamples=0)
    direct = fb.bootstrap(x, np.mean, method="studentized", rng=0)
    assert again.confidence_interval == direct.confidence_interval


@pytest.mark.parametrize(
    ("statistic", "n_samples"),
    [(np.std, 1), (stats.kurtosis, 1), (fb.stat.pearson, 2), (fb.stat.mean_ratio, 2)],
)
def test_delta_method_error_of_each_replicate(statistic, n_samples, rng):
    """Copying a resample many times turns the jackknife into the delta method."""
    data, copies = rng.exponential(size=(n_samples, 12)), 3000
    options = {"method": "studentized", "n_resamples": 5, "rng": 0, "paired": True}
    with quietly():
        errors = fb.bootstrap(data, statistic, **options)._run.replicates.standard_errors
    for rows, error in zip(fb.indices(12, 5, rng=0), errors, strict=True):
        jackknife = fb.jackknife(np.tile(data[:, rows], copies), statistic, paired=True)
        assert jackknife.standard_error * np.sqrt(copies) == pytest.approx(error, rel=0.01)


def test_inner_bootstrap_agrees_with_the_delta_method(rng):
    x, options = rng.exponential(size=30), {"method": "studentized", "n_resamples": 1000, "rng": 0}
    inner, delta = (fb.bootstrap(x, f, **options) for f in (Plain(np.mean), np.mean))
    ratios = inner._run.replicates.standard_errors / delta._run.replicates.standard_errors
    assert ratios.mean() == pytest.approx(1, abs=0.015)
    assert inner.confidence_interval == pytest.approx(delta.confidence_interval, rel=0.05)
    native, called = (fb.bootstrap(x, f, **options) for f in (np.median, Plain(np.median)))
    assert native.confidence_interval == pytest.approx(called.confidence_interval)


def test_grouped_jackknife_gives_the_acceleration(rng):
    x = rng.lognormal(sigma=1.5, size=3000)
    exact, grouped = (
        fb.bootstrap(x, f, method="BCa", n_resamples=99, rng=0)._run.replicates.facts.acceleration
        for f in (np.mean, Plain(np.mean))
    )
    assert exact > 0.02
    assert grouped == pytest.approx(exact, abs=0.003)


@both_engines
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("value", [7, 0.1])
def test_constant_data(value, method, engine):
    with pytest.warns(stats.DegenerateDataWarning) as caught:
        result = fb.bootstrap([value] * 8, engine(np.mean), method=method, n_resamples=99, rng=0)
    assert len(caught) == 1
    assert result.confidence_interval == pytest.approx((value, value), rel=1e-15)
    assert result.standard_error == 0


@both_engines
def test_tied_quantile(engine):
    result = fb.bootstrap([1, 2, 2, 3, 3, 3, 4, 5, 9], engine(np.median), **MANY)
    assert result.confidence_interval == (2, 5)
    assert result.standard_error == pytest.approx(0.655996, rel=0.02)


@both_engines
@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (0.1, 0), (0.7, 0), (0.1, 36), (0.1, 1e9)])
def test_units_do_not_change_the_interval(unit, offset, engine):
    x = np.array([0, 0, 0, 0, 0, 0, 1, 1, 1, 3]) * unit + offset
    interval = fb.bootstrap(x, engine(np.mean), method="BCa", **MANY).confidence_interval
    np.testing.assert_allclose((np.array(interval) - offset) / unit, [0.2, 1.5], rtol=1e-4)


@both_engines
@pytest.mark.parametrize("scale", [1e-110, 1e-300, 1e290, np.float32(1e13)])
def test_extreme_scale(scale, engine):
    x = np.array([1, 2, 3, 4, 5, 6, 7, 20], dtype=type(scale)) * scale
    result = fb.bootstrap(x, engine(np.mean), **MANY)
    np.testing.assert_allclose(
        np.divide(result.interval(method="BCa"), scale), [3.375, 12.5], atol=0.126
    )
    assert result.standard_error / scale == pytest.approx(np.sqrt(31.5 / 8), rel=0.01)


@both_engines
def test_integer_statistic(engine):
    result = fb.bootstrap([4, 5, 6, 7], engine(np.sum), **MANY)
    assert result.interval(method="BCa") == (18, 26)
    assert result.standard_error == pytest.approx(2.236068, rel=0.01)


@both_engines
def test_unequal_samples(engine):
    # The lower limit is at level 0.004, where the next step but one is 0.0003 away.
    data = [1, 2, 4], [2, 3, 5, 8, 30]
    result = fb.bootstrap(data, engine(fb.stat.mean_difference), n_resamples=3e6, rng=0)
    assert result._run.replicates.facts.acceleration == pytest.approx(-0.097755, abs=1e-6)
    assert result.interval(method="BCa") == pytest.approx((-22.333, -1.133), abs=0.068)


@both_engines
def test_resamples_of_one_class_are_counted_and_left_out(engine):
    data, n = ([0, 0, 0, 0, 1, 1], [1, 2, 3, 5, 4, 6]), 20_000
    with pytest.warns(RuntimeWarning, match="undefined"):
        result = fb.bootstrap(
            data, engine(fb.stat.auc), paired=True, method="percentile", n_resamples=n, rng=0
        )
    assert result.n_undefined / n == pytest.approx(65 / 729, abs=0.01)
    assert result.confidence_interval == (0.4, 1)
    assert "n_undefined" in repr(result)


def test_infinite_replicates_stay_in_the_interval():
    result = fb.bootstrap(([1, 2, 3], [0, 0, 1]), fb.stat.mean_ratio, method="percentile", rng=0)
    assert result.confidence_interval.high == result.standard_error == np.inf
    assert result.n_undefined == 0


def test_bca_says_when_it_is_undefined():
    with pytest.warns(RuntimeWarning, match="do not surround"):
        result = fb.bootstrap(np.arange(50), OneAtATime(lambda x: len(set(x))), rng=0)
    assert np.isnan(result.confidence_interval).all()


def test_jackknife_interval_of_a_mean_difference_is_welchs(rng):
    x, y = rng.normal(size=8), rng.normal(scale=3, size=15)
    expected = stats.ttest_ind(x, y, equal_var=False).confidence_interval(0.9)
    result = fb.jackknife((x, y), fb.stat.mean_difference, confidence_level=0.9)
    assert result.confidence_interval == pytest.approx(expected)


def test_jackknife_warns_where_it_fails():
    with pytest.warns(RuntimeWarning, match="inconsistent for a quantile"):
        fb.jackknife([1, 2, 3, 4], np.median)
    with pytest.warns(RuntimeWarning, match="without some row"):
        result = fb.jackknife(([0, 0, 1], [1, 2, 3]), fb.stat.auc, paired=True)
    assert np.isnan(result.standard_error)


@pytest.mark.parametrize(
    ("statistic", "n"), [(np.mean, 10**6), (fb.stat.trimmed_mean(0), 10**5), (Plain(np.mean), 2000)]
)
def test_jackknife_at_an_offset(statistic, n, rng):
    x = 1.7e9 + 1e-3 * rng.normal(size=n)
    result = fb.jackknife(x, statistic)
    assert result.standard_error == pytest.approx((x - 1.7e9).std(ddof=1) / np.sqrt(n))
    assert abs(result.bias) < 1e-4 * result.standard_error


def test_an_outlier_does_not_make_other_resamples_undefined(rng):
    result = fb.bootstrap(np.r_[rng.normal(size=30), 1e9], np.var, method="studentized", rng=0)
    assert result.n_undefined == 0


def test_studentized_interval_where_the_delta_method_sees_nothing():
    with pytest.warns(RuntimeWarning, match="undefined"):
        low, high = fb.bootstrap(
            [0, 1] * 10, np.var, method="studentized", rng=0
        ).confidence_interval
    assert high - low > 0.01


def test_small_shares_of_large_values_are_not_ties():
    def interval(x):
        share = Plain(lambda values, axis: (values <= x[1]).mean(axis))
        return fb.bootstrap(x, share, n_resamples=999, rng=0).confidence_interval

    assert interval(1.7e12 + 1000 * np.arange(4096)) == interval(np.arange(4096))


@pytest.mark.parametrize("undefined", [0, 0.02, 0.3])
@pytest.mark.parametrize("level", [0.99, 0.835, 0.83, 0.2])
def test_limits_of_long_runs_equal_numpy(level, undefined, rng):
    x = rng.normal(size=20)
    cut = x.mean() + x.std() / np.sqrt(20) * stats.norm.isf(undefined)
    with quietly():
        result = fb.bootstrap(
            x,
            lambda x: np.nan if x.mean() > cut else x.mean(),
            method="percentile",
            n_resamples=70_000,
            confidence_level=level,
            rng=0,
        )
    expected = np.nanquantile(result.bootstrap_distribution, [0.5 - level / 2, 0.5 + level / 2])
    np.testing.assert_allclose(result.confidence_interval, expected)
    assert result.standard_error == pytest.approx(np.nanstd(result.bootstrap_distribution, ddof=1))
