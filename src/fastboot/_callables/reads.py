"""Finds which columns a statistic reads, by changing them and calling it again."""

import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from fastboot._callables.caller import Caller, Trial, agree
from fastboot._callables.outputs import Entries
from fastboot._data.arrays import is_missing
from fastboot._data.columns import Values, gathered, numbers_in, with_columns, without_columns
from fastboot._data.samples import Data, FrameVariable, Place

_MOST_TESTS = 200  # of one question; the columns that are still in doubt then count as read
_ROUNDING = 1e-13
_NOISE_TRIALS = 12
_PAST_NOISE = 1e6  # how many times as far a column is moved, if the statistic is random


class Reads:
    """A `Data.reads`. Many columns are tried at once, and halved if that makes a difference.

    With `exchanged`, rows move between the variables, so a column that one of them reads is read
    in all. With `by_name`, a column is read as soon as the statistic fails without it.
    """

    def __init__(
        self, caller: Caller, data: Data, exchanged: bool = False, by_name: bool = False
    ) -> None:
        self.data, self.trial = data, Trial(caller, data)
        self.exchanged, self.by_name = exchanged, by_name
        self._is_read: dict[Any, bool] = {}

    def __call__(self, places: list[Place]) -> list[Place]:
        names = [self._names.get(place) for place in places]
        in_doubt = [[name for name in dict.fromkeys(names) if name and name not in self._is_read]]
        for count in itertools.count():
            if not in_doubt or not (some := in_doubt.pop(0)):
                break
            is_read = count >= _MOST_TESTS or self._matter(some)
            if is_read and some[1:] and count < _MOST_TESTS:
                in_doubt += [some[: len(some) // 2], some[len(some) // 2 :]]
            else:
                self._is_read |= dict.fromkeys(some, is_read)
        pairs = zip(places, names, strict=True)
        return [place for place, name in pairs if self._is_read.get(name, True)]

    @cached_property
    def _names(self) -> dict[Place, tuple[Any, ...]]:
        """Columns of one name are tried together."""
        return {
            (i, j): (name,) if self.exchanged else (i, name)
            for i, variable in enumerate(self.data.variables)
            for j, name in enumerate(variable.names())
        }

    @cached_property
    def _columns(self) -> dict[Place, Values]:
        return self.data.columns()

    @cached_property
    def _filled(self) -> dict[Place, Values]:
        """A missing value could make the statistic NaN whatever else is changed."""
        gappy = {place: each for place, each in self._columns.items() if is_missing(each).any()}
        return {place: _without_gaps(column) for place, column in gappy.items()}

    @cached_property
    def _baseline(self) -> Entries | None:
        """None if the statistic is undefined, so that changes would show nothing."""
        first = self.trial(self._arguments({}))
        return first if first and np.isfinite(first.values).any() else None

    @cached_property
    def _noise(self) -> Any:
        """How far a random statistic may move with nothing changed; None if it is not random."""
        first = self._baseline
        if first is None or agree(first, self.trial(self._arguments({})), _ROUNDING):
            return None
        again = (self.trial(self._arguments({})) for _ in range(_NOISE_TRIALS))
        matched = [first.values, *(first.matched(each) for each in again if each)]
        return 2 * np.nan_to_num(np.ptp([each for each in matched if each is not None], axis=0))

    def _arguments(self, changes: dict[Place, Values]) -> list[Any]:
        changes = self._filled | changes
        return [
            with_columns(argument, variable.axis, {j: v for (k, j), v in changes.items() if k == i})
            for i, (argument, variable) in enumerate(
                zip(self.data.arguments(), self.data.variables, strict=True)
            )
        ]

    def _matter(self, names: Sequence[Any]) -> bool:
        wanted = set(names)
        places = [place for place, name in self._names.items() if name in wanted]
        if self._baseline is None or (
            (self.by_name or self._noise is not None) and self._fails_without(places)
        ):
            return True
        slack, reach = (0, 1) if self._noise is None else (self._noise, _PAST_NOISE)
        changed = [
            _changed(self._filled.get(p, self._columns[p]), self._columns[p], p, reach)
            for p in places
        ]
        for columns in itertools.zip_longest(*changed):
            changes = {p: each for p, each in zip(places, columns, strict=True) if each is not None}
            if not agree(self._baseline, self.trial(self._arguments(changes)), _ROUNDING, slack):
                return True
        return False

    def _fails_without(self, places: list[Place]) -> bool:
        """False if they cannot be taken away, as an array's cannot."""
        arguments, variables = self._arguments({}), self.data.variables
        if not all(isinstance(variables[i], FrameVariable) for i, _ in places):
            return False
        for i in {i for i, _ in places}:
            arguments[i] = without_columns(arguments[i], [j for k, j in places if k == i])
        return self.trial(arguments) is None


def _without_gaps(column: Values) -> Values:
    missing = is_missing(column)
    present = np.flatnonzero(~missing.reshape(-1, missing.shape[-1]).any(axis=0))
    if not len(present):
        return column if numbers_in(column) is None else np.ones(missing.shape)
    rows = np.resize(present, missing.shape[-1])
    rows[present] = present
    return gathered(column, rows)


def _changed(column: Values, as_given: Values, seed: Place, reach: float) -> Iterator[Values]:
    """Other values for a column. They stay near its own, which a function may count up to."""
    rng, values, missing = np.random.default_rng(seed), numbers_in(column), is_missing(as_given)
    n_rows = missing.shape[-1]
    if values is None or values.dtype == bool:
        yield gathered(column, rng.permutation(n_rows))
        yield gathered(column, np.zeros(n_rows, dtype=np.intp))
        if str(column.dtype).lower().startswith("bool"):
            yield ~column
    else:
        finite = values[np.isfinite(values)].astype(np.float64)
        low, high = (finite.min(), finite.max()) if len(finite) else (0.0, 0.0)
        for edge, sign in ((high, 1), (low, -1)):
            with np.errstate(all="ignore"):
                moved = edge + sign * (1 + rng.random(values.shape)) * max(high - low, 2) * reach
                moved = moved if values.dtype.kind == "f" else moved.astype(np.int64)
            yield moved
    if missing.any():
        row = missing.reshape(-1, n_rows).sum(axis=0).argmax()
        yield gathered(as_given, np.full(n_rows, row))
