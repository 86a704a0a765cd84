"""Follows a function down every branch on the data, and joins what the branches return."""

import functools
import operator
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastboot._compiler.symbolic import refuse
from fastboot._data.samples import Data
from fastboot._schemes.scheme import Scheme
from fastboot._statistics.expression import (
    Apply,
    Expression,
    NotCompiled,
    Scalar,
    each_row_once,
    unless,
    where,
)
from fastboot._statistics.keyed import Counts

T = TypeVar("T")

_BY_VALUE = {bool, int, float, str, type(None)}
_MOST_PATHS = 32
_DEEPEST = 8
_MOST_BRANCHES = 100
_REMEMBERED_CELLS = 1 << 21


class _TooManyPaths(Exception):
    pass


class RaisedByUser(Exception):
    """Stands for any exception that the function raises itself."""


class Output(NamedTuple):
    """What a function returns: a node with axes of this shape, and the paths that label them."""

    node: Any
    shape: tuple[int, ...]
    paths: list[Any] | None = None

    @property
    def is_nan(self) -> bool:
        return isinstance(self.node, float) and self.node != self.node

    def unless(self, condition: Scalar, other: "Output | None") -> "Output":
        """A guard may give up with a single NaN."""
        if other is None:
            return self
        kept = [each for each in (self, other) if not each.is_nan] or [self]
        if kept[0][1:] != kept[-1][1:]:
            raise NotCompiled("its branches return different shapes")
        return kept[0]._replace(node=where(condition, other.node, self.node))


class Trace:
    """The state of one attempt to compile.

    A hazard is a condition under which calling the function would not give the expression's
    value: it would raise, wrap around, or branch on rounding error. A replicate that meets one gets
    a real call. If the function then does something unknown, the whole run does.
    """

    def __init__(self, describe: Callable[[Exception], str], data: Data, scheme: Scheme) -> None:
        self.vectorized = False
        self.data, self.scheme = data, scheme
        self.n_trailing_axes = len(data.lanes or ()) + 1
        self.mask_cells = 0  # the rows of all the masks that were reduced so far
        self.by_cluster = False  # it has grouped the rows by the scheme's clusters
        self.reorders = False  # the rows will only be reordered, and so may meet an outside array
        self._describe = describe
        self._remembered: dict[Hashable, Any] = {}
        self._hazards: list[tuple[Scalar, tuple[str, bool]]] = []
        self._plan: list[bool] = []
        self._taken: list[tuple[Scalar, bool]] = []
        self._follows_data = False
        self._n_paths = 0

    def require_no_lanes(self) -> None:
        if self.n_trailing_axes > 1:
            raise NotCompiled("it sorts, groups or selects the rows of several columns apart")

    def counts(self, sample: int) -> Scalar:
        self.require_no_lanes()
        return Counts(sample, self.data.sizes[sample])

    def check_axis(self, axis: Any, keepdims: bool = False) -> bool | None:
        """`Number.kept` for a reduction, which must run along the rows."""
        if self.vectorized:
            if axis != -1:
                refuse("reduces across a batch, not along `axis`")
            return bool(keepdims)
        if axis not in (None, 0, -1) or keepdims:
            refuse("reduces along another axis")
        return None

    def observed(self, node: Any) -> Any:
        """Its value on the data as given, which must be the same in every lane."""
        values = np.ravel(
            Expression(node).evaluate({}, each_row_once) if isinstance(node, Scalar) else node
        )
        is_alike = not np.count_nonzero(values != values[0])
        return values[0] if is_alike else refuse("treats its columns unalike")

    def cached(self, make: Callable[[], T], *key: Any) -> T:
        """Make a thing once, so that equal columns are one column on every path."""
        alive: list[Any] = []
        signature = _signature(key, alive)
        found = self._remembered.pop(signature, None) or (make(), alive)
        self._remembered[signature] = found
        if (
            len(self._remembered) * max(self.data.sizes) > _REMEMBERED_CELLS
            and len(self._remembered) > 32
        ):
            del self._remembered[next(iter(self._remembered))]
        return found[0]

    def add_hazard(self, condition: Scalar | None, reason: str, is_understood: bool = True) -> None:
        """`condition` on the present path; None for the path itself."""
        conditions = [test if outcome else ~test for test, outcome in self._taken]
        conditions += [] if condition is None else [condition]
        self._hazards.append((functools.reduce(operator.and_, conditions), (reason, is_understood)))

    def branch(self, condition: Scalar) -> bool:
        depth = len(self._taken)
        if depth >= _MOST_BRANCHES:
            raise NotCompiled("it loops on the data")
        if depth < len(self._plan):
            outcome = self._plan[depth]
        else:
            outcome = self._follows_data and bool(self.observed(condition))
        self._taken.append((condition, outcome))
        return outcome

    def explore(self, run: Callable[[], Output]) -> Output:
        """What `run` returns, chosen by the conditions of its paths."""
        self._n_paths, self._follows_data, n_hazards = 0, False, len(self._hazards)
        token = _current.set(self)
        try:
            with np.errstate(all="ignore"):
                try:
                    result = self._explore(run, [])
                except _TooManyPaths:
                    del self._hazards[n_hazards:]
                    result = self._along_the_data(run)
        finally:
            _current.reset(token)
        if result is None:
            Expression(self.guarded(Apply(np.zeros, 1))).evaluate({}, each_row_once)
            raise NotCompiled(self._hazards[-1][1][0])
        return result

    def _run(self, run: Callable[[], Output], plan: list[bool]) -> Output | None:
        self._plan, self._taken = plan, []
        try:
            return run()
        except Exception as error:
            if not self._taken:
                raise NotCompiled(self._describe(error)) from None
            self.add_hazard(
                None,
                self._describe(error),
                is_understood=isinstance(error, RaisedByUser | AssertionError),
            )
        return None

    def _explore(self, run: Callable[[], Output], plan: list[bool]) -> Output | None:
        self._n_paths += 1
        result, taken = self._run(run, plan), self._taken
        if self._n_paths > _MOST_PATHS or len(taken) > _DEEPEST:
            raise _TooManyPaths
        for depth in reversed(range(len(plan), len(taken))):
            other = self._explore(run, [outcome for _, outcome in taken[:depth]] + [True])
            result = other if result is None else result.unless(taken[depth][0], other)
        return result

    def _along_the_data(self, run: Callable[[], Output]) -> Output | None:
        """Only the data's own path. Each turn off it is tried, to see that it is harmless."""
        self._follows_data = True
        result, taken = self._run(run, []), self._taken
        for depth, (test, outcome) in enumerate(taken if result else ()):
            n_hazards = len(self._hazards)
            self._run(run, [each for _, each in taken[:depth]] + [not outcome])
            reasons = [each for _, each in self._hazards[n_hazards:] if not each[1]]
            del self._hazards[n_hazards:]
            self._taken = []
            self.add_hazard(
                ~test if outcome else test,
                *(reasons or [("a resample takes another branch", True)])[0],
            )
        return result

    def guarded(self, result: Scalar) -> Scalar:
        if not self._hazards:
            return result
        conditions, reasons = zip(*self._hazards, strict=True)
        return Apply(unless, result, reasons, *conditions)


def _signature(value: Any, alive: list[Any]) -> Hashable:
    """A container may change, so it goes by its contents. What goes by id is kept alive."""
    if isinstance(value, (list, tuple, set)):
        return type(value), *[_signature(each, alive) for each in value]
    if isinstance(value, (dict, slice)):
        return _signature(
            [*value.items()] if isinstance(value, dict) else [value.start, value.stop, value.step],
            alive,
        )
    alive.append(value)
    return repr(value) if type(value) in _BY_VALUE else id(value)


_current: ContextVar[Trace] = ContextVar("trace")


def current_trace() -> Trace:
    return _current.get()
