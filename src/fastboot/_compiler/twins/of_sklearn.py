"""The list of scikit-learn's metrics, with those that are means of a loss."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastboot._compiler.fixed_arrays import FixedArray, any_entry
from fastboot._compiler.grouping import Groups
from fastboot._compiler.numbers import Number
from fastboot._compiler.rows import Rows, apply_row_wise
from fastboot._compiler.symbolic import operate, refuse
from fastboot._compiler.tables import Table, drawn_like
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.twins import confusion, curves, reductions
from fastboot._compiler.twins.curves import classes_of, positives_of
from fastboot._compiler.twins.reductions import as_floats, as_rows
from fastboot._compiler.twins.scores import as_score, one_line


def _mean_of(loss: Callable[[Any, Any], Any]) -> Callable[..., Number]:
    def twin(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> Number:
        if isinstance(y_true, Table) or isinstance(y_pred, Table):
            refuse("scores several outputs")
        return as_score(reductions.average(loss(y_true, y_pred), weights=sample_weight), y_true)

    return twin


def _errors(y_true: Any, y_pred: Any) -> Any:
    return as_floats(y_true) - as_floats(y_pred)


def _equal(a: Any, b: Any) -> Any:
    if not isinstance(a, Rows) or not isinstance(b, Rows):
        return as_rows(a) == as_rows(b)
    return apply_row_wise(np.equal, as_rows(a), as_rows(b))


mean_squared_error = _mean_of(lambda a, b: _errors(a, b) ** 2)


def r2_score(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> Number:
    y = as_floats(y_true)
    spread = y.var()
    if sample_weight is not None:
        y = y - float(np.median(y._values))
        squares = reductions.average(y**2, weights=sample_weight)
        weighted = squares - reductions.average(y, weights=sample_weight) ** 2
        current_trace().add_hazard(
            weighted._node < 1e-6 * squares._node, "a resample's variance cancels"
        )
    current_trace().add_hazard(~(spread._node > 0), "a resample's response is constant")
    error = mean_squared_error(y_true, y_pred, sample_weight=sample_weight)
    return as_score(1 - error / (spread if sample_weight is None else weighted), y_true)


def explained_variance_score(y_true: Any, y_pred: Any) -> Number:
    spread = as_floats(y_true).var()
    current_trace().add_hazard(~(spread._node > 0), "a resample's response is constant")
    return as_score(1 - _errors(y_true, y_pred).var() / spread, y_true)


def log_loss(y_true: Any, y_pred: Any, *, sample_weight: Any = None, labels: Any = None) -> Number:
    chances = as_rows(y_pred)
    if isinstance(chances, Rows):
        current_trace().require_no_lanes()
        chances = drawn_like(np.column_stack([1 - chances._values, chances._values]), chances)
    chance: Any = sum(
        own * as_floats(column) for own, column in classes_of(y_true, chances, labels)
    )
    if chances._values.dtype != np.float64:
        refuse(f"computes in {chances._values.dtype}")
    least = np.finfo(np.float64).eps
    return as_score(
        -reductions.average(operate(np.log, chance.clip(least, 1 - least)), weights=sample_weight),
        y_true,
    )


def brier_score_loss(
    y_true: Any, y_proba: Any, *, sample_weight: Any = None, pos_label: Any = None
) -> Number:
    if pos_label is None and not np.isin(one_line(y_true)._values, (-1, 0, 1)).all():
        refuse("leaves the positive class to the resample")
    return mean_squared_error(
        positives_of(y_true, pos_label), one_line(y_proba), sample_weight=sample_weight
    )


def calibration_curve(y_true: Any, y_prob: Any, *, pos_label: Any = None, n_bins: int = 5) -> Any:
    """The real one leaves out the empty bins, so an entry stands for a bin that the data fills."""
    positive, chances = positives_of(y_true, pos_label), one_line(y_prob)
    bins = np.searchsorted(np.linspace(0.0, 1.0, n_bins + 1)[1:-1], chances._values)
    filled = np.unique(bins if positive._where is None else bins[positive._where])
    groups = Groups(positive, np.searchsorted(filled, bins), len(filled))
    sizes, *sums = groups.sums(1, positive._values, groups.finite_values(chances))
    lacking = any_entry(sizes._node == 0, 1)
    return tuple(
        FixedArray((each / sizes)._node, sizes._shape, lacks_entry=lacking) for each in sums
    )


_OF_CLASSES = (
    "balanced_accuracy_score cohen_kappa_score confusion_matrix f1_score fbeta_score jaccard_score"
    " matthews_corrcoef precision_recall_fscore_support precision_score recall_score"
)
_OF_SCORES = "auc average_precision_score precision_recall_curve roc_auc_score roc_curve"
METRICS: dict[str, Any] = {
    **{name: getattr(confusion, name) for name in _OF_CLASSES.split()},
    **{name: getattr(curves, name) for name in _OF_SCORES.split()},
    **{e.__name__: e for e in (brier_score_loss, explained_variance_score, log_loss, r2_score)},
    "accuracy_score": _mean_of(_equal),
    "hamming_loss": _mean_of(lambda a, b: ~_equal(a, b)),
    "max_error": lambda y_true, y_pred: as_score(abs(_errors(y_true, y_pred)).max(), y_true),
    "mean_absolute_error": _mean_of(lambda a, b: abs(_errors(a, b))),
    "mean_absolute_percentage_error": _mean_of(
        lambda a, b: (
            abs(_errors(a, b)) / operate(np.maximum, abs(as_floats(a)), np.finfo(np.float64).eps)
        )
    ),
    "mean_squared_error": mean_squared_error,
    "median_absolute_error": lambda y_true, y_pred: as_score(
        reductions.numpy_reduction("median")(abs(_errors(y_true, y_pred))), y_true
    ),
    "root_mean_squared_error": lambda *given, **options: Number(
        np.sqrt(mean_squared_error(*given, **options)._node), float
    ),
    "zero_one_loss": _mean_of(lambda a, b: ~_equal(a, b)),
}
FUNCTIONS = {
    "sklearn.metrics": METRICS,
    "sklearn.calibration": {"calibration_curve": calibration_curve},
}
