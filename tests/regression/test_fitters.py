"""Each fitter keeps the promises of `Fitter`, and nothing else needs to know its class."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from support import normal

import fastboot as fb
from fastboot._regression.families import FAMILIES
from fastboot._regression.fitter import FITTERS, Fitter, fit_model
from fastboot._regression.model import Model
from fastboot._regression.predictors import Predictors
from fastboot._regression.reading import read_model_data
from fastboot._schemes.draw import with_replacement

N = 80
RNG = np.random.default_rng(0)
X = normal(N, 2)
RESPONSES = {
    "gaussian": X[:, 0] + normal(N, seed=1),
    "binomial": RNG.random(N) < special.expit(X[:, 0]),
    "poisson": RNG.poisson(np.exp(1 + X[:, 0] / 2)),
}
DRAW = with_replacement((1, 2), 0, N)
MEMBERS = {name for name in [*vars(Fitter), *Fitter.__annotations__] if not name.startswith("_")}


def fitted(family):
    data = read_model_data(X, RESPONSES[family], ()).data
    predictors = Predictors.of(data.variables[0], intercept=True)
    return fit_model(Model(predictors, FAMILIES[family]), data)


@pytest.mark.parametrize("family", RESPONSES)
def test_the_linearized_fit_has_the_scores_and_information_of_the_model(family):
    fitter = fitted(family)
    fit, predictor = fitter.linearized, fitter.linear_predictor()
    scores = fit.root_weights * fit.residuals * fit.response_scale
    assert_allclose(scores, RESPONSES[family] - fitter.inverse_link(predictor), atol=1e-9)
    assert_allclose(fit.root_weights**2, FAMILIES[family].variance(predictor))


@pytest.mark.parametrize("family", RESPONSES)
def test_each_refit_solves_its_score_equations(family):
    fitter, design = fitted(family), np.column_stack([np.ones(N), X])
    predictors = fitter.refitted_predictors(DRAW)(range(3, 8))
    for counts, predictor in zip(DRAW.row_counts(np.arange(3, 8)), predictors, strict=True):
        residuals = RESPONSES[family] - fitter.inverse_link(predictor)
        assert_allclose((counts * residuals) @ design, 0, atol=1e-8)


def test_the_shortcuts_of_least_squares_equal_refitting():
    fitter, y = fitted("gaussian"), RESPONSES["gaussian"]
    without_each = DRAW.leaving_out(DRAW.deletions(None))
    coefficients = fitter.refits(without_each, lambda refitted: refitted.coefficients)(0, N)
    shifts = fitter.linearized.r_factor @ (fitter.coefficients[:, None] - coefficients)
    assert_allclose(fitter.jackknife_shortcut()(slice(N)), shifts, atol=1e-12)
    predictors = np.array(list(fitter.refitted_predictors(without_each)(range(N))))
    assert_allclose(fitter.leave_one_out_predictor(), np.diag(predictors))
    factors, columns = fitter.refitted_residuals(without_each)
    assert_allclose(factors(range(N)) @ columns, predictors - y, atol=1e-12)


def behind_the_protocol(fitter_class):
    """A new class of fitter, which has the members of `Fitter` and no others."""

    class Wrapper:
        is_linear = fitter_class.is_linear

        def __init__(self, model, data):
            fitter = fitter_class(model, data)
            vars(self).update({name: getattr(fitter, name) for name in MEMBERS})

    return Wrapper


@pytest.mark.parametrize(
    ("family", "model"), [("gaussian", fb.LeastSquares()), ("binomial", fb.Logistic())]
)
def test_the_protocol_is_all_that_the_procedures_use(family, model, monkeypatch):
    def answers():
        y = RESPONSES[family]
        fit = fb.regression(X, y, family=family, n_resamples=99, rng=0)
        comparison = fb.compare_models({"model": model}, X, y, n_resamples=20, rng=0)
        return [
            *fit.confidence_interval,
            fit.classical_standard_error,
            *fit.predict(X[:2]).confidence_interval,
            fit.joint_test(["x0", "x1"]).null_distribution,
            *comparison.errors.values(),
            comparison.aic,
        ]

    expected = np.concatenate(answers())
    monkeypatch.setitem(FITTERS, family, behind_the_protocol(FITTERS[family]))
    assert_array_equal(np.concatenate(answers()), expected)
