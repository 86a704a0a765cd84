"""Finds by trials whether the order of a function's values follows the order of the rows."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from fastboot._callables.caller import Trial
from fastboot._callables.observed import Observed, data_in_lane
from fastboot._callables.outputs import Entries, Position
from fastboot._data.coding import coded
from fastboot._data.samples import Data
from fastboot._errors import UnsuitableOutput
from fastboot._typing import Indices

_N_SHUFFLES = 3
_N_POLARS_SHUFFLES = 20  # polars lists groups in a random order, which may happen to repeat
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
    changed_places = False
    for rows in _reorderings(first_lane, expected.size):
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
    """Yield other orders of each sample's rows, for a statistic that returns `n_values`.

    The first are shuffles. Then, for each column that has few distinct labels, comes an order in
    which those labels first appear in reverse.
    """
    rng = np.random.default_rng(0)
    for _ in range(_N_POLARS_SHUFFLES if data.library == "polars" else _N_SHUFFLES):
        yield [rng.permutation(n_rows) for n_rows in data.sizes]
    for (variable, _), column in data.columns().items():
        if len(column.shape) != 1:
            continue
        try:
            codes = coded(column).codes
        except TypeError:  # its values cannot be hashed
            continue
        if 0 < codes.max() < _MOST_LABELS_PER_VALUE * n_values:
            rows: list[Indices] = [np.arange(n_rows) for n_rows in data.sizes]
            rows[data.sample_of(variable)] = np.argsort(-codes, kind="stable")
            yield rows
