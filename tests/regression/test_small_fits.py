"""Binomial tables, new responses after few rows, and logistic fits with many dummies."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special, stats
from support import quietly

import fastboot as fb

logistic = partial(fb.regression, family="binomial", rng=0)
DOSES = pd.DataFrame({"dose": np.arange(5.0), "n": 60, "share": np.r_[0, 6, 31, 55, 60] / 60})
CELLS = pd.DataFrame({"arm": [0, 1, 0, 1], "site": [0, 0, 1, 1], "n": 1000})
CELLS["share"] = [0.1, 0.12, 0.2, 0.235]


def by_statsmodels(formula, table):
    family = sm.families.Binomial()
    with quietly():  # of a saturated fit
        return sm.GLM.from_formula(formula, table, family=family, var_weights=table.n).fit()


@pytest.mark.parametrize(
    ("formula", "table"),
    [("share ~ dose", DOSES), ("share ~ arm + site", CELLS), ("share ~ arm * site", CELLS)],
)
def test_a_table_has_the_error_of_its_trials(formula, table):
    fit, reference = logistic(formula, table, weights="n"), by_statsmodels(formula, table)
    assert_allclose(fit.statistic, reference.params, atol=1e-7)
    assert_allclose(fit.classical_standard_error, reference.bse, rtol=1e-5)
    finite = np.ma.masked_invalid(fit.bootstrap_distribution)  # a rare resample separates
    assert_allclose(finite.std(axis=-1), reference.bse, rtol=0.05)
    assert np.isfinite(fit.confidence_interval).all()


ROWS_OF_EACH_OUTCOME = (
    pd.concat(
        [
            DOSES.assign(share=1, n=DOSES.share * 60).round(),
            DOSES.assign(share=0, n=60 - DOSES.share * 60).round(),
        ],
        ignore_index=True,
    )
    .query("n > 0")
    .sort_values("dose", kind="stable")
)


FEW_TRIALS = DOSES.assign(n=12, share=np.r_[1, 3, 5, 8, 11] / 12)


@pytest.mark.parametrize(
    ("table", "exact"),
    [
        (DOSES.round(2), DOSES),
        (DOSES.astype(np.float32), DOSES),
        (DOSES.assign(n=60 + 1e-13), DOSES),
        (DOSES.assign(n=59.5), DOSES),
        (FEW_TRIALS.round(2), FEW_TRIALS),
        (FEW_TRIALS.assign(share=[0.08, 0.25, 0.41, 0.66, 0.91]), FEW_TRIALS),
        (ROWS_OF_EACH_OUTCOME, DOSES),
    ],
)
def test_a_table_in_other_forms(table, exact):
    fit, expected = (logistic("share ~ dose", rows, weights="n") for rows in (table, exact))
    reference = by_statsmodels("share ~ dose", table.astype(float))
    assert_allclose(fit.statistic, reference.params, atol=1e-6)
    errors = np.subtract(fit.confidence_interval, expected.confidence_interval)
    assert np.all(
        np.abs(errors) < 4 * np.max(expected.monte_carlo_error, axis=0) + 0.1 * reference.bse.values
    )


@pytest.mark.parametrize(
    "options", [{"frequencies": np.ones(12)}, {"scheme": fb.Stratified(np.arange(12) % 2)}]
)
def test_resampled_rows_that_happen_to_fit_still_show_their_trials(options):
    table = pd.DataFrame({"x": np.linspace(-1, 1, 12), "n": 1000})
    table["share"] = special.expit(table.x).round(3)
    fit = logistic("share ~ x", table, weights="n", **options)
    reference = by_statsmodels("share ~ x", table)
    (low, high), expected = fit.confidence_interval, reference.conf_int()
    null_value = reference.params.x + reference.bse.x
    assert fit.joint_test("x", null_value).pvalue == pytest.approx(2 * stats.norm.sf(1), rel=1e-4)
    assert_allclose(high - low, expected[1] - expected[0], rtol=0.05)


@pytest.mark.parametrize("is_binary", [False, True])
def test_weighted_rows_are_no_table(is_binary):
    rng = np.random.default_rng(0)
    x = rng.integers(3, size=200)
    y = special.expit(x - 1 + 0.2 * rng.normal(size=200))
    y, weights = (rng.random(200) < y if is_binary else y), rng.integers(1, 6, 200)
    fit = logistic(x, y, weights=weights)
    by_rows = logistic(x, y, weights=weights, scheme=fb.Cluster(np.arange(200)))
    assert "trials" not in str(fit)
    assert_allclose(fit.standard_error, by_rows.standard_error, rtol=0.05)


def test_with_an_infinite_replicate_the_interval_contains_the_percentile_one():
    fits = (logistic("share ~ dose", DOSES, weights="n", rng=seed) for seed in range(20))
    fit = next(fit for fit in fits if fit.n_infinite.any())
    low, high = np.quantile(fit.bootstrap_distribution, [0.025, 0.975], axis=-1)
    assert np.all(fit.confidence_interval.low <= low + 1e-9)
    assert np.all(fit.confidence_interval.high >= high - 1e-9)
    assert "Long side" not in str(fit)


def test_trials_are_not_taken_for_frequencies():
    with pytest.raises(ValueError, match="trials of these proportions as `weights`"):
        logistic("share ~ dose", DOSES, frequencies="n")


def test_later_questions_resample_the_trials_too():
    fit = pickle.loads(pickle.dumps(logistic("share ~ dose", DOSES, weights="n")))
    assert_allclose(fit.contrast({"dose": 1}).confidence_interval, fit["dose"].confidence_interval)
    predicted = fit.predict(DOSES)
    expected = by_statsmodels("share ~ dose", DOSES).get_prediction(DOSES).se_mean
    assert_allclose(predicted.standard_error[1:4], expected[1:4], rtol=0.15)
    assert np.min(predicted.confidence_interval) >= 0
    assert np.max(predicted.confidence_interval) <= 1
    assert fit.joint_test("dose").pvalue < 0.01


def test_overdispersed_rows_get_their_sandwich_error():
    rng = np.random.default_rng(0)
    x, n = rng.normal(size=60), rng.integers(200, 900, 60)
    share = rng.binomial(n, special.expit(x + 0.5 * rng.normal(size=60))) / n
    fit = logistic(x, share, weights=n)
    design, mean = np.c_[np.ones(60), x], special.expit(fit.statistic[0] + fit.statistic[1] * x)
    weighted = design * np.sqrt(n * mean * (1 - mean))[:, None]
    bread = np.linalg.inv(weighted.T @ weighted)
    leverage = np.einsum("ij,jk,ik->i", weighted, bread, weighted)
    scores = design * (n * (share - mean) / np.sqrt(1 - leverage))[:, None]
    assert_allclose(fit.standard_error, np.linalg.norm(scores @ bread, axis=0), rtol=0.03)
    assert (fit.standard_error > 3 * fit.classical_standard_error).all()


@pytest.mark.parametrize("count", [40, pytest.param(200, marks=pytest.mark.slow)])
@pytest.mark.parametrize("spread", [0, 0.4])
def test_a_table_holds_its_level(spread, count):
    """No slope is true, however much the rows vary. The bound is three standard errors below 95."""
    held = []
    for seed in range(count):
        rng = np.random.default_rng(seed)
        n = rng.integers(50, 400, 6)
        share = rng.binomial(n, special.expit(spread * rng.normal(size=6))) / n
        fit = logistic(np.arange(6), share, weights=n, n_resamples=199, rng=seed)
        held.append([fit.pvalue[1] > 0.05, fit.joint_test("x0").pvalue > 0.05])
    assert (np.mean(held, axis=0) > 0.95 - 3 * np.sqrt(0.95 * 0.05 / count)).all()


@pytest.mark.parametrize("scheme", [None, pytest.param(fb.Residual(), marks=pytest.mark.slow)])
def test_a_new_response_is_held_after_ten_rows(scheme):
    held = []
    for seed in range(400):
        rng = np.random.default_rng(seed)
        fit = fb.regression(*rng.normal(size=(2, 10)), scheme=scheme, n_resamples=499, rng=seed)
        low, high = fit.predict(rng.normal(size=5), observation=True).confidence_interval
        held.append(stats.norm.cdf(high) - stats.norm.cdf(low))
    assert 0.94 < np.mean(held) < 0.97


def groups_of(size, n_groups):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"group": np.arange(size * n_groups) // size})
    data["x"] = rng.normal(size=len(data))
    data["y"] = rng.logistic(size=len(data)) < data.x
    return data[data.groupby("group").y.transform("nunique") == 2]


@pytest.mark.parametrize("scheme", [None, fb.Cluster("group")])
def test_a_dummy_for_each_pair_is_refused_in_any_spelling(scheme):
    data = groups_of(2, 80)
    dummies = data.join(pd.get_dummies(data.group, prefix="is", drop_first=True))
    as_text = data.assign(pair=data.group.astype(str))
    in_other_contrasts = [(f"y ~ C(group, contr.{c}) + x", data) for c in ("sum", "helmert")]
    for arguments in (
        ("y ~ x + C(group)", data),
        (dummies, "y"),
        (as_text, "y"),
        *in_other_contrasts,
    ):
        with pytest.raises(ValueError, match="inflate the other slopes"):
            logistic(*arguments, scheme=scheme)


def test_larger_groups_are_refused_only_if_the_bias_matters():
    quick = partial(logistic, scheme=fb.Cluster("group"), n_resamples=9, method="percentile")
    with pytest.raises(ValueError, match="inflate the other slopes"):
        quick("y ~ x + C(group)", groups_of(10, 100))
    with quietly():
        assert quick("y ~ x + C(group)", groups_of(200, 12))["x"].statistic > 0


def test_the_refusal_of_those_dummies_points_to_the_conditional_fit():
    with pytest.raises(ValueError, match="Pass the groups as `absorb`"):
        logistic("y ~ x + C(group)", groups_of(2, 80))
