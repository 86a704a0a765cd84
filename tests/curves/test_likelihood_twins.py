"""The distributions of scipy.stats in a likelihood, and fits that depend on their start."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from random_curves import random_case
from scipy import stats
from scipy.optimize import curve_fit, minimize
from support import OneAtATime
from test_optimize_twins import FRAME, assert_matches_library, bootstrapped

SHAPES = {"beta": (2, 3), "expon": (), "gamma": (2.5,), "gumbel_r": (), "lognorm": (0.7,)}
SHAPES |= {"norm": (), "t": (4,), "weibull_min": (1.5,)}
METHODS = [(name, "logpdf") for name in SHAPES] + [("gamma", "pdf")]
METHODS += [(name, "logsf") for name in ("expon", "lognorm", "norm", "weibull_min")]


@pytest.mark.parametrize(("name", "method"), METHODS)
def test_formulas_match_scipy(name, method):
    law, shapes = getattr(stats, name), SHAPES[name]
    by_method = {
        "logpdf": lambda x, scale: law.logpdf(x, *shapes, -1, scale=scale),
        "logsf": lambda x, scale: law.logsf(x, *shapes, loc=-1, scale=scale),
        "pdf": lambda x, scale: law.pdf(x, *shapes, -1, scale),
    }

    def total(d):
        return by_method[method](d.life, 6 * d.life.mean()).sum()

    compiled, called = bootstrapped(total), bootstrapped(OneAtATime(total))
    assert compiled.engine == "native"
    assert_allclose(compiled.bootstrap_distribution, called.bootstrap_distribution, rtol=1e-10)


def test_a_value_outside_the_support_is_scipys():
    frame = FRAME.assign(life=FRAME.life + 1 - FRAME.life.min())
    origin = 0.98 / frame.life.mean()

    def total(d):
        return stats.expon.logpdf(d.life, origin * d.life.mean()).sum()

    compiled, called = bootstrapped(total, frame), bootstrapped(OneAtATime(total), frame)
    assert compiled.engine == "native"
    assert np.isneginf(called.bootstrap_distribution).any()
    assert_allclose(compiled.bootstrap_distribution, called.bootstrap_distribution, rtol=1e-10)


def censored_lognormal(d):
    deaths, survivals = d.life[d.died].values, d.life[~d.died].values

    def minus_log_likelihood(b):
        sd, median = np.exp(b)
        of_deaths = stats.lognorm.logpdf(deaths, sd, scale=median)
        return -of_deaths.sum() - stats.lognorm.logsf(survivals, sd, scale=median).sum()

    return minimize(minus_log_likelihood, [0, 1]).x


FITS = {
    "censored": censored_lognormal,
    "regression": lambda d: (
        minimize(
            lambda b: (
                -stats.norm.logpdf(d.gain.values, b[0] * d.age.values ** b[1], np.exp(b[2])).sum()
            ),
            [2, 1, 0],
        ).x
    ),
    "logistic": lambda d: (
        minimize(
            lambda b: np.logaddexp(
                0, (1 - 2 * d.cured.values) * (b[0] + b[1] * d.age.values)
            ).sum(),
            [0, 0],
        ).x
    ),
    "gamma": lambda d: stats.gamma.fit(d.life, floc=0)[0],
    "normal": lambda d: stats.norm.fit(d.gain[d.arm == 1]),
    "weibull": lambda d: stats.weibull_min.fit(d.life, floc=0)[::2],
    "beta": lambda d: stats.beta.fit(d.age / 4, floc=0, fscale=1)[:2],
}


@pytest.mark.parametrize("n_resamples", [8, pytest.param(30, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", FITS)
def test_replicates_match_the_library(name, n_resamples):
    assert_matches_library(FITS[name], n_resamples=n_resamples)


def test_a_fit_at_the_edge_of_the_support_is_called():
    assert bootstrapped(lambda d: stats.expon.fit(d.life)).engine == "python"


def test_a_start_from_which_the_library_finds_either_sign_is_called():
    """The data and the check's first two resamples all give the same sign."""
    curve, x, y, sigma, start, _ = random_case(85, start_error=1, decades=2)

    def width(x, y, sigma):
        return curve_fit(curve, x, y, start, sigma, maxfev=10**5)[0][2]

    result = bootstrapped(width, (x, y, sigma), paired=True, n_resamples=100)
    assert "does not always end at the optimum nearest the data's" in str(result)
    assert result.bootstrap_distribution.min() < 0 < result.bootstrap_distribution.max()
    # What the sign does not change is still compiled.
    assert_matches_library(lambda *data: abs(width(*data)), (x, y, sigma), paired=True)
