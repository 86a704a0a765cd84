"""How the user's callables are called: once in earnest, or on trial to learn about them."""

import copy
import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from fastboot import _checks
from fastboot._callables.attempt import UNKNOWN, attempt, call_user
from fastboot._callables.low_level import LowLevel
from fastboot._callables.outputs import Entries, OutputReader
from fastboot._data.samples import Data
from fastboot._statistics.builtin import BY_NAME, Builtin, recognise

Change = Callable[[Sequence[Any]], Sequence[Any]]  # of the arguments, for one member


class Member(NamedTuple):
    """One callable: the statistic, or an entry of a dict of them."""

    function: Callable[..., Any]
    name: str
    builtin: Builtin | None
    vectorized: bool

    @classmethod
    def of(cls, function: Any, vectorized: bool | None) -> "Member":
        if isinstance(function, str):
            function = BY_NAME[_checks.choice("statistic", function, BY_NAME)]
        if type(function).__name__ == "CFunc":  # Numba's
            from scipy import LowLevelCallable

            function = LowLevelCallable(function.ctypes)
        if type(function).__name__ == "LowLevelCallable":
            return cls(LowLevel(function), "statistic", None, True)
        if not callable(function):
            raise TypeError(f"`statistic` must be a callable, such as np.mean, not {function!r}.")
        builtin = recognise(function)
        if vectorized is None:
            is_method = str(getattr(function, "__module__", "")).startswith("pandas")
            vectorized = builtin is not None or (_takes_axis(function) and not is_method)
        named = function.func if isinstance(function, partial) else function
        name = builtin.name if builtin else getattr(named, "__name__", "")
        return cls(
            function, name if builtin or name.isidentifier() else "statistic", builtin, vectorized
        )

    @property
    def takes_weights(self) -> bool:
        """A built-in is weighted in the kernel, whatever its parameters."""
        parameter = None if self.builtin else parameters(self.function).get("weights")
        # Weights of the user's own must not be overwritten.
        return parameter is not None and any(
            parameter.default is e for e in (None, parameter.empty)
        )

    @property
    def by_column(self) -> bool:
        return self.vectorized or self.builtin is not None


class Caller(NamedTuple):
    """`keys` name the members, if the statistic is a dict of them.

    If it is `weighted`, the arguments end with an array of weights for each sample.
    """

    members: tuple[Member, ...]
    keys: tuple[Any, ...] | None
    weighted: bool = False

    @property
    def vectorized(self) -> bool:
        return all(member.vectorized for member in self.members)

    def __call__(self, data: Data, arguments: Sequence[Any], changes: Sequence[Change] = ()) -> Any:
        values = []
        for i, member in enumerate(self.members):
            # One entry may change what the next is given.
            own = list(map(copy.copy, arguments)) if self.members[i + 1 :] else arguments
            options: dict[str, Any] = {"axis": data.variables[0].axis} if member.vectorized else {}
            if self.weighted:
                own, weights = own[: -len(data.samples)], tuple(own[-len(data.samples) :])
                options["weights"] = weights if weights[1:] else weights[0]
            own = changes[i](own) if changes else own
            if data.as_series and not member.by_column:
                own = [make(e) if make else e for make, e in zip(data.as_series, own, strict=True)]
            values.append(call_user(member.function, *own, **options))
        return dict(zip(self.keys, values, strict=True)) if self.keys else values[0]

    def alone(self, member: Member) -> "Caller":
        return self._replace(members=(member,), keys=None)

    def lanes_taken_singly(self, data: Data) -> tuple[int, ...]:
        """A function without an `axis` parameter is called for each lane."""
        return () if self.vectorized else data.lanes or ()

    def with_given_weights(self, data: Data, arguments: list[Any]) -> list[Any]:
        if not self.weighted:
            return arguments
        given = (np.ones(s.n_rows) if s.weights is None else s.weights for s in data.samples)
        return arguments + [np.tile(each, (*(data.lanes or ()), 1)) for each in given]

    def n_batch_axes(self, data: Data, arguments: Sequence[Any]) -> int | None:
        return arguments[0].ndim - 1 if self.vectorized and data.lanes is not None else None


class Trial:
    """Calls a statistic on made-up arguments, which it may change. Nothing is shown to the user."""

    def __init__(self, caller: Caller, data: Data, read: OutputReader | None = None) -> None:
        self.caller, self.data, self.read = caller, data, read or OutputReader(data)

    def __call__(self, arguments: list[Any], changes: Sequence[Change] = ()) -> Entries | None:
        """None if it raises. Lanes that are taken singly become the first step of each path."""
        caller, data = self.caller, self.data
        arguments = caller.with_given_weights(data, arguments)
        lanes = caller.lanes_taken_singly(data)

        def call() -> Entries:
            if lanes:
                values = {i: caller(data, [a[i] for a in arguments]) for i in np.ndindex(lanes)}
                return self.read(values)
            n_batch_axes = caller.n_batch_axes(data, arguments)
            return self.read(caller(data, arguments, changes), n_batch_axes)

        entries = attempt(call)
        return None if entries is UNKNOWN else entries


def agree(
    first: Entries | None, second: Entries | None, tolerance: float = 1e-9, slack: Any = 0
) -> bool:
    """Whether both calls returned, with the same values up to rounding."""
    values = None if first is None or second is None else first.matched(second)
    if first is None or values is None:
        return False
    return bool(np.allclose(values, first.values, rtol=tolerance, atol=slack, equal_nan=True))


def _takes_axis(function: Any) -> bool:
    """A plain function's code tells at once, where `inspect` takes a tenth of a small call."""
    if type(function) is not FunctionType or vars(function):
        return "axis" in parameters(function)
    code = function.__code__
    return "axis" in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]


def parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except ValueError:  # some built-in functions have no signature
        return {}
