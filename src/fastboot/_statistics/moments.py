"""Sums, means and central moments, written in terms of sums under the counts."""

import functools
import itertools
import math
import operator
from collections import Counter
from typing import Any

import numpy as np

from fastboot._statistics.column import Column
from fastboot._statistics.expression import Apply, CrossSum, Guarded, Scalar, Size, Sum, where
from fastboot._typing import Array, Floats, Mask

# A variance below this share of the raw second moment has lost four bits, and is redone.
_CANCELLED = 1 / 16


def count(x: Column) -> Scalar:
    return Size(x.sample, x.values.shape[-1]) if x.where is None else Sum(x.sample, x.where)


def if_drawn(x: Column, rows: Mask, then: Any, otherwise: Any) -> Any:
    """`then` in the resamples that draw any of these rows."""
    rows = x.restricted(rows)
    return where(Sum(x.sample, rows) > 0, then, otherwise) if rows.any() else otherwise


def total(x: Column) -> Scalar:
    # Taking out the value nearest zero removes an offset, and cannot cause cancellation.
    low, high = x.finite.min(axis=-1, keepdims=True), x.finite.max(axis=-1, keepdims=True)
    origin = np.minimum(np.maximum(low, 0.0), high)
    result: Scalar
    if origin.any():
        result = Sum(x.sample, x.finite - origin) + count(x) * origin
    else:
        result = Sum(x.sample, x.finite)
    if x.summable is None:
        return result
    # NaN is on both sides, and the two infinities add up to it.
    above = if_drawn(x, ~(x.values < np.inf), np.inf, 0.0)
    below = if_drawn(x, ~(x.values > -np.inf), -np.inf, 0.0)
    return result + above + below


def mean(x: Column) -> Scalar:
    return total(x) / count(x)


def central_moment(*columns: Column) -> Scalar:
    """The mean of the product of the columns' deviations from their means.

    The columns come from one sample and share one `where`, or are two of reordered samples.
    """
    powers = Counter(columns)
    first = columns[0]
    size = count(first)

    @functools.cache
    def raw(*factors: Column) -> Scalar:
        sample = factors[0].sample
        if sample != factors[-1].sample:
            x, y = factors
            return CrossSum((x.sample, y.sample), x.centred, y.centred) / size
        return Sum(sample, *(x.centred for x in factors)) / size

    # Expand the product of (deviation - its mean) ** power. The terms of degree 0 and 1 are alike.
    quick = raw(*powers.elements())
    for kept in itertools.product(*(range(power + 1) for power in powers.values())):
        factors = Counter(dict(zip(powers, kept, strict=True)))
        degree, others = sum(kept), [raw(x) for x in (powers - factors).elements()]
        if degree == 1 or not others:
            continue
        term = functools.reduce(
            operator.mul, [raw(*factors.elements()), *others] if degree else others
        )
        times = math.prod(map(math.comb, powers.values(), kept)) if degree else 1 - len(columns)
        term = term if abs(times) == 1 else term * abs(times)
        quick = quick + term if times * (-1) ** len(others) > 0 else quick - term

    moment = quick
    if all(x.sample == first.sample for x in columns):
        spreads = [moment for x in powers for moment in (raw(x), raw(x, x))]
        inside = np.ones(first.values.shape[-1], bool) if first.where is None else first.where
        arrays: list[Array] = [inside, *(x.finite for x in columns)]
        doubtful = Apply(_has_cancelled, quick, size, *spreads)
        moment = Guarded(quick, doubtful, _two_passes, first.sample, arrays)
    for x in powers:
        if x.summable is not None:
            moment = if_drawn(x, ~np.isfinite(x.values), np.nan, moment)
    return moment


def _has_cancelled(quick: Floats, size: Floats, *shifts_and_squares: Floats) -> Mask:
    # A power that overflowed makes NaN even of the resamples that lack it.
    doubtful = np.isnan(quick)
    if doubtful.any():
        doubtful &= size > 0
    for shift, square in zip(shifts_and_squares[::2], shifts_and_squares[1::2], strict=True):
        least = shift * shift
        least *= 1 / (1 - _CANCELLED)
        doubtful |= least > square
    return doubtful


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
