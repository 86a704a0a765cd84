"""Reads the data as a statistic needs it, and picks the engine that will run it."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from fastboot._data.arrays import is_real
from fastboot._data.samples import Data, read_data
from fastboot._engine.called import Called
from fastboot._engine.evaluator import Evaluator
from fastboot._engine.native import Native
from fastboot._statistics.builtin import Statistic, is_extreme, is_of_pairs, recognise
from fastboot._statistics.column import Column
from fastboot._statistics.expression import Expression
from fastboot._statistics.formulas import NotCompiled


class Subject:
    """The user's statistic, and what is known of it before it meets the data."""

    def __init__(
        self,
        function: Callable[..., Any],
        vectorized: bool | None,
        batch: int | None = None,
        batch_first: bool = False,
    ) -> None:
        if not callable(function):
            raise TypeError(f"`statistic` must be a callable, such as np.mean, not {function!r}.")
        self.function = function
        self.batch = batch
        self.batch_first = batch_first
        self.builtin: Statistic | None = None
        self.reason = None
        try:
            self.builtin = recognise(function)
        except NotCompiled as obstacle:
            self.reason = str(obstacle)
        self.takes_axis = self.builtin is not None or _has_axis(function)
        self.vectorized = self.takes_axis if vectorized is None else vectorized

    @property
    def name(self) -> str:
        if self.builtin:
            return self.builtin.name
        function = self.function.func if isinstance(self.function, partial) else self.function
        name = getattr(function, "__name__", "statistic")
        return name if name.isidentifier() else "statistic"

    def read(self, data: Any, *, paired: bool, axis: int) -> Data:
        whole_frames = not self.vectorized and self.builtin is None
        return read_data(data, paired=paired, axis=axis, whole_frames=whole_frames)

    def check(self, data: Data, to_pair: str | None) -> None:
        """`to_pair` is the argument that would keep pairs together, if they need to be."""
        if self.builtin:
            self.builtin.check_arguments(len(data.variables))
        if to_pair and len(data.samples) > 1 and is_of_pairs(self.function):
            raise ValueError(
                f"{self.name} is a statistic of pairs, which resampling each sample by itself "
                f"would break up; pass `{to_pair}`."
            )

    def refuse_extreme(self, advice: str) -> None:
        if is_extreme(self.function):
            raise ValueError(
                f"The ordinary bootstrap is inconsistent for a minimum or maximum. {advice}"
            )

    def evaluator(self, data: Data) -> Evaluator:
        if self.builtin is None:
            return self.called(data, self.reason)
        try:
            return Native(partial(_express, self.builtin), data)
        except NotCompiled as obstacle:
            return self.called(data, str(obstacle))

    def called(self, data: Data, reason: str | None) -> Called:
        return Called(self.function, data, self.vectorized, self.batch, self.batch_first, reason)

    def drawing_from(self, observed: Evaluator, source: Data) -> Evaluator:
        """An evaluator for resamples of `source`, which is never itself passed to a callable."""
        evaluator = observed if isinstance(observed, Called) else self.evaluator(source)
        if not isinstance(evaluator, Called):
            return evaluator
        first = observed if evaluator is observed else self.called(observed.data, None)
        return replace(evaluator, data=source, observed=first)


def _has_axis(function: Callable[..., Any]) -> bool:
    try:
        return "axis" in inspect.signature(function).parameters
    except ValueError:  # some built-in functions have no signature
        return False


def _express(statistic: Statistic, data: Data) -> Expression:
    if data.lanes is None:
        raise NotCompiled("the samples' shapes do not broadcast")
    for variable in data.variables:
        if not is_real(variable.values):
            raise TypeError(
                f"The `statistic` {statistic.name} needs real numbers, but `data` holds "
                f"{variable.values.dtype}. Select the numeric columns, or convert them: labels "
                "as in `labels == 'yes'`, times as in `times / np.timedelta64(1, 's')`."
            )
    columns = [Column(i, v.values) for i, s in enumerate(data.samples) for v in s.variables]
    return Expression(statistic.formula(*columns))
