"""Every spelling of a loss, against scikit-learn on the same splits."""

import pickle
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.ensemble import StackingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor, Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_predict, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC
from support import quietly

import fastboot as fb
from fastboot._validation.scorers import declaration_of

N = 60
_rng = np.random.default_rng(0)
X = _rng.normal(size=(N, 3))
VALUES = 10 + X[:, 0] + _rng.normal(size=N)
COUNTS = _rng.poisson(np.exp(0.5 * X[:, 0]))
BINARY = (VALUES > 10) * 1
TEXT = np.where(BINARY, "yes", "no")
THREE = np.argsort(np.argsort(VALUES)) // 20
FOLDS = np.arange(N) % 3
LOGISTIC = LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-12)


@pytest.fixture
def few_pairings(monkeypatch):
    """For tests that need no accurate no-information rate, which takes 200 calls of a loss."""
    monkeypatch.setattr("fastboot._validation.losses._PAIRINGS", 10)


def by_folds(model, y, loss):
    return fb.prediction_error(model, X, y, loss=loss, method="k-fold", folds=FOLDS)


def by_sklearn(model, y, scoring):
    folds = PredefinedSplit(FOLDS)
    return cross_val_score(model, X, y, scoring=scoring, cv=folds, error_score="raise").mean()


def squared(y, p):
    return (y - p) ** 2


# The scorers of samples need several labels for each row.
NAMES = [name for name in metrics.get_scorer_names() if not name.endswith("_samples")]

# By default, one or two for each kind of prediction and each sign.
QUICK_NAMES = """
    accuracy adjusted_rand_score average_precision f1_macro neg_brier_score neg_log_loss
    neg_mean_poisson_deviance neg_mean_squared_error r2 roc_auc roc_auc_ovr top_k_accuracy
"""


@pytest.mark.parametrize(
    "name",
    [n if n in QUICK_NAMES.split() else pytest.param(n, marks=pytest.mark.slow) for n in NAMES],
)
def test_every_named_scorer(name):
    is_of_values = name.endswith(("error", "error_score", "deviance", "variance", "r2"))
    native, model, y = fb.Logistic(), LOGISTIC, BINARY
    if is_of_values:
        native, model, y = fb.LeastSquares(), LinearRegression(), VALUES
    with quietly():
        expected = by_sklearn(model, y, name)
        results = by_folds(native, y, name), by_folds(model, y, metrics.get_scorer(name))
    for result in results:
        assert (result.loss, result.error) == (name, pytest.approx(expected, rel=1e-6))


@pytest.mark.parametrize("name", NAMES)
def test_a_bare_metric_is_read_as_its_scorer_declares(name):
    scorer = metrics.get_scorer(name)
    declaration = declaration_of(scorer._score_func)
    if not name.endswith("likelihood_ratio"):  # their functions are not public
        assert declaration.is_score == (scorer._sign > 0)
        assert set(np.ravel(scorer._response_method)) <= set(declaration.methods)


OF_FIRST_CLASS = partial(metrics.make_scorer, metrics.average_precision_score, pos_label="no")


@pytest.mark.parametrize(
    ("model", "y", "scorer"),
    [
        (LOGISTIC, TEXT, OF_FIRST_CLASS(response_method="predict_proba")),
        (LOGISTIC, TEXT, OF_FIRST_CLASS(response_method="decision_function")),
        (LOGISTIC, BINARY + 1, "average_precision"),
        (LOGISTIC, THREE, "roc_auc_ovr"),
        (LOGISTIC, THREE, "top_k_accuracy"),
        (LinearSVC(), TEXT, "roc_auc"),
        (KNeighborsClassifier(), TEXT, "roc_auc"),
        (StackingClassifier([("a", LOGISTIC)], cv=2), TEXT, "neg_log_loss"),
    ],
)
def test_a_scorer_picks_its_method_and_its_positive_class(model, y, scorer):
    assert by_folds(model, y, scorer).error == pytest.approx(by_sklearn(model, y, scorer))


@pytest.mark.parametrize("name", ["roc_auc", "neg_log_loss", "accuracy"])
@pytest.mark.usefixtures("few_pairings")
def test_the_bootstrap_of_a_scorer_against_a_plain_loop(name):
    score, model = metrics.get_scorer(name), KNeighborsClassifier(3)
    model = LOGISTIC if name == "neg_log_loss" else model
    result = fb.prediction_error(model, X, TEXT, loss=name, n_resamples=8, rng=1)
    optimism, held_out = [], []
    for rows in fb.indices(N, 8, rng=1):
        fit, rest = clone(model).fit(X[rows], TEXT[rows]), np.setdiff1d(np.arange(N), rows)
        optimism.append(score(fit, X[rows], TEXT[rows]) - score(fit, X, TEXT))
        held_out.append(score(fit, X[rest], TEXT[rest]))
    apparent, out_of_bag = score(clone(model).fit(X, TEXT), X, TEXT), np.mean(held_out)
    assert result.errors["optimism"] == pytest.approx(apparent - np.mean(optimism))
    assert result.errors["out-of-bag"] == pytest.approx(out_of_bag)
    overfit = (apparent - out_of_bag) / (apparent - result.no_information)
    assert 0 < overfit < 1
    weight = 0.632 / (1 - 0.368 * overfit)
    assert result.error == pytest.approx((1 - weight) * apparent + weight * out_of_bag)


@pytest.mark.usefixtures("few_pairings")
def test_declarations_in_a_list_and_in_a_dict():
    negated = metrics.make_scorer(squared, response_method="predict_proba", greater_is_better=False)
    losses = {
        "labels": fb.Metric(squared, response_method="predict"),
        "chances": fb.Metric(squared, response_method="predict_proba"),
        "negated": negated,
    }
    run = partial(fb.prediction_error, fb.Logistic(), X, BINARY, n_resamples=20, rng=1)
    wrong, brier = run(loss=["0/1", "brier"]).error.values()
    expected = {"labels": wrong, "chances": brier, "negated": -brier}
    assert run(loss=losses, workers=2).error == pytest.approx(expected)
    assert list(run(loss=[negated, "f1"]).error) == ["neg_squared", "f1"]


@pytest.mark.parametrize("model", [fb.Logistic(), LOGISTIC, KNeighborsClassifier(1), LinearSVC()])
@pytest.mark.parametrize(
    "loss",
    [
        squared,
        lambda y, prob: (y - prob) ** 2,
        lambda y, p: metrics.log_loss(y, p),
        lambda y, p: 1 - metrics.roc_auc_score(y, p),
        lambda y, p: (p > 0.999) & (y == 0),
        lambda y, p: (p > 0.6) & (p < 0.7),
        lambda y, p: p[y == 1].mean() / p[y == 0].mean(),
    ],
)
def test_a_function_of_either_labels_or_probabilities_is_refused(model, loss):
    with pytest.raises(ValueError, match=r"(?s)labels or .*fb\.Metric.*make_scorer"):
        by_folds(model, BINARY, loss)


def test_a_function_of_either_probabilities_or_margins_is_refused():
    with pytest.raises(ValueError, match="probabilities or margins"):
        by_folds(LOGISTIC, TEXT, lambda y, p: metrics.hinge_loss(y, p))


@pytest.mark.parametrize("model", [fb.Logistic(), LOGISTIC])
@pytest.mark.parametrize(
    ("y", "loss", "method"),
    [
        (BINARY, metrics.log_loss, "predict_proba"),
        (BINARY, metrics.roc_auc_score, "predict_proba"),
        (BINARY, fb.stat.auc, "predict_proba"),
        (BINARY, metrics.hinge_loss, "decision_function"),
        (BINARY, partial(metrics.fbeta_score, beta=2), "predict"),
        (BINARY, lambda y, p: -np.log(np.where(y, p, 1 - p)), "predict_proba"),
        (BINARY, lambda y, p: metrics.zero_one_loss(y, p), "predict"),
        (BINARY, lambda y, prob: np.log(np.e) * (y != prob), "predict"),
        (TEXT, lambda y, p: ((y == "yes") - p) ** 2, "predict_proba"),
        (TEXT, lambda y, p: 1 - metrics.roc_auc_score(y, p), "predict_proba"),
    ],
)
def test_a_function_that_can_mean_only_one_thing(model, y, loss, method):
    predicted = cross_val_predict(LOGISTIC, X, y, cv=PredefinedSplit(FOLDS), method=method)
    predicted = predicted[:, 1] if method == "predict_proba" else predicted
    expected = np.mean([loss(y[k::3], predicted[k::3]) for k in range(3)])
    assert by_folds(model, y, loss).error == pytest.approx(expected, rel=1e-6)


def test_a_bare_metric_gets_the_probabilities_of_its_own_positive_class():
    of_no = partial(metrics.brier_score_loss, pos_label="no")
    brier = by_folds(LOGISTIC, TEXT, "brier").error
    assert by_folds(LOGISTIC, TEXT, of_no).error == pytest.approx(brier)


class Threshold(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        return self

    def predict(self, X):
        return (X[:, 0] > 0) * 1


def test_a_model_that_has_only_labels_takes_a_bare_function():
    expected = np.mean((X[:, 0] > 0) != BINARY)
    assert by_folds(Threshold(), BINARY, squared).error == pytest.approx(expected)


@pytest.mark.parametrize(
    ("model", "loss"),
    [
        (LinearSVC(), "brier"),
        (LinearSVC(), "neg_log_loss"),
        (LinearSVC(), metrics.log_loss),
        (LinearSVC(), lambda y, p: -np.log(np.where(y, p, 1 - p))),
        (Threshold(), "auc"),
        (KNeighborsClassifier(), metrics.hinge_loss),
        (fb.LeastSquares(), "roc_auc"),
        (Ridge(), fb.Metric(squared, response_method="predict_proba")),
    ],
)
def test_a_model_that_lacks_what_the_loss_needs(model, loss):
    with pytest.raises(ValueError, match="this model does not make: it has only `predict`"):
        by_folds(model, BINARY, loss)


def test_a_fit_that_lacks_a_class_has_no_margins():
    y = np.where(np.arange(N) == 0, 2, BINARY)
    hinge = partial(metrics.hinge_loss, labels=[0, 1, 2])
    with pytest.warns(RuntimeWarning, match="1 of 3 fits"):
        assert np.isfinite(by_folds(LinearSVC(), y, hinge).error)


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (lambda model, X, y: model.score(X, y), r"must take `\(y, predicted\)`"),
        ("roc_uac", "get_scorer_names"),
        ({}, "must be a name"),
        (lambda y, p: p[:, 5], "failed in trials"),
        (fb.Metric(lambda y, p: 0.0, response_method="predict"), "greater_is_better"),
    ],
)
def test_refusals(loss, message):
    with pytest.raises((TypeError, ValueError), match=message):
        by_folds(LOGISTIC, BINARY, loss)


def test_a_metric_checks_its_arguments():
    with pytest.raises(ValueError, match="`response_method` must be one of"):
        fb.Metric(squared, response_method="probabilities")
    with pytest.raises(TypeError, match="must be callable"):
        fb.Metric("brier", response_method="predict_proba")


def test_declaring_needs_no_scikit_learn():
    program = """if True:
        import sys
        sys.modules["sklearn"] = None
        import numpy as np, fastboot as fb
        x, noise = np.random.default_rng(0).logistic(size=(2, 60))
        brier = fb.Metric(lambda y, p: (y - p) ** 2, response_method="predict_proba")
        losses = [brier, "brier", np.not_equal, "0/1"]
        errors = fb.prediction_error(fb.Logistic(), x, x > noise, loss=losses, rng=1).error
        assert np.allclose(list(errors.values())[::2], list(errors.values())[1::2])
        try:
            fb.prediction_error(fb.Logistic(), x, x > noise, loss="roc_auc")
        except ValueError as error:
            print(error)
    """
    assert "with scikit-learn" in subprocess.check_output(
        [sys.executable, "-c", program], text=True
    )


# Which way is better


def higher_is_better(loss, y, model=None):
    models = {"only": model or fb.LeastSquares()}
    with quietly():
        result = fb.compare_models(models, X, y, loss=loss, n_resamples=2, folds=2, rng=0)
    return "Higher is better." in str(result)


@pytest.mark.parametrize(
    "score",
    [
        metrics.roc_auc_score,
        lambda y, p: 1.0 * (y == p),
        lambda y, p: metrics.f1_score(y, p, pos_label="yes"),
    ],
)
@pytest.mark.usefixtures("few_pairings")
def test_a_score_is_not_taken_for_a_loss(score):
    """Only .632+ can tell, with a model that overfits."""
    run = partial(
        fb.prediction_error, KNeighborsClassifier(1), X[:, 1:], TEXT, n_resamples=5, rng=0
    )
    assert run(loss=score).error == pytest.approx(1 - run(loss=lambda y, p: 1 - score(y, p)).error)


def d2_of_counts(y, p):
    return metrics.d2_tweedie_score(y, p, power=1)


def fussy_d2(y, p):
    if p.min() < 0.01:
        raise ValueError("too small")
    return d2_of_counts(y, p)


@pytest.mark.parametrize(
    "score", [partial(metrics.d2_tweedie_score, power=1), d2_of_counts, fussy_d2]
)
def test_a_score_that_refuses_predictions_of_zero_is_still_a_score(score):
    assert higher_is_better(score, COUNTS, PoissonRegressor(alpha=0.01))


@pytest.mark.parametrize("seed", range(12))
def test_logarithmic_and_signed_errors_stay_losses(seed):
    y = np.random.default_rng(seed).lognormal(size=N)
    errors = [lambda y, p: np.log(y / p) ** 2, lambda y, p: p - y, lambda y, p: (y - p) / y]
    mean_only = fb.LeastSquares(columns=[])
    assert not any(higher_is_better(error, y, mean_only) for error in errors)


@pytest.mark.parametrize(
    "score",
    [
        lambda y, p: -abs(y - p) * np.arange(N),
        lambda y, p: np.corrcoef(y, p)[0, 1],
        lambda y, p: -abs(y.mean() - p.mean()),
        np.minimum,
        fb.Metric(lambda y, p: p - y, response_method="predict", greater_is_better=True),
    ],
)
def test_scores_of_a_regression(score):
    assert higher_is_better(score, VALUES)


def test_an_error_in_a_loss_of_a_regression_is_shown():
    with pytest.raises(ZeroDivisionError):
        by_folds(fb.LeastSquares(), VALUES, lambda y, p: 1 // 0)


MODELS = {"noise": fb.Logistic(columns=[1]), "signal": fb.Logistic(columns=[0])}


@pytest.mark.parametrize("method", ["k-fold", "optimism", ".632+"])
@pytest.mark.parametrize(
    ("score", "loss"),
    [("auc", "1-auc"), (lambda y, p: y == p, "0/1")],
    ids=["of sets", "by row"],
)
@pytest.mark.usefixtures("few_pairings")
def test_a_comparison_by_a_score_mirrors_that_by_its_loss(score, loss, method):
    scheme = fb.Stratified(BINARY)  # so that every fold has an AUC
    run = partial(fb.compare_models, MODELS, X, BINARY, method=method, scheme=scheme, rng=0)
    by_score, by_loss = pickle.loads(pickle.dumps(run(loss=score))), run(loss=loss)
    assert by_score.best == by_loss.best == "signal"
    assert by_score.error == pytest.approx(1 - by_loss.error)
    assert by_score.apparent == pytest.approx(1 - by_loss.apparent)
    assert by_score.difference == pytest.approx(-by_loss.difference)
    low, high = by_loss.confidence_interval
    np.testing.assert_allclose(by_score.confidence_interval, [-high, -low], atol=1e-12)
    assert "Higher is better." in str(by_score)
    assert "Lower is better." in str(by_loss)


@pytest.mark.parametrize("name", ["roc_auc", "accuracy"])
@pytest.mark.usefixtures("few_pairings")
def test_a_comparison_by_a_scorer_gives_each_model_its_own_method(name):
    models = {"margins": LinearSVC(), "chances": KNeighborsClassifier(1)}
    result = fb.compare_models(
        models, X, TEXT, loss=name, method="k-fold", folds=FOLDS, n_resamples=4, rng=0
    )
    expected = {key: by_sklearn(model, TEXT, name) for key, model in models.items()}
    assert result.error == pytest.approx(list(expected.values()))
    assert result.best == max(expected, key=expected.get)


def test_the_calibration_slope_does_not_rank_models():
    with pytest.raises(ValueError, match="best at 1"):
        fb.compare_models(MODELS, X, BINARY, loss="slope")
