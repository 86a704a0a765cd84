"""Follows a function down every branch on the data, and joins what the branches return."""

import functools
import operator
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np

from fastboot._statistics.expression import Apply, NotCompiled, Scalar, unless, where
from fastboot._typing import Array

T = TypeVar("T")

_MOST_PATHS = 32


class Trace:
    """The state of one attempt to compile.

    A hazard is a condition under which calling the function would not give the expression's
    value: it would raise, wrap around, or branch on rounding error. A resample that meets one
    ends the compiled run.
    """

    def __init__(self, describe: Callable[[Exception], str]) -> None:
        self.vectorized = False
        self._describe = describe
        self._remembered: dict[Hashable, Any] = {}
        self._hazards: list[tuple[Scalar, str]] = []
        self._plan: list[bool] = []
        self._taken: list[tuple[Scalar, bool]] = []
        self._n_paths = 0

    def remember(self, make: Callable[[], T], *key: Any) -> T:
        """Make a thing once, so that equal columns are one column on every path."""
        alive: list[Any] = []
        signature = _signature(key, alive)
        if signature not in self._remembered:
            self._remembered[signature] = make(), alive
        return self._remembered[signature][0]

    def hazard(self, condition: Scalar | None, reason: str) -> None:
        """`condition` on the present path; None for the path itself."""
        conditions = [test if outcome else ~test for test, outcome in self._taken]
        conditions += [] if condition is None else [condition]
        self._hazards.append((functools.reduce(operator.and_, conditions), reason))

    @property
    def last_hazard(self) -> str | None:
        return self._hazards[-1][1] if self._hazards else None

    def branch(self, condition: Scalar) -> bool:
        depth = len(self._taken)
        if depth >= _MOST_PATHS:
            raise NotCompiled("it loops on the data")
        self._taken.append((condition, depth < len(self._plan) and self._plan[depth]))
        return self._taken[-1][1]

    def explore(self, run: Callable[[], Array]) -> Array:
        """The array of nodes that `run` returns, chosen by the conditions of its paths."""
        self._n_paths = 0
        token = _current.set(self)
        try:
            with np.errstate(all="ignore"):
                result = self._explore(run, [])
        finally:
            _current.reset(token)
        if result is None:
            raise NotCompiled(self.last_hazard)
        return result

    def _explore(self, run: Callable[[], Array], plan: list[bool]) -> Array | None:
        self._n_paths += 1
        if self._n_paths > _MOST_PATHS:
            raise NotCompiled("it branches on the data too often")
        self._plan, self._taken = plan, []
        result = None
        try:
            result = run()
        except Exception as error:
            if not self._taken:
                raise NotCompiled(self._describe(error)) from None
            self.hazard(None, self._describe(error))
        taken = self._taken
        for depth in reversed(range(len(plan), len(taken))):
            other = self._explore(run, [outcome for _, outcome in taken[:depth]] + [True])
            result = _either(taken[depth][0], other, result)
        return result

    def guarded(self, result: Scalar) -> Scalar:
        for condition, reason in self._hazards:
            result = Apply(unless, result, condition, reason)
        return result


def _signature(value: Any, alive: list[Any]) -> Hashable:
    """A container may change, so it goes by its contents. What goes by id is kept alive."""
    if isinstance(value, list | tuple | set):
        return type(value), *(_signature(each, alive) for each in value)
    alive.append(value)
    return repr(value) if type(value) in (bool, int, float, str, type(None)) else id(value)


def _either(condition: Scalar, if_true: Array | None, if_false: Array | None) -> Array | None:
    if if_true is None or if_false is None:
        return if_false if if_true is None else if_true
    if if_true.shape != if_false.shape:
        raise NotCompiled("its branches return different shapes")
    chosen = np.empty(if_true.shape, dtype=object)
    for index in np.ndindex(chosen.shape):
        chosen[index] = where(condition, if_true[index], if_false[index])
    return chosen


_current: ContextVar[Trace] = ContextVar("trace")


def trace() -> Trace:
    return _current.get()
