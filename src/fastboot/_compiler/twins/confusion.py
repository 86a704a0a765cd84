"""Twins of scikit-learn's metrics of predicted classes, from the sums of a confusion matrix."""

import functools

import numpy as np

from fastboot._compiler.constants import real_value
from fastboot._compiler.drawn import require_same_rows
from fastboot._compiler.fixed_arrays import FixedArray, any_entry, as_fixed
from fastboot._compiler.grouping import Groups
from fastboot._compiler.numbers import Number
from fastboot._compiler.symbolic import Function, Traced, operate, refuse
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.twins.arrays import choose_where
from fastboot._compiler.twins.operands import as_floats, as_rows, require_rows
from fastboot._compiler.twins.scores import (
    are_permuted_separately,
    as_score,
    cross_totals,
    positive_weights,
)
from fastboot._statistics.expression import Scalar
from fastboot._statistics.keyed import regrouped
from fastboot._typing import Indices

_MAX_CELLS = 1 << 16  # of a confusion matrix


def _ratio(numerator: Traced, denominator: Traced, zero_division: Traced = 0) -> Traced:
    """Divide, with scikit-learn's `zero_division` as the result where the denominator is 0."""
    fallback = np.float64(0 if zero_division == "warn" else zero_division)
    return choose_where(denominator > 0, numerator / denominator, fallback)


def _require_room(n_classes: int) -> None:
    if n_classes**2 > _MAX_CELLS:
        refuse(f"makes a confusion matrix of over {_MAX_CELLS:,} cells")


class Confusion:
    """A confusion matrix, kept as only those cells that occur in the data.

    `classes` are the `labels`, or else all the classes in the data. `actual_of_cell` and
    `predicted_of_cell` have the positions of each cell's classes in that list (-1 if not in it),
    and `cell_totals` has the number or total weight of its drawn rows.
    """

    def __init__(
        self, y_true: Traced, y_pred: Traced, sample_weight: Traced = None, labels: Traced = None
    ) -> None:
        truth, prediction = require_rows(y_true), require_rows(y_pred)
        are_permuted = are_permuted_separately(truth, prediction)
        if not are_permuted:
            require_same_rows([truth, prediction])
        current_trace().require_no_lanes()
        is_selected = truth._mask()
        all_labels = np.concatenate([truth._values[is_selected], prediction._values[is_selected]])
        data_classes, codes = np.unique(all_labels, return_inverse=True)
        true_codes, predicted_codes = codes.reshape(2, -1)

        n_classes = len(data_classes)
        if are_permuted:  # any cell may occur
            _require_room(n_classes)
            cells = np.arange(n_classes**2)
            by_truth = Groups(truth, true_codes, n_classes)
            by_prediction = Groups(prediction, predicted_codes, n_classes)
            self.cell_totals = cross_totals(by_truth, by_prediction, sample_weight).ravel()
        else:  # number the cells that occur, and group the rows by cell
            pair_codes = true_codes * n_classes + predicted_codes
            cells, cell_of_selected_row = np.unique(pair_codes, return_inverse=True)
            cell_of_row = np.full(truth._n_rows, -1)
            cell_of_row[is_selected] = cell_of_selected_row
            groups = Groups(truth, cell_of_row, len(cells))
            self.cell_totals = groups.sums(positive_weights(groups, sample_weight))[0]

        self.has_labels = labels is not None
        classes = data_classes if labels is None else np.asarray(real_value(labels))
        self.classes = classes.tolist()
        position_of = {label: i for i, label in enumerate(self.classes)}
        positions = np.array([position_of.get(label, -1) for label in data_classes.tolist()])
        self.actual_of_cell = positions[cells // n_classes]
        self.predicted_of_cell = positions[cells % n_classes]

    def totals_by(self, keys: Indices, n_keys: int | None = None) -> FixedArray:
        """Add up the cells by their `keys`, skipping -1. By default, the keys are classes."""
        n_keys = n_keys or len(self.classes)
        scalar_type = self.cell_totals._scalar_type
        node = regrouped(self.cell_totals._node, keys, n_keys)
        node.is_exact = scalar_type is np.int64
        return FixedArray(node, (n_keys,), scalar_type)

    def margins(self) -> tuple[FixedArray, FixedArray, FixedArray]:
        """Return each class's true positives, actual members and predicted members."""
        class_if_correct = np.where(
            self.actual_of_cell == self.predicted_of_cell, self.actual_of_cell, -1
        )
        correct = self.totals_by(class_if_correct)
        return correct, self.totals_by(self.actual_of_cell), self.totals_by(self.predicted_of_cell)

    def lacks_class(self) -> Scalar | None:
        """Return the condition that the real matrix would have fewer classes, or None if never."""
        if self.has_labels:
            return None
        members = (
            self.totals_by(self.actual_of_cell)._node + self.totals_by(self.predicted_of_cell)._node
        )
        return any_entry(members == 0, 1)

    def matrix(self) -> FixedArray:
        """Return the whole matrix, with shape (actual classes, predicted classes)."""
        n_classes = len(self.classes)
        _require_room(n_classes)
        # -1 marks a class that is not among the `labels`. Its cells are left out.
        is_unlisted = np.minimum(self.actual_of_cell, self.predicted_of_cell) < 0
        keys = np.where(is_unlisted, -1, self.actual_of_cell * n_classes + self.predicted_of_cell)
        matrix = self.totals_by(keys, n_classes**2).reshape(n_classes, n_classes)
        current_trace().add_hazard(
            self.totals_by(self.actual_of_cell).sum()._node == 0,
            "a resample has none of the `labels`",
        )
        return FixedArray(
            matrix._node, matrix._shape, matrix._scalar_type, lacks_entry=self.lacks_class()
        )


def confusion_matrix(
    y_true: Traced,
    y_pred: Traced,
    *,
    labels: Traced = None,
    sample_weight: Traced = None,
    normalize: str | None = None,
) -> FixedArray:
    """The twin of `confusion_matrix`."""
    matrix = Confusion(y_true, y_pred, sample_weight, labels).matrix()
    if normalize is None:
        return matrix
    axis = {"true": 1, "pred": 0, "all": None}[normalize]
    return _ratio(matrix, matrix.sum() if axis is None else matrix.sum(axis, keepdims=True))


def _binary_margins(is_actual: Traced, is_predicted: Traced, sample_weight: Traced) -> list[Traced]:
    """Return the true positives, the actual positives and the predicted positives."""
    if are_permuted_separately(is_actual, is_predicted):
        confusion = Confusion(is_actual, is_predicted, sample_weight, labels=[True])
        return [margin[0] for margin in confusion.margins()]
    row_weights = 1.0 if sample_weight is None else as_floats(sample_weight)
    masks = is_actual & is_predicted, is_actual, is_predicted
    return [(mask * row_weights).sum() for mask in masks]


def _true_positive_ratio(
    *,
    correct_weight: float = 0,
    actual_weight: float = 0,
    predicted_weight: float = 0,
    factor: float = 1,
) -> Function:
    """Make the twin of a metric such as precision, recall, the F-score or the Jaccard index.

    For one class, each is its true positives divided by a weighted sum of three counts: those true
    positives, its actual members and its predicted members. `factor` multiplies the numerator.
    """

    def twin(
        y_true: Traced,
        y_pred: Traced,
        *,
        labels: Traced = None,
        pos_label: Traced = 1,
        average: str | None = "binary",
        sample_weight: Traced = None,
        zero_division: Traced = "warn",
    ) -> Traced:
        if average == "binary":
            is_actual = as_rows(y_true) == pos_label
            is_predicted = as_rows(y_pred) == pos_label
            correct, actual, predicted = _binary_margins(is_actual, is_predicted, sample_weight)
        else:
            confusion = Confusion(y_true, y_pred, sample_weight, labels)
            correct, actual, predicted = confusion.margins()
        if average == "micro":
            correct, actual, predicted = correct.sum(), actual.sum(), predicted.sum()
        denominator = (
            correct_weight * correct + actual_weight * actual + predicted_weight * predicted
        )
        scores = _ratio(correct if factor == 1 else factor * correct, denominator, zero_division)
        if average in ("binary", "micro"):
            return as_score(scores, y_true)

        # Without `labels`, the real metric knows only of the classes in the resample.
        is_counted = (actual + predicted > 0) | confusion.has_labels
        if average is None:
            node = choose_where(is_counted, scores, np.nan)._node
            by_class = FixedArray(node, scores._shape, lacks_entry=confusion.lacks_class())
            return as_score(by_class, y_true)
        class_weights = {"macro": is_counted * 1.0, "weighted": actual * 1.0}[average]
        return as_score(_average_over_classes(scores, class_weights), y_true)

    return twin


def _average_over_classes(scores: FixedArray, class_weights: FixedArray) -> Number:
    """Return the weighted mean of the classes' scores, skipping those that are NaN."""
    weights = class_weights * ~operate(np.isnan, scores)
    current_trace().add_hazard(weights.sum()._node == 0, "a resample has none of the `labels`")
    return choose_where(weights > 0, scores * weights, 0.0).sum() / weights.sum()


precision_score = _true_positive_ratio(predicted_weight=1)
recall_score = _true_positive_ratio(actual_weight=1)
f1_score = _true_positive_ratio(actual_weight=0.5, predicted_weight=0.5)
jaccard_score = _true_positive_ratio(correct_weight=-1, actual_weight=1, predicted_weight=1)


def fbeta_score(y_true: Traced, y_pred: Traced, *, beta: float, **options: Traced) -> Traced:
    """The twin of `fbeta_score`, a weighted harmonic mean of precision and recall."""
    # The weights are not scaled to sum to 1, since a score would then round unlike the library's.
    metric = _true_positive_ratio(actual_weight=beta**2, predicted_weight=1, factor=1.0 + beta**2)
    return metric(y_true, y_pred, **options)


def precision_recall_fscore_support(
    y_true: Traced,
    y_pred: Traced,
    *,
    beta: float = 1.0,
    average: str | None = None,
    **options: Traced,
) -> tuple[Traced, ...]:
    """The twin of `precision_recall_fscore_support`. With an `average`, the support is None."""
    metrics = precision_score, recall_score, functools.partial(fbeta_score, beta=beta)
    scores = [metric(y_true, y_pred, average=average, **options) for metric in metrics]
    if average is not None:
        return *scores, None
    confusion = Confusion(y_true, y_pred, options.get("sample_weight"), options.get("labels"))
    _, actual, _ = confusion.margins()
    support = FixedArray(
        actual._node, actual._shape, actual._scalar_type, lacks_entry=confusion.lacks_class()
    )
    return *scores, support


def balanced_accuracy_score(
    y_true: Traced, y_pred: Traced, *, sample_weight: Traced = None, adjusted: bool = False
) -> Number:
    """The twin of `balanced_accuracy_score`: the mean recall of the classes that are drawn."""
    correct, actual, _ = Confusion(y_true, y_pred, sample_weight).margins()
    n_classes = (actual > 0).sum()
    score = _ratio(correct, actual).sum() / n_classes
    if adjusted:  # so that guessing scores 0
        score = (score - 1 / n_classes) / (1 - 1 / n_classes)
    return as_score(score, y_true)


def matthews_corrcoef(y_true: Traced, y_pred: Traced, *, sample_weight: Traced = None) -> Number:
    """The twin of `matthews_corrcoef`, for any number of classes."""
    confusion = Confusion(y_true, y_pred, sample_weight)
    correct, actual, predicted = (margin * 1.0 for margin in confusion.margins())
    n = actual.sum()
    has_one_class = ((actual > 0).sum() < 2) | ((predicted > 0).sum() < 2)
    current_trace().add_hazard(has_one_class._node > 0, "a resample has one class")
    # The variances and the covariance are all multiplied by n^2, which cancels.
    variance_product = (n * n - actual @ actual) * (n * n - predicted @ predicted)
    covariance = correct.sum() * n - actual @ predicted
    return as_score(covariance / operate(np.sqrt, variance_product), y_true)


def cohen_kappa_score(
    y1: Traced, y2: Traced, *, weights: str | None = None, sample_weight: Traced = None
) -> Number:
    """The twin of `cohen_kappa_score`: 1 less the ratio of observed to expected disagreement."""
    confusion = Confusion(y1, y2, sample_weight)
    agreed, first_totals, second_totals = (margin * 1.0 for margin in confusion.margins())
    n = first_totals.sum()
    n_classes_drawn = (first_totals + second_totals > 0).sum()
    current_trace().add_hazard(n_classes_drawn._node < 2, "a resample has one class")
    if weights is None:
        observed = n - agreed.sum()
        expected = n - first_totals @ second_totals / n
    else:
        positions = np.arange(len(confusion.classes))
        power = {"linear": 1.0, "quadratic": 2.0}[weights]
        costs = np.abs(positions[:, None] - positions) ** power
        observed = (confusion.matrix() * costs).sum()
        expected = first_totals @ (as_fixed(costs) @ second_totals) / n
    return as_score(1 - observed / expected, y1)
