"""Reads the user's `loss`, in any of its spellings, as a `Loss` for one model."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastboot import stat
from fastboot._traits.losses import (
    LossFunction,
    ResponseMethod,
    as_metrics_take,
    is_score_of_classes,
    is_score_of_values,
    possible_methods,
)
from fastboot._typing import Array
from fastboot._validation import scorers
from fastboot._validation.learners import Learner
from fastboot._validation.losses import LOSSES, Loss, missing_method
from fastboot._validation.metric import Metric
from fastboot._validation.scorers import SklearnScorer

LossLike = str | Metric | SklearnScorer | LossFunction

_WHAT_IT_GIVES = {
    "predict": "labels",
    "predict_proba": "probabilities",
    "decision_function": "margins",
}


@dataclass
class Subject:
    """The model that a loss is to judge. It is fitted only if the loss depends on that."""

    y: Array
    classifies: bool
    make_learner: Callable[[], Learner]  # which predicts values

    @cached_property
    def classes(self) -> Array | None:
        return np.unique(self.y) if self.classifies else None

    @cached_property
    def methods(self) -> Sequence[ResponseMethod]:
        return self.make_learner().response_methods() if self.classifies else ["predict"]

    def fitted_values(self) -> Array:
        return self.make_learner().predictions()


def read_loss(given: LossLike, subject: Subject) -> Loss:
    """The loss that the user named or declared, or whose meaning is certain without that."""
    if isinstance(given, str):
        return _from_name(given, subject)
    if isinstance(given, Metric):
        return _from_metric(given, subject)
    if not callable(given):
        raise TypeError(
            f"`loss` must be a name, a function, an `fb.Metric` or a scorer, not {given!r:.80}."
        )
    function: Callable[..., object] = given
    if scorers.is_scorer(function):
        return _from_scorer(function, scorers.name_of_scorer(function), subject, is_score=True)
    return _from_function(function, subject)


def _from_name(given: str, subject: Subject) -> Loss:
    name = given.replace(" ", "").lower()
    if name in LOSSES:
        return LOSSES[name]
    scorer = scorers.scorer_named(name)
    if scorer is None:
        raise ValueError(
            f"`loss` must be one of {', '.join(map(repr, LOSSES))}, or with scikit-learn one of "
            f"`sklearn.metrics.get_scorer_names()`, not {given!r}."
        )
    return _from_scorer(scorer, name, subject, is_score=True)


def _from_scorer(scorer: SklearnScorer, name: str, subject: Subject, is_score: bool) -> Loss:
    method = scorers.method_asked_for(scorer, subject.methods, subject.classes)
    if method is None:
        raise missing_method(f"The scorer {scorer!r}", subject.methods)
    function = scorers.on_predictions(scorer, method, subject.classes)
    return _as_loss(name, function, method, is_score, subject)


def _from_function(function: LossFunction, subject: Subject) -> Loss:
    """A bare function, which is refused if it could be meant for several kinds of prediction."""
    _check_signature(function)
    declaration = scorers.declaration_of(function)
    method: ResponseMethod = "predict"
    if subject.classifies and function is stat.auc:
        method = "decision_function" if "predict_proba" not in subject.methods else "predict_proba"
    elif subject.classifies and declaration is None and len(subject.methods) > 1:
        method = _only_possible_method(function, subject)
    elif subject.classifies and declaration is not None and method not in declaration.methods:
        # As a scorer it gets the probabilities of its own `pos_label`, whichever class that is.
        scorer = scorers.scorer_of_metric(function, declaration)
        return _from_scorer(scorer, _name_of(function), subject, declaration.is_score)
    return _from_metric(Metric(function, response_method=method), subject)


def _check_signature(function: LossFunction) -> None:
    try:
        inspect.signature(function).bind("y", "predicted")
    except ValueError:  # some built-in functions have no signature
        return
    except TypeError:
        raise TypeError(
            "A function as `loss` must take `(y, predicted)`. It does not get the model or `X`; "
            "of scorers, only those from `make_scorer` and `get_scorer` are accepted."
        ) from None


def _only_possible_method(function: LossFunction, subject: Subject) -> ResponseMethod:
    possible = possible_methods(function, subject.y, subject.methods)
    if len(possible) == 1:
        return possible[0]
    if possible:
        kinds = " or ".join(_WHAT_IT_GIVES[method] for method in possible)
        problem = f"could take a classifier's {kinds}, which give different results"
    else:
        problem = "failed in trials with a classifier's labels and with its probabilities"
    spellings = "".join(
        f"\n    loss=fb.Metric(function, response_method={method!r})  # {_WHAT_IT_GIVES[method]}"
        for method in subject.methods
    )
    raise ValueError(
        f"This `loss` {problem}. Declare what it takes:{spellings}\n"
        "scikit-learn's `make_scorer(function, response_method=..., greater_is_better=...)` also "
        "declares that."
    )


def _from_metric(metric: Metric, subject: Subject) -> Loss:
    function, method = metric.function, metric.response_method
    if method != "predict" and method not in subject.methods:
        raise missing_method(f"A loss of `{method}`", subject.methods)

    def of_probabilities(y: Array, table: Array) -> Array | float:
        return function(y, as_metrics_take(table))

    of_response = of_probabilities if method == "predict_proba" else function
    return _as_loss(_name_of(function), of_response, method, _is_score(metric, subject), subject)


def _is_score(metric: Metric, subject: Subject) -> bool:
    """Whether higher is better: as declared, or else as trials show."""
    if metric.greater_is_better is not None:
        return metric.greater_is_better
    if declaration := scorers.declaration_of(metric.function):
        return declaration.is_score
    if subject.classifies:
        is_score = is_score_of_classes(metric.function, subject.y, metric.response_method)
    else:
        is_score = is_score_of_values(metric.function, subject.y, subject.fitted_values)
    if is_score is None:
        raise ValueError(
            "Trials do not show whether a higher value of this `loss` is better or worse: it "
            "failed, or did not change. Declare that, as in `fb.Metric(function, "
            f"response_method={metric.response_method!r}, greater_is_better=False)` for a loss."
        )
    return is_score


def _name_of(function: LossFunction) -> str:
    name = getattr(function, "__name__", "")
    return name if name.isidentifier() else "custom"


def _as_loss(
    name: str, function: LossFunction, method: ResponseMethod, is_score: bool, subject: Subject
) -> Loss:
    """Wrap a function of `y` and of what `method` returns, so that lower is better."""
    sign = -1 if is_score else 1

    def on_copies(y: Array, predicted: Array) -> Array | float:
        value = function(y.copy(), predicted.copy())  # it may change its arguments
        return np.multiply(sign, value, dtype=np.float64)

    if method == "predict":
        return Loss(name, on_copies, "values", sign=sign)
    n_classes = len(np.unique(subject.y))

    def nan_if_a_class_is_absent(y: Array, predicted: Array) -> Array | float:
        try:
            return on_copies(y, predicted)
        except ValueError:
            if len(np.unique(y)) < n_classes:
                return np.nan
            raise

    return Loss(name, nan_if_a_class_is_absent, method, sign=sign)
