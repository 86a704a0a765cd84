"""Computes the reductions of samples whose rows are only reordered, as in a test of pairings."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastboot import _core
from fastboot._data.labels import stable_order
from fastboot._keys import FIXED_KEY, generator
from fastboot._parallel.task import RANGE_CELLS
from fastboot._schemes.draw import SHORTCUT_ROWS, Draw, drawn_rows
from fastboot._statistics.expression import Expression, Reduced
from fastboot._statistics.reductions import FIXED_SAMPLE, CrossSum, Reduction
from fastboot._statistics.reordered import CrossTable
from fastboot._typing import Floats, Indices

# Rough nanoseconds to start a replicate, to shuffle a row, to count it, and to draw a cell.
_REPLICATE_COST, _SHUFFLE_COST, _COUNTING_COST, _CELL_COST = 20.0, 2.0, 6.0, 80.0


class RandomTables:
    """Draws a table with fixed margins directly, in a time that does not grow with the rows."""

    def __init__(self, table: CrossTable, draws: Sequence[Draw]) -> None:
        self.table, self.n_samples = table, len(draws)
        row_totals, column_totals = map(np.bincount, table.keys)
        largest_first = np.argsort(-column_totals, kind="stable")
        source = draws[max(table.samples)].sampler
        self.sampler = _core.sampler_of_tables(source, row_totals, column_totals[largest_first])
        self.cells = np.arange(int(table.size)).reshape(table.shape)[:, np.argsort(largest_first)]

    @classmethod
    def of(cls, varying: Sequence[Any], draws: Sequence[Draw]) -> "RandomTables | None":
        """None unless one table of counts is all that varies, and it is small beside the rows."""
        if len(varying) != 1 or not varying[0].is_cross_table or varying[0].weights is not None:
            return None
        n_rows = sum(draw.n_rows for draw in draws)
        is_quicker = _CELL_COST * varying[0].size < _COUNTING_COST * draws[0].n_rows
        has_every_key = all(
            np.count_nonzero(np.bincount(keys)) == n_keys
            for keys, n_keys in zip(varying[0].keys, varying[0].shape, strict=True)
        )
        if n_rows > SHORTCUT_ROWS and draws[0].shortcuts and is_quicker and has_every_key:
            return cls(varying[0], draws)
        return None

    def __call__(self, start: int, stop: int) -> Floats:
        return _core.counts(self.sampler, np.arange(start, stop)).T[self.cells.ravel()]

    def rows(self, replicate: int) -> list[Indices]:
        """Each sample's rows, in a random pairing that has this replicate's table."""
        first, second = self.table.keys
        n_rows, rng = len(first), generator(FIXED_KEY, replicate)
        counts = self(replicate, replicate + 1).ravel().astype(np.intp)
        keys_of_pairs = np.divmod(np.arange(len(counts)).repeat(counts), self.table.shape[1])
        orders = {}
        for sample, keys, wanted in zip(
            self.table.samples, (first, second), keys_of_pairs, strict=True
        ):
            shuffled = rng.permutation(n_rows)
            orders[sample] = np.empty(n_rows, dtype=np.intp)
            orders[sample][stable_order(wanted)] = shuffled[stable_order(keys[shuffled])]
        # An array from outside must keep its order.
        pairs = np.argsort(orders.get(FIXED_SAMPLE, rng.permutation(n_rows)))
        return [
            orders[sample][pairs] if sample in orders else rng.permutation(n_rows)
            for sample in range(self.n_samples)
        ]


class _Pairing(NamedTuple):
    """For `_core.permuted_dot_products`: two arrays of shape (lanes, rows), and their orders."""

    x: Floats
    y: Floats
    x_sampler: _core.Sampler
    y_sampler: _core.Sampler | None  # None for an array from outside the data, which stays fixed


class Reordering:
    """Computes the reductions of samples whose rows are only reordered.

    Only the reductions that match up two samples change. All the others stay as `observed`.
    """

    def __init__(self, expression: Expression, observed: Reduced, draws: Sequence[Draw]) -> None:
        self.observed = observed
        self.pairings: list[tuple[CrossSum, _Pairing]] = []
        self.orders: list[Reduction] = []
        self.cross_tables: list[CrossTable] = []
        self.draws = draws
        self.cost = _REPLICATE_COST
        varying = [node for node in expression.reductions.values() if node.pairs_samples]
        self.tables = RandomTables.of(varying, draws)
        if self.tables:
            self.cost += _CELL_COST * self.tables.table.size
            return
        for reduction in varying:
            if reduction.is_cross_table:
                self.cross_tables.append(reduction)
                self.cost += (_COUNTING_COST + 2 * _SHUFFLE_COST) * draws[0].n_rows
            elif reduction.is_order:
                self.orders.append(reduction)
            else:
                self.pairings.append((reduction, _pairing_of(reduction, draws)))
                self.cost += reduction.factors[0].size + _SHUFFLE_COST * draws[0].n_rows

    def __call__(self, start: int, stop: int) -> Reduced:
        """Return the value of each reduction in replicates [start, stop)."""
        reduced = self.observed.copy()
        if self.tables:
            reduced[self.tables.table.key] = self.tables(start, stop)
        for table in self.cross_tables:
            step = max(1, RANGE_CELLS // self.draws[0].n_rows)
            pieces = [
                self._counted(table, i, min(i + step, stop)) for i in range(start, stop, step)
            ]
            reduced[table.key] = np.concatenate(pieces, axis=-1)
        for order in self.orders:
            (reduced[order.key],) = drawn_rows([self.draws[order.sample]], start, stop)
        for cross_sum, pairing in self.pairings:
            lanes = cross_sum.factors[0].shape[:-1]
            reduced[cross_sum.key] = _core.permuted_dot_products(*pairing, start, stop).reshape(
                *lanes, -1
            )
        return reduced

    def _counted(self, table: CrossTable, start: int, stop: int) -> Floats:
        in_order = np.arange(self.draws[0].n_rows)[None]
        orders = [
            in_order if sample == FIXED_SAMPLE else drawn_rows([self.draws[sample]], start, stop)[0]
            for sample in table.samples
        ]
        return table.under(*orders)


def _pairing_of(cross_sum: CrossSum, draws: Sequence[Draw]) -> _Pairing:
    """Arrange the two factors of a sum of products for the kernel."""
    (x_sample, y_sample), (x, y) = cross_sum.samples, cross_sum.factors
    if x_sample < y_sample:  # `FIXED_SAMPLE` is negative, so an outside array comes second
        x_sample, y_sample, x, y = y_sample, x_sample, y, x
    x, y = x.reshape(-1, x.shape[-1]), y.reshape(-1, y.shape[-1])
    if y_sample != FIXED_SAMPLE:
        return _Pairing(x, y, draws[x_sample].sampler, draws[y_sample].sampler)
    positions = draws[0].positions
    if positions is not None:  # put it in the order in which the draws are made
        y = y.take(np.argsort(positions), axis=1)
    return _Pairing(x, y, draws[x_sample].sampler, None)
