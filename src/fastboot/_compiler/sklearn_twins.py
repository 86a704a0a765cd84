"""Twins of scikit-learn's metrics, from sums by class or by threshold."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from fastboot._compiler import arrays, reductions
from fastboot._compiler.constants import real
from fastboot._compiler.grouping import Groups
from fastboot._compiler.numbers import Number, choose
from fastboot._compiler.paths import trace
from fastboot._compiler.reductions import as_floats, as_rows, paired_columns
from fastboot._compiler.rows import Rows, row_wise, same_rows
from fastboot._compiler.sequences import Line, as_line
from fastboot._compiler.symbolic import operate, refuse
from fastboot._compiler.tables import Table, drawn
from fastboot._compiler.vectors import Vector, anywhere, vector
from fastboot._statistics import formulas
from fastboot._statistics.keyed import regrouped
from fastboot._typing import Array

_MOST_CELLS = 1 << 16  # of a confusion matrix


def _score(value: Any, y_true: Any) -> Any:
    """scikit-learn takes one resample, not an empty one, and returns a Python float."""
    trace().kept_after(None)
    if getattr(y_true, "_where", True) is not None:
        trace().hazard(y_true._count()._node == 0, "a resample leaves a metric no rows")
    return Number(value._node, float) if isinstance(value, Number) else value


def _line_of(rows: Any) -> Rows:
    rows = as_rows(rows)
    return rows if isinstance(rows, Rows) else refuse(f"scores {rows._noun}")


def _weights(groups: Groups, sample_weight: Any) -> Any:
    if sample_weight is None:
        return 1
    weights = groups.finite(as_rows(sample_weight))
    return weights if np.all(weights > 0) else refuse("has weights that are not all positive")


def _ratio(top: Any, bottom: Any, zero_division: Any = 0) -> Any:
    fallback = np.float64(0 if zero_division == "warn" else zero_division)
    return arrays.select(bottom > 0, top / bottom, fallback)


def _mean_of(loss: Callable[[Any, Any], Any]) -> Callable[..., Number]:
    def twin(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> Number:
        if isinstance(y_true, Table) or isinstance(y_pred, Table):
            refuse("scores several outputs")
        return _score(reductions.average(loss(y_true, y_pred), weights=sample_weight), y_true)

    return twin


def _errors(y_true: Any, y_pred: Any) -> Any:
    return as_floats(y_true) - as_floats(y_pred)


def _equal(a: Any, b: Any) -> Any:
    return (
        as_rows(a) == as_rows(b)
        if not isinstance(a, Rows) or not isinstance(b, Rows)
        else row_wise(np.equal, as_rows(a), as_rows(b))
    )


mean_squared_error = _mean_of(lambda a, b: _errors(a, b) ** 2)


def r2_score(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> Number:
    y = as_floats(y_true)
    spread = y.var()
    if sample_weight is not None:
        y = y - float(np.median(y._values))
        squares = reductions.average(y**2, weights=sample_weight)
        weighted = squares - reductions.average(y, weights=sample_weight) ** 2
        trace().hazard(weighted._node < 1e-6 * squares._node, "a resample's variance cancels")
    trace().hazard(~(spread._node > 0), "a resample's response is constant")
    error = mean_squared_error(y_true, y_pred, sample_weight=sample_weight)
    return _score(1 - error / (spread if sample_weight is None else weighted), y_true)


def explained_variance_score(y_true: Any, y_pred: Any) -> Number:
    spread = as_floats(y_true).var()
    trace().hazard(~(spread._node > 0), "a resample's response is constant")
    return _score(1 - _errors(y_true, y_pred).var() / spread, y_true)


class Confusion:
    """The counts of each pair of an actual and a predicted class."""

    def __init__(
        self, y_true: Any, y_pred: Any, sample_weight: Any = None, labels: Any = None
    ) -> None:
        truth, guess = _line_of(y_true), _line_of(y_pred)
        same_rows([truth, guess])
        trace().needs_no_lanes()
        inside = np.ones(truth._n_rows, dtype=bool) if truth._where is None else truth._where
        both = np.concatenate([truth._values[inside], guess._values[inside]])
        classes, codes = np.unique(both, return_inverse=True)
        pairs, own = np.unique(codes.reshape(2, -1).T @ [len(classes), 1], return_inverse=True)
        cells = np.full(truth._n_rows, -1)
        cells[inside] = own
        self.groups, self.is_listed = Groups(truth, cells, len(pairs)), labels is not None
        self.classes = classes.tolist() if labels is None else np.asarray(real(labels)).tolist()
        places = {label: i for i, label in enumerate(self.classes)}
        self.actual, self.predicted = np.array([places.get(e, -1) for e in classes.tolist()])[
            list(np.divmod(pairs, len(classes)))
        ]
        self.cells = self.groups.sums(_weights(self.groups, sample_weight))[0]

    def by(self, keys: Array, count: int | None = None) -> Vector:
        count = count or len(self.classes)
        node = regrouped(self.cells._node, keys, count)
        node.is_exact = self.cells._kind is np.int64
        return Vector(node, (count,), self.cells._kind)

    def margins(self) -> tuple[Vector, Vector, Vector]:
        """The hits, the actual and the predicted members of each class."""
        hits = np.where(self.actual == self.predicted, self.actual, -1)
        return self.by(hits), self.by(self.actual), self.by(self.predicted)

    def lacking(self) -> Any:
        """When the real one would have fewer classes."""
        return (
            None
            if self.is_listed
            else anywhere(self.by(self.actual)._node + self.by(self.predicted)._node == 0, 1)
        )

    def matrix(self) -> Vector:
        k = len(self.classes)
        keys = np.where(
            np.minimum(self.actual, self.predicted) < 0, -1, self.actual * k + self.predicted
        )
        cells = (
            self.by(keys, k * k).reshape(k, k)
            if k * k <= _MOST_CELLS
            else refuse("has too many classes")
        )
        trace().hazard(self.by(self.actual).sum()._node == 0, "a resample has none of the `labels`")
        return Vector(cells._node, cells._shape, cells._kind, lacking=self.lacking())


def confusion_matrix(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    sample_weight: Any = None,
    normalize: Any = None,
) -> Vector:
    matrix = Confusion(y_true, y_pred, sample_weight, labels).matrix()
    if normalize is None:
        return matrix
    axis = {"true": 1, "pred": 0, "all": None}[normalize]
    return _ratio(matrix, matrix.sum() if axis is None else matrix.sum(axis, keepdims=True))


def _share_of_hits(of_hits: float, of_actual: float, of_predicted: float) -> Callable[..., Any]:
    """The hits, over a weighted sum of the hits, the actual and the predicted members of a class."""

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
            return _score(scores, y_true)
        counted = (actual + predicted > 0) | confusion.is_listed
        if average is None:
            node = arrays.select(counted, scores, np.nan)._node
            return _score(Vector(node, scores._shape, lacking=confusion.lacking()), y_true)
        weights = {"macro": counted * 1.0, "weighted": actual * 1.0}[average] * ~operate(
            np.isnan, scores
        )
        trace().hazard(weights.sum()._node == 0, "a resample has none of the `labels`")
        return _score(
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
    return *scores, Vector(
        support._node, support._shape, support._kind, lacking=confusion.lacking()
    )


def balanced_accuracy_score(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, adjusted: bool = False
) -> Number:
    hits, actual, _ = Confusion(y_true, y_pred, sample_weight).margins()
    n_classes = (actual > 0).sum()
    score = _ratio(hits, actual).sum() / n_classes
    return _score((score - 1 / n_classes) / (1 - 1 / n_classes) if adjusted else score, y_true)


def matthews_corrcoef(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> Number:
    hits, actual, predicted = (e * 1.0 for e in Confusion(y_true, y_pred, sample_weight).margins())
    n, is_constant = actual.sum(), ((actual > 0).sum() < 2) | ((predicted > 0).sum() < 2)
    trace().hazard(is_constant._node > 0, "a resample has one class")
    spread = (n * n - actual @ actual) * (n * n - predicted @ predicted)
    return _score((hits.sum() * n - actual @ predicted) / operate(np.sqrt, spread), y_true)


def cohen_kappa_score(
    y1: Any, y2: Any, *, weights: Any = None, sample_weight: Any = None
) -> Number:
    confusion = Confusion(y1, y2, sample_weight)
    hits, actual, predicted = (each * 1.0 for each in confusion.margins())
    n = actual.sum()
    trace().hazard((actual + predicted > 0).sum()._node < 2, "a resample has one class")
    if weights is None:
        return _score(1 - (n - hits.sum()) / (n - actual @ predicted / n), y1)
    places = np.arange(len(confusion.classes))
    costs = np.abs(places[:, None] - places) ** {"linear": 1.0, "quadratic": 2.0}[weights]
    return _score(
        1 - (confusion.matrix() * costs).sum() / (actual @ (vector(costs) @ predicted) / n), y1
    )


def _positives(y_true: Any, pos_label: Any = None) -> Rows:
    labels = _line_of(y_true)
    if len(np.unique(labels._values)) > 2:
        refuse("scores many classes as two")
    return labels == (1 if pos_label is None else pos_label)


def _scores(y_score: Any) -> Rows:
    scores = _line_of(y_score)
    return scores.astype(np.float64) if scores._values.dtype == np.float32 else scores


def _by_threshold(
    positive: Rows, y_score: Any, sample_weight: Any, only_positives: bool = False
) -> tuple[Vector, Vector, Array]:
    """The negatives and positives at each distinct score, from the highest down, and those scores.

    With `only_positives`, a negative counts at the next score that a positive has.
    """
    scores = _scores(y_score)
    same_rows([positive, scores])
    values = -scores._column().ordinal.values
    edges = np.unique(values[positive._values] if only_positives else values)
    codes = np.searchsorted(edges, values)
    groups = Groups(positive, np.where(codes < len(edges), codes, -1), len(edges))
    groups.finite(scores)
    weights = _weights(groups, sample_weight)
    negatives, positives = groups.sums(weights * ~positive._values, weights * positive._values)
    return negatives, positives, -edges


def _running(values: Vector) -> Line:
    return as_line(values).cumsum()


def _needs_both(negatives: Any, positives: Any) -> None:
    trace().hazard((negatives._node == 0) | (positives._node == 0), "a resample has one class")


def _area(positive: Rows, y_score: Any, sample_weight: Any) -> Number:
    if sample_weight is None:
        return Number(formulas.auc(*paired_columns(positive, _scores(y_score))))
    negatives, positives, _ = _by_threshold(positive, y_score, sample_weight)
    wins = as_line(negatives) @ (_running(positives) - as_line(positives) / 2)
    return wins / (negatives.sum() * positives.sum())


def _classes(y_true: Any, y_score: Any, labels: Any = None) -> list[tuple[Rows, Rows]]:
    """For each column of scores, the rows of its class. Unless they are listed, all must be drawn."""
    truth, columns = _line_of(y_true), as_rows(y_score)._columns()
    inside = truth._values if truth._where is None else truth._values[truth._where]
    members = [
        truth == label for label in np.unique(inside if labels is None else real(labels)).tolist()
    ]
    for each in members if labels is None else ():
        trace().hazard(each.sum()._node == 0, "a resample lacks a class")
    return list(zip(members, columns, strict=True))


def roc_auc_score(
    y_true: Any,
    y_score: Any,
    *,
    average: Any = "macro",
    sample_weight: Any = None,
    multi_class: str = "raise",
) -> Any:
    if not isinstance(y_score, Table):
        labels = _line_of(y_true)
        area = _area(_positives(labels, np.unique(labels._values)[-1]), y_score, sample_weight)
        if np.lib.NumpyVersion(sys.modules["sklearn"].__version__) < "1.6.0":  # those raise
            trace().hazard(np.isnan(area._node), "a resample has one class")
        return _score(area, labels)
    classes = _classes(y_true, y_score)
    weights = 1.0 if sample_weight is None else as_floats(sample_weight)
    if multi_class == "ovr":
        areas = [_area(own, scores, sample_weight) for own, scores in classes]
        sizes = [(own * weights).sum() for own, _ in classes]
    else:
        pairs = [(a, b[0]) for a in classes for b in classes if a is not b]
        areas = [
            _area(own[own | other], scores[own | other], None) for (own, scores), other in pairs
        ]
        sizes = [(own | other).sum() for (own, _), other in pairs]
    if average is None:
        return _score(vector(areas), y_true)
    shares = vector({"macro": [1.0] * len(areas), "weighted": sizes}[average])
    return _score(vector(areas) @ shares / shares.sum(), y_true)


def average_precision_score(
    y_true: Any, y_score: Any, *, pos_label: Any = 1, sample_weight: Any = None
) -> Number:
    negatives, positives, _ = _by_threshold(
        _positives(y_true, pos_label), y_score, sample_weight, True
    )
    found, hits = as_line(positives), _running(positives)
    called = hits + _running(negatives)
    trace().hazard(positives.sum()._node == 0, "a resample has one class")
    return _score(found @ (hits / operate(np.maximum, called, 1e-300)) / positives.sum(), y_true)


def _curve(y_true: Any, y_score: Any, pos_label: Any, sample_weight: Any) -> list[Line]:
    """The false and the true positives at each score that is drawn, and those scores."""
    negatives, positives, edges = _by_threshold(
        _positives(y_true, pos_label), y_score, sample_weight
    )
    _needs_both(negatives.sum(), positives.sum())
    is_drawn = as_line(negatives + positives) > 0
    return [each[is_drawn] for each in (_running(negatives), _running(positives), as_line(edges))]


def roc_curve(
    y_true: Any,
    y_score: Any,
    *,
    pos_label: Any = None,
    sample_weight: Any = None,
    drop_intermediate: bool = True,
) -> Any:
    false, true, edges = _curve(y_true, y_score, pos_label, sample_weight)
    if drop_intermediate:
        trace().hazard(false._count()._node < 3, "a resample has too few scores")
        bends = (arrays.diff(arrays.diff(false)) != 0) | (arrays.diff(arrays.diff(true)) != 0)
        corners = arrays.concatenate([[True], bends, [True]])
        false, true, edges = false[corners], true[corners], edges[corners]
    rates = (arrays.concatenate([[0.0], each]) / each[-1] for each in (false, true))
    return *rates, arrays.concatenate([[np.inf], edges])


def precision_recall_curve(
    y_true: Any, y_score: Any, *, pos_label: Any = None, sample_weight: Any = None
) -> Any:
    false, true, edges = _curve(y_true, y_score, pos_label, sample_weight)
    precision, recall = true / (true + false), true / true[-1]
    return (
        arrays.concatenate([precision[::-1], [1.0]]),
        arrays.concatenate([recall[::-1], [0.0]]),
        edges[::-1],
    )


def auc(x: Any, y: Any) -> Number:
    line = as_line(x)
    steps = line[1:] - line[:-1]
    falls, rises = steps.min()._node < 0, steps.max()._node > 0
    trace().hazard(falls & rises, "a resample's curve turns back")
    area = arrays.trapezoid(y, x)
    return Number(choose(falls, -area, area)._node, float)


def log_loss(y_true: Any, y_pred: Any, *, sample_weight: Any = None, labels: Any = None) -> Number:
    chances = as_rows(y_pred)
    if isinstance(chances, Rows):
        trace().needs_no_lanes()
        chances = drawn(np.column_stack([1 - chances._values, chances._values]), chances)
    chance = sum(own * as_floats(column) for own, column in _classes(y_true, chances, labels))
    if chances._values.dtype != np.float64:
        refuse(f"computes in {chances._values.dtype}")
    least = np.finfo(np.float64).eps
    return _score(
        -reductions.average(operate(np.log, chance.clip(least, 1 - least)), weights=sample_weight),
        y_true,
    )


def brier_score_loss(
    y_true: Any, y_proba: Any, *, sample_weight: Any = None, pos_label: Any = None
) -> Number:
    if pos_label is None and not np.isin(_line_of(y_true)._values, (-1, 0, 1)).all():
        refuse("leaves the positive class to the resample")
    return mean_squared_error(
        _positives(y_true, pos_label), _line_of(y_proba), sample_weight=sample_weight
    )


def calibration_curve(y_true: Any, y_prob: Any, *, pos_label: Any = None, n_bins: int = 5) -> Any:
    """The real one leaves out the empty bins, so an entry stands for a bin that the data fills."""
    positive, chances = _positives(y_true, pos_label), _line_of(y_prob)
    bins = np.searchsorted(np.linspace(0.0, 1.0, n_bins + 1)[1:-1], chances._values)
    filled = np.unique(bins if positive._where is None else bins[positive._where])
    groups = Groups(positive, np.searchsorted(filled, bins), len(filled))
    sizes, *sums = groups.sums(1, positive._values, groups.finite(chances))
    lacking = anywhere(sizes._node == 0, 1)
    return tuple(Vector((each / sizes)._node, sizes._shape, lacking=lacking) for each in sums)


METRICS: dict[str, Any] = {
    **{
        each.__name__: each
        for each in (
            auc,
            average_precision_score,
            balanced_accuracy_score,
            brier_score_loss,
            cohen_kappa_score,
            confusion_matrix,
        )
    },
    **{
        each.__name__: each
        for each in (
            explained_variance_score,
            fbeta_score,
            log_loss,
            matthews_corrcoef,
            precision_recall_curve,
        )
    },
    **{
        each.__name__: each
        for each in (precision_recall_fscore_support, r2_score, roc_auc_score, roc_curve)
    },
    "accuracy_score": _mean_of(_equal),
    "f1_score": _share_of_hits(0, 0.5, 0.5),
    "hamming_loss": _mean_of(lambda a, b: ~_equal(a, b)),
    "jaccard_score": _share_of_hits(-1, 1, 1),
    "max_error": lambda y_true, y_pred: _score(abs(_errors(y_true, y_pred)).max(), y_true),
    "mean_absolute_error": _mean_of(lambda a, b: abs(_errors(a, b))),
    "mean_absolute_percentage_error": _mean_of(
        lambda a, b: (
            abs(_errors(a, b)) / operate(np.maximum, abs(as_floats(a)), np.finfo(np.float64).eps)
        )
    ),
    "mean_squared_error": mean_squared_error,
    "median_absolute_error": lambda y_true, y_pred: _score(
        reductions.numpy_reduction("median")(abs(_errors(y_true, y_pred))), y_true
    ),
    "precision_score": precision_score,
    "recall_score": recall_score,
    "root_mean_squared_error": lambda *given, **options: Number(
        np.sqrt(mean_squared_error(*given, **options)._node), float
    ),
    "zero_one_loss": _mean_of(lambda a, b: ~_equal(a, b)),
}
FUNCTIONS = {
    "sklearn.metrics": METRICS,
    "sklearn.calibration": {"calibration_curve": calibration_curve},
}
