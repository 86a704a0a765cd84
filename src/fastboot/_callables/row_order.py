"""Finds by trials whether the order of a function's values follows the order of the rows."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from fastboot._callables.budget import KEPT_FOR_INTERVAL
from fastboot._callables.caller import Trial
from fastboot._callables.observed import Observed, data_in_lane
from fastboot._callables.outputs import Entries, Position
from fastboot._data.coding import coded
from fastboot._data.samples import Data
from fastboot._errors import UnsuitableOutput
from fastboot._typing import Indices

_N_ORDERS = 2  # that are tried, if the values keep their places
_N_TO_CONFIRM = 6  # more shuffles, before a statistic is refused
_N_CANDIDATES = 8  # shuffles, from which each order is picked without any call
# polars lists groups in a random order, which may happen to repeat. The budget decides within this.
_FEWEST_POLARS_ORDERS, _MOST_POLARS_ORDERS = 10, 20
_ROUNDING = 1e-9  # relative to the largest value
_MOST_LABELS_PER_VALUE = 4  # a column with more is unlikely to be what the values are grouped by


def refuse_values_in_row_order(observed: Observed) -> None:
    """Refuse a statistic whose values have no labels, and change places when the rows do.

    Values without labels are matched by position, so resamples would mix them up.
    """
    data, original = observed.data, observed.entries_by_lane[0]
    if original.values.size < 2 or observed.caller.weighted or not _has_positions(original):
        return
    if data.lanes is not None and observed.caller.vectorized:
        return
    row_totals = {*data.sizes, sum(data.sizes)}
    if not row_totals.isdisjoint([*original.values.shape, original.values.size]):
        return  # a value for each row is meant to follow the rows

    first_lane = data_in_lane(data, (0,) * len(data.lanes or ()))
    trial = Trial(observed.caller, first_lane, observed.reader)
    expected = original.values
    atol = _ROUNDING * np.abs(expected).max(where=np.isfinite(expected), initial=0)
    are_close = partial(np.allclose, rtol=0, atol=atol, equal_nan=True)
    n_orders = _N_ORDERS
    if data.library == "polars" and data.lanes is None:
        affordable = (observed.caller.budget.spare - KEPT_FOR_INTERVAL) / 2
        n_orders = int(np.clip(affordable, _FEWEST_POLARS_ORDERS, _MOST_POLARS_ORDERS))
    changed_places = False
    for i, rows in enumerate(_reorderings(first_lane, expected.size)):
        if i >= n_orders + (_N_TO_CONFIRM if changed_places else 0):
            break
        entries = trial(first_lane.arguments(rows))
        values = None if entries is None else original.matching_values(entries)
        if values is None or not are_close(np.sort(values, None), np.sort(expected, None)):
            return  # the values themselves depend on the order of the rows
        changed_places |= not are_close(values, expected)
    if changed_places:
        raise UnsuitableOutput(
            "`statistic` returns values without labels, in an order that follows the rows', so "
            "resamples would mix them up. Return them with their labels (in polars, the whole "
            "frame that `group_by(...).agg(...)` gives), or sort by the labels first."
        )


def _has_positions(entries: Entries) -> bool:
    """Whether some entries are known by their position along an axis, and not by a label."""
    if entries.paths is None:
        return True
    return any(type(step) is Position for path in entries.paths for step in path)


def _reorderings(data: Data, n_values: int) -> Iterator[list[Indices]]:
    """Yield other orders of each sample's rows, without end, for a statistic of `n_values`.

    The first few are picked so that the labels of each column that has few of them first appear in
    another order. The rest are shuffles.
    """
    rng = np.random.default_rng(0)
    unchanged = _codes_of_few_labels(data, n_values)
    for _ in range(_N_ORDERS):
        rows = []
        for sample, n_rows in enumerate(data.sizes):
            columns = unchanged[sample]
            orders: list[Indices] = [rng.permutation(n_rows)]
            if columns:
                orders += [rng.permutation(n_rows) for _ in range(_N_CANDIDATES)]
                orders.append(np.argsort(-columns[0], kind="stable"))  # its labels, in reverse
            left = [[codes for codes in columns if _starts_alike(codes, order)] for order in orders]
            best = int(np.argmin(list(map(len, left))))
            unchanged[sample] = left[best]
            rows.append(orders[best])
        yield rows
    while True:
        yield [rng.permutation(n_rows) for n_rows in data.sizes]


def _codes_of_few_labels(data: Data, n_values: int) -> list[list[Indices]]:
    """For each sample, the codes of its columns that may be what `n_values` are grouped by."""
    codes_by_sample: list[list[Indices]] = [[] for _ in data.sizes]
    for (variable, _), column in data.columns().items():
        if len(column.shape) != 1:
            continue
        try:
            codes = coded(column).codes
        except TypeError:  # its values cannot be hashed
            continue
        if 0 < codes.max() < _MOST_LABELS_PER_VALUE * n_values:
            codes_by_sample[data.sample_of(variable)].append(codes)
    return codes_by_sample


def _starts_alike(codes: Indices, rows: Indices) -> bool:
    """Whether the same label comes first when the rows are in this order."""
    return bool(codes[rows[0]] == codes[0])
