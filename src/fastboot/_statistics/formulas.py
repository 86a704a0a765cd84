"""Each compiled statistic, written once as a function from columns to an expression.

Keyword arguments mean what they mean to the NumPy or SciPy function of the same name.
"""

import operator
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from fastboot._errors import UnsuitableData
from fastboot._statistics import ranks
from fastboot._statistics.column import Column
from fastboot._statistics.expression import Apply, NotCompiled, Scalar, stacked, where
from fastboot._statistics.moments import (
    central_moment,
    count,
    difference_of_finite_means,
    if_drawn,
    mean,
)
from fastboot._typing import Floats

# Gives a quantile from the order statistics just below and above it, and from its position among
# the sorted values, which is (n - 1) q.
QuantileRule = Callable[[Floats, Floats, Floats], Floats]

_EPSILON = float(np.finfo(np.float64).eps)


def variance(x: Column, *, ddof: float = 0) -> Scalar:
    moment = central_moment(x, x)
    if not ddof:
        return moment
    return moment * (count(x) / np.maximum(count(x) - ddof, 0))


def standard_deviation(x: Column, *, ddof: float = 0) -> Scalar:
    return np.sqrt(variance(x, ddof=ddof))


def _standardized_moment(x: Column, order: int) -> Scalar:
    """Divide a central moment by that power of the standard deviation; NaN for a constant."""
    x = x.rescaled()
    second_moment = central_moment(x, x)
    is_constant = second_moment <= (_EPSILON * mean(x)) ** 2
    factors = [x] * order
    return where(is_constant, np.nan, central_moment(*factors) / second_moment ** (order / 2))


def skew(x: Column, *, bias: bool = True) -> Scalar:
    value, n = _standardized_moment(x, 3), count(x)
    if bias:
        return value
    return value * where(n > 2, np.sqrt(n * (n - 1)) / (n - 2), 1.0)


def kurtosis(x: Column, *, fisher: bool = True, bias: bool = True) -> Scalar:
    value, n = _standardized_moment(x, 4), count(x)
    if not bias:
        corrected = ((n * n - 1) * value - 3 * (n - 1) ** 2) / ((n - 2) * (n - 3)) + 3
        value = where(n > 3, corrected, value)
    return value - 3 if fisher else value


def propagating_nan(reduction: ranks.Ranked) -> Scalar:
    """Make the reduction NaN in the resamples that draw a missing value, which it would skip."""
    result: Scalar = reduction
    for x in reduction.columns:
        if x.summable is not None:
            result = if_drawn(x, np.isnan(x.values), np.nan, result)
    return result


def single_output(reduction: ranks.Ranked) -> Scalar:
    """Turn a reduction that has one output into a statistic, by dropping the axis of outputs."""
    return Apply(operator.itemgetter(0), propagating_nan(reduction))


def within(node: Scalar, low: float, high: float) -> Scalar:
    """Declare the range of a node's values."""
    node.bounds = (low, high)
    return node


def _linear(lower: Floats, upper: Floats, position: Floats) -> Floats:
    """Interpolate from the nearer of the two values, as NumPy does."""
    width = upper - lower
    if np.size(position) == 1:  # as when every resample has the same size
        fraction = position.item() % 1
        return lower + width * fraction if fraction < 0.5 else upper - width * (1 - fraction)
    fractions = position - np.floor(position)
    return np.where(fractions < 0.5, lower + width * fractions, upper - width * (1 - fractions))


def _lower(lower: Floats, upper: Floats, position: Floats) -> Floats:
    return lower


def _higher(lower: Floats, upper: Floats, position: Floats) -> Floats:
    return np.where(position % 1 > 0, upper, lower)


def _nearest_halves_to_even(lower: Floats, upper: Floats, position: Floats) -> Floats:
    return np.where(np.rint(position) > position, upper, lower)


def _nearest_halves_up(lower: Floats, upper: Floats, position: Floats) -> Floats:
    return np.where(position % 1 < 0.5, lower, upper)


def _midpoint(lower: Floats, upper: Floats, position: Floats) -> Floats:
    return _linear(lower, upper, np.where(position % 1 > 0, 0.5, 0.0))


def middle(lower: Floats, upper: Floats, position: Floats) -> Floats:
    """The `QuantileRule` of `np.median`, which averages two values instead of interpolating."""
    if position.size == 1:
        return (lower + upper) / 2 if position.item() % 1 > 0 else lower
    return np.where(position > np.floor(position), (lower + upper) / 2, lower)


# By the `method` of `np.quantile`, which has all but "nearest, halves up".
QUANTILE_RULES: dict[str, QuantileRule] = {
    "linear": _linear,
    "lower": _lower,
    "higher": _higher,
    "nearest": _nearest_halves_to_even,
    "nearest, halves up": _nearest_halves_up,
    "midpoint": _midpoint,
}


def _quantile_by_rule(x: Column, q: float, rule: QuantileRule) -> Scalar:
    """Apply `rule` to the two order statistics around the quantile at level `q`."""

    def apply_rule(neighbours: Floats, position: Floats) -> Floats:
        return rule(neighbours[0], neighbours[1], position)

    neighbours = propagating_nan(ranks.QuantileNeighbours(x, parameter=q))
    return Apply(apply_rule, neighbours, (count(x) - 1) * q)


def quantile(x: Column, *, q: ArrayLike, method: str = "linear") -> Scalar:
    """Compute the quantile at level `q`. The axes of an array of levels come first."""
    if method not in QUANTILE_RULES:
        raise NotCompiled(f"the quantile method {method!r} is not compiled")
    if method == "linear" and np.asarray(q).dtype.kind in "biu" and np.isinf(x.values).any():
        raise NotCompiled("versions of NumPy differ on a whole quantile level beside infinity")
    levels = np.asarray(q, dtype=np.float64)
    if levels.size == 0 or not all(0 <= level <= 1 for level in levels.flat):
        raise ValueError("A quantile's `q` must be from 0 to 1, and a percentile's from 0 to 100.")
    if levels.ndim > 0:
        return Apply(stacked, *(quantile(x, q=level, method=method) for level in levels))
    return _quantile_by_rule(x, float(levels), QUANTILE_RULES[method])


def percentile(x: Column, *, q: ArrayLike, method: str = "linear") -> Scalar:
    return quantile(x, q=np.divide(q, 100), method=method)


def median(x: Column) -> Scalar:
    return _quantile_by_rule(x, 0.5, middle)


def minimum(x: Column) -> Scalar:
    return quantile(x, q=0, method="lower")


def maximum(x: Column) -> Scalar:
    return quantile(x, q=1, method="lower")


def trimmed_mean(x: Column, *, proportiontocut: float) -> Scalar:
    if not 0 <= proportiontocut < 0.5:
        raise NotCompiled("the proportion to trim is not from 0 up to 0.5")
    return single_output(ranks.TrimmedMean(x, parameter=proportiontocut))


def kolmogorov_distance(x: Column) -> Scalar:
    """Compute the Kolmogorov distance between a resample's distribution and the data's."""
    return single_output(ranks.KolmogorovDistance(x))


def mean_difference(x: Column, y: Column) -> Scalar:
    return mean(x) - mean(y)


def median_difference(x: Column, y: Column) -> Scalar:
    return median(x) - median(y)


def mean_ratio(x: Column, y: Column) -> Scalar:
    return mean(x) / mean(y)


def student_t(x: Column, y: Column) -> Scalar:
    """Compute the two-sample t with a pooled variance."""
    m, n = count(x), count(y)
    sum_of_squares = m * variance(x) + n * variance(y)
    squared_se = sum_of_squares * ((1 / m + 1 / n) / (m + n - 2))
    t = difference_of_finite_means(x, y) / np.sqrt(squared_se)
    t.follows_mean_difference = x, y, False
    return t


def welch_t(x: Column, y: Column) -> Scalar:
    """Compute the two-sample t with separate variances."""
    squared_se = variance(x) * (1 / (count(x) - 1)) + variance(y) * (1 / (count(y) - 1))
    t = difference_of_finite_means(x, y) / np.sqrt(squared_se)
    t.follows_mean_difference = x, y, True  # it is then Student's
    return t


def one_sample_t(x: Column) -> Scalar:
    """Compute the t for the hypothesis that the mean is 0."""
    return mean(x) / np.sqrt(variance(x) / (count(x) - 1))


def _pairwise_sum(terms: list[Scalar]) -> Scalar:
    """Add nodes by halves, so that the graph stays shallow however many there are."""
    if len(terms) <= 1:
        return terms[0]
    half = len(terms) // 2
    return _pairwise_sum(terms[:half]) + _pairwise_sum(terms[half:])


def f_oneway(*groups: Column) -> Scalar:
    """Compute the F of a one-way analysis of variance."""
    sizes = [count(x) for x in groups]
    n_rows = _pairwise_sum(sizes)
    # Means are measured from that of the first group, so that a common offset costs no accuracy.
    means = [difference_of_finite_means(x, groups[0]) for x in groups]
    grand_mean = _pairwise_sum([n * m for n, m in zip(sizes, means, strict=True)]) / n_rows
    ss_between = _pairwise_sum(
        [n * (m - grand_mean) ** 2 for n, m in zip(sizes, means, strict=True)]
    )
    ss_within = _pairwise_sum([n * variance(x) for n, x in zip(sizes, groups, strict=True)])
    return ss_between / ss_within * ((n_rows - len(groups)) / (len(groups) - 1))


def pearson(x: Column, y: Column) -> Scalar:
    """Compute the correlation, clipped so that rounding cannot take it beyond -1 or 1."""
    x, y = x.rescaled(), y.rescaled()
    r = central_moment(x, y) / (standard_deviation(x) * standard_deviation(y))
    return np.minimum(np.maximum(r, -1.0), 1.0)


def spearman(x: Column, y: Column) -> Scalar:
    """Compute the correlation of the midranks."""
    x, y = x.ordinal, y.ordinal
    if x.sample != y.sample:  # each sample is only reordered, which keeps its ranks
        return pearson(ranks.midranks(x), ranks.midranks(y))
    return within(single_output(ranks.RankCorrelation(x, y)), -1, 1)


def auc(labels: Column, scores: Column) -> Scalar:
    """Compute the area under the ROC curve. The greater label is positive, and ties count half."""
    label_values, scores = labels.ordinal.values, scores.ordinal
    is_positive = label_values == np.fmax.reduce(label_values, axis=-1, keepdims=True)
    is_negative = label_values == np.fmin.reduce(label_values, axis=-1, keepdims=True)
    is_missing = np.isnan(label_values)
    if not np.all(is_positive | is_negative | is_missing):
        raise UnsuitableData(
            "The AUC needs labels of two classes, but these have more; "
            "pass the labels first and the scores second."
        )
    indicator = Column(labels.sample, np.where(is_missing, np.nan, is_positive), labels.where)
    if labels.sample != scores.sample:
        # Reordering keeps the ranks, so this is Mann and Whitney's rank sum, as a covariance.
        covariance = central_moment(indicator, ranks.midranks(scores))
        return 0.5 + covariance / (count(indicator) * variance(indicator))
    return within(single_output(ranks.AreaUnderCurve(indicator, scores)), 0, 1)
