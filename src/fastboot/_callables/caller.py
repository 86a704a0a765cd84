"""Calls the user's functions: for their values, or in a trial, to learn about them."""

import copy
import inspect
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from types import FunctionType
from typing import NamedTuple

import numpy as np

from fastboot import _checks
from fastboot._callables.aliases import AbsoluteTolerance, Argument, Returned, UserFunction
from fastboot._callables.attempt import UNKNOWN, attempt, call_user
from fastboot._callables.budget import CallBudget
from fastboot._callables.low_level import as_low_level
from fastboot._callables.outputs import Entries, OutputReader
from fastboot._data.samples import Data
from fastboot._parallel.failures import Failures
from fastboot._statistics.builtin import BY_NAME, Builtin, recognise
from fastboot._typing import Array

# Alters the arguments just before one member receives them.
ArgumentChange = Callable[[Sequence[Argument]], Sequence[Argument]]


class Member(NamedTuple):
    """One function of the user's: the statistic itself, or one entry of a dict of statistics."""

    function: UserFunction
    name: str
    builtin: Builtin | None  # the built-in statistic that it was recognised as
    vectorized: bool  # it takes `axis`, and so many lanes or resamples in one call

    @classmethod
    def of(cls, function: object, vectorized: bool | None) -> "Member":
        """Check a function, or a built-in one's name. If `vectorized` is None, it is inferred."""
        if isinstance(function, str):
            function = BY_NAME[_checks.choice("statistic", function, BY_NAME)]
        if low_level := as_low_level(function):
            return cls(low_level, name="statistic", builtin=None, vectorized=True)
        if not callable(function):
            raise TypeError(f"`statistic` must be a callable, such as np.mean, not {function!r}.")
        builtin = recognise(function)
        if builtin:
            return cls(function, builtin.name, builtin, True if vectorized is None else vectorized)
        if vectorized is None:
            # A method of pandas has an `axis` too, but it cannot take a batch of arrays.
            is_from_pandas = str(getattr(function, "__module__", "")).startswith("pandas")
            vectorized = _takes_axis(function) and not is_from_pandas
        unwrapped = function.func if isinstance(function, partial) else function
        name = getattr(unwrapped, "__name__", "")
        return cls(function, name if name.isidentifier() else "statistic", None, vectorized)

    @property
    def takes_weights(self) -> bool:
        """Whether a resample can be passed to the function in its `weights` parameter."""
        if self.builtin:  # it is weighted in the kernel, whatever its parameters
            return False
        parameter = parameters(self.function).get("weights")
        if parameter is None:
            return False
        # Any other default holds weights that the user chose, which must not be overwritten.
        return parameter.default is None or parameter.default is parameter.empty

    @property
    def by_column(self) -> bool:
        """Whether it is known to treat each column of a frame or matrix as a separate problem."""
        return self.vectorized or self.builtin is not None


class Caller(NamedTuple):
    """Calls all the members of a statistic, each with the arguments that it expects."""

    members: tuple[Member, ...]
    keys: tuple[Hashable, ...] | None  # of the members, if the statistic is a dict
    budget: CallBudget
    weighted: bool = False  # the arguments end with an array of weights for each sample
    failures: Failures | None = None

    @property
    def vectorized(self) -> bool:
        """Whether every member takes `axis`."""
        return all(member.vectorized for member in self.members)

    def __call__(
        self, data: Data, arguments: Sequence[Argument], changes: Sequence[ArgumentChange] = ()
    ) -> Returned:
        """Return the statistic's value on these arguments, which are rows of `data`.

        A dict of statistics gives a dict of values. `changes` is empty, or has one for each member.
        """
        values = []
        last = len(self.members) - 1
        for i, member in enumerate(self.members):
            # A member may alter its arguments in place, which the next one must not see.
            passed = arguments if i == last else list(map(copy.copy, arguments))
            options: dict[str, object] = {}
            if member.vectorized:
                options["axis"] = data.variables[0].axis
            if self.weighted:
                n_samples = len(data.samples)
                passed, weights = passed[:-n_samples], tuple(passed[-n_samples:])
                options["weights"] = weights if n_samples > 1 else weights[0]
            if changes:
                passed = changes[i](passed)
            if data.as_series and not member.by_column:
                passed = [
                    to_series(array) if to_series else array
                    for to_series, array in zip(data.as_series, passed, strict=True)
                ]
            values.append(call_user(member.function, *passed, **options))
        return dict(zip(self.keys, values, strict=True)) if self.keys else values[0]

    def for_member(self, member: Member) -> "Caller":
        """A caller of this one member, as if it were the whole statistic."""
        return self._replace(members=(member,), keys=None)

    def looped_lanes(self, data: Data) -> tuple[int, ...]:
        """The shape of the lanes that need a call each, because a function has no `axis`."""
        if self.vectorized or data.lanes is None:
            return ()
        return data.lanes

    def with_given_weights(self, data: Data, arguments: list[Argument]) -> list[Argument]:
        """Append each sample's weights in the data as given, if the statistic takes weights."""
        if not self.weighted:
            return arguments
        weights = [
            np.ones(sample.n_rows) if sample.weights is None else sample.weights
            for sample in data.samples
        ]
        return arguments + in_every_lane(weights, data)

    def n_batch_axes(self, data: Data, arguments: Sequence[Argument]) -> int | None:
        """How many axes of lanes and resamples a vectorized function's values end with.

        It is None if the statistic is not vectorized, or if it takes whole rows.
        """
        return arguments[0].ndim - 1 if self.vectorized and data.lanes is not None else None


class Trial:
    """Calls a statistic on made-up arguments, which it may alter. Nothing is shown to the user."""

    def __init__(self, caller: Caller, data: Data, reader: OutputReader | None = None) -> None:
        self.caller = caller
        self.data = data
        self.reader = reader or OutputReader(data)

    @cached_property
    def on_data(self) -> Entries | None:
        """The statistic's entries on the unaltered data, or None if it fails on that."""
        return self(self.data.arguments())

    def __call__(
        self, arguments: list[Argument], changes: Sequence[ArgumentChange] = ()
    ) -> Entries | None:
        """Return the statistic's entries on these arguments, or None if it fails on them.

        If each lane needs a call, the lane's index becomes the first step of each entry's path,
        and the `changes` are not made.
        """
        caller, data = self.caller, self.data
        arguments = caller.with_given_weights(data, arguments)
        lanes = caller.looped_lanes(data)

        def call() -> Entries:
            if not lanes:
                n_batch_axes = caller.n_batch_axes(data, arguments)
                return self.reader(caller(data, arguments, changes), n_batch_axes)
            value_by_lane = {}
            for lane in np.ndindex(lanes):
                value_by_lane[lane] = caller(data, [argument[lane] for argument in arguments])
            return self.reader(value_by_lane)

        caller.budget.spend()
        entries = attempt(call)
        return None if entries is UNKNOWN else entries


def agree(
    first: Entries | None, second: Entries | None, rtol: float = 1e-9, atol: AbsoluteTolerance = 0
) -> bool:
    """Whether two trials both succeeded, and gave the same entries up to rounding error."""
    if first is None or second is None:
        return False
    second_values = first.matching_values(second)
    if second_values is None:
        return False
    return bool(np.allclose(second_values, first.values, rtol=rtol, atol=atol, equal_nan=True))


def in_every_lane(weights: Iterable[Array], data: Data) -> list[Array]:
    """Repeat each sample's weights of shape (rows,), to the shape (*lanes, rows) of its data."""
    repeats = (*(data.lanes or ()), 1)
    return [np.tile(sample_weights, repeats) for sample_weights in weights]


def _takes_axis(function: UserFunction) -> bool:
    """Whether the function has a parameter named `axis`."""
    # A function with attributes may be a wrapper, whose signature is not that of its code.
    if type(function) is not FunctionType or vars(function):
        return "axis" in parameters(function)
    # A plain function's code tells at once, whereas `inspect` takes a tenth of a small call.
    code = function.__code__
    return "axis" in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]


def parameters(function: UserFunction) -> Mapping[str, inspect.Parameter]:
    """A function's parameters by name, or an empty mapping if it has no signature."""
    try:
        return inspect.signature(function).parameters
    except ValueError:  # as for some of Python's built-in functions
        return {}
