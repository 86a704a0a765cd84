"""Reductions that depend on the order of the rows, each with its O(n log n) jackknife."""

import copy
import math
from functools import cached_property
from typing import Any, Self

import numpy as np

from fastboot import _core
from fastboot._statistics.column import Column
from fastboot._statistics.expression import Scalar, each_row_once, is_whole
from fastboot._statistics.reductions import Reduction, in_lines
from fastboot._typing import Array, Floats, Indices

_MOST_KEPT_UNITS = 1024


class Ranked(Reduction):
    """Its value has shape (n_outputs, *lanes, replicates). Rows with a NaN are skipped.

    Subclasses work on one lane at a time.
    """

    n_outputs = 1

    def __init__(self, *columns: Column, parameter: float = 0.0) -> None:
        self.sample = columns[0].sample
        self.key = (type(self), parameter, *map(id, columns))
        self.columns = columns
        self.parameter = parameter
        shapes = [x.values.shape[:-1] for x in columns]
        self.lanes = np.broadcast_shapes(*shapes) if shapes[1:] else shapes[0]
        self.is_plain = not self.lanes and all(x.summable is None for x in columns)
        self._by_row: dict[int, list[_core.Reducer]] = {}  # by the number of units

    def reducer(self, n_units: int, units: Indices, *values: Floats) -> _core.Reducer:
        raise NotImplementedError

    def without_each(self, *values: Floats) -> Floats:
        """Its outputs with each of at least two rows left out."""
        raise NotImplementedError

    def arrays(self) -> list[Array | None]:
        return [array for x in self.columns for array in (x.values, x.where)]

    def rounding(self) -> Any:
        return abs(self) + 1.0

    def take(self, rows: Indices) -> Self:
        taken = copy.copy(self)
        taken.columns, taken._by_row = tuple(x.take(rows) for x in self.columns), {}
        return taken

    def each_lane(self) -> list[tuple[Indices, list[Floats]]]:
        """The rows that take part in each lane, and the columns' values there."""
        shape = (*self.lanes, self.columns[0].values.shape[-1])
        if self.is_plain:
            return [(np.arange(shape[0]), [x.values for x in self.columns])]
        inside = np.ones(shape, dtype=bool)
        for x in self.columns:
            inside &= x.restricted(x.values == x.values)
        columns = [np.broadcast_to(x.values, shape) for x in self.columns]
        return [
            (np.flatnonzero(inside[lane]), [values[lane][inside[lane]] for values in columns])
            for lane in np.ndindex(self.lanes)
        ]

    def reducers(self, n_units: int, unit_of_row: Indices | None) -> list[_core.Reducer]:
        """Small ones are kept, for the estimate, the replicates and the jackknife to share."""
        if unit_of_row is not None or n_units * math.prod(self.lanes) > _MOST_KEPT_UNITS:
            return self._of_lanes(n_units, unit_of_row)
        if n_units not in self._by_row:
            self._by_row[n_units] = self._of_lanes(n_units, None)
        return self._by_row[n_units]

    def _of_lanes(self, n_units: int, unit_of_row: Indices | None) -> list[_core.Reducer]:
        return [
            self.reducer(n_units, rows if unit_of_row is None else unit_of_row[rows], *values)
            for rows, values in self.each_lane()
        ]

    def shaped(self, outputs: Floats) -> Floats:
        if not self.lanes:
            return outputs.reshape(self.n_outputs, -1)
        by_lane = outputs.reshape(
            -1, self.n_outputs, outputs.size // self.n_outputs // math.prod(self.lanes)
        )
        return by_lane.swapaxes(0, 1).reshape(self.n_outputs, *self.lanes, -1)

    def observed(self, *inputs: Floats) -> Floats:
        n_rows = self.columns[0].values.shape[-1]
        reducers = self.reducers(n_rows, None)
        own = np.array([in_lines(each, self.lanes, 1) for each in inputs]).reshape(-1, 1)
        return self.shaped(
            _core.reduce(_core.Whole([n_rows]), reducers, [0] * len(reducers), 0, 1, own)
        )

    @np.errstate(all="ignore")
    def leave_one_out(self, observed: Floats) -> Floats:
        if self.is_plain and len(self.columns[0].values) > 1:
            return self.without_each(*[x.values for x in self.columns]).reshape(self.n_outputs, -1)
        values = np.repeat(observed, self.columns[0].values.shape[-1], axis=-1)
        for lane, (rows, columns) in zip(np.ndindex(self.lanes), self.each_lane(), strict=True):
            values[:, *lane][:, rows] = self.without_each(*columns) if len(rows) > 1 else np.nan
        return values


class Neighbours(Ranked):
    """The two order statistics between which the quantile `parameter` lies."""

    n_outputs = 2
    row_cost = 0.1

    @property
    def level(self) -> float:  # type: ignore[override]
        return self.parameter

    def rounding(self) -> None:
        return None

    def lines(self) -> Array:
        (x,) = self.columns
        return x.values if x.where is None else np.where(x.where, x.values, np.nan)

    def n_rows_inside(self, frequencies: Floats | None = None) -> int | Array:
        (x,) = self.columns
        if frequencies is not None:
            return np.sum(frequencies * (1 if x.where is None else x.where), axis=-1)
        return x.values.shape[-1] if x.where is None else x.where.sum(axis=-1)

    def ranks(self, size: int) -> list[int]:
        lower = math.floor((size - 1) * self.parameter)
        return [lower, min(lower + 1, size - 1)]

    def reducer(self, n_units: int, units: Indices, *values: Floats) -> _core.Reducer:
        order = values[0].argsort()
        return _core.Neighbours(n_units, units[order], values[0][order], self.parameter)

    def observed(self, *inputs: Floats) -> Floats:
        # Sorting values is several times quicker than the argsort that a reducer needs.
        column = self.columns[0]
        if column.summable is None:
            return self.shaped(np.sort(column.values).take(self.ranks(column.values.shape[-1]), -1))
        pairs = [
            np.sort(x)[self.ranks(len(x))] if len(x) else np.full(2, np.nan)
            for _, (x,) in self.each_lane()
        ]
        return self.shaped(np.array(pairs))

    def without_each(self, *values: Floats) -> Floats:
        (x,) = values
        ordered, places = np.sort(x), np.array(self.ranks(len(x) - 1))[:, None]
        return ordered[places + (x <= ordered[places])]


class TrimmedMean(Ranked):
    """The mean after cutting the share `parameter` from each end."""

    def rounding(self) -> Any:
        return abs(self) + np.abs(self.columns[0].finite).max()

    def reducer(self, n_units: int, units: Indices, *values: Floats) -> _core.Reducer:
        order = values[0].argsort()
        return _core.TrimmedMean(n_units, units[order], values[0][order], self.parameter)

    def without_each(self, *values: Floats) -> Floats:
        # Whichever row goes, what is kept is this window less one of its members.
        (x,) = values
        cut = math.floor((len(x) - 1) * self.parameter)
        window = np.sort(x)[cut : len(x) - cut]
        total = window.sum()
        sums = total - x if np.isfinite(total) else np.full(len(x), total)
        sums[x <= window[0]] = window[1:].sum()
        sums[x >= window[-1]] = window[:-1].sum()
        return sums / (len(window) - 1)


class AreaUnderCurve(Ranked):
    """Of a column that is 1 for positives and 0 for negatives, and a column of scores."""

    def reducer(self, n_units: int, units: Indices, *values: Floats) -> _core.Reducer:
        labels, scores = values
        order = np.argsort(scores)
        negatives, positives = order[labels[order] == 0], order[labels[order] == 1]
        ties = _tie_edges(scores[negatives], scores[positives])
        return _core.AreaUnderCurve(n_units, units[negatives], units[positives], *ties)

    def without_each(self, *values: Floats) -> Floats:
        labels, scores = values
        positive = labels == 1
        n_positive = positive.sum()
        n_negative = len(labels) - n_positive
        wins = np.empty(len(labels))  # of the pairs that each row is in
        wins[positive] = sum(_tie_edges(np.sort(scores[~positive]), scores[positive])) / 2
        beaten = sum(_tie_edges(np.sort(scores[positive]), scores[~positive])) / 2
        wins[~positive] = n_positive - beaten
        pairs = n_positive * n_negative - np.where(positive, n_negative, n_positive)
        return (wins[positive].sum() - wins) / pairs


class RankCorrelation(Ranked):
    """Spearman's correlation of two columns."""

    row_cost = 3.0

    def reducer(self, n_units: int, units: Indices, *values: Floats) -> _core.Reducer:
        x, y = map(_Ranking, values)
        ties = np.column_stack([x.lower, x.upper, y.lower, y.upper])[x.order]
        return _core.RankCorrelation(n_units, units[x.order], units[y.order], ties)

    def without_each(self, *values: Floats) -> Floats:
        x, y = map(_Ranking, values)
        squares = [_products_without_each(r, r, len(r.order) - r.upper + r.lower) for r in (x, y)]
        products = _products_without_each(x, y, _concordance(x, y))
        return np.where(squares[0] * squares[1] > 0, products, np.nan) / np.sqrt(math.prod(squares))


class LargestGap(Ranked):
    """Kolmogorov's distance from the data, of a resample of the same size."""

    allows_shortcuts = has_quick_jackknife = False

    def reducer(self, n_units: int, units: Indices, *values: Floats) -> _core.Reducer:
        order = values[0].argsort()
        ordered = values[0][order]
        return _core.LargestGap(n_units, units[order], np.append(ordered[1:] > ordered[:-1], True))


class Beyond(Ranked):
    """Of the rows whose key is above a statistic of the resample: their number and their sum.

    A third output is how near that threshold comes to a key that is drawn.
    """

    n_outputs = 3
    row_cost = 0.2
    has_quick_jackknife = False

    def __init__(self, keys: Column, values: Column, threshold: Scalar, inclusive: bool) -> None:
        super().__init__(keys, values, parameter=inclusive)
        self.arguments, self.key = (threshold,), (self.key, id(threshold))

    @cached_property
    def _thresholds(self) -> Floats:
        """On the data as given, near which those of the resamples will lie."""
        return self.inputs({}, each_row_once)[0]

    def observed(self, *inputs: Floats) -> Floats:
        vars(self).setdefault("_thresholds", inputs[0])
        return super().observed(*inputs)

    def _of_lanes(self, n_units: int, unit_of_row: Indices | None) -> list[_core.Reducer]:
        reducers: list[_core.Reducer] = []
        thresholds = in_lines(self._thresholds, self.lanes, 1).ravel()
        for (rows, (keys, values)), threshold in zip(self.each_lane(), thresholds, strict=True):
            order = np.argsort(keys)
            units = (rows if unit_of_row is None else unit_of_row[rows])[order]
            keys, anchor = keys[order], int(np.count_nonzero(keys <= threshold))
            reducers.append(
                _core.Beyond(n_units, units, keys, values[order], anchor, bool(self.parameter))
            )
        return reducers

    def rounding(self) -> Any:
        values = self.columns[1].finite
        size = 4 * np.abs(values).sum(axis=-1, keepdims=True)
        return None if is_whole(values) else np.multiply.outer([0.0, 1.0, 0.0], size)


def midranks(x: Column) -> Column:
    """Each row's rank about the middle one, or NaN where it is missing."""
    scores = np.apply_along_axis(lambda lane: _Ranking(lane).scores / 2, -1, x.values)
    return Column(x.sample, np.where(np.isnan(x.values), np.nan, scores))


def _tie_edges(ordered: Floats, values: Floats) -> tuple[Indices, Indices]:
    return np.searchsorted(ordered, values, "left"), np.searchsorted(ordered, values, "right")


class _Ranking:
    """For each row, how many rows are below it (`lower`) and not above it (`upper`)."""

    def __init__(self, values: Floats) -> None:
        self.order = np.argsort(values)
        self.lower, self.upper = np.empty((2, len(values)), dtype=np.intp)
        ordered = values[self.order]
        self.lower[self.order], self.upper[self.order] = _tie_edges(ordered, ordered)

    @cached_property
    def scores(self) -> Floats:
        """Twice the centred midrank: the sum over rows j of sign(x[i] - x[j])."""
        return (self.lower + self.upper - len(self.order)).astype(np.float64)

    def above_less_below(self, weights: Floats) -> Floats:
        running = np.concatenate([[0.0], np.cumsum(weights[self.order])])
        return running[-1] - running[self.upper] - running[self.lower]


def _concordance(x: _Ranking, y: _Ranking) -> Indices:
    """For each row i, the sum over rows j of sign(x[i] - x[j]) * sign(y[i] - y[j])."""
    rising, falling = x.order, x.order[::-1]
    result = np.empty(len(rising), dtype=np.intp)
    result[rising] = _core.concordance_with_earlier(x.lower[rising], y.lower[rising])
    n_above = len(rising) - x.upper[falling]
    result[falling] -= _core.concordance_with_earlier(n_above, y.lower[falling])
    return result


def _products_without_each(x: _Ranking, y: _Ranking, concordance: Indices) -> Floats:
    # Leaving out row k lowers the score of row i by sign(x[i] - x[k]).
    products = x.scores * y.scores
    moved = x.above_less_below(y.scores) + y.above_less_below(x.scores)
    return products.sum() - products - moved + concordance
