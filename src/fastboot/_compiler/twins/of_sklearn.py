"""Twins of scikit-learn's metrics that are built on a loss, and the list of all its metrics."""

import functools
from collections.abc import Callable

import numpy as np

from fastboot._compiler.fitted_rows import FittedRows
from fastboot._compiler.fixed_arrays import FixedArray, any_entry, bounded
from fastboot._compiler.grouping import Groups
from fastboot._compiler.numbers import Number
from fastboot._compiler.rows import Rows, apply_row_wise
from fastboot._compiler.symbolic import Function, Traced, operate, refuse
from fastboot._compiler.tables import Table, drawn_like, table_of_columns
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.twins import confusion, curves, reductions
from fastboot._compiler.twins.curves import class_masks_and_scores, positive_mask
from fastboot._compiler.twins.operands import as_floats, as_rows, difference, require_rows
from fastboot._compiler.twins.scores import are_permuted_separately, as_score, taking_outside_arrays
from fastboot._statistics.bounds import bounds_of

_EPSILON = np.finfo(np.float64).eps
# A variance that is a smaller fraction of the mean square has lost too many digits.
_CANCELLATION_RATIO = 1e-6


def _require_one_output(y_true: Traced, y_pred: Traced) -> None:
    if isinstance(y_true, Table) or isinstance(y_pred, Table):
        refuse("scores several outputs")


def _mean_of(loss: Callable[[Traced, Traced], Traced]) -> Callable[..., Number]:
    """Make the twin of a metric that is the (weighted) mean of `loss(y_true, y_pred)`."""

    def twin(y_true: Traced, y_pred: Traced, *, sample_weight: Traced = None) -> Number:
        _require_one_output(y_true, y_pred)
        return as_score(reductions.average(loss(y_true, y_pred), weights=sample_weight), y_true)

    return twin


def _residuals(y_true: Traced, y_pred: Traced) -> Traced:
    return as_floats(y_true) - as_floats(y_pred)


def _absolute_errors(y_true: Traced, y_pred: Traced) -> Traced:
    return abs(_residuals(y_true, y_pred))


def _relative_errors(y_true: Traced, y_pred: Traced) -> Traced:
    return _absolute_errors(y_true, y_pred) / operate(np.maximum, abs(as_floats(y_true)), _EPSILON)


def _is_correct(y_true: Traced, y_pred: Traced) -> Traced:
    if not isinstance(y_true, Rows) or not isinstance(y_pred, Rows):
        return as_rows(y_true) == as_rows(y_pred)
    return apply_row_wise(np.equal, as_rows(y_true), as_rows(y_pred))


def _is_wrong(y_true: Traced, y_pred: Traced) -> Traced:
    return ~_is_correct(y_true, y_pred)


def _proportion(are_correct: bool) -> Callable[..., Number]:
    """Make the twin of the metric that is the proportion of correct predictions, or of wrong."""
    by_row = _mean_of(_is_correct if are_correct else _is_wrong)

    def twin(y_true: Traced, y_pred: Traced, *, sample_weight: Traced = None) -> Number:
        if not are_permuted_separately(y_true, y_pred):
            return by_row(y_true, y_pred, sample_weight=sample_weight)
        correct, actual, _ = confusion.Confusion(y_true, y_pred, sample_weight).margins()
        counted = correct if are_correct else actual - correct
        return as_score(counted.sum() / actual.sum(), y_true)

    return twin


mean_squared_error = _mean_of(lambda y_true, y_pred: _residuals(y_true, y_pred) ** 2)


def root_mean_squared_error(*arguments: Traced, **options: Traced) -> Number:
    return Number(np.sqrt(mean_squared_error(*arguments, **options)._node), float)


def max_error(y_true: Traced, y_pred: Traced) -> Number:
    return as_score(abs(difference(y_true, y_pred)).max(), y_true)


def median_absolute_error(y_true: Traced, y_pred: Traced) -> Number:
    median = reductions.numpy_reduction("median")
    return as_score(median(abs(difference(y_pred, y_true))), y_true)


def r2_score(y_true: Traced, y_pred: Traced, *, sample_weight: Traced = None) -> Number:
    """The twin of `r2_score`: 1 less the ratio of the mean squared error to the variance."""
    _require_one_output(y_true, y_pred)
    y = as_floats(y_true)
    unweighted_variance = y.var()
    variance = unweighted_variance
    if sample_weight is not None:
        centred = y - float(np.median(require_rows(y)._values))  # so that few digits cancel
        mean_square = reductions.average(centred**2, weights=sample_weight)
        variance = mean_square - reductions.average(centred, weights=sample_weight) ** 2
        has_cancelled = variance._node < _CANCELLATION_RATIO * mean_square._node
        current_trace().add_hazard(has_cancelled, "a resample's variance cancels")
    current_trace().add_hazard(
        ~(unweighted_variance._node > 0), "a resample's response is constant"
    )
    mse = mean_squared_error(y_true, y_pred, sample_weight=sample_weight)
    return as_score(1 - mse / variance, y_true)


def explained_variance_score(y_true: Traced, y_pred: Traced) -> Number:
    """The twin of `explained_variance_score`, without weights."""
    _require_one_output(y_true, y_pred)
    variance = as_floats(y_true).var()
    current_trace().add_hazard(~(variance._node > 0), "a resample's response is constant")
    return as_score(1 - _residuals(y_true, y_pred).var() / variance, y_true)


def _guard_probabilities(values: Traced) -> None:
    """Note the hazard that a prediction is outside [0, 1], for which the library raises."""
    if isinstance(values, Rows):  # it has checked those in its call on the data
        return
    fitted = FittedRows._of(values)
    low, high = bounds_of(fitted._node)
    if low < 0 or high > 1:
        is_outside = fitted._any_true((fitted._node < 0) | (fitted._node > 1))
        current_trace().add_hazard(is_outside, "a resample's probabilities are not from 0 to 1")


def log_loss(
    y_true: Traced,
    y_proba: Traced = None,
    *,
    sample_weight: Traced = None,
    labels: Traced = None,
    y_pred: Traced = None,
) -> Number:
    """The twin of `log_loss`: minus the mean log probability of each row's true class.

    `y_pred` is the name that older versions of scikit-learn give to `y_proba`.
    """
    probabilities = as_rows(y_pred if y_proba is None else y_proba)
    if isinstance(probabilities, Rows):  # those of the second of two classes
        current_trace().require_no_lanes()
        both_classes = np.column_stack([1 - probabilities._values, probabilities._values])
        probabilities = drawn_like(both_classes, probabilities)
    elif isinstance(probabilities, FittedRows):
        probabilities = table_of_columns([1 - probabilities, probabilities], probabilities._rows)
    classes = class_masks_and_scores(y_true, probabilities, labels)
    if isinstance(probabilities, Table) and probabilities._values.dtype != np.float64:
        refuse(f"computes in {probabilities._values.dtype}")
    for _, column in classes:
        _guard_probabilities(column)
    log_likelihoods: Traced = sum(
        in_class * operate(np.log, column.clip(_EPSILON, 1 - _EPSILON))
        for in_class, column in classes
    )
    return as_score(-reductions.average(log_likelihoods, weights=sample_weight), y_true)


def brier_score_loss(
    y_true: Traced, y_proba: Traced, *, sample_weight: Traced = None, pos_label: Traced = None
) -> Number:
    """The twin of `brier_score_loss`, for two classes."""
    if pos_label is None and not np.isin(require_rows(y_true)._values, (-1, 0, 1)).all():
        refuse("gives no `pos_label` for labels other than 0 and 1")
    is_positive = positive_mask(y_true, pos_label)
    probabilities = y_proba if isinstance(y_proba, FittedRows) else require_rows(y_proba)
    _guard_probabilities(probabilities)
    return mean_squared_error(is_positive, probabilities, sample_weight=sample_weight)


def calibration_curve(
    y_true: Traced, y_prob: Traced, *, pos_label: Traced = None, n_bins: int = 5
) -> tuple[FixedArray, FixedArray]:
    """The twin of `calibration_curve`: each bin's proportion of positives and mean probability.

    The real one leaves out the empty bins, so an entry stands for a bin that the data fills.
    """
    is_positive = positive_mask(y_true, pos_label)
    probabilities = require_rows(y_prob)
    inner_edges = np.linspace(0.0, 1.0, n_bins + 1)[1:-1]
    bins = np.searchsorted(inner_edges, probabilities._values)
    filled_bins = np.unique(is_positive._inside_mask(bins))
    groups = Groups(is_positive, np.searchsorted(filled_bins, bins), len(filled_bins))
    sizes, positives, probability_sums = groups.sums(
        1, is_positive._values, groups.finite_values(probabilities)
    )
    lacks_bin = any_entry(sizes._node == 0, 1)
    return (
        FixedArray((positives / sizes)._node, sizes._shape, lacks_entry=lacks_bin),
        FixedArray((probability_sums / sizes)._node, sizes._shape, lacks_entry=lacks_bin),
    )


METRICS: dict[str, Function] = {
    "accuracy_score": _proportion(are_correct=True),
    "auc": curves.auc,
    "average_precision_score": curves.average_precision_score,
    "balanced_accuracy_score": confusion.balanced_accuracy_score,
    "brier_score_loss": brier_score_loss,
    "cohen_kappa_score": confusion.cohen_kappa_score,
    "confusion_matrix": confusion.confusion_matrix,
    "explained_variance_score": explained_variance_score,
    "f1_score": confusion.f1_score,
    "fbeta_score": confusion.fbeta_score,
    "hamming_loss": _proportion(are_correct=False),
    "jaccard_score": confusion.jaccard_score,
    "log_loss": log_loss,
    "matthews_corrcoef": confusion.matthews_corrcoef,
    "max_error": max_error,
    "mean_absolute_error": _mean_of(_absolute_errors),
    "mean_absolute_percentage_error": _mean_of(_relative_errors),
    "mean_squared_error": mean_squared_error,
    "median_absolute_error": median_absolute_error,
    "precision_recall_curve": curves.precision_recall_curve,
    "precision_recall_fscore_support": confusion.precision_recall_fscore_support,
    "precision_score": confusion.precision_score,
    "r2_score": r2_score,
    "recall_score": confusion.recall_score,
    "roc_auc_score": curves.roc_auc_score,
    "roc_curve": curves.roc_curve,
    "root_mean_squared_error": root_mean_squared_error,
    "zero_one_loss": _proportion(are_correct=False),
}


def _within(metric: Function, low: float, high: float) -> Function:
    @functools.wraps(metric)
    def twin(*arguments: Traced, **options: Traced) -> Traced:
        value = metric(*arguments, **options)
        return value if options.get("adjusted") else bounded(value, low, high)

    return twin


# The ranges that the default interval keeps to. A mean of booleans, such as accuracy, has its own.
_RANGES = {
    "average_precision_score balanced_accuracy_score f1_score fbeta_score": (0, 1),
    "jaccard_score precision_score recall_score roc_auc_score": (0, 1),
    "cohen_kappa_score matthews_corrcoef": (-1, 1),
    "brier_score_loss log_loss mean_absolute_error mean_absolute_percentage_error": (0, np.inf),
    "mean_squared_error median_absolute_error root_mean_squared_error": (0, np.inf),
    "explained_variance_score r2_score": (-np.inf, 1),
}
for _names, _range in _RANGES.items():
    METRICS |= {name: _within(METRICS[name], *_range) for name in _names.split()}

FUNCTIONS: dict[str, dict[str, Function]] = {
    "sklearn.metrics": {name: taking_outside_arrays(twin) for name, twin in METRICS.items()},
    "sklearn.calibration": {"calibration_curve": calibration_curve},
}
