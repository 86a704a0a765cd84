"""Regression against plain least squares on the same resamples, closed forms and R."""

import itertools
import math
import pickle
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from support import assert_near_simulated, case, normal, peak_megabytes, quietly, table

import fastboot as fb
from fastboot import _core
from fastboot._keys import draw_key

N = 90
_rng = np.random.default_rng(0)
X = _rng.normal(size=(N, 2)) + np.array([5, 0])
Y = X @ [1, 0.1] + _rng.normal(size=N) * (1 + np.abs(X[:, 1]))
DESIGN = np.column_stack([np.ones(N), X])
GROUPS = np.sort(_rng.integers(9, size=N))


def least_squares(design, y, weights=1.0):
    roots = np.sqrt(weights * np.ones(len(y)))
    return np.linalg.lstsq(design * roots[:, None], y * roots)[0]


def sandwich_se(design, y, groups, inflation=1.0):
    """The cluster-robust standard errors, with each residual multiplied by `inflation`."""
    scores = design * ((y - design @ least_squares(design, y)) * inflation)[:, None]
    totals = pd.DataFrame(scores).groupby(groups).sum().to_numpy()
    return np.linalg.norm(totals @ np.linalg.inv(design.T @ design), axis=0)


def leverage(design):
    return np.diag(design @ np.linalg.pinv(design))


ROW_SCHEMES = [None, fb.Cluster(GROUPS), fb.Stratified(GROUPS % 2), fb.Stationary(3)]
ROW_SCHEMES += [fb.Bayesian(), fb.Subsample(30)]


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("scheme", ROW_SCHEMES, ids=repr)
def test_pairs_equal_lstsq(scheme, intercept):
    design = DESIGN if intercept else X
    result = fb.regression(X, Y, intercept=intercept, scheme=scheme, n_resamples=50, rng=1)
    expected = [
        least_squares(design, Y, counts) for counts in fb.counts(N, 50, scheme=scheme, rng=1)
    ]
    np.testing.assert_allclose(result.statistic, least_squares(design, Y))
    np.testing.assert_allclose(result.bootstrap_distribution.T, expected, rtol=1e-9)


@pytest.mark.parametrize("scheme", ROW_SCHEMES[:4], ids=repr)
def test_bca_equals_that_of_a_callable(scheme):
    options = {"scheme": scheme, "n_resamples": 199, "method": "BCa", "rng": 1}
    called = fb.bootstrap((DESIGN, Y), lambda d, y: least_squares(d, y), paired=True, **options)
    np.testing.assert_allclose(
        fb.regression(X, Y, **options).confidence_interval, called.confidence_interval
    )


def test_many_predictors(rng):
    x = rng.normal(size=(5000, 60))
    y = x[:, 0] + rng.normal(size=5000)
    result = fb.regression(x, y, intercept=False, method="percentile", n_resamples=3, rng=1)
    expected = [least_squares(x, y, counts) for counts in fb.counts(5000, 3, rng=1)]
    np.testing.assert_allclose(result.bootstrap_distribution.T, expected, atol=1e-12)


@pytest.mark.parametrize("groups", [np.arange(N), GROUPS], ids=["rows", "clusters"])
def test_pairs_are_studentized_by_the_sandwich(groups):
    scheme = None if groups.max() == N - 1 else fb.Cluster(groups)
    replicates = fb.regression(
        X, Y, scheme=scheme, method="studentized", n_resamples=9, rng=1
    )._run.replicates
    np.testing.assert_allclose(replicates.observed_se, sandwich_se(DESIGN, Y, groups))
    for se, rows in zip(
        replicates.standard_errors.T, fb.indices(N, 9, scheme=scheme, rng=1), strict=True
    ):
        copies = np.cumsum(np.isin(rows, np.unique(groups, return_index=True)[1]))
        np.testing.assert_allclose(se, sandwich_se(DESIGN[rows], Y[rows], copies))


def picks(values, n_units, count):
    """The value that each unit picks in each replicate, as under `rng=1`."""
    return _core.counts(
        _core.WildWeights(draw_key(1), n_units, np.array(values, float), None), np.arange(count)
    )


@pytest.mark.parametrize("kind", ["residual", "wild", "wild cluster"])
def test_new_responses_equal_refitting(kind):
    def responses(design):
        fitted = design @ least_squares(design, Y)
        if kind == "wild cluster":
            return fitted + (Y - fitted) * picks([-1, 1], 9, 199)[:, GROUPS]
        corrected = (Y - fitted) / np.sqrt(1 - leverage(design))
        if kind == "wild":
            return fitted + corrected * picks([-1, 1], N, 199)
        return fitted + picks(corrected - corrected.mean(), N, 199)

    def standard_errors(y):
        if kind == "residual":
            sd = np.linalg.norm(y - DESIGN @ least_squares(DESIGN, y)) / np.sqrt(N - 3)
            return sd * np.sqrt(np.diag(np.linalg.inv(DESIGN.T @ DESIGN)))
        if kind == "wild":
            return sandwich_se(DESIGN, y, np.arange(N), (1 - leverage(DESIGN)) ** -0.5)
        return sandwich_se(DESIGN, y, GROUPS)

    scheme = {
        "residual": fb.Residual(),
        "wild": fb.Wild(),
        "wild cluster": fb.Wild("rademacher", GROUPS),
    }[kind]
    result = fb.regression(X, Y, scheme=scheme, n_resamples=199, rng=1)
    refits = np.array([least_squares(DESIGN, y) for y in responses(DESIGN)])
    np.testing.assert_allclose(result.bootstrap_distribution.T, refits, rtol=1e-9)
    pivots = (refits - result.statistic) / list(map(standard_errors, responses(DESIGN)))
    limits = result.statistic - standard_errors(Y) * np.quantile(pivots, [0.975, 0.025], axis=0)
    np.testing.assert_allclose(result.interval(method="studentized"), limits)
    for j in range(3):
        null = np.array(
            [
                (least_squares(DESIGN, y) / standard_errors(y))[j]
                for y in responses(np.delete(DESIGN, j, 1))
            ]
        )
        t = (result.statistic / standard_errors(Y))[j]
        tail = min(np.sum(null >= t - 1e-9), np.sum(null <= t + 1e-9))
        assert result.pvalue[j] == pytest.approx(min(1, 2 * (tail + 1) / 200))


@pytest.mark.parametrize(
    ("weights", "third_moment"), [("rademacher", 0), ("mammen", 1), ("webb", 0)]
)
@pytest.mark.parametrize("n_resamples", [1e5, pytest.param(1e6, marks=pytest.mark.slow)])
def test_wild_weights_give_hc2_and_their_own_skewness(weights, third_moment, n_resamples):
    error = n_resamples**-0.5  # Monte Carlo errors are multiples of this
    hormone = table("hormone")
    result = fb.regression(
        hormone.hrs, hormone.amount, scheme=fb.Wild(weights), n_resamples=n_resamples, rng=0
    )
    expected = case("hormone_ols.wild_exact_HC2")["values"]
    np.testing.assert_allclose(result.standard_error, list(expected.values()), rtol=3 * error)
    design = np.column_stack([np.ones(27), hormone.hrs])
    residuals = (hormone.amount - design @ result.statistic) / np.sqrt(1 - leverage(design))
    effects = np.linalg.pinv(design) * residuals.to_numpy()
    skewness = third_moment * (effects**3).sum(1) / (effects**2).sum(1) ** 1.5
    np.testing.assert_allclose(
        stats.skew(result.bootstrap_distribution, 1), skewness, atol=10 * error
    )


STUDIES = {
    "hormone_ols.pairs": lambda d: None,
    "hormone_ols.residual_modified_exact": lambda d: fb.Residual(),
    "chickweight_by_chick.pairs_cluster": lambda d: fb.Cluster(d.chick),
    "chickweight_by_chick.wild_cluster_exact": lambda d: fb.Wild(clusters=d.chick),
}


@pytest.mark.parametrize("name", STUDIES)
def test_standard_errors_agree_with_r(name):
    expected, data = case(name), table(name.partition("_")[0])
    x, y = (data.hrs, data.amount) if "hrs" in data else (data.time, data.weight)
    result = fb.regression(x, y, scheme=STUDIES[name](data), n_resamples=5e5, rng=0)
    for key, value in zip(("se_intercept", "se_slope"), result.standard_error, strict=True):
        if "B" in expected:
            assert_near_simulated(value, expected, key, 5e5)
        else:
            assert value == pytest.approx(expected["values"][key], rel=0.004)


def test_the_cluster_sandwich_agrees_with_r():
    chicks, expected = table("chickweight"), case("chickweight_by_chick.cr1")["values"]
    result = fb.regression(chicks.drop(columns="diet"), "weight", scheme=fb.Wild(clusters="chick"))
    factor = np.sqrt(50 / 49 * (len(chicks) - 1) / (len(chicks) - 2))
    computed = [*result.statistic, *result._run.replicates.observed_se * factor]
    np.testing.assert_allclose(computed, list(expected.values()))


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_a_factor_and_the_classical_table(make):
    hormone, expected = table("hormone"), case("hormone_lot_hrs.fit")["values"]
    with quietly():
        result = fb.regression(make(hormone.to_dict("list")), "amount", rng=0)
    frame = result.to_frame()
    assert list(frame["name"]) == ["intercept", "Lot[B]", "Lot[C]", "hrs"]
    estimates, se = (np.array(list(expected[key].values())) for key in ("coef", "coef_se"))
    np.testing.assert_allclose(frame["statistic"], estimates)
    np.testing.assert_allclose(frame["classical_t"], estimates / se)
    with quietly():
        new = result.predict(make({"hrs": [100], "Lot": ["C"]}))
    np.testing.assert_allclose(new.statistic, estimates @ [1, 0, 1, 100])
    with pytest.raises(ValueError, match="new level"):
        result.predict(make({"hrs": [100], "Lot": ["D"]}))


@pytest.mark.parametrize("scheme", [None, fb.Cluster(GROUPS), fb.Residual(), fb.Wild()], ids=repr)
def test_a_prediction_is_the_intercept_about_that_row(scheme):
    method = "inverted" if isinstance(scheme, fb.Wild) else None
    run = partial(fb.regression, y=Y, scheme=scheme, method=method, n_resamples=299, rng=0)
    predicted = pickle.loads(pickle.dumps(run(X))).predict([[4, 1], [7, 0]])
    moved = run(X - [7, 0], workers=2)
    np.testing.assert_allclose(
        np.array(predicted.confidence_interval)[:, 1], np.array(moved.confidence_interval)[:, 0]
    )


@pytest.mark.parametrize("scheme", [None, fb.Cluster(GROUPS), fb.Residual(), fb.Wild()], ids=repr)
def test_threads_change_no_bit(scheme):
    one, three = (fb.regression(X, Y, scheme=scheme, rng=0, workers=w) for w in (1, 3))
    np.testing.assert_array_equal(one.confidence_interval, three.confidence_interval)


@pytest.mark.parametrize("method", ["BCa", "percentile", "normal", "studentized"])
def test_the_pvalue_of_pairs_inverts_the_interval(method):
    result = fb.regression(X, Y, method=method, rng=0)
    low, high = result.interval(confidence_level=1 - result.pvalue[2])
    assert min(abs(low[2]), abs(high[2])) < 0.002 * result.standard_error[2]


def test_singular_resamples():
    with pytest.warns(RuntimeWarning, match="undefined"):
        result = fb.regression(
            [0, 0, 0, 0, 1, 1], [10, 11, 12, 13, 20, 22], method="percentile", n_resamples=np.inf
        )
    assert result.probabilities[1] @ np.isnan(result.bootstrap_distribution[1]) == pytest.approx(
        65 / 729
    )
    assert np.array(result.confidence_interval)[:, 1] == pytest.approx([7.75, 11.25])


@settings(max_examples=30)
@given(st.integers(0, 10**6), st.integers(-100, 100))
def test_offsets_and_units_change_no_curvature(year, exponent):
    t = np.arange(N) % 30.0
    run = partial(fb.regression, y=Y, n_resamples=20, method="percentile", rng=0)
    near, far = run(np.c_[t, t**2]), run(np.c_[(t + year) * 2.0**exponent, (t + year) ** 2])
    np.testing.assert_allclose(
        far.bootstrap_distribution[2], near.bootstrap_distribution[2], atol=1e-10
    )


def test_a_far_outlier_is_not_a_singular_design():
    x = np.r_[1e13, X[1:, 0]]
    result = fb.regression(x, Y, method="percentile", n_resamples=40, rng=0)
    expected = [stats.linregress(x[i], Y[i]).slope for i in fb.indices(N, 40, rng=0)]
    np.testing.assert_allclose(result.bootstrap_distribution[1], expected, rtol=1e-8)


def test_missing_values():
    with_missing = np.vstack([[np.nan, 1], X[1:]])
    with pytest.warns(RuntimeWarning, match="nan_policy='omit'"):
        assert np.isnan(fb.regression(with_missing, Y, n_resamples=9).pvalue).all()
    omitted, dropped = (
        fb.regression(with_missing, Y, nan_policy="omit", rng=0),
        fb.regression(X[1:], Y[1:], rng=0),
    )
    np.testing.assert_array_equal(omitted.confidence_interval, dropped.confidence_interval)


FRAME = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "c": Y, "twice": 2 * X[:, 0]})
REFUSALS = [
    (lambda: fb.regression(FRAME, Y), "a, twice are linearly dependent"),
    (lambda: fb.regression(FRAME.assign(twice=0.1), Y), "twice is constant"),
    (lambda: fb.regression(np.c_[X, X.sum(1)].astype("f4"), Y), "x0, x1, x2 are"),
    (lambda: fb.regression(X[:3], Y[:3]), "more than 3 row"),
    (lambda: fb.regression(X, Y[1:]), "one value for each"),
    (lambda: fb.regression(FRAME, FRAME.c[::-1]), "different indexes"),
    (lambda: fb.regression(X, np.r_[np.inf, Y[1:]]), "finite"),
    (lambda: fb.regression(X, Y, scheme=fb.Wild(), method="BCa"), "not valid under Wild"),
    (lambda: fb.regression(X, Y).predict(np.ones((2, 3))), "needs 2 column"),
    (lambda: fb.bootstrap(Y, np.mean, scheme=fb.Residual()), "fb.regression"),
    (lambda: fb.Wild(GROUPS), "`weights` must be"),
    (lambda: fb.relative_importance(np.ones((N, 17)), Y), "1 to 16"),
]


@pytest.mark.parametrize(("call", "message"), REFUSALS, ids=[text for _, text in REFUSALS])
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("count", [500, pytest.param(5000, marks=pytest.mark.slow)])
def test_the_wild_test_holds_its_level_with_eight_clusters(count, rng):
    clusters = np.repeat(np.arange(8), [10, 15, 20, 25, 30, 35, 40, 45])

    def rejects(slope):
        x, noise = rng.normal(size=(2, 8))[:, clusters] + rng.normal(size=(2, len(clusters)))
        result = fb.regression(
            x, slope * x + noise, scheme=fb.Wild(clusters=clusters), n_resamples=399, rng=rng
        )
        return result.pvalue[1] <= 0.05

    assert np.mean([rejects(0) for _ in range(count)]) <= 0.08
    assert np.mean([rejects(1.5) for _ in range(50)]) > 0.7


def test_shares_average_over_every_order(rng):
    x = rng.normal(size=(N, 4)) @ rng.normal(size=(4, 4))
    y = x.sum(axis=1) + rng.normal(size=N)

    def shares(rows):
        def explained(columns):
            design = np.column_stack([np.ones(N), x[rows][:, columns]])
            return np.var(design @ least_squares(design, y[rows])) / y[rows].var()

        gains = np.zeros(4)
        for order in map(list, itertools.permutations(range(4))):
            gains[order] += np.diff([explained(order[:k]) for k in range(5)])
        return gains / math.factorial(4)

    result = fb.relative_importance(x, y, method="percentile", n_resamples=5, rng=0)
    np.testing.assert_allclose(
        result.bootstrap_distribution.T, list(map(shares, fb.indices(N, 5, rng=0)))
    )


@pytest.mark.parametrize("name", ["hormone_lot_hrs", "argo_TP", "argo_TPM", "argo_TPML"])
@pytest.mark.parametrize("key", ["lmg", "share"])
def test_shares_agree_with_r(name, key):
    expected = case(f"{name}.lmg")["values"][key]
    data = table("hormone" if "hormone" in name else "argo_6900388")
    result = fb.relative_importance(
        data[list(expected)], data.iloc[:, -1], normalize=key == "share", n_resamples=99, rng=0
    )
    assert dict(result.to_frame()[["name", "statistic"]].values) == pytest.approx(expected)


def test_a_rare_level_leaves_the_other_coefficients_defined():
    frame = pd.DataFrame({"x": X[:, 0], "f": ["r"] * 2 + ["a", "b"] * 44, "y": Y})
    with pytest.warns(RuntimeWarning, match="undefined"):
        result = fb.regression(frame, "y", n_resamples=999, rng=0)
    assert result.n_undefined[:3].tolist() == [0, 0, 0]
    assert result.n_undefined[3] == sum(not c[:2].any() for c in fb.counts(N, 999, rng=0))
    design = np.column_stack([DESIGN[:, :2], frame.f == "b", frame.f == "r"])
    expected = [least_squares(design, Y, c)[1] for c in fb.counts(N, 999, rng=0)]
    np.testing.assert_allclose(result.bootstrap_distribution[1], expected)


@pytest.mark.parametrize("scheme", [fb.Cluster(GROUPS), fb.Wild(clusters=GROUPS)], ids=repr)
def test_a_coefficient_of_one_cluster_has_no_interval(scheme):
    with pytest.warns(RuntimeWarning) as caught:
        result = fb.regression(
            np.c_[X[:, 1], GROUPS == 3], Y, scheme=scheme, n_resamples=999, rng=0
        )
    assert "single cluster, so resampling cannot show the error of x1" in str(caught[0].message)
    for values in (*result.confidence_interval, result.pvalue):
        assert np.isnan(values).tolist() == [False, False, True]


@pytest.mark.parametrize("scheme", [None, fb.Cluster(GROUPS), fb.Residual(), fb.Wild()], ids=repr)
@pytest.mark.parametrize(("x_unit", "y_unit"), [(2.0**600, 1), (1, 2.0**-600)])
def test_extreme_units(scheme, x_unit, y_unit):
    near, far = (
        fb.regression(X * a, Y * b, scheme=scheme, n_resamples=99, rng=0)
        for a, b in ((1, 1), (x_unit, y_unit))
    )
    units = y_unit / np.array([1, x_unit, x_unit])
    np.testing.assert_allclose(far.confidence_interval / units, near.confidence_interval)
    np.testing.assert_allclose([far.classical_t, far.pvalue], [near.classical_t, near.pvalue])


def test_an_array_is_matched_by_position():
    frame = pd.DataFrame(X)[[1, 0]]
    result = fb.regression(frame, Y, n_resamples=99, rng=0)
    assert result.predict(frame[:1].to_numpy()).statistic == pytest.approx(
        DESIGN[0] @ least_squares(DESIGN, Y)
    )


def test_rows_of_mixed_values():
    rows = [[x, "ab"[i % 2]] for i, x in enumerate(X[:, 0])]
    assert fb.regression(rows, Y, n_resamples=99, rng=0).names == ("intercept", "x0", "x1[b]")


def small_frame():
    return pd.DataFrame({"x": normal(40), "y": normal(40, seed=1), "g": np.arange(40) // 4})


def test_predict_keeps_its_own_copy_of_the_labels():
    frame, new = small_frame(), pd.DataFrame({"x": [1.0]})
    fit = fb.regression(frame, "y", scheme=fb.Cluster("g"), n_resamples=199, rng=1)
    before = fit.predict(new).confidence_interval
    frame["g"] = np.arange(40) % 3
    np.testing.assert_array_equal(fit.predict(new).confidence_interval, before)


@pytest.mark.parametrize("options", [{}, {"method": "studentized"}])
def test_predict_does_not_need_rows_squared(options):
    x = normal(3000, 2)  # its square is 72 MB
    fit = fb.regression(x, normal(3000, seed=1), n_resamples=5 if options else 99, rng=1, **options)
    predictions = []
    assert peak_megabytes(lambda: predictions.append(fit.predict(x))) < 36
    np.testing.assert_allclose(
        np.array(predictions[0].confidence_interval)[:, -2:],
        fit.predict(x[-2:]).confidence_interval,
    )


def test_an_intercept_alone_from_a_frame():
    frame = small_frame().drop(columns="x")
    fit = fb.regression(frame, "y", scheme=fb.Cluster("g"), n_resamples=99, rng=1)
    assert fit.statistic == fit.predict(frame[:1]).statistic == pytest.approx([frame.y.mean()])


def test_a_named_index_is_a_predictor():
    year = pd.Index(np.arange(2000, 2024), name="year")
    assert fb.regression(year, normal(24), n_resamples=20, rng=1).names == ("intercept", "year")


def test_bad_cells_and_empty_columns_are_named():
    frame = small_frame()
    with pytest.raises(ValueError, match="#DIV/0!"):
        fb.regression(frame.assign(y=[*map(str, frame.y[1:]), "#DIV/0!"]), "y")
    with pytest.raises(ValueError, match=r"leaves none.*'blank'"):
        fb.regression(frame.assign(blank=np.nan), "y", nan_policy="omit")
