"""The user's statistic: how it reads the data, and whether it is compiled or called."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastboot import _checks
from fastboot._callables.caller import Caller, Member
from fastboot._callables.copies import find_copies
from fastboot._callables.low_level import LowLevel
from fastboot._callables.mentions import groups_rows
from fastboot._callables.observed import Observed
from fastboot._callables.outputs import Layout
from fastboot._callables.reads import Reads
from fastboot._callables.whole_rows import SPELLINGS, chosen_reading
from fastboot._data.arrays import is_real
from fastboot._data.containers import as_frame
from fastboot._data.reading import read_data, samples_in
from fastboot._data.samples import Data
from fastboot._evaluators.base import Evaluator
from fastboot._evaluators.called import Called
from fastboot._evaluators.compiled import Compiled
from fastboot._evaluators.tabulated import NeedsRows
from fastboot._evaluators.verify import verified
from fastboot._schemes.scheme import ORDINARY, Scheme
from fastboot._statistics.builtin import is_extreme, is_of_pairs
from fastboot._statistics.column import Column
from fastboot._statistics.expression import Apply, Expression, NotCompiled, stacked
from fastboot._typing import Indices


class Statistic(NamedTuple):
    """The user's callables, and the settings under which they are to run, before any data."""

    caller: Caller
    name: str
    is_extreme: bool
    batch: int | None = None
    batch_first: bool = False  # a vectorized callable gets the batch ahead of the lanes
    whole_rows: bool | None = None
    scheme: Scheme = ORDINARY
    reorders: bool = False  # its samples will only be reordered
    to_pair: str | None = "paired=True"  # the argument that keeps pairs together, if one is needed
    obstacle: str | None = None  # why it is never to be compiled

    @classmethod
    def of(
        cls,
        statistic: Any,
        vectorized: Any = None,
        batch: Any = None,
        whole_rows: Any = None,
        scheme: Scheme = ORDINARY,
        has_frequencies: bool = False,
        **settings: Any,
    ) -> "Statistic":
        """From the user's arguments."""
        vectorized = _checks.optional_flag("vectorized", vectorized)
        keys = None if callable(statistic) or not isinstance(statistic, Mapping) else (*statistic,)
        if keys == ():
            raise ValueError("`statistic` is an empty dict.")
        functions = statistic.values() if keys else [statistic]
        members = tuple([Member.of(function, vectorized) for function in functions])
        taking = {(scheme.weighted or has_frequencies) and e.takes_weights for e in members}
        if len(taking) > 1:
            raise ValueError(
                "A dict's statistics must be all alike: compiled, or with a `weights` parameter."
            )
        weighted = taking.pop()
        return cls(
            Caller(members, keys, weighted),
            "statistic" if keys else members[0].name,
            any(is_extreme(member.function) for member in members),
            _checks.optional_count("batch", batch),
            whole_rows=_checks.optional_flag("whole_rows", whole_rows),
            scheme=scheme,
            **settings,
        )

    @property
    def keys(self) -> tuple[Any, ...] | None:
        return self.caller.keys

    def read(
        self,
        data: Any,
        *,
        paired: Any,
        axis: Any,
        label_columns: Sequence[Any] = (),
        exchanged: bool = False,
        nan_policy: Any = None,
    ) -> Data:
        """`exchanged` says that rows will move between the samples."""
        paired, axis = _checks.flag("paired", paired), _checks.integer("axis", axis)
        given = samples_in(data, matrix_is_rows=bool(self.whole_rows))
        read = partial(read_data, given, paired, axis, label_columns=label_columns)
        if self.whole_rows is not None or axis != 0:
            return self.knowing_reads(read(bool(self.whole_rows)), exchanged)
        chosen = chosen_reading(
            self.caller,
            given,
            read,
            label_columns,
            nan_policy == "omit",
            self.scheme is not ORDINARY,
        )
        return self.knowing_reads(chosen, exchanged)

    def read_block(self, block: Sequence[Any]) -> Data:
        """Every block of partitioned data must be read alike, so nothing is tried on it."""
        whole = self.whole_rows
        if whole is None:
            by_column = all(member.by_column for member in self.caller.members)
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
        if not is_wide or any(member.builtin for member in self.caller.members):
            return data
        return replace(data, reads=Reads(self.caller, data, exchanged, by_name))

    def refuse_extreme(self, advice: str) -> None:
        if self.is_extreme:
            raise ValueError(
                f"The ordinary bootstrap is inconsistent for a minimum or maximum. {advice}"
            )

    def bind(self, data: Data, obstacle: str | None = None) -> Evaluator:
        """Compiled if it can be, and otherwise called."""
        members = self.caller.members
        for member in members:
            if member.builtin:
                member.builtin.check_arguments(len(data.variables))
            self._refuse_unpaired(len(data.samples) > 1 and is_of_pairs(member.function))
        for levels in self.scheme.crossed(data):
            self._refuse_grouping_by(levels, data)
        reason = "it takes weights" if self.caller.weighted else obstacle or self.obstacle
        compiled = None
        try:
            compiled = None if reason else self._compiled(data)
        except NotCompiled as error:
            reason = str(error)
        if reason and data.samples[0].has_frequencies and not self.caller.weighted:
            raise NeedsRows(reason)
        if reason and self.scheme.weighted and not self.caller.weighted:
            raise ValueError(
                f"{self.scheme!r} weights the rows, so `statistic` must be compiled or have a "
                f"`weights` parameter. This one is not compiled, since {reason}."
            )
        if compiled:
            self._refuse_unpaired(compiled.of_pairs and not self.reorders)
            if self.scheme.has_domains:
                _refuse_counting_small_weights(compiled)
            return compiled
        observed = Observed(self.caller, data)
        observed.refuse_order_of_rows()
        if not self.keys and isinstance(members[0].function, LowLevel):
            return Called(observed, data, self.batch)
        return Called(observed, data, self.batch, self.batch_first, reason, "python")

    def _refuse_unpaired(self, of_pairs: bool) -> None:
        if of_pairs and self.to_pair:
            raise ValueError(
                f"The `statistic` ({self.name}) depends on pairs, which resampling each sample by "
                f"itself would break up; pass `{self.to_pair}`."
            )

    def _compiled(self, data: Data) -> Compiled:
        own = [member for member in self.caller.members if not member.builtin]
        if not own:
            return Compiled(self.express, data)
        if any(isinstance(member.function, LowLevel) for member in own):
            raise NotCompiled("it has a LowLevelCallable among its entries")
        if data.is_weighted:  # the real function can only be tried without the weights
            return Compiled(self.express, data, None, self._compiled(data.unweighted()).layout)
        called = Called(Observed(self.caller, data), data)
        return verified(Compiled(self.express, data), called, self.scheme)

    def _refuse_grouping_by(self, levels: Indices, data: Data) -> None:
        own = [e for e in self.caller.members if not e.builtin and groups_rows(e.function)]
        rows = [np.arange(len(levels)).repeat(1 + levels % 2)]
        if any(find_copies(self.caller.alone(e), data, data, [levels], rows).labels for e in own):
            raise ValueError(
                "The `statistic` groups or counts by one of the crossed kinds of cluster, "
                "which would merge the copies of one that is drawn twice. Average the rows."
            )

    def express(self, data: Data, layout: Layout | None = None) -> Expression:
        """If its outputs have labels, they are arranged by the `layout`, or else in a line."""
        members = self.caller.members
        named = [member.name for member in members if member.builtin]
        columns = _columns(data, named[0]) if named else []
        nodes: list[Any] = [
            each.builtin.formula(*columns) if each.builtin else None for each in members
        ]
        try:
            if len(named) < len(members):
                return self._traced(data, nodes, layout)
            if nodes[1:] and len(set(map(_shape, nodes))) > 1:
                raise NotCompiled("its entries have different shapes")
            return Expression(Apply(stacked, *nodes) if self.keys else nodes[0])
        except RecursionError:
            raise NotCompiled("it takes too many steps") from None

    def _traced(self, data: Data, nodes: list[Any], layout: Layout | None) -> Expression:
        from fastboot._compiler.compile import Compiler  # slow to import

        compiler = Compiler(data, self.scheme, self.reorders)
        pairs = zip(self.caller.members, nodes, strict=True)
        outputs = [
            compiler(e) if node is None else compiler.given(node, _shape(node)) for e, node in pairs
        ]
        return compiler.expression(self.keys, outputs, layout)


def _refuse_counting_small_weights(compiled: Compiled) -> None:
    """A variance divides by the weights' total less `ddof`, which small weights would distort."""
    data, weights = compiled.data, compiled.data.samples[0].weights
    if weights is None or not 0 < weights.sum() < min(len(weights) / 2, 100):
        return
    large, larger = (compiled.on(data.weighted([weights * 2.0**k])).estimate for k in (40, 41))
    has_no_scale = np.isclose(large, larger, 1e-6, 0)
    if np.any(has_no_scale & ~np.isclose(large, compiled.estimate, 1e-4, 1e-12)):
        raise ValueError(
            f"The `statistic` counts rows, as `ddof=1` does, but the weights of {len(weights):,} "
            f"add up to {weights.sum():.3g}. Scale them up to the population, or use `ddof=0`."
        )


def _shape(node: Any) -> tuple[int, ...]:
    """The shape of a vector of built-in statistics."""
    return (len(node.arguments), *_shape(node.arguments[0])) if node.function is stacked else ()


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
