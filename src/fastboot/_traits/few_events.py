"""Limits for a compiled statistic of counts, when some count is small.

A sum of a column with two values counts k events in n rows. Clopper and Pearson's limits for it are
quantiles of Beta(k, n - k + 1) and Beta(k + 1, n - k): the distribution of the proportion after one
more row that goes against the limit. For several such sums, the rows of a sample fall into a few
kinds, whose proportions are Dirichlet variates with one more row of the least favourable kind.
Passing those through the statistic's finish gives the exact conditional interval for a ratio of two
rates, and Fay, Proschan and Brittain's (2015) melded interval for their difference.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from fastboot._data.samples import Data
from fastboot._evaluators.base import Evaluator, Traced
from fastboot._inference.contain import extent
from fastboot._inference.facts import EVENT_RANKS, N_EVENT_VARIATES, EventLimits, MissingEvents
from fastboot._schemes.draw import Draw
from fastboot._statistics.column import Column
from fastboot._statistics.expression import Expression, Reduced
from fastboot._statistics.reductions import Reduction
from fastboot._traits.missing_events import effective_units
from fastboot._traits.outputs import Output, outputs_of
from fastboot._traits.two_values import two_values
from fastboot._typing import Array, Floats, Indices, Mask

FEW = 10  # rows of one kind
_MOST_INDICATORS = 6  # in a sample; with more, the kinds of row are too many
_MOST_LANES = 256  # at a time
_MOST_TABULATED = 30  # above this shape, Wilson and Hilferty's gamma quantiles are accurate
_LATTICE_MULTIPLIER = 1487  # a Korobov lattice of `N_EVENT_VARIATES` points
_FEWEST_ROWS = 7  # fewer may have two values by chance, so those count events only as 0 and 1


class _Kinds(NamedTuple):
    """The kinds of row in one sample. Arrays have the lanes' axes first, and the kinds' last."""

    counts: Floats
    terms: Reduced  # what a row of each kind adds to each sum
    is_possible: Mask  # the extra row may be of this kind
    is_summed: Reduced  # 0 where a sum's mask leaves out the kind

    def sums(self, weights: Floats) -> Reduced:
        """The sums if the kinds had these relative weights, of shape (*lanes, kinds, variates)."""
        scale = self.counts.sum(axis=-1, keepdims=True) / weights.sum(axis=-2)
        return {
            key: np.einsum("...k,...kv->...v", terms, weights) * scale
            for key, terms in self.terms.items()
        }


def may_count_events(traced: Traced) -> bool:
    """Whether the statistic sums a column that has only two values.

    A sum is ignored if it is its sample's only one, and both values occur more than `FEW` times.
    """
    sums = [r for r in traced.expression.reductions.values() if not r.is_size]
    for total in sums:
        column = total.column
        if column is None:
            continue
        values = _summed_values(column)
        low, _ = two_values(values)
        least, greatest = extent(low)
        if least > greatest:  # all are NaN, so every lane has a third value
            continue
        is_alone = column.summable is None and sum(r.sample == total.sample for r in sums) == 1
        if not is_alone or values.ndim > 1:
            return True
        if not FEW < np.count_nonzero(values == low) < len(values) - FEW:
            return True
    return False


def limits(evaluator: Evaluator, outputs: list[Output]) -> EventLimits | None:
    """The outputs' limits, for independent rows; None if no output has a small count."""
    data, estimate, traced = evaluator.data, evaluator.estimate, evaluator.traced
    assert traced is not None
    lanes = data.lanes or ()
    step = max(_MOST_LANES // math.prod(lanes[:-1]), 1)
    has_many_lanes = lanes and lanes[-1] > step
    if not has_many_lanes and len(outputs) == 1 and estimate.shape == lanes:
        return _of_output(Expression(outputs[0].node), traced.observed, data)
    found = np.full((*estimate.shape, 2, len(EVENT_RANKS)), np.nan)
    is_ratio = np.full(estimate.shape, np.nan)
    if has_many_lanes:
        for first in range(0, lanes[-1], step):
            chosen = slice(first, first + step)
            block = evaluator.on(data.select_lanes(chosen))
            if of_block := block.traced and limits(block, outputs_of(block.traced)):
                found[..., chosen, :, :], is_ratio[..., chosen] = of_block
    else:
        for node, entries in outputs:
            if of_output := _of_output(Expression(node), traced.observed, data):
                found[entries] = np.broadcast_to(of_output.limits, found.shape)[entries]
                is_ratio[entries] = np.broadcast_to(of_output.is_ratio, is_ratio.shape)[entries]
    return None if np.isnan(is_ratio).all() else EventLimits(found, is_ratio)


@np.errstate(all="ignore")
def _of_output(expression: Expression, observed: Reduced, data: Data) -> EventLimits | None:
    """The limits of one output in each lane; NaN in the lanes that have no small count."""
    sums = [r for r in expression.reductions.values() if not r.is_size]
    if not sums or not all(r.column is not None or r.counts_rows for r in sums):
        return None
    estimate = expression.evaluate(observed, None)[..., 0]
    if estimate.shape != (data.lanes or ()):
        return None
    samples, applies, has_few = [], ~np.isnan(estimate), np.isinf(estimate)
    for number, sample in enumerate(data.samples):
        of_sample = [total for total in sums if total.sample == number]
        if not of_sample:
            continue
        tabulated = _tabulate(of_sample, sample.weights, estimate.shape)
        if tabulated is None:
            return None
        kinds, has_two_values = tabulated
        applies = applies & has_two_values
        has_few = has_few | ((kinds.counts > 0) & (kinds.counts <= FEW)).any(axis=-1)
        samples.append(kinds)
    applies = applies & has_few
    if not applies.any():
        return None
    columns = [total.column for total in sums if total.column is not None]
    if any(map(_is_ever_constant, columns)):
        steps = _steps_to_unseen_values(sums)
        # If all are constant and no other value is known, `missing_events.py` looks for one.
        applies = applies & ~np.all([np.isnan(step[..., 0]) for step in steps.values()], axis=0)
        samples = [_with_unseen_events(kinds, steps) for kinds in samples]

    by_side, extra_rows_by_side = [], _least_favourable(expression, observed, samples)
    for sign, extra_rows in zip((-1, 1), extra_rows_by_side, strict=True):
        reduced, first_dimension = dict(observed), 0
        for kinds, is_extra in zip(samples, extra_rows, strict=True):
            reduced |= kinds.sums(_gamma_variates(kinds.counts + is_extra, first_dimension))
            first_dimension += is_extra.shape[-1]
        values = expression.node_values(reduced, None)
        variates, denominators = values[expression.last], _denominators(expression, values)
        for denominator in denominators:  # past a change of sign, the truth may be anywhere
            is_mostly_negative = np.mean(denominator < 0, axis=-1, keepdims=True) > 0.5
            has_other_sign = np.where(is_mostly_negative, denominator > 0, denominator < 0)
            variates = np.where(has_other_sign, sign * np.inf, variates)
        by_side.append(-sign * np.sort(-sign * variates)[..., EVENT_RANKS])
    return EventLimits(
        np.where(applies[..., None, None], np.stack(by_side, axis=-2), np.nan),
        np.where(applies, float(bool(denominators)), np.nan),
    )


def _denominators(expression: Expression, values: list[Floats]) -> list[Floats]:
    """The variates of each denominator that varies, given the values of all the nodes."""
    denominators = (
        values[inputs[1]]
        for node, inputs in zip(expression.nodes, expression.inputs, strict=True)
        if node.function is np.divide
    )
    shape = np.shape(values[expression.last])
    return [variates for variates in denominators if np.shape(variates) == shape]


def _tabulate(
    sums: list[Reduction], frequencies: Floats | None, lanes: tuple[int, ...]
) -> tuple[_Kinds, Mask] | None:
    """Count the kinds of row. Also returns the lanes in which no column has a third value."""
    indicators: dict[int, Array] = {}
    has_two_values = np.ones(lanes, dtype=bool)
    for total in sums:
        column = total.column
        mask = total.terms() if column is None else column.summable
        if mask is not None:
            indicators[id(mask)] = mask
        if column is not None:
            values = _summed_values(column)
            _, high = two_values(values)
            has_two_values &= ~np.isnan(high[..., 0])
            has_two_values &= _is_not_by_chance(column, frequencies)
            indicators[id(column)] = values == high
    if len(indicators) > _MOST_INDICATORS or not has_two_values.any():
        return None
    n_codes, n_lanes = 1 << len(indicators), has_two_values.size
    first_codes = n_codes * np.arange(n_lanes).reshape(*lanes, 1)
    codes: Indices = sum(
        (bits * (1 << i) for i, bits in enumerate(indicators.values())), first_codes
    )
    weights = None if frequencies is None else np.broadcast_to(frequencies, codes.shape).ravel()
    counts = np.bincount(codes.ravel(), weights, n_lanes * n_codes).reshape(*lanes, n_codes)
    occurs = counts.reshape(n_lanes, n_codes).any(axis=0)

    def by_kind(of_rows: Array) -> Floats:
        by_code = np.zeros(n_lanes * n_codes)
        by_code[codes] = of_rows
        return by_code.reshape(*lanes, n_codes)[..., occurs]

    terms = {total.key: by_kind(total.terms()) for total in sums}
    is_summed = {
        r.key: by_kind(r.column.restricted(np.array(True))) for r in sums if r.column is not None
    }
    counts = counts[..., occurs]
    return _Kinds(counts.astype(np.float64), terms, counts > 0, is_summed), has_two_values


def _is_not_by_chance(column: Column, frequencies: Floats | None) -> Mask | bool:
    """Whether the two values that a sum takes can be read as an event and its absence.

    A few rows may have two values by chance. So a tiny sample must hold only 0 and 1, and a sum of
    a few rows of a larger one counts only if the whole column has two values.
    """

    def count(is_included: Array) -> Floats:
        is_included = np.broadcast_to(is_included, column.values.shape)
        return is_included.sum(axis=-1) if frequencies is None else is_included @ frequencies

    values = column.values
    if (values.shape[-1] if frequencies is None else frequencies.sum()) < _FEWEST_ROWS:
        return ((values == 0) | (values == 1) | np.isnan(values)).all(axis=-1)
    if column.summable is None:
        return True
    return (count(column.summable) >= _FEWEST_ROWS) | ~np.isnan(two_values(values)[0][..., 0])


def _summed_values(column: Column) -> Array:
    """The column's values, with NaN in the rows that its sum leaves out."""
    if column.summable is None:
        return column.values
    return np.where(column.summable, column.values, np.nan)


def _is_ever_constant(column: Column) -> bool:
    """Whether the rows that it sums all have one value, in some lane."""
    low, high = two_values(_summed_values(column))
    return bool(np.count_nonzero(low == high))


def _steps_to_unseen_values(sums: list[Reduction]) -> Reduced:
    """For each sum of a constant column, the change in a row that has its first other value.

    That value is the opposite of a boolean, and otherwise the farthest that any column has. The
    step has a last axis of length 1. It is 0 if the column varies, and NaN if there is no value.
    """
    columns = {total.key: total.column for total in sums if total.column is not None}
    ends = {key: two_values(_summed_values(column)) for key, column in columns.items()}
    lowest = functools.reduce(np.fmin, (low for low, _ in ends.values()))
    highest = functools.reduce(np.fmax, (high for _, high in ends.values()))
    steps = {}
    for key, (low, high) in ends.items():
        other = np.where(highest - low >= low - lowest, highest, lowest)
        other = 1 - low if columns[key].is_boolean else np.where(other == low, np.nan, other)
        steps[key] = np.where(low == high, other - low, 0)
    return steps


def _with_unseen_events(kinds: _Kinds, steps: Reduced) -> _Kinds:
    """Add the kinds of row that would give a constant column its first other value."""
    counts, possible = [kinds.counts], [kinds.is_possible]
    terms = {key: [values] for key, values in kinds.terms.items()}
    for changed, is_summed in kinds.is_summed.items():
        step = np.nan_to_num(steps[changed])
        if not step.any():
            continue
        counts.append(0 * kinds.counts)
        possible.append(kinds.is_possible & (step != 0) & (is_summed > 0))
        for key, values in kinds.terms.items():
            terms[key].append(values + step if key == changed else values)
    return _Kinds(
        np.concatenate(counts, axis=-1),
        {key: np.concatenate(values, axis=-1) for key, values in terms.items()},
        np.concatenate(possible, axis=-1),
        is_summed={},
    )


def _least_favourable(
    expression: Expression, observed: Reduced, samples: list[_Kinds]
) -> tuple[list[Mask], list[Mask]]:
    """For each sample, the kind whose extra row lowers the output most; then, that raises it."""
    # A trace of each possible kind keeps the output finite.
    weights = [(kinds.counts + 1e-3 * kinds.is_possible)[..., None] for kinds in samples]
    reduced = dict(observed)
    if len(samples) > 1:
        for kinds, of_sample in zip(samples, weights, strict=True):
            reduced |= kinds.sums(of_sample)
    lowering, raising = [], []
    for kinds, of_sample in zip(samples, weights, strict=True):
        numbers = np.arange(kinds.counts.shape[-1])
        values = expression.evaluate(reduced | kinds.sums(of_sample + np.eye(len(numbers))), None)
        is_candidate = kinds.is_possible & ~np.isnan(values)
        lowering.append(
            np.where(is_candidate, values, np.inf).argmin(axis=-1)[..., None] == numbers
        )
        raising.append(
            np.where(is_candidate, values, -np.inf).argmax(axis=-1)[..., None] == numbers
        )
    return lowering, raising


def _gamma_variates(shapes: Floats, first_dimension: int) -> Floats:
    """Independent gamma variates, along a new last axis. A shape of 0 gives zeros.

    They lie on a lattice with a dimension for each kind, so they need no seed and vary little.
    """
    dimensions = itertools.cycle(range(first_dimension, first_dimension + shapes.shape[-1]))
    variates = list(map(_gamma_on_lattice, shapes.ravel().tolist(), dimensions))
    return np.concatenate(variates).reshape(*shapes.shape, N_EVENT_VARIATES)


@functools.lru_cache(maxsize=512)
def _gamma_on_lattice(shape: float, dimension: int) -> Floats:
    step = pow(_LATTICE_MULTIPLIER, dimension, N_EVENT_VARIATES)
    shift = dimension * 811  # so that no point is extreme in every dimension at once
    return _gamma_quantiles(shape)[(np.arange(N_EVENT_VARIATES) * step + shift) % N_EVENT_VARIATES]


@functools.lru_cache(maxsize=128)
def _gamma_quantiles(shape: float) -> Floats:
    levels = (np.arange(N_EVENT_VARIATES) + 0.5) / N_EVENT_VARIATES
    if shape <= _MOST_TABULATED:
        return scipy.special.gammaincinv(shape, levels) if shape else 0 * levels
    variance = 1 / (9 * shape)
    return shape * (1 - variance + np.sqrt(variance) * scipy.special.ndtri(levels)) ** 3


@np.errstate(all="ignore")
def of_constant_sums(
    evaluator: Evaluator, traced: Traced, draws: Sequence[Draw]
) -> list[MissingEvents]:
    """For each sum whose terms are all alike, how far the statistic moves if they all change.

    The column's two values must be known, as a boolean's are, or a mask must leave one of two. No
    trial could find that for a label that never occurs, or a column that is looked up by row.
    """
    estimate, events = evaluator.estimate, []
    for total in traced.expression.reductions.values():
        column = total.column
        if column is None or not (column.possible_values or column.summable is not None):
            continue
        if not _is_ever_constant(column):
            continue
        is_included = np.broadcast_to(column.restricted(np.array(True)), column.values.shape)
        values = column.values
        low, high = column.possible_values or two_values(values)
        is_all_low = ((values == low) | ~is_included).all(axis=-1)
        is_all_high = ((values == high) | ~is_included).all(axis=-1)
        change = np.nan_to_num((high - low) * (1.0 * is_all_low - is_all_high)[..., None])[..., 0]
        if not change.any():
            continue
        units = effective_units(draws[total.sample], evaluator.data, total.sample, is_included)
        # The effect of one unit's events, which is then scaled up to all of the units.
        one_unit = (change * units.total_weight / units.number)[..., None]
        changed_sum = traced.observed[total.key] + one_unit
        step = evaluator.estimate_with({total.key: changed_sum}) - estimate
        span = np.nan_to_num(step * units.number, posinf=0, neginf=0)
        by_side = np.maximum(np.stack([-span, span], axis=-1), 0)
        events.append(
            MissingEvents(by_side, np.broadcast_to(units.number[..., None], by_side.shape))
        )
    return events
