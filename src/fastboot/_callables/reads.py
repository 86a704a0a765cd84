"""Finds which columns a statistic reads, by changing them and calling it again."""

import itertools
from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from typing import NoReturn

import narwhals as nw
import numpy as np

from fastboot._callables.aliases import AbsoluteTolerance, Argument
from fastboot._callables.budget import KEPT_FOR_INTERVAL, LEAST_FOR_INTERVAL
from fastboot._callables.caller import Caller, Trial, agree
from fastboot._callables.outputs import Entries
from fastboot._data.arrays import is_missing
from fastboot._data.columns import (
    Values,
    gathered,
    numbers_in,
    renamed,
    with_columns,
    without_columns,
)
from fastboot._data.containers import is_pandas
from fastboot._data.samples import Data, FrameVariable, Place
from fastboot._typing import Floats

_ROUNDING = 1e-13  # relative to the statistic's value
_LEAST_RELATIVE_MOVE = 1e-6  # of a constant column, which has no range to move by
_NOISE_TRIALS = 12  # repeated calls that measure how much a random statistic varies
_CALLS_PER_TEST = 3  # of one set of columns, at most, unless the statistic is random

# Columns with one key are tested together. It is (variable, name), or just (name,) if rows move
# between the variables.
_ColumnKey = tuple[Hashable, ...]


class ReadColumns:
    """Picks out the columns that a statistic reads. It serves as `Data.reads`.

    Many columns are changed at once, and the set is halved if that changes the statistic.

    A change may not show, as when the statistic compares labels with one that never occurs. So
    where the answer decides which rows are omitted, a column is also read if the statistic fails
    without it.

    With `exchanged`, rows move between the variables, so a column that is read in one of them is
    read in all. With `by_name`, a column is read as soon as the statistic fails without it.

    Where the answer would only refine a result, the search stops at the calls that the budget keeps
    for the interval. The columns that are left then count as read, for that one answer.
    """

    def __init__(
        self, caller: Caller, data: Data, exchanged: bool = False, by_name: bool = False
    ) -> None:
        self.data = data
        self.trial = Trial(caller, data)
        self.exchanged = exchanged
        self.by_name = by_name
        self._is_read: dict[_ColumnKey, bool] = {}

    def __call__(self, places: list[Place]) -> list[Place]:
        """Return those of these columns that are read. One that the data lacks counts as read."""
        key_of = self._key_of_column
        keys = dict.fromkeys(key_of[place] for place in places if place in key_of)
        undecided = [key for key in keys if key not in self._is_read]
        if undecided:
            self._decide(undecided, may_stop=not self._decides_result(places))
        return [place for place in places if self._is_read.get(key_of.get(place, ()), True)]

    def within(self, data: Data) -> "ReadColumns":
        return ReadColumns(self.trial.caller, data, self.exchanged, self.by_name)

    def _decides_result(self, places: list[Place]) -> bool:
        """Whether a wrong answer about these columns would change the data that is resampled.

        The rows to omit, and the weights, are settled before the statistic is bound to any group.
        A block of partitioned data omits rows later, and a test pools one variable at a time.
        """
        if self.by_name or not self.trial.caller.budget.has_groups:
            return True
        return self.exchanged and len({variable for variable, _ in places}) == 1

    def _can_afford_test(self) -> bool:
        """Whether the budget has room for one more test, and for the trials that come before it."""
        budget = self.trial.caller.budget
        n_kept = KEPT_FOR_INTERVAL if self._is_read else LEAST_FOR_INTERVAL

        def has_room(n_calls: int) -> bool:
            return budget.spare - n_calls / budget.n_groups >= n_kept

        n_first_calls = 0 if "_is_random" in vars(self) else 2
        if not has_room(n_first_calls + _CALLS_PER_TEST):
            return False
        if not self._is_random:
            return True
        n_noise_calls = 0 if "_noise" in vars(self) else _NOISE_TRIALS
        return has_room(n_noise_calls + _CALLS_PER_TEST + 2)  # columns are also dropped twice

    def _decide(self, undecided: list[_ColumnKey], may_stop: bool) -> None:
        """Record whether each of these columns is read, by bisection."""
        queue = deque([undecided])
        while queue:
            if may_stop and not self._can_afford_test():
                return
            keys = queue.popleft()
            any_is_read = self._any_is_read(keys) or (not may_stop and self._needs_any(keys))
            if any_is_read and len(keys) > 1:
                middle = len(keys) // 2
                queue += [keys[:middle], keys[middle:]]
            else:
                self._is_read |= dict.fromkeys(keys, any_is_read)

    @cached_property
    def _key_of_column(self) -> dict[Place, _ColumnKey]:
        keys: dict[Place, _ColumnKey] = {}
        for i, variable in enumerate(self.data.variables):
            for j, name in enumerate(variable.names()):
                keys[i, j] = (name,) if self.exchanged else (i, name)
        return keys

    @cached_property
    def _columns(self) -> dict[Place, Values]:
        return self.data.columns()

    @cached_property
    def _filled_columns(self) -> dict[Place, Values]:
        """The columns that have missing values, with those filled in for the trials.

        A missing value could make the statistic NaN, whatever else is changed.
        """
        return {
            place: with_missing_filled(column)
            for place, column in self._columns.items()
            if is_missing(column).any()
        }

    @cached_property
    def _baseline(self) -> Entries | None:
        """The statistic on the filled data. None if it is undefined, so changes show nothing."""
        entries = self.trial(self._arguments_with({}))
        if entries is None or not np.isfinite(entries.values).any():
            return None
        return entries

    @cached_property
    def _is_random(self) -> bool:
        """Whether a second call on the same data gives other values."""
        baseline = self._baseline
        if baseline is None:
            return False
        return not agree(baseline, self.trial(self._arguments_with({})), _ROUNDING)

    @cached_property
    def _noise(self) -> Floats:
        """How far each entry of a random statistic may move with nothing changed."""
        baseline = self._baseline
        assert baseline is not None
        repeats = [baseline.values]
        for _ in range(_NOISE_TRIALS):
            entries = self.trial(self._arguments_with({}))
            values = None if entries is None else baseline.matching_values(entries)
            if values is not None:
                repeats.append(values)
        return 2 * np.nan_to_num(np.ptp(repeats, axis=0))

    def _arguments_with(self, changes: dict[Place, Values]) -> list[Argument]:
        """The statistic's arguments, with missing values filled in and these columns replaced."""
        changes = self._filled_columns | changes
        arguments = self.data.arguments()
        for i, variable in enumerate(self.data.variables):
            columns = {j: column for (owner, j), column in changes.items() if owner == i}
            arguments[i] = with_columns(arguments[i], variable.axis, columns)
        return arguments

    def _any_is_read(self, keys: Sequence[_ColumnKey]) -> bool:
        """Whether changing these columns changes the statistic. True if trials cannot tell."""
        if self._baseline is None:
            return True
        wanted = set(keys)
        places = [place for place, key in self._key_of_column.items() if key in wanted]
        if (self.by_name or self._is_random) and self._fails_without(places):
            return True
        atol: AbsoluteTolerance = 0.0
        if self._is_random:
            # Noise can hide a change. So a column is unread only if the statistic picks others,
            # and does not just take whichever it is given.
            others = [place for place, key in self._key_of_column.items() if key not in wanted]
            if not others or not self._fails_without(others):
                return True
            atol = self._noise
        alternatives = []
        for place in places:
            as_given = self._columns[place]
            filled = self._filled_columns.get(place, as_given)
            alternatives.append(_alternatives_to(filled, as_given, seed=place))
        for columns in itertools.zip_longest(*alternatives):
            pairs = zip(places, columns, strict=True)
            changes = {place: column for place, column in pairs if column is not None}
            entries = self.trial(self._arguments_with(changes))
            if not agree(self._baseline, entries, _ROUNDING, atol):
                return True
        return False

    def _needs_any(self, keys: Sequence[_ColumnKey]) -> bool:
        """Whether the statistic fails both without these columns' names, and without their values.

        One that only drops a column needs just the name. One that makes a matrix of all the
        columns, and then picks others, needs just the values. So a matrix is not tried at all.
        """
        wanted, variables = set(keys), self.data.variables
        places = [place for place, key in self._key_of_column.items() if key in wanted]
        in_frames = [(i, j) for i, j in places if isinstance(variables[i], FrameVariable)]
        vectors = [
            (i, j) for i, j in places if (i, j) not in in_frames and variables[i].values.ndim == 1
        ]
        arguments = self._arguments_with({})
        for i in {i for i, _ in in_frames}:
            arguments[i] = renamed(arguments[i], [j for owner, j in in_frames if owner == i])
        if in_frames and self.trial(arguments) is not None:
            in_frames = []
        unusable = {place: _unusable_like(self._columns[place]) for place in in_frames + vectors}
        if not unusable:
            return False
        arguments = self._arguments_with(unusable)
        for i, j in in_frames:  # `isin` takes any value, but not a name that two columns have
            if is_pandas(arguments[i]):
                arguments[i] = arguments[i].iloc[:, [*range(arguments[i].shape[1]), j]]
        entries = self.trial(arguments)
        return entries is None or not (self._is_random or agree(self._baseline, entries))

    def _fails_without(self, places: list[Place]) -> bool:
        """Whether the statistic fails when these columns are dropped. An array's cannot be."""
        arguments, variables = self._arguments_with({}), {variable for variable, _ in places}
        if not all(isinstance(self.data.variables[i], FrameVariable) for i in variables):
            return False
        for i in variables:
            arguments[i] = without_columns(arguments[i], [j for owner, j in places if owner == i])
        return self.trial(arguments) is None


class _Unusable:
    """A value that cannot even be compared or looked up."""

    def _refuse(self, *others: object) -> NoReturn:
        raise RuntimeError("This value stands in for a column that should not be read.")

    __eq__ = __ne__ = __hash__ = __bool__ = _refuse


def _unusable_like(column: Values) -> Values:
    """A column with which nothing can be computed. In a library without objects, it holds lists."""
    if isinstance(column, np.ndarray) or is_pandas(column.to_native()):
        return np.full(len(column), _Unusable())
    return nw.new_series("", [[0]] * len(column), nw.List(nw.Int64), backend=column.implementation)


def with_missing_filled(column: Values) -> Values:
    """A column in which each row that has a missing value is replaced by a complete row.

    If there are no complete rows, numbers become ones, and anything else stays as it is.
    """
    missing = is_missing(column)
    n_rows = missing.shape[-1]
    complete_rows = np.flatnonzero(~missing.reshape(-1, n_rows).any(axis=0))
    if len(complete_rows) == 0:
        return column if numbers_in(column) is None else np.ones(missing.shape)
    rows = np.resize(complete_rows, n_rows)
    rows[complete_rows] = complete_rows
    return gathered(column, rows)


def _alternatives_to(filled: Values, as_given: Values, seed: Place) -> Iterator[Values]:
    """Yield other values for a column, at least one of which should change a statistic of it.

    Numbers move above their range and then below it, by at most that range. They stay that near
    because a function may count up to them. Labels are shuffled, and then made all alike. Last, a
    column that had missing values is made wholly missing.
    """
    rng, numbers, missing = np.random.default_rng(seed), numbers_in(filled), is_missing(as_given)
    n_rows = missing.shape[-1]
    if numbers is None or numbers.dtype == bool:
        yield gathered(filled, rng.permutation(n_rows))
        yield gathered(filled, np.zeros(n_rows, dtype=np.intp))
        if str(filled.dtype).lower().startswith("bool"):
            yield ~filled
    else:
        finite = numbers[np.isfinite(numbers)].astype(np.float64)
        low, high = (finite.min(), finite.max()) if len(finite) else (0.0, 0.0)
        for edge, sign in ((high, 1), (low, -1)):
            with np.errstate(all="ignore"):
                width = (high - low) or max(1, abs(edge) * _LEAST_RELATIVE_MOVE)
                distances = width * rng.uniform(0.5, 1, numbers.shape)
                if numbers.dtype.kind == "f":
                    moved = edge + sign * distances
                else:
                    moved = (edge + sign * np.ceil(distances)).astype(np.int64)
            yield moved
    if missing.any():
        row_missing_most = missing.reshape(-1, n_rows).sum(axis=0).argmax()
        yield gathered(as_given, np.full(n_rows, row_missing_most))
