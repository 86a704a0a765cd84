"""Surveys of two stages, replicate weights, weighted quantiles, and declared kinds of cluster."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, stats
from support import OneAtATime, design_case, normal, quietly, table

import fastboot as fb

run = partial(fb.bootstrap, rng=0)


def two_stage_sample(n_schools, n_pupils, N, M, rng, between=0.3):
    """A population's mean, and a sample of it."""
    marks = rng.normal(size=(N, M)) + between * rng.normal(size=(N, 1))
    schools = rng.choice(N, n_schools, replace=False)
    sample = pd.DataFrame({"school": schools.repeat(n_pupils), "N": N, "M": M})
    sample["pupil"] = np.tile(np.arange(n_pupils), n_schools)
    sample["mark"] = np.concatenate([rng.choice(marks[i], n_pupils, False) for i in schools])
    return marks.mean(), sample.assign(weight=N * M / len(sample))


def variance_of_total(sample, N, M):
    """Cochran's formula."""
    by_school = (sample.mark * sample.weight).groupby(sample.school)
    n, m = by_school.ngroups, by_school.size()
    between = (1 - n / N) * n * by_school.sum().var()
    return between + n / N * ((1 - m / M) * m * by_school.var()).sum()


def total(d):
    return d["mark"].sum()


TWO_STAGES = fb.Survey("weight", clusters=["school", "pupil"], population=["N", "M"])


@pytest.mark.parametrize(("n", "m"), [(4, 3), (10, 5), (10, 20), (12, 5), (12, 19)])
def test_two_stages_have_cochrans_variance(n, m):
    _, sample = two_stage_sample(n, m, 12, 20, np.random.default_rng(0))
    expected = np.sqrt(variance_of_total(sample, 12, 20))
    by_numbers = fb.Survey(sample.weight, clusters=sample.school, population=[12, 20])
    for design in TWO_STAGES, by_numbers:
        result = run(sample, total, scheme=design, n_resamples=40_000)
        assert result.standard_error == pytest.approx(expected, rel=0.015)
    assert np.min(list(fb.counts(len(sample), 200, scheme=by_numbers, rng=0))) >= 0


@pytest.mark.parametrize("n", [10, 12])
def test_one_population_keeps_the_variance_within_clusters(n):
    _, sample = two_stage_sample(n, 10, 12, 500, np.random.default_rng(0))
    design = fb.Survey("weight", clusters="school", population=12)
    result = run(sample, total, scheme=design, n_resamples=40_000)
    expected = np.sqrt(variance_of_total(sample, 12, np.inf))
    assert result.standard_error == pytest.approx(expected, rel=0.015)


def test_whole_clusters_have_no_variance_within():
    _, sample = two_stage_sample(10, 10, 12, 10, np.random.default_rng(0))
    design = fb.Survey("weight", clusters="school", population=12)
    expected = np.sqrt(variance_of_total(sample, 12, 10))
    assert fb.jackknife(sample, total, scheme=design).standard_error == pytest.approx(expected)


def test_one_row_from_each_cluster_gets_no_correction():
    _, sample = two_stage_sample(12, 1, 12, 50, np.random.default_rng(0))
    expected = np.sqrt(12) * (sample.mark * sample.weight).std()
    assert fb.jackknife(sample, total, scheme=TWO_STAGES).standard_error == pytest.approx(expected)


def test_two_stages_of_schools_as_in_r():
    expected = design_case("apiclus2_two_stages", "models.json")
    design = fb.Survey("pw", clusters=["dnum", "snum"], population=["fpc1", "fpc2"])
    schools = table("apiclus2")
    result = run(schools, lambda d: d["api00"].mean(), scheme=design)
    assert result.statistic == pytest.approx(expected["estimate"])
    assert result.standard_error == pytest.approx(expected["se"], rel=0.03)
    fit = pickle.loads(pickle.dumps(fb.regression("api00 ~ 1", schools, scheme=design, rng=0)))
    later = fit.contrast({"intercept": 1})
    assert_allclose(later.bootstrap_distribution, result.bootstrap_distribution)


NAMES = [f"rep{i}" for i in range(1, 16)]


@pytest.mark.parametrize("form", [list, pd.DataFrame, np.array])
def test_replicate_weights_as_in_r(form):
    expected, schools = (
        design_case("apiclus1_replicate_weights", "models.json"),
        table("apiclus1_jk1"),
    )
    design = fb.Survey("pw", replicates=form(schools[NAMES]), scale=14 / 15)
    result = run(schools, lambda d: [d["api00"].mean(), d["enroll"].sum()], scheme=design)
    result = pickle.loads(pickle.dumps(result))
    assert_allclose(result.statistic, [expected["mean"], expected["total"]], rtol=1e-8)
    assert_allclose(result.standard_error, [expected["se_mean"], expected["se_total"]], rtol=1e-6)
    for level in 0.95, 0.999:
        limits = stats.t.interval(level, 14, result.statistic, result.standard_error)
        assert_allclose(result.interval(confidence_level=level), limits)


TOWNS = np.arange(120) // 10
WEIGHTS = 20 + 10 * np.random.default_rng(0).random(120)
REPLICATES = WEIGHTS[:, None] * (TOWNS[:, None] != np.arange(12)) * 12 / 11
JACKKNIFE = fb.Survey(WEIGHTS, replicates=REPLICATES, scale=11 / 12)
X, Y = normal(2, 120)


def by_hand(statistic):
    estimate = statistic(WEIGHTS)
    deviations = np.array([statistic(weights) for weights in REPLICATES.T]) - estimate
    return estimate, np.sqrt(11 / 12 * (deviations**2).sum(axis=0))


def test_replicate_weights_reach_a_called_function_and_a_test():
    estimate, se = by_hand(lambda weights: np.average(Y, weights=weights))
    result = run(Y, lambda y, weights: np.average(y, weights=weights), scheme=JACKKNIFE)
    assert result.standard_error == pytest.approx(se)
    value = estimate + 3.5 * se
    assert result.test(value).pvalue == pytest.approx(2 * stats.t.sf(3.5, 11))
    shift = fb.bootstrap_test(Y, np.mean, value=value, scheme=JACKKNIFE)
    assert shift.pvalue == pytest.approx(2 * stats.t.sf(3.5, 11), abs=0.001)


def test_replicate_weights_in_regression():
    estimate, se = by_hand(lambda weights: np.polyfit(X, Y, 1, w=np.sqrt(weights))[::-1])
    fit = pickle.loads(pickle.dumps(fb.regression(X, Y, scheme=JACKKNIFE)))
    assert_allclose([fit.statistic, fit.standard_error], [estimate, se])
    assert_allclose(fit.pvalue, 2 * stats.t.sf(np.abs(estimate / se), 11), rtol=1e-6)
    assert_allclose(fit.predict([0]).standard_error, se[0])
    with pytest.raises(ValueError, match="not replicate weights"):
        fit.predict([0], observation=True)


@pytest.mark.parametrize("n_towns", [1, 2, 5])
def test_a_domain_has_the_degrees_of_freedom_of_its_clusters(n_towns):
    inside = n_towns > TOWNS
    with quietly():
        by_mask = run(
            (Y, inside), lambda y, inside: y[inside].mean(), paired=True, scheme=JACKKNIFE
        )
        by_group = run(Y, np.mean, by=inside, scheme=JACKKNIFE)[True]
    expected = [-np.inf, np.inf]
    if n_towns > 1:
        estimate, se = by_hand(lambda weights: np.average(Y, weights=weights * inside))
        expected = stats.t.interval(0.95, n_towns - 1, estimate, se)
    assert_allclose([by_mask.confidence_interval, by_group.confidence_interval], [expected] * 2)


@pytest.mark.parametrize("summary", [np.mean, np.sum])
def test_a_domain_of_half_samples_is_the_same_under_a_mask_and_by(summary):
    frame = pd.DataFrame({"stratum": TOWNS, "is_inside": TOWNS < 3, "y": Y + 100 * (TOWNS >= 3)})
    signs = linalg.hadamard(16)[:, 1 + TOWNS].T * (-1) ** np.arange(120)[:, None]
    fay = fb.Survey(WEIGHTS, replicates=WEIGHTS[:, None] * (1 + signs / 2), scale=1 / 4)
    expected = run(frame, lambda d: summary(d.y), by="is_inside", scheme=fay)[True]
    for inside in lambda d: d.is_inside, lambda d: d.stratum < 3:
        result = run(frame, lambda d, inside=inside: summary(d.y[inside(d)]), scheme=fay)
        assert_allclose(result.confidence_interval, expected.confidence_interval)


def test_replicate_weights_allow_for_no_events():
    low, high = run(np.zeros(120, bool), np.mean, scheme=JACKKNIFE).confidence_interval
    assert low == 0
    assert high >= 1 - 0.025 ** (1 / 120)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: fb.Survey(REPLICATES), "as `replicates`"),
        (lambda: fb.Survey(WEIGHTS, replicates=REPLICATES), "need the `scale`"),
        (
            lambda: fb.Survey(WEIGHTS, replicates=REPLICATES, scale=[1, 2]),
            "positive number for each",
        ),
        (lambda: fb.Survey(WEIGHTS, replicates=REPLICATES.T, scale=1), "each of 120 rows"),
        (lambda: fb.Survey(WEIGHTS, replicates=REPLICATES > 0, scale=1), "If they are factors"),
        (
            lambda: fb.Survey(WEIGHTS / 25, replicates=REPLICATES / WEIGHTS[:, None], scale=1),
            "If they are factors",
        ),
        (lambda: fb.Survey(WEIGHTS, replicates=WEIGHTS, scale=1), "two or more columns"),
        (lambda: fb.Survey(WEIGHTS, replicates=REPLICATES, scale=1, strata=TOWNS), "the place of"),
        (lambda: fb.Survey(WEIGHTS, clusters=[TOWNS] * 3), "two stages"),
        (lambda: fb.Survey(WEIGHTS, population=[500, 20]), "needs `clusters`"),
        (lambda: fb.Survey(WEIGHTS, clusters=TOWNS, population=[50, 5]), "smaller than its sample"),
        (lambda: fb.Cluster(TOWNS, kinds="crossed"), "several kinds"),
        (lambda: fb.Cluster([TOWNS, TOWNS], kinds="inner"), "'nested', 'crossed'"),
        (lambda: fb.Cluster([TOWNS, TOWNS], kinds="nestedly"), "'nested', 'crossed'"),
    ],
)
def test_a_mistaken_design_is_explained(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        run(Y, np.mean, scheme=make())


@pytest.mark.parametrize("scale", [1, 0.1, 7.7, 1e-9])
@pytest.mark.parametrize("q", [0.1, 0.3, 0.5, 0.77])
def test_a_weighted_quantile_follows_one_rule(q, scale):
    counts = np.array([1, 1, 1, 0, 2, 3, 1, 1])

    def estimate(x, q):
        design = fb.Survey(scale * counts)
        return run(
            x, fb.stat.quantile(q), scheme=design, n_resamples=9, method="percentile"
        ).statistic

    x = np.arange(8.0) ** 2
    expected = np.quantile(x.repeat(counts), q, method="averaged_inverted_cdf")
    with quietly():
        assert estimate(x, q) == -estimate(-x, 1 - q) == expected


def test_declared_kinds_of_cluster_are_honoured():
    lot, wafer, _ = (labels.ravel() for labels in np.indices((8, 3, 3)))
    y = normal(72)

    def replicates(scheme):
        return run(y, OneAtATime(np.mean), scheme=scheme, n_resamples=20).bootstrap_distribution

    nested = run(y, np.mean, scheme=fb.Cluster([lot, wafer], kinds="nested")).scheme
    assert_allclose(replicates(nested), replicates(fb.Cluster(lot)))
    numbered_throughout = [3 * lot + wafer, lot]
    assert_allclose(replicates(fb.Cluster(numbered_throughout, kinds="nested")), replicates(nested))
    crossed = fb.Cluster(numbered_throughout, kinds="crossed")
    assert run(y, np.mean, scheme=crossed).scheme.kinds == "crossed"


@pytest.mark.parametrize("n_clusters", [12, 120])
def test_a_quantile_recombines_jackknife_weights_and_a_total_keeps_its_variance(n_clusters):
    y, weights = normal(120), 1 + np.arange(120) % 3
    is_kept = np.arange(120)[:, None] % n_clusters != np.arange(n_clusters)
    scale = 1 - 1 / n_clusters
    replicates = is_kept * weights[:, None] / scale
    scheme = fb.Survey(weights, replicates=replicates, scale=scale)
    statistics = {"total": np.sum, "median": np.median}
    default, published = (fb.bootstrap(y, statistics, scheme=scheme, method=m) for m in (None, "t"))
    assert_allclose(published["total"].bootstrap_distribution, y @ replicates)
    assert_allclose(default["total"].standard_error, published["total"].standard_error)
    assert "recombined" in str(default)
    assert "recombined" not in str(published)


def test_a_median_has_its_standard_error_under_jackknife_weights():
    scheme = fb.Survey(np.ones(200), replicates=(1 - np.eye(200)) / 0.995, scale=0.995)
    errors = [fb.bootstrap(x, np.median, scheme=scheme).standard_error for x in normal(60, 200)]
    ratios = np.array(errors) / np.sqrt(np.pi / 2 / 200)
    assert np.mean(ratios) == pytest.approx(1, abs=0.12)
    assert np.std(ratios) < 0.4  # as published, the weights give an exponential distribution
