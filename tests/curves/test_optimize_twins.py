"""SciPy's optimisers inside a function: compiled, they give the library's replicates."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from random_curves import hill, peak, random_case, saturation
from scipy import special
from scipy.optimize import curve_fit, least_squares, minimize
from support import OneAtATime, quietly

import fastboot as fb

RNG = np.random.default_rng(0)
DOSE, AGE = np.tile(np.logspace(-2, 2, 12), 5), RNG.uniform(1, 3, 60)
EFFECT = hill(DOSE, 100, 1.7, 1.2) + RNG.normal(0, 4, 60)
FRAME = pd.DataFrame({"dose": DOSE, "effect": EFFECT, "age": AGE, "arm": np.arange(60) // 30})
FRAME["life"], FRAME["died"] = 5 * RNG.weibull(1.5, 60), RNG.random(60) < 0.8
FRAME["gain"] = 2 * AGE**1.5 + 3 * FRAME.arm + RNG.normal(0, 0.5, 60)
FRAME["cured"] = 1 * (RNG.logistic(size=60) < AGE - 2)
FRAME["gappy"] = FRAME.life.where(np.arange(60) % 7 > 0)
START = (100, 1, 1)


def bootstrapped(function, data=FRAME, **options):
    with quietly():
        options = {"n_resamples": 30, "method": "percentile", "rng": 1} | options
        return fb.bootstrap(data, function, **options)


def assert_matches_library(function, data=FRAME, **options):
    compiled = bootstrapped(function, data, **options)
    assert compiled.engine == "native", str(compiled)
    called = bootstrapped(OneAtATime(function), data, **options)
    assert_array_equal(compiled.statistic, called.statistic)
    errors = np.abs(compiled.bootstrap_distribution - called.bootstrap_distribution)
    assert np.all(errors <= 0.01 * np.asarray(called.standard_error)[..., None])
    return compiled


def ec50(d):
    return curve_fit(hill, d.dose.values, d.effect.values, START)[0][1]


def plane(x, a, b, c):
    return a * x[0] ** b + c * x[1]


def unpacked_and_branched(d):
    (top, half, _), _ = curve_fit(hill, d.dose.to_numpy(), d.effect, p0=START, maxfev=5000)
    return top * half if half > 1.7 else top


def by_arm(d):
    return ec50(d[d.arm == 1]) / ec50(d[d.arm == 0])


def weibull(b, t, died):
    shape, scale = np.exp(b)
    return ((t / scale) ** shape - died * np.log(shape / scale * (t / scale) ** (shape - 1))).sum()


def normal(b, x):
    mean, sd = b
    if sd <= 0:
        return np.inf
    return len(x) * math.log(sd) + np.sum((x - mean) ** 2) / (2 * sd**2)


def logistic(d):
    X, y = d[["age", "arm"]].to_numpy(), d.cured.to_numpy()

    def penalised(b):
        p = special.expit(b[0] + X @ b[1:])
        return -np.mean(np.where(y == 1, np.log(p), np.log1p(-p))) + 0.01 * b[1:] @ b[1:]

    return minimize(penalised, np.zeros(3)).x


def censored(d):
    t, died = d.life.to_numpy(), d.died.to_numpy()
    return minimize(
        lambda b: np.sum(t * np.exp(b[0])) - np.log(np.exp(b[0]) + 0 * t[died]).sum(), 0
    ).x


def robust(loss):
    def residuals(b, x, y):
        return hill(x, *b) - y

    return lambda d: (
        least_squares(
            residuals, START, args=(d.dose.values, d.effect.values), loss=loss, f_scale=8
        ).x
    )


TIGHT = {"xatol": 1e-7, "fatol": 1e-9}
FITS = {
    "arrays": ec50,
    "series": lambda d: curve_fit(hill, d.dose, d.effect, START)[0],
    "branch": unpacked_and_branched,
    "two fits": by_arm,
    "sigma": lambda d: curve_fit(hill, d.dose, d.effect, START, d.age, absolute_sigma=True)[0],
    "bounds": lambda d: curve_fit(hill, d.dose.values, d.effect, START, bounds=(0, 200))[0],
    "bounds, no start": lambda d: curve_fit(hill, d.dose.values, d.effect, bounds=(0, [200, 4, 2]))[
        0
    ],
    "no start": lambda d: curve_fit(lambda x, a, b: a * x**b, d.age, d.gain)[0],
    "start from data": lambda d: curve_fit(hill, d.dose, d.effect, [d.effect.max(), 1, 1])[0],
    "scaled response": lambda d: curve_fit(hill, d.dose, d.effect / d.effect.mean(), (2, 1, 1))[0],
    "tuple of columns": lambda d: curve_fit(plane, (d.age, d.arm), d.gain, (1, 1, 1))[0],
    "frame": lambda d: curve_fit(lambda x, a, b: a * x.age**b + 3 * x["arm"], d, d.gain)[0],
    "prediction": lambda d: hill(np.array([0.5, 5]), *curve_fit(hill, d.dose, d.effect, START)[0]),
    "residuals": lambda d: (
        d.effect - hill(d.dose, *curve_fit(hill, d.dose, d.effect, START)[0])
    ).std(),
    **{loss: robust(loss) for loss in ("linear", "soft_l1", "huber", "cauchy", "arctan")},
    "cost": lambda d: least_squares(lambda b: hill(d.dose.values, *b) - d.effect.values, START)[
        "cost"
    ],
    "likelihood": lambda d: minimize(weibull, [0, 1], (d.life.values, d.died.values)).x,
    "its value": lambda d: minimize(weibull, [0, 1], (d.life.values, d.died.values)).fun,
    "missing values": lambda d: minimize(weibull, [0, 1], (d.gappy, d.died.values)).x,
    "guard": lambda d: minimize(normal, [4, 2], d.life.values, "Nelder-Mead", options=TIGHT).x,
    "bounded": lambda d: (
        minimize(normal, [4, 2], d.life.values, bounds=[(None, None), (0.1, None)]).x
    ),
    "penalty": logistic,
    "two sums": censored,
}


@pytest.mark.parametrize("n_resamples", [8, pytest.param(30, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", FITS)
def test_replicates_match_the_library(name, n_resamples):
    assert_matches_library(FITS[name], n_resamples=n_resamples)


@pytest.mark.parametrize(
    "scheme", [fb.Cluster(np.arange(60) % 20), fb.Stratified(DOSE), fb.MovingBlock(3)], ids=repr
)
def test_under_other_schemes(scheme):
    assert_matches_library(ec50, scheme=scheme)


def test_polars():
    frame = pl.DataFrame({"dose": DOSE, "effect": EFFECT})
    assert_matches_library(
        lambda d: curve_fit(hill, d["dose"].to_numpy(), d["effect"], START)[0], frame
    )


def test_the_default_interval_is_that_of_the_called_function():
    options = {"method": None, "n_resamples": 600}
    compiled, called = (bootstrapped(f, **options) for f in (ec50, OneAtATime(ec50)))
    tolerance = 0.01 * called.standard_error
    assert_allclose(compiled.confidence_interval, called.confidence_interval, atol=tolerance)


def test_weights_of_rows_are_weights_of_the_fit():
    weights = 1.0 + np.arange(60) % 5
    expected = curve_fit(hill, DOSE, EFFECT, START, weights**-0.5)[0][1]
    for options in {"scheme": fb.Survey(weights)}, {"frequencies": 1e6 * weights}:
        result = bootstrapped(ec50, **options)
        assert result.engine == "native"
        assert abs(result.statistic - expected) < 1e-5
        assert result.n_undefined == 0


@pytest.mark.parametrize("name", ["arrays", "soft_l1", "its value"])
def test_replicates_do_not_depend_on_their_range(name):
    many = bootstrapped(FITS[name], n_resamples=1500, workers=2).bootstrap_distribution
    for n_resamples in 1, 19:
        few = bootstrapped(FITS[name], n_resamples=n_resamples).bootstrap_distribution
        assert_array_equal(few, many[..., :n_resamples])


def test_a_replicate_at_a_bound_is_the_librarys():
    upper = 1.03 * ec50(FRAME)

    def bounded(d):
        return curve_fit(hill, d.dose.values, d.effect, START, bounds=(0, [200, upper, 9]))[0]

    values = assert_matches_library(bounded).bootstrap_distribution[1]
    assert 3 < np.isclose(values, upper).sum() < 27


def test_a_resample_that_leaves_a_parameter_free_is_the_librarys():
    frame = FRAME.assign(arm=1.0 * (FRAME.index < 3))

    def fit(d):
        return curve_fit(plane, (d.age, d.arm), d.gain, (1, 1, 7))[0]

    values = assert_matches_library(fit, frame, n_resamples=100).bootstrap_distribution[2]
    assert np.any(values == 7)


def test_it_follows_the_sign_that_the_library_finds():
    y = peak(AGE, 10, 2, 0.4) + EFFECT % 1
    result = assert_matches_library(
        lambda x, y: curve_fit(peak, x, y, (9, 2, -0.5))[0][2], (AGE, y), paired=True
    )
    assert np.all(result.bootstrap_distribution < 0)


def guarded_by_success(d):
    result = minimize(weibull, [0, 1], (d.life, d.died))
    return result.x[0] if result.success else np.nan


REFUSED = {
    "does not converge on the data": lambda d: (
        minimize(weibull, [0, 1], (d.life, d.died), options={"maxiter": 1}).x
    ),
    "reaches one of its bounds": lambda d: curve_fit(
        hill, d.dose, d.effect, (80, 1, 1), bounds=(0, 90)
    )[0],
    "no single, smooth optimum": lambda d: curve_fit(
        lambda x, a, b: a * b * x, d.age, d.gain, (1, 2)
    )[0],
    "pcov": lambda d: curve_fit(hill, d.dose, d.effect, START)[1][0, 0],
    "`.success`": guarded_by_success,
    "more than row-wise steps": lambda d: (
        minimize(lambda b: np.max((d.life.values - b[0]) ** 2), 1.0).x
    ),
    "hundredth of a standard error": lambda d: minimize(weibull, [0, 1], (d.life, d.died), tol=9).x,
    "bounds that depend on the resample": lambda d: curve_fit(
        saturation, d.age, d.gain, bounds=(0, 99 * d.gain.mean())
    )[0],
}


@pytest.mark.parametrize("reason", REFUSED)
def test_what_cannot_be_matched_is_called(reason):
    result = bootstrapped(REFUSED[reason], n_resamples=3)
    assert result.engine == "python"
    assert reason in str(result)


def is_compiled_and_agrees(seed):
    """`least_squares` gets milder scales, since it would itself stop short of the optimum."""
    is_robust = seed % 4 == 3
    curve, x, y, sigma, start, noise = random_case(seed, decades=1 if is_robust else 4)

    def by_curve_fit(x, y, sigma):
        return curve_fit(curve, x, y, start, sigma, maxfev=10**5)[0]

    def by_soft_l1(x, y, sigma):
        return least_squares(lambda b: (curve(x, *b) - y) / noise, start, loss="soft_l1").x

    fit = by_soft_l1 if is_robust else by_curve_fit
    compiled, called = (bootstrapped(f, (x, y, sigma), paired=True) for f in (fit, OneAtATime(fit)))
    errors = np.abs(compiled.bootstrap_distribution - called.bootstrap_distribution)
    assert np.all(errors <= 0.01 * called.standard_error[:, None]), seed
    return compiled.engine == "native"


@pytest.mark.parametrize("n_cases", [8, pytest.param(400, marks=pytest.mark.slow)])
def test_random_curves(n_cases):
    assert np.mean([is_compiled_and_agrees(seed) for seed in range(n_cases)]) > 0.8
