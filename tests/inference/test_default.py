"""The default interval: its formula, and what it does where the data cannot say."""

import json
import pickle
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
import support
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.metrics import accuracy_score, recall_score
from support import OneAtATime, both_engines, engines, normal, quietly

import fastboot as fb
from fastboot._inference.influence import influence
from fastboot._inference.quantiles import student_quantiles

run = partial(fb.bootstrap, n_resamples=1999, rng=0)


@given(st.floats(1e-15, 0.499), st.floats(1, 1e7) | st.just(np.inf))
def test_students_quantiles_agree_with_scipy(level, freedom):
    assert_allclose(student_quantiles(level, freedom), stats.t.ppf(level, freedom), rtol=1e-7)


def expanded(replicates, estimate, influences):
    """Straight from the formula, given each sample's influence values."""
    sizes = np.array(list(map(len, influences)))
    v, cubes, fourths = (np.array([(u**k).sum() for u in influences]) for k in (2, 3, 4))
    w = v * sizes / (sizes - 1)
    freedom = np.minimum(sizes - 1, 2 * sizes / (sizes * fourths / v**2 - 1))
    z = np.sqrt(w.sum() / v.sum()) * stats.t.ppf(0.975, w.sum() ** 2 / (w**2 / freedom).sum())
    z0, a = stats.norm.ppf(np.mean(replicates < estimate)), cubes.sum() / 6 / v.sum() ** 1.5
    totals = z0 + np.array([-z, z])
    levels = stats.norm.cdf(z0 + totals / (1 - a * totals))
    low, high = np.quantile(replicates, levels.clip(1e-3, 0.999))
    if abs(a) > 0.03:
        se = replicates.std(ddof=1)
        s = np.clip(np.sqrt(w.sum()), se, 1.5 * se)
        t = stats.t.ppf(0.975, max(w.sum() ** 2 / (w**2 / freedom).sum(), 5))
        reach = a + np.sign(a) * t
        abc = 2 * estimate - replicates.mean() + s * reach / max(1 - a * reach, 0.25) ** 2
        low, high = min(low, abc), max(high, abc)
    return low, high


@both_engines
@pytest.mark.parametrize("seed", range(4))
def test_the_formula(seed, engine):
    x, y = np.exp(normal(12, seed=seed)), normal(25, seed=seed + 10)
    result = run((x, y), engine(fb.stat.mean_difference))
    influences = [(x - x.mean()) / 12, (y.mean() - y) / 25]
    expected = expanded(result.bootstrap_distribution, result.statistic, influences)
    assert_allclose(result.confidence_interval, expected)
    assert "95% expanded BCa interval" in str(result)


@both_engines
@pytest.mark.parametrize("method", ["percentile", "BCa"])
def test_it_can_be_had_from_another_methods_run(method, engine):
    for x in normal(30), np.zeros(30):
        with quietly():
            later = run(x, engine(np.mean), method=method).interval(method="expanded")
        assert_allclose(later, run(x, np.mean).confidence_interval)


@pytest.mark.parametrize("n", [2, 3, 5])
def test_a_tiny_sample_gets_students_interval(n):
    x = 10 + np.linspace(0, 1, n) ** 1.01  # all but symmetric, so that it has no long side
    expected = stats.t.interval(0.95, n - 1, x.mean(), stats.sem(x))
    assert_allclose(fb.bootstrap(x, np.mean, n_resamples=np.inf).confidence_interval, expected)


def test_a_tiny_sample_stays_within_a_visible_range():
    assert run([1, 2, 3, 4, 12], np.var).confidence_interval.low == 0
    events = (np.arange(10) < np.array([[10], [9], [10], [9], [7]])).ravel()
    assert (
        run(events, np.mean, scheme=fb.Cluster(np.arange(50) // 10)).confidence_interval.high == 1
    )
    assert run(([4, 5, 7], [1, 2, 4]), fb.stat.mean_difference).confidence_interval.low < 0


@engines
@pytest.mark.parametrize("cent", [0, 0.01])
def test_an_estimate_of_zero_hides_no_range_and_makes_up_none(engine, cent):
    x, y = np.array([[10, 5, 10, 5, 5, 15], [15, 15, 15, 15, 5, 10]]) - cent
    with quietly():
        assert run(
            (x, y), lambda a, b: np.corrcoef(a, b)[0, 1], paired=True
        ).confidence_interval == (-1, 1)
    small, large = (run(np.array([-0.9, 0, 0.9]) * k, engine(np.mean)) for k in (1, 10))
    assert_allclose(np.multiply(small.confidence_interval, 10), large.confidence_interval)


def test_ranks_keep_their_range_at_an_estimate_of_zero():
    with quietly():
        ranks = run(([1, 2, 4, 8, 16], [2, 16, 4, 1, 8]), fb.stat.spearman, paired=True)
    assert ranks.confidence_interval == (-1, 1)


def test_a_difference_of_shares_may_be_negative():
    samples = np.array([[150, 80, 90, 120, 70], [20, 35, 41, 30, 25]])
    result = run(samples, lambda a, b: (a > 100).mean() - (b > 100).mean())
    assert result.confidence_interval.low < 0


@pytest.mark.parametrize("seed", range(10))
def test_rounding_error_among_ties_is_no_sign_of_a_pole(seed):
    prices = np.repeat([4.99, 9.99, 14.99, 19.99], [8, 10, 10, 8])
    distance = OneAtATime(lambda x: np.median(np.abs(x - np.median(x))))
    assert np.isfinite(run(prices, distance, n_resamples=199, rng=seed).confidence_interval).all()


@both_engines
def test_small_strata_have_the_survey_error(engine):
    x = normal(30, 2)
    result = run(x.ravel(), engine(np.mean), scheme=fb.Stratified(np.arange(60) // 2))
    assert result.standard_error == pytest.approx(np.linalg.norm(np.diff(x)) / 60, rel=0.05)


def test_strata_of_one_row_are_pooled():
    x = normal(30)
    with pytest.warns(RuntimeWarning, match="single row"):
        result = run(x, np.mean, scheme=fb.Stratified(np.r_[np.arange(26), [99] * 4]))
    expected = np.sqrt(26 * x[:26].var(ddof=1) + 4 * x[26:].var(ddof=1)) / 30
    assert result.standard_error == pytest.approx(expected, rel=0.05)


def clopper_pearson(n):
    return stats.binomtest(0, n).proportion_ci().high


LABELS = np.arange(40) % 2
TEXT = np.array(list("abcd") * 10)


@engines
@pytest.mark.parametrize(
    ("data", "statistic", "expected"),
    [
        ((np.zeros(40),), lambda x: x.mean(), (0, clopper_pearson(40))),
        ((np.ones(40, dtype=bool),), lambda x: x.mean(), (1 - clopper_pearson(40), 1)),
        ((np.zeros(40, dtype=int),), lambda x: x.sum(), (0, 40 * clopper_pearson(40))),
        ((np.zeros(40),), lambda x: 100 * x.mean(), (0, 100 * clopper_pearson(40))),
        ((LABELS, LABELS), lambda y, p: (y == p).mean(), (1 - clopper_pearson(40), 1)),
        ((TEXT, TEXT), accuracy_score, (1 - clopper_pearson(40), 1)),
        ((LABELS, LABELS), recall_score, (1 - clopper_pearson(20), 1)),
    ],
)
def test_no_events(data, statistic, expected, engine):
    result = run(data, engine(statistic), paired=True, n_resamples=99)
    assert_allclose(result.confidence_interval, expected, rtol=1e-3, atol=1e-12)


@pytest.mark.parametrize(
    ("data", "statistic"),
    [(normal(40), lambda x: (x > 10).mean()), (["no"] * 40, lambda x: (x == "yes").mean())],
)
def test_only_an_expression_shows_an_event_that_the_data_lacks(data, statistic):
    assert_allclose(run(data, statistic).confidence_interval, [0, clopper_pearson(40)], rtol=1e-3)
    with pytest.warns(stats.DegenerateDataWarning):
        assert run(data, OneAtATime(statistic), n_resamples=99).confidence_interval == (0, 0)


def test_no_events_in_one_arm():
    few, many = np.zeros(20), 1.0 * (np.arange(200) < 6)
    result = run((few, many), fb.stat.mean_difference)
    reach = np.hypot(clopper_pearson(20), 0.03 - run(many, np.mean).confidence_interval.low)
    assert result.confidence_interval.high == pytest.approx(reach - 0.03, abs=0.002)
    frame = pd.DataFrame({"arm": ["a"] * 20 + ["b"] * 200, "y": np.r_[few, many]})
    masked = run(frame, lambda d: d.y[d.arm == "a"].mean() - d.y[d.arm == "b"].mean())
    rng = np.random.default_rng(0)  # ten or fewer events are a small count, and these are ratios
    melded = np.quantile(rng.beta(1, 20, 10**6) - rng.beta(6, 195, 10**6), 0.975)
    # That quantile of 2,039 independent variates would have a standard error of 0.006.
    assert masked.confidence_interval.high == pytest.approx(melded, abs=0.006)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_no_events_in_one_group(make):
    frame = make({"g": np.repeat(list("abc"), 30), "y": np.r_[np.zeros(30), np.arange(60) % 2]})
    result = run(frame, np.mean, by="g")["a"]
    assert_allclose(np.ravel(result.confidence_interval), [0, clopper_pearson(30)])


@engines
@pytest.mark.parametrize("flipped", [False, True])
def test_no_events_under_weights(flipped, engine):
    weights = np.geomspace(0.1, 10, 80)[:: -1 if flipped else 1]
    statistic = engine(lambda y, w: np.average(y, weights=w))
    high = run((np.zeros(80), weights), statistic, paired=True).confidence_interval.high
    in_heaviest_rows = 80 * clopper_pearson(80) * weights.max() / weights.sum()
    assert high == pytest.approx(in_heaviest_rows)


def test_no_events_beside_other_columns():
    frame = pd.DataFrame(1 * (normal(40, 9) > 0)).assign(none=False, gap=np.nan)
    frame.columns = frame.columns.astype(str)
    with quietly():
        result = run(frame, lambda d: d.mean(), whole_rows=True, n_resamples=99)
    assert_allclose(result["none"].confidence_interval, [0, clopper_pearson(40)], rtol=1e-3)


def test_rates_of_groups_are_no_far_quantiles():
    frame = pd.DataFrame({"g": ["a"] * 20 + ["b"] * 200, "y": [1] * 5 + [0] * 209 + [1] * 6})
    result = run(frame, OneAtATime(lambda d: d.groupby("g").y.mean()), n_resamples=99)
    assert np.isfinite(result.confidence_interval).all()


def test_a_gap_in_one_group_leaves_the_others_safeguards():
    x = np.r_[np.zeros(40), np.nan, np.ones(39)]
    with quietly():
        high = run(x, np.mean, by=np.arange(80) // 40).confidence_interval.high
    assert high[0] == pytest.approx(clopper_pearson(40))


def test_no_events_in_either_arm():
    frame = pd.DataFrame({"arm": ["a"] * 20 + ["b"] * 30, "y": 0})
    result = run(frame, lambda d: d.y[d.arm == "a"].mean() - d.y[d.arm == "b"].mean())
    # As many events as all 50 rows may have could also lie in the larger arm.
    low = -max(clopper_pearson(30), 50 * clopper_pearson(50) / 30)
    assert_allclose(result.confidence_interval, [low, clopper_pearson(20)], 1e-3)


def test_a_ratio_of_amounts_to_no_events_is_unbounded():
    result = run((np.exp(normal(200)), np.zeros(20)), fb.stat.mean_ratio)
    assert result.confidence_interval == (-np.inf, np.inf)


def test_long_tails_of_a_median_are_no_pole():
    x = [-1000, -100, -0.1, 0, 0.1, 100, 1000]
    assert np.isfinite(run(x, np.median).confidence_interval).all()


def test_no_events_in_any_cluster():
    result = run(np.zeros(200), np.mean, scheme=fb.Cluster(np.arange(200) // 10))
    assert_allclose(result.confidence_interval, [0, clopper_pearson(20)])


def test_rows_outside_a_mask_are_no_missing_events():
    x, inside = normal(60), np.arange(60) % 2
    result = run((x, inside), lambda x, g: x[g == 1].mean(), paired=True)
    assert result._run.replicates.facts.missing_events is None


def test_a_named_method_keeps_its_formula():
    with pytest.warns(stats.DegenerateDataWarning):
        assert run(np.zeros(40), np.mean, method="BCa").confidence_interval == (0, 0)


@engines
@pytest.mark.parametrize(("q", "n"), [(0.99, 50), (0.99, 367), (0.99, 368), (0.1, 35), (0.1, 36)])
def test_a_quantile_beyond_the_data(q, n, engine):
    limits = run(
        normal(n), engine(lambda x: np.quantile(x, q)), n_resamples=299
    ).confidence_interval
    assert np.isinf(limits).tolist() == [(1 - q) ** n > 0.025, q**n > 0.025]


@engines
def test_only_the_entries_that_rest_on_it_are_unbounded(engine):
    statistic = engine(lambda x: [x.mean(), -np.quantile(x, 0.99), np.median(x), (x > 1.5).mean()])
    limits = run(normal(50), statistic, n_resamples=299).confidence_interval
    assert np.argwhere(np.isinf(limits)).tolist() == [[0, 1]]


@engines
@pytest.mark.parametrize(("errors_from_zero", "is_open"), [(0, True), (1.5, True), (4, False)])
def test_a_denominator_that_may_be_zero(errors_from_zero, is_open, engine):
    b = stats.zscore(normal(30, seed=1)) + errors_from_zero / np.sqrt(30)
    result = run((normal(30) + 5, b), engine(lambda a, b: a.mean() / b.mean()))
    assert np.isinf(result.confidence_interval).tolist() == [is_open] * 2


@pytest.mark.parametrize("method", [None, "percentile", "basic", "normal"])
def test_replicates_on_one_side(method):
    with pytest.warns(RuntimeWarning, match="do not surround.*distinct values"):
        result = run(np.arange(50), lambda x: len(set(x)), method=method, n_resamples=99)
    assert np.isnan(result.confidence_interval).all() == (method is None)


@pytest.mark.parametrize("seed", [17, 3, 8])
def test_a_fit_does_not_run_away(seed):
    x = stats.lognorm(1).rvs(20, random_state=np.random.default_rng(seed))
    result = run(x, np.mean, scheme=fb.Parametric(stats.lognorm))
    assert result.standard_error < 5 * stats.sem(x)


def test_the_block_length_follows_the_statistic():
    """The product of these series is persistent, though neither is, nor are their squares."""
    rng = np.random.default_rng(0)
    x, slow = rng.choice([-1.0, 1.0], 800), np.sign(support.autoregression(rng, 0.95, 800))
    product = partial(run, (x, x * slow), paired=True, scheme=fb.Stationary(), n_resamples=99)
    compiled, called = (product(e(lambda a, b: (a * b).mean())) for e in (lambda f: f, OneAtATime))
    assert called.scheme.length > 30  # from a smaller jackknife, which fits its budget
    assert compiled.scheme.length > 30 > product(lambda a, b: a.mean()).scheme.length


def test_gaps_in_a_series_are_not_closed_for_a_statistic_of_lags():
    x = support.autoregression(np.random.default_rng(0), 0.8, 200)
    x[::7] = np.nan
    omitting = partial(run, x, scheme=fb.Stationary(), nan_policy="omit", n_resamples=99)
    assert omitting(OneAtATime(np.mean)).statistic == pytest.approx(np.nanmean(x))
    with pytest.raises(ValueError, match="not neighbours"):
        omitting(lambda x: np.corrcoef(x[1:], x[:-1])[0, 1])


def test_a_statistic_that_needs_every_row_runs_under_blocks():
    result = run(normal(60), lambda x: x.reshape(5, 12).mean(1).std(), scheme=fb.Stationary())
    assert np.isfinite(result.confidence_interval).all()


@pytest.mark.parametrize("name", ["grunfeld_fe_wcr_capital", "grunfeld_pooled_wcr_capital"])
def test_a_wild_interval_agrees_with_r(name):
    cases = json.loads(support.reference_file("designs.json").read_text())
    case, table = next(e for e in cases if e["id"] == name), support.table("grunfeld")
    X = table[["value", "capital", *["firm"] * ("_fe_" in name)]]
    scheme = fb.Wild("webb", clusters=table["firm"])
    with quietly():
        fit = fb.regression(X, table["invest"], scheme=scheme, n_resamples=99_999, rng=0)["capital"]
    found = {"pvalue": fit.pvalue, **fit.confidence_interval._asdict()}
    for key, error in case["monte_carlo_error"].items():
        assert found[key] == pytest.approx(case["values"][key], abs=4 * error), key


@pytest.mark.parametrize("scheme", [fb.Wild(), fb.Wild("mammen"), fb.Wild(None, np.arange(40) % 8)])
def test_a_wild_interval_inverts_the_printed_test(scheme):
    x, y = normal(2, 40)
    fit = partial(fb.regression, x, scheme=scheme, n_resamples=999, rng=0)
    for limit, outwards in zip(fit(y)["x0"].confidence_interval, (-1e-6, 1e-6), strict=True):
        inside, outside = (fit(y - (limit + k * outwards) * x).pvalue[1] for k in (-1, 1))
        assert outside <= 0.05 < inside


def test_a_rare_level_gets_bell_and_mccaffreys_interval():
    """For two groups, that is Welch's error, at the degrees of freedom of equal variances."""
    y = normal(60)
    with quietly():
        fit = fb.regression(1.0 * (np.arange(60) < 3), y, n_resamples=499, rng=0)["x0"]
    freedom = (1 / 3 + 1 / 57) ** 2 / (1 / 18 + 1 / (57**2 * 56))
    error = np.hypot(stats.sem(y[:3]), stats.sem(y[3:]))
    assert_allclose(fit.confidence_interval, stats.t.interval(0.95, freedom, fit.statistic, error))


def test_an_importance_can_be_zero():
    X = normal(200, 2)
    low, high = fb.relative_importance(X, X[:, 0] + normal(200, seed=1), rng=0).confidence_interval
    assert low[1] == 0 < high[1] < low[0]


def test_little_bootstraps_of_a_callable_are_checked():
    x = np.r_[1e4, normal(49_999)]
    scheme = fb.BagOfLittleBootstraps(100, 10)
    with pytest.warns(RuntimeWarning, match="miss rows"):
        result = run(x, lambda x, weights: np.average(x, weights=weights), scheme=scheme)
    assert result.standard_error == pytest.approx(stats.sem(x), rel=0.1)


COLUMNS = normal(40, 6) + np.linspace(0, 0.6, 6)


@pytest.mark.parametrize("alternative", ["two-sided", "less", "greater"])
@pytest.mark.parametrize("method", [None, "BCa", "percentile", "studentized", "normal"])
@pytest.mark.parametrize("adjust", [None, "max-t"])
def test_pvalues_agree_with_the_interval(adjust, method, alternative):
    result = run((COLUMNS,), np.mean, method=method, alternative=alternative, confidence_level=0.9)
    for limits in filter(
        lambda e: np.isfinite(e).all(), result.interval(simultaneous=bool(adjust))
    ):
        assert_allclose(result.test(limits, adjust=adjust).pvalue, 0.1, atol=1e-3)


def test_holm_and_fdr():
    result = run((COLUMNS,), np.mean, method="normal", n_resamples=99_999)
    own = result.test(0.2).pvalue
    assert_allclose(result.test(0.2, adjust="fdr").pvalue, stats.false_discovery_control(own))
    holm = [max(min(1, q * np.sum(own >= q)) for q in own[own <= p]) for p in own]
    assert_allclose(result.test(0.2, adjust="holm").pvalue, holm)
    assert "holm adjusted" in str(pickle.loads(pickle.dumps(result.test(adjust="holm"))))


def test_simultaneous_limits_of_independent_and_of_equal_entries():
    x = normal(4000, 10)
    for data, z in (x, stats.norm.ppf(0.5 + 0.95**0.1 / 2)), (x[:, [0] * 10], 1.96):
        result = run((data,), np.mean, n_resamples=19_999)
        reach = np.diff(result.interval(simultaneous=True), axis=0) / 2 / result.standard_error
        assert reach.mean() == pytest.approx(z, rel=0.02)


def test_simultaneous_limits_cover():
    def covers(seed):
        low, high = run((normal(20, 30, seed=seed),), np.mean).interval(simultaneous=True)
        return np.all((low < 0) & (high > 0))

    assert np.mean(list(map(covers, range(300)))) > 0.95 - 3 * 0.0126


@pytest.mark.parametrize("value", ["a", np.nan, [0, 1]])
def test_a_bad_null_value(value):
    with pytest.raises(ValueError, match="`value`"):
        run((COLUMNS,), np.mean).test(value)


def test_units_that_tie_by_chance_are_not_silent():
    spread = np.linspace(-1, 1, 1000)

    def any_silent(values):
        return influence([values], [(len(values), 1.0)], np.zeros(()), np.array(0.005))[-1]

    assert not any_silent(spread)
    assert any_silent(np.r_[spread, 0, 0])
    assert any_silent(np.r_[spread, np.full(30, 1e-3)])


def test_an_infinite_limit_has_no_monte_carlo_error():
    costs, events = np.exp(support.normal(100)), np.arange(100) < 3
    data, options = (costs, events), {"paired": True, "n_resamples": 999, "rng": 1}
    with support.quietly():
        result = fb.bootstrap(data, lambda y, x: y.sum() / x.sum(), **options)
    assert (result.confidence_interval.high, result.monte_carlo_error.high) == (np.inf, 0)
