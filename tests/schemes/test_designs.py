"""Frequencies, surveys, several kinds of cluster, the sieve, and models of the user's own."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import OneAtATime, autoregression, design_case, libraries, normal, quietly, table

import fastboot as fb

VALUES, COUNTS = np.array([0.0, 1, 2, 5, 40]), np.array([9000, 4000, 0, 900, 30])


def weighted_mean(x, weights):
    return x @ weights / weights.sum()


@pytest.mark.parametrize(
    "statistic",
    [
        np.mean,
        np.sum,
        np.std,
        fb.stat.quantile(0.933),
        fb.stat.trimmed_mean(0.01),
        lambda x: x[x > x.mean()].mean(),
        lambda x: np.sort(x)[-100:].sum() / x.sum(),
        OneAtATime(np.mean),
    ],
)
def test_a_table_gives_what_its_observations_give(statistic):
    options = {"n_resamples": 2000, "rng": 0}
    ours = fb.bootstrap(VALUES, statistic, frequencies=COUNTS, **options)
    theirs = fb.bootstrap(VALUES.repeat(COUNTS), statistic, **options)
    assert ours.statistic == pytest.approx(theirs.statistic)
    error = theirs.standard_error
    assert ours.standard_error == pytest.approx(error, rel=0.15)
    assert_allclose(ours.confidence_interval, theirs.confidence_interval, atol=0.5 * error)


@pytest.mark.parametrize("statistic", [np.mean, weighted_mean, lambda x: x.sum() / len(x)])
@pytest.mark.parametrize("scale", [1, 10**4, 10**11])
def test_a_tables_mean_has_its_closed_form_at_any_total(statistic, scale):
    mean = weighted_mean(VALUES, COUNTS)
    error = np.sqrt(weighted_mean((VALUES - mean) ** 2, COUNTS) / (scale * COUNTS.sum()))
    result = fb.bootstrap(VALUES, statistic, frequencies=scale * COUNTS, rng=0)
    assert result.standard_error == pytest.approx(error, rel=0.03)
    assert np.ptp(result.confidence_interval) == pytest.approx(3.92 * error, rel=0.06)
    jackknife = fb.jackknife(VALUES, statistic, frequencies=scale * COUNTS)
    assert jackknife.standard_error == pytest.approx(error, rel=1e-3)
    assert abs(jackknife.bias) < 0.01 * error


def test_a_tables_jackknife_and_acceleration_are_those_of_its_observations():
    ours = fb.jackknife(VALUES, np.var, frequencies=COUNTS)
    theirs = fb.jackknife(VALUES.repeat(COUNTS), np.var)
    assert_allclose([ours.bias, ours.standard_error], [theirs.bias, theirs.standard_error], 1e-5)
    runs = (
        fb.bootstrap(VALUES, np.var, frequencies=COUNTS),
        fb.bootstrap(VALUES.repeat(COUNTS), np.var),
    )
    assert_allclose(*(each._run.replicates.facts.acceleration for each in runs), 1e-6)
    assert_allclose(*(each._run.replicates.facts.expansion for each in runs), 1e-6)


@pytest.mark.parametrize("total", [50, 10**6, 10**12])
def test_a_table_without_events_has_a_real_limit(total):
    high = fb.bootstrap([0, 1], np.mean, frequencies=[total, 0], rng=0).confidence_interval.high
    assert high == pytest.approx(-np.expm1(np.log(0.025) / total), rel=0.05)


@libraries
def test_frequencies_by_name_and_by_group(make):
    frame = make({"arm": list("aabb"), "y": [0, 1, 0, 1], "n": [10**6, 10**5, 30, 10]})
    result = fb.bootstrap(frame, np.mean, frequencies="n", by="arm", rng=0)
    assert_allclose(result.statistic.ravel(), [1 / 11, 0.25])


def test_frequencies_in_regression():
    x, y, counts = *normal(2, 12), 3000 + 500 * np.arange(12)
    ours = fb.regression(x, y, frequencies=counts, n_resamples=3000, rng=0)
    theirs = fb.regression(x.repeat(counts), y.repeat(counts), n_resamples=3000, rng=0)
    assert_allclose(ours.statistic, theirs.statistic)
    assert_allclose(ours.classical_standard_error, theirs.classical_standard_error)
    assert_allclose(ours.standard_error, theirs.standard_error, 0.07)
    brief = fb.regression(x.repeat(counts), y.repeat(counts), n_resamples=199, rng=0)
    assert_allclose(*(each.joint_test(each.names).statistic for each in (ours, brief)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"frequencies": [1, 2.5, 1, 1]}, "fractional"),
        ({"frequencies": [1, -2, 1, 1]}, "negative"),
        ({"frequencies": [2**52] * 4}, "limit"),
        ({"frequencies": [10**8] * 4, "scheme": fb.Stationary(2)}, "one by one"),
        ({"scheme": fb.Survey([1, None, 1, 1])}, "missing"),
        ({"scheme": fb.Survey([1, -1, 1, 1])}, "negative"),
        ({"scheme": fb.Survey([1] * 4, population=3)}, "smaller than its sample"),
        ({"scheme": fb.Survey([1] * 4, population=[9, 9, 9, 8])}, "same throughout"),
        ({"scheme": fb.Survey([1] * 4, strata=list("aaab"))}, "single unit"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        fb.bootstrap([1.0, 2, 3, 4], np.mean, **options)


def assert_as_in_r(result, estimates, errors):
    assert_allclose(np.ravel(result.statistic), estimates, 1e-7)
    assert_allclose(np.ravel(result.standard_error), errors, 0.03)


@pytest.mark.parametrize("run", [lambda *a, **k: fb.bootstrap(*a, **k, rng=0), fb.jackknife])
def test_surveys_as_in_r(run):
    schools, people = table("apistrat"), table("nhanes")
    design, finite = (fb.Survey("pw", strata="stype", population=e) for e in (None, "fpc"))
    national = fb.Survey("WTMEC2YR", clusters="SDMVPSU", strata="SDMVSTRA")
    found = {
        "apistrat_mean_fpc": run(schools, lambda d: d.api00.mean(), scheme=finite),
        "apistrat_mean_nofpc": run(schools[["api00", "pw", "stype"]], np.mean, scheme=design),
        "apistrat_total_nofpc": run(schools, lambda d: d.enroll.sum(), scheme=design),
        "nhanes_mean": run(people, lambda d: d.HI_CHOL.mean(), scheme=national, nan_policy="omit"),
    }
    for name, result in found.items():
        assert_as_in_r(result, *design_case(name).values())


def test_domains_and_regression_as_in_r():
    schools, design = table("apistrat"), fb.Survey("pw", strata="stype")
    values = list(design_case("apistrat_domain_total").values())
    totals = fb.bootstrap(
        schools, lambda d: d.enroll.sum(), scheme=design, by=schools.meals > 50, rng=0
    )
    assert_as_in_r(totals, values[:2], values[2:])
    whole = fb.bootstrap(schools, lambda d: d.enroll.sum(), scheme=design, rng=0)
    assert_allclose(totals.bootstrap_distribution.sum(axis=0), whole.bootstrap_distribution)
    values = list(design_case("apistrat_svyglm_nofpc").values())
    fit = fb.regression("api00 ~ ell + meals", schools, scheme=design, rng=0)
    assert_as_in_r(fit, values[:3], values[3:])
    again = pickle.loads(pickle.dumps(fit)).contrast({"ell": 1})
    assert_allclose(again.bootstrap_distribution, fit.bootstrap_distribution[1])


def test_a_survey_under_its_own_counts():
    x, weights = normal(24), 1 + np.arange(24) / 7
    design = fb.Survey(
        weights, clusters=np.arange(24) // 2 % 4, strata=np.arange(24) // 8, population=9
    )
    counts = np.array(list(fb.counts(24, 50, scheme=design, rng=0)))

    def replicates(statistic):
        return fb.bootstrap(
            x, statistic, scheme=design, n_resamples=50, rng=0
        ).bootstrap_distribution

    for statistic in (np.mean, weighted_mean):
        assert_allclose(replicates(statistic), counts @ x / counts.sum(axis=1))
    medians = [np.quantile(x, 0.5, weights=each, method="inverted_cdf") for each in counts]
    assert_allclose(replicates(np.median), medians)


def test_nested_clusters_resample_the_outermost():
    oxide = table("oxide").assign(wafer=lambda d: 10 * d.Lot + d.Wafer)
    result = fb.bootstrap(
        oxide, lambda d: d.Thickness.mean(), scheme=fb.Cluster(["wafer", "Lot"]), rng=0
    )
    assert "nested in Lot" in str(result)
    assert result.standard_error == pytest.approx(design_case("oxide_se")["se_lots"], abs=0.16)


SEED, EXAMPLE = np.divmod(np.arange(8 * 30), 30)
SCORE = normal(8)[SEED] + normal(30, seed=1)[EXAMPLE] + normal(240, seed=2)


def test_crossed_clusters_have_the_pigeonhole_variance():
    result = fb.bootstrap(SCORE, np.mean, scheme=fb.Cluster([SEED, EXAMPLE]), rng=0)
    cells = (SCORE - SCORE.mean()).reshape(8, 30)
    by_seed, by_example = cells.mean(axis=1, keepdims=True), cells.mean(axis=0)
    variance = (
        by_seed.var() / 8 + by_example.var() / 30 + (cells - by_seed - by_example).var() / 240
    )
    assert result.standard_error == pytest.approx(np.sqrt(variance), rel=0.03)
    assert "crossed" in str(result)


@pytest.mark.parametrize("statistic", [np.mean, np.median])
def test_crossed_clusters_on_either_engine(statistic):
    options = {"scheme": fb.Cluster([SEED, EXAMPLE]), "n_resamples": 40, "rng": 0}
    ours, theirs = (fb.bootstrap(SCORE, f, **options) for f in (statistic, OneAtATime(statistic)))
    assert_allclose(ours.bootstrap_distribution, theirs.bootstrap_distribution)


def test_a_column_may_be_picked_by_position_under_crossed_clusters():
    frame = pd.DataFrame({"seed": SEED, "example": EXAMPLE, "score": SCORE})
    options = {"scheme": fb.Cluster(["seed", "example"]), "n_resamples": 40, "rng": 0}
    by_name = fb.bootstrap(frame, lambda d: d.score.mean(), **options)
    by_position = fb.bootstrap(frame, lambda d: d.iloc[:, 2].mean(), **options)
    assert_allclose(by_position.bootstrap_distribution, by_name.bootstrap_distribution)


def test_grouping_by_a_crossed_kind_is_refused():
    frame = pd.DataFrame({"seed": SEED, "example": EXAMPLE, "score": SCORE})
    with pytest.raises(ValueError, match="merge the copies"):
        fb.bootstrap(
            frame,
            lambda d: d.groupby("seed").score.mean().mean(),
            scheme=fb.Cluster(["seed", "example"]),
        )


def test_the_sieve_has_an_autoregressions_errors():
    series = autoregression(np.random.default_rng(0), 0.6, 3000)
    result = fb.bootstrap(series, np.mean, scheme=fb.Sieve(), n_resamples=999, rng=0)
    assert result.standard_error == pytest.approx(1 / 0.4 / np.sqrt(3000), rel=0.15)
    lag = fb.bootstrap(
        series,
        lambda x: np.corrcoef(x[1:], x[:-1])[0, 1],
        scheme=fb.Sieve(1),
        n_resamples=499,
        rng=0,
    )
    assert lag.standard_error == pytest.approx(np.sqrt(0.64 / 3000), rel=0.15)


def bivariate_normal(x, y, rng):
    return rng.multivariate_normal([x.mean(), y.mean()], np.cov(x, y), len(x)).T


def test_a_model_of_ones_own_as_in_r():
    cd4, truth = table("cd4"), design_case("cd4_parametric")
    options = {"paired": True, "method": "percentile", "rng": 0}
    result = fb.bootstrap(
        (cd4.baseline, cd4.oneyear),
        fb.stat.pearson,
        scheme=fb.Parametric(bivariate_normal),
        **options,
    )
    assert result.standard_error == pytest.approx(truth["se"], abs=0.006)
    assert result.confidence_interval.low == pytest.approx(truth["percentile_low"], abs=0.03)
    assert result.confidence_interval.high == pytest.approx(truth["percentile_high"], abs=0.008)


def test_a_simulated_frame_of_any_length_is_stored_without_its_function():
    def simulate(d, rng):
        return pd.DataFrame({"t": rng.exponential(d.t.mean(), 5 + rng.poisson(195))})

    frame = pd.DataFrame({"t": stats.expon.ppf(np.arange(0.5, 200) / 200)})
    with quietly():
        result = fb.bootstrap(
            frame, lambda d: d.t.mean(), scheme=fb.Parametric(simulate), n_resamples=400, rng=0
        )
    assert result.standard_error == pytest.approx(200**-0.5, rel=0.15)
    assert str(pickle.loads(pickle.dumps(result))) == str(result)


WEIGHED = pd.DataFrame({"y": np.arange(1.0, 9), "w": np.repeat([1, 9], 4)})


@pytest.mark.parametrize("options", [{"scheme": fb.Survey("w")}, {"frequencies": "w"}])
def test_weights_are_not_applied_twice(options):
    with pytest.raises(ValueError, match="applied to the rows already"):
        fb.bootstrap(WEIGHED, lambda d: np.average(d.y, weights=d.w), **options)


def test_small_weights_are_not_counted_as_rows():
    design = fb.Survey(WEIGHED.w / 20)
    with pytest.raises(ValueError, match="add up to 2"):
        fb.bootstrap(WEIGHED, lambda d: d.y.std(), scheme=design)
    found = fb.bootstrap(WEIGHED.y, {"total": np.sum, "variance": np.var}, scheme=design, rng=0)
    assert_allclose(found.statistic, [12.2, np.var(WEIGHED.y.repeat(WEIGHED.w))])


def test_the_sieve_refuses_counts():
    with pytest.raises(ValueError, match="as counts do"):
        fb.bootstrap(np.random.default_rng(0).poisson(0.6, 300), np.mean, scheme=fb.Sieve())


def test_a_fitted_poisson_mean_has_no_spread_to_allow_for():
    found = fb.bootstrap([1, 2, 3, 4, 5], np.mean, scheme=fb.Parametric(stats.poisson), rng=0)
    assert found.confidence_interval == found.interval(method="BCa")


def test_a_simulation_is_given_the_frame():
    scheme = fb.Parametric(lambda d, rng: d.assign(y=rng.normal(d["y"].mean(), 1, len(d))))
    with quietly():
        found = fb.bootstrap(WEIGHED, np.mean, scheme=scheme, n_resamples=200, rng=0)
    assert found["y"].standard_error == pytest.approx(8**-0.5, rel=0.2)


def test_weighted_rows_are_not_grouped_by_their_clusters_without_the_weights():
    def per_user(d):
        return d.groupby("u").x.sum().mean()

    d = pd.DataFrame({"u": np.arange(80) // 2, "x": normal(80) + 10, "f": 200})
    found = fb.bootstrap(
        d, per_user, scheme=fb.Cluster("u"), frequencies="f", n_resamples=50, method="basic"
    )
    assert found.statistic == pytest.approx(200 * per_user(d))
    with pytest.raises(ValueError, match="by their clusters"):
        fb.bootstrap(d, per_user, scheme=fb.Survey("f", clusters="u"))


def test_a_surveys_quantile_does_not_depend_on_the_scale_of_its_weights():
    designs = (fb.Survey(np.full(44, c), clusters=np.arange(44) // 4) for c in (1, 0.125, 1.5))
    with quietly():
        found = [fb.jackknife(normal(44), fb.stat.quantile(0.9), scheme=e).values for e in designs]
    assert_allclose(found[1:], [found[0]] * 2)


def test_a_simulation_may_reuse_its_output_and_reorder_its_columns():
    out = np.empty(20)
    reusing = fb.Parametric(lambda x, rng: rng.standard_normal(out=out))
    found = fb.bootstrap(normal(20), np.mean, scheme=reusing, n_resamples=99, method="basic", rng=0)
    assert len(set(found.bootstrap_distribution)) == 99
    turned = fb.Parametric(lambda d, rng: (d + rng.normal(size=d.shape))[["w", "y"]])
    found = fb.bootstrap(WEIGHED, np.mean, scheme=turned, n_resamples=400, method="basic", rng=0)
    assert_allclose(found.bootstrap_distribution.mean(axis=1), [4.5, 5], atol=0.1)


def test_rescaled_weights_warn():
    frame = pd.DataFrame({"y": np.arange(1.0, 9), "w": np.repeat([1, 9], 4)})
    with pytest.warns(RuntimeWarning, match="weighted twice"):
        fb.bootstrap(frame, lambda d: np.average(d.y, weights=d.w), scheme=fb.Survey(frame.w / 5))


def test_clusters_of_one_row_change_nothing():
    x = np.random.default_rng(2).normal(size=100)
    rows, clusters = (
        fb.bootstrap(x, np.median, scheme=each, rng=0) for each in (None, fb.Cluster(range(100)))
    )
    assert rows.confidence_interval == clusters.confidence_interval
