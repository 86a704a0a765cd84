"""Each compiled statistic, written once as a function from columns to an expression.

Keyword arguments mean what they mean to the NumPy or SciPy function of the same name.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from fastboot import _core
from fastboot._errors import UnsuitableData
from fastboot._statistics import ranks
from fastboot._statistics.column import Column
from fastboot._statistics.expression import Apply, NotCompiled, Scalar, stacked, where
from fastboot._statistics.moments import central_moment, count, gap_between_means, if_drawn, mean
from fastboot._typing import Floats, Indices

_EPSILON = float(np.finfo(np.float64).eps)


def variance(x: Column, *, ddof: float = 0) -> Scalar:
    moment = central_moment(x, x)
    return moment * (count(x) / np.maximum(count(x) - ddof, 0)) if ddof else moment


def standard_deviation(x: Column, *, ddof: float = 0) -> Scalar:
    return np.sqrt(variance(x, ddof=ddof))


def _standardized_moment(x: Column, order: int) -> Scalar:
    x = x.rescaled()
    second = central_moment(x, x)
    constant = second <= (_EPSILON * mean(x)) ** 2
    return where(constant, np.nan, central_moment(*[x] * order) / second ** (order / 2))


def skew(x: Column, *, bias: bool = True) -> Scalar:
    value, n = _standardized_moment(x, 3), count(x)
    return value if bias else value * where(n > 2, np.sqrt(n * (n - 1)) / (n - 2), 1.0)


def kurtosis(x: Column, *, fisher: bool = True, bias: bool = True) -> Scalar:
    value, n = _standardized_moment(x, 4), count(x)
    if not bias:
        corrected = ((n * n - 1) * value - 3 * (n - 1) ** 2) / ((n - 2) * (n - 3)) + 3
        value = where(n > 3, corrected, value)
    return value - 3 if fisher else value


def _ranked(reduction: ranks.Ranked) -> Scalar:
    result: Scalar = reduction
    for x in reduction.columns:
        if x.summable is not None:
            result = if_drawn(x, np.isnan(x.values), np.nan, result)
    return result


def _only_output(reduction: ranks.Ranked) -> Scalar:
    return Apply(operator.itemgetter(0), _ranked(reduction))


def _interpolated(lower: Floats, upper: Floats, position: Floats) -> Floats:
    gap = upper - lower
    if np.size(position) == 1:  # as when every resample has the same size
        share = position.item() % 1
        return lower + gap * share if share < 0.5 else upper - gap * (1 - share)
    part = position % 1
    return np.where(part < 0.5, lower + gap * part, upper - gap * (1 - part))


QUANTILE_RULES: dict[str, Callable[[Floats, Floats, Floats], Floats]] = {
    "linear": _interpolated,
    "lower": lambda lower, upper, position: lower,
    "higher": lambda lower, upper, position: np.where(position % 1 > 0, upper, lower),
    "nearest": lambda lower, upper, position: np.where(np.rint(position) > position, upper, lower),
    "nearest, halves up": lambda lower, upper, position: np.where(position % 1 < 0.5, lower, upper),
    "midpoint": lambda lower, upper, position: _interpolated(lower, upper, (position % 1 > 0) / 2),
}


def order_statistic(x: Column, q: float, rule: Callable[..., Floats]) -> Scalar:
    """`rule` picks from the two values around the quantile's position."""
    neighbours = _ranked(ranks.Neighbours(x, parameter=q))
    return Apply(
        lambda pair, position: rule(pair[0], pair[1], position), neighbours, (count(x) - 1) * q
    )


def quantile(x: Column, *, q: Any, method: str = "linear") -> Scalar:
    if method not in QUANTILE_RULES:
        raise NotCompiled(f"the quantile method {method!r} is not in the kernel")
    if method == "linear" and np.asarray(q).dtype.kind in "biu" and np.isinf(x.values).any():
        raise NotCompiled("versions of NumPy differ on a whole quantile level beside infinity")
    q = np.asarray(q, dtype=np.float64)
    if q.size == 0 or not all(0 <= each <= 1 for each in q.flat):
        raise ValueError("A quantile's `q` must be from 0 to 1, and a percentile's from 0 to 100.")
    if q.ndim:
        return Apply(stacked, *(quantile(x, q=each, method=method) for each in q))
    return order_statistic(x, float(q), QUANTILE_RULES[method])


def percentile(x: Column, *, q: Any, method: str = "linear") -> Scalar:
    return quantile(x, q=np.divide(q, 100), method=method)


def median(x: Column) -> Scalar:
    return order_statistic(x, 0.5, middle)


def middle(lower: Floats, upper: Floats, position: Floats) -> Floats:
    if position.size == 1:
        return (lower + upper) / 2 if position.item() % 1 > 0 else lower
    return np.where(position % 1 > 0, (lower + upper) / 2, lower)


def minimum(x: Column) -> Scalar:
    return quantile(x, q=0, method="lower")


def maximum(x: Column) -> Scalar:
    return quantile(x, q=1, method="lower")


def trimmed_mean(x: Column, *, proportiontocut: float) -> Scalar:
    if not 0 <= proportiontocut < 0.5:
        raise NotCompiled("the share to trim is not from 0 up to 0.5")
    return _only_output(ranks.TrimmedMean(x, parameter=proportiontocut))


def largest_gap(x: Column) -> Scalar:
    return _only_output(ranks.LargestGap(x))


def mean_difference(x: Column, y: Column) -> Scalar:
    return mean(x) - mean(y)


def median_difference(x: Column, y: Column) -> Scalar:
    return median(x) - median(y)


def mean_ratio(x: Column, y: Column) -> Scalar:
    return mean(x) / mean(y)


def student_t(x: Column, y: Column) -> Scalar:
    m, n = count(x), count(y)
    pooled = (m * variance(x) + n * variance(y)) * ((1 / m + 1 / n) / (m + n - 2))
    return gap_between_means(x, y) / np.sqrt(pooled)


def welch_t(x: Column, y: Column) -> Scalar:
    squared_error = variance(x) * (1 / (count(x) - 1)) + variance(y) * (1 / (count(y) - 1))
    return gap_between_means(x, y) / np.sqrt(squared_error)


def one_sample_t(x: Column) -> Scalar:
    return mean(x) / np.sqrt(variance(x) / (count(x) - 1))


def _total(terms: list[Scalar]) -> Scalar:
    """By halves, so that the graph stays shallow however many terms there are."""
    half = len(terms) // 2
    return _total(terms[:half]) + _total(terms[half:]) if half else terms[0]


def f_oneway(*groups: Column) -> Scalar:
    sizes = [count(x) for x in groups]
    n_rows = _total(sizes)
    gaps = [gap_between_means(x, groups[0]) for x in groups]
    centre = _total([n * gap for n, gap in zip(sizes, gaps, strict=True)]) / n_rows
    between = _total([n * (gap - centre) ** 2 for n, gap in zip(sizes, gaps, strict=True)])
    within = _total([n * variance(x) for n, x in zip(sizes, groups, strict=True)])
    return between / within * ((n_rows - len(groups)) / (len(groups) - 1))


def pearson(x: Column, y: Column) -> Scalar:
    x, y = x.rescaled(), y.rescaled()
    r = central_moment(x, y) / (standard_deviation(x) * standard_deviation(y))
    return np.minimum(np.maximum(r, -1.0), 1.0)


def shares_of_r_squared(*columns: Column, edges: Indices, normalize: bool) -> Scalar:
    """Of the groups of predictors between `edges`; the last column is the response."""

    def shares(*covariances: Floats) -> Floats:
        parts = _core.explained_by_each(stacked(*covariances), edges)
        return parts / sum(parts) if normalize else parts

    scaled = [x.rescaled() for x in columns]
    node = Apply(
        shares, *(central_moment(x, y) for i, x in enumerate(scaled) for y in scaled[: i + 1])
    )
    node.cost = 2.0 ** len(edges) * (10 + (len(columns) - len(edges)) ** 2)
    return node


def spearman(x: Column, y: Column) -> Scalar:
    x, y = x.ordinal, y.ordinal
    if x.sample != y.sample:  # reordering a sample keeps its ranks
        return pearson(ranks.midranks(x), ranks.midranks(y))
    return _only_output(ranks.RankCorrelation(x, y))


def auc(labels: Column, scores: Column) -> Scalar:
    values, scores = labels.ordinal.values, scores.ordinal
    positive = values == np.fmax.reduce(values, axis=-1, keepdims=True)
    negative = values == np.fmin.reduce(values, axis=-1, keepdims=True)
    missing = np.isnan(values)
    if not np.all(positive | negative | missing):
        raise UnsuitableData(
            "The AUC needs labels of two classes, but these have more; "
            "pass the labels first and the scores second."
        )
    binary = Column(labels.sample, np.where(missing, np.nan, positive), labels.where)
    if labels.sample != scores.sample:
        covariance = central_moment(binary, ranks.midranks(scores))
        return 0.5 + covariance / (count(binary) * variance(binary))
    return _only_output(ranks.AreaUnderCurve(binary, scores))
