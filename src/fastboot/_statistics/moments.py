"""Sums, means and central moments, written in terms of sums under the counts.

The public functions take columns, and return a node that has the statistic of each resample.
"""

import functools
import itertools
import math
import operator
from typing import NamedTuple

import numpy as np

from fastboot._statistics.column import Column
from fastboot._statistics.expression import Apply, Argument, Guarded, Scalar, where
from fastboot._statistics.reductions import CrossSum, Size, Sum
from fastboot._typing import Array, Floats, Mask

# A variance below this proportion of the raw second moment has lost four bits to cancellation, and
# is recomputed in two passes.
_LEAST_VARIANCE_RATIO = 1 / 16


def count_of(sample: int, n_rows: int, included: Mask | None) -> Scalar:
    """Count the drawn rows that are `included`, or all of the drawn rows if that is None."""
    return Size(sample, n_rows) if included is None else Sum(sample, included)


def count(x: Column) -> Scalar:
    """Count the drawn rows that take part in the column's reductions."""
    return count_of(x.sample, x.values.shape[-1], x.where)


def if_drawn(x: Column, rows: Mask, then: Scalar | float, otherwise: Argument) -> Argument:
    """Choose `then` in the resamples that draw any of these rows of `x`, and else `otherwise`."""
    rows = x.restricted(rows)
    if not rows.any():
        return otherwise
    return where(Sum(x.sample, rows) > 0, then, otherwise)


def total(x: Column) -> Scalar:
    """Sum the drawn values. One that is not finite affects only the resamples that draw it."""
    origin, offsets = x.origin_and_offsets
    result: Scalar = Sum(x.sample, offsets, column=x)
    if origin is not None:
        result = result + count(x) * origin
    if x.summable is None:
        return result
    # A NaN is in both masks, and the two infinities then add up to NaN.
    plus_infinity = if_drawn(x, ~(x.values < np.inf), np.inf, 0.0)
    minus_infinity = if_drawn(x, ~(x.values > -np.inf), -np.inf, 0.0)
    return result + plus_infinity + minus_infinity


def mean(x: Column) -> Scalar:
    result = total(x) / count(x)
    if x.is_boolean:
        result.bounds = (0.0, 1.0)
    return result


def _raw_moment(*factors: Column) -> Scalar:
    """Average the product of the columns, each less its fixed `centre` rather than its mean."""
    x, y = factors[0], factors[-1]
    if x.sample != y.sample:
        return CrossSum((x.sample, y.sample), x.centred, y.centred) * (1 / count(x))
    return Sum(x.sample, *[factor.centred for factor in factors]) * (1 / count(x))


def difference_of_finite_means(x: Column, y: Column) -> Scalar:
    """Compute `mean(x) - mean(y)` for finite rows, from sums that the variances need anyway."""
    return (_raw_moment(x) - _raw_moment(y)) + (x.centre - y.centre)


class _Term(NamedTuple):
    """A term in the expansion of a central moment: a coefficient, a raw moment and some means.

    The lists hold the numbers of columns, each repeated as often as its power.
    """

    coefficient: int
    in_raw_moment: list[int]
    in_means: list[int]


@functools.cache
def _binomial_terms(powers: tuple[int, ...]) -> list[_Term]:
    """Expand the mean of the product over i of (x[i] - mean(x[i])) ** powers[i].

    The leading term, which is the raw moment with no means, is left out.
    """
    terms = []
    for raw_powers in itertools.product(*(range(power + 1) for power in powers)):
        in_raw_moment: list[int] = []
        in_means: list[int] = []
        for i, raw_power in enumerate(raw_powers):
            in_raw_moment += [i] * raw_power
            in_means += [i] * (powers[i] - raw_power)
        if not in_means or len(in_raw_moment) == 1:
            continue
        if in_raw_moment:
            coefficient = math.prod(map(math.comb, powers, raw_powers))
        else:
            # A raw moment of degree 1 is a mean too, so this product of means takes in those terms.
            coefficient = 1 - sum(powers)
        terms.append(_Term(coefficient * (-1) ** len(in_means), in_raw_moment, in_means))
    return terms


def _from_raw_moments(*columns: Column) -> tuple[Scalar, Scalar]:
    """Return the central moment by its binomial expansion, and the raw moment that leads it."""
    distinct = list(dict.fromkeys(columns))
    powers = tuple(map(columns.count, distinct))
    raw_moment = _raw_moment(*sorted(columns, key=distinct.index))
    means = list(map(_raw_moment, distinct))
    moment = raw_moment
    for coefficient, in_raw_moment, in_means in _binomial_terms(powers):
        factors = [means[i] for i in in_means]
        if in_raw_moment:
            factors.insert(0, _raw_moment(*[distinct[i] for i in in_raw_moment]))
        term = functools.reduce(operator.mul, factors)
        if abs(coefficient) != 1:
            term = term * abs(coefficient)
        moment = moment + term if coefficient > 0 else moment - term
    return moment, raw_moment


def _variance_and_check(x: Column) -> tuple[Scalar, Scalar]:
    """Return the variance from raw moments, and a node that is true where it is accurate.

    The check also fails on NaN, which an overflow leaves even where its row is not drawn.
    """
    if x.cached_variance is None:
        variance, raw_moment = _from_raw_moments(x, x)
        is_accurate = Apply(np.greater_equal, variance, raw_moment * _LEAST_VARIANCE_RATIO)
        x.cached_variance = variance, is_accurate
    return x.cached_variance


def central_moment(*columns: Column) -> Scalar:
    """Average the product of the columns' deviations from their means.

    So `(x, x)` gives a variance, `(x, y)` a covariance, and `(x, x, x)` a third moment. The columns
    come from one sample and share one `where`, or are two columns of samples that are reordered.
    """
    first, distinct = columns[0], list(dict.fromkeys(columns))
    if columns == (first, first):
        moment, _ = _variance_and_check(first)
    else:
        moment, _ = _from_raw_moments(*columns)
    if all(x.sample == first.sample for x in distinct):
        moment = _guard_against_cancellation(moment, columns, distinct)
    if columns == (first, first):
        moment.bounds = (0.0, math.inf)
    for x in distinct:
        if x.summable is not None:
            moment = if_drawn(x, ~np.isfinite(x.values), np.nan, moment)
    return moment


def _guard_against_cancellation(
    moment: Scalar, columns: tuple[Column, ...], distinct: list[Column]
) -> Scalar:
    """Have the moment recomputed in two passes wherever any column's variance is inaccurate."""
    first = columns[0]
    checks = [_variance_and_check(x)[1] for x in distinct]
    if len(columns) > 2:  # a higher power can overflow, and leave NaN, where the squares do not
        checks.append(moment == moment)
    is_accurate = functools.reduce(operator.and_, checks)
    if first.where is None:
        included = np.ones(first.values.shape[-1], bool)
    else:
        included = first.where
        is_accurate = is_accurate | (count(first) == 0)  # with no rows, NaN is the right answer
    values = [x.finite for x in columns]
    return Guarded(moment, is_accurate, _two_pass_moment, first.sample, included, values)


def _two_pass_moment(counts: Array, included: Mask, *columns: Floats) -> Floats:
    """Compute a central moment from deviations. The arguments broadcast to (cells, rows)."""
    weights = counts * included
    total_weight = weights.sum(axis=-1)
    product = weights
    for values in columns:
        product = product * _deviations(values, weights)
    return product.sum(axis=-1) / total_weight


def _deviations(values: Floats, weights: Array) -> Floats:
    """Subtract the weighted mean. If the drawn values are constant, the result is exactly 0.

    A row that is not drawn gets a finite value, so that its weight of 0 removes it.
    """
    a_drawn_value = np.take_along_axis(values, weights.argmax(axis=-1, keepdims=True), axis=-1)
    shifted = np.where(weights > 0, values - a_drawn_value, 0.0)
    weighted_sum = (weights * shifted).sum(axis=-1, keepdims=True)
    return shifted - weighted_sum / weights.sum(axis=-1, keepdims=True)
