"""Reductions that depend on the order of the values. Most have a jackknife in O(n log n)."""

import copy
import math
from functools import cached_property
from typing import Self

import numpy as np

from fastboot import _core
from fastboot._statistics.column import Column
from fastboot._statistics.expression import RoundingError, Scalar, SomeRows, each_row_once, is_whole
from fastboot._statistics.reductions import Reduction, as_kernel_input
from fastboot._typing import Array, Floats, Indices

_MAX_CACHED_UNITS = 1024  # several lanes' reducers are cached if they have no more units in all


class Ranked(Reduction):
    """A reduction of sorted values, with shape (n_outputs, *lanes, replicates).

    Rows with a missing value are skipped. A subclass writes `lane_reducer` and
    `lane_leave_one_out`, which see one lane at a time, and says what `parameter` means to it.
    """

    n_outputs = 1
    can_be_sliced = False  # it needs nothing but its columns and `parameter`

    def __init__(self, *columns: Column, parameter: float = 0.0) -> None:
        self.sample = columns[0].sample
        self.key = (type(self), parameter, *map(id, columns))
        self.columns = columns
        self.parameter = parameter
        shapes = [x.values.shape[:-1] for x in columns]
        self.lanes = np.broadcast_shapes(*shapes) if len(shapes) > 1 else shapes[0]
        self._is_one_complete_lane = not self.lanes and all(x.summable is None for x in columns)
        self._cached_reducers: dict[int, list[_core.Reducer]] = {}  # by the number of units

    def lane_reducer(self, n_units: int, units: Indices, *values: Floats) -> _core.Reducer:
        """Make the kernel's reducer for one lane, from each row's unit and each column's values."""
        raise NotImplementedError

    def lane_leave_one_out(self, *values: Floats) -> Floats:
        """Compute the outputs without each row in turn, for one lane of at least two rows."""
        raise NotImplementedError

    def arrays(self) -> list[Array | None]:
        return [array for x in self.columns for array in (x.values, x.where)]

    def rounding(self) -> RoundingError:
        return abs(self) + 1.0

    def take(self, rows: Indices) -> Self:
        taken = copy.copy(self)
        taken.columns = tuple(x.take(rows) for x in self.columns)
        taken._cached_reducers = {}
        return taken

    def sliced(self, rows: SomeRows) -> Scalar:
        if not self.can_be_sliced:
            return super().sliced(rows)
        node = type(self)(*map(rows.column, self.columns), parameter=self.parameter)
        node.bounds = self.bounds
        return node

    def rows_by_lane(self) -> list[tuple[Indices, list[Floats]]]:
        """List, for each lane, the rows that take part and each column's values in those rows."""
        n_rows = self.columns[0].values.shape[-1]
        if self._is_one_complete_lane:
            return [(np.arange(n_rows), [x.values for x in self.columns])]
        shape = (*self.lanes, n_rows)
        takes_part = np.ones(shape, dtype=bool)
        for x in self.columns:
            is_not_nan = x.values == x.values
            takes_part &= x.restricted(is_not_nan)
        columns = [np.broadcast_to(x.values, shape) for x in self.columns]
        by_lane = []
        for lane in np.ndindex(self.lanes):
            mask = takes_part[lane]
            by_lane.append((np.flatnonzero(mask), [values[lane][mask] for values in columns]))
        return by_lane

    def reducers(self, n_units: int, unit_of_row: Indices | None) -> list[_core.Reducer]:
        """Return a reducer for each lane.

        Those of one lane or few rows are cached, for the estimate and the replicates to share.
        """
        is_plain = unit_of_row is None and self.row_weights is None
        if not is_plain or (self.lanes and n_units * math.prod(self.lanes) > _MAX_CACHED_UNITS):
            return self._make_reducers(n_units, unit_of_row)
        if n_units not in self._cached_reducers:
            self._cached_reducers[n_units] = self._make_reducers(n_units, None)
        return self._cached_reducers[n_units]

    def _make_reducers(self, n_units: int, unit_of_row: Indices | None) -> list[_core.Reducer]:
        reducers = []
        for rows, values in self.rows_by_lane():
            units = rows if unit_of_row is None else unit_of_row[rows]
            reducers.append(self.lane_reducer(n_units, units, *values))
        return reducers

    def shaped(self, outputs: Floats) -> Floats:
        if not self.lanes:
            return outputs.reshape(self.n_outputs, -1)
        n_replicates = outputs.size // self.n_outputs // math.prod(self.lanes)
        by_lane = outputs.reshape(-1, self.n_outputs, n_replicates)
        return by_lane.swapaxes(0, 1).reshape(self.n_outputs, *self.lanes, -1)

    def observed(self, *inputs: Floats) -> Floats:
        n_rows = self.columns[0].values.shape[-1]
        reducers = self.reducers(n_rows, None)
        kernel_inputs = np.array([as_kernel_input(x, self.lanes, 1) for x in inputs]).reshape(-1, 1)
        # Run one replicate, from 0 up to 1, of a sampler that draws every row once.
        sampler = _core.EachUnitOnce([n_rows])
        outputs = _core.reduce(sampler, reducers, [0] * len(reducers), 0, 1, kernel_inputs)
        return self.shaped(outputs)

    @np.errstate(all="ignore")
    def leave_one_out(self, observed: Floats) -> Floats:
        n_rows = self.columns[0].values.shape[-1]
        if self._is_one_complete_lane and n_rows > 1:
            outputs = self.lane_leave_one_out(*[x.values for x in self.columns])
            return outputs.reshape(self.n_outputs, -1)
        # Leaving out a row that takes no part changes nothing.
        outputs = np.repeat(observed, n_rows, axis=-1)
        for lane, (rows, values) in zip(np.ndindex(self.lanes), self.rows_by_lane(), strict=True):
            lane_outputs = outputs[:, *lane]
            lane_outputs[:, rows] = self.lane_leave_one_out(*values) if len(rows) > 1 else np.nan
        return outputs


class QuantileNeighbours(Ranked):
    """The two order statistics on either side of a quantile, whose level is `parameter`."""

    n_outputs = 2
    row_cost = 0.1
    takes_row_weights = True
    can_be_sliced = True

    @property
    def level(self) -> float:  # type: ignore[override]
        return self.parameter

    def rounding(self) -> None:
        return None

    def row_values(self) -> Array:
        (x,) = self.columns
        return x.values if x.where is None else np.where(x.where, x.values, np.nan)

    def n_included_rows(self, frequencies: Floats | None = None) -> int | Array:
        """Count the rows that take part in each lane, or add up their `frequencies` if given."""
        (x,) = self.columns
        if frequencies is not None:
            return np.sum(frequencies if x.where is None else frequencies * x.where, axis=-1)
        return x.values.shape[-1] if x.where is None else x.where.sum(axis=-1)

    def ranks(self, size: int) -> list[int]:
        """Return the ranks of the two order statistics among `size` values, counting from 0."""
        lower = math.floor((size - 1) * self.parameter)
        return [lower, min(lower + 1, size - 1)]

    def _make_reducers(self, n_units: int, unit_of_row: Indices | None) -> list[_core.Reducer]:
        weights, reducers = self.row_weights, []
        are_fractional = weights is not None and not is_whole(weights)
        for rows, (x,) in self.rows_by_lane():
            order = x.argsort()
            rows = order if self._is_one_complete_lane else rows[order]
            reducer: _core.Reducer = _core.QuantileNeighbours(
                n_units,
                rows if unit_of_row is None else unit_of_row[rows],
                x[order],
                self.parameter,
                None if weights is None else weights[rows],
                are_fractional,
            )
            reducers.append(reducer)
        return reducers

    def observed(self, *inputs: Floats) -> Floats:
        # Sorting values is several times quicker than the argsort that a reducer needs.
        column = self.columns[0]
        if column.summable is None:
            ranks = self.ranks(column.values.shape[-1])
            return self.shaped(np.sort(column.values).take(ranks, axis=-1))
        pairs = [
            np.sort(x)[self.ranks(len(x))] if len(x) else np.full(2, np.nan)
            for _, (x,) in self.rows_by_lane()
        ]
        return self.shaped(np.array(pairs))

    def lane_leave_one_out(self, *values: Floats) -> Floats:
        (x,) = values
        ordered = np.sort(x)
        ranks = np.array(self.ranks(len(x) - 1))[:, None]
        # Without a row at or below an order statistic, the value one rank higher takes its place.
        moves_up_one = x <= ordered[ranks]
        return ordered[ranks + moves_up_one]


class TrimmedMean(Ranked):
    """The mean after cutting the proportion `parameter` from each end."""

    can_be_sliced = True

    def rounding(self) -> RoundingError:
        return abs(self) + np.abs(self.columns[0].finite).max()

    def lane_reducer(self, n_units: int, units: Indices, *values: Floats) -> _core.Reducer:
        (x,) = values
        order = x.argsort()
        return _core.TrimmedMean(n_units, units[order], x[order], self.parameter)

    def lane_leave_one_out(self, *values: Floats) -> Floats:
        # Whichever row is left out, trimming keeps this window of sorted values, less one of them:
        # the row itself if it is inside, and otherwise the nearer end.
        (x,) = values
        n_cut = math.floor((len(x) - 1) * self.parameter)
        window = np.sort(x)[n_cut : len(x) - n_cut]
        total = window.sum()
        sums = total - x if np.isfinite(total) else np.full(len(x), total)
        sums[x <= window[0]] = window[1:].sum()
        sums[x >= window[-1]] = window[:-1].sum()
        return sums / (len(window) - 1)


class AreaUnderCurve(Ranked):
    """The area under the ROC curve, from a column of labels (1 or 0) and a column of scores."""

    can_be_sliced = True

    def arrays_that_tell_rows_apart(self) -> list[Array]:
        """Rows with the same label are alike if no score with the rarer label separates them."""
        if not self._is_one_complete_lane:
            return super().arrays_that_tell_rows_apart()
        labels, scores = (column.values for column in self.columns)
        rare_scores = np.unique(scores[labels == (labels.mean() < 0.5)])
        n_below = np.searchsorted(rare_scores, scores)
        is_tied = np.append(rare_scores, np.nan)[n_below] == scores
        return [labels, 2 * n_below + is_tied]

    def lane_reducer(self, n_units: int, units: Indices, *values: Floats) -> _core.Reducer:
        labels, scores = values
        order = np.argsort(scores)
        negatives, positives = order[labels[order] == 0], order[labels[order] == 1]
        n_below, n_at_or_below = _count_below(scores[negatives], scores[positives])
        return _core.AreaUnderCurve(
            n_units, units[negatives], units[positives], n_below, n_at_or_below
        )

    def lane_leave_one_out(self, *values: Floats) -> Floats:
        labels, scores = values
        is_positive = labels == 1
        n_positive = is_positive.sum()
        n_negative = len(labels) - n_positive
        positive_scores, negative_scores = scores[is_positive], scores[~is_positive]
        # Of the pairs of a positive and a negative that each row is in, how many are concordant.
        n_concordant = np.empty(len(labels))
        n_concordant[is_positive] = _placements(positive_scores, negative_scores)
        n_concordant[~is_positive] = n_positive - _placements(negative_scores, positive_scores)
        n_pairs_left = n_positive * n_negative - np.where(is_positive, n_negative, n_positive)
        return (n_concordant[is_positive].sum() - n_concordant) / n_pairs_left


class RankCorrelation(Ranked):
    """Spearman's correlation of two columns."""

    row_cost = 3.0
    can_be_sliced = True

    def lane_reducer(self, n_units: int, units: Indices, *values: Floats) -> _core.Reducer:
        x, y = map(Ranking, values)
        ties = np.column_stack([x.n_below, x.n_at_or_below, y.n_below, y.n_at_or_below])[x.order]
        return _core.RankCorrelation(n_units, units[x.order], units[y.order], ties)

    def lane_leave_one_out(self, *values: Floats) -> Floats:
        x, y = map(Ranking, values)
        # A column is concordant with itself in every pair of rows that is not tied.
        sum_xx = _leave_one_out_products(x, x, x.n_different())
        sum_yy = _leave_one_out_products(y, y, y.n_different())
        sum_xy = _leave_one_out_products(x, y, _concordance(x, y))
        squared_denominator = sum_xx * sum_yy
        return np.where(squared_denominator > 0, sum_xy, np.nan) / np.sqrt(squared_denominator)


class KolmogorovDistance(Ranked):
    """The largest distance between the data's distribution function and a resample's."""

    allows_shortcuts = False
    has_quick_jackknife = False

    def lane_reducer(self, n_units: int, units: Indices, *values: Floats) -> _core.Reducer:
        (x,) = values
        order = x.argsort()
        ordered = x[order]
        is_last_of_ties = np.append(ordered[1:] > ordered[:-1], True)
        return _core.KolmogorovDistance(n_units, units[order], is_last_of_ties)


class AboveThreshold(Ranked):
    """The number and the sum of the `values` whose `keys` are above a statistic of the resample.

    A third output is the distance from that `threshold` to the nearest key that is drawn. If
    `inclusive`, which is kept as `parameter`, a key that equals the threshold counts as above it.
    """

    n_outputs = 3
    row_cost = 0.2
    has_quick_jackknife = False

    def __init__(self, keys: Column, values: Column, threshold: Scalar, inclusive: bool) -> None:
        super().__init__(keys, values, parameter=inclusive)
        self.arguments = (threshold,)
        self.key = (self.key, id(threshold))
        self._observed_thresholds: Floats | None = None  # in each lane, on the data as given

    def observed(self, *inputs: Floats) -> Floats:
        if self._observed_thresholds is None:
            self._observed_thresholds = inputs[0]
        return super().observed(*inputs)

    def _make_reducers(self, n_units: int, unit_of_row: Indices | None) -> list[_core.Reducer]:
        if self._observed_thresholds is None:
            self._observed_thresholds = self.inputs({}, each_row_once)[0]
        thresholds = as_kernel_input(self._observed_thresholds, self.lanes, 1).ravel()
        inclusive = bool(self.parameter)
        reducers: list[_core.Reducer] = []
        for (rows, (keys, values)), threshold in zip(self.rows_by_lane(), thresholds, strict=True):
            units = rows if unit_of_row is None else unit_of_row[rows]
            order = np.argsort(keys)
            # The kernel starts from the observed threshold, since a resample's will lie near it.
            anchor = int(np.count_nonzero(keys <= threshold))
            reducers.append(
                _core.AboveThreshold(
                    n_units, units[order], keys[order], values[order], anchor, inclusive
                )
            )
        return reducers

    def rounding(self) -> RoundingError:
        values = self.columns[1].finite
        if is_whole(values):
            return None
        error_of_sum = 4 * np.abs(values).sum(axis=-1, keepdims=True)
        return np.multiply.outer([0.0, 1.0, 0.0], error_of_sum)  # only the second output is a sum


def midranks(x: Column) -> Column:
    """Return each row's midrank less the mean rank, or NaN where its value is missing."""
    centred_ranks = np.apply_along_axis(lambda lane: Ranking(lane).scores / 2, -1, x.values)
    return Column(x.sample, np.where(np.isnan(x.values), np.nan, centred_ranks))


def _count_below(ordered: Floats, values: Floats) -> tuple[Indices, Indices]:
    """Count, for each value, how many of `ordered` are below it, and how many at or below it."""
    return np.searchsorted(ordered, values, "left"), np.searchsorted(ordered, values, "right")


def _placements(values: Floats, others: Floats) -> Floats:
    """Count, for each value, how many of `others` are below it. A tie counts as half."""
    distinct, sizes = np.unique(others, return_counts=True)
    nearest = np.searchsorted(distinct, values)  # the least that is not below the value
    is_tied = np.append(distinct, np.nan)[nearest] == values
    return np.append(0, np.cumsum(sizes))[nearest] + is_tied * np.append(sizes, 0)[nearest] / 2


class Ranking:
    """The order of one lane's values x, and for each row how many are below or at its value."""

    def __init__(self, values: Floats) -> None:
        self.order = np.argsort(values)
        self.n_below, self.n_at_or_below = np.empty((2, len(values)), dtype=np.intp)
        ordered, is_edge = values[self.order], np.ones(len(values) + 1, dtype=bool)
        is_edge[1:-1] = ordered[1:] != ordered[:-1]
        edges = np.flatnonzero(is_edge)
        self.n_below[self.order] = edges[:-1].repeat(np.diff(edges))  # where its ties start
        self.n_at_or_below[self.order] = edges[1:].repeat(np.diff(edges))

    @cached_property
    def scores(self) -> Floats:
        """Twice each row's centred midrank: for row i, the sum over rows j of sign(x[i] - x[j])."""
        return (self.n_below + self.n_at_or_below - len(self.order)).astype(np.float64)

    def n_different(self) -> Indices:
        """Count, for each row, the rows that are not tied with it."""
        return len(self.order) - self.n_at_or_below + self.n_below

    def weight_above_less_below(self, weights: Floats) -> Floats:
        """Return, for each row i, the sum over rows j of weights[j] * sign(x[j] - x[i])."""
        cumulative = np.concatenate([[0.0], np.cumsum(weights[self.order])])
        return cumulative[-1] - cumulative[self.n_at_or_below] - cumulative[self.n_below]


def _concordance(x: Ranking, y: Ranking) -> Indices:
    """Return, for each row i, the sum over rows j of sign(x[i] - x[j]) * sign(y[i] - y[j])."""
    ascending, descending = x.order, x.order[::-1]
    result = np.empty(len(ascending), dtype=np.intp)
    # First the rows j with a smaller x, and then those with a greater one.
    result[ascending] = _core.concordance_with_earlier(x.n_below[ascending], y.n_below[ascending])
    n_above = len(ascending) - x.n_at_or_below[descending]
    result[descending] -= _core.concordance_with_earlier(n_above, y.n_below[descending])
    return result


def _leave_one_out_products(x: Ranking, y: Ranking, concordance: Indices) -> Floats:
    """Sum the products of the two `scores` without each row in turn, ranking the others afresh.

    Leaving out row k lowers the score of row i by sign(x[i] - x[k]). Multiplying that out gives two
    cross terms, and the `concordance` of row k.
    """
    products = x.scores * y.scores
    cross_terms = x.weight_above_less_below(y.scores) + y.weight_above_less_below(x.scores)
    return products.sum() - products - cross_terms + concordance
