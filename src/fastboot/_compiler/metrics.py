"""Twins of functions in scipy.stats and sklearn.metrics."""

import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastboot._compiler import reductions
from fastboot._compiler.numbers import Number, Vector, choose
from fastboot._compiler.paths import trace
from fastboot._compiler.reductions import as_floats, as_rows, column_of, needs_rows, paired_columns
from fastboot._compiler.rows import Rows, row_wise
from fastboot._compiler.symbolic import Symbol, refuse
from fastboot._compiler.tables import real
from fastboot._statistics import formulas, moments
from fastboot._statistics.builtin import Builtin, scipy_trim_mean
from fastboot._statistics.expression import Scalar, stacked


class Outcome(Symbol):
    """A result of SciPy's that also unpacks. The fields that are not compiled cannot be used."""

    _noun = "a result of SciPy's"

    def __init__(self, length: int, **fields: Number) -> None:
        self._fields = fields
        self._items = (*fields.values(), *(Symbol() for _ in range(length)))[:length]

    def _attribute(self, name: str) -> Any:
        name = "statistic" if name == "correlation" else name
        return self._fields[name] if name in self._fields else super()._attribute(name)

    def __getitem__(self, index: Any) -> Any:
        return self._items[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)


def _number(node: Scalar, axis: Any) -> Number:
    return Number(node, kept=reductions.shape_after(axis))


def _test(node: Scalar, axis: Any) -> Outcome:
    return Outcome(2, statistic=_number(node, axis))


def of_statistic(statistic: Builtin) -> Callable[..., Any]:
    def twin(*samples: Any, axis: Any = 0) -> Any:
        columns = paired_columns(*samples) if statistic.of_pairs else map(column_of, samples)
        node = statistic.formula(*columns)
        if node.function is stacked:
            return Vector._of([_number(each, axis) for each in node.arguments])
        return _number(node, axis)

    return twin


def pearsonr(x: Any, y: Any, *, alternative: str = "", axis: Any = 0) -> Outcome:
    columns = paired_columns(x, y)
    needs_rows(columns[0], 2, "pearsonr")
    return _test(formulas.pearson(*columns), axis)


def spearmanr(a: Any, b: Any, *, alternative: str = "") -> Outcome:
    return _test(formulas.spearman(*paired_columns(a, b)), None)


def linregress(x: Any, y: Any) -> Outcome:
    slope, intercept = reductions.line(x, y)
    r = formulas.pearson(*paired_columns(x, y))
    trace().hazard(np.isnan(r), "a resample leaves linregress a constant")
    return Outcome(5, slope=slope, intercept=intercept, rvalue=Number(r))


def trim_mean(a: Any, proportiontocut: float, axis: Any = 0) -> Number:
    return _number(scipy_trim_mean(column_of(a), proportiontocut=proportiontocut), axis)


def iqr(x: Any, axis: Any = None, rng: Any = (25, 75)) -> Number:
    low, high = (formulas.percentile(column_of(x), q=q) for q in sorted(real(rng)))
    return _number(high - low, axis)


def sem(a: Any, axis: Any = 0, ddof: int = 1) -> Number:
    x = column_of(a)
    if ddof < 1:  # versions of SciPy differ on a single row
        needs_rows(x, 2, "sem")
    return _number(np.sqrt(formulas.variance(x, ddof=ddof) / moments.count(x)), axis)


def skew(a: Any, axis: Any = 0, bias: bool = True) -> Number:
    return _number(formulas.skew(column_of(a), bias=bias), axis)


def kurtosis(a: Any, axis: Any = 0, fisher: bool = True, bias: bool = True) -> Number:
    return _number(formulas.kurtosis(column_of(a), fisher=fisher, bias=bias), axis)


def ttest_ind(
    a: Any, b: Any, *, axis: Any = 0, equal_var: bool = True, alternative: str = ""
) -> Outcome:
    x, y = column_of(a), column_of(b)
    for each in (x, y):
        needs_rows(each, 2, "ttest_ind")
    return _test((formulas.student_t if equal_var else formulas.welch_t)(x, y), axis)


def ttest_1samp(a: Any, popmean: float, axis: Any = 0, *, alternative: str = "") -> Outcome:
    return _test(formulas.one_sample_t(column_of(as_floats(a) - popmean)), axis)


def ttest_rel(a: Any, b: Any, axis: Any = 0, *, alternative: str = "") -> Outcome:
    return ttest_1samp(as_floats(a) - as_floats(b), 0, axis)


def f_oneway(*samples: Any, axis: Any = 0) -> Outcome:
    columns = list(map(column_of, samples))
    for each in columns:
        needs_rows(each, 1, "f_oneway")
    return _test(formulas.f_oneway(*columns), axis)


def _score(value: Any, y_true: Any) -> Number:
    """scikit-learn takes one resample, not an empty one, and returns a Python float."""
    reductions.shape_after(None)
    if y_true._where is not None:
        trace().hazard(y_true._count()._node == 0, "a resample leaves a metric no rows")
    return Number(value._node, float)


def roc_auc_score(y_true: Any, y_score: Any) -> Number:
    labels = as_rows(y_true)
    if labels._values.dtype.kind in "OU":
        classes = np.unique(labels._values)
        labels = labels == classes[-1] if len(classes) == 2 else refuse("scores many classes")
    scores = as_rows(y_score)
    if isinstance(scores, Rows) and scores._values.dtype == np.float32:  # its order is exact
        scores = scores.astype(np.float64)
    area = formulas.auc(*paired_columns(labels, scores))
    if np.lib.NumpyVersion(sys.modules["sklearn"].__version__) < "1.6.0":  # those raise
        trace().hazard(np.isnan(area), "a resample has one class")
    return _score(Number(area), labels)


def _mean_of(loss: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Number]:
    return lambda y_true, y_pred: _score(reductions.mean(loss(y_true, y_pred)), y_true)


accuracy_score = _mean_of(lambda a, b: row_wise(np.equal, as_rows(a), as_rows(b)))
mean_squared_error = _mean_of(lambda a, b: (as_floats(a) - as_floats(b)) ** 2)
mean_absolute_error = _mean_of(lambda a, b: abs(as_floats(a) - as_floats(b)))


def root_mean_squared_error(y_true: Any, y_pred: Any) -> Number:
    return Number(np.sqrt(mean_squared_error(y_true, y_pred)._node), float)


def _share_of_hits(actual: float, predicted: float) -> Callable[..., Number]:
    """True positives over a weighted count of the actual and the predicted positives."""

    def twin(
        y_true: Any,
        y_pred: Any,
        *,
        pos_label: Any = 1,
        average: str = "binary",
        zero_division: Any = "warn",
    ) -> Number:
        if average != "binary":
            refuse(f"averages a metric by {average!r}")
        truth, guess = as_rows(y_true) == pos_label, as_rows(y_pred) == pos_label
        hits = reductions.total(truth & guess)
        count = reductions.total(truth * actual + guess * predicted)
        fallback = np.float64(0 if zero_division == "warn" else zero_division)
        return _score(choose(count._node > 0, hits / count, fallback), truth)

    return twin


precision_score = _share_of_hits(0.0, 1.0)
recall_score = _share_of_hits(1.0, 0.0)
f1_score = _share_of_hits(0.5, 0.5)
