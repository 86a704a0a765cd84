"""The state of an attempt to compile: its hazards, its cache, and the branches that it follows.

A *route* is one way through the branches of the user's function that depend on the resample. The
function is run once for each route, and what the routes return is joined into one expression.
"""

import functools
import operator
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastboot._callables.outputs import Path
from fastboot._compiler.reasons import RaisedByUser, describe_failure, with_location
from fastboot._compiler.symbolic import Node, Traced, refuse
from fastboot._data.labels import is_nested_in
from fastboot._data.samples import Data
from fastboot._errors import EventsApartFromTimes
from fastboot._schemes.scheme import Scheme
from fastboot._statistics.expression import (
    Apply,
    Expression,
    Grouped,
    NotCompiled,
    Scalar,
    each_row_once,
    raise_on_hazards,
    where,
)
from fastboot._statistics.keyed import Counts
from fastboot._statistics.reductions import FIXED_SAMPLE
from fastboot._typing import Array, Indices

T = TypeVar("T")

# With more routes than this, or more branches on one, only the data's own route is compiled.
_MAX_ROUTES = 32
_MAX_DEPTH = 8
_MAX_BRANCHES = 100  # a route with more is taken for a loop on the data, and refused

# The cache drops its stalest entry once it has more entries, and more rows in all, than these.
_MIN_CACHED_ENTRIES = 32
_MAX_CACHED_ROWS = 1 << 21
_KEYED_BY_VALUE = {bool, int, float, str, type(None)}


class _TooManyRoutes(Exception):
    pass


class Output(NamedTuple):
    """What a function returns: a node with axes of this shape, and the paths that label them."""

    node: Node
    shape: tuple[int, ...]
    paths: list[Path] | None = None

    @property
    def is_nan(self) -> bool:
        """Whether it is a single constant NaN."""
        return isinstance(self.node, float) and self.node != self.node

    def replaced_where(self, condition: Scalar, other: "Output") -> "Output":
        """Return the output that is `other` where the condition holds, and this one elsewhere.

        Both must have the same shape and labels, except that a guard may give up with a single NaN.
        """
        model = self
        if not other.is_nan:
            if self.is_nan:
                model = other
            elif (self.shape, self.paths) != (other.shape, other.paths):
                raise NotCompiled("its branches return different shapes or labels")
        return model._replace(node=where(condition, other.node, self.node))


Seal = Callable[[Traced, str], Traced]  # seals a value, or refuses it under this name
Run = Callable[[], Output]  # runs the sealed copy of the user's function once


class Trace:
    """The state of one attempt to compile.

    A hazard is a condition under which calling the function would not give the expression's
    value: it would raise, wrap around, or branch on rounding error. A replicate that meets one gets
    a real call. If the function then does something unknown, every replicate does.

    `only_reorders` says that resamples only reorder the rows, which may then be paired with an
    array from outside. `new_row_sealer` makes a sealer for a function of one row.
    """

    def __init__(
        self, data: Data, scheme: Scheme, only_reorders: bool, new_row_sealer: Callable[[], Seal]
    ) -> None:
        self.new_row_sealer = new_row_sealer
        self.data = data
        self.scheme = scheme
        self.only_reorders = only_reorders
        self.needs_sums = False  # a matrix of products must be a sum for each entry
        self.vectorized = False  # the function takes a batch of resamples and an `axis`
        self.n_trailing_axes = len(data.lanes or ()) + 1  # of every node: lanes, then replicates
        self.mask_cells = 0  # the rows of all the masks that were reduced so far
        self.by_cluster = False  # the function has grouped the rows by the scheme's clusters
        self.groups = Grouped.NOT_AT_ALL
        self.has_iterative_fit = False  # it has called an optimiser, which stops at a tolerance
        # These kinds of array treat an undefined value otherwise than as NaN.
        self.has_masked_arrays = False  # the function has made one of NumPy's masked arrays
        self.has_nullable_columns = False  # it has read a pandas column that can hold `pd.NA`
        self._cache: dict[Hashable, tuple[Any, list[object]]] = {}
        # Each hazard's condition, with its reason and whether what then happens is understood.
        self._hazards: list[tuple[Scalar, tuple[str, bool]]] = []
        self._planned_outcomes: list[bool] = []  # of the first branches of this run
        self._route: list[tuple[Scalar, bool]] = []  # each branch so far: condition and outcome
        self._follows_data = False  # unplanned branches go as on the data, instead of to False
        self._n_routes = 0

    @property
    def has_lanes(self) -> bool:
        """Whether several problems, such as the columns of an array, share the resamples."""
        return self.n_trailing_axes > 1

    @property
    def is_weighted(self) -> bool:
        """Whether the rows have weights, from the scheme or from the data."""
        return self.scheme.weighted or self.data.is_weighted

    def require_no_lanes(self) -> None:
        if self.has_lanes:
            raise NotCompiled("it sorts, groups or selects the rows of several columns apart")

    def require_no_batch(self) -> None:
        if self.vectorized:
            refuse("takes an `axis`, but has a step that is compiled only for one resample")

    def counts(self, sample: int) -> Scalar:
        """Return the node for how often each row of a sample is drawn."""
        self.require_no_lanes()
        # An outside array stands beside samples that all have its length.
        return Counts(sample, self.data.sizes[0 if sample == FIXED_SAMPLE else sample])

    def lie_within_units(self, sample: int, rows: Indices, codes: Indices) -> bool:
        """Return whether each label of these rows lies within one cluster, or one row of a frame.

        If so, a real call sees each copy of a unit that is drawn twice under labels of its own.
        """
        clusters = self.scheme.units(self.data, sample)
        if clusters is None:
            is_frame = self.data.lanes is None
            return is_frame and np.bincount(codes, minlength=1).max() <= 1
        return len(rows) == 0 or is_nested_in(codes, clusters[rows])

    def check_axis(self, axis: Traced, keepdims: bool = False) -> bool | None:
        """Refuse a reduction that does not run along the rows, or return its `keeps_axis`.

        `Number` says what that means.
        """
        if self.vectorized:
            if axis != -1:
                refuse("takes an `axis`, but has a step that does not run along it")
            return bool(keepdims)
        if axis not in (None, 0, -1):
            refuse(f"reduces along `axis={axis}`, which is not that of the rows")
        if keepdims:
            refuse("passes `keepdims`, which is compiled only in a function with an `axis`")
        return None

    def observed_value(self, node: Node) -> float:
        """Return a node's value on the data as given, which must be the same in every lane."""
        values = np.ravel(observed(node))
        if np.count_nonzero(values != values[0]):
            refuse("takes a branch or a length that differs between the columns of the data")
        return values[0]

    def cached(self, make: Callable[[], T], *key: object) -> T:
        """Return `make()`, or what it gave before for the same key.

        Equal columns are then one column, on every route.
        """
        keep_alive: list[object] = []
        hashable_key = _hashable_key(key, keep_alive)
        cache = self._cache
        entry = cache.pop(hashable_key, None)  # putting it back marks it as the last used
        if entry is None:
            entry = make(), keep_alive
        cache[hashable_key] = entry
        n_entries = len(cache)
        if n_entries > _MIN_CACHED_ENTRIES and n_entries * max(self.data.sizes) > _MAX_CACHED_ROWS:
            del cache[next(iter(cache))]
        return entry[0]

    def add_hazard(self, condition: Scalar | None, reason: str, is_understood: bool = True) -> None:
        """Note a hazard for the resamples that take the present route and meet the condition.

        Without a condition, it is for all that take the route. If it `is_understood`, only those
        resamples need a real call; otherwise meeting it means that all do.
        """
        conditions = [test if outcome else ~test for test, outcome in self._route]
        if condition is not None:
            conditions.append(condition)
        is_met = functools.reduce(operator.and_, conditions)
        self._hazards.append((is_met, (with_location(reason), is_understood)))

    def with_hazards(self, result: Scalar) -> Scalar:
        """Return a node that has the value of `result`, and raises if a hazard is met."""
        if not self._hazards:
            return result
        conditions, reasons = zip(*self._hazards, strict=True)
        return Apply(raise_on_hazards, result, reasons, *conditions)

    def raise_if_data_meets_hazard(self) -> None:
        """Raise NotCompiled, with the hazard's reason, if the data as given meets one."""
        Expression(self.with_hazards(Apply(np.zeros, 1))).evaluate({}, each_row_once)

    def branch(self, condition: Scalar) -> bool:
        """Decide which way this run goes at a branch on `condition`, and note it in the route."""
        depth = len(self._route)
        if depth >= _MAX_BRANCHES:
            raise NotCompiled(
                f"it branches on the resample over {_MAX_BRANCHES} times, as in a loop"
            )
        if depth < len(self._planned_outcomes):
            outcome = self._planned_outcomes[depth]
        elif self._follows_data:
            outcome = bool(self.observed_value(condition))
        else:
            outcome = False
        self._route.append((condition, outcome))
        return outcome

    def explore(self, run: Run) -> Output:
        """Call `run` on each route, and return an output that chooses among their results."""
        self._n_routes = 0
        self._follows_data = False
        n_earlier_hazards = len(self._hazards)
        token = _current_trace.set(self)
        try:
            with np.errstate(all="ignore"):
                try:
                    result = self._explore_all_routes(run, [])
                except _TooManyRoutes:
                    del self._hazards[n_earlier_hazards:]
                    result = self._explore_route_of_data(run)
        finally:
            _current_trace.reset(token)
        if result is None:  # no route returned
            self.raise_if_data_meets_hazard()
            _, (last_reason, _) = self._hazards[-1]
            raise NotCompiled(last_reason)
        return result

    def _run_route(self, run: Run, planned_outcomes: list[bool]) -> Output | None:
        """Run once, with the first branches going as planned.

        If the function fails after a branch, the route becomes a hazard and the result is None.
        """
        self._planned_outcomes = planned_outcomes
        self._route = []
        try:
            return run()
        except EventsApartFromTimes:
            raise
        except Exception as error:
            reason = describe_failure(error)
            if not self._route:
                raise NotCompiled(reason) from None
            is_understood = isinstance(error, RaisedByUser | AssertionError)
            self.add_hazard(None, reason, is_understood)
        return None

    def _explore_all_routes(self, run: Run, planned_outcomes: list[bool]) -> Output | None:
        """Join the outputs of every route that starts as planned; None if they all fail."""
        self._n_routes += 1
        result = self._run_route(run, planned_outcomes)
        route = self._route
        if self._n_routes > _MAX_ROUTES or len(route) > _MAX_DEPTH:
            raise _TooManyRoutes
        # Each unplanned branch went to False. Take it the other way, from the innermost outward.
        for depth in reversed(range(len(planned_outcomes), len(route))):
            condition, _ = route[depth]
            earlier_outcomes = [outcome for _, outcome in route[:depth]]
            if_true = self._explore_all_routes(run, [*earlier_outcomes, True])
            if result is None:
                result = if_true
            elif if_true is not None:
                result = result.replaced_where(condition, if_true)
        return result

    def _explore_route_of_data(self, run: Run) -> Output | None:
        """Return the output of the route that the data takes, and make leaving it a hazard.

        Each turn off the route is tried once, to see whether what it does is understood.
        """
        self._follows_data = True
        result = self._run_route(run, [])
        if result is None:
            return None
        route = self._route
        for depth, (condition, outcome) in enumerate(route):
            n_earlier_hazards = len(self._hazards)
            earlier_outcomes = [earlier for _, earlier in route[:depth]]
            self._run_route(run, [*earlier_outcomes, not outcome])
            unknown_steps = [
                reason
                for _, (reason, is_understood) in self._hazards[n_earlier_hazards:]
                if not is_understood
            ]
            del self._hazards[n_earlier_hazards:]
            self._route = []
            turns_off = ~condition if outcome else condition
            if unknown_steps:
                self.add_hazard(turns_off, unknown_steps[0], is_understood=False)
            else:
                self.add_hazard(turns_off, "a resample takes one of too many branches to compile")
        return result


def observed(node: Node) -> Array:
    """Return the value of a node or a constant on the data as given, as one replicate."""
    return Expression(node).evaluate({}, each_row_once) if isinstance(node, Scalar) else node


def _hashable_key(value: object, keep_alive: list[object]) -> Hashable:
    """Return a key for the cache: a container's contents, a plain value's text, or else an id.

    A container goes by its contents because it may change. The other values are added to
    `keep_alive`, so that their ids are not reused while the key is in the cache.
    """
    if isinstance(value, (list, tuple, set)):
        return type(value), *[_hashable_key(item, keep_alive) for item in value]
    if isinstance(value, dict):
        return _hashable_key(list(value.items()), keep_alive)
    if isinstance(value, slice):
        return _hashable_key([value.start, value.stop, value.step], keep_alive)
    keep_alive.append(value)
    return repr(value) if type(value) in _KEYED_BY_VALUE else id(value)


_current_trace: ContextVar[Trace] = ContextVar("trace")


def current_trace() -> Trace:
    """Return the trace of the function that is being run on symbols."""
    return _current_trace.get()
