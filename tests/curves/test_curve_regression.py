"""`regression` with a `model`, against R, linear regression, and `curve_fit` on each resample."""

import copy
import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from random_curves import decay, hill, random_case, saturation
from scipy import integrate, optimize, stats
from support import design_case, quietly, table

import fastboot as fb
from fastboot import _core
from fastboot._keys import draw_key, substream

RNG = np.random.default_rng(0)
ROW = np.arange(30)
TIME, AGE, WEIGHTS = np.linspace(0, 6, 15).repeat(2), RNG.uniform(1, 3, 30), 1.0 + ROW % 3
LEVEL = decay(TIME, 10, 0.7, 2) + RNG.normal(0, 0.3, 30)
GAIN = 2 * AGE**1.5 + TIME + RNG.normal(0, 0.3, 30)
K = {"n_resamples": 99, "rng": 1}
THREE_SCHEMES = pytest.mark.parametrize("scheme", [None, fb.Residual(), fb.Wild()], ids=repr)


def fitted(model=decay, x=TIME, y=LEVEL, start=(5, 1, 0), **options):
    return fb.regression(x, y, model=model, start=start, **K | options)


def assert_same(result, expected, tolerance=0.003):
    """The estimates, replicates and limits agree to this proportion of a standard error."""

    def values(each):
        limits = [each.statistic, *each.confidence_interval]
        return np.column_stack([*limits, each.bootstrap_distribution])

    errors = np.abs(values(result) - values(expected)) / expected.standard_error[:, None]
    assert errors.max() <= tolerance


def test_puromycin_agrees_with_r():
    data, expected = table("puromycin"), design_case("puromycin_curve_fit", "models.json")
    result = fitted(saturation, data.conc, data.rate, (200, 0.1))
    assert result.names == ("top", "half")
    assert_allclose(result.statistic, [expected["top"], expected["half"]], rtol=1e-5)
    errors = [expected["se_top"], expected["se_half"]]
    assert_allclose(result.classical_standard_error, errors, rtol=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": WEIGHTS},
        {"frequencies": ROW % 3},
        {"frequencies": 1000 * (ROW % 4), "method": "BCa"},
        {"scheme": fb.Cluster(ROW % 10)},
        {"scheme": fb.Stratified(ROW % 2)},
        {"scheme": fb.Stationary()},
        {"scheme": fb.Subsample()},
        {"scheme": fb.Bayesian()},
        {"scheme": fb.Survey(WEIGHTS, clusters=ROW % 10)},
        {"scheme": fb.Survey(np.ones(30), replicates=(1 - np.eye(30)) * 30 / 29, scale=29 / 30)},
        {"scheme": fb.Residual(), "weights": WEIGHTS, "method": "studentized"},
        {"scheme": fb.Wild(), "weights": WEIGHTS, "method": "studentized"},
        {"scheme": fb.Wild("mammen", clusters=ROW % 10), "method": "studentized"},
    ],
    ids=lambda options: " ".join([repr(options.get("scheme")), *options]),
)
def test_a_straight_line_gives_linear_regression(options):
    curve = fitted(lambda x, intercept, x0: intercept + x0 * x, start=(0, 1), **options)
    line = fb.regression(TIME, LEVEL, **K, **options)
    assert_same(curve, line, 1e-5)
    assert_allclose(curve.classical_standard_error, line.classical_standard_error, rtol=1e-7)
    contrasts = [{"intercept": 1, "x0": -2}]
    assert_same(curve.contrast(contrasts), line.contrast(contrasts), 1e-5)
    assert_same(curve.predict([0.5, 9]), line.predict([0.5, 9]), 1e-5)


@THREE_SCHEMES
def test_a_straight_line_gives_the_same_further_answers(scheme):
    curve = fitted(lambda x, intercept, x0: intercept + x0 * x, start=(0, 1), scheme=scheme)
    line = fb.regression(TIME, LEVEL, scheme=scheme, **K)
    assert_same(curve.predict([1], observation=True), line.predict([1], observation=True), 1e-5)
    tests = [each.joint_test(["intercept", "x0"], [9, -1.3]) for each in (curve, line)]
    assert_allclose(tests[0].statistic, tests[1].statistic, rtol=1e-5)
    assert tests[0].pvalue == tests[1].pvalue


def refitted(curve, x, y, estimate, sigma=None):
    with quietly():
        return optimize.curve_fit(curve, x, y, estimate, sigma, ftol=1e-12, maxfev=10**5)[0]


@settings(max_examples=25)
@given(seed=st.integers(0, 10**6))
def test_random_curves_match_curve_fit_on_each_resample(seed):
    curve, x, y, sigma, start, _ = random_case(seed, decades=8)
    with quietly():
        result = fitted(curve, x, y, start, weights=sigma**-2, n_resamples=20)
    counts = fb.counts(len(x), 20, rng=1)
    expected = [refitted(curve, x, y, start, sigma)]
    for rows in (np.arange(len(x)).repeat(each) for each in counts):
        expected.append(refitted(curve, x[rows], y[rows], result.statistic, sigma[rows]))
    actual = np.column_stack([result.statistic, result.bootstrap_distribution])
    errors = np.abs(actual - np.transpose(expected)) / result.standard_error[:, None]
    assert np.nanmax(errors) < 0.01
    assert not result.n_undefined.any() or curve.__name__ == "two_decays"


@pytest.mark.parametrize("scheme", [fb.Residual(), fb.Wild()], ids=repr)
def test_new_responses_are_refitted_by_the_curve_itself(scheme):
    result = fitted(scheme=scheme, n_resamples=20)
    height, rate, _ = estimate = result.statistic
    jacobian = np.c_[np.exp(-rate * TIME), -height * TIME * np.exp(-rate * TIME), np.ones(30)]
    leverage = (np.linalg.qr(jacobian)[0] ** 2).sum(axis=1)
    means = decay(TIME, *estimate)
    residuals = (LEVEL - means) / np.sqrt(1 - leverage)
    values, factor = residuals - residuals.mean(), 1
    if scheme != fb.Residual():
        values, factor = np.array([-1.0, 1.0]), residuals
    picks = _core.counts(_core.WildWeights(substream(draw_key(1), 0), 30, values, None), ROW[:20])
    expected = [refitted(decay, TIME, means + factor * each, estimate) for each in picks]
    errors = (result.bootstrap_distribution.T - expected) / result.standard_error
    assert np.abs(errors).max() < 0.002


def by_math(t, height, rate, floor):
    return height * math.exp(-rate * t) + floor


def with_branch(t, height, rate, floor):
    if rate < 0:
        raise ValueError("a negative rate")
    return decay(t, height, rate, floor)


def by_solver(t, height, rate, floor):
    return integrate.odeint(lambda y, _: -rate * (y - floor), height + floor, t)


def mixing_replicates(t, height, rate, floor):
    return height * np.exp(-np.max(rate) * t) + floor


@pytest.mark.parametrize("model", [by_math, with_branch, by_solver, mixing_replicates])
@pytest.mark.parametrize("scheme", [None, fb.Wild()], ids=repr)
def test_a_function_that_does_not_broadcast(model, scheme):
    result, expected = (fitted(f, scheme=scheme, n_resamples=19) for f in (model, decay))
    assert "does not broadcast" in str(result)
    assert "does not broadcast" not in str(expected)
    assert_same(result, expected, 0.01)
    assert_same(result.predict([0, 1, 2]), expected.predict([0, 1, 2]), 0.01)


def test_one_replicate_does_not_spoil_its_neighbours():
    limit = fitted().statistic[1] + 0.08

    def guarded(t, height, rate, floor):
        return decay(t, height, rate, floor) * (np.nan if np.any(rate > limit) else 1)

    with pytest.warns(RuntimeWarning, match="replicates are undefined"):
        values = fitted(guarded, start=(10, 0.7, 2), n_resamples=400).bootstrap_distribution[1]
    expected = fitted(n_resamples=400).bootstrap_distribution[1]
    assert np.isnan(values[expected > limit]).all()
    assert_allclose(values[expected < limit - 0.001], expected[expected < limit - 0.001], atol=1e-4)


def test_a_curve_that_reads_all_of_x_is_not_merged():
    def centred(x, a, b):
        return a * np.exp(b * (x - x.mean()))

    x = np.minimum(TIME, 4)
    expected = fitted(lambda t, a, b: a * np.exp(b * (t - x.mean())), x, start=(4, 0))
    assert_same(fitted(centred, x, start=(4, 0)), expected)


def test_a_curve_with_a_kink():
    def hinge(x, top, slope, corner):
        return top + slope * np.minimum(x - corner, 0)

    y = hinge(TIME, 5, 1, 3) + LEVEL - decay(TIME, 10, 0.7, 2)
    result = fitted(hinge, y=y, start=(4, 1, 2), n_resamples=60)
    assert not result.n_undefined.any()
    for counts, fit in zip(fb.counts(30, 60, rng=1), result.bootstrap_distribution.T, strict=True):
        nearby = fit[:, None] + 0.05 * result.standard_error[:, None] * RNG.normal(size=(3, 200))
        squares = (hinge(TIME, *nearby[..., None]) - y) ** 2 @ counts
        assert (hinge(TIME, *fit) - y) ** 2 @ counts < squares.min() * 1.001


def test_a_replicate_without_a_best_fit_is_undefined():
    """If the responses curve upwards, a saturating curve fits ever better as its top runs away."""

    def bounded_growth(x, top, log_half):
        return saturation(x, top, np.exp(log_half))

    x = TIME + 0.5
    y = saturation(x, 110, 100) + np.cos(ROW**2)
    with pytest.warns(RuntimeWarning, match="replicates are undefined"):
        result = fitted(bounded_growth, x, y, (10, 1))
    counts = fb.counts(30, 99, rng=1)
    bends = np.array(
        [
            refitted(lambda x, a, b: a * x / (1 + b * x), x.repeat(c), y.repeat(c), (1, 0))[1]
            for c in counts
        ]
    )
    is_undefined = np.isnan(result.bootstrap_distribution).all(axis=0)
    assert 0 < np.count_nonzero(bends < 0) <= is_undefined.sum() == result.n_undefined[0]
    assert is_undefined[bends < 0].all()
    assert not is_undefined[bends > 0.005].any()
    with quietly():
        assert result.predict([1]).n_undefined == is_undefined.sum()


def by_position(x, a, b, c):
    return a * x[:, 0] ** b + c * x[:, 1]


def unpacking(x, a, b, c):
    age, time = x
    return a * age**b + c * time


def by_name(x, a, b, c):
    return a * x["age"] ** b + c * x.time


COLUMNS = {"age": AGE, "time": TIME}


@pytest.mark.parametrize(
    ("model", "form"),
    [
        (unpacking, lambda age, time: (age, time)),
        (unpacking, lambda age, time: np.c_[age, time]),
        (by_position, lambda age, time: np.c_[age, time].tolist()),
        (by_position, lambda **columns: pd.DataFrame(columns)),
        (by_name, lambda **columns: pd.DataFrame(columns)),
        (by_name, lambda **columns: pl.DataFrame(columns)),
        (lambda x, a, b, c: a * math.pow(x[0], b) + c * x[1], lambda age, time: [age, time]),
    ],
)
def test_several_columns(model, form):
    result = fitted(model, form(**COLUMNS), GAIN, (1, 1, 1), n_resamples=19)
    expected = fitted(by_position, np.c_[AGE, TIME], GAIN, (1, 1, 1), n_resamples=19)
    assert_same(result, expected)
    assert_allclose(result.statistic, refitted(unpacking, (AGE, TIME), GAIN, (1, 1, 1)), rtol=1e-6)
    new = {"age": np.array([1.0, 2.0]), "time": np.array([3.0, 5.0])}
    assert_allclose(
        result.predict(form(**new)).statistic, unpacking(new.values(), *result.statistic)
    )


def test_columns_of_a_frame_by_name_with_missing_rows():
    frame = pd.DataFrame({"t": TIME, "level": LEVEL, "w": WEIGHTS, "batch": ROW % 10})
    frame.loc[30] = [1, np.nan, 1, 0]
    options = {"weights": "w", "scheme": fb.Cluster("batch")}
    with pytest.raises(ValueError, match="nan_policy"):
        fitted(x=frame, y="level", **options)
    result = fitted(x=frame, y="level", nan_policy="omit", **options)
    expected = fitted(weights=WEIGHTS, scheme=fb.Cluster(ROW % 10))
    assert_same(result, expected)
    assert_same(result.predict(frame[:3]), expected.predict(TIME[:3]))


@pytest.mark.parametrize("model", [decay, lambda x, *b: decay(x[:, 0], *b)])
def test_a_matrix_of_one_column(model):
    result = fitted(model, TIME[:, None])
    assert "does not broadcast" not in str(result)
    assert_same(result, fitted(), 0)


def test_names_follow_the_signature():
    assert fitted(lambda t, *b: decay(t, *b)).names == ("b[0]", "b[1]", "b[2]")
    assert fitted(lambda t, a, k, floor=2: decay(t, a, k, floor), start=(5, 1)).names == ("a", "k")


def test_an_exact_fit():
    with quietly():
        result = fitted(y=decay(TIME, 10, 0.7, 0))
    assert_allclose(result.bootstrap_distribution.T - [10, 0.7, 0], 0, atol=1e-8)


@THREE_SCHEMES
def test_replicates_do_not_depend_on_their_range_or_thread(scheme):
    many = fitted(scheme=scheme, n_resamples=5000, workers=2).bootstrap_distribution
    for n_resamples in 1, 19:
        with quietly():
            few = fitted(scheme=scheme, n_resamples=n_resamples).bootstrap_distribution
        assert_array_equal(few, many[:, :n_resamples])


@THREE_SCHEMES
def test_predictions_are_the_curves_of_the_replicates(scheme):
    result, grid = fitted(scheme=scheme), np.linspace(0, 8, 9)
    curve = result.predict(grid)
    assert_allclose(
        curve.bootstrap_distribution, decay(grid[:, None], *result.bootstrap_distribution)
    )
    band = curve.interval(simultaneous=True)
    assert np.all(band.low <= curve.confidence_interval.low)
    assert np.all(band.high >= curve.confidence_interval.high)


@THREE_SCHEMES
def test_a_stored_result_finds_a_named_function(scheme):
    result = fitted(scheme=scheme)
    for stored in pickle.loads(pickle.dumps(result)), copy.deepcopy(result):
        assert str(stored) == str(result)
        assert_same(stored["rate"].predict([1, 2]), result.predict([1, 2]), 0)


def test_a_stored_result_asks_for_a_lambda_again():
    result = fitted(lambda t, a, k, c: decay(t, a, k, c))
    stored = pickle.loads(pickle.dumps(result))
    assert_same(stored.contrast([{"a": 1, "c": 1}]), result.contrast([{"a": 1, "c": 1}]), 0)
    assert stored.joint_test(["k"], 0.7).pvalue == result.joint_test(["k"], 0.7).pvalue
    with pytest.raises(ValueError, match="Pass the same function again"):
        stored.predict([1])
    with pytest.raises(ValueError, match="not the curve that was fitted"):
        stored.predict([1], model=hill)
    assert_same(stored.predict([1], model=decay), result.predict([1]), 0)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"start": None}, TypeError, "needs `start`"),
        ({"start": (1, 2)}, TypeError, r"2 value\(s\) of `start`, but it takes \(x, height"),
        ({"start": (1, np.nan, 2)}, ValueError, "finite number for each parameter"),
        ({"start": {"height": 1}}, ValueError, "finite number for each parameter"),
        ({"model": None}, TypeError, "must be a function"),
        ({"model": lambda x, a, b, c: a + b * np.log(x) + c}, ValueError, "in 2 row.*x is 0"),
        ({"start": (5, 1e4, 0)}, ValueError, "do not determine rate"),
        ({"model": lambda x, a, b, c: a * b * x + c, "start": (1, 2, 0)}, ValueError, "mine a, b:"),
        ({"model": lambda x, a, b, c: a * x + c}, ValueError, "do not determine b:"),
        ({"y": TIME, "start": (-5, 1, 5)}, ValueError, "The fit from `start`"),
        ({"model": lambda x, a, b, c: a}, ValueError, "do not determine b, c"),
        ({"model": lambda x, a, b, c: np.ones(4)}, ValueError, "a value for each of 30 rows"),
        ({"model": lambda x, a, b, c: None}, TypeError, "must return real numbers"),
        ({"model": lambda x, a, b, c: x.dose}, AttributeError, "dose"),
        ({"x": TIME[:3], "y": LEVEL[:3]}, ValueError, "need more than 3 row"),
        ({"x": pd.DataFrame({"arm": list("ab") * 15})}, ValueError, "arm holds text"),
        ({"x": "y ~ x", "y": {"x": TIME, "y": LEVEL}}, TypeError, "not a formula"),
        ({"family": "poisson"}, ValueError, "`family` does not apply"),
        ({"intercept": False}, ValueError, "`intercept` does not apply"),
        ({"offset": TIME}, ValueError, "`offset` does not apply"),
        ({"absorb": ROW % 2}, ValueError, "`absorb` does not apply"),
        ({"n_resamples": np.inf}, ValueError, "finite `n_resamples`"),
        ({"method": "studentized"}, ValueError, "not valid"),
        ({"method": "inverted", "scheme": fb.Wild()}, ValueError, "not valid"),
        ({"scheme": fb.Parametric(stats.norm)}, ValueError, "does not apply to a `model`"),
        ({"scheme": fb.BagOfLittleBootstraps()}, ValueError, "does not apply to a `model`"),
    ],
)
def test_errors_name_their_cause(options, error, message):
    with pytest.raises(error, match=message):
        fitted(**options)


def test_errors_of_predict():
    result = fitted(lambda x, a, b: a + b * np.log(x), AGE, GAIN, (1, 1))
    for X, message in ([-1, 2], "NaN or infinite in 1 row"), ([np.nan], "missing"), ([], "no rows"):
        with pytest.raises(ValueError, match=message):
            result.predict(X)
    with pytest.raises(ValueError, match="no offset"):
        result.predict([1], offset=[1])


def test_a_contrast_may_need_a_jackknife_that_no_parameter_did():
    """Only four rows bear on the first level, which is the difference of the two parameters."""
    rows = np.arange(150)
    x, options = 1.0 * (rows >= 4), {"scheme": fb.Stratified(rows % 3), **K}
    y = np.where(x, 1, 0.01) * np.random.default_rng(1).normal(size=150)
    with quietly():
        curve = fb.regression(x, y, model=lambda x, a, b: a - b + b * x, start=(1, 1), **options)
        line = fb.regression(x, y, **options)
        actual, expected = curve.contrast({"a": 1, "b": -1}), line.contrast({"intercept": 1})
    assert_allclose(actual.confidence_interval, expected.confidence_interval, rtol=1e-3)


def test_the_default_contains_the_studentized_and_the_percentile_interval():
    dose = np.geomspace(0.01, 5, 8).repeat(3)  # short of the plateau
    y = 100 * dose / (dose + 1.7) + np.random.default_rng(0).normal(0, 5, 24)
    fit = fb.regression(
        dose,
        y,
        model=lambda x, top, ec50: top * x / (x + ec50),
        start=(90, 1),
        scheme=fb.Residual(),
        rng=0,
    )
    lows, highs = zip(*(fit.interval(method=m) for m in ("studentized", "percentile")), strict=True)
    assert np.all(fit.confidence_interval.low <= np.min(lows, axis=0))
    assert np.all(fit.confidence_interval.high >= np.max(highs, axis=0))
    assert "Non-linear model" in str(fit)
