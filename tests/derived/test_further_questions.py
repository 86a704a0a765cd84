"""Functions of a result's entries, their differences and their ranks, against direct bootstraps."""

import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from sklearn import metrics
from support import ROOT, OneAtATime, quietly

import fastboot as fb

ARMS = np.repeat(["a", "b", "c"], [40, 25, 60])
Y = np.random.default_rng(0).gamma(4, size=len(ARMS)) + (ARMS == "b")
X = np.random.default_rng(1).normal(size=(80, 3)) @ [[1, 0.8, 0], [0, 0.6, 0], [0, 0, 2]] + 5
FRAME = pd.DataFrame(X, columns=["u", "v", "w"])


def by_arm(values=Y, statistic=np.mean, **options):
    return fb.bootstrap(values, statistic, by=ARMS, **{"rng": 0} | options)


def limits(result):
    return np.array(result.confidence_interval)


def assert_within_monte_carlo_error(actual, expected):
    errors = np.hypot(actual.monte_carlo_error, expected.monte_carlo_error)
    np.testing.assert_allclose(actual.statistic, expected.statistic)
    assert np.all(np.abs(limits(actual) - limits(expected)) < 4 * errors)


@pytest.mark.parametrize("combine", [np.subtract, np.divide])
@pytest.mark.parametrize("statistic", [np.mean, np.std])
def test_two_groups_match_their_direct_bootstrap(combine, statistic):
    samples = Y[ARMS == "b"], Y[ARMS == "a"]
    direct = fb.bootstrap(samples, lambda b, a: combine(statistic(b), statistic(a)), rng=1)
    result = by_arm(statistic=statistic)
    assert_within_monte_carlo_error(result.apply(lambda s: combine(s["b"], s["a"])), direct)
    if combine is np.subtract:
        assert_within_monte_carlo_error(result.pairwise()["b - a"], direct)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "BCa"},
        {"method": "percentile"},
        {"scheme": fb.Cluster(np.arange(80) // 4)},
        {"scheme": fb.Stratified(np.arange(80) % 3)},
        {"scheme": fb.Survey(1 + np.arange(80) % 3, clusters=np.arange(80) // 4)},
        {"scheme": fb.MovingBlock(4)},
        {"scheme": fb.Subsample(20)},
        {"scheme": fb.Bayesian()},
        {"frequencies": 500 + np.arange(80)},
    ],
    ids=str,
)
def test_columns_match_the_direct_bootstrap_on_the_same_resamples(options):
    options = {"rng": 0, "n_resamples": 999} | options
    result = fb.bootstrap(FRAME, np.mean, **options)
    direct = fb.bootstrap(FRAME, lambda d: d.v.mean() - d.u.mean(), **options)
    for derived in result.apply(lambda s: s["v"] - s["u"]), result.pairwise("u")["v - u"]:
        np.testing.assert_allclose(limits(derived), limits(direct), rtol=1e-6)
        assert derived.standard_error == pytest.approx(direct.standard_error)


def test_replicate_weights_give_the_designs_own_standard_error():
    weights = 1.0 + np.arange(80) % 3
    replicates = weights[:, None] * (np.arange(80)[:, None] % 10 != np.arange(10)) * 10 / 9
    scheme = fb.Survey(weights, replicates=replicates, scale=0.9)
    result = fb.bootstrap(FRAME, np.mean, scheme=scheme)
    direct = fb.bootstrap(FRAME, lambda d: d.v.mean() / d.u.mean(), scheme=scheme)
    np.testing.assert_allclose(limits(result.apply(lambda s: s["v"] / s["u"])), limits(direct))
    variance = np.array([-1, 1, 0]) @ result.covariance @ [-1, 1, 0]
    assert variance == pytest.approx(result.pairwise()["v - u"].standard_error ** 2)


def test_domains_of_a_survey_share_their_resamples():
    d = FRAME.assign(g=np.arange(80) % 2, psu=np.arange(80) // 4, weight=1 + np.arange(80) % 3)
    d["u"] += d.psu
    options = {"scheme": fb.Survey("weight", clusters="psu"), "rng": 0}
    domains = fb.bootstrap(d, lambda d: d.u.mean(), by="g", **options)
    direct = fb.bootstrap(d, lambda d: d.u[d.g == 1].mean() - d.u[d.g == 0].mean(), **options)
    np.testing.assert_allclose(limits(domains.pairwise()["1 - 0"]), limits(direct), rtol=1e-6)


@pytest.mark.parametrize("scheme", [None, fb.Wild(), fb.Residual(), fb.Permutation()], ids=str)
def test_a_monotone_function_maps_the_limits_exactly(scheme):
    fit = fb.regression(FRAME, "v", scheme=scheme, n_resamples=999, rng=0)
    ratios = fit.apply(np.exp)
    for result in ratios, pickle.loads(pickle.dumps(ratios)):
        np.testing.assert_array_equal(limits(result), np.exp(limits(fit)))
        assert result.method == fit.method
        for options in {"confidence_level": 0.9}, {"alternative": "greater"}:
            np.testing.assert_array_equal(
                result.interval(**options), np.exp(fit.interval(**options))
            )
        for options in {"confidence_level": 0.87}, {"simultaneous": True}:
            expected = np.exp(fit.interval(**options))
            np.testing.assert_allclose(result.interval(**options), expected, rtol=1e-3)
        np.testing.assert_allclose(result.test(1).pvalue, fit.test(0).pvalue, atol=3e-3)
    np.testing.assert_array_equal(limits(ratios["u"]), np.exp(limits(fit["u"])))
    falling = fit.apply(lambda s: {"per cent": 100 * (1 - np.exp(s["u"])), "sum": s[1] + s[2]})
    expected = 100 * (1 - np.exp(limits(fit["u"])[::-1]))
    np.testing.assert_array_equal(limits(falling["per cent"]), expected)
    np.testing.assert_allclose(limits(ratios.apply(np.log)), limits(fit))


@pytest.mark.parametrize("scheme", [fb.Wild(clusters=np.arange(80) // 10), fb.Residual()], ids=str)
def test_a_sum_of_coefficients_is_about_as_wide_as_its_contrast(scheme):
    fit = fb.regression(FRAME, "v", scheme=scheme, rng=0)
    applied, contrast = fit.apply(lambda s: s["u"] + s["w"]), fit.contrast({"u": 1, "w": 1})
    assert 0.85 < np.ptp(limits(applied)) / np.ptp(limits(contrast)) < 1.2


def test_no_limit_is_set_past_a_pole_or_where_the_function_is_undefined():
    mean = fb.bootstrap([1.0, 2.0, 9.0], np.mean, rng=0)
    low, high = mean.confidence_interval
    assert low < 0 < mean.bootstrap_distribution.min()
    assert limits(mean.apply(lambda s: 1 / s)).tolist() == [1 / high, np.inf]
    for log in np.log, math.log:
        assert limits(mean.apply(log)).tolist() == [-np.inf, pytest.approx(np.log(high))]


def test_a_function_that_turns_is_bootstrapped_like_any_other():
    options = {"n_resamples": 999, "rng": 0}
    squared = fb.bootstrap(X[:, 0] - 5, np.mean, **options).apply(np.square)
    direct = fb.bootstrap(X[:, 0] - 5, OneAtATime(lambda x: x.mean() ** 2), **options)
    np.testing.assert_allclose(limits(squared), limits(direct), rtol=1e-6)


def test_a_later_change_in_the_function_changes_nothing():
    mean = fb.bootstrap(Y, np.mean, rng=0)
    scaled = [mean.apply(lambda s: s * factor) for factor in (2, 3)]  # noqa: B023
    expected = 2 * np.array(mean.interval(confidence_level=0.7))
    np.testing.assert_allclose(scaled[0].interval(confidence_level=0.7), expected)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda s: s.max() - s.min(), lambda v: np.ptp(v, axis=0)),
        (lambda s: max(s["a"], s["c"]), lambda v: np.maximum(v[0], v[2])),
        (lambda s: s @ [1, 2, 3], lambda v: [1, 2, 3] @ v),
        (lambda s: s * [1, 2, 3] - s["a"], lambda v: v * [[1], [2], [3]] - v[0]),
        (lambda s: s - np.mean(s), lambda v: v - v.mean(axis=0)),
        (lambda s: np.diff(np.sort(s)), lambda v: np.diff(np.sort(v, axis=0), axis=0)),
        (lambda s: s[["c", "a"]] / s[1], lambda v: v[[2, 0]] / v[1]),
        (lambda s: sum(s) if s["a"] > 4 else s[-1], lambda v: np.where(v[0] > 4, v.sum(0), v[2])),
        (lambda s: [1, s["a"]], lambda v: [1 + 0 * v[0], v[0]]),
        (lambda s: {"x": 1, "y": s["a"]}, lambda v: [1 + 0 * v[0], v[0]]),
        (lambda s: math.hypot(*s[1:]), lambda v: np.hypot(v[1], v[2])),
        (lambda s: pd.Series({"x": s["a"], "y": 1 / s["b"]}), lambda v: [v[0], 1 / v[1]]),
    ],
)
def test_the_function_sees_one_replicate_at_a_time(function, expected):
    result = by_arm(n_resamples=200)
    with quietly():
        applied = result.apply(function)
    values = expected(result.bootstrap_distribution)
    np.testing.assert_allclose(applied.bootstrap_distribution, values, atol=1e-12)


def test_a_position_is_never_taken_for_a_label_that_is_a_number():
    result = fb.bootstrap(Y, np.mean, by=np.arange(125) % 2 + 1, n_resamples=99, rng=0)
    assert result.apply(lambda s: s[1]).statistic == result.statistic[0]
    with pytest.raises(KeyError, match=r"no entry 0; its labels are \[1, 2\]"):
        result.apply(lambda s: s[0])


def counts(*events_and_sizes):
    y = np.concatenate([np.arange(n) < k for k, n in events_and_sizes])
    arm = np.repeat(list("abc")[: len(events_and_sizes)], [n for _, n in events_and_sizes])
    with quietly():
        return fb.bootstrap(y, np.mean, by=arm, rng=0)


def test_a_group_without_events_keeps_its_clopper_pearson_limit():
    rates = counts((0, 10), (30, 400))
    for difference in rates.pairwise()["b - a"], rates.apply(lambda s: s["b"] - s["a"]):
        assert difference.confidence_interval.low == pytest.approx(0.075 - 0.3085, abs=0.02)
        assert "Few events" in str(difference)
    with quietly():
        low, high = (
            counts((0, 5000), (25, 5000)).apply(lambda s: s["b"] / s["a"]).confidence_interval
        )
    assert (low, high) == (pytest.approx(6.29, rel=0.1), np.inf)  # the exact conditional interval


def test_a_quantile_beyond_the_data_leaves_a_difference_open():
    result = by_arm(statistic=fb.stat.quantile(0.99)).pairwise()
    assert np.isinf(limits(result)).all()


def test_chained_questions():
    direct = fb.bootstrap((Y[ARMS == "b"], Y[ARMS == "a"]), lambda b, a: b.mean() / a.mean(), rng=1)
    result = by_arm()
    assert_within_monte_carlo_error(result.apply(np.log).pairwise().apply(np.exp)["b - a"], direct)
    twice = result.pairwise().apply(lambda s: s["c - a"] - s["b - a"])
    once = result.pairwise()["c - b"]
    np.testing.assert_allclose(
        twice.bootstrap_distribution, once.bootstrap_distribution, atol=1e-12
    )
    np.testing.assert_allclose(limits(twice), limits(once), atol=0.2 * once.standard_error)


@pytest.mark.parametrize("method", [None, "percentile"])
def test_questions_call_the_statistic_no_more_and_survive_pickling(method):
    calls = []
    result = by_arm(statistic=lambda x: calls.append(1) or x.mean(), n_resamples=200, method=method)
    calls.clear()
    for ask in (
        lambda r: r.apply(lambda s: s["a"] / s["c"]),
        lambda r: r.apply(np.sqrt),
        lambda r: r.pairwise(),
        lambda r: r.ranks(),
    ):
        answer = ask(result)
        for other in ask(pickle.loads(pickle.dumps(result))), pickle.loads(pickle.dumps(answer)):
            assert str(other) == str(answer)
            np.testing.assert_array_equal(
                *(r.interval(confidence_level=0.8) for r in (other, answer))
            )
    assert not calls


def test_results_of_earlier_releases_take_questions():
    n_asked = 0
    for path in sorted((ROOT / "tests" / "stored").glob("[01]/*.pickle")):
        result = pickle.loads(path.read_bytes())
        if isinstance(result, fb.BootstrapResult):
            with quietly():
                doubled = result.apply(lambda s: 2 * s)
                np.testing.assert_allclose(doubled.interval(), 2 * np.array(result.interval()))
            n_asked += 1
    assert n_asked > 5


@pytest.mark.parametrize("library", [pd, pl])
def test_labels_travel(library):
    frame = library.DataFrame({"arm": ARMS, "y": Y})
    both = {"mean": lambda d: d["y"].mean(), "sd": lambda d: d["y"].std()}
    result = fb.bootstrap(frame, both, by="arm", n_resamples=200, rng=0)
    table = result.apply(lambda s: s["sd"] / s["mean"]).to_frame()
    assert isinstance(table, library.DataFrame)
    assert list(table["arm"]) == ["a", "b", "c"]
    names = list(result.pairwise("c").to_frame(simultaneous=True)["name"])
    assert names == ["a - c[mean]", "a - c[sd]", "b - c[mean]", "b - c[sd]"]
    within = result.pairwise("mean")["b", "sd - mean"]
    assert within.statistic == result["b", "sd"].statistic - result["b", "mean"].statistic
    assert result.pairwise(axis=1).statistic.shape == (3, 1)
    assert result.ranks()["b", "mean"].statistic == 1


def test_a_frame_has_the_options_of_an_interval():
    result = by_arm()
    for options in {"simultaneous": True}, {"method": "basic", "confidence_level": 0.8}:
        table = result.to_frame(**options)
        np.testing.assert_array_equal(table[["low", "high"]].T, result.interval(**options))
    assert result.to_frame(alternative="less")["low"].eq(-np.inf).all()


def test_covariance():
    result = fb.bootstrap(FRAME, np.mean, rng=0)
    np.testing.assert_allclose(result.covariance, np.cov(result.bootstrap_distribution))
    groups = by_arm()
    np.testing.assert_allclose(groups.covariance, np.diag(groups.standard_error**2))
    exact = fb.bootstrap(FRAME[:5], np.mean, n_resamples=np.inf)
    np.testing.assert_allclose(exact.covariance, np.cov(X[:5].T, ddof=0) / 5)


def test_entries_that_were_not_resampled_together_are_refused():
    with quietly():
        apart = {
            "omit different rows": fb.bootstrap(
                FRAME.mask(FRAME > 6.5), np.mean, nan_policy="omit"
            ),
            "several groups": by_arm(scheme=fb.Cluster(np.arange(125) % 9)),
            "separately": fb.bootstrap(Y[:8], np.mean, by=np.arange(8) % 2, n_resamples=np.inf),
        }
    for reason, result in apart.items():
        for ask in (
            lambda r: r.pairwise(),
            lambda r: r.ranks(),
            lambda r: r.covariance,
            lambda r: r.apply(np.sum),
            lambda r: r.apply(np.exp).pairwise(),
        ):
            with pytest.raises(ValueError, match=reason):
                ask(result)
        np.testing.assert_array_equal(limits(result.apply(np.exp)), np.exp(limits(result)))


def test_refusals_name_their_cause():
    result = by_arm(n_resamples=99)
    for ask, error, message in [
        (lambda: result.apply(lambda s: s["d"]), KeyError, "no entry 'd'"),
        (lambda: result.pairwise("d"), KeyError, "no single entry 'd'"),
        (lambda: result["a"].pairwise(), ValueError, "only one entry"),
        (lambda: result.apply("exp"), TypeError, "must be a callable"),
        (lambda: result.apply(lambda s: s[s > 4.2]), ValueError, "same entries"),
        (lambda: result.ranks().test(), ValueError, "must be a rank, from 1 to 3"),
        (lambda: result.ranks().apply(np.exp), TypeError, "not on ranks"),
        (lambda: by_arm(bootstrap_result=result.apply(np.exp)), ValueError, "`bootstrap` itself"),
    ]:
        with pytest.raises(error, match=message):
            ask()


def test_simultaneous_differences_are_tukeys_for_normal_groups(rng):
    y = stats.zscore(rng.normal(size=(5, 400)), axis=1, ddof=1)
    pairs = fb.bootstrap(y.ravel(), np.mean, by=np.arange(5).repeat(400), rng=0).pairwise()
    half_width = stats.studentized_range.ppf(0.95, 5, 1995) / np.sqrt(400)
    low, high = pairs.interval(simultaneous=True)
    np.testing.assert_allclose((high - low) / 2, half_width, rtol=0.06)


def test_rank_limits_count_the_pairs_that_differ(rng):
    scores = rng.normal(size=(100, 1)) + rng.normal(size=(100, 5)) + [0, 0.3, 0.6, 0.7, 3]
    result = fb.bootstrap((scores,), np.mean, rng=0)
    ranks = result.ranks()
    assert ranks.statistic.tolist() == stats.rankdata(-scores.mean(axis=0)).tolist()
    assert limits(ranks[4]).tolist() == [1, 1]
    for level in 0.8, 0.95:
        low, high = result.pairwise().interval(confidence_level=level, simultaneous=True)
        beats, (earlier, later) = np.zeros((5, 5), dtype=bool), np.triu_indices(5, 1)
        beats[later, earlier], beats[earlier, later] = low > 0, high < 0
        expected = [1 + beats.sum(axis=0), 5 - beats.sum(axis=1)]
        np.testing.assert_array_equal(ranks.interval(confidence_level=level), expected)
    np.testing.assert_array_equal(ranks.test(1).pvalue > 0.05, ranks.confidence_interval.low == 1)


def test_a_group_without_a_result_has_no_rank():
    with quietly():
        ranks = fb.bootstrap([*Y, 99], np.mean, by=[*ARMS, "d"], rng=0).ranks()
    assert np.isnan([ranks["d"].statistic, *limits(ranks["d"])]).all()
    assert np.nanmax(limits(ranks)) == 3


def test_rank_limits_cover_five_nearly_tied_models(rng):
    truth, n_covered = np.array([5, 4, 3, 2, 1]), 0
    for _ in range(200):
        scores = rng.normal(size=(100, 1)) + rng.normal(size=(100, 5)) - truth / 1000
        result = fb.bootstrap((scores,), np.mean, n_resamples=499, rng=rng)
        low, high = result.ranks().confidence_interval
        n_covered += np.all((low <= truth) & (truth <= high))
    assert stats.binom.cdf(n_covered, 200, 0.95) > 1e-3


def test_holm_adjusts_the_least_pvalue_like_any_other():
    test = by_arm(n_resamples=999).test(adjust="holm")
    np.testing.assert_allclose(test.unadjusted_pvalue, 2 / 1000)
    np.testing.assert_allclose(test.pvalue, 3 * 2 / 1000)


@pytest.mark.parametrize("dtype", [bool, float])
@pytest.mark.parametrize("combine", [np.subtract, np.divide, np.multiply])
@pytest.mark.parametrize(("events", "n"), [((1, 0), 300), ((30, 3), 5000), ((0, 8), 40)])
def test_few_events_match_their_direct_bootstrap(events, n, combine, dtype):
    a, b = (np.arange(n) < count for count in events)
    means = fb.bootstrap(np.r_[a, b].astype(dtype), np.mean, by=np.repeat([0, 1], n), rng=0)
    with quietly():
        derived = means.apply(lambda s: combine(s[0], s[1]))
        direct = fb.bootstrap((a, b), lambda a, b: combine(a.mean(), b.mean()), rng=0)
        by_level = [
            [np.array(result.interval(confidence_level=level)) for result in (derived, direct)]
            for level in (0.95, 0.99)
        ]
    for actual, expected in by_level:
        size = np.abs(expected[np.isfinite(expected)]).max()
        # They are two approximations to one exact interval, not two draws of the same one.
        np.testing.assert_allclose(
            actual, expected, atol=0.25 * max(size, 0.05 * np.isinf(expected).any())
        )


def test_two_groups_without_events_may_still_differ():
    means = fb.bootstrap(np.zeros(80, bool), np.mean, by=np.repeat([0, 1], 40), rng=0)
    most = 1 - 0.025 ** (1 / 40)
    for difference in means.apply(lambda s: s[1] - s[0]), means.pairwise():
        np.testing.assert_allclose(limits(difference).ravel(), [-most, most], rtol=0.2)
    low, high = means.apply(lambda s: s[0] * s[1]).confidence_interval
    assert low == 0
    assert 0 < high < most**2


@pytest.mark.parametrize("scheme", [None, fb.Stratified(np.arange(600) % 2)], ids=str)
@pytest.mark.parametrize("n_errors", [2, 60])
@pytest.mark.parametrize("metric", ["accuracy_score", "balanced_accuracy_score", "f1_score"])
@pytest.mark.parametrize("n_disagreements", [2, 4, 9])
def test_models_that_rarely_disagree_follow_mcnemar(n_disagreements, metric, n_errors, scheme):
    score, rows = getattr(metrics, metric), np.arange(600)
    y = rows % 2
    first = np.where(rows < 600 - n_errors, y, 1 - y)
    data = y, first, np.where(rows < n_disagreements, 1 - y, first)
    options = {"paired": True, "scheme": scheme, "rng": 0}
    direct = fb.bootstrap(data, lambda y, a, b: score(y, b) - score(y, a), **options)
    both = fb.bootstrap(data, lambda y, a, b: [100 * score(y, a), 100 * score(y, b)], **options)
    is_significant = stats.binomtest(0, n_disagreements).pvalue < 0.05
    for result in direct, both.pairwise(), both.apply(lambda s: s[1] - s[0]):
        assert np.all((result.confidence_interval.high < 0) == is_significant)


@pytest.mark.parametrize("n_events", [4, 140])
@pytest.mark.parametrize("n_disagreements", [0, 1, 4])
def test_paired_proportions_have_about_the_direct_lower_limit(n_events, n_disagreements):
    is_event = np.arange(200)[:, None] < [n_events, n_events + n_disagreements]
    low, _ = fb.bootstrap((is_event * 1.0,), np.mean, rng=0).pairwise().confidence_interval
    direct = fb.bootstrap(tuple(is_event.T[::-1]), fb.stat.mean_difference, paired=True, rng=0)
    assert low[0] == pytest.approx(direct.confidence_interval.low, abs=0.5 / 200)
