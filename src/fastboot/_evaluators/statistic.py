"""The user's statistic: how it reads the data, and whether it is compiled or called."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import narwhals as nw
import numpy as np

from fastboot import _checks
from fastboot._callables.budget import CallBudget
from fastboot._callables.caller import Caller, Member, Trial, agree
from fastboot._callables.copies import find_separator
from fastboot._callables.low_level import LowLevel
from fastboot._callables.merging import try_on_rows
from fastboot._callables.observed import Observed
from fastboot._callables.outputs import Layout
from fastboot._callables.periods import refuse_merged_periods
from fastboot._callables.reads import ReadColumns
from fastboot._callables.row_order import refuse_values_in_row_order
from fastboot._callables.series import reading_of_series
from fastboot._callables.whole_rows import WHOLE_ROWS_ADVICE, choose_reading
from fastboot._data.arrays import is_real
from fastboot._data.containers import as_frame, wrapped
from fastboot._data.reading import read_data, samples_in
from fastboot._data.samples import Data
from fastboot._data.weights import has_small_total
from fastboot._evaluators.base import Evaluator
from fastboot._evaluators.called import Called
from fastboot._evaluators.compiled import Compiled
from fastboot._evaluators.sliced import Sliced, arrays_read
from fastboot._evaluators.tabulated import NeedsRows
from fastboot._evaluators.verify import check_estimate, verified
from fastboot._parallel.failures import Failures
from fastboot._schemes.scheme import ORDINARY, Scheme
from fastboot._statistics.builtin import Builtin, is_extreme, is_of_pairs
from fastboot._statistics.column import Column
from fastboot._statistics.expression import Apply, Expression, NotCompiled, Scalar, stacked
from fastboot._typing import Indices, Samples, StatisticLike

_HUGE_FACTOR = 2.0**40  # on weights; it makes `ddof` negligible, and causes no rounding


class Statistic(NamedTuple):
    """The user's functions, and the settings under which they are to run, before any data."""

    caller: Caller
    name: str
    is_extreme: bool  # some function is known by name to be a minimum or maximum
    batch: int | None
    batch_first: bool  # a vectorized function gets the batch's axis ahead of the lanes
    whole_rows: bool | None
    scheme: Scheme
    reorders: bool  # its samples will only be reordered
    # The argument that would keep pairs together, for an error message. None if none is needed.
    how_to_pair: str | None
    obstacle: str | None  # if given, it is never compiled, and this is the reason
    # Partitions and the delta method take only sums, and not one reduction for a whole matrix.
    needs_sums: bool = False

    @classmethod
    def of(
        cls,
        statistic: StatisticLike,
        vectorized: bool | None = None,
        batch: int | None = None,
        whole_rows: bool | None = None,
        scheme: Scheme = ORDINARY,
        has_frequencies: bool = False,
        *,
        batch_first: bool = False,
        reorders: bool = False,
        how_to_pair: str | None = "`paired=True`",
        obstacle: str | None = None,
        failures: Failures | None = None,
    ) -> "Statistic":
        """Check the user's arguments, and make a statistic of them.

        `has_frequencies` says that the rows will be those of a table of frequencies. The arguments
        after it come from the procedure, and become the fields of their names.
        """
        vectorized = _checks.optional_flag("vectorized", vectorized)
        keys: tuple[Hashable, ...] | None = None
        functions: list[object] = [statistic]
        if not callable(statistic) and isinstance(statistic, Mapping):
            keys, functions = tuple(statistic), list(statistic.values())
            if not keys:
                raise ValueError("`statistic` is an empty dict.")
        members = tuple([Member.of(function, vectorized) for function in functions])

        is_weighted = False
        if scheme.weighted or has_frequencies:
            is_weighted = members[0].takes_weights
            if any(member.takes_weights != is_weighted for member in members[1:]):
                raise ValueError(
                    "A dict's statistics must be all alike: compiled, or with a `weights` "
                    "parameter."
                )
        return cls(
            caller=Caller(members, keys, CallBudget(), is_weighted, failures),
            name="statistic" if keys else members[0].name,
            is_extreme=any(is_extreme(member.function) for member in members),
            batch=_checks.optional_count("batch", batch),
            batch_first=batch_first,
            whole_rows=_checks.optional_flag("whole_rows", whole_rows),
            scheme=scheme,
            reorders=reorders,
            how_to_pair=how_to_pair,
            obstacle=obstacle,
        )

    @property
    def keys(self) -> tuple[Hashable, ...] | None:
        """The keys of a dict of statistics, or None for a single one."""
        return self.caller.keys

    def read(
        self,
        data: Samples,
        *,
        paired: bool,
        axis: int,
        label_columns: Sequence[Hashable] = (),
        exchanged: bool = False,
        nan_policy: str | None = None,
    ) -> Data:
        """Read the user's `data` as this statistic takes it: as whole rows, or column by column.

        `label_columns` name the columns that hold the labels of a scheme or of groups. `exchanged`
        says that rows will move between the samples.
        """
        paired, axis = _checks.flag("paired", paired), _checks.integer("axis", axis)
        nan_policy = nan_policy and _checks.nan_policy(nan_policy)
        samples = samples_in(data, matrix_is_rows=bool(self.whole_rows))

        def read(whole: bool) -> Data:
            return self._checked(read_data(samples, paired, axis, whole, label_columns))

        is_bare = len(samples) == 1 and samples[0] is data and self.whole_rows is not False
        series = wrapped(data) if is_bare else None
        if isinstance(series, nw.Series):
            # Sign flips and simulations make new values, which have no rows to take labels from.
            draws_rows = not (exchanged or self.reorders or self.scheme.makes_new_values)
            frame = series.alias("values").to_frame()
            read_frame = partial(read_data, [frame], paired, 0, True) if draws_rows else None
            omits_missing = nan_policy in ("omit", "raise")
            return reading_of_series(self.caller, data, read(False), read_frame, omits_missing)
        if self.whole_rows is not None or axis != 0:
            return self.with_read_columns(read(whole=bool(self.whole_rows)), exchanged)
        chosen = choose_reading(
            self.caller,
            samples,
            read,
            label_columns,
            omits_missing=nan_policy == "omit",
            has_scheme=self.scheme is not ORDINARY,
        )
        return self.with_read_columns(chosen, exchanged)

    def _checked(self, data: Data) -> Data:
        """Let each built-in statistic check all of the data, before it is split into groups."""
        for member in self.caller.members:
            builtin = member.builtin
            if builtin and builtin.n_arguments == len(data.variables) and data.lanes is not None:
                builtin.check_whole_data(data.arrays())
        return data

    def read_block(self, block: Sequence[object]) -> Data:
        """Read one block of partitioned data, whose items are paired.

        Every block must be read alike, so no trial decides how.
        """
        whole = self.whole_rows
        if whole is None:
            by_column = all(member.by_column for member in self.caller.members)
            whole = not by_column and any(as_frame(item) is not None for item in block)
        paired, axis = True, 0
        return self.with_read_columns(read_data(block, paired, axis, whole), by_name=True)

    def refuse_if_read_otherwise(self, pilot: Data) -> None:
        """Refuse partitioned data if `read_block` and `read` differ on whether to take whole rows.

        `pilot` holds a few of its rows.
        """
        if self.whole_rows is not None or pilot.lanes == ():
            return
        takes_whole_rows = pilot.lanes is None
        if takes_whole_rows:
            arguments = pilot.arguments()
        else:
            arguments = [np.moveaxis(values, -1, 0) for values in pilot.arrays()]
        in_memory = self.read(tuple(arguments), paired=len(pilot.samples) == 1, axis=0)
        if takes_whole_rows and in_memory.lanes is not None:
            raise ValueError(f"The `statistic` fails on a whole frame. {WHOLE_ROWS_ADVICE}")
        if not takes_whole_rows and in_memory.lanes is None:
            raise ValueError(
                "The `statistic` needs whole rows, but partitioned data is given to it one column "
                "at a time unless you pass `whole_rows=True`."
            )

    def with_read_columns(self, data: Data, exchanged: bool = False, by_name: bool = False) -> Data:
        """Return the data with a way to find which of its columns this statistic reads.

        A column can go unread only if a row has several, and no function is built in. `ReadColumns`
        explains the options.
        """
        has_several_columns = data.lanes is None or len(data.variables) > len(data.samples)
        if not has_several_columns or any(member.builtin for member in self.caller.members):
            return data
        return replace(data, reads=ReadColumns(self.caller, data, exchanged, by_name))

    def refuse_extreme(self, advice: str) -> None:
        """Raise ValueError, ending with this advice, if the statistic is a minimum or maximum."""
        if self.is_extreme:
            raise ValueError(
                f"The ordinary bootstrap is inconsistent for a minimum or maximum. {advice}"
            )

    def bind(self, data: Data, obstacle: str | None = None) -> Evaluator:
        """Make the statistic's evaluator on this data: compiled if it can be, and otherwise called.

        If an `obstacle` is given, it is not compiled, and that is the reason.
        """
        group_caller = self.caller
        if len(self.caller.members) > 1 or not self.caller.members[0].builtin:
            group_caller = self.caller._replace(budget=self.caller.budget.for_group())
        for member in self.caller.members:
            if member.builtin:
                member.builtin.check_arguments(len(data.variables))
            if len(data.samples) > 1 and is_of_pairs(member.function):
                self._refuse_unpaired()
        for level_of_row in self.scheme.crossed_clusters(data):
            self._refuse_grouping_by_crossed(level_of_row, data)
        evaluator = self._compiled_or_called(group_caller, data, obstacle)
        draws_blocks = self.scheme.is_time_series and not self.scheme.makes_new_values
        if draws_blocks and (data.lanes is None or len(data.variables) > 1):
            for member in self.caller.members:
                if not member.builtin:
                    refuse_merged_periods(group_caller.for_member(member), data, evaluator.groups)
        return evaluator

    def _compiled_or_called(
        self, group_caller: Caller, data: Data, obstacle: str | None
    ) -> Evaluator:
        if self.caller.weighted:
            return self._called(group_caller, data, reason="it takes weights")
        reason = obstacle or self.obstacle
        if not reason:
            try:
                compiled = self._compiled(group_caller, data)
            except NotCompiled as error:
                reason = str(error)
            else:
                if compiled.pairs_samples and not self.reorders:
                    self._refuse_unpaired()
                if self.scheme.has_domains:
                    _refuse_ddof_with_small_weights(compiled)
                return compiled

        # A function without a `weights` parameter can only be called on rows.
        if data.samples[0].has_frequencies:
            raise NeedsRows(reason)
        if self.scheme.weighted:
            raise ValueError(
                f"{self.scheme!r} weights the rows, so `statistic` must be compiled or have a "
                f"`weights` parameter. This one is not compiled, since {reason}."
            )
        return self._called(group_caller, data, reason)

    def _compiled(self, caller: Caller, data: Data) -> Compiled:
        """Compile the statistic, and check it against any functions that are not built in.

        Raises `NotCompiled`, with the reason, if either fails.
        """
        functions = [member.function for member in self.caller.members if not member.builtin]
        if not functions and not self._has_curve_among_others:
            return Compiled(self.express, data)
        if any(isinstance(function, LowLevel) for function in functions):
            raise NotCompiled("it has a LowLevelCallable among its entries")
        if data.is_weighted:  # the real function can only be tried without the weights
            layout = self._compiled(caller, data.unweighted()).layout
            return Compiled(self.express, data, layout=layout)
        called = Called(Observed(caller, data), data)
        return verified(Compiled(self.express, data), called, self.scheme)

    def sliced(self, data: Data, example: Data) -> Sliced:
        """Trace the functions on all of the `data`, for groups such as the `example`.

        Raises `NotCompiled` if each group must be traced by itself. That is known from the example
        before a function sees all of the data, which may be more than it was meant for.
        """
        if self.caller.weighted or all(member.builtin for member in self.caller.members):
            raise NotCompiled("there is nothing to trace")
        try:
            arrays_read(self.express(example), example.sizes)
            of_example = self.bind(example)
            expression = self.express(data, of_example.layout, adds_lane_axis=True)
        except (ValueError, TypeError) as error:  # binding each group will raise it, with its name
            raise NotCompiled(str(error)) from None
        if not (of_example.traced and np.isfinite(of_example.estimate).all()):
            raise NotCompiled("the example confirms nothing")
        arrays = arrays_read(expression, data.sizes)
        sliced = Sliced(
            expression, arrays, of_example.layout, self.name, self.keys, self.is_extreme
        )
        rows = data.unweighted()  # a library checks its input only in a real call
        compiled = Compiled(sliced.express, sliced.data_like(rows, None))
        check_estimate(compiled.estimate, Called(Observed(self.caller, rows), rows))
        return sliced

    @property
    def _has_curve_among_others(self) -> bool:
        """Whether it is a dict of built-in statistics, with a curve that is longer than another.

        Its entries then need labels, which only the compiler makes. Calling it instead would lose
        the default interval's rule for sparse curves.
        """
        builtins = [member.builtin for member in self.caller.members if member.builtin]
        return len({len(builtin.labels or ()) for builtin in builtins}) > 1

    def _called(self, caller: Caller, data: Data, reason: str) -> Called:
        """Make an evaluator that calls the functions. `reason` says why they are not compiled."""
        observed = Observed(caller, data)
        refuse_values_in_row_order(observed)
        if not self.keys and isinstance(self.caller.members[0].function, LowLevel):
            return Called(observed, data, self.batch, engine="native")
        return Called(observed, data, self.batch, self.batch_first, reason, engine="python")

    def _refuse_unpaired(self) -> None:
        """Refuse a statistic of pairs on separate samples, unless the procedure allows that."""
        if self.how_to_pair:
            raise ValueError(
                f"The `statistic` ({self.name}) depends on pairs, which resampling each sample by "
                f"itself would break up; pass {self.how_to_pair}."
            )

    def _refuse_grouping_by_crossed(self, level_of_row: Indices, data: Data) -> None:
        """Refuse a function that groups by one of the factors of a crossed clustering."""
        # In this example of a resample, every other level is drawn twice.
        example_rows = [np.arange(len(level_of_row)).repeat(1 + level_of_row % 2)]
        for member in self.caller.members:
            if member.builtin:
                continue
            caller = self.caller.for_member(member)
            separator = find_separator(caller, data, data, [level_of_row], example_rows)
            trial, with_old_labels = Trial(caller, data), replace(separator, factors=())
            if separator.factors and not agree(
                try_on_rows(trial, separator, example_rows),
                try_on_rows(trial, with_old_labels, example_rows),
            ):
                raise ValueError(
                    "The `statistic` groups or counts by one of the crossed kinds of cluster, "
                    "which would merge the copies of one that is drawn twice. Use a statistic "
                    "that does not group by those labels."
                )

    def express(
        self, data: Data, layout: Layout | None = None, adds_lane_axis: bool = False
    ) -> Expression:
        """Build the statistic's expression on this data, or raise `NotCompiled`.

        Outputs that have labels are arranged by the `layout`, or without one, along a single axis.
        `adds_lane_axis` is as in `Compiler`.
        """
        members = self.caller.members
        builtins = {i: member.builtin for i, member in enumerate(members) if member.builtin}
        nodes: dict[int, Scalar] = {}  # of the built-in members, by their positions
        if builtins:
            columns = _numeric_columns(data, list(builtins.values()))
            for i, builtin in builtins.items():
                nodes[i] = builtin.formula(*columns)
        try:
            if len(nodes) < len(members) or self._has_curve_among_others:
                return self._traced(data, nodes, layout, adds_lane_axis)
            if len(nodes) > 1 and len(set(map(_output_shape, nodes.values()))) > 1:
                raise NotCompiled("its entries have different shapes")
            expression = Expression(Apply(stacked, *nodes.values()) if self.keys else nodes[0])
            expression.of_censored_times = all(b.of_censored_times for b in builtins.values())
            expression.labels = None if self.keys else builtins[0].labels
            return expression
        except RecursionError:
            raise NotCompiled("its steps are nested too deeply to trace") from None

    def _traced(
        self,
        data: Data,
        builtin_nodes: dict[int, Scalar],
        layout: Layout | None,
        adds_lane_axis: bool,
    ) -> Expression:
        """Build the expression with the compiler, which traces each member that is not built in."""
        from fastboot._compiler.compile import Compiler  # slow to import

        compiler = Compiler(data, self.scheme, self.reorders, adds_lane_axis, self.needs_sums)
        outputs = []
        for i, member in enumerate(self.caller.members):
            if i in builtin_nodes:
                outputs.append(compiler.given(builtin_nodes[i], _output_shape(builtin_nodes[i])))
            else:
                outputs.append(compiler(member))
        expression = compiler.expression(self.keys, outputs, layout)
        if expression.paths is not None and layout is None:
            expression.arrange = partial(compiler.expression, self.keys, outputs)
        return expression


def _refuse_ddof_with_small_weights(compiled: Compiled) -> None:
    """Refuse a statistic that a small total of the survey weights would distort.

    A variance divides by the weights' total less `ddof`. Such a statistic settles as the weights
    are scaled up, at a value other than its estimate. A total does not settle, and a mean stays.
    """
    data, weights = compiled.data, compiled.data.samples[0].weights
    if weights is None or not has_small_total(weights):
        return
    scaled_up = compiled.on(data.weighted([weights * _HUGE_FACTOR])).estimate
    scaled_further = compiled.on(data.weighted([weights * (2 * _HUGE_FACTOR)])).estimate
    settles = np.isclose(scaled_up, scaled_further, rtol=1e-6, atol=0)
    if np.any(settles & ~np.isclose(scaled_up, compiled.estimate, rtol=1e-4, atol=1e-12)):
        raise ValueError(
            f"The `statistic` counts rows, as `ddof=1` does, but the weights of {len(weights):,} "
            f"add up to {weights.sum():.3g}. Scale them up to the population, or use `ddof=0`."
        )


def _output_shape(node: Scalar) -> tuple[int, ...]:
    """The shape of a built-in statistic's outputs: () for one number, or that of its vector."""
    if node.function is not stacked:
        return ()
    return (len(node.arguments), *_output_shape(node.arguments[0]))


def _numeric_columns(data: Data, builtins: Sequence[Builtin]) -> list[Column]:
    """Each variable as a `Column`, for built-in statistics. They must hold real numbers."""
    if data.lanes is None:
        raise NotCompiled("it takes whole rows")
    given = data.arrays()
    for builtin in builtins:  # they share the columns, so each must be able to take them
        arrays = builtin.as_numbers(given)
        for values in arrays:
            if values.dtype.kind == "m":
                raise NotCompiled("the data holds durations")
            if not is_real(values):
                raise TypeError(
                    f"The `statistic` {builtin.name} needs real numbers, but `data` holds "
                    f"{values.dtype}. Select the numeric columns, or convert them: labels "
                    "as in `labels == 'yes'`, times as in `times / np.timedelta64(1, 's')`."
                )
    samples = [i for i, sample in enumerate(data.samples) for _ in sample.variables]
    return list(map(Column, samples, arrays))
