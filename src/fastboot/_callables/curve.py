"""Learns how to call the user's curve, `f(x, *parameters)`, for many sets of parameters."""

import inspect
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from fastboot._callables.attempt import UNKNOWN, attempt, call_user
from fastboot._data.arrays import is_real
from fastboot._data.distinct import DistinctRows
from fastboot._errors import NotNumbers, UnsuitableOutput
from fastboot._parallel.task import stop_if_abandoned
from fastboot._typing import Floats, Indices

CurveFunction = Callable[..., Any]
# The shape of `x`: (rows,), (rows, columns) or (columns, rows); or a single row of the second.
Layout = Literal["vector", "rows first", "columns first", "one row"]

_TRIAL_CHANGES = np.array([0.0, 0.011, -0.017, 0.023, -0.007])  # proportions of the parameters
_AGREEMENT = 1e-11  # between two ways to compute a curve, as a proportion of its largest value
_BROADCAST_COST = 10.0  # rough nanoseconds for each row


def parameter_names(function: CurveFunction, n_parameters: int) -> tuple[str, ...]:
    """The names in the function's signature. Those of `*b` are b[0], b[1] and so on."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # a compiled function may have none
        return tuple(f"p[{j}]" for j in range(n_parameters))
    try:
        bound = signature.bind(None, *range(n_parameters))
    except TypeError:
        raise TypeError(
            f"`model` is called with x and the {n_parameters} value(s) of `start`, but it takes "
            f"{signature}."
        ) from None
    names = []
    for name, value in bound.arguments.items():
        if isinstance(value, tuple):
            names += [f"{name}[{j}]" for j in range(len(value))]
        else:
            names.append(name)
    return tuple(names[1:])


class _NamedColumns(np.ndarray):
    """The matrix of a frame's columns, which also gives them by name: `x["dose"]` or `x.dose`."""

    _names: tuple[str, ...] = ()

    @classmethod
    def of(cls, values: Floats, names: tuple[str, ...]) -> "_NamedColumns":
        named = values.view(cls)
        named._names = names
        return named

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return np.asarray(self)[key]
        if key not in self._names:
            raise KeyError(f"`x` has no column {key!r}; it has {self._names}.")
        return np.asarray(self).T[self._names.index(key)]

    def __getattr__(self, name: str) -> Any:
        if name not in self._names:
            raise AttributeError(f"`x` is a NumPy matrix of {self._names}, and has no {name!r}.")
        return self[name]


@dataclass(frozen=True, eq=False)
class Curve:
    """The user's function at the rows of a `table`, which has shape (rows, columns)."""

    function: CurveFunction
    table: Floats
    layout: Layout
    column_names: tuple[str, ...] = ()
    broadcasts: bool = False  # it takes a column of values for each parameter

    @classmethod
    def of(
        cls,
        function: CurveFunction,
        table: Floats,
        layout: Layout,
        column_names: tuple[str, ...],
        parameters: Floats,
    ) -> "Curve":
        """Find a layout in which the function gives a value for each row, preferring `layout`.

        If there is none, this raises the error that the given `layout` causes.
        """
        curve = cls(function, table, layout, column_names)
        layouts: list[Layout] = [layout, "one row"]
        if layout != "vector" and table.shape[0] != table.shape[1]:
            layouts.insert(1, "columns first" if layout == "rows first" else "rows first")
        if layout != "vector" and table.shape[1] == 1:  # only a vector can broadcast
            layouts.insert(0, "vector")
        for candidate in (replace(curve, layout=each) for each in layouts):
            if attempt(candidate.values, parameters) is not UNKNOWN:
                return candidate
        with np.errstate(all="ignore"):
            curve.values(parameters)
        return curve

    def __getstate__(self) -> dict[str, Any]:
        """For another process, where the names of the columns would be lost from `_x`."""
        return {name: value for name, value in vars(self).items() if name != "_x"}

    def at(self, table: Floats) -> "Curve":
        """The same function at other rows."""
        return replace(self, table=table)

    @cached_property
    def _x(self) -> Any:
        """The table as the function gets it, and cannot change it; or a list of its rows."""

        def read_only(values: Floats, names: tuple[str, ...] = ()) -> Floats:
            copy = np.array(values, order="C")
            copy.flags.writeable = False
            return _NamedColumns.of(copy, names) if names else copy

        if self.layout == "vector":
            return read_only(self.table[:, 0])
        if self.layout == "columns first":
            return read_only(self.table.T)
        if self.layout == "rows first":
            return read_only(self.table, self.column_names)
        if self.table.shape[1] == 1:
            return list(self.table[:, 0])
        return [read_only(row, self.column_names) for row in self.table]

    def values(self, parameters: Floats) -> Floats:
        """The curve of one set of parameters, with shape (rows,)."""
        n_rows = len(self.table)
        if self.layout == "one row":
            returned = [call_user(self.function, row, *parameters) for row in self._x]
        else:
            returned = call_user(self.function, self._x, *parameters)
        values = np.asarray(returned)
        if not is_real(values):
            raise NotNumbers(f"`model` must return real numbers, not {returned!r:.80}.")
        if values.size != n_rows or max(values.shape, default=1) != n_rows:
            raise UnsuitableOutput(
                f"`model` must return a value for each of {n_rows:,} rows, not {values.shape}."
            )
        return values.astype(np.float64, copy=False).ravel()

    def values_or_nan(self, parameters: Floats) -> Floats:
        """As `values`, but NaN if the function raises, as `math.log` does where NumPy gives NaN."""
        stop_if_abandoned()
        try:
            return self.values(parameters)
        except (ArithmeticError, ValueError, NotNumbers):
            return np.full(len(self.table), np.nan)

    def __call__(self, parameters: Floats) -> Floats:
        """The curves of parameters of shape (p, replicates), with shape (replicates, rows)."""
        if self.broadcasts:
            curves = attempt(self._broadcast, parameters)
            # A function may broadcast and yet mix the replicates, as `if np.any(b < 0)` does.
            if curves is not UNKNOWN and self._agrees(curves[-1], parameters[:, -1]):
                return curves
        return np.array([self.values_or_nan(each) for each in parameters.T])

    def _broadcast(self, parameters: Floats) -> Floats:
        columns = parameters[:, :, None].copy()  # which the function may change in place
        curves = np.asarray(call_user(self.function, self._x, *columns))
        if not is_real(curves) or curves.shape != (parameters.shape[1], len(self.table)):
            raise UnsuitableOutput("`model` does not broadcast.")
        return curves.astype(np.float64, copy=False)

    def _agrees(self, curve: Floats, parameters: Floats) -> bool:
        return curves_agree(curve, self.values_or_nan(parameters))

    def _agrees_near(self, parameters: Floats, other_way: Callable[[Floats], Floats]) -> bool:
        """Whether another way gives the same curves as calls do, at and near these parameters."""
        positions = np.add.outer(range(len(parameters)), range(len(_TRIAL_CHANGES)))
        nearby = parameters[:, None] * (1 + _TRIAL_CHANGES.take(positions, mode="wrap"))

        def trial() -> bool:
            return all(map(self._agrees, other_way(nearby), nearby.T))

        return attempt(trial) is True

    def broadcasting(self, parameters: Floats) -> "Curve":
        """The curve that takes many parameters in one call, if that gives the same values."""
        broadcasts = self.layout != "one row" and self._agrees_near(parameters, self._broadcast)
        return replace(self, broadcasts=broadcasts)

    def merged(self, parameters: Floats) -> tuple["Curve", Indices]:
        """The curve at the distinct rows, if that gives the same values, and each row's place."""
        first_rows, kinds = DistinctRows.of(self.table.T, len(self.table))
        if len(first_rows) < len(kinds):
            distinct = self.at(self.table[first_rows])

            def through_distinct(nearby: Floats) -> Floats:
                return np.array([distinct.values(each)[kinds] for each in nearby.T])

            if self._agrees_near(parameters, through_distinct):
                return distinct, kinds
        return self, np.arange(len(kinds))

    def cost(self, parameters: Floats) -> float:
        """The rough nanoseconds for one replicate's curve."""
        if self.broadcasts:
            return _BROADCAST_COST * len(self.table)
        began = time.perf_counter_ns()
        attempt(self.values, parameters)
        return time.perf_counter_ns() - began + 1.0


def curves_agree(curve: Floats, expected: Floats, tolerance: float = _AGREEMENT) -> bool:
    """Whether they differ only by rounding error, and are finite in the same rows."""
    is_finite = np.isfinite(expected)
    largest = np.abs(expected).max(where=is_finite, initial=0)
    is_close = np.abs(curve - np.where(is_finite, expected, 0)) <= tolerance * largest
    return bool(np.where(is_finite, is_close, ~np.isfinite(curve)).all())
