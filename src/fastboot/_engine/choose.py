"""Reads the data as a statistic needs it, and picks the engine that will run it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from fastboot._compiler.compile import Compiler
from fastboot._data.arrays import is_real
from fastboot._data.containers import as_frame
from fastboot._data.reading import read_data, samples_in
from fastboot._data.samples import Data
from fastboot._engine.called import Called
from fastboot._engine.caller import Caller, Member
from fastboot._engine.evaluator import Evaluator
from fastboot._engine.low_level import LowLevel
from fastboot._engine.native import Native
from fastboot._engine.observed import Observed
from fastboot._engine.reads import Reads
from fastboot._engine.verify import verify
from fastboot._engine.whole_rows import SPELLINGS, chosen_reading
from fastboot._statistics.builtin import is_extreme, is_of_pairs
from fastboot._statistics.column import Column
from fastboot._statistics.expression import Apply, Expression, NotCompiled, Scalar, stacked, unless


class Subject:
    """The user's statistic, and what is known of it before it meets the data."""

    def __init__(
        self,
        statistic: Any,
        vectorized: bool | None,
        batch: int | None = None,
        batch_first: bool = False,
        whole_rows: bool | None = None,
    ) -> None:
        self.whole_rows = whole_rows
        self.function = statistic
        self.keys = tuple(statistic) if isinstance(statistic, Mapping) else None
        if self.keys == ():
            raise ValueError("`statistic` is an empty dict.")
        functions = statistic.values() if self.keys else [statistic]
        self.members = tuple(Member.of(function, vectorized) for function in functions)
        self.name = "statistic" if self.keys else self.members[0].name
        self.batch = batch
        self.batch_first = batch_first and not self.keys
        self.weighted_by: Any = None  # the scheme, if it gives weights in place of rows
        self.obstacle: str | None = None  # set when a compiled run has had to be given up

    @property
    def caller(self) -> Caller:
        weighted = self.weighted_by is not None and all(e.takes_weights for e in self.members)
        return Caller(self.members, self.keys, weighted)

    def read(
        self,
        data: Any,
        *,
        paired: bool,
        axis: int,
        label_columns: Sequence[Any] = (),
        exchanged: bool = False,
        omit: bool = False,
    ) -> Data:
        """`exchanged` says that rows will move between the samples."""
        given = samples_in(data, matrix_is_rows=bool(self.whole_rows))
        read = partial(read_data, given, paired, axis, label_columns=label_columns)
        if self.whole_rows is not None or axis != 0:
            return self.knowing_reads(read(bool(self.whole_rows)), exchanged)
        chosen = chosen_reading(self.caller, given, read, label_columns, omit)
        return self.knowing_reads(chosen, exchanged)

    def read_block(self, block: Sequence[Any]) -> Data:
        """Every block of partitioned data must be read alike, so nothing is tried on it."""
        whole = self.whole_rows
        if whole is None:
            by_column = all(member.by_column for member in self.members)
            whole = not by_column and any(as_frame(each) is not None for each in block)
        return self.knowing_reads(read_data(block, True, 0, whole), by_name=True)

    def refuse_other_reading(self, pilot: Data) -> None:
        """For partitioned frames, which `read_block` has taken whole."""
        if pilot.lanes is None and self.whole_rows is None:
            paired = len(pilot.samples) == 1
            if self.read(pilot.arguments(), paired=paired, axis=0).lanes is not None:
                raise ValueError(f"The `statistic` fails on a whole frame. {SPELLINGS}")

    def knowing_reads(self, data: Data, exchanged: bool = False, by_name: bool = False) -> Data:
        """Only rows of several columns can have one that goes unread, and only by a callable."""
        is_wide = data.lanes is None or len(data.variables) > len(data.samples)
        if not is_wide or any(member.builtin for member in self.members):
            return data
        return replace(data, reads=Reads(self.caller, data, exchanged, by_name))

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
            return self._checked(data, "it takes weights")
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
            return self._checked(data, "it has a LowLevelCallable among its entries")
        if self.obstacle:
            return self._checked(data, self.obstacle)
        try:
            native = Native(self.express, data)
            if not all(member.builtin for member in self.members):
                verify(native, replace(self.called(data, None), batch=None, on_trial=True))
        except NotCompiled as obstacle:
            return self._checked(data, str(obstacle))
        return native

    def _checked(self, data: Data, reason: str) -> Called:
        called = self.called(data, reason)
        called.observed.refuse_order_of_rows()
        return called

    def called(self, data: Data, reason: str | None) -> Called:
        observed = Observed(self.caller, data)
        if not self.keys and isinstance(self.members[0].function, LowLevel):
            return Called(observed, data, self.batch, engine="native")
        return Called(observed, data, self.batch, self.batch_first, reason)

    def drawing_from(self, observed: Evaluator, source: Data) -> Evaluator:
        """An evaluator for resamples of `source`, which a plain callable never sees whole."""
        if isinstance(observed, Called):
            return replace(observed, data=source, only_drawn_from=True)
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


def _shape(node: Any) -> tuple[int, ...]:
    """The shape of a vector of statistics."""
    function = getattr(node, "function", None)
    if function is unless:
        return _shape(node.arguments[0])
    return (len(node.arguments), *_shape(node.arguments[0])) if function is stacked else ()


def _columns(data: Data, name: str) -> list[Column]:
    if data.lanes is None:
        raise NotCompiled("it takes whole rows")
    for variable in data.variables:
        if variable.values.dtype.kind == "m":
            raise NotCompiled("the data holds durations")
        if not is_real(variable.values):
            raise TypeError(
                f"The `statistic` {name} needs real numbers, but `data` holds "
                f"{variable.values.dtype}. Select the numeric columns, or convert them: labels "
                "as in `labels == 'yes'`, times as in `times / np.timedelta64(1, 's')`."
            )
    return [Column(i, v.values) for i, s in enumerate(data.samples) for v in s.variables]
