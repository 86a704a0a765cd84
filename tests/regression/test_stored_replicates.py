"""Contrasts and predictions combine a fit's stored replicates, and equal a refit's."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import quietly

import fastboot as fb
from fastboot._regression.coefficients import Coefficients
from fastboot._regression.glm import LikelihoodFitter

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"x": 1e4 + RNG.normal(size=60), "g": ["a"] * 28 + ["b"] * 28 + ["c"] * 4})
DATA["y"] = np.r_[RNG.random(56) < 0.4, 0, 1, 0, 1]  # resamples lack "c", or separate on it
NEW = pd.DataFrame({"x": [1e4, 1e4 + 1], "g": ["b", "c"]})


def answers(fit):
    results = fit.predict(NEW), fit.contrast([{"x": 2}, {"intercept": 1, "g[c]": 1}])
    return [np.c_[r.bootstrap_distribution, np.transpose(r.confidence_interval)] for r in results]


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
@pytest.mark.parametrize("scheme", [None, fb.Cluster(np.arange(60) // 2), fb.Bayesian()], ids=str)
def test_they_equal_refits_even_where_a_coefficient_is_infinite_or_undefined(family, scheme):
    with quietly():
        fit = fb.regression(DATA, "y", family=family, scheme=scheme, n_resamples=200, rng=0)
        from_stored = answers(pickle.loads(pickle.dumps(fit)))
        vars(fit)["_fitted"] = replace(fit._fitted, stored=None)
        for actual, expected in zip(from_stored, answers(fit), strict=True):
            assert_allclose(actual, expected, rtol=1e-7, atol=1e-9)


def test_regular_replicates_are_not_refitted(monkeypatch):
    fit = fb.regression(DATA[["x"]], DATA.y, n_resamples=99, rng=0)
    monkeypatch.delattr(Coefficients, "_refits")
    doubled = fit.contrast({"x": 2}).bootstrap_distribution
    assert_allclose(doubled, 2 * fit["x"].bootstrap_distribution)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_predictions_from_few_kinds_of_row_have_the_jackknife_of_refits(family, monkeypatch):
    x, y = np.repeat([0, 1, 2, 0, 1, 2], [19, 17, 12, 2, 3, 7]), np.repeat([0, 1], [48, 12])

    def limits():
        with quietly():
            return fb.regression(x, y, family=family, rng=0).predict([0, 2]).confidence_interval

    by_kind = limits()
    monkeypatch.setattr(LikelihoodFitter, "jackknife_shortcut", lambda fitter: None)
    assert_allclose(by_kind, limits(), rtol=1e-6)
