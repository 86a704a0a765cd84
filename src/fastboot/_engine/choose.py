"""Reads the data as a statistic needs it, and picks the engine that will run it."""

import copy
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import LowLevelCallable

from fastboot._compiler.compile import Compiler
from fastboot._data.arrays import is_real
from fastboot._data.samples import Data, read_data
from fastboot._engine.called import Called, as_numbers
from fastboot._engine.evaluator import Evaluator
from fastboot._engine.low_level import LowLevel
from fastboot._engine.native import Native
from fastboot._engine.verify import verify
from fastboot._statistics.builtin import Statistic, is_extreme, is_of_pairs, recognise
from fastboot._statistics.column import Column
from fastboot._statistics.expression import Apply, Expression, NotCompiled, Scalar, stacked, unless
from fastboot._typing import Floats


@dataclass(frozen=True)
class _Member:
    """One callable: the statistic, or an entry of a dict of them."""

    function: Callable[..., Any]
    name: str
    builtin: Statistic | None
    vectorized: bool

    @classmethod
    def of(cls, function: Any, vectorized: bool | None) -> "_Member":
        if type(function).__name__ == "CFunc":  # Numba's
            function = LowLevelCallable(function.ctypes)
        if isinstance(function, LowLevelCallable):
            return cls(LowLevel(function), "statistic", None, True)
        if not callable(function):
            raise TypeError(f"`statistic` must be a callable, such as np.mean, not {function!r}.")
        builtin = recognise(function)
        if vectorized is None:
            vectorized = builtin is not None or "axis" in _parameters(function)
        named = function.func if isinstance(function, partial) else function
        name = builtin.name if builtin else getattr(named, "__name__", "")
        return cls(
            function, name if builtin or name.isidentifier() else "statistic", builtin, vectorized
        )

    @property
    def takes_weights(self) -> bool:
        """A built-in is weighted in the kernel, whatever its parameters."""
        parameter = None if self.builtin else _parameters(self.function).get("weights")
        # Weights of the user's own must not be overwritten.
        return parameter is not None and any(
            parameter.default is e for e in (None, parameter.empty)
        )

    @property
    def by_column(self) -> bool:
        return self.vectorized or self.builtin is not None


class Subject:
    """The user's statistic, and what is known of it before it meets the data."""

    def __init__(
        self,
        statistic: Any,
        vectorized: bool | None,
        batch: int | None = None,
        batch_first: bool = False,
    ) -> None:
        self.function = statistic
        self.keys = tuple(statistic) if isinstance(statistic, Mapping) else None
        if self.keys == ():
            raise ValueError("`statistic` is an empty dict.")
        functions = statistic.values() if self.keys else [statistic]
        self.members = [_Member.of(function, vectorized) for function in functions]
        self.name = "statistic" if self.keys else self.members[0].name
        self.batch = batch
        self.batch_first = batch_first and not self.keys
        self.weighted_by: Any = None  # the scheme, if it gives weights in place of rows
        self.obstacle: str | None = None  # set when a compiled run has had to be given up

    def read(
        self, data: Any, *, paired: bool, axis: int, label_columns: Sequence[Any] = ()
    ) -> Data:
        by_column = {member.by_column for member in self.members}
        read = read_data(data, paired, axis, False in by_column, label_columns)
        if len(by_column) > 1 and any(each.frame is not None for each in read.samples):
            raise ValueError(
                "Some entries of `statistic` work column by column and others take the whole "
                "frame. Write them all as functions of the frame, as in `lambda d: d['x'].mean()`."
            )
        return read

    def check(self, data: Data, to_pair: str | None) -> None:
        """`to_pair` is the argument that would keep pairs together, if they need to be."""
        for member in self.members:
            if member.builtin:
                member.builtin.check_arguments(len(data.variables))
            if len(data.samples) > 1 and is_of_pairs(member.function):
                self.refuse_unpaired(to_pair)

    def refuse_unpaired(self, to_pair: str | None) -> None:
        if to_pair:
            raise ValueError(
                f"The `statistic` ({self.name}) depends on pairs, which resampling each sample by "
                f"itself would break up; pass `{to_pair}`."
            )

    @property
    def is_extreme(self) -> bool:
        return any(is_extreme(member.function) for member in self.members)

    def refuse_extreme(self, advice: str) -> None:
        if self.is_extreme:
            raise ValueError(
                f"The ordinary bootstrap is inconsistent for a minimum or maximum. {advice}"
            )

    def evaluator(self, data: Data) -> Evaluator:
        if self.weighted_by is None:
            return self._evaluator(data)
        takers = [member.takes_weights for member in self.members]
        if all(takers):
            return replace(self.called(data, "it takes weights"), weighted=True)
        evaluator = self._evaluator(data)
        if any(takers) or isinstance(evaluator, Called):
            why = f" This one is not compiled, since {evaluator.reason}." * bool(evaluator.reason)
            raise ValueError(
                f"{self.weighted_by!r} weights the rows, so `statistic` must be compiled or have a "
                f"`weights` parameter (in a dict, all alike).{why}"
            )
        return evaluator

    def _evaluator(self, data: Data) -> Evaluator:
        if any(isinstance(member.function, LowLevel) for member in self.members):
            return self.called(data, "it has a LowLevelCallable among its entries")
        if self.obstacle:
            return self.called(data, self.obstacle)
        try:
            native = Native(self.express, data)
            if not all(member.builtin for member in self.members):
                verify(native, replace(self.called(data, None), batch=None))
        except NotCompiled as obstacle:
            return self.called(data, str(obstacle))
        return native

    def called(self, data: Data, reason: str | None) -> Called:
        first = self.members[0]
        if self.keys:
            vectorized = all(member.vectorized for member in self.members)
            return Called(self._call_all, data, vectorized, self.batch, False, reason)
        if isinstance(first.function, LowLevel):
            return Called(first.function, data, True, self.batch, False, engine="native")
        return Called(first.function, data, first.vectorized, self.batch, self.batch_first, reason)

    def drawing_from(self, observed: Evaluator, source: Data) -> Evaluator:
        """An evaluator for resamples of `source`, which a plain callable never sees whole."""
        if isinstance(observed, Called):
            return replace(observed, data=source, observed=observed)
        return observed.on(source)

    def express(self, data: Data) -> Expression:
        columns: list[Column] = []
        compiler = None
        nodes: list[Scalar] = []
        for member in self.members:
            if member.builtin:
                columns = columns or _columns(data, member.name)
                nodes.append(member.builtin.formula(*columns))
            else:
                compiler = compiler or Compiler(data)
                nodes.append(compiler(member.function, member.name, member.vectorized))
        if len({_shape(node) for node in nodes}) > 1:
            raise NotCompiled("its entries have different shapes")
        try:
            return Expression(Apply(stacked, *nodes) if self.keys else nodes[0])
        except RecursionError:
            raise NotCompiled("it takes too many steps") from None

    def _call_all(self, *samples: Any, axis: int = -1, **weights: Any) -> Floats:
        values = []
        for member in self.members:
            own = map(copy.copy, samples)  # one entry may change what the next is given
            options = copy.deepcopy(weights) | ({"axis": axis} if member.vectorized else {})
            values.append(member.function(*own, **options))
        arrays = list(map(as_numbers, values))
        if len({array.shape for array in arrays}) > 1:
            raise ValueError("The entries of `statistic` must all return one shape.")
        return np.stack(arrays)


def _shape(node: Any) -> tuple[int, ...]:
    """The shape of a vector of statistics."""
    function = getattr(node, "function", None)
    if function is unless:
        return _shape(node.arguments[0])
    return (len(node.arguments), *_shape(node.arguments[0])) if function is stacked else ()


def _parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except ValueError:  # some built-in functions have no signature
        return {}


def _columns(data: Data, name: str) -> list[Column]:
    if data.lanes is None:
        raise NotCompiled("the samples' shapes do not broadcast")
    for variable in data.variables:
        if not is_real(variable.values):
            raise TypeError(
                f"The `statistic` {name} needs real numbers, but `data` holds "
                f"{variable.values.dtype}. Select the numeric columns, or convert them: labels "
                "as in `labels == 'yes'`, times as in `times / np.timedelta64(1, 's')`."
            )
    return [Column(i, v.values) for i, s in enumerate(data.samples) for v in s.variables]
