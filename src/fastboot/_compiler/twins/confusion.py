"""scikit-learn's metrics of predicted classes, from the sums of a confusion matrix."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from fastboot._compiler.constants import real_value
from fastboot._compiler.drawn import require_same_rows
from fastboot._compiler.fixed_arrays import FixedArray, any_entry, as_fixed
from fastboot._compiler.grouping import Groups
from fastboot._compiler.numbers import Number
from fastboot._compiler.symbolic import operate, refuse
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.twins import arrays
from fastboot._compiler.twins.reductions import as_floats, as_rows
from fastboot._compiler.twins.scores import as_score, one_line, weights_of
from fastboot._statistics.keyed import regrouped
from fastboot._typing import Array

_MOST_CELLS = 1 << 16  # of a confusion matrix


def _ratio(top: Any, bottom: Any, zero_division: Any = 0) -> Any:
    fallback = np.float64(0 if zero_division == "warn" else zero_division)
    return arrays.select(bottom > 0, top / bottom, fallback)


class Confusion:
    """The counts of each pair of an actual and a predicted class."""

    def __init__(
        self, y_true: Any, y_pred: Any, sample_weight: Any = None, labels: Any = None
    ) -> None:
        truth, guess = one_line(y_true), one_line(y_pred)
        require_same_rows([truth, guess])
        current_trace().require_no_lanes()
        inside = np.ones(truth._n_rows, dtype=bool) if truth._where is None else truth._where
        both = np.concatenate([truth._values[inside], guess._values[inside]])
        classes, codes = np.unique(both, return_inverse=True)
        pairs, own = np.unique(codes.reshape(2, -1).T @ [len(classes), 1], return_inverse=True)
        cells = np.full(truth._n_rows, -1)
        cells[inside] = own
        self.groups, self.is_listed = Groups(truth, cells, len(pairs)), labels is not None
        self.classes = (
            classes.tolist() if labels is None else np.asarray(real_value(labels)).tolist()
        )
        places = {label: i for i, label in enumerate(self.classes)}
        self.actual, self.predicted = np.array([places.get(e, -1) for e in classes.tolist()])[
            list(np.divmod(pairs, len(classes)))
        ]
        self.cells = self.groups.sums(weights_of(self.groups, sample_weight))[0]

    def by(self, keys: Array, count: int | None = None) -> FixedArray:
        count = count or len(self.classes)
        node = regrouped(self.cells._node, keys, count)
        node.is_exact = self.cells._scalar_type is np.int64
        return FixedArray(node, (count,), self.cells._scalar_type)

    def margins(self) -> tuple[FixedArray, FixedArray, FixedArray]:
        """The hits, the actual and the predicted members of each class."""
        hits = np.where(self.actual == self.predicted, self.actual, -1)
        return self.by(hits), self.by(self.actual), self.by(self.predicted)

    def lacking(self) -> Any:
        """When the real one would have fewer classes."""
        if self.is_listed:
            return None
        return any_entry(self.by(self.actual)._node + self.by(self.predicted)._node == 0, 1)

    def matrix(self) -> FixedArray:
        k = len(self.classes)
        keys = np.where(
            np.minimum(self.actual, self.predicted) < 0, -1, self.actual * k + self.predicted
        )
        if not (k * k <= _MOST_CELLS):
            refuse("has too many classes")
        cells = self.by(keys, k * k).reshape(k, k)
        current_trace().add_hazard(
            self.by(self.actual).sum()._node == 0, "a resample has none of the `labels`"
        )
        return FixedArray(cells._node, cells._shape, cells._scalar_type, lacks_entry=self.lacking())


def confusion_matrix(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    sample_weight: Any = None,
    normalize: Any = None,
) -> FixedArray:
    matrix = Confusion(y_true, y_pred, sample_weight, labels).matrix()
    if normalize is None:
        return matrix
    axis = {"true": 1, "pred": 0, "all": None}[normalize]
    return _ratio(matrix, matrix.sum() if axis is None else matrix.sum(axis, keepdims=True))


def _share_of_hits(of_hits: float, of_actual: float, of_predicted: float) -> Callable[..., Any]:
    """A class's hits, over a weighted sum of those and its actual and predicted members."""

    def twin(
        y_true: Any,
        y_pred: Any,
        *,
        labels: Any = None,
        pos_label: Any = 1,
        average: Any = "binary",
        sample_weight: Any = None,
        zero_division: Any = "warn",
    ) -> Any:
        if average == "binary":
            truth, guess = as_rows(y_true) == pos_label, as_rows(y_pred) == pos_label
            weights = 1.0 if sample_weight is None else as_floats(sample_weight)
            hits, actual, predicted = ((e * weights).sum() for e in (truth & guess, truth, guess))
        else:
            confusion = Confusion(y_true, y_pred, sample_weight, labels)
            hits, actual, predicted = confusion.margins()
        if average == "micro":
            hits, actual, predicted = hits.sum(), actual.sum(), predicted.sum()
        scores = _ratio(
            hits, of_hits * hits + of_actual * actual + of_predicted * predicted, zero_division
        )
        if average in ("binary", "micro"):
            return as_score(scores, y_true)
        counted = (actual + predicted > 0) | confusion.is_listed
        if average is None:
            node = arrays.select(counted, scores, np.nan)._node
            return as_score(
                FixedArray(node, scores._shape, lacks_entry=confusion.lacking()), y_true
            )
        weights = {"macro": counted * 1.0, "weighted": actual * 1.0}[average] * ~operate(
            np.isnan, scores
        )
        current_trace().add_hazard(weights.sum()._node == 0, "a resample has none of the `labels`")
        return as_score(
            arrays.select(weights > 0, scores * weights, 0.0).sum() / weights.sum(), y_true
        )

    return twin


def fbeta_score(y_true: Any, y_pred: Any, *, beta: float, **options: Any) -> Any:
    return _share_of_hits(0, beta**2 / (1 + beta**2), 1 / (1 + beta**2))(y_true, y_pred, **options)


precision_score, recall_score = _share_of_hits(0, 0, 1), _share_of_hits(0, 1, 0)


def precision_recall_fscore_support(
    y_true: Any, y_pred: Any, *, beta: float = 1.0, average: Any = None, **options: Any
) -> Any:
    metrics = precision_score, recall_score, functools.partial(fbeta_score, beta=beta)
    scores = [each(y_true, y_pred, average=average, **options) for each in metrics]
    if average is not None:
        return *scores, None
    confusion = Confusion(y_true, y_pred, options.get("sample_weight"), options.get("labels"))
    support = confusion.margins()[1]
    return *scores, FixedArray(
        support._node, support._shape, support._scalar_type, lacks_entry=confusion.lacking()
    )


def balanced_accuracy_score(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, adjusted: bool = False
) -> Number:
    hits, actual, _ = Confusion(y_true, y_pred, sample_weight).margins()
    n_classes = (actual > 0).sum()
    score = _ratio(hits, actual).sum() / n_classes
    return as_score((score - 1 / n_classes) / (1 - 1 / n_classes) if adjusted else score, y_true)


def matthews_corrcoef(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> Number:
    hits, actual, predicted = (e * 1.0 for e in Confusion(y_true, y_pred, sample_weight).margins())
    n, is_constant = actual.sum(), ((actual > 0).sum() < 2) | ((predicted > 0).sum() < 2)
    current_trace().add_hazard(is_constant._node > 0, "a resample has one class")
    spread = (n * n - actual @ actual) * (n * n - predicted @ predicted)
    return as_score((hits.sum() * n - actual @ predicted) / operate(np.sqrt, spread), y_true)


def cohen_kappa_score(
    y1: Any, y2: Any, *, weights: Any = None, sample_weight: Any = None
) -> Number:
    confusion = Confusion(y1, y2, sample_weight)
    hits, actual, predicted = (each * 1.0 for each in confusion.margins())
    n = actual.sum()
    current_trace().add_hazard((actual + predicted > 0).sum()._node < 2, "a resample has one class")
    if weights is None:
        return as_score(1 - (n - hits.sum()) / (n - actual @ predicted / n), y1)
    places = np.arange(len(confusion.classes))
    costs = np.abs(places[:, None] - places) ** {"linear": 1.0, "quadratic": 2.0}[weights]
    return as_score(
        1 - (confusion.matrix() * costs).sum() / (actual @ (as_fixed(costs) @ predicted) / n), y1
    )


f1_score, jaccard_score = _share_of_hits(0, 0.5, 0.5), _share_of_hits(-1, 1, 1)
