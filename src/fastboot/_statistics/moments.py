"""Sums, means and central moments, written in terms of sums under the counts."""

import functools
import itertools
import math
import operator
from typing import Any

import numpy as np

from fastboot._statistics.column import Column
from fastboot._statistics.expression import Apply, Guarded, Scalar, where
from fastboot._statistics.reductions import CrossSum, Size, Sum
from fastboot._typing import Array, Floats, Mask

# A variance below this share of the raw second moment has lost four bits, and is redone.
_CANCELLED = 1 / 16


def count_of(sample: int, n_rows: int, inside: Mask | None) -> Scalar:
    return Size(sample, n_rows) if inside is None else Sum(sample, inside)


def count(x: Column) -> Scalar:
    return count_of(x.sample, x.values.shape[-1], x.where)


def if_drawn(x: Column, rows: Mask, then: Any, otherwise: Any) -> Any:
    """`then` in the resamples that draw any of these rows."""
    rows = x.restricted(rows)
    return where(Sum(x.sample, rows) > 0, then, otherwise) if rows.any() else otherwise


def total(x: Column) -> Scalar:
    origin, values = x.from_origin
    result: Scalar = Sum(x.sample, values)
    if origin is not None:
        result = result + count(x) * origin
    if x.summable is None:
        return result
    # NaN is on both sides, and the two infinities add up to it.
    above = if_drawn(x, ~(x.values < np.inf), np.inf, 0.0)
    below = if_drawn(x, ~(x.values > -np.inf), -np.inf, 0.0)
    return result + above + below


def mean(x: Column) -> Scalar:
    return total(x) / count(x)


def _raw_moment(*factors: Column) -> Scalar:
    """The mean of a product of centred columns."""
    x, y = factors[0], factors[-1]
    if x.sample != y.sample:
        return CrossSum((x.sample, y.sample), x.centred, y.centred) * (1 / count(x))
    return Sum(x.sample, *[each.centred for each in factors]) * (1 / count(x))


def gap_between_means(x: Column, y: Column) -> Scalar:
    """For finite rows, from the sums that their variances need anyway."""
    return (_raw_moment(x) - _raw_moment(y)) + (x.centre - y.centre)


@functools.cache
def _binomial_terms(powers: tuple[int, ...]) -> list[tuple[int, list[int], list[int]]]:
    """Each term's factor, the columns in its product, and those that give it their means."""
    terms = []
    for kept in itertools.product(*(range(power + 1) for power in powers)):
        own = [i for i, k in enumerate(kept) for _ in range(k)]
        means = [i for i, k in enumerate(kept) for _ in range(powers[i] - k)]
        if len(own) != 1 and means:  # the terms of degree 1 are multiples of that of degree 0
            times = math.prod(map(math.comb, powers, kept)) if own else 1 - sum(powers)
            terms.append((times * (-1) ** len(means), own, means))
    return terms


def _expanded(*columns: Column) -> tuple[Scalar, Scalar]:
    """The product of (centred column - its mean) ** power, multiplied out; and its first term."""
    distinct = list(dict.fromkeys(columns))
    result = raw = _raw_moment(*sorted(columns, key=distinct.index))
    mean_of = list(map(_raw_moment, distinct))
    for times, own, means in _binomial_terms(tuple(map(columns.count, distinct))):
        factors = [_raw_moment(*[distinct[i] for i in own])] if own else []
        term = functools.reduce(operator.mul, factors + [mean_of[i] for i in means])
        term = term if abs(times) == 1 else term * abs(times)
        result = result + term if times > 0 else result - term
    return result, raw


def _checked_variance(x: Column) -> tuple[Scalar, Scalar]:
    """The check also fails on NaN, which an overflow leaves even where its row is not drawn."""
    if x.variance is None:
        variance, raw = _expanded(x, x)
        x.variance = variance, Apply(np.greater_equal, variance, raw * _CANCELLED)
    return x.variance


def central_moment(*columns: Column) -> Scalar:
    """The mean of the product of the columns' deviations from their means.

    The columns come from one sample and share one `where`, or are two of reordered samples.
    """
    first, distinct = columns[0], list(dict.fromkeys(columns))
    moment, _ = _checked_variance(first) if columns == (first, first) else _expanded(*columns)
    if all(x.sample == first.sample for x in distinct):
        checks = [_checked_variance(x)[1] for x in distinct]
        if len(columns) > 2:
            checks.append(moment == moment)
        trusted = functools.reduce(operator.and_, checks)
        if first.where is not None:
            trusted = trusted | (count(first) == 0)
        inside = np.ones(first.values.shape[-1], bool) if first.where is None else first.where
        arrays: list[Array] = [inside, *(x.finite for x in columns)]
        moment = Guarded(moment, trusted, _two_passes, first.sample, arrays)
    for x in distinct:
        if x.summable is not None:
            moment = if_drawn(x, ~np.isfinite(x.values), np.nan, moment)
    return moment


def _two_passes(counts: Array, inside: Mask, *columns: Floats) -> Floats:
    weights = counts * inside
    size = weights.sum(axis=-1)
    product = weights
    for values in columns:
        product = product * deviations(values, weights)
    return product.sum(axis=-1) / size


def deviations(values: Floats, weights: Array) -> Floats:
    """Values less their weighted mean: exactly 0 if constant, and 0 where not drawn."""
    drawn = np.take_along_axis(values, weights.argmax(axis=-1, keepdims=True), -1)
    shifted = np.where(weights > 0, values - drawn, 0.0)
    return shifted - (weights * shifted).sum(-1, keepdims=True) / weights.sum(-1, keepdims=True)
