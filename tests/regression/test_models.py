"""Formulas, families, weights and fixed effects, against statsmodels and R."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from sklearn.linear_model import LogisticRegression
from support import design_case, libraries, normal, quietly, table

import fastboot as fb

N = 120
RNG = np.random.default_rng(0)
X = normal(N, 2)
SCALED = X * [1e-6, 1e5] + [0, 1e8]
WEIGHTS, EXPOSURE = 0.5 + RNG.random((2, N))
FIRM, YEAR = np.arange(N) // 6, np.arange(N) % 6
RESPONSES = {
    "gaussian": X[:, 0] + normal(N, seed=1) + FIRM / 5,
    "binomial": RNG.random(N) < special.expit(X[:, 0]),
    "poisson": RNG.poisson(20 * EXPOSURE * np.exp(X[:, 0])),
}
COLUMNS = {
    "y": RESPONSES["gaussian"],
    "x": X[:, 0],
    "z": EXPOSURE,
    "g": np.array(list("abc"))[YEAR % 3],
}
FRAME = pd.DataFrame(COLUMNS)
QUICK = {"n_resamples": 12, "method": "percentile", "rng": 0}


@pytest.mark.parametrize("family", RESPONSES)
@pytest.mark.parametrize(
    "scheme",
    [
        None,
        fb.Cluster(FIRM),
        fb.Stratified(YEAR),
        fb.Stationary(4),
        fb.Bayesian(),
        fb.Cluster([FIRM, YEAR]),
        fb.Survey(1 + YEAR, clusters=FIRM),
    ],
)
def test_each_replicate_as_in_statsmodels(family, scheme):
    y, offset = RESPONSES[family], np.log(EXPOSURE)
    result = fb.regression(
        SCALED, y, family=family, weights=WEIGHTS, offset=offset, scheme=scheme, **QUICK
    )
    distribution = getattr(sm.families, family.title())()
    for counts, replicate in zip(
        fb.counts(N, 12, scheme=scheme, rng=0), result.bootstrap_distribution.T, strict=True
    ):
        drawn = counts > 0
        model = sm.GLM(
            1.0 * y[drawn],
            sm.add_constant(X)[drawn],
            distribution,
            offset[drawn],
            var_weights=(WEIGHTS * counts)[drawn],
        )
        a, b, c = model.fit(tol=1e-13).params
        assert_allclose(replicate, [a - 1e3 * c, 1e6 * b, 1e-5 * c], 1e-7)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_a_familys_classical_standard_errors_and_predictions(family):
    y, distribution = RESPONSES[family], getattr(sm.families, family.title())()
    result = pickle.loads(pickle.dumps(fb.regression(X, y, family=family, rng=0, n_resamples=999)))
    reference = sm.GLM(1.0 * y, sm.add_constant(X), distribution).fit(tol=1e-13)
    assert_allclose(result.classical_standard_error, reference.bse, 1e-6)
    predicted = result.predict(X[:3])
    assert_allclose(predicted.statistic, reference.fittedvalues[:3])
    assert np.all(predicted.confidence_interval.low > 0)


def can_be_infinite(design, y, column, sign):
    """By a linear program: whether some direction that harms no row moves this coefficient."""
    margins = design * (2 * y - 1)[:, None]
    best = optimize.linprog(
        -sign * np.eye(design.shape[1])[column], -margins, 0 * y, bounds=(-1, 1)
    )
    return best.fun < -1e-9


def test_separated_resamples_are_infinite_and_counted():
    nodal, truth = table("nodal"), design_case("nodal_logit_xray")
    result = fb.regression(
        "r ~ stage + xray + acid", nodal, family="binomial", method="percentile", rng=0
    )
    xray = result["xray"]
    assert xray.statistic == pytest.approx(truth["estimate"])
    assert xray.confidence_interval.low == pytest.approx(truth["percentile_low"], abs=0.2)
    assert xray.confidence_interval.high == np.inf
    assert xray.n_infinite == np.isinf(xray.bootstrap_distribution).sum() > 250
    design, y = sm.add_constant(nodal[["stage", "xray", "acid"]].to_numpy()), nodal.r.to_numpy()
    for rows, value in zip(
        fb.indices(len(y), 150, rng=0), xray.bootstrap_distribution, strict=False
    ):
        possible_signs = [
            sign for sign in (-1, 1) if can_be_infinite(design[rows], y[rows], 2, sign)
        ]
        assert np.sign(value) in possible_signs if np.isinf(value) else not possible_signs


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fb.regression("y ~ x", FRAME, family="binomial"), "needs y to hold 0 and 1"),
        (lambda: fb.regression(FRAME, "y", family="poisson"), r"\(y\) to hold counts"),
        (lambda: fb.regression("I(x > 0) ~ z + x", FRAME, family="binomial"), "separates: .*x"),
        (lambda: fb.regression("y ~ x + wage", FRAME), "wage"),
        (lambda: fb.regression("x + z", FRAME), "needs a response"),
        (lambda: fb.regression(X, X[:, 0], weights=-WEIGHTS), "negative"),
        (lambda: fb.regression(np.c_[X, FIRM / 7], X[:, 0], absorb=FIRM), "x2 is constant within"),
        (lambda: fb.regression("y ~ C(g)", FRAME, **QUICK).predict({"g": ["d"]}), "level"),
        (lambda: fb.regression("y ~ x + z", FRAME, **QUICK).predict({"x": [1]}), "lacks.*z"),
        (lambda: fb.regression(X, YEAR, offset=WEIGHTS, **QUICK).predict(X), "offset"),
    ],
)
def test_mistakes_name_their_column(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    "scheme",
    [None, fb.Cluster(FIRM), fb.Cluster(FIRM // 2), fb.Cluster(YEAR), fb.Wild(), fb.Residual()],
)
@pytest.mark.parametrize("absorb", [[FIRM], [FIRM, YEAR], [FIRM // 2, FIRM]])
def test_absorbed_effects_equal_their_dummies(scheme, absorb):
    y, options = RESPONSES["gaussian"], QUICK | {"weights": WEIGHTS, "scheme": scheme}
    dummies = pd.DataFrame(X).assign(firm=pd.Categorical(FIRM))
    if any(factor is YEAR for factor in absorb):
        dummies["year"] = pd.Categorical(YEAR)
    with quietly():
        absorbed, with_dummies = (
            fb.regression(X, y, absorb=absorb, **options),
            fb.regression(dummies, y, **options),
        )
    assert_allclose(absorbed.bootstrap_distribution, with_dummies.bootstrap_distribution[1:3])
    assert_allclose(absorbed.classical_standard_error, with_dummies.classical_standard_error[1:3])


def test_grunfeld_with_absorbed_firms_as_in_r():
    options = {"absorb": "firm", "scheme": fb.Wild("webb", "firm"), "method": "inverted", "rng": 0}
    capital = fb.regression("invest ~ value + capital", table("grunfeld"), **options)["capital"]
    truth = design_case("grunfeld_fe_wcr_capital")
    assert capital.statistic == pytest.approx(truth["estimate"])
    assert capital.pvalue == pytest.approx(truth["pvalue"], abs=0.012)
    assert_allclose(capital.confidence_interval, [truth["low"], truth["high"]], atol=0.05)


def test_public_schools_as_in_r():
    schools, truth = table("publicschools").dropna(), design_case("publicschools_wls")
    fit = fb.regression(
        "Expenditure ~ Income", schools, weights=schools.Income**-2, method="percentile", rng=0
    )
    slope = fit["Income"]
    assert slope.statistic == pytest.approx(truth["estimate"])
    assert slope.standard_error == pytest.approx(truth["se"], abs=4.3)
    assert_allclose(
        slope.confidence_interval, [truth["percentile_low"], truth["percentile_high"]], atol=20
    )
    for scheme in (None, fb.Wild()):
        curve = fb.regression("Expenditure ~ Income + I(Income**2)", schools, scheme=scheme, rng=0)
        joint = curve.joint_test(curve.names[1:])
        assert joint.statistic == pytest.approx(design_case("publicschools_wald_hc2")["wald"])


@pytest.mark.parametrize("scheme", [None, fb.Wild()])
def test_a_joint_test_of_much_data_is_the_chi_squared_one(scheme):
    X = normal(1500, 3)
    y = 0.04 * X[:, 0] + (1 + abs(X[:, 1])) * normal(1500, seed=1)
    joint = fb.regression(X, y, scheme=scheme, n_resamples=1999, rng=0).joint_test(["x0", "x1"])
    expected = stats.chi2.sf(joint.statistic, 2)
    assert joint.pvalue == pytest.approx(expected, abs=4 * joint.monte_carlo_error)


def test_a_new_reactor_as_in_r():
    formula = "np.log(cost) ~ date + np.log(cap) + ne + ct + np.log(`cum.n`) + pt"
    fit = fb.regression(
        formula,
        table("nuclear"),
        scheme=fb.Residual(),
        method="percentile",
        n_resamples=10**5,
        rng=0,
    )
    new = {"date": [73], "cap": [886], "ne": [0], "ct": [0], "cum.n": [11], "pt": [1]}
    limits = np.ravel(fit.predict(new, observation=True).confidence_interval)
    assert_allclose(
        limits, list(design_case("nuclear_prediction_interval_log").values()), atol=0.024
    )


def test_warpbreaks_as_in_r():
    breaks = table("warpbreaks").assign(tension=lambda d: pd.Categorical(d.tension, list("LMH")))
    fit = fb.regression("breaks ~ wool + tension", breaks, rng=0)
    assert_allclose(fit.statistic, list(design_case("warpbreaks_coef").values()))
    assert fit.joint_test("tension").statistic == fit.joint_test(fit.names[2:]).statistic
    difference = fit.contrast({"tension[T.M]": 1, "tension[T.H]": -1})
    assert_allclose(
        difference.bootstrap_distribution, [0, 0, 1, -1] @ fit.bootstrap_distribution, atol=1e-9
    )


def test_birth_weights_as_in_r():
    formula, truth = (
        "low ~ age + lwt + black + other + smoke + ptl + ht + ui + ftv",
        design_case("birthwt_validate"),
    )
    options = {
        "method": "optimism",
        "loss": ["auc", "brier", "slope"],
        "n_resamples": 1000,
        "rng": 0,
    }
    result = pickle.loads(
        pickle.dumps(fb.prediction_error(fb.Logistic(), formula, table("birthwt"), **options))
    )
    assert result.apparent["auc"] == pytest.approx(truth["apparent_auc"])
    assert result.apparent["slope"] == pytest.approx(1)
    assert result.error["auc"] == pytest.approx(truth["corrected_auc"], abs=0.006)
    assert result.error["slope"] == pytest.approx(truth["corrected_slope"], abs=0.03)


@pytest.mark.parametrize("method", [".632+", "k-fold", "split-half"])
@pytest.mark.parametrize("loss", [None, "log", "1-auc"])
def test_logistic_validates_as_scikit_learn_does(method, loss):
    y, options = np.where(RESPONSES["binomial"], "yes", "no"), {"n_resamples": 10, "rng": 0}
    with quietly():
        native, called = (
            fb.prediction_error(model, X, y, method=method, loss=loss, **options).error
            for model in (
                fb.Logistic(),
                LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-10),
            )
        )
    assert native == pytest.approx(called, rel=1e-6)


@libraries
def test_a_formula_predicts_with_its_fitted_encodings_after_pickling(make):
    formula = "y ~ center(x) * C(g) + np.log(z)"
    fit = pickle.loads(pickle.dumps(fb.regression(formula, make(COLUMNS), **QUICK)))
    reference = sm.OLS.from_formula(formula, FRAME).fit()
    new = {"x": [0.5, 3.0], "z": [1.0, 2.0], "g": ["c", "c"]}
    assert_allclose(fit.predict(make(new)).statistic, reference.predict(pd.DataFrame(new)))


def test_a_formula_omits_only_rows_that_it_lacks():
    frame = FRAME.assign(z=np.nan, g=FRAME.g.mask(FRAME.index < 4), firm=FIRM)
    by_formula = fb.regression(
        "y ~ x + g", frame, scheme=fb.Cluster("firm"), nan_policy="omit", **QUICK
    )
    by_frame = fb.regression(frame.drop(columns="z")[4:], "y", scheme=fb.Cluster("firm"), **QUICK)
    assert_allclose(by_formula.bootstrap_distribution, by_frame.bootstrap_distribution)
    assert "116 used, 4 omitted" in str(by_formula)
    assert "Not among the predictors: firm." in str(by_frame)


def test_a_columns_name_is_never_code(tmp_path):
    witness = tmp_path / "ran"
    names = [f"open({str(witness)!r}, 'w')", "a`b", "x + z"]
    frame = pd.DataFrame(np.c_[X, EXPOSURE], columns=names).assign(y=FRAME.y)
    assert_allclose(
        fb.regression("y ~ .", frame, **QUICK).statistic,
        fb.regression(frame, "y", **QUICK).statistic,
    )
    assert not witness.exists()


def test_formulas_in_validation_and_importance():
    both = fb.compare_models({"x": "y ~ x", "all": "y ~ x + g"}, FRAME, n_resamples=20, rng=0)
    models = {"x": fb.LeastSquares(columns=["x"]), "all": fb.LeastSquares(columns=["x", "g"])}
    assert_allclose(
        both.difference, fb.compare_models(models, FRAME, "y", n_resamples=20, rng=0).difference
    )
    shares = fb.relative_importance("y ~ x + g", FRAME, **QUICK)
    assert_allclose(
        shares.statistic, fb.relative_importance(FRAME[["y", "x", "g"]], "y", **QUICK).statistic
    )


def test_a_wide_wild_bootstrap_equals_the_narrow_one(monkeypatch):
    wide, options = (
        np.c_[X, normal(N, 14, seed=3)],
        QUICK | {"scheme": fb.Wild(), "method": "studentized"},
    )
    dense = fb.regression(wide, RESPONSES["gaussian"], **options)
    monkeypatch.setattr("fastboot._regression.wild._FEW_COEFFICIENTS", 99)
    assert_allclose(
        dense.confidence_interval,
        fb.regression(wide, RESPONSES["gaussian"], **options).confidence_interval,
    )


def test_one_undefined_dummy_is_not_all_of_them():
    with pytest.warns(RuntimeWarning, match="in 1 of the 3 entries"):
        fb.regression(np.c_[X[:, 0], np.arange(N) < 2], RESPONSES["gaussian"], rng=0)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_a_rare_level_does_not_hide_a_joint_effect(family):
    g = np.repeat(list("abcd"), [65, 65, 66, 4])
    y = np.where(g == "d", np.arange(200) % 2, normal(200) < np.where(g == "a", 1, -1))
    with quietly():
        fit = fb.regression("y ~ C(g)", data={"y": y, "g": g}, family=family, rng=0)
    assert fit.joint_test("g").pvalue < 0.005


@pytest.mark.parametrize(("dtype", "limit"), [("i1", 100), ("u2", 1000), ("i4", 1e5), ("i8", 1e10)])
def test_products_of_integers_do_not_overflow(dtype, limit):
    q, s = np.random.default_rng(0).integers(limit, size=(2, N), dtype=dtype)
    fit = fb.regression("y ~ q:s", {"y": X[:, 0], "q": q, "s": s}, n_resamples=99)
    assert_allclose(fit.statistic[::-1], np.polyfit(1.0 * q * s, X[:, 0], 1))


SMALL = pd.DataFrame({"y": normal(30), "x": normal(30, seed=1), "g": list("abc") * 10})
SMALL = SMALL.assign(b=SMALL.x > 0, t=pd.date_range("2020", periods=30), nothing=0)


def test_a_formula_without_an_intercept_keeps_every_level():
    fit = fb.regression("y ~ g", SMALL, intercept=False, n_resamples=99, method="basic", rng=0)
    assert_allclose(fit.statistic, SMALL.groupby("g").y.mean())


def test_a_fit_says_what_it_is():
    fit = fb.regression(SMALL[["y", "x", "g"]], "y", absorb="g", weights=np.arange(30) > 2, rng=0)
    assert "least squares, with absorbed effects and weights" in str(fit)
    assert "missing" not in str(fit) + str(fit.contrast({"x": 2}))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fb.regression("y ~ I(x - x.mean())", SMALL).predict(SMALL[:1]), "other rows"),
        (lambda: fb.regression("y ~ x | g", SMALL), "absorb"),
        (lambda: fb.regression("y ~ t", SMALL), "t holds times"),
        (lambda: fb.regression("y ~ x", SMALL).contrast("x"), "a dict"),
        (lambda: fb.regression("b ~ y + x", SMALL, family="binomial"), "separates: x can"),
        (lambda: fb.regression("nothing ~ x", SMALL, family="binomial"), "0 in every row"),
        (
            lambda: fb.prediction_error(
                fb.Logistic(), "I(g == 'a') ~ x", SMALL, loss="slope", method="k-fold"
            ),
            "too steep",
        ),
    ],
)
def test_mistakes_are_explained(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.parametrize(
    "factor", [pd.Categorical(np.arange(30) % 3), pd.qcut(SMALL.x, 2), pd.Categorical(SMALL.b)]
)
def test_new_rows_keep_the_fitted_categories(factor):
    data = SMALL.assign(f=factor)
    fit = fb.regression("y ~ f", data, n_resamples=99, method="basic", rng=0)
    means = data.groupby("f", observed=True).y.transform("mean")
    assert_allclose(fit.predict(data[1:3]).statistic, means[1:3])
    assert fit.joint_test("f").pvalue > 0


@pytest.mark.parametrize(
    ("formula", "n_used"),
    [
        ("y ~ C(g, contr.treatment('a'))", 30),
        ("y ~ `x a`", 30),
        ("y ~ poly(x, degree=2)", 30),
        ("y ~ . - a - degree - `x a`", 30),
        ("y ~ np.abs(Q('a'))", 15),
        ("y ~ C(g.map({'a': 'A', 'b': 'B'}))", 20),
    ],
)
def test_only_missing_values_that_a_formula_uses_drop_rows(formula, n_used):
    with_missing = SMALL.x.where(np.arange(30) % 2 == 0)
    data = SMALL[["y", "x", "g"]].assign(a=with_missing, degree=with_missing, **{"x a": SMALL.x})
    with quietly():
        fit = fb.regression(formula, data, nan_policy="omit", n_resamples=99, rng=0)
    assert f"Rows: {n_used} used" in str(fit)


def test_a_far_offset_only_moves_the_intercept():
    y, options = X[:, 1] > 0, {"family": "binomial", "n_resamples": 99, "method": "basic"}
    plain, moved = (
        fb.regression(X[:, 0], y, offset=np.full(N, offset), **options) for offset in (0, -30)
    )
    assert_allclose(moved.statistic, np.add(plain.statistic, [30, 0]))


def test_a_resample_without_events_has_no_slope():
    y = np.isin(np.arange(30), [22, 25, 27])
    with quietly():
        fit = fb.regression(np.linspace(-1, 1, 30), y, family="binomial", n_resamples=999, rng=0)
    assert fit.n_undefined[1] == sum(not y[rows].any() for rows in fb.indices(30, 999, rng=0))
    assert fit.confidence_interval.low[1] > -np.inf


def test_a_joint_test_is_the_same_with_absorbed_effects_as_with_dummies():
    data = SMALL.assign(f=np.arange(30) // 3)
    with quietly():
        fits = (
            fb.regression("y ~ x", data, absorb="f", rng=0),
            fb.regression("y ~ x + C(f)", data, rng=0),
        )
    absorbed, dummies = (fit.joint_test("x") for fit in fits)
    assert_allclose(absorbed.null_distribution, dummies.null_distribution, 1e-6)
    assert absorbed.statistic == pytest.approx(dummies.statistic)


def test_a_fit_keeps_the_variables_of_its_formula():
    data, new = pd.DataFrame(COLUMNS), {"x": 0.2}

    def fitted(cuts):
        return fb.regression("y ~ I(x > cuts[0])", data, n_resamples=99, rng=0)

    cuts = [0.0]
    fit = fitted(cuts)
    cuts[0] = 0.5
    for result in fit, pickle.loads(pickle.dumps(fit)):
        assert_allclose(result.predict(new).statistic, data.y[data.x > 0].mean())


def test_a_function_that_has_changed_is_refused():
    def high(x):
        return 1.0 * (x > cut)

    cut, data = 0.0, pd.DataFrame(COLUMNS)
    fit = fb.regression("y ~ high(x)", data, n_resamples=99, rng=0)
    assert_allclose(fit.predict({"x": [0.2]}).statistic, data.y[data.x > 0].mean())
    cut = data.x[data.x > 0].min()  # one row changes sides
    with pytest.raises(ValueError, match="changed since the fit"):
        fit.predict({"x": [0.2]})


def test_tests_say_what_they_tested():
    scheme = fb.Cluster(FIRM)
    fit = fb.regression(X, RESPONSES["gaussian"], scheme=scheme, n_resamples=99, rng=0)
    shift = fb.bootstrap_test(X[:, 0], np.mean, value=1.3, scheme=scheme, n_resamples=99, rng=0)
    shown = {"0": fit.test(), "1, 2": fit.joint_test(["x0", "x1"], [1, 2]), "1.3": shift}
    for value, result in shown.items():
        assert f"Null value: {value}.\nScheme: Cluster(" in repr(result)


def test_columns_reached_through_an_accessor():
    g = pd.Series(list("ab") * 60)  # a stranger, with the column's name
    times = pd.to_datetime((2000 + YEAR % 2).astype(str), format="%Y")
    data = pd.DataFrame({"y": X[:, 0], "g": list("aAbB") * 30, "t": times})
    fit = fb.regression("y ~ C(g.str.upper()) + C(t.dt.year)", data, n_resamples=99, rng=0)
    design = np.column_stack([np.ones(len(g)), np.arange(N) % 4 > 1, YEAR % 2])
    assert_allclose(fit.statistic, np.linalg.lstsq(design, data.y)[0])


def test_powers_of_integers_do_not_overflow():
    data = {"y": X[:, 0], "year": 1990 + FIRM}
    fit = fb.regression("y ~ I(year**6)", data, n_resamples=99, rng=0)
    assert_allclose(fit.statistic[1], stats.linregress((1990.0 + FIRM) ** 6, X[:, 0]).slope)


def test_prediction_after_the_response_lost_a_row():
    data = {"y": np.r_[-1, EXPOSURE[1:]], "x": X[:, 0]}
    fit = fb.regression("np.log(y) ~ x", data, nan_policy="omit", n_resamples=99, rng=0)
    line = np.polyfit(X[1:, 0], np.log(EXPOSURE[1:]), 1)
    assert_allclose(fit.predict({"x": [1.0]}).statistic, line.sum())


@pytest.mark.parametrize("seed", range(12))
def test_a_median_split_cannot_predict(seed):
    data = {"y": X[:, 0], "x": np.random.default_rng(seed).integers(1, 6, N)}
    fit = fb.regression("y ~ I(x > x.median())", data, n_resamples=99, rng=0)
    with pytest.raises(ValueError, match="depends on other rows"):
        fit.predict({"x": [5]})


def test_absorbed_effects_replace_the_intercept():
    data = {"y": X[:, 0], "g": list("abc") * 40}
    fits = [
        fb.regression("y ~ g", data, absorb=FIRM, intercept=intercept, n_resamples=99, rng=0)
        for intercept in (True, False)
    ]
    assert_allclose(fits[0].statistic, fits[1].statistic)


def test_a_wide_fit_is_studentized():
    wide, y = normal(400, 100), normal(400, seed=1)
    fit = fb.regression(wide, y, method="studentized", n_resamples=20, rng=0)
    assert np.isfinite(fit.confidence_interval).all()


def test_joint_test_keeps_its_power():
    """Beside a few large absorbed groups, and strata whose means differ."""
    groups = np.r_[np.repeat([0, 1, 2], 100), 3 + np.arange(160) // 2]
    x, noise = normal(2, len(groups))
    fit = fb.regression(x, x / 2 + noise, absorb=groups, n_resamples=999, rng=0)
    assert fit.joint_test("x0").pvalue < 0.01
    strata = np.arange(200) // 50
    y, scheme = 10 * (strata // 2) + strata % 2 + normal(200), fb.Stratified(strata)
    fit = fb.regression(strata % 2, y, scheme=scheme, n_resamples=999, rng=0)
    assert fit.joint_test("x0").pvalue < 0.01


def test_joint_test_of_rare_levels_within_strata():
    data = {"g": np.repeat(list("abcd"), [57, 57, 3, 3])}
    data["y"] = X[:, 0] + 1.5 * (data["g"] == "b")
    with pytest.warns(RuntimeWarning, match="undefined"):
        fit = fb.regression("y ~ g", data, scheme=fb.Stratified(YEAR % 2), n_resamples=999, rng=0)
    assert fit.joint_test("g").pvalue < 0.05


def test_only_integers_under_a_power_become_floats():
    data = {"y": X[:, 0], "power": 100 + FIRM, "flags": 64 + YEAR}
    fit = fb.regression("y ~ I(power**8) + I(flags & 1)", data, n_resamples=99, rng=0)
    design = np.column_stack([np.ones(N), (1 + FIRM / 100) ** 8, YEAR % 2])
    expected = design @ np.linalg.lstsq(design, X[:, 0])[0]
    assert_allclose(fit.predict(data).statistic, expected)
