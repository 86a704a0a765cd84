"""What scikit-learn's scorers and metrics declare, and a way to call a scorer on predictions."""

import importlib.util
import re
import sys
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, NamedTuple

from fastboot._traits.losses import LossFunction, ResponseMethod
from fastboot._typing import Array

SklearnScorer = Callable[[Any, Any, Any], Any]  # of a fitted model, `X` and `y`; higher is better

# The functions of `sklearn.metrics`, by the methods whose predictions they take, in order of
# preference.
_METRICS: dict[tuple[ResponseMethod, ...], str] = {
    ("predict",): """
        accuracy_score balanced_accuracy_score cohen_kappa_score f1_score fbeta_score hamming_loss
        jaccard_score matthews_corrcoef precision_score recall_score zero_one_loss

        adjusted_mutual_info_score adjusted_rand_score completeness_score fowlkes_mallows_score
        homogeneity_score mutual_info_score normalized_mutual_info_score rand_score v_measure_score

        d2_absolute_error_score d2_pinball_score d2_tweedie_score explained_variance_score max_error
        mean_absolute_error mean_absolute_percentage_error mean_gamma_deviance mean_pinball_loss
        mean_poisson_deviance mean_squared_error mean_squared_log_error mean_tweedie_deviance
        median_absolute_error r2_score root_mean_squared_error root_mean_squared_log_error
    """,
    ("predict_proba",): "brier_score_loss d2_brier_score d2_log_loss_score log_loss",
    ("predict_proba", "decision_function"): """
        average_precision_score roc_auc_score top_k_accuracy_score
    """,
    ("decision_function",): "hinge_loss",
}
_ENDINGS_OF_LOSSES = ("_loss", "_error", "_deviance")  # scikit-learn's convention for their names


class Declaration(NamedTuple):
    """What one of scikit-learn's metrics takes, and which way is better."""

    methods: tuple[ResponseMethod, ...]
    is_score: bool


def declaration_of(function: object) -> Declaration | None:
    """That of one of scikit-learn's own metrics, even with options set by `partial`; else None."""
    if isinstance(function, partial) and not function.args:
        function = function.func
    name = getattr(function, "__name__", "")
    if getattr(sys.modules.get("sklearn.metrics"), name, None) is function:
        for methods, names in _METRICS.items():
            if name in names.split():
                return Declaration(methods, is_score=not name.endswith(_ENDINGS_OF_LOSSES))
    return None


def is_scorer(value: object) -> bool:
    """Whether it comes from `make_scorer` or `get_scorer`."""
    metrics = sys.modules.get("sklearn.metrics")
    return metrics is not None and isinstance(value, type(metrics.get_scorer("accuracy")))


def scorer_named(name: str) -> SklearnScorer | None:
    """scikit-learn's scorer of this name; None if it has none, or is not installed."""
    if importlib.util.find_spec("sklearn") is None:
        return None
    from sklearn.metrics import get_scorer, get_scorer_names

    return get_scorer(name) if name in get_scorer_names() else None


def scorer_of_metric(metric: LossFunction, declaration: Declaration) -> SklearnScorer:
    """A scorer that gives the metric's own value, and so keeps its sign even if it is a loss."""
    from sklearn.metrics import make_scorer

    return make_scorer(metric, response_method=declaration.methods)


def name_of_scorer(scorer: SklearnScorer) -> str:
    """A name to print: scikit-learn's, or its function's with "neg_" if the scorer negates that."""
    from sklearn.metrics import get_scorer, get_scorer_names

    text = repr(scorer)
    for name in get_scorer_names():
        if repr(get_scorer(name)) == text:
            return name
    function = re.match(r"make_scorer\((\w+)[,)]", text)
    prefix = "neg_" if "greater_is_better=False" in text else ""
    return prefix + (function[1] if function else "custom")


def method_asked_for(
    scorer: SklearnScorer, offered: Collection[ResponseMethod], classes: Array | None
) -> ResponseMethod | None:
    """The one of a model's methods that the scorer calls; None if it can use none of them."""
    try:
        scorer(_Probe(offered, classes), None, None)
    except _Asked as asked:
        return asked.method
    except AttributeError:
        pass
    return None


def on_predictions(
    scorer: SklearnScorer, method: ResponseMethod, classes: Array | None
) -> LossFunction:
    """The scorer as a function of the outcomes and of what a model's `method` returned."""
    model = _StandIn([method], classes)
    return lambda y, predicted: scorer(model, predicted, y)


class _StandIn:
    """Takes a fitted model's place before a scorer. It is passed predictions as `X`.

    The scorer then picks the positive class and calls its metric, just as it would for the model.
    `classes` is None for a regression.
    """

    def __init__(self, methods: Collection[ResponseMethod], classes: Array | None) -> None:
        self.classes_ = classes
        self._estimator_type = "regressor" if classes is None else "classifier"  # before 1.6
        for method in methods:
            respond = partial(self._respond, method)
            vars(respond)["__name__"] = method  # by which the scorer knows what it has got
            setattr(self, method, respond)

    def _respond(self, method: ResponseMethod, predictions: Array) -> Array:
        return predictions

    def __sklearn_tags__(self) -> object:
        from sklearn.dummy import DummyClassifier, DummyRegressor

        return (DummyRegressor() if self.classes_ is None else DummyClassifier()).__sklearn_tags__()


class _Asked(Exception):
    """Stops a scorer once it has shown which method it calls, before its metric runs."""

    def __init__(self, method: ResponseMethod) -> None:
        self.method = method


class _Probe(_StandIn):
    def _respond(self, method: ResponseMethod, predictions: Array) -> Array:
        raise _Asked(method)
