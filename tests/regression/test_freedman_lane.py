"""`Permutation` in a regression, against plain refits of the same permutations and against R."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import design_case, normal, reference_file

import fastboot as fb
from fastboot._keys import draw_key
from fastboot._schemes.draw import drawn_rows
from fastboot._schemes.residuals import shuffle_within

N, B = 30, 199
K = {"n_resamples": B, "rng": 0}
X = normal(N, 3) @ [[1, 0.7, 0], [0, 0.7, 0], [0, 0, 1]] + 2
Y = normal(N, 5, seed=1) + 3 * X[:, 1:2] + np.outer(X[:, 0], [0, 0.5, 0, 1, 0])
DESIGN = np.column_stack([np.ones(N), X])
BLOCKS = np.arange(N) % 3


def residuals(y, design):
    return y - design @ np.linalg.lstsq(design, y)[0]


def under_null(y, tested, strata):
    """The responses of each permutation, with shape (rows, replicates)."""
    (rows,) = drawn_rows([shuffle_within(strata, draw_key(0, None))], 0, B)
    of_reduced = residuals(y, np.delete(DESIGN, tested, axis=1))
    return (y - of_reduced + of_reduced[np.argsort(rows, axis=1)]).T


def t_of(y, column):
    variance = (residuals(y, DESIGN) ** 2).sum(axis=0) / (N - 4)
    factor = np.linalg.inv(DESIGN.T @ DESIGN)[column, column]
    return np.linalg.lstsq(DESIGN, y)[0][column] / np.sqrt(variance * factor)


def f_of(y, tested):
    full, reduced = (
        (residuals(y, x) ** 2).sum(axis=0) for x in (DESIGN, np.delete(DESIGN, tested, axis=1))
    )
    return (reduced - full) / len(tested) / (full / (N - 4))


@pytest.mark.parametrize("strata", [None, BLOCKS], ids=["free", "blocks"])
@pytest.mark.filterwarnings("ignore:A predictor is not balanced")
def test_replicates_are_plain_refits(strata):
    scheme, codes = fb.Permutation(strata), 0 * BLOCKS if strata is None else strata
    many = fb.regression(X, Y, scheme=scheme, **K)
    np.testing.assert_allclose(many.statistic, np.linalg.lstsq(DESIGN, Y)[0])
    test, joint = many.test(), many.joint_test(["x0", "x2"])
    for response, y in enumerate(Y.T):
        one = fb.regression(X, y, scheme=scheme, **K)
        for column in 1, 2, 3:
            assert test.statistic[column, response] == pytest.approx(t_of(y, column))
            expected = t_of(under_null(y, [column], codes), column)
            np.testing.assert_allclose(test.null_distribution[:, column, response], expected)
        np.testing.assert_allclose(one.pvalue, many.pvalue[:, response])
        np.testing.assert_allclose(one.classical_t, many.classical_t[:, response])
        expected = f_of(under_null(y, [1, 3], codes), [1, 3])
        np.testing.assert_allclose(joint.null_distribution[:, response], expected)
        np.testing.assert_allclose(one.joint_test(["x0", "x2"]).null_distribution, expected)
        assert joint.statistic[response] == pytest.approx(f_of(y, [1, 3]))


def test_the_interval_holds_what_the_test_does_not_reject():
    def fit(shift):
        return fb.regression(X, Y[:, 0] - shift * X[:, 0], scheme=fb.Permutation(), **K)["x0"]

    for limit, outwards in zip(fit(0).confidence_interval, (-1e-5, 1e-5), strict=True):
        assert fit(limit + outwards).pvalue <= 0.05 < fit(limit - outwards).pvalue


@pytest.mark.parametrize("centre", [0, 1])
def test_the_intercept_has_about_its_classical_interval(centre):
    fit = fb.regression(X - centre * X.mean(axis=0), Y[:, 0], scheme=fb.Permutation(), rng=0)
    half_widths = np.diff(fit.confidence_interval, axis=0)[0] / 2
    np.testing.assert_allclose(half_widths, 2.056 * fit.classical_standard_error, rtol=0.08)


def test_max_t_across_the_responses():
    test = fb.regression(X, Y, scheme=fb.Permutation(), n_resamples=9999, rng=0)["x0"]
    replicates, observed = np.abs(test.test().null_distribution), np.abs(test.classical_t)
    expected = (1 + np.sum(replicates.max(axis=1) >= observed.max())) / 10_000
    adjusted = test.test(adjust="max-t")
    assert adjusted.pvalue.min() == pytest.approx(max(expected, adjusted.unadjusted_pvalue.min()))
    assert test.test(adjust="holm").pvalue.min() == pytest.approx(5 * test.pvalue.min())


def test_clusters_join_the_responses_of_one_coefficient():
    fit = fb.regression(X, Y, scheme=fb.Permutation(), **K)
    strongest = fit.test(adjust="cluster", threshold=2).clusters[0]
    assert [each.tolist() for each in strongest.entries] == [[2] * 5, [0, 1, 2, 3, 4]]
    assert strongest.mass == pytest.approx(fit.classical_t[2].sum())


def test_warpbreaks_is_rs():
    data = pd.read_csv(reference_file("warpbreaks.csv"))
    case = design_case("warpbreaks_freedman_lane", "models.json")
    fit = fb.regression("breaks ~ wool * tension", data, scheme=fb.Permutation(), rng=0)
    test = fit.joint_test("wool:tension")
    assert test.statistic == pytest.approx(case["f"])
    error = np.hypot(test.monte_carlo_error, np.sqrt(case["pvalue"] / 40_000))
    assert abs(test.pvalue - case["pvalue"]) < 4 * error


FRAME = pd.DataFrame({"x": X[:, 0], "z": X[:, 1], "u": Y[:, 0], "v": Y[:, 1]}).assign(
    g=np.array(["lo", "mid", "hi"])[BLOCKS], h=np.arange(N) % 2
)


@pytest.mark.parametrize(
    ("formula", "term", "note"),
    [
        ("u ~ x * g", "x", "at g = hi"),
        ("u ~ x * g", "g", "at x = 0"),
        ("u ~ C(h) * g + x", "g", "at h = 0"),
        ("u ~ center(x) * g", "g", "at center(x) = 0"),
        ("u ~ x * C(g, contr.treatment('mid'))", "x", "at g = mid"),
        ("u ~ x * C(g, contr.sum)", "x", "on average over the levels"),
        ("u + v ~ x * g", "x", "at g = hi"),
        ("u ~ x * g", "g:x", None),
        ("u ~ x * g", ["g", "x:g"], None),
        ("u ~ x * g + z", "z", None),
    ],
)
def test_a_main_effect_under_an_interaction_says_where_it_is_tested(formula, term, note):
    text = str(fb.regression(formula, FRAME, scheme=fb.Permutation(), **K).joint_test(term))
    assert f"this effect is tested {note}" in text if note else "interaction" not in text


def test_a_matrix_however_it_is_held():
    options = {"scheme": fb.Permutation(), **K}
    expected = fb.regression(X[:, :2], Y[:, :2], **options)
    numbers = FRAME[["x", "z", "u", "v"]]
    for fit in (
        fb.regression(FRAME[["x", "z"]], FRAME[["u", "v"]], **options),
        fb.regression(pl.from_pandas(numbers), ["u", "v"], **options),
        fb.regression("u + v ~ x + z", FRAME, **options),
    ):
        np.testing.assert_allclose(fit.pvalue, expected.pvalue)
        for result in fit, pickle.loads(pickle.dumps(fit)):
            assert result["z", "v"].test().pvalue == expected.pvalue[2, 1]
            assert result["v"].joint_test("x")["v"].pvalue == expected.joint_test("x0").pvalue[1]
    far = fb.regression(X[:, :2], 1e9 + Y[:, :2] * [1, 1e3], **options)
    np.testing.assert_allclose(far.classical_t[1:], expected.classical_t[1:], rtol=1e-5)


def test_weights_and_absorbed_groups():
    weights = 1 + np.arange(N) % 4
    one = fb.regression(X, Y[:, 1], weights=weights, scheme=fb.Permutation(), **K)
    many = fb.regression(X, Y, weights=weights, scheme=fb.Permutation(), **K)
    np.testing.assert_allclose(one.statistic, many.statistic[:, 1])
    np.testing.assert_allclose(one.pvalue, many.pvalue[:, 1])
    (x, y), pairs = normal(2, 600), np.arange(600) // 2
    absorbed = fb.regression(x, y, absorb=pairs, scheme=fb.Permutation(pairs), **K)
    table = pd.DataFrame({"x": x, "pair": pd.Categorical(pairs)})
    with_dummies = fb.regression(table, np.c_[y, x * y], scheme=fb.Permutation(pairs), **K)
    assert absorbed.pvalue[0] == with_dummies["x", 0].pvalue
    with pytest.raises(ValueError, match="same labels as its `strata`"):
        fb.regression(x, y, absorb=pairs, scheme=fb.Permutation(), **K)


def test_refusals_name_their_cause():
    scheme = fb.Permutation()
    for arguments, options, message in [
        ((X, Y), {}, r"`fb.Permutation\(\)` takes a matrix"),
        ((X, Y[:, 0] % 1 > 0.5), {"scheme": scheme, "family": "binomial"}, "for least squares"),
        ((X, Y), {"scheme": scheme, "absorb": BLOCKS}, "takes no `family`, `absorb`"),
        ((X, np.where(Y > 9, np.nan, Y)), {"scheme": scheme}, "missing values"),
        (("g ~ x", FRAME), {"scheme": scheme}, "one column of numbers"),
        ((FRAME, ["u", "w"]), {"scheme": scheme}, "column 'w'"),
        ((X, Y[:, 0]), {"scheme": fb.Permutation(np.arange(N))}, "single row"),
    ]:
        with pytest.raises(ValueError, match=message):
            fb.regression(*arguments, **options)
    with pytest.raises(ValueError, match="needs a model"):
        fb.bootstrap(Y[:, 0], np.mean, scheme=scheme)


def test_a_perfect_permutation_ties_with_a_perfect_fit():
    x = np.repeat([0.0, 1], 3)  # 2 of the 20 arrangements fit perfectly
    many = fb.regression(x, np.column_stack([x, 1 - x]), scheme=fb.Permutation(), rng=0)
    with pytest.warns(RuntimeWarning, match="fits perfectly"):
        one = fb.regression(x, x, scheme=fb.Permutation(), rng=0)
    for pvalue in many.joint_test("x0").pvalue, many.pvalue[1], one.joint_test("x0").pvalue:
        np.testing.assert_allclose(pvalue, 0.1, atol=0.015)


def test_rounding_error_is_not_tested():
    copies = np.column_stack([X[:, 1], 2 * X[:, 1] + 1000, Y[:, 0]])
    fit = fb.regression(X, copies, scheme=fb.Permutation(), **K)
    for test in fit["x0"].test(adjust="max-t"), fit.joint_test(["x0", "x2"]):
        assert np.isnan(test.pvalue).tolist() == [True, True, False]
    assert np.all(fit["x1"].pvalue[:2] == 2 / (B + 1))


def test_small_differences_about_a_large_mean_are_not_taken_for_rounding():
    fit = fb.regression(X, np.c_[1.7e9 + 1e-5 * Y[:, 1], Y[:, 1]], scheme=fb.Permutation(), **K)
    np.testing.assert_allclose(1e5 * fit.statistic[1:, 0], fit.statistic[1:, 1], atol=0.02)


@pytest.mark.filterwarnings("ignore:Every replicate")
def test_a_perfect_fit_is_seen_behind_a_large_mean():
    with pytest.warns(RuntimeWarning, match="fits perfectly"):
        fb.regression(X, 0.1 * X[:, 0] + 1000, **K)


def test_the_intercept_covaries_with_the_slopes():
    fit = fb.regression(X, Y[:, 0], scheme=fb.Permutation(), rng=0)
    correlations = [
        matrix / np.sqrt(np.outer(np.diag(matrix), np.diag(matrix)))
        for matrix in (fit.covariance, np.linalg.inv(DESIGN.T @ DESIGN))
    ]
    np.testing.assert_allclose(*correlations, atol=0.04)


def test_strata_that_are_not_in_the_model():
    of_site = np.array([0.3, 1.0, -2.0])[BLOCKS]
    with pytest.warns(RuntimeWarning, match="not balanced across the `strata`"):
        fit = fb.regression(np.c_[of_site, X[:, 0]], Y[:, 0], scheme=fb.Permutation(BLOCKS), **K)
    with pytest.raises(ValueError, match="Test the two kinds separately"):
        fit.joint_test(["x0", "x1"])
    balanced = np.arange(N) % 2
    assert fb.regression(balanced, Y[:, 0], scheme=fb.Permutation(BLOCKS), **K).pvalue[1] > 0
