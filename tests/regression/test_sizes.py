"""The ways in which least squares handles large problems, against NumPy on the same resamples.

The fixture `as_if_large` lowers every threshold, so that small data takes those ways.
"""

import os

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg
from support import ROOT, normal, peak_megabytes, quietly, run_python

import fastboot as fb
from fastboot import _core
from fastboot._keys import draw_key
from fastboot._regression.absorbed import Factors
from fastboot._regression.bias_reduced import bias_reduced_errors
from fastboot._regression.coefficients import Contrasts
from fastboot._regression.fit import QRFit
from fastboot._regression.model import Model
from fastboot._regression.predictors import Predictors
from fastboot._regression.reading import read_model_data
from fastboot._schemes.draw import with_replacement
from fastboot._schemes.groups import ClusterDraw
from fastboot._schemes.residuals import wild_weight_sampler

N, B = 240, 12
RNG = np.random.default_rng(0)
X = normal(N, 2) + np.array([3, 0])
WIDE = normal(N, 17, seed=1)
FEW, MANY = np.sort(RNG.integers(7, size=N)), np.arange(N) // 4  # clusters
LEVEL = RNG.permutation(np.r_[np.arange(N - 6) % 26, 26, 26, 27, 27, 28, 28])  # some are rare
SECOND, THIRD = RNG.integers(9, size=N), RNG.integers(5, size=N)
WEIGHTS = RNG.uniform(0.5, 2, N)
Y = X[:, 0] + LEVEL / 9 + normal(N, seed=2) * (1 + np.abs(X[:, 1]))
WITH_FACTOR = pd.DataFrame({"a": X[:, 0], "level": pd.Categorical(LEVEL), "b": X[:, 1]})
ONES = np.ones((N, 1))


def dummies(*factors):
    return np.hstack([np.eye(factor.max() + 1)[factor] for factor in factors])


# The arguments of `regression`; the design; and how many of its last columns are shown.
MODELS = {
    "wide": ((WIDE, {}), np.c_[ONES, WIDE], 18),
    "factor": ((WITH_FACTOR, {}), np.c_[ONES, X[:, 0], dummies(LEVEL)[:, 1:], X[:, 1]], 31),
    "factor alone": ((WITH_FACTOR[["level"]], {}), np.c_[ONES, dummies(LEVEL)[:, 1:]], 29),
    "dummies": ((np.c_[dummies(LEVEL), X], {"intercept": False}), np.c_[dummies(LEVEL), X], 31),
    "one absorbed": ((X, {"absorb": LEVEL}), np.c_[dummies(LEVEL), X], 2),
    "two absorbed": ((X, {"absorb": [SECOND, LEVEL]}), np.c_[dummies(LEVEL, SECOND), X], 2),
    "three absorbed": (
        (X, {"absorb": [SECOND, MANY, THIRD]}),
        np.c_[dummies(MANY, SECOND, THIRD), X],
        2,
    ),
}
models = pytest.mark.parametrize("name", MODELS)
units = pytest.mark.parametrize("clusters", [None, FEW, MANY], ids=["rows", "few", "many"])


@pytest.fixture
def as_if_large(monkeypatch):
    for name, value in {
        "least_squares._FEW_LEVELS": 2,
        "least_squares._SOME_LEVELS": 2,
        "cross_products._FEW_CELLS": 0,
        "cross_products._MOST_COPIES": 2,
        "fit._FEWEST_CELLS_TO_CONDENSE": 0,
        "wild._FEW_UNITS": 20,
        "wild._STORED_CELLS": 4000,
    }.items():
        monkeypatch.setattr(f"fastboot._regression.{name}", value)


def regress(name, **options):
    (predictors, arguments), *_ = MODELS[name]
    with quietly():
        return fb.regression(predictors, Y, **arguments, **{"n_resamples": B, "rng": 0} | options)


def row_counts(scheme):
    return np.array(list(fb.counts(N, B, scheme=scheme, rng=0)))


def influence(design, weights):
    """The matrix that gives the coefficients of a response; NaN for those that are undetermined."""
    roots = np.sqrt(weights)
    inverse = np.linalg.pinv(design * roots[:, None], 1e-10) * roots
    inverse[np.diag(inverse @ design) < 1 - 1e-8] = np.nan
    return inverse


def residuals_of(design, y, weights=ONES[:, 0]):
    roots = np.sqrt(weights)
    return y - design @ np.linalg.lstsq(design * roots[:, None], y * roots, 1e-10)[0]


def by_unit(terms, clusters):
    return terms if clusters is None else terms @ dummies(clusters)


def leverage_of(design):
    return (linalg.orth(design) ** 2).sum(axis=1)


def replicates_of(result):
    return result._run.replicates


@models
@pytest.mark.parametrize(
    "scheme",
    [None, fb.Cluster(FEW), fb.Cluster(MANY), fb.Bayesian(), fb.Stratified(THIRD)],
    ids=["rows", "few", "many", "Bayesian", "strata"],
)
def test_resamples_are_refitted(name, scheme, as_if_large):
    _, design, k = MODELS[name]
    result = regress(name, scheme=scheme, weights=WEIGHTS, method="percentile")
    expected = np.array([influence(design, WEIGHTS * c)[-k:] @ Y for c in row_counts(scheme)]).T
    is_shown = ~np.isnan(result.bootstrap_distribution).all(axis=1)  # else it rests on one unit
    assert is_shown.mean() > 0.8
    assert_allclose(result.bootstrap_distribution[is_shown], expected[is_shown], 1e-7, 1e-8)

    inverse = influence(design, WEIGHTS)[-k:]
    assert_allclose(result.statistic, inverse @ Y, 1e-9, 1e-10)
    squares = WEIGHTS @ residuals_of(design, Y, WEIGHTS) ** 2
    variances = squares / (N - np.linalg.matrix_rank(design)) * (inverse**2 / WEIGHTS).sum(axis=1)
    assert_allclose(result.classical_standard_error, np.sqrt(variances), 1e-9)


@units
@pytest.mark.parametrize("name", ["wide", "factor", "factor alone", "dummies"])
def test_each_resample_has_its_own_sandwich(name, clusters, as_if_large):
    design, scheme = MODELS[name][1], None if clusters is None else fb.Cluster(clusters)
    found = replicates_of(regress(name, scheme=scheme, method="studentized"))
    all_counts = [np.ones(N), *row_counts(scheme)]
    for counts, se in zip(all_counts, [found.observed_se, *found.standard_errors.T], strict=True):
        scores = influence(design, counts) * residuals_of(design, Y, counts)
        expected = np.linalg.norm(
            by_unit(scores / np.sqrt(np.maximum(counts, 1)), clusters), axis=1
        )
        is_defined = ~np.isnan(expected)
        assert_allclose(se[is_defined], expected[is_defined], 1e-6, 1e-7)


def test_studentized_blocks_treat_each_coefficient_alike():
    options = {"scheme": fb.MovingBlock(6), "method": "studentized", "n_resamples": B, "rng": 0}
    with quietly():
        given, swapped = (replicates_of(fb.regression(x, Y, **options)) for x in (X, X[:, ::-1]))
    assert_allclose(given.standard_errors[[0, 2, 1]], swapped.standard_errors)


def test_replicate_weights_refit_absorbed_effects(as_if_large):
    columns = np.random.default_rng(1).uniform(0.5, 1.5, (N, B)) * WEIGHTS[:, None]
    result = regress("two absorbed", scheme=fb.Survey(WEIGHTS, replicates=columns, scale=0.1))
    slopes = np.array([influence(MODELS["two absorbed"][1], w)[-2:] @ Y for w in columns.T])
    variances = 0.1 * ((slopes - result.statistic) ** 2).sum(axis=0)
    assert_allclose(result.standard_error, np.sqrt(variances))


def t_under_null(found, output, t):
    a, b, c, d, e = found.null_coefficients[output].reshape(5, -1)
    return (a + b * t) / np.sqrt(c + d * t + e * t**2)


def null_fit(design, null_value):
    """The residuals and leverage of the fit whose last coefficient has this value."""
    others = design[:, :-1]
    return residuals_of(others, Y - null_value * design[:, -1]), leverage_of(others)


@models
@pytest.mark.parametrize(
    ("clusters", "kind"),
    [(None, "rademacher"), (FEW, "webb"), (MANY, "mammen")],
    ids=["rows", "few", "many"],
)
def test_the_wild_bootstrap_equals_refitting(name, clusters, kind, as_if_large):
    _, design, k = MODELS[name]
    result = regress(name, scheme=fb.Wild(kind, clusters), method="inverted")
    found, inverse = replicates_of(result), influence(design, np.ones(N))[-k:]
    unit_of_row = np.arange(N) if clusters is None else clusters
    sampler = wild_weight_sampler(draw_key(0), unit_of_row.max() + 1, kind)
    picks = _core.counts(sampler, np.arange(B))[:, unit_of_row]

    def correction(leverage):
        return (1 - leverage) ** -0.5 if clusters is None else 1

    corrected = inverse * correction(leverage_of(design))

    def se(errors):
        return np.linalg.norm(by_unit(corrected * residuals_of(design, errors), clusters), axis=1)

    errors = picks * residuals_of(design, Y) * correction(leverage_of(design))
    is_shown = ~np.isnan(found.values).all(axis=1)
    assert is_shown[-1]
    assert_allclose(found.values[is_shown], (inverse @ (Y + errors).T)[is_shown], 1e-7, 1e-8)
    assert_allclose(found.standard_errors.T, list(map(se, errors)), 1e-7)
    assert_allclose(found.observed_se, se(Y), 1e-7)

    residuals, leverage = null_fit(design, result.statistic[-1] - 1.5 * se(Y)[-1])
    expected = [inverse[-1] @ e / se(e)[-1] for e in picks * residuals * correction(leverage)]
    assert_allclose(t_under_null(found, -1, 1.5), expected, 1e-6, 1e-8)


@models
def test_the_residual_bootstrap_equals_refitting(name, as_if_large):
    _, design, k = MODELS[name]
    result = regress(name, scheme=fb.Residual())
    found, inverse = replicates_of(result), influence(design, np.ones(N))[-k:]
    sampler = _core.WildWeights(draw_key(0), N, np.arange(N, dtype=float), None)
    picks = _core.counts(sampler, np.arange(B)).astype(int)

    def resampled(residuals, leverage):
        corrected = residuals / np.sqrt(1 - leverage)
        return (corrected - corrected.mean())[picks]

    def se(errors):
        variance = (residuals_of(design, errors) ** 2).sum() / (N - np.linalg.matrix_rank(design))
        return np.sqrt(variance * (inverse**2).sum(axis=1))

    errors = resampled(residuals_of(design, Y), leverage_of(design))
    assert_allclose(found.values, inverse @ (Y + errors).T, 1e-7, 1e-8)
    assert_allclose(found.standard_errors.T, list(map(se, errors)), 1e-7)
    errors = resampled(*null_fit(design, result.statistic[-1] - 1.5 * se(Y)[-1]))
    expected = [inverse[-1] @ e / se(e)[-1] for e in errors]
    assert_allclose(t_under_null(found, -1, 1.5), expected, 1e-6, 1e-8)


@pytest.mark.parametrize("name", ["wide", "factor", "two absorbed"])
@pytest.mark.parametrize(
    "options",
    [{}, {"scheme": fb.Wild(clusters=MANY)}, {"scheme": fb.Wild()}, {"scheme": fb.Residual()}],
    ids=["pairs", "wild clusters", "wild", "residual"],
)
def test_the_length_of_a_range_changes_no_bit(name, options, as_if_large):
    one, longer = (replicates_of(regress(name, n_resamples=b, **options)) for b in (1, 19))
    assert_array_equal(one.values, longer.values[:, :1])
    if options:
        assert_array_equal(one.standard_errors, longer.standard_errors[:, :1])
        assert_array_equal(one.null_coefficients, longer.null_coefficients[:, ::19])


def test_a_swept_factor_gives_the_default_interval_of_its_dummies(monkeypatch):
    def answers():
        fit = regress("factor", n_resamples=199)
        with quietly():
            predicted = fit.predict(WITH_FACTOR[:9])
        return np.c_[np.array(fit.confidence_interval), np.array(predicted.confidence_interval)]

    swept = answers()
    monkeypatch.setattr("fastboot._regression.least_squares._FEW_LEVELS", 99)
    assert_allclose(swept, answers(), 1e-7)


def test_resamples_without_a_far_outlier_keep_their_digits():
    table = WITH_FACTOR.assign(b=np.r_[1e20, X[1:, 1]])
    with quietly():
        fit = fb.regression(table, Y, method="percentile", n_resamples=B, rng=0)
    counts = row_counts(None)
    lacking = np.flatnonzero(counts[:, 0] == 0)
    expected = [influence(MODELS["factor"][1], counts[r]) @ Y for r in lacking]
    assert_allclose(fit.bootstrap_distribution.T[lacking], expected, 1e-7)


def test_the_jackknife_of_a_swept_factor_may_go_in_slices(monkeypatch):
    whole = regress("factor", n_resamples=199, method="BCa")
    monkeypatch.setattr("fastboot._regression.coefficients._SWEPT_JACKKNIFE_CELLS", 7 * N)
    sliced = regress("factor", n_resamples=199, method="BCa")
    assert_allclose(sliced.confidence_interval, whole.confidence_interval)


@units
@pytest.mark.parametrize("name", ["wide", "factor"])
def test_bias_reduced_errors_follow_bell_and_mccaffrey(name, clusters, as_if_large, monkeypatch):
    monkeypatch.setattr("fastboot._regression.bias_reduced._SLIGHT_LEVERAGE", 0)
    (predictors, _), design, k = MODELS[name]
    data = read_model_data(predictors, Y, ()).data
    model = Model(Predictors.of(data.variables[0], intercept=True))
    estimates = Contrasts(model, np.eye(k), model.names).bind(data)
    draw, unit_of_row = with_replacement((0, 0), 0, N), np.arange(N)
    if clusters is not None:
        draw = ClusterDraw.of(clusters, (0, 0), 0, np.array([clusters.max() + 1]))
        unit_of_row = clusters
    se, df = bias_reduced_errors(estimates.fitter.linearized, estimates.loadings, draw, N)

    def inverse_root(matrix):
        values, vectors = np.linalg.eigh(matrix)
        return vectors * np.where(values > 1e-9, np.abs(values) + 1e-99, np.inf) ** -0.5 @ vectors.T

    same_unit = unit_of_row[:, None] == unit_of_row
    to_residuals = np.eye(N) - design @ np.linalg.pinv(design)
    first = np.eye(N)
    if name == "factor":  # the levels are corrected for first
        first = inverse_root(same_unit * (first - dummies(LEVEL) @ np.linalg.pinv(dummies(LEVEL))))
    second = inverse_root(first @ (same_unit * to_residuals) @ first)
    for i, weights in enumerate(np.linalg.pinv(design) @ second @ first):
        scores = by_unit(to_residuals * weights, clusters)  # as functions of the response
        covariance = scores.T @ scores
        assert se[i] * estimates.se_scales[i] == pytest.approx(np.linalg.norm(Y @ scores))
        assert df[i] == pytest.approx(np.trace(covariance) ** 2 / (covariance**2).sum())


@pytest.mark.parametrize("scheme", [fb.Cluster(FEW), fb.Wild(clusters=FEW)])
def test_one_treated_cluster_is_noticed_behind_two_absorbed_factors(scheme, as_if_large):
    treated = (FEW == 2) & (SECOND > 4)
    with pytest.warns(RuntimeWarning, match="single cluster, so .* of x2|replicates are undefined"):
        fit = fb.regression(
            np.c_[X, treated], Y, absorb=[FEW, SECOND], scheme=scheme, n_resamples=999, rng=0
        )
    assert np.isnan(fit.standard_error).tolist() == [False, False, True]


def test_a_level_and_a_slope_that_rest_on_one_row_are_noticed():
    levels = pd.Categorical(np.r_[LEVEL[:-1], 29])
    table = WITH_FACTOR.assign(level=levels, once=1.0 * (np.arange(N) == 5))
    with quietly():
        fit = fb.regression(table, Y, n_resamples=99, rng=0)
    assert np.array(fit.names)[np.isnan(fit.standard_error)].tolist() == ["level[29]", "once"]


def test_a_joint_test_takes_out_each_resamples_own_effects(as_if_large):
    scheme = fb.Survey(WEIGHTS, clusters=MANY)
    with quietly():
        with_dummies = fb.regression(
            np.c_[X, dummies(THIRD)[:, 1:]], Y, scheme=scheme, n_resamples=B, rng=0
        )
        absorbed = fb.regression(X, Y, absorb=THIRD, scheme=scheme, n_resamples=B, rng=0)
    tests = [fit.joint_test(["x0", "x1"]) for fit in (absorbed, with_dummies)]
    assert_allclose(tests[0].null_distribution, tests[1].null_distribution, 1e-7)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.lists(st.integers(1, 25), min_size=2, max_size=4))
def test_projections_equal_a_fit_on_dummies(seed, sizes):
    """With so few rows, the levels often fall into sets that no row connects."""
    rng = np.random.default_rng(seed)
    codes = [np.unique(rng.integers(size, size=40), return_inverse=True)[1] for size in sizes]
    factors, y, weights = Factors.of(codes), rng.normal(size=40), rng.integers(4, size=40) / 2
    assert factors.n_effects() == np.linalg.matrix_rank(dummies(*codes))
    found, expected = (
        factors.residuals(y[None], weights)[0],
        residuals_of(dummies(*codes), y, weights),
    )
    assert_allclose(weights * found, weights * expected, atol=1e-9)


def chain_of_levels(n_levels):
    """Each level is linked only to its neighbours, where projections are at their slowest."""
    position = np.arange(8 * n_levels)
    return [position // 8, (position + 4) // 8]


def test_projections_converge_along_a_chain():
    factors = chain_of_levels(150)
    x, y = normal(2, 1200)
    fit = fb.regression(x, y, absorb=factors, method="percentile", n_resamples=2, rng=0)
    for counts, slope in zip(fb.counts(1200, 2, rng=0), fit.bootstrap_distribution[0], strict=True):
        assert slope == pytest.approx(influence(np.c_[dummies(*factors), x], counts)[-1] @ y)


@pytest.mark.parametrize("scheme", [None, fb.Wild(clusters=MANY)])
def test_a_replicate_that_does_not_converge_is_undefined(scheme, monkeypatch, as_if_large):
    fit_the_data, enough = QRFit.__init__, Factors.most_steps

    def then_allow_two_steps(*arguments, **options):
        monkeypatch.setattr(Factors, "most_steps", enough)
        fit_the_data(*arguments, **options)
        monkeypatch.setattr(Factors, "most_steps", 2)

    monkeypatch.setattr(QRFit, "__init__", then_allow_two_steps)
    result = regress("two absorbed", scheme=scheme, method="percentile")
    assert np.isfinite(result.statistic).all()
    assert np.isnan(result.bootstrap_distribution).all()


def test_data_that_does_not_converge_is_refused(monkeypatch, as_if_large):
    monkeypatch.setattr(Factors, "most_steps", 2)
    with pytest.raises(ValueError, match="absorbed effects do not converge"):
        regress("two absorbed")


def test_huge_effects_leave_the_slopes_as_they_are(as_if_large):
    fit = fb.regression(X, Y + 1e10 * SECOND, absorb=[LEVEL, SECOND], n_resamples=999, rng=0)
    assert_allclose(fit.statistic, regress("two absorbed").statistic, atol=1e-5)


def test_a_predictor_that_the_factors_make_up_is_named(as_if_large):
    with pytest.raises(ValueError, match="x2 is constant within the absorbed"):
        fb.regression(np.c_[X, np.sin(LEVEL) + np.cos(SECOND)], Y, absorb=[LEVEL, SECOND])
    with pytest.raises(ValueError, match="x0, x2 are linearly dependent within the absorbed"):
        fb.regression(np.c_[X, X[:, 0] + np.cos(SECOND)], Y, absorb=[LEVEL, SECOND])
    with pytest.raises(ValueError, match="c is constant within the levels of level"):
        fb.regression(WITH_FACTOR.assign(c=np.sin(LEVEL)), Y)


@pytest.mark.parametrize("name", ["factor", "two absorbed"])
def test_a_missing_response_gives_nan(name, as_if_large):
    (predictors, arguments), *_ = MODELS[name]
    with quietly():
        fit = fb.regression(predictors, np.r_[np.nan, Y[1:]], n_resamples=B, rng=0, **arguments)
    assert np.isnan(fit.statistic).all()
    assert np.isnan(fit.confidence_interval).all()


@pytest.mark.parametrize("scheme", [None, fb.Cluster(FEW)])
@pytest.mark.parametrize("name", ["wide", "factor", "dummies"])
def test_validation_gives_the_shortest_slopes(name, scheme, as_if_large):
    linear_model = pytest.importorskip("sklearn.linear_model")
    (predictors, arguments), design, _ = MODELS[name]
    intercept = arguments.get("intercept", True)
    options = {"method": "out-of-bag", "scheme": scheme, "n_resamples": B, "rng": 0}
    estimator = linear_model.LinearRegression(fit_intercept=intercept)
    native = fb.prediction_error(fb.LeastSquares(intercept=intercept), predictors, Y, **options)
    called = fb.prediction_error(estimator, design[:, intercept:], Y, **options)
    assert native.error == pytest.approx(called.error)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(1, 35), st.integers(1, 200))
def test_the_kernels_matrices_equal_numpys(seed, p, n):
    rng = np.random.default_rng(seed)
    left, right = rng.normal(size=(p, n)), rng.normal(size=(p + 40, n))
    product = _core.ordered_product(left, right.T)
    assert_allclose(product, left @ right.T, atol=1e-12)
    assert_array_equal(_core.ordered_product(left[-1:], right[-1:].T), product[-1:, -1:])

    rows = rng.normal(size=(9, p + n + 3, p + 1))
    grams = rows.swapaxes(1, 2) @ rows
    products = grams[:, *np.tril_indices(p + 1)][:, :-1].T
    expected = np.linalg.solve(grams[:, :p, :p], grams[:, :p, p:])[..., 0].T
    assert_allclose(_core.solve(products, p, 1e-9), expected, atol=1e-9)

    fit = QRFit(rows[0, :, :p].T, rows[0, :, p], ["x"] * p, has_intercept=False)
    assert_allclose(fit.basis @ fit.basis.T, np.eye(p), atol=1e-13)
    assert_allclose(fit.r_factor.T @ fit.basis, fit.columns, atol=1e-13)


def test_the_basis_of_an_ill_conditioned_design_is_orthonormal():
    powers = np.linspace(1, 2, 300) ** np.arange(9)[:, None]
    fit = QRFit(powers, normal(300), ["x"] * 9, has_intercept=True)
    assert np.linalg.cond(fit.r_factor) > 1e8
    assert_allclose(fit.basis @ fit.basis.T, np.eye(9), atol=1e-14)
    assert_allclose(fit.r_factor.T @ fit.basis, fit.columns, atol=1e-14)


@pytest.mark.parametrize("level", _core.SIMD_LEVELS)
@pytest.mark.processes
def test_every_instruction_set_fits_alike(level):
    chosen = "kernels or (wide and not validation) or (two and not joint)"
    arguments = [__file__, "-qx", "-p", "no:cacheprovider", "-k", chosen]
    path = os.pathsep.join([str(ROOT / "tests"), os.environ.get("PYTHONPATH", "")])
    run_python(
        f"import pytest; exit(pytest.main({arguments}))", FASTBOOT_SIMD=level, PYTHONPATH=path
    )


@pytest.mark.parametrize("scheme", [None, fb.Wild(), fb.Residual()])
def test_memory_does_not_grow_with_rows_times_levels(scheme):
    n = 100_000  # its dummies would take 240 MB
    table = pd.DataFrame({"x": normal(n), "level": pd.Categorical(np.arange(n) % 300)})
    options = {"scheme": scheme, "n_resamples": 2, "rng": 0, "workers": 1}
    with quietly():
        assert peak_megabytes(lambda: fb.regression(table, normal(n, seed=1), **options)) < 150


@pytest.mark.parametrize("procedure", [fb.regression, fb.relative_importance])
def test_memory_does_not_grow_with_rows_times_pairs_of_predictors(procedure):
    x, y = normal(100_000, 10), normal(100_000, seed=1)  # their products would take 62 MB
    with quietly():
        assert peak_megabytes(lambda: procedure(x, y, n_resamples=2, rng=0, workers=1)) < 60
