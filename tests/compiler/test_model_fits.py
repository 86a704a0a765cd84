"""The twins of models give their libraries' replicates, to a hundredth of a standard error."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from comparing import each
from lifelines import CoxPHFitter
from lifelines.utils import concordance_index
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import curve_fit
from scipy.special import expit
from sklearn import metrics
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor, Ridge
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from support import OneAtATime, quietly

import fastboot as fb


def study(n=150, seed=0):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, n))
    data = pd.DataFrame({"x": x, "z": z, "income": 1e6 + 1e4 * rng.normal(size=n)})
    data["ward"], data["site"] = rng.choice(list("abc"), n), rng.integers(10, size=n)
    data["t"] = (rng.random(n) < expit(x / 2)).astype(int)
    data["m"] = data.t + x / 2 + rng.normal(size=n)
    data["y"] = data.m + data.t + z + rng.normal(size=n)
    data["sick"] = (rng.random(n) < expit(x - data.t)).astype(int)
    data["visits"], data["cost"] = rng.poisson(np.exp(x / 3)), rng.gamma(3, 1e3 / (3 + x / 3))
    data["time"] = np.ceil(rng.exponential(8 * np.exp(data.t / 2 - x / 3)))
    data["died"], data["w"] = (rng.random(n) < 0.7).astype(int), rng.uniform(0.5, 2, n)
    return data.assign(gappy=np.where(rng.random(n) < 0.1, np.nan, z))


DATA, XZ = study(), ["x", "z"]
GRID = pd.DataFrame({"x": [-1.0, 2.0], "z": [0.5, 0.0], "ward": ["b", "a"]}, index=["p", "q"])
LOG_GAMMA = sm.families.Gamma(sm.families.links.Log())
TIGHT = {"tol": 1e-8}  # scikit-learn's default can stop over a hundredth of an error short


def engine_of(function, data=DATA, n_resamples=4, n_for_spread=40, **options):
    """Assert that both ways give the same replicates, and return what is said of the engine.

    The tolerance comes from the spread of at least `n_for_spread` replicates.
    """
    options = {"method": "percentile", "rng": 0} | options
    with quietly():
        ours = fb.bootstrap(data, function, n_resamples=max(n_resamples, n_for_spread), **options)
        theirs = fb.bootstrap(data, OneAtATime(function), n_resamples=n_resamples, **options)
    shape = np.shape(theirs.statistic)
    assert ours._labels.axes(shape) == theirs._labels.axes(shape)
    replicates = ours.bootstrap_distribution
    spread = np.subtract(*np.nanpercentile(replicates, [84, 16], axis=-1, keepdims=True)) / 2
    actual = np.concatenate(
        [np.asarray(ours.statistic)[..., None], replicates[..., :n_resamples]], -1
    )
    expected = np.concatenate(
        [np.asarray(theirs.statistic)[..., None], theirs.bootstrap_distribution], -1
    )
    assert np.isclose(actual, expected, rtol=1e-9, atol=0.01 * spread, equal_nan=True).all()
    return str(ours).rpartition("Engine: ")[2]


def design(d, *names):
    return sm.add_constant(d[list(names)])


@each(
    lambda d: sm.OLS(d.y, design(d, "x", "income")).fit().params,
    lambda d: sm.OLS(d.y, d.x).fit().params,
    lambda d: sm.OLS(d.y, sm.add_constant(d[XZ].values)).fit(cov_type="HC3").params,
    lambda d: sm.OLS(d.y, design(d, "x")).fit().resid.abs().mean(),
    lambda d: sm.OLS(d.y, np.eye(10)[d.site.values] + d[["x"]].values * 0).fit().predict().std(),
    lambda d: sm.WLS(d.y, design(d, "x", "income"), weights=d.w).fit().params,
    lambda d: sm.Logit(d.sick, design(d, "x", "income")).fit(disp=0).params,
    lambda d: sm.Logit(d.sick, design(d, "x")).fit(disp=0).fittedvalues.var(),
    lambda d: sm.Logit(d.sick.values, design(d, "x").values).fit(disp=0).predict([[1, 0], [1, 2]]),
    lambda d: sm.Logit(d.sick, design(d, "x")).fit(disp=0).predict([1, d.x.mean()]),
    lambda d: sm.Poisson(d.visits, design(d, "x"), exposure=d.w).fit(disp=0).predict().mean(),
    lambda d: sm.GLM(d.y, design(d, "x")).fit().params,
    lambda d: sm.GLM(d.sick, design(d, "x"), sm.families.Binomial(), var_weights=d.w).fit().params,
    lambda d: sm.GLM(d.cost, design(d, "x"), family=sm.families.Gamma()).fit().params,
    lambda d: sm.GLM(d.cost, design(d, "x", "income"), family=LOG_GAMMA).fit().mu.max(),
    lambda d: (
        sm.GLM(d.visits, design(d, "x"), sm.families.Poisson(), offset=d.z / 9)
        .fit()
        .fittedvalues.std()
    ),
    lambda d: sm.PHReg(d.time, d[["t", "income"]], d.died).fit().params,
    lambda d: sm.PHReg(d.time, d[XZ], status=d.died, strata=d.ward, ties="efron").fit().params,
    lambda d: sm.PHReg(d.time.values, d[XZ].values, offset=d.w.values).fit().params,
)
def test_statsmodels_on_arrays(function):
    assert engine_of(function) == "native."


@each(
    lambda d: smf.ols("y ~ x * C(ward) + I(z ** 2) + np.log(w)", d).fit().params,
    lambda d: smf.ols("y ~ C(ward) * x + C(site)", data=d).fit().params["x"],
    lambda d: smf.ols("y ~ Q('x') + C(ward, Treatment(reference='b'))", d).fit().rsquared,
    lambda d: smf.ols("y ~ x + gappy", d[d.t == 1]).fit().params,
    lambda d: np.log(smf.ols("y ~ x", d).fit().predict(d)).mean(),
    lambda d: smf.ols("y ~ x + gappy", d).fit().resid.std(),
    lambda d: sm.OLS.from_formula("y ~ x:z - 1", d).fit().params,
    lambda d: smf.wls("y ~ t + x", d, weights=d.w).fit().params,
    lambda d: smf.logit("sick ~ x + ward", d).fit(disp=False).predict(GRID),
    lambda d: smf.logit("sick ~ x", d).fit(disp=0).predict(pd.DataFrame({"x": [0, 1]})).iloc[1],
    lambda d: smf.logit("sick ~ x", d[d.t == 0]).fit(disp=0).predict(d[d.t == 1]).mean(),
    lambda d: smf.logit("sick ~ t + x", d).fit(disp=0).predict(d.assign(x=d.x.mean())).mean(),
    lambda d: smf.poisson("visits ~ x", d).fit(disp=0).predict(d, which="linear").sum(),
    lambda d: smf.glm("cost ~ x + income", d, family=LOG_GAMMA).fit().params,
    lambda d: smf.glm("visits ~ gappy", d, family=sm.families.Poisson(), exposure=d.w).fit().params,
    lambda d: smf.phreg("time ~ t + C(ward)", d, status="died", ties="efron").fit().params,
)
def test_statsmodels_formulas(function):
    assert engine_of(function) == "native."


def scaled(model):
    return make_pipeline(StandardScaler(), model)


def by_hand(d):
    scaler = StandardScaler()
    model = Ridge(alpha=30).fit(scaler.fit_transform(d[["x", "income"]]), d.y)
    return np.append(model.predict(scaler.transform([[0, 1e6]])), model.intercept_)


@each(
    lambda d: LogisticRegression(**TIGHT).fit(d[XZ], d.sick).coef_,
    lambda d: LogisticRegression(C=0.05, **TIGHT).fit(d[XZ], d.ward == "a", d.w).intercept_,
    lambda d: (
        LogisticRegression(C=np.inf, solver="newton-cholesky", **TIGHT).fit(d[XZ], d.sick).coef_
    ),
    lambda d: LogisticRegression(class_weight="balanced", **TIGHT).fit(d[XZ], d.x > 1).intercept_,
    lambda d: LogisticRegression(class_weight={1: 3}, **TIGHT).fit(d[XZ], d.sick).intercept_,
    lambda d: LogisticRegression(**TIGHT).fit(d[XZ], d.sick).score(d[XZ], d.sick),
    lambda d: LogisticRegression(**TIGHT).fit(d[XZ], 2 * d.sick - 1).predict(d[XZ]).mean(),
    lambda d: LogisticRegression(**TIGHT).fit(d[XZ], d.sick).predict_proba(GRID[XZ])[:, 1],
    lambda d: metrics.log_loss(d.t, LogisticRegression().fit(d[XZ], d.t).predict_proba(d[XZ])),
    lambda d: metrics.brier_score_loss(
        d.t, LogisticRegression().fit(d[XZ], d.t).predict_proba(d[XZ])[:, 1]
    ),
    lambda d: metrics.roc_auc_score(
        d.t, LogisticRegression().fit(d[["sick"]], d.t).decision_function(d[["sick"]])
    ),
    lambda d: metrics.accuracy_score(
        d.t, LogisticRegression(**TIGHT).fit(d[XZ], d.t).predict(d[XZ])
    ),
    lambda d: scaled(LogisticRegression(C=0.1, **TIGHT)).fit(d[["x", "income"]], d.sick)[-1].coef_,
    lambda d: (
        scaled(LogisticRegression(**TIGHT)).fit(d[XZ], d.t).predict_proba(d[XZ] + 1)[:, 0].mean()
    ),
    lambda d: Ridge(20, fit_intercept=False).fit(d[XZ], d.y, sample_weight=d.w).coef_,
    lambda d: Ridge().fit(d[["x", "income"]], d.y).score(d[["x", "income"]], d.y),
    lambda d: scaled(Ridge(50)).fit(d[XZ], d.y).named_steps["ridge"].coef_,
    lambda d: (
        Pipeline([("s", StandardScaler()), ("r", Ridge(9))])
        .fit(d[XZ], d.y, r__sample_weight=d.w)["r"]
        .coef_
    ),
    lambda d: scaled(LinearRegression()).fit(d[XZ], d.y)[1].coef_,
    lambda d: LinearRegression().fit(d[XZ], d.y, sample_weight=d.w).intercept_,
    lambda d: LinearRegression().fit(d[d.t == 1][XZ], d[d.t == 1].y).score(d[XZ], d.y),
    lambda d: PoissonRegressor(alpha=0.3, **TIGHT).fit(d[XZ], d.visits, d.w).coef_,
    lambda d: scaled(PoissonRegressor(**TIGHT)).fit(d[XZ], d.visits).predict(d[XZ]).std(),
    lambda d: scaled(PCA(2)).fit(d[["x", "m", "y"]])[-1].explained_variance_ratio_,
    by_hand,
)
def test_scikit_learn(function):
    assert engine_of(function) == "native."


@pytest.mark.skipif("alpha" not in LogisticRegression().get_params(), reason="needs version 1.10")
@pytest.mark.parametrize("alpha", [0, 10])
def test_a_logistic_penalty_by_its_newer_name(alpha):
    def coefficients(d):
        return LogisticRegression(alpha=alpha, **TIGHT).fit(d[XZ], d.t).coef_

    assert engine_of(coefficients) == "native."


COX = ["time", "died", "t", "income"]


@each(
    lambda d: CoxPHFitter().fit(d[COX], "time", "died").params_,
    lambda d: CoxPHFitter(penalizer=0.2).fit(d[COX], duration_col="time").hazard_ratios_,
    lambda d: (
        CoxPHFitter()
        .fit(d[[*COX, "ward", "w"]], "time", "died", strata="ward", weights_col="w")
        .params_
    ),
    lambda d: CoxPHFitter().fit(d, "time", "died", formula="t * x + C(ward)").params_,
    lambda d: CoxPHFitter().fit(d[COX].reset_index(drop=True), "time", "died").concordance_index_,
    lambda d: CoxPHFitter().fit(d[COX], "time", "died").predict_partial_hazard(d[d.t == 1]).mean(),
)
def test_lifelines(function):
    assert engine_of(function, n_resamples=2) == "native."


def propensity(d):
    return smf.logit("t ~ x + z", d).fit(disp=0).predict(d)


def weights_in_a_new_column(d):
    d = d.copy()
    d["ps"] = propensity(d)
    d["iptw"] = np.where(d.t == 1, 1 / d.ps, 1 / (1 - d.ps))
    treated, control = d[d.t == 1], d.loc[d.t == 0]
    return np.average(treated.y, weights=treated.iptw) - np.average(
        control.y, weights=control["iptw"]
    )


def doubly_robust(d):
    ps, outcome = propensity(d).clip(0.05, 0.95), smf.ols("y ~ t * x", d).fit()
    one, zero = outcome.predict(d.assign(t=1)), outcome.predict(d.assign(t=0))
    return (one - zero + d.t * (d.y - one) / ps - (1 - d.t) * (d.y - zero) / (1 - ps)).mean()


def with_a_polynomial(d):
    ps = LogisticRegression(**TIGHT).fit(d[XZ], d.t).predict_proba(d[XZ])[:, 1]
    fitted = LinearRegression().fit(d[XZ], d.y).predict(d[XZ])
    return np.mean(d.t * (d.y - fitted) / ps)


def trimmed(d):
    ps = propensity(d)
    kept = d[ps.between(0.35, 0.65)]
    return kept[kept.t == 1].y.mean() - kept.y[kept.t == 0].mean(), len(kept)


def marginal_structural_model(d):
    ps = propensity(d)
    weights = d.t * d.t.mean() / ps + (1 - d.t) * (1 - d.t.mean()) / (1 - ps)
    return smf.glm("sick ~ t", d, family=sm.families.Binomial(), freq_weights=weights).fit().params


def weighted_cox(d):
    d = d.assign(iptw=1 / abs(1 - d.t - propensity(d)))
    return (
        CoxPHFitter()
        .fit(d[["time", "died", "t", "iptw"]], "time", "died", weights_col="iptw")
        .params_
    )


def standardised_by_a_matrix(d):
    X = d[["t", "x"]].to_numpy(float)
    model, changed, risks = LogisticRegression(**TIGHT).fit(X, d.sick), X.copy(), []
    for arm in (0, 1):
        changed[:, 0] = arm
        risks.append(model.predict_proba(changed)[:, 1].mean())
    return risks


def natural_indirect_effect(d):
    mediator, outcome = smf.ols("m ~ t + x", d).fit(), smf.logit("sick ~ t * m + x", d).fit(disp=0)
    risks = [
        outcome.predict(d.assign(t=1, m=mediator.predict(d.assign(t=arm)))).mean() for arm in (0, 1)
    ]
    return risks[1] - risks[0]


def two_stage_least_squares(d):
    d = d.assign(first=sm.OLS(d.m, design(d, "t", "x")).fit().fittedvalues)
    return sm.OLS(d.y, design(d, "first", "x")).fit().params, smf.ols("y ~ first", d).fit().params


def adjusted_for_the_propensity(d):
    ps = propensity(d).to_numpy()
    return np.linalg.lstsq(np.column_stack([np.ones(len(d)), ps, d.t]), d.y - ps)[0]


def optimism(d):
    model = scaled(LogisticRegression(**TIGHT)).fit(d[XZ], d.sick)
    areas = [metrics.roc_auc_score(e.sick, model.predict_proba(e[XZ])[:, 1]) for e in (d, DATA)]
    return areas[0] - areas[1]


def strengths(d):
    X = np.zeros((len(d), 10))
    X[np.arange(len(d)), d.site] = 1
    X[np.arange(len(d)), (d.site + 1 + d.visits % 5) % 10] = -1
    return sm.Logit(d.sick.values, X[:, 1:]).fit(disp=0).params


def cox_fit(d):
    return CoxPHFitter().fit(d[COX], "time", "died")


@each(
    weights_in_a_new_column,
    doubly_robust,
    with_a_polynomial,
    trimmed,
    marginal_structural_model,
    weighted_cox,
    standardised_by_a_matrix,
    natural_indirect_effect,
    lambda d: dict(enumerate(two_stage_least_squares(d))),
    adjusted_for_the_propensity,
    optimism,
    strengths,
    lambda d: concordance_index(DATA.time, -cox_fit(d).predict_partial_hazard(DATA), DATA.died),
    lambda d: cox_fit(d).concordance_index_,
    lambda d: (cox_fit(d).predict_partial_hazard(d) * d.w).mean(),
    lambda d: smf.logit("sick ~ t + gappy", d).fit(disp=0).predict(d.assign(t=1)).mean(),
    lambda d: propensity(d)[d.t == 1].quantile([0.1, 0.5]),
    lambda d: (propensity(d) > 0.5).astype(float).std(),
)
def test_predictions_are_rows_of_later_steps(function):
    assert engine_of(function, n_resamples=2) == "native."


@pytest.mark.parametrize(
    "function",
    [
        lambda d: smf.logit("sick ~ x + C(site)", d).fit(disp=0).params["x"],
        lambda d: sm.GLM(d.sick, design(d, "x", "rare"), sm.families.Binomial()).fit().params,
        lambda d: sm.Logit(d.sick, design(d, "x")).fit(disp=0).params["x"],
        lambda d: smf.ols("y ~ C(site)", d).fit().params,
        lambda d: smf.poisson("visits ~ rare", d).fit(disp=0).predict(d).std(),
    ],
)
def test_a_resample_that_separates_or_lacks_a_level_gets_the_real_function(function):
    data = study(24, seed=1).assign(site=np.arange(24) // 3 % 8, rare=1 * (np.arange(24) < 2))
    data = data.assign(sick=np.arange(24) % 2, visits=np.arange(24) % 4)

    def guarded(d):
        try:
            return function(d)
        except np.linalg.LinAlgError:
            return np.nan

    assert engine_of(guarded, data, n_resamples=25) == "native."


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda d: smf.ols("y ~ center(x)", d).fit().params, "`center(x)` in a formula"),
        (lambda d: smf.ols("y ~ I(x - x.mean())", d).fit().params, "`x.mean()` in a formula"),
        (lambda d: smf.ols("y ~ np.cumsum(x)", d).fit().params, "`np.cumsum(x)` in a formula"),
        (lambda d: smf.ols("y ~ x", d).fit().bse, "`.bse`"),
        (
            lambda d: (
                smf.glm("b ~ x", d.assign(b=d.t == 1), family=sm.families.Binomial()).fit().params
            ),
            "not numbers",
        ),
        (
            lambda d: (
                smf.glm("t ~ x", d, family=sm.families.Binomial(sm.families.links.Probit()))
                .fit()
                .params
            ),
            "Probit link",
        ),
        (
            lambda d: sm.Logit(d.x > 0, design(d, "x")).fit(disp=0, method="bfgs").params,
            "no maximum",
        ),
        (lambda d: LogisticRegression().fit(d[XZ], d.ward).coef_, "3 classes"),
        (lambda d: LogisticRegression(solver="liblinear").fit(d[XZ], d.t).coef_, "'liblinear'"),
        (lambda d: LogisticRegression(max_iter=9).fit(d[XZ], d.t).coef_, "stops its fit early"),
        (lambda d: PoissonRegressor(tol=1e-3).fit(d[XZ], d.t).coef_, "stops its fit early"),
        (lambda d: smf.logit("sick ~ x", d).fit(disp=0, maxiter=4).params, "stops its fit early"),
        (
            lambda d: CoxPHFitter(penalizer=0.1).fit(d, "time", formula="t + ward").params_,
            "both a `penalizer` and a factor",
        ),
        (
            lambda d: smf.ols("y ~ m > 2.6", d).fit().predict(d.assign(m=propensity(d))).mean(),
            "transforms 'm' in a formula",
        ),
        (
            lambda d: LinearRegression().fit(np.c_[d.x, d.x + 3e-6 * d.z], d.y, d.w).coef_,
            "ill-conditioned design with weights",
        ),
        (
            lambda d: LogisticRegression().fit(d[["x", "income"]] * 1e3, d.t).coef_,
            "from the optimum",
        ),
    ],
)
def test_what_a_twin_cannot_match_is_called(function, reason):
    assert reason in engine_of(function, n_resamples=2, n_for_spread=2)


@pytest.mark.parametrize("metric", [metrics.brier_score_loss, metrics.log_loss])
def test_a_prediction_that_is_no_probability_gets_the_real_function(metric):
    def score(d):
        try:
            return metric(d.sick, sm.OLS(d.sick, design(d, "x")).fit().predict())
        except ValueError:
            return -1.0

    data = DATA.assign(x=DATA.x.clip(-1.3, 1.5))
    assert engine_of(score, data, n_resamples=40) == "native."
    with quietly():
        assert -1 in fb.bootstrap(data, score, n_resamples=40, rng=0).bootstrap_distribution


@each(
    lambda d, few: LinearRegression().fit(d[XZ], d.y).predict(few),
    lambda d, few: Ridge().fit(d[XZ], d.y).predict(few),
    lambda d, few: StandardScaler().fit(d[XZ]).transform(few)[:, 0],
    lambda d, few: PCA(1).fit(d[XZ]).transform(few)[:, 0],
)
def test_a_resample_with_no_rows_to_predict_gets_the_real_function(function):
    def total(d):
        try:
            return function(d, d[XZ][d.x == lowest]).sum()
        except ValueError:
            return -99.0

    lowest = DATA.x.min()
    assert engine_of(total, n_resamples=8) == "native."


def changed_after_a_selection(d):
    top = d[d.x > d.x.median()]
    d["y"] = 0.0
    return top.y.mean()


def changed_after_a_selection_by_a_fit(d):
    d["ps"] = propensity(d)
    top = d[d.ps > 0.5]
    d["y"] = 0.0
    return top.y.mean()


def changed_in_a_new_frame(d):
    other = d.loc[:]
    other["y"] = 0.0
    return d.y.mean()


@each(changed_after_a_selection, changed_after_a_selection_by_a_fit, changed_in_a_new_frame)
def test_a_change_in_place_reaches_only_its_own_frame(function):
    assert engine_of(function) == "native."


def test_standardised_columns_take_arithmetic():
    assert engine_of(lambda d: (StandardScaler().fit_transform(d[XZ]) ** 3).mean(0)) == "native."


def test_a_polars_frame_is_fitted_as_an_array():
    data = pl.DataFrame(DATA[["x", "z", "y"]].to_dict("list"))
    assert engine_of(lambda d: Ridge(9).fit(d.select("x", "z"), d["y"]).coef_, data) == "native."


@pytest.mark.parametrize(
    "scheme", [fb.Cluster("site"), fb.Stratified("t"), fb.MovingBlock(5)], ids=repr
)
@each(
    doubly_robust,
    lambda d: sm.PHReg(d.time, d[XZ], d.died, strata=d.site, ties="efron").fit().params,
)
def test_fits_follow_the_scheme(function, scheme):
    assert engine_of(function, n_resamples=2, scheme=scheme) == "native."


def test_under_bayesian_weights_the_twins_equal_the_built_in_fits():
    options = {"scheme": fb.Bayesian(), "n_resamples": 9, "method": "percentile", "rng": 0}
    fits = {
        "binomial": lambda d: smf.logit("sick ~ x", d).fit(disp=0).params,
        "cox": lambda d: sm.PHReg(d.time, d[["x"]], d.died, ties="efron").fit().params,
    }
    with quietly():
        for family, function in fits.items():
            formula, event = ("time ~ x", "died") if family == "cox" else ("sick ~ x", None)
            built_in = fb.regression(formula, DATA, family=family, event=event, **options)
            twin = fb.bootstrap(DATA, function, **options)
            assert_allclose(twin.bootstrap_distribution, built_in.bootstrap_distribution, atol=1e-7)


def test_no_replicate_depends_on_the_threads_or_the_ranges():
    with quietly():
        few, many = (
            fb.bootstrap(
                DATA, doubly_robust, n_resamples=n, method="percentile", workers=workers, rng=0
            )
            for n, workers in ((17, 1), (2000, 2))
        )
    assert_array_equal(many.bootstrap_distribution[:17], few.bootstrap_distribution)


def test_a_bound_within_reach_is_refused_under_weights():
    """Its replicates at the bound would be undefined, and the others all on one side."""

    def slope(d, least):
        return curve_fit(lambda x, b: b * x, d.x, d.y, [2.0], bounds=(least, np.inf))[0][0]

    estimate, options = slope(DATA, -np.inf), {"scheme": fb.Bayesian(), "n_resamples": 99, "rng": 0}
    assert fb.bootstrap(DATA, lambda d: slope(d, estimate - 3), **options).n_undefined == 0
    with pytest.raises((TypeError, ValueError), match="may take to one of its bounds"):
        fb.bootstrap(DATA, lambda d: slope(d, estimate - 0.1), **options)
